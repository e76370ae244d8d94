"""An input's priors, in a form that a forecast can use and save without the input."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from cobaya.model import Model
from scipy.special import ndtr

from ...aliases import Array
from ...errors import InputError
from ...inference.derivatives import gradient, pointwise
from .expansion import Expansion
from .matrix import Forecast
from .posterior import Factor

# The edges of a table's cells, in errors from the point: 0.1 apart at first, and out to 200.
_CELLS = np.sinh(np.linspace(-6, 6, 121))
_PROBES, _ROUNDS, _MOST_PLANES = 300, 5, 40
_MISPLACED = 0.1  # the share of the posterior that planes may put on the wrong side of a limit

LogDensity = Callable[[Array], float]


def _own_prior(pdf: Any, index: int, point: Array) -> float:
    return float(pdf.logpdf(point[index]))


def entry(model: Model, name: str, point: Array) -> float:
    """An entry of the `prior:` block, which is zero where it cannot be computed."""
    prior = model.prior.external[name]
    try:
        with np.errstate(all="ignore"):
            values = model.parameterization.to_input(point)
            value = float(prior.logp(**{each: values[each] for each in prior.params}))
    except (ArithmeticError, ValueError):
        return -math.inf
    return -math.inf if math.isnan(value) else value


def with_own_priors(forecast: Forecast, expansion: Expansion) -> Forecast:
    """The forecast with the priors that the `params` block gives."""
    widths, centres, factors, shaped = {}, {}, {}, {}
    prior, rows = expansion.evaluator.model.prior, np.eye(len(forecast.names))
    for index, (name, pdf) in enumerate(zip(prior.params, prior.pdf, strict=True)):
        (low, high), value = pdf.support(), expansion.point[index]
        if not low <= value <= high:
            raise InputError(
                f"{name} = {value:g} lies outside its prior, {low:g} to {high:g}. "
                "Change the `ref` or the prior."
            )
        spread = float(np.diff(pdf.ppf([0.16, 0.84]))[0])
        if pdf.dist.name in ("norm", "truncnorm"):
            widths[name], centres[name] = (
                float(pdf.kwds.get(*each)) for each in (("scale", 1), ("loc", 0))
            )
        elif pdf.dist.name != "uniform":
            shaped[name] = index, pdf, spread
            logp, scale = partial(_own_prior, pdf, index), forecast.matrix.diagonal()
            try:
                precision = expansion.curvature(name, logp, scale)[0][index, index]
            except InputError:  # a cusp; only the plain matrix needs a width
                precision = 4 / spread**2
            if precision * spread**2 > 1e-3:  # unlike a log-uniform or an exponential one
                widths[name] = 1 / math.sqrt(precision)
        if math.isfinite(low) or math.isfinite(high):
            factors[name] = (Factor.between(rows[index], low - value, high - value),)
    forecast = replace(forecast, priors=widths, centres=centres, factors=factors)
    tables = {}
    for name, (index, pdf, spread) in shaped.items():
        value, quantiles = expansion.point[index], pdf.ppf(ndtr(np.linspace(-6, 6, 49)))
        near = value + min(forecast.sigma[name], spread / 2) * _CELLS
        edges = np.union1d(quantiles, near[(quantiles[0] < near) & (near < quantiles[-1])]) - value
        edges = np.unique(edges)
        density = np.diff(pdf.cdf(value + edges)) / np.diff(edges)
        tables[name] = (Factor(rows[index], edges, density / density.max()),)
    return replace(forecast, factors=factors | tables)


def _plane(logp: LogDensity, inside: Array, outside: Array, sigma: Array) -> Array:
    """The normal n of the wall n . (x - inside) = 1 that lies between these points."""

    def gauge(step: Array) -> float:
        low, high = 0.0, 1.01
        for _ in range(52):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if logp(inside + middle * step) > -math.inf else (low, middle)
            )
        return 1 / high

    step = (outside - inside) / gauge(outside - inside)
    size = np.abs(step / sigma).max()
    slopes = np.array([gauge(step + move) - 1 for move in np.diag(1e-5 * size * sigma)]) / 1e-5
    return np.where(np.abs(slopes) > 1e-7, slopes / (size * sigma), 0)


class _Shape:
    """What the density behind one of a forecast's terms is like, over the posterior and beyond."""

    def __init__(self, forecast: Forecast, term: str, density: LogDensity, bounds: Array) -> None:
        self.forecast, self.term = forecast, term
        point = np.array([forecast.values[each] for each in forecast.names])
        # Limits are also written as -1e30 or -100; but a Gaussian falls far, far out.
        top, fall = density(point), 1e6 if forecast.terms[self.term].any() else 20

        def logp(offset: Array) -> float:
            change = density(point + offset) - top
            return change if change > -fall else -math.inf

        self.logp = logp
        self.rng, self.sigma = np.random.default_rng(0), np.sqrt(forecast.covariance.diagonal())
        # Posterior draws, then such draws shrunk and stretched: later priors may widen the errors.
        stretch = np.r_[np.ones(_PROBES), np.geomspace(1e-3, 100, _PROBES)]
        limits = (bounds - point[:, None]) * (1 - 1e-9)
        self.probes = (self._draws(forecast, 2 * _PROBES) * stretch[:, None]).clip(*limits.T)
        self.heights, self.is_near = pointwise(self.logp)(self.probes), stretch <= 1

    def _draws(self, forecast: Forecast, size: int) -> Array:
        offsets, weights = forecast.offsets
        return offsets[self.rng.choice(len(weights), size, p=weights)]

    def walls(self) -> list[Factor]:
        """Its hard limits, as planes that touch them."""
        allowed = self.heights > -math.inf
        near, excluded = self.probes[allowed & self.is_near], self.probes[~allowed]
        walls: list[Factor] = []
        if not len(excluded):
            return walls
        inside = near.mean(axis=0) if len(near) else np.zeros(len(self.sigma))
        inside = inside * (self.logp(inside) > -math.inf)
        weights = np.linalg.pinv(np.corrcoef(self.probes[:_PROBES].T).reshape(len(inside), -1))
        for _ in range(_ROUNDS):
            scaled = (excluded - inside) / self.sigma
            for outside in excluded[np.argsort(np.vecdot(scaled @ weights, scaled))]:
                if len(walls) < _MOST_PLANES and all(each.at(outside @ each.row) for each in walls):
                    normal = _plane(self.logp, inside, outside, self.sigma)
                    wall = Factor.between(normal, -math.inf, 1 + float(normal @ inside))
                    if (wall.at(near @ normal) == 0).sum() <= _MISPLACED * len(near):
                        walls.append(wall)
            factors = {**self.forecast.factors, self.term: tuple(walls)}
            draws = self._draws(replace(self.forecast, factors=factors), _PROBES)
            if not len(excluded := draws[pointwise(self.logp)(draws) == -math.inf]):
                break
        if len(excluded) > _MISPLACED / 3 * _PROBES:
            kind, _, name = self.term.partition(": ")
            raise InputError(
                f"Cannot use the {kind} `{name}`: its limits curve inwards, or cut a hole, "
                "near the reference point. Sample the quantity that it limits, with a range."
            )
        return walls

    def table(self) -> list[Factor]:
        """Its shape, if that is not Gaussian and depends on one linear combination alone."""
        curvature, slope = (
            self.forecast.terms[self.term],
            self.forecast.pulls.get(self.term, 0 * self.sigma),
        )
        gaussian = self.probes @ slope - np.vecdot(self.probes @ curvature, self.probes) / 2
        change = self.heights
        misfit = np.where(
            np.isfinite(change), np.abs(change - gaussian) / (1 + np.abs(gaussian)), 0
        )
        if misfit.max() < 1e-3:
            return []
        worst = self.probes[np.flatnonzero(misfit > 1e-3)[:12]]
        steps = list(1e-5 * self.sigma)
        slopes = np.array([gradient(self.logp, each, steps) for each in worst]) * self.sigma
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
        _, sizes, axes = np.linalg.svd(slopes)
        if not sizes[0]:  # it has steps
            row = _plane(
                lambda x: -math.inf if self.logp(x) else 0, 0 * worst[0], worst[0], self.sigma
            )
        elif sizes[1:].sum() < 1e-4 * sizes[0]:
            row = np.where(np.abs(axes[0]) > 1e-6, axes[0], 0) / self.sigma
        else:
            return []
        direction = self.forecast.covariance @ row
        edges = _CELLS * (row @ direction) ** 0.5
        along = np.interp(np.arange(0.125, len(edges) - 1, 0.25), range(len(edges)), edges)
        heights = pointwise(self.logp)(np.outer(along, direction / (row @ direction)))
        known = np.isfinite(heights)  # the walls see to the rest
        heights = np.interp(along, along[known], heights[known])
        density = np.exp(heights - heights.max()).reshape(-1, 4).mean(axis=1)
        edges[[0, -1]] *= np.where(density[[0, -1]] > 1e-12, math.inf, 1)
        return [Factor(row, edges, density)]


def with_shapes(forecast: Forecast, densities: Mapping[str, LogDensity], bounds: Array) -> Forecast:
    """The forecast with what the curvatures of these terms leave out: slopes, limits and shapes."""
    point = np.array([forecast.values[name] for name in forecast.names])
    steps = [1e-2 * step for step in forecast.steps.values()]
    # A likelihood peaks at the point, wherever its data lie.
    priors = {term: each for term, each in densities.items() if term.startswith("prior: ")}
    pulls = {term: gradient(each, point, steps) for term, each in priors.items()}
    forecast = replace(forecast, pulls=pulls) if pulls else forecast
    for term, density in densities.items():
        shape = _Shape(forecast, term, density, bounds)
        factors = shape.walls()
        if term in priors or not forecast.terms[term].any():
            factors += shape.table()
        if factors:
            forecast = replace(forecast, factors={**forecast.factors, term: tuple(factors)})
    return forecast
