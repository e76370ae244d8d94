"""Gaussian log-likelihoods, with their determinants."""

import math
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np
from scipy.linalg import block_diag, cho_solve, lapack

from ..aliases import Array
from ..errors import InputError, UnphysicalError

MAX_WHOLE_SIZE = 20_000
_LN_2PI = math.log(2 * math.pi)
identity = cache(np.eye)


def cholesky(matrix: Array) -> Array:
    """The lower factor. LAPACK is called directly: SciPy's checks cost more than small factors."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise UnphysicalError("The covariance is not positive definite.")
    return factor


def _whiten(factor: Array, rows: Array) -> Array:
    return lapack.dtrtrs(factor, rows.T, lower=True)[0].T


class Gaussian:
    """A covariance, whole or as the blocks on its diagonal, factorised once.

    Rows of a residual are independent, like sky cells.
    """

    def __init__(self, *blocks: Array) -> None:
        self.blocks, self.size = blocks, 0
        self._factors: list[tuple[slice, Array]] = []
        self._normalisation = 0.0
        for factor in map(cholesky, blocks):
            self._factors.append((slice(self.size, self.size + len(factor)), factor))
            self.size += len(factor)
            self._normalisation += float(2 * np.log(factor.diagonal()).sum())
        self._normalisation += self.size * _LN_2PI

    @cached_property
    def variances(self) -> Array:
        return np.concatenate([block.diagonal() for block in self.blocks])

    @property
    def covariance(self) -> Array:
        return whole_matrix(self.blocks)

    def chi2(self, residual: Array) -> float:
        whitened = (_whiten(factor, residual[..., rows]) for rows, factor in self._factors)
        return float(sum(np.vdot(white, white) for white in whitened))

    def logp(self, residual: Array) -> float:
        return -0.5 * (self.chi2(residual) + residual.size // self.size * self._normalisation)

    def solve(self, columns: Array) -> Array:
        """C^-1 columns."""
        parts = [cho_solve((factor, True), columns[rows]) for rows, factor in self._factors]
        return np.concatenate(parts)

    def draw(self, rng: np.random.Generator) -> Array:
        """One residual."""
        normals = rng.standard_normal(self.size)
        return np.concatenate([factor @ normals[rows] for rows, factor in self._factors])


def whole_matrix(blocks: Iterable[Array]) -> Array:
    """The matrix that has these blocks on its diagonal."""
    blocks = list(blocks)
    if (size := sum(map(len, blocks))) > MAX_WHOLE_SIZE:
        raise InputError(
            f"This needs the covariance of {size} points as one matrix; the limit is "
            f"{MAX_WHOLE_SIZE}. Use fewer bins or annuli."
        )
    return block_diag(*blocks)


def low_rank_logp(observed: Array, mean: Array, response: Array) -> float:
    """ln L of (cells, bins) counts for the covariance diag(mean) + response response^T.

    By the Woodbury identity, only a matrix the size of the modes is factorised.
    """
    residual, scaled = observed - mean, response.T / mean
    pull = scaled.dot(residual.T)
    factor, modes, failed = lapack.dposv(scaled.dot(response) + identity(len(scaled)), pull)
    if failed:
        raise UnphysicalError("The covariance is not positive definite.")
    chi2 = float(np.vdot(residual, residual / mean)) - float(np.vdot(pull, modes))
    ln_det = sum(np.log(mean).tolist()) + 2 * sum(map(math.log, factor.diagonal().tolist()))
    return -0.5 * (chi2 + len(observed) * (ln_det + len(mean) * _LN_2PI))
