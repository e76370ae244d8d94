"""Time a nuisance step with counts and DeltaSigma (12 bins x 15 radii) against crow's.

    python benchmarks/lensing.py

Both codes get a new richness relation and concentration at each step, at a fixed cosmology. Ours is
timed alone, as crow's is, and as a whole Cobaya step, with the priors and the likelihood.
"""

from dataclasses import dataclass
from typing import Any

import crow
import numpy as np
import pyccl as ccl
from peer_codes import CROW_TUNED, ccl_cosmology, crow_counts, crow_relation, relation
from timing import Step, milliseconds, nudge
from workloads import COSMOLOGY, LENSING, MISCENTRING, RELATION, W1

from cobaya_clusters.aliases import Array
from cobaya_clusters.halos.bias import HaloBias
from cobaya_clusters.halos.peaks import Peaks
from cobaya_clusters.tools.inputs import expect, prepare

RADII = np.geomspace(0.2, 30, 15)
CROW_GRIDS = {"default": {}, "tuned": CROW_TUNED}


@dataclass(frozen=True)
class UnitBias(HaloBias):
    """crow's two-halo term has a bias of one."""

    def bias(self, peaks: Peaks) -> Array:
        return np.ones_like(peaks.sigma)


def point(step: int) -> dict[str, float]:
    return {"richness_A": relation(step)[0], "lensing_c": 5 + nudge(step)}


def our_steps(lensing: dict[str, Any], bias: str = "tinker10") -> tuple[Step, Step]:
    """The prediction alone, and a whole Cobaya step."""
    free = {name: {"prior": {"min": 1, "max": 9}} for name in point(0)}
    likelihood = {
        **W1,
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
        "params": COSMOLOGY | RELATION | free | (MISCENTRING if "miscentring" in lensing else {}),
    }
    model, _ = prepare(info)
    start = expect(model, point(0))

    def predict(step: int) -> tuple[Array, Array]:
        expected = start.analysis.predict(start.halos, {**start.values, **point(step)})
        return expected.sums.counts, expected.means["lensing"]

    return predict, lambda step: model.logposterior(point(step))


def crow_step(cosmology: ccl.Cosmology, two_halo: bool, grids: dict[str, Any]) -> Step:
    theory = crow.ClusterShearProfile(
        cosmology,
        ccl.halos.MassFuncTinker08(mass_def="200m"),
        cluster_concentration=5.0,
        is_delta_sigma=True,
        two_halo_term=two_halo,
    )
    redshifts = crow.kernel.SpectroscopicRedshift()
    recipe = crow.GridBinnedClusterRecipe(theory, redshifts, crow_relation(), **grids)

    def predict(step: int) -> tuple[Array, Array]:
        theory.cluster_concentration = point(step)["lensing_c"]
        bins, counts = crow_counts(recipe, W1, relation(step))
        wanted = RADII, W1["area_deg2"], crow.ClusterProperty.DELTASIGMA
        sums = [recipe.evaluate_theory_prediction_lensing_profile(*b, *wanted) for b in bins]
        return counts, np.array(sums) / counts[:, None] / 1e12

    return predict


def main() -> None:
    cosmology = ccl_cosmology()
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
        alone, whole = our_steps({**LENSING, "quantity": quantity})
        ms = milliseconds({"alone": alone, "whole": whole})
        print(
            f"{quantity} in annuli, with two-halo term, miscentring and assumed cosmology: "
            f"{ms['alone']:.3f} ms, in Cobaya {ms['whole']:.3f} ms"
        )


if __name__ == "__main__":
    main()
