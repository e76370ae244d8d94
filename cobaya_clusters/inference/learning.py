"""Learn a proposal from all the points at which a posterior has been evaluated."""

from collections.abc import Sequence

import numpy as np

from ..aliases import Array
from .derivatives import Density
from .flow import AnyFlow
from .imitation import Imitation, quadratic_terms, spread
from .mixture import Mixture
from .proposal import MOST_FLOWS, Draws, Proposal, following
from .rounds import Round
from .target import Evaluations, Target
from .weights import normalise, perplexity, tempered

_POOR = 0.2  # the perplexity, for each point, of a round whose proposal should not be trusted


class Learner:
    """Two guides compete: a mixture fitted to the samples, and one that follows an imitation.

    The imitation learns from far fewer points, but some posteriors are not like any polynomial.
    """

    def __init__(self, target: Target, first: AnyFlow, rng: np.random.Generator) -> None:
        self._target, self._space, self._rng = target, target.space, rng
        self._direct = Mixture.of(self._space, [first], [1])
        self.proposal = Proposal(self._direct)
        #: The fewest points that are worth a round.
        self.least_size = 50 + 3 * quadratic_terms(len(self._space)) // 2
        self._rounds: list[Round] = []
        self._intensities: list[Density] = []
        self._unrecorded: list[tuple[Round, Draws, Array]] = []
        self._points = np.empty((0, len(self._space)))
        self._blocked = self._points  # the latest at which the posterior was zero
        self._log_intensity, self._expected = np.empty((2, 0))
        self._qualities: dict[bool, list[float]] = {True: [], False: []}  # by use of an imitation
        self._rest = 0  # rounds that the imitation must sit out

    def add(self, new: Round, draws: Draws, kept: Array, blocked: Array) -> None:
        """Take note of a round, which has the rows `kept` of `draws`; at `blocked` it was zero."""
        self._blocked = np.vstack([draws.points[blocked][:600], self._blocked])[:2000]
        self._unrecorded.append((new, draws, kept))
        qualities = self._qualities[self.proposal.imitation is not None]
        qualities.append(perplexity(normalise(new.log_weights)) / len(new.points))

    def add_flows(self, flows: Sequence[AnyFlow], log_masses: Sequence[float]) -> None:
        """Propose these too. `log_masses` are their integrals over that of what is known."""
        old, masses = self.proposal.mixture, np.append(0, log_masses)
        shares = np.exp(0.5 * (masses - masses.max()))  # they are only rough
        shares = np.append(shares[0] * old.shares, shares[1:])
        self._direct = Mixture.of(self._space, [*old.flows, *flows], shares)
        self.proposal = Proposal(self._direct)

    def _record(self) -> Evaluations:
        """Treat all rounds as one draw from the sum of their proposals (Cornuet et al. 2012)."""
        for new, draws, kept in self._unrecorded:
            earlier = [intensity(new.points) for intensity in self._intensities]
            self._log_intensity = np.append(
                np.logaddexp(self._log_intensity, draws.intensity(self._points)),
                np.logaddexp.reduce([draws.log_intensity[kept], *earlier], axis=0),
            )
            self._points = np.vstack([self._points, new.points])
            self._expected = np.append(self._expected, draws.expected[kept])
            self._rounds.append(new)
            self._intensities.append(draws.intensity)
        self._unrecorded.clear()
        return Evaluations.join([each.seen for each in self._rounds])

    def _imitate(self, seen: Evaluations, importance: Array) -> Imitation:
        # A point matters if the posterior is high there, or was wrongly thought to be.
        deficit = seen.log_density.max() - seen.log_density
        supposed = np.minimum(deficit, seen.log_density.max() - self._expected)
        bulk = max(3 + len(self._space), np.sort(deficit)[self.least_size // 3])
        weights = np.maximum(supposed / bulk, 1) ** -2 / np.maximum(deficit / (2 * bulk), 1)
        # Of too many points, prefer those where few others lie.
        priority = np.log(weights) - 0.3 * self._log_intensity + self._rng.gumbel(size=len(weights))
        rows = self._rng.permutation(np.argsort(-priority)[: max(8 * self.least_size, 3000)])
        best = self._space.values(self._points[np.argmin(deficit)])
        residuals = self._target.residuals(seen.predictions[rows], best)
        return Imitation(
            self._points[rows],
            seen.log_density[rows],
            residuals,
            weights[rows],
            importance[rows],
            self._blocked,
        )

    def _may_imitate(self) -> bool:
        """Not while the other guide does better, nor straight after two rounds gone astray."""
        imitated, direct = self._qualities[True], self._qualities[False]
        if self.proposal.imitation is not None:
            astray = len(imitated) > 1 and imitated[-1] < min(_POOR, 1.5 * imitated[-2])
            self._rest = len(imitated) // 2 if astray or imitated[-1] < direct[-1] / 2 else 0
        self._rest -= 1
        return self._rest < 0 and len(self._points) > 0.85 * self.least_size

    def learn(self, size: int) -> None:
        """Make a new `proposal`, for a round of about this size."""
        seen, points = self._record(), self._points
        needed = min(len(points) / 3, max(3.1 * len(self._space) ** 2 + 50, len(points) / 30))
        weights = tempered(seen.log_density - self._log_intensity, needed)
        self._direct = self._direct.refit(points, weights)
        if self._may_imitate():
            imitation = self._imitate(seen, weights)
            rival = spread(seen.log_density - self._direct(points), weights)
            has_won = self._qualities[True][-1:] > self._qualities[False][-1:]
            # The mixture's error is at the points that it was fitted to, so it looks too small.
            if has_won or imitation.error < max(rival, 1.5 * min(rival, 1)):
                trusted = self.proposal.imitation and self._qualities[True][-1] > _POOR
                start = self.proposal.mixture if trusted else self._direct
                self.proposal = following(start, imitation, size, self._rng)
                return
        self._direct = self._direct.refit(points, weights)
        if len(self._direct.flows) < MOST_FLOWS:
            self._direct = self._direct.grown(points, weights, self._rng)
        self.proposal = Proposal(self._direct)
