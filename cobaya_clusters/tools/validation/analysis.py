"""What validation asks of a Cobaya model: predictions, mocks, and posteriors for given data."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ...aliases import Array
from ...components.cluster_counts import ClusterCounts
from ...components.fast_camb import FastCAMB
from ...errors import InputError, UnphysicalError
from ...statistics.gaussian import Gaussian
from ..inputs import build_model, move_to, reference_point
from ..mocks.survey import Mock, SurveyDrawer
from .space import Space
from .surrogate import Evaluations

_COVARIANCES = 8  # the points over which the surrogate's covariance is averaged


def _counts(likelihood: ClusterCounts, counts: Array) -> Array:
    """(sky cells, bins in use)."""
    bins = np.prod(likelihood.cluster_model.survey.shape)
    return counts.reshape(-1, bins)[:, likelihood.counts_statistic.used]


def _vector(likelihood: ClusterCounts, counts: Array, observables: Sequence[Any]) -> Array:
    return np.concatenate([_counts(likelihood, counts).sum(axis=0), *observables])


class _Expectation:
    """One cluster likelihood's prediction at the model's last point."""

    def __init__(self, likelihood: ClusterCounts) -> None:
        self.likelihood = likelihood
        self.point = likelihood.current()
        self.cells = likelihood.cluster_model.survey.sky_cells or 1
        self.means = [e.predict(*self.point, likelihood.provider) for e in likelihood.observables]
        self.vector = _vector(likelihood, self.point[0].counts, self.means)

    def cell_covariance(self) -> Array:
        statistic = self.likelihood.counts_statistic
        return statistic.covariance(*self.point)[statistic.used][:, statistic.used]

    def covariance(self) -> Array:
        others = [each.errors.covariance for each in self.likelihood.observables if each.errors]
        return block_diag(self.cells * self.cell_covariance(), *others)

    def chi2(self, replicates: int, rng: np.random.Generator) -> Array:
        """That of the data, then those of data drawn as the likelihood assumes them."""
        likelihood, statistic = self.likelihood, self.likelihood.counts_statistic
        assert statistic.data.counts is not None
        errors = Gaussian(self.cell_covariance())
        mean = _counts(likelihood, self.point[0].counts) / self.cells
        counts = [_counts(likelihood, statistic.data.counts)]
        counts += [statistic.draw(*self.point, rng) for _ in range(replicates)]
        chi2 = np.array([errors.chi2(each - mean) for each in counts])
        for observable, expected in zip(likelihood.observables, self.means, strict=True):
            assert observable.errors is not None and observable.data is not None
            chi2[0] += observable.errors.chi2(observable.data - expected)
            chi2[1:] += rng.chisquare(len(expected), replicates)
        return chi2


class Analysis:
    """A model whose cluster data can be replaced. Its other likelihoods count as priors."""

    def __init__(self, info: Mapping[str, Any]) -> None:
        self.model = model = build_model(info)
        self.clusters = [
            each for each in model.likelihood.values() if isinstance(each, ClusterCounts)
        ]
        self._is_cluster = [isinstance(each, ClusterCounts) for each in model.likelihood.values()]
        self.sampled = list(model.parameterization.sampled_params())
        self.derived = list(model.parameterization.derived_params())
        self.space = Space(model.prior.pdf)

    def prepare(self) -> None:
        """Train FastCAMB, and fix any errors that are modelled, such as lensing's, at `ref`."""
        for theory in self.model.theory.values():
            if isinstance(theory, FastCAMB):
                theory.train()
        for likelihood in self.clusters:
            for each in likelihood.observables:
                if each.errors is None:
                    move_to(self.model, reference_point(self.model))
                    each.errors = each.errors_at(*likelihood.current(), likelihood.provider)
                if each.errors is None:
                    raise InputError(f"A mock of `{each.name}` needs {each.errors_remedy}.")

    @property
    def has_other_likelihoods(self) -> bool:
        return not all(self._is_cluster)

    @property
    def layout(self) -> list[tuple[Any, ...]]:
        """What another analysis must share for its mocks to be this one's data."""
        surveys = [(each.cluster_model.survey, each.observables) for each in self.clusters]
        return [
            (survey.z_edges, survey.richness_edges, survey.sky_cells, self._sizes(observables))
            for survey, observables in surveys
        ]

    @staticmethod
    def _sizes(observables: Sequence[Any]) -> dict[str, int]:
        return {each.name: each.errors.size for each in observables}

    def _parts(self) -> list[tuple[int, int, int]]:
        """For each cluster likelihood, its bins in use, its sky cells and its other data."""
        parts = []
        for each in self.clusters:
            survey = each.cluster_model.survey
            bins = _counts(each, np.zeros(survey.shape)).size
            parts.append((bins, survey.sky_cells or 1, sum(self._sizes(each.observables).values())))
        return parts

    @property
    def is_count(self) -> Array:
        """Which entries of the data vector, in which sky cells are added up, are counts."""
        return np.concatenate([np.arange(bins + rest) < bins for bins, _, rest in self._parts()])

    @property
    def data_points(self) -> int:
        return sum(bins * cells + rest for bins, cells, rest in self._parts())

    def _without_data(self) -> ExitStack:
        stack = ExitStack()
        for likelihood in self.clusters:
            stack.enter_context(likelihood.skipping_data())
        return stack

    def log_prior(self, points: Array) -> Evaluations:
        """The priors alone, which need no theory."""
        values = self.space.values(points)
        log_prior = np.array([self.model.logprior(each) for each in values])
        return Evaluations(points, log_prior + self.space.log_jacobian(points))

    def predict(self, points: Array) -> Evaluations:
        """The predictions, with the density of the priors and the other likelihoods."""
        with self._without_data():
            return self.evaluate(points, covariances=0)

    def evaluate(self, points: Array, covariances: int = _COVARIANCES) -> Evaluations:
        """The posterior. `derived` holds the derived parameters and then the clusters' ln L."""
        log_density = np.full(len(points), -np.inf)
        mean = np.zeros((len(points), len(self.is_count)))
        derived = np.zeros((len(points), len(self.derived) + 1))
        matrices: list[Array] = []
        for row, values in enumerate(self.space.values(points)):
            result = self.model.logposterior(values)
            if result.logpost == -np.inf:
                continue
            try:
                expected = [_Expectation(each) for each in self.clusters]
                if len(matrices) < covariances:
                    matrices.append(block_diag(*(each.covariance() for each in expected)))
            except UnphysicalError:
                continue
            log_density[row] = result.logpost
            mean[row] = np.concatenate([each.vector for each in expected])
            derived[row] = *result.derived, np.sum(result.loglikes, where=self._is_cluster)
        covariance = np.mean(matrices, axis=0) if matrices else None
        log_density += self.space.log_jacobian(points)
        return Evaluations(points, log_density, mean, derived, covariance)

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[list[Mock], dict[str, float]]:
        """A mock of each cluster likelihood, halo by halo, and all the parameters behind them."""
        with self._without_data():
            if self.model.logposterior(values).logpost == -np.inf:
                raise InputError("The true point lies outside the priors, or has no cosmology.")
            mocks = [SurveyDrawer(each).draw(rng) for each in self.clusters]
        self.use(mocks)  # some derived parameters come only with the data
        truth = self.model.logposterior(values, as_dict=True)["derived"]
        truth |= self.model.parameterization.constant_params()
        return mocks, truth | dict(zip(self.sampled, values, strict=True))

    def use(self, mocks: Sequence[Mock]) -> Array:
        """Take these mocks as the data, and return them as a vector."""
        vectors = []
        for likelihood, mock in zip(self.clusters, mocks, strict=True):
            likelihood.use_data(mock.counts, mock.rows, mock.observables)
            others = [each.data for each in likelihood.observables]
            vectors.append(_vector(likelihood, mock.counts, others))
        return np.concatenate(vectors).astype(float)

    def chi2(self, values: Array, replicates: int, rng: np.random.Generator) -> Array:
        """The data's chi2 at these values, then each replicate's; NaN if the model has none."""
        if self.model.logposterior(values).logpost == -np.inf:
            return np.full(replicates + 1, np.nan)
        return np.sum([_Expectation(each).chi2(replicates, rng) for each in self.clusters], axis=0)
