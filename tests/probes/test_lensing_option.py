"""The option `lensing` of ClusterCounts, as users meet it."""

import copy

import cobaya
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from cases import COUNTS, EXAMPLES, HALOS, cluster_model
from scipy.linalg import block_diag
from scipy.stats import chi2, kstest, multivariate_normal

import cobaya_clusters
from cobaya_clusters.components.counts_data import CountsData
from cobaya_clusters.components.lensing import Lensing
from cobaya_clusters.data.lensing_tables import write_profiles
from cobaya_clusters.data.sacc_files import read_sacc, write_sacc
from cobaya_clusters.errors import InputError
from cobaya_clusters.probes.lensing.settings import LensingSettings
from cobaya_clusters.tools.inputs import cluster_likelihood, load_input, move_to, prepare
from cobaya_clusters.tools.mocks.survey import SurveyDrawer

EDGES = [0.2, 0.4, 0.6], [20, 40, np.inf]
RADIUS_EDGES = np.array([0.1, 0.3, 1, 3, 10])
SHAPE = (2, 2, 4)
SIGNAL = np.arange(16.0).reshape(SHAPE) + 10.25
COVARIANCE = np.diag(np.arange(1.0, 17)) + 0.3
PLAIN = {"units": "physical", "assumed_cosmology": "none", "radius_edges": RADIUS_EDGES.tolist()}
SURVEY = {
    **PLAIN,
    "assumed_cosmology": {"Omega_m": 0.3, "h": 0.7},
    "sources": {"mean_z": 0.8, "density_arcmin2": 8},
    "min_radius": 0.3,
    "concentration": "free",
    "miscentring": "gamma",
    "calibration": True,
    "boost": np.full(SHAPE, 1.05).tolist(),
}
TRUTH = {"H0": 70.0, "richness_A": 3.3, "lensing_c": 5.0, "miscentring_fraction": 0.25}


def survey_input(lensing=SURVEY, **options):
    free = {name: {"prior": {"min": -x, "max": 3 * x}, "ref": x} for name, x in TRUTH.items()}
    cosmology = {"ombh2": 0.0224, "omch2": 0.12, "mnu": 0, "ns": 0.96, "As": 2.1e-9}
    fixed = {"richness_B": 0.75, "richness_C": 0, "richness_sigma": 0.25}
    fixed |= {"miscentring_scale_h": 0.17, "lensing_calibration": 1.0}
    likelihood = {"area_deg2": 400, "z_edges": EDGES[0], "richness_edges": EDGES[1]}
    likelihood |= {"selection": "lognormal", "lensing": copy.deepcopy(lensing), **options}
    return {
        "theory": {"camb": {"extra_args": {"num_massive_neutrinos": 0}}, HALOS: None},
        "likelihood": {COUNTS: likelihood},
        "params": cosmology | fixed | free,
        "debug": 30,
    }


@pytest.fixture(scope="module")
def model():
    return prepare(survey_input())[0]


def observable(sacc=None, used=None, **settings):
    clusters = cluster_model(*EDGES, selection="lognormal")
    counts = CountsData(clusters.survey, sacc=sacc, used=used)
    return Lensing(LensingSettings.of(PLAIN | settings), clusters, counts)


def table(path, values=SIGNAL, **others):
    return str(write_profiles(path, *EDGES, RADIUS_EDGES[:-1], RADIUS_EDGES[1:], values, **others))


def test_each_choice_declares_its_parameters_and_no_others():
    assert not LensingSettings.of(PLAIN).parameters
    chosen = PLAIN | {"concentration": {"model": "duffy08", "nuisance": True}, "calibration": True}
    assert set(LensingSettings.of(chosen).parameters) == {"lensing_c_ratio", "lensing_calibration"}


def test_lensing_parameters_are_fast(model):
    like = cluster_likelihood(model)
    assert model.sampled_dependence["lensing_c"] == [like]
    assert model.sampled_dependence["miscentring_fraction"] == [like]


def test_a_mock_is_fitted_from_its_files(model, tmp_path):
    drawn = cobaya_clusters.mock(model, seed=3, output=tmp_path / "m")
    files = {
        "data": f"{tmp_path}/m_lensing.csv",
        "covariance": f"{tmp_path}/m_lensing_covariance.npy",
    }
    fit = cobaya.get_model(survey_input(SURVEY | files, counts=drawn.counts.tolist()))
    like = cluster_likelihood(fit)
    total = fit.loglike(TRUTH, return_derived=False)
    profiles = cobaya_clusters.predict(model).lensing
    assert profiles.signal.shape == (2, 2, 3)
    expected = multivariate_normal(profiles.signal.ravel(), profiles.covariance)
    lensing = total - like.counts_statistic.logp(*like.current())
    assert lensing == pytest.approx(expected.logpdf(drawn.observables["lensing"]), abs=1e-6)
    for name in ("lensing_c", "miscentring_fraction"):
        assert fit.loglike(TRUTH | {name: -0.1}, return_derived=False) == -np.inf
    with pytest.raises(InputError, match="exists"):
        cobaya_clusters.mock(model, output=tmp_path / "m")


def test_mocks_scatter_as_the_covariance_says(model):
    profiles = cobaya_clusters.predict(model).lensing
    drawer, rng = SurveyDrawer(cluster_likelihood(model)), np.random.default_rng(0)
    residuals = [
        drawer.draw(rng).observables["lensing"] - profiles.signal.ravel() for _ in range(60)
    ]
    values = [r @ np.linalg.solve(profiles.covariance, r) for r in residuals]
    assert kstest(values, chi2(profiles.signal.size).cdf).pvalue > 0.01


def test_alternating_cosmologies_do_not_mix(model):
    """Dragging returns to an earlier cosmology, and the distances must return with it."""
    like = cluster_likelihood(model)
    lensing, seen = like.observables[0], []
    for hubble in (70, 60, 70, 60):
        move_to(model, TRUTH | {"H0": hubble, "lensing_c": 5 + 1e-12 * len(seen)})
        sums, values = like.current()
        seen.append(lensing.predict(sums, values, like.provider))
        distances = lensing._distances(sums.halos.cosmology)
        expected = FlatLambdaCDM(hubble, 0.1424 / (hubble / 100) ** 2).angular_diameter_distance(
            1.3
        )
        assert distances.angular(np.array([1.3])) == pytest.approx(expected.value, rel=5e-4)
    np.testing.assert_allclose(seen[2:], seen[:2], rtol=1e-9)
    assert np.abs(seen[1] / seen[0] - 1).max() > 0.02


def test_lensing_enters_forecasts():
    """Counts alone say nothing of the concentration, so its error is that of the profiles."""
    info = survey_input()
    info["params"] |= {name: x for name, x in TRUTH.items() if name != "lensing_c"}
    model = prepare(info)[0]
    up, middle, down = (
        cobaya_clusters.predict(model, {"lensing_c": c}).lensing for c in (5.01, 5, 4.99)
    )
    slope = (up.signal - down.signal).ravel() / 0.02
    expected = (slope @ np.linalg.solve(middle.covariance, slope)) ** -0.5
    assert cobaya_clusters.fisher(model).sigma["lensing_c"] == pytest.approx(expected, rel=2e-3)


def test_a_file_that_a_mock_will_write_need_not_exist():
    files = {"data": "absent.csv", "covariance": "absent.txt"}
    assert cobaya_clusters.predict(survey_input(SURVEY | files)).lensing is not None
    with pytest.raises(InputError, match=r"no file .*absent.csv"):
        observable(**files)


def test_friends_of_friends_masses_are_refused_at_once():
    info = survey_input()
    fits = {"mass_function": "sheth_tormen99", "bias": "sheth_tormen99", "mass_definition": "fof"}
    info["theory"][HALOS] = fits
    with pytest.raises(InputError, match="spherical"):
        cobaya.get_model(info)


def test_the_reduced_shear_in_cores_draws_a_warning(caplog):
    observable(quantity="reduced_shear", sources={"z": 1}, min_radius=0.3)
    assert not caplog.text
    observable(quantity="reduced_shear", sources={"z": 1})
    assert "not weak" in caplog.text


def test_a_mock_needs_errors():
    with pytest.raises(InputError, match="density_arcmin2"):
        cobaya_clusters.mock(survey_input(SURVEY | {"sources": {"z": 1.0}}))


@pytest.mark.parametrize(
    "options",
    [
        {"photoz": {"model": "gaussian", "pivot_richness": 30}},
        {"completeness": {"model": "table", "z": [0.2, 0.3, 0.35, 0.6], "values": [1, 1, 0, 1]}},
    ],
)
def test_the_stack_is_the_one_sum_over_single_halos(planck_halos, options):
    values = {"richness_A": 3.3, "richness_B": 0.75, "richness_C": 0.5, "richness_sigma": 0.25}
    values |= {"h": 0.7, "photoz_mean": 0, "photoz_sigma": 0.02, "photoz_richness_slope": -0.5}
    sums = cluster_model(*EDGES, selection="lognormal", **options).sums(planck_halos, values)
    lensing = observable().model
    single = lensing.each_halo(values, lensing.lenses(sums, None))[0]
    expected = np.stack([sums.mean(single[..., r]) for r in range(4)], axis=-1)
    np.testing.assert_allclose(lensing.signal(values, sums, None), expected, rtol=1e-10)


def test_rows_may_come_in_any_order_and_the_covariance_follows_them(tmp_path):
    header, *rows = (tmp_path / table(tmp_path / "a.csv")).read_text().splitlines()
    order = np.random.default_rng(0).permutation(16)
    (tmp_path / "b.csv").write_text("\n".join([header.upper(), *np.array(rows)[order]]))
    np.savetxt(tmp_path / "c.txt", COVARIANCE[np.ix_(order, order)])
    read = observable(
        radius_edges=None, data=str(tmp_path / "b.csv"), covariance=str(tmp_path / "c.txt")
    )
    np.testing.assert_array_equal(read.data, SIGNAL.ravel())
    np.testing.assert_allclose(read.errors.covariance, COVARIANCE)


@pytest.mark.parametrize("used", [[1, 1, 1, 1], [0, 0, 1, 1], [1, 0, 0, 1]])
def test_blocks_give_the_likelihood_of_the_whole_matrix(tmp_path, used):
    per_bin = np.einsum("iaib->iab", COVARIANCE.reshape(4, 4, 4, 4))
    whole, kept = block_diag(*per_bin), np.repeat(used, 4) > 0
    np.save(tmp_path / "per_z.npy", [whole[:8, :8], whole[8:, 8:]])
    expected = multivariate_normal(cov=whole[np.ix_(kept, kept)]).logpdf(SIGNAL.ravel()[kept])
    settings = {"data": SIGNAL.tolist(), "used": np.array(used, bool)}
    for given in (whole, per_bin.reshape(2, 2, 4, 4), tmp_path / "per_z.npy"):
        read = observable(covariance=given, **settings)
        assert len(read.errors.blocks) == any(used[:2]) + any(used[2:])
        assert read.errors.logp(read.data) == pytest.approx(expected)
    read.write_mock(f"{tmp_path}/m", read.data, read.errors)
    again = observable(covariance=read.mock_paths(f"{tmp_path}/m")[1], **settings)
    assert again.errors.logp(again.data) == pytest.approx(expected)


def test_columns_of_errors_and_boosts(tmp_path):
    file = table(tmp_path / "a.txt", error=SIGNAL / 10, boost=1 + SIGNAL / 100)
    read = observable(data=file, max_radius=3)
    np.testing.assert_allclose(read.errors.covariance, np.diag(SIGNAL[..., :3].ravel() ** 2 / 100))
    np.testing.assert_allclose(read.model.boost, 1 + SIGNAL[..., :3] / 100)


def test_cuts_and_excluded_bins_drop_the_same_points_everywhere(tmp_path):
    used = np.array([False, True, True, True])
    settings = {"min_radius": 0.5, "max_radius": 5, "used": used}
    read = observable(data=SIGNAL.tolist(), covariance=COVARIANCE.tolist(), **settings)
    kept = [5, 6, 9, 10, 13, 14]
    np.testing.assert_array_equal(read.data, SIGNAL.ravel()[kept])
    np.testing.assert_allclose(read.errors.covariance, COVARIANCE[np.ix_(kept, kept)])
    assert np.isnan(read.on_bins(read.data)[0, 0]).all()
    read.write_mock(f"{tmp_path}/m", read.data, read.errors)
    data, covariance = map(str, read.mock_paths(f"{tmp_path}/m"))
    again = observable(data=data, covariance=covariance, **settings)
    np.testing.assert_array_equal(again.data, read.data)
    np.testing.assert_array_equal(again.errors.covariance, read.errors.covariance)


def test_profiles_from_sacc(tmp_path, planck_halos):
    plain = observable()
    values = {"cluster_counts": np.ones((2, 2)), plain.sacc_type: SIGNAL * 1e12}
    matrix = np.eye(20)
    matrix[4:, 4:] = COVARIANCE * 1e24

    def saved():
        path = tmp_path / "a.fits"
        return read_sacc(
            write_sacc(path, 400, *EDGES, values, matrix, radii=plain.sacc_radii, force=True)
        )

    with pytest.raises(InputError, match="per_mpc2"):
        observable(saved(), data="sacc")
    read = observable(saved(), data="sacc", per_mpc2=True, radius_edges=None)
    np.testing.assert_allclose(read.data, SIGNAL.ravel() * 1e12)
    np.testing.assert_allclose(read.errors.covariance, COVARIANCE * 1e24)
    point = {"richness_A": 3.3, "richness_B": 0.75, "richness_C": 0, "richness_sigma": 0.25, "h": 1}
    sums = cluster_model(*EDGES, selection="lognormal").sums(planck_halos, point)
    np.testing.assert_allclose(
        read.predict(sums, point, None), plain.predict(sums, point, None) * 1e12
    )
    matrix[0, 5] = matrix[5, 0] = 1e11
    with pytest.raises(InputError, match="correlates counts with profiles"):
        observable(saved(), data="sacc", per_mpc2=True)


DATA = {"data": SIGNAL.tolist(), "covariance": COVARIANCE.tolist()}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"units": None}, "never guessed"),
        ({"units": "Mpc"}, "choices are: comoving"),
        ({"units": ["physical"]}, "choices are: comoving"),
        ({"assumed_cosmology": ...}, "needs `assumed_cosmology`"),
        ({"assumed_cosmology": {"Omega_m": 0.3}}, "needs `h`"),
        ({"assumed_cosmology": {"Omega_m": 0.3, "h": 70}}, "at most 2"),
        ({"assumed_cosmology": {"Omega_m": 0.3, "h": 0.7}}, "needs `sources`"),
        ({"quantity": "reduced_shear"}, "needs `sources`"),
        ({"miscentering": "gamma"}, "Did you mean 'miscentring'"),
        ({"two_halo": True}, "max, sum"),
        ({"concentration": 5}, "free"),
        ({"sources": {"z": 0.65}}, "none lie behind"),
        ({"sources": {"z": 1, "mean_z": 1}}, "exactly one"),
        ({"sources": {"z": [1, 2], "n": [1, -1]}}, "never negative"),
        ({"sources": {"z": [2, 1], "n": [1, 1]}}, "must rise"),
        ({"radius_edges": None}, "needs `radius_edges`"),
        ({"radius_edges": [1, 3, 2]}, "rising"),
        ({"radius_edges": [0, 1, 2]}, "must lie between"),
        ({"radius_edges": [100, 1000]}, "not in kpc"),
        ({"radius_edges": list(np.geomspace(1, 2, 500))}, "limit is 200"),
        ({"radii": [1, 2]}, "not both"),
        ({"min_radius": 20}, "leave no annulus"),
        ({"mean_richness": [25, 30]}, "one inside each"),
        ({"boost": np.full(SHAPE, 0.1)}, r"Give 1 \+ B"),
        ({"data": SIGNAL.tolist()}, "needs a `covariance`"),
        ({"data": "sacc"}, "needs a file in `sacc`"),
        (DATA | {"data": SIGNAL[0]}, "2 redshift bins"),
        (DATA | {"data": SIGNAL * np.nan}, "finite"),
        (DATA | {"covariance": np.eye(4)}, "16 x 16"),
        (DATA | {"covariance": np.ones((2, 2, 4, 4))}, "not positive definite"),
        (DATA | {"quantity": "reduced_shear", "sources": {"z": 1}}, "logarithms"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        observable(**settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-1], "no row for the bin.*radii 3 to 10"),
        (lambda rows: [*rows, rows[1]], "both the bin"),
        (lambda rows: [row.replace("0.6", "0.7") for row in rows], "disagree with `z_edges`"),
        (lambda rows: [row.replace("3.0,10.0", "3.0,12.0") for row in rows], "not those of the"),
        (lambda rows: [row.replace("3.0,10.0", "10.0,3.0") for row in rows], "Swap"),
    ],
)
def test_mistakes_in_files_are_named(tmp_path, change, message):
    file = tmp_path / table(tmp_path / "a.csv", error=SIGNAL)
    file.write_text("\n".join(change(file.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        observable(data=str(file))


def test_des_y1_takes_its_profiles_or_its_masses(packages_path):
    info = load_input(EXAMPLES / "des_y1_lensing.yaml") | {"packages_path": str(packages_path)}
    model, point = prepare(info)
    model.logposterior(point)
    like = cluster_likelihood(model)
    (lensing,) = like.observables
    assert lensing.shape == (3, 4, 11)
    residual = lensing.data - lensing.predict(*like.current(), like.provider)
    assert chi2.sf(lensing.errors.chi2(residual), residual.size) > 0.01
    del info["likelihood"]["cobaya_clusters.DESY1"]["mean_masses"]
    with pytest.raises(InputError, match="same data twice"):
        prepare(info)
