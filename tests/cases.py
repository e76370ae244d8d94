"""Inputs and parameter values that several test modules share."""

import json
from pathlib import Path

import numpy as np
from fast_camb_cases import LOW_T

from cobaya_clusters.planck_chains import planck_likelihoods
from cobaya_clusters.survey.model import ClusterModel
from cobaya_clusters.survey.model_options import MODEL_OPTIONS, model_parts
from cobaya_clusters.survey.survey import Survey
from cobaya_clusters.tools.inputs import load_input

EXAMPLES = Path(__file__).resolve().parent.parent / "yaml_examples"
COUNTS = "cobaya_clusters.ClusterCounts"
HALOS = "cobaya_clusters.HaloMassFunction"


def reference_case(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def reference_input(name, *, data=True, **options):
    """A reference case's input, with its expected counts as the data."""
    case = reference_case(name)
    likelihood = case["info"]["likelihood"][COUNTS]
    if data:
        likelihood["counts"] = np.round(case["expected"]["counts"]["value"]).tolist()
    likelihood.update(options)
    return {**case["info"], "debug": 30}


def free(info, *names):
    """Give these fixed parameters wide priors, and return their values."""
    point = {name: info["params"][name] for name in names}
    for name, value in point.items():
        width = 10 * abs(value) + (value == 0)
        info["params"][name] = {"prior": {"min": value - width, "max": value + width}, "ref": value}
    return point


VALUES = {
    **reference_case("mass_proxy_blend")["info"]["params"],
    **reference_case("maxbcg_blend")["info"]["params"],
    **reference_case("lognormal_W1")["info"]["params"],
    "h": 0.6736,
    "hod_variance_ratio": 1.5,
    "richness_sigma_M": -0.03,
    "richness_sigma_z": 0.1,
    "photoz_richness_slope": -0.3,
    "completeness_log10M0": 13.31,
    "completeness_log10M1": 0.2025,
    "completeness_n0": 0.38,
    "completeness_n1": 1.2634,
    "purity_log10R0": 0.9,
    "purity_log10R1": -0.1,
    "purity_n0": 3.2,
    "purity_n1": -0.4,
}


def cluster_model(z_edges, richness_edges, area=1500, sky_cells=None, accuracy=1, **options):
    """The physics of a `ClusterCounts`, without Cobaya."""
    survey = Survey.checked(z_edges, richness_edges, area, sky_cells=sky_cells)
    return ClusterModel(survey, accuracy, **model_parts(dict.fromkeys(MODEL_OPTIONS) | options))


def example_input(name, request):
    """An example, with the tests' data; it skips if those are needed and absent."""
    info = load_input(EXAMPLES / f"{name}.yaml")
    if not set(info["likelihood"]) <= {COUNTS, "cobaya_clusters.PlanckPrior"}:
        info["packages_path"] = str(request.getfixturevalue("packages_path"))
    if "planck_2018_lowl.TT" in info["likelihood"]:  # its data are too large to keep for tests
        info["packages_path"] = str(request.getfixturevalue("shared_data") / "cobaya_packages")
        del info["likelihood"]["planck_2018_lowl.TT"]
        info["likelihood"] |= planck_likelihoods(LOW_T)
    return info
