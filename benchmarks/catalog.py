"""Time the binning of a large catalogue against astropy's reading of the same file.

python benchmarks/catalog.py [--rows 5000000] [--formats fits csv]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.table import Table

from cobaya_clusters.data.catalog import read_catalog
from cobaya_clusters.data.tables import write_table

BINNINGS = {
    "3 x 4": (np.linspace(0.2, 0.65, 4), (20, 30, 45, 60, np.inf)),
    "20 x 15": (np.linspace(0.1, 1.1, 21), np.geomspace(10, 300, 16)),
}


def cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def compare(file: Path) -> None:
    repeats = 5 if file.suffix == ".fits" else 1
    astropy = cpu_seconds(lambda: Table.read(file), repeats)
    ours = cpu_seconds(lambda: read_catalog(file), repeats)
    catalog = read_catalog(file)
    for name, edges in BINNINGS.items():
        binning = cpu_seconds(lambda edges=edges: catalog.bin(*edges), 5)
        print(
            f"{file.suffix:6}{name:>8} bins: Table.read {astropy:.3f} s, read_catalog {ours:.3f} s,"
            f" binning {binning:.3f} s; (read_catalog + binning) / Table.read = "
            f"{(ours + binning) / astropy:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--formats", nargs="+", default=["fits", "csv"])
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    # The columns and precision of a minimal redMaPPer catalogue.
    z = rng.uniform(0.05, 1.2, arguments.rows).astype(np.float32)
    richness = (5 + 5 * rng.pareto(2.5, arguments.rows)).clip(max=400).astype(np.float32)
    ids = np.arange(arguments.rows, dtype=np.int32)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in arguments.formats:
            columns = {"z": z, "richness": richness, "mem_match_id": ids}
            compare(write_table(Path(folder, f"catalog.{suffix}"), columns))


if __name__ == "__main__":
    main()
