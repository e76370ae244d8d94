"""The coordinates in which posteriors are explored."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import norm

from ..aliases import Array

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


class Space:
    """Three descriptions of a place, given the parameters' `priors` (from scipy.stats).

    Its *values* are the parameters. A *point* has the logarithms of those with a positive range,
    since the degeneracies of counts are nearly power laws. Its *scores* stretch each finite range
    of a point over the whole line, so that a flat density in the range is a unit normal one.
    The first `cosmological` parameters are those of the Boltzmann code.
    """

    def __init__(self, priors: Sequence[Any], cosmological: int = 0) -> None:
        self.priors = priors
        self.limits = np.reshape([prior.support() for prior in priors], (-1, 2)).astype(float)
        low, high = self.limits.T
        # A range that reaches nearly to zero is better left alone, unless its prior is in the log.
        in_log = np.array([p.dist.name in ("loguniform", "reciprocal") for p in priors], dtype=bool)
        # So is a scatter's, which enters by its square: its log would have a long, low tail.
        may_be_scatter = (np.arange(len(low)) >= cosmological) & (high <= 1.5)
        widest = np.where(may_be_scatter, 3, 15) * low
        self.logarithmic = in_log | ((low > 0) & (high > 1.5 * low) & (high < widest))
        self.low, self.high = self.points(self.limits.T)
        self.boxed = np.isfinite(self.high - self.low)

    def __len__(self) -> int:
        return len(self.priors)

    def points(self, values: Array) -> Array:
        points = np.array(values, dtype=float)
        points[..., self.logarithmic] = np.log(points[..., self.logarithmic].clip(1e-300))
        return points

    def values(self, points: Array) -> Array:
        """Of points inside the ranges."""
        values = points.copy()
        values[..., self.logarithmic] = np.exp(points[..., self.logarithmic])
        return values.clip(*self.limits.T)

    def log_jacobian(self, points: Array) -> Array:
        """What turns the log of a density of values into one of points."""
        return points @ self.logarithmic

    def inside(self, points: Array) -> Array:
        return ((points > self.low) & (points < self.high)).all(axis=-1)

    def score(self, index: int, coordinate: Array) -> tuple[Array, Array]:
        """The score of one boxed coordinate, and the log of its derivative."""
        width = self.high[index] - self.low[index]
        score = ndtri(((coordinate - self.low[index]) / width).clip(1e-300, 1 - 2e-16))
        return score, score**2 / 2 + _LOG_ROOT_2PI - np.log(width)

    def coordinate(self, index: int | Array, score: Array) -> Array:
        return self.low[index] + (self.high[index] - self.low[index]) * ndtr(score)

    def scores(self, points: Array) -> Array:
        scores = points.copy()
        for index in np.flatnonzero(self.boxed).tolist():
            scores[..., index] = self.score(index, points[..., index])[0]
        return scores

    def from_scores(self, scores: Array) -> tuple[Array, Array]:
        """The points, and what turns the log of a density of points into one of scores."""
        points, boxed = scores.copy(), self.boxed
        points[..., boxed] = self.coordinate(boxed, scores[..., boxed])
        log_widths = np.log((self.high - self.low)[boxed]) - _LOG_ROOT_2PI
        return points, np.sum(log_widths - scores[..., boxed] ** 2 / 2, axis=-1)

    def quantiles(self, levels: Array) -> Array:
        """The points at these levels (points, parameters) of the priors."""
        columns = [prior.ppf(each) for prior, each in zip(self.priors, levels.T, strict=True)]
        return self.points(np.transpose(columns))


@cache
def unbounded(dimensions: int) -> Space:
    """A space whose values, points and scores are all the same."""
    return Space([norm()] * dimensions)
