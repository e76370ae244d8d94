"""Time w(theta) for 3 redshift bins x 10 richness pairs x 20 annuli against pyccl's non-Limber one.

    python benchmarks/clustering.py

Both codes start from a spectrum that is already computed, and have redshift-space distortions. Ours
includes the mass function and the counts; pyccl is handed each bin's dN/dz and bias. It is timed as
its manual runs it, and with the fewest multipoles and radial points that hold about 1%.
"""

import warnings
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pyccl as ccl
from scipy.interpolate import CubicSpline
from timing import Step, milliseconds, nudge
from workloads import COSMOLOGY, PHOTOZ, RELATION, W1, Info

from cobaya_clusters.aliases import Array
from cobaya_clusters.analysis import Expectation
from cobaya_clusters.components.evaluation import evaluate
from cobaya_clusters.tools.inputs import prepare

ANGLES = np.geomspace(2.5, 250, 21)
CCL_SETTINGS = {"default": (200, {}), "tuned": (45, {"fkem_Nchi": 300, "fkem_chi_min": 200.0})}


def expectation(bins: Info, **clustering: object) -> Expectation:
    settings = {"angle_edges": ANGLES.tolist(), **clustering}
    likelihood = {**bins, "selection": "lognormal", "photoz": "gaussian", "clustering": settings}
    extra = {"num_massive_neutrinos": 0, "halofit_version": "takahashi"}
    info = {
        "theory": {"camb": {"extra_args": extra}, "cobaya_clusters.HaloMassFunction": None},
        "likelihood": {"cobaya_clusters.ClusterCounts": likelihood},
        "params": COSMOLOGY | RELATION | PHOTOZ,
    }
    (expected,) = evaluate(prepare(info)[0], {}).expectations.values()
    return expected


def our_steps(start: Expectation) -> dict[str, Step]:
    def nuisance(step: int) -> Array:
        values = {**start.values, "richness_A": RELATION["richness_A"] + nudge(step)}
        return start.analysis.predict(start.halos, values).grids["clustering"]

    def cosmology(step: int) -> Array:  # a copy, about which nothing is cached
        halos = replace(start.halos, cosmology=replace(start.halos.cosmology))
        return start.analysis.predict(halos, start.values).grids["clustering"]

    return {"nuisance": nuisance, "cosmology": cosmology}


def ccl_step(start: Expectation, multipoles: int, settings: Info) -> Step:
    h, sums = COSMOLOGY["H0"] / 100, start.sums
    densities = {"Omega_c": COSMOLOGY["omch2"] / h**2, "Omega_b": COSMOLOGY["ombh2"] / h**2}
    cosmology = ccl.Cosmology(**densities, h=h, A_s=COSMOLOGY["As"], n_s=COSMOLOGY["ns"])
    cosmology.compute_nonlin_power()
    z, nodes = np.linspace(*sums.grid.z[[0, -1]], 500), sums.grid.z
    bias = sums.density[1] / sums.density[0] / sums.halos.cosmology.growth(nodes)
    number = sums.kernel[:, None] / sums.grid.weights * sums.density[0]
    bias, number = (CubicSpline(nodes, each, axis=-1)(z).clip(min=0) for each in (bias, number))
    ell = np.unique(np.geomspace(2, 6e4, multipoles).astype(int)).astype(float)
    # Two Gauss points average over each annulus.
    theta = ANGLES[:-1, None] + np.diff(ANGLES)[:, None] * (0.5 + np.array([-1, 1]) / 12**0.5)

    def correlate(one: ccl.Tracer, other: ccl.Tracer) -> Array:
        spectrum = ccl.angular_cl(cosmology, one, other, ell, l_limber=300, **settings)
        w = ccl.correlation(cosmology, ell=ell, C_ell=spectrum, theta=theta.ravel() / 60)
        return (w.reshape(theta.shape) * theta).sum(1) / theta.sum(1)

    def step(_: int) -> Array:
        results = []
        for in_bin in number:
            tracers = [
                ccl.NumberCountsTracer(cosmology, has_rsd=True, dndz=(z, n), bias=(z, b))
                for n, b in zip(in_bin, bias, strict=True)
            ]
            results.append([correlate(*pair) for pair in combinations_with_replacement(tracers, 2)])
        return np.array(results)

    return step


def main() -> None:
    warnings.simplefilter("ignore", ccl.CCLWarning)
    start = expectation(W1)
    theirs = {name: ccl_step(start, *settings) for name, settings in CCL_SETTINGS.items()}
    ms = milliseconds(our_steps(start) | theirs, rounds=2)
    print(f"nuisance step {ms['nuisance']:.2f} ms, cosmology step {ms['cosmology']:.2f} ms")
    for name, step in theirs.items():
        difference = np.abs(step(0) / start.grids["clustering"] - 1)
        print(
            f"  pyccl, {name}: {ms[name]:.0f} ms, {ms[name] / ms['cosmology']:.0f} times our "
            f"cosmology step; it differs by {np.median(difference):.1e} in the median"
        )
    ms = milliseconds(our_steps(expectation(W1, magnification=-2, integral_constraint=True)))
    print(
        "with magnification and the integral constraint: "
        f"{ms['nuisance']:.2f} ms and {ms['cosmology']:.2f} ms"
    )


if __name__ == "__main__":
    main()
