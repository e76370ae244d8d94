"""What a Cobaya model gives at a point, in the form that forecasts use."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
from cobaya.model import Model
from cobaya.theories.cosmo import BoltzmannBase

from ...aliases import Array, Values
from ...components.cluster_counts import ClusterCounts
from ...components.counts_data import CountsData
from ...components.counts_statistic import CountsStatistic
from ...components.fast_camb import exact
from ...components.planck_prior import PlanckPrior
from ...errors import InputError, UnphysicalError
from ...statistics.gaussian import Gaussian
from ...statistics.unbinned import fine_edges
from ...survey.rozo_covariance import shell_response
from ...survey.sums import BinSums
from .moments import Moments

#: A likelihood's name, and "counts" or the name of an observable.
Key = tuple[str, str]
_RICHEST = 5  # times the last finite edge: where an unbinned forecast's cells end


@dataclass(frozen=True, eq=False)
class Evaluation:
    data: Mapping[Key, Moments]
    derived: Array
    logps: Mapping[str, float]  #: of the likelihoods that are not in `data`


def forecast_statistic(likelihood: ClusterCounts) -> CountsStatistic:
    """The likelihood's statistic. An unbinned one becomes fine bins, whatever its catalogue."""
    statistic, model = likelihood.counts_statistic, likelihood.cluster_model
    if statistic.name != "unbinned":
        return statistic
    survey = model.survey
    richest = _RICHEST * max(edge for edge in survey.richness_edges if math.isfinite(edge))
    whole = model.clean.integer_richness
    z, richness = fine_edges(survey.z_edges, survey.richness_edges, richest, whole)
    fine = replace(survey, z_edges=z, richness_edges=richness)
    return CountsStatistic(replace(model, survey=fine), CountsData(fine), "compound")


def _count_moments(statistic: CountsStatistic, sums: BinSums, values: Values) -> Moments:
    data, used, cells = statistic.data, statistic.used, statistic.model.survey.sky_cells or 1
    mean, response = statistic.mean_and_response(sums)
    if not isinstance(data.covariance, str):
        response = response[:, :0]
    elif data.covariance == "rozo07":
        response = shell_response(statistic.model, sums)
    elif data.added_covariance is None:
        return Moments(mean[used], response[used], mean[used], cells, statistic.name != "gaussian")
    noise = statistic.covariance(sums, values) - response @ response.T
    return Moments(mean[used], response[used], noise[used][:, used], cells)


class Evaluator:
    """Evaluates a model that need have no data. Points are arrays of the sampled parameters."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.names = tuple(model.parameterization.sampled_params())
        self.derived_names = tuple(
            name for name in model.parameterization.derived_params() if not name.startswith("chi2")
        )
        self.clusters = {
            name: each for name, each in model.likelihood.items() if isinstance(each, ClusterCounts)
        }
        if not self.clusters:
            raise InputError("The model has no cobaya_clusters.ClusterCounts in its likelihoods.")
        self.statistics = {name: forecast_statistic(each) for name, each in self.clusters.items()}
        #: The covariances of the observables, which are fixed at the first point.
        self.covariances: dict[Key, Gaussian] = {}

    def cost(self, index: int) -> tuple[bool, int]:
        """A key that sorts the parameters by how much has to be computed again."""
        return self.is_slow(index), len(self.model.sampled_dependence[self.names[index]])

    def is_slow(self, index: int) -> bool:
        """Whether this parameter reaches a Boltzmann code."""
        users = self.model.sampled_dependence[self.names[index]]
        return any(isinstance(component, BoltzmannBase) for component in users)

    @contextmanager
    def ready(self) -> Iterator[None]:
        """The context in which to call it."""
        with ExitStack() as stack:
            stack.enter_context(exact(self.model))
            for likelihood in self.clusters.values():
                stack.enter_context(likelihood.skipping_data())
            yield

    def __call__(self, point: Array) -> Evaluation:
        sampled = dict(zip(self.names, point.tolist(), strict=True))
        logps, derived = map(dict, self.model.loglikes(sampled, as_dict=True))
        data: dict[Key, Moments] = {}
        for name, likelihood in self.clusters.items():
            if logps.pop(name) != 0:
                raise UnphysicalError(
                    "The cosmology cannot be computed at these parameter values. "
                    "Set `stop_at_error: true` for the Boltzmann code to see why."
                )
            sums, values = likelihood.current(bounded=False)
            data |= self._cluster_data(name, sums, values)
        for name, likelihood in self.model.likelihood.items():
            if isinstance(likelihood, PlanckPrior):  # its curvature needs first derivatives only
                variables = np.array(list(likelihood.variables().values()))
                key = name, "variables"
                if key not in self.covariances:
                    self.covariances[key] = Gaussian(likelihood.covariance_matrix)
                data[key] = Moments.gaussian(variables, self.covariances[key])
                del logps[name]
        numbers = [np.nan if np.ndim(derived[n]) else derived[n] for n in self.derived_names]
        return Evaluation(data, np.array(numbers, dtype=float), logps)

    def _cluster_data(self, name: str, sums: BinSums, values: Values) -> dict[Key, Moments]:
        likelihood, statistic = self.clusters[name], self.statistics[name]
        own = statistic.model is likelihood.cluster_model
        counted = sums if own else statistic.model.sums(sums.halos, values)
        data = {(name, "counts"): _count_moments(statistic, counted, values)}
        for observable in likelihood.observables:
            key = name, observable.name
            if key not in self.covariances:
                errors = observable.errors_at(sums, values, likelihood.provider)
                if errors is None:
                    raise InputError(
                        f"To forecast with `{observable.name}`, give {observable.errors_remedy}."
                    )
                self.covariances[key] = errors
            mean = observable.predict(sums, values, likelihood.provider)
            data[key] = Moments.gaussian(mean, self.covariances[key])
        return data
