"""The options of `ClusterCounts` that describe the survey and its measured counts."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from ..data.binned import BinnedTable, read_binned
from ..data.catalog import Catalog, read_catalog
from ..data.covariance import check_covariance, check_shot_noise, read_matrix
from ..data.sacc_files import COUNTS, SaccFile, read_sacc
from ..errors import InputError
from ..options import build, is_off, number, numbers, unknown
from ..survey.footprint import make_survey
from ..survey.survey import MAX_SKY_CELLS, Survey
from .bin_options import covariance_order, is_file, kept_bins, refuse_bins

_NO_CORRELATION = 1e-4


@dataclass(frozen=True)
class _SaccOptions:
    file: str
    survey: str | None = None


@dataclass(frozen=True, eq=False)
class CountsData:
    survey: Survey
    counts: Array | None = None  #: of shape `survey.data_shape`
    catalog: Catalog | None = None  #: the rows inside the bins
    #: "model", "rozo07", or a fixed matrix over all bins, richness varying fastest.
    covariance: str | Array = "model"
    added_covariance: Array | None = None  #: added to the model's
    used: Array | None = None  #: flat, False for the bins that are cut out
    #: The second block of a `covariance` that holds the counts and then the log masses.
    mass_covariance: Array | None = None
    sacc: SaccFile | None = None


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
    bad = np.argwhere(~((counts >= 0) & np.isfinite(counts)))
    if len(bad):
        place = "".join(f"[{index}]" for index in bad[0])
        raise InputError(
            f"`counts`{place} is {counts[tuple(bad[0])]:g}, but counts must be finite and not "
            "negative or NaN. Correct it."
        )
    return counts


def load_counts(options: Any, log: logging.Logger) -> CountsData:
    """Read the survey and its data from a likelihood's options."""
    given = [name for name in ("counts", "catalog", "sacc") if getattr(options, name) is not None]
    if len(given) > 1:
        raise InputError(f"Give `{given[0]}` or `{given[1]}`, not both.")
    edges = options.z_edges, options.richness_edges
    cells, area = options.sky_cells, options.area_deg2
    table = counts = catalog = sacc = None
    if options.sacc is not None:
        sacc = _read_sacc(options, log)
        table = sacc.block(COUNTS).table
        area = sacc.area_deg2 if area is None else area
    elif is_file(options.counts):
        table = read_binned(
            options.counts,
            cells=cells and int(number("sky_cells", cells, above=0, at_most=MAX_SKY_CELLS)),
        )
    if table is not None:
        table.check_edges(*edges)
        edges = table.z_edges, table.richness_edges
    survey = make_survey(*edges, area, options.mask, cells, log)
    if options.catalog is not None:
        whole = read_catalog(options.catalog, survey.sky_cells)
        binned = whole.bin(survey.z_edges, survey.richness_edges)
        if not binned.counts.any():
            raise InputError(
                f"`catalog` has no cluster in any bin: {binned.summary()} Check its columns and "
                "the edges. If the survey truly found none, give `counts` of zeros."
            )
        log.info("Catalogue: %s", binned.summary())
        counts, catalog = binned.counts, whole.inside(survey.z_edges, survey.richness_edges)
    elif given:
        counts = _inline_counts(options.counts if table is None else table.values, survey)

    used = kept_bins("exclude", options.exclude, survey)
    if not used.all():
        log.info("%d of the %d bins are excluded.", (~used).sum(), used.size)
    covariance, added = options.covariance, None
    if options.added_covariance is not None:
        added = _matrix("added_covariance", options, table, used, definite=False)
    mass_covariance = None
    if isinstance(covariance, str) and covariance == "sacc":
        if sacc is None:
            raise InputError("`covariance: sacc` needs a file in `sacc`.")
        covariance = sacc.covariance(sacc.block(COUNTS), used=used)
    elif not (isinstance(covariance, str) and covariance in ("model", "rozo07")):
        covariance = _matrix("covariance", options, table, used, definite=True)
        if len(covariance) > used.size:
            covariance, mass_covariance = independent_blocks(covariance, "`covariance`")
    if added is not None and not isinstance(covariance, str):
        covariance, added = covariance + added, None
    if counts is not None:
        per_cell = counts.reshape(-1, used.size).mean(axis=0) * used
        unseen = np.repeat(survey.bins_without_area(), survey.shape[1]) & (per_cell > 0)
        refuse_bins("The counts", unseen, per_cell, survey, "where `area_deg2` is zero.")
        if not isinstance(covariance, str):
            check_shot_noise(covariance.diagonal(), per_cell, "`covariance`")
    return CountsData(
        survey,
        counts,
        catalog,
        covariance,
        added,
        None if used.all() else used,
        mass_covariance,
        sacc,
    )


def _read_sacc(options: Any, log: logging.Logger) -> SaccFile:
    settings = options.sacc if isinstance(options.sacc, Mapping) else {"file": options.sacc}
    chosen = build("sacc", settings, _SaccOptions)
    if options.sky_cells is not None:
        raise InputError("A SACC file has no `sky_cells`. Give `counts` or `catalog`.")
    sacc = read_sacc(chosen.file, chosen.survey)
    held = ", ".join(f"{len(points)} {name}" for name, points in sacc.points.items())
    log.info(
        "%s holds %s, on %g square degrees. `sacc` takes the counts; the rest and its covariance "
        "are used only where `mean_masses`, `lensing` or `covariance` ask for them.",
        *(sacc.path, held, sacc.area_deg2),
    )
    area = options.area_deg2
    if isinstance(area, Real) and not math.isclose(area, sacc.area_deg2, rel_tol=1e-3):
        raise InputError(
            f"{sacc.path}: its area, {sacc.area_deg2:g}, disagrees with `area_deg2`, {area:g}. "
            "Leave `area_deg2` out, or correct the file."
        )
    return sacc


def _matrix(
    option: str, options: Any, table: BinnedTable | None, used: Array, *, definite: bool
) -> Array:
    """A covariance in the order of the flattened bins; a whole one may go on to the masses."""
    value = getattr(options, option)
    if definite and isinstance(value, str) and value.isalnum() and not Path(value).exists():
        raise unknown("`covariance` (nor is it a file)", value, ("model", "rozo07", "sacc"))
    matrix, place = read_matrix(value, option)
    order = covariance_order(table, options.covariance_order, used.size)
    fitted = used[np.argsort(order)]
    if definite and not is_off(options.mean_masses) and matrix.shape[:1] == (2 * used.size,):
        # The masses' block is checked with their own cuts.
        order, fitted = np.r_[order, order + used.size], np.r_[fitted, np.zeros_like(fitted)]
        check_covariance(matrix, place, fitted.size, used=fitted)
        return matrix[np.ix_(order, order)]
    matrix = check_covariance(matrix, place, fitted.size, definite=definite, used=fitted)
    return matrix[np.ix_(order, order)]


def independent_blocks(matrix: Array, place: str) -> tuple[Array, Array]:
    """Split the covariance of the counts followed by the masses."""
    size = len(matrix) // 2
    variance = np.abs(matrix.diagonal())
    linked = np.maximum(np.abs(matrix[:size, size:]), np.abs(matrix[size:, :size].T))
    linked = linked > _NO_CORRELATION * np.sqrt(np.outer(variance[:size], variance[size:]))
    if linked.any():
        i, j = np.argwhere(linked)[0] + 1
        raise InputError(
            f"{place} correlates count {i} with mass {j}, but counts and masses are fitted as "
            "independent. If that is acceptable, set those entries to zero."
        )
    counts = matrix[:size, :size]
    return (counts + counts.T) / 2, matrix[size:, size:]
