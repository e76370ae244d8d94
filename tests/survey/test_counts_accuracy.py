"""The counts against plain quadrature of the papers' equations, and against refined grids."""

import math
import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from cases import VALUES, cluster_model
from scipy import stats
from scipy.integrate import simpson

from cobaya_clusters.errors import UnphysicalError
from cobaya_clusters.halos.abundance import HaloFits
from cobaya_clusters.statistics.compound import PoissonCounts
from cobaya_clusters.statistics.gaussian import Gaussian
from cobaya_clusters.survey.sample_variance import background_modes, mode_response

LN_MASS = np.linspace(math.log(1e10), math.log(3e16), 1001)


def plain_counts(halos, area, z, windows, probability):
    """Simpson's rule for windows (z bins, z) and probability (richness bins, z, LN_MASS)."""
    density = simpson(probability * halos.dndlnM(z, np.exp(LN_MASS)), x=LN_MASS)
    volume = halos.cosmology.volume_element(z) * area * (math.pi / 180) ** 2
    return simpson(windows[:, None] * density * volume, x=z)


def lognormal_probability(v, edges, z, ln_mass, poisson=False, varying=False):
    mass_term, z_term = ln_mass - math.log(3e14), np.log((1 + z[:, None]) / 1.35)
    mean = v["richness_A"] + v["richness_B"] * mass_term + v["richness_C"] * z_term
    sigma = v["richness_sigma"] + varying * (
        v["richness_sigma_M"] * mass_term + v["richness_sigma_z"] * z_term
    )
    variance = sigma**2 + poisson * np.maximum(np.exp(mean) - 1, 0) / np.exp(2 * mean)
    return -np.diff(stats.norm.sf(np.log(edges)[:, None, None], mean, np.sqrt(variance)), axis=0)


def maxbcg_probability(v, edges, first=4, gaussian=False):
    """Eq. 4 and 20-27 term by term, (bins, 1, LN_MASS)."""
    n_true = np.arange(first, 2500)
    response = np.zeros((len(edges) - 1, len(n_true)))
    for index, n in enumerate(n_true):
        likeliest = 20 * math.exp(v["signal_B0"]) * (n / 20) ** v["signal_beta"]
        low = max(math.ceil(likeliest - 5 * likeliest**0.5), 1)
        n_obs = np.arange(low, math.floor(likeliest + 10 * likeliest**0.5) + 1)
        mean = 20 * math.exp(v["signal_B0"] + 0.14) * (n / 20) ** (v["signal_beta"] - 0.12)
        sigma = math.sqrt(math.exp(v["signal_B1"] - 3 * v["signal_B0"]) * mean)
        tail = stats.norm._sf((np.append(n_obs, n_obs[-1] + 1) - mean + 1) / sigma)
        signal = -np.diff(tail) / (tail[0] - tail[-1])
        x = v["purity_p0"] + v["purity_p1"] * (math.log(15) / np.log(np.maximum(n_obs, 2)) - 1)
        response[:, index] = np.histogram(n_obs + 1e-9, edges, weights=signal * np.exp(x**2))[0]
    satellites = np.exp(v["hod_alpha"] * (LN_MASS - v["hod_lnM1"]))
    if gaussian:
        normal = stats.norm(1 + satellites, np.sqrt(v["hod_variance_ratio"] * satellites))
        occupation = normal.sf(n_true[:, None] - 0.5) - normal.sf(n_true[:, None] + 0.5)
    else:
        occupation = stats.poisson.pmf(n_true[:, None] - 1, satellites)
    return v["completeness"] * (response @ occupation)[:, None]


def assert_one_slice(halos, values, edges, probability, z, **options):
    got = cluster_model([z[0], z[-1]], edges, **options).sums(halos, values).counts
    want = plain_counts(halos, 1500, z, np.ones((1, len(z))), probability)
    np.testing.assert_allclose(got, want, rtol=1e-3)


Z = np.linspace(0.2, 0.5, 15)


@pytest.mark.parametrize(
    ("sigma", "poisson", "varying"),
    [(0.05, False, False), (0.02, True, False), (0.6, True, False), (0.3, False, True)],
)
def test_lognormal(planck_halos, sigma, poisson, varying):
    edges, values = [5, 20, 21, 60, 200, np.inf], {**VALUES, "richness_sigma": sigma}
    probability = lognormal_probability(values, edges, Z, LN_MASS, poisson, varying)
    selection = {"model": "lognormal", "poisson_term": poisson, "varying_scatter": varying}
    assert_one_slice(planck_halos, values, edges, probability, Z, selection=selection)


@pytest.mark.parametrize(("first", "occupation"), [(4, "poisson"), (3, "poisson"), (5, "gaussian")])
def test_maxbcg_with_narrow_and_open_bins(planck_halos, first, occupation):
    edges = [8, 9, 12.5, 40, 41, 120, np.inf]
    probability = maxbcg_probability(VALUES, edges, first, occupation == "gaussian")
    selection = {"model": "maxbcg", "min_true_richness": first, "occupation": occupation}
    assert_one_slice(planck_halos, VALUES, edges, probability, Z, selection=selection)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"blend_excess_var0": 0.0, "blend_beta": 0.15},
        {"blend_excess_var0": 0.03, "blend_sM": -0.02, "blend_sz": 0.05, "blend_beta": -0.2},
    ],
)
def test_blends_as_a_mass_boost(planck_halos, change):
    v, edges = {**VALUES, "blend_gamma0": 0.2, "blend_alpha": 0.5, **change}, [20, 30, 90, np.inf]
    z, from_pivot = Z[:, None], LN_MASS - math.log(10**13.7 / VALUES["h"])
    mean = LN_MASS + v["blend_mu0"] + v["blend_alpha"] * np.log1p(z) + v["blend_beta"] * from_pivot
    variance = np.maximum(
        v["blend_excess_var0"] + v["blend_sz"] * z + v["blend_sM"] * from_pivot, 0
    )
    # A normal boost only widens a log-normal selection.
    wider = {
        **v,
        "richness_sigma": np.sqrt(v["richness_sigma"] ** 2 + v["richness_B"] ** 2 * variance),
    }
    gamma = v["blend_gamma0"] + v["blend_gamma1"] * np.log1p(z) * np.exp(-z)
    probability = (1 - gamma) * lognormal_probability(v, edges, Z, LN_MASS)
    probability += gamma * lognormal_probability(wider, edges, Z, mean)
    assert_one_slice(
        planck_halos, v, edges, probability, Z, selection="lognormal", projection="blend"
    )


@pytest.mark.parametrize("selection", ["lognormal", "maxbcg", "mass_proxy"])
def test_no_blends_is_exactly_clean(planck_halos, selection):
    values = {**VALUES, "blend_gamma1": 0.0}
    clean, blended = (
        cluster_model([0.1, 0.3, 0.6], [4, 10, np.inf], selection=selection, projection=projection)
        .sums(planck_halos, values)
        .in_slices
        for projection in (None, "blend")
    )
    np.testing.assert_array_equal(blended, clean)


@pytest.mark.parametrize(
    ("photoz", "mean", "sigma"),
    [("ratio", 1.02, 0.06), ("gaussian", -0.01, 0.03), ("gaussian", 0.013, 0.0004)],
)
def test_photoz(planck_halos, photoz, mean, sigma):
    z_edges, edges = np.array([0.0, 0.1, 0.12, 0.5]), [20, 60, np.inf]
    values, z = {**VALUES, "photoz_mean": mean, "photoz_sigma": sigma}, np.linspace(1e-5, 0.9, 2701)
    centre, scatter = (
        (mean * z, sigma * z) if photoz == "ratio" else (z + mean * (1 + z), sigma * (1 + z))
    )
    windows = np.diff(stats.norm.cdf(z_edges[:, None], centre, scatter), axis=0)
    want = plain_counts(
        planck_halos, 1500, z, windows, lognormal_probability(values, edges, z, LN_MASS)
    )
    model = cluster_model(z_edges, edges, selection="lognormal", photoz=photoz)
    np.testing.assert_allclose(model.sums(planck_halos, values).counts, want, rtol=1e-3)


def test_purity_and_completeness(planck_halos):
    v, edges, z = VALUES, np.geomspace(10, 90, 201), Z[:, None]
    richness = np.sqrt(edges[1:] * edges[:-1])[:, None, None]
    x = (richness / 10 ** (0.9 - 0.1 * (1 + z))) ** (3.2 - 0.4 * (1 + z))
    y = (np.exp(LN_MASS) / 10 ** (13.31 + 0.2025 * (1 + z))) ** (0.38 + 1.2634 * (1 + z))
    fine = lognormal_probability(v, edges, Z, LN_MASS) * y / (1 + y) * (1 + x) / x
    options = {"selection": "lognormal", "purity": "aguena_lima18", "completeness": "aguena_lima18"}
    assert_one_slice(
        planck_halos, v, [10, 30, 90], fine.reshape(2, 100, len(Z), -1).sum(1), Z, **options
    )


def test_a_completeness_table_that_falls_to_zero(planck_halos):
    z, edges = np.linspace(0.2, 0.5, 61), [20, 40, np.inf]
    table = {
        "model": "table",
        "z": [0.33, 0.46],
        "mass": [5e13, 4e14],
        "values": [[0.5, 1], [0, 0]],
    }
    fraction = np.outer(
        np.interp(z, [0.33, 0.46], [1, 0]), np.interp(LN_MASS, np.log([5e13, 4e14]), [0.5, 1])
    )
    probability = lognormal_probability(VALUES, edges, z, LN_MASS) * fraction
    assert_one_slice(
        planck_halos, VALUES, edges, probability, z, selection="lognormal", completeness=table
    )


def random_case(rng, wildness):
    """A survey, a model and parameters; `wildness` 1 is a wide prior, and 4 is absurd."""

    def around(centre, width):
        return centre + wildness * width * rng.choice(
            [-1, 1, rng.uniform(-1, 1), rng.uniform(-1, 1)]
        )

    name = str(rng.choice(["lognormal", "maxbcg", "mass_proxy"]))
    z_edges = rng.choice([0, rng.uniform(0, 0.6)]) + np.cumsum(
        [0, *rng.uniform(0.02, 0.45, rng.integers(1, 5))]
    )
    edges = np.cumprod([rng.uniform(6, 30), *rng.uniform(1.17, 2, rng.integers(1, 5))])
    edges = [*(edges / 20 if name == "mass_proxy" else edges), *[np.inf] * rng.integers(2)]
    selection = {"model": name}
    if name == "lognormal":
        selection |= {"poisson_term": rng.random() < 0.4, "varying_scatter": rng.random() < 0.3}
    if name == "maxbcg" and rng.random() < 0.3:
        selection["occupation"] = "gaussian"
    photoz = rng.choice([None, "ratio", "gaussian"])
    options = {
        "selection": selection,
        "projection": rng.choice([None, "blend"]),
        "photoz": photoz
        and {"model": photoz, "pivot_richness": rng.choice([None, None, edges[0]])},
        "completeness": "aguena_lima18" if rng.random() < 0.2 else None,
        "purity": "aguena_lima18" if rng.random() < 0.2 else None,
    }
    widths = {
        "richness_A": 0.7, "richness_B": 0.35, "richness_C": 1, "richness_sigma": 0.2,
        "hod_lnM1": 1, "hod_alpha": 0.25, "signal_B0": 0.3, "signal_B1": 0.4, "signal_beta": 0.18,
        "completeness": 0.05, "purity_p0": 0.2, "purity_p1": 0.2, "hod_variance_ratio": 0.7,
        "proxy_B0": 0.4, "proxy_B1": 0.4, "proxy_var0": 0.2, "proxy_s1": 0.02, "proxy_s3": 0.002,
        "blend_gamma1": 0.15, "blend_mu0": 0.5, "blend_alpha": 1, "blend_beta": 0.15,
        "blend_var0": 0.4, "blend_excess_var0": 0.25, "blend_sz": 0.05, "blend_sM": 0.03,
    }  # fmt: skip
    values = {**VALUES, **{key: around(VALUES[key], width) for key, width in widths.items()}}
    values["blend_gamma0"] = rng.choice([0, abs(around(0, 0.3))])
    values["photoz_mean"] = around(photoz == "ratio", 0.02)
    values["photoz_sigma"] = math.exp(around(math.log(0.01), 1.7))
    return cluster_model(z_edges, edges, 10 ** rng.uniform(1, 4.6), **options), values


@pytest.mark.parametrize("definition", ["200c", "500c", "vir"])
def test_thin_bins_hold_where_the_overdensity_crosses_tinkers_rows(planck_halos, definition):
    halos = replace(planck_halos, fits=HaloFits.of("tinker08", "tinker10", definition))
    z_edges, edges = np.linspace(0.1, 2, 21), [20, 40, 80, 160]
    got = cluster_model(z_edges, edges, selection="lognormal").sums(halos, VALUES).counts
    for row, (low, high) in zip(got, pairwise(z_edges), strict=True):
        z = np.linspace(low, high, 15)
        probability = lognormal_probability(VALUES, edges, z, LN_MASS)
        want = plain_counts(halos, 1500, z, np.ones((1, len(z))), probability)[0]
        np.testing.assert_allclose(row, want, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_default_grids_hold_and_bins_add_up(planck_halos, seed):
    rng = np.random.default_rng(seed)
    for _ in range(12):
        model, values = random_case(rng, 1)
        survey = model.survey
        counts = model.sums(planck_halos, values).counts
        refined = replace(model, accuracy=2.5).sums(planck_halos, values).counts
        np.testing.assert_allclose(counts, refined, rtol=1e-3, atol=1e-7 * survey.area_deg2 / 1000)
        merged = replace(
            survey,
            z_edges=survey.z_edges[:: survey.shape[0]],
            richness_edges=survey.richness_edges[:: survey.shape[1]],
        )
        total = replace(model, survey=merged).sums(planck_halos, values).counts
        assert total.item() == pytest.approx(counts.sum(), rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_absurd_parameters_give_a_number_or_are_rejected(planck_halos, seed):
    rng, finite = np.random.default_rng(seed), 0
    for _ in range(60):
        model, values = random_case(rng, rng.uniform(1, 4))
        shape = model.survey.shape
        observed = rng.poisson(10 ** rng.uniform(-1, 4), (1, math.prod(shape))).astype(float)
        counts = PoissonCounts(observed, np.repeat(np.arange(shape[0]), shape[1]))
        with warnings.catch_warnings(action="error"):
            try:
                model.check_bounds(values)
                sums = model.sums(planck_halos, values)
                mean, response = sums.counts.ravel(), mode_response(sums, background_modes(sums))
                results = [
                    Gaussian(mean, response=response).logp(observed - mean),
                    counts.compound_logp(mean, response),
                ]
            except UnphysicalError:
                continue
        assert max(results) < math.inf
        assert not np.isnan(results).any()
        finite += 1
    assert finite >= 10
