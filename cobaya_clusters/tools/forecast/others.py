"""The information in a likelihood of which we know only its values.

Its curvature at the true point is that information only if its data lie on the true model, or if
it is quadratic in what it reads. Otherwise the misfit of its data adds curvature of either sign.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...aliases import Array
from ...errors import InputError
from ...inference.derivatives import gradient, pointwise
from ...inference.peak import climb
from .expansion import Expansion
from .inversion import constrained_modes, scaled_modes

_ON_PEAK = 0.1  # standard deviations
_SAME = 0.02  # the share of any variance by which two curvatures may differ and be the same


@dataclass(frozen=True, eq=False)
class Information:
    matrix: Array
    step_change: Array  #: what derivatives of a lower order would add to it
    linear: Callable[[Array], float] | None  #: ln L in a linear model, if that can be had


def _linear(expansion: Expansion, name: str) -> Callable[[Array], float] | None:
    """ln L with all that the likelihood reads extrapolated from the point."""
    centre = expansion.centre.readings[name]
    for reading in (each[name] for each in expansion.readings.values()):
        if reading.vector.shape != centre.vector.shape or not math.isclose(
            centre.replay(reading.vector), reading.logp, rel_tol=1e-12, abs_tol=1e-12
        ):
            return None
    slopes = expansion.reading_slopes(name)

    def logp(point: Array) -> float:
        value = centre.replay(centre.vector + (point - expansion.point) @ slopes)
        return -math.inf if math.isnan(value) else value

    return logp


def _positive(matrix: Array) -> Array:
    values, vectors, scale = scaled_modes(matrix)
    return (vectors * np.abs(values)) @ vectors.T * np.outer(scale, scale)


def information_of(expansion: Expansion, name: str, known: Array) -> Information:
    """As if its data lay on the true model. `known` is the matrix of the data sets and priors."""
    what, point, linear = f"the likelihood `{name}`", expansion.point, _linear(expansion, name)
    logp = linear or expansion.likelihood(name)
    matrix, plain = expansion.curvature(what, logp, known.diagonal())
    steps = np.array([each.step for each in expansion.stencils]) * (1e-2 if linear else 1)
    slope = gradient(logp, point, steps.tolist())
    root = constrained_modes(_positive(matrix) + 1e-3 * known)[0]
    if np.linalg.norm(slope @ root) < _ON_PEAK * (1e-3 if linear else 1):
        return Information(matrix, plain - matrix, linear)
    if linear:
        peak = climb(pointwise(linear), point, root @ root.T, tolerance=1e-8)
        there = expansion.curvature(what, linear, known.diagonal(), peak.point)[0]
        total, gain = constrained_modes(_positive(matrix) + known)[0], peak.height - linear(point)
        if peak.converged and np.linalg.norm(total.T @ (there - matrix) @ total, 2) < 1e-4:
            return Information(matrix, plain - matrix, linear)
        sizes = np.sort(np.abs(np.linalg.eigvalsh(root.T @ there @ root)))
        if peak.converged and gain > 0 and sizes[:-1].sum() < 1e-3 * sizes[-1]:
            # One measurement: ln L falls by r^2 / 2 and has the slope r dr, whatever r depends on.
            return Information(np.outer(slope, slope) / (2 * gain), 0 * matrix, linear)
        if peak.converged and np.linalg.norm(total.T @ (there - matrix) @ total, 2) < _SAME:
            return Information(matrix, plain - matrix, linear)
    raise InputError(
        f"Cannot use {what}: its data do not lie on the model of the forecast, and would change "
        "the errors. Give it data that are computed at the parameters' `ref`; or remove it, and "
        "add its Fisher matrix with --add."
    )
