"""The option `mean_masses` of `ClusterCounts`: each bin's measured mass, beside the counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array, Values
from ..data.binned import BinnedTable, write_binned
from ..data.covariance import check_covariance, read_matrix
from ..data.sacc_files import COUNTS, LOG_MEAN_MASS, MEAN_LOG_MASS
from ..data.tables import read_table
from ..errors import InputError, UnphysicalError
from ..halos.definitions import MassDefinition
from ..options import build, is_off, unknown
from ..statistics.gaussian import Gaussian
from ..survey.sums import TINY, BinSums
from .bin_options import covariance_order, is_file, kept_bins, per_bin, refuse_bins
from .counts_data import CountsData, independent_blocks
from .observable import Observable

_UNITS = ("Msun", "Msun/h")
_SACC_TYPES = {"mass": LOG_MEAN_MASS, "log_mass": MEAN_LOG_MASS}
_MASS_NAMES = ("value", "log10_mass", "log_mass", "log10M", "logM")
_ERROR_NAMES = ("error", "err")
_LOG10_MASS_LIMITS = (10, 17)
# Any other variable is the Cobaya parameter of its name.
_PARAMETER_OF = {"Omega_m": None, "h": None, "logA": "As"}


@dataclass(frozen=True)
class _Dependence:
    slope: Any
    pivot: float


@dataclass(frozen=True)
class MeanMassSettings:
    """The keys of `mean_masses`; docs/data.md explains each."""

    units: Any = None
    data: Any = None
    errors: Any = None
    covariance: Any = None
    average: Any = None
    definition: Any = None
    calibration: bool = False
    cosmology: Any = None
    exclude: Any = None

    def __post_init__(self) -> None:
        if self.units not in _UNITS:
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

    @classmethod
    def of(cls, option: Any) -> "MeanMassSettings | None":
        return None if is_off(option) else build("mean_masses", option, cls)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {"mass_calibration": r"A_\mathrm{M}"} if self.calibration else {}

    @property
    def from_sacc(self) -> bool:
        return isinstance(self.data, str) and self.data == "sacc"


class MeanMasses(Observable):
    """log10 of the mass of each bin that is not cut out, with richness varying fastest."""

    name = "mean_masses"

    def __init__(self, settings: MeanMassSettings, counts: CountsData, order: Any = None) -> None:
        self._settings, self._survey = settings, counts.survey
        #: False for each of the flattened bins whose mass is not fitted.
        self.used = kept_bins("mean_masses: exclude", settings.exclude, counts.survey)
        if counts.used is not None:
            self.used &= counts.used
        if not self.used.any():
            raise InputError("`exclude` and `mean_masses: exclude` leave no mass to fit.")
        average = settings.average or ("log_mass" if settings.from_sacc else "mass")
        self._of_logarithm, self._per_h = average == "log_mass", settings.units == "Msun/h"
        self.units = settings.units
        self.sacc_type = _SACC_TYPES[average] + ("_h" if self._per_h else "")
        self._definition = settings.definition and MassDefinition.parse(settings.definition)

        self.data, table = self._read_data(counts)
        covariance = self._read_covariance(counts, table, order)
        self.errors = None if covariance is None else Gaussian(covariance)
        if self.data is not None and self.errors is None:
            raise InputError("`mean_masses` needs `errors` or `covariance`, both in dex.")

        self._dependence = []
        for variable, each in (settings.cosmology or {}).items():
            option = f"mean_masses: cosmology: {variable}"
            given = build(option, each, _Dependence)
            slopes = self._per_bin(f"{option}: slope", given.slope, ("slope", "value"))[0]
            self._dependence.append((str(variable), given.pivot, slopes))

    def _per_bin(self, option: str, value: Any, column: Any) -> tuple[Array, BinnedTable | None]:
        return per_bin(option, value, self._survey, self.used, column)

    def _refuse(self, place: str, bad: Array, values: Array, cause: str) -> None:
        flat = self.on_bins(values).ravel()
        refuse_bins(place, self.on_bins(bad).ravel() == 1, flat, self._survey, cause)

    def on_bins(self, values: Array) -> Array:
        """A flat vector in the shape (z bins, richness bins), with NaN where a bin is cut out."""
        grid = np.full(self.used.size, np.nan)
        grid[self.used] = values
        return grid.reshape(self._survey.shape)

    def _read_data(self, counts: CountsData) -> tuple[Array | None, BinnedTable | None]:
        source, place = self._settings.data, "`mean_masses: data`"
        if source is None:
            return None, None
        if self._settings.from_sacc:
            if counts.sacc is None:
                raise InputError("`mean_masses: {data: sacc}` needs a file in `sacc`.")
            block = counts.sacc.block(self.sacc_type, gaps=True).table
            block.check_edges(self._survey.z_edges, self._survey.richness_edges)
            source, place = block.values, str(block.path)
        if isinstance(source, Real) and self.used.size > 1:
            raise InputError(f"{place} is one number, but each bin needs its own.")
        data, table = self._per_bin("mean_masses: data", source, _MASS_NAMES)
        low, high = _LOG10_MASS_LIMITS
        self._refuse(
            place if table is None else str(table.path),
            (data < low) | (data > high),
            data,
            f"is not log10 of a cluster's mass ({low} to {high}).",
        )
        return data, table

    def _read_covariance(
        self, counts: CountsData, table: BinnedTable | None, order: Any
    ) -> Array | None:
        settings, size, errors = self._settings, self.used.size, self._settings.errors
        matrix, place = counts.mass_covariance, "the masses' block of `covariance`"
        if sum(each is not None for each in (errors, settings.covariance, matrix)) > 1:
            raise InputError(
                "The masses' errors are given twice. Keep one of `mean_masses: errors`, "
                "`mean_masses: covariance` and a `covariance` that includes the masses."
            )
        if settings.covariance is not None:
            rows = covariance_order(table, order, size)
            matrix, place = read_matrix(settings.covariance, "mean_masses: covariance")
            used = self.used[np.argsort(rows)]
            matrix = check_covariance(matrix, place, size, used=used)[np.ix_(rows, rows)]
        elif errors is None and matrix is None:
            if settings.from_sacc and counts.sacc is not None:
                blocks = [counts.sacc.block(kind, gaps=True) for kind in (COUNTS, self.sacc_type)]
                whole = counts.sacc.covariance(*blocks, used=np.r_[np.zeros(size, bool), self.used])
                place = str(counts.sacc.path)
                matrix = independent_blocks(whole, f"{place}: its covariance")[1]
            elif is_file(settings.data) and read_table(settings.data).has(_ERROR_NAMES):
                errors = settings.data
        if matrix is not None:
            return check_covariance(matrix, place, used=self.used)[np.ix_(self.used, self.used)]
        if errors is None:
            return None
        sigma = self._per_bin("mean_masses: errors", errors, _ERROR_NAMES)[0]
        place = str(errors) if is_file(errors) else "`mean_masses: errors`"
        self._refuse(place, (sigma <= 0) | (sigma > 5), sigma, "is not an error in dex.")
        return np.diag(sigma**2)

    def check_definition(self, modelled: MassDefinition) -> None:
        if self._definition and self._definition != modelled:
            raise InputError(
                f"The mean masses are M{self._definition}, but the halos are M{modelled}. "
                f"Give HaloMassFunction `mass_definition: {self._definition}`."
            )

    def requirements(self) -> dict[str, Any]:
        names = (_PARAMETER_OF.get(variable, variable) for variable, *_ in self._dependence)
        return dict.fromkeys(filter(None, names))

    def predict(self, sums: BinSums, values: Values, provider: Any) -> Array:
        if self._of_logarithm:
            log_mass = sums.mean(sums.ln_mass).ravel()[self.used] / math.log(10)
        else:
            log_mass = np.log10(np.maximum(sums.mean_mass().ravel()[self.used], TINY))
        factor = values["h"] if self._per_h else 1.0
        if self._settings.calibration:
            factor *= values["mass_calibration"]
            if factor <= 0:
                raise UnphysicalError("mass_calibration must be positive.")
        log_mass += math.log10(factor)
        # The measurement at this cosmology is the data plus the shift, which the model takes over.
        for variable, pivot, slopes in self._dependence:
            log_mass -= slopes * (_value_of(variable, sums, provider) - pivot)
        return log_mass

    @staticmethod
    def mock_paths(prefix: str) -> list[Path]:
        return [Path(f"{prefix}_mean_masses.csv")]

    def write_mock(self, prefix: str, data: Array, errors: Gaussian) -> None:
        edges = self._survey.z_edges, self._survey.richness_edges
        error = self.on_bins(np.sqrt(errors.variances))
        write_binned(
            self.mock_paths(prefix)[0], *edges, self.on_bins(data), force=True, error=error
        )


def _value_of(variable: str, sums: BinSums, provider: Any) -> float:
    if variable == "Omega_m":
        return sums.halos.cosmology.omega_m0
    if variable == "h":
        return sums.halos.cosmology.h
    if variable == "logA":
        return math.log(1e10 * provider.get_param("As"))
    return provider.get_param(variable)
