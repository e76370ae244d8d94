"""From a power spectrum to the correlation of two thin shells, as one fixed matrix.

Two points at the distances D exp(+-t / 2), whose directions are a chord c apart on the unit sphere,
lie D g apart, with g^2 = 4 sinh^2(t / 2) + c^2. That is exact at any angle, and holds in curved
space, to the order of curvature times separation squared, if D is the transverse distance and
dt = dchi / D. So the geometry is the same at every distance and in every cosmology, and only the
spectrum, as a function of k D, changes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import fft, sparse
from scipy.special import legendre_p_all

from ...aliases import Array
from ...cosmology.spectra import LN_K_STEP
from ...numerics.interpolation import cubic_stencil, gauss_nodes
from ...survey.sample_variance import cap_spectrum
from ...survey.survey import FULL_SKY_DEG2, Survey

_LAG_STEP = 0.2  # in asinh(t / scale)
_LONGEST_LAG = 7.0
_LEAST_KD = 0.03
# Waves are damped from this many radians across the smallest angle; the error is 1e-5.
_TAPER = 25.0


def chord(angle: Array) -> Array:
    return 2 * np.sin(angle / 2)


def pair_density(survey: Survey, chords: Array) -> Array:
    """The chance that two points of the footprint are this far apart, per steradian."""
    cl = survey.mask_cl
    if cl is None:
        cl = cap_spectrum(min(survey.area_deg2 / FULL_SKY_DEG2, 1))
    legendre = legendre_p_all(len(cl) - 1, 1 - chords**2 / 2)[0]
    return ((2 * np.arange(len(cl)) + 1) * cl) @ legendre


def _ring_rule(low: float, high: float, accuracy: float) -> tuple[Array, Array]:
    """Chords between these two, close enough for the baryon peak, and their solid angles."""
    start, end = math.log(low), math.log(high)
    ln_chords, weights = gauss_nodes(start, end, 2 + math.ceil(12 * accuracy * (end - start)))
    return np.exp(ln_chords), 2 * np.pi * weights * np.exp(2 * ln_chords)


def stencil_matrix(position: Array, size: int) -> sparse.csr_array:
    """Local cubics on the grid 0, 1, ..., size - 1, as a sparse (positions, size) matrix."""
    index, weights = cubic_stencil(position, size)
    starts = np.arange(0, index.size + 1, 4)
    return sparse.csr_array((weights.ravel(), index.ravel(), starts), (len(position), size))


@dataclass(frozen=True, eq=False)
class Annuli:
    """Averages over annuli on the sky, and integrals along the line of sight.

    There are two fields: the density, and with `distortions` the gradient of the velocity along the
    line of sight, which is mu^2 times the density in Fourier space.
    """

    inner: Array  #: radians
    outer: Array
    distortions: bool
    lag_scale: float  #: lags are evenly spaced below this, and in proportion above it
    #: If given, the mean over all pairs in its footprint is subtracted: the integral constraint.
    survey: Survey | None = None
    accuracy: float = 1.0

    @property
    def fields(self) -> int:
        return 1 + self.distortions

    def lag_position(self, lag: Array | float) -> Array:
        """Where a lag lies among `lags`, counting from 0."""
        return np.arcsinh(lag / self.lag_scale) * (self.accuracy / _LAG_STEP)

    @cached_property
    def lags(self) -> Array:
        count = math.ceil(self.lag_position(_LONGEST_LAG)) + 1
        return self.lag_scale * np.sinh(np.arange(count) * (_LAG_STEP / self.accuracy))

    @cached_property
    def _smallest(self) -> float:
        return float(chord(self.inner).min())

    @cached_property
    def ln_kd(self) -> Array:
        """The values of ln(k D) at which the spectrum is needed."""
        return np.arange(math.log(_LEAST_KD), math.log(2 * _TAPER / self._smallest), LN_K_STEP)

    @cached_property
    def matrix(self) -> Array:
        """(lags, far field, near field, annuli, ln_kd), to be multiplied by P(k) / D^3.

        That gives the weights with which a smooth function at `lags` is integrated over t > 0
        against the correlation of the two fields.
        """
        rules = [
            _ring_rule(*bounds, self.accuracy)
            for bounds in zip(chord(self.inner), chord(self.outer), strict=True)
        ]
        rows = np.stack([self._average(chords, area / area.sum()) for chords, area in rules], 3)
        if self.survey is not None:
            chords, area = _ring_rule(self._smallest / 30, 2, self.accuracy)
            rows -= self._average(chords, area * pair_density(self.survey, chords))[:, :, :, None]
        return rows

    def _average(self, chords: Array, shares: Array) -> Array:
        """`matrix` for one weighted mean over angles."""
        t, along = self._line_of_sight
        g = np.hypot(2 * np.sinh(t[:, None] / 2), chords)
        ln_g, transforms = self._transforms
        position = (np.log(g).ravel() - ln_g[0]) / LN_K_STEP
        at_points = stencil_matrix(np.maximum(position, 0), len(ln_g))
        starts = np.arange(0, g.size + 1, len(chords))
        result = np.zeros((len(self.lags), self.fields, self.fields, len(self.ln_kd)))
        for far, near, order, factor in _multipoles(t[:, None], chords, g, self.distortions):
            weights = np.broadcast_to(factor * shares, g.shape).ravel()
            over_angles = sparse.csr_array((weights, np.arange(g.size), starts))
            result[:, far, near] += along @ (over_angles @ at_points).toarray() @ transforms[order]
        return result

    @cached_property
    def _line_of_sight(self) -> tuple[Array, sparse.csr_array]:
        """Points t, fine enough for any annulus, and each lag's quadrature weights on them."""
        halvings = max(math.ceil(math.log2(3 * self.lags[1] / self._smallest)), 0)
        breaks = np.union1d(self.lags, self.lags[1] * 0.5 ** np.arange(halvings + 1))
        t, weights = np.hstack([gauss_nodes(*panel, 6) for panel in pairwise(breaks)])
        return t, (stencil_matrix(self.lag_position(t), len(self.lags)).T * weights).tocsr()

    @cached_property
    def _transforms(self) -> tuple[Array, dict[int, Array]]:
        """ln g, and FFTLog's (g, k D) matrices from P / D^3 to the multipoles of xi."""
        size, pad = len(self.ln_kd), math.ceil(3.5 / LN_K_STEP)
        kd = np.exp(self.ln_kd[0] + LN_K_STEP * np.arange(-pad, size + pad))
        taper = np.exp(-((np.exp(self.ln_kd) * self._smallest / _TAPER) ** 4))
        units = np.eye(size, len(kd), pad) * taper[:, None] * kd**1.5
        scale = (kd[::-1] / (2 * np.pi)) ** 1.5
        orders = (0, 2, 4) if self.distortions else (0,)
        transforms = {n: (fft.fht(units, LN_K_STEP, mu=n + 0.5) * scale).T for n in orders}
        return -np.log(kd[::-1]), transforms


def _multipoles(
    t: Array, chords: Array, g: Array, distortions: bool
) -> Iterator[tuple[int, int, int, Array | float]]:
    """The far field, the near field, l, and the coefficient of xi_l in their correlation.

    They follow from the angular means of products of two and of four unit wave vectors, and make no
    use of a small angle (Szalay, Matsubara & Landy 1998).
    """
    yield 0, 0, 0, 1.0
    if not distortions:
        return
    # The cosines between the two lines of sight, and between each and the separation.
    cosine = 1 - chords**2 / 2
    far = (np.exp(t / 2) - np.exp(-t / 2) * cosine) / g
    near = (np.exp(t / 2) * cosine - np.exp(-t / 2)) / g
    for fields, mu in (((1, 0), far), ((0, 1), near)):
        yield *fields, 0, 1 / 3
        yield *fields, 2, 1 / 3 - mu**2
    isotropic, mixed = 1 + 2 * cosine**2, (far**2 + near**2 + 4 * cosine * far * near) / 7
    yield 1, 1, 0, isotropic / 15
    yield 1, 1, 2, 2 * isotropic / 21 - mixed
    yield 1, 1, 4, isotropic / 35 - mixed + (far * near) ** 2
