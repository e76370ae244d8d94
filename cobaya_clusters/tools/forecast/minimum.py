"""The peak of the posterior that a model is expected to have on another model's sky."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear
from tqdm import tqdm

from ...aliases import Array
from ...errors import UnphysicalError
from ...inference.derivatives import gradient
from .evaluation import Evaluation, Key
from .expansion import Expansion
from .inversion import scaled_modes
from .moments import Moments, divergence

_CONVERGED = 0.01  # the distance left to go, in standard deviations
_MOST_ITERATIONS, _MOST_HALVINGS, _MOST_CORRECTIONS = 25, 6, 3
_NUDGE = 1e-3  # of a derivative's step, for slopes that need no new evaluation of the model


@dataclass(frozen=True, eq=False)
class Minimum:
    point: Array
    evaluation: Evaluation
    chi2: float  #: the data's share of the objective
    converged: bool


@dataclass(frozen=True, eq=False)
class Objective:
    """The expected -2 ln posterior, given the true `sky`."""

    start: Expansion
    sky: Mapping[Key, Moments]
    truth: Array
    #: The information that is taken to be centred on the `truth`.
    unbiased: Array
    #: The information in the priors, which count as they are written.
    priors: Array

    def chi2(self, evaluation: Evaluation) -> float:
        return sum(divergence(evaluation.data[key], true) for key, true in self.sky.items())

    def _ln_prior(self, point: Array) -> float:
        return float(self.start.evaluator.model.prior.logp(point))

    def value(self, point: Array, evaluation: Evaluation) -> float:
        shift = point - self.truth
        return self.chi2(evaluation) - 2 * self._ln_prior(point) + shift @ self.unbiased @ shift

    def prior_pull(self, point: Array) -> Array:
        """The slope of ln posterior, apart from that of the data sets."""
        steps = [_NUDGE * stencil.step for stencil in self.start.stencils]
        return gradient(self._ln_prior, point, steps) - self.unbiased @ (point - self.truth)

    def _pull(self, point: Array, evaluation: Evaluation, near: Expansion) -> Array:
        """The slope of ln posterior at `point`, with the model's derivatives from `near`."""
        pull = self.prior_pull(point)
        for index, derivative in enumerate(near.derivatives):
            step = _NUDGE * near.stencils[index].step
            for key, true in self.sky.items():
                moments, slope = evaluation.data[key], derivative.data[key]
                ahead, behind = (divergence(moments.moved(slope, s), true) for s in (step, -step))
                pull[index] -= (ahead - behind) / (4 * step)
        return pull

    def _step(self, point: Array, pull: Array, matrix: Array) -> Array:
        """Newton's step, kept inside the priors' ranges."""
        values, vectors, scale = scaled_modes(matrix)
        root = np.sqrt(np.maximum(values, 1e-12))
        limits = (self.start.evaluator.model.prior.bounds() - point[:, None]) * scale[:, None]
        target = vectors.T @ (pull / scale) / root
        step = lsq_linear((vectors * root).T, target, limits.T, method="bvls").x
        return step / scale * (1 - 1e-12)

    def _descend(
        self, near: Expansion, step: Array, matrix: Array
    ) -> tuple[Array, Evaluation] | None:
        """A point that is better than `near`'s, some way along `step`."""
        best, least = None, self.value(near.point, near.centre)
        for halving in range(_MOST_HALVINGS):
            point, last = near.point + step / 2**halving, math.inf
            # Degeneracies are curved. Further steps on the same derivatives lead back into them
            # for one evaluation each; damping them keeps what has been gained along the curve.
            damped = matrix + halving * 1e-3 * np.diag(matrix.diagonal())
            for _ in range(_MOST_CORRECTIONS + 1):
                try:
                    evaluation = near.evaluator(point)
                    value = self.value(point, evaluation)
                except UnphysicalError:
                    break
                if value < least:
                    best, least = (point, evaluation), value
                if not value < last:
                    break
                correction = self._step(point, self._pull(point, evaluation, near), damped)
                if correction @ matrix @ correction < _CONVERGED**2:
                    break
                point, last = point + correction, value
            if best is not None:
                break
        return best

    def minimise(self, progress: bool = False) -> Minimum:
        """By Newton's method, with the Fisher matrix for the Hessian."""
        near, previous = self.start, 0.0
        best, remaining = (near.point, near.centre), math.inf
        disable = None if progress else True
        for _ in tqdm(range(_MOST_ITERATIONS), "Minimising", disable=disable, leave=False):
            matrix = sum(near.data_terms().values(), self.unbiased + self.priors)
            step = self._step(near.point, self._pull(near.point, near.centre, near), matrix)
            remaining = length = math.sqrt(max(step @ matrix @ step, 0))
            if length < _CONVERGED or (better := self._descend(near, step, matrix)) is None:
                break
            best = better
            # Steps shrink geometrically, so the last needs no derivatives to confirm it.
            if length < min(10 * _CONVERGED, previous):
                remaining = length**2 / previous
            if remaining < _CONVERGED:
                break
            previous = length
            try:
                near = Expansion(near.evaluator, best[0], near.stencils)
            except UnphysicalError:  # at a limit of the model, where the stencils must change
                near = Expansion(near.evaluator, best[0])
        return Minimum(*best, self.chi2(best[1]), remaining < 5 * _CONVERGED)
