"""Binned data as files, in the forms that the options read back."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...aliases import Array
from ...analysis import Analysis, Data, Expectation
from ...data.points import Points
from ...data.sacc_files import Footprint, sacc_library, save_sacc
from ...data.tables import write_table
from ...errors import InputError
from ...probes.base import Probe
from ...probes.counts.reading import with_cells
from ...probes.layout import Layout
from ...statistics.gaussian import Gaussian, check_whole_size
from ...statistics.moments import Errors

#: Writes one file of these data, given its path.
Writer = Callable[[Path, Data], Any]
_LARGEST_WHOLE = 3000  # points; beyond, the weak terms between redshift bins are not saved


def _points(analysis: Analysis, probe: Probe, data: Data) -> Points:
    """Every point of the grid. Those that are cut out hold NaN, but for counts."""
    if probe is analysis.counts:
        return Points(
            "", with_cells(probe.layout, analysis.survey).coordinates, data.counts.ravel()
        )
    values = probe.layout.on_grid(data.probes[probe.name]).ravel()
    extras = {name: grid.ravel() for name, grid in probe.saved_columns().items()}
    return Points("", probe.layout.coordinates, values, extras)


def _padded(matrix: Array, used: Array) -> Array:
    """With zeros in the rows and columns of the points that are cut out."""
    whole = np.zeros((used.size, used.size))
    whole[np.ix_(used.ravel(), used.ravel())] = matrix
    return whole


def _joins(errors: Gaussian, group: Array) -> bool:
    """Whether any block correlates points of different groups."""
    blocks = ((group[rows], block) for rows, _, block in errors.pieces if block.ndim == 2)
    return any(block[of[:, None] != of].any() for of, block in blocks)


def _own_covariance(errors: Gaussian, layout: Layout) -> Array:
    """One matrix, or one for each redshift bin if that holds the same."""
    first = np.nonzero(layout.used)[0]
    has_modes = errors.response is not None and layout.used.size <= _LARGEST_WHOLE
    if has_modes or _joins(errors, first):
        return _padded(errors.covariance, layout.used)
    blocks = np.zeros((len(layout.used), *[layout.used[0].size] * 2))
    for i in np.unique(first):
        blocks[i] = _padded(errors.marginal(np.flatnonzero(first == i)).covariance, layout.used[i])
    return blocks


def has_cross_blocks(errors: Errors | None) -> bool:
    """Whether two probes beside the counts correlate by more than the weak background modes."""
    if errors is None:
        return False
    sizes = [len(rows) for rows in errors.rows.values()]
    return _joins(errors.marginal, np.repeat(np.arange(len(sizes)), sizes))


def joint_covariance(expected: Expectation) -> Array:
    """Over the whole grids of all binned probes in turn."""
    analysis = expected.analysis
    used = np.concatenate([probe.layout.used.ravel() for probe in analysis.binned.values()])
    matrix = _padded(expected.moments().covariance, used)
    counts = analysis.counts.cell_covariance(expected.sums, expected.values)
    matrix[: len(counts), : len(counts)] = counts
    return matrix


def writers(expected: Expectation, *, whole: bool, sacc: bool) -> Mapping[str, Writer]:
    """The files of a survey's binned data, by the ending of their names.

    `whole` adds the joint covariance, and `sacc` one file with everything. What cannot be
    written is refused here, before any work.
    """
    analysis, errors = expected.analysis, expected.errors

    def table(probe: Probe, sigma: Array | None, path: Path, data: Data) -> None:
        points = _points(analysis, probe, data)
        error = {} if sigma is None else {"error": probe.layout.on_grid(sigma).ravel()}
        write_table(path, {**points.coordinates, "value": points.values, **error, **points.extras})

    def own_matrix(own: Gaussian, layout: Layout, path: Path, _: Data) -> None:
        np.save(path, _own_covariance(own, layout))

    def sacc_file(path: Path, data: Data) -> None:
        points, kept = {}, []
        for probe in analysis.binned.values():
            found, scales = _points(analysis, probe, data), probe.layout.scales
            if scales is not None and scales.centres is not None:
                centres = np.resize(scales.centres, len(found.values))
                found = replace(found, extras={**found.extras, "centre": centres})
            kept.append(np.isfinite(found.values))  # other codes would take NaN for data
            points[probe.find_sacc_type([])] = found.take(kept[-1])
        rows = np.flatnonzero(np.concatenate(kept))
        survey = analysis.survey
        save_sacc(
            path,
            Footprint(survey.area_deg2, survey.coverage, survey.mask_cl),
            points,
            joint_covariance(expected)[np.ix_(rows, rows)],
        )

    files: dict[str, Writer] = {"counts.csv": partial(table, analysis.counts, None)}
    for name, probe in analysis.probes.items():
        assert errors is not None
        own = errors.marginal.marginal(errors.rows[name])
        diagonal = own.response is None and not _joins(own, np.arange(own.size))
        sigma = np.sqrt(own.variances) if diagonal and probe.scale is None else None
        files[f"{name}.csv"] = partial(table, probe, sigma)
        if sigma is None:
            files[f"{name}_covariance.npy"] = partial(own_matrix, own, probe.layout)
    if whole or sacc:
        if analysis.survey.sky_cells:
            raise InputError("A SACC file or a joint covariance cannot hold `sky_cells`.")
        check_whole_size(sum(probe.layout.used.size for probe in analysis.binned.values()))
    if whole:
        files["covariance.npy"] = lambda path, _: np.save(path, joint_covariance(expected))
    if sacc:
        sacc_library()
        files["sacc.fits"] = sacc_file
    return files
