"""The Likelihood of cluster counts."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from cobaya.theory import Provider

from .. import __version__
from ..aliases import Array, Values
from ..data.catalog import Catalog
from ..errors import UnphysicalError
from ..halos.abundance import Halos
from ..options import number
from ..probes.lensing.settings import LensingSettings
from ..statistics.gaussian import Gaussian
from ..survey.model import ClusterModel, Observation
from ..survey.model_options import MODEL_OPTIONS, model_parts, with_prefix
from ..survey.sums import BinSums
from .counts_data import load_counts
from .counts_statistic import CountsStatistic
from .des_y1_files import with_installed_table
from .halo_mass_function import HaloMassFunction, declared
from .lensing import Lensing
from .mean_masses import MeanMasses, MeanMassSettings
from .messages import LoggedInputError, logged
from .observable import Observable

# Lighter halos are counted too, but hardly ever reach a cluster catalogue.
_LIGHTEST_EXACT_MASS = 1e12
MAX_ACCURACY = 10


class ClusterCounts(Likelihood):
    """Counts of optically selected galaxy clusters in redshift and richness bins."""

    file_base_name = "cluster_counts"

    area_deg2: Any
    z_edges: Any
    richness_edges: Any
    sky_cells: Any
    counts: Any
    catalog: Any
    sacc: Any
    mask: Any
    exclude: Any
    mean_masses: Any
    added_covariance: Any
    covariance_order: Any
    selection: Any
    projection: Any
    photoz: Any
    completeness: Any
    purity: Any
    covariance: Any
    statistic: Any
    lensing: Any
    prefix: Any
    accuracy: Any

    @classmethod
    def _parameter_labels(cls, options: Mapping[str, Any]) -> Mapping[str, str]:
        """The parameters that these options bring, without the prefix. Reads no data."""
        labels = dict(Observation(**model_parts(options)).parameters)
        if masses := MeanMassSettings.of(options["mean_masses"]):
            labels |= masses.parameters
        if lensing := LensingSettings.of(options["lensing"]):
            labels |= lensing.parameters
        return labels

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = ()) -> Any:
        options = {**defaults, **dict(input_options)}
        if options["selection"] is not None:  # cobaya-doc and cobaya-bib give no options
            labels = with_prefix(options["prefix"], cls._parameter_labels(options))
            defaults["params"] = {**declared(labels), **(defaults.get("params") or {})}
        return defaults

    def initialize(self) -> None:
        self._skip_data = self._has_params = False
        self._prefix = self.prefix or ""
        with logged(self.log):
            parts = model_parts({option: getattr(self, option) for option in MODEL_OPTIONS})
            options = self._data_options()
            data = load_counts(options, self.log)
            parts = with_installed_table(parts, self.packages_path)
            accuracy = number("accuracy", self.accuracy, above=0.999, at_most=MAX_ACCURACY)
            self.cluster_model = ClusterModel(data.survey, accuracy, **parts)
            self.counts_statistic = CountsStatistic(self.cluster_model, data, self.statistic)
            self.observables = self._make_observables(options)
            self._names = {self._prefix + name: name for name in self._parameter_labels(vars(self))}
        if warning := self.counts_statistic.sparse_bins_warning():
            self.mpi_warning(warning)

    def _data_options(self) -> SimpleNamespace:
        """A copy of the options, into which a data set can put its own files' contents."""
        return SimpleNamespace(**{name: getattr(self, name) for name in _OPTIONS})

    def _make_observables(self, options: SimpleNamespace) -> list[Observable]:
        observables: list[Observable] = []
        if masses := MeanMassSettings.of(options.mean_masses):
            observables.append(
                MeanMasses(masses, self.counts_statistic.data, self.covariance_order)
            )
        if lensing := LensingSettings.of(options.lensing):
            observables.append(Lensing(lensing, self.cluster_model, self.counts_statistic.data))
        return observables

    def initialize_with_params(self) -> None:
        self._has_params = True

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        theory = provider.requirement_providers["halo_mass_function"]
        with logged(self.log):
            for observable in self.observables:
                if isinstance(theory, HaloMassFunction):
                    observable.check_definition(theory.fits.definition)

    def get_version(self) -> str:
        return __version__

    def get_requirements(self) -> list[tuple[str, Any]]:
        lightest = _LIGHTEST_EXACT_MASS / self.cluster_model.accuracy**3
        halos = {"z": [self.cluster_model.z_max], "min_mass": lightest}
        # Asked for before Cobaya shares out the parameters, As would be ours and not CLASS's.
        asking = self.observables if self._has_params else []
        others = [item for each in asking for item in each.requirements().items()]
        return [("halo_mass_function", halos), *others]

    def get_can_provide_params(self) -> list[str]:
        return [self._prefix + "N_total"]

    def _halos_and_values(self, params: Values) -> tuple[Halos, Values]:
        halos = self.provider.get_halo_mass_function()
        values = {name: params[full_name] for full_name, name in self._names.items()}
        if not math.isfinite(sum(values.values())):
            raise UnphysicalError("A parameter is not finite.")
        values["h"] = halos.cosmology.h
        return halos, values

    def logp(self, _derived: dict[str, float] | None = None, **params: float) -> float:
        if self.counts_statistic.data.counts is None and not self._skip_data:
            raise LoggedInputError(
                self.log,
                "There are no data to fit. Give `counts` or `catalog`; "
                "`cobaya-clusters mock` draws both.",
            )
        total = logp = 0.0
        try:
            if not self._skip_data:
                total, logp = self._total_and_logp(*self._halos_and_values(params))
            elif self.output_params:
                total = self.cluster_model.sums(*self._halos_and_values(params)).counts.sum()
        except UnphysicalError as error:
            self.log.debug("Rejected: %s", error)
            total, logp = math.nan, 0.0 if self._skip_data else -math.inf
        if math.isnan(logp):
            raise LoggedError(self.log, "The model gave NaN at %r. This is a bug.", params)
        if _derived is not None:
            _derived[self._prefix + "N_total"] = total
        return logp

    def _total_and_logp(self, halos: Halos, values: Values) -> tuple[float, float]:
        model, statistic = self.cluster_model, self.counts_statistic
        model.check_bounds(values)
        sums = statistic.model.sums(halos, values)
        logp = statistic.logp(sums, values)
        if self.observables and statistic.model is not model:
            sums = model.sums(halos, values)
        for observable in self.observables:
            if observable.data is None or observable.errors is None:
                raise LoggedInputError(
                    self.log, "`%s` needs its data and their covariance.", observable.name
                )
            residual = observable.data - observable.predict(sums, values, self.provider)
            logp += observable.errors.logp(residual)
        return (float(sums.counts.sum()) if self.output_params else math.nan), logp

    @contextmanager
    def skipping_data(self) -> Iterator[None]:
        """Make `logp` return 0, so that a model can be moved to a point without data."""
        self.must_provide()  # forgets the stored states
        self._skip_data = True
        try:
            yield
        finally:
            self._skip_data = False
            self.must_provide()

    def current(self, *, bounded: bool = True) -> tuple[BinSums, Values]:
        """The sums and parameter values at the model's last point.

        Forecasts pass `bounded=False`, to continue fractions linearly beyond 0 and 1.
        """
        halos, values = self._halos_and_values(self.current_state["params"])
        if bounded:
            self.cluster_model.check_bounds(values)
        return self.cluster_model.sums(halos, values), values

    def use_data(
        self,
        counts: Array,
        catalog: Catalog | None,
        observables: Mapping[str, Array],
        errors: Mapping[str, Gaussian] | None = None,
    ) -> None:
        """Fit these data, such as a mock's, in place of those that the options name."""
        data = replace(self.counts_statistic.data, counts=counts, catalog=catalog)
        self.counts_statistic = CountsStatistic(self.cluster_model, data, self.statistic)
        for observable in self.observables:
            observable.data = observables[observable.name]
            if observable.errors is None and errors is not None:
                observable.errors = errors[observable.name]
        self.must_provide()


_OPTIONS = tuple(ClusterCounts.__annotations__)
