"""A cheap imitation of a posterior, which proposes the points at which the real one is evaluated.

Its errors cost effective samples and bias nothing, because every proposal is weighted by the ratio
of the real posterior to this one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from .polynomial import Basis, Polynomial, least_squares, ridge, terms
from .space import Space

_MAX_TERMS = 600  # a cubic in 13 parameters; more would cost as much as the likelihood
_FLOOR = 0.01  # added to counts, so that an empty bin has a logarithm


class Evaluations(NamedTuple):
    """The real model at some points. Where it is undefined, `log_density` is -inf."""

    points: Array
    log_density: Array
    mean: Array | None = None  # the predicted data vector, (points, data)
    derived: Array | None = None  # (points, quantities)
    covariance: Array | None = None  # of the data, averaged over some of the points

    def select(self, rows: Array) -> "Evaluations":
        columns = [None if column is None else column[rows] for column in self[:-1]]
        return Evaluations._make([*columns, self.covariance])


def join(parts: Sequence[Evaluations]) -> Evaluations:
    """All the points, with the last part's covariance."""
    fields = zip(*(part[:-1] for part in parts), strict=True)
    columns = [None if each[0] is None else np.concatenate(each) for each in fields]
    return Evaluations._make([*columns, parts[-1].covariance])


def bank_degree(dimensions: int) -> int:
    return max(d for d in range(2, 6) if d == 2 or terms(dimensions, d) <= _MAX_TERMS)


def _plausibility(seen: Evaluations) -> Array:
    """Weights for a fit: one in the bulk of the density, and falling far below its peak."""
    deficit = seen.log_density.max() - seen.log_density
    bulk = max(3 + seen.points.shape[1], np.quantile(deficit, 0.3))
    return 1 / np.maximum(deficit / bulk, 1) ** 2


@dataclass(frozen=True)
class PriorSurrogate:
    """The one-dimensional priors, times a Gaussian for all else that the mocks leave unchanged."""

    space: Space
    rest: Polynomial | None = None

    def __call__(self, points: Array) -> Array:
        rest = 0 if self.rest is None else self.rest(points)[:, 0]
        return self.space.log_prior(points) + rest

    def refit(self, seen: Evaluations) -> "PriorSurrogate":
        basis = Basis(seen.points, 2)
        rest = seen.log_density - self.space.log_prior(seen.points)
        if np.ptp(rest) < 0.05:
            return PriorSurrogate(self.space)
        target = (rest - rest.max())[:, None]
        coefficients = ridge(basis(seen.points), target, _plausibility(seen))
        return PriorSurrogate(self.space, Polynomial(basis, coefficients))


@dataclass(frozen=True)
class Bank:
    """Predictions at points drawn from the prior, shared by all the mocks."""

    prior: PriorSurrogate
    points: Array
    mean: Array  # (points, data)
    is_count: Array  # (data,)

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.points, bank_degree(self.points.shape[1]))

    @cached_property
    def design(self) -> Array:
        return self.basis(self.points)

    @cached_property
    def _logged(self) -> Array:
        return self.is_count | (self.mean > 0).all(axis=0)

    def encode(self, mean: Array) -> Array:
        """The smooth form of a prediction that the polynomials fit."""
        shifted = mean + _FLOOR * self.is_count
        return np.where(self._logged, np.log(shifted.clip(1e-300)), shifted)

    def residuals(self, encoded: Array, data: Array) -> Array:
        """Prediction minus data. For counts it is the Poisson deviance, right in sparse bins."""
        counts, others = self.is_count, ~self.is_count
        observed = data[counts] + _FLOOR
        excess = (encoded[:, counts] - np.log(observed)).clip(max=50)
        deviance = 2 * observed * (np.expm1(excess) - excess)
        result = np.empty_like(encoded)
        result[:, counts] = np.copysign(np.sqrt(np.abs(deviance)), excess)
        if others.any():
            rest, logged = encoded[:, others], self._logged[others]
            result[:, others] = np.where(logged, np.exp(rest.clip(max=100)), rest) - data[others]
        return result

    def whitening(self, seen: Evaluations) -> Array:
        """The matrix that gives `residuals` unit covariance near the points seen."""
        assert seen.mean is not None and seen.covariance is not None
        unit = np.where(self.is_count, np.sqrt(np.abs(seen.mean.mean(axis=0)) + _FLOOR), 1)
        covariance = (seen.covariance + np.diag(_FLOOR * self.is_count)) / np.outer(unit, unit)
        return np.linalg.inv(np.linalg.cholesky(covariance)).T

    def nearest(self, data: Array) -> Array:
        """The rows whose counts are most like the data, nearest first."""
        residuals = self.residuals(self.encode(self.mean), data)
        return np.argsort(np.sum(residuals[:, self.is_count] ** 2, axis=1))


@dataclass(frozen=True)
class PosteriorSurrogate:
    """The prior's surrogate times the likelihood of an emulated prediction."""

    bank: Bank
    data: Array
    whitening: Array
    emulator: Polynomial
    #: Learned near the posterior: a change to the prediction, and in the last column to the log
    #: density, which stands for whatever else the likelihood does (a covariance that varies, say).
    correction: Polynomial | None = None

    @classmethod
    def start(cls, bank: Bank, data: Array, near: Evaluations) -> "PosteriorSurrogate":
        """Fit the bank, most closely where its predictions resemble the data."""
        whitening, encoded = bank.whitening(near), bank.encode(bank.mean)
        chi2 = np.sum((bank.residuals(encoded, data) @ whitening) ** 2, axis=1)
        weights = 1 / (1 + chi2 / np.quantile(chi2, 0.1))
        coefficients = least_squares(bank.design, encoded, weights.clip(1e-2))
        return cls(bank, data, whitening, Polynomial(bank.basis, coefficients))

    def _log_density(self, points: Array, encoded: Array) -> Array:
        residuals = self.bank.residuals(encoded, self.data) @ self.whitening
        return self.bank.prior(points) - 0.5 * np.einsum("ij,ij->i", residuals, residuals)

    def __call__(self, points: Array) -> Array:
        if self.correction is None:
            return self._log_density(points, self.emulator(points))
        change = self.correction(points)
        return self._log_density(points, self.emulator(points) + change[:, :-1]) + change[:, -1]

    def refit(self, seen: Evaluations) -> "PosteriorSurrogate":
        assert seen.mean is not None
        fresh = replace(self, whitening=self.bank.whitening(seen))
        weights, emulated = _plausibility(seen), self.emulator(seen.points)
        size, dimensions = seen.points.shape
        basis = Basis(seen.points, 2 if size > terms(dimensions, 2) else 1)
        design = basis(seen.points)
        # In units of their effect on chi2, so that the shrinkage suits the data that matter.
        encoded = self.bank.encode(seen.mean)
        middle = np.median(encoded, axis=0, keepdims=True)
        step = np.diff(self.bank.residuals(middle + np.array([[0], [1e-3]]), self.data), axis=0)
        unit = np.abs(step[0] / 1e-3) * np.linalg.norm(fresh.whitening, axis=1) + 1e-100
        change = ridge(design, (encoded - emulated) * unit, weights) / unit
        rest = seen.log_density - fresh._log_density(seen.points, emulated + design.T @ change)
        rest = (rest - np.average(rest, weights=weights**2))[:, None]
        coefficients = np.hstack([change, ridge(design, rest, weights)])
        return replace(fresh, correction=Polynomial(basis, coefficients))
