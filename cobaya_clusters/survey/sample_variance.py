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
from ..cosmology.spectra import LN_K_NODES
from ..numerics.interpolation import gauss_nodes, lobatto_nodes, spline
from .grids import TINY, RedshiftGrid, background, typical_distance
from .sums import BinSums
from .survey import FULL_SKY_DEG2, Survey

_LN_DISTANCE_STEP, _LN_K_STEP, _LN_ELL_STEP = 0.4, 0.06, 0.08
_DISTANCE_MARGIN = 0.7
_RADIAL_K_STEP = 0.006  # 1/Mpc, between the points at which P1D is computed: 7 to an acoustic peak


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
    ln_weights: Array  #: of the sum over `radial_k`
    ln_k: Array
    matrix: Array  #: (distances x some of radial_k, k)
    to_radial_k: Array  #: (some of radial_k, radial_k), which interpolates ln P1D
    #: From ln P1D at the distances to Chebyshev's series for half of it, in ln distance.
    to_series: Array
    middle: float  #: of the span of ln distance
    half_span: float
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
    # A margin on each side holds the distances of other cosmologies.
    nearest, furthest = nearest - _DISTANCE_MARGIN, math.log(far / depth) + _DISTANCE_MARGIN
    count = 2 + math.ceil((furthest - nearest) / _LN_DISTANCE_STEP)
    middle, half_span = (furthest + nearest) / 2, (furthest - nearest) / 2
    ln_distances = middle + half_span * (x := lobatto_nodes(-1, 1, count))
    to_series = 0.5 * np.linalg.inv(np.polynomial.chebyshev.chebvander(x, count - 1))

    # Gauss's points crowd together at the ends, and P1D is smooth.
    spaced = np.log(radial_k) / _LN_DISTANCE_STEP + radial_k / (_RADIAL_K_STEP * depth)
    some = radial_k[np.union1d(np.unique(np.floor(spaced), return_index=True)[1], len(spaced) - 1)]
    to_radial_k = spline(np.log(some), np.eye(len(some)), np.log(radial_k))

    inverse_square = np.exp(-2 * ln_distances)[:, None, None]
    ln_k = 0.5 * np.log(some[:, None] ** 2 + ell_squared * inverse_square)
    lowest = float(ln_k.min())
    position = (np.minimum(ln_k, math.log(100 * depth)) - lowest) / _LN_K_STEP
    weight = ell_weights * inverse_square
    size, below = int(position.max()) + 2, position.astype(int)
    index = below + size * np.arange(count * len(some)).reshape(count, -1, 1)
    total, upper = count * len(some) * size, weight * (position - below)
    matrix = np.bincount(index.ravel(), (weight - upper).ravel(), total)
    matrix += np.bincount(index.ravel() + 1, upper.ravel(), total)
    ln_k = lowest + _LN_K_STEP * np.arange(size)
    matrix[matrix < 1e-20] = 0  # denormal numbers are slow
    ln_k, ln_weights = lowest + _LN_K_STEP * np.arange(size), np.log(radial_weights / np.pi)
    single = matrix.reshape(-1, size).astype(np.float32)
    return _Projection(
        radial_k, ln_weights, ln_k, single, to_radial_k, to_series, middle, half_span, monopole
    )


def _radial_waves(
    cosmology: LinearCosmology, grid: RedshiftGrid, z_across: Array | None = None
) -> Array:
    """The (grid.z, waves) matrix whose product with unit normals is the linear density today.

    The footprint has the size that it has at `z_across`, by default at `grid.z`. The large arrays
    are in single precision, which is several times faster and moves a covariance by under 1e-5.
    """
    projection, single = _projection(grid), np.float32
    _, radial, transverse = background(cosmology, grid)
    if z_across is not None:
        transverse = cosmology.transverse_distance(z_across)
    depth = float(radial[-1] - radial[0])
    # Straight lines are enough for a spectrum that is only integrated: they err by 1e-3.
    ln_k = projection.ln_k - math.log(depth)
    power = np.exp(np.interp(ln_k, LN_K_NODES, cosmology.ln_power[0]), dtype=single)
    count, waves = len(projection.to_series), len(projection.radial_k)
    variance = projection.matrix.dot(power).reshape(count, -1)
    series = projection.to_series.dot(np.log(variance + 1e-20)).dot(projection.to_radial_k)
    series[0] += 0.5 * projection.ln_weights - 1.5 * math.log(depth)

    # Where the survey is smaller, it is like the whole footprint seen at a shorter distance.
    across = transverse / depth
    if grid.survey.coverage is not None:
        across *= np.sqrt(grid.survey.covered_fraction(grid.z if z_across is None else z_across))
    x = (np.log(across + TINY) - projection.middle) / projection.half_span
    angle = np.arccos(np.minimum(np.maximum(x, -1), 1), dtype=single)
    chebyshev = np.cos(np.arange(count, dtype=single)[:, None] * angle)
    amplitude = series.astype(single).T.dot(chebyshev)
    np.exp(amplitude, out=amplitude)

    result = np.empty((2, waves, len(radial)), single)
    cosine, sine = result
    np.dot(projection.radial_k.astype(single)[:, None], (radial / depth).astype(single)[None], sine)
    np.cos(sine, out=cosine)
    np.sin(sine, out=sine)
    cosine *= amplitude
    if projection.monopole:
        power = cosmology.power(projection.radial_k / depth, 0.0) / depth**3
        standing = 2 * projection.monopole * power * np.exp(projection.ln_weights)
        amplitude = np.sqrt(amplitude**2 + standing.T / np.maximum(across, 1e-6) ** 2)
    sine *= amplitude
    return result.reshape(2 * waves, -1).T


@lru_cache(maxsize=4)
def _cone_waves(cosmology: LinearCosmology, grid: RedshiftGrid) -> Array:
    return _radial_waves(cosmology, grid)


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
    # The tails of photo-z windows would become denormal numbers, which are slow. A slice with
    # fewer than 1e-12 clusters is given no mode.
    waves = (weights + 1e-24).astype(np.float32).dot(_cone_waves(cosmology, grid))
    waves = waves / np.add.reduce(weights, 1, keepdims=True, initial=1e-12)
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
