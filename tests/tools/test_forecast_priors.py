"""A forecast's Gaussian times the real priors: against closed forms, grids and rejection."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from forecast_cases import flat, survey
from scipy import stats

from cobaya_clusters import InputError, fisher
from cobaya_clusters.cli import main
from cobaya_clusters.tools.forecast.matrix import Forecast
from cobaya_clusters.tools.forecast.posterior import Factor, Posterior
from cobaya_clusters.tools.inputs import build_model


def boxed(precision, limits):
    names, rows = tuple("abcdefgh"[: len(precision)]), np.eye(len(precision))
    zero = np.zeros_like(rows)
    factors = {names[i]: (Factor.between(rows[i], *ends),) for i, ends in limits.items()}
    values, labels = dict.fromkeys(names, 0.0), dict(zip(names, names, strict=True))
    return Forecast(names, values, labels, {"": precision}, {}, (), {}, zero, zero, factors=factors)


@pytest.mark.parametrize("sigma", [0.01, 0.4, 100])
@pytest.mark.parametrize("limits", [(-0.5, 0.5), (-0.06, 5), (0, np.inf)])
def test_one_range_gives_the_truncated_normal(sigma, limits):
    forecast = boxed(np.array([[sigma**-2]]), {0: limits})
    exact = stats.truncnorm(*np.divide(limits, sigma), scale=sigma)
    assert forecast.sigma["a"] == pytest.approx(exact.std(), rel=3e-4)
    assert forecast.mean["a"] == pytest.approx(exact.mean(), abs=3e-4 * exact.std())
    shares = [0.05, 0.95]
    assert forecast.quantiles("a", shares) == pytest.approx(
        exact.ppf(shares), abs=3e-3 * exact.std()
    )


@pytest.mark.parametrize("seed", range(4))
def test_many_limits_agree_with_rejection(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(5, 5)) + rng.normal(size=5)
    rows = np.vstack([np.eye(5)[:4], [1, 1, 0, 0, 0], rng.normal(size=5)])
    spread, pull = np.linalg.norm(rows @ root, axis=1), rng.normal(size=5) * 0.1
    lows, highs = -rng.uniform(0.2, 2, 6) * spread, rng.uniform(0.5, 3, 6) * spread
    factors = list(map(Factor.between, rows, lows, highs))
    mean, covariance = Posterior(np.linalg.inv(root @ root.T), pull, factors).moments
    draws = (rng.normal(size=(1_000_000, 5)) + root.T @ pull) @ root.T
    draws = draws[((draws @ rows.T > lows) & (draws @ rows.T < highs)).all(axis=1)]
    assert np.sqrt(covariance.diagonal()) == pytest.approx(draws.std(axis=0), rel=0.01)
    assert (mean - draws.mean(axis=0)) / draws.std(axis=0) == pytest.approx(0, abs=0.015)


def test_two_ranges_on_one_exact_degeneracy_count_once():
    forecast = boxed(1e6 * np.ones((2, 2)), {0: (-1, 2), 1: (-2, 1)})
    assert forecast.sigma["a"] == pytest.approx(3 / 12**0.5, rel=5e-3)


@pytest.mark.parametrize("seed", range(10))
def test_fixing_a_limited_parameter_raises_no_error(seed):
    root = np.random.default_rng(seed).normal(size=(4, 4))
    root[3] = [0, 0, 0, 1]
    root[1:3, 3] = 0  # b and c hardly know of d, so that noise would decide
    forecast = boxed(np.linalg.inv(root @ root.T), {3: (-0.13, 9), 0: (-30, 30)})
    fixed = forecast.with_priors({"d": 0})
    assert all(fixed.sigma[name] <= forecast.sigma[name] * (1 + 1e-9) for name in "abc")
    both = boxed(np.linalg.inv(root @ root.T), {3: (-0.13, 9), 1: (-1, 0.3)})
    assert both.with_priors({"d": 0}).sigma["b"] == pytest.approx(both.sigma["b"], rel=2e-4)


@pytest.fixture(scope="module")
def plain():
    return fisher(survey())


def on_a_grid(plain, ln_prior):
    """Means and errors of the two parameters, summed directly."""
    axes = [np.linspace(-7, 7, 1400) * each for each in plain.sigma.values()]
    offsets = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    points = offsets + np.array([3.3, 0.8])
    with np.errstate(all="ignore"):
        weights = np.exp(ln_prior(*points.T) - np.vecdot(offsets @ plain.matrix, offsets) / 2)
    return np.average(points, 0, weights), np.sqrt(np.cov(points.T, aweights=weights).diagonal())


def agrees(forecast, mean, sigma, tolerance=0.01):
    assert list(forecast.sigma.values()) == pytest.approx(sigma, rel=tolerance)
    assert ([*forecast.mean.values()] - mean) / sigma == pytest.approx(0, abs=2 * tolerance)


ENTRIES = {
    "slab": "np.where(abs(a - 0.3) < 0.6, 0, -np.inf)",
    "tilted wall": "np.where(a + 2 * b < 0.5, 0, -np.inf)",
    "wall through the point": "np.where(a >= 0, 0, -np.inf)",
    "corner": "np.where((a > -0.5) & (b < 0.3), -(a**2), -np.inf)",
    "finite box": "np.where((abs(a) < 0.5) & (b < 0.3), 0, -100)",
    "disc": "np.where(a**2 + (b - 0.2)**2 < 0.8, 0, -np.inf)",
    "soft wall": "-50 * np.maximum(a - b - 0.4, 0)**2",
    "steps": "np.where(a < 0.5, 0, -3)",
    "heavy tails": "-2 * np.log(1 + (b - 0.2)**2 * 3)",
    "off centre": "np.where(a < 1, -(a - b - 2)**2 / 2, -np.inf)",
}


@pytest.mark.parametrize("kind", ENTRIES)
def test_a_prior_entry_counts_as_it_is_written(plain, kind, tmp_path):
    a, b = plain.sigma.values()
    text = (
        f"lambda richness_A, richness_B: (lambda a, b: {ENTRIES[kind]})"
        f"((richness_A - 3.3) / {a}, (richness_B - 0.8) / {b})"
    )
    forecast = fisher(survey() | {"prior": {"odd": text}})
    agrees(forecast, *on_a_grid(plain, eval(text)), 0.02 if kind in ("disc", "steps") else 0.01)
    file = forecast.save(tmp_path / "saved.json")
    assert "Infinity" not in file.read_text()
    assert fisher(file).sigma == pytest.approx(forecast.sigma, rel=1e-12)


def test_a_hole_in_a_prior_is_refused_by_name():
    hole = "lambda richness_A, richness_B: -np.inf if 3.302 < richness_A < 3.31 else 0"
    with pytest.raises(InputError, match=r"prior `odd`.*cut a hole"):
        fisher(survey() | {"prior": {"odd": hole}})


@pytest.mark.parametrize(
    "prior",
    [
        {"dist": "norm", "loc": 0.83, "scale": 0.02},
        {"dist": "halfnorm", "loc": 0.79, "scale": 0.03},
        {"dist": "expon", "loc": 0.79, "scale": 0.01},
        {"dist": "laplace", "loc": 0.8, "scale": 0.01},
        {"dist": "cauchy", "loc": 0.805, "scale": 0.005},
        {"dist": "truncnorm", "a": -0.5, "b": 3, "loc": 0.805, "scale": 0.02},
        {"dist": "loguniform", "a": 1e-3, "b": 1e3},
    ],
    ids=lambda prior: prior["dist"],
)
def test_a_parameters_own_prior_counts_as_it_is_written(plain, prior):
    forecast = fisher(survey({"richness_B": {"prior": prior, "ref": 0.8}}))
    pdf = getattr(stats, prior["dist"])(**{k: v for k, v in prior.items() if k != "dist"})
    agrees(forecast, *on_a_grid(plain, lambda _, b: pdf.logpdf(b)))
    assert forecast.with_priors({"richness_B": "flat"}).sigma == pytest.approx(
        plain.sigma, rel=1e-3
    )


def test_a_distant_wall_is_there_when_the_priors_widen():
    tight = {"richness_sigma": {"prior": {"dist": "norm", "loc": 0.25, "scale": 0.005}}}
    wall = {
        "prior": {"wall": "lambda richness_sigma: 0 if 0.2 < richness_sigma < 0.3 else -np.inf"}
    }
    widened = fisher(build_model(survey(tight) | wall)).with_priors({"richness_sigma": "flat"})
    ranged = fisher(survey({"richness_sigma": flat(0.25, 0.05)}))
    assert widened.sigma == pytest.approx(ranged.sigma, rel=1e-3)
    assert widened.limited_by_range == ["prior: wall"]


def test_contours_stop_at_a_limit():
    forecast = boxed(np.linalg.inv([[1, 0.5], [0.5, 1]]), {0: (-0.1, 50)})
    samples = replace(forecast, values={"a": 0.1, "b": 2}).distribution()
    assert samples["a"].min() > 0 == samples.ranges.getLower("a")
    assert samples.std("b") == pytest.approx(forecast.sigma["b"], rel=0.01)
    assert samples.get1DDensity("a").Prob(0.0) > 0.9
    assert forecast.without_ranges().distribution().covs[0][0, 1] == pytest.approx(0.5)


def test_the_figure_of_merit(plain, tmp_path, capsys):
    merit = plain.figure_of_merit("richness_A", "richness_B")
    assert merit == pytest.approx(np.linalg.det(plain.matrix) ** 0.5)
    with pytest.raises(InputError, match="no figure of merit"):
        plain.with_priors({"richness_A": 0}).figure_of_merit("richness_A", "richness_B")
    edge = {"richness_B": {"prior": {"min": 0.8, "max": 2}, "ref": 0.8}}
    (file := tmp_path / "in.yaml").write_text(yaml.safe_dump(survey(edge)))
    assert main(["fisher", str(file), "--merit", "richness_B", "richness_A"]) == 0
    text = capsys.readouterr().out
    assert f"richness_A is {merit / (1 - 2 / np.pi) ** 0.5:.4g}" in text
    assert f"95% below {0.8 + 1.96 * plain.sigma['richness_B']:.3g}" in text


def test_a_forecast_saved_by_the_first_release_opens_whole(tmp_path):
    file = Path(__file__).parent / "saved" / "format_1.fisher.json"
    old, forecast = json.loads(file.read_text()), fisher(file)
    del old["format"]
    for each in forecast, fisher(forecast.save(tmp_path / "again.json")):
        for key, value in old.items():
            assert json.loads(json.dumps(getattr(each, key), default=np.ndarray.tolist)) == value
        # As that release printed them.
        errors = [0.072063, 0.027964, 0.148044, 0.109165, 0.146475]
        assert [*each.sigma.values(), each.derived_sigma["both"]] == pytest.approx(errors, rel=1e-3)
        assert each.without_ranges().sigma["richness_A"] == pytest.approx(0.1425921, rel=1e-6)
