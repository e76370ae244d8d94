"""Maximum-likelihood fits, their errors, and their Monte Carlo goodness of fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ...aliases import Array
from ...errors import InputError

#: A fit with a lower p-value is rejected.
SIGNIFICANCE = 0.01
REALISATIONS = 10_000  # as in Rozo et al. 2007, section 3.5
BIN_SIZE = 50  # the fewest objects in a bin, from the same section
MIN_MATCHES = 50
_SETTLED = 0.2  # a search that gains less than this in ln L began near the maximum


@dataclass(frozen=True)
class Estimate:
    """Values of named parameters, and their covariance in the same order."""

    values: dict[str, float]
    covariance: Array

    @property
    def vector(self) -> Array:
        return np.array(list(self.values.values()))

    @property
    def errors(self) -> dict[str, float]:
        return self.named(np.sqrt(np.diag(self.covariance)))

    @property
    def correlation(self) -> Array:
        sigma = np.sqrt(np.diag(self.covariance))
        return self.covariance / np.outer(sigma, sigma)

    def named(self, vector: Array) -> dict[str, float]:
        return dict(zip(self.values, vector.tolist(), strict=True))

    def only(self, *names: str) -> "Estimate":
        """These parameters, with the others marginalised."""
        rows = [list(self.values).index(name) for name in names]
        return Estimate({n: self.values[n] for n in names}, self.covariance[np.ix_(rows, rows)])


@dataclass(frozen=True)
class GoodnessOfFit:
    """The data's chi2, and that of each realisation of the fitted model."""

    chi2: float
    dof: int
    simulated: Array = field(repr=False)

    @property
    def p_value(self) -> float:
        as_bad = np.sum(self.simulated >= self.chi2 - 1e-9)
        return float((as_bad + 1) / (len(self.simulated) + 1))

    @property
    def rejected(self) -> bool:
        return self.p_value < SIGNIFICANCE

    @property
    def error_scale(self) -> float:
        """The factor on the errors that would make a rejected fit's chi2 typical."""
        return float(np.sqrt(self.chi2 / self.simulated.mean())) if self.rejected else 1.0


def require(count: int, what: str, remedy: str) -> None:
    if count < MIN_MATCHES:
        raise InputError(
            f"Too few {what} for a fit: {count}, and {MIN_MATCHES} are needed. {remedy}"
        )


def safe_log(probability: Array | float) -> Array:
    """Finite even where a trial point makes the data impossible, so that a search can back off."""
    return np.log(np.maximum(probability, 1e-200))


def _derivatives(function: Callable[[Array], Array], point: Array, steps: Array) -> Array:
    """The change of `function` along each row of `steps`, on a new last axis."""
    changes = [(function(point + 1e-3 * s) - function(point - 1e-3 * s)) / 2e-3 for s in steps]
    return np.stack(changes, axis=-1)


def _curvature(function: Callable[[Array], float], size: int) -> Array:
    """The second derivatives at the origin."""
    curvature, steps = np.empty((size, size)), 0.05 * np.eye(size)
    for i, j in combinations_with_replacement(range(size), 2):
        along, across = steps[i] + steps[j], steps[i] - steps[j]
        difference = function(along) + function(-along) - function(across) - function(-across)
        curvature[i, j] = curvature[j, i] = difference / (4 * 0.05**2)
    return curvature


def maximise(
    log_likelihood: Callable[[dict[str, float]], Array],
    weights: Array,
    start: Mapping[str, float],
    log_prior: Callable[[dict[str, float]], float] = lambda values: 0.0,
    *,
    smooth: bool = True,
) -> tuple[Estimate, Array]:
    """Fit rows of data, each seen `weights` times. The covariance is the inverse curvature.

    Where the likelihood has kinks and is not `smooth`, the scores' variance stands in for that.
    Also returns the rows' scores, (rows, parameters), in units in which the covariance is one.
    """
    # The search runs over the logit of the completeness, which often lies just below one.
    bounded = np.array([name == "completeness" for name in start])

    def named(vector: Array) -> dict[str, float]:
        return dict(zip(start, np.where(bounded, expit(vector), vector).tolist(), strict=True))

    def rows(vector: Array) -> Array:
        return log_likelihood(named(vector))

    def cost(shift: Array) -> float:
        vector = best + shift @ steps
        return -float(weights @ rows(vector)) - log_prior(named(vector))

    best, unit = np.array(list(start.values())), np.eye(len(start))
    best[bounded] = logit(best[bounded])
    for _ in range(10):
        # Search in units of the errors, which the scores estimate better after each pass.
        scores = _derivatives(rows, best, 1e-3 * unit) / 1e-3
        information = scores.T @ (weights[:, None] * scores) + unit
        steps = np.linalg.inv(np.linalg.cholesky(information))
        options = {"gtol": 5e-3 if smooth else 5e-2, "eps": 1e-4, "maxiter": 25}
        found = minimize(cost, np.zeros(len(best)), method="BFGS", options=options)
        gain = cost(np.zeros(len(best))) - found.fun
        best = best + found.x @ steps
        if gain < _SETTLED:
            break
    curvature = _curvature(cost, len(best)) if smooth else unit
    if not gain < _SETTLED or np.linalg.eigvalsh(curvature)[0] <= 0:
        raise InputError(
            f"The matches do not determine {', '.join(start)}: the fit has no maximum. "
            "It needs more halos and clusters, over a wider range of richness."
        )
    covariance = steps.T @ np.linalg.solve(curvature, steps)
    scores = _derivatives(rows, best, np.linalg.cholesky(covariance).T)
    slope = np.where(bounded, expit(best) * expit(-best), 1)
    return Estimate(named(best), covariance * np.outer(slope, slope)), scores


def goodness_of_fit(
    observed: Array,
    probability: Callable[[dict[str, float]], Array],
    fit: Estimate,
    rng: np.random.Generator,
) -> GoodnessOfFit:
    """Test counts of shape (groups, outcomes) against the chance of each outcome in its group.

    The data and each realisation are treated alike: chi2 is minimised over the parameters of
    `fit`, to first order.
    """
    trials = observed.sum(axis=1).round().astype(int)
    chance = probability(fit.values)
    expected = (trials[:, None] * chance).ravel()
    possible = expected > 1e-9
    noise = np.sqrt(expected[possible])
    slopes = _derivatives(
        lambda vector: (trials[:, None] * probability(fit.named(vector))).ravel()[possible] / noise,
        fit.vector,
        np.linalg.cholesky(fit.covariance).T,
    )
    directions = np.linalg.qr(slopes)[0]
    drawn = rng.multinomial(trials, chance, size=(REALISATIONS, len(trials)))
    counts = np.vstack([observed.ravel(), drawn.reshape(REALISATIONS, -1)])
    residual = (counts[:, possible] - expected[possible]) / noise
    chi2 = np.sum(residual**2, axis=1) - np.sum((residual @ directions) ** 2, axis=1)
    dof = int(possible.sum()) - len(trials) - len(fit.values)
    return GoodnessOfFit(float(chi2[0]), max(dof, 0), chi2[1:])


def fill_bins(values: Array, weights: Array | None = None, size: float = BIN_SIZE) -> Array:
    """Each value's bin, when bins hold a weight of at least `size` and keep equal values together.

    Bins fill from the top, where objects are rare, and are numbered from the bottom.
    """
    _, inverse = np.unique(values, return_inverse=True)
    totals = np.bincount(inverse, weights)
    bins, current, held = np.empty(len(totals), dtype=int), 0, 0.0
    for index in reversed(range(len(totals))):
        bins[index] = current
        held += totals[index]
        if held >= size:
            current, held = current + 1, 0.0
    last = max(current - 1, 0)  # a part-filled bin at the bottom joins its neighbour
    return (last - np.minimum(bins, last))[inverse]


def bin_means(bins: Array, values: Array) -> Array:
    return np.bincount(bins, values) / np.bincount(bins)


@dataclass(frozen=True)
class Fraction:
    """The share of the objects in each bin that have some property. `x` is the bins' mean."""

    x: Array
    total: Array
    value: Array

    @classmethod
    def of(cls, marked: Array, x: Array, bins: Array) -> "Fraction":
        return cls(bin_means(bins, x), np.bincount(bins), bin_means(bins, marked))

    @property
    def error(self) -> Array:
        """Binomial, with half an object added to each outcome so that it is never zero."""
        share = (self.value * self.total + 0.5) / (self.total + 1)
        return np.sqrt(share * (1 - share) / self.total)

    def check(
        self, model: Callable[[dict[str, float]], Array], fit: Estimate, rng: np.random.Generator
    ) -> GoodnessOfFit:
        """The goodness of fit of `model`, which gives the fraction in each bin."""

        def both(share: Array) -> Array:
            return np.column_stack([share, 1 - share])

        observed = self.total[:, None] * both(self.value)
        return goodness_of_fit(observed, lambda values: both(model(values).clip(0, 1)), fit, rng)
