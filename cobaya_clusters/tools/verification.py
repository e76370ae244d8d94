"""Check a chain that ran on FastCAMB against CAMB itself."""

import logging
from concurrent.futures import as_completed
from dataclasses import dataclass
from os import PathLike
from typing import Any

import cobaya
import numpy as np
from cobaya.component import get_component_class
from cobaya.conventions import get_chi2_name
from cobaya.model import Model
from tqdm import tqdm

from .. import options
from ..aliases import Array
from ..chains import chain_input, chain_prefix
from ..components.fast_camb import FastCAMB, exact
from ..errors import InputError
from ..fast_camb.camb_runs import worker_pool

#: A chain passes if its rms error of chi2, and every shift in sigma, is below these.
MAX_CHI2_ERROR, MAX_SHIFT = 0.2, 0.05

_worker_model: list[Model] = []


@dataclass(frozen=True)
class Verification:
    """Errors are the chain's values minus CAMB's; shifts are what CAMB would do to each mean."""

    chi2_errors: Array  # (samples,); infinite where CAMB gives zero likelihood
    likelihood_rms: dict[str, float]  # the rms error of each likelihood's chi2
    shifts: dict[str, float]  # in posterior standard deviations
    shift_errors: dict[str, float]  # their Monte Carlo errors

    @property
    def chi2_rms(self) -> float:
        return float(np.sqrt(np.mean(self.chi2_errors**2)))

    @property
    def passed(self) -> bool:
        small_shifts = all(abs(shift) < MAX_SHIFT for shift in self.shifts.values())
        return self.chi2_rms < MAX_CHI2_ERROR and small_shifts


def _start_worker(info: dict[str, Any]) -> None:
    _worker_model.append(cobaya.get_model(info, debug=logging.CRITICAL))


def _evaluate(point: dict[str, float]) -> dict[str, float]:
    """Each likelihood's chi2 and the derived parameters, under their names in a chain."""
    with exact(_worker_model[0]):
        loglikes, derived = _worker_model[0].loglikes(point, as_dict=True)
    return derived | {get_chi2_name(name): -2 * value for name, value in loglikes.items()}


def _load_input(prefix: str) -> dict[str, Any]:
    info = chain_input(prefix)
    classes = [
        settings.get("external")
        or get_component_class(name, "theory", settings.get("python_path"), settings.get("class"))
        for name, settings in info.get("theory", {}).items()
    ]
    if not any(isinstance(each, type) and issubclass(each, FastCAMB) for each in classes):
        raise InputError(f"The chain {prefix} did not use FastCAMB: there is nothing to verify.")
    blocks = ("params", "prior", "theory", "likelihood", "packages_path")
    return {block: info[block] for block in blocks if info.get(block)}


def verify(
    chain: str | PathLike[str],
    samples: int = 100,
    burn_in: float = 0.3,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Verification:
    """Re-evaluate `samples` draws from the chain whose `output` prefix is `chain`, with CAMB.

    Call it from the folder in which the chain ran, so that relative paths to data still hold.
    """
    options.number("samples", samples, above=2, at_most=100_000)
    options.number("burn_in", burn_in, above=-1e-9, at_most=0.95)
    options.number("seed", seed, above=-1)
    if workers is not None:
        options.number("workers", workers, above=0)
    prefix = chain_prefix(chain)
    info = _load_input(prefix)
    # Here a mistake, such as a missing data file, is reported as itself and not as a dead worker.
    model = cobaya.get_model(info, debug=logging.WARNING)
    collections = [each for each in cobaya.load_samples(prefix, skip=burn_in) if len(each)]
    if sum(map(len, collections)) < 10:
        raise InputError(f"The chain {prefix} has too few samples to verify. Run it for longer.")
    for collection in collections:
        collection.reset_temperature()
    columns = {
        name: np.concatenate([each[name].to_numpy(dtype=float) for each in collections])
        for name in collections[0].columns
    }
    weights = columns["weight"] / columns["weight"].sum()
    rows = np.random.default_rng(seed).choice(len(weights), int(samples), p=weights)

    sampled = list(model.parameterization.sampled_params())
    with worker_pool(workers, _start_worker, info) as pool:
        futures = [pool.submit(_evaluate, {p: columns[p][row] for p in sampled}) for row in rows]
        hidden = None if progress else True
        for future in tqdm(as_completed(futures), "CAMB", len(rows), disable=hidden):
            future.result()
    truth = {name: np.array([f.result()[name] for f in futures]) for name in futures[0].result()}

    errors = {
        n: columns[get_chi2_name(n)][rows] - truth[get_chi2_name(n)] for n in model.likelihood
    }
    chi2_errors = np.sum(list(errors.values()), axis=0)
    shifts, shift_errors = {}, {}
    derived = [n for n in model.parameterization.derived_params() if not n.startswith("chi2")]
    with np.errstate(invalid="ignore"):
        # Importance weights, of mean one. Comparing the same draws with and without them leaves
        # a Monte Carlo error that is as small as the weights' scatter.
        importance = np.exp((chi2_errors - chi2_errors.max()) / 2)
        importance /= importance.mean()
        for name in sampled + derived:
            mean = weights @ columns[name]
            sigma = np.sqrt(weights @ (columns[name] - mean) ** 2)
            if sigma > 1e-7 * abs(mean):
                stored = columns[name][rows]
                terms = (importance * (truth.get(name, stored) - mean) - (stored - mean)) / sigma
                shifts[name] = float(terms.mean())
                shift_errors[name] = float(terms.std(ddof=1) / np.sqrt(len(rows)))
    by_likelihood = {name: float(np.sqrt(np.mean(each**2))) for name, each in errors.items()}
    return Verification(chi2_errors, by_likelihood, shifts, shift_errors)
