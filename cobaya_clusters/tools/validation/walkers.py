"""Sequential Monte Carlo for densities that are cheap to evaluate at many points at once."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from ...aliases import Array

#: The log of a density at each row of an array of points.
Density = Callable[[Array], Array]

STEPS = 25  # between adjustments of the proposal
MAX_STEPS = 8000
_GROUPS = 4  # each takes the shape of its steps from the others
FORGOTTEN = 0.25  # walkers have mixed once no coordinate correlates more with its start


def normalise(log_weights: Array) -> Array:
    """Weights that add up to one, or zeros if no point is possible."""
    if not np.isfinite(log_weights).any():
        return np.zeros(len(log_weights))
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: Array) -> float:
    """The number of equally weighted points that would tell as much (Kish's formula)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def resample(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Rows in proportion to their weights, in random order and with the fewest repeats."""
    marks = (np.arange(size) + rng.random()) / size * weights.sum()
    return rng.permutation(np.searchsorted(np.cumsum(weights), marks).clip(max=len(weights) - 1))


class Walkers:
    """An ensemble that follows one density, and can be carried over to another."""

    def __init__(self, points: Array, density: Density, rng: np.random.Generator) -> None:
        self.points, self.density, self.rng = points, density, rng
        self._scale = 1 / np.sqrt(points.shape[1])

    def _walk(self, density: Density) -> Array:
        """Metropolis steps shaped like the ensemble. Returns the density at the new points."""
        points, rng = self.points.copy(), self.rng
        size, dimensions = points.shape
        jumps = self._scale * rng.standard_normal((STEPS, size, dimensions))
        # A walker that shaped its own steps would leave the tails too soon, and narrow the sample.
        groups = np.arange(size) % _GROUPS
        for group in range(_GROUPS):
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points[groups != group].T)))
            jumps[:, group::_GROUPS] @= (axes * np.sqrt(variances.clip(1e-14))).T
        current, accepted = density(points), 0.0
        for jump, allowance in zip(jumps, rng.standard_exponential((STEPS, size)), strict=True):
            trial = points + jump
            value = density(trial)
            better = value + allowance > current
            points[better], current[better] = trial[better], value[better]
            accepted += better.mean() / STEPS
        self._scale *= np.exp(2 * (accepted - 0.25))
        self.points = points
        return current

    def move_to(self, target: Density) -> None:
        """Pass through old^(1-t) target^t, in steps of t that keep 60% of the walkers useful."""
        old, size, done = self.density, len(self.points), 0.0
        for _ in range(MAX_STEPS // STEPS):
            gain = target(self.points) - old(self.points)

            def surplus(log_step: float, gain: Array = gain) -> float:
                return effective_size(normalise(np.exp(log_step) * gain)) - 0.6 * size

            last = surplus(np.log(1 - done)) >= 0 or surplus(-60) <= 0
            step = 1 - done if last else np.exp(brentq(surplus, -60, np.log(1 - done), xtol=0.01))
            self.points = self.points[resample(normalise(step * gain), size, self.rng)]
            done += step
            if last or done >= 1:
                break
            self._walk(lambda x, t=done: (1 - t) * old(x) + t * target(x))  # type: ignore[misc]
        self.density = target
        self._walk(target)

    def mix(self) -> bool:
        """Walk until the walkers have forgotten where they were; False if they never do."""
        start = np.column_stack([self.points, self.density(self.points)])
        for _ in range(MAX_STEPS // STEPS):
            value = self._walk(self.density)
            before, after = (x - x.mean(axis=0) for x in (start, np.c_[self.points, value]))
            memory = np.mean(before * after, axis=0)
            # The small number stands for a density that is flat, and so has nothing to forget.
            if np.all(memory < FORGOTTEN * before.std(axis=0) * after.std(axis=0) + 1e-20):
                return True
        return False
