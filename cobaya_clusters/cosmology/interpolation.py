"""Interpolation and quadrature as matrices, so that fixed grids pay for them once."""

from functools import cache

import numpy as np
from scipy.special import roots_legendre

from ..aliases import Array


def lobatto_nodes(low: float, high: float, count: int) -> Array:
    """Chebyshev nodes from `low` to `high`, both included."""
    return low + (high - low) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2


def polynomial_weights(nodes: Array, x: Array) -> Array:
    """The (x, nodes) matrix that evaluates the polynomial through values at `nodes`."""
    others = ~np.eye(len(nodes), dtype=bool)
    numerator = np.where(others, (x[:, None] - nodes)[:, None], 1.0).prod(-1)
    return numerator / np.where(others, nodes[:, None] - nodes, 1.0).prod(-1)


def cubic_stencil(position: Array, size: int) -> tuple[Array, Array]:
    """Indices and weights, each (positions, 4), of local cubics on the grid 0, 1, ..., size - 1."""
    first = np.clip(position.astype(int) - 1, 0, size - 4)
    a = position - first
    b, c, d = a - 1, a - 2, a - 3
    weights = np.stack([b * c * d / -6, a * c * d / 2, a * b * d / -2, a * b * c / 6], axis=-1)
    return first[:, None] + np.arange(4), weights


def cubic_weights(position: Array, size: int) -> Array:
    """`cubic_stencil` as a (positions, size) matrix."""
    index, weights = cubic_stencil(position, size)
    matrix = np.zeros((len(position), size))
    matrix[np.arange(len(position))[:, None], index] = weights
    return matrix


_legendre = cache(roots_legendre)


def gauss_nodes(low: float, high: float, count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [low, high]."""
    x, weights = _legendre(count)
    return low + (high - low) * (x + 1) / 2, weights * (high - low) / 2
