"""Poisson counts, alone or marginalised over the background modes.

With unit normal modes x, a bin's rate is mean exp(a.x - a.a / 2), where a = response / mean. The
integral over x is Laplace's, corrected by a quadrature along each redshift bin's own mode and by
the leading terms that couple those modes.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, roots_hermitenorm

from ..aliases import Array
from ..errors import UnphysicalError
from .gaussian import identity

_NODES, _WEIGHTS = roots_hermitenorm(10)
_WEIGHTS /= _WEIGHTS.sum()
_MAX_STEPS = 500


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
    def _first_guess(self) -> tuple[Array, Array]:
        rate = self.observed + 0.1
        return rate, np.log(rate)

    def _logp_at(self, ln_rate: Array, rate: Array) -> float:
        return float(np.vdot(self.observed, ln_rate) - rate.sum()) - self._ln_factorials

    def poisson_logp(self, mean: Array) -> float:
        rate = np.broadcast_to(mean, self.observed.shape)
        return self._logp_at(np.log(rate), rate)

    def compound_logp(self, mean: Array, response: Array) -> float:
        loading = response / mean[:, None]
        ln_median = np.log(mean) - 0.5 * np.vecdot(loading, loading)

        def posterior_covariance(rate: Array) -> Array:
            return np.linalg.inv((loading.T * rate[:, None]) @ loading + identity(len(loading.T)))

        # Newton's method, from the least-squares fit to the logarithm of the counts.
        rate, ln_rate = self._first_guess
        pull = (rate * (ln_rate - ln_median)) @ loading
        modes = np.vecdot(posterior_covariance(rate), pull[:, None])
        for _ in range(_MAX_STEPS):
            ln_rate = ln_median + modes @ loading.T
            rate = np.exp(np.minimum(ln_rate, 100))
            gradient = (self.observed - rate) @ loading - modes
            covariance = posterior_covariance(rate)
            step = np.vecdot(covariance, gradient[:, None])
            change = step @ loading.T
            if (largest := np.abs(change).max()) < 1e-5:
                break
            # The exponential makes long steps overshoot.
            modes = modes + (step if largest < 1 else step / change.max(1, keepdims=True).clip(1))
        else:
            raise UnphysicalError("The model is too far from the counts for `statistic: compound`.")
        laplace = self._logp_at(ln_rate, rate) + 0.5 * (
            np.vdot(step, gradient) - np.vdot(modes, modes) + np.linalg.slogdet(covariance)[1].sum()
        )
        return float(laplace) + self._beyond_laplace(rate, loading, covariance)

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
