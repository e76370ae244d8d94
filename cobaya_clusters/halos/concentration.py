"""NFW concentrations, for any spherical mass definition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array, Values
from ..cosmology.linear import LinearCosmology
from ..errors import UnphysicalError
from ..options import number, unknown
from ..parts import Part
from .definitions import MassDefinition, convert_concentration, convert_mass, nfw_mass
from .peaks import DELTA_C

_200C = MassDefinition("c", 200)
# Duffy et al. 2008, Table 1 (all halos, z = 0-2): A, B and C of A (M / pivot)^B (1 + z)^C.
_DUFFY = {
    "200c": (5.71, -0.084, -0.47),
    "vir": (7.85, -0.081, -0.71),
    "200m": (10.14, -0.081, -1.01),
}
# Diemer & Joyce 2019: kappa, a0, a1, b0, b1 and c_alpha, as in colossus.
_DIEMER_JOYCE = {
    "median": (0.41, 2.45, 1.82, 3.20, 2.30, 0.21),
    "mean": (0.42, 2.37, 1.74, 3.39, 1.82, 0.20),
}


def _from_200c(
    fit: Callable[[Array], Array], mass: Array, definition: MassDefinition, omega_m_z: ArrayLike
) -> Array:
    """The concentration at `mass` in `definition`, given c200c as a function of M200c."""
    concentration = fit(mass)
    if definition == _200C:
        return concentration
    native, wanted = _200C.delta_mean(omega_m_z), definition.delta_mean(omega_m_z)
    # c depends so weakly on mass that each pass gains more than a digit.
    for _ in range(3):
        concentration = fit(mass / convert_mass(1.0, concentration, native, wanted))
    return convert_concentration(concentration, native, wanted)


def duffy08(
    mass: ArrayLike, z: ArrayLike, h: float, omega_m_z: ArrayLike, definition: MassDefinition
) -> Array:
    """The concentration of Duffy et al. 2008 at `mass` in Msun. The arrays broadcast."""
    amplitude, mass_slope, z_slope = _DUFFY.get(str(definition), _DUFFY["200c"])

    def fit(mass: Array) -> Array:
        return amplitude * (mass * (h / 2e12)) ** mass_slope * np.add(1, z) ** z_slope

    if str(definition) in _DUFFY:
        return fit(np.asarray(mass))
    return _from_200c(fit, np.asarray(mass), definition, omega_m_z)


def convert_definition(
    mass: ArrayLike,
    z: ArrayLike,
    h: float,
    omega_m_z: ArrayLike,
    source: MassDefinition,
    target: MassDefinition,
) -> Array:
    """Masses in Msun, from one definition to another, for NFW halos of Duffy's concentration."""
    concentration = duffy08(mass, z, h, omega_m_z, source)
    return convert_mass(
        mass, concentration, source.delta_mean(omega_m_z), target.delta_mean(omega_m_z)
    )


@dataclass(frozen=True)
class Concentration(Part, ABC):
    """A concentration-mass relation: what simulations say, times what is sampled."""

    @abstractmethod
    def fitted(
        self, cosmology: LinearCosmology, definition: MassDefinition, z: Array, mass: Array
    ) -> Array:
        """The factor that depends on cosmology alone, (z, mass)."""

    def sampled(self, values: Values, z: Array, mass: Array) -> Array | float:
        """The factor that depends on this model's parameters."""
        return 1.0


def _positive(values: Values, name: str) -> float:
    if not values[name] > 0:
        raise UnphysicalError(f"{name} must be positive")
    return values[name]


@dataclass(frozen=True)
class Free(Concentration):
    """One concentration for all halos."""

    @property
    def parameters(self) -> Mapping[str, str]:
        return {"lensing_c": "c"}

    def fitted(
        self, cosmology: LinearCosmology, definition: MassDefinition, z: Array, mass: Array
    ) -> Array:
        return np.ones((len(z), len(mass)))

    def sampled(self, values: Values, z: Array, mass: Array) -> Array | float:
        return _positive(values, "lensing_c")


@dataclass(frozen=True)
class PowerLaw(Free):
    """A free concentration at the pivot (Msun), with free powers of mass and of 1 + z."""

    pivot_mass: float = 3e14
    pivot_z: float = 0.35

    def __post_init__(self) -> None:
        number("concentration: pivot_mass", self.pivot_mass, above=1e10, at_most=1e17)
        number("concentration: pivot_z", self.pivot_z, above=-1)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {**super().parameters, "lensing_c_mass": "c_M", "lensing_c_z": "c_z"}

    def sampled(self, values: Values, z: Array, mass: Array) -> Array | float:
        evolution = ((1 + z[:, None]) / (1 + self.pivot_z)) ** values["lensing_c_z"]
        trend = (mass / self.pivot_mass) ** values["lensing_c_mass"]
        return super().sampled(values, z, mass) * evolution * trend


@dataclass(frozen=True)
class Simulated(Concentration):
    """A fit to simulations, which `nuisance` lets a free factor rescale."""

    nuisance: bool = False

    @property
    def parameters(self) -> Mapping[str, str]:
        return {"lensing_c_ratio": r"c/c_\mathrm{sim}"} if self.nuisance else {}

    def sampled(self, values: Values, z: Array, mass: Array) -> Array | float:
        return _positive(values, "lensing_c_ratio") if self.nuisance else 1.0


@dataclass(frozen=True)
class Duffy08(Simulated):
    """Duffy et al. 2008."""

    def fitted(
        self, cosmology: LinearCosmology, definition: MassDefinition, z: Array, mass: Array
    ) -> Array:
        omega_m_z = cosmology.omega_m(z)[:, None]
        return duffy08(mass, z[:, None], cosmology.h, omega_m_z, definition)


@dataclass(frozen=True)
class DiemerJoyce19(Simulated):
    """Diemer & Joyce 2019: from the peak height and the slopes of the spectrum and of growth."""

    statistic: str = "median"

    def __post_init__(self) -> None:
        if str(self.statistic) not in _DIEMER_JOYCE:
            raise unknown("`statistic` of diemer_joyce19", self.statistic, _DIEMER_JOYCE)

    def fitted(
        self, cosmology: LinearCosmology, definition: MassDefinition, z: Array, mass: Array
    ) -> Array:
        ln_table = np.linspace(np.log(3e9), np.log(3e17), 120)
        table = self._at_200c(cosmology, z, np.exp(ln_table))

        def fit(mass: Array) -> Array:
            ln_mass = np.broadcast_to(np.log(mass), (len(z), mass.shape[-1]))
            return np.array([np.interp(ln_mass[i], ln_table, table[i]) for i in range(len(z))])

        return _from_200c(fit, mass, definition, cosmology.omega_m(z)[:, None])

    def _at_200c(self, cosmology: LinearCosmology, z: Array, mass: Array) -> Array:
        kappa, a0, a1, b0, b1, c_alpha = _DIEMER_JOYCE[self.statistic]
        n_plus_3 = -6 * cosmology.sigma_and_slope(z, mass * kappa**3)[1]
        later, earlier = np.maximum(z - 1e-3, 0), np.minimum(z + 1e-3, cosmology.z_max)
        growth = cosmology.growth
        rate = np.log(growth(later) / growth(earlier)) / np.log((1 + earlier) / (1 + later))
        nu = DELTA_C / cosmology.sigma_and_slope(z, mass)[0]
        target = a0 * (1 + a1 * n_plus_3) / nu * (1 + nu**2 / (b0 * (1 + b1 * n_plus_3)))
        # Solve c / nfw_mass(c)^power = target. The logarithm of the left side is convex in ln c,
        # so Newton's method, started above, finds the upper of the two roots.
        power, c = (2 + n_plus_3) / 6, 3 * target
        for _ in range(6):
            enclosed = nfw_mass(c)
            slope = 1 - power * (c / (1 + c)) ** 2 / enclosed
            c = c * (target * enclosed**power / c) ** (1 / slope)
        return c * (1 - c_alpha * (1 - rate[:, None]))


CONCENTRATIONS: dict[str, type[Concentration]] = {
    "diemer_joyce19": DiemerJoyce19,
    "duffy08": Duffy08,
    "free": Free,
    "power_law": PowerLaw,
}
