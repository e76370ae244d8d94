"""w(theta) against pyccl, direct integration and finer grids."""

from dataclasses import replace
from functools import cache

import cobaya
import numpy as np
import pytest
from cases import VALUES, cluster_model
from scipy.interpolate import CubicSpline
from scipy.special import eval_legendre, legendre_p_all, ndtr, spherical_jn

from cobaya_clusters.halos.correlation import LN_SEPARATIONS, WAVENUMBERS, correlation
from cobaya_clusters.probes.clustering.galaxies import GalaxySample
from cobaya_clusters.probes.clustering.model import Correlations
from cobaya_clusters.probes.clustering.tracers import Tracers
from cobaya_clusters.survey.sample_variance import background_modes, mode_response

COSMOLOGY = {"H0": 67.36, "ombh2": 0.02237, "omch2": 0.12, "As": 2.1e-9, "ns": 0.9649, "mnu": 0}
Z = np.linspace(0, 1.2, 241)
GALAXIES = [
    GalaxySample(Z, np.exp(-0.5 * ((Z - 0.3) / 0.05) ** 2), magnification=1.0),
    GalaxySample(Z, np.exp(-0.5 * ((Z - 0.8) / 0.08) ** 2), magnification=2.5),
]


@cache
def halos_for(omk=0.0):
    extra = {"num_massive_neutrinos": 0, "halofit_version": "takahashi"}
    theory = {
        "camb": {"extra_args": extra, "path": "global"},
        "cobaya_clusters.HaloMassFunction": None,
    }
    params = COSMOLOGY | {"omk": omk}
    model = cobaya.get_model(
        {"theory": theory, "params": params, "likelihood": {"one": None}, "debug": 40}
    )
    model.add_requirements({"halo_mass_function": {"z": [4], "nonlinear": True}})
    model.loglike({})
    return model.provider.get_halo_mass_function()


def survey(z_edges, angles, values=(), *, omk=0.0, rsd=True, lensed=0.0, galaxies=(), **options):
    """The model of w, and the sums and values at which to call it."""
    settings = [options.pop(key, False) for key in ("nonlinear", "integral_constraint")]
    clusters = cluster_model(z_edges, [20, 45, 200], selection="lognormal", **options)
    halos, angles = halos_for(omk), np.asarray(angles, dtype=float)
    values = VALUES | {"photoz_mean": 0, "photoz_sigma": 0.01, **dict(values)}
    values |= {"galaxy_bias_1": 1.4, "galaxy_bias_2": 1.9, "cosmology": halos.cosmology}
    tracers = Tracers(clusters, rsd, np.full(len(z_edges) - 1, lensed), galaxies)
    model = Correlations(tracers, angles[:-1], angles[1:], *settings)
    return model, clusters.sums(halos, values), values


def clusters_at(z, halos, values, low, high):
    """dN/dz, in any normalisation, and the mean bias of a richness bin, by plain quadrature."""
    clean = cluster_model([0.2, 0.3], [low, high], selection="lognormal").clean
    ln_mass = np.linspace(np.log(5e12), np.log(1e16), 200)
    number = (
        halos.dndlnM(z, np.exp(ln_mass)) * clean.probability(values, (low, high), z, ln_mass)[0]
    )
    bias = (number * halos.bias(z, np.exp(ln_mass))).sum(1) / number.sum(1)
    return number.sum(1) * halos.cosmology.volume_element(z), bias


def annulus_points(inner, outer, count=6):
    """Angles in radians, and the weights that average them over the annulus."""
    x, weights = np.polynomial.legendre.leggauss(count)
    theta = np.radians((inner + (outer - inner) * (x + 1) / 2) / 60)
    return theta, weights * np.sin(theta) / (weights @ np.sin(theta))


@pytest.mark.parametrize("omk", [0.0, -0.15])
def test_sharp_bins_against_geodesics(omk):
    """Pairs at their exact separations, on a sphere for the closed universe."""
    angles = [10, 14, 150, 200]
    model, sums, values = survey([0.6, 0.7], angles, omk=omk, rsd=False)
    cosmology = sums.halos.cosmology
    xi = CubicSpline(LN_SEPARATIONS, correlation(cosmology.power(WAVENUMBERS, 0))[0])
    z = np.linspace(0.6, 0.7, 301)[:-1] + 0.1 / 600
    weights = []
    for edges in (20, 45), (45, 200):
        number, bias = clusters_at(z, sums.halos, values, *edges)
        weights.append(number * bias * cosmology.growth(z) / number.sum())
    radius = 2997.92458 / cosmology.h / np.sqrt(max(-omk, 1e-4))
    arc = cosmology.comoving_distance(z) / radius
    got = model.of_clusters(sums, values)[0]
    for i in 0, 2:
        want = 0
        for theta, share in zip(*annulus_points(*angles[i : i + 2]), strict=True):
            haversine = np.sin((arc[:, None] - arc) / 2) ** 2
            haversine += np.outer(np.sin(arc), np.sin(arc)) * np.sin(theta / 2) ** 2
            between = xi(np.log(2 * radius * np.arcsin(np.sqrt(haversine))))
            want += share * np.array(weights) @ between @ np.transpose(weights)
        np.testing.assert_allclose(got[..., i], want, rtol=1e-3)


def test_distortions_at_wide_angles_against_spherical_bessel_functions():
    angles = [600, 900, 2400, 3600]
    model, sums, values = survey([0.03, 0.06], angles, {"photoz_sigma": 0.005}, photoz="gaussian")
    cosmology, z = sums.halos.cosmology, np.linspace(0.005, 0.085, 100)
    number, bias = clusters_at(z, sums.halos, values, 20, 45)
    number *= np.diff(ndtr((np.array([[0.03], [0.06]]) - z) / (0.005 * (1 + z))), axis=0)[0]
    number *= cosmology.growth(z) / number.sum()
    rate = cosmology.omega_m(z) ** 0.55
    k = np.linspace(0, 0.8, 321)[1:]
    x, ell = np.outer(k, cosmology.comoving_distance(z)), np.arange(130)
    bessel = spherical_jn(np.arange(131)[:, None, None], x)
    second = (
        (ell * (ell - 1))[:, None, None] / x**2 * bessel[:-1] - bessel[:-1] + 2 / x * bessel[1:]
    )
    transfer = bessel[:-1] @ (number * bias) - second @ (number * rate)
    spectrum = transfer**2 @ (2 / np.pi * k**2 * k[0] * cosmology.power(k, 0)[0])
    got = model.of_clusters(sums, values)[0, 0, 0]
    for i in 0, 2:
        theta, shares = annulus_points(*angles[i : i + 2], 30)
        window = eval_legendre(ell[:, None], np.cos(theta)) @ shares
        terms = (2 * ell + 1) / (4 * np.pi) * spectrum * window * np.exp(-((ell / 100) ** 8))
        assert got[i] == pytest.approx(terms.sum(), rel=5e-3)


def test_integral_constraint_is_the_sample_variance_of_the_counts():
    plain, sums, values = survey([0.2, 0.35, 0.5], [20, 40, 80], rsd=False, photoz="gaussian")
    constrained = replace(plain, integral_constraint=True)
    offset = plain.of_clusters(sums, values) - constrained.of_clusters(sums, values)
    shares = sums.counts / sums.counts.sum(1, keepdims=True)
    response = mode_response(sums, background_modes(sums)).reshape(2, 2, -1).sum(1)
    variance = (response**2).sum(1) / sums.counts.sum(1) ** 2
    got = np.einsum("ia,ib,iabt->ti", shares, shares, offset)
    np.testing.assert_allclose(got, [variance] * 2, rtol=0.01)


@pytest.mark.parametrize(
    ("z_edges", "values", "options"),
    [
        ([0.2, 0.35, 0.5], {}, {}),
        ([0.0, 0.7, 1.5], {}, {}),
        ([0.3, 0.31, 0.32], {}, {"photoz": "gaussian"}),
        ([0.2, 0.35], {"photoz_sigma": 6e-4, "photoz_mean": 0.003}, {"photoz": "gaussian"}),
        ([0.0, 0.12, 0.25], {"photoz_sigma": 0.04, "photoz_mean": 1.02}, {"photoz": "ratio"}),
        ([0.2, 0.35], {}, {"photoz": {"model": "gaussian", "pivot_richness": 30}}),
        ([0.2, 0.35], {}, {"photoz": {"model": "table", "z": [0.2, 0.4], "sigma": [0.005, 0.02]}}),
        ([0.2, 0.35], {}, {"projection": "blend", "purity": "aguena_lima18"}),
    ],
)
def test_finer_grids_change_nothing(z_edges, values, options):
    results = []
    for accuracy in 1, 2:
        model, *point = survey(
            z_edges,
            [1, 2, 20, 40, 80],
            values,
            lensed=-2,
            nonlinear=True,
            accuracy=accuracy,
            **options,
        )
        results.append(model.of_clusters(*point))
    np.testing.assert_allclose(*results, rtol=5e-4)


def test_galaxies_with_the_distribution_of_clusters_correlate_as_they_do():
    """With a varying area, whose clusters are then a sample of galaxies with a kinked dN/dz."""
    model, sums, values = survey([0.2, 0.3], [10, 20, 100, 200], rsd=False)
    coverage = np.array([0.2, 0.24, 0.25, 0.3]), np.array([1, 1, 0.5, 0.2])
    clusters = model.tracers.clusters
    clusters = replace(clusters, survey=replace(clusters.survey, coverage=coverage))
    z = np.linspace(0.2, 0.3, 201)
    number, bias = clusters_at(z, sums.halos, values, 20, 45)
    number *= np.interp(z, *coverage)
    values["galaxy_bias_1"] = np.trapezoid(number * bias) / np.trapezoid(number)
    tracers = Tracers(clusters, False, np.zeros(1), [GalaxySample(z, number * bias)])
    model, sums = replace(model, tracers=tracers), clusters.sums(sums.halos, values)
    want = model.of_clusters(sums, values)[0, 0, 0]
    np.testing.assert_allclose(model.with_galaxies(sums, values)[0, 0, 0], want, rtol=5e-4)
    np.testing.assert_allclose(model.of_galaxies(sums, values)[0, 0], want, rtol=5e-4)


def from_spectrum(ell, spectrum, angles):
    """The Legendre sum over annuli. Below `ell` the spectrum is taken as constant."""
    every = np.arange(ell[-1] + 1)
    known = np.maximum(every, ell[0])
    terms = CubicSpline(np.log(ell), spectrum * ell)(np.log(known)) / known / (4 * np.pi)
    terms *= np.exp(-((1.6 * every / ell[-1]) ** 4))
    cosines = np.cos(np.radians(np.asarray(angles) / 60))
    legendre = legendre_p_all(every[-1] + 1, cosines)[0]
    integrals = legendre[every + 1] - legendre[np.maximum(every - 1, 0)]
    return np.diff(terms @ integrals) / np.diff(cosines)


@pytest.mark.parametrize("nonlinear", [pytest.param(False, marks=pytest.mark.slow), True])
def test_distortions_and_magnification_against_pyccl(nonlinear):
    ccl = pytest.importorskip("pyccl")
    angles, h = np.geomspace(5, 250, 7), COSMOLOGY["H0"] / 100
    model, sums, values = survey(
        [0.2, 0.35], angles, photoz="gaussian", lensed=-2, galaxies=GALAXIES, nonlinear=nonlinear
    )
    cosmology = ccl.Cosmology(
        Omega_c=COSMOLOGY["omch2"] / h**2,
        Omega_b=COSMOLOGY["ombh2"] / h**2,
        h=h,
        A_s=COSMOLOGY["As"],
        n_s=COSMOLOGY["ns"],
        matter_power_spectrum="halofit" if nonlinear else "linear",
    )

    def tracer(z, number, bias, lensed):
        flat = np.ones_like(z)
        return ccl.NumberCountsTracer(
            cosmology,
            has_rsd=True,
            dndz=(z, number),
            bias=(z, bias * flat),
            mag_bias=(z, (lensed + 2) / 5 * flat),
            n_samples=1024,
        )

    z = np.linspace(0.1, 0.45, 700)
    number, bias = clusters_at(z, sums.halos, values, 20, 45)
    number *= np.diff(ndtr((np.array([[0.2], [0.35]]) - z) / (0.01 * (1 + z))), axis=0)[0]
    clusters, z = tracer(z, number, bias, -2), np.linspace(0, 1.2, 1201)
    near, far = (
        tracer(z, np.interp(z, Z, each.n), values[f"galaxy_bias_{i}"], each.magnification)
        for i, each in enumerate(GALAXIES, 1)
    )
    crossed, galaxies = model.with_galaxies(sums, values), model.of_galaxies(sums, values)
    # With magnification, pyccl's dipole is many times CAMB's.
    ell = np.unique(np.geomspace(2, 6e4, 250).astype(int))
    for got, one, other in (
        (model.of_clusters(sums, values)[0, 0, 0], clusters, clusters),
        (crossed[0, 0, 0], clusters, near),
        (crossed[0, 0, 1], clusters, far),
        (galaxies[0, 0], near, near),
        (galaxies[1, 1], far, far),
    ):
        spectrum = ccl.angular_cl(
            cosmology, one, other, ell, l_limber=1000, fkem_Nchi=2000, fkem_chi_min=1.0
        )
        want = from_spectrum(ell, spectrum, angles)
        # The far sample's w nearly vanishes in the last annulus; 3e-6 is twice its monopole.
        np.testing.assert_allclose(got, want, rtol=1e-3 if other is clusters else 3e-3, atol=3e-6)
