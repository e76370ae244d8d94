"""Inputs for FastCAMB that train in seconds, because they need only the background."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from cobaya.likelihood import Likelihood

FAST = "cobaya_clusters.FastCAMB"
#: plik-lite with two bins that stand in for low-l TT, in the shared data's packages path.
LOW_T = "DERIVED_lowTbins/plik_lite_v22_lowTbins.dataset"


class Distances(Likelihood):
    """Measures two distances to 1%, times a calibration."""

    params = {"calibration": None}

    def get_requirements(self):
        return {"comoving_radial_distance": {"z": [0, 0.5, 1]}, "Hubble": {"z": [0.5]}}

    def logp(self, calibration, **_):
        distances = calibration * self.provider.get_comoving_radial_distance([0.5, 1])
        return -0.5 * np.sum(((distances / [1890, 3300] - 1) / 0.01) ** 2)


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
