"""Complete inputs whose results were computed by an independent code."""

import camb
import cobaya
import numpy as np
import pytest
from cases import COUNTS, reference_case, reference_input
from scipy.special import ndtr

import cobaya_clusters
from cobaya_clusters.components.evaluation import evaluate


@pytest.mark.parametrize(
    "name",
    [
        "lognormal_W1",
        "lognormal_W2",
        "mass_proxy_blend",
        "maxbcg",
        "maxbcg_blend",
        "maxbcg_rozo07_covariance",
    ],
)
def test_reference_case(name):
    case = reference_case(name)
    prediction = cobaya_clusters.predict(case["info"])
    for quantity, expected in case["expected"].items():
        value = np.array(expected["value"])
        diagonal = np.sqrt(value.diagonal())
        scale = np.outer(diagonal, diagonal) if quantity == "covariance" else value
        assert np.max(abs(getattr(prediction, quantity) - value) / scale) < expected["rtol"]


def test_the_rarest_clusters_against_plain_quadrature_of_the_same_camb():
    info = reference_case("lognormal_W2")["info"]
    bins, values = info["likelihood"][COUNTS], info["params"]
    x, weights = np.polynomial.legendre.leggauss(5)
    half = np.diff(bins["z_edges"])[:, None] / 2
    z = (np.array(bins["z_edges"][:-1])[:, None] + half * (1 + x)).reshape(-1, 1)
    cosmology = {name: value for name, value in values.items() if "richness" not in name}
    settings = camb.set_params(**cosmology, num_massive_neutrinos=0, WantCls=False)
    settings.set_matter_power(np.linspace(1.2, 0, 25), kmax=20, k_per_logint=30, silent=True)
    results = camb.get_results(settings)
    spectrum = results.get_matter_power_interpolator(False, hubble_units=False, k_hunit=False)

    k, step = np.geomspace(1e-4, 20, 6001), np.log(2e5) / 6000
    mass, density = np.geomspace(5e12, 2e16, 201), 2.77536627e11 * (0.02237 + 0.12)
    x = k[:, None] * np.cbrt(3 * mass / (4 * np.pi * density))
    window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    power = spectrum.P(z[:, 0], k) * k**3 * step / (2 * np.pi**2)
    variance = power @ window**2
    slope = power @ (window * (window - np.sin(x) / x)) / variance
    b = 2.57 * (1 + z) ** -(10 ** -((0.75 / np.log10(200 / 75)) ** 1.2))
    tinker = 0.186 * (1 + z) ** -0.14 * (1 + (variance / b**2) ** (-0.735 * (1 + z) ** -0.06))
    halos = tinker * np.exp(-1.19 / variance) * slope * density / mass * np.log(4000) / 200

    mean = 3.45 + 0.75 * np.log(mass / 3e14) + 0.2 * np.log((1 + z) / 1.35)
    chance = np.diff(ndtr((np.log(bins["richness_edges"])[:, None, None] - mean) / 0.25), axis=0)
    volume = results.comoving_radial_distance(z[:, 0]) ** 2 / results.h_of_z(z[:, 0])
    per_z = ((chance * halos).sum(-1) * volume).reshape(10, 11, 5) * half * weights
    want = per_z.sum(-1).T * bins["area_deg2"] * np.radians(1) ** 2
    np.testing.assert_allclose(cobaya_clusters.predict(info).counts, want, rtol=2e-4)


def test_blended_fraction_and_cell_variance_of_erickson():
    case = reference_case("mass_proxy_blend")
    case["info"]["likelihood"][COUNTS]["sky_cells"] = 500
    prediction = cobaya_clusters.predict(case["info"])
    counts, notes = prediction.counts, case["notes"]
    np.testing.assert_allclose(counts, case["expected"]["counts"]["value"], rtol=1e-3)

    fraction = (prediction.blended_fraction * counts).sum(1) / counts.sum(1)
    np.testing.assert_allclose(fraction, notes["f_blend_per_z_bin"], rtol=1e-3)

    response = prediction.bias * counts / 500
    sample = np.einsum(
        "i,ij,ia,jb->iajb",
        notes["sigma2_of_one_10deg2_cell_per_z_bin"],
        np.eye(11),
        response,
        response,
    )
    got = prediction.covariance - np.diag(counts.ravel() / 500)
    np.testing.assert_allclose(got, sample.reshape(110, 110), rtol=0.01, atol=1e-12)


@pytest.mark.parametrize("name", ["lognormal_W2", "maxbcg_blend"])
def test_a_trained_fastcamb_off_the_centre_of_its_prior(name):
    case, fast = reference_case(name), "cobaya_clusters.FastCAMB"
    info = reference_input(name)
    info["theory"][fast] = {**info["theory"].pop("camb"), "workers": 1}
    point = {key: info["params"][key] for key in ("H0", "omch2", "As")}
    info["params"] |= {key: {"prior": [0.9 * value, 1.25 * value]} for key, value in point.items()}
    with cobaya.get_model(info) as model:
        model.theory[fast].train()
        model.loglike(point)
        assert model.theory[fast].served == 1
        counts = evaluate(model, point).expectations[COUNTS].sums.counts
    np.testing.assert_allclose(counts, case["expected"]["counts"]["value"], rtol=3e-3)
