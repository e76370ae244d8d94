"""Legitimate or nearly legitimate inputs that could give a wrong number without a word."""

import cobaya
import numpy as np
import pytest
from astropy.table import Table
from cases import COUNTS, VALUES, cluster_model, free, reference_input
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from data_cases import stored_model, write_binned
from fast_camb_cases import background_input

from cobaya_clusters import InputError, bias, fisher, mock, predict
from cobaya_clusters.chains import load_chain
from cobaya_clusters.data.catalog import read_catalog
from cobaya_clusters.tools.mocks.survey import SurveyDrawer

PLANCK = "cobaya_clusters.PlanckPrior"
LENSING = {
    "units": "physical",
    "assumed_cosmology": "none",
    "radius_edges": [0.3, 1, 20, 40],
    "sources": {"mean_z": 0.9, "density_arcmin2": 30},
}


def w1(params=(), **options):
    info = reference_input("lognormal_W1", data=False, **options)
    info["params"].update(params)
    return info


class AsksAsItRuns(Likelihood):
    def get_requirements(self):
        return {"gain": None}

    def logp(self, **_):
        return 0.0


@pytest.mark.parametrize("other", ["lambda gain: -gain**2", AsksAsItRuns])
def test_another_likelihood_does_not_hide_a_misspelt_parameter(other):
    info = w1({"gain": {"prior": {"min": 0, "max": 1}}})
    info["likelihood"]["other"] = other
    assert predict(info).counts == pytest.approx(predict(w1()).counts)
    info["params"]["w0"] = -0.7
    with pytest.raises(LoggedError, match="w0"):
        predict(info)


def test_an_ignored_file_is_named(caplog):
    predict(w1(counts="not_yet_there.csv"))
    assert "not_yet_there.csv" in caplog.text


DATA = [[1300, 520, 240], [2300, 880, 330]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": np.diag(np.ravel(DATA)), "covariance_order": "rows"}, "needs the binned"),
        ({"covariance": np.eye(6)}, "far below its shot noise"),
        ({"area_deg2": {"z": [0, 0.1, 0.15, 1], "area": [900, 900, 0, 0]}}, "`area_deg2` is zero"),
        ({"purity": {"model": "table", "richness": [25, 40], "values": [0, 1]}}, "table is zero"),
    ],
)
def test_contradictions_stop_at_initialisation(planck_halos, options, message):
    with pytest.raises(InputError, match=message):
        stored_model(planck_halos, counts=DATA, **options)


def test_a_scrambled_sacc_covariance_is_refused(planck_halos, shared_data):
    pytest.importorskip("sacc")
    file = str(shared_data / "sacc/cosmodc2_redmapper_data.fits")
    unset = dict.fromkeys(["z_edges", "richness_edges", "area_deg2"])
    with pytest.raises(InputError, match="255 clusters but a variance"):
        stored_model(planck_halos, sacc=file, covariance="sacc", **unset)


def test_a_projection_table_must_span_the_bins(packages_path):
    info = w1(selection="redmapper", z_edges=[0.5, 1.2]) | {"packages_path": str(packages_path)}
    with pytest.raises(InputError, match=r"covers z = 0\.1 to 0\.8"):
        predict(info)


def test_an_area_in_steradians_is_not_taken_for_degrees(planck_halos, tmp_path):
    Table({"z": [0, 1], "area": [0.4, 0.4]}, units={"area": "sr"}).write(tmp_path / "a.ecsv")
    (tmp_path / "a.txt").write_text("# z area(steradians)\n0 0.4\n1 0.4\n")
    for name in ("a.ecsv", "a.txt"):
        model = stored_model(planck_halos, area_deg2=str(tmp_path / name))
        assert model.likelihood[COUNTS].analysis.survey.area_deg2 == pytest.approx(1313.1, abs=0.1)
    (tmp_path / "a.txt").write_text("# Areas are in steradians.\n0 0.4\n1 0.4\n")
    with pytest.raises(InputError, match="other than square degrees"):
        stored_model(planck_halos, area_deg2=str(tmp_path / "a.txt"))


@pytest.mark.parametrize(
    "header", ["# name survey z lambda z_spec", "#name,survey,z,lambda,z_spec"]
)
def test_leading_rows_with_gaps_are_not_titles(tmp_path, header):
    gap, separator = ("", ",") if "," in header else ("--", " ")
    rows = [
        separator.join([f"RM{i}", "DES", "0.3", "25", "0.31" if i > 3 else gap]) for i in range(20)
    ]
    (tmp_path / "c.txt").write_text("\n".join([header, *rows]))
    assert len(read_catalog(tmp_path / "c.txt").z) == 20


def test_a_step_in_the_area_or_the_completeness(planck_halos):
    halves = cluster_model([0.3, 0.4, 0.5], [20, 60], selection="lognormal")
    want = [1, 0.2] @ halves.sums(planck_halos, VALUES).counts
    z = [0, 0.4 - 1e-5, 0.4 + 1e-5, 1]
    steps = [
        {"area_deg2": {"z": z, "area": [1500, 1500, 300, 300]}},
        {"area_deg2": 1500, "completeness": {"model": "table", "z": z, "values": [1, 1, 0.2, 0.2]}},
    ]
    for options in steps:
        info = w1(z_edges=[0.3, 0.5], richness_edges=[20, 60], **options)
        assert predict(info).counts[0] == pytest.approx(want, rel=2e-4)


def test_two_surveys_of_one_input_have_independent_mocks():
    info = w1()
    options = {"class": COUNTS, **info["likelihood"].pop(COUNTS)}
    info["likelihood"] = {"north": options, "south": dict(options)}
    north, south = (mock(info, likelihood=name).counts for name in info["likelihood"])
    assert (north != south).sum() > 8


def test_a_mock_has_sample_variance_whatever_the_statistic():
    expected = predict(w1(statistic="poisson")).expectation
    drawer, rng = SurveyDrawer(expected), np.random.default_rng(0)
    totals = [drawer.draw(rng).counts.sum() for _ in range(100)]
    variance = predict(w1()).covariance.sum()
    assert variance > 2.5 * expected.sums.counts.sum()
    assert 0.6 < np.var(totals, ddof=1) / variance < 1.5


def test_a_lensing_mock_keeps_the_boost_column(tmp_path, monkeypatch):
    pytest.importorskip("sacc")
    monkeypatch.setenv("HOME", str(tmp_path))
    bins, shape = w1()["likelihood"][COUNTS], (3, 4, 1)
    columns = {"error": np.ones(shape), "Boost_Factor": np.full(shape, 1.25)}
    edges = bins["z_edges"], bins["richness_edges"]
    file = write_binned(tmp_path / "data.csv", *edges, np.full(shape, 50.0), [0.5, 1], **columns)

    def signal(sacc=None, **settings):
        return predict(w1(sacc=sacc, lensing=plain | settings)).lensing.signal

    plain = {"units": "physical", "assumed_cosmology": "none", "radius_edges": [0.5, 1]}
    mock(w1(lensing=plain | {"data": str(file)}), output="~/m", sacc=True)
    want = pytest.approx(signal() / 1.25)
    assert signal(data="~/m_lensing.csv", covariance="~/m_lensing_covariance.npy") == want
    assert signal("~/m_sacc.fits", data="sacc") == want


def test_lensing_errors_ignore_what_does_not_change_the_survey():
    photoz = {"model": "table", "z": [0], "sigma": [0.01]}
    bins = {"lensing": LENSING, "richness_edges": [20, 40, np.inf], "photoz": photoz}
    want = predict(w1(**bins)).lensing.errors
    for change in (
        {"photoz": photoz | {"pivot_richness": 30}},
        {"area_deg2": {"z": [0, 1, 2], "area": [1500, 1500, 15000]}},
    ):
        params = {"photoz_richness_slope": 0} if "photoz" in change else {}
        assert predict(w1(params, **bins | change)).lensing.errors == pytest.approx(want, rel=0.01)


def test_forecasts_see_the_total_and_a_hard_prior():
    info = w1({"N_total": None, "sparseness": {"derived": "lambda N_total: 1500 / N_total"}})
    free(info, "richness_A")
    info["prior"] = {"wall": "lambda richness_A: 0 if richness_A < 3.455 else -np.inf"}
    forecast = fisher(info)
    assert forecast.values["sparseness"] == pytest.approx(1500 / predict(info).counts.sum())
    assert forecast.limited_by_range == ["prior: wall"]


def test_bias_gives_no_shift_without_a_true_value():
    fitted = w1({"S8": None})
    free(fitted, "H0")
    assert set(bias(w1({"omch2": 0.125}), fitted, exact=False).linear) == {"H0"}
    assert set(bias(w1({"omch2": 0.125, "S8": None}), fitted, exact=False).linear) == {"H0", "S8"}


def test_warm_dark_matter_is_refused():
    pytest.importorskip("camb", minversion="2.1")
    with pytest.raises(InputError, match="warm dark matter"):
        predict(w1({"omwdmh2": 0.01, "m_wdm": 5}))


@pytest.mark.parametrize(
    ("code", "extra_args", "message"),
    [
        ("classy", {"N_ncdm": 1, "m_ncdm": 0.06, "YHe": "BBN"}, r"nnu = 4\.05"),
        ("camb", {"mnu": None, "omnuh2_active": 0.003}, r"mnu = 0\.279"),
    ],
)
def test_planck_prior_sees_neutrinos_under_other_names(code, extra_args, message):
    pytest.importorskip(code)
    theory = {code: {"path": "global", "extra_args": extra_args}}
    params = {"ns" if code == "camb" else "n_s": 0.965, "H0": 67}
    with pytest.raises(InputError, match=message):
        cobaya.get_model({"theory": theory, "likelihood": {PLANCK: None}, "params": params})


def test_a_new_request_inside_post_changes_no_sample(tmp_path):
    info = background_input(tmp_path / "cache", region="posterior")
    del info["params"]["rdrag"]
    output = str(tmp_path / "chain")
    sampler = {"mcmc": {"max_samples": 60, "seed": 1, "measure_speeds": False}}
    cobaya.run(info | {"sampler": sampler, "output": output})

    def hubble(_self):
        return -((_self.provider.get_param("H0") - 70) ** 2) / 2

    added = {"external": hubble, "requires": {"H0": None, "Hubble": {"z": [0.3]}}}
    post = {"suffix": "h", "add": {"likelihood": {"hubble": added}}}
    samples = cobaya.run({"output": output, "post": post, "debug": 30})[1].samples()[0]
    assert samples["chi2__hubble"].to_numpy() == pytest.approx((samples["H0"] - 70) ** 2)
    assert len(list(tmp_path.glob("cache/*/*/fit_*"))) == 1  # `post` has no posterior to train on


@pytest.mark.parametrize(("samples", "warned"), [(50, True), (np.inf, False)])
def test_a_chain_that_has_not_converged_says_so(tmp_path, caplog, samples, warned):
    params = {"x": {"prior": {"min": 0, "max": 1}, "proposal": 0.3 if samples > 50 else 1e-3}}
    run = {"sampler": {"mcmc": {"max_samples": samples, "seed": 1}}, "output": str(tmp_path / "c")}
    cobaya.run({"likelihood": {"one": None}, "params": params, "debug": 30} | run)
    load_chain(tmp_path / "c")
    assert ("has not converged" in caplog.text) == warned


def test_a_name_without_a_label_is_shown_as_text(tmp_path):
    params = {"north_N_total": {"prior": {"min": 0, "max": 1}, "proposal": 0.3}}
    run = {"sampler": {"mcmc": {"max_samples": 100, "seed": 1}}, "output": str(tmp_path / "c")}
    cobaya.run({"likelihood": {"one": None}, "params": params, "debug": 30} | run)
    label = load_chain(tmp_path / "c").getParamNames().parWithName("north_N_total").label
    assert label == r"\mathrm{north\_N\_total}"
