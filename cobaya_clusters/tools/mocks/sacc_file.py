"""A mock's binned data as one SACC file."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...aliases import Array
from ...components.cluster_counts import ClusterCounts
from ...components.lensing import Lensing
from ...components.mean_masses import MeanMasses
from ...data.sacc_files import COUNTS, write_sacc
from ...errors import InputError
from ...statistics.gaussian import Gaussian, whole_matrix


def check_fits_in_sacc(likelihood: ClusterCounts) -> None:
    """Refuse a mock that would be read back as another."""
    survey = likelihood.cluster_model.survey
    if survey.sky_cells:
        raise InputError("A SACC file cannot hold `sky_cells`.")
    if any(isinstance(each, Lensing) and each.file_columns for each in likelihood.observables):
        raise InputError("A SACC file cannot hold the column `boost`. Give `lensing: boost`.")
    if survey.coverage is not None:
        logging.getLogger("mock").warning(
            "A SACC file holds one area. Keep this `area_deg2` in the input that fits it."
        )


def write_mock_sacc(
    path: Path,
    likelihood: ClusterCounts,
    counts: Array,
    observables: Mapping[str, Array],
    errors: Mapping[str, Gaussian],
) -> None:
    """The covariance of the counts is the likelihood's at its last point."""
    survey, radii = likelihood.cluster_model.survey, None
    values = {COUNTS: counts}
    blocks = [likelihood.counts_statistic.covariance(*likelihood.current())]
    for each in likelihood.observables:
        data = observables[each.name]
        if isinstance(each, MeanMasses):
            values[each.sacc_type] = each.on_bins(data)
            blocks.append(np.zeros((each.used.size,) * 2))
            blocks[-1][np.ix_(each.used, each.used)] = errors[each.name].covariance
        elif isinstance(each, Lensing):
            values[each.sacc_type], padded = each.padded(data, errors[each.name])
            radii = each.sacc_radii
            blocks.extend(padded)
    edges = survey.z_edges, survey.richness_edges
    write_sacc(
        path, survey.area_deg2, *edges, values, whole_matrix(blocks), radii=radii, force=True
    )
