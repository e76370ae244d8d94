"""Fit many mocks of an input, and test whether the posteriors cover the truth."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ...aliases import Array
from ...data.tables import FilePath, new_file
from ...errors import InputError
from ...options import number
from ..inputs import Source, load_input, reference_point
from .analysis import Analysis
from .polynomial import terms
from .posterior import fit_mock, sample_prior
from .predictive import PredictiveCheck, predictive_check
from .surrogate import Bank, Evaluations, PriorSurrogate, bank_degree, join
from .verdict import JOINT, MIN_EFFECTIVE, MockFit, Validation
from .walkers import resample
from .workers import Analyses, Workers

_MAX_PARAMETERS = 50
_CHUNK = 100  # predictions in one task


def _load(source: Source) -> dict[str, Any]:
    """The input on FastCAMB, since tens of thousands of cosmologies would take CAMB a day."""
    info = load_input(source)
    if isinstance(theory := info.get("theory"), Mapping) and "camb" in theory:
        info["theory"] = {
            "cobaya_clusters.FastCAMB" if name == "camb" else name: options
            for name, options in theory.items()
        }
    return info


def _start(workers: Workers) -> None:
    fitted, sky = workers.analyses.fitted, workers.analyses.sky
    if not 0 < len(fitted.sampled) <= _MAX_PARAMETERS:
        raise InputError(
            f"The input samples {len(fitted.sampled)} parameters, and `validate` needs from 1 to "
            f"{_MAX_PARAMETERS}. Give a parameter a `prior` to sample it, or a value to fix it."
        )
    workers.start()
    if fitted.layout != sky.layout:
        raise InputError(
            "`truth` must have the input's cluster likelihoods in the same order, with the same "
            "bins, sky cells and measurements beside the counts."
        )


def _predict(analyses: Analyses, role: str, points: Array) -> Evaluations:
    return getattr(analyses, role).predict(points)


def _predict_all(workers: Workers, role: str, bar: tqdm, points: Array) -> Evaluations:
    bar.total += len(points)
    jobs = [(role, points[i : i + _CHUNK]) for i in range(0, len(points), _CHUNK)]
    parts = []
    for part in workers.map(_predict, jobs):
        parts.append(part)
        bar.update(len(part.points))
    return join(parts)


def _fit(
    analyses: Analyses,
    bank: Bank,
    names: tuple[str, ...],
    samples: int,
    values: Array,
    rng: np.random.Generator,
) -> MockFit:
    mocks, truth = analyses.sky.draw(values, rng)
    return fit_mock(analyses.fitted, bank, analyses.fitted.use(mocks), truth, names, samples, rng)


def _tested(fitted: Analysis, sky: Analysis, seen: Evaluations) -> tuple[str, ...]:
    """The parameters that vary in the fit, and that have a value in the mocks' model."""
    assert seen.derived is not None
    derived = [
        name
        for name, column in zip(fitted.derived, seen.derived.T, strict=False)
        if np.ptp(column) > 1e-7 * np.abs(column).max() and not name.startswith("chi2")
    ]
    known = {*sky.sampled, *sky.derived, *sky.model.parameterization.constant_params()}
    names = tuple(name for name in fitted.sampled + derived if name in known)
    if not names:
        raise InputError("`truth` has none of the parameters that the input samples or derives.")
    return names


def _coverage(
    workers: Workers,
    own_prior: bool,
    reference: bool,
    mocks: int,
    samples: int,
    rng: np.random.Generator,
    progress: bool,
) -> Validation:
    fitted, sky = workers.analyses.fitted, workers.analyses.sky
    _start(workers)
    dimensions, hidden = len(fitted.sampled), None if progress else True
    size = max(600, 4 * mocks, 6 * terms(dimensions, bank_degree(dimensions)))
    with tqdm(desc="Predictions", total=0, disable=hidden) as bar:
        prior = sample_prior(fitted, partial(_predict_all, workers, "fitted", bar), size, rng)
        if reference or not sky.sampled:
            truths = np.tile(list(reference_point(sky.model).values()), (mocks, 1))
        else:
            predict = partial(_predict_all, workers, "sky", bar)
            source = sample_prior(sky, predict, max(600, 4 * mocks), rng) if own_prior else prior
            truths = sky.space.values(source.seen.points[resample(source.weights, mocks, rng)])
    assert isinstance(prior.surrogate, PriorSurrogate) and prior.seen.mean is not None
    bank = Bank(prior.surrogate, prior.seen.points, prior.seen.mean, fitted.is_count)

    names = _tested(fitted, sky, prior.seen)
    from_prior = not reference and set(fitted.sampled) <= set(sky.sampled)
    names += (JOINT,) * from_prior
    jobs = [(bank, names, samples, *job) for job in zip(truths, rng.spawn(mocks), strict=True)]
    fits = list(tqdm(workers.map(_fit, jobs), "Mocks", mocks, disable=hidden))
    at_truth = set(fitted.sampled) <= set(names)
    return Validation(names, fits, fitted.data_points, from_prior, at_truth)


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
    predictive p-value instead. `output` names a plot. `workers` defaults to all cores.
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
        new_file(output, force)

    info, rng = _load(source), np.random.default_rng(int(seed))
    sky = None if truth is None else _load(truth)
    result: Validation | PredictiveCheck
    with Workers(info, sky, workers) as pool:
        if chain is not None:
            result = predictive_check(pool, chain, rng, progress)
        else:
            own_prior = truth is not None
            result = _coverage(pool, own_prior, reference, int(mocks), int(samples), rng, progress)
    if output is not None:
        from ..plots.style import save
        from .figure import draw

        save(draw(result), output, force)
    return result
