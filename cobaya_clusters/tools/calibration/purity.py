"""Fit the purity (Rozo et al. 2007, section 3.7)."""

from dataclasses import dataclass

import numpy as np

from ...aliases import Array, Values
from ...selection.signal import purity
from .fitting import (
    Estimate,
    Fraction,
    GoodnessOfFit,
    bin_means,
    fill_bins,
    maximise,
    require,
    safe_log,
)
from .matching import UNMATCHED
from .sample import Sample


@dataclass(frozen=True)
class PurityFit:
    """purity_p0 and purity_p1, and Fig. 6: the signal and all matches, in bins of N_obs."""

    estimate: Estimate
    goodness: GoodnessOfFit
    signal: Fraction
    matched: Fraction
    #: Those of each halo's cluster, (halos, parameters), which correlate this fit with the halos'.
    scores: Array


def fit_purity(sample: Sample, signal: Array, rng: np.random.Generator) -> PurityFit:
    """Each cluster is the match of a halo marked in `signal`, with the chance of Eq. 26."""
    require(int(sample.clusters.sum()), "clusters", "Use a larger volume or a wider `z_range`.")
    n_obs = sample.simulation.observed_richness[sample.clusters]
    real = sample.matched_by(signal)[sample.clusters]
    levels, level, totals = np.unique(n_obs, return_inverse=True, return_counts=True)
    hits = np.bincount(level, real)
    # Half a false cluster in all (Jeffreys' prior) gives a pure catalogue a purity with an error.
    weights = np.concatenate([totals - hits + 0.5 * totals / len(n_obs), hits])

    def model(values: Values) -> Array:
        return purity(levels, values["purity_p0"], values["purity_p1"])

    def log_likelihood(values: Values) -> Array:
        return safe_log(np.concatenate([1 - model(values), model(values)]))

    start = np.sqrt(-np.log((hits.sum() + 0.25) / (len(n_obs) + 0.75)))
    estimate, scores = maximise(log_likelihood, weights, {"purity_p0": start, "purity_p1": 0.0})
    if estimate.values["purity_p0"] < 0:  # Eq. 26 is even
        estimate, scores = Estimate(estimate.named(-estimate.vector), estimate.covariance), -scores
    by_cluster = np.zeros((len(sample.clusters), 2))
    by_cluster[sample.clusters] = scores[level + real * len(levels)]

    bins = fill_bins(n_obs, size=max(50, len(n_obs) / 100))
    fraction = Fraction.of(real, n_obs, bins)
    matched = sample.matched_by(sample.match != UNMATCHED)[sample.clusters]
    return PurityFit(
        estimate,
        fraction.check(lambda values: bin_means(bins, model(values)[level]), estimate, rng),
        fraction,
        Fraction.of(matched, n_obs, bins),
        np.column_stack([sample.of_match(column) for column in by_cluster.T]),
    )
