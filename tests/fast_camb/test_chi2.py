"""FastCAMB's accuracy follows the data: in training, from the cache, and in `post`."""

import shutil

import cobaya
import numpy as np
import pytest
from fast_camb_cases import FAST, background_input, draws

import cobaya_clusters
from cobaya_clusters.components.fast_camb import exact, fit_only
from cobaya_clusters.fast_camb import camb_runs
from cobaya_clusters.fast_camb.chi2 import Audit

DISTANCES = "fast_camb_cases.Distances"
STRONG = 3e-8  # a relative error of the distances that the fit over the prior cannot serve


def measured_to(error, cache, **options):
    info = background_input(cache, **options)
    info["likelihood"][DISTANCES] = {"error": error}
    info["params"]["calibration"] = 1
    info["params"]["H0"]["ref"], info["params"]["Om"]["ref"] = 69.7637, 0.307478
    return info


def trained(info):
    model = cobaya.get_model(info)
    model.theory[FAST].train()
    return model


@pytest.fixture(scope="module")
def weak_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("weak")
    trained(measured_to(0.01, cache))
    return cache


@pytest.fixture
def cache(weak_cache, tmp_path):
    return shutil.copytree(weak_cache, tmp_path / "cache")


def chi2_error(model, points):
    fitted = [model.loglike(point, return_derived=False) for point in points]
    with exact(model):
        true = [model.loglike(point, return_derived=False) for point in points]
    return 2 * np.sqrt(np.mean(np.square(np.subtract(fitted, true))))


def posterior_draws(model):
    """Two distances fix two parameters, so these follow from CAMB by Newton's method."""
    error, point = model.likelihood[DISTANCES].error, np.array([70, 0.3])

    def residuals(point):
        model.loglike(point)
        return model.provider.get_comoving_radial_distance([0.5, 1]) / [1890, 3300] - 1

    with exact(model):
        for _ in range(6):
            here = residuals(point)
            slopes = np.transpose([residuals(point + step) - here for step in 1e-5 * np.eye(2)])
            point = point - np.linalg.solve(slopes / 1e-5, here)
    noise = error * np.random.default_rng(5).standard_normal((2, 20))
    return point + np.linalg.solve(slopes / 1e-5, noise).T


@pytest.mark.parametrize("region", ["auto", "prior", "posterior"])
def test_chi2_holds_on_strong_data_whatever_the_cache_has(cache, region):
    model = trained(measured_to(STRONG, cache, region=region))
    points = posterior_draws(model)
    assert chi2_error(model, points) < 0.15 and model.theory[FAST].served == len(points)
    assert list(model.theory[FAST].peak.values()) == pytest.approx(points.mean(axis=0), rel=1e-4)
    assert model.loglike([78, 0.22])[0] > -np.inf and model.theory[FAST].fallbacks == 1
    with fit_only(model):
        assert model.loglike([78, 0.22])[0] == -np.inf < model.loglike(points[0])[0]


def test_a_fit_that_was_checked_on_weaker_data_is_not_served(cache):
    lax = trained(measured_to(STRONG, cache, chi2_tolerance=1e6))
    points = posterior_draws(lax)
    assert chi2_error(lax, points) > 0.5
    strong = cobaya.get_model(measured_to(STRONG, cache))
    assert chi2_error(strong, points[:3]) == 0 and not strong.theory[FAST].trained
    strong.theory[FAST].train()
    for error in STRONG, 0.01:  # each now finds its own fit, and makes no run
        files = sorted(cache.rglob("*"))
        later = cobaya.get_model(measured_to(error, cache))
        assert chi2_error(later, points) < 0.15 and later.theory[FAST].served == len(points)
        assert sorted(cache.rglob("*")) == files


def test_it_trains_without_data_and_again_once_there_are_some(cache):
    model = cobaya.get_model(measured_to(STRONG, cache))
    model.likelihood[DISTANCES].has_data = False
    model.theory[FAST].train()
    model.likelihood[DISTANCES].has_data = True
    points = posterior_draws(model)
    assert chi2_error(model, points) > 0.5
    model.theory[FAST].train()
    assert 0 < chi2_error(model, points) < 0.15


def test_where_no_fit_holds_it_says_so_and_is_camb(cache, caplog):
    model = trained(measured_to(0.01, cache, chi2_tolerance=1e-14))
    assert chi2_error(model, draws(model, 3)) == 0
    assert "no fit gives CAMB's chi2 within `chi2_tolerance`" in caplog.text


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """On a fit around the posterior, with more products and derived parameters than `post` asks."""
    folder = tmp_path_factory.mktemp("chain")
    info = measured_to(0.01, folder / "cache", region="posterior")
    wanted = {"comoving_radial_distance": {"z": [0.2, 0.7]}, "Omega_b": {"z": [0]}}
    info["likelihood"]["fast_camb_cases.Wants"] = {"wanted": wanted}
    sampler = {"mcmc": {"max_samples": 300, "seed": 1, "max_tries": 1000, "measure_speeds": False}}
    cobaya.run(info | {"sampler": sampler, "output": str(folder / "chain")})
    return folder / "chain"


def post_with(chain, error, monkeypatch):
    """The added chi2 at each sample, CAMB's own there, and the number of calls to CAMB."""
    calls, calculate = [], camb_runs.InnerCAMB.calculate
    monkeypatch.setattr(camb_runs.Runs, "__call__", None)  # no training
    monkeypatch.setattr(
        camb_runs.InnerCAMB, "calculate", lambda *args: calls.append(1) or calculate(*args)
    )
    add = {"likelihood": {"again": {"class": DISTANCES, "error": error}}}
    info = {"output": str(chain), "post": {"output": None, "add": add}, "debug": 30}
    [samples] = cobaya.run(info)[1].samples()
    made = len(calls)
    model = cobaya.get_model(measured_to(error, chain.parent / "unused"))
    with exact(model):
        true = [-2 * model.loglike(point)[0] for point in samples[["H0", "Om"]].to_numpy()]
    return samples["chi2__again"].to_numpy(), np.array(true), made


def test_post_uses_the_chains_fit(chain, monkeypatch):
    got, true, calls = post_with(chain, 0.02, monkeypatch)
    assert len(got) == 300 and 12 <= calls < 60
    assert got == pytest.approx(true, abs=0.01)


def test_post_with_stronger_data_leaves_the_chains_fit(chain, monkeypatch, caplog):
    # Otherwise `post` would drop all the samples but one, for their weights of zero.
    monkeypatch.setattr(cobaya.collection.SampleCollection, "reweight", lambda *_: None)
    got, true, calls = post_with(chain, 1e-9, monkeypatch)
    assert got == pytest.approx(true, rel=1e-12) and calls >= 300
    assert "at these samples the fit's rms error of chi2" in caplog.text


def test_an_audit_goes_on_and_sees_a_late_error():
    audit, verdicts = Audit(), []
    for call in range(10_000):
        if audit.is_due():
            verdicts.append(audit.add(-3.0 + 0.2 * (call > 2000), -3.0))
    assert 35 < len(verdicts) < 45
    assert max(verdicts[:30]) == 0 and verdicts[-1] > 0.25


@pytest.mark.slow
def test_chi2_holds_for_a_survey_of_lssts_size():
    def flat(low, high, ref):
        return {"prior": {"min": low, "max": high}, "ref": ref}

    def gaussian(loc, scale):
        return {"prior": {"dist": "norm", "loc": loc, "scale": scale}, "ref": loc}

    options = {
        "area_deg2": 18000,
        "z_edges": np.linspace(0.2, 1.4, 13).round(3).tolist(),
        "richness_edges": np.geomspace(10, 200, 11).round(1).tolist(),
        "selection": "lognormal",
        "mean_masses": {"units": "Msun", "errors": 0.01},
    }
    params = {"sigma8": flat(0.6, 1, 0.81), "omch2": flat(0.08, 0.16, 0.12), "ombh2": 0.0224}
    params |= {"w": flat(-1.5, -0.6, -1), "ns": gaussian(0.965, 0.004)}
    params |= {"cosmomc_theta": gaussian(0.010409, 3e-6), "richness_A": 3.3, "richness_B": 0.75}
    info = {
        "theory": {FAST: {"path": "global"}, "cobaya_clusters.HaloMassFunction": None},
        "likelihood": {"cobaya_clusters.ClusterCounts": options},
        "params": params | {"richness_C": 0, "richness_sigma": 0.25},
        "debug": 30,
    }
    truth, forecast = cobaya_clusters.predict(info), cobaya_clusters.fisher(info, progress=False)
    options["counts"] = truth.counts.tolist()
    options["mean_masses"]["data"] = truth.observables["mean_masses"].reshape(12, 10).tolist()
    model, centre = trained(info), [forecast.values[name] for name in forecast.names]
    points = np.random.default_rng(0).multivariate_normal(centre, forecast.covariance, 24)
    error = chi2_error(model, [dict(zip(forecast.names, each, strict=True)) for each in points])
    print(f"rms error of chi2: {error:.3f}")
    assert error < 0.15 and model.theory[FAST].served == 24
