"""A cluster's own shear profile in place of a mass. Its observable is the lensing mass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...aliases import Array, Values
from ...data.catalog import Catalog
from ...errors import InputError
from ...halos.abundance import Halos
from ...halos.concentration import CONCENTRATIONS, Concentration
from ...halos.definitions import MassDefinition, nfw_mass
from ...options import build_model, number
from .factors import LN_ROOT_2PI
from .measurements import Campaign, Tabulated, check_column
from .relations import Columns

_ARCMIN = math.pi / 10800
_MAX_SOURCE_Z = 10.0
_LEAST_TRANSMISSION = 0.05  # of 1 - kappa: no weak shear is measured where it is smaller
_LN_MASSES = math.log(1e11), math.log(3e16)
_BLOCK = 64  # clusters, whose profiles at all masses stay in the processor's cache


def _projected_nfw(x: Array) -> tuple[Array, Array]:
    """Sigma and its mean inside x = R / r_s, over 2 rho_s r_s (Wright & Brainerd 2000)."""
    x = np.where(np.abs(x - 1) < 1e-6, 1 + 1e-6, x)
    excess = x * x - 1
    root = np.sqrt(np.abs(excess))
    shape = np.where(x > 1, np.arctan(root), np.log((1 + root) / x)) / root
    return (1 - shape) / excess, 2 * (np.log(x / 2) + shape) / (x * x)


def reduced_shear(
    halos: Halos,
    concentration: Array,
    z: Array,
    ln_mass: Array,
    angles: Array,
    source_z: Array,
    source_weights: Array,
) -> Array:
    """The mean tangential reduced shear of NFW halos, (clusters, mass, angles).

    `ln_mass` is ln(M / Msun) and broadcasts with `concentration` to (clusters, mass). `angles` are
    (clusters, angles) in arcmin, and the sources (clusters, planes). The spread of their distances
    enters to first order in the convergence (Seitz & Schneider 1997).
    """
    cosmology = halos.cosmology
    inverse_critical = 1e-12 * cosmology.distances.inverse_critical(z, source_z)  # Mpc^2 / Msun
    mean, square = (np.average(inverse_critical**n, 1, source_weights) for n in (1, 2))
    spread = (square / np.maximum(mean * mean, 1e-300) - 1)[:, None, None]

    density = halos.definition.delta_mean(cosmology.omega_m(z)) * cosmology.rho_m * (1 + z) ** 3
    mass = np.exp(ln_mass)
    scale_radius = np.cbrt(mass / (4 * np.pi / 3 * density[:, None])) / concentration
    strength = mean[:, None] * mass / (2 * np.pi * scale_radius**2 * nfw_mass(concentration))
    radius = angles * (_ARCMIN * cosmology.distances.angular(z)[:, None])
    local, inside = _projected_nfw(radius[:, None] / scale_radius[..., None])
    kappa, gamma = strength[..., None] * local, strength[..., None] * (inside - local)
    return gamma / np.maximum(1 - kappa, _LEAST_TRANSMISSION) * (1 + kappa * spread)


@dataclass(frozen=True, eq=False, kw_only=True)
class Shear(Tabulated):
    """The tangential reduced shear at several angles, with independent normal errors.

    An entry of the lists below is a number that holds for all clusters, or the name of a column.
    """

    shear_columns: Any  #: one for each angle; an empty cell is not used
    errors: Any
    angles: Any  #: arcmin
    source_z: Any
    source_weights: Any = None  #: equal by default
    concentration: Any = "diemer_joyce19"
    mass_unit: float = 1e14  #: O is the lensing mass in this many Msun

    def __post_init__(self) -> None:
        place = f"follow_up: {self.name}"
        number(f"{place}: mass_unit", self.mass_unit, above=0)
        for column in self._lists["shear_columns"]:
            check_column(f"{place}: shear_columns", column)
        for key, partner in self._PARTNERS.items():
            entries = self._lists[key]
            if not entries or len(entries) != len(self._lists[partner]):
                raise InputError(f"`{place}: {key}` needs one entry for each of `{partner}`.")
            for entry in entries:
                if not isinstance(entry, str):
                    number(f"{place}: {key}", entry, above=0, at_most=self._LARGEST[key])

    _PARTNERS = {
        "errors": "shear_columns",
        "angles": "shear_columns",
        "source_z": "source_z",
        "source_weights": "source_z",
    }
    _LARGEST = {"errors": 10, "angles": 600, "source_z": _MAX_SOURCE_Z, "source_weights": 1e100}

    @cached_property
    def _lists(self) -> dict[str, list[Any]]:
        given = {key: getattr(self, key) for key in ("shear_columns", *self._PARTNERS)}
        lists = {key: list(x) if np.ndim(x) else [x] for key, x in given.items()}
        if self.source_weights is None:
            lists["source_weights"] = [1.0] * len(lists["source_z"])
        return lists

    @cached_property
    def _concentration(self) -> Concentration:
        option = f"follow_up: {self.name}: concentration"
        return build_model(option, self.concentration, CONCENTRATIONS)

    @property
    def parameters(self) -> Mapping[str, str]:
        return self._concentration.parameters

    @property
    def cosmological(self) -> tuple[str, ...]:
        return self._concentration.cosmological

    @property
    def columns(self) -> Sequence[str | int]:
        named = (x for key in self._PARTNERS for x in self._lists[key] if isinstance(x, str))
        return tuple(dict.fromkeys([*self._lists["shear_columns"], *named]))

    @property
    def needs(self) -> dict[str, Any]:
        planes = self._lists["source_z"]
        return {"distances_to": max(_MAX_SOURCE_Z if isinstance(z, str) else z for z in planes)}

    @property
    def ln_range(self) -> tuple[float, float]:
        return _LN_MASSES[0] - math.log(self.mass_unit), _LN_MASSES[1] - math.log(self.mass_unit)

    def _table(self, key: str, columns: Columns) -> Array:
        """(clusters, entries)"""
        size = len(columns[self._lists["shear_columns"][0]])
        in_column = key == "shear_columns"
        return np.column_stack(
            [
                columns[entry] if in_column or isinstance(entry, str) else np.full(size, entry)
                for entry in self._lists[key]
            ]
        )

    def measured(self, columns: Columns) -> Array:
        return np.isfinite(self._table("shear_columns", columns)).sum(1) > 0

    def check_definition(self, modelled: MassDefinition) -> None:
        modelled.delta_mean(0.3)

    def check(self, catalog: Catalog, confirmed: bool) -> None:
        shear, errors = (self._table(key, catalog.columns) for key in ("shear_columns", "errors"))
        for column, value, error in zip(
            self._lists["shear_columns"], shear.T, errors.T, strict=True
        ):
            problem = "That is no reduced shear. Leave the cell empty where there is none."
            self.refuse(catalog, np.abs(value) > 1 + 10 * error, column, problem)
        measured, weights = (
            self.measured(catalog.columns),
            self._table("source_weights", catalog.columns),
        )
        needed = {"errors": ~np.isnan(shear), "angles": ~np.isnan(shear)}
        needed["source_weights"] = measured[:, None] & (weights != 0)
        needed["source_weights"] |= (measured & ~weights.any(1))[:, None]
        needed["source_z"] = needed["source_weights"]
        for key, used in needed.items():
            table, largest = self._table(key, catalog.columns), self._LARGEST[key]
            bad = used & ~((table > 0) & (table <= largest))
            for entry, rows in zip(self._lists[key], bad.T, strict=True):
                if isinstance(entry, str):
                    self.refuse(
                        catalog, rows, entry, f"`{key}` lie above 0, and up to {largest:g}."
                    )
        behind = (self._table("source_z", catalog.columns) > catalog.z[:, None]) & (weights > 0)
        problem = "No source lies behind that cluster. Raise `source_z`, or empty its profile."
        self.refuse(catalog, measured & ~behind.any(1), self._lists["shear_columns"][0], problem)

    def _model(
        self, values: Values, halos: Halos, z: Array, columns: Columns, ln_mass: Array
    ) -> Array:
        """The profiles for a lattice of masses, or for (clusters, 1) masses of their own."""
        own = ln_mass.ndim == 2
        lattice = np.linspace(*_LN_MASSES, 250) if own else ln_mass
        mass, model = np.exp(lattice), self._concentration
        concentration = model.fitted(halos.cosmology, halos.definition, z, mass)
        concentration = concentration * model.sampled(values, z, mass)
        if own:
            pairs = zip(ln_mass, concentration, strict=True)
            concentration = np.array([np.interp(x, lattice, row) for x, row in pairs])
        angles, source_z, weights = (
            self._table(key, columns) for key in ("angles", "source_z", "source_weights")
        )
        angles, source_z = np.where(angles > 0, angles, 1), np.where(weights > 0, source_z, 1)
        return reduced_shear(halos, concentration, z, ln_mass, angles, source_z, weights)

    def ln_likelihood(
        self, values: Values, halos: Halos, z: Array, columns: Columns, ln_observable: Array
    ) -> Array:
        shear, errors = (self._table(key, columns) for key in ("shear_columns", "errors"))
        used = ~np.isnan(shear)
        shear, errors = np.where(used, shear, 0), np.where(used, errors, 1)
        chi2, ln_mass = [], ln_observable + math.log(self.mass_unit)
        for start in range(0, len(z), _BLOCK):
            rows = slice(start, start + _BLOCK)
            block = {name: columns[name][rows] for name in self.columns}
            residual = self._model(values, halos, z[rows], block, ln_mass) - shear[rows, None]
            chi2.append(np.vecdot(residual**2, (used / errors**2)[rows, None]))
        return -0.5 * np.concatenate(chi2) - np.vecdot(np.log(errors) + LN_ROOT_2PI, used)[:, None]

    def planned(self, campaign: Campaign, size: int, rng: np.random.Generator) -> Columns:
        columns = {name: np.zeros(size) for name in self._lists["shear_columns"]}
        if named := [entry for entry in self._lists["errors"] if isinstance(entry, str)]:
            columns |= dict.fromkeys(named, campaign.errors(self.name, size, rng))
        return (
            columns if set(columns) == set(self.columns) else super().planned(campaign, size, rng)
        )

    def draw(
        self,
        values: Values,
        halos: Halos,
        z: Array,
        columns: Columns,
        observable: Array,
        rng: np.random.Generator,
    ) -> Columns:
        mass = np.clip(observable * self.mass_unit, *np.exp(_LN_MASSES))
        shear = self._model(values, halos, z, columns, np.log(mass)[:, None])[:, 0]
        shear += self._table("errors", columns) * rng.standard_normal(shear.shape)
        shear[np.isnan(self._table("shear_columns", columns))] = np.nan
        return dict(zip(self._lists["shear_columns"], shear.T, strict=True))
