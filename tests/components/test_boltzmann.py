"""Our requests to the Boltzmann code, beside those of other components."""

import camb
import cobaya
import numpy as np
import pytest
from cases import HALOS
from cobaya.log import LoggedError

from cobaya_clusters import InputError
from cobaya_clusters.cosmology.redshifts import redshift_nodes, shared_with
from cobaya_clusters.halos.correlation import LN_SEPARATIONS, WAVENUMBERS, correlation

BASE = {"H0": 67.0, "ombh2": 0.022, "omch2": 0.12, "As": 2.1e-9, "ns": 0.96, "mnu": 0.0}
CLASS = {"H0": 67.0, "omega_b": 0.022, "omega_cdm": 0.12, "A_s": 2.1e-9, "n_s": 0.96}
FAST_CAMB, COLD = "cobaya_clusters.FastCAMB", ("delta_nonu", "delta_nonu")
Z, MASS = np.array([0.0, 0.37, 0.8]), np.geomspace(1e12, 3e15, 6)


def asking(**requirements):
    class Asking(cobaya.Likelihood):
        def get_requirements(self):
            return {name: dict(settings) for name, settings in requirements.items()}

        def logp(self, **_):
            return 0.0

    return Asking


def model_of(request=(), other=None, code="camb", extra_args=None, params=BASE):
    likelihood = {"other": asking(**other)} if other else {}
    theory = {code: {"path": "global", "extra_args": extra_args or {}}}
    if request is not None:
        likelihood["ours"] = asking(halo_mass_function={"z": Z, "min_mass": 1e12, **dict(request)})
        theory[HALOS] = None
    info = {"theory": theory, "likelihood": likelihood, "params": params, "debug": 50}
    return cobaya.get_model(info)


def evaluated(*args, **options):
    model = model_of(*args, **options)
    assert model.loglike({}, return_derived=False) == 0
    return model.provider


@pytest.fixture(scope="module")
def alone():
    return evaluated().get_halo_mass_function()


NODES = redshift_nodes(Z.max())
LISTS = {
    "round": np.linspace(0, 2, 41),
    "ours but for rounding": np.r_[0, np.nextafter(NODES[1:], 9), 1.5],
    "ours but for 1e-9": np.r_[0, NODES[1:] - 1e-9, 1.5],
    "as many as CAMB takes": np.linspace(0, 1, camb.model.max_transfer_redshifts),
}


@pytest.mark.parametrize("code", ["camb", FAST_CAMB])
@pytest.mark.parametrize("name", LISTS)
def test_any_redshifts_of_another_likelihood(alone, code, name):
    z = LISTS[name]
    far = np.r_[z, np.nextafter(redshift_nodes(3)[1:], 0)]
    other = {
        "Pk_interpolator": {"z": z, "k_max": 2, "nonlinear": False},
        "Hubble": {"z": z},
        "comoving_radial_distance": {"z": far},
        "angular_diameter_distance": {"z": far},
    }
    beside = evaluated({"distances_to": 3}, other, code)
    halos = beside.get_halo_mass_function()
    np.testing.assert_allclose(halos.sigma(Z, MASS), alone.sigma(Z, MASS), rtol=2e-5)
    distances = halos.cosmology.distances
    np.testing.assert_allclose(
        beside.get_comoving_radial_distance(far), distances.radial(far), 2e-5
    )
    np.testing.assert_allclose(
        beside.get_angular_diameter_distance(far), distances.angular(far), 2e-5, atol=0.01
    )
    without = evaluated(None, other, extra_args={"k_per_logint": 20})
    at = np.linspace(0, 1, 23), np.geomspace(1e-3, 1.5, 20)
    got, want = (each.get_Pk_interpolator(nonlinear=False).P(*at) for each in (beside, without))
    np.testing.assert_allclose(got, want, rtol=2e-3)  # five redshifts make a poor spline


def test_shared_redshifts_are_equal_or_well_apart():
    rng = np.random.default_rng(0)
    for _ in range(200):
        z_max = rng.uniform(0.1, 4)
        others = np.r_[0, rng.uniform(0, 3, rng.integers(1, 100))]
        asked = shared_with(redshift_nodes(z_max), others)
        gaps = np.abs(asked[:, None] - others).min(axis=1)
        assert ((gaps == 0) | (gaps > 3e-3)).all()
        assert (np.diff(asked) > 0.02).all()
        assert asked[-1] >= z_max


def test_a_request_added_later():
    model = model_of()
    model.add_requirements({"sigma8_z": {"z": np.arange(0, 2, 0.05)}})
    model.add_requirements({"halo_mass_function": {"z": [1.7], "nonlinear": True}})
    assert model.loglike({}, return_derived=False) == 0
    cosmology = model.provider.get_halo_mass_function().cosmology
    sigma8 = model.provider.get_sigma8_z([0, 1.5])
    assert cosmology.growth(1.5) == pytest.approx(sigma8[1] / sigma8[0], rel=2e-4)


def test_the_nonlinear_spectrum_changes_nothing_else(alone):
    other = {"Pk_grid": {"z": [0], "k_max": 2, "nonlinear": False}, "Cl": {"tt": 300}}
    without, beside = (evaluated({"nonlinear": flag}, other) for flag in (False, True))
    np.testing.assert_array_equal(beside.get_Cl()["tt"], without.get_Cl()["tt"])
    np.testing.assert_array_equal(*(p.get_Pk_grid(nonlinear=False)[2] for p in (beside, without)))
    cosmology = evaluated({"nonlinear": True}).get_halo_mass_function().cosmology
    np.testing.assert_array_equal(cosmology.ln_power, alone.cosmology.ln_power)
    with pytest.raises(InputError, match="nonlinear: true"):
        alone.cosmology.nonlinear_power(WAVENUMBERS, 0.0)


@pytest.mark.parametrize("version", ["mead2020", "takahashi"])
def test_the_nonlinear_spectrum_and_its_continuation(version):
    """Against CAMB run to k = 200/Mpc at the redshifts themselves, with heavy neutrinos."""
    params, settings = {**BASE, "mnu": 0.6}, {"halofit_version": version}
    provider = evaluated({"nonlinear": True}, extra_args=settings, params=params)
    ours = provider.get_halo_mass_function().cosmology.nonlinear_power(WAVENUMBERS, Z)
    run = camb.set_params(**params, **settings, WantCls=False)
    run.set_matter_power(Z[::-1], kmax=200, k_per_logint=20, nonlinear=True, silent=True)
    spectrum = camb.get_results(run).get_matter_power_interpolator(
        True, *COLD, False, False, extrap_kmax=1e3, silent=True
    )
    want = spectrum.P(Z, WAVENUMBERS)
    xi, true_xi = correlation(ours), correlation(want)
    radius = np.exp(LN_SEPARATIONS)
    for k_max, bound in (2, 2e-3), (10, 0.1):
        inside = (WAVENUMBERS > 1e-4) & (k_max > WAVENUMBERS)
        np.testing.assert_allclose(ours[:, inside], want[:, inside], rtol=bound)
    for low, bound in (0.3, 0.05), (3, 6e-3):
        inside = (radius > low) & (radius < 60)
        np.testing.assert_allclose(xi[:, inside], true_xi[:, inside], rtol=bound)


def test_class_gives_the_nonlinear_spectrum_and_parameters():
    pytest.importorskip("classy")
    request = {"nonlinear": True, "distances_to": 4, "cosmological": ["ns", "w", "sigma8", "nnu"]}
    want, got = (
        evaluated(request, **code).get_halo_mass_function().cosmology
        for code in (
            {"extra_args": {"halofit_version": "mead2016", "num_massive_neutrinos": 0}},
            {"code": "classy", "params": CLASS, "extra_args": {"hmcode_version": "2016"}},
        )
    )
    k = np.geomspace(1e-3, 2, 50)
    np.testing.assert_allclose(got.nonlinear_power(k, Z), want.nonlinear_power(k, Z), rtol=0.01)
    np.testing.assert_allclose(got.distances.angular(3.3), want.distances.angular(3.3), rtol=1e-4)
    assert got.parameters == pytest.approx(want.parameters, rel=1e-3)
    assert (got.parameters["ns"], got.parameters["w"]) == (0.96, -1)


def flat(low, high, **more):
    return {"prior": {"min": low, "max": high}, **more}


def test_sigma8_has_no_steps():
    params = {**BASE, "omch2": flat(0.05, 0.2), "sigma8": None}

    def roughness(extra_args):
        model = model_of(extra_args=extra_args, params=params)
        ln_sigma8 = np.log([model.loglike([x])[1][0] for x in np.linspace(0.08, 0.1, 21)])
        return np.abs(np.diff(ln_sigma8, 4)).max(), model

    default, model = roughness(None)
    assert default < 2e-5
    assert roughness({"k_per_logint": 0})[0] > 2e-4  # the user's own setting holds
    assert "k_per_logint" not in (model.info()["theory"]["camb"]["extra_args"] or {})


@pytest.mark.parametrize("omch2", [0.12, flat(0.1, 0.14), flat(0.1, 0.14, ref=0.12)])
def test_a_configuration_that_camb_always_rejects_stops_with_its_reason(omch2, monkeypatch):
    monkeypatch.setattr("cobaya_clusters.components.boltzmann._MOST_TRIALS", 30)
    model = model_of(params={**BASE, "omch2": omch2, "w": -0.9, "wa": -0.5})
    with pytest.raises(LoggedError, match=r"rejects every point.*crossing -1"):
        model.loglike([0.12] * model.prior.d())


def test_a_bad_first_point_is_only_rejected():
    model = model_of(params={**BASE, "w": -0.9, "wa": flat(-0.5, 0.3)})
    assert model.loglike([-0.4], return_derived=False) == -np.inf
    assert model.loglike([0.1], return_derived=False) == 0
    assert model.loglike([-0.3], return_derived=False) == -np.inf


def test_an_unknown_cosmological_parameter_is_refused():
    with pytest.raises(InputError, match="`wibble`, which camb is not given"):
        model_of({"cosmological": ["wibble"]})
    table = {"use_tabulated_w": True, "wde_a_array": [0.1, 1.0], "wde_w_array": [-0.7, -0.7]}
    with pytest.raises(InputError, match="`w`, which camb is not given"):  # it is not -1
        model_of({"cosmological": ["w"]}, extra_args=table)
