"""The option `mean_masses`: log10 of the measured mass of each bin."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..aliases import Array, Values
from ..cosmology.distances import Distances
from ..errors import InputError, UnphysicalError
from ..halos.definitions import MassDefinition
from ..options import build, numbers, unknown
from ..survey.sums import TINY, BinSums
from .base import Probe
from .lensing.sources import SourceSettings
from .reading import Measured, per_point

#: SACC has no standard name for the logarithm of the mean mass, nor for masses with h.
_SACC_TYPES = {"log_mass": "cluster_mean_log_mass", "mass": "cluster_log_mean_mass"}
_LOG10_MASS_LIMITS = (10, 17)
# Any other variable is the Cobaya parameter of its name.
_PARAMETER_OF = {"Omega_m": None, "h": None, "logA": "As"}


@dataclass(frozen=True)
class _Dependence:
    slope: Any
    pivot: float


@dataclass(frozen=True)
class _Weight:
    """A cluster's weight in the stack: `values` at `z`, or its pairs with `sources`."""

    z: Any = None
    values: Any = None
    sources: Any = None

    def table(self, z_max: float) -> tuple[Array, Array]:
        if self.sources is not None and self.z is self.values is None:
            option, z = "mean_masses: weight: sources", np.linspace(0, z_max, 1001)[1:]
            sources = build(option, self.sources, SourceSettings).sources()
            # Inverse variance of DeltaSigma in fixed physical annuli. Only its trend matters,
            # which hardly depends on the cosmology that the measurement assumed.
            frame = Distances.flat(0.3, 0.7)
            strength = sources.behind(z) * frame.inverse_critical(z, sources.z) ** 2
            return z, strength.sum(1) / frame.angular(z) ** 2
        z, weight = (numbers(f"mean_masses: weight: {k}", vars(self)[k]) for k in ("z", "values"))
        paired = z.ndim == 1 and z.shape == weight.shape and self.sources is None
        if not (
            paired and (np.diff(z) > 0).all() and (weight >= 0).all() and weight.sum() < np.inf
        ):
            raise InputError(
                "`mean_masses: weight` needs `sources`; or a rising list `z` and an equally long "
                "list of `values` that are not negative."
            )
        return z, weight


@dataclass(eq=False, kw_only=True)
class MeanMasses(Probe):
    """docs/data.md explains the settings."""

    units: Any = None
    average: Any = None
    definition: Any = None
    calibration: bool = False
    cosmology: Any = None
    weight: Any = None
    _dependence: list[tuple[str, float, Array]] = field(init=False, default_factory=list)
    _weight: tuple[Array, Array] | None = field(init=False, default=None)

    logarithmic = False
    value_names = ("value", "log10_mass", "log_mass", "log10M", "logM")
    largest_error = 5.0
    errors_remedy = "`errors` or `covariance`, both in dex"

    def __post_init__(self) -> None:
        if self.units not in ("Msun", "Msun/h"):
            raise InputError(
                "`mean_masses` needs `units`: Msun or Msun/h. The data are log10 of the mass in "
                "those units, which are never guessed."
            )
        if self.average not in (None, *_SACC_TYPES):
            raise unknown("`mean_masses: average`", self.average, _SACC_TYPES)
        if not isinstance(self.cosmology, Mapping | None):
            raise InputError(
                "`mean_masses: cosmology` must map variables to their slope and pivot, as in "
                "{Omega_m: {slope: -0.4, pivot: 0.3}}."
            )

    @property
    def parameters(self) -> Mapping[str, str]:
        return {"mass_calibration": r"A_\mathrm{M}"} if self.calibration else {}

    @property
    def cosmological(self) -> tuple[str, ...]:
        return tuple(filter(None, (_PARAMETER_OF.get(v, v) for v in self.cosmology or ())))

    @property
    def label(self) -> str:
        return f"log10 mass [{self.units}]"

    @property
    def column_units(self) -> Mapping[str, str]:
        return {"value": f"dex({self.units})"}

    def find_sacc_type(self, available: Sequence[str]) -> str:
        """The units and the average that the user states are believed, whatever the type's name.

        An average that is not stated is the one that the type names.
        """
        averages = sorted(_SACC_TYPES, key=lambda each: each != self.average)
        endings = ("_h", "") if self.units == "Msun/h" else ("",)
        types = {_SACC_TYPES[each] + end: each for each in averages for end in endings}
        found = self.sacc_type or min(types, key=lambda each: each not in available)
        self.average = self.average or types.get(found, averages[0])
        return found

    def prepare(self, measured: Measured) -> None:
        self.average = self.average or "mass"
        if measured.values is not None:
            low, high = _LOG10_MASS_LIMITS
            bad = (measured.values < low) | (measured.values > high)
            measured.refuse(bad, f"is not log10 of a cluster's mass ({low} to {high}).")
        for variable, each in (self.cosmology or {}).items():
            option = f"mean_masses: cosmology: {variable}"
            given = build(option, each, _Dependence)
            slopes = per_point(f"{option}: slope", given.slope, self.layout, ("slope", "value"))
            self._dependence.append((str(variable), given.pivot, self.layout.on_grid(slopes, 0)))
        if self.weight is not None:
            z, weight = build("mean_masses: weight", self.weight, _Weight).table(
                self.clusters.z_max
            )
            middles = np.add(*self.layout.axes[0].bounds()) / 2
            if (np.interp(middles, z, weight)[self.layout.used.any(1)] == 0).any():
                raise InputError(
                    "`mean_masses: weight` is zero in a redshift bin. `exclude` that bin's masses."
                )
            self._weight = z, weight / weight.max()

    def check_definition(self, modelled: MassDefinition) -> None:
        if self.definition and (own := MassDefinition.parse(self.definition)) != modelled:
            raise InputError(
                f"The mean masses are M{own}, but the halos are M{modelled}. "
                f"Give HaloMassFunction `mass_definition: {own}`."
            )

    def mean(self, sums: BinSums, values: Values) -> Array:
        mass = sums.table.peaks.mass[sums.masses] if self.average == "mass" else sums.ln_mass
        if self._weight is None:
            mean = sums.mean(mass)
        else:
            kernel = sums.kernel * np.interp(sums.grid.z, *self._weight)
            total, number = sums.total(np.array([mass, mass**0])[:, None, None], kernel)
            mean = total / np.maximum(number, TINY)
        factor = values["h"] if self.units == "Msun/h" else 1.0
        if self.calibration:
            factor *= values["mass_calibration"]
            if factor <= 0:
                raise UnphysicalError("mass_calibration must be positive.")
        log_mass = (
            np.log10(np.maximum(mean, TINY)) if self.average == "mass" else mean / math.log(10)
        )
        log_mass += math.log10(factor)
        # The measurement at this cosmology is the data plus the shift, which the model takes over.
        for variable, pivot, slopes in self._dependence:
            log_mass -= slopes * (_value_of(variable, values) - pivot)
        return log_mass


def _value_of(variable: str, values: Values) -> float:
    if variable == "Omega_m":
        return values["cosmology"].omega_m0
    return math.log(1e10 * values["As"]) if variable == "logA" else values[variable]
