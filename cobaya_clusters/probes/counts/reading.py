"""The options that describe a survey and its measured counts."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ...aliases import Array
from ...data.catalog import Catalog, read_catalog
from ...data.points import Points, read_points
from ...data.sacc_files import COUNTS, SaccFile, read_sacc
from ...data.screening import placeholders
from ...data.tables import names_a_file
from ...errors import InputError
from ...options import build, numbers
from ...survey.footprint import make_survey
from ...survey.survey import Survey
from ..layout import Axis, Layout
from ..reading import Measured, on_layout

_COUNT_NAMES = ("value", "counts", "count", "n", "nc", "n_clusters")
_EDGES = ["z_min", "z_max", "richness_min", "richness_max"]


@dataclass(frozen=True)
class _SaccOptions:
    file: str
    survey: str | None = None


@dataclass(frozen=True, eq=False)
class SurveyData:
    survey: Survey
    measured: Measured  #: its values are the mean counts of a sky cell
    counts: Array | None  #: of shape `survey.data_shape`; bins that are cut out may hold anything
    catalog: Catalog | None  #: the rows inside the bins
    sacc: SaccFile | None


def _inline_counts(value: Any, survey: Survey) -> Array:
    counts = numbers("counts", value)
    if survey.shape[0] == 1 and counts.shape == survey.shape[1:]:
        counts = counts[None]
    if counts.shape != survey.data_shape:
        raise InputError(
            f"`counts` has shape {counts.shape}, but the bins have shape {survey.data_shape}. "
            "Give one list for each redshift bin, with a number for each richness bin; "
            "or remove `counts` to predict or to draw a mock."
        )
    return counts


def _read_sacc(options: Mapping[str, Any], log: logging.Logger) -> SaccFile:
    given = options["sacc"]
    chosen = build("sacc", given if isinstance(given, Mapping) else {"file": given}, _SaccOptions)
    if options["sky_cells"] is not None:
        raise InputError("A SACC file has no `sky_cells`. Give `counts` or `catalog`.")
    sacc = read_sacc(chosen.file, chosen.survey)
    area, stated = sacc.footprint.area_deg2, options["area_deg2"]
    held = ", ".join(f"{len(records)} {name}" for name, records in sacc.records.items())
    log.info(
        "%s holds %s, on %g square degrees. `sacc` takes the counts; the rest and its covariance "
        "are used only where a probe or `covariance` asks for them.",
        *(sacc.path, held, area),
    )
    if isinstance(stated, Real) and not math.isclose(stated, area, rel_tol=1e-3):
        raise InputError(
            f"{sacc.path}: its area, {area:g}, disagrees with `area_deg2`, {stated:g}. "
            "Leave `area_deg2` out, or correct the file."
        )
    return sacc


def _survey(
    options: Mapping[str, Any], points: Points | None, sacc: SaccFile | None, log: logging.Logger
) -> Survey:
    edges = [
        options[f"{name}_edges"] if points is None else points.edges(name, options[f"{name}_edges"])
        for name in ("z", "richness")
    ]
    area = options["area_deg2"]
    if sacc is not None and (area is None or isinstance(area, Real)):
        area = area or sacc.footprint.area_deg2
        if (coverage := sacc.footprint.coverage) is not None:
            area = {"z": coverage[0], "area": area * coverage[1]}
    survey = make_survey(edges[0], edges[1], area, options["mask"], options["sky_cells"], log)
    if sacc is not None and options["mask"] is None:
        return replace(survey, mask_cl=sacc.footprint.mask_cl)
    return survey


def _from_catalog(
    source: Any, survey: Survey, columns: Sequence[str | int], log: logging.Logger
) -> tuple[Array, Catalog]:
    if not isinstance(whole := source, Catalog):
        whole = read_catalog(source, survey.sky_cells, columns)
    binned = whole.bin(survey.z_edges, survey.richness_edges)
    if not binned.counts.any():
        raise InputError(
            f"`catalog` has no cluster in any bin: {binned.summary()} Check its columns and "
            "the edges. If the survey truly found none, give `counts` of zeros."
        )
    log.info("Catalogue: %s", binned.summary())
    return binned.counts, whole.inside(survey.z_edges, survey.richness_edges)


def with_cells(layout: Layout, survey: Survey) -> Layout:
    """The layout of the counts as they are stored, with the sky cells first if there are any."""
    if survey.sky_cells is None:
        return layout
    cells = Axis.numbered("cell", survey.sky_cells, first=0)
    return Layout((cells, *layout.axes), np.broadcast_to(layout.used, survey.data_shape))


def read_survey(
    options: Mapping[str, Any], columns: Sequence[str | int], log: logging.Logger
) -> SurveyData:
    """Read the survey and its counts. A catalogue keeps these further `columns`."""
    given = [name for name in ("counts", "catalog", "sacc") if options[name] is not None]
    if len(given) > 1:
        raise InputError(f"Give `{given[0]}` or `{given[1]}`, not both.")
    points = counts = catalog = sacc = None
    if given == ["sacc"]:
        sacc = _read_sacc(options, log)
        points = sacc.points(COUNTS, _EDGES)
    elif names_a_file(options["counts"]):
        cell = ["cell"] * (options["sky_cells"] is not None)
        points = read_points(options["counts"], "counts", cell + _EDGES, _COUNT_NAMES)
    survey = _survey(options, points, sacc, log)
    bins = Axis.bins("z", survey.z_edges), Axis.bins("richness", survey.richness_edges)
    layout = Layout.of(*bins).excluding("exclude", options["exclude"])
    if not layout.used.all():
        log.info("%d of the %d bins are excluded.", (~layout.used).sum(), layout.used.size)

    stored, measured = with_cells(layout, survey), Measured("`counts`", layout, layout)
    if points is not None:
        found = on_layout(points, stored)
        assert found.rows is not None
        counts = np.where(found.rows >= 0, points.values[found.rows], np.nan)
        measured = replace(measured, place=found.place) if survey.sky_cells else found
    elif given == ["catalog"]:
        counts, catalog = _from_catalog(options["catalog"], survey, columns, log)
    elif given:
        counts = _inline_counts(options["counts"], survey)
    if counts is not None:
        values = stored.pack(counts)
        bad = ~((values >= 0) & np.isfinite(values))
        stored.refuse(measured.place, bad, values, "but counts must be finite and not negative.")
        bad = placeholders(values, lone_from=9999) & (values >= 9999)
        stored.refuse(measured.place, bad, values, "is a placeholder for a missing value.")
        per_cell = values.reshape(-1, len(layout.index)).mean(0)
        measured = replace(measured, values=per_cell)
        unseen = layout.pack(np.repeat(survey.bins_without_area(), survey.shape[1]))
        measured.refuse(unseen & (per_cell > 0), "where `area_deg2` is zero.")
    return SurveyData(survey, measured, counts, catalog, sacc)
