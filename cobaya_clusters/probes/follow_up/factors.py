"""The likelihood of one measurement as a function of y = ln O, and its average over a normal y.

A factor holds one measurement for each of several clusters, which are the last axis of all arrays.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from ...aliases import Array
from ...numerics.interpolation import cubic_stencil, gauss_nodes

LN_ROOT_2PI = 0.5 * math.log(2 * math.pi)
ORDER = 6  #: of the highest moment that a `Rule` gives
_DEPTH = 10.0  # an integrand is cut where it has fallen by this much in its logarithm
_LARGEST = 150.0  # of ln(O / error), so that its square stays finite


@dataclass(frozen=True, eq=False)
class LogNormalFactor:
    """The measurement's logarithm is normal about y. A variance of 0 makes it exact."""

    ln_value: Array
    variance: Array

    def ln_at_zero(self) -> Array:
        return np.full_like(self.ln_value, -np.inf)


class Panel(NamedTuple):
    """Quadrature nodes at middle + width `rule`, in standard deviations from a normal's mean."""

    middle: Array
    width: Array
    rule: "Rule"
    chi2: Array  #: -2 ln likelihood, with the nodes along a new first axis; it may be overwritten
    ln_factor: Array | float = 0.0  #: what the likelihood has besides, at all nodes alike


class Rule(NamedTuple):
    """A quadrature from -1/2 to 1/2."""

    powers: Array  #: of the nodes from 0 to `ORDER`, (nodes, powers)
    moments: Array  #: those times the weights, (powers, nodes)

    def polynomial(self, *coefficients: Array) -> Array:
        """At the nodes, from the constant term up. A matrix product takes one pass over memory."""
        flat = self.powers[:, : len(coefficients)] @ np.reshape(
            coefficients, (len(coefficients), -1)
        )
        return flat.reshape(-1, *coefficients[0].shape)


@cache
def _rule(count: int, peaked: bool) -> Rule:
    """The midpoint rule if the integrand vanishes at both ends, and otherwise Gauss's."""
    midpoints = np.arange(0.5, count) / count - 0.5, 1 / count
    nodes, weights = midpoints if peaked else gauss_nodes(-0.5, 0.5, count)
    powers = np.vander(nodes, ORDER + 1, increasing=True)
    return Rule(powers, np.ascontiguousarray(powers.T * weights))


class Factor(ABC):
    """A likelihood that is not Gaussian in y."""

    @abstractmethod
    def panels(self, mean: Array, sigma: Array, count: int) -> list[Panel]:
        """About `count` nodes each, where the likelihood times Normal(y; mean, sigma) matters."""

    @abstractmethod
    def ln_at_zero(self) -> Array:
        """ln of the likelihood if there is nothing to measure, as at a false detection."""


def _span(low: Array, high: Array) -> tuple[Array, Array]:
    return (low + high) / 2, np.maximum(high - low, 1e-100)


def _likeliest(expected: Array, measured: Array, sigma: Array) -> Array:
    """Roughly the most probable O, for a prior of O = `expected` and errors of 1."""
    spread = sigma * sigma * expected
    pulled_up = expected * (1 + spread * np.maximum(measured, 0))
    return pulled_up / (1 + spread * (expected - np.minimum(measured, 0)))


def _in_errors(mean: Array, error: Array) -> Array:
    return np.clip(mean - np.log(error), -_LARGEST, _LARGEST)


@dataclass(frozen=True, eq=False)
class NormalFactor(Factor):
    """The measurement is normal about O, and so may be negative."""

    value: Array
    error: Array

    def panels(self, mean: Array, sigma: Array, count: int) -> list[Panel]:
        measured, mean = self.value / self.error, _in_errors(mean, self.error)
        least = np.minimum(measured, 0) ** 2  # of the measurement's chi^2
        # Neither the prior's chi^2 nor the measurement's can far exceed their sum at a good guess.
        guess = _likeliest(np.exp(mean), measured, sigma)
        at_guess = ((np.log(guess) - mean) / sigma) ** 2 + (guess - measured) ** 2 - least
        at_measured = ((np.log(np.maximum(measured, 1e-300)) - mean) / sigma) ** 2
        most = np.minimum(at_guess, at_measured) + 2 * _DEPTH
        reach, errors = np.sqrt(most), np.sqrt(most + least)
        low = (np.log(np.maximum(measured - errors, 1e-300)) - mean) / sigma
        high = (np.log(np.maximum(measured + errors, 1e-300)) - mean) / sigma
        middle, width = _span(np.maximum(low, -reach), np.minimum(high, reach))

        rule = _rule(count, peaked=True)
        chi2 = rule.polynomial(mean + sigma * middle, sigma * width)
        np.exp(chi2, out=chi2)  # the largest array of a step, so it is changed in place
        chi2 -= measured
        chi2 *= chi2
        return [Panel(middle, width, rule, chi2, -np.log(self.error) - LN_ROOT_2PI)]

    def ln_at_zero(self) -> Array:
        return -0.5 * (self.value / self.error) ** 2 - np.log(self.error) - LN_ROOT_2PI


@dataclass(frozen=True, eq=False)
class LimitFactor(Factor):
    """The chance that the measurement falls below `limit`, with an error in O or in ln O."""

    limit: Array
    error: Array
    logarithmic: bool

    def panels(self, mean: Array, sigma: Array, count: int) -> list[Panel]:
        if self.logarithmic:
            error = np.maximum(self.error, 1e-9)
            limit, mean, sigma = np.log(self.limit) / error, mean / error, sigma / error
            guess = (mean + sigma**2 * limit) / (1 + sigma**2)
        else:
            limit, mean = self.limit / self.error, _in_errors(mean, self.error)
            guess = _likeliest(np.exp(mean), limit, sigma)

        def ln_chance(x: Array) -> Array:
            y = mean + sigma * x
            return log_ndtr(limit - (y if self.logarithmic else np.exp(np.minimum(y, _LARGEST))))

        def where(level: Array) -> Array:
            y = level if self.logarithmic else np.log(np.maximum(level, 1e-300))
            return (y - mean) / sigma

        guesses = np.minimum([np.zeros_like(mean), where(guess), where(limit)], 0)
        chi2 = (guesses**2 - 2 * ln_chance(guesses)).min(0)
        best = 0 if self.logarithmic else -2 * log_ndtr(limit)  # the least chi^2 of the limit
        reach = np.sqrt(np.maximum(chi2 - best, 0) + 2 * _DEPTH)
        low = -reach
        high = np.clip(where(limit + np.sqrt(chi2 + 2 * _DEPTH)), low + 1e-9, reach)
        # However sharp the limit is, a panel of its own resolves it.
        edge = where(limit - math.sqrt(2 * _DEPTH))
        edge = np.clip(edge, low + 0.3 * (high - low), high - 1e-12 * (high - low))
        edge = np.where(where(limit) > high + reach, (low + high) / 2, edge)
        rule = _rule(count, peaked=False)
        spans = _span(low, edge), _span(edge, high)
        return [Panel(*span, rule, -2 * ln_chance(rule.polynomial(*span))) for span in spans]

    def ln_at_zero(self) -> Array:
        return 0 * self.limit if self.logarithmic else log_ndtr(self.limit / self.error)


@dataclass(frozen=True, eq=False)
class TableFactor(Factor):
    """Any smooth likelihood, on an even lattice in y. Beyond the lattice it is constant."""

    lattice: Array
    ln_likelihood: Array  #: (lattice, clusters)

    def panels(self, mean: Array, sigma: Array, count: int) -> list[Panel]:
        lattice, peak = self.lattice, self.ln_likelihood.max(0)
        table, step = self.ln_likelihood - peak, lattice[1] - lattice[0]
        # The prior at its highest within a step of each lattice point bounds the integrand there.
        distance = np.abs(lattice[:, None, None] - np.clip(mean, lattice[0], lattice[-1]))
        chi2 = (np.maximum(distance - step, 0) / sigma) ** 2 - 2 * table[:, None]
        attained = ((distance / sigma) ** 2 - 2 * table[:, None]).min(0)
        matters = chi2 <= attained + 2 * _DEPTH
        bounds = np.concatenate([[-np.inf], lattice, [np.inf]])
        low, high = bounds[matters.argmax(0)], bounds[-1 - matters[::-1].argmax(0)]
        at_mean = -2 * self._at(table, mean)
        reach = np.sqrt(np.minimum(attained, at_mean).clip(0) + 2 * _DEPTH)
        low, high = (np.clip((end - mean) / sigma, -reach, reach) for end in (low, high))
        span, rule = _span(low, high), _rule(math.ceil(1.3 * count), peaked=True)
        return [
            Panel(*span, rule, -2 * self._at(table, mean + sigma * rule.polynomial(*span)), peak)
        ]

    def ln_at_zero(self) -> Array:
        return self.ln_likelihood[0]

    def _at(self, table: Array, y: Array) -> Array:
        size, clusters = table.shape
        position = (y - self.lattice[0]) / (self.lattice[1] - self.lattice[0])
        index, weights = cubic_stencil(np.clip(position, 0, size - 1).ravel(), size)
        near = table.take(index.reshape(*y.shape, 4) * clusters + np.arange(clusters)[:, None])
        cubic = np.vecdot(near, weights.reshape(near.shape))
        # Next to a cliff in the table, a cubic overshoots.
        return np.minimum(cubic, np.maximum(near[..., 1], near[..., 2]) + 1)
