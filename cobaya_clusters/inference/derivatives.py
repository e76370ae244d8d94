"""Finite differences: of a density beside its walls, and with steps that are chosen and checked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..aliases import Array
from ..errors import UnphysicalError

#: Weights that cancel the h^2 error of estimates with the steps h and 2 h.
RICHARDSON = (4 / 3, -1 / 3)
_MOST_RUNGS = 7  # of the ladder of steps, in each direction

#: The log of a density at each row of an array of points; -inf where the density is zero.
Density = Callable[[Array], Array]


def pointwise(function: Callable[[Array], float]) -> Density:
    """A `Density` from a function of one point."""
    return lambda points: np.array([function(point) for point in points], dtype=float)


class Differences(NamedTuple):
    """ln f(point + t @ steps) is near ln f(point) + slope @ t - t @ curvature @ t / 2."""

    slope: Array
    curvature: Array


def differences(
    density: Density, point: Array, height: float, steps: Array, corners: Sequence[int] = ()
) -> Differences:
    """The slope and curvature along the rows of `steps`, from a point where `density` is `height`.

    Mixed derivatives cost an evaluation for each pair of steps and each of the `corners`: (1,)
    gives them to first order, (1, -1) to second, and () leaves them zero. Beside a wall the
    differences are one-sided, and what cannot be measured is zero. Points that share the earlier
    of two steps are evaluated together, so put the steps in slow parameters first.
    """
    count = len(steps)
    sides = density(point + np.concatenate([steps, -steps])) - height
    ahead, behind = sides[:count], sides[count:]
    central = np.isfinite(ahead) & np.isfinite(behind)
    signs = np.where(np.isfinite(ahead), 1, -1)
    steps = steps * signs[:, None]
    near, other = np.where(signs > 0, (ahead, behind), (behind, ahead))
    if (lopsided := np.isfinite(near) & ~central).any():
        further = density(point + 2 * steps[lopsided]) - height
        # The value that a parabola would have behind the wall, or failing that a straight line.
        other[lopsided] = np.where(
            np.isfinite(further), further - 3 * near[lopsided], -near[lopsided]
        )
    known = np.isfinite(near)
    near, other = np.where(known, (near, other), 0)
    curvature = np.diag(-near - other)
    i, j = np.triu_indices(count, 1)
    total, measured = np.zeros((2, len(i)))
    for corner in corners if count > 1 else ():
        alone = near if corner > 0 else other
        mixed = alone[i] + alone[j] + height - density(point + corner * (steps[i] + steps[j]))
        usable = np.isfinite(mixed) & known[i] & known[j]
        total += np.where(usable, mixed, 0)
        measured += usable
    curvature[i, j] = curvature[j, i] = total / np.maximum(measured, 1) * signs[i] * signs[j]
    return Differences(signs * (near - other) / 2, curvature)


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
        if stencils:
            indices, sizes = list(stencils), np.array([each.step for each in stencils.values()])
            steps = np.eye(len(centre))[indices] * sizes[:, None]
            found = differences(pointwise(self._at), centre, self._at(centre), steps, (1, -1))
            result[np.ix_(indices, indices)] = found.curvature / np.outer(sizes, sizes)
        return result


def gradient(function: Callable[[Array], float], point: Array, steps: Sequence[float]) -> Array:
    """Of a cheap, smooth log-density, which may be zero on one side of the point."""
    return differences(pointwise(function), point, function(point), np.diag(steps)).slope / steps
