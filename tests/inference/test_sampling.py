"""The sampler against closed forms, and on posteriors made to defeat it."""

from dataclasses import replace

import numpy as np
import posteriors
import pytest
from scipy import stats

from cobaya_clusters.errors import UnphysicalError
from cobaya_clusters.inference.flow import Turned, fit_flow
from cobaya_clusters.inference.imitation import Imitation
from cobaya_clusters.inference.journal import Journal
from cobaya_clusters.inference.mixture import Mixture
from cobaya_clusters.inference.proposal import Proposal
from cobaya_clusters.inference.rounds import Pool, Round
from cobaya_clusters.inference.sampling import sample
from cobaya_clusters.inference.space import Space, unbounded
from cobaya_clusters.inference.target import Evaluations, Target
from cobaya_clusters.inference.weights import moments, tail_shape

slow = pytest.mark.slow


def assert_right(samples, case):
    error = samples.ln_evidence_error
    mean, covariance = moments(samples.values, samples.weights)
    assert samples.ln_evidence == pytest.approx(case.ln_evidence, abs=4 * error)
    assert (mean - case.mean) / case.sigma == pytest.approx(0, abs=4.5 * error)
    assert np.sqrt(covariance.diagonal()) == pytest.approx(case.sigma, rel=0.2)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("gaussian", [1]),
        ("gaussian", [20]),
        ("banana", [2]),
        ("banana", [2, True]),
        ("peaks", [2]),
        ("peaks", [10]),
        ("simplex", [5]),
        ("corner", [8]),
        ("mixed_priors", []),
        pytest.param("gaussian", [40], marks=slow),
        pytest.param("banana", [8], marks=slow),
        pytest.param("student", [4], marks=slow),
        pytest.param("funnel", [6], marks=slow),
        pytest.param("ring", [], marks=slow),
    ],
)
def test_evidence_and_moments_are_those_known(name, arguments):
    case = getattr(posteriors, name)(*arguments)
    samples = sample(replace(case.target, is_cheap=False), 2000, np.random.default_rng(0))
    assert not samples.problems and samples.effective_size >= 2000
    assert_right(samples, case)


@slow
def test_two_turned_bananas_are_sampled_or_the_run_fails():
    case = posteriors.banana(4, True)
    target = replace(case.target, is_cheap=False)
    runs = [sample(target, 2000, np.random.default_rng(seed)) for seed in range(4)]
    passed = [each for each in runs if not each.problems]
    assert len(passed) >= 3
    for each in passed:
        assert_right(each, case)


def test_a_low_curved_tail_is_sampled():
    target, grid, density = posteriors.shelf()
    samples = sample(target, 2000, np.random.default_rng(0), searches=0)
    share = np.average(samples.values[:, 0] < 0.15, weights=samples.weights)
    assert share == pytest.approx(density[grid < 0.15].sum() / density.sum(), abs=0.025)


def test_the_evidence_is_unbiased_and_its_error_no_understatement():
    case, rng = posteriors.corner(3), np.random.default_rng(1)
    runs = [sample(case.target, 300, rng, searches=0) for _ in range(30)]
    pulls = np.array([each.ln_evidence / each.ln_evidence_error for each in runs])
    assert abs(pulls.mean()) < 0.5 and pulls.std() < 1.2


@pytest.mark.parametrize("turned", [False, True])
def test_a_flow_draws_from_its_own_normalised_density(turned):
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 4000)
    points = np.c_[x, x**2 + 0.05 * np.exp(x) * rng.normal(size=len(x))]
    space = unbounded(2) if turned else Space([stats.uniform(-1, 2), stats.norm()])
    points = points @ [[0.8, 0.6], [-0.6, 0.8]] if turned else points
    flow = fit_flow(space, points, np.full(len(x), 1 / len(x)))
    assert isinstance(flow, Turned) == turned
    # The area of a small disc on the ridge, from draws weighted by the inverse of the density.
    draws = flow.draw(200_000, rng)
    inside = np.hypot(*(draws - points[np.argmin(abs(x - 0.3))]).T) < 0.08
    assert np.exp(-flow(draws[inside])).sum() / len(draws) == pytest.approx(np.pi * 0.08**2, 0.04)


def test_a_wrong_imitation_biases_nothing():
    rng, space = np.random.default_rng(3), unbounded(2)
    points, ones = 1.5 * rng.normal(size=(500, 2)), np.ones(500)
    mixture = Mixture.of(space, [fit_flow(space, points, ones / 500)], [1])
    displaced = -0.5 * np.sum((points - 1) ** 2, axis=1)
    imitation = Imitation(points, displaced, points[:, :0], ones, ones, points[:0])
    draws = Proposal(mixture, imitation).draw(40_000, rng)
    assert draws.points.mean() > 0.4
    weights = np.exp(stats.norm.logpdf(draws.points).sum(axis=1) - draws.log_intensity)
    assert weights.sum() == pytest.approx(1, abs=0.04)
    assert weights @ draws.points == pytest.approx([0, 0], abs=0.05)


def test_many_narrow_peaks_are_a_failure():
    def egg_box(x):
        return 200 * np.cos(x).sum(axis=1)

    target = Target.of(egg_box, [stats.uniform(-30, 60)] * 2)
    samples = sample(target, 300, np.random.default_rng(4))
    assert "further peaks" in samples.problems[0]


def test_a_rough_posterior_is_a_failure():
    def noisy(x):
        return -0.5 * np.sum(x**2, axis=1) + 4 * stats.norm.ppf((1e7 * x[:, 0]) % 1 * 0.9998 + 1e-4)

    target = Target.of(noisy, [stats.uniform(-9, 18)] * 2)
    assert sample(target, 500, np.random.default_rng(5), max_evaluations=3000).problems


def test_a_posterior_that_is_zero_everywhere_is_refused():
    target = Target.of(lambda x: np.full(len(x), -np.inf), [stats.uniform()])
    with pytest.raises(UnphysicalError, match="Give each parameter a `ref`"):
        sample(target, 100, np.random.default_rng(6))


def test_the_part_of_a_posterior_that_is_slow_to_compute_is_not_left_out():
    def density(x):
        return stats.norm.logpdf(x).sum(axis=1)

    def quick(x):
        return np.where(x[:, 0] > 0.5, np.nan, density(x))

    priors = [stats.uniform(-9, 18)] * 2
    target = replace(Target.of(quick, priors), evaluate_all=Target.of(density, priors).evaluate)
    samples = sample(target, 1000, np.random.default_rng(7), searches=0)
    assert not samples.problems
    assert_right(samples, posteriors.Case(target, 0, np.zeros(2), np.ones(2)))


def round_of(points, log_weights):
    seen = Evaluations(log_weights, *np.empty((2, len(points), 0)))
    return Round(points[:, None], seen, log_weights - np.log(len(points)))


def test_each_test_of_the_weights_can_fail():
    rng = np.random.default_rng(8)

    def problems(shift=0.0, log_weights=lambda: 0.1 * rng.normal(size=100_000)):
        rounds = [round_of(rng.normal(mean, 1, 100_000), log_weights()) for mean in (0, shift)]
        return " ".join(Pool(rounds).problems(100))

    assert problems() == ""
    assert "repeats disagree" in problems(shift=0.2)
    assert "heavy tail" in problems(log_weights=lambda: 0.8 * rng.exponential(size=100_000))


def test_a_round_that_missed_the_posterior_does_not_lower_the_evidence():
    rng = np.random.default_rng(10)
    rounds = [
        round_of(rng.normal(size=size), height + 0.3 * rng.normal(size=size))
        for size, height in [(200, 0), (200, -20), (1000, 0), (1000, 0)]
    ]
    assert Pool.best(rounds).ln_evidence == pytest.approx(0.3**2 / 2, abs=0.02)


@pytest.mark.parametrize("shape", [0.2, 0.8])
def test_the_tail_index_is_that_of_a_pareto_distribution(shape):
    weights = stats.genpareto(shape).rvs(50_000, random_state=9)
    assert tail_shape(weights) == pytest.approx(shape, abs=0.15)


def test_a_journal_survives_being_cut_anywhere(tmp_path):
    journal = Journal(file := tmp_path / "journal")
    for size in 3, 5:
        journal.add(np.arange(size))
    whole = file.read_bytes()
    for length in range(0, len(whole), 7):
        file.write_bytes(whole[:length])
        kept = len(journal.read())
        journal.add(np.arange(7))
        assert [len(each) for each in journal.read()] == [*[3][:kept], 7]
