"""Weighted samples of a density that is costly to evaluate, by adaptive importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...aliases import Array
from .surrogate import Evaluations, PosteriorSurrogate, PriorSurrogate, join
from .walkers import Walkers, effective_size, normalise

Surrogate = PriorSurrogate | PosteriorSurrogate

#: A round whose weights leave less than this share of its points is only learned from.
_USEFUL = 0.15


@dataclass(frozen=True)
class Samples:
    """Evaluations of the real density, with weights that add up to the effective sample size."""

    seen: Evaluations
    weights: Array
    surrogate: Surrogate
    evaluations: int
    mixed: bool

    @property
    def effective_size(self) -> float:
        return float(self.weights.sum())


def importance_sample(
    evaluate: Callable[[Array], Evaluations],
    walkers: Walkers,
    surrogate: Surrogate,
    wanted: float,
    rounds: int,
    pilot: int = 0,
) -> Samples:
    """Draw from `surrogate`, weigh by the real density and improve the surrogate, in rounds.

    It stops at `wanted` effective samples, or after the cost of `rounds` rounds; a point that is
    ruled out costs nothing. A first round of `pilot` points is only learned from.
    """
    history: list[Evaluations] = []
    kept: list[tuple[Evaluations, Array]] = []
    evaluations, mixed = 0, True
    budget = pilot + rounds * len(walkers.points)
    for size in [pilot] * bool(pilot) + [None] * 5 * rounds:
        if history:
            surrogate = surrogate.refit(join(history[-3:]))
        walkers.move_to(surrogate)
        mixed = size is not None or walkers.mix()
        seen = evaluate(walkers.points[:size])
        evaluations += len(seen.points)
        seen = seen.select(np.isfinite(seen.log_density))
        if len(seen.points) > seen.points.shape[1] + 1:
            history.append(seen)
        if not mixed:
            break
        weights = normalise(seen.log_density - surrogate(seen.points))
        effective = effective_size(weights)
        if size is None and effective >= max(_USEFUL * len(weights), 10):
            kept.append((seen, weights * effective))
        budget -= len(seen.points)
        if budget <= 0 or sum(each.sum() for _, each in kept) >= wanted:
            break
    kept = kept or [(seen, np.zeros(len(seen.points)))]
    parts, all_weights = zip(*kept, strict=True)
    return Samples(join(parts), np.concatenate(all_weights), surrogate, evaluations, mixed)
