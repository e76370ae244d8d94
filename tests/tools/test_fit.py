"""`fit`, FastSampler and `report`, as users run them."""

import importlib.util
import json
import os
import shutil
import signal

import cobaya
import numpy as np
import pytest
import yaml
from cases import COUNTS, EXAMPLES
from cobaya.log import LoggedError
from fast_camb_cases import finish, start, wait_for
from getdist import MCSamples, loadMCSamples
from posteriors import small_survey
from scipy import stats

from cobaya_clusters import InputError, SamplingError, fit, mock, report
from cobaya_clusters.chains import load_chain
from cobaya_clusters.cli import main
from cobaya_clusters.tools.report.goodness import PredictiveCheck
from cobaya_clusters.tools.report.tension import tension

SAMPLER = "cobaya_clusters.FastSampler"
QUICK = {"effective_samples": 400, "seed": 1, "searches": 2, "workers": 1}


def toy(likelihood="-0.5 * ((x - 1) / 0.1)**2", **options):
    """ln Z is that of x, plus ln(1/2) from the cut on y, plus the 3 that `prior` adds."""
    return {
        "likelihood": {"toy": f"lambda x, y: {likelihood}"},
        "params": {
            "y": {"prior": {"dist": "norm", "loc": 0, "scale": 2}},
            "x": {"prior": {"min": -5, "max": 5}},
            "total": {"derived": "lambda x, y: x + y"},
        },
        "prior": {"half": "lambda y: 3 if y > 0 else -np.inf"},
        "sampler": {SAMPLER: QUICK | options},
        "debug": 40,
    }


LN_EVIDENCE = np.log(0.1 * np.sqrt(2 * np.pi) / 10 / 2) + 3


def saved(info, path):
    path.write_text(yaml.safe_dump(info, sort_keys=False))
    return str(path)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("run.*") if file.is_file()}


def test_the_output_serves_getdist_post_and_mcmc(tmp_path):
    prefix = str(tmp_path / "run")
    products = cobaya.run(toy(), output=prefix)[1].products()
    assert products["logZ"] == pytest.approx(LN_EVIDENCE, abs=3 * products["logZstd"])
    samples = loadMCSamples(prefix, no_cache=True)
    assert samples.numrows == len(products["sample"]) == load_chain(prefix).numrows
    assert samples["total"] == pytest.approx(samples["x"] + samples["y"])
    assert samples.mean("y") == pytest.approx(stats.halfnorm(0, 2).mean(), abs=0.2)
    assert products["best_fit"]["x"] == pytest.approx(1, abs=0.01)

    added = {"likelihood": {"more": "lambda x: -0.5 * ((x - 1.1) / 0.1)**2"}}
    cobaya.run({"output": prefix, "post": {"suffix": "more", "add": added}, "debug": 40})
    assert report(f"{prefix}.post.more").constraints["x"].mean == pytest.approx(1.05, abs=0.015)
    assert report(f"{prefix}.post.more").ln_evidence is None
    assert report(prefix).constraints["y"].limits_68 == (None, pytest.approx(2, abs=0.25))

    mcmc = {"mcmc": {"covmat": f"{prefix}.covmat", "max_samples": 1, "measure_speeds": False}}
    proposal = cobaya.run(toy() | {"sampler": mcmc})[1].proposer.get_covariance()
    assert proposal == pytest.approx(samples.cov(["y", "x"]), rel=1e-6)
    with pytest.raises(LoggedError, match="Delete the previous output"):
        cobaya.run(toy(), output=prefix)


def test_the_command_replaces_output_only_with_force_and_only_whole(tmp_path, capsys):
    good = saved(toy() | {"sampler": {"mcmc": None}}, tmp_path / "good.yaml")
    options = ["-o", str(tmp_path / "run"), "-n", "200", "--workers", "1", "--json"]
    (tmp_path / "run.2.txt").write_text("another rank's chain")
    assert main(["fit", good, *options]) == 2 and "--force" in capsys.readouterr().err
    assert main(["fit", good, *options, "-f"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["ln_evidence"] == pytest.approx(
        LN_EVIDENCE, abs=4 * printed["ln_evidence_error"]
    )
    assert printed["effective_samples"] >= 200
    before = contents(tmp_path)
    assert "run.2.txt" not in before and not (tmp_path / "run.unfinished").exists()
    assert main(["fit", good, *options, "--resume"]) == 0
    assert json.loads(capsys.readouterr().out)["ln_evidence"] == printed["ln_evidence"]

    before = contents(tmp_path)
    hopeless = saved(toy("300 * np.cos(20 * x) + 300 * np.cos(9 * y)"), tmp_path / "bad.yaml")
    assert main(["fit", hopeless, *options, "-f"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert printed["problems"] and printed["ln_evidence"] is None
    assert contents(tmp_path) == before
    assert main(["fit", good, *options, "-f", "-r"]) == 2
    assert "another input" in capsys.readouterr().err


def test_a_failure_raises_and_writes_no_samples(tmp_path):
    with pytest.raises(SamplingError, match="cannot be trusted"):
        cobaya.run(toy(max_evaluations=100), output=str(tmp_path / "run"))
    assert not (tmp_path / "run.1.txt").exists() and (tmp_path / "run.covmat").exists()
    assert cobaya.run(toy(), output=str(tmp_path / "run"), resume=True)[1].summary["passed"]


@pytest.mark.parametrize("option", ["effective_samples", "workers", "max_evaluations"])
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=f"`{option}` must be a whole number"):
        fit(toy(**{option: 0}), False)


# It leaves a character for each call, and hangs after 400 if told to.
COUNTED = (
    "-0.5 * ((x - 1) / 0.1)**2 + 0 * open('calls', 'a').write('.') + 0 * len(str("
    "__import__('time').sleep(600 * (__import__('os').path.getsize('calls') > 400) "
    "* __import__('os').path.exists('hang'))))"
)


def test_a_killed_run_resumes_to_the_same_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    info, calls = toy(COUNTED), tmp_path / "calls"
    whole = fit(info, False)
    total = calls.stat().st_size
    calls.write_text("")
    (tmp_path / "hang").touch()
    command = "-m", "cobaya_clusters", "fit", saved(info, tmp_path / "in.yaml"), "-o", "run"
    process = start("python", *command, cwd=tmp_path)
    wait_for(lambda: calls.stat().st_size > 400, process)
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    (tmp_path / "hang").unlink()
    assert contents(tmp_path) == {}
    calls.write_text("")
    assert fit(info, "run").ln_evidence == whole.ln_evidence
    assert calls.stat().st_size < total - 300


def test_workers_change_no_number():
    assert fit(toy(), False, workers=2).ln_evidence == fit(toy(), False).ln_evidence


@pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and shutil.which("mpirun")), reason="needs MPI"
)
def test_mpi_ranks_change_no_number(tmp_path):
    command = "-m", "cobaya_clusters", "fit", saved(toy(), tmp_path / "in.yaml"), "-o", "run"
    leave = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM")
    run = start("mpirun", "-n", 2, "python", *command, cwd=tmp_path, **dict.fromkeys(leave, "1"))
    assert finish(run).count("ln Z") == 1
    found = json.loads((tmp_path / "run.fit.json").read_text())
    assert found["ln_evidence"] == pytest.approx(fit(toy(), False).ln_evidence, abs=1e-9)


def test_a_cluster_posterior_agrees_with_a_grid_and_its_report_exposes_a_misfit(tmp_path, capsys):
    info = small_survey(area_deg2=2000) | {"sampler": {SAMPLER: QUICK}, "debug": 40}
    counts = mock(info, seed=1).counts
    info["likelihood"][COUNTS]["counts"] = counts.tolist()
    result = fit(info, tmp_path / "good")
    mean, root = result.samples.getMeans()[:2], np.linalg.cholesky(result.samples.cov([0, 1]))
    axis = np.linspace(-4.5, 4.5, 13)
    grid = mean + np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2) @ root.T
    density = np.exp(list(map(cobaya.get_model(info).logpost, grid)))
    cell = np.linalg.det(root) * np.diff(axis)[0] ** 2
    assert result.ln_evidence == pytest.approx(np.log(density.sum() * cell), abs=0.1)
    assert np.linalg.solve(root, density @ grid / density.sum() - mean) == pytest.approx(0, abs=0.2)

    good = report(tmp_path / "good", latex=tmp_path / "table.tex")
    check = good.checks["counts"]
    assert check.verdict == "pass" and good.chi2["counts"] < check.observed.min() + 0.05
    assert check.p_value == pytest.approx(stats.chi2.sf(check.observed, 4).mean(), abs=0.03)
    assert (tmp_path / "table.tex").read_text().count("$ & $") == 4
    info["likelihood"][COUNTS]["counts"] = (counts * [1, 1.6, 0.6, 1]).round().tolist()
    assert result.summary["chi2"] == pytest.approx(good.chi2["counts"])
    assert fit(info, tmp_path / "bad").summary["misfit"] and not result.summary["misfit"]
    assert main(["report", str(tmp_path / "bad"), "--against", str(tmp_path / "good")]) == 0
    text = capsys.readouterr().out
    assert "FAIL\n" in text and "richness_A and richness_B" in text


def test_a_chain_whose_model_has_changed_gives_only_its_constraints(tmp_path, caplog):
    fit(toy(), tmp_path / "run")
    record = tmp_path / "run.updated.yaml"
    record.write_text(record.read_text().replace("(x - 1)", "(x - 2)"))
    result = report(tmp_path / "run")
    assert "x" in result.constraints and not result.minus_2_ln_likelihood
    assert "have changed" in caplog.text


def test_a_p_value_of_a_hundredth_is_no_plain_pass():
    def verdict(p_value):
        return PredictiveCheck(np.array([1 - p_value]), np.linspace(0, 1, 10_001)[None], 1).verdict

    assert [verdict(p) for p in (0.005, 0.0105, 0.04, 0.3)] == ["fail", *["marginal"] * 2, "pass"]


@pytest.mark.parametrize("distance", [1.5, 6])
def test_the_tension_of_two_gaussians_is_that_of_their_difference(distance):
    rng, root = np.random.default_rng(0), np.array([[1, 0], [3, 0.5]])
    offsets = 0, distance * np.sqrt(2) * root[:, 1]
    one, other = (
        MCSamples(samples=rng.normal(size=(5000, 2)) @ root.T + offset, names=["a", "b"])
        for offset in offsets
    )
    found = tension(one, other, None, rng)
    expected = stats.norm.isf(stats.chi2.sf(distance**2, 2) / 2)
    assert found.joint.sigmas == pytest.approx(expected, abs=0.15)
    assert found.joint.extrapolated == (distance > 5)
    assert found.each["b"].sigmas == pytest.approx(distance * 0.5 / np.hypot(3, 0.5), abs=0.1)


@pytest.mark.slow
def test_the_main_example_has_the_evidence_that_nautilus_finds():
    result = fit(EXAMPLES / "maxbcg_mock.yaml", False, seed=1)
    assert result.ln_evidence == pytest.approx(-41.60, abs=0.1)


def test_a_slow_first_call_does_not_set_the_speed_of_the_clusters():
    info = small_survey(counts=[[30, 15, 5, 2]])
    model = cobaya.get_model(info | {"debug": 40})
    model.loglike([3.3, 0.8])
    clusters = model.likelihood[COUNTS]
    clusters.set_measured_speed(1e-6)
    assert clusters.get_speed() > 1e-6
