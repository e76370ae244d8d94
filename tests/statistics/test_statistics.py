"""Each statistic against a direct evaluation of its definition."""

import math

import numpy as np
import pytest
from cases import VALUES, cluster_model
from scipy import optimize, special, stats

from cobaya_clusters.data.catalog import Catalog
from cobaya_clusters.errors import InputError
from cobaya_clusters.probes.counts.observed import ObservedCounts
from cobaya_clusters.probes.counts.probe import Counts
from cobaya_clusters.statistics.compound import PoissonCounts, draw_counts
from cobaya_clusters.statistics.gaussian import Gaussian


def toy(rng, level, rms, correlation):
    """Two redshift bins of four richness bins, with correlated modes."""
    mean = level * np.tile([1, 0.4, 0.1, 0.02], 2) * rng.uniform(0.7, 1.3, 8)
    modes = rms * np.linalg.cholesky([[1, correlation], [correlation, 1]])
    return mean, (mean * np.tile([2, 2.5, 3.2, 4.2], 2))[:, None] * np.repeat(modes, 4, axis=0)


def brute_force(observed, mean, response):
    """The trapezoid rule over two modes, on a wide grid around the peak."""
    loading = response / mean[:, None]

    def ln_integrand(x):
        ln_rate = np.log(mean) + x @ loading.T - 0.5 * (loading**2).sum(1)
        poisson = observed * ln_rate - np.exp(ln_rate) - special.gammaln(observed + 1)
        return poisson.sum(-1) + stats.norm.logpdf(x).sum(-1)

    peak = optimize.minimize(lambda x: -ln_integrand(x), [0, 0], method="Nelder-Mead").x
    curvature = (loading.T * (mean * np.exp(loading @ peak))) @ loading + np.eye(2)
    axes, step = np.linalg.cholesky(np.linalg.inv(curvature)), 0.1
    grid = np.stack(np.meshgrid(*[np.arange(-12, 12, step)] * 2), -1)
    volume = step**2 * np.linalg.det(axes)
    return special.logsumexp(ln_integrand(peak + grid @ axes.T)) + math.log(volume)


@pytest.mark.parametrize("level", [0.01, 1, 10, 1e3, 1e5])
@pytest.mark.parametrize(("rms", "correlation"), [(0.01, -0.3), (0.1, 0.8), (0.26, 0), (0.26, 0.6)])
def test_compound_against_brute_force(level, rms, correlation):
    rng = np.random.default_rng(1)
    mean, response = toy(rng, level, rms, correlation)
    drawn = draw_counts(mean, response, 2, rng)
    for observed in (*drawn, drawn[0] * 1.37, np.zeros(8) if level < 1e3 else 2.0 * drawn[1]):
        got = PoissonCounts(observed[None], np.repeat([0, 1], 4)).compound_logp(mean, response)
        assert got == pytest.approx(brute_force(observed, mean, response), abs=0.01)


@pytest.mark.parametrize("level", [100, 300, 450, 600, 3000])
@pytest.mark.parametrize(("rms", "correlation"), [(0.005, 0), (0.015, 0.5), (0.1, -0.8)])
def test_compound_holds_1e_3_on_both_sides_of_where_it_drops_its_correction(
    level, rms, correlation
):
    rng = np.random.default_rng(level)
    mean, response = toy(rng, level, rms, correlation)
    for observed in draw_counts(mean, response, 2, rng):
        counts = PoissonCounts(observed[None], np.repeat([0, 1], 4))
        for model in mean, 1.2 * mean:
            want = brute_force(observed, model, response)
            assert counts.compound_logp(model, response) == pytest.approx(want, abs=1e-3)


def test_sky_cells_are_independent():
    rng = np.random.default_rng(2)
    mean, response = toy(rng, 20, 0.2, 0)
    observed, z_bin = draw_counts(mean, response, 5, rng).astype(float), np.repeat([0, 1], 4)
    apart = sum(PoissonCounts(row[None], z_bin).compound_logp(mean, response) for row in observed)
    together = PoissonCounts(observed, z_bin)
    assert together.compound_logp(mean, response) == pytest.approx(apart, abs=1e-4)
    assert together.poisson_logp(mean) == pytest.approx(stats.poisson.logpmf(observed, mean).sum())
    covariance = np.diag(mean) + response @ response.T
    want = stats.multivariate_normal(mean, covariance).logpdf(observed).sum()
    assert Gaussian(mean, response=response).logp(observed - mean) == pytest.approx(want)
    assert Gaussian(covariance).logp(observed - mean) == pytest.approx(want)


def logp_of(model, catalog, name, halos, values):
    survey = model.survey
    counts = catalog.bin(survey.z_edges, survey.richness_edges).counts
    observed = ObservedCounts(Counts.of(model, statistic=name), counts, catalog)
    return observed, observed.logp(observed.probe.clusters.sums(halos, values), values)


def toy_catalog(rng, size, whole, top):
    richness = 20 * (1 - rng.random(size) * (1 - (20 / top) ** 2.7)) ** (-1 / 2.7)
    return Catalog(0.2 + 0.3 * rng.random(size) ** 0.7, np.floor(richness) if whole else richness)


@pytest.mark.parametrize(
    ("selection", "parameter", "top"),
    [
        ("lognormal", "richness_B", 120),
        ("lognormal", "richness_C", np.inf),
        ("maxbcg", "hod_alpha", 90),
    ],
)
def test_unbinned_is_the_limit_of_fine_bins(planck_halos, selection, parameter, top):
    """Divide each cell until the counts resolve every cluster, keeping the cell's own mode."""
    whole = selection == "maxbcg"
    model = cluster_model([0.2, 0.5], [20, top], 600, selection=selection)
    catalog = toy_catalog(np.random.default_rng(3), 2000, whole, min(top, 150))
    for values in (VALUES, {**VALUES, parameter: 0.9 * VALUES[parameter]}):
        statistic, got = logp_of(model, catalog, "unbinned", planck_halos, values)
        cells = statistic.probe.clusters
        binned, in_cells = logp_of(cells, catalog, "compound", planck_halos, values)
        counts, expected = (
            binned.counts.reshape(cells.survey.shape),
            cells.sums(planck_halos, values).counts,
        )
        want = in_cells + special.gammaln(counts + 1).sum() - (counts * np.log(expected)).sum()

        # The density at each cluster, straight from the mass function and the selection.
        ln_mass = np.linspace(29, 37.5, 120)
        widths = np.ones(len(catalog.z)) if whole else 1e-5 * catalog.richness
        halos = planck_halos.dndlnM(catalog.z, np.exp(ln_mass)) * (ln_mass[1] - ln_mass[0])
        volume = model.survey.solid_angle(catalog.z) * planck_halos.cosmology.volume_element(
            catalog.z
        )
        for index, (richness, width) in enumerate(zip(catalog.richness, widths, strict=True)):
            edges, z = (richness, richness + width), catalog.z[index : index + 1]
            probability = model.selection.probability(values, edges, z, ln_mass)[0, 0]
            want += math.log(volume[index] * (probability @ halos[index]) / width)
        assert got == pytest.approx(want, abs=0.2)  # 1e-4 for each cluster


def test_statistics_refuse_what_they_cannot_use():
    model = cluster_model([0.2, 0.5], [20, 40], selection="maxbcg")
    unbinned, counts = Counts.of(model, statistic="unbinned"), np.array([[3.0]])
    with pytest.raises(InputError, match="needs a `catalog`"):
        ObservedCounts(unbinned, counts, None)
    with pytest.raises(InputError, match="whole richnesses"):
        ObservedCounts(unbinned, counts, Catalog(np.r_[0.3], np.r_[25.5]))
    with pytest.raises(InputError, match="another covariance"):
        Counts.of(model, statistic="compound", covariance="rozo07")
    assert Counts.of(model).statistic == "compound"
    assert Counts.of(model, covariance="rozo07").statistic == "gaussian"
