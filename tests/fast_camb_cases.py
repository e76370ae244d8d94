"""Inputs for FastCAMB that train in seconds, because they need only the background."""

import os
import subprocess
import sys
import time
from pathlib import Path

import cobaya
import numpy as np
from cobaya.likelihood import Likelihood

FAST = "cobaya_clusters.FastCAMB"
#: plik-lite with two bins that stand in for low-l TT, in the shared data's packages path.
LOW_T = "DERIVED_lowTbins/plik_lite_v22_lowTbins.dataset"


class Distances(Likelihood):
    """Measures two distances to a relative `error`, times a calibration."""

    params = {"calibration": None}
    error = 0.01
    has_data = True

    def get_requirements(self):
        return {"comoving_radial_distance": {"z": [0, 0.5, 1]}, "Hubble": {"z": [0.5]}}

    def logp(self, calibration, **_):
        assert self.has_data
        distances = calibration * self.provider.get_comoving_radial_distance([0.5, 1])
        return -0.5 * np.sum(((distances / [1890, 3300] - 1) / self.error) ** 2)


class Wants(Likelihood):
    """Requests whatever it is told to."""

    wanted: dict = {}

    def get_requirements(self):
        return dict(self.wanted)

    def logp(self, **_):
        return 0.0


def background_input(cache, **options):
    return {
        "theory": {FAST: {"cache_folder": str(cache), "workers": 1, **options}},
        "likelihood": {"fast_camb_cases.Distances": None},
        "params": {
            "H0": {"prior": [60, 80], "ref": 70, "proposal": 0.5},
            "Om": {"prior": [0.2, 0.4], "ref": 0.3, "proposal": 0.01, "drop": True},
            "omch2": "lambda Om, H0: Om * (H0 / 100)**2 - 0.0226",
            "ombh2": 0.022,
            "calibration": {"prior": {"dist": "norm", "loc": 1, "scale": 0.01}, "proposal": 0.01},
            "rdrag": None,
        },
        "debug": 30,
    }


def wanting(cache, wanted, params, **options):
    return {
        "theory": {FAST: {"cache_folder": str(cache), "workers": 1, **options}},
        "likelihood": {"wants": {"external": Wants, "wanted": wanted}},
        "params": params,
        "debug": 30,
    }


def pair(info):
    """A trained model, and the same on plain CAMB."""
    from cobaya_clusters.tools.inputs import with_plain_camb

    fast, plain = cobaya.get_model(info), cobaya.get_model(with_plain_camb(info))
    fast.theory[FAST].train()
    return fast, plain


def draws(model, count, seed=0):
    return model.prior.sample(count, True, np.random.default_rng(seed))


def start(*command, cwd, **environment):
    """Run Python in a process that can import these likelihoods."""
    folders = os.pathsep.join(map(str, Path(__file__).resolve().parents[:2]))
    return subprocess.Popen(
        [sys.executable if part == "python" else str(part) for part in command],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": folders, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.01)


def finish(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    return output
