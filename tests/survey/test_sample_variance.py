"""The sample covariance against the exact sum over spherical Bessel functions."""

import numpy as np
import pytest
from cases import VALUES, cluster_model
from scipy.special import eval_legendre, spherical_jn

from cobaya_clusters.survey.sample_variance import background_modes, mode_response

# What docs/model.md states. The richness bins of a slice share one radial kernel, which sets it.
TOLERANCE = 0.015


def exact_covariance(cosmology, z, kernels, sky_fraction):
    """Cov of sum(kernel * delta) over a cap, from the correlation function of pairs of points."""
    k = np.geomspace(1e-5, 4, 20001)
    power = cosmology.power(k, 0.0)[0] * np.exp(-((k / 1.5) ** 2))
    r = np.concatenate([np.linspace(0, 200, 401), np.geomspace(201, 2e4, 500)])
    # Beyond 200 Mpc only long waves matter, and a stronger damping stops the short ones aliasing.
    damping = np.exp(-((k * np.maximum(r[:, None] - 200, 0) / 150) ** 4))
    weights = power * k**3 / (2 * np.pi**2) * np.log(k[1] / k[0])
    correlation = (spherical_jn(0, k * r[:, None]) * damping) @ weights

    # The density of angular separations within the cap, from the overlap of two caps.
    radius = np.arccos(1 - 2 * sky_fraction)
    widest = min(2 * radius, np.pi)
    bounds = widest * np.linspace(0, 1, 601) ** 3
    angle = (bounds[1:] + bounds[:-1]) / 2
    x, w = np.polynomial.legendre.leggauss(400)
    polar = radius * (x[:, None] + 1) / 2
    limit = (np.cos(radius) - np.cos(polar) * np.cos(angle)) / (np.sin(polar) * np.sin(angle))
    overlap = (w * np.sin(polar[:, 0])) @ np.arccos(np.clip(limit, -1, 1))
    pairs = -overlap * np.diff(np.cos(bounds))
    pairs /= pairs.sum()

    chi = cosmology.comoving_distance(z)
    along, across = (chi[:, None] - chi) ** 2, np.outer(chi, chi)
    matrix = sum(
        weight * np.interp(np.sqrt(along + across * chord**2), r, correlation)
        for chord, weight in zip(2 * np.sin(angle / 2), pairs, strict=True)
    )
    return kernels @ matrix @ kernels.T


def bessel_covariance(cosmology, z, kernels, ells, ell_weights):
    k = np.concatenate([np.arange(0.5, 100) * 2e-5, 2e-3 + np.arange(0.5, 1500) * 2e-4])
    dk = np.where(k < 2e-3, 2e-5, 2e-4)
    measure = 2 / np.pi * k**2 * dk * cosmology.power(k, 0.0)[0]
    phases = np.outer(cosmology.comoving_distance(z), k)
    transfers = [kernels @ spherical_jn(ell, phases) for ell in ells]
    return sum(w * (t * measure) @ t.T for w, t in zip(ell_weights, transfers, strict=True))


def response_kernels(halos, model, values, count):
    """Each bin's b G dN/dz on a plain grid, with no interpolation and no shared mode."""
    survey = model.survey
    bounds = np.linspace(*model.true_redshifts(values), count + 1)
    z, ln_mass = (bounds[1:] + bounds[:-1]) / 2, np.linspace(29, 37.5, 120)
    weight = halos.dndlnM(z, np.exp(ln_mass)) * halos.bias(z, np.exp(ln_mass))
    selected = model.selection.probability(values, survey.richness_edges, z, ln_mass)
    density = (selected * weight).sum(-1) * (ln_mass[1] - ln_mass[0]) * halos.cosmology.growth(z)
    edges = np.array(survey.z_edges)
    if model.photoz:
        windows = model.photoz.windows(values, edges, z, np.ones(1))
    else:
        windows = (edges[:-1, None] <= z) & (z < edges[1:, None])
    volume = survey.solid_angle(z) * halos.cosmology.volume_element(z) * np.diff(bounds)
    return z, (windows[:, None] * density * volume).reshape(-1, count)


def both_covariances(halos, z_edges, area, photoz, exact, count=360):
    model = cluster_model(z_edges, [20, 40, np.inf], area, selection="lognormal", photoz=photoz)
    values = {**VALUES, "photoz_mean": 0.0, "photoz_sigma": 0.01}
    sums = model.sums(halos, values)
    response = mode_response(sums, background_modes(sums))
    want = exact(halos.cosmology, *response_kernels(halos, model, values, count))
    return response @ response.T, want, np.diag(sums.counts.ravel())


def worst(got, want):
    scale = np.sqrt(want.diagonal())
    return np.max(abs(got - want) / np.outer(scale, scale))


@pytest.mark.parametrize(
    ("z_edges", "area", "photoz"),
    [
        ([0.2, 0.3, 0.4], 10, None),
        ([0.1, 0.25, 0.4], 1500, "gaussian"),
        ([0.3, 0.32, 0.34, 0.36], 5000, None),
        ([0.1, 0.7], 300, None),
    ],
)
def test_against_pairs_in_a_cap(planck_halos, z_edges, area, photoz):
    def exact(*arguments):
        return exact_covariance(*arguments, area / 41253)

    got, want, shot = both_covariances(planck_halos, z_edges, area, photoz, exact)
    assert worst(got + shot, want + shot) < TOLERANCE


@pytest.mark.parametrize("z_edges", [[0.0, 0.1, 0.2], [0.2, 0.35, 0.5]])
@pytest.mark.parametrize("area", [41253, 41253 / 2])
def test_against_bessel_functions_on_the_wide_sky(planck_halos, z_edges, area):
    ells = np.array([0, *range(1, 30, 2)]) if area < 41253 else np.array([0])
    window = (eval_legendre(ells - 1, 0.0) - eval_legendre(ells + 1, 0.0)) / (2 * ells + 1)
    weights = (2 * ells + 1) * np.where(ells, window, 1) ** 2 / (4 * np.pi)

    def exact(*arguments):
        return bessel_covariance(*arguments, ells, weights)

    got, want, shot = both_covariances(planck_halos, z_edges, area, None, exact, 120)
    assert worst(got + shot, want + shot) < TOLERANCE
