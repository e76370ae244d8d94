"""`validate`: its posteriors against brute force, and its verdicts on right and wrong models."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml
from cases import COUNTS, EXAMPLES
from cobaya import run
from cobaya.tools import recursive_update
from posteriors import small_survey as survey
from scipy import stats

from cobaya_clusters import InputError, mock, validate
from cobaya_clusters.cli import main
from cobaya_clusters.components.workers import Workers
from cobaya_clusters.inference.weights import resample
from cobaya_clusters.tools.inputs import load_input
from cobaya_clusters.tools.validation import coverage, mock_fits
from cobaya_clusters.tools.validation.experiment import Experiments
from cobaya_clusters.tools.validation.verdict import MockFit, Validation, summarise


def quick(info, mocks, **options):
    return validate(info, mocks, workers=1, progress=False, **options)


@pytest.mark.parametrize("area", [10, 3000])
def test_a_posterior_agrees_with_a_grid(area):
    """With a correlated prior, a cut, and another likelihood, on a sparse and a rich survey."""
    info = survey(area_deg2=area)
    info["prior"] = {"cut": "lambda richness_A, richness_B: 0 if richness_B < 0.9 else -np.inf"}
    info["likelihood"]["other"] = (
        "lambda richness_A, richness_B: -20 * (richness_A - richness_B - 2.5)**2"
    )
    fitted, rng = Experiments.prepared(info, None, False).fitted, np.random.default_rng(1)
    fitted.draw(truth := np.array([3.35, 0.85]), rng)
    samples = mock_fits.sample_mock(fitted, truth, 600, rng)
    values = samples.values
    mean, sigma, _ = summarise(values, samples.weights, np.zeros(2), rng)

    ends = np.clip([mean - 5 * sigma, mean + 5 * sigma], [2.9, 0], [3.7, 0.9])
    axes = ends[0] + np.outer((np.arange(26) + 0.5) / 26, ends[1] - ends[0])
    grid = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, 2)
    log_posterior = fitted.rows(grid)[:, 0]
    exact = summarise(grid, np.exp(log_posterior - log_posterior.max()), np.zeros(2), rng)
    assert samples.effective_size >= 600
    assert np.abs((mean - exact[0]) / sigma).max() < 3.3 / np.sqrt(600)
    assert sigma == pytest.approx(exact[1], rel=3.3 / np.sqrt(1200))


def test_truths_follow_the_priors_times_the_other_likelihoods():
    info = survey({"richness_A": {"prior": {"min": 0.5, "max": 5}, "ref": 3.3}})
    info["likelihood"]["other"] = "lambda richness_A: -0.5 * ((richness_A - 3.2) / 0.02)**2"
    info["prior"] = {"slope": "lambda richness_B: -0.5 * ((richness_B - 0.7) / 0.06)**2"}
    both, rng = Experiments.prepared(info, None, False), np.random.default_rng(2)
    prior = mock_fits.sample_prior(Workers(both, None, 1), None, 1500, rng)
    A, B = prior.values[resample(prior.weights, 500, rng)].T
    assert stats.kstest(A, stats.norm(3.2, 0.02).cdf).pvalue > 0.005
    assert stats.kstest(B, stats.norm(0.736, 0.048).cdf).pvalue > 0.005


def test_the_command_passes_a_right_model_and_plots_it(tmp_path, capsys):
    (tmp_path / "in.yaml").write_text(yaml.safe_dump(survey(area_deg2=20)))
    command = ["validate", str(tmp_path / "in.yaml"), "-n", "24", "--workers", "1"]
    command += ["-o", str(tmp_path / "plot.png")]
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["verdict"] == "pass" and report["judged"] == 24
    assert list(report["parameters"]) == ["richness_A", "richness_B", "ln L"]
    assert report["parameters"]["richness_A"]["coverage"]["0.68"][1] == pytest.approx(0.0952, 1e-3)
    assert (tmp_path / "plot.png").stat().st_size > 10_000
    assert main(command) == 2 and "--force" in capsys.readouterr().err


def test_the_command_fails_when_the_mocks_come_from_another_model(tmp_path, capsys):
    for name, scatter in ("fitted", 0.25), ("truth", 0.45):
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(survey({"richness_sigma": scatter})))
    command = ["validate", str(tmp_path / "fitted.yaml"), "--truth", str(tmp_path / "truth.yaml")]
    assert main([*command, "-n", "20", "--workers", "1"]) == 1
    text = capsys.readouterr().out
    assert "FAIL" in text and "richness_A: bias" in text


def test_poisson_errors_fail_where_the_sky_has_sample_variance():
    info = survey(statistic="poisson", richness_edges=[5, 7, 10, 20, 200], area_deg2=100)
    result = quick(info, 20, reference=True)
    assert "chi2: mean" in result.failures and not result.from_prior


def test_posteriors_that_cannot_be_sampled_give_no_verdict(monkeypatch):
    sample = mock_fits.sample
    monkeypatch.setattr(mock_fits, "sample", lambda *x, **_: sample(*x, max_evaluations=1))
    result = quick(survey(), 20, reference=True)
    assert result.verdict == "inconclusive" and not result.passed
    assert "too poorly sampled" in result.doubts[0]


def test_absurdly_wide_priors_are_narrowed_and_a_given_covariance_is_drawn_from():
    info = survey({"richness_A": {"prior": {"min": 0, "max": 9}, "ref": 3.3}})
    info["likelihood"][COUNTS]["covariance"] = np.diag([900, 400, 100, 25]).tolist()
    result = quick(info, 20)
    assert result.passed and len(result.notes) == 2
    assert 0.02 < result.column("truth")[:, 0].std() < 0.3


def test_an_interrupted_run_resumes(monkeypatch):
    whole, calls = quick(survey(), 5, reference=True), []

    def interrupted(*job):
        calls.append(job)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return mock_fits.fit_mock(*job)

    monkeypatch.setattr(coverage, "fit_mock", interrupted)
    with pytest.raises(KeyboardInterrupt):
        quick(survey(), 5, reference=True)
    assert quick(survey(), 5, reference=True).column("rank") == pytest.approx(whole.column("rank"))
    assert len(calls) == 4 + 3  # the first again, as a check, and the two that were left


def test_workers_need_no_main_guard_and_change_no_number(tmp_path):
    info = survey()
    script = (
        "import cobaya_clusters\n"
        f"result = cobaya_clusters.validate({info!r}, 3, workers=2, progress=False)\n"
        "print(result.column('rank').tolist())\n"
    )
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, check=True
    )
    ranks = json.loads(done.stdout.splitlines()[-1])
    assert np.array(ranks) == pytest.approx(quick(info, 3).column("rank"), abs=1e-6)


def test_the_posterior_predictive_p_value_exposes_a_misfit(tmp_path):
    info = survey(area_deg2=2000)
    counts = mock(info, seed=1).counts
    for name, data in ("good", counts), ("bad", counts * [1, 1.6, 0.6, 1]):
        info["likelihood"][COUNTS]["counts"] = data.tolist()
        chain = str(tmp_path / name)
        sampler = {"mcmc": {"max_samples": 250, "seed": 1, "measure_speeds": False}}
        run(info | {"sampler": sampler, "output": chain, "debug": 40})
        result = quick(info, 200, chain=chain, output=tmp_path / f"{name}.png")
        assert result.passed == (name == "good")
        expected = stats.chi2.sf(result.observed, 4).mean()
        assert result.p_value == pytest.approx(expected, abs=0.03)
    with pytest.raises(InputError, match="needs the data"):
        quick(survey(), 200, chain=chain)
    info["params"]["richness_C"] = {"prior": [-1, 1]}
    with pytest.raises(InputError, match="only one samples richness_C"):
        quick(info, 200, chain=chain)


def gaussian_fits(rng, width=1.0, shift=0.0, mocks=200):
    """Fits whose 100 posterior samples are `width` times as wide as they should be."""
    fits = []
    for truth in rng.standard_normal((mocks, 3)):
        summary = summarise(rng.normal(shift, width, (100, 3)), np.ones(100), truth, rng)
        fits.append(MockFit(truth, *summary, 100, "", 1.0, rng.random(), 100))
    return Validation(("a", "b", "c"), fits, 1, from_prior=True)


def test_the_verdict_is_rarely_wrong():
    rng = np.random.default_rng(3)
    assert sum(not gaussian_fits(rng).passed for _ in range(50)) <= 3
    for wrong in {"width": 0.75}, {"width": 1.4}, {"shift": 0.3}:
        assert gaussian_fits(rng, **wrong).verdict == "fail"
    assert gaussian_fits(rng, mocks=10).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mocks": 1}, "`mocks` must be a whole number from 2"),
        ({"samples": 10}, "`samples` must be a whole number from 100"),
        ({"output": "plot.txt"}, "must end in .png"),
        ({"chain": "x", "reference": True}, "tests the real data"),
        ({"truth": survey(z_edges=[0.2, 0.5])}, "same bins"),
        ({"source": survey({"richness_A": 3.3, "richness_B": 0.8})}, "samples 0 parameters"),
    ],
)
def test_bad_requests_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        validate(**{"source": survey(), "workers": 1} | options)


def main_example_with(block):
    return recursive_update(
        load_input(EXAMPLES / "maxbcg_mock.yaml"), load_input(EXAMPLES / "blocks" / f"{block}.yaml")
    )


@pytest.mark.slow
def test_the_main_example_has_the_right_coverage():
    assert validate(EXAMPLES / "maxbcg_mock.yaml", progress=False).passed


@pytest.mark.slow
def test_the_covariance_as_printed_fails():
    result = validate(main_example_with("printed_covariance"), 60, progress=False)
    assert "chi2: mean" in result.failures and result.column("chi2").mean() < 6.5


@pytest.mark.slow
def test_strong_blends_fail_without_the_mixture():
    truth = main_example_with("strong_blends")
    result = validate(EXAMPLES / "maxbcg_mock.yaml", 60, truth=truth, progress=False)
    assert "ln L: 95% coverage" in result.failures


@pytest.mark.slow
def test_a_sparse_survey_has_the_right_coverage():
    assert validate(EXAMPLES / "sparse_survey.yaml", progress=False).passed
