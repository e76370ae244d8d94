"""Weighted, independent samples of a posterior and its evidence, by adaptive importance sampling.

From the peak on, each round draws from a `Proposal`, weighs the points by the real posterior, and
learns a better proposal from them. A poor proposal costs samples, and biases nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..aliases import Array
from ..errors import UnphysicalError
from .learning import Learner
from .peak import climb
from .proposal import MOST_FLOWS
from .rounds import Pool, Round
from .search import Search, log_mass
from .target import Evaluations, Target
from .weights import moments, resample

_GOOD = 0.7  # effective samples for each evaluation, at which learning stops
_MOST_ROUNDS, _MOST_RESTARTS = 60, 3
_SEARCH_EVALUATIONS, _MOST_SEARCHES = 2500, 40  # for further peaks, by default
_LEAST_MASS = 1e-3  # the share of the posterior at which a further peak matters
_UNSAMPLED = 50  # the weight, in typical ones, at a point that the mixture does not reach


@dataclass(frozen=True, eq=False)
class Samples:
    values: Array  #: (samples, parameters)
    weights: Array  #: they add up to the effective sample size
    seen: Evaluations
    ln_evidence: float
    tail_shape: float  #: the Pareto index of the weights
    disagreement: float  #: between independent repeats, in standard errors
    evaluations: int
    #: Why the samples should not be used. Empty if they passed every test.
    problems: list[str]

    @property
    def effective_size(self) -> float:
        return float(self.weights.sum())

    @property
    def ln_evidence_error(self) -> float:
        return self.effective_size**-0.5 if self.effective_size else np.inf


class _Run:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.space, self.rng = target, target.space, rng
        self.search = Search(target, rng)
        self.learner = Learner(target, self.search.flow(self.search.first_peak()), rng)
        self.rounds: list[Round] = []
        self.first_valid = 0  # earlier rounds missed a part of the posterior
        self.spent = 0  # evaluations that gave a sample; one that is ruled out is cheap
        self.tried = 0
        self._possible_share = 1.0

    def draw(self, size: int) -> None:
        """A round of about `size` points at which the posterior is not zero."""
        draws = self.learner.proposal.draw(int(size / self._possible_share), self.rng)
        seen = self.target.evaluate(self.space.values(draws.points))
        seen = seen._replace(log_density=seen.log_density + self.space.log_jacobian(draws.points))
        kept = np.isfinite(seen.log_density)
        self.tried, self.spent = self.tried + len(kept), self.spent + int(kept.sum())
        self._possible_share = max(kept.sum() / max(len(kept), 1), 0.1)
        if not kept.any():
            if size > 100 * self.learner.least_size:
                raise UnphysicalError("The posterior is zero nearly everywhere around its peak.")
            return self.draw(3 * size)
        log_weights = (seen.log_density - draws.log_intensity)[kept]
        self.rounds.append(Round(draws.points[kept], seen.select(kept), log_weights))
        self.learner.add(self.rounds[-1], draws, kept)

    def extend(self, pool: Pool, searches: int | None) -> int:
        """Search for peaks that the samples miss, and propose them too. Returns how many."""
        log_density = np.concatenate([each.seen.log_density for each in pool.rounds])
        rows = resample(pool.weights, 200, self.rng)
        mixture, floor = self.learner.proposal.mixture, np.quantile(log_density[rows], 0.1)
        typical = np.median(log_density[rows] - mixture(pool.points[rows]))
        flows, masses = [], []
        # Each part of the posterior that is known: its proposal, its typical weight and its floor.
        known: list[tuple[Callable[[Array], Array], float, float]] = [(mixture, typical, floor)]

        def is_sampled(point: Array, height: float, in_bulk: bool) -> bool:
            return any(
                height < density(point[None])[0] + weight + np.log(_UNSAMPLED)
                for density, weight, floor in known
                if height >= floor or not in_bulk
            )

        least_mass = pool.ln_evidence + np.log(_LEAST_MASS)
        found = self.search.others(pool.points[rows], is_sampled, least_mass)
        start, done = self.search.evaluations, 0
        while done < (searches or _MOST_SEARCHES) and len(flows) < MOST_FLOWS / 2:
            if not searches and done >= 2 and self.search.evaluations > start + _SEARCH_EVALUATIONS:
                break
            done += 1
            if (peak := next(found)) is None:
                continue
            flows.append(self.search.flow(peak))
            masses.append(log_mass(peak) - pool.ln_evidence)
            point, log_jacobian = self.space.from_scores(peak.point)
            height = peak.height - float(log_jacobian)
            known.append((flows[-1], height - flows[-1](point[None])[0], height - len(point) - 2))
        if flows:
            self.learner.add_flows(flows, masses)
            self.first_valid = len(self.rounds)
        return len(flows)

    def samples(self, pool: Pool, problems: list[str]) -> Samples:
        seen = Evaluations.join([each.seen for each in pool.rounds])
        seen = seen._replace(log_density=seen.log_density - self.space.log_jacobian(pool.points))
        rows = self.rng.permutation(np.flatnonzero(pool.weights > 1e-30))
        return Samples(
            self.space.values(pool.points[rows]),
            pool.weights[rows] * pool.effective_size,
            seen.select(rows),
            pool.ln_evidence,
            pool.tail_shape,
            pool.disagreement,
            self.tried + self.search.evaluations,
            problems,
        )


def sample(
    target: Target,
    wanted: float,
    rng: np.random.Generator,
    *,
    max_evaluations: float | None = None,
    searches: int | None = None,
    report: Callable[[str], None] = lambda _: None,
) -> Samples:
    """At least `wanted` effective samples, unless the result has `problems`.

    `searches` is the number of searches for further peaks, from random starts. `report` is told of
    each round. The result depends on `rng` alone, and not on how the evaluations are shared out.
    """
    run = _Run(target, rng)
    report(f"Found a peak in {run.search.evaluations} evaluations.")
    budget = max_evaluations or 30 * wanted + 100 * run.learner.least_size
    size, searched, restarts = run.learner.least_size, searches == 0, 0
    for number in range(1, _MOST_ROUNDS + 1):
        run.draw(size)
        pool, last = Pool.best(run.rounds[run.first_valid :]), run.rounds[-1]
        problems = pool.problems(wanted)
        report(
            f"Round {number}: {last.effective_size:.0f} effective samples from "
            f"{len(last.points)} evaluations; {pool.effective_size:.0f} of {wanted:.0f} in all."
        )
        if not searched and pool.effective_size >= min(wanted, 200 * 2**restarts):
            searched = not (found := run.extend(pool, searches))
            if found:
                problems = ["searches keep finding further peaks, which the samples miss"]
                if (restarts := restarts + 1) > _MOST_RESTARTS:
                    break
                report(f"The samples miss {found} more peaks or ridges. Starting again with them.")
                size = (1 + found) * run.learner.least_size
                continue
        if not problems or run.spent >= budget:
            break
        # Rounds stay small while there is much to learn, and none is the bulk of the samples.
        missing = max(wanted - pool.effective_size, 0) or wanted / 2
        if len(pool.rounds) == 1 and pool.effective_size >= wanted:
            missing = wanted / 3
        most = run.spent * (1.5 if last.efficiency > 0.4 else 0.35)
        size = int(min(1.1 * missing / last.efficiency + 30, max(most, run.learner.least_size)))
        if last.efficiency < _GOOD or pool.effective_size >= wanted:
            run.learner.learn(size)
    return run.samples(pool, problems)


def best_fit(target: Target, samples: Samples) -> Array:
    """The values at the maximum of the posterior, found from the best sample."""
    space, start = target.space, samples.values[np.argmax(samples.seen.log_density)]
    points = space.points(samples.values)
    if samples.effective_size < 2 * len(space) or not np.isfinite(target.explore(start[None])[0]):
        return start
    peak = climb(
        lambda points: target.explore(space.values(points)),
        space.points(start),
        moments(points, samples.weights)[1],
        np.c_[space.low, space.high],
        tolerance=0.01,
        iterations=40,
    )
    return space.values(peak.point)
