"""A model whose cluster data can be replaced by mocks. Its other likelihoods count as priors."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...aliases import Array
from ...analysis import Analysis, Data, Expectation
from ...components.evaluation import evaluate
from ...components.fast_camb import exact
from ...components.posterior import Posterior
from ...errors import InputError, UnphysicalError
from ...inference.weights import whitening
from ...statistics.moments import Errors
from ..inputs import build_model, reference_point
from ..mocks.survey import SurveyDrawer

_TRIALS = 40  # draws from the priors, to see how wide they are
_WIDEST = 1e5  # the ratio of their largest count to their least, beyond which they are too wide


class Narrowing(NamedTuple):
    """A further Gaussian prior on some parameters."""

    names: list[str]
    mean: Array
    covariance: Array


def has_given_errors(analysis: Analysis) -> bool:
    """Whether the counts have errors that no draw of halos would give them."""
    counts = analysis.counts
    return (counts.fixed is not None or counts.added is not None) and not analysis.catalog_probes


class Experiment(Posterior):
    """Its priors are multiplied by `narrowing`, if there is one."""

    def __init__(self, info: Mapping[str, Any]) -> None:
        super().__init__(build_model(info))
        self.derived = list(self.model.parameterization.derived_params())
        self.narrowing: Narrowing | None = None
        self._analyses = {name: each.analysis for name, each in self.clusters.items()}
        self._errors: dict[str, Errors | None] = {}

    @property
    def layout(self) -> list[tuple[Any, ...]]:
        """What another experiment must share for its mocks to be this one's data."""
        return [
            (
                *(each.survey.z_edges, each.survey.richness_edges, each.survey.sky_cells),
                {name: len(rows) for name, rows in each.rows.items()},
                list(each.catalog_probes),
            )
            for each in self._analyses.values()
        ]

    @property
    def data_points(self) -> int:
        return sum(
            len(each.counts.layout.index) * each.counts.cells + sum(map(len, each.rows.values()))
            for each in self._analyses.values()
        )

    @property
    def is_all_binned(self) -> bool:
        """Whether the binned probes of clusters are the only data."""
        others = len(self.clusters) < len(self.model.likelihood)
        return not (others or any(each.catalog_probes for each in self._analyses.values()))

    def is_too_wide(self) -> bool:
        """Whether the priors are too wide for FastCAMB, or allow absurdly many clusters."""
        if any(each.region == "posterior" for each in self._fits):
            return True
        levels = np.random.default_rng(0).uniform(0.001, 0.999, (100 * _TRIALS, len(self.names)))
        draws = self.space.values(self.space.quantiles(levels))
        draws[:, : self.slow] = self.reference[: self.slow]
        totals: list[float] = []
        with exact(self.model):
            for point in draws[:, self.cobaya_order]:
                if len(totals) < _TRIALS and self.model.logprior(point) > -np.inf:
                    with suppress(UnphysicalError):
                        found = evaluate(self.model, point).expectations.values()
                        totals.append(sum(each.means["counts"].sum() for each in found))
        return bool(totals) and max(totals) > _WIDEST * max(min(totals), 1)

    def prepare(self, near_data: bool) -> None:
        """Fix any modelled errors at `ref`, and train FastCAMB: `near_data`, or else without any.

        A mock at `ref` stands in for data that are missing.
        """
        self._errors = {name: each.errors for name, each in self._analyses.items()}
        lacks_data = near_data and len(self.data) < len(self.clusters)
        if lacks_data or any(x.probes and x.errors is None for x in self._analyses.values()):
            with exact(self.model):
                found = evaluate(self.model, reference_point(self.model)).expectations
            self._errors = {name: each.errors for name, each in found.items()}
            if lacks_data:
                self.use(
                    [
                        self._mock(name, found[name], np.random.default_rng(0))
                        for name in self.clusters
                    ]
                )
        self.data = self.data if near_data else {}
        for name, each in self.clusters.items():
            each.use_data(self.data.get(name))
        self.train()

    def rows(self, values: Array, declined: float = -np.inf) -> Array:
        rows = super().rows(values, declined)
        if self.narrowing is not None:
            names, mean, covariance = self.narrowing
            offsets = values[:, [self.names.index(name) for name in names]] - mean
            rows[:, 0] -= 0.5 * np.sum((offsets @ whitening(covariance).T) ** 2, axis=1)
        return rows

    def heights(self, values: Array) -> Array:
        return np.nan_to_num(self.quick_rows(values)[:, :1], nan=-np.inf, neginf=-np.inf)

    def quantities(self, values: Array, records: Array) -> dict[str, Array]:
        """The sampled and derived parameters of some samples, and the clusters' "ln L"."""
        found = self.unpack(records.T)
        loglikes = dict(zip(self.model.likelihood, found.loglikes, strict=True))
        named = dict(zip([*self.names, *self.derived], [*values.T, *found.derived], strict=True))
        return named | {"ln L": np.sum([loglikes[name] for name in self.clusters], axis=0)}

    def use(self, mocks: list[Data]) -> None:
        """Take these as the data, with this input's errors."""
        pairs = zip(self.clusters, mocks, strict=True)
        self.data = {name: replace(each, errors=self._errors[name]) for name, each in pairs}

    def _mock(self, name: str, expected: Expectation, rng: np.random.Generator) -> Data:
        if has_given_errors(expected.analysis):
            return expected.analysis.draw(expected, rng, self._errors[name])
        return SurveyDrawer(expected, self._errors[name]).draw(rng).data

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[list[Data], dict[str, float]]:
        """A mock of each cluster likelihood, and all the parameters behind them."""
        point = values[self.cobaya_order]
        if self.model.logprior(point) == -np.inf:
            raise InputError("The true point lies outside the priors.")
        expected = evaluate(self.model, point).expectations
        mocks = [self._mock(name, expected[name], rng) for name in self.clusters]
        self.use(mocks)  # some derived parameters come only with the data
        truth = {**evaluate(self.model, point, self.data).derived}
        truth |= self.model.parameterization.constant_params()
        return mocks, truth | dict(zip(self.names, values, strict=True))


@dataclass(frozen=True)
class Experiments:
    fitted: Experiment
    sky: Experiment  #: draws the mocks

    @classmethod
    def of(cls, fitted: Mapping[str, Any], sky: Mapping[str, Any] | None) -> "Experiments":
        experiment = Experiment(fitted)
        return cls(experiment, experiment if sky is None else Experiment(sky))

    @classmethod
    def prepared(
        cls, fitted: Mapping[str, Any], sky: Mapping[str, Any] | None, near_data: bool
    ) -> "Experiments":
        return cls.of(fitted, sky).prepare(near_data)

    def prepare(self, near_data: bool) -> "Experiments":
        for each in dict.fromkeys((self.fitted, self.sky)):
            each.prepare(near_data)
        return self
