"""Peaks and derivatives of densities whose answers are known."""

import numpy as np
import pytest
from scipy.optimize import minimize

from cobaya_clusters.errors import UnphysicalError
from cobaya_clusters.inference.derivatives import differences
from cobaya_clusters.inference.peak import climb, find_peak


def gaussian(dimensions, seed):
    """Strongly correlated, with widths that differ by many powers of ten."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0]
    root = 10.0 ** rng.uniform(-6, 3, (dimensions, 1)) * axes * np.logspace(0, -2, dimensions)
    whiten = np.linalg.inv(root)
    return (lambda x: -0.5 * np.sum((x @ whiten.T) ** 2, axis=1)), root @ root.T, rng


@pytest.mark.parametrize("wall", [np.inf, 0.01])
def test_the_differences_of_a_parabola_are_exact_even_beside_a_wall(wall):
    slope, curvature = np.array([1.0, -2, 3]), np.array([[2, 0.5, 0], [0.5, 3, -1], [0, -1, 4]])

    def density(x):
        return np.where(x[:, 1] < wall, x @ slope - np.vecdot(x @ curvature, x) / 2, -np.inf)

    found = differences(density, np.zeros(3), 0.0, 0.1 * np.eye(3), (1, -1))
    assert found.slope / 0.1 == pytest.approx(slope)
    assert found.curvature / 0.01 == pytest.approx(curvature)


@pytest.mark.parametrize("dimensions", [1, 3, 12, 40])
def test_a_gaussian_is_found_from_far_away(dimensions):
    density, covariance, rng = gaussian(dimensions, dimensions)
    sigma = np.sqrt(covariance.diagonal())
    peak = find_peak(density, 100 * sigma * rng.normal(size=dimensions), 1000 * sigma)
    assert peak.converged and peak.height > -0.05
    scale = np.outer(sigma, sigma)
    assert peak.covariance / scale == pytest.approx(covariance / scale, abs=0.01)


def test_a_curved_valley_is_followed():
    def density(x):
        return -np.sum(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2, axis=1)

    peak = find_peak(density, np.array([3.0, -2, 2]), np.full(3, 5.0), tolerance=1e-4)
    assert peak.point == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("limit", ["bounds", "plane", "sphere"])
def test_a_peak_on_a_limit_is_the_one_that_a_constrained_optimiser_finds(limit, seed):
    rng = np.random.default_rng(seed)
    centre, whiten = rng.uniform(1, 3, 5), 3 * np.eye(5) + rng.normal(size=(5, 5))
    room = {
        "bounds": lambda x: 1 - abs(x),
        "plane": lambda x: 1 - x.sum(axis=-1, keepdims=True),
        "sphere": lambda x: 1 - np.sum(x**2, axis=-1, keepdims=True),
    }[limit]

    def smooth(x):
        return -0.5 * np.sum(((x - centre) @ whiten) ** 2, axis=-1)

    def density(x):
        allowed = (room(x) >= 0).all(axis=1)
        assert allowed.all() or limit != "bounds"
        return np.where(allowed, smooth(x), -np.inf)

    bounds = np.tile([-1, 1], (5, 1)) if limit == "bounds" else None
    peak = find_peak(density, np.full(5, -0.2), np.ones(5), bounds, tolerance=0.01)
    best = minimize(lambda x: -smooth(x), np.zeros(5), constraints={"type": "ineq", "fun": room})
    assert peak.height == pytest.approx(-best.fun, abs=0.001 if limit == "bounds" else 0.1)


def test_a_parameter_that_nothing_constrains_has_the_width_of_its_range():
    bounds = np.array([[-10, 10], [0, 6]])
    peak = find_peak(lambda x: -0.5 * x[:, 0] ** 2, np.array([5, 1]), np.array([9, 0.1]), bounds)
    assert peak.covariance[1, 1] == pytest.approx(3, rel=0.01)


def test_most_steps_leave_the_slow_parameters_alone():
    density, covariance, _ = gaussian(12, 0)
    seen = []

    def counted(x):
        seen.extend(map(tuple, x[:, :2]))
        return density(x)

    find_peak(counted, np.sqrt(covariance.diagonal()), covariance)
    assert len(set(seen)) < 0.2 * len(seen)


def test_a_given_gradient_spares_the_evaluations():
    calls = []

    def density(x):
        calls.append(len(x))
        return -np.sum(np.cosh(x - 1), axis=1)

    start = np.linspace(-1, 2, 20)
    peak = climb(density, start, np.eye(20), tolerance=1e-6, gradient=lambda x: -np.sinh(x - 1))
    assert peak.converged and peak.point == pytest.approx(1, abs=2e-3)
    assert sum(calls) < 40


def test_a_start_of_zero_density_is_refused():
    with pytest.raises(UnphysicalError):
        find_peak(lambda x: np.full(len(x), -np.inf), np.zeros(2), np.ones(2))
