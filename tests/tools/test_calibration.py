"""Calibration on catalogues drawn from known selection parameters."""

import json

import numpy as np
import pytest
from cobaya import get_model
from cobaya.yaml import yaml_load_file
from scipy import special, stats

from cobaya_clusters import InputError, calibrate
from cobaya_clusters.cli import main
from cobaya_clusters.data.tables import read_table, write_table
from cobaya_clusters.tools.calibration.fitting import Estimate, fill_bins
from cobaya_clusters.tools.calibration.priors import combine
from cobaya_clusters.tools.calibration.tables import TABLES

TRUTH = {
    "signal_B0": -0.1,
    "signal_B1": 0.4,
    "signal_beta": 1.18,
    "completeness": 0.95,
    "purity_p0": 0.25,
    "purity_p1": 0.3,
    "photoz_mean": 1.02,
    "photoz_sigma": 0.04,
}
OCCUPATION = {"hod_lnM1": 30.2, "hod_alpha": 0.9, "hod_variance_ratio": 1.0}
BLENDS = {
    "blend_gamma0": 0.03,
    "blend_gamma1": 0.3,
    "blend_mu0": 0.6,
    "blend_alpha": 0.5,
    "blend_beta": -0.1,
    "blend_excess_var0": 0.2,
    "blend_sz": 0.0,
    "blend_sM": 0.0,
}


def observe(n_true, truth, rng):
    """N_obs from Eq. 20-25 as printed, or 0 for a miss."""
    B0, B1, beta = truth["signal_B0"], truth["signal_B1"], truth["signal_beta"]
    n_obs = np.zeros(len(n_true), dtype=int)
    for level in np.unique(n_true[n_true >= 4]):
        likeliest = 20 * np.exp(B0) * (level / 20) ** beta
        values = np.arange(1, int(likeliest + 10 * likeliest**0.5) + 1)
        values = values[values >= likeliest - 5 * likeliest**0.5]
        mean = 20 * np.exp(B0 + 0.14) * (level / 20) ** (beta - 0.12)
        width = np.sqrt(2 * np.exp(B1 - 3 * B0) * mean)
        chance = special.erf((values - mean + 2) / width) - special.erf((values - mean + 1) / width)
        rows = n_true == level
        n_obs[rows] = rng.choice(values, rows.sum(), p=chance / chance.sum())
    return n_obs * (rng.random(len(n_true)) < truth["completeness"])


def simulate(seed, size=20_000, truth=TRUTH, blends=None, limit=10):
    """Tables in which one shared galaxy ties a halo to its cluster; a blend has two strangers."""
    rng = np.random.default_rng(seed)
    mass = 1.5e13 * np.minimum(1 + rng.pareto(1.2, size), 300)
    z = rng.uniform(0.1, 0.6, size)
    ln_mass, blended = np.log(mass), np.zeros(size, dtype=bool)

    def occupy(ln_mass):
        return 1 + rng.poisson(np.exp(OCCUPATION["hod_alpha"] * (ln_mass - OCCUPATION["hod_lnM1"])))

    n_true = apparent = occupy(ln_mass)
    if blends:
        gamma = blends["blend_gamma0"] + blends["blend_gamma1"] * np.log(1 + z) * np.exp(-z)
        blended = rng.random(size) < gamma
        boost = blends["blend_mu0"] + blends["blend_alpha"] * np.log(1 + z)
        boost += blends["blend_beta"] * (ln_mass - np.log(10**13.7 / 0.7))
        boosted = rng.normal(ln_mass + boost, blends["blend_excess_var0"] ** 0.5)
        apparent = np.where(blended, occupy(boosted), n_true)
    n_obs = observe(apparent, truth, rng)
    host = np.flatnonzero(n_obs >= limit)
    x = truth["purity_p0"] + truth["purity_p1"] * (np.log(15) / np.log(n_obs[host]) - 1)
    like = np.concatenate([host, np.repeat(host, rng.poisson(np.exp(x**2) - 1))])
    ratio = rng.normal(truth["photoz_mean"], truth["photoz_sigma"], len(like))
    mixed = np.repeat(np.flatnonzero(blended[host]), 2)
    return {
        "halos": {"id": np.arange(size), "mass": mass, "z": z, "richness": n_true},
        "clusters": {"id": np.arange(len(like)), "z": z[like] * ratio, "richness": n_obs[like]},
        "halo_members": {"halo_id": np.arange(size), "galaxy_id": np.arange(size)},
        "cluster_members": {
            "cluster_id": np.concatenate([np.arange(len(host)), mixed]),
            "galaxy_id": np.concatenate([host, size + np.arange(len(mixed))]),
        },
    }


def pulls(estimate, truth):
    """Residuals in units of each error, and residuals made independent by the covariance."""
    estimate = estimate.only(*truth)
    offset = estimate.vector - list(truth.values())
    whitened = np.linalg.solve(np.linalg.cholesky(estimate.covariance), offset)
    return offset / np.sqrt(np.diag(estimate.covariance)), whitened


def recovery_p_values(measurements, truth, estimate):
    """Tests of each parameter's mean and error, of the correlations, and of each fit's p-value."""
    alone, joint = np.moveaxis([pulls(estimate(each), truth) for each in measurements], 1, 0)

    def spread(x):
        return 2 * min(tail(np.sum(x**2), x.size) for tail in (stats.chi2.cdf, stats.chi2.sf))

    tests = {"joint": spread(joint)}
    for name, x in zip(truth, alone.T, strict=True):
        tests[f"{name} mean"] = 2 * stats.norm.sf(abs(x.sum()) / np.sqrt(len(x)))
        tests[f"{name} error"] = spread(x)
    for name in measurements[0].goodness:
        chances = [each.goodness[name].p_value for each in measurements]
        tests[f"{name} goodness"] = stats.kstest(chances, "uniform").pvalue
    return tests


def assert_none_rejects(tests):
    print(f"{len(tests)} tests; the least p-value is {min(tests.values()):.3g}")
    assert {name: p for name, p in tests.items() if p < 0.01 / len(tests)} == {}


@pytest.mark.parametrize("catalogues", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_all_eight_parameters_and_the_occupation_are_recovered(catalogues):
    results = [calibrate(simulate(seed), seed=seed).measurements[0] for seed in range(catalogues)]
    tests = recovery_p_values(results, TRUTH, lambda each: each.selection)
    hod = recovery_p_values(results, OCCUPATION, lambda each: each.occupation.estimate)
    assert_none_rejects(tests | {name: p for name, p in hod.items() if name.startswith("hod")})
    assert results[0].selection.errors["signal_B0"] < 0.02


def test_other_parameters_and_a_lower_limit_are_recovered():
    truth = dict(zip(TRUTH, [0.3, 0.9, 0.85, 0.7, 0.5, -0.2, 0.97, 0.02], strict=True))
    result = calibrate(simulate(1, 60_000, truth, limit=5), min_richness=5)
    assert stats.chi2.sf(np.sum(pulls(result.priors, truth)[1] ** 2), 8) > 0.01


@pytest.mark.parametrize("catalogues", [1, pytest.param(25, marks=pytest.mark.slow)])
def test_the_mixture_is_recovered(catalogues):
    tables = [simulate(seed, 100_000, blends=BLENDS) for seed in range(catalogues)]
    results = [calibrate(each, h=0.7).measurements[0] for each in tables]
    tests = recovery_p_values(results, TRUTH | BLENDS, lambda each: each.mixture)
    # The other tests are of the model without blends, which should not fit.
    assert_none_rejects({k: p for k, p in tests.items() if "goodness" not in k or "mixture" in k})
    assert results[0].mixture.errors["blend_mu0"] < 0.3
    assert results[0].goodness["signal"].rejected
    blended, members = results[0].blended, np.bincount(tables[0]["cluster_members"]["cluster_id"])
    assert np.average(blended.value, weights=blended.total) == pytest.approx(
        np.mean(members == 3), abs=0.01
    )
    assert blended.value[-1] > blended.value[0]


def test_forms_that_do_not_fit_are_rejected_and_their_errors_widened():
    tables = simulate(3, 40_000)
    good = calibrate(tables).measurements[0]
    rng = np.random.default_rng(3)
    clusters, members = tables["clusters"], tables["cluster_members"]
    clusters["z"] *= np.where(rng.random(len(clusters["z"])) < 0.05, 1.15, 1)
    richness = clusters["richness"][members["cluster_id"]]
    kept = (richness < 20) | (richness > 30) | (rng.random(len(richness)) < 0.6)
    tables["cluster_members"] = {name: column[kept] for name, column in members.items()}
    bad = calibrate(tables).measurements[0]
    for name in "signal", "completeness", "purity", "photoz":
        assert bad.goodness[name].rejected and not good.goodness[name].rejected
    assert bad.selection.errors["purity_p0"] > 2 * bad.purity.estimate.errors["purity_p0"]


def test_a_perfect_finder_gets_priors_at_the_boundary():
    truth = TRUTH | {"completeness": 1, "purity_p0": 0, "purity_p1": 0, "photoz_sigma": 0}
    result = calibrate(simulate(4, truth=truth | {"photoz_mean": 1}))
    values, errors = result.priors.values, result.priors.errors
    assert 0 < 1 - values["completeness"] < 2 * errors["completeness"] < 0.01
    assert 0 < values["purity_p0"] < 3 * errors["purity_p0"] < 0.06
    assert "photoz_sigma" not in values
    assert result.block()["params"]["completeness"]["prior"]["max"] == 1


def test_halos_beyond_the_finders_redshifts_are_not_misses():
    tables = simulate(5)
    kept = tables["clusters"]["z"] < 0.4
    members = tables["cluster_members"]
    tables["cluster_members"] = {k: v[kept[members["cluster_id"]]] for k, v in members.items()}
    tables["clusters"] = {k: v[kept] for k, v in tables["clusters"].items()}
    assert np.abs(pulls(calibrate(tables).priors, TRUTH)[0]).max() < 3.3


def test_masses_are_converted_to_the_models_definition():
    pytest.importorskip("colossus")
    from colossus.cosmology import cosmology
    from colossus.halo import concentration, mass_defs

    cosmology.setCosmology(
        "test", flat=True, H0=70, Om0=0.3, Ob0=0.04, sigma8=0.9, ns=1, persistence=""
    )
    tables = simulate(6)
    halos = tables["halos"]
    halos["z"][:], tables["clusters"]["z"][:] = 0.2, 0.2
    critical = halos["mass"] / 1.4
    c = concentration.concentration(0.7 * critical, "200c", 0.2, model="duffy08")
    halos["mass"] = mass_defs.changeMassDefinition(0.7 * critical, c, 0.2, "200c", "200m")[0] / 0.7
    expected = calibrate(tables).measurements[0].occupation.estimate.values
    halos["mass"] = critical
    found = calibrate(tables, mass_definition="200c", omega_m=0.3, h=0.7).measurements[0]
    assert found.occupation.estimate.values == pytest.approx(expected, abs=2e-3)


def test_an_occupation_wider_than_poisson_is_measured_in_a_table_without_poor_halos():
    tables, rng = simulate(7, 60_000), np.random.default_rng(7)
    halos, members = tables["halos"], tables["halo_members"]
    mean = np.exp(0.9 * (np.log(halos["mass"]) - 30.2))
    halos["richness"] = 1 + rng.negative_binomial(mean / 0.3, 1 / 1.3)
    kept = halos["richness"] >= 5
    tables["halos"] = {name: column[kept] for name, column in halos.items()}
    tables["halo_members"] = {name: column[kept] for name, column in members.items()}
    result = calibrate(tables).measurements[0]
    truth = OCCUPATION | {"hod_variance_ratio": 1.3}
    assert np.abs(pulls(result.occupation.estimate, truth)[0]).max() < 3
    assert result.goodness["occupation"].rejected
    assert any("min_true_richness: 5" in note for note in result.notes)


def test_several_simulations_widen_the_priors_by_their_scatter():
    fits = [Estimate({"a": a, "b": -a}, np.diag([0.01, 0.04])) for a in (0.0, 1.0, 2.0)]
    assert combine(fits).values == {"a": 1, "b": -1}
    assert combine(fits).covariance == pytest.approx(np.array([[1.01, -1], [-1, 1.04]]))


def test_bins_hold_enough_and_keep_equal_values_together():
    values = np.random.default_rng(0).geometric(0.1, 1000)
    bins = fill_bins(values)
    assert np.bincount(bins).min() >= 50 and bins.max() > 8
    assert all(values[bins == i].max() < values[bins == i + 1].min() for i in range(bins.max()))


def test_the_command_writes_priors_that_cobaya_includes(tmp_path, capsys):
    for folder, B0 in ("a", -0.1), ("b", 0.0):
        tables = simulate(8, 8000, TRUTH | {"signal_B0": B0})
        for name, suffix in zip(TABLES, ("fits", "csv", "txt", "ecsv"), strict=True):
            write_table(tmp_path / folder / f"{name}.{suffix}", tables[name])
    out = tmp_path / "out"
    command = ["calibrate", str(tmp_path / "a"), str(tmp_path / "b"), "-o", str(out)]
    command += ["--prefix", "x_", "--json"]
    assert main(command) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["priors"]["errors"]["signal_B0"] == pytest.approx(0.1 / np.sqrt(2), rel=0.3)
    assert len(list(out.glob("fig[1-7]_*.png"))) == 7
    matrix = read_table(out / "matrix_2.csv")
    sums = np.bincount(matrix.ids("true_richness"), matrix.numbers("probability"))
    assert sums[1:20] == pytest.approx(1)

    (tmp_path / "survey.yaml").write_text("likelihood: {one: }\nparams: {other: {prior: [0, 1]}}")
    (tmp_path / "run.yaml").write_text("!defaults [survey, out/priors]")
    model = get_model(yaml_load_file(str(tmp_path / "run.yaml")))
    mean, covariance = list(report["priors"]["values"].values()), report["priors"]["covariance"]
    gaussian = stats.multivariate_normal(mean, covariance, seed=1)
    assert list(model.parameterization.sampled_params())[1:] == [f"x_{name}" for name in TRUTH]
    point = gaussian.rvs()
    change = model.logprior([0.5, *point]) - model.logprior([0.5, *mean])
    assert change == pytest.approx(gaussian.logpdf(point) - gaussian.logpdf(mean), abs=1e-5)

    assert main(command) == 2
    assert "--force" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matching": "nearest"}, "Unknown `matching`"),
        ({"min_richnes": 5}, "Did you mean 'min_richness'"),
        ({"min_richness": 1}, "above 1"),
        ({"min_richness": 2000}, "Too few halos matched"),
        ({"z_range": (0.3, 0.2)}, "the lower first"),
        ({"mass_definition": "200c"}, "needs the simulation's `omega_m`"),
        ({"prefix": "a-"}, "letters, digits"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        calibrate(simulate(9, 3000), **options)


def test_too_few_matches():
    with pytest.raises(InputError, match="Too few halos matched to clusters for a fit"):
        calibrate(*simulate(9, 200).values())
    tables = simulate(9, 3000)
    tables["cluster_members"]["galaxy_id"] += 10**6
    with pytest.raises(InputError, match="same galaxy IDs"):
        calibrate(tables)
