"""SACC files with LSST DESC's cluster conventions, through the optional `sacc` library.

Each point has a survey, a redshift and a richness tracer; richness edges are stored as log10.
SACC has no place for an area that varies or for a mask's spectrum, so each goes in a tracer of its
own, named after the survey, which other codes pass over.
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
from .output import FilePath, new_files
from .points import Points
from .tables import existing_file

COUNTS = "cluster_counts"
_MAX_LOG_RICHNESS = 6
#: The tracer that holds each coordinate. Angles, in arcminutes, take that of radii.
_TRACERS = {"z": "bin_z", "richness": "bin_richness", "radius": "bin_radius", "angle": "bin_radius"}
_CLASSES = {"bin_z": "BinZ", "bin_richness": "BinRichness", "bin_radius": "BinRadius"}


@dataclass(frozen=True)
class Footprint:
    """Where a survey looks, in the terms of `survey.survey.Survey`."""

    area_deg2: float
    coverage: tuple[Array, Array] | None = None
    mask_cl: Array | None = None


@dataclass(frozen=True)
class SaccFile:
    """One survey's cluster data."""

    path: Path
    footprint: Footprint
    #: By data type, each point's place in the file and the library's record of it.
    records: Mapping[str, list[tuple[int, Any]]]
    tracers: Mapping[str, Any]
    covariance: Array | None

    def points(
        self, data_type: str, coordinates: Sequence[str], extras: Sequence[str] = ()
    ) -> Points:
        """The points of one type. Coordinates that are not edges, and `extras`, are their tags."""
        if data_type not in self.records:
            raise InputError(
                f"{self.path}: no {data_type} points. It has: {', '.join(self.records)}. "
                "Name the type with the setting `sacc_type`."
            )
        places, records = zip(*self.records[data_type], strict=True)
        found = {column: self._coordinate(records, column, data_type) for column in coordinates}
        values = [np.nan if np.ma.is_masked(each.value) else each.value for each in records]
        tags = {key: [each.tags.get(key) for each in records] for key in extras}
        tagged = {key: np.array(tag, float) for key, tag in tags.items() if None not in tag}
        return Points(str(self.path), found, np.array(values, float), tagged, np.array(places))

    def _coordinate(self, records: Sequence[Any], column: str, data_type: str) -> Array:
        name, _, end = column.rpartition("_")
        kind = _TRACERS.get(name.removesuffix("2"))
        wanted = f"{_CLASSES[kind]}Tracer" if kind else column
        try:
            if kind is None:
                return np.array([each.tags[column] for each in records], float)
            bounds = []
            for each in records:
                tracers = [self.tracers[key] for key in each.tracers]
                tracer = [t for t in tracers if type(t).__name__ == wanted][name.endswith("2")]
                bounds.append(tracer.lower if end == "min" else tracer.upper)
        except (KeyError, IndexError):
            needs = f"two of {wanted}" if name.endswith("2") else f"a {wanted}"
            raise InputError(f"{self.path}: every {data_type} point needs {needs}.") from None
        if kind != "bin_richness":
            return np.array(bounds, float)
        if end == "min" and max(bounds) > _MAX_LOG_RICHNESS:
            raise InputError(
                f"{self.path}: a richness bin starts at {max(bounds):g}, but SACC files hold "
                "log10 of the richness. Save the edges as logarithms."
            )
        return 10 ** np.array(bounds, float)


def sacc_library() -> Any:
    """The `sacc` module, or an error that says how to get it."""
    try:
        import sacc
    except ImportError as error:
        raise InputError("SACC files need a library: pip install sacc.") from error
    return sacc


def _load(file: FilePath) -> Any:
    sacc = sacc_library()
    try:
        # The library prints a notice about older files, which would spoil JSON output.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return sacc.Sacc.load(str(file))
    except (OSError, ValueError, KeyError, RuntimeError, ImportError) as error:
        raise InputError(f"{file}: cannot be read as a SACC file ({error}).") from error


def copy_sacc(source: FilePath, values: Mapping[int, float], path: Path) -> None:
    """Copy a file with these values, by their places, and NaN for all its other points."""
    data = _load(source)
    for place, point in enumerate(data.data):
        point.value = values.get(place, np.nan)
    data.save_fits(str(path), overwrite=True)


def read_sacc(path: FilePath, survey: str | None = None) -> SaccFile:
    """Read the points of `survey`, which may be left out if the file has only one."""
    file = existing_file(path, "sacc")
    data = _load(file)
    surveys = [str(n) for n, t in data.tracers.items() if type(t).__name__ == "SurveyTracer"]
    if survey is None and len(surveys) != 1:
        raise InputError(
            f"{file}: it must have one survey tracer, or `sacc: survey` must name one. "
            f"It has: {', '.join(surveys) or 'none'}."
        )
    name = surveys[0] if survey is None else survey
    if name not in surveys:
        raise unknown(f"survey in {file}:", name, surveys)
    records: dict[str, list[tuple[int, Any]]] = {}
    for place, point in enumerate(data.data):
        if name in point.tracers:
            records.setdefault(str(point.data_type), []).append((place, point))
    covered, mask = (data.tracers.get(f"{name}_{each}") for each in ("coverage", "mask_cl"))
    footprint = Footprint(
        float(data.tracers[name].sky_area),
        covered and (np.array(covered.z, float), np.array(covered.nz, float)),
        mask and np.array(mask.beam, float),
    )
    covariance = np.array(data.covariance.dense, dtype=float) if data.has_covariance() else None
    return SaccFile(file, footprint, records, data.tracers, covariance)


def save_sacc(
    path: Path,
    footprint: Footprint,
    points: Mapping[str, Points],
    covariance: Array | None,
    survey: str = "survey",
) -> None:
    """Write `points`, by data type, with the covariance of all of them in turn."""
    data = sacc_library().Sacc()
    data.add_tracer("survey", survey, float(footprint.area_deg2))
    if footprint.coverage is not None:
        data.add_tracer("NZ", f"{survey}_coverage", *footprint.coverage)
    if (cl := footprint.mask_cl) is not None:
        data.add_tracer("Map", f"{survey}_mask_cl", 0, np.arange(len(cl)), cl)
    names: dict[tuple[str, float, float], str] = {}

    def tracer(kind: str, low: float, high: float, centre: float | None) -> str:
        if (kind, low, high) not in names:
            name = names[kind, low, high] = f"{kind}_{sum(key[0] == kind for key in names)}"
            with np.errstate(divide="ignore"):
                bounds = np.log10([low, high]).tolist() if kind == "bin_richness" else [low, high]
            data.add_tracer(kind, name, *bounds, *([centre] if kind == "bin_radius" else []))
        return names[kind, low, high]

    for data_type, each in points.items():
        columns = {**each.coordinates, **each.extras}
        binned = [name[:-4] for name in each.coordinates if name.endswith("_min")]
        for index, value in enumerate(each.values.tolist()):
            tags = {name: float(column[index]) for name, column in columns.items()}
            centre, bins = tags.pop("centre", None), []
            for name in binned:
                low, high = tags.pop(f"{name}_min"), tags.pop(f"{name}_max")
                bins.append(tracer(_TRACERS[name.removesuffix("2")], low, high, centre))
            with warnings.catch_warnings(action="ignore"):  # of types that it does not know
                data.add_data_point(data_type, (survey, *bins), value, **tags)
    if covariance is not None:
        data.add_covariance(np.asarray(covariance, dtype=float))
    data.save_fits(str(path), overwrite=True)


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

    `covariance` is that of all of them in turn, flattened. `radii`, of shape (3, radius), holds
    the lower edge, the upper edge and the centre of each annulus.
    """
    points = {}
    for data_type, grid in values.items():
        i, a, *ring = np.indices(np.shape(grid)).reshape(np.ndim(grid), -1)
        z, richness = np.array(z_edges, dtype=float), np.array(richness_edges, dtype=float)
        columns = {"z_min": z[i], "z_max": z[i + 1]}
        columns |= {"richness_min": richness[a], "richness_max": richness[a + 1]}
        if ring:
            keys = "radius_min", "radius_max", "centre"
            columns |= dict(zip(keys, np.asarray(radii)[:, ring[0]], strict=True))
        points[data_type] = Points(data_type, columns, np.ravel(grid).astype(float))
    with new_files([path], force) as (draft,):
        save_sacc(draft, Footprint(area_deg2), points, covariance, survey)
    return Path(path).expanduser().absolute()
