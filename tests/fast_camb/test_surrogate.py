"""The surrogate's pieces, on functions whose answers are known; no CAMB."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from cobaya_clusters.fast_camb import process
from cobaya_clusters.fast_camb.cache import Cache, key
from cobaya_clusters.fast_camb.fit import Surrogate
from cobaya_clusters.fast_camb.process import Process
from cobaya_clusters.fast_camb.region import tempered_weights
from cobaya_clusters.fast_camb.space import Space
from cobaya_clusters.fast_camb.training import Learner, TrainingError

SPACE = Space(("omk", "w"), {"H0": 70.0})


def cloud(seed=0, size=3000):
    return np.random.default_rng(seed).uniform([-1, -3], [1, -1], (size, 2))


def smooth(omk, w):
    return np.exp(0.3 * np.sin(omk + w) + 0.1 * omk * w)


def learner(function, max_runs=300):
    def run(points):
        values = [function(*point) for point in points]
        products = [{"derived/H0": np.array(70.0), "derived/x": np.array(x)} for x in values]
        return [None if x is None else each for x, each in zip(values, products, strict=True)]

    return Learner(SPACE, run, 1e-3, max_runs, 0.998, 2)


def trained(function, max_runs=300):
    training = learner(function, max_runs)
    training.seed(cloud())
    return training.finish(cloud)


def served_errors(surrogate, function):
    results = [(point, surrogate(point)) for point in cloud(1, 1000)]
    return np.array([abs(r["derived/x"] / function(*p) - 1) for p, r in results if r is not None])


def test_the_evidence_has_the_gradient_that_it_states():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 3)), rng.normal(size=(30, 2))
    settings = np.array([0, 0.5, 1, -3, -2, 1, 0.5, -1])
    numerical = approx_fprime(settings, lambda s: process._negative_evidence(s, x, y)[0], 1e-7)
    assert process._negative_evidence(settings, x, y)[1] == pytest.approx(numerical, abs=1e-5)


def test_left_out_errors_are_as_large_as_those_at_fresh_points():
    x, fresh = cloud(0, 40), cloud(1, 40)
    fit = Process.fit(x, 1e3 * smooth(*x.T)[:, None])
    left_out = np.median(abs(fit.left_out()[0][:, 0] - 1e3 * smooth(*x.T)))
    scaled = fit.scaled(fresh)
    errors = fit.predict(scaled, fit.similarity(scaled))[:, 0] - 1e3 * smooth(*fresh.T)
    assert 0.3 < left_out / np.median(abs(errors)) < 5


def test_noisy_runs_in_one_corner_do_not_blur_the_fit_elsewhere():
    x, fresh = cloud(0, 150), cloud(1, 200)
    jitter = np.exp(8 * (x[:, 0] - 1)) * 10 * np.random.default_rng(0).normal(size=150)
    fit = Process.fit(x, (1e3 * smooth(*x.T) + jitter)[:, None])
    scaled = fit.scaled(fresh)
    errors = fit.predict(scaled, fit.similarity(scaled))[:, 0] - 1e3 * smooth(*fresh.T)
    assert np.median(abs(errors[fresh[:, 0] < 0])) < 0.003 < 0.1 * jitter.std()


def test_a_smooth_function_is_covered_within_the_tolerance():
    surrogate = trained(smooth)
    errors = served_errors(surrogate, smooth)
    assert surrogate.coverage > 0.998 and len(errors) > 990 and errors.max() < 1e-3
    assert surrogate(np.array([1.3, -2.0])) is None


def test_the_fit_is_checked_on_runs_that_it_has_not_seen():
    training = learner(smooth)
    training.seed(cloud())
    surrogate = training.finish(cloud)
    assert training.runs >= len(surrogate.succeeded) + 24
    assert 0 < training.checked_error <= 1


def test_a_rough_corner_is_left_to_camb():
    def rough(omk, w):
        return smooth(omk, w) * (1 + 0.004 * (omk > 0.8) * np.sin(1e3 * w))

    errors = served_errors(trained(rough), rough)
    assert 500 < len(errors) < 950
    assert np.mean(errors > 1e-3) < 0.005


def test_a_function_that_cannot_be_fitted_is_refused():
    with pytest.raises(TrainingError):
        trained(lambda omk, w: 1 + 0.1 * np.sin(1e5 * omk), max_runs=100)
    with pytest.raises(TrainingError, match="fails"):
        trained(lambda omk, w: None)


def test_where_camb_fails_the_fit_does_not_answer():
    surrogate = trained(lambda omk, w: smooth(omk, w) if omk < 0.5 else None)
    served = np.array([point for point in cloud(1) if surrogate(point) is not None])
    assert 0.68 < surrogate.coverage < 0.77
    assert np.mean(served[:, 0] > 0.5) < 0.01


@pytest.mark.parametrize(
    ("fixed", "allowed"),
    [
        ({"omch2": -1e-3}, False),
        ({"mnu": -0.01}, False),
        ({"w": -0.5, "wa": 0.6, "dark_energy_model": "ppf"}, False),
        ({"w": -0.9, "wa": -0.5}, False),
        ({"w": -0.9, "wa": -0.5, "dark_energy_model": "ppf"}, True),
        ({"w": -1.3}, True),
    ],
)
def test_cambs_known_limits(fixed, allowed):
    space = Space(("H0",), fixed)
    assert space.admissible(space.inputs(np.array([70.0]))) == allowed


def test_a_stored_fit_gives_the_same_numbers(tmp_path):
    surrogate, cache = trained(smooth), Cache(tmp_path)
    cache.save("fit", surrogate.to_arrays())
    again = Surrogate.from_arrays(cache.load("fit"), SPACE, 1e-3)
    for point in cloud(2, 5):
        assert again(point)["derived/x"] == surrogate(point)["derived/x"]


def test_no_damage_to_a_cache_file_gives_other_numbers(tmp_path):
    cache, arrays = Cache(tmp_path), {"a": np.arange(5.0), "b": np.eye(2)}
    cache.save("entry", arrays)
    path = tmp_path / "entry.npz"
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in range(len(whole))]
    for damaged in [b"", whole[:200], whole[:-1], *flipped]:
        path.write_bytes(damaged)
        if (loaded := cache.load("entry")) is not None:
            np.testing.assert_equal(loaded, arrays)
    (tmp_path / "other.npz").write_bytes(whole)
    assert cache.load("other") is None


def test_an_interrupted_write_keeps_the_old_entry(tmp_path, monkeypatch):
    def interrupted(file, **arrays):
        file.write(b"PK")
        raise KeyboardInterrupt

    cache = Cache(tmp_path)
    cache.save("entry", {"a": np.ones(2)})
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cache.save("entry", {"a": np.zeros(2)})
    assert cache.load("entry")["a"].tolist() == [1, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["entry.npz"]


def test_keys_see_every_digit_and_a_files_contents(tmp_path):
    assert key({"a": 1, "b": np.arange(2.0)}) == key({"b": [0.0, 1.0], "a": 1})
    long = np.zeros(5000)
    assert key(long) != key(long + 1e-17 * (np.arange(5000) == 2500))
    (file := tmp_path / "table").write_text("1")
    before = key(file)
    file.write_text("2")
    assert key(file) != before


def test_tempering_leaves_enough_samples_and_respects_a_hard_cut():
    log_weights = np.append(-1e6 * np.linspace(0, 1, 1000) ** 2, -np.inf)
    weights = tempered_weights(log_weights, 100)
    assert weights[-1] == 0 and 100 <= 1 / np.sum(weights**2) < 150
