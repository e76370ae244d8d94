"""Where a sampler will ask for cosmologies: around a peak, and as far as its proposals reach."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from ..aliases import Array

_STEP = 0.7  # of finite differences, in standard deviations: tabulated likelihoods are not smooth
_ITERATIONS = 15


def with_proposals(samples: Array, covariance: Array, rng: np.random.Generator) -> Array:
    """Move most of `samples` (points, parameters) as one step of Cobaya's `mcmc` would.

    Its steps are 2.4 standard deviations times a length with an exponential tail, and it evaluates
    the theory even where the step is hopeless. A third of the samples are first spread out more,
    since a posterior may lie off its prior's centre, or be wider than its peak suggests.
    """
    count = len(samples)
    centre = samples.mean(axis=0)
    samples = centre + (samples - centre) * rng.choice([1.0, 1.0, 1.5], (count, 1))
    directions = rng.standard_normal(samples.shape)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    lengths = np.where(
        rng.random(count) < 1 / 3, rng.exponential(size=count), np.sqrt(rng.chisquare(2, count))
    )
    lengths *= 2.4 * (rng.random(count) < 0.8)
    variances, axes = np.linalg.eigh(covariance / np.outer(*[np.sqrt(np.diag(covariance))] * 2))
    root = np.sqrt(np.diag(covariance))[:, None] * axes * np.sqrt(np.maximum(variances, 0))
    return samples + (directions * lengths[:, None]) @ root.T


def tempered_weights(log_weights: Array, effective_size: float) -> Array:
    """Normalised weights, flattened as little as leaves `effective_size` samples' worth."""
    finite = np.isfinite(log_weights)
    excess = np.where(finite, log_weights - log_weights[finite].max(), -np.inf)
    for power in 0.7 ** np.arange(100):
        weights = np.exp(power * excess)
        if weights.sum() ** 2 >= effective_size * np.sum(weights**2):
            break
    return weights / weights.sum()


def find_peak(
    log_density: Callable[[Array], float], start: Array, covariance: Array
) -> tuple[Array, Array]:
    """The peak of a density and the covariance of the Gaussian that fits it there, both roughly.

    Newton's method in coordinates whitened by the last covariance. Steps in later parameters
    leave earlier ones unchanged, so put those that are slow to evaluate first.
    """
    peak, height = start, log_density(start)
    for _ in range(_ITERATIONS):
        root = np.linalg.cholesky(covariance)
        steps = _STEP * root.T
        ahead, behind = (
            np.array([log_density(peak + sign * step) - height for step in steps])
            for sign in (1, -1)
        )
        # Beside a wall of zero density, assume the curvature that is expected.
        with np.errstate(invalid="ignore"):
            ahead = np.where(np.isfinite(ahead), ahead, -(_STEP**2) - behind)
            behind = np.where(np.isfinite(behind), behind, -(_STEP**2) - ahead)
            ahead, behind = (np.where(np.isfinite(x), x, -2.0) for x in (ahead, behind))
        curvature = -np.diag(ahead + behind)
        for i, j in combinations(range(len(peak)), 2):
            mixed = ahead[i] + ahead[j] + height - log_density(peak + steps[i] + steps[j])
            curvature[i, j] = curvature[j, i] = mixed if np.isfinite(mixed) else 0.0
        sharpness, axes = np.linalg.eigh(curvature / _STEP**2)
        sharpness = np.maximum(abs(sharpness), 0.2)  # widths grow gradually, even at a saddle
        inverse = axes / sharpness @ axes.T
        newton = root @ inverse @ (ahead - behind) / (2 * _STEP)
        covariance = root @ inverse @ root.T
        trials = peak + np.array([0, 0.03, 0.1, 0.3, 0.6, 1, 2])[:, None] * newton
        heights = np.nan_to_num([log_density(trial) for trial in trials], nan=-np.inf)
        gain = heights.max() - height
        peak, height = trials[heights.argmax()], heights.max()
        if gain < 0.3 and sharpness.min() > 0.3 and sharpness.max() < 4:
            break
    return peak, covariance
