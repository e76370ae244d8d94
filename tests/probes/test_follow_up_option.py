"""The option `follow_up` as a user meets it: inputs, bad rows, mocks, shear profiles and plots."""

import copy
import math

import cobaya
import numpy as np
import pandas as pd
import pytest
from cases import COUNTS, cluster_model, free, reference_case
from follow_up_cases import (
    FOLLOW_UP_VALUES,
    LN_PIVOT,
    brute_force,
    computed,
    hosts_by_grid,
    optical_model,
    settings,
)
from scipy.stats import chi2, kstest, norm

import cobaya_clusters
from cobaya_clusters import InputError
from cobaya_clusters.analysis import Analysis
from cobaya_clusters.data.catalog import Catalog
from cobaya_clusters.halos.concentration import Duffy08
from cobaya_clusters.probes.follow_up.shear import reduced_shear
from cobaya_clusters.tools.mocks.survey import SurveyDrawer
from cobaya_clusters.tools.plots.follow_up import follow_up_figure

SURVEY = {"area_deg2": 600, "z_edges": [0.2, 0.4, 0.65], "richness_edges": [20, 45, 200]}
SURVEY["selection"] = "lognormal"
SHEAR = {
    **{"measurement": "shear", "shear_columns": ["g1", "g2", "g3"], "errors": [0.02, 0.01, 0.006]},
    **{"angles": [2, 4, 8], "source_z": [0.3, 0.8, 1.5], "source_weights": [1, 3, 2]},
    "concentration": "duffy08",
}


def reference_input(tmp_path, change=None):
    case, file = reference_case("follow_up"), tmp_path / "catalog.csv"
    table = pd.DataFrame(case["catalog"], dtype=object)
    for (row, column), value in (change or {}).items():
        table.loc[row - 1, column] = value
    table.to_csv(file, index=False)
    case["info"]["likelihood"][COUNTS]["catalog"] = str(file)
    return {**case["info"], "debug": 40}


def drawn(halos, follow_up, values=(), seed=1, **options):
    """A mock of this survey, the probe and the prediction."""
    analysis = Analysis({**SURVEY, "follow_up": follow_up, **options})
    expected = analysis.predict(halos, FOLLOW_UP_VALUES | dict(values))
    mock = SurveyDrawer(expected).draw(np.random.default_rng(seed))
    return mock, analysis.catalog_probes["follow_up"], expected


@pytest.fixture(scope="module")
def far_halos():
    info = reference_case("lognormal_W1")["info"]
    params = {name: value for name, value in info["params"].items() if "richness" not in name}
    model = cobaya.get_model({**info, "params": params, "likelihood": {"one": None}, "debug": 40})
    model.add_requirements({"halo_mass_function": {"z": [0.7], "distances_to": 2}})
    model.loglike({})
    return model.provider.get_halo_mass_function()


@pytest.mark.parametrize("statistic", ["compound", "unbinned"])
def test_the_reference_case(tmp_path, statistic):
    info = reference_input(tmp_path)
    info["likelihood"][COUNTS]["statistic"] = statistic
    plain = copy.deepcopy(info)
    del plain["likelihood"][COUNTS]["follow_up"]
    own = ("correlation_", "wl_", "x_")
    plain["params"] = {k: v for k, v in plain["params"].items() if not k.startswith(own)}
    point = free(info, "correlation_wl_x")
    model = cobaya.get_model(info)
    added = model.loglike(point, return_derived=False) - cobaya.get_model(plain).loglike({})[0]
    want = reference_case("follow_up")["expected"]["follow_up_loglike"]["value"]
    assert added == pytest.approx(want, abs=3e-3)
    assert model.loglike({"correlation_wl_x": 0.95}, return_derived=False) == -math.inf


def test_excluded_bins_lose_their_follow_up_too(tmp_path, planck_halos):
    options = reference_input(tmp_path)["likelihood"][COUNTS]
    whole, cut = Analysis(options), Analysis({**options, "exclude": [{"richness": [20, 30]}]})
    expected, catalog = whole.predict(planck_halos, FOLLOW_UP_VALUES), whole.data.catalog
    each = whole.catalog_probes["follow_up"].each(catalog, expected.sums, expected.values)
    plain = Analysis({**options, "exclude": [{"richness": [20, 30]}], "follow_up": None})
    with_it, without = (x.logp(x.data, planck_halos, FOLLOW_UP_VALUES) for x in (cut, plain))
    assert with_it - without == pytest.approx(each[catalog.richness >= 30].sum(), abs=5e-3)


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        ({(3, "wl_error"): None}, {}, "row 3, column 'wl_error' is empty"),
        ({(3, "wl_error"): -1}, {}, "row 3, column 'wl_error' holds -1"),
        ({(3, "wl_error"): 0}, {}, "row 3, column 'wl' holds -0.984.*positive"),
        ({(6, "wl"): -99}, {}, "row 6, column 'wl'.*-99"),
        ({(6, "wl"): "inf"}, {}, "row 6, column 'wl'.*inf"),
        ({(6, "wl"): "<3.2"}, {}, "<3.2"),
        ({}, {"errors": "lognormal"}, "row 3.*must be positive"),
        ({(2, "flag"): 2}, {"limit_column": "flag"}, "row 2, column 'flag' holds 2"),
        ({(1, "flag"): 1}, {"limit_column": "flag"}, "row 1, column 'wl' is empty"),
        ({}, {"column": "lensing"}, "lensing"),
        ({}, {"error_column": None}, "needs either `error_column`"),
        ({}, {"error_column": "wl"}, "one column for two purposes"),
        ({}, {"error_colum": "wl"}, "Did you mean 'error_column'"),
        ({}, {"pivot_mass": 14.5}, "pivot_mass"),
        ({}, {"confirmed": False}, "all observables or to none"),
        ({}, {"mock": {"fraction": 2}}, "fraction"),
    ],
)
def test_bad_rows_and_settings_stop_at_the_start(tmp_path, change, more, message):
    options = reference_input(tmp_path, change)["likelihood"][COUNTS]
    options["follow_up"]["wl"] |= more
    with pytest.raises(InputError, match=message):
        Analysis(options)


def test_null_drops_an_observable_that_a_data_set_has_by_default():
    analysis = Analysis({**SURVEY, "follow_up": {"wl": None, **settings(["x"])}})
    assert [name for name in analysis.parameters if "wl" in name or "correlation" in name] == [
        "correlation_richness_x"
    ]
    assert not Analysis({**SURVEY, "follow_up": {"wl": None}}).catalog_probes


@pytest.mark.parametrize("option", [["wl"], {"wl": "wl"}, {"richness": {}}, {"2x": {}}])
def test_bad_options(option):
    with pytest.raises(InputError, match="follow_up"):
        Analysis({**SURVEY, "follow_up": option})


@pytest.mark.parametrize(
    ("options", "values", "more"),
    [
        ({}, {}, {}),
        ({}, {}, {"errors": "lognormal"}),
        ({"projection": "blend", "photoz": "gaussian"}, {"photoz_mean": 0.02, "x_C": 3}, {}),
        ({"selection": "maxbcg", "area_deg2": 700}, {}, {}),
        ({"selection": "maxbcg", "projection": "blend", "area_deg2": 700}, {}, {}),
        ({"purity": "aguena_lima18"}, {"purity_log10R0": 1.2}, {"confirmed": False}),
        (
            {
                "selection": {
                    "model": "signal_to_noise",
                    "patches": {"area": [1, 1], "depth": [0.7, 1.4]},
                }
            }
            | {"richness_edges": [5, 100], "area_deg2": 900},
            {"snr_A": 1.2, "snr_B": 1.5, "snr_C": 0.3, "snr_sigma": 0.3},
            {},
        ),
    ],
)
def test_halos_drawn_one_by_one_have_the_distribution_that_is_fitted(
    planck_halos, options, values, more
):
    follow_up = settings(["wl", "x"], mock={"error": [0.1, 0.3]}, **more)
    mock, probe, expected = drawn(planck_halos, follow_up, values, **options)
    catalog, point = mock.data.catalog, (expected.sums, expected.values)
    for score in probe.sample(catalog).expected(*point).score:
        assert len(score := score[~np.isnan(score)]) > 700
        assert kstest(score, "norm").pvalue > 1e-3
    # At the truth, each cluster's slope of ln P in any parameter has a mean of zero.
    for name in "x_A", "wl_sigma", "correlation_richness_x", "correlation_wl_x":
        moved = [{**point[1], name: point[1][name] + step} for step in (-1e-3, 1e-3)]
        slope = np.subtract(*(probe.each(catalog, expected.sums, each) for each in moved))
        assert abs(slope.sum()) < 3.5 * np.linalg.norm(slope)


def test_redmapper_against_halos_drawn_one_by_one(planck_halos, packages_path):
    options = {**SURVEY, "selection": "redmapper", "follow_up": settings(["x"], mock={"error": 0})}
    analysis = Analysis(options, str(packages_path))
    values = FOLLOW_UP_VALUES | reference_case("des_y1")["info"]["params"]
    expected = analysis.predict(planck_halos, values)
    catalog = SurveyDrawer(expected).draw(np.random.default_rng(1)).data.catalog
    sample = analysis.catalog_probes["follow_up"].sample(catalog)
    assert kstest(sample.expected(expected.sums, expected.values).score[0], "norm").pvalue > 1e-3


def test_a_shared_column_of_errors_and_false_candidates_in_patches(planck_halos):
    common = {
        "error_column": "error",
        "confirmed": False,
        "mock": {"error": [0.1, 30], "fraction": 0.7},
    }
    follow_up = {name: {"column": name, **common} for name in ("wl", "x")}
    selection = {"model": "signal_to_noise", "patches": {"area": [1, 1], "depth": [0.7, 1.4]}}
    values = {"snr_A": 1.2, "snr_B": 1.5, "snr_C": 0.3, "snr_sigma": 0.1}
    options = {"selection": selection, "richness_edges": [5, 100], "purity": "aguena_lima18"}
    mock, probe, expected = drawn(planck_halos, follow_up, values, **options)
    assert mock.catalog["false_detection"].sum() > 50 and set(mock.catalog["patch"]) == {1, 2}
    for total, count in probe.chi2(mock.data.catalog, expected.sums, expected.values).values():
        assert 1e-3 < chi2.sf(total, count) < 0.999


def test_a_thin_slice_with_one_cluster(planck_halos):
    hosts = hosts_by_grid(planck_halos, FOLLOW_UP_VALUES, 20, 0.59)
    model = cluster_model([0.58, 0.6], [20, np.inf], selection="lognormal")
    catalog = Catalog(np.array([0.59]), np.array([20.0]), columns={"x": np.array([3.0])})
    got = computed(
        model, planck_halos, FOLLOW_UP_VALUES, catalog, {"x": {"column": "x", "error": 1}}
    )
    assert got == pytest.approx(brute_force(hosts, FOLLOW_UP_VALUES, {"x": (3, 1, 0)}), abs=1e-3)


def test_a_mock_has_the_correlations_and_the_campaign_that_were_asked_for(planck_halos):
    follow_up = settings(["wl"], mock={"error": 0})
    campaign = {"min_richness": 25, "max_z": 0.5, "fraction": 0.5, "error": [1, 2], "limit": 8}
    follow_up |= settings(["x"], mock=campaign)
    mock, probe, expected = drawn(planck_halos, follow_up, area_deg2=1500)
    rows = mock.catalog
    mass, growth = np.log(rows["true_mass"]) - LN_PIVOT, np.log((1 + rows["z"]) / 1.35)
    richness = (np.log(rows["richness"]) - 3.45 - 0.75 * mass - 0.2 * growth) / 0.25
    left = ((np.log(rows["wl"]) - 1.05 - mass) / 0.25 - 0.4 * richness) / math.sqrt(1 - 0.4**2)
    assert kstest(left, "norm").pvalue > 1e-3
    assert abs(np.corrcoef(left, richness)[0, 1]) < 3.5 / math.sqrt(len(left))

    eligible, measured = (rows["richness"] >= 25) & (rows["z"] < 0.5), ~np.isnan(rows["x"])
    assert not measured[~eligible].any()
    assert measured[eligible].mean() == pytest.approx(0.5, abs=0.04)
    assert ((rows["x_limit"] == 1) == (rows["x"] == 8)).all() and np.nanmin(rows["x"]) == 8
    assert 0.2 < rows["x_limit"][measured].mean() < 0.8
    for total, count in probe.chi2(mock.data.catalog, expected.sums, expected.values).values():
        assert 1e-3 < chi2.sf(total, count) < 0.999
    wrong = probe.chi2(mock.data.catalog, expected.sums, {**expected.values, "x_A": 1.8})
    assert chi2.sf(*wrong["x"]) < 1e-6

    figure = follow_up_figure(probe, mock.data.catalog, [expected])
    assert [axes.get_ylabel() for axes in figure.axes[:2]] == ["wl", "x"]
    assert "upper limits" in figure.axes[1].get_legend_handles_labels()[1]


def test_a_mock_without_a_campaign_copies_that_of_the_catalogue(tmp_path, planck_halos):
    options = reference_input(tmp_path)["likelihood"][COUNTS]
    real = reference_case("follow_up")["catalog"]
    mock, *_ = drawn(planck_halos, **{**options, "area_deg2": 200})
    errors = mock.catalog["wl_error"]
    assert set(errors[~np.isnan(errors)]) <= set(real["wl_error"])
    assert np.isnan(errors).mean() == pytest.approx(real["wl"].count(None) / 80, abs=0.1)
    with pytest.raises(InputError, match="A mock needs the errors of `follow_up: wl`"):
        drawn(planck_halos, options["follow_up"])


def test_a_written_mock_fits_back_with_the_same_input(tmp_path):
    info = reference_input(tmp_path)
    options = info["likelihood"][COUNTS]
    file = str(tmp_path / "mock_catalog.csv")
    options["catalog"] = {"file": file, "z_column": 2, "richness_column": "lambda_obs"}
    options["follow_up"]["wl"] |= {"column": 1, "error_column": 14, "mock": {"error": 1.5}}
    options["follow_up"]["x"] |= {"mock": {"error": 2, "fraction": 0.3}}
    mock = cobaya_clusters.mock(info, seed=2, output=tmp_path / "mock")
    model = cobaya.get_model(info)
    from_file = model.loglike({}, return_derived=False)
    model.likelihood[COUNTS].use_data(mock.data)
    assert from_file == pytest.approx(model.loglike({}, return_derived=False, cached=False))
    assert math.isfinite(from_file)


def test_shear_against_colossus(far_halos):
    cosmology = pytest.importorskip("colossus.cosmology.cosmology")
    from colossus.halo.profile_nfw import NFWProfile

    h, z, angles, planes = 0.6736, 0.4, np.array([1.5, 4, 12]), np.array([0.3, 0.8, 1.5])
    parameters = {"flat": True, "H0": 100 * h, "Om0": 0.14237 / h**2, "Ob0": 0.05}
    peer = cosmology.setCosmology("test", parameters | {"sigma8": 0.8, "ns": 1, "persistence": ""})
    profile = NFWProfile(M=8e14 * h, c=5.0, z=z, mdef="200m")
    lens, sources = peer.comovingDistance(0.0, z), peer.comovingDistance(0.0, planes)
    radius = 1e3 * lens / (1 + z) * np.radians(angles / 60)  # physical kpc / h
    inverse = lens / (1 + z) * np.maximum(1 - lens / sources, 0) / 1.66292e12
    kappa, gamma = (
        np.outer(inverse, f(radius)) for f in (profile.surfaceDensity, profile.deltaSigma)
    )
    want = np.average(gamma / (1 - kappa), 0, [1, 3, 2])
    halo = np.array([[5.0]]), np.array([z]), np.log([8e14])
    got = reduced_shear(far_halos, *halo, angles[None], planes[None], np.array([[1, 3, 2]]))
    assert got[0, 0] == pytest.approx(want, rel=4e-3)


@pytest.mark.parametrize("depth", [0.1, 1, 10])
def test_a_shear_profile_in_place_of_a_mass(far_halos, depth):
    values, rng = FOLLOW_UP_VALUES, np.random.default_rng(3)
    errors, richness, z = (
        np.array(SHEAR["errors"]) / depth,
        np.array([22, 50, 140]),
        np.array([0.5, 0.25, 0.4]),
    )
    y = np.linspace(-2.5, 5, 2500)
    ln_mass = y + np.log(1e14)
    concentration = Duffy08().fitted(far_halos.cosmology, far_halos.definition, z, np.exp(ln_mass))
    geometry = (np.tile(SHEAR[key], (3, 1)) for key in ("angles", "source_z", "source_weights"))
    profiles = reduced_shear(far_halos, concentration, z, ln_mass, *geometry)
    shear = profiles[range(3), np.searchsorted(y, [0.5, 1.6, 2.7])] + errors * rng.normal(
        size=(3, 3)
    )
    shear[1, 2] = np.nan
    like = np.nansum(norm.logpdf(shear[:, None], profiles, errors), 2) + np.log(y[1] - y[0])
    x, want = np.array([5.0, np.nan, 90]), []
    for i in range(3):
        hosts = hosts_by_grid(far_halos, values, richness[i], z[i], step=0.06)
        kept = like[i] > like[i].max() - 30
        data, nodes = {"wl": (1, 1, 0), "x": (x[i], 3, 0)}, {"wl": (y[kept], like[i, kept])}
        want.append(brute_force(hosts, values, data, count=30, nodes=nodes))
    catalog = Catalog(
        z, richness, columns={"x": x, **dict(zip(SHEAR["shear_columns"], shear.T, strict=True))}
    )
    options = {"wl": SHEAR | {"errors": errors.tolist()}, "x": {"column": "x", "error": 3}}
    assert computed(optical_model(), far_halos, values, catalog, options) == pytest.approx(
        want, abs=2e-3
    )


def test_mock_shear_profiles_recover_the_lensing_mass(far_halos):
    mock, probe, expected = drawn(far_halos, {"wl": SHEAR}, area_deg2=200)
    catalog, amplitudes = mock.data.catalog, np.array([0.95, 1.05, 1.15])
    logp = [probe.logp(catalog, expected.sums, {**expected.values, "wl_A": A}) for A in amplitudes]
    curvature, slope, _ = np.polyfit(amplitudes - 1.05, logp, 2)
    error = (-2 * curvature) ** -0.5
    assert error < 0.04 and abs(slope * error**2) < 3.5 * error
    assert follow_up_figure(probe, catalog, [expected]).axes[0].has_data()
    catalog.columns["g2"][4] = 25
    with pytest.raises(InputError, match="row 5, column 'g2' holds 25"):
        probe.prepare(catalog, "compound")
