"""The Gaussian that best stands in for a likelihood known at scattered points."""

from itertools import combinations_with_replacement

import numpy as np

from ..aliases import Array


def gaussian_from_chi2(x: Array, chi2: Array, weights: Array) -> tuple[Array, Array]:
    """Mean and covariance of the Gaussian whose chi2 best fits that of points (n, variables).

    Unlike the points' moments, these do not depend on where the priors cut the posterior.
    """
    centre, scale = x.mean(axis=0), x.std(axis=0)
    u = np.column_stack([np.ones(len(x)), (x - centre) / scale])
    rows, columns = np.transpose(list(combinations_with_replacement(range(u.shape[1]), 2)))
    root = np.sqrt(weights)
    form = np.zeros((u.shape[1],) * 2)
    terms = u[:, rows] * u[:, columns] * root[:, None]
    form[rows, columns] = np.linalg.lstsq(terms, chi2 * root, rcond=None)[0]
    form = (form + form.T) / 2
    covariance = np.linalg.inv(form[1:, 1:])
    return centre - scale * (covariance @ form[0, 1:]), covariance * np.outer(scale, scale)
