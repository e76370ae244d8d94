"""The two papers' results, against the published values and an independent calculation."""

import contextlib
import io
import json

import numpy as np
import pytest
from forecast_cases import cell_moments, dense_slopes, dense_terms

from cobaya_clusters import InputError, reproduce
from cobaya_clusters.cli import main
from cobaya_clusters.tools.inputs import reference_point
from cobaya_clusters.tools.papers.erickson import Erickson


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("papers")


@pytest.fixture(scope="module")
def rows(folder):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(["reproduce", "-o", str(folder), "--json"]) == 0
    return {name: table["rows"] for name, table in json.loads(printed.getvalue())["tables"].items()}


def test_one_command_writes_every_figure_and_overwrites_nothing(rows, folder):
    figures = [f"erickson_fig{n}.png" for n in (1, 2, 3, 4)]
    figures += [f"rozo_fig{n}.png" for n in (8, 9, 10, 11)]
    assert all((folder / name).stat().st_size > 10_000 for name in figures)
    assert "| sharp | sharp | 0.002 |" in (folder / "erickson_tables.md").read_text()
    with pytest.raises(InputError, match="force"):
        reproduce(folder, "rozo")
    with pytest.raises(InputError, match="Did you mean 'rozo'"):
        reproduce(folder, "rozzo")


def test_ericksons_table_1_reproduces(rows):
    values = np.array([row[3:] for row in rows["erickson_table1"]])
    assert values.shape == (6, 6) and values[1::2] == pytest.approx(values[::2], abs=6e-5)


def test_ericksons_table_2_does_not_follow_from_eq_15(rows):
    found = {row[0]: row[2:] for row in rows["erickson_table2"]}
    for name, shift, variant in ("w", 0.005, 0.134), ("Omega_DE", 0.002, -0.039):
        linear, exact, sigma, without_blends_in_covariance = found[name]
        assert linear == pytest.approx(shift, abs=5e-4)
        assert abs(exact - linear) < 0.1 * sigma
        assert without_blends_in_covariance == pytest.approx(variant, abs=5e-4)


def test_ericksons_table_3_agrees_with_an_independent_calculation(rows):
    expected = {
        ("sharp", "sharp"): (0.0035, 0.0122),
        ("flat", "sharp"): (0.0130, 0.0446),
        ("flat", "flat"): (0.0239, 0.0879),
        ("0.1", "sharp"): (0.0094, 0.0305),
        ("0.1", "0.1"): (0.0096, 0.0320),
        ("0.1", "flat"): (0.0144, 0.0522),
    }
    found = {tuple(row[:2]): row[3::2] for row in rows["erickson_table3"]}
    for priors, errors in expected.items():
        assert found[priors] == pytest.approx(errors, rel=0.05)


def test_ericksons_figures_agree_with_an_independent_calculation(rows):
    found = [row[2] for row in rows["erickson_figures"]]
    assert found == pytest.approx([0.100, 0.231, 1.97, 1.92, 1.44, 1.07], rel=0.01)


@pytest.mark.parametrize("column", [2, 3], ids=["default covariance", "the paper's"])
def test_rozos_modes(rows, column):
    cosine_1, cosine_2, error_1, error_2, slope = (row[column] for row in rows["rozo_fig9_10"])
    assert cosine_1 == pytest.approx(0.986, abs=0.002) and cosine_2 < 0.05
    assert 0.004 < error_1 < 0.012 and 0.015 < error_2 < 0.05
    assert slope == pytest.approx(-1.83, abs=0.03)


def test_rozos_first_mode_survives_an_uncertain_finder(rows):
    errors = [row[2] for row in rows["rozo_fig11"]]
    assert errors == sorted(errors) == pytest.approx([0.013, 0.019, 0.025, 0.029], rel=0.05)


@pytest.mark.slow
def test_eq_15_iterated_with_dense_matrices_ends_at_the_exact_minimum():
    paper = Erickson()
    model, sky = paper.clean_model, cell_moments(paper.model, None)
    truth = reference_point(model)
    planck = paper.forecast.terms["prior: planck"][: len(truth), : len(truth)]
    point, shifts = truth | dict(paper.exact_shifts.moment_fit), []
    for _ in range(3):
        inverse, means, samples = slopes = dense_slopes(model, point, 1e-3)
        mean, _, sample = cell_moments(model, point)
        pull = means @ inverse @ (sky[0] - mean)
        pull += np.einsum("aij,ji->a", samples, inverse @ (sky[2] - sample)) / 2
        pull = 500 * pull - planck @ [point[name] - truth[name] for name in truth]
        step = np.linalg.solve(500 * sum(dense_terms(*slopes)) + planck, pull)
        point = {name: point[name] + each for name, each in zip(truth, step, strict=True)}
        shifts.append({name: point[name] - truth[name] for name in ("Omega_DE", "w")})
    print(shifts)
    result = paper.exact_shifts
    for found, expected in (result.linear, shifts[0]), (result.exact, shifts[-1]):
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=5e-4)
