"""Fisher forecasts from the input of a chain."""

import logging
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...aliases import Array
from ...errors import InputError
from ..inputs import Params, Source, prepare
from .evaluation import Evaluator
from .expansion import Expansion
from .inversion import scaled_modes
from .matrix import Forecast, Width
from .others import information_of
from .priors import entry, with_own_priors, with_shapes

#: The most by which the errors may depend on the derivatives' steps.
STEP_TOLERANCE = 0.03
_FEW_NUMBERS = 50  # a likelihood that reads no more is searched for limits

_log = logging.getLogger("fisher")


def _range_matrix(forecast: Forecast) -> Array:
    return np.diag([12 / forecast.ranges.get(name, math.inf) ** 2 for name in forecast.names])


def _check_curvature(forecast: Forecast, others: Mapping[str, str]) -> None:
    """Refuse a matrix that some prior or likelihood has made indefinite."""
    matrix = forecast.matrix + _range_matrix(forecast)
    values, vectors, scale = scaled_modes(matrix)
    direction = vectors[:, 0] / scale
    if others and values[0] < -1e-9:
        worst = min(others, key=lambda term: direction @ forecast.terms[term] @ direction)
        raise InputError(
            f"Cannot use {others[worst]}: at the reference point it curves the wrong way, mostly "
            f"in {forecast.names[np.argmax(np.abs(vectors[:, 0]))]}. Put the parameters' `ref` "
            "near its best fit, or replace it by a Gaussian."
        )


def forecast_of(expansion: Expansion) -> Forecast:
    """Eq. 14 of Erickson et al. 2011, with every other likelihood and prior."""
    evaluator, centre = expansion.evaluator, expansion.centre
    model, names = evaluator.model, evaluator.names
    terms = expansion.data_terms()
    step_change, noise = expansion.data_errors()
    scale = np.sum([term.diagonal() for term in terms.values()], axis=0)
    others: dict[str, str] = {}
    densities: dict[str, Callable[[Array], float]] = {}
    for name in model.prior.external:
        others[term := f"prior: {name}"] = f"the prior `{name}`"
        densities[term] = partial(entry, model, name)
        terms[term], plain = expansion.curvature(others[term], densities[term], scale)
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
        gradients=gradients,
        fixed=tuple(model.parameterization.constant_params()),
        steps=dict(zip(names, steps, strict=True)),
        step_change=step_change,
        noise=noise,
    )
    forecast = with_own_priors(forecast, expansion)
    _check_curvature(forecast, others)
    known = forecast.matrix + _range_matrix(forecast)
    for name, reading in centre.readings.items():
        others[term := f"likelihood: {name}"] = f"the likelihood `{name}`"
        found = information_of(expansion, name, known)
        forecast = replace(
            forecast,
            terms={**forecast.terms, term: found.matrix},
            step_change=forecast.step_change + found.step_change,
        )
        # Cobaya's way to limit a derived parameter is a likelihood.
        if found.linear and 0 < len(reading.vector) <= _FEW_NUMBERS:
            densities[term] = found.linear
    _check_curvature(forecast, others)
    return with_shapes(forecast, densities, model.prior.bounds())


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
