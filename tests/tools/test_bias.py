"""`bias`: against Eq. 15 with dense matrices, and against a direct minimisation."""

import json

import numpy as np
import pytest
import yaml
from cases import COUNTS
from cobaya import get_model
from forecast_cases import cell_moments, dense_slopes, dense_terms, flat, survey
from scipy.optimize import minimize

from cobaya_clusters import InputError, bias, mock, predict
from cobaya_clusters.cli import main

POINT = {"richness_A": 3.3, "richness_B": 0.8}
WIDER = {"richness_sigma": 0.45}


def test_the_right_model_has_no_bias():
    result = bias(survey(), survey(), {"richness_A": 3.4})
    assert result.true_values == {"richness_A": 3.4, "richness_B": 0.8}
    assert np.abs([*result.linear_in_sigma.values(), *result.exact_in_sigma.values()]).max() < 1e-6
    assert result.converged and result.chi2 == pytest.approx(0, abs=1e-9)


def test_the_linear_shift_agrees_with_dense_matrices():
    true, fitted = (get_model(survey(each, sky_cells=150)) for each in (WIDER, {}))
    inverse, means, samples = slopes = dense_slopes(fitted, POINT)
    sky, model = cell_moments(true, POINT), cell_moments(fitted, POINT)
    pull = means @ inverse @ (sky[0] - model[0])
    pull += np.einsum("aij,ji->a", samples, inverse @ (sky[2] - model[2])) / 2
    expected = np.linalg.solve(sum(dense_terms(*slopes)), pull)
    result = bias(true, fitted, exact=False)
    assert list(result.linear.values()) == pytest.approx(expected, rel=1e-3)
    assert result.exact == {} and result.chi2 is None


def peak(cost, bounds=None):
    start, options = list(POINT.values()), {"xatol": 1e-5}
    found = minimize(cost, start, method="Nelder-Mead", bounds=bounds, options=options)
    return found.x - list(POINT.values())


def test_the_exact_shift_minimises_the_expected_gaussian_chi2():
    true, fitted = (get_model(survey(each, statistic="gaussian")) for each in (WIDER, {}))
    mean, covariance, _ = cell_moments(true, POINT)

    def cost(values):
        model, errors, _ = cell_moments(fitted, dict(zip(POINT, values, strict=True)))
        scatter = covariance + np.outer(mean - model, mean - model)
        return np.linalg.solve(errors, scatter).trace() + np.linalg.slogdet(errors)[1]

    result, expected = bias(true, fitted), peak(cost)
    sigma = np.array(list(result.sigma.values()))
    assert list(result.exact_in_sigma.values()) == pytest.approx(expected / sigma, abs=0.02)
    assert abs(result.linear_in_sigma["richness_A"] - result.exact_in_sigma["richness_A"]) > 0.3
    own = len(mean) + np.linalg.slogdet(covariance)[1]
    assert result.chi2 == pytest.approx(cost(expected + list(POINT.values())) - own, abs=0.01)


@pytest.mark.parametrize(("reach", "at_limit"), [(0.025, ()), (0.01, ("richness_B",))])
def test_the_exact_shift_is_the_peak_of_the_posterior_inside_the_priors(reach, at_limit):
    """Poisson's ln L is linear in the counts, so its mean is that of the expected counts."""
    info = survey(statistic="poisson", counts=predict(survey(WIDER)).counts.tolist())
    info["params"]["richness_A"] = {"prior": {"dist": "norm", "loc": 3.28, "scale": 0.02}}
    info["params"]["richness_B"] = flat(0.8, reach)
    fitted = get_model(info)
    result = bias(survey(WIDER), fitted)
    expected = peak(lambda values: -fitted.logpost(values), fitted.prior.bounds())
    sigma = np.array(list(result.sigma.values()))
    assert list(result.exact_in_sigma.values()) == pytest.approx(expected / sigma, abs=0.02)
    assert result.at_limit == at_limit


def test_the_exact_shift_is_that_of_a_compound_fit_to_many_sky_cells():
    cells = {"area_deg2": 30_000, "sky_cells": 3000}
    true = survey({"richness_sigma": 0.5, "richness_C": 0.5}, **cells)
    fitted = get_model(survey(counts=mock(true, seed=1).counts.tolist(), **cells))
    result, found = bias(true, fitted), peak(lambda values: -fitted.logpost(values))
    sigma = np.array(list(result.sigma.values()))
    assert np.abs((list(result.exact.values()) - found) / sigma).max() < 3
    assert np.abs((list(result.linear.values()) - found) / sigma).min() > 10


def test_a_shift_that_the_model_can_absorb_is_found_in_a_derived_parameter_too():
    # At the redshift of the pivot, a heavier pivot is a lower amplitude.
    fitted = survey({"twice": {"derived": "lambda richness_A: 2 * richness_A"}})
    true = survey(selection={"model": "lognormal", "pivot_mass": 4e14})
    fitted["likelihood"][COUNTS]["selection"] = {"model": "lognormal", "pivot_mass": 3e14}
    result, shift = bias(true, fitted), -0.8 * np.log(4 / 3)
    expected = {"richness_A": shift, "richness_B": 0, "twice": 2 * shift}
    assert result.exact == pytest.approx(expected, abs=5e-4)
    assert result.without_truth == ("twice",) and result.chi2 < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"z_edges": [0.2, 0.5, 0.6]}, "differ in `z_edges`"),
        ({"sky_cells": 4}, "differ in `sky_cells`"),
        ({"mean_masses": {"units": "Msun", "errors": 0.02}}, "needs `mean_masses` too"),
    ],
)
def test_inputs_with_different_data_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        bias(survey(), survey(**options))


def test_the_command_gives_both_shifts(tmp_path, capsys):
    (tmp_path / "in.yaml").write_text(yaml.safe_dump(survey()))
    command = ["bias", *[str(tmp_path / "in.yaml")] * 2, "--set", "richness_sigma=0.26"]
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["linear"]["richness_A"] > 0.003  # more scatter looks like more richness
    assert report["exact"] == pytest.approx(report["linear"], rel=0.05)
    assert main([*command, "--linear"]) == 0
    text = capsys.readouterr().out
    assert "linear shift" in text and "exact" not in text
