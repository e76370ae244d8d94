"""FastCAMB against Cobaya's own `camb`."""

import logging

import cobaya
import numpy as np
import pytest
from cases import EXAMPLES
from cobaya.log import LoggedError
from cobaya.yaml import yaml_load_file
from fast_camb_cases import FAST, background_input, draws, pair, wanting
from scipy.interpolate import CubicSpline
from threadpoolctl import threadpool_info, threadpool_limits

from cobaya_clusters import InputError
from cobaya_clusters.components.fast_camb import exact
from cobaya_clusters.fast_camb.training import Learner
from cobaya_clusters.tools.inputs import reference_point, with_plain_camb

COLD = ("delta_nonu", "delta_nonu")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("fast_camb")


def test_it_trains_at_the_sixth_cosmology_and_then_order_does_not_matter(tmp_path):
    model = cobaya.get_model(background_input(tmp_path))
    plain = cobaya.get_model(with_plain_camb(background_input(tmp_path)))
    theory, points = model.theory[FAST], draws(model, 12)
    for point in points[:5]:
        assert model.loglike(point)[0] == plain.loglike(point)[0]
        model.loglike(point * [1, 1, 1.001])  # a nuisance step is no new cosmology
    assert not theory.trained and not any(tmp_path.iterdir())
    model.loglike(points[5])
    assert theory.trained
    forward = [model.loglike(point)[0] for point in points]
    assert [model.loglike(point)[0] for point in points[::-1]] == forward[::-1]
    later = cobaya.get_model(background_input(tmp_path))  # finds the fit at its first point
    assert later.loglike(points[0])[0] == forward[0] != plain.loglike(points[0])[0]


def test_outside_its_region_it_is_camb_and_says_how_often(cache, caplog):
    fast, plain = pair(background_input(cache) | {"debug": logging.INFO})
    assert fast.loglike([95, 0.3, 1])[0] == plain.loglike([95, 0.3, 1])[0]
    assert fast.loglike([70, 0.01, 1])[0] == -np.inf  # omch2 < 0
    inside = fast.loglike([71, 0.31, 1])
    assert inside[0] == pytest.approx(plain.loglike([71, 0.31, 1])[0], abs=0.01)
    with exact(fast):
        assert fast.loglike([71, 0.31, 1]) == plain.loglike([71, 0.31, 1])
    assert fast.loglike([71, 0.31, 1]) == inside
    with caplog.at_level(logging.INFO):
        fast.close()
    assert "1 of 3 cosmologies" in caplog.text


def test_a_sampler_trains_it_and_oversamples_the_nuisance_parameters(cache):
    sampler = {"mcmc": {"max_samples": 30, "seed": 1}}
    _, mcmc = cobaya.run(background_input(cache) | {"sampler": sampler})
    assert mcmc.model.theory[FAST].fallbacks == 0 < mcmc.model.theory[FAST].served
    assert [sorted(block) for block in mcmc.blocks] == [["H0", "Om"], ["calibration"]]
    assert mcmc.model.theory[FAST].speed >= 1000


@pytest.mark.parametrize("sampler", ["mcmc", "minimize"])
def test_a_sampler_trains_it_as_soon_as_it_has_a_start(tmp_path, sampler):
    options = {"mcmc": {"max_samples": 3, "measure_speeds": False}, "minimize": {"method": "scipy"}}
    info = background_input(tmp_path, train_after=10_000)
    _, done = cobaya.run(info | {"sampler": {sampler: options[sampler] | {"seed": 1}}})
    assert done.model.theory[FAST].served > 1


def test_evaluate_does_not_train(tmp_path):
    _, sampler = cobaya.run(background_input(tmp_path) | {"sampler": {"evaluate": {"N": 4}}})
    assert not sampler.model.theory[FAST].trained


def test_blas_has_one_thread_until_the_model_closes(cache, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    with threadpool_limits(2, "blas"):
        with cobaya.get_model(background_input(cache)) as model:
            model.theory[FAST].train()
            assert threads() == {1}
        assert threads() == {2}


@pytest.mark.parametrize(
    "change",
    [
        lambda info: info["params"].update(ombh2=0.023),
        lambda info: info["params"].update(mnu=0.2),
        lambda info: info["params"].update(omch2="lambda Om, H0: Om * (H0 / 100)**2"),
        lambda info: info["params"].update(age=None),
        lambda info: info["params"]["H0"].update(prior=[60, 90]),
        lambda info: info["theory"][FAST].update(extra_args={"nnu": 3.5}),
        lambda info: info["theory"][FAST].update(tolerance=1e-4),
    ],
)
def test_a_fit_is_not_used_for_another_model(cache, change):
    cobaya.get_model(background_input(cache)).theory[FAST].train()
    info = background_input(cache)
    change(info)
    model = cobaya.get_model(info)
    model.loglike([70, 0.3, 1])
    assert not model.theory[FAST].trained


def test_a_fit_is_used_with_other_nuisance_priors_but_not_another_camb(cache, monkeypatch):
    cobaya.get_model(background_input(cache)).theory[FAST].train()
    info = background_input(cache)
    info["params"]["calibration"]["prior"] = [0.5, 2]
    same, upgraded = cobaya.get_model(info), cobaya.get_model(info)
    same.loglike([70, 0.3, 1])
    monkeypatch.setattr(upgraded.theory[FAST].camb, "__version__", "99")
    upgraded.loglike([70, 0.3, 1])
    assert same.theory[FAST].trained and not upgraded.theory[FAST].trained


def test_added_requirements_retire_the_fit(cache):
    fast, plain = pair(background_input(cache))
    for model in (fast, plain):
        model.add_requirements({"Hubble": {"z": [0.1]}})
        model.loglike([70, 0.3, 1])
    assert fast.provider.get_Hubble([0.1, 0.5]).tolist() == (
        plain.provider.get_Hubble([0.1, 0.5]).tolist()
    )


def test_what_it_cannot_fit_comes_from_camb(tmp_path, caplog):
    model = cobaya.get_model(wanting(tmp_path, {"CAMBdata": None}, {"H0": [60, 80]}))
    model.theory[FAST].train()
    model.loglike([71])
    assert model.provider.get_CAMBdata().Params.H0 == 71
    assert "no fit for CAMBdata" in caplog.text


def test_a_bug_in_training_is_not_taken_for_zero_likelihood(tmp_path, monkeypatch):
    model = cobaya.get_model(background_input(tmp_path, train_after=0))
    monkeypatch.setattr(Learner, "fit", lambda *_: 1 / 0)
    with pytest.raises(LoggedError, match="ZeroDivisionError"):
        model.loglike([70, 0.3, 1])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"tolerance": 0}, "`tolerance` must be above 0"),
        ({"region": "posteror"}, "Did you mean 'posterior'"),
        ({"workers": 1.5}, "whole number"),
        ({"train_after": "soon"}, "`train_after` must be a finite number"),
        ({"cache_folder": 3}, "must be a path"),
        ({"tolerence": 0.01}, "tolerance"),
    ],
)
def test_bad_options_stop_at_initialisation(tmp_path, option, message):
    with pytest.raises((InputError, LoggedError), match=message):
        cobaya.get_model(background_input(tmp_path, **option))


def test_background_with_theta_curvature_and_evolving_dark_energy(tmp_path):
    z = [0, 0.3, 2.3]
    names = ("Hubble", "angular_diameter_distance", "Omega_b", "Omega_cdm", "Omega_nu_massive")
    wanted = {name: {"z": z} for name in names}
    wanted["angular_diameter_distance_2"] = {"z_pairs": [[0.3, 1]]}
    params = {
        "cosmomc_theta": [0.0102, 0.0106],
        "omegak": [-0.005, 0.005],
        "wa": [-0.5, 0.3],
        "w": -0.9,
        "omegach2": 0.12,
        "H0": None,
        "omegal": None,
    }
    extra_args = {"dark_energy_model": "ppf", "theta_H0_range": [20, 66]}
    fast, plain = pair(wanting(tmp_path, wanted, params, extra_args=extra_args))
    refused = 0
    for point in draws(fast, 30):
        (got, got_derived), (want, want_derived) = fast.loglike(point), plain.loglike(point)
        assert got == want
        if want == -np.inf:  # H0 is out of range
            refused += 1
            continue
        assert got_derived == pytest.approx(want_derived, rel=1e-3)
        for name, request in wanted.items():
            got, want = (getattr(m.provider, f"get_{name}")(**request) for m in (fast, plain))
            assert got == pytest.approx(want, rel=2e-4, abs=1e-5 * ("nu" in name))
    assert refused > 1 and fast.theory[FAST].served >= 29 - refused


def test_around_a_posterior_it_needs_no_reference_and_leaves_the_point_alone(tmp_path):
    info = background_input(tmp_path, region="posterior", train_after=0)
    info["params"] |= {"H0": [20, 200], "Om": 0.3, "calibration": 1.1}  # so H0 = 77 +- 0.55
    fast, plain = cobaya.get_model(info), cobaya.get_model(with_plain_camb(info))
    for hubble in (77.5, 75, 80):  # the first one trains, in the middle of the evaluation
        got, want = fast.loglike([hubble]), plain.loglike([hubble])
        assert got[0] == pytest.approx(want[0], abs=0.02)
        assert got[1] == pytest.approx(want[1], rel=1e-4)
    fast.loglike([150])
    assert (fast.theory[FAST].served, fast.theory[FAST].fallbacks) == (3, 1)


@pytest.mark.parametrize(("region", "served"), [("auto", True), ("prior", False)])
def test_a_prior_too_wide_to_learn_gives_way_to_the_posterior(tmp_path, region, served):
    info = background_input(tmp_path, region=region, train_after=0, max_runs=40, tolerance=1e-4)
    info["params"]["H0"]["prior"], info["params"]["Om"]["prior"] = [30, 200], [0.03, 3]
    info["params"]["calibration"] = 1
    info["likelihood"]["matter"] = "lambda omch2: -0.5 * ((omch2 - 0.124) / 0.003)**2"
    model = cobaya.get_model(info)
    for hubble in (69.5, 70, 70.5):
        model.loglike([hubble, 0.3])
    assert (model.theory[FAST].served == 3) is served


def sigma_of_radius(model):
    k, _, power = model.provider.get_Pk_grid(COLD, nonlinear=False)
    fine = np.geomspace(1e-4, 1, 2000)
    x = fine[:, None] * [2, 5, 12, 30]
    power = np.exp(CubicSpline(np.log(k), np.log(power), axis=1)(np.log(fine)))
    return np.sqrt(power * fine**3 @ ((np.sin(x) - x * np.cos(x)) / x**3) ** 2)


def test_spectra_with_sigma8_and_the_tilt_sampled(tmp_path):
    z = [0, 0.3, 0.6, 1]
    wanted = {
        "Pk_interpolator": {"z": z, "k_max": 1, "nonlinear": False, "vars_pairs": [COLD]},
        "Pk_grid": {"z": z, "k_max": 1, "nonlinear": False, "vars_pairs": [COLD]},
        "sigma_R": {"z": [0.3], "R": [5, 10], "k_max": 1},
        "fsigma8": {"z": z},
        "sigma8_z": {"z": z},
    }
    params = {"sigma8": [0.3, 1.5], "ns": [0.8, 1.2], "omch2": [0.08, 0.16], "As": None}
    params |= {"H0": 70, "mnu": 0, "pivot_scalar": 0.01}
    fast, plain = pair(wanting(tmp_path, wanted, params, extra_args={"num_massive_neutrinos": 0}))
    k = np.geomspace(1e-3, 1, 300)
    for point in draws(fast, 4):
        assert fast.loglike(point)[1] == pytest.approx(plain.loglike(point)[1], rel=2e-3, abs=0)
        assert sigma_of_radius(fast) == pytest.approx(sigma_of_radius(plain), rel=1e-3)
        assert fast.provider.get_sigma8_z(0)[0] == pytest.approx(point[0], rel=1e-6)
        for read, tolerance in [
            (lambda p: p.get_Pk_interpolator(COLD, nonlinear=False).P(0.45, k), 3e-3),
            (lambda p: p.get_fsigma8(z), 1e-3),
            (lambda p: p.get_sigma8_z(z), 1e-3),
            (lambda p: np.concatenate(p.get_sigma_R(), axis=None), 1e-3),
        ]:
            assert read(fast.provider) == pytest.approx(read(plain.provider), rel=tolerance)
    assert fast.theory[FAST].served == 4
    fast.loglike([0.8, 1.0, 0.3])  # CAMB's own results, which it keeps in other containers
    assert fast.theory[FAST].fallbacks == 1
    assert fast.provider.get_sigma8_z(z)[0] == pytest.approx(0.8, rel=1e-6)
    assert fast.provider.get_fsigma8(z).shape == (4,)


@pytest.mark.slow
def test_fifty_draws_from_the_prior_of_the_main_example():
    info = yaml_load_file(str(EXAMPLES / "maxbcg_mock.yaml"))
    fast, plain = pair(info)
    # Only the cosmology is drawn: the selection may be unphysical elsewhere in its prior.
    points = [
        reference_point(fast) | dict(zip(fast.prior.params[:3], draw, strict=False))
        for draw in draws(fast, 60)
    ]
    errors = []
    for point in [point for point in points if fast.logprior(point) > -np.inf][:50]:
        sigmas = []
        for model in (fast, plain):
            model.loglike(point)
            halos = model.provider.get_halo_mass_function()
            sigmas.append(halos.sigma(np.array([0, 0.12, 0.25]), np.geomspace(1e12, 1e16, 17)))
        errors.append(sigmas[0] / sigmas[1] - 1)
    rms, worst = np.sqrt(np.mean(np.square(errors))), np.max(np.abs(errors))
    print(f"served {fast.theory[FAST].served}, rms {rms:.1e}, worst {worst:.1e}")
    assert len(errors) == 50 and fast.theory[FAST].served >= 45
    assert rms < 3e-4 and worst < 1e-3
