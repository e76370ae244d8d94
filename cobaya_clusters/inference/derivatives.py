"""Finite differences that choose and check their own steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ..aliases import Array
from ..errors import UnphysicalError

#: Weights that cancel the h^2 error of estimates with the steps h and 2 h.
RICHARDSON = (4 / 3, -1 / 3)
_MOST_RUNGS = 7  # of the ladder of steps, in each direction


@dataclass(frozen=True)
class Stencil:
    """A second-order difference: central, or on the `side` +1 or -1 of the point."""

    step: float
    side: int = 0

    def scaled(self, factor: float) -> "Stencil":
        return replace(self, step=self.step * factor)

    def slope_rule(self) -> dict[float, float]:
        """The weight of each offset in the first derivative."""
        if not self.side:
            return {self.step: 0.5 / self.step, -self.step: -0.5 / self.step}
        step = self.side * self.step
        return {0.0: -1.5 / step, step: 2 / step, 2 * step: -0.5 / step}

    def partner(self) -> tuple["Stencil", tuple[float, float]]:
        """A rule that needs one more point, and the weights of the two that cancel their errors."""
        if self.side:
            return self.scaled(2), RICHARDSON
        return replace(self, side=1), (2 / 3, 1 / 3)


def settle(
    disagreement: Callable[[Stencil], float], start: Stencil, tolerance: float
) -> tuple[Stencil, float]:
    """The stencil whose estimate agrees with a second estimate, and their disagreement.

    The step is halved while that helps, as it does with curvature, and otherwise doubled, which
    helps with noise.
    """

    def error(stencil: Stencil) -> float:
        try:
            return disagreement(stencil)
        except UnphysicalError:
            return math.inf

    best, least = start, error(start)
    for factor in (0.5, 2):
        for _ in range(_MOST_RUNGS):
            if least <= tolerance:
                break
            trial = best.scaled(factor)
            found = error(trial)
            if not (found < least or (math.isinf(least) and factor < 1)):
                break
            best, least = trial, found
        if best != start:
            break
    return best, least


class Curvature:
    """Minus the Hessian of a log-density about `point`. The function should remember its values."""

    def __init__(self, function: Callable[[Array], float], point: Array) -> None:
        self._function, self._point = function, point

    def _at(self, centre: Array, *moves: tuple[int, float]) -> float:
        point = centre.copy()
        for index, offset in moves:
            point[index] += offset
        if not math.isfinite(value := self._function(point)):
            raise UnphysicalError("The density is zero here.")
        return value

    def _second(self, centre: Array, *moves: tuple[int, float]) -> float:
        back = [(index, -offset) for index, offset in moves]
        return 2 * self._at(centre) - self._at(centre, *moves) - self._at(centre, *back)

    def is_flat(self, index: int, stencil: Stencil) -> bool:
        """Whether nothing changes along this parameter, unless it is by a hard limit."""
        values = {self._at(self._point)}
        for offset in stencil.slope_rule():
            try:
                values.add(self._at(self._point, (index, offset)))
            except UnphysicalError:
                continue
        return len(values) == 1

    def _centre(self, stencils: dict[int, Stencil]) -> Array:
        """The point, moved away from the limits that it lies on."""
        centre = self._point.copy()
        for index, stencil in stencils.items():
            centre[index] += stencil.side * stencil.step
        return centre

    def disagreement(self, index: int, floor: float, stencil: Stencil) -> float:
        """Between the curvatures from this step and twice it, relative to them or to `floor`."""
        fine, coarse = (self.matrix({index: stencil.scaled(n)})[index, index] for n in (1, 2))
        return abs(fine - coarse) / (abs(fine) + floor + 1e-300)

    def matrix(self, stencils: dict[int, Stencil]) -> Array:
        """Zero in the parameters that have no stencil."""
        centre, result = self._centre(stencils), np.zeros((len(self._point),) * 2)
        moves = [(index, stencil.step) for index, stencil in stencils.items()]
        alone = {index: self._second(centre, (index, step)) for index, step in moves}
        for index, step in moves:
            result[index, index] = alone[index] / step**2
        for (i, step_i), (j, step_j) in combinations(moves, 2):
            both = self._second(centre, (i, step_i), (j, step_j))
            result[i, j] = result[j, i] = (both - alone[i] - alone[j]) / (2 * step_i * step_j)
        return result


def gradient(function: Callable[[Array], float], point: Array, steps: Sequence[float]) -> Array:
    """Of a cheap, smooth log-density, which may be zero on one side of the point."""
    result, centre = np.zeros(len(point)), function(point)
    for index, move in enumerate(np.diag(steps)):
        sides = np.array([function(point + move) - centre, centre - function(point - move)])
        if (finite := np.isfinite(sides)).any():
            result[index] = sides[finite].mean() / steps[index]
    return result
