"""The surveys that the benchmarks time, as Cobaya inputs."""

from collections.abc import Iterable
from typing import Any

import cobaya
import numpy as np
from cobaya.model import Model
from timing import Step, nudge

import cobaya_clusters
from cobaya_clusters.aliases import Array
from cobaya_clusters.tools.inputs import cluster_likelihood, reference_point

Info = dict[str, Any]

COUNTS, FAST_CAMB = "cobaya_clusters.ClusterCounts", "cobaya_clusters.FastCAMB"
COSMOLOGY = {"H0": 67.36, "ombh2": 0.02237, "omch2": 0.12, "As": 2.1e-9, "ns": 0.9649, "mnu": 0}
RELATION = {"richness_A": 3.45, "richness_B": 0.75, "richness_C": 0.2, "richness_sigma": 0.25}
PIVOT_MASS, PIVOT_Z = 3e14, 0.35
BLENDS = {
    "blend_gamma0": 0.02,
    "blend_gamma1": 0.2,
    "blend_mu0": 0.6,
    "blend_alpha": 0.0,
    "blend_beta": 0.0,
    "blend_sz": 0.0,
    "blend_sM": 0.0,
    "blend_excess_var0": 0.14,
}
PHOTOZ = {"photoz_mean": 0.0, "photoz_sigma": 0.01}
MISCENTRING = {"miscentring_fraction": 0.25, "miscentring_scale_h": 0.17}
LENSING = {
    "units": "physical",
    "radius_edges": np.geomspace(0.2, 30, 16).tolist(),
    "assumed_cosmology": {"Omega_m": 0.3, "h": 0.7},
    "sources": {"mean_z": 1.2, "density_arcmin2": 27},
    "miscentring": "gamma",
}
_WIDTHS = {"omch2": 0.01, "H0": 3.0, "logA": 0.1, "richness_A": 0.3, "richness_B": 0.1}


def survey(area: float, z_edges: Iterable[float], richness_edges: Iterable[float]) -> Info:
    return {
        "area_deg2": area,
        "z_edges": [round(float(edge), 4) for edge in z_edges],
        "richness_edges": [round(float(edge), 4) for edge in richness_edges],
    }


W1 = survey(1500, [0.2, 0.35, 0.5, 0.65], [20, 30, 45, 60, 200])
W2 = survey(5000, np.linspace(0.1, 1.1, 12), np.geomspace(20, 200, 11))
LSST = survey(18_000, np.linspace(0.1, 2, 21), np.geomspace(20, 300, 16))
LSST_TEN_TIMES = survey(18_000, np.linspace(0.1, 2, 61), np.geomspace(20, 300, 51))


def cobaya_input(bins: Info, params: Info | None = None, **options: Any) -> Info:
    """A log-normal survey with three cosmological and two nuisance parameters sampled."""
    values = COSMOLOGY | RELATION | (params or {})
    values |= {"logA": float(np.log(1e10 * values["As"])), "As": "lambda logA: np.exp(logA) / 1e10"}
    for name, width in _WIDTHS.items():
        prior = {"dist": "norm", "loc": values[name], "scale": width}
        values[name] = {"prior": prior, "ref": values[name], "proposal": width / 100}
    values["logA"]["drop"] = True
    return {
        "theory": {
            FAST_CAMB: {"path": "global", "extra_args": {"num_massive_neutrinos": 0}},
            "cobaya_clusters.HaloMassFunction": None,
        },
        "likelihood": {COUNTS: {**bins, "selection": "lognormal", **options}},
        "params": values,
    }


def full_input(bins: Info) -> Info:
    """With blends, photo-z errors and lensing."""
    options = {"projection": "blend", "photoz": "gaussian", "lensing": dict(LENSING)}
    return cobaya_input(bins, BLENDS | PHOTOZ | MISCENTRING, **options)


def ready_model(info: Info, *, draw: bool = True) -> Model:
    """A quiet model with FastCAMB trained; with `draw`, it fits a mock of itself."""
    model = cobaya.get_model({**info, "debug": 40})
    if draw:
        mock = cobaya_clusters.mock(model, seed=1)
        cluster_likelihood(model).use_data(mock.data)
    if FAST_CAMB in model.theory:
        model.theory[FAST_CAMB].train()
    return model


def loglike_step(model: Model, moved: str) -> Step:
    """A whole `model.loglike` with a new value of one parameter, where a chain would be."""
    point = reference_point(model)
    if FAST_CAMB in model.theory and (peak := model.theory[FAST_CAMB].peak):
        point = {name: peak[name] for name in point}
    column, values = list(point).index(moved), np.array(list(point.values()))

    def step(number: int) -> float:
        values[column] = point[moved] * (1 + nudge(number) / 100)
        return model.loglike(values, return_derived=False)

    if not np.isfinite(step(0)):
        raise RuntimeError("A rejected point is not worth timing.")
    return step


def cosmocnc_camb(z: Array) -> Model:
    """CAMB, with the requests that cosmocnc's own Cobaya likelihood makes."""
    at = {"z": [0.0, *z, 1100.0]}
    names = "Hubble angular_diameter_distance comoving_radial_distance sigma8_z Omega_b Omega_cdm"
    model = cobaya.get_model(
        {"theory": {"camb": {"path": "global"}}, "likelihood": {"one": None}, "debug": 40}
        | {"params": COSMOLOGY | {"tau": 0.054}}
    )
    model.add_requirements(
        dict.fromkeys([*names.split(), "Omega_nu_massive"], at)
        | {"angular_diameter_distance_2": {"z_pairs": [(each, 1100.0) for each in z]}}
        | {"Pk_grid": {**at, "k_max": 50.0, "nonlinear": False}}
    )
    model.logposterior({})
    return model
