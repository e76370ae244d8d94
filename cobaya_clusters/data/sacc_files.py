"""SACC files with LSST DESC's cluster conventions, through the optional `sacc` library.

Each point has a survey, a redshift and a richness tracer; richness edges are stored as log10.
"""

import contextlib
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..options import unknown
from .binned import BinnedTable, assemble
from .covariance import check_covariance, check_shot_noise
from .tables import FilePath, existing_file, new_file

COUNTS = "cluster_counts"
#: The mean of log10(M / Msun), which is not the logarithm of the mean mass.
MEAN_LOG_MASS = "cluster_mean_log_mass"
#: That logarithm, for which SACC has no standard name.
LOG_MEAN_MASS = "cluster_log_mean_mass"
_MAX_LOG_RICHNESS = 6


@dataclass(frozen=True)
class SaccBlock:
    """The points of one data type: `table.values` and `index`, their places in the file.

    Both have the shape (z, richness), or (z, richness, radius) for profiles, whose `radii` are
    the lower edge, the upper edge and the centre of each radial bin, of shape (3, radius).
    """

    table: BinnedTable
    index: Array
    radii: Array | None = None


@dataclass(frozen=True)
class SaccFile:
    """One survey's cluster data."""

    path: Path
    area_deg2: float
    #: By data type: each point's place in the file, value, and tracers by their class.
    points: Mapping[str, list[tuple[int, float, dict[str, Any]]]]
    full_covariance: Array | None

    def block(self, data_type: str, *, gaps: bool = False) -> SaccBlock:
        """With `gaps`, values may be NaN."""
        if data_type not in self.points:
            raise InputError(
                f"{self.path}: no {data_type} points. It has: {', '.join(self.points)}."
            )
        places, values, tracers = zip(*self.points[data_type], strict=True)
        index, value = np.array(places), np.array(values, dtype=float)
        bad = (~np.isfinite(value) & (not gaps)) | ((value < 0) & (data_type == COUNTS))
        if bad.any():
            raise InputError(
                f"{self.path}: data point {index[bad][0]} ({data_type}) is {value[bad][0]:g}. "
                "Give its true value; `exclude` leaves a bin out of the fit."
            )
        z = self._bounds(tracers, "BinZTracer", data_type)
        richness = self._bounds(tracers, "BinRichnessTracer", data_type)
        if richness[:, 0].max() > _MAX_LOG_RICHNESS:
            raise InputError(
                f"{self.path}: a richness bin starts at {richness[:, 0].max():g}, but SACC files "
                "hold log10 of the richness. Save the edges as logarithms."
            )
        bounds = np.hstack([z, 10**richness])
        radii, ring = None, np.zeros(len(index), dtype=int)
        if "BinRadiusTracer" in tracers[0]:
            rings = self._bounds(tracers, "BinRadiusTracer", data_type, "center")
            radii, ring = np.unique(rings, axis=0, return_inverse=True)
        # Each radius is a table of its own, and all must have the same bins.
        tables = [
            assemble(self.path, bounds[ring == r], np.flatnonzero(ring == r))
            for r in range(ring.max() + 1)
        ]
        first = tables[0]
        for table in tables[1:]:
            table.check_edges(first.z_edges, first.richness_edges)
        rows = first.values if radii is None else np.stack([t.values for t in tables], axis=-1)
        table = BinnedTable(
            self.path, first.z_edges, first.richness_edges, value[rows], np.arange(rows.size)
        )
        return SaccBlock(table, index[rows], None if radii is None else radii.T)

    def covariance(self, *blocks: SaccBlock, used: Array | None = None) -> Array:
        """The covariance of these blocks, one after another, each with its last axis fastest."""
        if self.full_covariance is None:
            raise InputError(f"{self.path}: the file has no covariance. Give one in the input.")
        if COUNTS in self.points:  # they show whether the matrix is in the order of the data
            places, counts, _ = map(np.array, zip(*self.points[COUNTS], strict=True))
            check_shot_noise(self.full_covariance[places, places], counts, str(self.path))
        index = np.concatenate([block.index.ravel() for block in blocks])
        matrix = self.full_covariance[np.ix_(index, index)]
        return check_covariance(matrix, str(self.path), used=used)

    def _bounds(self, tracers: Sequence[Any], kind: str, data_type: str, *more: str) -> Array:
        if not all(kind in each for each in tracers):
            raise InputError(f"{self.path}: every {data_type} point needs a {kind}.")
        names = ("lower", "upper", *more)
        return np.array([[getattr(each[kind], name) for name in names] for each in tracers], float)


def _library() -> Any:
    try:
        import sacc
    except ImportError as error:
        raise InputError("SACC files need a library: pip install sacc.") from error
    return sacc


def read_sacc(path: FilePath, survey: str | None = None) -> SaccFile:
    """Read the points of `survey`, which may be left out if the file has only one."""
    file, sacc = existing_file(path, "sacc"), _library()
    try:
        # The library prints a notice about older files, which would spoil JSON output.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            data = sacc.Sacc.load(str(file))
    except (OSError, ValueError, KeyError, RuntimeError, ImportError) as error:
        raise InputError(f"{file}: cannot be read as a SACC file ({error}).") from error
    surveys = [str(n) for n, t in data.tracers.items() if type(t).__name__ == "SurveyTracer"]
    if survey is None and len(surveys) != 1:
        raise InputError(
            f"{file}: it must have one survey tracer, or `sacc: survey` must name one. "
            f"It has: {', '.join(surveys) or 'none'}."
        )
    name = surveys[0] if survey is None else survey
    if name not in surveys:
        raise unknown(f"survey in {file}:", name, surveys)
    points: dict[str, list[tuple[int, float, dict[str, Any]]]] = {}
    for place, point in enumerate(data.data):
        if name in point.tracers:
            tracers = {type(data.tracers[t]).__name__: data.tracers[t] for t in point.tracers}
            value = np.nan if np.ma.is_masked(point.value) else point.value
            points.setdefault(str(point.data_type), []).append((place, value, tracers))
    covariance = np.array(data.covariance.dense, dtype=float) if data.has_covariance() else None
    return SaccFile(file, float(data.tracers[name].sky_area), points, covariance)


def write_sacc(
    path: FilePath,
    area_deg2: float,
    z_edges: Sequence[float],
    richness_edges: Sequence[float],
    values: Mapping[str, Array],
    covariance: Array | None = None,
    *,
    radii: Array | None = None,
    survey: str = "survey",
    force: bool = False,
) -> Path:
    """Write `values`, by data type, each of shape (z, richness) or (z, richness, radius).

    `covariance` is that of all of them in turn, flattened. `radii` are as in `SaccBlock`.
    """
    data = _library().Sacc()
    data.add_tracer("survey", survey, float(area_deg2))
    with np.errstate(divide="ignore"):
        log_richness = np.log10(richness_edges)
    for kind, edges in (("bin_z", z_edges), ("bin_richness", log_richness)):
        for i in range(len(edges) - 1):
            data.add_tracer(kind, f"{kind}_{i}", float(edges[i]), float(edges[i + 1]))
    for i, ring in enumerate([] if radii is None else radii.T.tolist()):
        data.add_tracer("bin_radius", f"bin_radius_{i}", *ring)
    for data_type, grid in values.items():
        for place, value in np.ndenumerate(grid):
            bins = map("{}_{}".format, ("bin_z", "bin_richness", "bin_radius"), place)
            data.add_data_point(data_type, (survey, *bins), float(value))
    if covariance is not None:
        data.add_covariance(np.asarray(covariance, dtype=float))
    file = new_file(path, force)
    data.save_fits(str(file), overwrite=True)
    return file
