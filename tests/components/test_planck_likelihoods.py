"""The real Planck likelihoods through FastCAMB, and the examples' samplers."""

import re
import sys
from itertools import islice

import cobaya
import numpy as np
import pytest
from cases import EXAMPLES
from cobaya.install import install
from cobaya.yaml import yaml_load, yaml_load_file
from fast_camb_cases import FAST, LOW_T

import cobaya_clusters
from cobaya_clusters import planck_chains
from cobaya_clusters.components.fast_camb import exact
from cobaya_clusters.components.planck_prior import GAUSSIANS_FILE
from cobaya_clusters.cosmology.planck_models import PUBLISHED
from cobaya_clusters.planck_chains import planck_input, planck_likelihoods
from cobaya_clusters.tools.inputs import load_input, reference_point


@pytest.fixture
def packages(shared_data, monkeypatch):
    monkeypatch.setenv("COBAYA_PACKAGES_PATH", str(shared_data / "cobaya_packages"))


def test_cmb_bao_and_supernova_chi2_are_cambs(packages):
    info = planck_input("lcdm", planck_likelihoods(LOW_T))
    info["theory"] = {FAST: info["theory"]["camb"] | {"workers": 1}}
    info["likelihood"] |= {"bao.desi_dr2": None, "sn.union3": None}
    for name in ("ombh2", "theta_MC_100", "tau", "ns"):  # two parameters are learnt in seconds
        info["params"][name] = {"value": PUBLISHED[name][0], "drop": name == "theta_MC_100"}
    with cobaya.get_model(info) as model:
        model.theory[FAST].train()
        for omch2, amplitude in [(0.1185, 3.040), (0.1192, 3.047), (0.1201, 3.043)]:
            point = {"omch2": omch2, "logA": amplitude, "A_planck": 1.0}
            fitted = model.loglikes(point)[0]
            with exact(model):
                assert 2 * fitted == pytest.approx(2 * model.loglikes(point)[0], abs=0.2)
        assert model.theory[FAST].served == 3


@pytest.mark.slow
def test_the_lcdm_gaussian_is_made_again(packages, tmp_path):
    planck_chains.main([str(tmp_path), "--models", "lcdm", "--low-t-dataset", LOW_T])
    made, shipped = (
        np.array(yaml_load_file(str(each))["lcdm"]["correlation"])
        for each in (tmp_path / GAUSSIANS_FILE.name, GAUSSIANS_FILE)
    )
    assert made == pytest.approx(shipped, abs=0.1)


@pytest.mark.parametrize("model", ["w0wa", "w0wa_mnu"])
def test_a_dark_energy_gaussian_has_the_real_chi2_at_new_points(packages, model):
    points = islice(planck_chains.scattered(model), 5000, None)  # beyond those that were fitted
    rows = planck_chains.evaluated(planck_chains.real_planck(model, LOW_T), points, 14)
    prior = {"cobaya_clusters.PlanckPrior": {"model": model}}
    gaussian = cobaya.get_model(planck_input(model, prior))
    names = gaussian.parameterization.sampled_params()
    fitted = np.array([-2 * gaussian.loglike({n: row[n] for n in names})[0] for row in rows])
    real = np.array([row["chi2"] for row in rows])
    likely = real < real.min() + 15
    assert real[likely].std() > 1.5 and (fitted - real)[likely].std() < 0.4


def test_cobaya_install_has_no_camb_to_compile(tmp_path):
    info = load_input(EXAMPLES / "maxbcg_planck_prior.yaml")
    install(info, path=str(tmp_path), test=True, no_set_global=True)  # raises if any is missing
    assert sys.modules["camb"].bbn  # a reloaded module would have lost it
    assert not list(tmp_path.rglob("*CAMB*"))


@pytest.mark.parametrize("name", ["FastCAMB", "PlanckPrior"])
def test_every_citation_has_its_entry(name):
    component = getattr(cobaya_clusters, name)
    cited = ",".join(re.findall(r"\\cite{(.*?)}", component.get_desc())).split(",")
    assert set(cited) == set(re.findall(r"@article{(.*),", component.get_bibtex()))


def example_with(blocks):
    """maxbcg_planck_prior.yaml with other sampler blocks, and no output."""
    file = EXAMPLES / "maxbcg_planck_prior.yaml"
    info = load_input(file) | yaml_load(f"sampler: !defaults {blocks}", file_name=str(file))
    info["theory"][FAST]["workers"] = 1
    return info | {"output": None}


def test_evaluate_calls_camb_and_trains_nothing(tmp_path):
    info = example_with("[blocks/evaluate]")
    info["theory"][FAST]["cache_folder"] = str(tmp_path)
    sample = cobaya.run(info)[1].products()["sample"]
    assert sample["S8"][0] == pytest.approx(0.831, abs=0.02)
    assert not list(tmp_path.iterdir())


def test_dragging_moves_the_cluster_parameters_with_the_cosmology():
    info = example_with("[blocks/mcmc_drag, blocks/maxbcg_planck_proposal]")
    info["sampler"]["mcmc"] |= {"max_samples": 30, "seed": 1}
    sampler = cobaya.run(info)[1]
    assert sampler.drag and set(sampler.slow_params) == set(PUBLISHED)
    # Dragging goes to and fro between two cosmologies, which a stale cache would confuse.
    model, chain = sampler.model, sampler.collection.data
    for _, row in chain.tail(3).iterrows():
        point = {name: row[name] for name in model.parameterization.sampled_params()}
        again = model.logposterior(point, cached=False).logpost
        assert again == pytest.approx(-row["minuslogpost"], abs=1e-6)


@pytest.mark.slow
def test_minimize_climbs_above_the_truth_and_stays_near_it():
    sampler = cobaya.run(example_with("[blocks/minimize]"))[1]
    model, best = sampler.model, sampler.products()["minimum"]
    assert -best["minuslogpost"] > model.logpost(reference_point(model))
    for name, (mean, sigma) in PUBLISHED.items():
        assert best[name] == pytest.approx(mean, abs=0.3 * sigma)
