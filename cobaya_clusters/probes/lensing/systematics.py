"""How errors in the clusters' centres change their stacked profile."""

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


MISCENTRINGS: dict[str, type[Miscentring]] = {"gamma": GammaOffsets, "rayleigh": RayleighOffsets}
