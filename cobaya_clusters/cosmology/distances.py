"""Distances between us, lenses and sources, which may lie far beyond the halos."""

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array
from ..numerics.interpolation import gauss_nodes
from .redshifts import interpolate, redshift_nodes

SPEED_OF_LIGHT = 299792.458  # km/s
# 4 pi G / c^2, such that 1 / Sigma_crit is in pc^2 / Msun for physical distances in Mpc.
_FOUR_PI_G = 6.013531e-7


class Distances:
    """Distances in Mpc, from the radial and transverse comoving ones at `redshift_nodes`."""

    def __init__(self, h: float, z: Array, radial: Array, transverse: Array) -> None:
        self.h, self.z_max, self._z = h, float(z[-1]), z
        today = [SPEED_OF_LIGHT / (100 * h)]
        self._per_e_fold = np.concatenate([today, radial[1:] / np.log1p(z[1:])])
        # Curvature enters through this ratio alone, which is nearly linear in the radial^2.
        self._bending = radial**2, np.concatenate([[1], transverse[1:] / radial[1:]])

    @classmethod
    def flat(cls, omega_m: float, h: float) -> "Distances":
        """Flat LCDM without radiation, as lensing pipelines assume, out to z = 20."""
        z = redshift_nodes(20)
        x, weights = gauss_nodes(0, 1, 48)
        integral = (omega_m * (1 + np.outer(z, x)) ** 3 + 1 - omega_m) ** -0.5 @ weights
        radial = SPEED_OF_LIGHT / (100 * h) * z * integral
        return cls(h, z, radial, radial)

    def radial(self, z: ArrayLike) -> Array:
        """The comoving distance along the line of sight."""
        return interpolate(self._z, self._per_e_fold, z) * np.log1p(z)

    def _transverse(self, radial: Array) -> Array:
        return radial * np.interp(radial**2, *self._bending)

    def angular(self, z: ArrayLike) -> Array:
        """The angular diameter distance, kept above zero so that ratios exist at z = 0."""
        z = np.maximum(z, 1e-6)
        return self._transverse(self.radial(z)) / (1 + z)

    def inverse_critical(self, z_lens: Array, z_source: Array) -> Array:
        """1 / Sigma_crit in physical pc^2/Msun, (lens, source); zero for sources in front."""
        source = self.radial(z_source)
        between = np.maximum(source - self.radial(z_lens)[:, None], 0)
        ratio = self._transverse(between) / self._transverse(source)
        return _FOUR_PI_G * self.angular(z_lens)[:, None] * ratio
