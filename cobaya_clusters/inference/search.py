"""Search a posterior for its peaks. It is done in scores, where the priors have no edges."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from ..aliases import Array
from ..errors import UnphysicalError
from .flow import AnyFlow, fit_flow
from .peak import Peak, climb, find_peak, narrowed
from .target import Target
from .weights import whitening

_START_BATCHES = 10  # of draws from the priors, each twice the last, to find one that is possible


def log_mass(peak: Peak) -> float:
    """Laplace's estimate of the integral."""
    return peak.height + 0.5 * float(np.linalg.slogdet(2 * np.pi * peak.covariance)[1])


class Search:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self._space, self._rng = target, target.space, rng
        self.evaluations = 0
        space = self._space
        levels = np.repeat(ndtr([[-1.0], [1.0]]), len(space), axis=1)
        self._widths = np.diff(space.scores(space.quantiles(levels)), axis=0)[0] / 2
        self._bounds = np.where(space.boxed, [[-8], [8]], [space.low, space.high]).T

    def _density(self, scores: Array) -> Array:
        self.evaluations += len(scores)
        points, log_jacobian = self._space.from_scores(scores)
        log_jacobian += self._space.log_jacobian(points)
        heights = self.target.explore(self._space.values(points)) + log_jacobian
        return np.where(np.isnan(heights), -np.inf, heights)

    def _scores(self, points: Array) -> Array:
        """Moved off the very edges of the ranges."""
        scores = self._space.scores(points)
        return np.where(self._space.boxed, scores.clip(-4, 4), scores)

    def _from_priors(self, size: int) -> Array:
        """In pairs on opposite sides of the priors' centre."""
        levels = self._rng.uniform(0.01, 0.99, (size // 2, len(self._space)))
        levels = np.hstack([levels, 1 - levels]).reshape(-1, len(self._space))
        return self._scores(self._space.quantiles(levels))

    def _start(self) -> Array:
        given = self._scores(
            self._space.points(np.reshape(self.target.starts, (-1, len(self._space))))
        )
        for target in dict.fromkeys((self.target, self.target.thorough())):
            self.target = target
            for batch in range(_START_BATCHES + 1):
                scores = self._from_priors(8 * 2**batch) if batch else given
                if len(scores) and np.isfinite(heights := self._density(scores)).any():
                    return scores[np.argmax(heights)]
        raise UnphysicalError(
            "The posterior is zero at the reference point and at thousands of draws from the "
            "priors. Give each parameter a `ref` at which it is not."
        )

    def _fisher_covariance(self, scores: Array) -> Array | None:
        """From the residuals' slopes and the priors' widths; None if a slope cannot be had."""
        steps = np.diag(1e-3 * self._widths)
        values = self._space.values(self._space.from_scores(np.vstack([scores, scores + steps]))[0])
        seen, self.evaluations = self.target.evaluate(values), self.evaluations + len(values)
        if not np.isfinite(seen.log_density).all():
            return None
        residuals = self.target.residuals(seen.predictions, values[0])
        slopes = (residuals[1:] - residuals[0]) / 1e-3
        scaled = np.linalg.inv(slopes @ slopes.T + np.eye(len(scores)))
        return scaled * np.outer(self._widths, self._widths)

    def first_peak(self, rough: bool = False) -> Peak:
        """If `rough`, the start is near the peak, and the residuals hold all that the data say."""
        start = self._start()
        if rough and (covariance := self._fisher_covariance(start)) is not None:
            peak = climb(self._density, start, covariance, self._bounds, tolerance=2, iterations=10)
            if peak.converged and (covariance := self._fisher_covariance(peak.point)) is not None:
                return replace(peak, covariance=covariance / 2)  # a ridge soon bends away from it
        return find_peak(self._density, start, self._widths, self._bounds, tolerance=0.2)

    def flow(self, peak: Peak) -> AnyFlow:
        """Laplace's approximation."""
        size, (low, high) = 500 + 20 * len(self._space), self._bounds.T
        noise = self._rng.standard_normal((size, len(self._space)))
        # A curvature that could not be measured must not make it far wider than the priors.
        precision = whitening(peak.covariance).T @ whitening(peak.covariance)
        scores = peak.point + noise @ whitening(precision + np.diag((3 * self._widths) ** -2))
        scores = np.where(scores < low, 2 * low - scores, np.minimum(scores, 2 * high - scores))
        return fit_flow(self._space, self._space.from_scores(scores)[0], np.full(size, 1 / size))

    def _possible(self, start: Array, known: Array) -> Array | None:
        """`start`, brought as near to a `known` point as it takes: its slow parameters first."""
        for attempt in range(8):
            if np.isfinite(self._density(start[None])[0]):
                return start
            slow = np.arange(len(start)) < self.target.slow
            start = np.where(slow, known, start) if attempt == 0 else (start + known) / 2
        return None

    def _further_starts(self, known: Array) -> Iterator[Array]:
        """The mirror image of what is known, and then draws from the priors.

        In many dimensions all draws are about as far from any peak, so the widest would win them
        all. Half of the starts are therefore nearer to the centre or to the mirror image.
        """
        centre = self._scores(self._space.quantiles(np.full((1, len(self._space)), 0.5)))[0]
        mirror = (2 * centre - known.mean(axis=0)).clip(*self._bounds.T)
        yield mirror
        while True:
            yield from self._from_priors(2)
            for anchor, draw in zip((centre, mirror), self._from_priors(2), strict=True):
                yield anchor + self._rng.random() * (draw - anchor)

    def others(
        self, samples: Array, is_sampled: Callable[[Array, float, bool], bool], least_mass: float
    ) -> Iterator[Peak | None]:
        """For one random start after another, the peak that it leads to if that is news.

        `is_sampled(point, log density, in_bulk)` tells whether the proposal reaches a point and,
        if asked, whether that is also among the posterior's `samples`, where a search can end.
        """

        def known(peak: Peak, in_bulk: bool = True) -> bool:
            point, log_jacobian = self._space.from_scores(peak.point)
            return is_sampled(point, peak.height - float(log_jacobian), in_bulk)

        log_volume = np.log(10 * self._widths).sum()  # that no peak can exceed
        for draw in self._further_starts(self._scores(samples)):
            if (start := self._possible(draw, self._scores(self._rng.choice(samples)))) is None:
                yield None
                continue
            covariance = narrowed(self._density, start, self._widths, self._bounds)
            peak = climb(self._density, start, covariance, self._bounds, tolerance=0.2, until=known)
            if known(peak) or peak.height + log_volume < least_mass:
                yield None
                continue
            peak = find_peak(self._density, peak.point, peak.covariance, self._bounds)
            yield None if known(peak, in_bulk=False) or log_mass(peak) < least_mass else peak
