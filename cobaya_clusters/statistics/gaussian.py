"""Gaussian log-likelihoods, with their determinants."""

import math
from functools import cache

import numpy as np
from scipy.linalg import lapack

from ..aliases import Array
from ..errors import UnphysicalError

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
    """A covariance, factorised once. Rows of a residual are independent, like sky cells."""

    def __init__(self, covariance: Array) -> None:
        self.covariance = covariance
        self._factor = cholesky(covariance)
        self._normalisation = 2 * np.log(self._factor.diagonal()).sum() + len(covariance) * _LN_2PI

    def chi2(self, residual: Array) -> float:
        white = _whiten(self._factor, residual)
        return float(np.vdot(white, white))

    def logp(self, residual: Array) -> float:
        rows = residual.size // len(self._factor)
        return -0.5 * (self.chi2(residual) + rows * float(self._normalisation))

    def draw(self, rng: np.random.Generator) -> Array:
        """One residual."""
        return self._factor @ rng.standard_normal(len(self._factor))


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
