"""The coordinates in which posteriors are explored, and the one-dimensional priors in them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from ...aliases import Array


class Space:
    """Logarithms of the positive parameters that span a wide range, and the others as they are.

    Counts are nearly power laws, so their degeneracies are straighter in logarithms.
    `priors` are frozen scipy.stats distributions.
    """

    def __init__(self, priors: Sequence[Any]) -> None:
        self.priors = priors
        levels = ndtr(np.linspace(-6, 6, 241))
        quantiles = np.reshape([prior.ppf(levels) for prior in priors], (-1, len(levels))).T
        self.logarithmic = (quantiles[0] > 0) & (quantiles[-1] > 1.5 * quantiles[0])
        nodes = self.points(quantiles)
        heights = [p.logpdf(q) for p, q in zip(priors, quantiles.T, strict=True)]
        self._nodes = nodes.T.copy()
        jacobian = (nodes * self.logarithmic).T
        self._heights = (np.reshape(heights, jacobian.shape) + jacobian).clip(-1e3, 1e3)

    def __len__(self) -> int:
        return len(self.priors)

    def points(self, values: Array) -> Array:
        points = np.array(values, dtype=float)
        points[..., self.logarithmic] = np.log(points[..., self.logarithmic].clip(1e-300))
        return points

    def values(self, points: Array) -> Array:
        values = points.copy()
        values[..., self.logarithmic] = np.exp(points[..., self.logarithmic])
        return values

    def log_jacobian(self, points: Array) -> Array:
        """What turns the log of a density of values into one of points."""
        return points @ self.logarithmic

    def log_prior(self, points: Array) -> Array:
        """Interpolated, since scipy.stats takes a hundred times as long."""
        total = np.zeros(len(points))
        for column, nodes, heights in zip(points.T, self._nodes, self._heights, strict=True):
            total += np.interp(column, nodes, heights, left=-np.inf, right=-np.inf)
        return total

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        values = np.column_stack([prior.rvs(size, random_state=rng) for prior in self.priors])
        return self.points(values).clip(self._nodes[:, 0], self._nodes[:, -1])
