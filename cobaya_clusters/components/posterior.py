"""A Cobaya model as a posterior that the importance sampler can draw from."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from cobaya.likelihood import is_LikelihoodInterface
from cobaya.model import LogPosterior, Model, get_model

from ..aliases import Array
from ..errors import UnphysicalError
from ..inference.residuals import residuals
from ..inference.space import Space
from ..inference.target import Evaluations, Target
from .evaluation import cluster_likelihoods, evaluate
from .fast_camb import FastCAMB, fit_only
from .halo_mass_function import HaloMassFunction

#: One of the methods of `Posterior` that give a row for each row of values.
Task = Callable[["Posterior", Array], Array]


class Posterior:
    """Its values have the slow parameters first, in the order of `names`.

    A row of results holds ln posterior, a record (the priors, the likelihoods and the derived
    parameters) and the cluster likelihoods' predictions.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.clusters = model, cluster_likelihoods(model)
        sampled = list(model.parameterization.sampled_params())
        theories = {
            name: [
                each for each in model.sampled_dependence[name] if not is_LikelihoodInterface(each)
            ]
            for name in sampled
        }
        self.names = sorted(sampled, key=lambda name: -len(theories[name]))
        self._slow = sum(
            not all(isinstance(each, HaloMassFunction) for each in used)
            for used in theories.values()
        )
        self._order = [sampled.index(name) for name in self.names]
        #: Indexes values to put them in Cobaya's order.
        self.cobaya_order = np.argsort(self._order)
        self.space = Space([model.prior.pdf[index] for index in self._order])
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
        self.train()
        return self

    def train(self) -> None:
        """Make or load FastCAMB's fit now, so that other processes find it in the cache."""
        for each in self._fits:
            each.train()

    @property
    def _is_fitted(self) -> bool:
        return any(each.trained for each in self._fits)

    def _row(self, values: Array) -> Array | None:
        if not self.clusters:
            found = self.model.logposterior(values)
            parts = [found.logpriors, found.loglikes, found.derived]
            return np.hstack([found.logpost, *parts]) if np.isfinite(found.logpost) else None
        if not np.isfinite(sum(logpriors := self.model.logpriors(values))):
            return None
        try:
            point = evaluate(self.model, values, True)
            vectors = [point.expectations[name].vector for name in self.clusters]
        except UnphysicalError:
            return None
        loglikes = list(point.loglikes.values())
        logpost, derived = sum(logpriors) + sum(loglikes), list(point.derived.values())
        return np.hstack([logpost, logpriors, loglikes, derived, *vectors])

    def quick_rows(self, values: Array) -> Array:
        """As `rows`, but with NaN wherever FastCAMB may have declined to run CAMB."""
        with fit_only(self.model):
            rows = self.rows(values)
        for index in np.flatnonzero(np.isinf(rows[:, 0])) if self._is_fitted else ():
            if np.isfinite(self.model.logprior(values[index, self.cobaya_order])):
                rows[index, 0] = np.nan
        return rows

    def rows(self, values: Array) -> Array:
        """A row of results for each row of `values`."""
        rows = np.zeros((len(values), self._ends[-1] + sum(self._sizes)))
        for row, point in zip(rows, values[:, self.cobaya_order], strict=True):
            if (found := self._row(point)) is None or not np.isfinite(found[0]):
                row[0] = -np.inf
            else:
                row[:] = found
        return rows

    def heights(self, values: Array) -> Array:
        """ln posterior alone, as a column. It is -inf wherever FastCAMB would have to run CAMB."""
        with fit_only(self.model):
            heights = [self.model.logpost(point) for point in values[:, self.cobaya_order]]
        return np.where(np.isfinite(heights), heights, -np.inf)[:, None]

    def evaluations(self, rows: Array) -> Evaluations:
        return Evaluations(rows[:, 0], rows[:, self._ends[-1] :], rows[:, 1 : self._ends[-1]])

    def unpack(self, record: Array) -> LogPosterior:
        logpriors, loglikes, derived, _ = np.split(record, self._ends[1:] - 1)
        return LogPosterior(logpriors=logpriors, loglikes=loglikes, derived=derived)

    def _residuals(self, predictions: Array, best: Array) -> Array:
        if not self.clusters:
            return predictions
        near, parts = evaluate(self.model, best[self.cobaya_order]).expectations, []
        columns = np.split(predictions, np.cumsum(self._sizes)[:-1], axis=1)
        for (name, each), own in zip(self.clusters.items(), columns, strict=True):
            moments = near[name].moments(each.data.errors)
            parts.append(residuals(own, each.analysis.vector(each.data), moments))
        return np.hstack(parts)

    def _starts(self) -> list[Array]:
        """The centre of each `ref`, and the peak about which FastCAMB has learned."""
        prior, centre = self.model.prior, {}
        for name, index in zip(self.names, self._order, strict=True):
            ref = prior.ref_pdf[index]
            if isinstance(ref, Real) and not math.isnan(ref):
                centre[name] = float(ref)
            else:
                centre[name] = (ref if hasattr(ref, "median") else prior.pdf[index]).median()
        points = [centre, *(centre | each.peak for each in self._fits if each.peak)]
        return [np.array([point[name] for name in self.names]) for point in points]

    def target(self, run: Callable[[Task, Array], Array] | None = None) -> Target:
        """`run(method, values)` may stand in for calling a method, to share its work out."""
        call = run or (lambda task, values: task(self, values))

        def evaluations(task: Task, values: Array) -> Evaluations:
            return self.evaluations(call(task, values))

        return Target(
            self.space,
            partial(evaluations, Posterior.quick_rows),
            lambda values: call(Posterior.heights, values)[:, 0],
            self._starts(),
            self._slow,
            self._residuals,
            partial(evaluations, Posterior.rows) if self._is_fitted else None,
        )
