"""The abundance and bias of halos in one cosmology: what `HaloMassFunction` provides."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array
from ..cosmology.linear import LinearCosmology
from ..errors import InputError, UnphysicalError
from .bias import HaloBias
from .definitions import MassDefinition
from .mass_functions import MassFunction
from .peaks import Peaks

#: Halos outside these masses, in Msun, are not counted.
MIN_MASS, MAX_MASS = 1e10, 1e17
_LOG10_CORRECTION_PIVOT_H = 13.81244


@dataclass(frozen=True, eq=False)
class HaloFits:
    """A mass function and a bias, for a mass definition that both cover."""

    mass_function: MassFunction
    bias: HaloBias
    definition: MassDefinition

    def __post_init__(self) -> None:
        self.mass_function.check(self.definition)
        self.bias.check(self.definition)

    def peaks(self, cosmology: LinearCosmology, z: Array, mass: Array) -> Peaks:
        sigma, slope = cosmology.sigma_and_slope(z, mass)
        z = z[:, None]
        return Peaks(z, mass, sigma, slope, cosmology.omega_m(z), self.definition, cosmology)

    def dndlnM(self, peaks: Peaks) -> Array:
        multiplicity = self.mass_function.multiplicity(peaks)
        return multiplicity * peaks.slope * (-peaks.cosmology.rho_cb / peaks.mass)


@dataclass(frozen=True, eq=False)
class Halos:
    """Methods take redshifts and masses in Msun, and return arrays of shape (z, mass)."""

    cosmology: LinearCosmology
    fits: HaloFits
    nuisance: tuple[float, float] | None = None  #: hmf_s and hmf_q
    min_mass: float = MIN_MASS

    @property
    def definition(self) -> MassDefinition:
        return self.fits.definition

    def peaks(self, z: ArrayLike, M: ArrayLike) -> Peaks:
        z, mass = (np.asarray(x, dtype=float).ravel() for x in (z, M))
        if not (mass.min() >= 0.999 * self.min_mass and mass.max() <= 1.001 * MAX_MASS):
            raise InputError(
                f"Masses are in Msun, from {self.min_mass:g} to {MAX_MASS:g}, but these reach from "
                f"{mass.min():g} to {mass.max():g}. For lighter halos, request "
                "`halo_mass_function: {z: [...], min_mass: ...}`."
            )
        return self.fits.peaks(self.cosmology, z, mass)

    def correction(self, ln_mass: Array) -> Array | float:
        """The factor s (log10(M h/Msun) - 13.81244) + q on the fit (Costanzi et al. 2019)."""
        if self.nuisance is None:
            return 1.0
        s, q = self.nuisance
        offset = q + s * (math.log10(self.cosmology.h) - _LOG10_CORRECTION_PIVOT_H)
        factor = ln_mass * (s / math.log(10)) + offset
        if factor.min() < 0:
            raise UnphysicalError("hmf_s and hmf_q make the number of halos negative.")
        return factor

    def dndlnM(self, z: ArrayLike, M: ArrayLike) -> Array:
        """Halos per comoving Mpc^3 and unit ln M."""
        peaks = self.peaks(z, M)
        return self.fits.dndlnM(peaks) * self.correction(np.log(peaks.mass))

    def bias(self, z: ArrayLike, M: ArrayLike) -> Array:
        """Linear bias relative to cdm and baryons."""
        return self.fits.bias.bias(self.peaks(z, M))

    def sigma(self, z: ArrayLike, M: ArrayLike) -> Array:
        """The rms linear cdm+baryon density contrast in a sphere that holds this mass."""
        return self.peaks(z, M).sigma
