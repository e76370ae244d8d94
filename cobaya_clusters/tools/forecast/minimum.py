"""The peak of the posterior that a model is expected to have on another model's sky."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ...aliases import Array
from ...errors import UnphysicalError
from ...inference.derivatives import gradient, pointwise
from ...inference.peak import climb
from .blocks import Block, divergence
from .evaluation import Key, Snapshot
from .expansion import Expansion
from .inversion import constrained_modes

_CONVERGED = 0.01  # the distance left to go, in standard deviations
_MOST_RENEWALS, _STEPS = 25, 3  # of the derivatives, and on each set of them
_NUDGE = 1e-3  # of a derivative's step, for slopes that need no new evaluation of the model


@dataclass(frozen=True, eq=False)
class Minimum:
    point: Array
    snapshot: Snapshot
    chi2: float  #: the data's share of the objective
    converged: bool


@dataclass(frozen=True, eq=False)
class Objective:
    """The expected -2 ln posterior, given the true `sky`."""

    start: Expansion
    sky: Mapping[Key, Block]
    truth: Array
    #: The information that is taken to be centred on the `truth`.
    unbiased: Array
    #: The information in the priors, which count as they are written.
    priors: Array

    def chi2(self, snapshot: Snapshot) -> float:
        return sum(divergence(snapshot.data[key], true) for key, true in self.sky.items())

    def _ln_prior(self, point: Array) -> float:
        return float(self.start.evaluator.model.prior.logp(point))

    def value(self, point: Array, snapshot: Snapshot) -> float:
        shift = point - self.truth
        return self.chi2(snapshot) - 2 * self._ln_prior(point) + shift @ self.unbiased @ shift

    def prior_pull(self, point: Array) -> Array:
        """The slope of ln posterior, apart from that of the data sets."""
        steps = [_NUDGE * stencil.step for stencil in self.start.stencils]
        return gradient(self._ln_prior, point, steps) - self.unbiased @ (point - self.truth)

    def _pull(self, point: Array, snapshot: Snapshot, near: Expansion) -> Array:
        """The slope of ln posterior at `point`, with the model's derivatives from `near`."""
        pull = self.prior_pull(point)
        for index, derivative in enumerate(near.derivatives):
            step = _NUDGE * near.stencils[index].step
            for key, true in self.sky.items():
                block, slope = snapshot.data[key], derivative.data[key]
                ahead, behind = (divergence(block.moved(slope, s), true) for s in (step, -step))
                pull[index] -= (ahead - behind) / (4 * step)
        return pull

    def _climb(self, near: Expansion, covariance: Array) -> tuple[Array, Snapshot]:
        """A few steps on the same derivatives, which cost one evaluation each."""
        seen = {near.point.tobytes(): near.centre}

        def evaluated(point: Array) -> Snapshot:
            if (key := point.tobytes()) not in seen:
                seen[key] = near.evaluator(point)
            return seen[key]

        def height(point: Array) -> float:
            try:
                return -self.value(point, evaluated(point)) / 2
            except UnphysicalError:
                return -math.inf

        peak = climb(
            pointwise(height),
            near.point,
            covariance,
            near.evaluator.model.prior.bounds(),
            tolerance=_CONVERGED**2,
            iterations=_STEPS,
            gradient=lambda point: self._pull(point, evaluated(point), near),
        )
        return peak.point, evaluated(peak.point)

    def minimise(self, progress: bool = False) -> Minimum:
        """Climb, with the Fisher matrix for the Hessian, and renew the derivatives."""
        near, previous = self.start, 0.0
        disable = None if progress else True
        for _ in tqdm(range(_MOST_RENEWALS), "Minimising", disable=disable, leave=False):
            matrix = sum(near.data_terms().values(), self.unbiased + self.priors)
            root = constrained_modes(matrix + 1e-12 * np.diag(matrix.diagonal()))[0]
            point, snapshot = self._climb(near, root @ root.T)
            remaining = length = math.sqrt(abs((step := point - near.point) @ matrix @ step))
            # Steps shrink geometrically, so the last needs no derivatives to confirm it.
            if length < min(10 * _CONVERGED, previous):
                remaining = length**2 / previous
            if remaining < _CONVERGED:
                break
            previous = length
            try:
                near = Expansion(near.evaluator, point, near.stencils)
            except UnphysicalError:  # at a limit of the model, where the stencils must change
                near = Expansion(near.evaluator, point)
        return Minimum(point, snapshot, self.chi2(snapshot), remaining < 5 * _CONVERGED)
