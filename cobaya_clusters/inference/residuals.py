"""Predictions as residuals: a few smooth functions whose squares add up to nearly chi2."""

import numpy as np

from ..aliases import Array
from ..statistics.gaussian import Gaussian
from ..statistics.moments import Moments

_FLOOR = 0.01  # added to counts, so that an empty bin has a logarithm
_SPAN = 100  # the directions kept of a long data vector


def _whitened(offsets: Array, errors: Gaussian) -> Array:
    """Rows of unit covariance, in the space that the first rows of `offsets` span."""
    basis = np.eye(errors.size) if errors.size <= _SPAN else offsets[:_SPAN].T
    dual = errors.solve(basis)
    scale = np.sqrt(np.vecdot(basis.T, dual.T)) + 1e-150
    values, vectors = np.linalg.eigh((basis / scale).T @ (dual / scale))
    kept = values > 1e-11 * values[-1]
    return offsets @ (dual / scale @ vectors[:, kept] / np.sqrt(values[kept]))


def residuals(predictions: Array, data: Array, near: Moments) -> Array:
    """For `predictions` (points, data), with the errors of a prediction `near` the peak.

    Predictions are nearly power laws of the parameters, so they enter by their logarithms.
    """
    bins, typical = near.counts.size, np.concatenate(list(near.means.values()))
    observed = data[:bins].clip(0) + _FLOOR
    excess = np.log((predictions[:, :bins].clip(0) + _FLOOR) / observed)
    # The Poisson deviance, which is right in sparse bins too.
    deviance = np.sqrt(abs(2 * observed * (np.expm1(excess) - excess)))
    counts = np.copysign(deviance, excess) * np.sqrt(abs(typical[:bins]))
    counts = np.where(data[:bins] < 0, predictions[:, :bins] - data[:bins], counts)
    parts = [_whitened(counts, near.counts) / np.sqrt(near.cells)]
    if near.errors is not None:
        rest, typical = predictions[:, bins:], typical[bins:]
        logged = (rest * typical > 0).all(axis=0) & (
            abs(typical) > near.errors.marginal.variances**0.5
        )
        ratio = np.divide(rest, typical, out=np.ones_like(rest), where=logged)
        offsets = np.where(logged, typical * (1 + np.log(ratio)), rest) - data[bins:]
        if near.errors.link is not None:
            offsets -= [near.errors.explained(row) for row in counts]
        parts.append(_whitened(offsets, near.errors.given_counts))
    return np.hstack(parts)
