"""A Gaussian times priors that are not Gaussian: ranges, hard limits and other shapes.

Expectation propagation (Minka 2001) finds a Gaussian "site" that stands in for each such prior.
The directions that the priors act on are then drawn one at a time, each under its real prior and
the later ones' sites, from a fixed Sobol sequence. Weights make that exact, and all the other
directions are integrated in closed form.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from ...aliases import Array
from ...errors import InputError
from .inversion import constrained_modes, unit_scale

_DRAWS = 2**15
_NEGLIGIBLE = 1e-7  # the share of the posterior that a limit may cut off and still be left out
_MOST_SWEEPS, _SETTLED = 100, 1e-3
_NODES = (np.arange(512) + 0.5) / 512


@dataclass(frozen=True, eq=False)
class Factor:
    """A prior on `row @ x` that is constant in each cell between `edges`, and zero outside."""

    row: Array
    edges: Array
    density: Array

    @classmethod
    def between(cls, row: Array, low: float, high: float) -> "Factor":
        return cls(row, np.array([low, high]), np.ones(1))

    @property
    def is_table(self) -> bool:
        return len(self.density) > 1

    def at(self, values: Array) -> Array:
        return np.r_[0, self.density, 0][np.searchsorted(self.edges, values)]

    def times(self, other: "Factor", ratio: float) -> "Factor":
        """The product with a factor whose row is `ratio` times this one's."""
        edges = np.union1d(self.edges, other.edges / ratio)
        middles = np.convolve(edges.clip(-1e150, 1e150), [0.5, 0.5], "valid")
        density = self.at(middles) * other.at(middles * ratio)
        if not density.any():
            raise InputError("The priors exclude one another. Widen one of them.")
        first, last = np.flatnonzero(density)[[0, -1]]
        return Factor(self.row, edges[first : last + 2], density[first : last + 1])

    def draw(self, means: Array, sigma: float, uniform: Array) -> tuple[Array, Array]:
        """The quantiles `uniform` of this prior times each normal, and the products' integrals."""
        scores = (self.edges - means[:, None]) / sigma
        # Above the mean the cumulative distribution is counted from the top, to keep its digits.
        above = scores[:, :1] > 0
        sign = np.where(above, -1, 1)
        below = ndtr(sign * scores)
        masses = sign * np.diff(below) * self.density
        total = masses.cumsum(axis=1)
        target, each = uniform * total[:, -1], np.arange(len(uniform)) % len(means)
        cell = (total < target[:, None]).sum(axis=1)
        rest = (total[each, cell] - target) / np.maximum(self.density[cell], 1e-300)
        level = (below[each, cell + 1] - sign[:, 0] * rest).clip(1e-300, 1 - 1e-16)
        values = means + sigma * sign[:, 0] * ndtri(level)
        return values.clip(self.edges[cell], self.edges[cell + 1]), total[:, -1]


def parallel(row: Array, other: Array, scale: Array) -> float | None:
    """The number that `other` must be multiplied by to give `row`, if there is one."""
    row, other = row / scale, other / scale
    ratio = float(row @ other / (other @ other + 1e-300))
    return ratio if np.linalg.norm(row - ratio * other) < 1e-6 * np.linalg.norm(row) else None


def _merged(factors: Iterable[Factor], scale: Array) -> list[Factor]:
    """One factor for each direction."""
    found: list[Factor] = []
    for factor in factors:
        for index, other in enumerate(found):
            if (ratio := parallel(factor.row, other.row, scale)) is not None:
                found[index] = other.times(factor, ratio)
                break
        else:
            found.append(factor)
    return found


class Posterior:
    """exp(pull . x - x . precision . x / 2) times the `factors`."""

    def __init__(self, precision: Array, pull: Array, factors: Sequence[Factor]) -> None:
        self._scale = unit_scale(precision)
        merged = _merged((each for each in factors if each.row.any()), self._scale)
        rows = np.reshape([each.row for each in merged], (-1, len(pull)))
        # Each site is exp(b y - a y^2 / 2), held as (a, b). It starts as its factor's whole range.
        sites = np.zeros((len(merged), 2))
        for site, each in zip(sites, merged, strict=True):
            if np.isfinite(width := np.ptp(each.edges)):
                site[:] = 12 / width**2 * np.array([1, each.edges[0] + width / 2])
        self._root, self.is_free = constrained_modes(precision + rows.T * sites[:, 0] @ rows)
        self._mean = self._root @ (self._root.T @ (pull + sites[:, 1] @ rows))
        # A one-sided limit on something that nothing else constrains has no effect on the rest.
        kept = ~self.is_free(rows)
        self._factors = list(compress(merged, kept))
        self._rows, self._sites = rows[kept], sites[kept]
        self._is_active = np.zeros(len(self._factors), bool)
        self._propagate()

    def _cavity(self, index: int, means: Array, variance: float) -> tuple[Array, float]:
        """The means and standard deviation of normals with a factor's site divided out."""
        a, b = self._sites[index]
        slopes = a * means - b
        # What is left may be flat or a mere slope, which a very wide normal stands in for.
        precision = max(1 / variance - a, 1e-9 / variance, (np.abs(slopes).mean() / 25) ** 2)
        return means + slopes / precision, precision**-0.5

    def _propagate(self) -> None:
        for _ in range(_MOST_SWEEPS):
            moved = 0.0
            for index, factor in enumerate(self._factors):
                along = factor.row @ self._root
                mean, variance = factor.row @ self._mean, along @ along
                centre, sigma = self._cavity(index, np.array([mean]), variance)
                values, (mass,) = factor.draw(centre, sigma, _NODES)
                if not mass > 0:
                    raise InputError(
                        "The priors leave no room near the point of the forecast. Centre them on "
                        "the parameters' `ref`."
                    )
                self._is_active[index] = factor.is_table or mass < 1 - _NEGLIGIBLE
                if not self._is_active[index]:
                    values = centre + sigma * ndtri(_NODES)
                spread = min(values.var() / ndtri(_NODES).var(), sigma**2)
                self._sites[index] = (
                    1 / spread - sigma**-2,
                    values.mean() / spread - centre[0] / sigma**2,
                )
                direction = self._root @ along / variance
                self._mean = self._mean + direction * (values.mean() - mean)
                self._root = self._root + np.outer(direction, along) * (
                    (spread / variance) ** 0.5 - 1
                )
                moved = max(
                    moved, abs(spread / variance - 1), abs(values.mean() - mean) / spread**0.5
                )
            if moved < _SETTLED:
                break

    @property
    def is_gaussian(self) -> bool:
        return not self._is_active.any()

    def share(self, factor: Factor) -> float:
        """How much of what is known along its row comes from limits, if this one's are in reach."""
        sigma = float(np.linalg.norm(factor.row @ self._root))
        if np.abs(factor.edges - factor.row @ self._mean).min() < 3 * sigma:
            for row, (a, _) in zip(self._rows, self._sites, strict=True):
                if parallel(factor.row, row, self._scale) is not None:
                    return float(a * np.sum((row @ self._root) ** 2))
        return 0.0

    @property
    def site_precision(self) -> Array:
        """The information in the factors, as a matrix."""
        return self._rows.T * self._sites[:, 0] @ self._rows

    @cached_property
    def _weighted(self) -> tuple[Array, Array, Array, Array]:
        """Orthonormal axes in the root's coordinates, draws along them, and the draws' weights.

        Last come the normal draws that the same Sobol points would give with no factors.
        """
        along = self._rows @ self._root
        strength = self._sites[:, 0] * np.vecdot(along, along)
        active = [index for index in np.argsort(-strength) if self._is_active[index]]
        uniform = qmc.Sobol(max(len(active), 1), seed=0).random(_DRAWS) + 2.0**-31
        axes, draws = np.empty((0, along.shape[1])), np.empty((len(active), _DRAWS))
        ln_weights = np.zeros(_DRAWS)
        for index in active:
            factor, known = self._factors[index], axes @ along[index]
            shift = known @ draws[: len(axes)] if len(axes) else np.zeros(1)
            values = means = factor.row @ self._mean + shift
            rest = along[index] - known @ axes
            if (spread := float(np.linalg.norm(rest))) < 1e-6 * np.linalg.norm(along[index]):
                weights = factor.at(values)  # the earlier draws leave it no freedom
            else:
                centres, sigma = self._cavity(index, means, spread**2)
                values, weights = factor.draw(centres, sigma, uniform[:, len(axes)])
                draws[len(axes)] = (values - means) / spread
                ln_weights += ((values - centres) ** 2 / sigma**2 - draws[len(axes)] ** 2) / 2
                axes = np.vstack([axes, rest / spread])
            a, b = self._sites[index]
            with np.errstate(divide="ignore"):
                ln_weights += np.log(weights) + values * (a * values / 2 - b)
        weights = np.exp(ln_weights - ln_weights.max())
        return axes, draws[: len(axes)], weights / weights.sum(), ndtri(uniform.T[: len(axes)])

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the covariance, which say nothing of directions that are free."""
        mean, covariance = self._mean, self._root @ self._root.T
        if self.is_gaussian:
            return mean, covariance
        axes, draws, weights, normal = self._weighted
        # Taking away the normal draws' moments cancels most of the error of the sum.
        change = np.cov(draws, aweights=weights, ddof=0) - np.cov(normal, ddof=0)
        root = self._root @ axes.T
        shift = draws @ weights - normal.mean(axis=1)
        return mean + root @ shift, covariance + root @ np.atleast_2d(change) @ root.T

    @cached_property
    def draws(self) -> tuple[Array, Array]:
        """Points (draws, parameters) and their weights, which add up to one."""
        axes, draws, weights, _ = self._weighted
        normal = np.random.default_rng(0).standard_normal((_DRAWS, axes.shape[1]))
        normal += (draws.T - normal @ axes.T) @ axes
        return (self._mean + normal @ self._root.T)[weights > 0], weights[weights > 0]
