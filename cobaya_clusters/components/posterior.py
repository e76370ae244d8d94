"""A Cobaya model as a posterior that the importance sampler can draw from."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from cobaya.likelihood import is_LikelihoodInterface
from cobaya.model import LogPosterior, Model, get_model

from ..aliases import Array
from ..data.catalog import Catalog
from ..errors import UnphysicalError
from ..inference.residuals import residuals
from ..inference.space import Space
from ..inference.target import Evaluations, Target
from ..probes.follow_up.probe import FollowUp
from .evaluation import ComponentError, cluster_likelihoods, evaluate, reference_point
from .fast_camb import FastCAMB, fit_only
from .halo_mass_function import HaloMassFunction

#: The methods of `Posterior` that give a row for each row of values.
TASKS = "heights", "quick_rows", "rows"
_MOST_SCORES = 1000


class Posterior:
    """Its values have the slow parameters first, in the order of `names`.

    A row of results holds ln posterior, a record (the priors, the likelihoods and the derived
    parameters), the cluster likelihoods' predictions and the normal scores of their follow-up.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.clusters = model, cluster_likelihoods(model)
        #: What each cluster likelihood scores. With none, they only say where the model is defined.
        self.data = {name: each.data for name, each in self.clusters.items() if each.has_data}
        sampled = list(model.parameterization.sampled_params())
        theories = {
            name: [
                each for each in model.sampled_dependence[name] if not is_LikelihoodInterface(each)
            ]
            for name in sampled
        }
        self.names = sorted(sampled, key=lambda name: -len(theories[name]))
        self.slow = sum(
            not all(isinstance(each, HaloMassFunction) for each in used)
            for used in theories.values()
        )
        self._order = [sampled.index(name) for name in self.names]
        #: Indexes values to put them in Cobaya's order.
        self.cobaya_order = np.argsort(self._order)
        self.space = Space([model.prior.pdf[index] for index in self._order], self.slow)
        parts = [1, len(list(model.prior)), len(model.likelihood)]
        self._ends = np.cumsum([*parts, len(model.parameterization.derived_params())])
        self._sizes = [
            sum(len(probe.layout.index) for probe in each.analysis.binned.values())
            for each in self.clusters.values()
        ]
        self._fits = [each for each in model.theory.values() if isinstance(each, FastCAMB)]

    @classmethod
    def of(cls, info: Mapping[str, Any], data: Mapping[str, Any]) -> "Posterior":
        """A trained copy of a model, whose cluster likelihoods fit these `data`."""
        self = cls(get_model(info))
        for name, each in data.items():
            self.clusters[name].use_data(each)
        self.data = dict(data)
        self.train()
        return self

    def train(self) -> None:
        """Make or load FastCAMB's fit now, so that other processes find it in the cache."""
        for each in self._fits:
            each.train()

    @property
    def _is_fitted(self) -> bool:
        return any(each.trained for each in self._fits)

    def _follow_ups(self) -> Iterator[tuple[str, FollowUp, Catalog, int]]:
        """Small samples, whose normal scores are imitated too. A large one's ln L is a parabola."""
        for name, data in self.data.items():
            analysis = self.clusters[name].analysis
            for probe in analysis.catalog_probes.values():
                if isinstance(probe, FollowUp) and data.catalog is not None:
                    catalog = analysis.fitted_catalog(data)
                    assert catalog is not None
                    if (size := len(probe.observables) * len(catalog.z)) <= _MOST_SCORES:
                        yield name, probe, catalog, size

    def _row(self, values: Array) -> Array | None:
        if not np.isfinite(sum(logpriors := self.model.logpriors(values))):
            return None
        point = evaluate(self.model, values, self.data)
        loglikes = list(point.loglikes.values())
        logpost, derived = sum(logpriors) + sum(loglikes), list(point.derived.values())
        vectors = [point.expectations[name].vector for name in self.clusters]
        if not np.isfinite(logpost):
            return None
        for name, probe, catalog, size in self._follow_ups():
            expected = point.expectations[name]
            scores = probe.sample(catalog).expected(expected.sums, expected.values).score
            vectors.append(np.pad(np.nan_to_num(scores).ravel(), (0, size))[:size].clip(-40, 40))
        return np.hstack([logpost, logpriors, loglikes, derived, *vectors])

    def quick_rows(self, values: Array) -> Array:
        """As `rows`, but with NaN for ln posterior wherever FastCAMB would have to run CAMB."""
        with fit_only(self.model):
            return self.rows(values, np.nan if self._is_fitted else -np.inf)

    def rows(self, values: Array, declined: float = -np.inf) -> Array:
        """A row of results for each row of `values`. `declined` marks those FastCAMB rejects."""
        scores = sum(size for *_, size in self._follow_ups())
        rows = np.zeros((len(values), self._ends[-1] + sum(self._sizes) + scores))
        rows[:, 0] = -np.inf
        for row, point in zip(rows, values[:, self.cobaya_order], strict=True):
            try:
                if (found := self._row(point)) is not None:
                    row[:] = found
            except UnphysicalError as error:
                if isinstance(error, ComponentError) and error.component in self._fits:
                    row[0] = declined
        return rows

    def heights(self, values: Array) -> Array:
        """ln posterior alone, as a column. It is -inf wherever FastCAMB would have to run CAMB."""
        with fit_only(self.model):
            heights = [self.model.logpost(point) for point in values[:, self.cobaya_order]]
        return np.where(np.isfinite(heights), heights, -np.inf)[:, None]

    def do(self, task: str, values: Array) -> Array:
        """One of the `TASKS`."""
        return getattr(self, task)(values)

    def evaluations(self, rows: Array) -> Evaluations:
        return Evaluations(rows[:, 0], rows[:, self._ends[-1] :], rows[:, 1 : self._ends[-1]])

    def unpack(self, record: Array) -> LogPosterior:
        logpriors, loglikes, derived, _ = np.split(record, self._ends[1:] - 1)
        return LogPosterior(logpriors=logpriors, loglikes=loglikes, derived=derived)

    def _residuals(self, predictions: Array, best: Array) -> Array:
        if not self.data:
            return predictions[:, :0]
        near, parts = evaluate(self.model, best[self.cobaya_order]).expectations, []
        *columns, scores = np.split(predictions, np.cumsum(self._sizes), axis=1)
        for (name, each), own in zip(self.clusters.items(), columns, strict=True):
            moments = near[name].moments(self.data[name].errors)
            parts.append(residuals(own, each.analysis.vector(self.data[name]), moments))
        return np.hstack([*parts, scores[:, scores.any(axis=0)]])

    @cached_property
    def reference(self) -> Array:
        """The centre of each `ref`, or else of its prior."""
        point = reference_point(self.model)
        return np.array([point[name] for name in self.names])

    def _starts(self) -> list[Array]:
        """The reference point, and the peak that FastCAMB has found."""
        peaks = [each.peak for each in self._fits if each.peak]
        return [self.reference, *(np.array([each[name] for name in self.names]) for each in peaks)]

    def target(self, run: Callable[[str, Array], Array] | None = None) -> Target:
        """`run` may stand in for `do`, to share its work out."""
        call = run or self.do

        def evaluations(task: str, values: Array) -> Evaluations:
            return self.evaluations(call(task, values))

        return Target(
            self.space,
            partial(evaluations, "quick_rows"),
            lambda values: call("heights", values)[:, 0],
            self._starts(),
            self.slow,
            self._residuals,
            partial(evaluations, "rows") if self._is_fitted else None,
            is_cheap=not self.model.theory,
        )
