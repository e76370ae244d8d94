"""Every example loads from another directory, and the main one recovers its truth."""

import math
import subprocess
import sys

import cobaya
import pytest
from cases import EXAMPLES

import cobaya_clusters
from cobaya_clusters.chains import load_chain
from cobaya_clusters.inputs import load_input, reference_point


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_an_example_has_a_posterior_at_its_reference(path, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    info = load_input(path)
    shipped = ("cobaya_clusters.ClusterCounts", "cobaya_clusters.PlanckPrior")
    if not set(info["likelihood"]) <= set(shipped):
        info["packages_path"] = str(request.getfixturevalue("packages_path"))
    model = cobaya.get_model({**info, "debug": 40})
    if "mcmc" in info.get("sampler", {}):
        posterior = model.logposterior(reference_point(model), as_dict=True)
        assert math.isfinite(posterior["logpost"])
        assert 0.6 < posterior["derived"]["S8"] < 1
    else:
        assert cobaya_clusters.predict(model).counts.min() > 0


@pytest.mark.slow
def test_the_main_example_converges_on_its_truth(tmp_path):
    example = EXAMPLES / "maxbcg_mock.yaml"
    command = [sys.executable, "-m", "cobaya", "run", example]
    assert "converged" in subprocess.check_output(command, cwd=tmp_path, text=True)
    prefix = tmp_path / "chains" / "maxbcg_mock"
    samples = load_chain(prefix)
    for name, truth in reference_point(cobaya.get_model(example)).items():
        assert abs(samples.mean(name) - truth) < 3 * samples.std(name)
    assert cobaya_clusters.verify(prefix).passed
