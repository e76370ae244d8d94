"""What a Cobaya model gives at a point, in the form that forecasts use."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
from cobaya.model import Model
from cobaya.theories.cosmo import BoltzmannBase

from ...aliases import Array
from ...analysis import Expectation
from ...components.evaluation import cluster_likelihoods, evaluate
from ...components.fast_camb import exact
from ...components.planck_prior import PlanckPrior
from ...errors import InputError
from ...probes.counts.observed import in_fine_cells
from ...probes.counts.probe import Counts
from ...statistics.gaussian import Gaussian
from ...statistics.moments import Errors
from ...survey.rozo_covariance import shell_response
from .moments import Moments

#: A likelihood's name, and "counts", or "probes" for what its other probes add to those.
Key = tuple[str, str]
_RICHEST = 5  # times the last finite edge: where an unbinned forecast's cells end


@dataclass(frozen=True, eq=False)
class Evaluation:
    data: Mapping[Key, Moments]
    derived: Array
    logps: Mapping[str, float]  #: of the likelihoods that are not in `data`


def forecast_counts(counts: Counts) -> Counts:
    """The counts as a forecast takes them: unbinned ones in fine bins, whatever the catalogue."""
    if counts.statistic != "unbinned":
        return counts
    edges = counts.clusters.survey.richness_edges
    return in_fine_cells(counts, _RICHEST * max(filter(math.isfinite, edges)))


def count_moments(counts: Counts, expected: Expectation) -> Moments:
    """Of these counts, whose bins may be others than those of the prediction."""
    own, values = counts.clusters is expected.analysis.clusters, expected.values
    sums = expected.sums if own else counts.clusters.sums(expected.halos, values)
    mean = counts.cell_mean(sums)
    if counts.is_modelled:
        response = counts.cell_response(sums, values)
        return Moments(mean, response, mean, counts.cells, counts.statistic != "gaussian")
    errors = counts.cell_errors(sums, values)
    if counts.fixed is not None:
        return replace(Moments.gaussian(mean, errors), copies=counts.cells)
    if errors.response is not None:
        return Moments(mean, errors.response, errors.blocks[0], counts.cells)
    response = shell_response(counts.clusters, sums)[counts.layout.index]
    return Moments(mean, response, errors.covariance - response @ response.T, counts.cells)


class Evaluator:
    """Evaluates a model that need have no data. Points are arrays of the sampled parameters."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.names = tuple(model.parameterization.sampled_params())
        self.derived_names = tuple(
            name for name in model.parameterization.derived_params() if not name.startswith("chi2")
        )
        self.clusters = cluster_likelihoods(model)
        if not self.clusters:
            raise InputError("The model has no cobaya_clusters.ClusterCounts in its likelihoods.")
        for each in self.clusters.values():
            for name in each.analysis.catalog_probes:
                raise InputError(f"A forecast cannot include `{name}`. Remove it, or `fit` a mock.")
        self.counts = {n: forecast_counts(x.analysis.counts) for n, x in self.clusters.items()}
        #: The covariances of the other probes, which are fixed at the first point.
        self.errors: dict[str, Errors | None] = {}
        self.covariances: dict[Key, Gaussian] = {}

    def cost(self, index: int) -> tuple[bool, int]:
        """A key that sorts the parameters by how much has to be computed again."""
        return self.is_slow(index), len(self.model.sampled_dependence[self.names[index]])

    def is_slow(self, index: int) -> bool:
        """Whether this parameter reaches a Boltzmann code."""
        users = self.model.sampled_dependence[self.names[index]]
        return any(isinstance(component, BoltzmannBase) for component in users)

    def ready(self) -> AbstractContextManager[None]:
        """The context in which to call it."""
        return exact(self.model)

    def __call__(self, point: Array) -> Evaluation:
        found = evaluate(self.model, point.tolist(), bounded=False)
        logps, derived = dict(found.loglikes), found.derived
        data: dict[Key, Moments] = {}
        for name, expected in found.expectations.items():
            del logps[name]
            data[name, "counts"] = count_moments(self.counts[name], expected)
            if name not in self.errors:
                self.errors[name] = expected.errors
            if (errors := self.errors[name]) is not None:
                mean = errors.beyond_counts(expected.means)
                data[name, "probes"] = Moments.gaussian(mean, errors.given_counts)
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
