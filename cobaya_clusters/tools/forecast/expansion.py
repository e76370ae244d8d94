"""A model's derivatives at a point, and the Fisher matrix that they give."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from tqdm import tqdm

from ...aliases import Array
from ...errors import InputError, UnphysicalError
from ...inference.derivatives import RICHARDSON, Curvature, Stencil, settle
from .blocks import Slope, combine, information
from .evaluation import Evaluator, Key, Snapshot
from .replay import Reading

# How well the estimates from two steps should agree. Boltzmann codes are slow, and noisy below
# this; the other parameters cost next to nothing.
_SLOW_TOLERANCE, _FAST_TOLERANCE, _CURVATURE_TOLERANCE = 1e-3, 2e-5, 1e-2
_WORST_DIFFERENCE = 0.1
_FIRST_STEP = 0.005  # relative to the parameter's value
_CHANGES = (0.0003, 0.01, 0.04)  # of the data over a first step: the least, the aim and the most


@dataclass(frozen=True, eq=False)
class Derivative:
    """With respect to one parameter."""

    data: Mapping[Key, Slope]
    derived: Array

    @classmethod
    def of(
        cls, weights: Sequence[float], terms: Sequence[Snapshot] | Sequence["Derivative"]
    ) -> "Derivative":
        data = {key: combine(weights, [each.data[key] for each in terms]) for key in terms[0].data}  # type: ignore[arg-type]
        derived = np.array([each.derived for each in terms])
        return cls(data, np.array(weights) @ derived)


def _relative_change(centre: Snapshot, moved: Snapshot) -> float:
    """The largest among the data sets, with their entries weighted by signal to noise."""
    changes = []
    for key, block in centre.data.items():
        change, variance = moved.data[key].mean - block.mean, block.noise_variance
        signal = (block.mean / variance) @ block.mean
        changes.append((change / variance) @ change / (signal + 1))
    return math.sqrt(max(changes))


class Expansion:
    """The derivatives at `point`. Given the `stencils` of a nearby one, they are not checked."""

    def __init__(
        self,
        evaluator: Evaluator,
        point: Array,
        stencils: Sequence[Stencil] | None = None,
        progress: bool = False,
    ) -> None:
        self.evaluator, self.point = evaluator, point
        #: Those of every point that has been evaluated.
        self.readings: dict[bytes, Mapping[str, Reading]] = {}
        self.centre = self._evaluate(point)
        size = len(point)
        self.stencils: list[Stencil] = list(stencils or [Stencil(0.0)] * size)
        found: dict[int, tuple[Derivative, Derivative]] = {}
        # The fast parameters go first, while Cobaya still holds the central cosmology.
        order = sorted(range(size), key=evaluator.cost)
        for index in tqdm(order, "Derivatives", disable=None if progress else True, leave=False):
            if stencils is None:
                found[index] = self._checked_derivative(index)
            else:
                found[index] = (self._derivative(partial(self._moved, index), stencils[index]),) * 2
        #: The best estimates, and those of a lower order, which show their error.
        self.derivatives, self.plain_derivatives = zip(*map(found.get, range(size)), strict=True)

    def _evaluate(self, point: Array) -> Snapshot:
        snapshot = self.evaluator(point)
        self.readings[point.tobytes()] = snapshot.readings
        return snapshot

    def _shifted(self, index: int, offset: float) -> Array:
        point = self.point.copy()
        point[index] += offset
        return point

    def _moved(self, index: int, offset: float) -> Snapshot:
        return self._evaluate(self._shifted(index, offset)) if offset else self.centre

    @staticmethod
    def _derivative(moved: Callable[[float], Snapshot], stencil: Stencil) -> Derivative:
        rule = stencil.slope_rule()
        return Derivative.of(list(rule.values()), [moved(offset) for offset in rule])

    def _first_stencil(self, index: int, moved: Callable[[float], Snapshot]) -> Stencil:
        """A step that changes the data by about 1%, on the sides where the model is defined."""
        value, prior = self.point[index], self.evaluator.model.prior.pdf[index]
        (low, high), spread = prior.support(), np.diff(prior.ppf([0.16, 0.84]))[0] / 2
        least, aim, most = _CHANGES
        step, grown = _FIRST_STEP * (abs(value) or 1), False
        for _ in range(20):
            # A model may have a kink at a limit of the prior, as a variance has at zero.
            inside = [side for side in (1, -1) if low <= value + 2 * side * step <= high]
            sides = []
            for side in inside or (1, -1):
                try:
                    change = _relative_change(self.centre, moved(side * step))
                except UnphysicalError:
                    continue
                sides.append(side)
                if change > most:
                    break
            if not sides or change > most:
                step, grown = step * (max(aim / change, 0.01) if sides else 0.1), True
            elif change < least and not grown and 4 * step < spread:
                step, grown = min(step * aim / max(change, 1e-300), spread / 4), True
            else:
                return Stencil(step, sum(sides))
        raise InputError(
            f"The model is undefined, or jumps, on both sides of {self.evaluator.names[index]} = "
            f"{value:g}. Choose another reference value."
        )

    def _size(self, derivative: Derivative) -> float:
        return math.sqrt(max(sum(self._terms([derivative]).values()).item(), 0))  # type: ignore[union-attr]

    def _checked_derivative(self, index: int) -> tuple[Derivative, Derivative]:
        moved = cache(partial(self._moved, index))
        estimate = cache(partial(self._derivative, moved))
        # A parameter that its prior determines needs no precise derivative of the data.
        floor = 1e-3 / np.diff(self.evaluator.model.prior.pdf[index].ppf([0.16, 0.84]))[0]

        def disagreement(stencil: Stencil) -> float:
            pair = estimate(stencil), estimate(stencil.partner()[0])
            return self._size(Derivative.of((1, -1), pair)) / (self._size(pair[0]) + floor)

        tolerance = _SLOW_TOLERANCE if self.evaluator.is_slow(index) else _FAST_TOLERANCE
        stencil, error = settle(disagreement, self._first_stencil(index, moved), tolerance)
        if not error < _WORST_DIFFERENCE:
            raise InputError(
                f"The derivative with respect to {self.evaluator.names[index]} does not settle at "
                f"any step near {stencil.step:.2g}. Move its reference value away from any jump in "
                "the model, or raise the accuracy of the likelihood and the Boltzmann code."
            )
        self.stencils[index] = stencil
        plain, (partner, weights) = estimate(stencil), stencil.partner()
        return Derivative.of(weights, (plain, estimate(partner))), plain

    def _terms(self, derivatives: Sequence[Derivative]) -> dict[str, Array]:
        terms = {}
        for (name, kind), block in self.centre.data.items():
            slopes = [each.data[name, kind] for each in derivatives]
            terms[f"{name}: {kind}"], second = information(block, slopes)
            if block.response.any():
                terms[f"{name}: sample covariance"] = second
        return terms

    def data_terms(self) -> dict[str, Array]:
        """The terms of Eq. 14 for each data set."""
        return self._terms(self.derivatives)

    def data_errors(self) -> tuple[Array, Array]:
        """What the lower order adds to the matrix, and the matrix of the derivatives' errors."""
        pairs = zip(self.plain_derivatives, self.derivatives, strict=True)
        errors = [Derivative.of((1, -1), pair) for pair in pairs]
        plain, best, noise = (
            np.sum(list(self._terms(each).values()), axis=0)
            for each in (self.plain_derivatives, self.derivatives, errors)
        )
        return plain - best, noise

    def reading_slopes(self, name: str) -> Array:
        """(parameters, numbers): the derivatives of what a likelihood reads."""
        centre = self.centre.readings[name].vector
        slopes = np.zeros((len(self.point), len(centre)))
        for index, stencil in enumerate(self.stencils):
            partner, weights = stencil.partner()
            for each, weight in zip((stencil, partner), weights, strict=True):
                for offset, factor in each.slope_rule().items():
                    moved = self.readings[self._shifted(index, offset).tobytes()][name].vector
                    slopes[index] += weight * factor * (moved - centre)
        return slopes

    def likelihood(self, name: str) -> Callable[[Array], float]:
        """ln L of a likelihood that is not among the data sets."""

        def logp(point: Array) -> float:
            if point.tobytes() not in self.readings:
                try:
                    self._evaluate(point)
                except UnphysicalError:
                    return -math.inf
            return self.readings[point.tobytes()][name].logp

        return logp

    def curvature(
        self, what: str, logp: Callable[[Array], float], scale: Array, at: Array | None = None
    ) -> tuple[Array, Array]:
        """Minus the Hessian of `logp`: the best estimate, and that from a single step size.

        Errors are judged beside the diagonal `scale` of the other information.
        """
        at = self.point if at is None else at
        if not math.isfinite(logp(at)):
            raise InputError(
                f"Cannot use {what}: it excludes the reference point. Change the parameters' `ref`."
            )
        curvature, stencils = Curvature(logp, at), {}
        for index, start in enumerate(self.stencils):
            if curvature.is_flat(index, start):
                continue
            disagreement = partial(curvature.disagreement, index, 1e-3 * scale[index])
            stencils[index], error = settle(disagreement, start, _CURVATURE_TOLERANCE)
            if not error < _WORST_DIFFERENCE:
                raise InputError(
                    f"Cannot use {what}: it has no second derivative in "
                    f"{self.evaluator.names[index]} at the reference point, or is too noisy. "
                    "Replace it by a Gaussian in the parameters, or by a Fisher matrix in --add."
                )
        try:
            plain = curvature.matrix(stencils)
            coarse = curvature.matrix({index: each.scaled(2) for index, each in stencils.items()})
        except UnphysicalError:
            raise InputError(
                f"Cannot use {what}: it is zero right beside the reference point. Move the "
                "parameters' `ref` away from its limits."
            ) from None
        return RICHARDSON[0] * plain + RICHARDSON[1] * coarse, plain
