"""Stacked lensing against closed forms, direct integrals, simulated pairs and the DES Y1 masses."""

import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import camb
import numpy as np
import pyccl as ccl
import pytest
from astropy import constants
from astropy.cosmology import FlatLambdaCDM, LambdaCDM
from scipy.integrate import simpson
from scipy.optimize import least_squares
from scipy.special import jv
from scipy.stats import chi2

from cobaya_clusters import Analysis
from cobaya_clusters.cosmology.distances import Distances
from cobaya_clusters.cosmology.linear import LinearCosmology
from cobaya_clusters.cosmology.redshifts import redshift_nodes
from cobaya_clusters.cosmology.spectra import nonlinear_tail, resample_power
from cobaya_clusters.data.des_y1 import read_des_y1_lensing
from cobaya_clusters.errors import UnphysicalError
from cobaya_clusters.halos.abundance import HaloFits, Halos
from cobaya_clusters.halos.bias import Tinker10Bias
from cobaya_clusters.halos.definitions import MassDefinition
from cobaya_clusters.halos.mass_functions import Tinker08
from cobaya_clusters.probes.lensing.geometry import two_planes
from cobaya_clusters.probes.lensing.noise import Noise, covariance
from cobaya_clusters.probes.lensing.sources import SourceSettings
from cobaya_clusters.probes.lensing.stacking import Lenses, StackedLensing
from cobaya_clusters.selection.blend import Blend
from cobaya_clusters.selection.lognormal import LogNormal
from cobaya_clusters.survey.grids import HaloTable
from cobaya_clusters.survey.model import ClusterModel
from cobaya_clusters.survey.survey import Survey

H, OMEGA = 0.7, 0.3
TRUE = FlatLambdaCDM(100 * H, OMEGA)
Z_EDGES, RICHNESS_EDGES = (0.2, 0.35, 0.5, 0.65), (20, 30, 45, 60, 200)
DES_EDGES = np.geomspace(0.0323, 30, 16)
VALUES = {
    "h": H,
    **{"richness_A": 3.3, "richness_B": 0.75, "richness_C": 0.2, "richness_sigma": 0.25},
    **{"lensing_c": 5.0, "miscentring_fraction": 0.4, "miscentring_scale_h": 0.25},
}
BLENDS = {"gamma0": 0.3, "gamma1": 0, "mu0": 0.6, "alpha": 0, "beta": 0, "sz": 0, "sM": 0}
BLENDS = {f"blend_{name}": value for name, value in {**BLENDS, "excess_var0": 0.05}.items()}


@pytest.fixture(scope="module")
def cosmo():
    return ccl.Cosmology(
        Omega_c=0.25, Omega_b=0.05, h=H, sigma8=0.8, n_s=0.96, transfer_function="eisenstein_hu"
    )


@pytest.fixture(scope="module")
def halos(cosmo):
    z, k = redshift_nodes(1.0), np.geomspace(1e-4, 50, 800)
    halos = tinker_halos(TRUE, z, k, cosmo.linear_matter_power(k, 1 / (1 + z)))
    nonlinear = resample_power(k, z, cosmo.nonlin_matter_power(k, 1 / (1 + z)), z, nonlinear_tail)
    return replace(halos, cosmology=replace(halos.cosmology, ln_nonlinear_power=nonlinear))


def tinker_halos(background, z, k, power):
    distance, omega = background.comoving_distance(z).value, background.Om0
    hubble, ln_power = background.H(z).value, resample_power(k, z, power, z)
    linear = LinearCosmology(z, hubble, distance, distance, ln_power, omega, omega)
    return Halos(linear, HaloFits(Tinker08(), Tinker10Bias(), MassDefinition.parse("200m")))


def distances_of(cosmology):
    z = redshift_nodes(4.5)
    transverse = cosmology.comoving_transverse_distance(z).value
    return Distances(cosmology.h, z, cosmology.comoving_distance(z).value, transverse)


def inverse_critical(cosmology, lens, source):
    """1 / Sigma_crit in pc^2/Msun."""
    between = cosmology.angular_diameter_distance(lens, source)
    angular = cosmology.angular_diameter_distance
    value = 4 * np.pi * constants.G / constants.c**2 * angular(lens) * between / angular(source)
    return value.to_value("pc2/Msun")


class Stack(StackedLensing):
    def measured(self, values, sums, distances):
        lenses = self.lenses(sums, distances)
        return self.signal(sums, lenses, self.stacks(values, lenses))


def probe(edges, *, points=False, richness_edges=RICHNESS_EDGES, z_edges=Z_EDGES, **settings):
    plain = {"units": "physical", "assumed_cosmology": None, "concentration": "free"}
    plain |= {"two_halo": None, "radii" if points else "radius_edges": edges}
    bins = {"z_edges": z_edges, "richness_edges": richness_edges, "area_deg2": 1500}
    return Analysis({**bins, "selection": "lognormal", "lensing": plain | settings}).probes[
        "lensing"
    ]


def lensing(edges, **settings):
    return Stack(**vars(probe(edges, **settings).models[0]))


def clusters(z_edges=Z_EDGES, richness_edges=RICHNESS_EDGES, **options):
    return ClusterModel(Survey.checked(z_edges, richness_edges, 1500), clean=LogNormal(), **options)


def one_halo(model, halos, mass, z, values=VALUES, distances=None):
    peaks = halos.peaks(z, mass)
    table = HaloTable(peaks, np.log(peaks.mass), halos.bias(z, mass), None)
    lenses = Lenses(table, slice(None), np.ones((1, 1, 1)), np.zeros(1, int), distances)
    return model.stacks(values, lenses)[0, 0]


def nfw_angle(x):
    root = np.sqrt(np.abs(1 - x**2))
    return np.where(x < 1, np.log((1 + root) / x), np.arctan(root)) / root


def nfw_surface(x):
    """Sigma over rho_s r_s, at x scale radii (Wright & Brainerd 2000)."""
    return 2 * (1 - nfw_angle(x)) / (x**2 - 1)


def nfw_excess(x):
    return 4 * (np.log(x / 2) + nfw_angle(x)) / x**2 - nfw_surface(x)


def nfw_scales(mass, z, c):
    """r_s in physical Mpc, and rho_s r_s in Msun/pc^2, for masses at 200 times the mean."""
    density = 200 * OMEGA * 2.77536627e11 * H**2 * (1 + z) ** 3
    scale = (3 * mass / (4 * np.pi * density)) ** (1 / 3) / c
    return scale, mass / (4 * np.pi * scale**2 * (np.log(1 + c) - c / (1 + c))) / 1e12


@pytest.mark.parametrize(("mass", "c"), [(1e13, 8.0), (3e14, 5.0), (3e15, 2.5)])
def test_nfw_matches_its_closed_form(halos, mass, c):
    scale, amplitude = nfw_scales(mass, 0.4, c)
    values = {"lensing_c": c}
    for radii in (DES_EDGES, np.array([0.01, 0.5]), np.array([5.0, 100.0])):
        at_points = one_halo(lensing(radii, points=True), halos, mass, 0.4, values)
        np.testing.assert_allclose(at_points, amplitude * nfw_excess(radii / scale), 1e-4)
        r = np.geomspace(radii[:-1], radii[1:], 401)
        weighted = nfw_excess(r.ravel() / scale).reshape(r.shape) * r
        expected = amplitude * simpson(weighted, x=r, axis=0) / simpson(r, x=r, axis=0)
        np.testing.assert_allclose(
            one_halo(lensing(radii), halos, mass, 0.4, values), expected, 1e-4
        )


def direct_delta_sigma(density, r, radius):
    """From the projected mass and surface density of shells, with no Fourier transform."""
    t = np.linspace(0, np.arccosh(r[-1] / radius), 4001)
    outside = np.interp(np.log(radius * np.cosh(t)), np.log(r), density)
    surface = 2 * radius * simpson(outside * np.cosh(t), x=t)
    caps = 4 * radius * simpson(outside * np.cosh(t) * np.sinh(t) * np.exp(-t), x=t)
    x = np.geomspace(r[0], radius, 4001)
    sphere = 4 / radius**2 * simpson(np.interp(np.log(x), np.log(r), density) * x**2, x=x)
    return (sphere + caps - surface) / 1e12


@pytest.mark.parametrize("combination", ["sum", "max"])
@pytest.mark.parametrize("spectrum", ["linear", "nonlinear"])
@pytest.mark.parametrize("mass", [6e13, 1e15])
def test_two_halo_term_matches_direct_integration(cosmo, halos, combination, spectrum, mass):
    z, edges = 0.4, DES_EDGES[4:]
    r, k = np.geomspace(1e-4, 1e3, 3000), np.geomspace(1e-5, 1e5, 8192)
    power = cosmo.linear_matter_power if spectrum == "linear" else cosmo.nonlin_matter_power
    comoving, xi = ccl.pyutils._fftlog_transform(k, power(k, 1 / (1 + z)), 3, 0, -1.5)
    mean = OMEGA * 2.77536627e11 * H**2 * (1 + z) ** 3
    around = mean * halos.bias(z, mass).item() * np.interp(r * (1 + z), comoving, xi)
    scale, amplitude = nfw_scales(mass, z, 5.0)
    nfw = amplitude * 1e12 / r / (1 + r / scale) ** 2
    density = nfw + around if combination == "sum" else np.maximum(nfw - mean, around)
    points = np.geomspace(edges[:-1], edges[1:], 9)
    weighted = np.vectorize(lambda radius: radius * direct_delta_sigma(density, r, radius))(points)
    expected = simpson(weighted, x=points, axis=0) / simpson(points, x=points, axis=0)
    model = lensing(edges, two_halo={"model": combination, "spectrum": spectrum})
    ours = one_halo(model, halos, mass, z)
    np.testing.assert_allclose(ours, expected, rtol=1e-3)


def simulate(halos, model, values, settings, edges, assumed, size, seed):
    """Draw clusters and one source for each in every annulus, and measure them as a survey does.

    Returns the profiles and their errors, (z bins, richness bins, annuli).
    """
    rng, survey = np.random.default_rng(seed), model.survey
    z_grid, ln_grid = np.linspace(0.2, 0.5, 301), np.linspace(np.log(1e13), np.log(5e15), 601)
    z_grid, ln_grid = (z_grid[1:] + z_grid[:-1]) / 2, (ln_grid[1:] + ln_grid[:-1]) / 2
    volume = TRUE.differential_comoving_volume(z_grid).value[:, None]
    # Heavy halos are oversampled, and weighted down to make up for it.
    chance = halos.dndlnM(z_grid, np.exp(ln_grid)) * volume * np.exp(2 * ln_grid)
    i, j = np.divmod(rng.choice(chance.size, size, p=chance.ravel() / chance.sum()), len(ln_grid))
    richness = model.selection.draw(values, z_grid[i], ln_grid[j], rng)
    seen = (richness >= survey.richness_edges[0]) & (richness < survey.richness_edges[-1])
    i, j, richness = i[seen], j[seen], richness[seen]
    z, mass, size = z_grid[i], np.exp(ln_grid[j]), seen.sum()
    a = np.digitize(richness, survey.richness_edges) - 1
    bins = (np.digitize(z, survey.z_edges) - 1) * survey.shape[1] + a

    source_grid = np.linspace(0.005, 2.995, 300)
    n = source_grid**2 * np.exp(-((source_grid * 1.50458 / 0.8) ** 1.5))
    s = rng.choice(len(n), size, p=n / n.sum())
    lens, source = z_grid[:, None], np.maximum(source_grid, z_grid[:, None] + 0.01)
    true_inverse, assumed_inverse = (
        inverse_critical(c, lens, source)[i, s] for c in (TRUE, assumed)
    )
    true_distance, distance = (
        c.angular_diameter_distance(z_grid).value[i] for c in (TRUE, assumed)
    )

    offset = 0.0
    if "miscentring" in settings:
        shape = (
            rng.gamma(2, size=size)
            if settings["miscentring"] == "gamma"
            else rng.rayleigh(size=size)
        )
        scale = (
            values["miscentring_scale_h"] * (np.array(settings["mean_richness"])[a] / 100) ** 0.2
        )
        offset = scale / assumed.h * shape * (rng.random(size) < values["miscentring_fraction"])
    # Radii are comoving Mpc/h of the assumed cosmology; complex numbers are points on the sky.
    unit = 1 / (1 + z) / assumed.h
    area = rng.uniform(edges[:-1, None] ** 2, edges[1:, None] ** 2, (len(edges) - 1, size))
    position = np.sqrt(area) * unit * np.exp(2j * np.pi * rng.random(area.shape))
    from_halo = (position - offset) * true_distance / distance
    r_s, amplitude = nfw_scales(mass, z, values["lensing_c"])
    x = (np.abs(from_halo) / r_s).ravel()
    shear = amplitude * true_inverse * nfw_excess(x).reshape(area.shape)
    shear *= np.cos(2 * np.angle(from_halo / position))

    weight = mass**-2.0 * (source_grid[s] > z + 0.1)
    quantity = settings.get("quantity", "delta_sigma")
    if quantity != "delta_sigma":
        # The two sides of the pole at kappa = 1 cancel, but give the mean an infinite variance.
        divisor = 1 - amplitude * true_inverse * nfw_surface(x).reshape(area.shape)
        shear /= np.where(abs(divisor) < 0.01, np.inf, divisor)
    if quantity == "reduced_shear":
        signal = shear
    else:
        critical = 1 / assumed_inverse / (1 + z) ** 2 / assumed.h
        signal, weight = shear * critical, weight / critical**2
    weight = weight * (unit / distance) ** 2
    total = np.bincount(bins, weight)
    mean = np.array([np.bincount(bins, weight * row) / total for row in signal])
    squares = [np.bincount(bins, (weight * row) ** 2) for row in signal - mean[:, bins]]
    return (x.T.reshape(*survey.shape, -1) for x in (mean, np.sqrt(squares) / total))


@pytest.mark.parametrize(
    ("settings", "blends"),
    [
        ({"miscentring": "gamma"}, False),
        ({"miscentring": "rayleigh"}, True),
        ({"quantity": "reduced_shear"}, False),
        ({"quantity": "reduced_shear", "miscentring": "gamma"}, False),
        ({"quantity": "reduced_delta_sigma"}, False),
    ],
)
@pytest.mark.parametrize("size", [400_000, pytest.param(6_000_000, marks=pytest.mark.slow)])
def test_stacks_match_simulated_pairs(halos, settings, blends, size):
    """The survey is measured in the wrong cosmology, and blends keep their true mass."""
    edges, assumed = np.geomspace(0.25, 8, 5), FlatLambdaCDM(60, 0.5)
    settings = {**settings, "mean_richness": [28.0, 70.0]}
    model = clusters((0.2, 0.35, 0.5), (20, 45, 200), projection=Blend() if blends else None)
    values = VALUES | BLENDS
    ours = lensing(
        edges,
        richness_edges=(20, 45, 200),
        units="comoving_h",
        assumed_cosmology={"Omega_m": 0.5},
        sources={"mean_z": 0.8},
        **settings,
    ).measured(values, model.sums(halos, values), distances_of(TRUE))
    mean, error = simulate(halos, model, values, settings, edges, assumed, size, seed=1)
    pulls = (ours - mean) / error
    print("largest difference, typical error:", abs(ours / mean - 1).max(), np.median(error / mean))
    assert np.max(error / mean) < 0.015
    assert chi2.sf(np.max(pulls**2), 1) > 0.01 / (4 * pulls.size)


def test_critical_density_with_curvature():
    curved = LambdaCDM(65, 0.3, 0.5)
    lens, source = np.array([0.1, 0.6]), np.array([0.7, 1.5, 4.0])
    expected = inverse_critical(curved, lens[:, None], source)
    np.testing.assert_allclose(distances_of(curved).inverse_critical(lens, source), expected, 1e-4)
    expected = inverse_critical(TRUE, lens[:, None], source)
    np.testing.assert_allclose(
        Distances.flat(OMEGA, H).inverse_critical(lens, source), expected, 1e-4
    )


@pytest.mark.parametrize(
    "sources", [{"mean_z": 0.7}, {"z": 1.5}, {"z": [0.5, 1, 2], "n": [3, 0, 1]}]
)
def test_two_source_planes_stand_for_all(sources):
    sources, z = SourceSettings(**sources).sources(), np.array([0.1, 0.5, 0.9])
    inverse, weight = distances_of(TRUE).inverse_critical(z, sources.z), sources.behind(z)
    surface = 0.4 / inverse.max(1)  # the farthest source has a convergence of 0.4
    exact = (weight * inverse / (1 - inverse * surface[:, None])).sum(1) / (weight * inverse).sum(1)
    planes, shares = two_planes(inverse, weight)
    np.testing.assert_allclose((shares / (1 - planes * surface)).sum(0), exact, rtol=2e-4)


def test_all_units_describe_the_same_profile(halos):
    z, edges = 0.4, DES_EDGES[4:12]
    sums = clusters((z - 0.001, z + 0.001)).sums(halos, VALUES)
    settings = {"two_halo": "sum", "miscentring": "gamma", "selection_bias": "broken_power_law"}
    bias = {"amplitude": 0.3, "radius_h": 2.0, "inner": 1.0, "outer": -0.5}
    values = VALUES | {f"lensing_bias_{name}": value for name, value in bias.items()}
    physical = lensing(edges, **settings).measured(values, sums, None)
    for units, length, density in [
        ("comoving", 1 + z, (1 + z) ** -2),
        ("physical_h", H, 1 / H),
        ("comoving_h", H * (1 + z), 1 / H / (1 + z) ** 2),
    ]:
        signal = lensing(edges * length, units=units, **settings).measured(values, sums, None)
        np.testing.assert_allclose(signal, physical * density, rtol=1e-4)


@dataclass
class Doubled:
    def factor(self, values, radius_h):
        return 2 + 0 * radius_h


def test_a_users_own_factor_multiplies_the_profile(halos, monkeypatch):
    monkeypatch.setitem(sys.modules, "own_bias", SimpleNamespace(Doubled=Doubled))
    sums = clusters().sums(halos, VALUES)
    plain, doubled = (probe([0.5, 2], selection_bias=x) for x in (None, "own_bias.Doubled"))
    np.testing.assert_allclose(doubled.mean(sums, VALUES), 2 * plain.mean(sums, VALUES))


# Each form's settings and parameters, and B - 1 at comoving Mpc/h for richness 24 at z = 0.4.
SIGMA_BIASES = {
    "des_y3": (
        {"pivot_richness": 40, "pivot_z": 0.2},
        {"b1": 1.1, "b2": 0.6, "radius_h": 10, "richness_power": -0.5, "z_power": 2},
        lambda r: (0.1 + 0.6 * np.exp(-r / 10)) * 0.6**-0.5 * (1.4 / 1.2) ** 2,
    ),
    "park_sunayama": (
        {"richness_bins": 4},
        {
            f"{key}_{i}": x * i
            for i in (1, 2, 3, 4)
            for key, x in zip(("amplitude", "radius_h", "slope"), (0.4, 6, -0.1), strict=True)
        },
        lambda r: np.where(r < 6, 0.4 * r / 6, 0.4 - 0.1 * np.log(r / 6)),
    ),
    "broken_power_law": (
        {"acts_on": "sigma", "sharpness": 4.1, "richness_radius": True},
        {"amplitude": 0.3, "radius_h": 1, "inner": 0.92, "outer": -0.53},
        lambda r: 0.3 * (x := r / (0.24**0.2 * 1.4)) ** 0.92 * (1 + x**4.1) ** (-1.45 / 4.1),
    ),
}


@pytest.mark.parametrize("form", SIGMA_BIASES)
@pytest.mark.parametrize("quantity", ["delta_sigma", "reduced_shear"])
def test_selection_bias_on_sigma_matches_direct_integration(halos, form, quantity):
    settings, own, excess = SIGMA_BIASES[form]
    prefix = "lensing" if form == "broken_power_law" else "selection"
    values = VALUES | {f"{prefix}_bias_{name}": value for name, value in own.items()}
    z, mass, radii = 0.4, 3e14, np.geomspace(0.25, 40, 12)
    model = lensing(
        radii,
        points=True,
        quantity=quantity,
        sources={"z": 1.0},
        mean_richness=[24, 36, 51, 80],
        selection_bias={"model": form, **settings},
    )
    r_s, amplitude = nfw_scales(mass, z, 5)
    r = radii * np.geomspace(1e-5, 1, 8001)[:, None]
    surface = amplitude * nfw_surface(r / r_s) * (1 + excess(r * H * (1 + z)))
    want = 2 * simpson(surface * r, x=r, axis=0) / radii**2 - surface[-1]
    if quantity == "reduced_shear":
        want /= 1 - surface[-1] * inverse_critical(TRUE, z, 1.0)
    got = one_halo(model, halos, mass, z, values, distances_of(TRUE))
    np.testing.assert_allclose(got, want, rtol=5e-4)


@pytest.mark.parametrize(("photoz", "mean"), [("ratio", 1.05), ("gaussian", 0.02 / 1.4)])
def test_radii_and_critical_density_follow_the_measured_redshift(halos, photoz, mean):
    """Clusters at z = 0.4 are taken to lie at 0.42."""
    halos = replace(halos, cosmology=replace(halos.cosmology, far=distances_of(TRUE)))
    settings = {"assumed_cosmology": {"Omega_m": OMEGA, "h": H}, "sources": {"z": 1.0}}
    settings |= {"units": "physical", "two_halo": None, "concentration": "free"}

    def measured(z, radii, **options):
        bins = {"z_edges": [z - 0.002, z + 0.002], "richness_edges": [20, 40], "area_deg2": 100}
        options |= {"selection": "lognormal", "lensing": settings | {"radii": radii}}
        values = VALUES | {"photoz_mean": mean, "photoz_sigma": 1e-3}
        return Analysis(bins | options).predict(halos, values).means["lensing"]

    radii, (true, taken) = np.array([0.3, 3.0]), TRUE.angular_diameter_distance([0.4, 0.42]).value
    critical = inverse_critical(TRUE, 0.4, 1.0) / inverse_critical(TRUE, 0.42, 1.0)
    want = measured(0.4, radii * true / taken) * critical
    np.testing.assert_allclose(measured(0.42, radii, photoz=photoz), want, rtol=3e-4)


def test_factors_on_the_signal(halos):
    z, radii = 0.4, np.array([0.3, 2.0, 12.0])
    sums = clusters((z - 0.001, z + 0.001)).sums(halos, VALUES)
    boost = 1 + np.arange(12).reshape(1, 4, 3) / 20
    bias = {"amplitude": 0.3, "radius_h": 2.0, "inner": 1.0, "outer": -1.0}
    values = VALUES | {f"lensing_bias_{name}": value for name, value in bias.items()}
    model = probe(
        radii,
        points=True,
        z_edges=(0.3, 0.5),
        boost=boost,
        calibration=True,
        selection_bias="broken_power_law",
    )
    x = radii * H * (1 + z) / 2
    expected = lensing(radii, points=True).measured(VALUES, sums, None) * 1.1 / boost
    signal = model.mean(sums, values | {"lensing_calibration": 1.1})
    np.testing.assert_allclose(signal, expected * (1 + 0.3 * x / (1 + x**2)), rtol=1e-5)


@pytest.mark.parametrize(
    ("z_edges", "settings"),
    [
        (Z_EDGES, {"two_halo": "max", "miscentring": "gamma"}),
        (Z_EDGES, {"two_halo": "sum", "concentration": "diemer_joyce19", "units": "comoving_h"}),
        (
            (0, 0.1, 0.5, 1),
            {"two_halo": "max", "quantity": "reduced_shear", "sources": {"mean_z": 0.9}},
        ),
        ((0, 0.1, 0.5, 1), {"two_halo": "max", "sources": {"z": 1.2}, "units": "comoving"}),
    ],
)
@pytest.mark.parametrize("scatter", [0.05, 0.5])
def test_default_grids_are_converged(halos, z_edges, settings, scatter):
    values, model = VALUES | {"richness_sigma": scatter}, lensing(DES_EDGES[5:], **settings)
    default, fine = (
        replace(model, accuracy=accuracy).measured(
            values, clusters(z_edges, accuracy=accuracy).sums(halos, values), distances_of(TRUE)
        )
        for accuracy in (1, 3)
    )
    np.testing.assert_allclose(default, fine, rtol=1e-3)


@pytest.mark.parametrize(
    "bad",
    [
        {"lensing_c": 0},
        {"lensing_c": -1},
        {"miscentring_fraction": 1.1},
        {"miscentring_scale_h": -0.1},
    ],
)
def test_undefined_values_are_unphysical(halos, bad):
    with pytest.raises(UnphysicalError):
        lensing(DES_EDGES, miscentring="gamma").measured(
            VALUES | bad, clusters().sums(halos, VALUES), None
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("amplitude", [1e-3, 1, 300])
@pytest.mark.parametrize("concentration", ["power_law", "diemer_joyce19"])
def test_the_far_corners_of_wide_priors_are_finite(halos, amplitude, concentration):
    cosmology, rng = halos.cosmology, np.random.default_rng(0)
    halos = replace(
        halos, cosmology=replace(cosmology, ln_power=cosmology.ln_power + np.log(amplitude))
    )
    model = lensing(
        DES_EDGES,
        concentration=concentration,
        quantity="reduced_shear",
        sources={"mean_z": 0.8},
        two_halo={"model": "max", "spectrum": "nonlinear"},
        miscentring="rayleigh",
    )
    limits = {"richness_A": (0, 8), "lensing_c_mass": (-2, 2), "lensing_c_z": (-5, 5)}
    for _ in range(5):
        values = VALUES | {name: rng.uniform(*ends) for name, ends in limits.items()}
        values |= {name: 10 ** rng.uniform(-2, 2) for name in ("lensing_c", "miscentring_scale_h")}
        signal = model.measured(values, clusters().sums(halos, values), distances_of(TRUE))
        assert np.isfinite(signal).all()


def test_shape_noise_is_that_of_counting_pairs(halos):
    z, edges, noise = 0.4, np.array([0.3, 0.5, 1.0]), Noise(1e-3, 0.3)
    rare = (20, 20.1)  # so that their clustering adds nothing
    sums = clusters((z - 0.005, z + 0.005), rare).sums(halos, VALUES)
    model = lensing(edges, richness_edges=rare, sources={"z": 1.0})
    matrix = covariance(model, noise, VALUES, sums, distances_of(TRUE))
    arcmin2 = np.pi * np.diff((edges / TRUE.kpc_proper_per_arcmin(z).value * 1e3) ** 2)
    pairs = np.outer(sums.counts, 1e-3 * arcmin2).ravel()
    expected = (0.3 / inverse_critical(TRUE, z, 1.0)) ** 2 / pairs
    np.testing.assert_allclose(np.diag(matrix[0]), expected, rtol=2e-3)


def test_structure_noise_matches_pyccl(cosmo, halos):
    """With no shape noise and few, light clusters, each one sees the variance of cosmic shear."""
    z, edges, values = 0.4, np.array([10, 10.05, 30, 30.1]), VALUES | {"richness_A": 6.0}
    sums = clusters((z - 0.005, z + 0.005), (20, 20.001)).sums(halos, values)
    model = lensing(
        edges, richness_edges=(20, 20.001), sources={"mean_z": 0.9}, quantity="reduced_shear"
    )
    matrix = covariance(model, Noise(1e9, 0.3), values, sums, distances_of(TRUE))
    source_z, ell = np.linspace(0.5, 3, 500), np.geomspace(2, 3e5, 20000)
    n = source_z**2 * np.exp(-((source_z * 1.50458 / 0.9) ** 1.5))
    tracer = ccl.WeakLensingTracer(cosmo, dndz=(source_z, n))
    spectrum = np.exp(
        np.interp(
            np.log(ell), np.log(ell[::100]), np.log(cosmo.angular_cl(tracer, tracer, ell[::100]))
        )
    )
    theta = np.linspace(edges[:-1:2], edges[1::2], 9) / TRUE.angular_diameter_distance(z).value
    window = jv(2, theta[..., None] * ell).mean(0)
    expected = simpson(window[:, None] * window * spectrum * ell, x=ell) / (2 * np.pi)
    np.testing.assert_allclose(matrix[0, ::2, ::2] * sums.counts, expected, rtol=0.03)


@pytest.fixture(scope="module")
def des_folder(shared_data):
    return shared_data / "cobaya_packages/data/des_y1_redmapper"


def test_model_errors_are_within_a_factor_two_of_des_y1(halos, des_folder):
    """The sources are only roughly those of DES Y1, and have no masks or photo-z errors."""
    sums = clusters().sums(halos, VALUES)
    model = lensing(DES_EDGES[4:], sources={"mean_z": 0.7}, two_halo="max")
    blocks = covariance(model, Noise(6.3, 0.27), VALUES, sums, distances_of(TRUE))
    ours = np.einsum("irr->ir", blocks)
    published = np.einsum("iarr->iar", read_des_y1_lensing(des_folder)["profiles_covariance"])[
        ..., 4:
    ]
    observed = np.loadtxt(next(des_folder.glob("NC_*")))[:, 4].reshape(3, 4)
    ratio = np.sqrt(ours.reshape(3, 4, -1) * (sums.counts / observed)[..., None] / published)
    print("model over published errors:", ratio.min(), ratio.max())
    assert 0.5 < ratio.min() < ratio.max() < 2


def fit_des_y1_masses(folder, halos, distances=None, **settings):
    """log10 of a single mass for each bin, with a free concentration and the DES Y1 priors."""
    des, mean_z = read_des_y1_lensing(folder), np.loadtxt(folder / "boost/Y1_meanz.txt")[:, 3:]
    model = lensing(DES_EDGES[4:], two_halo="max", miscentring="gamma", **settings)
    prior, width = np.array([0.25, 0.17, 1.02]), np.array([0.08, 0.04, 0.025])
    any_grid = clusters().grid(VALUES)

    def fit(i, a):
        whitening = np.linalg.inv(np.linalg.cholesky(des["profiles_covariance"][i, a, 4:, 4:]))
        own = replace(model, richness=np.array([24, 36, 51.5, 80])[a:])
        grid = replace(any_grid, z=mean_z[i, a : a + 1])
        factor = own.response(grid, H, distances) / des["boost"][i, a, 4:]

        def residuals(x):
            values = {"lensing_c": x[1], "miscentring_fraction": x[2], "miscentring_scale_h": x[3]}
            signal = one_halo(own, halos, 10 ** x[0], mean_z[i, a], values, distances)
            difference = signal * x[4] * factor - des["profiles"][i, a, 4:]
            return np.r_[whitening @ difference, (x[2:] - prior) / width]

        return least_squares(residuals, [14.4, 5, *prior], diff_step=1e-4).x[0]

    return np.array([[fit(i, a) for a in range(4)] for i in range(3)])


def test_des_y1_profiles_give_the_published_masses(halos, des_folder):
    masses = fit_des_y1_masses(des_folder, halos)
    published = np.loadtxt(des_folder / "M_mockup.dat")[:, 4].reshape(3, 4) - np.log10(H)
    print(f"\nlog10 M:\n{masses.round(3)}\nless the published:\n{(masses - published).round(3)}")
    np.testing.assert_allclose(masses, published, atol=0.03, rtol=0)


def test_des_y1_masses_have_the_published_dependence_on_omega_m(des_folder):
    """Within 0.1 in dlog10 M / dOmega_m, which is 0.01 dex at Omega_m = 0.2."""
    settings = {"assumed_cosmology": {"Omega_m": OMEGA, "h": H}, "sources": {"mean_z": 0.7}}
    masses, z = [], redshift_nodes(0.7)
    for omega in (0.25, 0.35):
        matter = {"ombh2": 0.022, "omch2": omega * H**2 - 0.022, "mnu": 0, "As": 1.97e-9}
        run = camb.set_params(H0=100 * H, **matter, redshifts=z[::-1], kmax=2, WantCls=False)
        k, _, power = camb.get_results(run).get_linear_matter_power_spectrum(
            hubble_units=False, k_hunit=False
        )
        background = FlatLambdaCDM(100 * H, omega)
        halos = tinker_halos(background, z, k, power)
        masses.append(fit_des_y1_masses(des_folder, halos, distances_of(background), **settings))
    difference = (masses[1] - masses[0]).ravel() / 0.1 - np.loadtxt(
        des_folder / "logMdOm_DESY1.dat"
    )
    print("largest difference from the published slopes:", np.abs(difference).max())
    assert np.abs(difference).max() < 0.1
