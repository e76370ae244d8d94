"""Under MPI the ranks share one training and one cache, and a killed run resumes."""

import importlib.util
import os
import shutil
import signal

import cobaya
import numpy as np
import pytest
from cases import EXAMPLES
from cobaya.yaml import yaml_dump_file
from fast_camb_cases import FAST, background_input, finish, start, wait_for

from cobaya_clusters.tools.inputs import load_input, reference_point

pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and shutil.which("mpirun")),
    reason="needs mpi4py and mpirun",
)

# Open MPI's leave to run in a container, and with more ranks than cores.
LEAVE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# A rank that leaves its process id, and one character for each run that it makes in training.
RANK = """
import os, sys, cobaya
from cobaya_clusters.fast_camb import camb_runs

open(f"{os.getpid()}.pid", "w").close()
compute = camb_runs._compute

def counted(*arguments):
    with open("runs.log", "a") as log:
        log.write(".")
    return compute(*arguments)

camb_runs._compute = counted
cobaya.run(sys.argv[1], resume=True)
"""


def over_a_prior():
    return background_input("unset") | {"sampler": {"mcmc": {}}}


def around_a_posterior():
    return load_input(EXAMPLES / "maxbcg_planck_prior.yaml")


def fitted_value(info, cache):
    """The likelihood at the reference point, from the fit in `cache` or else from a new one."""
    theory = {FAST: info["theory"][FAST] | {"cache_folder": str(cache), "workers": 1}}
    blocks = {name: info[name] for name in ("likelihood", "params")}
    with cobaya.get_model(blocks | {"theory": info["theory"] | theory}) as model:
        model.theory[FAST].train()
        value = model.loglike(reference_point(model))[0]
        assert model.theory[FAST].served == 1
    return value


@pytest.mark.parametrize(
    ("ranks", "make_input"),
    [
        (2, over_a_prior),
        pytest.param(4, over_a_prior, marks=pytest.mark.slow),
        pytest.param(2, around_a_posterior, marks=pytest.mark.slow),
        pytest.param(4, around_a_posterior, marks=pytest.mark.slow),
    ],
)
def test_ranks_share_a_training_and_resume_after_a_kill(tmp_path, ranks, make_input):
    info = make_input() | {"debug": False, "output": "chain"}
    info["theory"][FAST] |= {"cache_folder": str(tmp_path / "cache"), "workers": None}
    sampler = info["sampler"]["mcmc"]
    sampler |= {"seed": 1, "output_every": 10, "Rminus1_stop": 1e-9, "measure_speeds": False}
    chains = [tmp_path / f"chain.{rank + 1}.txt" for rank in range(ranks)]

    def launch(name):
        yaml_dump_file(str(tmp_path / name), info)
        return start("mpirun", "-n", ranks, "python", "-c", RANK, name, cwd=tmp_path, **LEAVE)

    def lengths():
        return [chain.read_text().count("\n") - 1 if chain.exists() else 0 for chain in chains]

    victim = launch("first.yaml")
    wait_for(lambda: min(lengths()) > 20, victim)
    for rank in tmp_path.glob("*.pid"):
        os.kill(int(rank.stem), signal.SIGKILL)
    victim.communicate(timeout=60)
    made, needed = (tmp_path / "runs.log").read_text(), list(tmp_path.glob("cache/*/*/runs/*.npz"))
    # Ranks that each trained alone would make `ranks` times the runs.
    assert len(made) < (1 + 0.5 * (ranks - 1)) * len(needed)
    assert fitted_value(info, tmp_path / "cache") == fitted_value(info, tmp_path / "alone")
    assert len(list(tmp_path.glob("cache/*/*/fit_*.npz"))) == 1

    sampler["max_samples"] = max(lengths()) + 20
    kept = [chain.read_text() for chain in chains]
    assert "Using the fit" in finish(launch("second.yaml"))
    assert (tmp_path / "runs.log").read_text() == made
    for chain, before in zip(chains, kept, strict=True):
        assert chain.read_text().startswith(before)
        assert len(np.loadtxt(chain)) == sampler["max_samples"]
