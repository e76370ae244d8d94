"""The density around a halo. Lengths are physical Mpc and densities physical Msun/Mpc^3."""

from dataclasses import dataclass

import numpy as np

from ..aliases import Array
from ..cosmology.linear import LinearCosmology
from ..options import unknown
from ..parts import Part
from .correlation import matter_correlation
from .definitions import nfw_mass


def nfw_density(radius: Array, mass: Array, concentration: Array, halo_radius: Array) -> Array:
    """The untruncated NFW profile, (z, mass, r).

    `radius` is (z, r); `concentration` and `halo_radius`, which holds `mass`, are (z, mass).
    """
    scale_radius = halo_radius / concentration
    amplitude = mass / (4 * np.pi * nfw_mass(concentration))
    radius = radius[:, None, :]
    # This is the largest array of a nuisance step, so it is made once and changed in place.
    density = scale_radius[..., None] + radius
    density *= density
    density *= radius
    return np.divide(amplitude[..., None], density, out=density)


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
