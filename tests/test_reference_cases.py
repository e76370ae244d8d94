"""Complete inputs whose results were computed by an independent code."""

import numpy as np
import pytest
from cases import COUNTS, reference_case

import cobaya_clusters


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
