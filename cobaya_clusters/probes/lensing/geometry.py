"""Sources, critical densities, and the units and cosmology in which a profile was measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...aliases import Array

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


@dataclass(frozen=True, eq=False)
class Sources:
    """The lensed galaxies, in slices of redshift. Those within `gap` behind a lens are not used."""

    edges: Array  #: (slices + 1,), rising
    fraction: Array  #: (slices,), summing to one
    gap: float = 0.1

    @cached_property
    def z(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def shifted(self, shift: float) -> Array:
        """Where the slices truly are, if their measured redshifts are too low by `shift`."""
        return np.maximum(self.z + shift, 1e-3)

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
