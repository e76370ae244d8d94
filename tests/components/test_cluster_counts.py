"""`ClusterCounts` through Cobaya: bad input, rejected points, caches and several instances."""

import copy
import dataclasses
import gc
import logging
import tracemalloc

import cobaya
import numpy as np
import pytest
from cases import COUNTS, HALOS, VALUES, free, reference_input
from cobaya.log import LoggedError
from scipy import stats

import cobaya_clusters
from cobaya_clusters.selection.lognormal import LogNormal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"area_deg": 10}, "area_deg2"),
        ({"selection": "lognormol"}, "Did you mean 'lognormal'"),
        ({"selection": {"model": "lognormal", "pivot_mas": 1e14}}, "Did you mean 'pivot_mass'"),
        ({"selection": {"model": "lognormal", "pivot_mass": 14.5}}, "in Msun"),
        ({"selection": {"model": "lognormal", "poisson_term": "yes"}}, "true or false"),
        ({"selection": None}, "`selection` must be a model's name"),
        ({"selection": "no.such.Model"}, "cannot import"),
        ({"photoz": "gausian"}, "Did you mean 'gaussian'"),
        ({"projection": True}, "`projection` must be"),
        ({"statistic": "Poison"}, "Did you mean 'poisson'"),
        ({"z_edges": [0.2, 0.5, 0.35, 0.65]}, "`z_edges` must be sorted"),
        ({"z_edges": [[0.2, 0.4], [0.3, 0.5]]}, "one flat list"),
        ({"z_edges": [-0.1, 0.35, 0.5, 0.65]}, "between 0 and 5"),
        ({"z_edges": np.linspace(0, 2, 1000).tolist()}, "the limit is 500"),
        ({"richness_edges": [20, 30, 30, 60, 200]}, "strictly increasing"),
        ({"richness_edges": [20, 30, np.nan, 60, 200]}, "strictly increasing"),
        ({"richness_edges": [0, 30, 45, 60, 200]}, "must be positive"),
        ({"richness_edges": [20, 30, 45, 60, "many"]}, "only numbers"),
        ({"area_deg2": 0}, "`area_deg2` must be above"),
        ({"area_deg2": 50000}, "`area_deg2` must be at most 41253"),
        ({"counts": [[1, 2, 3, 4]] * 2}, r"shape \(2, 4\)"),
        ({"counts": [[1, 2, 3, 4], [1, -2, 3, 4], [1, 2, 3, 4]]}, "-2, in the bin z"),
        ({"counts": [[1, 2, 3, np.nan]] * 3}, "nan, in the bin"),
        ({"counts": "absent.txt"}, r"[/\\]absent.txt"),
        ({"sky_cells": 2.5}, "whole number"),
        ({"sky_cells": 2}, r"\(2, 3, 4\)"),
        ({"prefix": "1 a"}, "`prefix` must be"),
    ],
)
def test_bad_options_stop_at_initialisation(options, message):
    with pytest.raises(LoggedError, match=message):
        cobaya.get_model(reference_input("lognormal_W1", **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mass_function": "tinker8"}, "Did you mean 'tinker08'"),
        ({"mass_function": "jenkins01_so180", "mass_definition": "500c"}, "not calibrated"),
        ({"mass_definition": "50m"}, "not calibrated"),
        ({"bias": {"model": "sheth_tormen99", "delta": 1.7}}, "Did you mean 'delta_c'"),
    ],
)
def test_bad_halo_options_stop_at_initialisation(options, message):
    info = reference_input("lognormal_W1")
    info["theory"][HALOS] |= options
    with pytest.raises(LoggedError, match=message):
        cobaya.get_model(info)


def test_a_model_declares_only_its_own_parameters():
    model = cobaya.get_model(reference_input("maxbcg_blend"))
    names = set(model.likelihood[COUNTS].input_params)
    assert len(names) == 18
    assert {"blend_excess_var0", "photoz_sigma", "hod_lnM1"} < names
    assert model.parameterization.labels()["hod_alpha"] == r"\alpha"
    info = reference_input("maxbcg")
    del info["params"]["purity_p1"]
    with pytest.raises(LoggedError, match="purity_p1"):
        cobaya.get_model(info)


def test_without_data_only_logp_raises():
    model = cobaya.get_model(reference_input("lognormal_W1", data=False))
    prediction = cobaya_clusters.predict(model)
    with pytest.raises(LoggedError, match="no data"):
        model.loglike({})
    with pytest.raises(dataclasses.FrozenInstanceError):
        prediction.counts = 0
    with pytest.raises(ValueError, match="read-only"):
        prediction.counts[0, 0] = 0
    absent = cobaya_clusters.predict(reference_input("lognormal_W1", counts="absent.txt"))
    np.testing.assert_array_equal(absent.counts, prediction.counts)
    richer = cobaya_clusters.predict(model, {"richness_A": 3.6})  # a fixed parameter
    assert (richer.counts > 1.2 * prediction.counts).all()
    with pytest.raises(cobaya_clusters.InputError, match="Did you mean 'richness_A'"):
        cobaya_clusters.predict(model, {"richnes_A": 3.6})


@pytest.mark.parametrize("covariance", ["model", "rozo07"])
def test_gaussian_with_its_determinant(covariance, caplog):
    counts = [[2400, 1300, 800, 430, 250, 160, 70, 40, 9]]
    info = reference_input("maxbcg", counts=counts, statistic="gaussian", covariance=covariance)
    with caplog.at_level(logging.WARNING):
        model = cobaya.get_model(info)
    assert "1 of 9 bins hold fewer than 10" in caplog.text
    prediction = cobaya_clusters.predict(model)
    want = stats.multivariate_normal(prediction.counts[0], prediction.covariance).logpdf(counts[0])
    assert model.loglike({})[0] == pytest.approx(want, abs=1e-8)


@pytest.fixture(scope="module")
def everything_free():
    info = reference_input("maxbcg_blend")
    point = free(info, "omch2", *(name for name in info["params"] if "_" in name), "completeness")
    return cobaya.get_model(info), point


@pytest.mark.parametrize(
    "change",
    [
        {"completeness": 1.01},
        {"completeness": -0.1},
        {"hod_alpha": 0},
        {"signal_beta": 0.1},
        {"photoz_sigma": -0.01},
        {"photoz_sigma": 0.3},
        {"photoz_mean": -1},
        {"blend_gamma0": -0.05},
        {"blend_gamma0": 0.99},
        {"blend_beta": -1},
        {"purity_p0": 50},
        {"signal_B0": np.nan},
        {"omch2": -0.001},
    ],
)
def test_unphysical_values_give_minus_infinity(everything_free, change):
    model, point = everything_free
    assert model.loglike({**point, **change})[0] == -np.inf


def test_every_parameter_matters_and_order_does_not(everything_free):
    model, point = everything_free
    points = [{**point, name: value + 0.01} for name, value in point.items()]
    forward = [model.loglike(each)[0] for each in points]
    assert len({model.loglike(point)[0], *forward}) == len(points) + 1
    model.set_cache_size(2)  # dragging alternates between two cosmologies
    for index in np.random.default_rng(0).permutation(len(points))[:8]:
        assert model.loglike(points[index])[0] == forward[index]
        assert model.loglike(points[0])[0] == forward[0]


def test_two_instances_with_prefixes():
    info = reference_input("lognormal_W1")
    options = info["likelihood"].pop(COUNTS)
    for prefix, area in (("north_", 1500), ("south_", 500)):
        own = {"class": COUNTS, "prefix": prefix, "area_deg2": area}
        info["likelihood"][prefix[:-1]] = options | own
        info["params"] |= {prefix + n: v for n, v in VALUES.items() if n in LogNormal().parameters}
        info["params"][prefix + "N_total"] = None
    info["params"] = {n: v for n, v in info["params"].items() if not n.startswith("richness")}
    info["params"]["S8"] = None
    model = cobaya.get_model(info)
    derived = model.logposterior({}, as_dict=True)["derived"]
    assert derived["north_N_total"] == pytest.approx(3 * derived["south_N_total"])
    south = cobaya_clusters.predict(model, likelihood="south")
    assert south.counts.sum() == pytest.approx(derived["south_N_total"])
    with pytest.raises(cobaya_clusters.InputError, match="north, south"):
        cobaya_clusters.predict(model)


@dataclasses.dataclass(frozen=True)
class Broken(LogNormal):
    with_nan: bool = False

    def probability(self, *arguments):
        return super().probability(*arguments) * (np.nan if self.with_nan else 1 // 0)


@pytest.mark.parametrize(
    ("with_nan", "error"), [(False, ZeroDivisionError), (True, FloatingPointError)]
)
def test_a_bug_is_not_a_rejected_point(with_nan, error):
    selection = {"model": f"{__name__}.Broken", "with_nan": with_nan}
    model = cobaya.get_model(reference_input("lognormal_W1", selection=selection))
    with pytest.raises(error):
        model.loglike({})


def test_a_run_resumes_and_leaves_its_input_alone(tmp_path):
    info = reference_input("lognormal_W1", richness_edges=[20, 30, 45, 60, np.inf])
    info["theory"][HALOS]["nuisance"] = True
    info["params"] |= {"hmf_s": 0.0, "hmf_q": {"prior": [0.9, 1.1]}, "S8": None, "N_total": None}
    info["params"]["richness_A"] = {"prior": [3, 4], "ref": 3.45, "proposal": 0.01}
    info |= {
        "sampler": {"mcmc": {"max_samples": 40, "measure_speeds": False}},
        "output": str(tmp_path / "run"),
    }
    original = copy.deepcopy(info)
    cobaya.run(info)
    assert info == original
    info["sampler"]["mcmc"]["max_samples"] = 80
    _, sampler = cobaya.run(info, resume=True)
    assert len(sampler.products()["sample"]) == 80


def test_a_long_run_keeps_no_old_cosmologies():
    info = reference_input("maxbcg_blend")
    point = free(info, "omch2", "hod_lnM1", "photoz_sigma")
    info["params"]["omch2"]["prior"] = {"min": 0.12, "max": 0.13}
    options = {**info["theory"].pop("camb"), "train_after": 0, "workers": 1, "path": "global"}
    info["theory"]["cobaya_clusters.FastCAMB"] = options
    model, rng, used = cobaya.get_model(info), np.random.default_rng(0), []
    model.loglike(point)
    tracemalloc.start()
    for _ in range(3):
        for factors in 1 + 0.01 * rng.random((150, len(point))):
            assert np.isfinite(model.loglike(factors * list(point.values()))[0])
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[2] - used[1] < 50_000  # one cosmology holds more than this
