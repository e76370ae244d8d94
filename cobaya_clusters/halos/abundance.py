"""The abundance and bias of halos in one cosmology: what `HaloMassFunction` provides."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array, Values
from ..cosmology.linear import LinearCosmology
from ..errors import InputError, UnphysicalError
from ..options import build_model
from ..parts import Part, cosmological_of, parameters_of
from .baryons import Castro24Baryons
from .bias import BIASES, HaloBias
from .definitions import MassDefinition
from .mass_functions import FORMULAE, MassFunction
from .mira_titan import MiraTitan
from .peaks import Peaks

MASS_FUNCTIONS: dict[str, type[MassFunction]] = {
    **FORMULAE,
    "castro24_baryons": Castro24Baryons,
    "mira_titan": MiraTitan,
}
#: Halos outside these masses, in Msun, are not counted.
MIN_MASS, MAX_MASS = 1e10, 1e17
_LOG10_CORRECTION_PIVOT_H = 13.81244


@dataclass(frozen=True, eq=False)
class HaloFits(Part):
    """A mass function and a bias, for a mass definition that both cover. Compares by identity."""

    mass_function: MassFunction
    bias: HaloBias
    definition: MassDefinition
    sampled: Values = field(default_factory=dict)  #: the values of `parameters`

    @classmethod
    def of(cls, mass_function: object, bias: object, mass_definition: object) -> "HaloFits":
        """From the options of `HaloMassFunction`."""
        fit = build_model("mass_function", mass_function, MASS_FUNCTIONS)
        bias_fit = build_model("bias", bias, BIASES)
        if not (isinstance(fit, MassFunction) and isinstance(bias_fit, HaloBias)):
            raise InputError(
                "`mass_function` must derive from cobaya_clusters.halos.mass_functions."
                "MassFunction, and `bias` from cobaya_clusters.halos.bias.HaloBias."
            )
        chosen = fit.default_definition if mass_definition is None else mass_definition
        fits = cls(fit, bias_fit, MassDefinition.parse(chosen))
        fits.mass_function.check(fits.definition)
        fits.bias.check(fits.definition)
        return fits

    @property
    def parameters(self) -> Mapping[str, str]:
        amplitude = {"halo_bias_amplitude": "A_b"} if self.bias.nuisance else {}
        return parameters_of([self.mass_function, self.bias]) | amplitude

    @property
    def cosmological(self) -> tuple[str, ...]:
        return cosmological_of([self.mass_function, self.bias])

    def with_values(self, peaks: Peaks) -> Peaks:
        """`peaks` as the fits receive them."""
        return replace(peaks, sampled=self.sampled) if self.sampled else peaks

    def dndlnM(self, peaks: Peaks) -> Array:
        return peaks.dndlnM(self.mass_function.multiplicity(peaks))

    def linear_bias(self, peaks: Peaks) -> Array:
        bias = self.bias.bias(self.mass_function.without_baryons(peaks))
        if not self.bias.nuisance:
            return bias
        if not self.sampled["halo_bias_amplitude"] > 0:
            raise UnphysicalError("halo_bias_amplitude must be positive.")
        return bias * self.sampled["halo_bias_amplitude"]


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
        return self.fits.with_values(Peaks.of(self.cosmology, self.definition, z, mass))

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
        return self.fits.linear_bias(self.peaks(z, M))

    def sigma(self, z: ArrayLike, M: ArrayLike) -> Array:
        """The rms linear cdm+baryon density contrast in a sphere that holds this mass."""
        return self.peaks(z, M).sigma
