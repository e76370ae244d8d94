"""The examples that are hardest to learn: wide priors with nonlinear spectra, and dark energy."""

import logging
import re

import cobaya
import pytest
from cases import EXAMPLES
from fast_camb_cases import FAST

import cobaya_clusters
from cobaya_clusters.tools.inputs import load_input

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["des_y1_lensing", "des_y3_like"])
def test_a_fit_with_nonlinear_spectra_covers_its_region(name, packages_path, tmp_path, caplog):
    info = load_input(EXAMPLES / f"{name}.yaml")
    info["theory"][FAST]["cache_folder"] = str(tmp_path)
    model = cobaya.get_model(info)
    with caplog.at_level(logging.INFO):
        model.theory[FAST].train()
    assert float(re.findall(r"The fit covers ([\d.]+)%", caplog.text)[-1]) > 95


def test_dark_energy_is_fitted_and_verified(packages_path, tmp_path):
    cobaya_clusters.fit(EXAMPLES / "dark_energy.yaml", tmp_path / "chain", seed=1)
    assert cobaya_clusters.verify(tmp_path / "chain", progress=False).passed
