"""`HaloMassFunction` through Cobaya, against pyccl and CAMB's own results."""

import camb
import cobaya
import numpy as np
import pytest
from cases import COUNTS, HALOS, free, reference_input

import cobaya_clusters

BASE = {"H0": 67.0, "ombh2": 0.022, "omch2": 0.12, "As": 2.1e-9, "ns": 0.96, "mnu": 0.0}
Z, MASS = np.array([0.0, 0.37, 1.0, 2.2]), np.geomspace(1e10, 3e15, 12)


class Stranger(cobaya.Likelihood):
    def get_requirements(self):
        return {"halo_mass_function": {"z": Z}}

    def logp(self, **_):
        return 0.0


def halos_of(params, extra_args=None, likelihood=None, **options):
    model = cobaya.get_model(
        {
            "theory": {"camb": {"extra_args": extra_args or {}}, HALOS: options},
            "likelihood": {"stranger": Stranger, **(likelihood or {})},
            "params": params,
            "debug": 40,
        }
    )
    model.loglike({})
    return model.provider.get_halo_mass_function()


def test_neutrinos_curvature_and_dark_energy():
    """Against plain quadrature of a finer CAMB run, at redshifts that are not nodes."""
    params = {**BASE, "mnu": 0.3, "omk": -0.04, "w": -0.8, "wa": -0.5}
    halos = halos_of(params, {"dark_energy_model": "ppf"})
    settings = camb.set_params(**params, dark_energy_model="ppf", WantCls=False)
    settings.set_matter_power(Z[::-1], kmax=50, silent=True)
    results = camb.get_results(settings)
    k = np.geomspace(1e-4, 300, 20001)
    spectrum = results.get_matter_power_interpolator(
        False, "delta_nonu", "delta_nonu", False, False, extrap_kmax=301, silent=True
    )
    density = 2.77536627e11 * (params["ombh2"] + params["omch2"])

    def sigma(mass):
        x = k[:, None] * np.cbrt(3 * mass / (4 * np.pi * density))
        window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
        return np.sqrt(spectrum.P(Z, k) * k**3 @ window**2 * np.log(k[1] / k[0]) / 2) / np.pi

    np.testing.assert_allclose(halos.sigma(Z, MASS), sigma(MASS), rtol=2e-4)
    slope = np.log(sigma(MASS * 1.01) / sigma(MASS / 1.01)) / (2 * np.log(1.01))
    scale = 1 + Z[:, None]
    b = 2.57 * scale ** -(10 ** -((0.75 / np.log10(200 / 75)) ** 1.2))
    own = halos.sigma(Z, MASS)
    tinker = (
        0.186 * scale**-0.14 * ((own / b) ** (-1.47 * scale**-0.06) + 1) * np.exp(-1.19 / own**2)
    )
    np.testing.assert_allclose(halos.dndlnM(Z, MASS), -tinker * slope * density / MASS, rtol=1e-3)
    volume = (results.angular_diameter_distance(Z) * (1 + Z)) ** 2 / results.h_of_z(Z)
    np.testing.assert_allclose(halos.cosmology.volume_element(Z), volume, rtol=1e-4)


def test_against_pyccl_with_a_critical_overdensity():
    ccl = pytest.importorskip("pyccl")
    halos = halos_of(BASE, {"num_massive_neutrinos": 0}, mass_definition="500c")
    cosmology = ccl.Cosmology(
        Omega_c=0.12 / 0.67**2, Omega_b=0.022 / 0.67**2, h=0.67, A_s=2.1e-9, n_s=0.96,
        matter_power_spectrum="linear",
    )  # fmt: skip
    mass, z = MASS[4:-1], Z[:3]
    number, bias = (
        ccl.halos.MassFuncTinker08(mass_def="500c"),
        ccl.halos.HaloBiasTinker10(mass_def="500c"),
    )
    want = [number(cosmology, mass, 1 / (1 + each)) / np.log(10) for each in z]
    np.testing.assert_allclose(halos.dndlnM(z, mass), want, rtol=3e-3)  # pyccl runs its own CAMB
    want = [bias(cosmology, mass, 1 / (1 + each)) for each in z]
    np.testing.assert_allclose(halos.bias(z, mass), want, rtol=1e-3)


class CloseRedshifts(cobaya.Likelihood):
    def get_requirements(self):
        z = [0, 0.0999, 0.37001, 1.3, 3]
        return {"Pk_interpolator": {"z": z, "k_max": 3, "nonlinear": False}, "Hubble": {"z": z}}

    def logp(self, **_):
        return 0.0


def test_nuisance_other_requests_and_limits():
    plain = halos_of(BASE)
    tilted = halos_of(
        {**BASE, "hmf_s": 0.04, "hmf_q": 1.02}, likelihood={"other": CloseRedshifts}, nuisance=True
    )
    factor = 0.04 * (np.log10(MASS * 0.67) - 13.81244) + 1.02
    np.testing.assert_allclose(tilted.dndlnM(Z, MASS), plain.dndlnM(Z, MASS) * factor, rtol=1e-3)
    assert plain.sigma(0.5, 1e14).shape == (1, 1)
    with pytest.raises(cobaya_clusters.InputError, match=r"must lie between 0 and 2\.2"):
        plain.dndlnM([3.0], MASS)
    with pytest.raises(cobaya_clusters.InputError, match="Masses are in Msun"):
        plain.bias(Z, [14.0])


def test_sigma8_and_theta_as_inputs_and_s8():
    info = reference_input("lognormal_W1")
    info["params"] |= {"sigma8": None, "omegam": None, "S8": None, "N_total": None}
    model = cobaya.get_model(info)
    derived = model.logposterior({}, as_dict=True)["derived"]
    want = cobaya_clusters.predict(model).counts
    assert derived["S8"] == pytest.approx(derived["sigma8"] * (derived["omegam"] / 0.3) ** 0.5)
    assert derived["N_total"] == pytest.approx(want.sum())
    assert model.theory["camb"].extra_args["kmax"] <= 2

    info = reference_input("lognormal_W1")
    params = info["params"]
    del params["As"]
    background = {name: params[name] for name in ("ombh2", "omch2", "mnu")}
    settings = camb.set_params(H0=params.pop("H0"), num_massive_neutrinos=0, **background)
    params |= {
        "sigma8": derived["sigma8"],
        "cosmomc_theta": camb.get_background(settings).cosmomc_theta(),
    }
    params["S8"] = {"derived": "lambda sigma8: 2 * sigma8"}  # a user's own does not clash
    np.testing.assert_allclose(cobaya_clusters.predict(info).counts, want, rtol=3e-4)


@pytest.mark.parametrize("mnu", [0.0, 0.06])
def test_classy_gives_the_same_counts(mnu):
    pytest.importorskip("classy")
    info = reference_input("lognormal_W1")
    info["theory"]["camb"]["extra_args"]["num_massive_neutrinos"] = int(mnu > 0)
    info["params"]["mnu"] = mnu
    want = cobaya_clusters.predict(info).counts

    del info["theory"]["camb"]
    info["theory"]["classy"] = {
        "extra_args": {"N_ncdm": 1, "N_ur": 2.0308} if mnu else {},
        "path": "global",
    }
    params = info["params"]
    h, _ = params["H0"] / 100, params.pop("mnu")
    params |= {"A_s": params.pop("As"), "n_s": params.pop("ns"), "omega_b": params.pop("ombh2")}
    params |= {"Omega_cdm": params.pop("omch2") / h**2, **({"m_ncdm": mnu} if mnu else {})}
    got = cobaya_clusters.predict(info).counts
    np.testing.assert_allclose(got, want, rtol=5e-3)


def test_nuisance_parameters_are_fast():
    info = reference_input("lognormal_W1")
    info["theory"][HALOS]["nuisance"] = True
    info["params"] |= {"hmf_s": 0.0, "hmf_q": 1.0}
    point = free(info, "H0", "hmf_q", "richness_A")
    model = cobaya.get_model(info)
    blocks, _ = model.get_param_blocking_for_sampler(split_fast_slow=True)
    assert blocks[0] == ["H0"]
    model.loglike(point)
    before = model.provider.get_halo_mass_function().cosmology
    model.loglike({**point, "hmf_q": 1.1, "richness_A": 3.5})
    assert model.provider.get_halo_mass_function().cosmology is before
    assert "H0" not in model.likelihood[COUNTS].input_params
