"""How finding clusters changes their stacked profile."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...aliases import Array, Values
from ...errors import UnphysicalError
from ...options import number
from ...parts import Part


@dataclass(frozen=True)
class Miscentring(Part, ABC):
    """A fraction of centres is offset, on a scale that grows as a power of richness."""

    pivot_richness: float = 100.0
    richness_power: float = 0.2

    def __post_init__(self) -> None:
        number("miscentring: pivot_richness", self.pivot_richness, above=0)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {
            "miscentring_fraction": r"f_\mathrm{mis}",
            "miscentring_scale_h": r"r_\mathrm{mis}",
        }

    def offsets(self, values: Values, richness: Array) -> tuple[float, Array]:
        """The miscentred fraction, and the scale in physical Mpc/h at each richness."""
        fraction, scale = values["miscentring_fraction"], values["miscentring_scale_h"]
        if not (0 <= fraction <= 1 and scale >= 0):
            raise UnphysicalError("miscentring needs a fraction in [0, 1] and a scale of 0 or more")
        return fraction, scale * (richness / self.pivot_richness) ** self.richness_power

    @abstractmethod
    def smoothing(self, k_scale: Array) -> Array:
        """The mean of J0(k r) over offsets r, as a function of k times the scale."""


@dataclass(frozen=True)
class GammaOffsets(Miscentring):
    """Offsets r with a density proportional to r exp(-r / scale), as in DES Y1."""

    def smoothing(self, k_scale: Array) -> Array:
        base = 1 + k_scale**2
        return 1 / (base * np.sqrt(base))


@dataclass(frozen=True)
class RayleighOffsets(Miscentring):
    """Gaussian offsets, with the scale as the standard deviation along each axis."""

    def smoothing(self, k_scale: Array) -> Array:
        return np.exp(-np.minimum(k_scale**2 / 2, 100))


@dataclass(frozen=True)
class BrokenPowerLaw(Part):
    """Optical selection bias: the signal times 1 + A x^inner (1 + x^s)^((outer - inner) / s).

    x is the comoving radius over that of the break, and s the `sharpness`.
    """

    sharpness: float = 2.0

    def __post_init__(self) -> None:
        number("selection_bias: sharpness", self.sharpness, above=0, at_most=20)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {
            "lensing_bias_amplitude": r"A_\mathrm{sel}",
            "lensing_bias_radius_h": r"R_\mathrm{sel}",
            "lensing_bias_inner": r"\alpha_\mathrm{sel}",
            "lensing_bias_outer": r"\beta_\mathrm{sel}",
        }

    def factor(self, values: Values, radius_h: Array) -> Array:
        """The factor at comoving radii in Mpc/h."""
        if not values["lensing_bias_radius_h"] > 0:
            raise UnphysicalError("lensing_bias_radius_h must be positive")
        x = radius_h / values["lensing_bias_radius_h"]
        inner, outer = values["lensing_bias_inner"], values["lensing_bias_outer"]
        shape = x**inner * (1 + x**self.sharpness) ** ((outer - inner) / self.sharpness)
        return 1 + values["lensing_bias_amplitude"] * shape


MISCENTRINGS: dict[str, type[Miscentring]] = {"gamma": GammaOffsets, "rayleigh": RayleighOffsets}
SELECTION_BIASES = {"broken_power_law": BrokenPowerLaw}
