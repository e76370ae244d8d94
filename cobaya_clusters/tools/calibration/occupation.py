"""The mean and variance of the number of galaxies in a halo (Rozo et al. 2007, section 4.1)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import pdtr

from ...aliases import Array, Values
from ...errors import InputError
from .fitting import (
    BIN_SIZE,
    Estimate,
    GoodnessOfFit,
    bin_means,
    fill_bins,
    goodness_of_fit,
    maximise,
    require,
)


@dataclass(frozen=True)
class OccupationFit:
    """hod_lnM1, hod_alpha and hod_variance_ratio, and the satellites' moments in bins of mass."""

    estimate: Estimate
    goodness: GoodnessOfFit  # of a Poisson distribution about the fitted mean
    mass: Array
    mean: Array
    variance: Array  # about the fitted mean, so the width of a bin adds nothing
    halos: Array


def mean_satellites(values: Values, ln_mass: Array) -> Array:
    """Eq. 4."""
    return np.exp((values["hod_alpha"] * (ln_mass - values["hod_lnM1"])).clip(-50, 50))


def _fit_mean(ln_mass: Array, satellites: Array) -> Estimate:
    """Poisson regression, which gives the mean without bias whatever the variance is."""
    pivot = float(np.average(ln_mass, weights=satellites.clip(1e-3)))

    def log_likelihood(values: Values) -> Array:
        ln_mean = values["amplitude"] + values["hod_alpha"] * (ln_mass - pivot)
        return satellites * ln_mean - np.exp(ln_mean.clip(max=50))

    start = {"amplitude": np.log(max(satellites.sum(), 1) / np.exp(ln_mass - pivot).sum())}
    fit = maximise(log_likelihood, np.ones(len(ln_mass)), start | {"hod_alpha": 1.0})[0]
    amplitude, alpha = fit.values.values()
    if alpha < 3 * fit.errors["hod_alpha"]:
        raise InputError("The halos' richness does not rise with their mass.")
    jacobian = np.array([[-1 / alpha, amplitude / alpha**2], [0, 1]])
    values = {"hod_lnM1": pivot - amplitude / alpha, "hod_alpha": alpha}
    return Estimate(values, jacobian @ fit.covariance @ jacobian.T)


def fit_occupation(
    mass: Array, true_richness: Array, min_true_richness: int, rng: np.random.Generator
) -> OccupationFit:
    """Fit the halos heavy enough to hold `min_true_richness` galaxies on average.

    The cut is on mass, since one on richness would keep only the upward scatter. For the same
    reason, a table that lacks poor halos is fitted only 3.5 sigma above its poorest.
    """
    ln_mass, satellites = np.log(mass), true_richness - 1.0
    poorest = satellites.min()
    least = max(min_true_richness - 1, 1, (1.75 + np.sqrt(1.75**2 + poorest)) ** 2 * (poorest > 0))
    used = ln_mass >= np.quantile(ln_mass[satellites >= min(least, satellites.max())], 0.25)
    for _ in range(2):
        used = mean_satellites(_fit_mean(ln_mass[used], satellites[used]).values, ln_mass) >= least
        require(int(used.sum()), f"halos with {least + 1:.0f} galaxies", "Use a larger volume.")
    ln_mass, satellites = ln_mass[used], satellites[used]
    fit = _fit_mean(ln_mass, satellites)
    mean = mean_satellites(fit.values, ln_mass)
    excess = (satellites - mean) ** 2 / mean
    ratio = float(excess.mean())
    estimate = Estimate(
        fit.values | {"hod_variance_ratio": ratio},
        block_diag(ratio * fit.covariance, excess.var() / len(excess)),
    )

    bins = fill_bins(np.floor(ln_mass / 0.25), size=BIN_SIZE)
    limits = np.floor(mean[:, None] + np.sqrt(mean)[:, None] * [-1.5, -0.5, 0.5, 1.5]).clip(0)
    observed = np.zeros((bins.max() + 1, limits.shape[1] + 1))
    np.add.at(observed, (bins, np.sum(satellites[:, None] > limits, axis=1)), 1)

    def probability(values: Values) -> Array:
        below = pdtr(limits.T, mean_satellites(values, ln_mass))
        return np.diff([bin_means(bins, row) for row in below], axis=0, prepend=0, append=1).T

    return OccupationFit(
        estimate,
        goodness_of_fit(observed, probability, fit, rng),
        mass=np.exp(bin_means(bins, ln_mass)),
        mean=bin_means(bins, satellites),
        variance=bin_means(bins, (satellites - mean) ** 2),
        halos=np.bincount(bins),
    )
