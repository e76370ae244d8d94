"""Selection on a signal-to-noise, against direct integrals and simulations."""

from itertools import pairwise

import numpy as np
import pytest
from cases import cluster_model
from scipy.stats import norm

from cobaya_clusters.errors import InputError, UnphysicalError
from cobaya_clusters.selection.signal_to_noise import SignalToNoise

PATCHES = {"area": [1.0, 3.0, 0.5], "depth": [0.6, 1.0, 2.5]}
Z_EDGES, EDGES = [0.2, 0.6, 1.2], [4.5, 6, 10, 25, np.inf]


@pytest.fixture
def values(planck_halos):
    cosmology = planck_halos.cosmology
    own = {"snr_A": 0.8, "snr_B": 1.5, "snr_C": 0.6, "snr_sigma": 0.2}
    return {**own, "h": cosmology.h, "cosmology": cosmology}


def direct_counts(halos, values, settings):
    """Halos are counted by their signal, which is integrated by the midpoint rule from its cut."""
    x, weights = np.polynomial.legendre.leggauss(6)
    ln_signal = np.log(settings["min_signal"]) + 0.005 * (np.arange(1400) + 0.5)
    expected = np.sqrt(np.exp(2 * ln_signal) + settings["fitted"])
    chance = -np.diff(norm.sf(np.array(EDGES)[:, None] - expected), axis=0)
    ln_mass, u = np.linspace(np.log(1e11), np.log(1e17), 1500), np.linspace(-7, 7, 29)
    hubble, counts = halos.cosmology.hubble, np.zeros((2, 4))
    for row, (low, high) in enumerate(pairwise(Z_EDGES)):
        for z, weight in zip(low + (high - low) * (x + 1) / 2, weights, strict=True):
            ln_density = np.log(halos.dndlnM(z, np.exp(ln_mass))[0] + 1e-300)
            mean = values["snr_A"] + values["snr_B"] * (ln_mass - np.log(3e14))
            mean += values["snr_C"] * np.log(hubble(z) / hubble(0.35))
            for area, depth in zip(*PATCHES.values(), strict=True):
                needed = ln_signal[:, None] - np.log(depth) - values["snr_sigma"] * u
                density = np.exp(np.interp(needed, mean, ln_density)) @ norm.pdf(u) * 0.5
                volume = halos.cosmology.volume_element(z) * weight * (high - low) / 2
                counts[row] += area / 4.5 * volume * 0.005 / values["snr_B"] * (chance @ density)
    return counts * 1500 * np.radians(1) ** 2


@pytest.mark.parametrize(
    ("scatter", "fitted", "min_signal"), [(0.2, 3, 2), (0.003, 0, 1), (0.6, 3, 3.5), (0.05, 0, 0.5)]
)
def test_counts_match_a_direct_integral(planck_halos, values, scatter, fitted, min_signal):
    settings = {"patches": PATCHES, "fitted": fitted, "min_signal": min_signal}
    model = cluster_model(Z_EDGES, EDGES, selection={"model": "signal_to_noise", **settings})
    values["snr_sigma"] = scatter
    counts = model.sums(planck_halos, values).counts
    assert counts == pytest.approx(direct_counts(planck_halos, values, settings), rel=1e-3)


def test_draws_follow_the_probabilities(values):
    selection, size = SignalToNoise(patches=PATCHES, fitted=3, min_signal=2), 400_000
    z, ln_mass = np.array([0.4]), np.log([5e14])
    chance = selection.probability(values, tuple(EDGES), z, ln_mass).ravel()
    drawn = selection.draw(values, z.repeat(size), ln_mass.repeat(size), np.random.default_rng(1))
    counts = np.histogram(drawn[drawn > 0], EDGES)[0]
    assert np.abs((counts - size * chance) / np.sqrt(size * chance + 1)).max() < 4


def test_what_lies_behind_a_richness(values):
    """Over all richnesses it gives back the prior, and at one it follows the quadrature."""
    selection, size = SignalToNoise(patches=PATCHES), 40_000
    rng, z, ln_mass = np.random.default_rng(2), np.full(size, 0.35), np.full(size, np.log(9e14))
    richness = selection.draw(values, z, ln_mass, rng)
    deviate, columns = selection.draw_behind(values, richness, z, ln_mass, {}, rng)
    patch = columns["patch"].astype(int) - 1
    assert np.bincount(patch) / size == pytest.approx(np.array(PATCHES["area"]) / 4.5, abs=0.01)
    assert (deviate.mean(), deviate.std()) == pytest.approx((0, 1), abs=0.02)
    signal = np.array(PATCHES["depth"])[patch] * np.exp(0.8 + 1.5 * np.log(3) + 0.2 * deviate)
    assert (richness - signal).std() == pytest.approx(1, abs=0.02)
    kept = selection.draw_behind(values, richness, z, ln_mass, columns, rng)[1]
    assert (kept["patch"] == columns["patch"]).all()


def test_selections_do_not_share_their_tables(values):
    deep, shallow = (SignalToNoise(patches={"area": [1], "depth": [depth]}) for depth in (2, 1))
    point = values, (6.0, np.inf), np.array([0.35]), np.log([4e14])
    assert deep.probability(*point) > 10 * shallow.probability(*point)


def test_patches_from_a_file(tmp_path):
    (tmp_path / "patches.csv").write_text("Depth;Area\n0.6;1\n1;3\n2.5;0.5\n")
    read, given = (SignalToNoise(patches=x).sky for x in (str(tmp_path / "patches.csv"), PATCHES))
    assert all(map(np.array_equal, read, given))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patches": [1, 2]}, "or a file"),
        ({"patches": {"area": [1, 2], "depth": [1]}}, "has 2 and 1"),
        ({"patches": {"area": [1, 2], "depth": [1, 0]}}, "patch 2 needs"),
        ({"min_signal": 5}, "must start above 5"),
        ({"fitted": -1}, "fitted"),
        ({"pivot_z": 3}, "beyond the survey"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        cluster_model(Z_EDGES, EDGES, selection={"model": "signal_to_noise", **settings})


@pytest.mark.parametrize("change", [{"snr_sigma": 0}, {"snr_sigma": 9}, {"snr_B": -1}])
def test_unphysical_values_are_rejected(planck_halos, values, change):
    with pytest.raises(UnphysicalError):
        cluster_model(Z_EDGES, EDGES, selection="signal_to_noise").sums(
            planck_halos, values | change
        )
