"""Blended clusters, and the mixture that describes them (Erickson, Cunha & Evrard 2011, II)."""

from dataclasses import dataclass, replace

import numpy as np

from ...aliases import Array, Values
from ...selection.blend import Blend, blend_fraction
from ...selection.maxbcg import MaxBCG
from .detection import Band, Outcomes, check_completeness, check_signal, fit_detection, half_a_miss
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
from .sample import Sample, largest_share

_LN_MASS_STEP = 0.1
_LEAST_VARIANCE = 0.01
_VARIANCE = ("blend_excess_var0", "blend_sz", "blend_sM")  # the coefficients of Eq. 7
_START = {
    "blend_gamma0": 0.05,
    "blend_gamma1": 0.0,
    "blend_mu0": 0.75,
    "blend_alpha": 0.0,
    "blend_beta": 0.0,
    "blend_excess_var0": 0.25,
    "blend_sz": 0.0,
    "blend_sM": 0.0,
}


def find_blends(sample: Sample) -> Array:
    """The clusters to which no halo gives half of the members, though some halo gives some."""
    share = largest_share(sample.simulation)
    return (share > 0) & (share < 0.5)


def blended_fraction(sample: Sample) -> Fraction:
    """Eq. 9 in bins of redshift. A cluster with no galaxy of any halo is not in either term."""
    used = sample.clusters & (largest_share(sample.simulation) > 0)
    z = sample.simulation.cluster_z[used]
    bins = fill_bins(z, size=max(50, len(z) // 8))
    return Fraction.of(find_blends(sample)[used], z, bins)


@dataclass(frozen=True)
class MixtureFit:
    """The blends' eight parameters, and the signal matrix and completeness of the clean halos."""

    estimate: Estimate
    #: Of the "blend" parameters, and of the clean halos' "signal" and "completeness".
    goodness: dict[str, GoodnessOfFit]
    signal: Array  # the halos that are seen, as clean clusters in the band or as blends
    scores: Array


def fit_mixture(
    sample: Sample, seed: Band, mass: Array, occupation: Values, h: float, rng: np.random.Generator
) -> MixtureFit:
    """Each halo is seen as a clean cluster, or as a blend, or not at all.

    A blend looks like a heavier clean halo. That halo's selection is held at a fit to the clean
    matches alone, whose errors are far below those of the mass boost.
    """
    blended = sample.of_match(find_blends(sample)) & (sample.n_obs > 0)
    halos = sample.halos
    require(int(np.sum(blended & halos)), "blends", "Use a larger volume.")
    clean = fit_detection(sample, seed, excluded=blended)
    outcomes = Outcomes(sample, clean.band, halos, clean.signal)

    # The halos, on a grid of redshift and mass, and the blends' richness, in bins.
    z, ln_mass = sample.simulation.halo_z[halos], np.log(mass[halos])
    z_bin = fill_bins(z, size=len(z) // 6)
    mass_bin = np.rint((ln_mass - ln_mass.min()) / _LN_MASS_STEP).astype(int)
    nodes = bin_means(z_bin, z)
    lattice = ln_mass.min() + _LN_MASS_STEP * np.arange(mass_bin.max() + 2)
    n_obs = (sample.n_obs * blended)[halos]
    top = max(np.quantile(n_obs[n_obs > 0], 0.99), sample.min_richness + 1)
    edges = np.unique(np.geomspace(sample.min_richness, top, 12).round())
    blend_bin = np.searchsorted(edges, n_obs, side="right")  # zero if not a blend
    shape = len(outcomes.counts), len(edges) + 1, len(nodes), len(lattice)
    codes = np.ravel_multi_index((outcomes.of_halo, blend_bin, z_bin, mass_bin), shape)
    codes, row_of_halo, counts = np.unique(codes, return_inverse=True, return_counts=True)
    outcome, richness, redshift, heaviness = np.unravel_index(codes, shape)

    model = Blend().wrap(MaxBCG(sample.min_true_richness), blends_only=True)
    held = {**occupation, **clean.estimate.values, "purity_p0": 0, "purity_p1": 0, "h": h}
    bin_edges = (*edges.tolist(), np.inf)

    ln_ratios = np.quantile(ln_mass[n_obs > 0], [0.05, 0.95]) - np.log(Blend().pivot_mass_h / h)
    corners = np.transpose([(1, end, ratio) for end in nodes[[0, -1]] for ratio in ln_ratios])

    def blend_chances(values: Values) -> Array:
        """Of a blend in each bin of richness, (bins, z, mass)."""
        free = {name: min(max(values[name], -10), 10) for name in _START}
        return model.probability(held | free, bin_edges, nodes, lattice).clip(0, 1)

    def log_likelihood(values: Values) -> Array:
        share = 1 - blend_fraction(values, nodes).clip(0, 1)[redshift]
        here, anywhere = (share * chance[outcome] for chance in outcomes.chances(values))
        blends = blend_chances(values)
        unseen = 1 - anywhere - blends.sum(axis=0)[redshift, heaviness]
        chance = np.where(outcomes.n_obs[outcome] > 0, here, unseen)
        return safe_log(np.where(richness > 0, blends[richness - 1, redshift, heaviness], chance))

    def log_prior(values: Values) -> float:
        # Unit Gaussians, far wider than any plausible value, bound what the redshifts cannot.
        spread = sum((values[name] - start) ** 2 for name, start in _START.items())
        # Below zero Eq. 7 is flat, and would seem to allow any variance. So stay just above it.
        at_corners = [values[name] for name in _VARIANCE] @ corners
        spread += np.sum(np.minimum(at_corners / _LEAST_VARIANCE - 1, 0) ** 2)
        gamma = blend_fraction(values, nodes)
        return half_a_miss(values) + 0.5 * float(safe_log(gamma * (1 - gamma)).mean() - spread)

    start = clean.estimate.values | _START
    # Eq. 7 has a kink where it reaches zero.
    estimate, scores = maximise(log_likelihood, counts, start, log_prior, smooth=False)
    by_halo = np.zeros((len(halos), scores.shape[1]))
    by_halo[halos] = scores[row_of_halo]

    # The test: not a blend, or a poor, middling or rich one, in groups of mass and redshift.
    cuts = np.unique(np.quantile(blend_bin[blend_bin > 0], [0, 0.4, 0.8]).astype(int))
    expected = blend_chances(estimate.values).sum(axis=0)[z_bin, mass_bin]
    group = fill_bins(mass_bin, expected, size=max(25, expected.sum() / 12)) * 2
    group = np.unique(group + (2 * z_bin >= len(nodes)), return_inverse=True)[1]
    observed = np.zeros((group.max() + 1, len(cuts) + 1))
    np.add.at(observed, (group, np.searchsorted(cuts, blend_bin, side="right")), 1)

    def probability(values: Values) -> Array:
        cells = np.add.reduceat(blend_chances(values), cuts - 1)[:, z_bin, mass_bin]
        means = np.column_stack([bin_means(group, cell) for cell in cells])
        return np.column_stack([1 - means.sum(axis=1), means])

    refitted = replace(clean, estimate=estimate.only(*clean.estimate.values))
    unblended = 1 - blend_fraction(estimate.values, sample.simulation.halo_z).clip(0, 1)
    goodness = {
        "blend": goodness_of_fit(observed, probability, estimate.only(*_START), rng),
        "signal": check_signal(sample, refitted, rng),
        "completeness": check_completeness(sample, refitted, rng, unblended).goodness,
    }
    return MixtureFit(estimate, goodness, clean.signal | blended, by_halo)
