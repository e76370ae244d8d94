"""Time each command from start to exit, with its peak memory, on a small and a large input.

python benchmarks/interfaces.py [small] [large] [ten_times]

Each input starts with an empty cache. The large ones are an LSST-sized survey with blends, photo-z
errors and lensing, and the same with ten times the bins.
"""

import copy
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cobaya.yaml import yaml_dump
from workloads import BLENDS, COUNTS, LSST, LSST_TEN_TIMES, W1, Info, cobaya_input, full_input

INPUTS = {
    "small": cobaya_input(W1, BLENDS, projection="blend"),
    "large": full_input(LSST),
    "ten_times": full_input(LSST_TEN_TIMES),
}
CLUSTERS, RUN, PYTHON = "cobaya-clusters", "cobaya-run", Path(sys.executable).name
COMMANDS = {
    "predict": [CLUSTERS, "predict", "true.yaml"],
    "predict --check": [CLUSTERS, "predict", "true.yaml", "--check"],
    "predict, in Python": [PYTHON, "-c", "import cobaya_clusters as c; c.predict('true.yaml')"],
    "mock": [CLUSTERS, "mock", "true.yaml", "--seed", "1"],
    "fisher": [CLUSTERS, "fisher", "true.yaml", "-o", "proposal"],
    "bias": [CLUSTERS, "bias", "true.yaml", "wrong.yaml"],
    "cobaya-run, 600 samples": [RUN, "fit.yaml"],
    "verify": [CLUSTERS, "verify", "chains/fit"],
    "modes": [CLUSTERS, "modes", "chains/fit"],
    "plot": [CLUSTERS, "plot", "chains/fit"],
    "report": [CLUSTERS, "report", "chains/fit"],
    "blind": [CLUSTERS, "blind", "fit.yaml"],
    "fit": [CLUSTERS, "fit", "fit.yaml", "-o", "chains/fast", "--seed", "1"],
}
SMALL_ONLY = {
    "validate, 50 mocks": [CLUSTERS, "validate", "fit.yaml", "--mocks", "50"],
    "examples": [CLUSTERS, "examples"],
    "reproduce": [CLUSTERS, "reproduce"],
    "mock --galaxies": [CLUSTERS, "mock", "yaml_examples/maxbcg_mock.yaml", "--galaxies", "-o=sky"],
    "calibrate": [CLUSTERS, "calibrate", "sky", "-o=calibration"],
}
SET_UP = """
import sys, time, camb, cobaya
from cobaya.yaml import yaml_load_file
info = yaml_load_file("true.yaml") | {"debug": 40}
plain = {"theory": {"camb": {"path": "global"}}, "likelihood": {"one": None}}
cobaya.get_model(info | plain | {"params": {"H0": 70, "As": 2e-9}})
own = time.process_time()
cobaya.get_model(info)
print(f"  import and set-up add {time.process_time() - own:.2f} s to Cobaya's {own:.2f} s")
"""


def write_inputs(info: Info, folder: Path) -> None:
    wrong, fit = copy.deepcopy(info), copy.deepcopy(info)
    wrong["params"]["blend_gamma1"] *= 0.95
    options = fit["likelihood"][COUNTS]
    options["counts"] = "mock_counts.csv"
    if "lensing" in options:
        options["lensing"].update(data="mock_lensing.csv", covariance="mock_lensing_covariance.npy")
    settings = {"covmat": "proposal.covmat", "max_samples": 600, "seed": 1}
    fit.update(sampler={"mcmc": settings}, output="chains/fit")
    for name, each in {"true": info, "wrong": wrong, "fit": fit}.items():
        (folder / f"{name}.yaml").write_text(yaml_dump(each))


def measure(name: str, command: list[str], folder: Path) -> None:
    """The memory is that of the largest process."""
    program = Path(sys.executable).with_name(command[0])
    environment = {**os.environ, "COBAYA_CLUSTERS_CACHE": str(folder / "cache")}
    log, start = folder / "log", time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(
            [program, *command[1:]], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    failure = f"  FAILED:\n{log.read_text()[-600:]}" if status else ""
    print(f"  {name:28}{wall:8.1f}{cpu:8.1f}{usage.ru_maxrss / 1024:8.0f}{failure}", flush=True)


def main() -> None:
    for size in sys.argv[1:] or INPUTS:
        print(f"{size:30}{'wall s':>8}{'CPU s':>8}{'MB':>8}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(INPUTS[size], folder := Path(scratch))
            for name, command in (COMMANDS | (SMALL_ONLY if size == "small" else {})).items():
                measure(name, command, folder)
            subprocess.run([sys.executable, "-c", SET_UP], cwd=folder, check=True)


if __name__ == "__main__":
    main()
