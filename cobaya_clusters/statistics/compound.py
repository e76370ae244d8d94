"""Poisson counts, alone or marginalised over the background modes.

With unit normal modes x, a bin's rate is mean exp(a.x - a.a / 2), where a = response / mean. The
integral over x is Laplace's, corrected by a quadrature along each redshift bin's own mode and by
the leading terms that couple those modes. The correction falls as the counts rise.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln, roots_hermitenorm

from ..aliases import Array
from ..errors import UnphysicalError
from .gaussian import identity

_NODES, _WEIGHTS = roots_hermitenorm(10)
_WEIGHTS /= _WEIGHTS.sum()
_MAX_STEPS = 500
_CONVERGED = 1e-8  # the sum of squares of the changes in ln(rate) that a further step would make
# The correction to Laplace's integral is at most about 1 / 6 N for a redshift bin of N clusters.
# It is left out where the data are so rich that it adds up to less than this.
_NEGLIGIBLE = 5e-4


def _newton(loading: Array, rate: Array, gradient: Array) -> tuple[Array, Array]:
    """Newton's step for the modes, and the Cholesky factor of their posterior precision.

    `loading` is (modes, bins); the others have a first axis of cells if there is more than one.
    """
    if rate.ndim == 1:  # NumPy's wrappers take five times as long as such a small solution
        precision = (loading * rate).dot(loading.T)
        factor, step, _ = lapack.dposv(precision + identity(len(loading)), gradient)
        return step, factor
    precision = (loading * rate[:, None]) @ loading.T + identity(len(loading))
    return np.linalg.solve(precision, gradient[..., None])[..., 0], np.linalg.cholesky(precision)


@dataclass(frozen=True, eq=False)
class PoissonCounts:
    """Observed counts, which need not be whole numbers."""

    observed: Array  #: (cells, bins)
    z_bin: Array  #: the redshift bin of each bin, sorted

    @cached_property
    def _ln_factorials(self) -> float:
        return float(gammaln(self.observed + 1).sum())

    @cached_property
    def _in_z_bin(self) -> Array:
        return (self.z_bin[:, None] == np.unique(self.z_bin)).astype(float)

    @cached_property
    def _first_guess(self) -> tuple[Array, Array, Array]:
        """The counts, without the axis of cells if there is only one; and a rate with its ln."""
        observed = self.observed[0] if len(self.observed) == 1 else self.observed
        rate = observed + 0.1
        return observed.astype(float), rate, np.log(rate)

    @cached_property
    def _nearly_normal(self) -> bool:
        return float(np.sum(1 / (6 * self.observed @ self._in_z_bin + 1))) < _NEGLIGIBLE

    def _logp_at(self, ln_rate: Array, rate: Array) -> float:
        return (
            float(np.vdot(self.observed, ln_rate) - np.add.reduce(rate, None)) - self._ln_factorials
        )

    def poisson_logp(self, mean: Array) -> float:
        rate = np.broadcast_to(mean, self.observed.shape)
        return self._logp_at(np.log(rate), rate)

    def compound_logp(self, mean: Array, response: Array) -> float:
        """ln L for the mean of one cell, (bins,), and its `response` to each mode."""
        loading = response.T / mean  # (modes, bins)
        across = loading.T
        ln_median = np.log(mean) - 0.5 * np.vecdot(across, across)

        # Newton's method, from the least-squares fit to the logarithm of the counts.
        observed, rate, ln_rate = self._first_guess
        modes, _ = _newton(loading, rate, (rate * (ln_rate - ln_median)).dot(across))
        for _ in range(_MAX_STEPS):
            ln_rate = ln_median + modes.dot(loading)
            rate = np.exp(np.minimum(ln_rate, 100))
            gradient = (observed - rate).dot(across) - modes
            step, factor = _newton(loading, rate, gradient)
            change = step.dot(loading)
            if (size := np.vdot(change, change)) < _CONVERGED:
                break
            # The exponential makes long steps overshoot.
            modes = modes + (step if size < 1 else step / change.max(-1, keepdims=True).clip(1))
        else:
            raise UnphysicalError("The model is too far from the counts for `statistic: compound`.")
        ln_det = np.add.reduce(np.log(factor.diagonal(0, -2, -1)), None)
        laplace = self._logp_at(ln_rate, rate) + float(
            0.5 * (np.vdot(step, gradient) - np.vdot(modes, modes)) - ln_det
        )
        if self._nearly_normal:
            return laplace
        rate = rate.reshape(self.observed.shape)
        covariance = np.linalg.inv((loading * rate[:, None]) @ across + identity(len(loading)))
        return laplace + self._beyond_laplace(rate, across, covariance)

    def _beyond_laplace(self, rate: Array, loading: Array, covariance: Array) -> float:
        """ln of the mean, over the Gaussian posterior, of what the quadratic leaves out."""
        variance = np.maximum(np.vecdot(loading @ covariance, loading), 0)
        spread = np.sqrt(variance)
        shift = _NODES[:, None, None] * spread
        left_out = (rate * (shift + 0.5 * shift * shift - np.expm1(shift))) @ self._in_z_bin
        separate = np.log(np.exp(np.minimum(left_out, 600)).T @ _WEIGHTS).sum()

        # The third cumulants of two redshift bins couple through their modes' correlation.
        skew = (rate * variance * spread) @ self._in_z_bin
        directions = (self._in_z_bin.T * (rate * variance)[:, None]) @ loading
        product = directions @ covariance @ directions.mT
        scale = np.sqrt(np.maximum(product.diagonal(axis1=1, axis2=2), 1e-100))
        correlation = product / (scale[:, None] * scale[..., None])
        coupling = correlation * (1 / 8 + correlation * correlation / 12)
        # The quadrature holds each mode's coupling with itself, 1/8 + 1/12.
        coupled = np.vdot(skew, np.vecdot(coupling, skew[:, None]) - skew * (5 / 24))
        result = float(separate + coupled)
        return result if math.isfinite(result) else -math.inf


def draw_counts(mean: Array, response: Array, cells: int, rng: np.random.Generator) -> Array:
    """(cells, bins) counts as the compound statistic describes them."""
    loading = response / mean[:, None]
    modes = rng.standard_normal((cells, loading.shape[1]))
    return rng.poisson(mean * np.exp(modes @ loading.T - 0.5 * np.vecdot(loading, loading)))
