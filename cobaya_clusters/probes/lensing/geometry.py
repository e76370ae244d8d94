"""Sources, critical densities, and the units and cosmology in which a profile was measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...aliases import Array
from ...cosmology.linear import SPEED_OF_LIGHT
from ...numerics.interpolation import cubic_stencil, gauss_nodes

# 4 pi G / c^2, such that 1 / Sigma_crit is in pc^2 / Msun for physical distances in Mpc.
_FOUR_PI_G = 6.013531e-7
MAX_SOURCE_Z = 10.0

#: The labels of radius and of DeltaSigma in each system of units.
UNITS = {
    "physical": ("physical Mpc", "Msun/pc^2"),
    "comoving": ("comoving Mpc", "Msun/pc^2"),
    "physical_h": ("physical Mpc/h", "h Msun/pc^2"),
    "comoving_h": ("comoving Mpc/h", "h Msun/pc^2"),
}


def unit_length(units: str, z: Array, h: float) -> Array:
    """One unit of radius in physical Mpc."""
    length = 1 / (1 + z) if units.startswith("comoving") else np.ones_like(z)
    return length / h if units.endswith("_h") else length


def unit_density(units: str, z: Array, h: float) -> Array:
    """One unit of DeltaSigma in physical Msun/pc^2."""
    mass = 1 / h if units.endswith("_h") else 1.0
    return mass / unit_length(units, z, h) ** 2


def distance_redshifts(z_max: float) -> Array:
    """Where `Distances` needs its values: evenly spaced in ln(1 + z), from 0."""
    return np.expm1(np.linspace(0, np.log1p(z_max), 32))


class Distances:
    """Distances in Mpc, from the radial and transverse comoving ones at `distance_redshifts`."""

    def __init__(self, h: float, z: Array, radial: Array, transverse: Array) -> None:
        self.h, self._radial_nodes, self._step = h, radial, np.log1p(z[1])
        # Curvature enters through this ratio alone, which is nearly linear in the radial^2.
        self._bending = radial**2, np.r_[1, transverse[1:] / radial[1:]]

    @classmethod
    def flat(cls, omega_m: float, h: float) -> "Distances":
        """Flat LCDM without radiation, as lensing pipelines assume."""
        z = distance_redshifts(MAX_SOURCE_Z)
        x, weights = gauss_nodes(0, 1, 24)
        integral = (omega_m * (1 + np.outer(z, x)) ** 3 + 1 - omega_m) ** -0.5 @ weights
        radial = SPEED_OF_LIGHT / (100 * h) * z * integral
        return cls(h, z, radial, radial)

    def radial(self, z: Array) -> Array:
        index, weights = cubic_stencil(np.log1p(z) / self._step, len(self._radial_nodes))
        return np.vecdot(self._radial_nodes[index], weights)

    def _transverse(self, radial: Array) -> Array:
        return radial * np.interp(radial**2, *self._bending)

    def angular(self, z: Array) -> Array:
        """The angular diameter distance, kept above zero so that ratios exist at z = 0."""
        z = np.maximum(z, 1e-6)
        return self._transverse(self.radial(z)) / (1 + z)

    def inverse_critical(self, z_lens: Array, z_source: Array) -> Array:
        """1 / Sigma_crit in physical pc^2/Msun, (lens, source); zero for sources in front."""
        source = self.radial(z_source)
        between = np.maximum(source - self.radial(z_lens)[:, None], 0)
        ratio = self._transverse(between) / self._transverse(source)
        return _FOUR_PI_G * self.angular(z_lens)[:, None] * ratio


@dataclass(frozen=True, eq=False)
class Sources:
    """The lensed galaxies, in slices of redshift. Those within `gap` behind a lens are not used."""

    edges: Array  #: (slices + 1,), rising
    fraction: Array  #: (slices,), summing to one
    gap: float = 0.1

    @cached_property
    def z(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def behind(self, z_lens: Array) -> Array:
        """The fraction of all sources that each slice gives to each lens, (lens, slice)."""
        part = (self.edges[1:] - self.gap - z_lens[:, None]) / np.diff(self.edges)
        return self.fraction * np.clip(part, 0, 1)


def ratio(numerator: Array, denominator: Array) -> Array:
    """A mean over sources, which is zero for a lens that has none behind it."""
    return numerator / np.maximum(denominator, 1e-300)


def two_planes(inverse_critical: Array, weight: Array) -> tuple[Array, Array]:
    """Two source planes that stand for all in the reduced shear: 1 / Sigma_crit and share, (2, z).

    With x = 1 / Sigma_crit, <x / (1 - x Sigma)> = <x> sum(share / (1 - x Sigma)), exactly up to the
    third power of the convergence: it is the Gauss rule of the measure x times `weight`.
    """
    measure = weight * inverse_critical
    measure = ratio(measure, measure.sum(1, keepdims=True))
    mean = (measure * inverse_critical).sum(1)
    variance, third = ((measure * (inverse_critical - mean[:, None]) ** n).sum(1) for n in (2, 3))
    centre = ratio(third, 2 * variance)
    half = np.sqrt(centre**2 + variance)
    upper_share = 0.5 - ratio(centre, 2 * half)
    return mean + centre + np.array([-half, half]), np.array([1 - upper_share, upper_share])
