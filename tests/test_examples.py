"""Every example loads from another directory, and the main one recovers its truth."""

import math
import subprocess
import sys
import warnings

import cobaya
import numpy as np
import pytest
from cases import EXAMPLES, example_input

import cobaya_clusters
from cobaya_clusters.chains import load_chain
from cobaya_clusters.tools.inputs import load_input, reference_point, with_plain_camb


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_an_example_has_a_posterior_at_its_reference(path, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    info = example_input(path.stem, request)
    model = cobaya.get_model({**info, "debug": 40})
    if "mcmc" in info.get("sampler", {}):
        posterior = model.logposterior(reference_point(model), as_dict=True)
        assert math.isfinite(posterior["logpost"])
        assert 0.6 < posterior["derived"]["S8"] < 1
    else:
        assert cobaya_clusters.predict(model).counts.min() > 0


@pytest.mark.parametrize("name", ["maxbcg_projection", "sparse_survey", "des_y1", "des_y1_lensing"])
def test_the_corners_of_a_prior_give_a_number_or_are_rejected(name, request):
    info = with_plain_camb(load_input(EXAMPLES / f"{name}.yaml"))
    if name.startswith("des"):
        info["packages_path"] = str(request.getfixturevalue("packages_path"))
    model, rng, results = cobaya.get_model({**info, "debug": 40}), np.random.default_rng(1), []
    is_slow = [model.theory["camb"] in model.sampled_dependence[p] for p in model.prior.params]
    shares = np.zeros(len(is_slow))
    for step in range(120):
        drawn = rng.choice([1e-4, 1 - 1e-4, *rng.random(2)], len(shares))
        shares = np.where(is_slow, shares, drawn) if step % 15 else drawn
        point = [pdf.ppf(share) for pdf, share in zip(model.prior.pdf, shares, strict=True)]
        with warnings.catch_warnings(action="error"):
            results.append(model.loglike(point, return_derived=False))
    assert not np.isnan(results).any() and max(results) < math.inf
    assert np.isfinite(results).sum() >= 20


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
