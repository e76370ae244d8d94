"""`fisher`: against dense matrices, closed forms and chains."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import yaml
from cases import COUNTS, EXAMPLES
from cobaya import get_model, run
from cobaya.samplers.mcmc.proposal import BlockedProposer
from forecast_cases import dense_slopes, dense_terms, flat, survey

from cobaya_clusters import InputError, fisher, predict
from cobaya_clusters.cli import main
from cobaya_clusters.inference.derivatives import Stencil, settle
from cobaya_clusters.tools.inputs import load_input

POINT = {"richness_A": 3.3, "richness_B": 0.8}


@pytest.fixture(scope="module")
def plain():
    return fisher(
        survey({"both": {"derived": "lambda richness_A, richness_B: richness_A * richness_B"}})
    )


def test_both_terms_agree_with_dense_matrices():
    model = get_model(survey({"sigma8": flat(0.8, 0.3)}, sky_cells=150))
    forecast = fisher(model).without_ranges()
    point = {name: forecast.values[name] for name in forecast.names}
    first, second = (150 * each for each in dense_terms(*dense_slopes(model, point)))
    assert forecast.terms[f"{COUNTS}: counts"] == pytest.approx(first, rel=1e-3)
    assert forecast.terms[f"{COUNTS}: sample covariance"] == pytest.approx(second, rel=1e-3)
    assert forecast.covariance == pytest.approx(np.linalg.inv(first + second), rel=5e-3)
    assert forecast.step_error < 2e-3


def test_other_priors_and_likelihoods_add_their_curvature(plain):
    info = survey({"richness_B": {"prior": {"dist": "norm", "loc": 0.8, "scale": 0.02}}})
    info["params"]["x"] = {"prior": {"dist": "gamma", "a": 10, "scale": 0.1}, "ref": 0.9}
    info["params"]["twice"] = "lambda richness_A: 2 * richness_A"
    info["prior"] = {
        "link": "lambda twice, richness_B: -0.5 * ((twice - richness_B - 5.8) / 0.03)**2",
        "cut": "lambda richness_B: 0 if richness_B < 0.801 else -np.inf",
    }
    info["likelihood"]["other"] = "lambda x, richness_A: -50 * np.cosh(x - richness_A + 2.4)"
    expected = np.pad(plain.matrix, (0, 1)) + np.diag([0, 0.02**-2, 9 / 0.9**2])
    expected += np.outer([2, -1, 0], [2, -1, 0]) / 0.03**2 + 50 * np.outer([1, 0, -1], [1, 0, -1])
    assert fisher(info).matrix == pytest.approx(expected, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize(
    ("block", "function", "cause"),
    [
        ("prior", "lambda richness_A: -1e3 * abs(richness_A - 3.3)", "no second derivative"),
        ("prior", "lambda richness_A: 0 if richness_A < 3 else -np.inf", "excludes the reference"),
        ("likelihood", "lambda richness_B: 1e7 * (richness_B - 0.8)**2", "curves the wrong way"),
    ],
)
def test_what_cannot_be_used_is_named(block, function, cause):
    info = survey()
    info.setdefault(block, {})["odd"] = function
    with pytest.raises(InputError, match=f"the {block} `odd`.*{cause}"):
        fisher(info)


def test_inputs_with_nothing_to_forecast_are_refused():
    with pytest.raises(InputError, match="samples no parameter"):
        fisher(survey(POINT))
    with pytest.raises(InputError, match=r"richness_B = 1\.4 lies outside its prior"):
        fisher(survey(), {"richness_B": 1.4})


def test_priors_change_with_no_new_derivatives(plain):
    matrix = plain.matrix
    tight = plain.with_priors({"richness_?": 0.5, "richness_B": 0.004})
    assert tight.covariance == pytest.approx(np.linalg.inv(matrix + np.diag([4, 0.004**-2])))
    assert tight.with_priors({"richness_*": "flat"}).sigma == pytest.approx(plain.sigma)
    scanned = plain.scan("richness_B", [0, 0.004, "flat"])["richness_A"]
    expected = [matrix[0, 0] ** -0.5, tight.sigma["richness_A"], plain.sigma["richness_A"]]
    assert scanned == pytest.approx(expected, rel=1e-3)

    slope = np.array([0.8, 3.3])
    variance = slope @ plain.covariance @ slope
    assert plain.derived_sigma["both"] == pytest.approx(math.sqrt(variance))
    known = plain.with_priors({"both": 0.01}).derived_sigma["both"]
    assert known == pytest.approx((1 / variance + 1e4) ** -0.5)
    for widths, message in ({"richnes_A": 1}, "Did you mean"), ({"richness_A": -1}, "richness_A"):
        with pytest.raises(InputError, match=message):
            plain.with_priors(widths)


def test_a_singular_matrix_names_its_free_directions(plain, tmp_path):
    parts = {"a": flat(1.3) | {"drop": True}, "b": flat(1.0) | {"drop": True}}
    info = survey(parts | {"richness_A": "lambda a, b: a + 2 * b"})
    forecast = fisher(info)
    (direction,) = forecast.unconstrained
    assert set(direction) == {"a", "b"} and direction["a"] / direction["b"] == pytest.approx(-2)
    assert forecast.limited_by_range == ["a"]
    free = forecast.without_ranges()
    assert free.sigma["a"] == math.inf
    assert free.sigma["richness_B"] == pytest.approx(plain.sigma["richness_B"], rel=1e-4)
    with pytest.raises(InputError, match="Nothing constrains a, b"):
        free.write_covmat(tmp_path / "x.covmat")


def test_steps_shrink_for_curvature_and_grow_for_noise():
    for start in 0.5, 1e-4:
        stencil, error = settle(lambda s: s.step**2 + 1e-6 / s.step, Stencil(start), 4e-4)
        assert error <= 4e-4 and 0.002 < stencil.step < 0.02


def test_a_parameter_on_a_limit_is_differentiated_from_one_side(plain):
    edge = {"richness_B": {"prior": {"min": 0.8, "max": 2}, "ref": 0.8}}
    assert fisher(survey(edge)).matrix == pytest.approx(plain.matrix, rel=1e-4)


def test_mean_masses_and_a_second_survey_add_their_information(plain):
    info = survey(mean_masses={"units": "Msun", "errors": 0.02})
    model = get_model(info)
    slopes = np.array(
        [
            np.subtract(
                *(predict(model, {n: v + s}).observables["mean_masses"] for s in (1e-3, -1e-3))
            )
            for n, v in POINT.items()
        ]
    ) / (2e-3 * 0.02)
    assert fisher(model).matrix == pytest.approx(plain.matrix + slopes @ slopes.T, rel=1e-4)

    info = survey()
    info["likelihood"]["again"] = info["likelihood"][COUNTS] | {"class": COUNTS}
    assert fisher(info).matrix == pytest.approx(2 * plain.matrix, rel=1e-6)


def test_an_unbinned_forecast_is_a_little_better(plain):
    ratio = fisher(survey(statistic="unbinned")).sigma["richness_B"] / plain.sigma["richness_B"]
    assert 0.8 < ratio < 1


def test_an_external_matrix_is_matched_by_name(plain, tmp_path):
    extra = np.array([[4.0, 1, 1, 0], [1, 3, 1, 1], [1, 1, 5, 1], [0, 1, 1, 2]]) * 1e4
    np.savetxt(tmp_path / "F.txt", extra, header="richness_B H0 _ richness_A")
    # H0 is fixed, which drops its row; `_` is marginalised.
    kept = np.linalg.inv(np.linalg.inv(extra[np.ix_([3, 0, 2], [3, 0, 2])])[:2, :2])
    assert plain.with_matrix(tmp_path / "F.txt").matrix == pytest.approx(plain.matrix + kept)
    with pytest.raises(InputError, match="needs as many parameter names"):
        plain.with_matrix(extra)
    with pytest.raises(InputError, match="Name it `_`"):
        plain.with_matrix(extra, ["richness_B", "H0", "tau", "richness_A"])
    with pytest.raises(InputError, match="is a covariance"):
        plain.with_matrix("x.covmat")


def test_the_getdist_gaussian_has_the_forecasts_moments(plain):
    gaussian = plain.gaussian(["both", "richness_A"])
    assert gaussian.means[0] == pytest.approx([2.64, 3.3])
    errors = [plain.derived_sigma["both"], plain.sigma["richness_A"]]
    assert np.sqrt(gaussian.covs[0].diagonal()) == pytest.approx(errors)


def chain_errors(info, covmat, **options):
    """Of a chain on the expected counts, whose posterior is centred on the forecast's point."""
    info["likelihood"][COUNTS]["counts"] = predict(info).counts.tolist()
    options |= {"covmat": str(covmat), "seed": 1, "measure_speeds": False}
    sampler = run(info | {"sampler": {"mcmc": options}})[1]
    return sampler, sampler.samples(skip_samples=0.2, to_getdist=True)


def test_the_command_writes_a_covmat_for_a_chain_with_the_same_errors(plain, tmp_path, capsys):
    (tmp_path / "in.yaml").write_text(yaml.safe_dump(survey(counts="not_yet_observed.csv")))
    command = ["fisher", str(tmp_path / "in.yaml"), "-o", str(tmp_path / "out")]
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sigma"] == pytest.approx(plain.sigma)
    assert main(command) == 2 and "--force" in capsys.readouterr().err

    saved = ["fisher", str(tmp_path / "out.fisher.json"), "--prior", "richness_B=0"]
    assert main([*saved, "--scan", "richness_A", "--widths", "1e-5", "1"]) == 0
    text = capsys.readouterr().out
    assert "fixed" in text and f"{plain.matrix[0, 0] ** -0.5:.5g}" in text
    (tmp_path / "other.json").write_text("[1]")
    assert main(["fisher", str(tmp_path / "other.json")]) == 2

    options = {"max_samples": 2000, "learn_proposal": False, "Rminus1_stop": 0}
    sampler, samples = chain_errors(survey(), tmp_path / "out.covmat", **options)
    assert sampler.proposer.get_covariance() == pytest.approx(plain.covariance)
    assert {name: samples.std(name) for name in POINT} == pytest.approx(plain.sigma, rel=0.1)


@pytest.mark.slow
def test_errors_agree_with_a_chain_in_a_nearly_gaussian_cosmology(tmp_path):
    """The blended maxBCG example without its blends: 13 parameters, most with Gaussian priors."""
    info = load_input(EXAMPLES / "maxbcg_projection_ignored.yaml")
    del info["output"], info["likelihood"][COUNTS]["projection"]
    info["params"] = {name: each for name, each in info["params"].items() if "blend" not in name}
    forecast = fisher(info)
    covmat = forecast.write_covmat(tmp_path / "fisher.covmat")
    samples = chain_errors(info, covmat, Rminus1_stop=0.01)[1]
    errors = forecast.sigma | forecast.derived_sigma
    ratios = {name: error / samples.std(name) for name, error in errors.items()}
    print(ratios)
    assert ratios == pytest.approx(dict.fromkeys(errors, 1), abs=0.1)


def test_mcmc_accepts_the_covmat_of_a_parameter_as_small_as_the_amplitude(plain, tmp_path):
    names, spread = ("a", "b", "As", "c", "d"), np.array([0.5, 2e-3, 5e-12, 6e-3, 2e-3])
    zero = np.zeros((5, 5))
    blank = replace(plain, names=names, priors={}, factors={}, gradients={}, noise=zero)
    for seed in range(30):
        root = np.random.default_rng(seed).normal(size=(5, 8)) * 0.1 + 1
        terms = {"data": np.linalg.inv(root @ root.T) / np.outer(spread, spread)}
        file = replace(blank, terms=terms, step_change=zero).write_covmat(tmp_path / str(seed))
        proposer = BlockedProposer([range(5)], np.random.default_rng(0), [1])
        proposer.set_covariance(np.loadtxt(file))
        assert np.loadtxt(file)[0, 1] != 0
