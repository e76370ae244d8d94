"""The scaling relations of Bocquet et al. 2019 (arXiv:1812.01679), whose masses are in Msun/h."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..aliases import Array, Values
from ..cosmology.distances import Distances
from ..cosmology.linear import CRITICAL_DENSITY_OVER_H2, LinearCosmology
from ..errors import UnphysicalError
from ..halos.abundance import Halos
from ..halos.concentration import Simulated
from ..halos.definitions import MassDefinition, convert_concentration, nfw_mass
from ..probes.follow_up.relations import Columns, Relation
from ..probes.follow_up.shear import Shear
from ..selection.signal_to_noise import SignalToNoise

#: The cosmology in which the X-ray data were reduced.
_X_RAY_DISTANCES = Distances.flat(0.272, 0.702)


def _ln(values: Values, name: str) -> float:
    if not values[name] > 0:
        raise UnphysicalError(f"{name} must be positive.")
    return math.log(values[name])


@dataclass(frozen=True, eq=False)
class SPTSelection(SignalToNoise):
    """zeta = gamma Asz (M / 3e14)^Bsz (E / E(0.6))^Csz, with the scatter Dsz."""

    @property
    def parameters(self) -> Mapping[str, str]:
        return {f"{name}sz": rf"{name}_\mathrm{{SZ}}" for name in "ABCD"}

    def line(self, values: Values, z: Array) -> tuple[Array, float]:
        hubble, slope = values["cosmology"].hubble, values["Bsz"]
        at_pivot_z = _ln(values, "Asz") + slope * math.log(values["h"] / 3e14)
        return at_pivot_z + values["Csz"] * np.log(hubble(z) / hubble(0.6)), slope

    def scatter(self, values: Values) -> float:
        return values["Dsz"]


@dataclass(frozen=True)
class XRay(Relation):
    """Y_X in 1e14 Msun keV, as it is measured inside the catalogue's `r500` (kpc)."""

    @property
    def parameters(self) -> Mapping[str, str]:
        labels = {f"{name}x": rf"{name}_\mathrm{{X}}" for name in "ABCD"}
        return {**labels, "dlnMg_dlnr": r"\mathrm{d}\ln M_\mathrm{g}/\mathrm{d}\ln r"}

    @property
    def columns(self) -> tuple[str, ...]:
        return ("r500",)

    def mean(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> Array:
        if not values["Bx"] > 0:
            raise UnphysicalError("Bx must be positive.")
        h, (hubble, _, transverse) = values["h"], values["cosmology"].background(z)
        assumed = _X_RAY_DISTANCES.angular(z.ravel()).reshape(z.shape)
        ln_stretch = np.log(assumed * (1 + z) / transverse)
        ln_pivot = _ln(values, "Ax") + math.log(1e14 * 0.7**1.5 / h)
        ln_pivot += values["Cx"] * np.log(hubble / (100 * h))
        density = 500 * CRITICAL_DENSITY_OVER_H2 * (hubble / 100) ** 2 / 1e9  # Msun / kpc^3
        ln_radius = (ln_mass - np.log(4 / 3 * np.pi * density)) / 3 + ln_stretch
        aperture = values["dlnMg_dlnr"] * (np.log(columns["r500"]) - ln_radius)
        distance = math.log(3) + 2.5 * (ln_stretch - math.log(h / 0.7))
        return (ln_mass - ln_pivot) / values["Bx"] + aperture + distance

    def scatter(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> float:
        return values["Dx"]


@dataclass(frozen=True)
class LensingMass(Relation):
    """M_WL in 1e14 Msun, as calibrated for Megacam. The parameters are unit normal."""

    @property
    def parameters(self) -> Mapping[str, str]:
        return {
            "WLbias": r"\delta_\mathrm{WL,bias}",
            "MegacamBias": r"\delta_\mathrm{Megacam}",
            "WLscatter": r"\delta_\mathrm{WL,scatter}",
        }

    def mean(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> Array:
        bias = 0.938 + 0.0437 * values["WLbias"] + 0.0353 * values["MegacamBias"]
        if not bias > 0:
            raise UnphysicalError("WLbias and MegacamBias make the lensing mass negative.")
        return ln_mass + math.log(bias / 1e14)

    def scatter(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> float:
        return 0.214 + 0.04 * values["WLscatter"]


@dataclass(frozen=True)
class DiemerKravtsov15(Simulated):
    """The median concentration of Diemer & Kravtsov 2015 (Eq. 9, 10 and 12)."""

    def fitted(
        self, cosmology: LinearCosmology, definition: MassDefinition, z: Array, mass: Array
    ) -> Array:
        mass_200c = np.geomspace(1e11, 1e17, 60)
        k = 0.69 * 2 * np.pi / np.cbrt(mass_200c / (4 / 3 * np.pi * cosmology.rho_cb))
        # The slope over an e-fold, in which the acoustic wiggles cancel.
        above, below = (cosmology.power(k * math.exp(side), 0)[0] for side in (0.5, -0.5))
        slope = np.log(above / below)
        height = 1.686 / cosmology.sigma_and_slope(z, mass_200c)[0] / (6.82 + 1.42 * slope)
        native = (6.58 + 1.37 * slope) * (height**-1.12 + height**1.69) / 2
        omega_m = cosmology.omega_m(z)[:, None]
        own = convert_concentration(native, 200 / omega_m, definition.delta_mean(omega_m))
        ln_own = np.log(mass_200c * nfw_mass(own) / nfw_mass(native))
        return np.array([np.interp(np.log(mass), *row) for row in zip(ln_own, own, strict=True)])


#: The catalogue's columns for a profile: arcmin, reduced shear, its error, and sources by redshift.
ANGLES, SHEAR, ERRORS, SOURCES = (
    tuple(f"{stem}_{number + 1}" for number in range(count))
    for stem, count in [("angle", 8), ("shear", 8), ("shear_error", 8), ("sources", 200)]
)
_SOURCE_Z = tuple(0.025 * (index + 0.5) for index in range(len(SOURCES)))


@lru_cache(maxsize=4)
def _kept_with(halos: Halos) -> dict[Any, Array]:
    return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Megacam(Shear):
    """Eight annuli for each cluster. Structure along the line of sight adds noise to M_WL."""

    shear_columns: Any = SHEAR
    errors: Any = ERRORS
    angles: Any = ANGLES
    source_z: Any = _SOURCE_Z
    source_weights: Any = SOURCES
    concentration: Any = f"{__name__}.DiemerKravtsov15"

    @property
    def parameters(self) -> Mapping[str, str]:
        return {**super().parameters, "MegacamScatterLSS": r"\delta_\mathrm{LSS}"}

    @property
    def ln_range(self) -> tuple[float, float]:
        return math.log(1e13 / self.mass_unit), math.log(1e16 / self.mass_unit)

    def _mass_noise(self, values: Values) -> float:
        if not (noise := 6.3e13 + 7e12 * values["MegacamScatterLSS"]) > 0:
            raise UnphysicalError("MegacamScatterLSS makes the noise negative.")
        return noise / (values["h"] * self.mass_unit)

    def ln_likelihood(
        self, values: Values, halos: Halos, z: Array, columns: Columns, ln_observable: Array
    ) -> Array:
        # The profiles are dear, and do not change with the noise.
        kept, mass = _kept_with(halos), np.exp(ln_observable)
        key = self, len(mass), z.tobytes(), columns[self.shear_columns[0]].tobytes()
        if key not in kept or super().parameters:
            kept[key] = np.exp(super().ln_likelihood(values, halos, z, columns, ln_observable))
        # The floor keeps clear of subnormal numbers, which are slow.
        chi2 = np.minimum(((mass[:, None] - mass) / self._mass_noise(values)) ** 2, 200)
        noise = np.exp(-chi2 / 2) * mass[:, None]
        return np.log(kept[key] @ (noise / noise.sum(0)))

    def draw(
        self,
        values: Values,
        halos: Halos,
        z: Array,
        columns: Columns,
        observable: Array,
        rng: np.random.Generator,
    ) -> Columns:
        seen = rng.normal(observable, self._mass_noise(values))
        return super().draw(values, halos, z, columns, seen, rng)
