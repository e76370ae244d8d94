"""Interpolation and quadrature as matrices, so that fixed grids pay for them once."""

from functools import cache

import numpy as np
from scipy.linalg import lapack
from scipy.special import roots_legendre

from ..aliases import Array

_STENCIL = np.arange(4)
_CUBIC = np.linalg.inv(np.vander(_STENCIL, increasing=True))


def lobatto_nodes(low: float, high: float, count: int) -> Array:
    """Chebyshev nodes from `low` to `high`, both included."""
    return low + (high - low) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2


def polynomial_weights(nodes: Array, x: Array) -> Array:
    """The (x, nodes) matrix that evaluates the polynomial through values at `nodes`."""
    distance = x[:, None] - nodes
    distance[distance == 0] = 1e-100  # the barycentric form, which is then exact on a node
    terms = 1 / (distance * (nodes[:, None] - nodes + np.eye(len(nodes))).prod(1))
    return terms / terms.sum(1, keepdims=True)


def _cubics(position: Array, size: int) -> tuple[Array, Array]:
    """The first of each position's four points, and their weights."""
    first = np.minimum(np.maximum(position - 1, 0), size - 4).astype(int)
    powers = np.empty((4, len(position)))
    powers[0] = 1
    x = np.subtract(position, first, out=powers[1])
    np.multiply(np.multiply(x, x, out=powers[2]), x, out=powers[3])
    return first, powers.T.dot(_CUBIC)


def cubic_stencil(position: Array, size: int) -> tuple[Array, Array]:
    """Indices and weights, each (positions, 4), of local cubics on the grid 0, 1, ..., size - 1."""
    first, weights = _cubics(position, size)
    return first[:, None] + _STENCIL, weights


def cubic_weights(position: Array, size: int) -> Array:
    """`cubic_stencil` as a (positions, size) matrix."""
    first, weights = _cubics(position, size)
    first += np.arange(0, len(position) * size, size)
    matrix = np.zeros((len(position), size))
    matrix.ravel()[first + _STENCIL[:, None]] = weights.T
    return matrix


def spline(x: Array, rows: Array, at: Array) -> Array:
    """The cubic spline through each of `rows`, (n, x), as (n, at). Its end pieces are parabolas.

    SciPy's splines take five times as long to set up, which would be a third of a chain's step.
    """
    step = x[1:] - x[:-1]
    slope = (rows[:, 1:] - rows[:, :-1]) / step
    diagonal = 2 * (step[1:] + step[:-1])
    diagonal[0] += step[0]
    diagonal[-1] += step[-1]
    # A sixth of the second derivative at the inner points.
    bend = lapack.dptsv(diagonal, step[1:-1], (slope[:, 1:] - slope[:, :-1]).T, 1, 0, 1)[2].T
    piece = x[1:-1].searchsorted(at)
    after, step = at - x[piece], step[piece]
    left = after - step
    right = left * (after / step + 1)
    result = bend.take(piece - 1, axis=1, mode="clip") * (3 * left - right)
    result += bend.take(piece, axis=1, mode="clip") * right
    result += slope.take(piece, axis=1)
    result *= after
    result += rows.take(piece, axis=1)
    return result


_legendre = cache(roots_legendre)


def gauss_nodes(low: float, high: float, count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [low, high]."""
    x, weights = _legendre(count)
    return low + (high - low) * (x + 1) / 2, weights * (high - low) / 2
