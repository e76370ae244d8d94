"""What validation asks of a Cobaya model: predictions, mocks, and posteriors for given data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ...aliases import Array
from ...analysis import Data
from ...components.evaluation import cluster_likelihoods, evaluate
from ...components.fast_camb import FastCAMB, exact
from ...errors import InputError, UnphysicalError
from ...statistics.moments import Errors
from ..inputs import build_model, reference_point
from ..mocks.survey import Mock, SurveyDrawer
from .space import Space
from .surrogate import Evaluations

_COVARIANCES = 8  # the points over which the surrogate's covariance is averaged


class Analysis:
    """A model whose cluster data can be replaced. Its other likelihoods count as priors."""

    def __init__(self, info: Mapping[str, Any]) -> None:
        self.model = model = build_model(info)
        self.clusters = cluster_likelihoods(model)
        self._analyses = {name: each.analysis for name, each in self.clusters.items()}
        self._data: dict[str, Data] = {n: x.data for n, x in self.clusters.items() if x.has_data}
        self._errors: dict[str, Errors | None] = {}
        self.sampled = list(model.parameterization.sampled_params())
        self.derived = list(model.parameterization.derived_params())
        self.space = Space(model.prior.pdf)

    def prepare(self) -> None:
        """Train FastCAMB, and fix any errors that are modelled, such as lensing's, at `ref`."""
        for theory in self.model.theory.values():
            if isinstance(theory, FastCAMB):
                theory.train()
        self._errors = {name: each.errors for name, each in self._analyses.items()}
        if any(each.probes and each.errors is None for each in self._analyses.values()):
            with exact(self.model):
                found = evaluate(self.model, reference_point(self.model)).expectations
            self._errors = {name: each.errors for name, each in found.items()}

    @property
    def has_other_likelihoods(self) -> bool:
        return len(self.clusters) < len(self.model.likelihood)

    @property
    def layout(self) -> list[tuple[Any, ...]]:
        """What another analysis must share for its mocks to be this one's data."""
        return [
            (
                *(each.survey.z_edges, each.survey.richness_edges, each.survey.sky_cells),
                {name: len(rows) for name, rows in each.rows.items()},
            )
            for each in self._analyses.values()
        ]

    def _parts(self) -> list[tuple[int, int, int]]:
        """For each cluster likelihood, its bins in use, its sky cells and its other data."""
        return [
            (len(each.counts.layout.index), each.counts.cells, sum(map(len, each.rows.values())))
            for each in self._analyses.values()
        ]

    @property
    def is_count(self) -> Array:
        """Which entries of the data vector, in which sky cells are added up, are counts."""
        return np.concatenate([np.arange(bins + rest) < bins for bins, _, rest in self._parts()])

    @property
    def data_points(self) -> int:
        return sum(bins * cells + rest for bins, cells, rest in self._parts())

    def log_prior(self, points: Array) -> Evaluations:
        """The priors alone, which need no theory."""
        values = self.space.values(points)
        log_prior = np.array([self.model.logprior(each) for each in values])
        return Evaluations(points, log_prior + self.space.log_jacobian(points))

    def predict(self, points: Array) -> Evaluations:
        """The predictions, with the density of the priors and the other likelihoods."""
        return self.evaluate(points, covariances=0, with_data=False)

    def evaluate(
        self, points: Array, covariances: int = _COVARIANCES, with_data: bool = True
    ) -> Evaluations:
        """The posterior. `derived` holds the derived parameters and then the clusters' ln L."""
        log_density = np.full(len(points), -np.inf)
        mean = np.zeros((len(points), len(self.is_count)))
        derived = np.zeros((len(points), len(self.derived) + 1))
        matrices: list[Array] = []
        for row, values in enumerate(self.space.values(points)):
            if (log_prior := self.model.logprior(values)) == -np.inf:
                continue
            try:
                found = evaluate(self.model, values, with_data and self._data)
                expected = found.expectations
                if len(matrices) < covariances:
                    moments = (each.moments(self._errors[name]) for name, each in expected.items())
                    matrices.append(block_diag(*(each.covariance for each in moments)))
            except UnphysicalError:
                continue
            log_density[row] = log_prior + sum(found.loglikes.values())
            mean[row] = np.concatenate([each.vector for each in expected.values()])
            derived[row] = *found.derived.values(), sum(map(found.loglikes.get, expected))
        covariance = np.mean(matrices, axis=0) if matrices else None
        log_density += self.space.log_jacobian(points)
        return Evaluations(points, log_density, mean, derived, covariance)

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[list[Mock], dict[str, float]]:
        """A mock of each cluster likelihood, halo by halo, and all the parameters behind them."""
        if self.model.logprior(values) == -np.inf:
            raise InputError("The true point lies outside the priors.")
        expected = evaluate(self.model, values).expectations
        mocks = [
            SurveyDrawer(expected[name], self._errors[name]).draw(rng) for name in self.clusters
        ]
        self.use(mocks)  # some derived parameters come only with the data
        truth = {**evaluate(self.model, values, self._data).derived}
        truth |= self.model.parameterization.constant_params()
        return mocks, truth | dict(zip(self.sampled, values, strict=True))

    def use(self, mocks: Sequence[Mock]) -> Array:
        """Take these mocks as the data, with this input's errors, and return them as a vector."""
        pairs = zip(self.clusters, mocks, strict=True)
        self._data = {name: replace(mock.data, errors=self._errors[name]) for name, mock in pairs}
        return np.concatenate([x.vector(self._data[name]) for name, x in self._analyses.items()])

    def chi2(self, values: Array, replicates: int, rng: np.random.Generator) -> Array:
        """The data's chi2 at these values, then each replicate's; NaN if the model has none."""
        try:
            found = evaluate(self.model, values).expectations
        except UnphysicalError:
            return np.full(replicates + 1, np.nan)
        total = np.zeros(replicates + 1) if self.model.logprior(values) > -np.inf else np.nan
        for name, expected in found.items():
            analysis, data = expected.analysis, self._data[name]
            drawn = [analysis.draw(expected, rng, data.errors) for _ in range(replicates)]
            chi2 = expected.moments(data.errors).chi2
            total = total + np.array([chi2(analysis.points(x))["total"] for x in (data, *drawn)])
        return np.asarray(total)
