"""Time a nuisance step with counts and DeltaSigma (12 bins x 15 radii) against crow's.

    pip install lsstdesc-crow && python benchmarks/lensing.py

Both codes get a new richness relation and concentration at each step, at a fixed cosmology. Ours is
timed alone, as crow's is, and as a whole Cobaya step, with the priors and the likelihood.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import crow
import numpy as np
import pyccl as ccl

from cobaya_clusters.aliases import Array
from cobaya_clusters.halos.bias import HaloBias
from cobaya_clusters.halos.peaks import Peaks
from cobaya_clusters.inputs import cluster_likelihood, move_to, prepare

AREA, Z_EDGES, RICHNESS_EDGES = 1500.0, [0.2, 0.35, 0.5, 0.65], [20, 30, 45, 60, 200]
RADII = np.geomspace(0.2, 30, 15)
COSMOLOGY = {"H0": 67.36, "ombh2": 0.02237, "omch2": 0.12, "As": 2.1e-9, "ns": 0.9649, "mnu": 0}
RELATION = {"richness_A": 3.45, "richness_B": 0.75, "richness_C": 0.2, "richness_sigma": 0.25}
CROW_GRIDS: dict[str, dict[str, Any]] = {
    "default": {},
    # Coarse grids, chosen for this one survey so that they still hold about 1e-3.
    "tuned": {
        "mass_interval": (13.2, 15.8),
        "mass_grid_size": 41,
        "redshift_grid_size": 3,
        "proxy_grid_size": 13,
    },
}
FULL_MODEL = {
    "radius_edges": np.geomspace(0.2, 30, 16).tolist(),
    "assumed_cosmology": {"Omega_m": 0.3, "h": 0.7},
    "sources": {"mean_z": 0.8},
    "two_halo": "max",
    "miscentring": "gamma",
}
Step = Callable[[int], Any]


@dataclass(frozen=True)
class UnitBias(HaloBias):
    """crow's two-halo term has a bias of one."""

    def bias(self, peaks: Peaks) -> Array:
        return np.ones_like(peaks.sigma)


def point(step: int) -> dict[str, float]:
    shift = 1e-4 * (step % 100)
    return {"richness_A": RELATION["richness_A"] + shift, "lensing_c": 5 + shift}


def milliseconds(steps: dict[str, Step], rounds: int = 7) -> dict[str, float]:
    """The median CPU time of each, taking turns so that all meet the same load."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    counter = itertools.count(1)
    for _, (name, step) in itertools.product(range(rounds), steps.items()):
        start, calls = time.process_time(), 0
        while (elapsed := time.process_time() - start) < 0.05:
            step(next(counter))
            calls += 1
        times[name].append(1e3 * elapsed / calls)
    return {name: float(np.median(each)) for name, each in times.items()}


def our_steps(lensing: dict[str, Any], bias: str = "tinker10") -> tuple[Step, Step]:
    """The prediction alone, and a whole Cobaya step."""
    free = {name: {"prior": {"min": 1, "max": 9}} for name in point(0)}
    offsets = {"miscentring_fraction": 0.25, "miscentring_scale_h": 0.17}
    likelihood = {
        "area_deg2": AREA,
        "z_edges": Z_EDGES,
        "richness_edges": RICHNESS_EDGES,
        "selection": "lognormal",
        "counts": [[1200, 500, 150, 100]] * 3,
        "lensing": {
            "units": "physical",
            "assumed_cosmology": "none",
            "concentration": "free",
            "data": np.ones((3, 4, 15)),
            "covariance": np.eye(180),
            **lensing,
        },
    }
    info = {
        "theory": {
            "camb": {"extra_args": {"num_massive_neutrinos": 0}},
            "cobaya_clusters.HaloMassFunction": {"bias": bias},
        },
        "likelihood": {"cobaya_clusters.ClusterCounts": likelihood},
        "params": COSMOLOGY | RELATION | free | (offsets if "miscentring" in lensing else {}),
    }
    model, _ = prepare(info)
    move_to(model, point(0))
    like = cluster_likelihood(model)
    start, fixed = like.current()

    def predict(step: int) -> tuple[Array, Array]:
        values = {**fixed, **point(step)}
        sums = like.cluster_model.sums(start.halos, values)
        return sums.counts, like.observables[0].predict(sums, values, like.provider)

    return predict, lambda step: model.logposterior(point(step))


def crow_step(cosmology: ccl.Cosmology, two_halo: bool, grids: dict[str, Any]) -> Step:
    theory = crow.ClusterShearProfile(
        cosmology,
        ccl.halos.MassFuncTinker08(mass_def="200m"),
        cluster_concentration=5.0,
        is_delta_sigma=True,
        two_halo_term=two_halo,
    )
    relation = crow.mass_proxy.MurataUnbinned(np.log10(3e14), 0.35)
    recipe = crow.GridBinnedClusterRecipe(
        theory, crow.kernel.SpectroscopicRedshift(), relation, **grids
    )
    edges = itertools.pairwise(Z_EDGES), itertools.pairwise(np.log10(RICHNESS_EDGES))
    bins = list(itertools.product(*edges))

    def predict(step: int) -> tuple[Array, Array]:
        values = RELATION | point(step)
        names = zip(("mu0", "mu1", "mu2", "sigma0"), RELATION, strict=True)
        relation.parameters.update({theirs: values[ours] for theirs, ours in names})
        theory.cluster_concentration = values["lensing_c"]
        recipe.setup()
        counts = np.array([recipe.evaluate_theory_prediction_counts(*b, AREA) for b in bins])
        wanted = RADII, AREA, crow.ClusterProperty.DELTASIGMA
        sums = [recipe.evaluate_theory_prediction_lensing_profile(*b, *wanted) for b in bins]
        return counts, np.array(sums) / counts[:, None] / 1e12

    return predict


def main() -> None:
    h = COSMOLOGY["H0"] / 100
    cosmology = ccl.Cosmology(
        Omega_c=COSMOLOGY["omch2"] / h**2,
        Omega_b=COSMOLOGY["ombh2"] / h**2,
        h=h,
        A_s=COSMOLOGY["As"],
        n_s=COSMOLOGY["ns"],
        matter_power_spectrum="linear",
    )
    for two_halo in (False, True):
        settings = {"radii": RADII, "two_halo": "sum" if two_halo else "none"}
        alone, whole = our_steps(settings, f"{__name__}.UnitBias")
        theirs = {name: crow_step(cosmology, two_halo, grids) for name, grids in CROW_GRIDS.items()}
        ms = milliseconds({"alone": alone, "whole": whole, **theirs})
        print(
            f"NFW{' + two-halo' * two_halo}: {ms['alone']:.3f} ms, in Cobaya {ms['whole']:.3f} ms"
        )
        for name, step in theirs.items():
            counts, signal = (
                np.abs(a.ravel() / b.ravel() - 1).max()
                for a, b in zip(step(0), alone(0), strict=True)
            )
            print(
                f"  crow, {name} grids: {ms[name]:.1f} ms, {ms[name] / ms['alone']:.0f} times ours "
                f"({ms[name] / ms['whole']:.0f} times the Cobaya step); "
                f"its counts differ by {counts:.1e} and its DeltaSigma by {signal:.1e}"
            )
    for quantity in ("delta_sigma", "reduced_shear"):
        alone, whole = our_steps({**FULL_MODEL, "quantity": quantity})
        ms = milliseconds({"alone": alone, "whole": whole})
        print(
            f"{quantity} in annuli, with two-halo term, miscentring and assumed cosmology: "
            f"{ms['alone']:.3f} ms, in Cobaya {ms['whole']:.3f} ms"
        )


if __name__ == "__main__":
    main()
