"""The chance of each observed bin, tabulated against the mean satellite number and its scatter.

The true richness is 1 + Poisson(m) + Normal(0, scatter * m), clamped. The other parameters of the
occupation only map a mass to m, so the sums over the true richness are done once for a chain.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import gammaln, ndtr

from ..aliases import Array
from .base import Edges
from .redmapper_table import ProjectionTable

MAX_TRUE_RICHNESS = 350
_LN_M_STEP = 0.05
_LN_M = _LN_M_STEP * np.arange(-140, 221)
_SCATTER_STEP = 0.025
# This far above the clamp, the Poisson draw's skewness no longer shows.
_GAUSSIAN_ABOVE = 600
_NEGLIGIBLE = 1e-5
_FLOOR = 1e-40
# Rows give the coefficients of 1, t, t^2, t^3 in the cubic through t = -1, 0, 1, 2.
_CUBIC = np.linalg.inv(np.vander(np.arange(-1.0, 3.0), increasing=True))


class Response:
    """For one table, one set of edges and one set of redshifts. Scatters are added as needed."""

    def __init__(self, table: ProjectionTable, edges: Edges, z: Array) -> None:
        # Grid points for each unit of true richness: poor clusters scatter less.
        self._per_unit = 4 if edges[0] >= 15 else 12
        scatter = table.at(z, _true_grid(self._per_unit)[:, None])
        self._by_true = -np.diff(np.stack([scatter.above(edge) for edge in edges], -1))
        self._nodes: dict[int, Array] = {}
        self._cubics: dict[int, Array] = {}
        self._extents: dict[tuple[int, int], tuple[float, float]] = {}
        self._stencil = np.arange(-1, 3)[:, None, None] * len(z) + np.arange(len(z))[:, None]

    def probability(self, ln_m: Array, scatter: float) -> Array:
        """The chance of each bin, (bins, z, mass), for ln m of shape (z, mass)."""
        position = (ln_m - _LN_M[0]) / _LN_M_STEP
        position = np.minimum(np.maximum(position, 1), len(_LN_M) - 3)
        below = position.astype(int)
        first, last = below.min() - 1, below.max() + 3
        _, redshifts, bins = self._by_true.shape
        size = redshifts * bins

        node, s = divmod(scatter / _SCATTER_STEP, 1)
        table = (1, s, s * s, s**3) @ self._cubic(int(node))[:, first * size : last * size]
        near = table.reshape(-1, bins).take((below - first) * redshifts + self._stencil, axis=0)

        t = (position - below).ravel()
        weights = _CUBIC.T @ np.array([np.ones_like(t), t, t * t, t * t * t])
        by_bin = np.ascontiguousarray(near.reshape(4, -1, bins).transpose(2, 0, 1))
        return np.exp(np.einsum("akp,kp->ap", by_bin, weights)).reshape(bins, *ln_m.shape)

    def extent(self, scatter: float, alpha: float) -> tuple[float, float]:
        """The lowest ln m that matters (-inf if all do), and the sharpest edge's width in ln m."""
        key = int(scatter / _SCATTER_STEP), math.ceil(4 / alpha)
        if key not in self._extents:
            # Halos number about 1/M, which is m^(-1/alpha), and fewer at high mass.
            number = self._node(key[0] + 1) - key[1] / 4 * _LN_M[:, None, None]
            matters = (number > number.max(0) + math.log(_NEGLIGIBLE)).any((1, 2))
            above = np.cumsum(np.exp(self._node(key[0]))[..., ::-1], -1)
            slope = np.abs(np.diff(above, axis=0)).max() / _LN_M_STEP / above.max()
            self._extents[key] = (
                -math.inf if matters[0] else float(_LN_M[np.argmax(matters) - 1]),
                1 / max(math.sqrt(2 * math.pi) * float(slope), 1),
            )
        return self._extents[key]

    def _cubic(self, node: int) -> Array:
        """Coefficients of the cubic in the scatter that holds from this node to the next."""
        if node not in self._cubics:
            near = [self._node(abs(node + shift)).ravel() for shift in range(-1, 3)]
            self._cubics[node] = _CUBIC @ near
        return self._cubics[node]

    def _node(self, node: int) -> Array:
        """ln P(bin), of shape (m, z, bins), summed by parts over the true richness."""
        if node not in self._nodes:
            steps = np.diff(self._by_true, axis=0)
            chance = self._by_true[0] + np.tensordot(_true_above(node, self._per_unit), steps, 1)
            self._nodes[node] = np.log(np.maximum(chance, _FLOOR))
        return self._nodes[node]


def _true_grid(per_unit: int) -> Array:
    return np.linspace(1, MAX_TRUE_RICHNESS, per_unit * (MAX_TRUE_RICHNESS - 1) + 1)


@lru_cache(maxsize=4)
def _true_above(node: int, per_unit: int) -> Array:
    """P(true richness > x), averaged over each step of the grid in x: shape (m, steps)."""
    true = _true_grid(per_unit)
    above = np.empty((len(_LN_M), len(true) - 1))
    for row, m in zip(above, np.exp(_LN_M), strict=True):
        variance = max((node * _SCATTER_STEP * m) ** 2, 1e-20)
        # Linear interpolation on the grid adds step^2 / 6 to the variance of a wide draw.
        variance *= 1 - 1 / (6 * per_unit**2 * (variance + 0.25))
        if m > _GAUSSIAN_ABOVE:
            row[:] = _normal_above(true - 1 - m, math.sqrt(variance + m))
            continue
        reach = 8 * math.sqrt(m)
        n = np.arange(max(0, int(m - reach)), int(m + reach) + 20)
        poisson = np.exp(n * math.log(m) - m - gammaln(n + 1))
        offsets = np.arange(-n[-1] * per_unit, len(true) - n[0] * per_unit) / per_unit
        normal = _normal_above(offsets, math.sqrt(variance))
        for phase in range(per_unit):
            row[phase::per_unit] = np.convolve(normal[phase::per_unit], poisson, "valid")
    return above


def _normal_above(x: Array, sigma: float) -> Array:
    """P(Normal(0, sigma) > x), averaged between successive x."""
    u = x / sigma
    excess = sigma * (np.exp(-u * u / 2) / math.sqrt(2 * math.pi) - u * ndtr(-u))
    return (excess[:-1] - excess[1:]) / (x[1] - x[0])
