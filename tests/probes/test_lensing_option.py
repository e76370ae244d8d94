"""The option `lensing` of ClusterCounts, as users meet it."""

import copy

import cobaya
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from cases import COUNTS, EXAMPLES, HALOS, cluster_model
from data_cases import RICHNESS, write_binned
from scipy.linalg import block_diag
from scipy.stats import chi2, kstest, multivariate_normal

import cobaya_clusters
from cobaya_clusters.analysis import Analysis, parameter_labels
from cobaya_clusters.data.sacc_files import write_sacc
from cobaya_clusters.errors import InputError
from cobaya_clusters.tools.inputs import cluster_likelihood, expect, load_input, prepare
from cobaya_clusters.tools.mocks.files import writers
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


def analysis(options=(), **settings):
    bins = {"area_deg2": 400, "z_edges": EDGES[0], "richness_edges": EDGES[1]}
    counts = {} if "sacc" in options else {"counts": np.ones((2, 2))}
    lensing = {"selection": "lognormal", "lensing": PLAIN | settings}
    return Analysis(bins | counts | lensing | dict(options))


def measured(read):
    return read.data.probes["lensing"], read.errors.marginal


def through_files(read, halos, folder):
    """The settings that read these data back from a mock's files."""
    files = writers(read.predict(halos, RICHNESS), whole=False, sacc=False)
    names = {"data": "lensing.csv", "covariance": "lensing_covariance.npy"}
    for name in names.values():
        files[name](folder / name, read.data)
    return {key: str(folder / name) for key, name in names.items()}


def table(path, values=SIGNAL, **others):
    return str(write_binned(path, *EDGES, values, RADIUS_EDGES, **others))


def test_each_choice_declares_its_parameters_and_no_others():
    def declared(**settings):
        options = {"selection": "lognormal", "z_edges": EDGES[0], "lensing": PLAIN | settings}
        return {name.removeprefix("lensing_") for name in parameter_labels(options)} - {*RICHNESS}

    assert not declared()
    nuisance = {"model": "duffy08", "nuisance": True}
    assert declared(concentration=nuisance, calibration=True) == {"c_ratio", "calibration"}
    by_bin = declared(calibration="per_z_bin", source_shift=True)
    assert by_bin == {"calibration_1", "calibration_2", "source_shift"}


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
    total = fit.loglike(TRUTH, return_derived=False)
    info = survey_input(None, counts=drawn.counts.tolist())
    info["params"] = {k: x for k, x in info["params"].items() if not k.startswith(("lens", "misc"))}
    counts_alone = cobaya.get_model(info)
    profiles = cobaya_clusters.predict(model).lensing
    assert profiles.signal.shape == (2, 2, 3)
    expected = multivariate_normal(profiles.signal.ravel(), profiles.covariance)
    lensing = total - counts_alone.loglike({"H0": 70, "richness_A": 3.3}, return_derived=False)
    assert lensing == pytest.approx(expected.logpdf(drawn.observables["lensing"]), abs=1e-6)
    for name in ("lensing_c", "miscentring_fraction"):
        assert fit.loglike(TRUTH | {name: -0.1}, return_derived=False) == -np.inf
    with pytest.raises(InputError, match="exists"):
        cobaya_clusters.mock(model, output=tmp_path / "m")


def test_mocks_scatter_as_the_covariance_says(model):
    profiles = cobaya_clusters.predict(model).lensing
    drawer, rng = SurveyDrawer(expect(model, TRUTH)), np.random.default_rng(0)
    residuals = [
        drawer.draw(rng).observables["lensing"] - profiles.signal.ravel() for _ in range(60)
    ]
    values = [r @ np.linalg.solve(profiles.covariance, r) for r in residuals]
    assert kstest(values, chi2(profiles.signal.size).cdf).pvalue > 0.01


def test_alternating_cosmologies_do_not_mix(model):
    """Dragging returns to an earlier cosmology, and the distances must return with it."""
    seen = []
    for hubble in (70, 60, 70, 60):
        found = expect(model, TRUTH | {"H0": hubble, "lensing_c": 5 + 1e-12 * len(seen)})
        seen.append(found.means["lensing"])
        distances = found.halos.cosmology.distances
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


def test_only_the_mock_that_writes_a_covariance_goes_on_without_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    info = survey_input(
        SURVEY | {"data": "m_lensing.csv", "covariance": "m_lensing_covariance.npy"}
    )
    errors_in_table = survey_input(SURVEY | {"data": "m_lensing.csv"})
    for tool in (cobaya_clusters.predict, cobaya_clusters.fisher, cobaya_clusters.mock):
        for each in (info, errors_in_table):
            with pytest.raises(InputError, match=r"no file .*m_lensing"):
                tool(each)
    with pytest.raises(InputError, match=r"no file .*m_lensing"):
        cobaya_clusters.mock(info, output="other")
    cobaya_clusters.mock(info, output="m")
    assert cobaya_clusters.predict(info).lensing.errors.min() > 0


def test_friends_of_friends_masses_are_refused_at_once():
    info = survey_input()
    fits = {"mass_function": "sheth_tormen99", "bias": "sheth_tormen99", "mass_definition": "fof"}
    info["theory"][HALOS] = fits
    with pytest.raises(InputError, match="spherical"):
        cobaya.get_model(info)


def test_the_reduced_shear_in_cores_draws_a_warning(caplog):
    analysis(quantity="reduced_shear", sources={"z": 1}, min_radius=0.3)
    assert not caplog.text
    analysis(quantity="reduced_shear", sources={"z": 1})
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
    probe = analysis().probes["lensing"]
    (lensing,) = probe.models
    single = lensing.each_halo(values, lensing.lenses(sums, None))[0]
    expected = np.stack([sums.mean(single[..., r]) for r in range(4)], axis=-1)
    np.testing.assert_allclose(probe.mean(sums, values), expected, rtol=1e-10)


def test_rows_may_come_in_any_order_and_the_covariance_follows_them(tmp_path):
    header, *rows = (tmp_path / table(tmp_path / "a.csv")).read_text().splitlines()
    order = np.random.default_rng(0).permutation(16)
    (tmp_path / "b.csv").write_text("\n".join([header.upper(), *np.array(rows)[order]]))
    np.savetxt(tmp_path / "c.txt", COVARIANCE[np.ix_(order, order)])
    read = analysis(
        radius_edges=None, data=str(tmp_path / "b.csv"), covariance=str(tmp_path / "c.txt")
    )
    np.testing.assert_array_equal(measured(read)[0], SIGNAL.ravel())
    np.testing.assert_allclose(measured(read)[1].covariance, COVARIANCE)


FIRST_BIN = {"z": [0.2, 0.4], "richness": [20, 40]}


@pytest.mark.parametrize(
    ("cuts", "used"),
    [
        (None, [1, 1, 1, 1]),
        ({"z": [0.2, 0.4]}, [0, 0, 1, 1]),
        ([FIRST_BIN, {"z": [0.4, 0.6], "richness": [40, np.inf]}], [0, 1, 1, 0]),
    ],
)
def test_blocks_give_the_likelihood_of_the_whole_matrix(planck_halos, tmp_path, cuts, used):
    per_bin = np.einsum("iaib->iab", COVARIANCE.reshape(4, 4, 4, 4))
    whole, kept = block_diag(*per_bin), np.repeat(used, 4) > 0
    np.save(tmp_path / "per_z.npy", [whole[:8, :8], whole[8:, 8:]])
    expected = multivariate_normal(cov=whole[np.ix_(kept, kept)]).logpdf(SIGNAL.ravel()[kept])
    for given in (whole, per_bin.reshape(2, 2, 4, 4), tmp_path / "per_z.npy"):
        read = analysis({"exclude": cuts}, covariance=given, data=SIGNAL.tolist())
        data, errors = measured(read)
        assert errors.logp(data) == pytest.approx(expected)
    data, errors = measured(analysis(exclude=cuts, **through_files(read, planck_halos, tmp_path)))
    assert errors.logp(data) == pytest.approx(expected)


def test_columns_of_errors_and_boosts(tmp_path):
    file = table(tmp_path / "a.txt", error=SIGNAL / 10, boost=1 + SIGNAL / 100)
    read, kept = analysis(data=file, max_radius=3), SIGNAL[..., :3]
    np.testing.assert_allclose(measured(read)[1].covariance, np.diag(kept.ravel() ** 2 / 100))
    np.testing.assert_allclose(read.probes["lensing"].saved_columns()["boost"], 1 + kept / 100)


@pytest.mark.parametrize("column", ["one_plus_boost", "use"])
def test_a_column_that_looks_meant_for_us_is_not_ignored(tmp_path, column):
    with pytest.raises(InputError, match=f"'{column}' would be ignored"):
        analysis(data=table(tmp_path / "a.csv", error=SIGNAL, **{column: 1 + (SIGNAL > 12)}))


@pytest.mark.parametrize(
    ("options", "settings", "kept"),
    [
        ({"exclude": FIRST_BIN}, {"min_radius": 0.5, "max_radius": 5}, [5, 6, 9, 10, 13, 14]),
        ({}, {"min_radius": [1, 3], "max_radius": 9}, [2, 3, 6, 7, 11, 15]),
        ({}, {"min_radius": [[1, 3], [3, 0.3]], "exclude": FIRST_BIN}, [7, 11, 13, 14, 15]),
        (
            {},
            {"max_radius": 1, "exclude": FIRST_BIN | {"radius": [0.3, 1]}},
            [0, 4, 5, 8, 9, 12, 13],
        ),
    ],
)
def test_cuts_drop_the_same_points_everywhere(planck_halos, tmp_path, options, settings, kept):
    """What is cut out may hold anything."""
    signal, matrix = np.full(16, np.nan), np.full((16, 16), np.nan)
    signal[kept], matrix[np.ix_(kept, kept)] = SIGNAL.ravel()[kept], COVARIANCE[np.ix_(kept, kept)]
    read = analysis(options, data=signal.reshape(SHAPE), covariance=matrix, **settings)
    again = analysis(options, **through_files(read, planck_halos, tmp_path), **settings)
    whole = analysis().predict(planck_halos, RICHNESS).means["lensing"]
    for each in (read, again):
        np.testing.assert_array_equal(measured(each)[0], signal[kept])
        np.testing.assert_array_equal(measured(each)[1].covariance, COVARIANCE[np.ix_(kept, kept)])
        model = each.predict(planck_halos, RICHNESS).means["lensing"]
        np.testing.assert_allclose(model, whole[kept], rtol=1e-3)
    assert read.counts.layout.used.sum() == 4 - bool(options)


def test_profiles_for_only_some_bins(tmp_path):
    header, *rows = (tmp_path / table(tmp_path / "a.csv")).read_text().splitlines()
    kept = [*range(4), *range(8, 12)]
    (tmp_path / "b.csv").write_text("\n".join([header, *np.array(rows)[kept]]))
    for matrix in (COVARIANCE, COVARIANCE[np.ix_(kept, kept)]):
        data, errors = measured(analysis(data=str(tmp_path / "b.csv"), covariance=matrix))
        np.testing.assert_array_equal(data, SIGNAL.ravel()[kept])
        np.testing.assert_array_equal(errors.covariance, COVARIANCE[np.ix_(kept, kept)])


@pytest.mark.parametrize("quantity", ["delta_sigma", "reduced_shear"])
def test_each_redshift_bin_has_its_own_sources_shift_and_calibration(quantity):
    def predicted(params=(), **settings):
        info = survey_input(SURVEY | {"quantity": quantity, "weighting": "clusters"} | settings)
        info["params"] |= dict(params)
        if settings.get("calibration") == "per_z_bin":
            del info["params"]["lensing_calibration"]
        return cobaya_clusters.predict(info).lensing

    planes = [{"z": z, "density_arcmin2": 8} for z in (0.9, 1.3)]
    near, far = (predicted(sources=each) for each in planes)
    factors = {"lensing_calibration_1": 1.0, "lensing_calibration_2": 1.1}
    both = predicted(factors, sources=planes, calibration="per_z_bin")
    np.testing.assert_allclose(both.signal, [near.signal[0], 1.1 * far.signal[1]], rtol=1e-5)
    np.testing.assert_allclose(both.errors[0], near.errors[0], rtol=1e-3)

    # Sources at 0.9 that are truly at 1.3 shear as those do, and DeltaSigma is overestimated.
    shifts = {"lensing_source_shift_1": 0.4, "lensing_source_shift_2": 0.0}
    shifted = predicted(shifts, sources=planes[0], source_shift="per_z_bin")
    np.testing.assert_allclose(shifted.signal[1], near.signal[1], rtol=1e-5)
    if quantity == "reduced_shear":
        np.testing.assert_allclose(shifted.signal[0], far.signal[0], rtol=1e-4)
    else:
        frame = FlatLambdaCDM(70, 0.3).comoving_distance
        excess = (1 - frame(0.31) / frame(1.3)) / (1 - frame(0.31) / frame(0.9))
        np.testing.assert_allclose(shifted.signal[0] / near.signal[0], excess.value, rtol=0.02)


def test_profiles_from_sacc(tmp_path, planck_halos):
    pytest.importorskip("sacc")
    values = {"cluster_counts": np.ones((2, 2)), "cluster_delta_sigma": SIGNAL * 1e12}
    radii = np.array([RADIUS_EDGES[:-1], RADIUS_EDGES[1:], RADIUS_EDGES[1:]])
    matrix = block_diag(np.eye(4), COVARIANCE * 1e24)
    file = {"sacc": write_sacc(tmp_path / "a.fits", 400, *EDGES, values, matrix, radii=radii)}
    with pytest.raises(InputError, match="per_mpc2"):
        analysis(file, data="sacc")
    read = analysis(file, data="sacc", per_mpc2=True, radius_edges=None)
    np.testing.assert_allclose(measured(read)[0], SIGNAL.ravel() * 1e12)
    np.testing.assert_allclose(measured(read)[1].covariance, COVARIANCE * 1e24)
    got, plain = (x.predict(planck_halos, RICHNESS).means["lensing"] for x in (read, analysis()))
    np.testing.assert_allclose(got, plain * 1e12)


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
        ({"min_radius": 20}, "leaves no annulus"),
        ({"mean_richness": [25, 30]}, "one inside each"),
        ({"boost": np.full(SHAPE, 0.1)}, r"Give 1 \+ B"),
        ({"data": SIGNAL.tolist()}, "needs `errors` or `covariance`"),
        ({"data": "sacc"}, "needs a file in `sacc`"),
        (DATA | {"data": SIGNAL[0]}, "2 in z, each of 2 in richness"),
        (DATA | {"data": SIGNAL * np.nan}, "finite"),
        (DATA | {"covariance": np.eye(4)}, "16 x 16"),
        (DATA | {"covariance": np.ones((2, 2, 4, 4))}, "not positive definite"),
        (DATA | {"quantity": "reduced_shear", "sources": {"z": 1}}, "logarithms"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        analysis(**settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-1], "no row for the bin.*radius 3 to 10"),
        (lambda rows: [*rows, rows[1]], "both the bin"),
        (lambda rows: [row.replace("0.6", "0.7") for row in rows], "not one of the bins"),
        (lambda rows: [row.replace("3.0,10.0", "3.0,12.0") for row in rows], "not those of the"),
        (lambda rows: [row.replace("3.0,10.0", "10.0,3.0") for row in rows], "Swap"),
    ],
)
def test_mistakes_in_files_are_named(tmp_path, change, message):
    file = tmp_path / table(tmp_path / "a.csv", error=SIGNAL)
    file.write_text("\n".join(change(file.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        analysis(data=str(file))


def test_des_y1_takes_its_profiles_or_its_masses(packages_path):
    info = load_input(EXAMPLES / "des_y1_lensing.yaml") | {"packages_path": str(packages_path)}
    model, point = prepare(info)
    model.logposterior(point)
    like = cluster_likelihood(model)
    assert like.analysis.probes["lensing"].layout.shape == (3, 4, 11)
    fit = expect(model, point).moments().chi2(like.analysis.points(like.data))
    assert chi2.sf(fit["lensing"], 132) > 0.01
    del info["likelihood"]["cobaya_clusters.DESY1"]["mean_masses"]
    with pytest.raises(InputError, match="same data twice"):
        prepare(info)


def test_units_that_a_table_states_are_converted_or_refused(tmp_path):
    rows = Table.read(table(tmp_path / "a.csv", error=SIGNAL / 10))
    for name in "radius_min", "radius_max":
        rows[name], rows[name].unit = rows[name] * 1000, "kpc"
    rows.write(tmp_path / "a.ecsv")
    np.testing.assert_array_equal(measured(analysis(data=tmp_path / "a.ecsv"))[0], SIGNAL.ravel())
    with pytest.raises(InputError, match="is in 'kpc'"):
        analysis(data=tmp_path / "a.ecsv", units="physical_h")


def test_a_placeholder_cannot_steer_the_fit():
    spoilt = DATA | {"data": np.where(SIGNAL == 10.25, 9999.9, SIGNAL)}
    with pytest.raises(InputError, match=r"radius 0\.1 to 0\.3, is a placeholder"):
        analysis(**spoilt)
    assert len(measured(analysis(**spoilt, min_radius=0.3))[0]) == 12
