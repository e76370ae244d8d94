"""Mass functions and biases that have parameters of their own, or read cosmological ones."""

import logging
from dataclasses import dataclass

import cobaya
import numpy as np
import pytest
from cases import HALOS, VALUES, cluster_model, free, reference_input
from scipy.integrate import trapezoid
from scipy.optimize import brentq

import cobaya_clusters
from cobaya_clusters.halos.bias import Tinker10Bias
from cobaya_clusters.halos.mass_functions import Tinker08

Z, MASS = np.array([0.0, 0.434, 1.01]), np.geomspace(2e13, 1e15, 6)
MAGNETICUM = {"H0": 70.4, "ombh2": 0.168 * 0.1348, "omch2": 0.832 * 0.1348, "mnu": 0.0}
MAGNETICUM |= {"ns": 0.963, "sigma8": 0.809}


@dataclass(frozen=True)
class Tilted(Tinker08):
    parameters = property(lambda self: {"tilt": "t"})
    cosmological = ("w", "omegam")

    def multiplicity(self, peaks):
        values = peaks.values
        return super().multiplicity(peaks) * (values["tilt"] * -values["w"] + values["omegam"])


@dataclass(frozen=True)
class Shifted(Tinker10Bias):
    parameters = property(lambda self: {"shift": "s"})

    def bias(self, peaks):
        return super().bias(peaks) + peaks.values["shift"]


def model_of(params, **options):
    info = {"theory": {"camb": None, HALOS: options}, "likelihood": {"one": None}, "debug": 30}
    model = cobaya.get_model({**info, "params": params})
    model.add_requirements({"halo_mass_function": {"z": [2]}})
    return model


def halos_of(params, **options):
    model = model_of(params, **options)
    assert model.loglike({}, return_derived=False) == 0
    return model.provider.get_halo_mass_function()


def test_own_fits_receive_fast_parameters_and_cosmological_ones():
    plain = reference_input("lognormal_W1")
    plain["params"]["w"] = -0.9
    want = cobaya_clusters.predict(plain).counts

    info = reference_input("lognormal_W1")
    info["theory"][HALOS] |= {
        "mass_function": f"{__name__}.Tilted",
        "bias": {"model": f"{__name__}.Shifted", "nuisance": True},
    }
    info["params"] |= {"w": -0.9, "tilt": 1.0, "shift": 0.5, "halo_bias_amplitude": 0.9}
    point = free(info, "H0", "tilt", "shift", "halo_bias_amplitude")
    model = cobaya.get_model(info)
    assert model.get_param_blocking_for_sampler(split_fast_slow=True)[0][0] == ["H0"]
    cosmologies = set()
    for tilt in 1.0, 2.0, 1.0:
        counts = cobaya_clusters.predict(model, {**point, "tilt": tilt}).counts
        halos = model.provider.get_halo_mass_function()
        cosmologies.add(halos.cosmology)
        np.testing.assert_allclose(counts, want * (0.9 * tilt + halos.cosmology.omega_m0), 1e-6)
    assert len(cosmologies) == 1
    tinker = Tinker10Bias().bias(halos.peaks(0.3, MASS))
    np.testing.assert_allclose(halos.bias(0.3, MASS), 0.9 * (tinker + 0.5))
    for change in {"tilt": -1.0}, {"halo_bias_amplitude": -0.1}:
        assert model.loglike(point | change, return_derived=False) == -np.inf


def twin_mass(mass_h, z, simulation):
    """The gravity-only virial mass, solved for one halo from the published form."""
    slope, width = {
        "magneticum": (0.7008 * z - 1.7505, 0.2),
        "tng300": (0.4106 * z - 1.4640, 0.0397 * z**2 - 0.04358 * z + 0.03567),
    }[simulation]
    m = np.log10(mass_h / 1e10) / 4
    fraction = 0.168 * m**-slope * (1 + m ** (1 / width)) ** (slope * width)
    x = (1 - fraction - (0.045 - 0.005 * z) * 0.168) / (1 - 0.168)
    volume = mass_h * (1 + 0.373 * (1 / x - 1)) ** 3  # times the virial density

    def enclosed(y):
        return np.log(1 + y) - y / (1 + y)

    def mismatch(virial):
        c = 7.85 * (virial / 2e12) ** -0.081 * (1 + z) ** -0.71
        return virial * enclosed(c * np.cbrt(volume / virial)) / enclosed(c) - x * mass_h

    return brentq(mismatch, mass_h / 2, mass_h * 2, rtol=1e-12)


@pytest.mark.parametrize("simulation", ["magneticum", "tng300"])
def test_baryons_keep_the_number_and_the_bias_of_each_halo(simulation):
    bare = halos_of(MAGNETICUM, mass_function="castro23", bias="castro24")
    halos = halos_of(
        {**MAGNETICUM, "baryon_depletion": 1.0},
        mass_function={"model": "castro24_baryons", "simulation": simulation},
        bias="castro24",
    )

    def heavier(halos, z, mass):
        grid = np.geomspace(mass, 3e16, 4000)
        return trapezoid(halos.dndlnM(z, grid)[0], np.log(grid))

    for z in Z:
        twins = [twin_mass(m * 0.704, z, simulation) for m in MASS]
        twins = np.array(twins) / 0.704
        want = [heavier(bare, z, twin) for twin in twins]
        np.testing.assert_allclose([heavier(halos, z, m) for m in MASS], want, rtol=2e-4)
        np.testing.assert_allclose(halos.bias(z, MASS), bare.bias(z, twins), rtol=1e-5)
    assert (halos.dndlnM(0, MASS[0]) / bare.dndlnM(0, MASS[0])).item() < 0.97


def test_any_depletion_gives_a_number_or_is_rejected():
    info = reference_input("lognormal_W2")
    info["theory"][HALOS] = {"mass_function": "castro24_baryons", "bias": "castro24"}
    info["params"]["baryon_depletion"] = {"prior": {"min": -100, "max": 100}}
    model = cobaya.get_model(info)
    logp = {x: model.loglike([x], return_derived=False) for x in (-100, -5, 0, 1, 2, 10, 100)}
    assert not np.isnan(list(logp.values())).any()
    assert np.isfinite([logp[0], logp[1], logp[2]]).all()
    assert logp[-100] == -np.inf


TITAN = {"H0": 70.0, "ombh2": 0.0225, "omch2": 0.115, "mnu": 0.2, "ns": 0.96, "sigma8": 0.8}


def test_mira_titan_is_its_emulator():
    package = pytest.importorskip("MiraTitanHMFemulator")
    halos = halos_of({**TITAN, "w": -0.9, "wa": 0.2}, mass_function="mira_titan")
    neutrinos = (halos.cosmology.omega_m0 - halos.cosmology.omega_cb) * 0.49
    point = {"Ommh2": 0.1375 + neutrinos, "Ombh2": 0.0225, "Omnuh2": neutrinos, "n_s": 0.96}
    point |= {"h": 0.7, "sigma_8": 0.8, "w_0": -0.9, "w_a": 0.2}
    emulator = package.Emulator()
    # Between its redshifts the emulator draws straight lines through ln(dn/dlnM).
    for z, bound in (Z, 1e-3), (np.array([0.17, 0.55]), 0.06):
        want = emulator.predict(point, z, MASS * 0.7, get_errors=False)[0] * 0.7**3
        np.testing.assert_allclose(halos.dndlnM(z, MASS), want, rtol=bound)
    assert np.isfinite(np.log(halos.dndlnM(Z, np.geomspace(1e10, 1e16, 30)))).all()


def test_mira_titan_has_zero_likelihood_outside_its_range_and_says_so(caplog):
    pytest.importorskip("MiraTitanHMFemulator")
    info = reference_input("lognormal_W1")
    info["theory"] = {"camb": None, HALOS: {"mass_function": "mira_titan"}}
    relation = {name: value for name, value in info["params"].items() if "richness" in name}
    info["params"] = {**TITAN, **relation, "sigma8": {"prior": {"min": 0.75, "max": 0.85}}}
    with caplog.at_level(logging.WARNING):
        cobaya.get_model(info)
        assert "mira_titan" not in caplog.text
        info["params"]["sigma8"] = {"prior": {"min": 0.6, "max": 1.0}}
        info["params"]["omk"] = {"prior": {"min": -0.1, "max": 0.1}}
        info["params"]["nnu"] = {"prior": {"min": 2, "max": 4}}
        model = cobaya.get_model(info)
    assert "0.7 < sigma8 < 0.9" in caplog.text
    assert "omk = 0" in caplog.text
    points = [0.8, 0, 3.044], [0.91, 0, 3.044], [0.8, 0.02, 3.044], [0.8, 0, 3.5]
    logp = [model.loglike(point, return_derived=False) for point in points]
    assert np.isfinite(logp).tolist() == [True, False, False, False]


@pytest.mark.parametrize("z_edges", [[0.2, 0.6], [1.8, 2.2, 2.9]])
def test_the_share_outside_the_simulations(planck_halos, z_edges):
    """Against a plain sum on a fine grid; tinker08 ends at 1e15 Msun/h and z = 2.5."""
    edges = (60, 100, 500) if z_edges[0] < 1 else (10, 20)
    model = cluster_model(z_edges, edges, selection="lognormal")
    z = np.convolve(np.linspace(z_edges[0], z_edges[-1], 221), [0.5, 0.5], "valid")
    ln_mass = np.linspace(np.log(1e12), np.log(1e16), 3000)
    number = model.selection.probability(VALUES, edges, z, ln_mass).sum(0)
    number *= planck_halos.dndlnM(z, np.exp(ln_mass))
    number *= planck_halos.cosmology.volume_element(z)[:, None]
    outside = (np.exp(ln_mass) * VALUES["h"] > 1e15) | (z[:, None] > 2.5)
    want = number[outside].sum() / number.sum()
    assert want > 0.01
    assert model.sums(planck_halos, VALUES).extrapolated_share() == pytest.approx(want, rel=0.15)
