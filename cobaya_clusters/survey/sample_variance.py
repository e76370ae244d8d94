"""The covariance of the background density in a survey's redshift slices.

The correlation of two points depends on r^2 = (chi1 - chi2)^2 + chi1 chi2 chord^2. Averaged over
the footprint, the field along the line of sight therefore has the one-dimensional spectrum

    P1D(k; chi) = sum over l of (2l + 1) C_l P(sqrt(k^2 + l (l + 1) / chi^2)) / chi^2

at chi = sqrt(chi1 chi2), where C_l is the footprint's. That holds from a pencil beam to the full
sky, for thin slices and between slices, with no Limber approximation. Writing P1D as the geometric
mean of its values at chi1 and chi2 makes the density a sum of independent radial waves.
Only the monopole of a wide, nearby survey needs more: it is a standing wave, sin(k chi) / chi.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack
from scipy.special import legendre_p_all

from ..aliases import Array
from ..cosmology.linear import LinearCosmology
from ..numerics.interpolation import cubic_weights, gauss_nodes
from .grids import TINY, RedshiftGrid, typical_distance
from .sums import BinSums
from .survey import FULL_SKY_DEG2, Survey

_LN_DISTANCE_STEP, _LN_K_STEP, _LN_ELL_STEP = 0.4, 0.06, 0.08


def cap_spectrum(sky_fraction: float) -> Array:
    """C_l of a round cap, normalised to C_0 = 1 / 4 pi."""
    ell = np.arange(1, max(4000, round(50 / math.sqrt(sky_fraction))))
    legendre = legendre_p_all(len(ell) + 1, 1 - 2 * sky_fraction)[0]
    window = (legendre[:-2] - legendre[2:]) / ((2 * ell + 1) * 2 * sky_fraction)
    return np.append(1, window**2) / (4 * np.pi)


@lru_cache(maxsize=8)
def _multipoles(survey: Survey) -> tuple[Array, Array]:
    """l (l + 1) and (2l + 1) C_l, in narrow bands of l."""
    cl = survey.mask_cl
    if cl is None:
        cl = cap_spectrum(min(survey.area_deg2 / (survey.sky_cells or 1) / FULL_SKY_DEG2, 1))
    ell = np.arange(len(cl))
    band = (np.log1p(ell) / _LN_ELL_STEP).astype(int)
    weight, moment = (np.bincount(band, (2 * ell + 1) * cl * f) for f in (1, ell * (ell + 1.0)))
    return moment[weight > 0] / weight[weight > 0], weight[weight > 0]


@dataclass(frozen=True)
class _Projection:
    """The linear map from P(k) to P1D. In units of the grid's depth it has no cosmology."""

    radial_k: Array
    radial_weights: Array
    ln_distances: Array
    k: Array
    matrix: Array  #: (distances x radial_k, k)
    monopole: float  #: its weight if it is left out of `matrix`, and otherwise 0


@lru_cache(maxsize=8)
def _projection(grid: RedshiftGrid) -> _Projection:
    survey = grid.survey
    near, far, first_slice = typical_distance(np.append(grid.nodes[[0, -1]], survey.slice_edges[1]))
    depth = far - near
    ell_squared, ell_weights = _multipoles(survey)
    monopole, radians = 0.0, grid.max_radial_k * depth
    # Treating the monopole like the rest loses 12% of the variance of a whole ball, and less as
    # the square of a shell's relative thickness.
    bounds = typical_distance(survey.slice_edges)
    loss = 0.12 * survey.area_deg2 / FULL_SKY_DEG2 * np.max(np.diff(bounds) / bounds[1:]) ** 2
    phase_range = radians
    if loss > 0.004 and survey.sky_cells is None:
        monopole, phase_range = ell_weights[0], 2.4 * grid.max_radial_k * far
        ell_weights = np.append(0, ell_weights[1:])
    radial_k, radial_weights = gauss_nodes(0, radians, 16 + math.ceil(phase_range / 4))

    narrowest = math.sqrt(max(survey.covered_fraction(grid.z).min(), 1e-3))
    nearest = math.log(max(near, first_slice / 20) * narrowest / depth)
    # One step more on each side holds the distances of other cosmologies.
    count = 4 + math.ceil((math.log(far / depth) - nearest) / _LN_DISTANCE_STEP)
    ln_distances = nearest + _LN_DISTANCE_STEP * (np.arange(count) - 1.5)

    inverse_square = np.exp(-2 * ln_distances)[:, None, None]
    ln_k = 0.5 * np.log(radial_k[:, None] ** 2 + ell_squared * inverse_square)
    lowest = float(ln_k.min())
    position = (np.minimum(ln_k, math.log(100 * depth)) - lowest) / _LN_K_STEP
    weight = ell_weights * inverse_square
    size, below = int(position.max()) + 2, position.astype(int)
    index = below + size * np.arange(count * len(radial_k)).reshape(count, -1, 1)
    total, upper = count * len(radial_k) * size, weight * (position - below)
    matrix = np.bincount(index.ravel(), (weight - upper).ravel(), total)
    matrix += np.bincount(index.ravel() + 1, upper.ravel(), total)
    k = np.exp(lowest + _LN_K_STEP * np.arange(size))
    return _Projection(
        radial_k, radial_weights, ln_distances, k, matrix.reshape(-1, size), monopole
    )


def _radial_waves(cosmology: LinearCosmology, grid: RedshiftGrid, z_across: Array) -> Array:
    """The (grid.z, waves) matrix whose product with unit normals is the linear density today.

    The footprint has the size that it has at `z_across`.
    """
    projection = _projection(grid)
    _, radial, transverse = cosmology.background(np.concatenate([grid.z, z_across]))
    radial, transverse = radial[: len(grid.z)], transverse[len(grid.z) :]
    depth = radial[-1] - radial[0]
    power = cosmology.power(projection.k / depth, 0.0)[0] / depth**3
    count = len(projection.ln_distances)
    variance = (projection.matrix @ power).reshape(count, -1) * projection.radial_weights / np.pi

    # Where the survey is smaller, it is like the whole footprint seen at a shorter distance.
    across = transverse / depth * np.sqrt(grid.survey.covered_fraction(z_across))
    position = (np.log(across + TINY) - projection.ln_distances[0]) / _LN_DISTANCE_STEP
    in_distance = cubic_weights(np.clip(position, 0, count - 1), count)
    of_cosine = of_sine = np.exp(in_distance @ (0.5 * np.log(variance + TINY)))
    if projection.monopole:
        power = cosmology.power(projection.radial_k / depth, 0.0) / depth**3
        standing = 2 / np.pi * projection.monopole * power * projection.radial_weights
        of_sine = np.sqrt(of_sine**2 + standing / np.maximum(across, 1e-6)[:, None] ** 2)

    # Single precision is seven times faster, and good to 1e-7 within one turn.
    turns = (radial / (2 * np.pi * depth))[:, None] * projection.radial_k
    phase = ((turns - np.rint(turns)) * (2 * np.pi)).astype(np.float32)
    return np.hstack([of_cosine * np.cos(phase), of_sine * np.sin(phase)])


@lru_cache(maxsize=8)
def _cone_waves(cosmology: LinearCosmology, grid: RedshiftGrid) -> Array:
    return _radial_waves(cosmology, grid, grid.z)


@lru_cache(maxsize=8)
def _cell_modes(cosmology: LinearCosmology, grid: RedshiftGrid) -> Array:
    """Independent cylinders, with the size and growth of the bin's centre (Erickson Eq. 20-23)."""
    edges = grid.survey.slice_edges
    centres = (edges[:-1] + edges[1:]) / 2
    waves = _radial_waves(cosmology, grid, centres @ grid.sharp_windows)
    lengths = grid.sharp_windows * grid.weights / cosmology.hubble(grid.z)
    rms = np.linalg.norm(lengths @ waves, axis=1) / lengths.sum(1)
    return np.diag(rms * cosmology.growth(centres))


def slice_modes(cosmology: LinearCosmology, grid: RedshiftGrid, weights: Array) -> Array:
    """The square matrix whose product with unit normals is the background density of each slice.

    `weights`, (slices, grid.z), are the slices' radial kernels.
    """
    waves = weights.dot(_cone_waves(cosmology, grid))
    waves /= np.add.reduce(weights, axis=1, keepdims=True) + TINY
    covariance = waves.dot(waves.T)
    factor, singular = lapack.dpotrf(covariance, True)
    if singular:  # Slices much thinner than the photo-z error repeat one another.
        return np.linalg.cholesky(
            covariance + np.eye(len(waves)) * (1e-12 * covariance.trace() + TINY)
        )
    return factor


def background_modes(sums: BinSums) -> Array:
    """`slice_modes` for the density as each slice's own clusters weight it, or in one sky cell."""
    if sums.grid.survey.sky_cells is not None:
        return _cell_modes(sums.halos.cosmology, sums.grid)
    return slice_modes(sums.halos.cosmology, sums.grid, sums.radial_response())


def mode_response(sums: BinSums, modes: Array) -> Array:
    """The (bins, modes) matrix R for which the sample covariance of `sums.counts` is R R^T."""
    per_slice = sums.in_slices[1][:, :, None] * modes[:, None]
    return sums.grid.survey.merge_slices(per_slice).reshape(sums.counts.size, -1)
