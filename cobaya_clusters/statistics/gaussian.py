"""Gaussian log-likelihoods, with their determinants."""

import math
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from ..aliases import Array
from ..errors import InputError, UnphysicalError

MAX_WHOLE_SIZE = 20_000
_SMALLEST_BLOCK = 100
_LN_2PI = math.log(2 * math.pi)
identity = cache(np.eye)

#: Part of a symmetric matrix: its rows, its columns, and their entries or just the diagonal's.
Piece = tuple[Array, Array, Array]


def cholesky(matrix: Array) -> Array:
    """The lower factor. LAPACK is called directly: SciPy's checks cost more than small factors."""
    factor, failed = lapack.dpotrf(matrix, True)
    if failed:
        raise UnphysicalError("The covariance is not positive definite.")
    return factor


def _solve(factor: Array, rows: Array) -> Array:
    """Each row times the inverse of a block, given as its variances or its Cholesky factor."""
    return rows / factor if factor.ndim == 1 else lapack.dpotrs(factor, rows.T, True)[0].T


def _chi2(factor: Array, rows: Array) -> float:
    if factor.ndim == 1:
        return float(np.vdot(rows, rows / factor))
    white = lapack.dtrtrs(factor, rows.T, True)[0].ravel("K")
    return float(np.vdot(white, white))  # unlike `dot`, it overflows to inf in silence


def _ln_determinant(factor: Array) -> float:
    if factor.ndim == 1:
        return sum(np.log(factor).tolist())
    return 2 * sum(map(math.log, factor.diagonal().tolist()))


def _diagonal(block: Array) -> Array:
    return block if block.ndim == 1 else block.diagonal()


def check_whole_size(size: int) -> None:
    """Refuse to hold the covariance of this many points as one matrix, if they are too many."""
    if size > MAX_WHOLE_SIZE:
        raise InputError(
            f"This needs the covariance of {size} points as one matrix; the limit is "
            f"{MAX_WHOLE_SIZE}. Use fewer bins or annuli."
        )


class Gaussian:
    """A covariance of independent blocks, plus R R^T for a `response` R to a few shared modes.

    A block is a matrix or the diagonal of one. Blocks follow each other, or lie at their `rows`.
    By the Woodbury identity, nothing larger than a block or the number of modes is factorised.
    """

    def __init__(
        self, *blocks: Array, rows: Sequence[Array] | None = None, response: Array | None = None
    ) -> None:
        self.blocks, self.size, self.ln_determinant = blocks, 0, 0.0
        self._factors: list[tuple[Array | slice, Array]] = []
        for block in blocks:
            factor, start = block if block.ndim == 1 else cholesky(block), self.size
            self.size += len(block)
            place = slice(start, self.size) if rows is None else rows[len(self._factors)]
            self._factors.append((place, factor))
            self.ln_determinant += _ln_determinant(factor)
        self.response = response if response is None or response.size else None
        if self.response is not None:
            self._scaled = scaled = self._solve_blocks(self.response.T)
            self._core = cholesky(scaled.dot(self.response) + identity(len(scaled)))
            self.ln_determinant += _ln_determinant(self._core)

    @classmethod
    def of_pieces(cls, pieces: Iterable[Piece], response: Array | None = None) -> "Gaussian":
        """From pieces that fill the diagonal once, and any above it, which join their blocks."""
        pieces = [piece for piece in pieces if piece[2].size]
        own = [piece for piece in pieces if piece[0] is piece[1]]
        owner = np.empty(sum(len(rows) for rows, *_ in own), dtype=int)
        for index, (rows, *_) in enumerate(own):
            owner[rows] = index
        links = np.eye(len(own))
        for rows, columns, _ in pieces:
            links[owner[rows[0]], np.unique(owner[np.r_[rows, columns]])] = 1
        count, group = connected_components(links, directed=False)
        places = [np.flatnonzero(group[owner] == index) for index in range(count)]
        blocks = []
        for index, place in enumerate(places):
            members = [piece for piece in pieces if group[owner[piece[0][0]]] == index]
            blocks.append(members[0][2] if len(members) == 1 else _assemble(members, place))
        in_turn = (np.diff(np.concatenate(places)) > 0).all()
        return cls(*blocks, rows=None if in_turn else places, response=response)

    @property
    def pieces(self) -> list[Piece]:
        """The blocks, without the response."""
        places = [np.arange(self.size)[place] for place, _ in self._factors]
        return [(place, place, block) for place, block in zip(places, self.blocks, strict=True)]

    @cached_property
    def variances(self) -> Array:
        result = np.empty(self.size)
        for rows, _, block in self.pieces:
            result[rows] = _diagonal(block)
        return result if self.response is None else result + np.vecdot(self.response, self.response)

    @property
    def covariance(self) -> Array:
        if len(self.blocks) > 1:
            matrix = _assemble(self.pieces, np.arange(self.size))
        else:
            matrix = np.diag(self.blocks[0]) if self.blocks[0].ndim == 1 else self.blocks[0].copy()
        if self.response is not None:
            matrix += self.response @ self.response.T
        return matrix

    def marginal(self, rows: Array) -> "Gaussian":
        """The distribution of these points alone, whose numbers must rise."""
        if len(rows) == self.size:
            return self
        pieces = []
        for place, _, block in self.pieces:
            if (kept := np.isin(place, rows)).any():
                index = np.searchsorted(rows, place[kept])
                pieces.append((index, index, block[np.ix_(*[kept] * block.ndim)]))
        return Gaussian.of_pieces(pieces, None if self.response is None else self.response[rows])

    def _solve_blocks(self, rows: Array) -> Array:
        if len(self._factors) == 1:
            return _solve(self._factors[0][1], rows)
        result = np.empty(rows.shape)
        for place, factor in self._factors:
            result[..., place] = _solve(factor, rows[..., place])
        return result

    def chi2(self, residual: Array) -> float:
        """Summed over the rows of `residual`, which are independent, like sky cells."""
        chi2 = 0.0 if self.response is None else -_chi2(self._core, residual.dot(self._scaled.T))
        for place, factor in self._factors:
            chi2 += _chi2(factor, residual if len(factor) == self.size else residual[..., place])
        return chi2

    def logp(self, residual: Array) -> float:
        copies = residual.size // self.size
        return -0.5 * (self.chi2(residual) + copies * (self.ln_determinant + self.size * _LN_2PI))

    def solve(self, columns: Array) -> Array:
        """C^-1 columns."""
        result = self._solve_blocks(columns.T)
        if self.response is not None:
            result = result - _solve(self._core, result @ self.response) @ self._scaled
        return result.T

    def draw(self, rng: np.random.Generator) -> Array:
        """One residual."""
        result = rng.standard_normal(self.size)
        for place, factor in self._factors:
            own = result[place]
            result[place] = np.sqrt(factor) * own if factor.ndim == 1 else factor @ own
        if self.response is not None:
            result += self.response @ rng.standard_normal(self.response.shape[1])
        return result


def _assemble(pieces: Iterable[Piece], points: Array) -> Array:
    """The symmetric matrix of these rising `points`."""
    check_whole_size(len(points))
    matrix = np.zeros((len(points), len(points)))
    for rows, columns, entries in pieces:
        i, j = np.searchsorted(points, rows), np.searchsorted(points, columns)
        if entries.ndim == 1:
            matrix[i, j] = entries
        else:
            matrix[np.ix_(j, i)] = entries.T
            matrix[np.ix_(i, j)] = entries
    return matrix


def independent_pieces(matrix: Array, rows: Array) -> list[Piece]:
    """The matrix of these points as its independent blocks, which make steps much faster."""
    _, group = connected_components(matrix != 0, directed=False)
    # Each block costs a call, so small neighbours stay together.
    sizes = np.bincount(group)
    group = (np.cumsum(sizes) - sizes)[group] // _SMALLEST_BLOCK
    members = (np.flatnonzero(group == each) for each in np.unique(group))
    return [(place := rows[each], place, matrix[np.ix_(each, each)]) for each in members]
