"""Rounds of importance sampling, pooled, and the tests of whether they can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from ..aliases import Array
from .target import Evaluations
from .weights import effective_size, moments, normalise, tail_shape

HEAVY_TAIL = 0.7  # the Pareto index
# A tail does no harm unless a weight is this many typical ones, and this many standard errors.
_HEAVY_WEIGHT, _HEAVY_EFFECT = 8, 0.18
DISAGREEMENT = 4.5  # standard errors


@dataclass(frozen=True, eq=False)
class Round:
    """The points, drawn from one proposal, at which the posterior is not zero."""

    points: Array
    seen: Evaluations  #: with the density of points, not of values
    log_weights: Array  #: their exponentials add up to an unbiased estimate of the evidence

    @cached_property
    def effective_size(self) -> float:
        return effective_size(normalise(self.log_weights))

    @property
    def efficiency(self) -> float:
        return self.effective_size / max(len(self.points), 1)


class Pool:
    """Rounds taken together, each in proportion to its number of points.

    Counting a round by its effective size would discount just those that met the heavy tail.
    """

    def __init__(self, rounds: Sequence[Round]) -> None:
        self.rounds = rounds
        self._sizes = np.array([len(each.points) for each in rounds])
        shares = np.repeat(self._sizes / self._sizes.sum(), self._sizes)
        log_weights = np.concatenate([each.log_weights for each in rounds]) + np.log(shares)
        self.points = np.concatenate([each.points for each in rounds])
        self.weights = normalise(log_weights)
        self.ln_evidence = float(logsumexp(log_weights))
        self.effective_size = min(effective_size(self.weights), 1 / self._variance())

    def _variance(self) -> float:
        """Of ln Z, from each round's own error.

        A round that missed the posterior has weights too small to lower Kish's size, yet it would
        lower the evidence by its whole share. One far below the later rounds has that as its error.
        """
        evidences = np.array([logsumexp(each.log_weights) for each in self.rounds])
        variances = np.array([1 / each.effective_size for each in self.rounds])
        for index in range(len(evidences) - 1):
            later = self._sizes[index + 1 :] / self._sizes[index + 1 :].sum()
            shortfall = -np.expm1(
                min(evidences[index] - logsumexp(evidences[index + 1 :], b=later), 0)
            )
            if shortfall**2 > 4 * (variances[index] + later**2 @ variances[index + 1 :]):
                variances[index] = shortfall**2
        return float((self._sizes / self._sizes.sum()) ** 2 @ variances)

    @classmethod
    def best(cls, rounds: Sequence[Round]) -> "Pool":
        """The latest rounds, without those early ones that would lower the effective size."""
        pools = (cls(rounds[first:]) for first in range(len(rounds)))
        return max(pools, key=lambda pool: pool.effective_size)

    @cached_property
    def tail_shape(self) -> float:
        return tail_shape(self.weights)

    @property
    def has_heavy_tail(self) -> bool:
        largest = self.weights.max() * self.effective_size
        harmless = max(_HEAVY_WEIGHT, _HEAVY_EFFECT * np.sqrt(self.effective_size))
        return largest > harmless and self.tail_shape > HEAVY_TAIL

    def _estimates(self) -> tuple[Array, Array]:
        """ln Z and the coordinates' means, and their variances."""
        mean = moments(self.points, self.weights)[0]
        variances = self.weights**2 @ (self.points - mean) ** 2
        return np.append(self.ln_evidence, mean), np.append(1 / self.effective_size, variances)

    @cached_property
    def disagreement(self) -> float:
        """The largest difference between the earlier and later rounds, in standard errors."""
        if len(self.rounds) < 2:
            return np.inf
        middle = 1 + int(np.argmin(abs(np.cumsum(self._sizes)[:-1] - self._sizes.sum() / 2)))
        first, second = (Pool(x)._estimates() for x in (self.rounds[:middle], self.rounds[middle:]))
        return float(np.max(abs(first[0] - second[0]) / np.sqrt(first[1] + second[1] + 1e-300)))

    def problems(self, wanted: float) -> list[str]:
        """Why these samples should not be used; nothing if they pass every test."""
        if self.effective_size < wanted:
            return [f"there are {self.effective_size:.0f} effective samples of {wanted:.0f}"]
        if self.has_heavy_tail:
            return [f"the weights have a heavy tail (Pareto k = {self.tail_shape:.2f})"]
        if len(self.rounds) < 2:
            return ["no independent repeat confirms the samples"]
        if self.disagreement > DISAGREEMENT:
            return [f"independent repeats disagree by {self.disagreement:.1f} standard errors"]
        return []
