"""Regenerate PlanckPrior's Gaussians: python -m cobaya_clusters.planck_chains FOLDER."""

import argparse
from collections.abc import Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
import yaml
from cobaya import mpi

from .aliases import Array
from .cli.report import table
from .components.planck_prior import GAUSSIANS_FILE

#: Planck Collaboration (2020, arXiv:1807.06209), Table 2, TT,TE,EE+lowE+lensing: mean and error.
PUBLISHED = {
    "ombh2": (0.02237, 0.00015),
    "omch2": (0.1200, 0.0012),
    "theta_MC_100": (1.04092, 0.00031),
    "tau": (0.0544, 0.0073),
    "logA": (3.044, 0.014),
    "ns": (0.9649, 0.0042),
}
_RANGES = {
    "ombh2": (0.005, 0.1),
    "omch2": (0.001, 0.99),
    "theta_MC_100": (0.5, 10),
    "tau": (0.01, 0.8),
    "logA": (1.61, 3.91),
    "ns": (0.8, 1.2),
}
# Each model's further variable, and the parameter behind it.
_EXTENSIONS: dict[str, dict[str, dict[str, Any]]] = {
    "lcdm": {},
    "wcdm": {"ln_minus_w": {"w": {"prior": [-2.5, -0.4], "ref": [-1.2, 0.05], "proposal": 0.2}}},
    "mnu": {"mnu": {"mnu": {"prior": [0, 1], "ref": [0.08, 0.01], "proposal": 0.05}}},
}
_DERIVED = ("H0", "omegam", "sigma8", "S8")
_BURN_IN = 0.2
_HEADER = """\
# Made by `python -m cobaya_clusters.planck_chains`; see docs/planck.md.
# The means and errors of lcdm are from Planck Collaboration (2020, arXiv:1807.06209), Table 2.
"""


def planck_likelihoods(low_t_dataset: str | None = None) -> dict[str, Any]:
    """TT,TE,EE + low E + lensing. `low_t_dataset` replaces plik-lite's data and low-l TT."""
    high_l = "planck_2018_highl_plik.TTTEEE_lite_native"
    temperature: dict[str, Any] = {high_l: None, "planck_2018_lowl.TT": None}
    if low_t_dataset:
        temperature = {high_l: {"dataset_file": low_t_dataset}}
    return temperature | {"planck_2018_lowl.EE": None, "planck_2018_lensing.native": None}


def planck_input(model: str, low_t_dataset: str | None = None) -> dict[str, Any]:
    """A Cobaya input for Planck alone."""
    params: dict[str, Any] = {
        name: {"prior": list(_RANGES[name]), "ref": [mean, sigma / 2], "proposal": sigma / 2}
        for name, (mean, sigma) in PUBLISHED.items()
    }
    params["theta_MC_100"]["drop"] = params["logA"]["drop"] = True
    params |= {
        "cosmomc_theta": {"value": "lambda theta_MC_100: theta_MC_100 / 100", "derived": False},
        "As": {"value": "lambda logA: 1e-10 * np.exp(logA)", "derived": False},
        "mnu": 0.06,
        "H0": None,
        "omegam": None,
        "sigma8": None,
        "S8": {"derived": "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"},
    }
    for extension in _EXTENSIONS[model].values():
        params |= extension
    extra_args = {
        "lens_potential_accuracy": 1,
        "num_massive_neutrinos": 3 if model == "mnu" else 1,
        "nnu": 3.046,
        "halofit_version": "mead",
        "theta_H0_range": [20, 100],
    }
    return {
        "theory": {"cobaya_clusters.FastCAMB": {"path": "global", "extra_args": extra_args}},
        "likelihood": planck_likelihoods(low_t_dataset),
        "params": params,
        "sampler": {"mcmc": {"Rminus1_stop": 0.015, "oversample_power": 0, "seed": 1}},
    }


def gaussian_from_chi2(x: Array, chi2: Array, weights: Array) -> tuple[Array, Array]:
    """Mean and covariance of the Gaussian whose chi2 best fits that of samples (n, variables).

    Unlike the samples' moments, these do not depend on where the priors cut the posterior.
    """
    centre, scale = x.mean(axis=0), x.std(axis=0)
    u = np.column_stack([np.ones(len(x)), (x - centre) / scale])
    rows, columns = np.transpose(list(combinations_with_replacement(range(u.shape[1]), 2)))
    root = np.sqrt(weights)
    form = np.zeros((u.shape[1],) * 2)
    terms = u[:, rows] * u[:, columns] * root[:, None]
    form[rows, columns] = np.linalg.lstsq(terms, chi2 * root, rcond=None)[0]
    form = (form + form.T) / 2
    covariance = np.linalg.inv(form[1:, 1:])
    return centre - scale * (covariance @ form[0, 1:]), covariance * np.outer(scale, scale)


def fit_gaussian(model: str, samples: Any) -> dict[str, Any]:
    """The entry of planck_gaussians.yaml for a model's getdist samples."""
    names = [*PUBLISHED, *_EXTENSIONS[model]]
    columns = [np.log(-samples["w"]) if n == "ln_minus_w" else samples[n] for n in names]
    if model == "lcdm":
        mean, sigma = np.transpose(list(PUBLISHED.values()))
        covariance = np.cov(columns, aweights=samples.weights)
    else:  # every prior is flat but the calibration's, which is marginalised over
        x = np.column_stack([*columns, samples["A_planck"]])
        mean, covariance = gaussian_from_chi2(x, 2 * samples.loglikes, samples.weights)
        mean, covariance = mean[:-1], covariance[:-1, :-1]
        sigma = np.sqrt(np.diag(covariance))
    correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    return {
        "parameters": names,
        "mean": [float(f"{value:.7g}") for value in mean],
        "sigma": [float(f"{value:.5g}") for value in sigma],
        "correlation": np.round(correlation, 4).tolist(),
    }


def compare(model: str, gaussian: dict[str, Any], samples: Any) -> list[tuple[Any, ...]]:
    """Each parameter's mean and error in the chain, and the Gaussian's shift and ratio of errors.

    The Gaussian is drawn from under the chain's own priors, and the derived parameters come from
    a cubic fit to the chain's.
    """
    covariance = np.outer(gaussian["sigma"], gaussian["sigma"]) * gaussian["correlation"]
    draws = np.random.default_rng(0).multivariate_normal(gaussian["mean"], covariance, 200_000)
    names, weights = list(PUBLISHED), np.ones(len(draws))
    for extension in _EXTENSIONS[model].values():
        [(name, info)] = extension.items()
        names.append(name)
        if name == "w":  # the prior is flat in w, not in its logarithm
            weights = np.exp(draws[:, -1])
            draws[:, -1] = -weights
        inside = (draws[:, -1] > info["prior"][0]) & (draws[:, -1] < info["prior"][1])
        draws, weights = draws[inside], weights[inside]
    x = np.column_stack([samples[name] for name in names])

    def cubic(points: Array) -> Array:
        u = np.column_stack([np.ones(len(points)), (points - x.mean(axis=0)) / x.std(axis=0)])
        powers = combinations_with_replacement(range(u.shape[1]), 3)
        return np.column_stack([u[:, list(term)].prod(axis=1) for term in powers])

    derived = np.column_stack([samples[name] for name in _DERIVED])
    draws = np.column_stack([draws, cubic(draws) @ np.linalg.lstsq(cubic(x), derived)[0]])
    weights = weights * (draws[:, len(names)] < 100)  # theta_H0_range
    mean = np.average(draws, axis=0, weights=weights)
    sigma = np.sqrt(np.average((draws - mean) ** 2, axis=0, weights=weights))
    names += _DERIVED
    chain_mean, chain_sigma = samples.mean(names), np.array([samples.std(n) for n in names])
    shifts, ratios = (mean - chain_mean) / chain_sigma, sigma / chain_sigma
    return [
        (
            name,
            f"{chain_mean[i]:.6g}",
            f"{chain_sigma[i]:.3g}",
            f"{shifts[i]:+.2f}",
            f"{ratios[i]:.2f}",
        )
        for i, name in enumerate(names)
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the chains, which resume, and the result")
    parser.add_argument("--models", nargs="+", choices=_EXTENSIONS, default=list(_EXTENSIONS))
    parser.add_argument("--low-t-dataset", help="a plik-lite .dataset that includes low-l TT")
    arguments = parser.parse_args(argv)
    gaussians, reports = yaml.safe_load(GAUSSIANS_FILE.read_text()), []
    for model in arguments.models:
        prefix = str(arguments.folder.absolute() / f"planck_{model}")
        info = planck_input(model, arguments.low_t_dataset)
        if model != "lcdm" and (proposal := arguments.folder / "planck_lcdm.covmat").exists():
            info["sampler"]["mcmc"]["covmat"] = str(proposal)
        cobaya.run(info, output=prefix, resume=True)
        if mpi.is_main_process():
            samples = cobaya.load_samples(prefix, skip=_BURN_IN, combined=True, to_getdist=True)
            gaussians[model] = fit_gaussian(model, samples)
            header = [model, "chain's mean", "error", "Gaussian - chain (sigma)", "ratio of errors"]
            reports.append(table(header, compare(model, gaussians[model], samples)))
    if mpi.is_main_process():
        result = arguments.folder / GAUSSIANS_FILE.name
        text = yaml.safe_dump(gaussians, default_flow_style=None, sort_keys=False, width=100)
        result.write_text(_HEADER + text)
        print(*reports, f"Wrote {result}. To use it, copy it to {GAUSSIANS_FILE}.", sep="\n\n")


if __name__ == "__main__":
    main()
