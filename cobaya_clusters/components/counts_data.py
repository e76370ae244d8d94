"""The options of `ClusterCounts` that describe the survey and its measured counts."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..aliases import Array
from ..data.binned import read_binned
from ..data.catalog import Catalog, read_catalog
from ..data.covariance import read_covariance
from ..errors import InputError
from ..observables.survey import Survey
from ..options import numbers


@dataclass(frozen=True, eq=False)
class CountsData:
    survey: Survey
    counts: Array | None = None  #: of shape `survey.data_shape`
    catalog: Catalog | None = None  #: the rows inside the bins
    #: "model", "rozo07", or a fixed matrix over all bins, richness varying fastest.
    covariance: str | Array = "model"
    added_covariance: Array | None = None  #: added to the model's
    used: Array | None = None  #: flat, False for the bins that are cut out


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
    if options.counts is not None and options.catalog is not None:
        raise InputError("Give `counts` or `catalog`, not both.")
    edges, cells = (options.z_edges, options.richness_edges), options.sky_cells
    counts = catalog = None
    if isinstance(options.counts, str):
        table = read_binned(options.counts, cells=cells)
        table.check_edges(*edges)
        edges, counts = (table.z_edges, table.richness_edges), table.values
    survey = Survey.checked(*edges, options.area_deg2, sky_cells=cells)
    if options.catalog is not None:
        whole = read_catalog(options.catalog, survey.sky_cells)
        binned = whole.bin(survey.z_edges, survey.richness_edges)
        log.info("%s", binned.summary())
        counts, catalog = binned.counts, whole.inside(survey.z_edges, survey.richness_edges)
    elif options.counts is not None:
        counts = _inline_counts(options.counts if counts is None else counts, survey)
    covariance = options.covariance
    if covariance not in ("model", "rozo07"):
        covariance = read_covariance(covariance, survey.shape[0] * survey.shape[1])
    return CountsData(survey, counts, catalog, covariance)
