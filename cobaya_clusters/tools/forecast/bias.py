"""The shift of the parameters when a sky is fitted with the wrong model."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...aliases import Array
from ...analysis import Analysis
from ...components.evaluation import evaluate
from ...errors import InputError
from ...probes.counts.probe import Counts
from ...probes.layout import Axis
from ..inputs import Params, Source, prepare
from .blocks import Block, pull
from .catalogs import MockClusters
from .evaluation import Evaluator, Key, counts_block
from .expansion import Expansion
from .fisher import evaluator_at, forecast_of
from .matrix import Forecast
from .minimum import Objective
from .moment_fit import moment_fit
from .published import form_of

# The minimiser keeps to the priors' limits itself. This much of a pull towards the truth only
# chooses a point along directions that nothing constrains.
_TIE_BREAK = 1e-3

_log = logging.getLogger("bias")


@dataclass(frozen=True, eq=False)
class Bias:
    """Shifts are the fit less the true value, for the sampled and then the derived parameters."""

    #: Where the true input lacks a parameter, the fitted input's reference value stands in.
    true_values: Mapping[str, float]
    without_truth: tuple[str, ...]  #: those parameters
    sigma: Mapping[str, float]  #: the fitted model's errors
    linear: Mapping[str, float]  #: Eq. 15 of Erickson et al. 2011
    exact: Mapping[str, float]  #: at the peak of the expected posterior; empty if not sought
    converged: bool
    at_limit: tuple[str, ...]  #: the parameters that their priors' limits stop at that peak
    #: What the wrong model adds to the expected chi2 of the data at its best fit.
    chi2: float | None
    #: The clean `mass_proxy` with the moments of a blended one, about which Eq. 15 then expands.
    moment_fit: Mapping[str, float]
    forecast: Forecast  #: of the fitted model

    def _in_sigma(self, shifts: Mapping[str, float]) -> dict[str, float]:
        return {name: shift / self.sigma[name] for name, shift in shifts.items()}

    @property
    def linear_in_sigma(self) -> dict[str, float]:
        return self._in_sigma(self.linear)

    @property
    def exact_in_sigma(self) -> dict[str, float]:
        return self._in_sigma(self.exact)


def _pair_likelihoods(true: Evaluator, fitted: Evaluator) -> dict[str, str]:
    """The true likelihood's name for each fitted one's."""
    if len(true.clusters) == len(fitted.clusters) == 1:
        return dict(zip(fitted.clusters, true.clusters, strict=True))
    if missing := [name for name in fitted.clusters if name not in true.clusters]:
        raise InputError(
            f"The true input has no likelihood named {', '.join(missing)}. Give each survey the "
            "same name in both inputs."
        )
    return {name: name for name in fitted.clusters}


def _check_same_bins(true: Analysis, fitted: Analysis) -> None:
    for option in ("z_edges", "richness_edges", "sky_cells"):
        a, b = (np.asarray(getattr(each.survey, option) or 0) for each in (true, fitted))
        if a.shape != b.shape or not np.allclose(a, b):
            raise InputError(f"The two inputs differ in `{option}`. Give them the same bins.")
    for name, probe in fitted.probes.items():
        other = true.probes.get(name)
        if not (
            other is not None
            and (other.label, other.scale_label) == (probe.label, probe.scale_label)
            and all(map(Axis.matches, other.layout.axes, probe.layout.axes))
        ):
            raise InputError(
                f"The true input needs `{name}` too, with the fitted input's bins, cuts and units."
            )
    for name, single in fitted.catalog_probes.items():
        if name not in true.catalog_probes or {*single.columns} != {
            *true.catalog_probes[name].columns
        }:
            raise InputError(f"The true input needs `{name}` too, with the fitted input's columns.")


def _same_data(true: Any, fitted: Any) -> bool:
    """Whether two other likelihoods of one name have the same model vector."""
    return type(true) is type(fitted) and all(
        repr(getattr(true, option, None)) == repr(getattr(fitted, option, None))
        for option in (
            "model",
            "mean",
            "parameters",
            "dataset_file",
            "dataset_params",
            "measurements_file",
        )
    )


def _as_analysed(true: Analysis, fitted: Counts) -> Counts:
    """The true model under the fitted input's statistic, covariance and cuts."""
    bins = fitted.clusters.survey
    survey = replace(true.survey, z_edges=bins.z_edges, richness_edges=bins.richness_edges)
    clusters = replace(true.clusters, survey=survey)
    return Counts.of(clusters, fitted.layout, fitted.statistic, fitted.covariance, fitted.added)


class Comparison:
    """A true sky, and the fitted model expanded about the truth."""

    def __init__(
        self, true: Source, fitted: Source, params: Params = None, progress: bool = False
    ) -> None:
        self.evaluator, reference = evaluator_at(fitted)
        self._observe(true, params)
        names, prior = self.evaluator.names, self.evaluator.model.prior
        self.truth = np.array(
            [self.known.get(*pair) for pair in zip(names, reference, strict=True)]
        )
        start = np.array(
            [self.moment_fit.get(*pair) for pair in zip(names, self.truth, strict=True)]
        )
        if not (set(self.moment_fit) <= set(names) and np.isfinite(prior.logp(start))):
            start = self.truth
        with self.evaluator.ready():
            self.expansion = Expansion(self.evaluator, start, progress=progress)
            self.forecast = forecast_of(self.expansion)
        for key, block in self.expansion.centre.data.items():
            # All errors are the fitted input's. What the true one lacks is taken to be unbiased.
            if key[0] == "likelihood" and (form := self._forms.get(key[1])) is not None:
                block = self.evaluator.whitened(key[1], form)
            if key[1] == "probes" and (errors := self.evaluator.errors[key[0]]) is not None:
                block = replace(block, mean=errors.beyond_counts(self._true_means[key[0]]))
            self.sky.setdefault(key, block)

    def _observe(self, true: Source, params: Params) -> None:
        model, point = prepare(true, params, only_clusters=False)
        evaluator, fitted = Evaluator(model), self.evaluator
        pairs = _pair_likelihoods(evaluator, fitted)
        for name, true_name in pairs.items():
            _check_same_bins(evaluator.clusters[true_name].analysis, fitted.clusters[name].analysis)
        self.moment_fit: dict[str, float] = {}
        self.sky: dict[Key, Block] = {}
        self._true_means: dict[str, dict[str, Array]] = {}
        with evaluator.ready():
            seen = evaluate(model, point, bounded=False)
            self._forms = {
                name: form_of(each)
                for name, each in model.likelihood.items()
                if _same_data(each, fitted.model.likelihood.get(name))
            }
        for name, true_name in pairs.items():
            sky, likelihood = seen.expectations[true_name], fitted.clusters[name]
            found = moment_fit(sky.analysis.clusters, sky.values, likelihood.analysis.clusters)
            self.moment_fit |= {(likelihood.prefix or "") + key: found[key] for key in found}
            counts = _as_analysed(sky.analysis, fitted.counts[name])
            self.sky[name, "counts"] = counts_block(counts, sky)
            for probe in likelihood.analysis.catalog_probes:
                fitted.mocks[name, probe] = MockClusters.draw(probe, sky, likelihood.analysis)
                self.sky[name, probe] = fitted.mocks[name, probe].block()
            probes = likelihood.analysis.binned.items()
            self._true_means[name] = {n: probe.layout.pack(sky.grids[n]) for n, probe in probes}
        self.known = {name: seen.derived[name] for name in evaluator.derived_names}
        self.known |= model.parameterization.constant_params()
        self.known |= model.parameterization.to_input(point)

    def objective(self, ranges: float) -> Objective:
        """`ranges` is the weight of the Gaussians that stand in for the flat priors' limits."""
        forecast = self.forecast
        others = [forecast.terms[f"likelihood: {name}"] for name in self.expansion.centre.readings]
        written = {
            name: term for name, term in forecast.terms.items() if name.startswith("prior: ")
        }
        unbiased = sum(others, ranges * forecast.range_precision)
        priors = replace(forecast, terms=written).matrix
        return Objective(self.expansion, self.sky, self.truth, unbiased, priors)

    def linear_fit(self) -> Array:
        """The point that Eq. 15 gives."""
        expansion = self.expansion
        total = self.objective(ranges=1).prior_pull(expansion.point)
        for key, true in self.sky.items():
            slopes = [each.data[key] for each in expansion.derivatives]
            total += pull(expansion.centre.data[key], slopes, true)
        return expansion.point + self.forecast.covariance @ total

    def result(self, exact: bool = True, progress: bool = False) -> Bias:
        forecast = self.forecast
        # A derived parameter also depends on fixed ones, in which the two inputs may differ.
        fixed = self.evaluator.model.parameterization.constant_params()
        alike = all(self.known.get(name) == value for name, value in fixed.items())
        names = [n for n in forecast.values if alike or n in (*forecast.names, *self.known)]
        if unlisted := [name for name in forecast.values if name not in names]:
            _log.warning("For the shift of %s, list it in the true input too.", ", ".join(unlisted))
        rows, start = forecast.rows(names), self.expansion.point

        def extrapolated(point: Array) -> dict[str, float]:
            values = np.array([forecast.values[name] for name in names]) + rows @ (point - start)
            return dict(zip(names, values.tolist(), strict=True))

        truth = {
            name: self.known.get(name, each) for name, each in extrapolated(self.truth).items()
        }
        linear = {
            name: each - truth[name] for name, each in extrapolated(self.linear_fit()).items()
        }
        shifts, minimum, at_limit = {}, None, []
        if exact:
            with self.evaluator.ready():
                minimum = self.objective(ranges=_TIE_BREAK).minimise(progress)
            everything = *self.evaluator.names, *self.evaluator.derived_names
            values = *minimum.point.tolist(), *minimum.snapshot.derived.tolist()
            found = dict(zip(everything, values, strict=True))
            shifts = {name: found[name] - truth[name] for name in names}
            gaps = np.abs(self.evaluator.model.prior.bounds().T - minimum.point).min(axis=0)
            pairs = zip(forecast.sigma.items(), gaps, strict=True)
            at_limit = [name for (name, sigma), gap in pairs if gap < 1e-3 * sigma < np.inf]
            if not minimum.converged:
                _log.warning("The minimisation has not converged: the exact shifts are unreliable.")
        return Bias(
            true_values=truth,
            without_truth=tuple(name for name in names if name not in self.known),
            sigma=forecast.sigma | forecast.derived_sigma,
            linear=linear,
            exact=shifts,
            converged=minimum is None or minimum.converged,
            at_limit=tuple(at_limit),
            chi2=None if minimum is None else minimum.chi2,
            moment_fit=self.moment_fit,
            forecast=forecast,
        )


def bias(
    true: Source,
    fitted: Source,
    params: Params = None,
    *,
    exact: bool = True,
    progress: bool = True,
) -> Bias:
    """The shifts of the sampled parameters of `fitted`, when it fits the sky that `true` describes.

    Both are Cobaya inputs with the same bins, and neither needs data. The sky is at the fixed or
    reference values of `true`, or at `params`. `exact=False` leaves out the minimisation.
    """
    return Comparison(true, fitted, params, progress).result(exact, progress)
