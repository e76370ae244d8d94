"""Fisher forecasts from the input of a chain."""

import logging
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from cobaya.model import Model

from ...aliases import Array
from ...errors import InputError
from ..inputs import Params, Source, prepare
from .evaluation import Evaluator
from .expansion import Expansion
from .inversion import scaled_modes
from .matrix import Forecast, Width

#: The most by which the errors may depend on the derivatives' steps.
STEP_TOLERANCE = 0.03

_log = logging.getLogger("fisher")


def _external_prior(model: Model, name: str, point: Array) -> float:
    prior, values = model.prior.external[name], model.parameterization.to_input(point)
    return float(prior.logp(**{each: values[each] for each in prior.params}))


def _own_prior(pdf: Any, index: int, point: Array) -> float:
    return float(pdf.logpdf(point[index]))


def _parameter_priors(
    expansion: Expansion, scale: Array
) -> tuple[dict[str, float], dict[str, float]]:
    """The widths of the parameters' Gaussian priors, and of their flat ones."""
    widths, ranges, prior = {}, {}, expansion.evaluator.model.prior
    for index, (name, pdf) in enumerate(zip(prior.params, prior.pdf, strict=True)):
        low, high = pdf.support()
        if not low <= expansion.point[index] <= high:
            raise InputError(
                f"{name} = {expansion.point[index]:g} lies outside its prior, {low:g} to {high:g}. "
                "Change the `ref` or the prior."
            )
        if pdf.dist.name in ("norm", "truncnorm"):
            widths[name] = float(pdf.kwds.get("scale", 1))
        elif pdf.dist.name != "uniform":
            logp = partial(_own_prior, pdf, index)
            precision = expansion.curvature(f"the prior of {name}", logp, scale)[0][index, index]
            if precision * np.diff(pdf.ppf([0.16, 0.84]))[0] ** 2 > 1e-3:
                widths[name] = 1 / math.sqrt(precision)
            else:  # such as a log-uniform or an exponential one
                low, high = pdf.ppf([0.001, 0.999])
        if math.isfinite(high - low):
            ranges[name] = float(high - low)
    return widths, ranges


def _check_curvature(forecast: Forecast, others: Mapping[str, str]) -> None:
    """Refuse a matrix that some prior or likelihood has made indefinite."""
    matrix = forecast.matrix + np.diag(
        [12 / forecast.ranges.get(name, math.inf) ** 2 for name in forecast.names]
    )
    values, vectors, scale = scaled_modes(matrix)
    direction = vectors[:, 0] / scale
    if others and values[0] < -1e-9:
        worst = min(others, key=lambda term: direction @ forecast.terms[term] @ direction)
        raise InputError(
            f"Cannot use {others[worst]}: at the reference point it curves the wrong way, mostly "
            f"in {forecast.names[np.argmax(np.abs(vectors[:, 0]))]}. Put the parameters' `ref` "
            "near its best fit, or replace it by a Gaussian."
        )


def _warn_of_walls(forecast: Forecast, name: str, logp: Callable[[Array], float]) -> None:
    """A hard limit has no curvature, so the matrix does not know of it."""
    point = np.array([forecast.values[each] for each in forecast.names])
    rows = zip(np.nan_to_num(forecast.covariance, posinf=0), forecast.sigma.values(), strict=True)
    steps = [sign * row / sigma for row, sigma in rows if sigma > 0 for sign in (1, -1)]
    with np.errstate(all="ignore"):
        if any(logp(point + step) == -math.inf for step in steps):
            _log.warning(
                "The prior `%s` has a hard limit within one sigma, which the forecast ignores, so "
                "some errors are larger than a chain's. Make it a parameter's range or a Gaussian.",
                name,
            )


def forecast_of(expansion: Expansion) -> Forecast:
    """Eq. 14 of Erickson et al. 2011, with the curvature of every other likelihood and prior."""
    evaluator, centre = expansion.evaluator, expansion.centre
    model, names = evaluator.model, evaluator.names
    terms = expansion.data_terms()
    step_change, noise = expansion.data_errors()
    scale = np.sum([term.diagonal() for term in terms.values()], axis=0)
    widths, ranges = _parameter_priors(expansion, scale)

    densities: dict[tuple[str, str], Callable[[Array], float]] = {
        **{("prior", name): partial(_external_prior, model, name) for name in model.prior.external},
        **{("likelihood", name): expansion.likelihood(name) for name in centre.logps},
    }
    others = {}
    for (kind, name), logp in densities.items():
        others[term := f"{kind}: {name}"] = f"the {kind} `{name}`"
        terms[term], plain = expansion.curvature(others[term], logp, scale)
        step_change += plain - terms[term]

    derived = dict(zip(evaluator.derived_names, centre.derived.tolist(), strict=True))
    steps = [float(stencil.step) for stencil in expansion.stencils]
    slopes = np.array([each.derived for each in expansion.derivatives]).T
    gradients = {
        name: slope
        for name, slope in zip(evaluator.derived_names, slopes, strict=True)
        if np.abs(slope * steps).max() > 1e-13 * abs(derived[name])  # neither constant nor NaN
    }
    values = dict(zip(names, expansion.point.tolist(), strict=True))
    values |= {name: derived[name] for name in gradients}
    labels = model.parameterization.labels()
    forecast = Forecast(
        names=names,
        values=values,
        labels={name: labels[name] for name in values},
        terms=terms,
        priors=widths,
        ranges=ranges,
        gradients=gradients,
        fixed=tuple(model.parameterization.constant_params()),
        steps=dict(zip(names, steps, strict=True)),
        step_change=step_change,
        noise=noise,
    )
    _check_curvature(forecast, others)
    for name in model.prior.external:
        _warn_of_walls(forecast, name, densities["prior", name])
    return forecast


def evaluator_at(source: Source, params: Params = None) -> tuple[Evaluator, Array]:
    """The whole input, ready to be differentiated, and its reference point."""
    model, point = prepare(source, params, only_clusters=False)
    if not point:
        raise InputError("The input samples no parameter. Give a `prior` to those that are free.")
    return Evaluator(model), np.array(list(point.values()))


def is_saved(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).endswith(".json")


def fisher(
    source: Source | Forecast,
    params: Params = None,
    *,
    priors: Mapping[str, Width] | None = None,
    progress: bool = True,
) -> Forecast:
    """Forecast the errors of the sampled parameters of a Cobaya input. No data are needed.

    The forecast is made at the reference values, or at `params`. `priors` replace parameters' own,
    as in `Forecast.with_priors`. `source` may also be a forecast, or a file from `Forecast.save`.
    """
    if isinstance(source, Forecast) or is_saved(source):
        if params:
            raise InputError("A saved forecast cannot move to another point. Give its input.")
        forecast = source if isinstance(source, Forecast) else Forecast.load(str(source))
    else:
        evaluator, point = evaluator_at(source, params)
        with evaluator.ready():
            forecast = forecast_of(Expansion(evaluator, point, progress=progress))
        if (error := forecast.step_error) > STEP_TOLERANCE:
            _log.warning(
                "The errors change by up to %.0f%% with the derivatives' steps.", 100 * error
            )
    return forecast.with_priors(priors) if priors else forecast
