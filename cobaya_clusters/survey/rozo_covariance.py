"""Appendix A of Rozo et al. 2007, as printed.

A12 + A13 is the scatter at a fixed halo catalogue, which A8 already holds, so this matrix counts
shot noise twice. It is here to reproduce the paper.
"""

import numpy as np
from scipy.linalg import block_diag

from ..aliases import Array, Values
from ..errors import InputError
from .grids import redshift_grid, volumes
from .model import ClusterModel
from .sample_variance import mode_response, slice_modes
from .sums import BinSums


def check_model(model: ClusterModel) -> None:
    if model.survey.sky_cells or (model.photoz and model.photoz.pivot_richness):
        raise InputError(
            "`covariance: rozo07` has no `sky_cells`, and no photo-z errors that vary with "
            "richness. Use `covariance: model`."
        )


def shell_response(model: ClusterModel, sums: BinSums) -> Array:
    """R of the sample covariance R R^T: A9-A10, with the variance of the survey's sharp shell."""
    survey, cosmology = model.survey, sums.halos.cosmology
    edges = tuple(survey.slice_edges.tolist())
    sharp = redshift_grid(survey, edges[0], edges[-1], 0.0, edges, (), False, model.accuracy)
    shells = sharp.sharp_windows * volumes(cosmology, sharp)
    return mode_response(sums, slice_modes(cosmology, sharp, shells))


def rozo_covariance(model: ClusterModel, values: Values, sums: BinSums) -> Array:
    survey, selection, halos = model.survey, model.selection, sums.halos
    cells = selection.split(survey.richness_edges)
    per_cell = selection.probability(values, cells.edges, sums.z, sums.ln_mass)  # c psi / p
    purity = selection.purity(values, cells.centres[:, None, None], sums.z[:, None], sums.ln_mass)

    def counts(weight: Array | float) -> Array:
        weighted = cells.merge(per_cell * weight)
        return BinSums(
            halos, sums.grid, sums.table, sums.masses, weighted, sums.kernel, None
        ).counts

    # A8, the diagonal part of A12 and A13 add up to twice <c psi / p^2>; then A14.
    diagonal = 2 * counts(1 / purity) + counts(1 - purity)

    # The rest of A12, within each redshift bin.
    windows = model.windows(values, sums.grid)
    bin_of_slice = np.searchsorted(survey.z_edges, survey.slice_edges[:-1], side="right") - 1
    squared = sums.kernel * survey.merge_slices(windows)[bin_of_slice]
    pairs = sums.total(sums.selection[:, None], squared).transpose(1, 0, 2)

    response = shell_response(model, sums)
    binning = block_diag(*(pairs + pairs.mT) / 2)
    return np.diag(diagonal.ravel()) - binning + response @ response.T
