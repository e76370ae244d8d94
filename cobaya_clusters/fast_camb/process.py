"""Gaussian-process regression of many smooth outputs on a few coordinates.

Equations are those of Rasmussen & Williams (2006), Gaussian Processes for Machine Learning.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from ..aliases import Array

# The smallest noise variance, relative to the kernel's, that keeps a Cholesky factor sound.
_LEAST_NOISE = 1e-13
# The prior's width for the slopes of ln(noise), which few runs would otherwise overfit.
_NOISE_SLOPE = 1.0


def _kernel(first: Array, second: Array) -> Array:
    return np.exp(-0.5 * cdist(first, second, "sqeuclidean"))


def _with_constant(x: Array) -> Array:
    return np.concatenate([np.ones((len(x), 1)), x], axis=1)


def _factor(kernel: Array, noise: Array) -> Array:
    return cholesky(kernel + np.diag(noise), lower=True, check_finite=False)


def _split(settings: Array) -> tuple[Array, float, Array]:
    """The length scales, the least noise variance, and the coefficients of the further noise.

    CAMB's own jitter grows steeply towards extreme models. If all runs had one noise, a few such
    runs would blur the fit everywhere, so the logarithm of a further noise is linear in x.
    """
    count = len(settings) // 2 - 1
    return np.exp(settings[:count]), np.exp(settings[count]), settings[count + 1 :]


def _further_noise(x: Array, coefficients: Array) -> Array:
    return np.exp(np.minimum(coefficients[0] + x @ coefficients[1:], 0))


def _negative_evidence(settings: Array, x: Array, y: Array) -> tuple[float, Array]:
    """Eq. 5.8 and its gradient, Eq. 5.9, per output and with one amplitude profiled out."""
    lengths, least, coefficients = _split(settings)
    scaled, further = x / lengths, _further_noise(x, coefficients)
    kernel = _kernel(scaled, scaled)
    factor = _factor(kernel, least + further)
    weights = cho_solve((factor, True), y, check_finite=False)
    misfit = np.sum(weights * y) + 1e-30
    lower_inverse = lapack.dpotri(factor, lower=True)[0]
    slope = lower_inverse + np.tril(lower_inverse, -1).T - len(x) / misfit * weights @ weights.T
    by_pair = slope * kernel
    by_length = by_pair.sum(axis=0) @ scaled**2 - np.sum(scaled * (by_pair @ scaled), axis=0)
    by_noise = 0.5 * (slope.diagonal() * further * (further < 1)) @ _with_constant(x)
    value = 0.5 * len(x) * np.log(misfit) + np.log(np.diag(factor)).sum()
    value += 0.5 * np.sum((coefficients[1:] / _NOISE_SLOPE) ** 2)
    by_noise[1:] += coefficients[1:] / _NOISE_SLOPE**2
    return value / len(x), np.r_[by_length, 0.5 * least * np.trace(slope), by_noise] / len(x)


def smooth_settings(coordinates: int, noise: float) -> Array:
    """Long length scales and an even noise, from which to start a fit."""
    return np.r_[np.log([6.0] * coordinates + [noise / 10, noise]), np.zeros(coordinates)]


@dataclass(frozen=True)
class Process:
    """A linear trend plus a squared-exponential process with one length scale per coordinate.

    The outputs share the kernel, so they should be given in units of their tolerances.
    """

    centre: Array  # (coordinates,)
    lengths: Array  # (coordinates,)
    nodes: Array  # (runs, coordinates): the training points in units of `lengths`
    weights: Array  # (runs, components)
    trend: Array  # (coordinates, components)
    mean: Array  # (outputs,)
    components: Array  # (components, outputs)
    whitening: Array  # (runs, runs): inverse Cholesky factor of the kernel matrix
    noise_slopes: Array  # (1 + coordinates,): `_split`'s coefficients, for scaled coordinates
    settings: Array  # as in `_split`; seeds the next fit

    @classmethod
    def fit(
        cls, x: Array, y: Array, start: Array | None = None, negligible: float = 0.01
    ) -> "Process":
        """Fit outputs `y` (runs, outputs) at coordinates `x` (runs, coordinates).

        Principal components are dropped while the rms error in any run stays `negligible`.
        """
        centre, spread = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
        x, mean = (x - centre) / spread, y.mean(axis=0)
        scores, sizes, components = np.linalg.svd(y - mean, full_matrices=False)
        scores = scores * sizes
        remainder = np.cumsum(scores[:, ::-1] ** 2, axis=1).max(axis=0) / y.shape[1]
        kept = max(1, np.count_nonzero(remainder > negligible**2))
        scores = scores[:, :kept]
        # Coordinates may be nearly redundant, and the trend must not exploit that.
        trend = np.linalg.lstsq(_with_constant(x), scores, rcond=1e-4)[0]
        scores = scores - _with_constant(x) @ trend
        limits = [(np.log(0.3), np.log(3e3))] * x.shape[1] + [(np.log(_LEAST_NOISE), np.log(1e-2))]
        limits += [(-60, 0)] + [(-np.inf, np.inf)] * x.shape[1]
        settings = minimize(
            _negative_evidence,
            smooth_settings(x.shape[1], 1e-7) if start is None else start,
            (x, scores),
            jac=True,
            method="L-BFGS-B",
            bounds=limits,
            options={"maxfun": 50, "ftol": 2e-5},
        ).x
        lengths, least, coefficients = _split(settings)
        factor = _factor(_kernel(x / lengths, x / lengths), least + _further_noise(x, coefficients))
        return cls(
            centre=centre,
            lengths=lengths * spread,
            nodes=x / lengths,
            weights=np.ascontiguousarray(cho_solve((factor, True), scores)),
            trend=trend[1:] * lengths[:, None],
            mean=mean + trend[0] @ components[:kept],
            components=components[:kept].copy(),
            whitening=np.asfortranarray(lapack.dtrtri(factor, lower=True)[0]),
            noise_slopes=coefficients * np.append(1.0, lengths),
            settings=settings,
        )

    def scaled(self, x: Array) -> Array:
        """Coordinates (points, coordinates) in units of the length scales."""
        return (x - self.centre) / self.lengths

    def similarity(self, scaled: Array) -> Array:
        """The kernel between `scaled` points and the training points: (points, runs)."""
        return _kernel(scaled, self.nodes)

    def predict(self, scaled: Array, similarity: Array) -> Array:
        """The outputs at each point: (points, outputs)."""
        return (similarity @ self.weights + scaled @ self.trend) @ self.components + self.mean

    def _whiten(self, similarity: Array) -> Array:
        if similarity.ndim == 1:  # a chain's step: the triangular product reads half the matrix
            return blas.dtrmv(self.whitening, similarity, lower=True)
        return similarity @ self.whitening.T

    @cached_property
    def _least_noise(self) -> float:
        return float(_split(self.settings)[1])

    def noise(self, scaled: Array) -> Array:
        return self._least_noise + _further_noise(scaled, self.noise_slopes)

    def variance(self, scaled: Array, similarity: Array) -> Array:
        """Eq. 2.26 with the noise: small among the training points, 1 far from them."""
        whitened = self._whiten(similarity)
        return abs(1 - np.vecdot(whitened, whitened)) + self.noise(scaled)

    def left_out(self) -> tuple[Array, Array]:
        """Eq. 5.12: each run's predicted outputs and their variance, had it been left out."""
        variance = 1 / np.sum(self.whitening**2, axis=0)
        fitted = self.predict(self.nodes, self.similarity(self.nodes))
        excess = self.weights * (variance - self.noise(self.nodes))[:, None]
        return fitted - excess @ self.components, variance

    def most_informative(self, scaled: Array, worth: Array, count: int) -> list[int]:
        """Pick points one by one, each to remove the largest share of the variance at them all.

        Each point's share counts by its `worth`. A lone outlier helps only itself, so it waits.
        """
        whitened, noise = self._whiten(self.similarity(scaled)), self.noise(scaled)
        covariance = _kernel(scaled, scaled) - whitened @ whitened.T
        weights = worth / (abs(covariance.diagonal()) + noise)
        chosen: list[int] = []
        for _ in range(min(count, len(scaled))):
            variance = abs(covariance.diagonal()) + noise
            merit = weights @ covariance**2 / variance
            merit[chosen] = -np.inf
            chosen.append(best := int(np.argmax(merit)))
            covariance -= np.outer(covariance[best], covariance[best] / variance[best])
        return chosen
