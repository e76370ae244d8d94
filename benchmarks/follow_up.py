"""Time a whole `model.loglike` of an unbinned catalogue with follow-up, beside cosmocnc's.

python benchmarks/follow_up.py [--full]

Clusters are selected on a signal-to-noise, and each has a lensing mass whose scatter correlates
with it ("2"), and perhaps an X-ray observable ("2+1"), which cosmocnc needs to be uncorrelated; "3"
correlates all three. cosmocnc's loop over 15,000 clusters is timed on 1,500 and scaled, unless
--full is given.

cosmocnc reads a survey from a file by fixed class names, and this is that file too.
"""

import contextlib
import io
import math
import sys
import time
import tracemalloc
from dataclasses import dataclass
from typing import Any

import cobaya
import numpy as np
from cobaya.model import Model
from scipy.integrate import simpson
from scipy.interpolate import RectBivariateSpline
from scipy.stats import norm
from timing import milliseconds
from workloads import COSMOLOGY, COUNTS, PIVOT_MASS, PIVOT_Z, cosmocnc_camb, loglike_step

import cobaya_clusters
from cobaya_clusters.aliases import Array, Values
from cobaya_clusters.analysis import Data, Expectation
from cobaya_clusters.data.catalog import Catalog
from cobaya_clusters.selection.signal_to_noise import SignalToNoise
from cobaya_clusters.survey.survey import STERADIANS_PER_DEG2
from cobaya_clusters.tools.inputs import cluster_likelihood, expect, reference_point

NAMES = ["snr", "wl", "x"]
A, B, C = np.log([2.7, 2.85, 10]), np.array([1.5, 1, 1.2]), np.array([0.5, 0, 0.3])
SIGMA, NOISE = np.array([0.2, 0.25, 0.3]), np.array([1.0, 2, 4])
CORRELATED = np.array([[1, 0.3, 0.4], [0.3, 1, 0.2], [0.4, 0.2, 1]])
CASES = {"2": CORRELATED[:2, :2], "2+1": CORRELATED * [[1, 1, 0], [1, 1, 0], [0, 0, 1]]}
CASES["3"] = CORRELATED
Z_RANGE, SNR_RANGE, WEAKEST = (0.1, 1.1), (5, 200), 2
PEER_TIMED, CHECKED = 1500, 200  # clusters


def mean_ln(k: int, ln_mass: Any, z: Any) -> Any:
    return A[k] + B[k] * (ln_mass - math.log(PIVOT_MASS)) + C[k] * np.log((1 + z) / (1 + PIVOT_Z))


@dataclass(frozen=True, eq=False)
class PowerOfExpansion(SignalToNoise):
    """The signal evolves as a power of 1 + z."""

    def line(self, values: Values, z: Array) -> tuple[Array, float]:
        return mean_ln(0, 0, z) + (values["snr_A"] - A[0]), B[0]


def our_model(case: str, area: float) -> Model:
    """A survey with about one cluster in each square degree."""
    correlation, params = CASES[case], dict(COSMOLOGY)
    names = NAMES[: len(correlation)]
    for k, name in enumerate(names):
        params |= {
            f"{name}_A": A[k],
            f"{name}_B": B[k],
            f"{name}_C": C[k],
            f"{name}_sigma": SIGMA[k],
        }
        for j, other in enumerate(["richness", *names[1:]][:k]):
            params[f"correlation_{other}_{name}"] = correlation[j, k]
    for name in "snr_A", "snr_sigma", "omch2":
        params[name] = {"prior": {"min": 0.01, "max": 2}, "ref": params[name]}  # type: ignore[assignment]
    options = {
        "area_deg2": area,
        "z_edges": list(Z_RANGE),
        "richness_edges": list(SNR_RANGE),
        "selection": {"model": f"{__name__}.PowerOfExpansion", "min_signal": WEAKEST},
        "statistic": "poisson",
        "candidates": True,  # which unbins the counts
        "follow_up": {n: {"column": n, "error": NOISE[k]} for k, n in enumerate(names) if k},
    }
    theory = {"camb": {"path": "global", "extra_args": {"num_massive_neutrinos": 0}}}
    info = {"theory": theory | {"cobaya_clusters.HaloMassFunction": None}, "params": params}
    return cobaya.get_model(info | {"likelihood": {COUNTS: options}, "debug": 40})


def with_clusters(case: str, catalog: Catalog) -> tuple[Model, Expectation]:
    model = our_model(case, min(len(catalog.z), 40_000))
    counts = np.array([[len(catalog.z)]])
    cluster_likelihood(model).use_data(Data(counts, catalog=catalog))
    return model, expect(model, reference_point(model))


def exact_ln_rates(expected: Expectation, case: str, catalog: Catalog) -> Array:
    """ln of each cluster's density in redshift and all its measurements, by plain quadrature."""
    halos, z = expected.halos, np.linspace(*Z_RANGE, 21)
    ln_mass = np.linspace(math.log(1e12), math.log(3e16), 120)
    volume = expected.analysis.survey.solid_angle(z) * halos.cosmology.volume_element(z)
    density = halos.dndlnM(z, np.exp(ln_mass)) * volume[:, None]
    ln_density = RectBivariateSpline(z, ln_mass, np.log(density))
    root = SIGMA[: len(CASES[case]), None] * np.linalg.cholesky(CASES[case])
    (unit, by_unit), deviate = np.polynomial.legendre.leggauss(40), np.linspace(-6, 6, 25)
    by_deviate, fine = norm.pdf(deviate) / 2, np.linspace(-6, 6, 121)
    results = []
    for i, (z, snr) in enumerate(zip(catalog.z, catalog.richness, strict=True)):
        low, high = max(WEAKEST, snr - 6), snr + 6
        signal = low + (high - low) * (unit[:, None] + 1) / 2
        ln_mass = (np.log(signal) - root[0, 0] * deviate - mean_ln(0, 0, z)) / B[0]
        rate = np.exp(ln_density.ev(z, ln_mass)) * by_deviate * norm.pdf(snr - signal) / signal
        rate *= by_unit[:, None] * (high - low) / (2 * B[0])
        chance = np.ones_like(rate)
        for k in range(1, len(root)):  # given the signal's scatter, these are independent
            true = np.exp(
                (mean_ln(k, ln_mass, z) + root[k, 0] * deviate)[..., None] + root[k, k] * fine
            )
            residual = (catalog.columns[NAMES[k]][i] - true) / NOISE[k]
            chance *= np.exp(-(residual**2) / 2) @ norm.pdf(fine) * (0.1 * norm.pdf(0) / NOISE[k])
        results.append(np.vdot(rate, chance))
    return np.log(results)


def our_ln_rates(expected: Expectation, catalog: Catalog) -> Array:
    probes: Any = expected.analysis.catalog_probes
    abundance = probes["candidates"].rates(catalog, expected.halos, expected.values)
    return np.log(abundance) + probes["follow_up"].each(catalog, expected.sums, expected.values)


class scaling_relations:
    """For cosmocnc: from ln(M / 1e14 Msun) to ln O, and from that to O."""

    def __init__(self, observable: str, cnc_params: Any, **_: Any) -> None:
        self._k = NAMES.index(observable)
        self.skyfracs = [cnc_params["area_deg2"] * STERADIANS_PER_DEG2 / (4 * np.pi)]

    def initialise_scaling_relation(self, **_: Any) -> None:
        """Nothing depends on the cosmology."""

    def get_n_layers(self) -> int:
        return 2

    def precompute_scaling_relation(self, other_params: Any, **_: Any) -> None:
        self._at_unit_mass = mean_ln(self._k, math.log(1e14), other_params["zc"])

    def eval_scaling_relation(self, x0: Array, layer: int = 0, **_: Any) -> Array:
        return np.exp(x0) if layer else self._at_unit_mass + B[self._k] * x0

    def eval_derivative_scaling_relation(self, x0: Array, layer: int = 0, **_: Any) -> Array:
        return np.exp(x0) if layer else np.full_like(x0, B[self._k])

    def get_cutoff(self, layer: int = 0) -> float:
        return WEAKEST if layer else -np.inf


class scatter:
    """For cosmocnc."""

    def __init__(self, **_: Any) -> None:
        self._layers = CORRELATED * np.outer(SIGMA, SIGMA), np.diag(NOISE**2)

    def get_cov(self, observable1: str, observable2: str, layer: int = 0, **_: Any) -> float:
        return self._layers[layer][NAMES.index(observable1), NAMES.index(observable2)]


class cluster_catalogue_survey:
    """For cosmocnc."""

    def __init__(self, cnc_params: Any, **_: Any) -> None:
        rows = cnc_params["clusters"]
        self.catalogue = {"z": rows.z, "z_std": 0 * rows.z, "snr": rows.richness, **rows.columns}
        self.catalogue_patch = {name: np.zeros(len(rows.z), int) for name in NAMES}


def cosmocnc_step(provider: Any, case: str, catalog: Catalog, timed: int) -> tuple[float, Array]:
    """The milliseconds of a step with the mass function kept, and the first clusters' ln rates."""
    import cosmocnc

    sets = [NAMES[:2], NAMES[2:]] if case == "2+1" else [NAMES[:2]]
    code = cosmocnc.cluster_number_counts(
        cosmocnc.cnc_params_default
        | {"survey_sr": __file__, "survey_cat": __file__, "area_deg2": len(catalog.z)}
        | {"clusters": catalog.take(np.arange(timed)), "observables": sets, "obs_select": "snr"}
        | {"number_cores_data": 1, "number_cores_stacked": 1}
        | {"cosmology_tool": "cobaya", "cobaya_provider": provider}
        | {"obs_select_min": SNR_RANGE[0], "obs_select_max": SNR_RANGE[1]}
        | {"apply_obs_cutoff": {str(NAMES[:1]): True, str(NAMES[:2]): True, str(NAMES[2:]): False}}
        | {"mass_definition": "200m", "M_min": 1e13, "M_max": 1e16}
        | {"z_min": Z_RANGE[0], "z_max": Z_RANGE[1], "n_z": 50, "n_points": 4096}
        | {"n_points_data_lik": 64, "sigma_mass_prior": 5}
    )
    code.scal_rel_params = {"q_cutoff": WEAKEST}
    code.initialise()
    code.get_hmf()
    times = []
    for _ in range(3 if timed <= 500 else 1):
        start = time.process_time()
        code.get_cluster_abundance()
        code.get_number_counts()
        counted = time.process_time()
        code.get_log_lik_data()
        times.append(counted - start + (time.process_time() - counted) * len(catalog.z) / timed)
    found = code.cpdf_dict
    rates = [simpson(found[f"cpdf_{i}_0"], x=found[f"lnm_vec_{i}_0"]) for i in range(CHECKED)]
    return 1e3 * float(np.median(times)), np.log(rates)


def our_step(model: Model, rounds: int = 5) -> float:
    """The slower of the steps in the signal's amplitude and in its scatter."""
    steps = {name: loglike_step(model, name) for name in ("snr_A", "snr_sigma")}
    return max(milliseconds(steps, rounds).values())


def main() -> None:
    clusters = cobaya_clusters.mock(our_model("3", 17_000), seed=1).data.catalog
    assert clusters is not None
    provider = cosmocnc_camb(np.linspace(*Z_RANGE, 50)).provider
    for case in CASES:
        for size in 500, 15_000:
            catalog = clusters.take(np.arange(size))
            model, expected = with_clusters(case, catalog)
            ours = our_step(model)
            print(f"{case:3} {size:6} clusters: {ours:6.2f} ms", end="")
            if case == "3":
                print("; cosmocnc cannot correlate three")
                continue
            timed = size if "--full" in sys.argv else min(size, PEER_TIMED)
            with contextlib.redirect_stdout(io.StringIO()):
                theirs, ln_rates = cosmocnc_step(provider, case, catalog, timed)
            print(f"; cosmocnc {theirs:.0f} ms, {theirs / ours:.0f} times ours")
            exact = exact_ln_rates(expected, case, catalog.take(np.arange(CHECKED)))
            found = {"ours": our_ln_rates(expected, catalog)[:CHECKED], "cosmocnc": ln_rates}
            errors = {name: x - exact for name, x in found.items()}
            each = (f"{name} {x.mean():+.5f} +- {x.std():.5f}" for name, x in errors.items())
            print(f"    error of a cluster's ln rate: {'; '.join(each)}")
    for size in 1500, 15_000, 150_000:
        tracemalloc.start()
        model, _ = with_clusters("2", clusters.take(np.arange(size) % len(clusters.z)))
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        loglike_step(model, "snr_A")
        kept, peak = (each - before for each in tracemalloc.get_traced_memory())
        tracemalloc.stop()
        print(
            f"2   {size:6} clusters: {1e3 * our_step(model, 2) / size:.2f} us each; "
            f"{kept / 1e6:.1f} MB kept, {peak / 1e6:.1f} MB at the peak"
        )


if __name__ == "__main__":
    main()
