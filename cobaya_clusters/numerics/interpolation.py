"""Interpolation and quadrature as matrices, so that fixed grids pay for them once."""

from functools import cache

import numpy as np
from scipy.special import roots_legendre

from ..aliases import Array

_STENCIL = np.arange(4)
_CUBIC = np.linalg.inv(np.vander(_STENCIL))


def lobatto_nodes(low: float, high: float, count: int) -> Array:
    """Chebyshev nodes from `low` to `high`, both included."""
    return low + (high - low) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2


def polynomial_weights(nodes: Array, x: Array) -> Array:
    """The (x, nodes) matrix that evaluates the polynomial through values at `nodes`."""
    distance = x[:, None] - nodes
    distance[distance == 0] = 1e-100  # the barycentric form, which is then exact on a node
    terms = 1 / (distance * (nodes[:, None] - nodes + np.eye(len(nodes))).prod(1))
    return terms / terms.sum(1, keepdims=True)


def cubic_stencil(position: Array, size: int) -> tuple[Array, Array]:
    """Indices and weights, each (positions, 4), of local cubics on the grid 0, 1, ..., size - 1."""
    first = np.minimum(np.maximum(position.astype(int) - 1, 0), size - 4)
    weights = np.vander(position - first, 4) @ _CUBIC
    return first[:, None] + _STENCIL, weights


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
