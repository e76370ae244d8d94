"""Mass functions, bias and mass conversion against pyccl and colossus, on their own spectra."""

from types import SimpleNamespace

import numpy as np
import pyccl as ccl
import pytest
from colossus.cosmology import cosmology as colossus_cosmology
from colossus.halo import concentration as colossus_concentration
from colossus.halo import mass_defs
from colossus.lss import mass_function as colossus_mass_function
from colossus.lss import peaks as colossus_peaks
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

from cobaya_clusters.errors import InputError, UnphysicalError
from cobaya_clusters.halos.bias import BIASES
from cobaya_clusters.halos.concentration import DiemerJoyce19, convert_definition, duffy08
from cobaya_clusters.halos.correlation import LN_SEPARATIONS, WAVENUMBERS, correlation
from cobaya_clusters.halos.definitions import MassDefinition, convert_concentration, convert_mass
from cobaya_clusters.halos.mass_functions import FORMULAE, tinker10_bias
from cobaya_clusters.halos.peaks import Peaks
from cobaya_clusters.options import build_model

H = 0.7
Z = np.array([0.0, 0.3, 0.8, 1.5])
MASS = np.geomspace(1e12, 2e15, 12)
parse = MassDefinition.parse


@pytest.fixture(scope="module")
def cosmo():
    return ccl.Cosmology(
        Omega_c=0.25, Omega_b=0.05, h=H, sigma8=0.8, n_s=0.96, transfer_function="eisenstein_hu"
    )


@pytest.fixture(scope="module")
def colossus():
    return colossus_cosmology.setCosmology(
        "test", flat=True, H0=100 * H, Om0=0.3, Ob0=0.05, sigma8=0.8, ns=0.96, persistence=""
    )


def background(omega):
    """A stand-in for a cosmology, with an analytic sigma(M, z)."""

    def omega_m(z):
        return 1 / (1 + (1 / omega - 1) / (1 + z) ** 3)

    def sigma_and_slope(z, mass):
        x = np.log(mass / (4 * np.pi / 3 * 4e10 * (8 / H) ** 3)) + 0 * z[:, None]
        return 0.8 * np.exp(-0.22 * x - 0.008 * x**2) / (1 + z[:, None]), -0.22 - 0.016 * x

    densities = {"rho_cb": 4e10, "rho_m": 4e10, "omega_cb": omega, "omega_m0": omega}
    return SimpleNamespace(h=H, omega_m=omega_m, sigma_and_slope=sigma_and_slope, **densities)


def analytic_peaks(omega, definition, z, mass):
    cosmology = background(omega)
    sigma, slope = cosmology.sigma_and_slope(z, mass)
    z = z[:, None]
    return Peaks(z, mass, sigma, slope, cosmology.omega_m(z), parse(definition), cosmology)


def ccl_peaks(cosmo, definition, z=Z, mass=MASS):
    def sigma(mass):
        return np.array([cosmo.sigmaM(mass, 1 / (1 + each)) for each in z])

    slope = np.log(sigma(mass * 1.01) / sigma(mass / 1.01)) / (2 * np.log(1.01))
    omega = cosmo.omega_x(1 / (1 + z), "matter")[:, None]
    return Peaks(z[:, None], mass, sigma(mass), slope, omega, parse(definition), background(0.3))


def multiplicity(model, peaks):
    fit = build_model("mass_function", model, FORMULAE)
    fit.check(peaks.definition)
    return fit.multiplicity(peaks)


def ccl_multiplicity(cosmo, fit, peaks):
    return [
        fit._get_fsigma(cosmo, sigma, 1 / (1 + z), np.log(MASS))
        for z, sigma in zip(Z, peaks.sigma, strict=True)
    ]


CCL_FITS = [
    *[("tinker08", d, "Tinker08", {}) for d in ("200m", "350m", "3200m", "200c", "500c")],
    *[({"model": "tinker10", "normalise": False}, d, "Tinker10", {}) for d in ("200m", "500c")],
    ("sheth_tormen99", "fof", "Sheth99", {}),
    *[("despali16", d, "Despali16", {}) for d in ("vir", "200m", "200c", "500c")],
    ("bocquet16", "200m", "Bocquet16", {}),
    ({"model": "bocquet16", "hydro": False}, "200m", "Bocquet16", {"hydro": False}),
]


@pytest.mark.parametrize(("model", "definition", "name", "options"), CCL_FITS)
def test_mass_function_agrees_with_pyccl(cosmo, model, definition, name, options):
    peaks = ccl_peaks(cosmo, definition)
    theirs = ccl.halos.MassFunc.from_name(name)(mass_def=definition, **options)
    expected = ccl_multiplicity(cosmo, theirs, peaks)
    np.testing.assert_allclose(multiplicity(model, peaks), expected, rtol=2e-4)


@pytest.mark.parametrize("hydro", [True, False])
@pytest.mark.parametrize("definition", ["200c", "500c"])
def test_bocquet_agrees_with_colossus(colossus, definition, hydro):
    """pyccl differs: it evaluates the fit to the mass ratio at Omega_m(z)."""
    model = {"model": "bocquet16", "hydro": hydro}
    sigma = np.array([colossus.sigma(colossus_peaks.lagrangianR(MASS * H), z) for z in Z])
    background = SimpleNamespace(omega_m0=0.3)
    peaks = Peaks(
        Z[:, None],
        MASS,
        sigma,
        -0.2 * sigma**0,
        colossus.Om(Z)[:, None],
        parse(definition),
        background,
    )
    expected = [
        colossus_mass_function.massFunction(row, z, q_in="sigma", mdef=definition, **model)
        for z, row in zip(Z, sigma, strict=True)
    ]
    np.testing.assert_allclose(multiplicity(model, peaks), expected, rtol=1e-3)


def at_peak_height(nu, z, definition="200m", slope=-0.2):
    sigma = np.array([[1.686 / nu]])
    background = SimpleNamespace(rho_cb=1, rho_m=1)
    one = np.ones((1, 1))
    return Peaks(
        z * one, np.array([1e14]), sigma, slope * one, 0.5 * one, parse(definition), background
    )


@pytest.mark.parametrize("z", [0, 0.7, 2.5])
def test_tinker10_leaves_matter_unbiased(z):
    """Eq. 7 of the paper, whose table gives the amplitude to three digits."""

    def integrand(ln_nu):
        nu = np.exp(ln_nu)
        return (multiplicity("tinker10", at_peak_height(nu, z)) * tinker10_bias(nu, 200)).item()

    assert quad(integrand, -50, 3, points=[-5, 0], epsrel=1e-5)[0] == pytest.approx(1, abs=2e-3)


def test_tinker10_follows_the_normalisation_that_pyccl_approximates(cosmo):
    peaks = ccl_peaks(cosmo, "200m")
    expected = ccl_multiplicity(cosmo, ccl.halos.MassFuncTinker10(norm_all_z=True), peaks)
    np.testing.assert_allclose(multiplicity("tinker10", peaks), expected, rtol=7e-3)


@pytest.mark.parametrize(
    "model",
    [
        {"model": "sheth_tormen99", "p": 0.2, "a": 0.8},
        *[
            {"model": "castro23", "finder": f}
            for f in ("rockstar", "AHF", "subfind", "velociraptor")
        ],
    ],
)
def test_normalised_fits_hold_all_the_mass(model):
    def integrand(ln_nu):
        return multiplicity(model, at_peak_height(np.exp(ln_nu), 0.5, "vir")).item()

    assert quad(integrand, -60, 3, points=[-5, 0])[0] == pytest.approx(1, abs=1e-6)


def test_castro_agrees_with_cloelib():
    """The figures are those of cloelib 0.11, given the same analytic sigma(M, z)."""
    peaks = analytic_peaks(0.3, "vir", np.array([0.2, 1.0]), np.array([1e13, 1e14, 1e15]))
    expected = [
        [2.904700e-01, 1.648518e-01, 1.097216e-02],
        [1.366398e-01, 1.373763e-02, 3.712709e-06],
    ]
    np.testing.assert_allclose(multiplicity("castro23", peaks), expected, rtol=1e-5)
    expected = [[1.326688, 2.630524, 6.759933], [2.980786, 6.614665, 18.011501]]
    np.testing.assert_allclose(BIASES["castro24"]().bias(peaks), expected, rtol=1e-5)


def test_jenkins_is_the_spherical_fit():
    values = [
        multiplicity("jenkins01_so180", at_peak_height(1.686 * np.exp(x), 0)) for x in (-0.64, 0.36)
    ]
    np.testing.assert_allclose(np.ravel(values), [0.301, 0.301 / np.e])


@pytest.mark.parametrize(
    ("model", "definition", "name"),
    [
        *[("tinker10", d, "Tinker10") for d in ("200m", "200c", "500c")],
        ("sheth_tormen99", "fof", "Sheth99"),
        ("sheth_mo_tormen01", "fof", "Sheth01"),
    ],
)
def test_bias_agrees_with_pyccl(cosmo, model, definition, name):
    theirs = ccl.halos.HaloBias.from_name(name)(mass_def=definition)
    expected = [theirs(cosmo, MASS, 1 / (1 + z)) for z in Z]
    ours = BIASES[model]().bias(ccl_peaks(cosmo, definition))
    np.testing.assert_allclose(ours, expected, rtol=7e-4)


def test_despali_bias_is_the_response_of_its_mass_function(cosmo):
    peaks = ccl_peaks(cosmo, "500c")
    theirs = ccl.halos.MassFuncDespali16(mass_def="500c")
    for z, sigma, bias in zip(Z, peaks.sigma, BIASES["despali16"]().bias(peaks), strict=True):
        a = 1 / (1 + z)
        up, down = (theirs._get_fsigma(cosmo, sigma * np.exp(s), a, None) for s in (1e-4, -1e-4))
        delta_c = ccl.halos.get_delta_c(cosmo, a, "NakamuraSuto97")
        np.testing.assert_allclose(bias, 1 + np.log(up / down) / 2e-4 / delta_c, rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("omega", [0.05, 0.3, 0.65])
def test_every_fit_is_finite_over_the_whole_table(omega):
    z, mass = np.linspace(0, 5, 8), np.geomspace(1e10, 1e17, 50)
    tried = 0
    for name in ("180m", "200m", "2000m", "vir", "200c", "500c", "1000c", "fof"):
        peaks = analytic_peaks(omega, name, z, mass)
        for fit in (model() for model in (*FORMULAE.values(), *BIASES.values())):
            try:
                fit.check(peaks.definition)
            except InputError:
                continue
            result = fit.bias(peaks) if hasattr(fit, "bias") else fit.multiplicity(peaks)
            assert result.shape == (8, 50)
            assert np.all(np.isfinite(result) & (result >= 0)), (fit, name)
            tried += 1
    assert tried > 50


@pytest.mark.parametrize(
    ("model", "definition"),
    [
        ("tinker08", "fof"),
        ("tinker08", "2500c"),
        ("tinker10", "100m"),
        ("castro23", "200m"),
        ("bocquet16", "vir"),
        ("jenkins01_so180", "500c"),
        ("despali16", "fof"),
    ],
)
def test_uncalibrated_definitions_are_refused(model, definition):
    with pytest.raises(InputError, match=f"{model} is not calibrated.*{definition}.*Use"):
        FORMULAE[model]().check(parse(definition))


def test_the_pole_of_bocquet_is_unphysical(cosmo):
    peaks = ccl_peaks(cosmo, "500c")
    peaks.cosmology.omega_m0 = 0.8
    with pytest.raises(UnphysicalError):
        multiplicity("bocquet16", peaks)


def test_definitions_are_read_and_written():
    assert [str(parse(n)) for n in ("200M", " 500c", "VIR", "178.5m")] == [
        "200m",
        "500c",
        "vir",
        "178.5m",
    ]
    for bad in (200, "m200", "0m", "200", None, "-200c"):
        with pytest.raises(InputError, match="200m or 500c"):
            parse(bad)


@pytest.mark.parametrize(
    ("source", "target"), [("200c", "200m"), ("200m", "500c"), ("vir", "2500c")]
)
def test_mass_conversion_agrees_with_colossus(colossus, source, target):
    c, z = np.linspace(2, 12, len(MASS)), 0.4
    mass, _, concentration = mass_defs.changeMassDefinition(MASS, c, z, source, target)
    deltas = [parse(name).delta_mean(colossus.Om(z)) for name in (source, target)]
    np.testing.assert_allclose(convert_mass(MASS, c, *deltas), mass, rtol=1e-4)
    np.testing.assert_allclose(convert_concentration(c, *deltas), concentration, rtol=1e-4)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.floats(0.5, 50), st.floats(50, 20000), st.floats(50, 20000))
def test_conversion_is_undone_by_its_inverse(c, first, second):
    there = convert_concentration(c, first, second)
    assert convert_concentration(there, second, first) == pytest.approx(c, rel=1e-9)
    assert convert_mass(1, c, first, second) == pytest.approx(second / first * (there / c) ** 3)


@pytest.mark.parametrize("definition", ["200m", "200c", "vir"])
def test_duffy_agrees_with_pyccl(cosmo, definition):
    expected = [
        ccl.halos.ConcentrationDuffy08(mass_def=definition)(cosmo, MASS, 1 / (1 + z)) for z in Z
    ]
    np.testing.assert_allclose(duffy08(MASS, Z[:, None], H, 0.3, parse(definition)), expected)


def test_other_definitions_describe_the_same_halo(colossus):
    z, omega = 0.5, colossus.Om(0.5)
    c200 = duffy08(MASS, z, H, omega, parse("200c"))
    mass, _, expected = mass_defs.changeMassDefinition(MASS, c200, z, "200c", "500c")
    np.testing.assert_allclose(duffy08(mass, z, H, omega, parse("500c")), expected, rtol=1e-4)
    back = convert_definition(mass, z, H, omega, parse("500c"), parse("200c"))
    np.testing.assert_allclose(back, MASS, rtol=1e-4)


@pytest.mark.parametrize(
    ("definition", "statistic"),
    [("200c", "median"), ("200c", "mean"), ("200m", "median"), ("500c", "median")],
)
def test_diemer_joyce_agrees_with_colossus(colossus, definition, statistic):
    def sigma_and_slope(z, mass):
        radius = colossus_peaks.lagrangianR(mass * H)
        slope = colossus.sigma(radius, 0, derivative=True) / 3
        return np.outer(colossus.growthFactor(z), colossus.sigma(radius, 0)), slope + 0 * z[:, None]

    cosmology = SimpleNamespace(
        z_max=2, omega_m=colossus.Om, growth=colossus.growthFactor, sigma_and_slope=sigma_and_slope
    )
    expected = [
        colossus_concentration.concentration(MASS * H, definition, z, "diemer19", statistic)
        for z in Z
    ]
    ours = DiemerJoyce19(statistic=statistic).fitted(cosmology, parse(definition), Z, MASS)
    np.testing.assert_allclose(ours, expected, rtol=1e-3)


def test_correlation_of_a_spectrum_with_a_closed_form():
    """xi = exp(-r / s) has the spectrum 8 pi s^3 / (1 + k^2 s^2)^2."""
    scale, radius = np.array([[5.0], [20.0]]), np.geomspace(0.02, 20, 30)
    power = 8 * np.pi * scale**3 / (1 + (WAVENUMBERS * scale) ** 2) ** 2
    xi = [np.interp(np.log(radius), LN_SEPARATIONS, row) for row in correlation(power)]
    np.testing.assert_allclose(xi, np.exp(-radius / scale), rtol=1e-3)
