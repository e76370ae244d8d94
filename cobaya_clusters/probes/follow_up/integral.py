"""The average of a product of one-dimensional likelihoods over a multivariate normal.

Log-normal and exact measurements are conditioned on in closed form, and one other takes a
quadrature. For several others, expectation propagation (Minka 2001) replaces each by the Gaussian
with the same effect on the mean and variance. What that misses is restored for each pair by
Mehler's expansion in Hermite polynomials (Opper, Paquet & Winther 2013). So the cost grows as a
low power of the number of observables, where a grid's grows exponentially.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import herme2poly

from ...aliases import Array
from .factors import LN_ROOT_2PI, ORDER, Factor, LogNormalFactor

_LEAST_VARIANCE = 1e-12  # in ln O
_HERMITE = np.array(
    [
        np.pad(herme2poly([0] * n + [1]), (0, ORDER - n)) / math.sqrt(math.factorial(n))
        for n in range(1, ORDER + 1)
    ]
)
_FARTHEST = 1e15  # standard deviations, so that no power of them overflows
_ROUGH = 0.55  # the share of the nodes that a first estimate takes
_MINOR = 0.01  # for a component with less of the total, that estimate is good enough
_MOST_SWEEPS = 4
# The shift of a mean, in standard deviations, that Mehler's terms may take up in the chief few.
_SETTLED, _WATCHED = 0.3, 3


class Normal(NamedTuple):
    """Many multivariate normals, along the trailing axes."""

    mean: Array  #: (variables, ...)
    covariance: Array  #: (variables, variables, ...)

    def marginal(self, k: int) -> tuple[Array, Array]:
        """The mean and the standard deviation of one variable."""
        return self.mean[k], np.sqrt(np.maximum(self.covariance[k, k], _LEAST_VARIANCE))

    def moved(self, k: int, pull: Array, shrink: Array) -> "Normal":
        """After a Gaussian measurement of variable k, in the manner of a Kalman filter."""
        column = self.covariance[k]
        return Normal(
            self.mean + column * pull, self.covariance - column * (column * shrink)[:, None]
        )

    def only(self, kept: Sequence[int]) -> "Normal":
        return Normal(self.mean[list(kept)], self.covariance[np.ix_(kept, kept)])


class _Site(NamedTuple):
    """The stand-in for a factor: exp(slope d - precision d^2 / 2), with d = y - centre."""

    centre: Array
    slope: Array
    precision: Array

    def applied(self, normal: Normal, k: int) -> Normal:
        damping = 1 / (1 + self.precision * np.maximum(normal.covariance[k, k], 0))
        pull = self.slope - self.precision * (normal.mean[k] - self.centre)
        return normal.moved(k, pull * damping, self.precision * damping)

    def ln_average(self, mean: Array, sigma: Array) -> Array:
        d, variance = mean - self.centre, sigma * sigma
        exponent = d * (2 * self.slope - self.precision * d) + self.slope**2 * variance
        narrowing = 1 + self.precision * variance
        return 0.5 * (exponent / narrowing - np.log(narrowing))

    def product(self, mean: Array, sigma: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of the site times a normal."""
        variance = sigma * sigma / (1 + self.precision * sigma * sigma)
        shift = variance * (self.slope - self.precision * (mean - self.centre))
        return mean + shift, np.sqrt(variance)


class _Tilted:
    """A factor times a normal in its own variable, and its moments up to `order`."""

    def __init__(
        self, factor: Factor, mean: Array, sigma: Array, accuracy: float, order: int
    ) -> None:
        # A wider prior meets more of the curvature of O = exp(y).
        count = math.ceil(accuracy * (9 + 24 * min(float(sigma.max()), 3)))
        self.mean, self.sigma = mean, sigma
        self._panels, ln_totals = [], []
        for middle, width, rule, chi2, ln_factor in factor.panels(mean, sigma, count):
            chi2 += rule.polynomial(middle * middle, 2 * middle * width, width * width)
            least = chi2.min(0)
            chi2 -= least
            chi2 *= -0.5
            np.exp(np.maximum(chi2, -60, out=chi2), out=chi2)  # denormal numbers are slow
            sums = (rule.moments[: order + 1] @ chi2.reshape(len(chi2), -1)).reshape(
                -1, *mean.shape
            )
            ln_totals.append(np.log(sums[0] * width) - 0.5 * least + (ln_factor - LN_ROOT_2PI))
            self._panels.append((middle, width, sums))
        self.ln_average = reduce(np.logaddexp, ln_totals)
        self._shares = [np.exp(each - self.ln_average) if order else 1 for each in ln_totals]

    def _averages(self, origin: Array, unit: Array | float, order: int) -> Array:
        """Of the powers from 0 to `order` of ((y - mean) / sigma - origin) / unit."""
        total = 0
        for (middle, width, sums), share in zip(self._panels, self._shares, strict=True):
            moments = sums[: order + 1] * (share / sums[0])
            scale, shift = np.clip(np.array([width, middle - origin]) / unit, -_FARTHEST, _FARTHEST)
            for power in range(1, order + 1):
                moments[power:] *= scale
            for power in range(order):  # Pascal's triangle moves the origin
                moments[power + 1 :] += shift * moments[power:-1]
            total = total + moments
        return np.asarray(total)

    def site(self) -> _Site:
        origin = self._panels[-1][0]
        _, first, second = self._averages(origin, 1, 2)
        shift, variance = origin + first, np.maximum(second - first * first, 1e-12)
        # A factor that widens the normal keeps no precision, which could turn a variance negative.
        precision = np.maximum(1 / variance - 1, 0) / self.sigma**2
        return _Site(self.mean + self.sigma * shift, shift / self.sigma, precision)

    def hermite(self, mean: Array, sigma: Array) -> Array:
        """The averages of He_n((y - mean) / sigma) / sqrt(n!), from n = 1."""
        moments = self._averages((mean - self.mean) / self.sigma, sigma / self.sigma, ORDER)
        return (_HERMITE @ moments.reshape(ORDER + 1, -1)).reshape(ORDER, *mean.shape)


def ln_average(
    normal: Normal, factors: Sequence[Factor | LogNormalFactor], ln_weight: Array, accuracy: float
) -> Array:
    """ln of the average of the product of `factors`, one for each variable, over a mixture.

    `normal` and `ln_weight` have the axes (components, clusters); the result is (clusters,).
    """
    others = {}
    for k, factor in enumerate(factors):
        if isinstance(factor, Factor):
            others[k] = factor
            continue
        precision = 1 / np.maximum(normal.covariance[k, k] + factor.variance, _LEAST_VARIANCE)
        residual = factor.ln_value - normal.mean[k]
        ln_weight = ln_weight + 0.5 * (np.log(precision) - residual * residual * precision)
        ln_weight -= factor.ln_value + LN_ROOT_2PI  # a density in O, not in ln O
        normal = normal.moved(k, residual * precision, precision)
    if len(others) == 1:
        [(k, factor)] = others.items()
        ln_weight = ln_weight + _Tilted(factor, *normal.marginal(k), accuracy, 0).ln_average
    elif others:
        ln_weight = _ln_averages(normal.only([*others]), [*others.values()], ln_weight, accuracy)
    return log_sum(ln_weight)


def log_sum(terms: Array) -> Array:
    """ln of the sum of exp(terms) along the first axis, ten times faster than scipy's."""
    peak = terms.max(0)
    return peak + np.log(np.exp(np.maximum(terms - peak, -60)).sum(0))


def _tilt(
    prior: Normal, sites: Mapping[int, _Site], k: int, factor: Factor, accuracy: float, order: int
) -> _Tilted:
    """Factor k times the prior and the other sites."""
    # Starting afresh from the prior loses no digits, as dividing out a sharp site would.
    for other, site in sites.items():
        if other != k:
            prior = site.applied(prior, other)
    return _Tilted(factor, *prior.marginal(k), accuracy, order)


def _ln_averages(prior: Normal, factors: list[Factor], ln_weight: Array, accuracy: float) -> Array:
    """`ln_weight` plus ln of each component's average: roughly for all, and well for the chief."""
    sites: dict[int, _Site] = {}
    rough = np.zeros_like(ln_weight)
    for k, factor in enumerate(factors):
        tilted = _tilt(prior, sites, k, factor, _ROUGH * accuracy, 2)
        rough += tilted.ln_average
        sites[k] = tilted.site()
    result = ln_weight + rough

    count = int((result >= log_sum(result) + math.log(_MINOR) * accuracy).sum(0).max())
    clusters = result.shape[1]
    chief = np.argsort(-result, axis=0)[: max(count, 1)] * clusters + np.arange(clusters)

    def picked(array: Array) -> Array:
        return array.reshape(*array.shape[:-2], -1).take(chief, -1)

    sites = {k: _Site(*map(picked, site)) for k, site in sites.items()}
    refined = _propagate(Normal(*map(picked, prior)), sites, factors, accuracy)
    # For an outlier by thousands of sigma, huge terms cancel in the refinement.
    leeway = 3 + 0.2 * np.abs(rough := picked(rough))
    result.put(chief, picked(result) + np.clip(refined - rough, -leeway, leeway))
    return result


def _propagate(
    prior: Normal, sites: dict[int, _Site], factors: list[Factor], accuracy: float
) -> Array:
    """ln of each normal's average, starting from these sites."""
    for sweep in range(_MOST_SWEEPS):
        for k, factor in enumerate(factors) if sweep else ():
            sites[k] = _tilt(prior, sites, k, factor, accuracy, 2).site()
        posterior, result, hermite, widths = prior, np.zeros_like(prior.mean[0]), [], []
        for k, factor in enumerate(factors):
            site, tilted = sites[k], _tilt(prior, sites, k, factor, accuracy, ORDER)
            result += site.ln_average(*posterior.marginal(k))
            result += tilted.ln_average - site.ln_average(tilted.mean, tilted.sigma)
            posterior = site.applied(posterior, k)
            mean, sigma = site.product(tilted.mean, tilted.sigma)
            hermite.append(tilted.hermite(mean, sigma))
            widths.append(sigma)
        if max(np.abs(terms[0, :_WATCHED]).max() for terms in hermite) < _SETTLED:
            break

    pairs = np.zeros_like(result)
    for j, k in combinations(range(len(factors)), 2):
        correlation = np.clip(posterior.covariance[j, k] / (widths[j] * widths[k]), -1, 1)
        series = np.zeros_like(result)
        for term in (hermite[j] * hermite[k])[::-1]:
            series += term
            series *= correlation
        pairs += series
    return result + np.log1p(np.clip(pairs, -0.5, 1))  # for a far outlier the series diverges
