"""Each cluster's follow-up likelihood, against brute-force integration and direct simulation."""

from dataclasses import dataclass

import numpy as np
import pytest
from follow_up_cases import (
    FOLLOW_UP_VALUES,
    LN_PIVOT,
    all_by_brute_force,
    blended_richness,
    brute_force,
    catalog_of,
    computed,
    hosts_by_grid,
    lognormal_richness,
    mean_ln,
    optical_model,
    settings,
    simulated,
)
from scipy.special import expit, ndtr, ndtri
from scipy.stats import norm, poisson

from cobaya_clusters import UnphysicalError
from cobaya_clusters.probes.follow_up.relations import PowerLaw
from cobaya_clusters.selection import signal
from cobaya_clusters.selection.base import Selection

BLENDS = {
    **{"blend_gamma0": 0.15, "blend_gamma1": 0.1, "blend_mu0": 0.7, "blend_alpha": 0.2},
    **{"blend_beta": -0.05, "blend_excess_var0": 0.1, "blend_sz": 0.05, "blend_sM": 0.0},
}


def errors(
    halos, names, relative, size=16, values=(), model=(), limits=0, log=False, count=60, **hosts
):
    """The package's ln P less brute force's, for simulated clusters."""
    values, rng = FOLLOW_UP_VALUES | dict(values), np.random.default_rng(1)
    richness, z, behind, data = simulated(halos, values, names, size, relative, rng, log, **hosts)
    for each in data.values():
        each[2][:] = rng.random(size) < limits
    options = settings(names, errors="lognormal" if log else "normal")
    catalog = catalog_of(richness, z, data)
    got = computed(optical_model(**dict(model)), halos, values, catalog, options)
    return np.abs(got - all_by_brute_force(behind, values, data, logarithmic=log, count=count))


@pytest.mark.parametrize("relative", [(1e-8, 1e-4), (1e-3, 0.1), (0.1, 0.7), (0.7, 30)])
@pytest.mark.parametrize("limits", [0, 0.5])
@pytest.mark.parametrize("names", [["x"], ["wl", "x"]])
def test_from_far_sharper_to_far_noisier_than_the_scatter(planck_halos, names, limits, relative):
    assert errors(planck_halos, names, relative, 8, limits=limits, step=0.05).max() < 1e-3


@pytest.mark.parametrize(
    ("names", "values", "options"),
    [
        (["x"], {"x_sigma": 1.0}, {"count": 200}),
        (["x"], {"x_sigma": 0.02}, {"count": 300, "step": 0.005}),
        (["x"], {"x_B": -0.8, "richness_sigma": 0.6}, {"count": 150}),
        (["x"], {"richness_sigma": 0.03}, {"step": 0.01}),
        (["x"], {"correlation_richness_x": -0.98}, {"count": 300, "step": 0.008}),
        (["wl", "x"], {}, {"log": True, "limits": 0.4}),
        (["wl", "x"], {"correlation_wl_x": 0.9, "correlation_richness_x": 0.3, "x_sigma": 0.6}, {}),
        (["wl", "x", "sz"], {}, {"size": 4, "count": 36, "step": 0.06}),
        (["wl", "x", "sz"], {}, {"size": 4, "count": 28, "step": 0.06, "limits": 0.3}),
    ],
)
def test_wide_narrow_and_strongly_correlated_scatters(planck_halos, names, values, options):
    assert (
        errors(planck_halos, names, (0.03, 1), **{"size": 8, **options}, values=values).max() < 2e-3
    )


def test_four_observables_with_any_subset_exact_values_and_sharp_limits(planck_halos):
    rng, names = np.random.default_rng(2), ["wl", "x", "sz", "v"]
    richness, z, behind, data = simulated(
        planck_halos, FOLLOW_UP_VALUES, names, 12, (0.02, 0.2), rng, step=0.06
    )
    data["v"][1][:], data["x"][1][::2], data["x"][2][::4] = 0, 0, 1
    for value, _, limit in data.values():
        absent = rng.random(12) < 0.3
        value[absent], limit[absent] = np.nan, 0
    catalog = catalog_of(richness, z, data)
    got = computed(optical_model(), planck_halos, FOLLOW_UP_VALUES, catalog, settings(names))
    assert got == pytest.approx(
        all_by_brute_force(behind, FOLLOW_UP_VALUES, data, count=40), abs=1e-3
    )


@pytest.mark.parametrize("sigma", [0.1, 0.3])
def test_blends(planck_halos, sigma):
    options = {"model": {"projection": "blend"}, "richness_model": blended_richness, "count": 150}
    values = BLENDS | {"richness_sigma": sigma}
    assert errors(planck_halos, ["x"], (1e-3, 0.5), 30, values, **options).max() < 3e-3


@dataclass(frozen=True)
class Logistic(Selection):
    """A user's selection, which misses a fifth of the halos and says nothing of its masses."""

    parameters = {}

    def probability(self, values, edges, z, ln_mass):
        above = expit((3.4 + 0.8 * (ln_mass - LN_PIVOT) - np.log(edges)[:, None, None]) / 0.12)
        return 0.8 * (above[:-1] - above[1:])

    def draw(self, values, z, ln_mass, rng):
        raise NotImplementedError


def test_a_selection_of_the_user(planck_halos):
    def logistic(values, richness, ln_mass, z):
        x = (np.log(richness) - 3.4 - 0.8 * (ln_mass - LN_PIVOT)) / 0.12
        return expit(x) * expit(-x), -np.sign(x) * ndtri(expit(-abs(x)))

    model = {"selection": f"{__name__}.Logistic"}
    found = errors(
        planck_halos, ["x"], (1e-3, 0.5), model=model, richness_model=logistic, count=300
    )
    assert found.max() < 3e-3


def test_completeness_changes_the_masses_but_not_the_quantile(planck_halos):
    def detected(values, richness, ln_mass, z):
        density, deviate = lognormal_richness(values, richness, ln_mass, z)
        return density * expit(4 * (ln_mass - np.log(10**14.3))), deviate

    values = {"completeness_log10M0": 14.3, "completeness_log10M1": 0}
    values |= {"completeness_n0": 4, "completeness_n1": 0}
    model = {"completeness": "aguena_lima18", "purity": "aguena_lima18"}
    found = errors(planck_halos, ["x"], (0.01, 0.5), 16, values, model, richness_model=detected)
    assert found.max() < 1e-3


def test_whole_richnesses_spread_the_quantile_over_their_step(planck_halos):
    values, rng = FOLLOW_UP_VALUES | {"correlation_richness_x": 0.7}, np.random.default_rng(3)
    true, ln_mass = np.arange(4, 900.0), np.arange(np.log(3e12), np.log(1e16), 0.02)
    matrix = signal.SignalMatrix.at(true, *(values[f"signal_{k}"] for k in ("B0", "B1", "beta")))
    occupation = poisson.pmf(
        true[:, None] - 1, np.exp(values["hod_alpha"] * (ln_mass - values["hod_lnM1"]))
    )
    share, by_share = np.polynomial.legendre.leggauss(6)
    richness, z, behind, x = np.array([10, 11, 17, 40, 90]), rng.uniform(0.2, 0.6, 5), [], []
    for n, redshift in zip(richness, z, strict=True):
        seen, above, own = (
            p @ occupation
            for p in (matrix.at_least(2), matrix.at_least(n + 1), matrix.probability(n))
        )
        quantile = (above + own * (share[:, None] + 1) / 2) / np.maximum(seen, 1e-300)
        weight = own * planck_halos.dndlnM([redshift], np.exp(ln_mass)) * by_share[:, None]
        deviate = -ndtri(np.clip(quantile, 1e-300, 1 - 1e-16))
        kept = weight > 1e-10 * weight.max()
        behind.append(
            [each[kept] for each in np.broadcast_arrays(weight, ln_mass, redshift, deviate)]
        )
        typical = np.average(behind[-1][1], weights=behind[-1][0])
        x.append(np.exp(mean_ln("x", values, typical, redshift) + rng.normal(0, 0.25)))
    data = {"x": (np.array(x), 0.05 * np.array(x), np.zeros(5))}
    model = optical_model(selection="maxbcg")
    got = computed(model, planck_halos, values, catalog_of(richness, z, data), settings(["x"]))
    assert got == pytest.approx(all_by_brute_force(behind, values, data), abs=3e-3)


@pytest.mark.parametrize("sigma", [0.004, 0.04])
def test_photometric_redshifts(planck_halos, sigma):
    values = FOLLOW_UP_VALUES | {
        "photoz_mean": 0.02,
        "photoz_sigma": sigma,
        "x_C": 4,
        "richness_C": -1,
    }
    rng, true = np.random.default_rng(4), np.linspace(-6, 6, 41)
    richness, z, _, data = simulated(planck_halos, values, ["wl", "x"], 6, (0.03, 0.4), rng)
    behind = []
    for n, observed in zip(richness, z, strict=True):
        width = sigma * (n / 40) ** values["photoz_richness_slope"]
        nodes = (1 + observed) / 1.02 * (1 + width * true) - 1
        nodes = nodes[nodes > 0]
        chance = norm.pdf(observed, nodes + 0.02 * (1 + nodes), width * (1 + nodes))
        weights = chance * planck_halos.cosmology.volume_element(nodes)
        behind.append(hosts_by_grid(planck_halos, values, n, (nodes, weights), step=0.07))
    model = optical_model(photoz={"model": "gaussian", "pivot_richness": 40})
    got = computed(model, planck_halos, values, catalog_of(richness, z, data), settings(data))
    assert got == pytest.approx(all_by_brute_force(behind, values, data, count=30), abs=1.5e-3)


@pytest.mark.parametrize("size", [8, 400])  # at the clusters themselves, and from a table
@pytest.mark.parametrize("sigma", [0.05, 0.3])
def test_a_noisy_richness_correlates_through_its_hidden_scatter(planck_halos, sigma, size):
    values = FOLLOW_UP_VALUES | {"snr_A": 1.0, "snr_B": 1.5, "snr_C": 0.5, "snr_sigma": sigma}
    values |= {"correlation_richness_x": 0.6, "x_sigma": 0.15}
    rng, depth = np.random.default_rng(5), np.array([0.8, 1.3])
    patches = {"area": [1, 2], "depth": depth.tolist()}
    selection = {"model": "signal_to_noise", "patches": patches, "fitted": 3, "min_signal": 2}
    snr, z, patch = (
        5 * rng.uniform(0.02, 1, size) ** -0.4,
        rng.uniform(0.2, 0.65, size),
        rng.integers(2, size=size),
    )
    evolution = 0.5 * np.log(planck_halos.cosmology.hubble(z) / planck_halos.cosmology.hubble(0.35))
    offset = 1 + evolution + np.log(depth[patch])
    x = np.exp(
        mean_ln("x", values, LN_PIVOT + (np.log(0.85 * snr) - offset) / 1.5, z)
        + rng.normal(0, 0.3, size)
    )
    data = {"x": (x, 0.05 * x, np.zeros(size))}
    catalog = catalog_of(snr, z, data)
    catalog.columns["patch"] = patch + 1.0
    got = computed(
        optical_model(selection=selection), planck_halos, values, catalog, settings(data)
    )
    behind, (unit, by_unit), deviate = (
        [],
        np.polynomial.legendre.leggauss(60),
        np.linspace(-6, 6, 41),
    )
    for i in range(8):
        hidden = 2 + (snr[i] + 4) * (unit[:, None] + 1) / 2
        ln_mass = LN_PIVOT + (np.log(hidden) - sigma * deviate - offset[i]) / 1.5
        weight = planck_halos.dndlnM([z[i]], np.exp(ln_mass)).reshape(ln_mass.shape) * norm.pdf(
            deviate
        )
        weight *= by_unit[:, None] * norm.pdf(snr[i] - np.sqrt(hidden**2 + 3)) / hidden
        behind.append(
            [each.ravel() for each in np.broadcast_arrays(weight + 1e-300, ln_mass, z[i], deviate)]
        )
    assert got[:8] == pytest.approx(all_by_brute_force(behind, values, data), abs=2e-3)


@dataclass(frozen=True)
class Curved(PowerLaw):
    """A user's relation, bent in mass, with a scatter that falls with mass and a column."""

    columns = ("depth",)

    def mean(self, values, ln_mass, z, columns):
        bend = 0.1 * (ln_mass - LN_PIVOT) ** 2
        return super().mean(values, ln_mass, z, columns) + bend + columns["depth"]

    def scatter(self, values, ln_mass, z, columns):
        return 0.3 * np.exp(-0.15 * (ln_mass - LN_PIVOT))


def test_a_relation_of_the_user(planck_halos):
    values, rng = FOLLOW_UP_VALUES, np.random.default_rng(6)
    richness, z, behind, data = simulated(planck_halos, values, ["x"], 10, (1e-9, 1e-8), rng)
    catalog = catalog_of(richness, z, data)
    catalog.columns["depth"] = depth = rng.normal(0, 0.1, 10)
    options = settings(["x"], relation=f"{__name__}.Curved")
    want, relation = [], Curved("x")
    for (weight, ln_mass, redshift, deviate), x, own in zip(
        behind, data["x"][0], depth, strict=True
    ):
        point = values, ln_mass, redshift, {"depth": own}
        mean = relation.mean(*point) - 0.3 * relation.scatter(*point) * deviate
        density = norm.pdf(np.log(x), mean, relation.scatter(*point) * np.sqrt(0.91)) / x
        want.append(np.log(np.average(density, weights=weight)))
    got = computed(optical_model(), planck_halos, values, catalog, options)
    assert got == pytest.approx(want, abs=5e-3)


def test_false_detections_have_nothing_to_measure(planck_halos):
    values, rng = FOLLOW_UP_VALUES | {"purity_log10R0": 1.3}, np.random.default_rng(7)
    richness, z, behind, data = simulated(planck_halos, values, ["wl", "x"], 6, (0.3, 1), rng)
    data["x"][2][::2] = 1
    catalog, model = catalog_of(richness, z, data), optical_model(purity="aguena_lima18")
    real = all_by_brute_force(behind, values, data)
    assert computed(model, planck_halos, values, catalog, settings(data)) == pytest.approx(
        real, abs=1e-3
    )
    purity = model.purity(values, richness, z, LN_PIVOT)
    empty = np.prod(
        [np.where(limit, ndtr(x / s), norm.pdf(x, 0, s)) for x, s, limit in data.values()], 0
    )
    got = computed(model, planck_halos, values, catalog, settings(data, confirmed=False))
    assert got == pytest.approx(np.log(purity * np.exp(real) + (1 - purity) * empty), abs=1e-3)


def test_moderate_outliers_stay_accurate(planck_halos):
    values, hosts = FOLLOW_UP_VALUES, hosts_by_grid(planck_halos, FOLLOW_UP_VALUES, 30, 0.4)
    x, error = np.array([[-12, 2], [-3, 0.5], [0.3, 0.05], [110, 5], [30, 6], [0.2, 0.01]]).T
    data = {"x": (x, error, np.array([0, 0, 0, 0, 0, 1]))}
    catalog = catalog_of([30] * 6, [0.4] * 6, data)
    got = computed(optical_model(), planck_halos, values, catalog, settings(data))
    y = np.linspace(-6, 7, 6000)
    like = norm.logpdf(x[:, None], np.exp(y), error[:, None])
    like[-1] = norm.logcdf(x[-1], np.exp(y), error[-1])
    nodes = [{"x": (y, row + np.log(y[1] - y[0]))} for row in like]
    want = [brute_force(hosts, values, {"x": (1, 1, 0)}, nodes=each) for each in nodes]
    assert max(want) < -6
    assert got == pytest.approx(want, rel=0.02)


def test_no_outlier_or_wild_parameter_gives_nan_or_a_high_likelihood(planck_halos):
    rng, names, size = np.random.default_rng(8), ["wl", "x", "sz"], 60
    for trial in range(12):
        values = dict(FOLLOW_UP_VALUES)
        for name in names if trial else ():
            values[f"{name}_A"] = rng.choice([0, 5, -40, 900]) * rng.normal()
            values[f"{name}_B"], values[f"{name}_sigma"] = (
                rng.normal(1, 2),
                rng.choice([0, 1e-4, 0.3, 4]),
            )
        data = {}
        for name in names:
            error = 10 ** rng.uniform(-6, 6, size) * (rng.random(size) > 0.1)
            value = 10 ** rng.uniform(-8, 12, size) * np.where(
                error * rng.normal(size=size) < 0, -1, 1
            )
            data[name] = (
                np.where(rng.random(size) < 0.2 * (name != "x"), np.nan, value),
                error,
                rng.random(size) < 0.3,
            )
        catalog = catalog_of(rng.uniform(20, 200, size), rng.uniform(0.2, 0.65, size), data)
        with np.errstate(all="raise", under="ignore"):
            got = computed(optical_model(), planck_halos, values, catalog, settings(names))
        # No density exceeds that of the noise alone, or of the narrowest scatter.
        most = sum(
            np.where(np.isnan(x) | limit, 0, -np.log(np.where(s > 1e-5 * x, s, 1e-6 * abs(x))))
            for x, s, limit in data.values()
        )
        assert np.isfinite(got).all()
        assert (got < most + 1).all()


@pytest.mark.parametrize(
    "changed",
    [
        {"correlation_richness_wl": 0.9, "correlation_richness_x": -0.9, "correlation_wl_x": 0.9},
        {"correlation_wl_x": 1.0},
        {"correlation_richness_x": -1.2},
        {"x_sigma": -0.1},
    ],
)
def test_impossible_scatters_have_no_likelihood(planck_halos, changed):
    catalog = catalog_of(
        [30, 40], [0.3, 0.4], {"wl": ([2, np.nan], 1, 0), "x": ([np.nan, 9], 1, 0)}
    )
    with pytest.raises(UnphysicalError):
        computed(
            optical_model(),
            planck_halos,
            FOLLOW_UP_VALUES | changed,
            catalog,
            settings(["wl", "x"]),
        )
