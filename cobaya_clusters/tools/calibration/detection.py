"""Fit the signal matrix and the completeness (Rozo et al. 2007, sections 3.4-3.6).

One likelihood holds both. A halo is either seen in the band with richness N_obs, with probability
c P_s(N_obs | N_t), or it is not. So halos that scatter below the catalogue's lowest richness bias
neither fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from ...aliases import Array, Values
from ...errors import InputError
from ...selection.signal import PIVOT, SignalMatrix, band
from .fitting import (
    Estimate,
    Fraction,
    GoodnessOfFit,
    bin_means,
    fill_bins,
    goodness_of_fit,
    maximise,
    require,
    safe_log,
)
from .sample import Sample

SIGNAL = ("signal_B0", "signal_B1", "signal_beta")
_QUANTILES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_MORE_MATCHES = (
    "Check that the two membership tables use the same galaxy IDs; or use a larger volume, a "
    "wider `z_range` or a lower `min_richness`."
)


@dataclass(frozen=True)
class Band:
    """Eq. 21-22 about the line of Eq. 20."""

    B0: float
    beta: float

    def limits(self, n_true: Array) -> tuple[Array, Array]:
        return band(np.maximum(n_true, 1), self.B0, self.beta)

    def matrix(self, values: Values, n_true: Array) -> SignalMatrix:
        """Eq. 23-25 inside this band. Trial points of a search are kept where they are finite."""
        B0, B1, beta = np.clip([values[name] for name in SIGNAL], -10, 10)
        return SignalMatrix.at(np.maximum(n_true, 1), B0, B1, beta, self.limits(n_true))

    def signal(self, sample: Sample) -> Array:
        """Which halos are matched inside the band."""
        low, high = self.limits(sample.simulation.true_richness)
        return sample.detectable & (low <= sample.n_obs) & (sample.n_obs <= high)


def seed_band(sample: Sample) -> Band:
    """Eq. 20: the line of least absolute deviation through the commonest N_obs at each N_t."""
    found = sample.halos & sample.detectable & (sample.n_obs > 0)
    require(int(found.sum()), "halos matched to clusters", _MORE_MATCHES)
    n_true, n_obs = sample.simulation.true_richness[found], sample.n_obs[found]
    levels, modes = np.unique(n_true), []
    for level in levels:
        counts = np.bincount(n_obs[n_true == level])
        modes.append(np.median(np.flatnonzero(counts == counts.max())))
    # A mode on the catalogue's limit is only an upper bound. The paper fits N_t >= 10.
    usable = np.greater(modes, sample.min_richness)
    if np.sum(usable & (levels >= 10)) >= 5:
        usable &= levels >= 10
    if usable.sum() < 3:
        raise InputError(
            "Too few matches for a fit: the matched halos have fewer than three different "
            "richnesses above `min_richness`. Use halos over a wider range of mass."
        )
    x, y = np.log(levels[usable] / PIVOT), np.log(np.array(modes)[usable] / PIVOT)
    start = np.polyfit(x, y, 1)
    beta, B0 = minimize(lambda p: np.abs(y - np.polyval(p, x)).sum(), start, method="Nelder-Mead").x
    return Band(float(B0), float(beta))


class Outcomes:
    """The distinct pairs of N_t and N_obs, where N_obs is zero for a halo that is not signal."""

    def __init__(self, sample: Sample, band: Band, halos: Array, signal: Array) -> None:
        self.band, self.min_richness = band, sample.min_richness
        n_obs = (sample.n_obs * signal)[halos]
        span = n_obs.max() + 1
        codes = sample.simulation.true_richness[halos] * span + n_obs
        codes, self.of_halo, self.counts = np.unique(codes, return_inverse=True, return_counts=True)
        self.n_true, self.n_obs = np.divmod(codes, span)
        self._detectable = self.n_true >= sample.min_true_richness

    def chances(self, values: Values) -> tuple[Array, Array]:
        """The chance of being signal with this N_obs, and with any that the catalogue holds."""
        matrix = self.band.matrix(values, self.n_true)
        completeness = values["completeness"] * self._detectable
        anywhere = matrix.at_least(self.min_richness)
        return completeness * matrix.probability(self.n_obs), completeness * anywhere

    def log_likelihood(self, values: Values) -> Array:
        here, anywhere = self.chances(values)
        return safe_log(np.where(self.n_obs > 0, here, 1 - anywhere))


def half_a_miss(values: Values) -> float:
    """Jeffreys' prior, which gives a finder that misses nothing a completeness with an error."""
    return 0.5 * float(safe_log(1 - values["completeness"]))


@dataclass(frozen=True)
class Detection:
    """signal_B0, signal_B1, signal_beta and completeness, with their band."""

    estimate: Estimate
    band: Band
    signal: Array  # for every halo
    scores: Array  # (halos, parameters); see `maximise`


def fit_detection(sample: Sample, seed: Band, excluded: Array | None = None) -> Detection:
    """Maximise inside a fixed band, move the band to the result, and repeat until it rests."""
    eligible = sample.detectable if excluded is None else sample.detectable & ~excluded
    halos = sample.halos & eligible
    start = dict(zip(SIGNAL, (seed.B0, 3 * seed.B0 + 0.5, seed.beta), strict=True))
    values, moved = start | {"completeness": 0.8}, seed
    for _ in range(20):
        current = moved
        signal = current.signal(sample) & eligible
        require(int(np.sum(signal & halos)), "matches in the signal band", _MORE_MATCHES)
        outcomes = Outcomes(sample, current, halos, signal)
        estimate, scores = maximise(outcomes.log_likelihood, outcomes.counts, values, half_a_miss)
        values = estimate.values
        moved = Band(values["signal_B0"], values["signal_beta"])
        # The band's edges are whole numbers, so it can go on flickering by a part of the errors.
        if (
            abs(moved.B0 - current.B0) < 0.3 * estimate.errors["signal_B0"]
            and abs(moved.beta - current.beta) < 0.3 * estimate.errors["signal_beta"]
        ):
            break
    by_halo = np.zeros((len(halos), len(values)))
    by_halo[halos] = scores[outcomes.of_halo]
    return Detection(estimate, current, signal, by_halo)


def check_signal(sample: Sample, fit: Detection, rng: np.random.Generator) -> GoodnessOfFit:
    """The distribution of N_obs among the signal, in cells of N_t and of the model's quantiles."""
    used = fit.signal & sample.halos
    n_true, n_obs = sample.simulation.true_richness[used], sample.n_obs[used]
    levels, level, halos = np.unique(n_true, return_inverse=True, return_counts=True)
    bins = fill_bins(levels, halos, size=max(100, len(n_true) / 30))

    def above(values: Values, richness: Array) -> Array:
        matrix = fit.band.matrix(values, levels[:, None])
        return matrix.at_least(richness) / matrix.at_least(sample.min_richness).clip(1e-300)

    low, high = fit.band.limits(levels[:, None])
    richness = np.maximum(low, sample.min_richness) + np.arange(np.max(high - low) + 1)
    below = 1 - above(fit.estimate.values, richness)
    edges = richness[:, :1] + np.sum(below[..., None] < _QUANTILES, axis=1)
    observed = np.zeros((bins.max() + 1, len(_QUANTILES) + 1))
    np.add.at(observed, (bins[level], np.sum(n_obs[:, None] >= edges[level], axis=1)), 1)

    def probability(values: Values) -> Array:
        cells = np.zeros_like(observed)
        by_level = -np.diff(above(values, edges), axis=1, prepend=1, append=0)
        np.add.at(cells, bins, halos[:, None] * by_level.clip(0))
        return cells / cells.sum(axis=1, keepdims=True)

    return goodness_of_fit(observed, probability, fit.estimate.only(*SIGNAL), rng)


@dataclass(frozen=True)
class Completeness:
    """Fig. 3: the halos that are signal, and those matched at all, in bins of N_t."""

    signal: Fraction
    matched: Fraction
    #: The share of each bin's signal that the signal matrix puts above `min_richness`.
    reach: Array
    goodness: GoodnessOfFit


def check_completeness(
    sample: Sample, fit: Detection, rng: np.random.Generator, clean: Array | None = None
) -> Completeness:
    """`clean` is each halo's chance of not being a blend, if blends have their own model."""
    halos = sample.halos & sample.detectable
    n_true = sample.simulation.true_richness[halos]
    reach = fit.band.matrix(fit.estimate.values, n_true).at_least(sample.min_richness)
    if clean is not None:
        reach = reach * clean[halos]
    bins = fill_bins(n_true, reach, size=max(50, reach.sum() / 100))
    signal = Fraction.of(fit.signal[halos], n_true, bins)
    reach = bin_means(bins, reach)
    constant = fit.estimate.only("completeness")
    goodness = signal.check(lambda values: values["completeness"] * reach, constant, rng)
    return Completeness(signal, Fraction.of(sample.n_obs[halos] > 0, n_true, bins), reach, goodness)
