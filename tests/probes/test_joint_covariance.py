"""The covariance of counts, lensing and clustering together."""

from dataclasses import replace

import cobaya
import numpy as np
import pyccl as ccl
import pytest
from cases import HALOS
from data_cases import RICHNESS
from scipy import fft

from cobaya_clusters.analysis import Analysis
from cobaya_clusters.halos.mass_functions import Tinker08
from cobaya_clusters.probes.clustering.covariance import _NODES
from cobaya_clusters.probes.environment import MATTER_RESPONSE, background_density, cluster_response

H, FULL_SKY = 0.7, 41253.0
COSMOLOGY = {"H0": 100 * H, "ombh2": 0.0224, "omch2": 0.12, "As": 2.1e-9, "ns": 0.96, "mnu": 0}
ANGLES = np.array([30, 50, 90, 150.0])
VALUES = RICHNESS | {"galaxy_bias_1": 1.5, "galaxy_bias_2": 2.0}
VALUES |= {"selection_bias_b1": 1.5, "selection_bias_b2": 0.5, "selection_bias_radius_h": 30}
VALUES |= {"photoz_mean": 0, "photoz_sigma": 0.03}


@pytest.fixture(scope="module")
def halos():
    extra = {"num_massive_neutrinos": 0, "halofit_version": "takahashi"}
    theory = {"camb": {"extra_args": extra, "path": "global"}, HALOS: None}
    info = {"theory": theory, "params": COSMOLOGY, "likelihood": {"one": None}, "debug": 40}
    model = cobaya.get_model(info)
    model.add_requirements(
        {"halo_mass_function": {"z": [2.5], "distances_to": 5, "nonlinear": True}}
    )
    model.loglike({})
    return model.provider.get_halo_mass_function()


@pytest.fixture(scope="module")
def cosmo():
    densities = {"Omega_c": 0.12 / H**2, "Omega_b": 0.0224 / H**2}
    return ccl.Cosmology(**densities, h=H, A_s=COSMOLOGY["As"], n_s=COSMOLOGY["ns"])


@pytest.fixture(scope="module")
def survey(halos):
    """Two richness bins on the whole sky, which has no edge, with one dense plane of sources."""
    radii = np.radians(ANGLES / 60) * halos.cosmology.comoving_distance(0.405)
    lensing = {"units": "comoving", "assumed_cosmology": None, "quantity": "reduced_shear"}
    lensing |= {"radius_edges": radii, "sources": {"z": 0.7, "density_arcmin2": 30}}
    options = {"area_deg2": FULL_SKY, "z_edges": [0.33, 0.47], "richness_edges": [10, 20, 200]}
    options |= {"selection": "lognormal", "lensing": lensing | {"weighting": "clusters"}}
    return Analysis(options | {"clustering": {"angle_edges": ANGLES, "rsd": False}}).predict(
        halos, VALUES
    )


def limber_spectra(cosmo, survey, ell):
    """pyccl's spectra of the two richness bins and the convergence, (multipoles, 3, 3)."""
    sums, z = survey.sums, survey.sums.grid.z
    number = sums.density[0] * sums.kernel / sums.grid.weights
    bias = sums.density[1] / sums.density[0] / survey.halos.cosmology.growth(z)
    tracers = [
        ccl.NumberCountsTracer(cosmo, has_rsd=False, dndz=(z, n), bias=(z, b))
        for n, b in zip(number, bias, strict=True)
    ]
    tracers.append(ccl.CMBLensingTracer(cosmo, z_source=0.7))
    return np.array([[cosmo.angular_cl(a, b, ell) for a in tracers] for b in tracers]).T


def test_spectra_match_pyccl(cosmo, survey):
    ours = survey.analysis.probes["clustering"].structure(survey.sums, survey.values).fields.signal
    inside = (_NODES > 150) & (_NODES < 3000)
    want = limber_spectra(cosmo, survey, _NODES[inside]).T
    np.testing.assert_allclose(ours[:2, :, inside], want[:2], rtol=0.04)


def simulate(spectra, densities, shape_noise, size, pixel, count, rng):
    """The stacked shear and w(theta) of Poisson points on log-normal fields in a periodic patch."""
    along, across = (
        2 * np.pi * fft.fftfreq(size, pixel)[:, None],
        2 * np.pi * fft.rfftfreq(size, pixel),
    )
    power = spectra(np.hypot(along, across)) / pixel**2
    correlation = fft.irfft2(power, axes=(0, 1))
    correlation[..., :2, :2] = np.log1p(correlation[..., :2, :2])
    variances, axes = np.linalg.eigh(fft.rfft2(correlation, axes=(0, 1)).real)
    root = axes * np.sqrt(np.maximum(variances, 0))[..., None, :]
    offset = np.diag(fft.irfft2(root @ root.mT, axes=(0, 1))[0, 0])[:2, None, None] / 2

    x = fft.fftfreq(size, 1 / size) * pixel
    position = x[:, None] + 1j * x
    rings = np.digitize(np.degrees(abs(position)) * 60, ANGLES) == np.arange(1, 4)[:, None, None]
    rings = rings / rings.sum((1, 2), keepdims=True)
    spin = fft.fft2(rings * np.exp(-2j * np.angle(position)))[..., : len(across)]
    tangential = -(spin * np.exp(2j * np.arctan2(across, along))).real
    # Half of the plane of a real transform stands for the other half too.
    twice = np.r_[1, np.full(len(across) - 2, 2), 1] / size**4
    filters = [(each * twice).reshape(3, -1).T for each in (tangential, fft.rfft2(rings).real)]
    results = []
    for _ in range(count):
        white = fft.rfft2(rng.standard_normal((4, size, size)))
        modes = np.einsum("xyab,bxy->axy", root, white[:3])
        number = rng.poisson(np.exp(fft.irfft2(modes[:2]) - offset) * densities * pixel**2)
        density = fft.rfft2(number / number.mean((1, 2), keepdims=True) - 1)
        shear = (density * (modes[2] + white[3] * shape_noise / pixel).conj()).real
        pairs = (density[[0, 0, 1]] * density[[0, 1, 1]].conj()).real
        results.append(np.r_[shear.reshape(2, -1) @ filters[0], pairs.reshape(3, -1) @ filters[1]])
    return np.reshape(results, (count, -1))


@pytest.mark.parametrize("count", [400, pytest.param(4000, marks=pytest.mark.slow)])
def test_errors_and_cross_terms_match_simulated_maps(cosmo, survey, count):
    size, pixel, ell = 192, np.radians(7.5 / 60), np.geomspace(5, 2500, 60)
    table = limber_spectra(cosmo, survey, ell).reshape(len(ell), -1).T

    def spectra(multipole):
        rows = [np.interp(multipole, ell, row, left=0) for row in table]
        return np.stack(rows, axis=-1).reshape(*multipole.shape, 3, 3)

    densities = survey.sums.counts.reshape(2, 1, 1) / (4 * np.pi)
    shape_noise = 0.27 / np.sqrt(30) * np.radians(1 / 60)
    drawn = simulate(spectra, densities, shape_noise, size, pixel, count, np.random.default_rng(3))
    model = survey.errors.marginal.covariance * 4 * np.pi / (size * pixel) ** 2
    sigma, noise = np.sqrt(model.diagonal()), 3 / np.sqrt(count)
    correlation = model / np.outer(sigma, sigma)
    np.testing.assert_allclose(drawn.std(0), sigma, rtol=0.05 + noise / 2**0.5)
    np.testing.assert_allclose(np.corrcoef(drawn.T), correlation, atol=0.03 + noise)
    # The block between lensing and clustering, by its slope against the simulated one.
    cross, simulated = correlation[:6, 6:].ravel(), np.corrcoef(drawn.T)[:6, 6:].ravel()
    assert cross.max() > 0.3
    assert cross @ simulated / (cross @ cross) == pytest.approx(1, abs=0.05 + 2 * noise)


def test_the_response_of_lensing_is_that_of_a_denser_universe(survey):
    """In the one-halo term: a background mode multiplies the abundance by 1 + b delta."""

    class Denser(Tinker08):
        def multiplicity(self, peaks):
            return super().multiplicity(peaks) * (1 + 1e-4 * halos.fits.bias.bias(peaks))

    halos, lensing = survey.halos, survey.analysis.probes["lensing"]
    denser = replace(halos, fits=replace(halos.fits, mass_function=Denser()))
    change = (
        survey.analysis.predict(denser, VALUES).grids["lensing"] - survey.grids["lensing"]
    ) / 1e-4
    alone = lensing._profiles(
        [replace(lensing.models[0], two_halo=None)], survey.sums, survey.values
    )
    change += (survey.grids["lensing"] - alone) * (
        MATTER_RESPONSE + cluster_response(survey.sums.mean_bias())
    )[..., None]
    want = change[..., None] * background_density(survey.sums)[:, :, None]
    np.testing.assert_allclose(
        lensing.response(survey.sums, survey.values), want.reshape(6, -1), rtol=5e-3
    )


@pytest.mark.parametrize(("density", "area"), [(1, 30), (1e4, 18000)])
def test_everything_together_is_positive_definite(halos, density, area):
    galaxies = [
        {"z": [0.05, 0.3, 0.7], "n": [0, 1, 0], "density_arcmin2": density / 100},
        {
            "z": [0.3, 0.6, 1.0],
            "n": [0, 1, 0],
            "density_arcmin2": density / 100,
            "magnification": 2,
        },
    ]
    lensing = {"units": "comoving_h", "assumed_cosmology": {"Omega_m": 0.3}}
    lensing |= {"radius_edges": np.geomspace(0.5, 100, 9)}
    lensing["sources"] = [{"mean_z": z, "density_arcmin2": density} for z in (0.5, 0.7)]
    options = {"area_deg2": area, "z_edges": [0.2, 0.3, 0.45], "richness_edges": [5, 20, 200]}
    options |= {"selection": "lognormal", "photoz": "gaussian", "selection_bias": "des_y3"}
    clustering = {"angle_edges": np.geomspace(2.5, 250, 9), "galaxies": galaxies}
    analysis = Analysis(options | {"lensing": lensing, "clustering": clustering})
    covariance = analysis.predict(halos, VALUES).moments().covariance
    sigma = np.sqrt(covariance.diagonal())
    assert np.linalg.eigvalsh(covariance / np.outer(sigma, sigma))[0] > 0
    rows = [np.arange(4), *(4 + analysis.rows[name] for name in ("lensing", "clustering"))]
    assert all(covariance[np.ix_(one, other)].any() for one in rows for other in rows)
