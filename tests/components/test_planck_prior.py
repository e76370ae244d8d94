"""PlanckPrior, and the fit that makes its Gaussians."""

from contextlib import nullcontext

import camb
import cobaya
import numpy as np
import pytest
from cobaya.log import LoggedError
from fast_camb_cases import Wants
from getdist import MCSamples

from cobaya_clusters import InputError
from cobaya_clusters.cosmology.planck_models import PUBLISHED, lensing_growth
from cobaya_clusters.statistics.quadratic import gaussian_from_chi2

PRIOR = "cobaya_clusters.PlanckPrior"
BEST = {
    "ombh2": 0.02237,
    "omch2": 0.12,
    "cosmomc_theta": 0.0104092,
    "tau": 0.0544,
    "As": 1e-10 * np.exp(3.044),
    "ns": 0.9649,
}
TABULATED = {"use_tabulated_w": True, "wde_a_array": [1e-9, 1.0], "wde_w_array": [-0.7] * 2}
REFUSED = (InputError, LoggedError)


def model_of(options=None, extra_args=None, others=None, debug=50, **changes):
    params = {name: value for name, value in (BEST | changes).items() if value != "absent"}
    return cobaya.get_model(
        {
            "theory": {"camb": {"path": "global", "extra_args": extra_args}},
            "likelihood": {PRIOR: options, **(others or {})},
            "params": params,
            "debug": debug,
        }
    )


def chi2(model, *point):
    return -2 * model.loglikes(point, return_derived=False)[0]


def test_it_peaks_at_the_published_means():
    assert chi2(model_of(tau=[0.01, 0.1]), 0.0544) < 1e-4


def test_its_errors_and_correlations_are_plancks(shared_data):
    folder = shared_data / "planck2018"
    official = np.loadtxt(folder / "base_plikHM_TTTEEE_lowl_lowE_lensing.covmat")[:6, :6]
    mean, sigma = np.loadtxt(folder / "means_TTTEEE_lowl_lowE_lensing.txt", usecols=(1, 2))[:6].T
    prior = model_of(tau=[0.01, 0.1]).likelihood[PRIOR]
    assert prior._mean == pytest.approx(mean)
    assert np.sqrt(np.diag(prior.covariance_matrix)) == pytest.approx(sigma)
    correlation = official / np.sqrt(np.outer(np.diag(official), np.diag(official)))
    assert prior.covariance_matrix / np.outer(sigma, sigma) == pytest.approx(correlation, abs=0.1)


@pytest.mark.parametrize(("model", "base"), [("wcdm", 0.0), ("mnu", 0.06)])
def test_an_extension_held_at_its_base_value_gives_the_published_lcdm(model, base):
    prior = model_of({"model": model}, tau=[0.01, 0.1]).likelihood[PRIOR]
    full, slope = (
        prior.covariance_matrix,
        prior.covariance_matrix[6] / prior.covariance_matrix[6, 6],
    )
    mean, sigma = np.transpose(list(PUBLISHED.values()))
    held = prior._mean + slope * (base - prior._mean[6])
    assert (held[:6] - mean) / sigma == pytest.approx(0, abs=0.3)
    assert np.sqrt(np.diag(full) - slope * full[6])[:6] == pytest.approx(sigma, rel=0.15)


def test_chi2_follows_every_parameter_that_moves():
    options = {"mean": {"logA": 3.0}, "covariance": [[0.01]]}
    model = model_of(options, As=[1e-9, 3e-9])
    assert [chi2(model, 1e-10 * np.exp(x)) for x in (3.1, 3.2)] == pytest.approx([1, 4])
    model = model_of({"model": "wcdm"}, w=[-2, 0.5])
    assert chi2(model, -1.2) < chi2(model, -0.8) < chi2(model, 0.0) == np.inf


@pytest.mark.parametrize("extension", [{}, {"w": -1.4}, {"mnu": 0.5}])
def test_theta_from_h0_is_cambs(extension):
    options = {"model": {"w": "wcdm", "mnu": "mnu"}.get(next(iter(extension), ""), "lcdm")}
    model = model_of(options, cosmomc_theta="absent", H0=72.0, omch2=0.1, **extension)
    model.loglike({})
    settings = camb.set_params(H0=72.0, ombh2=0.02237, omch2=0.1, **extension)
    expected = 100 * camb.get_background(settings).cosmomc_theta()
    variables = model.likelihood[PRIOR].variables()
    assert variables["theta_MC_100"] == pytest.approx(expected, abs=3e-6)  # 0.01 sigma
    assert variables["omch2"] == pytest.approx(0.1, rel=1e-6)


def test_sigma8_and_h0_give_the_chi2_of_the_same_cosmology():
    spectrum = {"wants": {"external": Wants, "wanted": {"sigma8_z": {"z": [0]}}}}
    first = model_of(others=spectrum, As=2.13e-9, H0=None, sigma8=None)
    [loglike, _], derived = first.loglikes({}, as_dict=False)
    swapped = {"As": "absent", "cosmomc_theta": "absent", "H0": derived[0], "sigma8": derived[1]}
    assert loglike < -0.5
    assert chi2(model_of(others=spectrum, **swapped)) == pytest.approx(-2 * loglike, abs=0.02)


@pytest.mark.parametrize("tau", ["absent", 0.09])
def test_a_tau_that_is_not_sampled_is_marginalised_over(tau):
    free, values = model_of(tau=[0.01, 0.1], As=2.2e-9), [0.05, 0.06, 0.07]
    curve = np.polynomial.Polynomial.fit(values, [chi2(free, value) for value in values], 2)
    lowest = curve(curve.deriv().roots()[0])
    assert chi2(model_of(tau=tau, As=2.2e-9)) == pytest.approx(lowest, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({}, {"w": [-2, -0.5]}, "w varied.*model: wcdm"),
        ({}, {"w": -0.9}, "w = -0.9"),
        ({}, {"mnu": 0}, "mnu = 0.*model: mnu"),
        ({}, {"omegak": [-0.1, 0.1]}, "omegak varied"),
        ({}, {"extra_args": {"nnu": 3.5}}, "nnu = 3.5"),
        ({}, {"extra_args": {"pivot_scalar": 0.002}}, "pivot_scalar = 0.002"),
        ({}, {"ns": "absent"}, "needs the parameter `ns`"),
        ({"model": "wcdm"}, {"wa": [-1, 1]}, "wa varied"),
        ({"model": "mnu"}, {"w": [-2, -0.5]}, "w varied"),
        ({"model": "wcdm"}, {"wa": -0.3}, "wa = -0.3.*model: w0wa`"),
        ({"model": "w0wa"}, {"mnu": [0, 1]}, "mnu varied.*model: w0wa_mnu"),
        ({"model": "w0wa"}, {"extra_args": TABULATED}, "w0wa model.*use_tabulated_w"),
        ({}, {"extra_args": {"dark_energy_model": "EarlyQuintessence"}}, "EarlyQuintessence"),
        ({}, {"extra_args": {"scalar_initial_condition": 2}}, "`scalar_initial_condition`"),
        ({"model": "wcdm"}, {"cs2": 0.01}, "cs2 = 0.01"),
        ({}, {"omwdmh2": 0.01}, "`omwdmh2`"),
        ({"model": "wCDM0"}, {}, "Did you mean 'wcdm'"),
        ({"mean": {"H0": 67}}, {}, "needs `mean`.*and `covariance`"),
        ({"mean": {"H0": 67}, "covariance": [[1]], "model": "mnu"}, {}, "not both"),
        ({"mean": {"H0": 67}, "covariance": [[1, 0], [0, 1]]}, {}, "1 rows and columns"),
        ({"mean": {"H0": 67}, "covariance": [[-1]]}, {}, "positive definite"),
        ({"mean": {"H0": 67, "ns": 1}, "covariance": [[1, 2], [2, 1]]}, {}, "positive definite"),
        ({"mean": {"H0": 67}, "covariance": "absent.covmat"}, {}, "no file /"),
        ({"chain": "absent", "parameters": ["H0"]}, {}, "Cannot read a chain at /"),
    ],
)
def test_refusals(options, changes, message):
    with pytest.raises(REFUSED, match=message):
        model_of(options, **changes)


def test_it_warns_of_a_parameter_fixed_far_from_plancks_value(caplog):
    model_of(debug=30)
    assert not caplog.text
    model_of(debug=30, ns=1.0)
    assert "ns is fixed at 1, 8 sigma" in caplog.text


def test_it_refuses_to_count_planck_twice(packages_path):
    with pytest.raises(REFUSED, match="count twice"):
        model_of(others={"planck_2018_lowl.EE": None})


def test_it_refuses_a_second_copy_but_not_other_cmb_data():
    with pytest.raises(REFUSED, match="count twice"):
        model_of(others={"again": {"class": PRIOR}})
    telescope = {"external": Wants, "wanted": {"Cl": {"tt": 100}}, "type": "CMB"}
    assert len(model_of(others={"telescope": telescope}).likelihood) == 2


def test_a_gaussian_of_ones_own_in_each_form(tmp_path):
    mean, covariance = {"omegach2": 0.121, "rdrag": 147.0}, [[4e-6, -2e-4], [-2e-4, 0.09]]
    model = model_of({"mean": mean, "covariance": covariance}, rdrag=None)
    loglike = model.loglike({}, return_derived=False)
    rdrag = model.provider.get_param("rdrag")
    residual = np.array([0.12, rdrag]) - list(mean.values())
    expected = residual @ np.linalg.solve(covariance, residual)
    assert -2 * loglike == pytest.approx(expected, rel=1e-4)

    file = tmp_path / "own.covmat"
    np.savetxt(file, [[0.09, 0, -2e-4], [0, 1, 0], [-2e-4, 0, 4e-6]], header="rdrag other omch2")
    assert chi2(model_of({"mean": mean, "covariance": str(file)})) == pytest.approx(-2 * loglike)

    draws = np.random.default_rng(0).multivariate_normal([*mean.values()], covariance, 20_000)
    MCSamples(samples=draws, names=list(mean)).saveAsText(str(tmp_path / "chain"))
    options = {"chain": str(tmp_path / "chain"), "parameters": ["omch2", "rdrag"]}
    assert chi2(model_of(options)) == pytest.approx(expected, abs=0.03)
    with pytest.raises(REFUSED, match="Did you mean 'rdrag'"):
        model_of(options | {"parameters": ["rdarg"]})


@pytest.mark.parametrize(
    "params",
    [
        {"omega_b": 0.02237, "omega_cdm": 0.12, "A_s": BEST["As"], "n_s": 0.9649},
        {"omegabh2": 0.02237, "omegach2": 0.12, "As": BEST["As"], "ns": 0.9649},
        {"Omega_b": 0.0493017, "Omega_cdm": 0.2644704, "ln_A_s_1e10": 3.044, "n_s": 0.9649},
    ],
)
def test_it_runs_on_class(params):
    pytest.importorskip("classy")
    params = params | {"H0": 67.36}
    extra_args = {"N_ncdm": 1, "m_ncdm": 0.06, "N_ur": 2.0308}
    theory = {"classy": {"path": "global", "extra_args": extra_args}}
    on_class = cobaya.get_model({"theory": theory, "likelihood": {PRIOR: None}, "params": params})
    on_camb = model_of(cosmomc_theta="absent", H0=67.36)
    for model in (on_class, on_camb):
        model.loglike({})
    got, want = (model.likelihood[PRIOR].variables() for model in (on_class, on_camb))
    for name, value in want.items():
        assert got[name] == pytest.approx(value, abs=0.05 * PUBLISHED[name][1])


def test_the_fit_to_chi2_is_not_misled_by_a_prior_edge():
    mean, covariance = np.array([1.0, -0.05]), np.array([[0.04, 0.012], [0.012, 0.01]])
    x = np.random.default_rng(0).multivariate_normal(mean, covariance, 500)
    x = x[x[:, 1] > 0]
    values = 7 + np.sum((x - mean) * np.linalg.solve(covariance, (x - mean).T).T, axis=1)
    fitted = gaussian_from_chi2(x, values, np.arange(1.0, len(x) + 1))
    assert fitted[0] == pytest.approx(mean) and fitted[1] == pytest.approx(covariance)


def test_settings_of_accuracy_are_accepted():
    settings = {"AccuracyBoost": 1.1, "lens_potential_accuracy": 2, "halofit_version": "mead"}
    settings |= {"dark_energy_model": "ppf", "bbn_predictor": "PArthENoPE_880.2_standard.dat"}
    assert chi2(model_of(extra_args=settings, HMCode_logT_AGN=7.6)) < 1e-3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tol_background_integration": 1e-9, "non_linear": "halofit"}, None),
        ({"fluid_equation_of_state": "EDE"}, "EDE"),
        ({"Omega_dcdmdr": 0.01}, "Omega_dcdmdr"),
        ({"ic": "ad,cdi"}, "ic: ad,cdi"),
        ({"k_pivot": 0.002}, "pivot_scalar = 0.002"),
    ],
)
def test_only_harmless_settings_of_class_are_accepted(settings, message):
    pytest.importorskip("classy")
    extra_args = {"N_ncdm": 1, "m_ncdm": 0.06, "N_ur": 2.0308} | settings
    info = {
        "theory": {"classy": {"path": "global", "extra_args": extra_args}},
        "likelihood": {PRIOR: None},
        "params": {"omega_b": 0.02237, "omega_cdm": 0.12, "H0": 67.36, "n_s": 0.9649},
    }
    with pytest.raises(REFUSED, match=message) if message else nullcontext():
        assert PRIOR in cobaya.get_model(info).likelihood


def test_dark_energy_has_one_chi2_on_camb_and_class():
    pytest.importorskip("classy")
    params = {"omega_b": 0.02237, "omega_cdm": 0.12, "A_s": BEST["As"], "n_s": 0.9649, "H0": 66.6}
    extra_args = {"N_ncdm": 1, "m_ncdm": 0.06, "N_ur": 2.0308, "Omega_Lambda": 0}
    info = {
        "theory": {"classy": {"path": "global", "extra_args": extra_args}},
        "likelihood": {PRIOR: {"model": "w0wa"}},
        "params": params | {"w0_fld": -0.7, "wa_fld": -1.0},
    }
    changes = {"cosmomc_theta": "absent", "H0": 66.6, "w": -0.7, "wa": -1.0}
    on_camb = model_of({"model": "w0wa"}, {"dark_energy_model": "ppf"}, **changes)
    assert chi2(cobaya.get_model(info)) ** 0.5 == pytest.approx(chi2(on_camb) ** 0.5, abs=0.1)


@pytest.mark.parametrize(("w", "wa"), [(-1, 0), (-0.6, -1.5), (-1.5, 0.8)])
def test_the_lensing_growth_is_that_of_camb(w, wa):
    z = np.geomspace(1, 31, 60) - 1
    settings = camb.set_params(
        H0=67, ombh2=0.022, omch2=0.12, mnu=0, w=w, wa=wa, dark_energy_model="ppf"
    )
    found = camb.get_background(settings)
    growth = np.log(found.get_redshift_evolution(0.2, z, ["delta_tot"])[:, 0] * (1 + z))
    growth -= growth[-1]
    x = found.comoving_radial_distance(z) / found.comoving_radial_distance(1090)
    expected = np.trapezoid(3 * (1 - x) ** 2 * growth, x)
    assert lensing_growth(0.142 / 0.67**2, w, wa) == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("model", ["wcdm", "mnu", "w0wa", "w0wa_mnu"])
def test_any_model_can_be_centred_on_the_published_lcdm(model):
    assert chi2(model_of({"model": model})) > 1
    assert chi2(model_of({"model": model, "mean": "lcdm"})) < 2e-3
