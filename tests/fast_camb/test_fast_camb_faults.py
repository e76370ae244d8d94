"""Killed runs, damaged caches and rival runs: never a different number."""

import json
import os
import shutil
import signal

import cobaya
import numpy as np
import pytest
from fast_camb_cases import background_input, finish, start, wait_for

from cobaya_clusters import InputError, verify
from cobaya_clusters.cli import main
from cobaya_clusters.fast_camb import camb_runs
from cobaya_clusters.tools.inputs import with_plain_camb

POINT = [71.0, 0.31, 1.0]
# No `__main__` guard, on purpose.
SCRIPT = f"""
import cobaya
from fast_camb_cases import *
model = cobaya.get_model(background_input("cache", workers=2, train_after=0))
print("value", repr(float(model.loglike({POINT})[0])))
"""


def value(cache, **options):
    return cobaya.get_model(background_input(cache, **options)).loglike(POINT)[0]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A complete cache, and the value that it gives."""
    cache = tmp_path_factory.mktemp("clean")
    return cache, value(cache, train_after=0)


def test_after_a_kill_in_training_two_runs_at_once_agree_with_a_clean_one(tmp_path, clean):
    (tmp_path / "script.py").write_text(SCRIPT)
    victim = start("python", "script.py", cwd=tmp_path, COBAYA_NOMPI="1")
    wait_for(lambda: len(list(tmp_path.glob("cache/*/*/runs/*.npz"))) > 3, victim)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    assert not list(tmp_path.glob("cache/*/*/fit_*.npz"))
    rival = start("python", "script.py", cwd=tmp_path)
    assert value(tmp_path / "cache", train_after=0) == clean[1]
    assert f"value {float(clean[1])!r}" in finish(rival)


def test_a_kill_while_the_fit_is_written_leaves_no_fit(tmp_path, clean):
    die_half_way = """
import os, numpy
savez = numpy.savez
def dying(file, **arrays):
    savez(file, **arrays)
    if "coverage" in arrays:
        file.truncate(1000)
        os.kill(os.getpid(), 9)
numpy.savez = dying
"""
    script = die_half_way + SCRIPT.replace("workers=2", "workers=1")
    victim = start("python", "-c", script, cwd=tmp_path)
    victim.communicate()
    assert victim.returncode == -signal.SIGKILL
    assert [path.suffix for path in tmp_path.glob("cache/*/*/fit_*")] == [".partial"]
    assert value(tmp_path / "cache", train_after=0) == clean[1]


def test_a_damaged_cache_is_made_again_from_the_runs_that_are_left(
    tmp_path, clean, monkeypatch, caplog
):
    shutil.copytree(clean[0], tmp_path / "cache")
    [fit] = tmp_path.glob("cache/*/*/fit_*.npz")
    for path in (fit, *sorted(fit.parent.glob("runs/*.npz"))[:2]):
        path.write_bytes(path.read_bytes()[:300])
    tasks, compute = [], camb_runs._compute
    monkeypatch.setattr(camb_runs, "_compute", lambda *a: tasks.append(a) or compute(*a))
    assert value(tmp_path / "cache") == clean[1]
    assert len(tasks) == 2 and "damaged" in caplog.text


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, clean, caplog):
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    assert value(tmp_path / "file" / "cache", train_after=0) == clean[1]
    assert caplog.text.count("Cannot write the cache") == 1


def chain_input(cache, folder, samples):
    sampler = {"mcmc": {"max_samples": samples, "seed": 1, "measure_speeds": False}}
    return background_input(cache) | {"sampler": sampler, "output": str(folder / "chain")}


def test_a_chain_is_the_same_from_a_cold_cache_and_resumes_on_its_fit(tmp_path, clean, monkeypatch):
    for name, cache in [("cold", tmp_path / "cache"), ("warm", clean[0])]:
        cobaya.run(chain_input(cache, tmp_path / name, 50))
    first = (tmp_path / "cold/chain.1.txt").read_text()
    assert first == (tmp_path / "warm/chain.1.txt").read_text()
    monkeypatch.setattr(camb_runs.Runs, "__call__", None)
    cobaya.run(chain_input(clean[0], tmp_path / "cold", 80), resume=True)
    resumed = (tmp_path / "cold/chain.1.txt").read_text()
    assert resumed.startswith(first) and len(resumed.splitlines()) == 81


def test_verify_passes_a_sound_chain_and_measures_a_planted_error(tmp_path, clean, capsys):
    _, sampler = cobaya.run(chain_input(clean[0], tmp_path, 1000))
    capsys.readouterr()
    assert main(["verify", str(tmp_path / "chain"), "--samples=20", "--workers=1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["passed"] and 0 < report["chi2_error"]["rms"] < 0.01
    assert set(report["shifts"]) == {"H0", "Om", "calibration", "omch2", "rdrag"}

    # Were the chain's chi2 too high by 0.6 x, for x = H0 in sigma, CAMB would raise x by 0.3.
    file, names = tmp_path / "chain.1.txt", list(sampler.collection.columns)
    header, table = file.read_text().splitlines()[0], np.loadtxt(file)
    hubble, weights = table[300:, names.index("H0")], table[300:, 0]
    mean, sigma = np.average(hubble, weights=weights), np.cov(hubble, fweights=weights) ** 0.5
    error = 0.6 * (table[:, names.index("H0")] - mean) / sigma
    for name, factor in [
        ("chi2", 1),
        ("chi2__fast_camb_cases.Distances", 1),
        ("minuslogpost", 0.5),
    ]:
        table[:, names.index(name)] += factor * error
    np.savetxt(file, table, header=header[1:], comments="#")
    result = verify(tmp_path / "chain", samples=150, workers=1, progress=False)
    assert not result.passed
    assert result.chi2_rms == pytest.approx(0.6, rel=0.2)
    assert result.shifts["H0"] == pytest.approx(0.3, abs=3 * result.shift_errors["H0"])
    assert result.shift_errors["H0"] < 0.06


def test_verify_names_what_is_wrong_with_its_input(tmp_path, clean):
    with pytest.raises(InputError, match="no chain"):
        verify(tmp_path / "chain")
    cobaya.run(chain_input(clean[0], tmp_path / "short", 5))
    with pytest.raises(InputError, match="Run it longer"):
        verify(tmp_path / "short/chain")
    cobaya.run(with_plain_camb(chain_input(clean[0], tmp_path / "plain", 2)))
    with pytest.raises(InputError, match="did not use FastCAMB"):
        verify(tmp_path / "plain/chain.1.txt")
