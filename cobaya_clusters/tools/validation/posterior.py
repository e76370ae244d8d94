"""Sample an analysis's prior, and its posterior for one mock."""

from collections.abc import Callable, Mapping

import numpy as np

from ...aliases import Array
from ...errors import InputError
from ..inputs import reference_point
from .analysis import Analysis
from .polynomial import terms
from .sampling import Samples, importance_sample
from .surrogate import Bank, Evaluations, PosteriorSurrogate, PriorSurrogate
from .verdict import JOINT, MockFit, summarise
from .walkers import Walkers, resample

_ROUNDS = 6
_REPLICATES = 100


def _near_reference(analysis: Analysis, points: Array, rng: np.random.Generator) -> Array:
    """Points about the input's `ref`, spread as its `proposal` or else as a 30th of the prior."""
    space, options = analysis.space, analysis.model.parameterization.sampled_params_info()
    centre = np.array(list(reference_point(analysis.model).values()))
    widths = [
        options[name].get("proposal") or spread / 30
        for name, spread in zip(analysis.sampled, space.values(points).std(axis=0), strict=True)
    ]
    return space.points(rng.normal(centre, widths, points.shape))


def sample_prior(
    analysis: Analysis, predict: Callable[[Array], Evaluations], size: int, rng: np.random.Generator
) -> Samples:
    """Predictions at about `size` points of the priors times the other likelihoods."""
    space = analysis.space
    pilot = min(size, max(200, 4 * terms(len(space), 2)))
    surrogate = PriorSurrogate(space)
    walkers = Walkers(space.draw(size, rng), surrogate, rng)
    # The priors alone come first, so that no cosmology is computed far outside them.
    learned = importance_sample(analysis.log_prior, walkers, surrogate, size / 2, _ROUNDS, pilot)
    start = learned.surrogate
    if analysis.has_other_likelihoods:
        seen = predict(_near_reference(analysis, walkers.points[:pilot], rng))
        if np.isfinite(seen.log_density).sum() > len(space) + 1:
            start = start.refit(seen.select(np.isfinite(seen.log_density)))
    pilot *= analysis.has_other_likelihoods
    samples = importance_sample(predict, walkers, start, size / 2, _ROUNDS, pilot)
    if samples.effective_size < size / 4 or not samples.mixed:
        raise InputError(
            "Cannot draw truths from the priors and the likelihoods other than the clusters: "
            f"{samples.evaluations} points gave {samples.effective_size:.0f} effective samples. "
            "Narrow the flat priors to where the model is defined and those likelihoods are high, "
            "or put a Gaussian prior in their place."
        )
    return samples


def sample_posterior(
    analysis: Analysis, bank: Bank, data: Array, wanted: int, rng: np.random.Generator
) -> Samples | None:
    """None if the likelihood is zero even where the predictions are most like the data."""
    near = analysis.evaluate(bank.points[bank.nearest(data)[:4]])
    if near.covariance is None:
        return None
    surrogate = PosteriorSurrogate.start(bank, data, near.select(np.isfinite(near.log_density)))
    dimensions = len(analysis.space)
    size = max(round(1.6 * wanted), 12 * dimensions, round(1.5 * terms(dimensions, 2)))
    walkers = Walkers(rng.choice(bank.points, size, size > len(bank.points)), bank.prior, rng)
    pilot = 20 + 2 * dimensions
    return importance_sample(analysis.evaluate, walkers, surrogate, wanted, _ROUNDS, pilot)


def _problem(samples: Samples | None, wanted: int) -> str:
    if samples is None:
        return "the likelihood is zero"
    if not samples.mixed:
        return "the walkers did not mix"
    return "too few effective samples" if samples.effective_size < wanted else ""


def fit_mock(
    analysis: Analysis,
    bank: Bank,
    data: Array,
    truth: Mapping[str, float],
    names: tuple[str, ...],
    wanted: int,
    rng: np.random.Generator,
) -> MockFit:
    """Sample the posterior of the data that `analysis` holds, and place the truth in it."""
    samples = sample_posterior(analysis, bank, data, wanted, rng)
    columns = [[*analysis.sampled, *analysis.derived, JOINT].index(name) for name in names]
    table, weights, point = np.empty((0, len(names))), np.empty(0), None
    if samples and samples.effective_size and samples.seen.derived is not None:
        values, weights = analysis.space.values(samples.seen.points), samples.weights
        table = np.hstack([values, samples.seen.derived])[:, columns]
        # Under a right analysis, a posterior sample and the truth cannot be told apart.
        point = values[resample(weights, 1, rng)[0]]

    if all(name in truth for name in analysis.sampled):
        point = np.array([truth[name] for name in analysis.sampled])
        there = analysis.evaluate(analysis.space.points(point[None]))
        possible = there.derived is not None and np.isfinite(there.log_density[0])
        truth = {**truth, JOINT: there.derived[0, -1] if possible else -1e30}  # type: ignore[index]
    chi2 = np.full(2, np.nan) if point is None else analysis.chi2(point, _REPLICATES, rng)
    higher, equal = np.sum(chi2 > chi2[0]), np.sum(chi2 == chi2[0])
    true_values = np.array([truth[name] for name in names])
    return MockFit(
        true_values,
        *summarise(table, weights, true_values, rng),
        effective_samples=float(weights.sum()),
        problem=_problem(samples, wanted),
        chi2=float(chi2[0]),
        chi2_p=float((higher + rng.random() * equal) / len(chi2)) if equal else np.nan,
        evaluations=samples.evaluations if samples else 0,
    )
