"""`Analysis` without Cobaya: one likelihood across probes, with the terms between them."""

import numpy as np
import pytest
from cases import reference_input
from data_cases import RICHNESS, SURVEY, analysis, stored_model
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from cobaya_clusters import Analysis, InputError, UnphysicalError, fisher, mock, predict
from cobaya_clusters.analysis import OPTIONS
from cobaya_clusters.components.cluster_counts import ClusterCounts
from cobaya_clusters.components.evaluation import evaluate
from cobaya_clusters.data.sacc_files import write_sacc
from cobaya_clusters.statistics.gaussian import Gaussian
from cobaya_clusters.tools.inputs import prepare

VALUES = RICHNESS | {"sigma_15": 1000.0}
MASSES = {"units": "Msun"}
LENSING = {"units": "physical", "assumed_cosmology": "none", "radius_edges": [0.3, 1, 3]}
LINKED = {"a": "own_probes.Breathing", "b": {"model": "own_probes.Dispersion", "slope": 0.5}}


@pytest.fixture(scope="module")
def joint(planck_halos):
    """Counts, masses and profiles, drawn from a covariance that correlates them all."""
    rng = np.random.default_rng(0)
    expected = analysis(mean_masses=MASSES, lensing=LENSING).predict(planck_halos, VALUES)
    sigma = np.r_[1.5 * np.sqrt(expected.vector[:6]), np.full(6, 0.03), np.full(12, 4.0)]
    matrix = np.corrcoef(rng.normal(size=(24, 60))) * np.outer(sigma, sigma)
    data = rng.multivariate_normal(expected.vector, matrix)
    return expected.vector, matrix, data


def given_inline(data, matrix, **options):
    return analysis(
        counts=data[:6].reshape(2, 3),
        mean_masses=MASSES | {"data": data[6:12].reshape(2, 3)},
        lensing=LENSING | {"data": data[12:].reshape(2, 3, 2)},
        covariance=matrix,
        **options,
    )


@pytest.mark.parametrize("cuts", [None, {"richness": [30, 45]}])
def test_one_covariance_across_all_probes(planck_halos, joint, cuts):
    mean, matrix, data = joint
    read = given_inline(data, matrix, exclude=cuts)
    used = np.concatenate([each.layout.used.ravel() for each in read.binned.values()])
    assert used.sum() == (16 if cuts else 24)
    matrix = matrix[np.ix_(used, used)]
    want = stats.multivariate_normal(mean[used], matrix).logpdf(data[used])
    assert read.logp(read.data, planck_halos, VALUES) == pytest.approx(want, abs=1e-8)
    moments = read.predict(planck_halos, VALUES).moments()
    np.testing.assert_allclose(moments.covariance, matrix, atol=1e-10)
    residual = (data - mean)[used]
    total = moments.chi2(read.points(read.data))["total"]
    assert total == pytest.approx(residual @ np.linalg.solve(matrix, residual))


def test_cross_terms_from_sacc_go_with_any_statistic(planck_halos, joint, tmp_path):
    pytest.importorskip("sacc")
    mean, matrix, data = joint
    kinds = "cluster_counts", "cluster_log_mean_mass", "cluster_delta_sigma"
    grids = data[:6].reshape(2, 3), data[6:12].reshape(2, 3), data[12:].reshape(2, 3, 2)
    edges, radii = (SURVEY["z_edges"], SURVEY["richness_edges"]), [[0.3, 1], [1, 3], [0.7, 2]]
    values = dict(zip(kinds, grids, strict=True))
    file = write_sacc(tmp_path / "s.fits", 1500, *edges, values, matrix, radii=np.array(radii))

    def logp(**options):
        read = analysis(sacc=file, **options)
        return read.logp(read.data, planck_halos, VALUES)

    probes = {"mean_masses": MASSES | {"data": "sacc"}, "lensing": LENSING | {"data": "sacc"}}
    whole = stats.multivariate_normal(mean, matrix).logpdf(data)
    assert logp(covariance="sacc", **probes) == pytest.approx(whole)
    given_counts = whole - stats.multivariate_normal(mean[:6], matrix[:6, :6]).logpdf(data[:6])
    assert logp(**probes) - logp() == pytest.approx(given_counts)


def test_errors_given_twice_are_refused(joint):
    with pytest.raises(InputError, match="`mean_masses` are given twice"):
        analysis(mean_masses=MASSES | {"errors": 0.1}, covariance=joint[1][:12, :12])


def test_draws_and_mocks_have_the_modelled_cross_terms(planck_halos):
    read, rng = analysis(probes=LINKED), np.random.default_rng(1)
    expected = read.predict(planck_halos, VALUES)
    matrix = expected.moments().covariance
    a, b, point = *read.probes.values(), (expected.sums, expected.values)
    modes = np.vstack([read.counts.response(*point), a.response(*point), np.zeros((6, 2))])
    noise = np.diag(np.r_[expected.vector[:6], a.noise(*point).ravel(), b.noise(*point).ravel()])
    noise[6:12, 12:] = noise[12:, 6:12] = a.cross(b, *point)
    np.testing.assert_allclose(matrix, noise + modes @ modes.T, rtol=1e-10, atol=1e-10)

    draws = np.array([read.vector(read.draw(expected, rng)) for _ in range(2000)])
    sigma = np.sqrt(matrix.diagonal())
    assert (matrix / np.outer(sigma, sigma))[0, 6] > 0.5
    assert np.abs((np.cov(draws.T) - matrix) / np.outer(sigma, sigma)).max() < 0.11


def test_a_mock_of_correlated_probes_reads_back_as_the_same_likelihood(planck_halos, tmp_path):
    pytest.importorskip("sacc")
    model = stored_model(planck_halos, VALUES, probes=LINKED, statistic="gaussian")
    drawn, expected = mock(model, output=tmp_path / "m", sacc=True), predict(model)
    data = expected.expectation.analysis.vector(drawn.data)
    want = stats.multivariate_normal(expected.expectation.vector, expected.joint_covariance)
    files = {"counts": tmp_path / "m_counts.csv", "covariance": tmp_path / "m_covariance.npy"}
    for options, source in [
        (files, lambda name: tmp_path / f"m_{name}.csv"),
        ({"sacc": tmp_path / "m_sacc.fits", "covariance": "sacc"}, lambda name: "sacc"),
    ]:
        a, b = {"model": LINKED["a"], "data": source("a")}, LINKED["b"] | {"data": source("b")}
        read = analysis(probes={"a": a, "b": b}, **options)
        assert read.logp(read.data, planck_halos, VALUES) == pytest.approx(want.logpdf(data))


def test_a_new_mock_keeps_the_covariance_that_its_input_reads(planck_halos, tmp_path):
    model = stored_model(planck_halos, mean_masses=MASSES | {"errors": 0.04})
    matrix = mock(model, output=tmp_path / "m", joint_covariance=True).files[-1]
    again = stored_model(planck_halos, mean_masses=MASSES, covariance=str(matrix))
    mock(again, seed=2, output=tmp_path / "m", force=True)
    assert matrix.is_file()


def test_the_mean_of_a_function_of_redshift(planck_halos):
    sums = analysis(z_edges=[0.3, 0.302]).predict(planck_halos, VALUES).sums
    assert sums.mean(sums.z[:, None]) == pytest.approx(0.301, abs=1e-5)
    with pytest.raises(InputError, match="takes the shape"):
        sums.mean(sums.z)


def test_a_forecast_uses_the_cross_terms(planck_halos):
    free = {"sigma_15": {"prior": {"min": 0, "max": 2000}}}
    model = stored_model(planck_halos, free, probes=LINKED)
    expected = predict(model)
    slope = np.r_[np.zeros(6), expected.expectation.vector[6:] / 1000]
    want = (slope @ np.linalg.solve(expected.joint_covariance, slope)) ** -0.5
    assert fisher(model, progress=False).sigma["sigma_15"] == pytest.approx(want, rel=5e-3)


def test_noiseless_data_have_no_chi2(planck_halos, tmp_path):
    model = stored_model(planck_halos, mean_masses=MASSES | {"errors": 0.04})
    counts, masses = mock(model, output=tmp_path / "m", noiseless=True).files
    read = analysis(counts=counts, mean_masses=MASSES | {"data": masses})
    chi2 = read.predict(planck_halos, VALUES).moments().chi2(read.points(read.data))
    assert chi2["total"] < 1e-15


def test_a_probe_can_ask_for_cosmological_parameters():
    info = reference_input("lognormal_W1", probes={"state": "own_probes.Equation"})
    info["params"]["w"] = {"prior": {"min": -2, "max": 0}}
    assert predict(info, {"w": -0.8}).observables["state"] == pytest.approx(-0.8)


def test_a_rejected_point_gives_no_earlier_point_s_prediction():
    info = reference_input("lognormal_W1")
    info["params"] |= {"omch2": {"prior": {"min": -1, "max": 1}}, "N_total": None}
    model, _ = prepare(info, {"omch2": 0.12})
    found = evaluate(model, {"omch2": 0.12}, data=True)
    loglikes, derived = model.loglikes({"omch2": 0.12}, as_dict=True)
    assert (found.loglikes, found.derived) == (pytest.approx(loglikes), pytest.approx(derived))
    with pytest.raises(UnphysicalError):
        evaluate(model, {"omch2": -0.01})


def test_the_yaml_lists_every_option_with_its_default():
    defaults = ClusterCounts.get_defaults()
    listed = {name: None if defaults[name] == "none" else defaults[name] for name in OPTIONS}
    assert listed == OPTIONS
    with pytest.raises(InputError, match="Did you mean 'lensing'"):
        Analysis(SURVEY | {"lensin": {}})


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 3), st.integers(0, 99))
def test_any_gaussian_is_its_whole_matrix(sizes, modes, seed):
    rng, size = np.random.default_rng(seed), sum(sizes)
    places = map(np.sort, np.split(rng.permutation(size), np.cumsum(sizes)[:-1]))
    response, pieces = rng.normal(size=(size, modes)), []
    matrix = response @ response.T
    for rows in places:
        root = rng.normal(size=(len(rows), 9))
        block = root @ root.T if rng.random() < 0.6 else 0.1 + rng.random(len(rows))
        matrix[np.ix_(rows, rows)] += block if block.ndim == 2 else np.diag(block)
        pieces.append((rows, rows, block))
    gaussian, residual = Gaussian.of_pieces(pieces, response), rng.normal(size=(2, size))
    np.testing.assert_allclose(gaussian.covariance, matrix, atol=1e-12)
    np.testing.assert_allclose(matrix @ gaussian.solve(residual.T), residual.T, atol=1e-9)
    want = stats.multivariate_normal(cov=matrix).logpdf(residual).sum()
    assert gaussian.logp(residual) == pytest.approx(want)
    np.testing.assert_allclose(
        gaussian.marginal(np.arange(0, size, 2)).variances, matrix.diagonal()[::2]
    )
