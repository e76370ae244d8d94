"""Gaussian covariances of correlations in annuli, as integrals over multipoles on a flat sky."""

import numpy as np
from scipy.special import j0, j1

from ..aliases import Array

ARCMIN2_PER_STERADIAN = (10800 / np.pi) ** 2
MULTIPOLES = np.geomspace(1, 3e5, 3000)
#: l dl / 2 pi
MEASURE = MULTIPOLES**2 * np.log(MULTIPOLES[1] / MULTIPOLES[0]) / (2 * np.pi)


def density_window(inner: Array, outer: Array) -> Array:
    """J0(l theta) averaged over each annulus, in radians, as (annuli, multipoles)."""
    low, high = np.outer(inner, MULTIPOLES), np.outer(outer, MULTIPOLES)
    return 2 * (high * j1(high) - low * j1(low)) / (high**2 - low**2)


def shear_window(inner: Array, outer: Array) -> Array:
    """The same for J2(l theta)."""
    low, high = np.outer(inner, MULTIPOLES), np.outer(outer, MULTIPOLES)
    integral = 2 * (j0(low) - j0(high)) + low * j1(low) - high * j1(high)
    # For small arguments the terms above cancel to below their rounding.
    return np.where(high < 0.01, (low**2 + high**2) / 16, 2 * integral / (high**2 - low**2))
