"""What the fitting functions of the halo model read."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..aliases import Array, Values
from ..cosmology.linear import LinearCosmology
from .definitions import MassDefinition

#: The linear density at which a sphere collapses in an Einstein-de Sitter universe, 1.68647.
DELTA_C = 0.15 * (12 * math.pi) ** (2 / 3)


def collapse_threshold(omega_m_z: Array) -> Array:
    """delta_c in a flat universe with a cosmological constant (Kitayama & Suto 1996)."""
    return DELTA_C * (1 + 0.0123 * np.log10(omega_m_z))


@dataclass(frozen=True, eq=False)
class Peaks:
    """The linear cdm+baryon density field on a grid of Z redshifts and M masses."""

    z: Array  #: (Z, 1)
    mass: Array  #: (M,) or (Z, M), in Msun
    sigma: Array  #: (Z, M)
    slope: Array  #: dln sigma / dln M, (Z, M)
    omega_m: Array  #: Omega_m(z) of all matter, (Z, 1)
    definition: MassDefinition
    cosmology: LinearCosmology
    sampled: Values = field(default_factory=dict)  #: the parameters that the fits declare

    @classmethod
    def of(
        cls, cosmology: LinearCosmology, definition: MassDefinition, z: Array, mass: Array
    ) -> "Peaks":
        """At redshifts (Z,) and masses in Msun."""
        sigma, slope = cosmology.sigma_and_slope(z, mass)
        return cls(
            z[:, None], mass, sigma, slope, cosmology.omega_m(z)[:, None], definition, cosmology
        )

    def at(self, mass: Array) -> "Peaks":
        """The same redshifts with other masses."""
        sigma, slope = self.cosmology.sigma_and_slope(self.z[:, 0], mass)
        return replace(self, mass=mass, sigma=sigma, slope=slope)

    def dndlnM(self, multiplicity: Array) -> Array:
        """Halos per comoving Mpc^3 and unit ln M, from f(sigma)."""
        return multiplicity * self.slope * (-self.cosmology.rho_cb / self.mass)

    @property
    def values(self) -> Values:
        """The fits' own parameters and their cosmological ones by name, "h" and "cosmology"."""
        cosmology = self.cosmology
        return {**cosmology.parameters, **self.sampled, "h": cosmology.h, "cosmology": cosmology}

    @property
    def delta_mean(self) -> Array:
        """The halos' overdensity relative to the mean density of all matter, (Z, 1)."""
        return self.definition.delta_mean(self.omega_m)

    @property
    def omega_cb(self) -> Array:
        """Omega_m(z) without neutrinos, (Z, 1)."""
        return self.omega_m * (self.cosmology.rho_cb / self.cosmology.rho_m)
