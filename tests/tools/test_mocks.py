"""Surveys drawn halo by halo against the integrals. No test may reject at a family-wise 1%."""

import camb
import numpy as np
import pytest
from cases import COUNTS, EXAMPLES, VALUES, reference_input
from cobaya.yaml import yaml_load_file
from scipy import stats

import cobaya_clusters
from cobaya_clusters.tools.inputs import cluster_likelihood, expect, prepare
from cobaya_clusters.tools.mocks.survey import SurveyDrawer
from cobaya_clusters.tools.prediction import Prediction

FAMILY_LEVEL = 0.01


def with_values(info, *prefixes, **values):
    info["params"] |= {name: value for name, value in VALUES.items() if name.startswith(prefixes)}
    info["params"] |= values
    return info


def draw_many(info, number, seed):
    expected, rng = expect(*prepare(info)), np.random.default_rng(seed)
    drawer = SurveyDrawer(expected)
    return Prediction.of(expected), [drawer.draw(rng) for _ in range(number)]


def z_scores(prediction, mocks):
    """Of each mean, of each element of the covariance, and of the mean chi2."""
    counts = np.reshape([mock.counts for mock in mocks], (-1, prediction.counts.size))
    residual = counts - prediction.counts.ravel() / (prediction.sky_cells or 1)
    rows, columns = np.triu_indices(prediction.counts.size)
    chi2 = np.vecdot(residual @ np.linalg.inv(prediction.covariance), residual)
    products = residual[:, rows] * residual[:, columns] - prediction.covariance[rows, columns]
    samples = np.column_stack([residual, products, chi2 - prediction.counts.size])
    return samples.mean(0) / stats.sem(samples)


def assert_agree(scores, families):
    assert np.abs(scores).max() < stats.norm.isf(FAMILY_LEVEL / families / len(scores) / 2)


SMALL = {"data": False, "z_edges": [0.15, 0.25, 0.33], "area_deg2": 400}
CASES = {
    "maxbcg": reference_input("maxbcg", **SMALL, richness_edges=[16, 20, 30, np.inf]),
    "maxbcg_blend": reference_input(
        "maxbcg_blend",
        **SMALL,
        richness_edges=[20, 30, np.inf],
        selection={"model": "maxbcg", "min_true_richness": 10},
    ),
    "impure_lognormal": with_values(
        reference_input(
            "lognormal_W1",
            **SMALL,
            richness_edges=[20, 30, np.inf],
            purity="aguena_lima18",
            completeness="aguena_lima18",
            photoz={"model": "gaussian", "pivot_richness": 20},
        ),
        *("purity_n", "purity_log", "completeness_", "photoz_rich"),
        photoz_mean=0.004,
        photoz_sigma=0.015,
    ),
    "proxy_cells": reference_input(
        "mass_proxy_blend",
        data=False,
        z_edges=[0.3, 0.6],
        richness_edges=[3, 5, np.inf],
        area_deg2=400,
        sky_cells=4,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_mocks_give_the_mean_and_covariance(name):
    prediction, mocks = draw_many(CASES[name], 250, 1)
    assert_agree(z_scores(prediction, mocks), 2 * len(CASES))

    def pooled(column):
        return np.concatenate([mock.catalog[column] for mock in mocks])

    shares = prediction.counts / prediction.counts.sum()
    scores = [
        (pooled("blended").mean() - np.vdot(shares, prediction.blended_fraction))
        / (stats.sem(pooled("blended")) or 1)
    ]
    if not pooled("false_detection").any():
        mass = pooled("true_mass")
        scores += [(mass.mean() - np.vdot(shares, prediction.mean_mass)) / stats.sem(mass)]
    assert_agree(scores, 2 * len(CASES))


@pytest.mark.slow
def test_thousands_of_maxbcg_mocks():
    prediction, mocks = draw_many(reference_input("maxbcg", data=False), 3000, 2)
    scores = z_scores(prediction, mocks)
    residual = np.array([mock.counts[0] for mock in mocks]) - prediction.counts
    chi2 = np.vecdot(residual @ np.linalg.inv(prediction.covariance), residual)
    print(f"largest of {len(scores)} scores {abs(scores).max():.2f}")
    print(f"mean chi2 {chi2.mean():.2f} +- {stats.sem(chi2):.2f}")
    assert_agree(scores, 1)


def test_files_are_read_back_and_not_overwritten(tmp_path):
    info = CASES["proxy_cells"]
    drawn = cobaya_clusters.mock(info, seed=4, output=tmp_path / "survey")
    assert drawn.counts.shape == (4, 1, 2)
    np.testing.assert_array_equal(cobaya_clusters.mock(info, seed=4).counts, drawn.counts)
    for option, file in zip(("catalog", "counts"), drawn.files, strict=True):
        likelihood = {COUNTS: {**info["likelihood"][COUNTS], option: str(file)}}
        model, point = prepare({**info, "likelihood": likelihood})
        np.testing.assert_array_equal(cluster_likelihood(model).data.counts, drawn.counts)
        assert np.isfinite(model.loglike(point)[0])
    with pytest.raises(cobaya_clusters.InputError, match="exists"):
        cobaya_clusters.mock(info, seed=5, output=tmp_path / "survey")


@pytest.mark.skipif(camb.__version__ != "2.1.0", reason="the mocks were drawn on CAMB 2.1.0")
@pytest.mark.parametrize(
    "name",
    [
        "maxbcg_mock",
        "maxbcg_planck",
        "maxbcg_planck_prior",
        "maxbcg_planck_wcdm",
        "maxbcg_projection",
        "sparse_survey",
    ],
)
def test_an_example_holds_a_draw_at_its_reference_point(name):
    path = EXAMPLES / f"{name}.yaml"
    stored = np.ravel(yaml_load_file(str(path))["likelihood"][COUNTS]["counts"])
    expected = cobaya_clusters.predict(path)
    residual = stored - expected.counts.ravel()
    chi2 = residual @ np.linalg.solve(expected.covariance, residual)
    assert 0.001 < stats.chi2(len(stored)).cdf(chi2) < 0.999
