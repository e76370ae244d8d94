"""What version 0.1 stored, in tests/released, still opens whole and resumes."""

import gzip
import shutil
from pathlib import Path

import cobaya
import numpy as np
import pytest
from cases import COUNTS
from cobaya.log import LoggedError
from cobaya.yaml import yaml_load_file

from cobaya_clusters import InputError, plot


@pytest.fixture
def info(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("m_sacc.fits").write_bytes(gzip.decompress(Path("m_sacc.fits.gz").read_bytes()))
    return yaml_load_file("chain.input.yaml") | {"debug": 40}


@pytest.mark.parametrize("source", ["counts", "catalog", "sacc"])
def test_each_file_gives_the_likelihood_that_the_chain_recorded(info, source):
    options = info["likelihood"][COUNTS]
    del options["counts"]
    options[source] = "m_sacc.fits" if source == "sacc" else f"m_{source}.csv"
    if source == "sacc":
        pytest.importorskip("sacc")
        options["mean_masses"]["data"] = "sacc"
        options["lensing"] |= {"data": "sacc", "covariance": None}
    model = cobaya.get_model(info)
    for row in np.loadtxt("chain.1.txt")[-3:]:
        assert -2 * model.loglike(row[2:4], return_derived=False) == pytest.approx(
            row[-1], abs=0.02
        )


def resume(info, samples):
    info["sampler"]["mcmc"]["max_samples"] = samples
    cobaya.run(info, resume=True)
    return len(np.loadtxt("chain.1.txt"))


@pytest.mark.parametrize("file", ["m_counts.csv", "m_lensing_covariance.npy"])
def test_the_chain_resumes_and_from_then_on_knows_its_data(info, file):
    assert resume(info, 60) == 60
    assert resume(info, 70) == 70
    before = Path("chain.1.txt").read_bytes(), Path(file).read_bytes()
    if file.endswith("npy"):
        np.save(file, 1.01 * np.load(file))
    else:
        Path(file).write_text(Path(file).read_text().replace("20.0,35.0,", "20.0,35.0,1", 1))
    for _ in range(2):
        with pytest.raises(InputError, match="has changed"):
            resume(info, 80)
    with pytest.raises(InputError, match="has changed"):
        plot("chain", figures=["counts"])
    assert Path("chain.1.txt").read_bytes() == before[0]
    Path(file).write_bytes(before[1])
    assert resume(info, 80) == 80


def test_a_probe_cannot_be_added_on_resuming(info):
    probe = {"model": "own_probes.Equation", "data": [[-1, -1]] * 2, "errors": 0.1}
    info["likelihood"][COUNTS]["probes"] = {"state": probe}
    with pytest.raises(LoggedError, match="has changed"):
        resume(info, 60)
