"""Importance weights."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import genpareto

from ..aliases import Array


def normalise(log_weights: Array) -> Array:
    """Weights that add up to one, or zeros if no point is possible."""
    if not np.isfinite(log_weights).any():
        return np.zeros(len(log_weights))
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: Array) -> float:
    """The number of equally weighted points that would tell as much (Kish's formula)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def perplexity(weights: Array) -> float:
    """Like the effective size of normalised weights, but less at the mercy of the few largest."""
    return float(np.exp(-weights @ np.log(weights + 1e-300)))


def resample(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Rows in proportion to their weights, in random order and with the fewest repeats."""
    marks = (np.arange(size) + rng.random()) / size * weights.sum()
    return rng.permutation(np.searchsorted(np.cumsum(weights), marks).clip(max=len(weights) - 1))


def tempered(log_weights: Array, size: float) -> Array:
    """Normalised weights, flattened as little as leaves `size` effective samples."""

    def surplus(log_power: float) -> float:
        return effective_size(normalise(np.exp(log_power) * log_weights)) - size

    if surplus(0) >= 0:
        return normalise(log_weights)
    log_power = -40 if surplus(-40) <= 0 else brentq(surplus, -40, 0, xtol=0.02)
    return normalise(np.exp(log_power) * log_weights)


def tail_shape(weights: Array) -> float:
    """The Pareto index k of the largest weights (Vehtari et al. 2024, arXiv:1507.02646).

    Above 0.7, averages converge too slowly for their errors to be believed.
    """
    count = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    threshold, *tail = np.sort(weights)[-count - 1 :]
    excess = np.array(tail) - threshold
    if count < 5 or not np.median(excess) > 0:
        return 0.0
    shape = genpareto.fit(excess / np.median(excess), 0.3, floc=0, scale=1)[0]
    return float((count * shape + 5) / (count + 10))  # their weak prior about 0.5


def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and covariance of the rows of `values`."""
    mean = weights @ values / weights.sum()
    offsets = values - mean
    return mean, offsets.T * weights @ offsets / weights.sum()


def whitening(covariance: Array) -> Array:
    """The lower-triangular matrix that gives variables of this covariance a unit one."""
    scale = np.sqrt(covariance.diagonal()) + 1e-150
    root = np.linalg.cholesky(covariance / np.outer(scale, scale) + 1e-13 * np.eye(len(scale)))
    return np.tril(np.linalg.inv(root)) / scale
