"""How an observable is measured: which columns hold it, and their likelihood given its value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from ...aliases import Array, Values
from ...data.catalog import Catalog
from ...errors import InputError, UnphysicalError
from ...halos.abundance import Halos
from ...halos.definitions import MassDefinition
from ...options import number, numbers, unknown
from ...parts import Part
from .factors import Factor, LimitFactor, LogNormalFactor, NormalFactor, TableFactor
from .relations import Columns

_NORMAL, _LOGNORMAL, _NORMAL_LIMIT, _LOGNORMAL_LIMIT = range(1, 5)
_AS_GOOD_AS_EXACT = 1e-5  # a smaller relative error is as normal in ln O as in O
_LARGEST_LN_ERROR = 10
_MOST_ERRORS = 1e50  # between zero and a value
_LATTICE_STEP = 0.05  # in ln O
_DEVIATES, _SHARES = np.polynomial.hermite_e.hermegauss(16)


@dataclass(frozen=True)
class Campaign:
    """The setting `mock`: which clusters of a mock are followed up, and how well."""

    fraction: float = 1.0  #: of those that pass the two cuts, chosen at random
    min_richness: float = 0.0
    max_z: float | None = None
    error: Any = None  #: a number, or the two ends of a uniform range
    limit: float | None = None  #: a measurement below this is reported as an upper limit

    def __post_init__(self) -> None:
        number("follow_up: mock: fraction", self.fraction, above=0, at_most=1)
        ends = numbers("follow_up: mock: error", 0 if self.error is None else self.error)
        if ends.shape not in [(), (2,)] or not (np.isfinite(ends).all() and ends.min() >= 0):
            raise InputError(
                "`follow_up: mock: error` must be a number from 0 up, or the two ends of a range."
            )

    def chosen(self, richness: Array, z: Array, rng: np.random.Generator) -> Array:
        reachable = (richness >= self.min_richness) & (self.max_z is None or z < self.max_z)
        return reachable & (rng.random(len(z)) < self.fraction)

    def errors(self, name: str, size: int, rng: np.random.Generator) -> Array:
        if self.error is None:
            raise InputError(
                f"A mock needs the errors of `follow_up: {name}`. Add `mock: {{error: ...}}` to "
                "it, or give a `catalog` whose errors it can copy."
            )
        return rng.uniform(np.min(self.error), np.max(self.error), size)


@dataclass(frozen=True, eq=False)
class Measurement(Part, ABC):
    """The data on one observable O. Arrays have one entry for each cluster that they are given."""

    name: str = ""  #: the observable's, which `follow_up` fills in

    @property
    @abstractmethod
    def columns(self) -> Sequence[str | int]:
        """The catalogue's columns that it reads."""

    @property
    def needs(self) -> dict[str, Any]:
        """What it adds to the `halo_mass_function` request."""
        return {}

    @abstractmethod
    def kinds(self, columns: Columns) -> Array:
        """0 where nothing is measured; clusters with the same other number share a `factor`."""

    @abstractmethod
    def factor(
        self, kind: int, values: Values, halos: Halos, z: Array, columns: Columns, accuracy: float
    ) -> Factor | LogNormalFactor:
        """The likelihood of these clusters' data, as a function of ln O."""

    def check(self, catalog: Catalog, confirmed: bool) -> None:
        """Raise `InputError` for bad rows. Unless `confirmed`, O may be zero."""

    def check_definition(self, modelled: MassDefinition) -> None:
        """Raise `InputError` if it cannot be predicted from masses of this definition."""

    def planned(self, campaign: Campaign, size: int, rng: np.random.Generator) -> Columns:
        """The columns of `size` clusters that a mock follows up, before `draw` fills them in."""
        raise InputError(f"`follow_up: {self.name}` can make mocks only by copying a `catalog`.")

    def draw(
        self,
        values: Values,
        halos: Halos,
        z: Array,
        columns: Columns,
        observable: Array,
        rng: np.random.Generator,
    ) -> Columns:
        """New data for those of `columns` that depend on O, which is `observable`."""
        raise InputError(f"`follow_up: {self.name}` cannot make mocks: it has no `draw`.")

    def blur(self, columns: Columns) -> float:
        """A relative error that few of the measurements beat. Above 0, it saves time."""
        return 0.0

    def below(self, columns: Columns, mean: Array, sigma: Array) -> Array | None:
        """If the data are one number, the chance of a lower one when ln O is normal."""
        return None

    def limited(self, columns: Columns) -> Array | bool:
        """Whether that number is an upper limit."""
        return False

    def estimates(
        self, values: Values, halos: Halos, z: Array, columns: Columns
    ) -> tuple[Array, Array] | None:
        """For plots: O and its error."""
        return None

    def refuse(self, catalog: Catalog, bad: Array, column: str | int, problem: str) -> None:
        """Raise `InputError` if any row is `bad`, naming the first."""
        if bad.any():
            first, others = int(bad.argmax()), int(bad.sum()) - 1
            entry = catalog.columns[column][first]
            found = "is empty" if np.isnan(entry) else f"holds {entry:g}"
            more = f" The same goes for {others} more." if others else ""
            raise InputError(
                f"`follow_up: {self.name}`: in the catalogue's data row {catalog.rows[first]}, "
                f"column {column!r} {found}. {problem}{more}"
            )


def check_column(option: str, column: Any) -> None:
    if isinstance(column, bool) or not isinstance(column, str | int):
        raise InputError(f"`{option}` must be a column's name or number, not {column!r}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Value(Measurement):
    """One number for each cluster, with normal errors in O, or in ln O for `errors: lognormal`."""

    column: str | int
    error_column: str | int | None = None
    error: float | None = None  #: the same for all clusters; 0 is exact
    errors: str = "normal"
    limit_column: str | int | None = None  #: 1 where the value is an upper limit

    def __post_init__(self) -> None:
        place = f"follow_up: {self.name}"
        if self.errors not in ("normal", "lognormal"):
            raise unknown(f"`{place}: errors`", self.errors, ("normal", "lognormal"))
        if (self.error is None) == (self.error_column is None):
            raise InputError(
                f"`{place}` needs either `error_column`, or one `error` for all clusters. "
                "For exact measurements, write `error: 0`."
            )
        if self.error is not None and self.error < 0:
            raise InputError(f"`{place}: error` must not be negative.")
        for column in self.columns:
            check_column(f"{place}: column", column)
        if len(set(self.columns)) < len(self.columns):
            raise InputError(f"`{place}` names one column for two purposes.")

    @property
    def columns(self) -> Sequence[str | int]:
        optional = self.error_column, self.limit_column
        return self.column, *(column for column in optional if column is not None)

    def _read(self, columns: Columns) -> tuple[Array, Array, Array]:
        value = columns[self.column]
        error = columns[self.error_column] if self.error is None else self.error
        flag = 0 if self.limit_column is None else columns[self.limit_column]
        return value, np.broadcast_to(error, value.shape), np.broadcast_to(flag == 1, value.shape)

    def kinds(self, columns: Columns) -> Array:
        value, error, limited = self._read(columns)
        logarithmic = (self.errors == "lognormal") | (error <= _AS_GOOD_AS_EXACT * value)
        return np.where(np.isnan(value), 0, _NORMAL + logarithmic + 2 * limited)

    def check(self, catalog: Catalog, confirmed: bool) -> None:
        value, error, _ = self._read(catalog.columns)
        measured, logarithmic = ~np.isnan(value), self.errors == "lognormal"
        far = np.isinf(value) | ((error > 0) & (value / _MOST_ERRORS < -error))
        self.refuse(
            catalog, far, self.column, "Leave the cell empty where there is no measurement."
        )
        if self.error_column is not None:
            bad = measured & ~((error >= 0) & (error < 1e100))
            problem = f"Give the error of {self.column!r}, 0 if it is exact, or empty both cells."
            self.refuse(catalog, bad, self.error_column, problem)
            problem = (
                "With `errors: lognormal` this is the error of ln O, about the relative error."
            )
            bad = measured & logarithmic & (error > _LARGEST_LN_ERROR)
            self.refuse(catalog, bad, self.error_column, problem)
        never_zero = measured & (logarithmic | (error == 0))
        problem = (
            "An exact value, or one with log-normal errors, must be positive. "
            "Leave the cell empty where there is no measurement."
        )
        self.refuse(catalog, never_zero & (value <= 0), self.column, problem)
        problem = "`confirmed: false` needs normal errors, since a false detection has O = 0."
        self.refuse(catalog, never_zero & (not confirmed), self.column, problem)
        if self.limit_column is not None:
            flag = catalog.columns[self.limit_column]
            problem = "Write 1 for an upper limit, and 0 or nothing for a measurement."
            bad = measured & ~np.isin(np.nan_to_num(flag), (0, 1))
            self.refuse(catalog, bad, self.limit_column, problem)
            problem = f"{self.limit_column!r} marks an upper limit there, so give its value."
            self.refuse(catalog, ~measured & (flag == 1), self.column, problem)

    def factor(
        self, kind: int, values: Values, halos: Halos, z: Array, columns: Columns, accuracy: float
    ) -> Factor | LogNormalFactor:
        value, error, _ = self._read(columns)
        if kind == _NORMAL:
            return NormalFactor(value, error)
        if kind == _NORMAL_LIMIT:
            return LimitFactor(value, error, logarithmic=False)
        ln_error = error if self.errors == "lognormal" else error / value
        if kind == _LOGNORMAL_LIMIT:
            return LimitFactor(value, ln_error, logarithmic=True)
        return LogNormalFactor(np.log(value), ln_error**2)

    def planned(self, campaign: Campaign, size: int, rng: np.random.Generator) -> Columns:
        if campaign.limit is not None and self.limit_column is None:
            raise InputError(f"`follow_up: {self.name}: mock: limit` needs a `limit_column`.")
        if campaign.error is not None and self.error_column is None:
            raise InputError(f"`follow_up: {self.name}` has one `error`; remove that of `mock`.")
        columns = {self.column: np.full(size, 1.0 if campaign.limit is None else campaign.limit)}
        if self.error_column is not None:
            columns[self.error_column] = campaign.errors(self.name, size, rng)
        if self.limit_column is not None:
            columns[self.limit_column] = np.full(size, float(campaign.limit is not None))
        return columns

    def draw(
        self,
        values: Values,
        halos: Halos,
        z: Array,
        columns: Columns,
        observable: Array,
        rng: np.random.Generator,
    ) -> Columns:
        limit, error, limited = self._read(columns)
        noise = error * rng.standard_normal(len(z))
        value = observable * np.exp(noise) if self.errors == "lognormal" else observable + noise
        if self.limit_column is None:
            return {self.column: value}
        limited = limited & (value < limit)
        return {self.column: np.where(limited, limit, value), self.limit_column: limited * 1.0}

    def blur(self, columns: Columns) -> float:
        value, error, _ = self._read(columns)
        relative = error / (1 if self.errors == "lognormal" else np.abs(value) + 1e-200)
        relative = relative[~np.isnan(value)]
        return float(np.quantile(relative, 0.2)) if len(relative) else math.inf

    def below(self, columns: Columns, mean: Array, sigma: Array) -> Array:
        value, error, _ = self._read(columns)
        if self.errors == "lognormal":
            return ndtr((np.log(value) - mean) / np.hypot(sigma, error))
        # The quadrature is over the narrower of the noise and the scatter.
        x = _DEVIATES[:, None, None]
        over_noise = (np.log(np.maximum(value - error * x, 1e-300)) - mean) / sigma
        over_scatter = (value - np.exp(np.minimum(mean + sigma * x, 200))) / np.maximum(
            error, 1e-200
        )
        chance = ndtr(
            np.where(error < 0.7 * np.minimum(sigma, 0.4) * value, over_noise, over_scatter)
        )
        return np.tensordot(_SHARES / _SHARES.sum(), chance, 1)

    def limited(self, columns: Columns) -> Array:
        return self._read(columns)[2]

    def estimates(
        self, values: Values, halos: Halos, z: Array, columns: Columns
    ) -> tuple[Array, Array]:
        value, error, _ = self._read(columns)
        return value, error if self.errors == "normal" else value * error


@dataclass(frozen=True, eq=False)
class Tabulated(Measurement, ABC):
    """Any data whose likelihood is a smooth function of O, such as a profile."""

    @property
    def ln_range(self) -> tuple[float, float]:
        """The values of ln O beyond which the likelihood no longer matters or changes."""
        return math.log(1e12), math.log(1e17)

    @abstractmethod
    def measured(self, columns: Columns) -> Array:
        """Whether each cluster has data."""

    @abstractmethod
    def ln_likelihood(
        self, values: Values, halos: Halos, z: Array, columns: Columns, ln_observable: Array
    ) -> Array:
        """(clusters, ln_observable), for measured clusters and an even lattice in ln O.

        It is kept until `halos`, or a value named in `parameters` or `cosmological`, changes.
        """

    def kinds(self, columns: Columns) -> Array:
        return np.asarray(self.measured(columns), dtype=int)

    def factor(
        self, kind: int, values: Values, halos: Halos, z: Array, columns: Columns, accuracy: float
    ) -> TableFactor:
        low, high = self.ln_range
        lattice = np.linspace(low, high, math.ceil(accuracy * (high - low) / _LATTICE_STEP) + 4)
        table = self.ln_likelihood(values, halos, z, columns, lattice).T
        peak = table.max(0)
        if not np.isfinite(peak).all():
            raise UnphysicalError(f"The likelihood of `follow_up: {self.name}` is not finite.")
        return TableFactor(lattice, np.ascontiguousarray(np.maximum(table, peak - 1e6)))

    def estimates(
        self, values: Values, halos: Halos, z: Array, columns: Columns
    ) -> tuple[Array, Array]:
        """The likeliest O, and the rms distance from it under a flat prior."""
        factor = self.factor(1, values, halos, z, columns, 1)
        table, observable = factor.ln_likelihood, np.exp(factor.lattice)[:, None]
        best, weight = observable[table.argmax(0), 0], np.exp(table - table.max(0)) * observable
        error = np.sqrt(((observable - best) ** 2 * weight).sum(0) / weight.sum(0))
        return best, error
