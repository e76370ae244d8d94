"""Compare a chain's chi2 with CAMB's, and find how far its means would move."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import as_completed
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import cobaya
import numpy as np
from cobaya.conventions import get_chi2_name
from cobaya.model import Model
from tqdm import tqdm

from ..aliases import Array
from .camb_runs import worker_pool

#: Makes a context in which a model calls CAMB at every point.
Exact = Callable[[Model], AbstractContextManager[None]]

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


def _evaluate(exact: Exact, point: dict[str, float]) -> dict[str, float]:
    """Each likelihood's chi2 and the derived parameters, under their names in a chain."""
    with exact(_worker_model[0]):
        loglikes, derived = _worker_model[0].loglikes(point, as_dict=True)
    return derived | {get_chi2_name(name): -2 * value for name, value in loglikes.items()}


def compare(
    info: dict[str, Any],
    columns: Mapping[str, Array],
    exact: Exact,
    samples: int,
    seed: int,
    workers: int | None,
    progress: bool,
) -> Verification:
    """Run CAMB at `samples` draws from the chain of the input `info`, whose `columns` are given."""
    # Here a mistake, such as a missing data file, is reported as itself and not as a dead worker.
    model = cobaya.get_model(info, debug=logging.WARNING)
    weights = columns["weight"] / columns["weight"].sum()
    rows = np.random.default_rng(seed).choice(len(weights), int(samples), p=weights)

    sampled = list(model.parameterization.sampled_params())
    points = [{name: columns[name][row] for name in sampled} for row in rows]
    with worker_pool(workers, _start_worker, info) as pool:
        futures = [pool.submit(_evaluate, exact, point) for point in points]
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
