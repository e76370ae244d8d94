"""The option `clustering` of ClusterCounts, as users meet it."""

import copy

import cobaya
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from cases import COUNTS, EXAMPLES, reference_case
from data_cases import RICHNESS
from scipy.stats import chi2

import cobaya_clusters
from cobaya_clusters.analysis import Analysis, parameter_labels
from cobaya_clusters.errors import InputError, UnphysicalError
from cobaya_clusters.tools.inputs import load_input

BINS = {"area_deg2": 1000, "z_edges": [0.2, 0.35, 0.5], "richness_edges": [20, 40, 200]}
PLAIN = {"angle_edges": [15, 25, 40, 65, 100], "spectrum": "linear"}
GALAXIES = [
    {"z": [0.15, 0.3, 0.4], "n": [0, 1, 0], "density_arcmin2": 0.1},
    {"z": [0.3, 0.45, 0.6], "n": [0, 1, 0], "density_arcmin2": 0.1, "magnification": 1},
]
BIAS = {"selection_bias_b1": 1.1, "selection_bias_b2": 0.2, "selection_bias_radius_h": 30}
VALUES = RICHNESS | BIAS | {"galaxy_bias_1": 1.4, "galaxy_bias_2": 1.7}


def options(others=(), **settings):
    return BINS | {"selection": "lognormal", "clustering": PLAIN | settings} | dict(others)


def test_the_reference_case():
    case = reference_case("clustering")
    prediction, expected = cobaya_clusters.predict(case["info"]), case["expected"]
    np.testing.assert_allclose(prediction.counts, expected["counts"]["value"], rtol=1e-3)
    want = np.ravel(expected["clustering"]["value"])
    np.testing.assert_allclose(prediction.observables["clustering"], want, rtol=5e-4)


def test_parameters_follow_from_the_settings():
    added = parameter_labels(options({"selection_bias": "des_y3"}, galaxies=GALAXIES)).keys()
    assert added == VALUES.keys()
    assert parameter_labels(options()).keys() == RICHNESS.keys()


def test_cuts_by_radius_and_angle_for_each_bin():
    edges = np.geomspace(5, 250, 18)
    settings = {"angle_edges": edges.tolist(), "min_radius_h": 8, "max_angle": [250, 100]}
    settings |= {"galaxy_galaxy": False, "cluster_galaxy": {"max_angle": None}}
    probes = Analysis(options(**settings, galaxies=GALAXIES)).probes
    assert list(probes) == ["clustering", "cluster_galaxy"]
    distance = FlatLambdaCDM(100, 0.3).comoving_distance([0.275, 0.425]).value
    for name, largest in ("clustering", [250, 100]), ("cluster_galaxy", [250, 250]):
        layout = probes[name].layout
        angles = layout.scales.centres
        inside = (np.outer(distance, np.radians(angles / 60)) > 8) & (angles < np.c_[largest])
        assert (layout.used.reshape(2, -1, len(angles)) == inside[:, None]).all()
        assert inside[1, 0] and not inside[0, 0]


def test_selection_bias_enters_once_for_each_cluster(planck_halos):
    plain, biased = (
        Analysis(options({"selection_bias": form}, galaxies=GALAXIES)).predict(planck_halos, VALUES)
        for form in (None, "des_y3")
    )
    cosmology = planck_halos.cosmology
    angles = np.radians(plain.analysis.probes["clustering"].layout.scales.centres / 60)
    radius = np.outer(cosmology.comoving_distance([0.275, 0.425]) * cosmology.h, angles)
    factor = 1.1 + 0.2 * np.exp(-radius / 30)
    for name, want in {
        "clustering": factor[:, None] ** 2,
        "cluster_galaxy": factor[:, None, None],
        "galaxy_galaxy": 1,
    }.items():
        np.testing.assert_allclose(biased.grids[name], plain.grids[name] * want, rtol=1e-6)
    with pytest.raises(UnphysicalError, match="negative"):
        _ = biased.analysis.predict(planck_halos, VALUES | {"selection_bias_b1": -1}).means


@pytest.mark.parametrize("route", ["tables", "sacc"])
def test_a_mock_is_read_back_with_its_integral_constraint(route, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    info = reference_case("clustering")["info"] | {"debug": 40}
    info["params"] |= {"galaxy_bias_1": 1.4, "galaxy_bias_2": 1.7}
    settings = options({"photoz": "gaussian"}, galaxies=GALAXIES, min_radius_h=6)
    info["likelihood"][COUNTS] = copy.deepcopy(settings)
    info["likelihood"][COUNTS]["clustering"]["integral_constraint"] = True
    drawn = cobaya_clusters.mock(info, seed=2, output="m", sacc=route == "sacc")
    truth = cobaya_clusters.predict(info)

    source = {
        name: {"data": f"m_{name}.csv" if route == "tables" else "sacc"}
        for name in drawn.observables
    }
    settings["clustering"] |= source.pop("clustering") | source
    if route == "tables":
        settings |= {"counts": "m_counts.csv", "covariance": "m_covariance.npy"}
    else:
        settings |= {"sacc": "m_sacc.fits", "covariance": "sacc"}
    model = cobaya.get_model(info | {"likelihood": {COUNTS: settings}})
    analysis, fitted = model.likelihood[COUNTS].analysis, cobaya_clusters.predict(model)
    for name, values in drawn.observables.items():
        np.testing.assert_allclose(analysis.data.probes[name], values, rtol=1e-6)
        np.testing.assert_allclose(fitted.observables[name], truth.observables[name])
    np.testing.assert_allclose(fitted.joint_covariance, truth.joint_covariance, 1e-8, 1e-20)
    assert np.isfinite(model.loglike({})[0])


def test_galaxies_without_a_density_have_no_model_of_their_errors(planck_halos):
    galaxies = {"z": [0.2, 0.4], "n": [1, 1]}
    expected = Analysis(options(galaxies=galaxies)).predict(planck_halos, VALUES)
    assert expected.known_errors[1] == ["cluster_galaxy", "galaxy_galaxy"]
    with pytest.raises(InputError, match="density_arcmin2"):
        expected.moments()


def test_the_example_holds_a_draw_of_its_model_with_the_models_covariance():
    info = load_input(EXAMPLES / "des_y3_like.yaml")
    stored = cobaya_clusters.predict(info).expectation
    likelihood = info["likelihood"][COUNTS]
    del likelihood["covariance"], likelihood["lensing"]["data"], likelihood["clustering"]["data"]
    modelled = cobaya_clusters.predict(info).joint_covariance
    scale = np.sqrt(np.outer(modelled.diagonal(), modelled.diagonal()))
    np.testing.assert_allclose(stored.moments().covariance / scale, modelled / scale, atol=0.01)
    fit = stored.moments().chi2(stored.analysis.points(stored.analysis.data))
    assert 0.01 < chi2.sf(fit["total"], len(modelled)) < 0.99


@pytest.mark.slow
def test_the_example_recovers_its_truth():
    samples = cobaya_clusters.fit(EXAMPLES / "des_y3_like.yaml", False, seed=1, workers=1).samples
    for name, truth, most in ("S8", 0.8, 0.06), ("B_10", 1.343, 0.08):
        assert abs(samples.mean(name) - truth) < 2 * samples.std(name) < 2 * most


DATA = {"data": np.full((2, 3, 4), 0.1), "errors": 0.01}


@pytest.mark.parametrize(
    ("others", "settings", "message"),
    [
        ({}, DATA, "needs `integral_constraint`"),
        ({}, {"integral_constraint": "yes"}, "true or false"),
        ({}, {"angle_edges": [0, 10]}, "above zero"),
        ({}, {"angle_edges": [0.004, 0.01]}, "arcminutes"),
        ({}, {"angle_edges": None}, "needs `angle_edges`"),
        ({}, {"spectrum": "halofit"}, "linear, nonlinear"),
        ({}, {"magnification": True}, "It is -2"),
        ({}, {"magnification": [1, 2, 3]}, "each of the 2"),
        ({}, {"min_radius_h": 500}, "no annulus"),
        ({}, {"cluster_galaxy": {"min_angle": 20}}, "needs `galaxies`"),
        ({}, {"galaxies": [{"z": [0.2, 0.4]}]}, "lists `z` and `n`"),
        ({}, {"galaxies": [{"z": [0.4, 0.2], "n": [1, 1]}]}, "z must rise"),
        ({}, {"galaxies": GALAXIES, "min_angle": [20, 30]}, "its own `min_angle`"),
        ({"selection_bias": "des_y3", "clustering": None}, {}, "there is neither"),
        ({"sky_cells": 4}, {}, "sky_cells"),
        ({"selection_bias": "broken_power_law"}, {}, "acts_on: sigma"),
        ({"selection_bias": {"model": "des_y3", "richness_bins": 3}}, {}, "survey has 2"),
    ],
)
def test_mistakes_are_named(others, settings, message):
    with pytest.raises(InputError, match=message):
        Analysis(options(others, **settings))
