"""Purity and completeness for any selection."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.special import expit

from ..aliases import Array, Values
from ..errors import InputError, UnphysicalError
from ..options import numbers
from ..parts import Part, cosmological_of, parameters_of
from .base import MassRange
from .cells import Edges
from .wrapper import Wrapper

_LN_10 = math.log(10)


@dataclass(frozen=True)
class Efficiency(Part, ABC):
    """A fraction between 0 and 1 that depends on observed richness, true redshift and mass."""

    @abstractmethod
    def __call__(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array:
        """The arguments broadcast."""

    @property
    def depends_on_richness(self) -> bool:
        return True

    def mass_width(self, values: Values, z: Array) -> float:
        """The sharpest feature in ln M, as in `MassRange`."""
        return 0.03

    @property
    def redshift_knots(self) -> tuple[float, ...]:
        return ()


@dataclass(frozen=True)
class _AguenaLima(Efficiency):
    """x^n / (1 + x^n), with n and log10 of the pivot linear in 1 + z (Aguena & Lima 2018)."""

    name: ClassVar[str]
    pivot_name: ClassVar[str]

    @property
    def parameters(self) -> Mapping[str, str]:
        letter = self.name[0]
        return {
            f"{self.name}_{self.pivot_name}0": rf"a_\mathrm{{piv}}^{letter}",
            f"{self.name}_{self.pivot_name}1": rf"b_\mathrm{{piv}}^{letter}",
            f"{self.name}_n0": f"a_n^{letter}",
            f"{self.name}_n1": f"b_n^{letter}",
        }

    def _power(self, values: Values, z: Array) -> Array:
        return values[f"{self.name}_n0"] + values[f"{self.name}_n1"] * (1 + z)

    def _fraction(self, values: Values, ln_x: Array, z: Array) -> Array:
        pivot = f"{self.name}_{self.pivot_name}"
        ln_pivot = _LN_10 * (values[pivot + "0"] + values[pivot + "1"] * (1 + z))
        return expit(self._power(values, z) * (ln_x - ln_pivot))


@dataclass(frozen=True)
class AguenaLimaCompleteness(_AguenaLima):
    """x is the mass over its pivot, in Msun."""

    name, pivot_name = "completeness", "log10M"

    def __call__(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array:
        return self._fraction(values, ln_mass, z)

    @property
    def depends_on_richness(self) -> bool:
        return False

    def mass_width(self, values: Values, z: Array) -> float:
        return 1.2 / max(float(np.abs(self._power(values, z)).max()), 1)


@dataclass(frozen=True)
class AguenaLimaPurity(_AguenaLima):
    """x is the observed richness over its pivot."""

    name, pivot_name = "purity", "log10R"

    def __call__(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array:
        return self._fraction(values, np.log(richness), z)

    def mass_width(self, values: Values, z: Array) -> float:
        return math.inf


@dataclass(frozen=True, eq=False)
class TabulatedEfficiency(Efficiency):
    """`values` on any of the axes z, richness and mass (Msun), nested in that order.

    It is linear in z, ln richness and ln M, and constant beyond the table.
    """

    values: Any
    z: Any = None
    richness: Any = None
    mass: Any = None

    def __post_init__(self) -> None:
        table = numbers("values", self.values)
        place = "A `purity` or `completeness` table"
        for name in ("z", "richness", "mass"):
            if getattr(self, name) is None:
                continue
            axis = numbers(name, getattr(self, name))
            rising = axis.ndim == 1 and len(axis) > 1 and (np.diff(axis) > 0).all()
            if not (rising and np.isfinite(axis).all() and (axis[0] > 0 or name == "z")):
                raise InputError(f"{place} needs two or more rising, positive numbers in `{name}`.")
        if self.mass is not None and self.mass[0] < 1e8:
            raise InputError(f"{place} needs `mass` in Msun, not its logarithm.")
        shape = tuple(len(axis) for axis in self._axes.values())
        if not shape or table.shape != shape:
            raise InputError(
                f"{place} has `values` of shape {table.shape}, but its axes have shape {shape}. "
                "Give one or more of z, richness and mass, and nest the values in that order."
            )
        if not ((table >= 0) & (table <= 1)).all():
            raise InputError(f"{place} must hold fractions between 0 and 1.")

    @cached_property
    def _axes(self) -> dict[str, Array]:
        axes = {name: getattr(self, name) for name in ("z", "richness", "mass")}
        return {
            name: np.array(axis, dtype=float) if name == "z" else np.log(axis)
            for name, axis in axes.items()
            if axis is not None
        }

    @cached_property
    def _interpolator(self) -> RegularGridInterpolator:
        return RegularGridInterpolator(tuple(self._axes.values()), np.array(self.values, float))

    def __call__(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array:
        given = {"z": z, "richness": np.log(richness), "mass": ln_mass}
        point = [np.clip(given[name], axis[0], axis[-1]) for name, axis in self._axes.items()]
        return self._interpolator(np.stack(np.broadcast_arrays(*point), axis=-1))

    @property
    def depends_on_richness(self) -> bool:
        return self.richness is not None

    def mass_width(self, values: Values, z: Array) -> float:
        if self.mass is None:
            return math.inf
        return min(0.03, float(np.diff(self._axes["mass"]).min()) / 20)  # kinks converge slowly

    @property
    def redshift_knots(self) -> tuple[float, ...]:
        return tuple(self._axes.get("z", ()))


COMPLETENESS = {"aguena_lima18": AguenaLimaCompleteness, "table": TabulatedEfficiency}
PURITY = {"aguena_lima18": AguenaLimaPurity, "table": TabulatedEfficiency}


@dataclass(frozen=True)
class Imperfect(Wrapper):
    """Multiplies a selection by completeness / purity, on top of any that it has itself."""

    detected: Efficiency | None
    real: Efficiency | None

    @cached_property
    def _fractions(self) -> list[Efficiency]:
        return [fraction for fraction in (self.detected, self.real) if fraction is not None]

    @property
    def parameters(self) -> Mapping[str, str]:
        return parameters_of([self.inner, *self._fractions])

    @property
    def cosmological(self) -> tuple[str, ...]:
        return cosmological_of([self.inner, *self._fractions])

    @cached_property
    def redshift_knots(self) -> tuple[float, ...]:
        own = (knot for fraction in self._fractions for knot in fraction.redshift_knots)
        return tuple(sorted({*self.inner.redshift_knots, *own}))

    def check_bins(self, edges: Edges, z_min: float, z_max: float) -> None:
        super().check_bins(edges, z_min, z_max)
        if isinstance(self.real, TabulatedEfficiency):
            z = np.clip([z_min, *self.real.redshift_knots, z_max], z_min, z_max)
            richness = self.split(edges).centres
            purity = self.real({}, richness[:, None, None], z[:, None], np.log([1e13, 1e16]))
            if not purity.all():
                raise InputError(
                    "The `purity` table is zero inside the bins, which would hold only false "
                    "detections. Cut the bins, or correct the table."
                )

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        needed = self.inner.mass_range(values, edges, z)
        sharpness = sum(fraction.mass_width(values, z) ** -2 for fraction in self._fractions)
        return needed._replace(width=(needed.width**-2 + sharpness) ** -0.5)

    def probability(self, values: Values, edges: Edges, z: Array, ln_mass: Array) -> Array:
        by_cell = any(fraction.depends_on_richness for fraction in self._fractions)
        cells = self.split(edges)
        richness = cells.centres if by_cell else np.array(edges[:-1])
        point = values, richness[:, None, None], z[:, None], ln_mass
        probability = self.inner.probability(values, cells.edges if by_cell else edges, z, ln_mass)
        if self.detected is not None:
            probability = probability * self.detected(*point)
        if self.real is not None:
            purity = self.real(*point)
            if not purity.min() > 1e-30:
                raise UnphysicalError("The purity is zero inside the survey's bins.")
            probability = probability / purity
        return cells.merge(probability) if by_cell else probability

    def purity(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array | float:
        own = 1.0 if self.real is None else self.real(values, richness, z, ln_mass)
        return own * self.inner.purity(values, richness, z, ln_mass)

    def draw_with_blends(
        self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        richness, blended = self.inner.draw_with_blends(values, z, ln_mass, rng)
        if self.detected is not None:
            seen = np.flatnonzero(richness > 0)
            chance = self.detected(values, richness[seen], z[seen], ln_mass[seen])
            richness[seen[rng.random(len(seen)) >= chance]] = np.nan
        return richness, blended
