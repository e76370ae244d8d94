"""From simulations to priors on the selection function."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ...data.output import FilePath, free_paths, new_files
from ...data.tables import write_table
from ...errors import InputError
from ...options import build
from .fitting import Estimate
from .matching import UNMATCHED
from .measurement import MIXTURE, Measurement, Settings, measure
from .priors import cobaya_block, combine, priors_text
from .tables import TABLES, find_tables, load_simulation

DEFAULT_LIKELIHOOD = "cobaya_clusters.ClusterCounts"
_OWN_FILES = re.compile(
    r"priors(_blend)?\.yaml|(matches|matrix)(_\d+)?\.csv|(fig1_cost|fig2_matrix|fig3_completeness"
    r"|fig4_goodness|fig5_signal|fig6_purity|fig7_photoz|occupation|blends)\.png"
)


@dataclass(frozen=True)
class Calibration:
    """Each simulation's measurement, and the priors that they give together."""

    measurements: tuple[Measurement, ...]
    priors: Estimate
    #: For `projection: blend`; None if a simulation has too few blends.
    blend_priors: Estimate | None
    files: tuple[Path, ...] = ()

    def block(
        self, *, blends: bool = False, prefix: str = "", likelihood: str = DEFAULT_LIKELIHOOD
    ) -> dict[str, Any]:
        """`params` and `prior`, to merge into a Cobaya input.

        Where the priors describe a model other than the plain one, the block sets that model in
        `likelihood` too: Cobaya would run the wrong one with no more than a warning.
        """
        estimate = self.blend_priors if blends else self.priors
        if estimate is None:
            raise InputError("The mixture was not fitted; the measurements' `notes` say why.")
        first = self.measurements[0]
        options: dict[str, Any] = {"projection": "blend"} if blends else {}
        if (poorest := first.sample.min_true_richness) != Settings.min_true_richness:
            options["selection"] = {"model": "maxbcg", "min_true_richness": poorest}
        if first.photoz and first.photoz.model != Settings.photoz:
            options["photoz"] = first.photoz.model
        model = {"likelihood": {likelihood: options}} if options else {}
        return model | cobaya_block(estimate, prefix)


def _group(sources: Sequence[Any]) -> list[list[Any]]:
    """The tables of each simulation. Single tables are taken four at a time."""

    def is_table(source: Any) -> bool:
        if isinstance(source, str | os.PathLike):
            return Path(source).expanduser().is_file()
        return (
            not isinstance(source, list | tuple)
            and TABLES[0] not in getattr(source, "keys", tuple)()
        )

    if sources and not any(map(is_table, sources)):
        return [find_tables(source) for source in sources]
    if not sources or len(sources) % len(TABLES):
        raise InputError(
            "Give each simulation as a folder, or as its four tables in this order: "
            f"{', '.join(TABLES)}."
        )
    return [list(sources[i : i + len(TABLES)]) for i in range(0, len(sources), len(TABLES))]


def _remarks(measurements: Sequence[Measurement], settings: Settings, blends: bool) -> list[str]:
    first = measurements[0]
    options = [f"selection: {{model: maxbcg, min_true_richness: {first.sample.min_true_richness}}}"]
    options += [f"photoz: {settings.photoz}"] * bool(first.photoz) + ["projection: blend"] * blends
    rejected = {name for m in measurements for name, test in m.goodness.items() if test.rejected}
    own = {name for name in rejected if name.startswith(MIXTURE) == blends or name == "photoz"}
    rejected = {name.removeprefix(MIXTURE) for name in own} - {"occupation"}
    remarks = [
        f"Priors from `cobaya-clusters calibrate` on {len(measurements)} simulation(s), with "
        f"{settings.matching} matching, for richness {first.sample.min_richness} and above.",
        f"They hold for a likelihood with: {'; '.join(options)}.",
        "To use them, leave these parameters out of your input, and run a file whose one line is "
        f"`!defaults [your_input, path/to/priors{'_blend' * blends}]`.",
    ]
    if first.sample.min_true_richness != Settings.min_true_richness:
        remarks.append("Write `selection: {model: maxbcg}` there: only a mapping can be merged.")
    if rejected:
        remarks.append(f"Fits rejected, and their errors widened: {', '.join(sorted(rejected))}.")
    return remarks


def _tables(measurement: Measurement) -> dict[str, dict[str, Any]]:
    sample, matrix = measurement.sample, measurement.matrix.tocoo()
    simulation, matched = sample.simulation, sample.match != UNMATCHED
    cluster = sample.match[matched]
    matches = {
        "halo_id": simulation.halo_id[matched],
        "cluster_id": simulation.cluster_id[cluster],
        "true_richness": simulation.true_richness[matched],
        "richness": simulation.richness[cluster],
        "shared": simulation.overlap.shared[np.flatnonzero(matched), cluster],
        "signal": measurement.detection.signal[matched].astype(int),
    }
    elements = {"true_richness": matrix.row, "richness": matrix.col, "probability": matrix.data}
    return {"matches": matches, "matrix": elements}


def _writers(
    result: Calibration, settings: Settings, **names: str
) -> dict[str, Callable[[Path], Any]]:
    """The name of each file, and a function that writes it to a path."""
    from ..plots.style import save
    from .figures import draw_all

    writers: dict[str, Callable[[Path], Any]] = {}
    measurements = result.measurements
    for blends, estimate in (False, result.priors), (True, result.blend_priors):
        if estimate is not None:
            block = result.block(blends=blends, **names)
            text = priors_text(block, estimate, _remarks(measurements, settings, blends))
            write = partial(Path.write_text, data=text, encoding="utf-8")
            writers[f"priors{'_blend' * blends}.yaml"] = write
    for number, measurement in enumerate(measurements, 1):
        suffix = f"_{number}" if len(measurements) > 1 else ""
        for name, columns in _tables(measurement).items():
            writers[f"{name}{suffix}.csv"] = partial(write_table, columns=columns)
    return writers | {f"{name}.png": partial(save, each) for name, each in draw_all(measurements)}


def calibrate(
    *simulations: Any,
    output: FilePath | None = None,
    prefix: str = "",
    likelihood: str = DEFAULT_LIKELIHOOD,
    force: bool = False,
    **options: Any,
) -> Calibration:
    """Measure the selection function of Rozo et al. 2007 by matching clusters to halos.

    Each simulation is a folder with the tables halos, clusters, halo_members and cluster_members,
    a mapping or tuple of them, or the four as separate arguments. `options` are the fields of
    `Settings`. With `output`, that folder gets the matches, the figures, and the priors for the
    likelihood of this name and `prefix`.
    """
    settings = build("calibrate", options, Settings)
    groups = _group(simulations)
    if not f"{prefix}name".isidentifier():
        raise InputError(f"`prefix` must be letters, digits and underscores, not {prefix!r}.")
    folder = None if output is None else Path(output).expanduser().absolute()
    earlier = [f for f in folder.glob("*") if _OWN_FILES.fullmatch(f.name)] if folder else []
    free_paths(earlier, force)
    free_paths([folder / "priors.yaml"] if folder else [], force)

    measurements = tuple(
        measure(load_simulation(*tables, h=settings.h), settings)  # type: ignore[misc]
        for tables in tqdm(groups, "Calibrating", unit="simulation", disable=None, leave=False)
    )
    if len({(m.sample.min_true_richness, m.photoz is None) for m in measurements}) > 1:
        raise InputError(
            "The simulations do not describe one model. Set `min_true_richness` to the poorest "
            "halo that they all hold, and give photometric redshifts in all of them or in none."
        )
    mixtures = [m.mixture for m in measurements if m.mixture is not None]
    result = Calibration(
        measurements,
        combine([m.selection for m in measurements]),
        combine(mixtures) if len(mixtures) == len(measurements) else None,
    )
    if folder is None:
        return result
    writers = _writers(result, settings, prefix=prefix, likelihood=likelihood)
    files = [folder / name for name in writers]
    with new_files(files, force, stale=earlier) as drafts:
        for write, draft in zip(writers.values(), drafts, strict=True):
            write(draft)
    return replace(result, files=tuple(files))
