"""Judge fits to mocks: the rank of a truth in a right posterior is uniform (Talts et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from ...aliases import Array

#: The chance that a right analysis fails any of the tests.
SIGNIFICANCE = 0.01
LEVELS = (0.68, 0.95)
MIN_EFFECTIVE = 100  # samples of each posterior
MIN_MOCKS = 20
MAX_POOR = 0.05  # the share of the mocks that may be left out
#: The rank of the log likelihood tests all parameters at once, along their degeneracies too.
JOINT = "ln L"
#: Why a posterior cannot be judged, if it cannot.
PROBLEMS = ("", "the likelihood is zero", "the sampler failed its tests")


class MockFit(NamedTuple):
    """One mock's posterior, with an entry in each array for each tested quantity."""

    truth: Array
    mean: Array
    sigma: Array
    rank: Array  # the posterior probability below the truth
    effective_samples: float
    problem: str  # one of PROBLEMS
    chi2: float
    chi2_p: float  # the chance of a higher chi2 under the fitted likelihood
    evaluations: int

    def to_row(self) -> Array:
        return np.hstack([*self[:5], PROBLEMS.index(self.problem), *self[6:]])

    @classmethod
    def from_row(cls, row: Array) -> "MockFit":
        truth, mean, sigma, rank = row[:-5].reshape(4, -1)
        effective, problem, chi2, chi2_p, evaluations = row[-5:].tolist()
        problem = PROBLEMS[int(problem)]
        return cls(truth, mean, sigma, rank, effective, problem, chi2, chi2_p, int(evaluations))


def summarise(
    samples: Array, weights: Array, truth: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The mean, sigma and truth's rank for weighted samples of shape (samples, quantities).

    The weights add up to the effective sample size. The truth counts as one more sample, at a
    random place among those equal to it, which makes the rank uniform for any number of them.
    """
    total = weights.sum()
    if total == 0:
        return (np.full(len(truth), np.nan),) * 3
    mean = weights @ samples / total
    sigma = np.sqrt(weights @ (samples - mean) ** 2 / total)
    below, equal = weights @ (samples < truth), weights @ (samples == truth)
    return mean, sigma, (below + rng.random(len(truth)) * (equal + 1)) / (total + 1)


@dataclass(frozen=True)
class Quantity:
    """What the mocks say of one parameter. Each pair is a value and its sampling error."""

    bias: tuple[float, float]  # posterior mean minus truth
    bias_sigma: tuple[float, float]  # the same in units of each posterior's sigma
    coverage: dict[float, tuple[float, float]]  # of the central intervals, by level
    ranks: Array
    p_values: dict[str, float]  # by test


def _average(values: Array) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


def _judge(offsets: Array, sigma: Array, ranks: Array, from_prior: bool) -> Quantity:
    coverage, p_values = {}, {}
    for level in LEVELS:
        inside = int(np.sum(np.abs(ranks - 0.5) < level / 2))
        coverage[level] = inside / len(ranks), float(np.sqrt(level * (1 - level) / len(ranks)))
        test = stats.binomtest(inside, len(ranks), level, "two-sided" if from_prior else "less")
        p_values[f"{level:.0%} coverage"] = float(test.pvalue)
    if from_prior:
        p_values["rank histogram"] = float(stats.kstest(ranks, "uniform").pvalue)
        p_values["bias"] = _shift_test(ranks)
    pulls = offsets / np.where(sigma > 0, sigma, np.nan)
    return Quantity(_average(offsets), _average(pulls), coverage, ranks, p_values)


def _shift_test(uniform: Array) -> float:
    """Whether the Gaussian scores of these numbers average to zero, as they must exactly."""
    scores = stats.norm.ppf(uniform.clip(1e-12, 1 - 1e-12))
    return float(2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(len(scores))))


@dataclass(frozen=True)
class Validation:
    """The fits to all the mocks, and the verdict on them."""

    names: tuple[str, ...]
    fits: Sequence[MockFit]
    data_points: int
    #: Whether the truths of all sampled parameters were drawn from a prior. If not, intervals may
    #: cover too often and be off centre with nothing wrong, so only too low a coverage fails.
    from_prior: bool
    #: Whether chi2 is at the truth. If the mocks lack a parameter, it is at a posterior sample.
    chi2_at_truth: bool = True
    #: How the mocks differ from the usual, in sentences.
    notes: Sequence[str] = ()

    def column(self, field: str) -> Array:
        """A field of `MockFit` for every mock."""
        return np.array([getattr(fit, field) for fit in self.fits])

    @cached_property
    def judged(self) -> Array:
        """Which mocks have a usable posterior. Choosing by the data alone biases no rank."""
        return self.column("problem") == ""

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        if self.judged.sum() < 2:
            return {}
        truth, mean, sigma, rank = (
            self.column(field)[self.judged].T for field in ("truth", "mean", "sigma", "rank")
        )
        return {
            name: _judge(mean[i] - truth[i], sigma[i], rank[i], self.from_prior)
            for i, name in enumerate(self.names)
        }

    @cached_property
    def p_values(self) -> dict[str, float]:
        """Every test, by name."""
        tests = {
            f"{name}: {test}": p_value
            for name, quantity in self.quantities.items()
            for test, p_value in quantity.p_values.items()
        }
        chances = self.column("chi2_p")
        chances = chances[np.isfinite(chances)]
        if len(chances) and self.chi2_at_truth:
            tests["chi2: distribution"] = float(stats.kstest(chances, "uniform").pvalue)
            tests["chi2: mean"] = _shift_test(chances)
        return tests

    @property
    def threshold(self) -> float:
        """The p-value below which one test rejects (Bonferroni)."""
        return SIGNIFICANCE / max(len(self.p_values), 1)

    @property
    def failures(self) -> dict[str, float]:
        """The tests that reject, worst first."""
        ordered = sorted(self.p_values.items(), key=lambda item: item[1])
        return {name: p_value for name, p_value in ordered if p_value < self.threshold}

    @property
    def doubts(self) -> list[str]:
        """Why these mocks could not show that the analysis is right."""
        if len(self.fits) < MIN_MOCKS:
            return [f"{len(self.fits)} mocks can detect little; use at least {MIN_MOCKS}."]
        poor = int(np.sum(~self.judged))
        if poor > MAX_POOR * len(self.fits):
            return [f"{poor} of the {len(self.fits)} posteriors are too poorly sampled to judge."]
        return []

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        return "fail" if self.failures else "inconclusive" if self.doubts else "pass"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"
