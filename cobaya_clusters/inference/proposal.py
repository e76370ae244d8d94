"""Independent draws whose density is known exactly, and is near that of a posterior.

Many points are drawn from a mixture of flows, and each is kept with a known chance that is high
where the imitation says that the mixture falls short. Dividing by that chance leaves every
average unbiased (Horvitz & Thompson 1952), however wrong the imitation is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from ..aliases import Array
from .derivatives import Density
from .imitation import Imitation, quadratic_terms
from .mixture import Mixture
from .weights import effective_size, normalise, perplexity, tempered

MOST_FLOWS = 12
# Of the points kept, those chosen without asking the imitation: from a perfect one to a poor one.
_BLIND_SHARES = 0.02, 0.2
_DOUBT = 0.9  # the power of the imitation's advice, which widens the tails
_PATCHES = 3
_MOST_DRAWS = 200  # for each point kept


class Draws(NamedTuple):
    points: Array
    #: The log of the expected number of these points in unit volume, at each of them.
    log_intensity: Array
    #: The same anywhere.
    intensity: Density
    #: What the imitation gave at each, or -inf.
    expected: Array

    def first(self, count: int) -> "Draws":
        """These alone. They are in random order, so the intensity falls in proportion."""
        shift = np.log(count / len(self.points))
        return Draws(
            self.points[:count],
            self.log_intensity[:count] + shift,
            lambda points: self.intensity(points) + shift,
            self.expected[:count],
        )


@dataclass(frozen=True, eq=False)
class Proposal:
    mixture: Mixture
    imitation: Imitation | None = None
    typical: float = -np.inf  #: the mean of imitation over mixture, as a log

    def _at(self, points: Array) -> tuple[Array, Array]:
        density = self.mixture(points)
        if self.imitation is None:
            return density, density
        # Where it has seen few points the imitation must not turn draws away, or it never learns.
        benefit = np.where(self.imitation.is_unfamiliar(points), density + self.typical, -np.inf)
        return density, np.maximum(self.imitation(points), benefit)

    def draw(self, size: int, rng: np.random.Generator) -> Draws:
        """About `size` points inside the priors' ranges, in random order."""
        parts, drawn, ratio = [], 0, np.empty(0)
        enough = size if self.imitation is None else 1.5 * size
        reached = 0.0
        while reached < enough and drawn < min(_MOST_DRAWS * size, 200_000 + 30 * size):
            count = int(np.clip((enough - reached) * drawn / (reached + 1), size, 3 * drawn + size))
            points, drawn = self.mixture.draw(count, rng), drawn + count
            density, expected = self._at(points)
            parts.append((points, density, expected))
            ratio = np.append(ratio, expected - density)
            reached = effective_size(normalise(ratio))
        points, density, expected = map(np.concatenate, zip(*parts, strict=True))
        blind = np.interp(self.imitation.error if self.imitation else 0, (0.15, 1), _BLIND_SHARES)
        top, least = ratio.max(initial=-np.inf), blind * size / max(len(points), 1)

        def chance(ratio: Array, log_scale: float) -> Array:
            advice = (log_scale + _DOUBT * (ratio - top).clip(min=-300)).clip(max=0)
            return np.minimum(least + np.exp(advice), 1)

        log_scale = 300.0
        if len(points) > size:
            log_scale = brentq(lambda x: chance(ratio, x).sum() - size, -30, log_scale, xtol=1e-3)

        def intensity(points: Array) -> Array:
            density, expected = self._at(points)
            return density + np.log(drawn * chance(expected - density, log_scale))

        chances = chance(ratio, log_scale)
        kept = rng.permutation(np.flatnonzero(rng.random(len(points)) < chances))
        log_intensity = density[kept] + np.log(drawn * chances[kept])
        expected = np.where(self.imitation is None, -np.inf, expected[kept])
        return Draws(points[kept], log_intensity, intensity, expected)


def following(
    mixture: Mixture, imitation: Imitation, size: int, rng: np.random.Generator
) -> Proposal:
    """A proposal for `size` points, whose mixture is moved by steps towards the imitation."""
    needed = 6 * min(quadratic_terms(len(mixture.space)), 400) + 200
    count, best, highest, failures = 6 * needed, mixture, 0.0, 0
    for _ in range(15):
        points = mixture.draw(count, rng)
        ratio = imitation(points) - mixture(points)
        quality = perplexity(normalise(ratio)) / count
        failures = 0 if quality > 1.1 * highest or quality < 0.01 else failures + 1
        if quality > highest or quality < 0.01:
            best, highest, typical = mixture, quality, logsumexp(ratio) - np.log(count)
        # For few points, a further step would cost more than the draws that it saves.
        if quality > np.clip(size / 1000, 0.15, 0.5) or failures > 2:
            break
        weights = tempered(ratio, min(needed, len(points) / 3))
        mixture = mixture.refit(points, weights)
        if failures and quality < 0.1 and len(mixture.flows) < 4:
            mixture = mixture.grown(points, weights, rng)
    for _ in range(min(_PATCHES, MOST_FLOWS // 2 - len(best.flows)) if highest > 0.05 else 0):
        points = best.draw(max(count, min(20 * size, 20_000)), rng)
        before, best = best, best.patched(points, imitation(points) - best(points))
        if best is before:
            break
    return Proposal(best, imitation, float(typical))
