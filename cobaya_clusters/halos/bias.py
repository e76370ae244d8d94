"""The linear bias of halos with respect to cdm+baryons."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from ..aliases import Array
from ..parts import Part
from .definitions import MassDefinition
from .mass_functions import (
    Castro23,
    Despali16,
    ShethTormenSettings,
    check_tinker,
    tinker10_bias,
)
from .peaks import DELTA_C, Peaks, collapse_threshold


@dataclass(frozen=True)
class HaloBias(Part, ABC):
    """A fit to simulations. Fields are its settings in the YAML.

    The values of its `parameters`, and of its `cosmological` ones, are in `peaks.values`.
    """

    #: Whether the parameter `halo_bias_amplitude` multiplies it.
    nuisance: bool = field(default=False, kw_only=True)

    @abstractmethod
    def bias(self, peaks: Peaks) -> Array:
        """b, of shape (z, mass)."""

    def check(self, definition: MassDefinition) -> None:
        """Raise InputError unless the fit holds for these masses; by default, any will do."""


@dataclass(frozen=True)
class Tinker10Bias(HaloBias):
    """Tinker et al. 2010, Eq. 6 with Table 2."""

    def check(self, definition: MassDefinition) -> None:
        check_tinker("The halo bias tinker10", definition)

    def bias(self, peaks: Peaks) -> Array:
        return tinker10_bias(1.686 / peaks.sigma, peaks.delta_mean)


def _peak_background_split(
    sigma: Array, a: Array | float, p: Array | float, delta_c: Array | float
) -> Array:
    a_nu2 = a * (delta_c / sigma) ** 2
    return 1 + (a_nu2 - 1 + 2 * p / (1 + a_nu2**p)) / delta_c


@dataclass(frozen=True)
class ShethTormen99Bias(ShethTormenSettings, HaloBias):
    """Sheth & Tormen 1999, Eq. 12."""

    def bias(self, peaks: Peaks) -> Array:
        return _peak_background_split(peaks.sigma, self.a, self.p, self.delta_c)


@dataclass(frozen=True)
class ShethMoTormen01Bias(HaloBias):
    """Sheth, Mo & Tormen 2001, Eq. 8: ellipsoidal collapse."""

    def check(self, definition: MassDefinition) -> None:
        definition.require("The halo bias sheth_mo_tormen01", ["vir", "fof", "180m", "200m"])

    def bias(self, peaks: Peaks) -> Array:
        a, b, c = 0.707, 0.5, 0.6
        a_nu2 = a * (DELTA_C / peaks.sigma) ** 2
        power = a_nu2**c
        barrier = power / (power + b * (1 - c) * (1 - c / 2)) / math.sqrt(a)
        return 1 + (a_nu2 * (1 + b / power) - barrier) / DELTA_C


@dataclass(frozen=True)
class Despali16Bias(HaloBias):
    """The peak-background split of the mass function of Despali et al. 2016."""

    def check(self, definition: MassDefinition) -> None:
        Despali16().check(definition)

    def bias(self, peaks: Peaks) -> Array:
        _, a, p = Despali16().coefficients(peaks)
        return _peak_background_split(peaks.sigma, a, p, collapse_threshold(peaks.omega_m))


@dataclass(frozen=True)
class Castro24Bias(HaloBias):
    """Castro et al. 2024 (Euclid): the peak-background split of castro23, corrected."""

    def check(self, definition: MassDefinition) -> None:
        definition.require("The halo bias castro24", ["vir"])

    def bias(self, peaks: Peaks) -> Array:
        cosmology, z, omega = peaks.cosmology, peaks.z[:, 0], peaks.omega_cb
        # The fit depends on the slope as well as on sigma, and both change along the mass axis.
        step = 0.01
        lighter, heavier = (
            Castro23().ln_multiplicity(*cosmology.sigma_and_slope(z, peaks.mass * factor), omega)
            for factor in np.exp([-step, step])
        )
        split = 1 + (heavier - lighter) / (2 * step * peaks.slope) / collapse_threshold(omega)

        mass8 = 4 * math.pi / 3 * cosmology.rho_cb * (8 / cosmology.h) ** 3
        sigma8 = cosmology.sigma_and_slope(np.zeros(1), np.array([mass8]))[0].item()
        s8, radial_slope = sigma8 * math.sqrt(cosmology.omega_cb / 0.3), 3 * peaks.slope
        shape = 1 + 0.256 * radial_slope + 0.173 * radial_slope**2
        return split * 1.150 * (1 + 0.0929 * omega) * shape * (1 - 0.0372 * s8)


BIASES: dict[str, type[HaloBias]] = {
    "castro24": Castro24Bias,
    "despali16": Despali16Bias,
    "sheth_mo_tormen01": ShethMoTormen01Bias,
    "sheth_tormen99": ShethTormen99Bias,
    "tinker10": Tinker10Bias,
}
