"""The Likelihood of a cluster survey: Cobaya's adaptor to an `Analysis`."""

import math
import timeit
from collections.abc import Mapping
from typing import Any

from cobaya import mpi
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from cobaya.theory import Provider
from cobaya.tools import resolve_packages_path

from .. import __version__
from ..aliases import Values
from ..analysis import OPTIONS, Analysis, Data, Expectation, parameter_labels
from ..data.paths import digest_of_files
from ..errors import InputError, UnphysicalError
from ..probes.counts.overlap import check_distinct
from ..survey.model_options import with_prefix
from .halo_mass_function import HaloMassFunction, declared
from .messages import LoggedInputError, logged

#: The options that chains of version 0.1 record.
_FIRST_OPTIONS = """area_deg2 mask z_edges richness_edges sky_cells counts catalog sacc exclude
mean_masses selection projection photoz completeness purity lensing covariance added_covariance
covariance_order statistic accuracy""".split()  # noqa: SIM905
_LATER_OPTIONS = sorted(OPTIONS.keys() - set(_FIRST_OPTIONS))


class ClusterCounts(Likelihood):
    """Counts of optically selected galaxy clusters, and any other probes of the same clusters."""

    file_base_name = "cluster_counts"
    # Cobaya would find these missing from older chains. `_check_unchanged` compares them.
    _at_resume_prefer_new = ["version", *_LATER_OPTIONS]

    prefix: Any
    counts: Any

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = ()) -> Any:
        options = {**defaults, **dict(input_options)}
        if options["selection"] is not None:  # cobaya-doc and cobaya-bib give no options
            labels = with_prefix(options["prefix"], parameter_labels(options))
            defaults["params"] = {**declared(labels), **(defaults.get("params") or {})}
        return defaults

    def analysis_options(self) -> dict[str, Any]:
        """The options of the `Analysis`, into which a data set can put its files' contents."""
        return {name: getattr(self, name) for name in OPTIONS}

    def initialize(self) -> None:
        self._prefix = self.prefix or ""
        with logged(self.log):
            packages = self.packages_path or resolve_packages_path()
            self.analysis = Analysis(self.analysis_options(), packages, self.log)
            self._check_unchanged()
        self._names = {self._prefix + name: name for name in self.analysis.parameters}
        self._data, self._is_new = self.analysis.data, True

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        theory = provider.requirement_providers["halo_mass_function"]
        self._halos = provider.get_halo_mass_function  # looking it up costs 2% of a step
        with logged(self.log):
            for probe in self.analysis.measurements.values():
                if isinstance(theory, HaloMassFunction):
                    probe.check_definition(theory.fits.definition)
            for name, other in provider.model.likelihood.items():
                if other is self:
                    break
                if isinstance(other, ClusterCounts) and not _typed_for_other_areas(self, other):
                    pair = {name: other.analysis, self.get_name(): self.analysis}
                    check_distinct({n: (x.counts.layout, x.data) for n, x in pair.items()})

    def get_requirements(self) -> dict[str, Any]:
        return {"halo_mass_function": self.analysis.request}

    def set_measured_speed(self, speed: float) -> None:
        """Cobaya's few calls also time the set-up of grids, and the halos of each new cosmology.

        What decides the blocks of `mcmc` is a step in this likelihood's own parameters.
        """
        params = self.current_state["params"]
        least = min(timeit.repeat(lambda: self.logp(**params), number=1, repeat=5))
        super().set_measured_speed(mpi.share(max(speed, 1 / least)))

    def get_can_provide_params(self) -> list[str]:
        return [self._prefix + "N_total"]

    def get_version(self) -> str:
        """The package's version, and a hash of the data, which a chain thereby records."""
        return f"{__version__}+{self._digest}"

    def _check_unchanged(self) -> None:
        """On resuming, Cobaya passes the version that the chain recorded. The first had no hash."""
        options = {name: getattr(self, name) for name in OPTIONS}
        later = {name: options[name] for name in _LATER_OPTIONS if options[name] is not None}
        self._digest = digest_of_files(options, later)
        recorded = str(self.version).partition("+")[2]
        if self.version and recorded != self._digest and (recorded or later):
            raise InputError(
                f"A data file, or one of the options {', '.join(_LATER_OPTIONS)}, has changed "
                "since this chain began, so its samples are of another posterior. Restore it; or "
                "start a new chain, from an input without this likelihood's `version`."
            )

    @property
    def has_data(self) -> bool:
        """Whether there are data for every probe."""
        return self._data is not None and len(self._data.probes) == len(self.analysis.probes)

    @property
    def data(self) -> Data:
        """What is fitted."""
        if self._data is None:
            raise LoggedInputError(
                self.log,
                "There are no data to fit. Give `counts` or `catalog`; "
                "`cobaya-clusters mock` draws both.",
            )
        return self._data

    def use_data(self, data: Data | None) -> None:
        """Fit these data, such as a mock's, in place of those that the options name."""
        self._data = data
        self.must_provide()  # forgets the stored states

    def expectation(self, params: Mapping[str, float], *, bounded: bool = True) -> Expectation:
        """The prediction for these values of its parameters, and the theories' present state."""
        values: dict[str, Any] = {name: params[full] for full, name in self._names.items()}
        if not math.isfinite(sum(values.values())):
            raise UnphysicalError("A parameter is not finite.")
        return self.analysis.predict(self._halos(), values, bounded=bounded)

    def score(self, expected: Expectation, data: Data | None = None) -> float:
        """ln L of these data, or of its own."""
        logp = self.analysis.score(data or self.data, expected)
        if math.isnan(logp):
            values: Values = {name: expected.values[name] for name in self.analysis.parameters}
            raise LoggedError(self.log, "The model gave NaN at %r. This is a bug.", values)
        return logp

    def logp(self, _derived: dict[str, float] | None = None, **params: float) -> float:
        total = math.nan
        try:
            logp = self.score(expected := self.expectation(params))
            if self._is_new:
                self._is_new = False
                self.mpi_info("%s", extrapolation_note(expected.sums.extrapolated_share()))
            if self.output_params:
                total = float(expected.sums.counts.sum())
        except UnphysicalError as error:
            self.log.debug("Rejected: %s", error)
            logp = -math.inf
        except InputError:
            with logged(self.log):
                raise
        if _derived is not None:
            _derived[self._prefix + "N_total"] = total
        return logp


def extrapolation_note(share: float) -> str:
    """What to tell users of `BinSums.extrapolated_share`."""
    return (
        f"{share:.1%} of the expected clusters lie outside the masses and redshifts on which the "
        "mass function was calibrated."
    )


def _typed_for_other_areas(*pair: ClusterCounts) -> bool:
    """Lists of counts that are given for different areas cannot be of the same clusters."""
    one, other = (each.analysis.survey.area_deg2 for each in pair)
    typed = all(isinstance(each.counts, list | tuple) for each in pair)
    return typed and not math.isclose(one, other, rel_tol=0.1)
