"""From a Fisher matrix that may be singular, and the ranges of flat priors, to a covariance."""

import math

import numpy as np
from scipy.special import erf

from ...aliases import Array

_ROUNDING = 1e-14  # of an eigenvalue, for each parameter, when the diagonal is one
_NOISE_MARGIN, _STABLE = 4, 0.05


def scaled_modes(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and vectors of `matrix` scaled to a unit diagonal, and that scale."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale = np.where(scale > 0, scale, 1)
    return *np.linalg.eigh(matrix / np.outer(scale, scale)), scale


def without_noise(matrix: Array, change: Array, noise: Array) -> tuple[Array, Array]:
    """`matrix` less the information that the derivatives' errors could have made.

    Also the directions that are then unconstrained, as rows, in the parameters' own units. They
    hold no more than the errors' `noise`, and do not survive the `change` to cruder derivatives.
    """
    values, vectors, scale = scaled_modes(matrix)
    directions = vectors.T / scale
    floor = _NOISE_MARGIN * np.abs(np.vecdot(directions @ noise, directions))
    cruder = np.linalg.eigvalsh((matrix + change) / np.outer(scale, scale))
    is_unstable = np.abs(cruder - values) > _STABLE * values
    lost = ((values <= floor) & is_unstable) | (values <= _ROUNDING * len(matrix))
    if not lost.any():
        return matrix, directions[lost]
    kept = vectors[:, ~lost] * scale[:, None]
    return (kept * values[~lost]) @ kept.T, directions[lost]


def variances(matrix: Array, rows: Array) -> Array:
    """The covariance of these linear combinations of the parameters.

    One that the matrix does not constrain has infinite variance, and NaN covariances.
    """
    values, vectors, scale = scaled_modes(matrix)
    lost = values <= _ROUNDING * len(matrix)
    parts = (rows / scale) @ vectors
    covariance = (parts[:, ~lost] / values[~lost]) @ parts[:, ~lost].T
    free = np.linalg.norm(parts[:, lost], axis=1) > 1e-4 * np.linalg.norm(parts, axis=1)
    covariance[free], covariance[:, free] = np.nan, np.nan
    covariance[free, free] = np.inf
    return (covariance + covariance.T) / 2


def _range_precision(precision: float, width: float) -> float:
    """What cutting a Gaussian to a central range of this width adds to its precision."""
    x = width / 2 * math.sqrt(max(precision, 0))
    if x < 0.02:
        return 12 / width**2
    lost = 2 * x * math.exp(-(x**2) / 2) / (math.sqrt(2 * math.pi) * erf(x / math.sqrt(2)))
    return precision * lost / (1 - lost)


def range_precisions(matrix: Array, widths: Array) -> Array:
    """The Gaussian priors that act like flat ranges of these widths, some of them infinite.

    Each gives its parameter the variance that cutting to the range would give, with all the others
    in place (expectation propagation). That is the range's own variance for a parameter that
    nothing else constrains, and no prior at all for a range much wider than the error.
    """
    added = 12 / widths**2
    for _ in range(200):
        before = added.copy()
        for index in np.flatnonzero(np.isfinite(widths)).tolist():
            added[index] = 0
            row = np.eye(1, len(matrix), index)
            others = 1 / variances(matrix + np.diag(added), row).item()
            added[index] = _range_precision(others, widths[index])
        if (np.abs(added - before) <= 1e-6 * (added + 1 / widths**2)).all():
            break
    return added
