"""The density around a halo. Lengths are physical Mpc and densities physical Msun/Mpc^3."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import gammainc, gammaln

from ..aliases import Array, Values
from ..cosmology.linear import LinearCosmology
from ..errors import UnphysicalError
from ..options import unknown
from ..parts import Part
from .correlation import matter_correlation
from .definitions import nfw_mass


class Spheres(NamedTuple):
    """The halos of a grid of redshifts and masses. Each array broadcasts to (z, mass, 1)."""

    z: Array
    mass: Array  #: in Msun
    radius: Array  #: which holds that mass
    concentration: Array


@dataclass(frozen=True)
class Profile(Part, ABC):
    """The spherical density of a halo itself. Fields are its settings in the YAML."""

    #: Whether it bends as gently as NFW, so that fewer radii resolve it.
    gentle: ClassVar[bool] = False

    @abstractmethod
    def density(self, values: Values, radius: Array, halos: Spheres) -> Array:
        """A new array, (z, mass, r), of the density at `radius`, (z, 1, r)."""


@dataclass(frozen=True)
class NFW(Profile):
    """Navarro, Frenk & White 1997, untruncated."""

    gentle = True

    def density(self, values: Values, radius: Array, halos: Spheres) -> Array:
        # This is the largest array of a nuisance step, so it is made once and changed in place.
        density = halos.radius / halos.concentration + radius
        density *= density
        density *= radius
        amplitude = halos.mass / (4 * np.pi * nfw_mass(halos.concentration))
        return np.divide(amplitude, density, out=density)


@dataclass(frozen=True)
class Einasto(Profile):
    """Einasto 1965: the slope of ln density is -2 (r / r_s)^lensing_alpha."""

    @property
    def parameters(self) -> Mapping[str, str]:
        return {"lensing_alpha": r"\alpha_\mathrm{E}"}

    def density(self, values: Values, radius: Array, halos: Spheres) -> Array:
        if not 0.05 <= (alpha := values["lensing_alpha"]) <= 1:
            raise UnphysicalError("lensing_alpha must lie between 0.05 and 1.")
        order, at_edge = 3 / alpha, 2 / alpha * halos.concentration**alpha
        centre = np.exp(order * np.log(at_edge) - gammaln(order)) / gammainc(order, at_edge)
        centre = centre * halos.mass * alpha / (4 * np.pi * halos.radius**3)
        return centre * np.exp(-np.minimum(at_edge / halos.radius**alpha * radius**alpha, 500))


PROFILES: dict[str, type[Profile]] = {"einasto": Einasto, "nfw": NFW}


@dataclass(frozen=True)
class TwoHalo(Part):
    """The matter that clusters with a halo, added to the halo's own."""

    spectrum: str = "linear"

    def __post_init__(self) -> None:
        if self.spectrum not in ("linear", "nonlinear"):
            raise unknown("`two_halo` spectrum", self.spectrum, ["linear", "nonlinear"])

    @property
    def nonlinear(self) -> bool:
        """Whether `halo_mass_function` must be asked for the nonlinear spectrum."""
        return self.spectrum == "nonlinear"

    def surroundings(self, cosmology: LinearCosmology, z: Array, radius: Array) -> Array:
        """The excess density around a halo of unit bias, at `radius` (z, r).

        Neutrinos stream freely on these scales, so only cdm and baryons contribute.
        """
        expansion = 1 + z[:, None]
        xi = matter_correlation(cosmology, z, radius * expansion, self.nonlinear)
        return cosmology.rho_cb * expansion**3 * xi

    def combine(self, one_halo: Array, two_halo: Array, mean_density: Array) -> Array:
        """The density above the mean. `one_halo` is overwritten."""
        one_halo += two_halo
        return one_halo


@dataclass(frozen=True)
class LargerTerm(TwoHalo):
    """The larger of the two correlation functions at each radius (Hayashi & White 2008)."""

    def combine(self, one_halo: Array, two_halo: Array, mean_density: Array) -> Array:
        one_halo -= mean_density
        return np.maximum(one_halo, two_halo, out=one_halo)


TWO_HALO_TERMS: dict[str, type[TwoHalo]] = {"max": LargerTerm, "sum": TwoHalo}
