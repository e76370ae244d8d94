"""The mass function of halos that have lost some of their baryons."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import UnphysicalError
from ..options import build_model, unknown
from .concentration import duffy08
from .definitions import MassDefinition, convert_concentration, nfw_mass
from .mass_functions import FORMULAE, MassFunction, Simulated
from .peaks import Peaks

# The slope and the width of the bend in the baryon fraction, as polynomials in z.
_RELATIONS = {
    "magneticum": ((0.7008, -1.7505), (0.2,)),
    "tng300": ((0.4106, -1.4640), (0.0397, -0.04358, 0.03567)),
}
_LAST_Z, _LEAST_MASS_H = 2.0, 1e11  # the relation is held beyond these, where it diverges
_CONTRACTION = 0.373  # the share of adiabatic contraction that takes place
_STEP = 0.01  # in ln M


@dataclass(frozen=True)
class Castro24Baryons(MassFunction):
    """Castro et al. 2024 (Euclid XXXIX), with the coefficients of its code, CCToolkit.

    A halo is as abundant, and as biased, as the `gravity_only` halo that it would have been.
    Its missing share of the cosmic baryons is that of the `simulation`, times `baryon_depletion`.
    """

    gravity_only: Any = "castro23"
    simulation: str = "magneticum"

    default_definition = "vir"

    def __post_init__(self) -> None:
        if str(self.simulation).lower() not in _RELATIONS:
            raise unknown("`simulation` of castro24_baryons", self.simulation, _RELATIONS)

    @cached_property
    def _inner(self) -> MassFunction:
        return build_model("mass_function: gravity_only", self.gravity_only, FORMULAE)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {**self._inner.parameters, "baryon_depletion": r"D_\mathrm{b}"}

    @property
    def cosmological(self) -> tuple[str, ...]:
        return self._inner.cosmological

    def check(self, definition: MassDefinition) -> None:
        definition.require("The mass function castro24_baryons", ["vir"])
        self._inner.check(definition)

    def simulated(self, peaks: Peaks) -> Array:
        return self._inner.simulated(peaks) & Simulated(1e13, 1e16, _LAST_Z).holds(peaks)

    def multiplicity(self, peaks: Peaks) -> Array:
        twins, stretch = _twins(self.simulation.lower(), peaks)
        per_ln_mass = stretch * (twins.slope / peaks.slope) * (peaks.mass / twins.mass)
        return self._inner.multiplicity(twins) * per_ln_mass

    def without_baryons(self, peaks: Peaks) -> Peaks:
        return _twins(self.simulation.lower(), peaks)[0]


@lru_cache(maxsize=2)
def _twins(simulation: str, peaks: Peaks) -> tuple[Peaks, Array]:
    """The gravity-only halos, and dln of their mass / dln M."""
    mass = peaks.mass * np.exp([0, -_STEP, _STEP])[:, None, None]
    twin, lighter, heavier = gravity_only_mass(simulation, peaks, mass)
    if not (heavier > lighter).all():
        raise UnphysicalError("baryon_depletion reverses the order of the halos' masses.")
    return peaks.at(twin), np.log(heavier / lighter) / (2 * _STEP)


def gravity_only_mass(simulation: str, peaks: Peaks, mass: Array) -> Array:
    """The virial mass in Msun that halos of this one would have without gas physics."""
    cosmology, z = peaks.cosmology, np.minimum(peaks.z, _LAST_Z)
    slope, width = (np.polyval(terms, z) for terms in _RELATIONS[simulation])
    # CCToolkit's masses are in Msun/h: it gives them unchanged to Duffy's pivot of 2e12 Msun/h.
    m = np.log10(np.maximum(mass * cosmology.h, _LEAST_MASS_H) / 1e10) / 4
    missing = 1 - (1 + m ** (-1 / width)) ** (slope * width)
    cosmic = cosmology.omega_b / cosmology.omega_cb
    held = cosmic * (1 - peaks.values["baryon_depletion"] * missing)
    # The same dark matter with the cosmic share of baryons, in a sphere that has not expanded.
    ratio = (1 - held - (0.045 - 0.005 * z) * cosmic) / (1 - cosmic)
    if not ratio.min() > 0.1:
        raise UnphysicalError("baryon_depletion leaves the halos no dark matter.")
    density = ratio / (1 + _CONTRACTION * (1 / ratio - 1)) ** 3  # in units of the virial one
    virial = ratio * mass
    for _ in range(2):  # the concentration hardly depends on the mass
        c = duffy08(virial, peaks.z, cosmology.h, peaks.omega_m, peaks.definition)
        virial = ratio * mass * nfw_mass(c) / nfw_mass(convert_concentration(c, 1.0, density))
    return virial
