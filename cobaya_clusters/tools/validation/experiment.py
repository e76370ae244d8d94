"""A model whose cluster data can be replaced by mocks. Its other likelihoods count as priors."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...aliases import Array
from ...analysis import Analysis, Data
from ...components.evaluation import evaluate
from ...components.fast_camb import exact
from ...components.posterior import Posterior
from ...errors import InputError, UnphysicalError
from ...statistics.moments import Errors
from ..inputs import build_model, reference_point
from ..mocks.survey import SurveyDrawer

_TRIALS = 40  # draws from the priors, to see how wide they are
_WIDEST = 1e5  # the ratio of their largest count to their least, beyond which they are too wide
_NEAR = 0.5  # the rms difference in ln counts, at which a truth's prior has fallen by one sigma


def has_given_errors(analysis: Analysis) -> bool:
    """Whether the counts have errors that no draw of halos would give them."""
    counts = analysis.counts
    return (counts.fixed is not None or counts.added is not None) and not analysis.catalog_probes


class Experiment(Posterior):
    """With `near_counts`, its priors are narrowed to the models that predict roughly those."""

    def __init__(self, info: Mapping[str, Any]) -> None:
        super().__init__(build_model(info))
        self.derived = list(self.model.parameterization.derived_params())
        self.near_counts: Array | None = None
        self._analyses = {name: each.analysis for name, each in self.clusters.items()}
        self._errors: dict[str, Errors | None] = {}
        self._own_data = self.data
        self._is_count = np.concatenate(
            [
                np.full(len(probe.layout.index), name == "counts")
                for each in self._analyses.values()
                for name, probe in each.binned.items()
            ]
        )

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
        extra_cells = sum(
            len(x.counts.layout.index) * (x.counts.cells - 1) for x in self._analyses.values()
        )
        return len(self._is_count) + extra_cells

    @property
    def is_all_binned(self) -> bool:
        """Whether the binned probes of clusters are the only data."""
        others = len(self.clusters) < len(self.model.likelihood)
        return not (others or any(each.catalog_probes for each in self._analyses.values()))

    def _counts(self, values: Array) -> Array:
        expectations = evaluate(self.model, values[self.cobaya_order]).expectations
        return np.concatenate([expectations[name].means["counts"] for name in self.clusters])

    def is_too_wide(self, rng: np.random.Generator) -> bool:
        """Whether the priors reach from surveys with no clusters to ones with absurdly many."""
        levels = rng.uniform(0.001, 0.999, (100 * _TRIALS, len(self.names)))
        totals: list[float] = []
        for values in self.space.values(self.space.quantiles(levels)):
            if len(totals) < _TRIALS and self.model.logprior(values[self.cobaya_order]) > -np.inf:
                # The cosmology stays near `ref` if other likelihoods may hold it there.
                if len(self.clusters) < len(self.model.likelihood):
                    values[: self.slow] = self.reference[: self.slow]
                with suppress(UnphysicalError):
                    totals.append(self._counts(values).sum())
        return bool(totals) and max(totals) > _WIDEST * max(min(totals), 1)

    def typical_counts(self) -> Array:
        """Those of the input's data, or without any, those at its reference point."""
        if len(self._own_data) < len(self.clusters):
            return self._counts(self.reference)
        vectors = [each.vector(self._own_data[name]) for name, each in self._analyses.items()]
        return np.concatenate(vectors)[self._is_count]

    def prepare(self) -> None:
        """Drop the data, train FastCAMB without them, and fix any modelled errors at `ref`."""
        self.data = {}
        for each in self.clusters.values():
            each.use_data(None)
        self.train()
        self._errors = {name: each.errors for name, each in self._analyses.items()}
        if any(each.probes and each.errors is None for each in self._analyses.values()):
            with exact(self.model):
                found = evaluate(self.model, reference_point(self.model)).expectations
            self._errors = {name: each.errors for name, each in found.items()}

    def rows(self, values: Array) -> Array:
        rows = super().rows(values)
        if self.near_counts is not None:
            counts = self.evaluations(rows).predictions[:, self._is_count]
            ratios = np.log((abs(counts) + 1) / (abs(self.near_counts) + 1))
            rows[:, 0] -= 0.5 * np.mean(ratios**2, axis=1) / _NEAR**2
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

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[list[Data], dict[str, float]]:
        """A mock of each cluster likelihood, and all the parameters behind them."""
        point = values[self.cobaya_order]
        if self.model.logprior(point) == -np.inf:
            raise InputError("The true point lies outside the priors.")
        expected = evaluate(self.model, point).expectations
        mocks = [
            analysis.draw(expected[name], rng, self._errors[name])
            if has_given_errors(analysis)
            else SurveyDrawer(expected[name], self._errors[name]).draw(rng).data
            for name, analysis in self._analyses.items()
        ]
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
        cls, fitted: Mapping[str, Any], sky: Mapping[str, Any] | None, for_mocks: bool
    ) -> "Experiments":
        return cls.of(fitted, sky).prepare(for_mocks)

    def prepare(self, for_mocks: bool) -> "Experiments":
        for each in dict.fromkeys((self.fitted, self.sky)):
            (each.prepare if for_mocks else each.train)()
        return self
