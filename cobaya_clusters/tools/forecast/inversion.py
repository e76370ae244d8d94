"""From a Fisher matrix that may be singular to a covariance."""

from collections.abc import Callable

import numpy as np

from ...aliases import Array

_ROUNDING = 1e-14  # of an eigenvalue, for each parameter, when the diagonal is one
_NOISE_MARGIN, _STABLE = 4, 0.05


def unit_scale(matrix: Array) -> Array:
    """What to divide the rows and columns by for a diagonal of ones, or of zeros."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    return np.where(scale > 0, scale, 1)


def scaled_modes(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and vectors of `matrix` scaled to a unit diagonal, and that scale."""
    scale = unit_scale(matrix)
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


def constrained_modes(matrix: Array) -> tuple[Array, Callable[[Array], Array]]:
    """A root R of the covariance R R^T, and a test of rows that the matrix does not constrain."""
    values, vectors, scale = scaled_modes(matrix)
    lost = values <= _ROUNDING * len(matrix)

    def is_free(rows: Array) -> Array:
        parts = (rows / scale) @ vectors
        return np.linalg.norm(parts[..., lost], axis=-1) > 1e-4 * np.linalg.norm(parts, axis=-1)

    return vectors[:, ~lost] / np.sqrt(values[~lost]) / scale[:, None], is_free
