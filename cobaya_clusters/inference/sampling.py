"""Weighted, independent samples of a posterior and its evidence, by adaptive importance sampling.

From the peak on, each round draws from a `Proposal`, weighs the points by the real posterior, and
learns a better proposal from them. A poor proposal costs samples, and biases nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..aliases import Array
from ..errors import UnphysicalError
from .flow import AnyFlow
from .learning import Learner
from .peak import climb
from .proposal import MOST_FLOWS, Draws
from .rounds import Pool, Round
from .search import Search, log_mass
from .target import Evaluations, Target
from .weights import moments, normalise, perplexity, resample, tempered

MAX_PARAMETERS = 60
_GOOD = 0.7  # effective samples for each evaluation, at which learning stops
_FEW_SLOW = 12
_MOST_ROUNDS, _MOST_RESTARTS = 60, 3
_MOST_HEAVY_ROUNDS = 10  # a run that goes on past these ends by luck, and without its tail
# For further peaks, by default: each is this much more for a posterior that is cheap.
_SEARCH_EVALUATIONS, _MOST_SEARCHES, _CHEAP = 2500, 20, 10
_LEAST_MASS = 1e-3  # the share of the posterior at which a further peak matters
_UNSAMPLED = 50  # the weight, in typical ones, at a point that the mixture does not reach


@dataclass(frozen=True, eq=False)
class Samples:
    values: Array  #: (samples, parameters)
    weights: Array  #: they add up to the effective sample size
    seen: Evaluations
    #: Of the values. If there are `problems` it is only a guess, from flattened weights.
    covariance: Array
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
    def __init__(self, target: Target, rng: np.random.Generator, rough: bool) -> None:
        self.search, self.space, self.rng = Search(target, rng), target.space, rng
        first = self.search.flow(self.search.first_peak(rough))
        self.target = self.search.target
        self.learner = Learner(self.target, first, rng)
        self.rounds: list[Round] = []
        self.first_valid = 0  # earlier rounds left out a part of the posterior
        self.spent = 0  # evaluations that gave a sample; one that is ruled out is cheap
        self.tried = 0
        self._thrifty_rounds = 6  # after these, the posterior may really lie where it is slow
        self.possible_share = 0.2

    def _evaluate(self, draws: Draws, size: int) -> tuple[Draws, Evaluations]:
        """As many of the draws as give about `size` points that are possible."""
        values, parts, done, possible = self.space.values(draws.points), [], 0, 0
        count = min(size, self.learner.least_size)
        while True:
            parts.append(self.target.evaluate(values[done : done + count]))
            heights = np.concatenate([each.log_density for each in parts])
            done, possible = len(heights), int(np.isfinite(heights).sum())
            expected = draws.expected[:done] - self.space.log_jacobian(draws.points[:done])
            # An imitation that is mostly wrong needs only a few points to correct it.
            is_misled = np.sum(heights + 5 > expected) < np.sum(heights != -np.inf) / 2
            if done == len(values) or possible > 0.9 * size or is_misled:
                break
            count = min(int((size - possible) * max(done / (possible + 1), 1)), 3 * done + size)
        self.tried, self.spent = self.tried + done, self.spent + possible
        self.possible_share = max(possible / max(done, 1), 0.03)
        return draws.first(done) if done else draws, Evaluations.join(parts)

    def _complete(self, draws: Draws, seen: Evaluations) -> None:
        """Fill in the slow points: all of them if the round is good, or a few to learn from."""
        slow = np.flatnonzero(np.isnan(seen.log_density))
        if not len(slow) or self.target.evaluate_all is None:
            return
        log_weights = seen.log_density + self.space.log_jacobian(draws.points) - draws.log_intensity
        worth = perplexity(normalise(np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf)))
        if len(slow) > max(_FEW_SLOW, worth / 10) and self._thrifty_rounds:
            self._thrifty_rounds -= 1
            slow, self.first_valid = slow[:_FEW_SLOW], len(self.rounds) + 1
        found = self.target.evaluate_all(self.space.values(draws.points[slow]))
        for column, filling in zip(seen, found, strict=True):
            column[slow] = filling

    def draw(self, size: int) -> None:
        """A round of about `size` points at which the posterior is not zero."""
        share = max(self.possible_share, 0.5 * (self.learner.proposal.imitation is not None))
        draws = self.learner.proposal.draw(int(size / share), self.rng)
        draws, seen = self._evaluate(draws, size)
        self._complete(draws, seen)
        if not (kept := np.isfinite(seen.log_density)).any():
            if size > 100 * self.learner.least_size:
                raise UnphysicalError("The posterior is zero nearly everywhere around its peak.")
            return self.draw(3 * size)
        log_density = seen.log_density + self.space.log_jacobian(draws.points)
        seen = seen._replace(log_density=log_density).select(kept)
        self.rounds.append(
            Round(draws.points[kept], seen, (log_density - draws.log_intensity)[kept])
        )
        self.learner.add(self.rounds[-1], draws, kept, log_density == -np.inf)

    def extend(self, pool: Pool, searches: int | None) -> int:
        """Search for peaks that the samples miss, and propose them too. Returns how many."""
        log_density = np.concatenate([each.seen.log_density for each in pool.rounds])
        rows = resample(pool.weights, 200, self.rng)
        mixture, floor = self.learner.proposal.mixture, np.quantile(log_density[rows], 0.1)
        typical = np.median(log_density[rows] - mixture(pool.points[rows]))
        flows: list[AnyFlow] = []
        masses = []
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
        effort = _CHEAP if self.target.is_cheap else 1
        while done < (searches or effort * _MOST_SEARCHES) and len(flows) < MOST_FLOWS / 2:
            spent = self.search.evaluations - start
            if not searches and done >= 3 and spent > effort * _SEARCH_EVALUATIONS:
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
        values, weights = self.space.values(pool.points[rows]), pool.weights[rows]
        flattened = tempered(np.log(weights), min(10 * len(self.space), len(rows) / 2))
        return Samples(
            values,
            weights * pool.effective_size,
            seen.select(rows),
            moments(values, flattened)[1],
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
    rough_peak: bool = False,
    report: Callable[[str], None] = lambda _: None,
) -> Samples:
    """At least `wanted` effective samples, unless the result has `problems`.

    `searches` is the number of searches for further peaks, from random starts. `report` is told of
    each round. The result depends on `rng` alone, and not on how the evaluations are shared out.
    For `rough_peak` see `Search.first_peak`.
    """
    run = _Run(target, rng, rough_peak)
    report(f"Found a peak in {run.search.evaluations} evaluations.")
    budget = max_evaluations or 30 * wanted + 130 * run.learner.least_size
    size, searched, restarts = run.learner.least_size, searches == 0, 0
    heavy_rounds = 0
    for number in range(1, _MOST_ROUNDS + 1):
        run.draw(size)
        valid, last = run.rounds[run.first_valid :], run.rounds[-1]
        pool = Pool.best(valid or [last])
        problems = pool.problems(wanted) if valid else ["no good proposal was found"]
        report(
            f"Round {number}: {last.effective_size:.0f} effective samples from "
            f"{len(last.points)} evaluations; {pool.effective_size:.0f} of {wanted:.0f} in all."
            + (
                f" Going on, since {problems[0]}."
                if problems and pool.effective_size >= wanted
                else ""
            )
        )
        if valid and not searched and pool.effective_size >= min(wanted, 200 * 2**restarts):
            searched = not (found := run.extend(pool, searches))
            if found:
                problems = ["searches keep finding further peaks, which the samples miss"]
                if (restarts := restarts + 1) > _MOST_RESTARTS:
                    break
                report(f"The samples miss {found} more peaks or ridges. Starting again with them.")
                size = (1 + found) * run.learner.least_size
                continue
        heavy_rounds += pool.effective_size >= wanted and pool.has_heavy_tail
        if heavy_rounds > _MOST_HEAVY_ROUNDS:
            problems = ["the weights keep their heavy tail, which another seed may cure"]
            break
        if not problems or run.spent >= budget:
            break
        # Rounds stay small while there is much to learn, and none is the bulk of the samples.
        missing = max(wanted - pool.effective_size, 0) or wanted / 2
        if len(pool.rounds) == 1 and pool.effective_size >= wanted:
            missing = wanted / 3
        most = run.spent * (1.5 if last.efficiency > 0.4 else 0.35)
        most = max(most, min(run.learner.least_size, wanted))
        size = int(min(1.1 * missing / last.efficiency + 30, most))
        is_good = valid and last.efficiency > _GOOD and run.possible_share > 0.5
        if not is_good or pool.effective_size >= wanted:
            run.learner.learn(size)
    return run.samples(pool, problems)


def best_fit(target: Target, start: Array, covariance: Array) -> Array:
    """The values at the maximum of the posterior, from those of a sample and that of the points."""
    space = target.space
    if not np.isfinite(target.explore(start[None])[0]):
        return start
    peak = climb(
        lambda points: target.explore(space.values(points)),
        space.points(start),
        covariance,
        np.c_[space.low, space.high],
        tolerance=0.01,
        iterations=40,
    )
    return space.values(peak.point)
