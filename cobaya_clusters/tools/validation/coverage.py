"""Fit many mocks of an input, and test whether the posteriors cover the truth."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from tqdm import tqdm

from ... import __version__
from ...aliases import Array
from ...chains import load_chain
from ...components.workers import Workers
from ...data.output import FilePath, free_paths
from ...errors import InputError, UnphysicalError
from ...fast_camb.cache import default_folder, key
from ...inference.journal import Journal
from ...inference.sampling import MAX_PARAMETERS
from ...inference.weights import resample
from ...options import number
from ..inputs import Source, load_input
from ..report.chain import chain_points
from ..report.goodness import TOTAL, Chi2, PredictiveCheck, checks, chi2_at
from .experiment import Experiment, Experiments, has_given_errors
from .mock_fits import WIDENING, around_the_data, fit_mock, sample_prior
from .verdict import JOINT, MIN_EFFECTIVE, MockFit, Validation

_FAST_CAMB = "cobaya_clusters.FastCAMB"
_POINTS, _REPLICATES = 500, 20  # of a chain, and of the data at each


def _load(source: Source) -> dict[str, Any]:
    """The input on FastCAMB, since tens of thousands of cosmologies would take CAMB a day."""
    info = load_input(source)
    if isinstance(theory := info.get("theory"), Mapping):
        info["theory"] = {_FAST_CAMB if n == "camb" else n: each for n, each in theory.items()}
    return info


def _tested(fitted: Experiment, sky: Experiment, prior: Mapping[str, Array]) -> tuple[str, ...]:
    """The parameters that vary in the fit, and that have a value in the mocks' model."""
    derived = [
        name
        for name in fitted.derived
        if np.ptp(prior[name]) > 1e-7 * np.abs(prior[name]).max() and not name.startswith("chi2")
    ]
    known = {*sky.names, *sky.derived, *sky.model.parameterization.constant_params()}
    names = tuple(name for name in [*fitted.model.prior.params, *derived] if name in known)
    if not names:
        raise InputError("`truth` has none of the parameters that the input samples or derives.")
    return names


def _fit_all(
    workers: Workers[Experiments], jobs: list[tuple[Any, ...]], journal: Journal, progress: bool
) -> list[MockFit]:
    """A killed run's fits are kept, if the first of them still comes out the same."""
    kept, fits = journal.read(), [fit_mock(workers.state, *jobs[0])]
    first = fits[0].to_row()
    if kept and kept[0].shape == first.shape and np.allclose(kept[0], first, 1e-6, 0, True):
        fits = [MockFit.from_row(row) for row in kept]
    else:
        journal.clear()
        journal.add(first)
    hidden, rest = None if progress else True, workers.map(fit_mock, jobs[len(fits) :])
    for fit in tqdm(rest, "Mocks", len(jobs), initial=len(fits), disable=hidden):
        fits.append(fit)
        journal.add(fit.to_row())
    journal.clear()
    return fits


def _coverage(
    workers: Workers[Experiments],
    reference: bool,
    near_data: bool,
    mocks: int,
    samples: int,
    seed: int,
    progress: bool,
) -> Validation:
    fitted, sky, rng = workers.state.fitted, workers.state.sky, np.random.default_rng(seed)
    near, notes, at_reference = None, [], reference or not sky.names
    if near_data and not at_reference:
        near = around_the_data(workers, rng)
        notes.append(
            "The priors are too wide to draw surveys from. So the truths and the fits share one "
            f"more: a Gaussian {WIDENING} times as wide as the input's own posterior."
        )
    if any(has_given_errors(each.analysis) for each in sky.clusters.values()):
        notes.append("The counts were drawn with the covariance given, which is thus not tested.")
    if at_reference:
        truths = np.tile(sky.reference, (mocks, 1))
    else:
        drawn = sample_prior(workers, near, max(400, 3 * mocks), rng)
        truths = drawn.values[resample(drawn.weights, mocks, rng)]
    # Small steps from `ref` show which derived parameters vary.
    spread = fitted.space.values(
        fitted.space.quantiles(rng.uniform(0.1, 0.9, (8, len(fitted.names))))
    )
    values = fitted.reference + np.logspace(-3, -2, 8)[:, None] * (spread - fitted.reference)
    fitted.data = {}
    seen = fitted.evaluations(fitted.rows(values))
    possible = np.isfinite(seen.log_density) | np.isinf(seen.log_density).all()
    names = _tested(fitted, sky, fitted.quantities(values[possible], seen.records[possible]))

    from_prior = not reference and set(fitted.names) <= set(sky.names)
    names += (JOINT,) * from_prior
    jobs = [(near, names, samples, *job) for job in zip(truths, rng.spawn(mocks), strict=True)]
    name = key(
        __version__, repr([each.model.info() for each in (fitted, sky)]), truths, samples, seed
    )
    fits = _fit_all(workers, jobs, Journal(Path(default_folder()) / "validate" / name), progress)
    at_truth = set(fitted.names) <= set(names)
    return Validation(names, fits, fitted.data_points, from_prior, at_truth, notes)


def _replicate(
    both: Experiments, values: Array, rng: np.random.Generator
) -> dict[str, Chi2] | None:
    try:
        return chi2_at(both.fitted, values, _REPLICATES, rng)
    except UnphysicalError:  # rounding in the chain's file has put it over a limit
        return None


def _predictive(
    workers: Workers[Experiments], chain: FilePath, seed: int, progress: bool
) -> PredictiveCheck:
    rng = np.random.default_rng(seed)
    points = chain_points(load_chain(chain), workers.state.fitted.model, _POINTS, rng)
    found = workers.map(_replicate, list(zip(points, rng.spawn(_POINTS), strict=True)))
    found = tqdm(found, "Replicates", _POINTS, disable=None if progress else True)
    return checks([each for each in found if each])[TOTAL]


def _check(both: Experiments, needs_data: bool) -> None:
    fitted = both.fitted
    if not 0 < len(fitted.names) <= MAX_PARAMETERS:
        raise InputError(
            f"The input samples {len(fitted.names)} parameters, and `validate` needs from 1 to "
            f"{MAX_PARAMETERS}. Give a parameter a `prior` to sample it, or a value to fix it."
        )
    if fitted.layout != both.sky.layout:
        raise InputError(
            "`truth` must have the input's cluster likelihoods in the same order, with the same "
            "bins, sky cells and measurements beside the counts."
        )
    if needs_data and len(fitted.data) < len(fitted.clusters):
        raise InputError(
            "A posterior predictive p-value needs the data. Give `counts` or `catalog`; "
            "relative paths start from the working directory."
        )


def validate(
    source: Source,
    mocks: int = 200,
    *,
    truth: Source | None = None,
    reference: bool = False,
    chain: FilePath | None = None,
    samples: int = MIN_EFFECTIVE,
    seed: int = 0,
    workers: int | None = None,
    output: FilePath | None = None,
    force: bool = False,
    progress: bool = True,
) -> Validation | PredictiveCheck:
    """Test the posteriors of a Cobaya input on seeded mocks; the result's `passed` is the verdict.

    The mocks come from `truth`, by default the input itself, at parameters drawn from its prior or,
    with `reference`, at its reference point. Each posterior needs `samples` effective samples.
    With `chain`, the `output` prefix of a run on the input's own data, it gives their posterior
    predictive p-value instead. `output` names a plot. `workers` defaults to all cores, or
    to MPI's ranks. A run that was killed goes on from where it was.
    """
    limits = {"mocks": (mocks, 2, 1e5), "samples": (samples, MIN_EFFECTIVE, 1e5)}
    limits |= {"seed": (seed, 0, 2**63), "workers": (1 if workers is None else workers, 1, 4096)}
    for name, (value, least, most) in limits.items():
        if not least <= number(name, value) <= most or value % 1:
            raise InputError(f"`{name}` must be a whole number from {least} to {most:g}.")
    if chain is not None and (truth is not None or reference):
        raise InputError("`chain` tests the real data, and `truth` and `reference` make mocks.")
    if output is not None:
        if Path(output).suffix.lower() not in (".png", ".pdf", ".svg"):
            raise InputError(f"The plot {output} must end in .png, .pdf or .svg.")
        free_paths([output], force)

    inputs = _load(source), None if truth is None else _load(truth)
    both = Experiments.of(*inputs)
    _check(both, needs_data=chain is not None)
    near_data = chain is not None or both.sky.is_too_wide()
    # FastCAMB is trained here, so that other processes find its fit on disk.
    pool = Workers(
        both.prepare(near_data), partial(Experiments.prepared, *inputs, near_data), workers
    )
    result: Validation | PredictiveCheck
    if chain is not None:
        result = pool.lead(partial(_predictive, pool, chain, int(seed), progress))
    else:
        sizes = int(mocks), int(samples), int(seed)
        result = pool.lead(partial(_coverage, pool, reference, near_data, *sizes, progress))
    if output is not None and mpi.is_main_process():
        from ..plots.style import save
        from .figure import draw

        save(draw(result), output, force)
    return result
