"""`modes`, on samples with known modes and on forecasts."""

import json

import numpy as np
import pytest
from forecast_cases import survey
from getdist import MCSamples

from cobaya_clusters import InputError, fisher, modes
from cobaya_clusters.cli import main


@pytest.fixture(scope="module")
def samples():
    """x^0.8 y^0.6 is known to 1% and x^-0.6 y^0.8 to 10%, once the weights are applied."""
    draws = np.random.default_rng(1).standard_normal((40_000, 3)) * [2**0.5, 1, 1]
    ln_x, ln_y = (draws[:, :2] * [0.01, 0.1] @ [[0.8, 0.6], [-0.6, 0.8]] + np.log([2, 5])).T
    columns = {"x": np.exp(ln_x), "y": np.exp(ln_y), "offset": draws[:, 2], "ln_x*": ln_x}
    columns |= {"log10y*": ln_y / np.log(10), "u*": ln_y - np.log(5)}
    weights = np.exp(-(draws[:, 0] ** 2) / 4)
    return MCSamples(
        samples=np.column_stack(list(columns.values())), names=columns, weights=weights
    )


@pytest.mark.parametrize("names", [None, ["ln_x", "log10y"], ["x", "u"]])
def test_known_modes_are_recovered_from_values_or_logarithms(samples, names):
    found = modes(samples, names, logarithms=["u"])
    assert found.exponents == pytest.approx(np.array([[0.8, 0.6], [-0.6, 0.8]]), abs=2e-3)
    assert found.errors == pytest.approx([0.01, 0.1], rel=0.015)
    if names is None:
        assert found.formulas[0] == "x^0.80 y^0.60"
        assert np.exp(found.ln_values[0]) == pytest.approx(2**0.8 * 5**0.6, rel=2e-3)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["x", "offset"], "offset can be zero"), (["x", "ln_x"], "constant"), (["z"], "'z'")],
)
def test_parameters_without_modes_are_refused(samples, names, message):
    with pytest.raises(InputError, match=message):
        modes(samples, names)


def test_a_forecast_has_the_modes_of_samples_drawn_from_it(tmp_path, capsys):
    forecast = fisher(survey())
    expected = modes(forecast.gaussian().MCSamples(20_000, random_state=1))
    assert main(["modes", str(forecast.save(tmp_path / "x.fisher.json")), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["logarithms"] == ["richness_A"]
    assert report["errors"] == pytest.approx(expected.errors, rel=0.02)
    assert np.array(report["exponents"]) == pytest.approx(expected.exponents, abs=0.02)
    assert main(["modes", str(tmp_path / "absent")]) == 2
    assert "Cannot read a chain" in capsys.readouterr().err
