"""The mass proxy of Erickson, Cunha & Evrard 2011, Eq. 1-4."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..aliases import Array, Values
from ..errors import UnphysicalError
from ..options import number
from .lognormal import NormalLnRichness

THRESHOLD_MASS_H = 10**13.7  # Msun/h


@dataclass(frozen=True)
class MassProxy(NormalLnRichness):
    """The "richness" is M_obs / M_th."""

    threshold_mass_h: float = THRESHOLD_MASS_H

    def __post_init__(self) -> None:
        number("selection: threshold_mass_h (in Msun/h)", self.threshold_mass_h, above=1e8)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {
            "proxy_B0": r"B_0^\mathrm{proxy}",
            "proxy_B1": r"B_1^\mathrm{proxy}",
            "proxy_var0": r"\sigma_0^2",
            "proxy_s1": "s_1",
            "proxy_s2": "s_2",
            "proxy_s3": "s_3",
        }

    def ln_threshold(self, values: Values) -> float:
        return math.log(self.threshold_mass_h / values["h"])

    def slope(self, values: Values) -> float:
        return 1.0

    def intercept(self, values: Values, ln_1pz: Array | float) -> Array | float:
        return values["proxy_B1"] * ln_1pz + (values["proxy_B0"] - self.ln_threshold(values))

    @staticmethod
    def variance(values: Values, z: Array) -> Array:
        """Eq. 4."""
        cubic = values["proxy_s1"] + z * (values["proxy_s2"] + z * values["proxy_s3"])
        return values["proxy_var0"] + z * cubic

    def scatter(self, values: Values, z: Array, ln_mass: Array, mean: Array) -> Array:
        return np.sqrt(np.maximum(self.variance(values, z), 0))

    def scatter_limits(
        self, values: Values, z: Array, low: float, high: float
    ) -> tuple[float, float]:
        variance = self.variance(values, z)
        if not variance.min() > 0:
            raise UnphysicalError("proxy_var0, proxy_s1, proxy_s2 and proxy_s3 give no variance.")
        return math.sqrt(variance.min()), math.sqrt(variance.max())
