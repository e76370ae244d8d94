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
from ...errors import InputError, UnphysicalError
from ...probes.counts.observed import in_fine_cells
from ...probes.counts.probe import Counts
from ...statistics.moments import Errors
from ...survey.rozo_covariance import shell_response
from .blocks import Block
from .catalogs import MockClusters
from .inversion import scaled_modes
from .published import Form, form_of
from .replay import Reading

#: A cluster likelihood's name, and "counts", "probes" for what its other binned probes add to
#: those, or a catalogue probe's name. For other likelihoods, "likelihood" and the name.
Key = tuple[str, str]
_RICHEST = 5  # times the last finite edge: where an unbinned forecast's cells end


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model at one point."""

    data: Mapping[Key, Block]
    derived: Array
    readings: Mapping[str, Reading]  #: of the likelihoods that are not in `data`


def forecast_counts(counts: Counts) -> Counts:
    """The counts as a forecast takes them: unbinned ones in fine bins, whatever the catalogue."""
    if counts.statistic != "unbinned":
        return counts
    edges = counts.clusters.survey.richness_edges
    return in_fine_cells(counts, _RICHEST * max(filter(math.isfinite, edges)))


def counts_block(counts: Counts, expected: Expectation) -> Block:
    """Of these counts, whose bins may be others than those of the prediction."""
    own, values = counts.clusters is expected.analysis.clusters, expected.values
    sums = expected.sums if own else counts.clusters.sums(expected.halos, values)
    mean = counts.cell_mean(sums)
    if counts.is_modelled:
        response = counts.cell_response(sums, values)
        return Block(mean, response, mean, counts.cells, counts.statistic != "gaussian")
    errors = counts.cell_errors(sums, values)
    if counts.fixed is not None:
        return replace(Block.gaussian(mean, errors), copies=counts.cells)
    if errors.response is not None:
        return Block(mean, errors.response, errors.blocks[0], counts.cells)
    response = shell_response(counts.clusters, sums)[counts.layout.index]
    return Block(mean, response, errors.covariance - response @ response.T, counts.cells)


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
        self.counts = {n: forecast_counts(x.analysis.counts) for n, x in self.clusters.items()}
        #: The other probes' covariances and mock clusters, which are fixed at the first point.
        self.errors: dict[str, Errors | None] = {}
        self.mocks: dict[Key, MockClusters] = {}
        self._whitening: dict[str, tuple[Array, Array]] = {}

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

    def __call__(self, point: Array) -> Snapshot:
        found = evaluate(self.model, point.tolist(), bounded=False)
        data: dict[Key, Block] = {}
        for name, expected in found.expectations.items():
            data[name, "counts"] = counts_block(self.counts[name], expected)
            if name not in self.errors:
                self.errors[name] = expected.errors
            if (errors := self.errors[name]) is not None:
                mean = errors.beyond_counts(expected.means)
                data[name, "probes"] = Block.gaussian(mean, errors.given_counts)
            for probe in expected.analysis.catalog_probes:
                if (name, probe) not in self.mocks:
                    self.mocks[name, probe] = MockClusters.draw(probe, expected, expected.analysis)
                data[name, probe] = self.mocks[name, probe].block(expected)
        readings = {}
        for name, likelihood in self.model.likelihood.items():
            if (form := form_of(likelihood)) is not None:
                data["likelihood", name] = self.whitened(name, form)
            elif name not in self.clusters:
                readings[name] = Reading.take(likelihood, found.loglikes[name])
        numbers = [np.nan if np.ndim(x := found.derived[n]) else x for n in self.derived_names]
        return Snapshot(data, np.array(numbers, dtype=float), readings)

    def whitened(self, name: str, form: Form) -> Block:
        """A likelihood's model vector, in units of its errors at the first point."""
        if not np.isfinite(form.vector).all():
            raise UnphysicalError(f"`{name}` has no model at these parameter values.")
        if name not in self._whitening:
            values, vectors, scale = scaled_modes(form.precision())
            kept = values > 1e-12 * values[-1]  # what is marginalised over leaves zeros
            matrix = (vectors[:, kept] * np.sqrt(values[kept])).T * scale
            self._whitening[name] = matrix, np.ones(len(matrix))
        matrix, ones = self._whitening[name]
        return Block(matrix @ form.vector, np.empty((len(ones), 0)), ones)
