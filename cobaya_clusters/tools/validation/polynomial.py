"""Polynomials in many variables, fitted by least squares."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from ...aliases import Array


def terms(dimensions: int, degree: int) -> int:
    return math.comb(dimensions + degree, degree)


class Basis:
    """All monomials up to a degree, lowest first, in variables that whiten some points."""

    def __init__(self, points: Array, degree: int) -> None:
        self.centre = points.mean(axis=0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
        self.whiten = (axes / np.sqrt(variances.clip(1e-14))).T
        self.size = terms(len(self.centre), degree)
        # Variable i times the monomials of one degree less in variables 0 to i, which are
        # consecutive rows, gives each monomial once.
        self._blocks = []
        for order in range(1, degree + 1):
            start = terms(len(self.centre), order - 2) if order > 1 else 0
            self._blocks += [(i, start, terms(i, order - 1)) for i in range(len(self.centre))]

    def __call__(self, points: Array) -> Array:
        """Shape (terms, points)."""
        variables = self.whiten @ (points - self.centre).T
        values, row = np.empty((self.size, len(points))), 1
        values[0] = 1
        for variable, start, count in self._blocks:
            np.multiply(
                values[start : start + count], variables[variable], values[row : row + count]
            )
            row += count
        return values


@dataclass(frozen=True)
class Polynomial:
    basis: Basis
    coefficients: Array  # (terms, outputs)

    def __call__(self, points: Array) -> Array:
        return self.basis(points).T @ self.coefficients


def least_squares(design: Array, targets: Array, weights: Array) -> Array:
    """Coefficients, when there are many more points than terms. `design` is (terms, points)."""
    scaled = design * weights
    normal = scaled @ scaled.T
    normal[np.diag_indices_from(normal)] *= 1 + 1e-10
    return solve(normal, scaled @ (targets * weights[:, None]), assume_a="pos")


def ridge(design: Array, targets: Array, weights: Array) -> Array:
    """Coefficients, shrunk by the amount that best predicts each point from the others."""
    left, singular, right = np.linalg.svd((design * weights).T, full_matrices=False)
    weighted = targets * weights[:, None]
    projected = left.T @ weighted

    def left_out_error(penalty: float) -> float:
        kept = singular**2 / (singular**2 + penalty)
        residual = weighted - left @ (kept[:, None] * projected)
        return float(np.sum((residual.T / (1 - left**2 @ kept)) ** 2))

    penalty = min(np.logspace(-7, 3, 21), key=left_out_error)
    return right.T @ ((singular / (singular**2 + penalty))[:, None] * projected)
