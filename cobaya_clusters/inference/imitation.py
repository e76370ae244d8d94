"""A cheap imitation of a posterior. It only chooses where the real one is evaluated."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..aliases import Array
from .walls import find_walls, penalty
from .weights import moments, whitening

_FEW_HIGHER, _MOST_HIGHER = 60, 300  # terms of the third and fourth degree
_MOST_RESIDUALS = 40
_CHUNK = 512


def quadratic_terms(dimensions: int) -> int:
    return (dimensions + 1) * (dimensions + 2) // 2


@dataclass(frozen=True, eq=False)
class _Polynomial:
    """Every term up to the second degree, and chosen higher ones. The first variable is 1."""

    higher: Array  #: (terms, 4): the variables that each multiplies
    coefficients: Array  #: (outputs, terms)

    def terms(self, variables: Array) -> Array:
        first, second = np.triu_indices(len(variables))
        terms = np.empty((len(first) + len(self.higher), variables.shape[1]))
        np.multiply(variables[first], variables[second], out=terms[: len(first)])
        higher = terms[len(first) :]
        higher[:] = variables[self.higher[:, 0]]
        for factor in self.higher.T[1:]:
            higher *= variables[factor]
        return terms

    def __call__(self, variables: Array) -> Array:
        return self.coefficients @ self.terms(variables)

    def fitted(self, variables: Array, targets: Array, weights: Array) -> "_Polynomial":
        design = self.terms(variables) * weights
        gram = design @ design.T
        gram[np.diag_indices_from(gram)] *= 1 + 1e-10
        gram[np.diag_indices_from(gram)] += 1e-12
        solution = cho_solve(cho_factor(gram), design @ (targets * weights).T)
        return replace(self, coefficients=solution.T)

    def extended(
        self, variables: Array, misses: Array, weights: Array, count: int
    ) -> "_Polynomial":
        """With the `count` further terms that are most like the `misses` of this fit."""
        pairs = np.transpose(np.triu_indices(len(variables)))
        parents = np.vstack([np.c_[np.zeros_like(pairs), pairs], self.higher])
        usable = (parents[:, 0] == 0) & (parents[:, 2] > 0)
        parents, design = parents[usable], self.terms(variables)[usable] * weights
        # The few leading patterns of the misses stand for all the outputs.
        misses = misses * weights
        patterns = np.linalg.eigh(misses @ misses.T)[1][:, -4:].T @ misses
        likeness = sum((design @ (variables[1:] * pattern).T) ** 2 for pattern in patterns)
        likeness /= design**2 @ (variables[1:] ** 2).T + 1e-300
        chosen = dict.fromkeys(map(tuple, self.higher))
        for flat in np.argsort(-likeness, axis=None):
            parent, variable = divmod(flat, len(variables) - 1)
            chosen[tuple(sorted([*parents[parent, 1:], variable + 1]))] = None
            if len(chosen) == len(self.higher) + count:
                break
        return replace(self, higher=np.array(list(chosen), dtype=int))


def _choose(variables: Array, targets: Array, weights: Array, held: Array) -> _Polynomial:
    """The fit, to the points not `held`, with the terms that best predict those."""
    data = variables[:, ~held], targets[:, ~held], weights[~held]
    trial = _Polynomial(np.empty((0, 4), int), np.empty(0)).fitted(*data)
    room = min(_MOST_HIGHER, np.sum(~held) // 2 - trial.coefficients.shape[1])
    best, least, failures = trial, np.inf, 0
    while True:
        misses = targets - trial(variables)
        error = np.sum((misses[:, held] * weights[held]) ** 2) / np.sum(weights[held] ** 2)
        failures = 0 if error < 0.9 * least else failures + 1
        if error < least:
            best, least = trial, error
        count = min(max(len(variables), len(trial.higher)), room - len(trial.higher))
        if count < 1 or (failures > 1 and len(trial.higher) > _FEW_HIGHER) or least < 0.003:
            return best
        size = len(trial.higher)
        trial = trial.extended(data[0], misses[:, ~held], data[2], count).fitted(*data)
        if len(trial.higher) == size:  # there are no more
            return best


def _compressed(residuals: Array, weights: Array) -> Array:
    """The combinations of the residuals that vary, as (combinations, points)."""
    offsets = (residuals - weights @ residuals / weights.sum()).T * np.sqrt(weights / weights.sum())
    variances, axes = np.linalg.eigh(offsets @ offsets.T)
    return (residuals @ axes[:, variances > 0.02][:, -_MOST_RESIDUALS:]).T


class Imitation:
    """ln density = rest - |residuals|^2 / 2, where the residuals and the rest are polynomials.

    A model's predictions are far smoother than its posterior, so this follows a narrow, curved
    degeneracy. With no `residuals` (points, 0) it is a polynomial. The fit is closest where
    `weights` is 1, `importance` holds the points' weights in the posterior, and it was zero at the
    points `blocked`.
    """

    def __init__(
        self,
        points: Array,
        log_density: Array,
        residuals: Array,
        weights: Array,
        importance: Array,
        blocked: Array,
    ) -> None:
        self._centre, covariance = moments(points, weights**2)
        self._whiten = whitening(covariance)
        variables = self._variables(points)
        self._radius = 1.3 * np.linalg.norm(variables[1:, weights > 0.1], axis=0).max()

        bulk = np.sort(points[weights > 0.3], axis=0)
        self._familiar = bulk[[len(bulk) // 200, -1 - len(bulk) // 200]]
        self._walls = find_walls(variables, self._variables(blocked))

        residuals = _compressed(residuals, weights**2)
        rest = log_density + 0.5 * np.sum(residuals**2, axis=0) - log_density.max()
        self._offset, self._ceiling = log_density.max(), rest[weights > 0.1].max() + 5
        self._most_lift = np.inf
        held = np.arange(len(points)) % 5 == 0
        tasks = [(rest[None], weights)] + [(residuals, np.sqrt(weights))] * bool(len(residuals))
        self._fits = [_choose(variables, *task, held) for task in tasks]
        #: The rms error of the log over the posterior, at points held out of the fit.
        self.error = spread(self(points[held]) - log_density[held], importance[held])
        self._fits = [
            fit.fitted(variables, *task) for fit, task in zip(self._fits, tasks, strict=True)
        ]
        # Higher terms can raise false peaks between and beyond the points, so they may lift the
        # rest above its quadratic fit by little more than they do at the points themselves.
        full = self._fits[0]
        plain = replace(full, higher=full.higher[:0]).fitted(variables, *tasks[0]).coefficients
        lift = full.coefficients - np.pad(plain, [(0, 0), (0, len(full.higher))])
        self._fits[0] = replace(full, coefficients=np.vstack([full.coefficients, lift]))
        self._most_lift = self._fits[0](variables)[1, weights > 0.1].max() + 0.3 / (
            self.error + 1e-3
        )

    def _variables(self, points: Array) -> Array:
        return np.vstack([np.ones(len(points)), self._whiten @ (points - self._centre).T])

    def is_unfamiliar(self, points: Array) -> Array:
        """Whether a coordinate of each point lies beyond nearly all of those that were fitted."""
        return ((points < self._familiar[0]) | (points > self._familiar[1])).any(axis=1)

    def _at(self, points: Array) -> Array:
        variables = self._variables(points)
        rest, *residuals = (fit(variables) for fit in self._fits)
        chi2 = sum(np.einsum("ij,ij->j", each, each) for each in residuals)
        # A fit is worthless far from its points, and where it rises far above them.
        stray = np.maximum(np.linalg.norm(variables[1:], axis=0) - self._radius, 0)
        capped = rest[0] - 2 * np.maximum(rest[-1] - self._most_lift, 0)
        capped = self._ceiling - abs(capped - self._ceiling)
        return self._offset + capped - chi2 / 2 - 2 * stray**2 - penalty(self._walls, variables)

    def __call__(self, points: Array) -> Array:
        chunks = np.array_split(points, len(points) // _CHUNK + 1)
        return np.concatenate([self._at(chunk) for chunk in chunks])


def spread(values: Array, weights: Array) -> float:
    """The weighted standard deviation."""
    if not weights.any():
        return np.inf
    return float(np.sqrt(moments(values[:, None], weights)[1].item()))
