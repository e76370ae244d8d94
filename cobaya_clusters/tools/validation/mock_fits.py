"""Draw truths from the priors, and place each in the posterior of its own mock."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...aliases import Array
from ...components.workers import Workers
from ...errors import InputError, UnphysicalError
from ...inference.imitation import quadratic_terms
from ...inference.sampling import Samples, sample
from ...inference.weights import resample
from ..report.goodness import TOTAL, chi2_at
from .experiment import Experiment, Experiments, Narrowing
from .verdict import JOINT, PROBLEMS, MockFit, summarise

WIDENING = 2
_REPLICATES = 100
_CHUNK = 100  # evaluations in one task


def _scored(both: Experiments, task: str, values: Array) -> Array:
    return both.fitted.do(task, values)


def _shared(
    workers: Workers[Experiments], job: Callable[..., Array], *first: Any
) -> Callable[[str, Array], Array]:
    def run(task: str, values: Array) -> Array:
        chunks = np.array_split(values, len(values) // _CHUNK + 1)
        return np.vstack(list(workers.map(job, [(*first, task, each) for each in chunks])))

    return run


def around_the_data(workers: Workers[Experiments], rng: np.random.Generator) -> Narrowing:
    """A Gaussian `WIDENING` times as wide as the posterior of the input's own data."""
    fitted, sky = workers.state.fitted, workers.state.sky
    samples = sample(fitted.target(_shared(workers, _scored)), 200, rng, searches=0)
    common = [index for index, name in enumerate(fitted.names) if name in sky.names]
    return Narrowing(
        [fitted.names[index] for index in common],
        np.average(samples.values, 0, samples.weights)[common],
        WIDENING**2 * samples.covariance[np.ix_(common, common)],
    )


def _unscored(both: Experiments, near: Narrowing | None, task: str, values: Array) -> Array:
    experiment = both.sky
    experiment.data, experiment.narrowing = {}, near
    return experiment.do(task, values)


def sample_prior(
    workers: Workers[Experiments], near: Narrowing | None, size: int, rng: np.random.Generator
) -> Samples:
    """Of the priors times the other likelihoods, in the mocks' model."""

    experiment = workers.state.sky
    experiment.data = {}
    samples = sample(experiment.target(_shared(workers, _unscored, near)), size, rng)
    if samples.problems:
        raise InputError(
            "Cannot draw truths from the priors and the likelihoods other than the clusters: "
            f"{samples.problems[0]}. Narrow the flat priors to where the model is defined and "
            "those likelihoods are high, or put every truth at the `reference` point."
        )
    return samples


def sample_mock(fitted: Experiment, start: Array, wanted: int, rng: np.random.Generator) -> Samples:
    """The posterior of the data that `fitted` holds, about the peak that `start` leads to.

    Within one of several peaks the rank of the truth is still uniform, so no other is sought.
    """
    budget = 30 * (wanted + quadratic_terms(len(start)))
    target = replace(fitted.target(), starts=[start])
    return sample(
        target, wanted, rng, max_evaluations=budget, searches=0, rough_peak=fitted.is_all_binned
    )


def fit_mock(
    both: Experiments,
    near: Narrowing | None,
    names: tuple[str, ...],
    wanted: int,
    true_values: Array,
    rng: np.random.Generator,
) -> MockFit:
    """Draw a mock at these values of the sky's parameters, and fit it."""
    fitted = both.fitted
    mocks, truth = both.sky.draw(true_values, rng)
    fitted.use(mocks)
    fitted.narrowing = near
    point = np.array([truth.get(n, x) for n, x in zip(fitted.names, fitted.reference, strict=True)])
    table, weights, evaluations, problem = np.empty((0, len(names))), np.empty(0), 0, PROBLEMS[1]
    with suppress(UnphysicalError):
        samples = sample_mock(fitted, point, wanted, rng)
        columns = fitted.quantities(samples.values, samples.seen.records)
        table, weights = np.transpose([columns[name] for name in names]), samples.weights
        evaluations, problem = samples.evaluations, PROBLEMS[2 * bool(samples.problems)]

    if all(name in truth for name in fitted.names):
        there = fitted.evaluations(fitted.rows(point[None]))
        joint = fitted.quantities(point[None], there.records)[JOINT][0]
        truth[JOINT] = joint if np.isfinite(there.log_density[0]) else -1e30
    elif len(weights):
        # Under a right analysis, a posterior sample and the truth cannot be told apart.
        point = samples.values[resample(weights, 1, rng)[0]]
    chi2, chance, point = np.nan, np.nan, point[fitted.cobaya_order]
    if fitted.model.logprior(point) > -np.inf:
        with suppress(UnphysicalError):
            _, chi2, drawn = chi2_at(fitted, point, _REPLICATES, rng)[TOTAL]
            ties = rng.random() * (1 + np.sum(drawn == chi2))
            chance = (np.sum(drawn > chi2) + ties) / (_REPLICATES + 1)
    truths = np.array([truth[name] for name in names])
    summary = summarise(table, weights, truths, rng)
    return MockFit(
        truths, *summary, float(weights.sum()), problem, chi2, float(chance), evaluations
    )
