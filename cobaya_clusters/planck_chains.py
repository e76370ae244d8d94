"""Refit and check PlanckPrior's Gaussians: python -m cobaya_clusters.planck_chains FOLDER.

Each is a fit to the chi2 of the real likelihoods at scattered cosmologies. It is checked by
sampling it with BAO and supernovae, and weighting the samples to the real likelihoods.
"""

import argparse
import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
import yaml
from cobaya.model import Model
from tqdm import tqdm

from .aliases import Array
from .cli.result import table
from .components.planck_prior import GAUSSIANS_FILE
from .cosmology.planck_models import EXTENSIONS, PUBLISHED, variable
from .data.output import new_files
from .statistics.quadratic import gaussian_from_chi2

_RANGES = {"tau": (0.01, 0.8), "w": (-3, 1), "wa": (-3, 2), "mnu": (0, 1)}
_STARTS = {"w": (-1, 0.05), "wa": (-0.1, 0.03), "mnu": (0.06, 0.01)}
_DERIVED = ("H0", "omegam", "sigma8", "S8")
_DISTANCES = {"bao.desi_dr2": None, "sn.union3": None}
_CALIBRATION = 0.0025  # the width of Planck's prior on A_planck
_FITTED, _CHECKED = 1200, 300  # cosmologies
_HEADER = """\
# See `python -m cobaya_clusters.planck_chains` and docs/planck.md.
# The means and errors of lcdm are from Planck Collaboration (2020, arXiv:1807.06209), Table 2.
"""


def planck_likelihoods(low_t_dataset: str | None = None) -> dict[str, Any]:
    """TT,TE,EE + low E + lensing. `low_t_dataset` replaces plik-lite's data and low-l TT."""
    high_l = "planck_2018_highl_plik.TTTEEE_lite_native"
    temperature: dict[str, Any] = {high_l: None, "planck_2018_lowl.TT": None}
    if low_t_dataset:
        temperature = {high_l: {"dataset_file": low_t_dataset}}
    return temperature | {"planck_2018_lowl.EE": None, "planck_2018_lensing.native": None}


def planck_input(model: str, likelihoods: Mapping[str, Any]) -> dict[str, Any]:
    """A Cobaya input with these likelihoods and the parameters of one of the Gaussians."""
    freed = EXTENSIONS[model][0]
    params: dict[str, Any] = {"mnu": 0.06}
    for name, (mean, sigma) in (PUBLISHED | {name: _STARTS[name] for name in freed}).items():
        prior = _RANGES.get(name, (mean - 20 * sigma, mean + 20 * sigma))
        params[name] = {"prior": list(prior), "ref": [mean, sigma / 2], "proposal": sigma}
    params["theta_MC_100"]["drop"] = params["logA"]["drop"] = True
    params |= {
        "cosmomc_theta": {"value": "lambda theta_MC_100: theta_MC_100 / 100", "derived": False},
        "As": {"value": "lambda logA: 1e-10 * np.exp(logA)", "derived": False},
    }
    extra_args = {
        "lens_potential_accuracy": 1,
        "num_massive_neutrinos": 3 if "mnu" in freed else 1,
        "nnu": 3.046,
        "halofit_version": "mead",
        "theta_H0_range": [20, 100],
        "dark_energy_model": "ppf",
    }
    theory = {"camb": {"path": "global", "extra_args": extra_args}}
    return {
        "theory": theory,
        "likelihood": dict(likelihoods),
        "params": params,
        "debug": logging.ERROR,
    }


def real_planck(model: str, low_t_dataset: str | None = None) -> Model:
    info = planck_input(model, planck_likelihoods(low_t_dataset))
    info["params"] |= dict.fromkeys(_DERIVED)
    info["params"]["S8"] = {"derived": "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"}
    return cobaya.get_model(info)


def evaluated(
    planck: Model, points: Iterator[dict[str, float]], size: int
) -> list[dict[str, float]]:
    """The first `size` points that CAMB can compute, with their derived parameters and `chi2`.

    The calibration is marginalised over, as the lowest point of a parabola.
    """

    def rows() -> Iterator[dict[str, float]]:
        for point in points:
            steps = [point | {"A_planck": 1 + n * _CALIBRATION} for n in (-1, 0, 1)]
            if np.isfinite(planck.loglike(steps[0], return_derived=False)):
                found = [planck.loglikes(each, as_dict=True) for each in steps]
                low, middle, high = (-2 * sum(loglikes.values()) for loglikes, _ in found)
                chi2 = middle - (high - low) ** 2 / (8 * (low + high + 2 - 2 * middle))
                yield (
                    point
                    | {name: float(found[1][1][name]) for name in _DERIVED}
                    | {"chi2": float(chi2)}
                )

    return list(tqdm(islice(rows(), size), total=size, disable=None, leave=False))


def scattered(model: str) -> Iterator[dict[str, float]]:
    """Cosmologies over all that Planck allows, and more densely where BAO allow them too."""
    rng, freed = np.random.default_rng(0), EXTENSIONS[model][0]
    mean, covariance = _moments(yaml.safe_load(GAUSSIANS_FILE.read_text())["lcdm"])
    while True:
        point = dict(
            zip(PUBLISHED, rng.multivariate_normal(mean, 1.3 * covariance).tolist(), strict=True)
        )
        w, wa = rng.multivariate_normal([-0.85, -0.6], [[0.0625, -0.19], [-0.19, 0.81]])
        if rng.random() < 0.6:
            w, wa = rng.uniform(*_RANGES["w"]), rng.uniform(*_RANGES["wa"])
        further = {"w": float(w), "wa": float(wa), "mnu": rng.exponential(0.15)}
        yield point | {name: further[name] for name in freed}


def _moments(gaussian: Mapping[str, Any]) -> tuple[Array, Array]:
    sigma = gaussian["sigma"]
    return np.array(gaussian["mean"]), np.outer(sigma, sigma) * gaussian["correlation"]


def _variables(names: Sequence[str], rows: Sequence[Mapping[str, float]]) -> Array:
    return np.array([[variable(name, row) for name in names] for row in rows])


def fit_gaussian(model: str, rows: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """The entry of planck_gaussians.yaml for `evaluated` points."""
    names = [*PUBLISHED, *EXTENSIONS[model][1]]
    x, chi2 = _variables(names, rows), np.array([row["chi2"] for row in rows])
    weights = np.exp(-np.maximum(chi2 - chi2.min() - 10, 0) / 6)  # the far tails count less
    mean, covariance = gaussian_from_chi2(x, chi2, weights)
    sigma = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sigma, sigma)
    if model == "lcdm":
        mean, sigma = np.transpose(list(PUBLISHED.values()))
    return {
        "parameters": names,
        "mean": [float(f"{value:.8g}") for value in mean],
        "sigma": [float(f"{value:.7g}") for value in sigma],
        "correlation": np.round(correlation, 6).tolist(),
    }


def posterior_points(model: str) -> Iterator[dict[str, float]]:
    """Points drawn from the shipped Gaussian times BAO, supernovae and flat priors."""
    info = planck_input(model, {"cobaya_clusters.PlanckPrior": {"model": model}, **_DISTANCES})
    info["sampler"] = {
        "cobaya_clusters.FastSampler": {"effective_samples": _CHECKED, "seed": 1, "workers": 1}
    }
    samples = cobaya.run(info)[1].samples(to_getdist=True)
    names = [*PUBLISHED, *EXTENSIONS[model][0]]
    chosen = np.random.default_rng(0).choice(
        samples.numrows, 2 * _CHECKED, p=samples.weights / samples.norm
    )
    return ({name: float(samples[name][index]) for name in names} for index in chosen)


def compare(
    gaussian: Mapping[str, Any], rows: Sequence[Mapping[str, float]]
) -> list[tuple[str, ...]]:
    """Each parameter's real mean and error, and the Gaussian's shift and ratio of errors.

    `rows` are `evaluated` draws from the Gaussian's posterior. Both sides use the same draws, so
    most of the sampling noise cancels.
    """
    mean, covariance = _moments(gaussian)
    residuals = _variables(gaussian["parameters"], rows) - mean
    error = np.vecdot(residuals, np.linalg.solve(covariance, residuals.T).T)
    error -= [row["chi2"] for row in rows]
    weights, lines = np.exp((error - error.max()) / 2), []
    for name in (name for name in rows[0] if name != "chi2"):
        values = np.array([row[name] for row in rows])
        centre, sigma = (
            np.average(values, weights=weights),
            np.cov(values, aweights=weights, ddof=0) ** 0.5,
        )
        shift, ratio = (values.mean() - centre) / sigma, values.std() / sigma
        lines.append((name, f"{centre:.6g}", f"{sigma:.3g}", f"{shift:+.2f}", f"{ratio:.2f}"))
    return [*lines, ("rms error of chi2", "", "", "", f"{error.std():.2f}")]


def _write(file: Path, content: Any, header: str = "") -> None:
    text = yaml.safe_dump(content, default_flow_style=None, sort_keys=False, width=120)
    with new_files([file], force=True) as (draft,):
        draft.write_text(header + text)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="for the points, which are reused, and the result"
    )
    parser.add_argument("--models", nargs="+", choices=EXTENSIONS, default=list(EXTENSIONS))
    parser.add_argument("--low-t-dataset", help="a plik-lite .dataset that includes low-l TT")
    parser.add_argument("--check", action="store_true", help="check the shipped ones instead")
    arguments = parser.parse_args(argv)
    gaussians = yaml.safe_load(GAUSSIANS_FILE.read_text())
    for model in arguments.models:
        planck = real_planck(model, arguments.low_t_dataset)
        if arguments.check:
            rows = evaluated(planck, posterior_points(model), _CHECKED)
            header = [model, "mean", "error", "shift in sigma", "ratio of errors"]
            print(table(header, compare(gaussians[model], rows)), end="\n\n", flush=True)
            continue
        if not (file := arguments.folder / f"planck_{model}_points.yaml").exists():
            _write(file, evaluated(planck, scattered(model), _FITTED))
        gaussians[model] = fit_gaussian(model, yaml.safe_load(file.read_text()))
    if not arguments.check:
        _write(result := arguments.folder / GAUSSIANS_FILE.name, gaussians, _HEADER)
        print(f"Wrote {result}. To use it, copy it to {GAUSSIANS_FILE}, and run with --check.")


if __name__ == "__main__":
    main()
