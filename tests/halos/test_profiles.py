"""A halo's profile can be replaced, by a built-in one or by the user's own."""

from dataclasses import dataclass

import numpy as np
import pytest
from cases import reference_input
from scipy.integrate import quad

import cobaya_clusters
from cobaya_clusters.halos.profiles import PROFILES, Profile, Spheres

EDGES = np.geomspace(0.2, 5, 6)


@dataclass(frozen=True)
class Plummer(Profile):
    parameters = property(lambda self: {"core": "a"})

    def density(self, values, radius, halos):
        core = values["core"] + 0 * halos.z
        return 3 * halos.mass / (4 * np.pi * core**3) * (1 + (radius / core) ** 2) ** -2.5


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("alpha", [0.05, 0.18, 1.0])
def test_a_profile_holds_its_mass_and_has_slope_minus_two_at_the_scale_radius(name, alpha):
    halo = Spheres(*np.array([0.3, 2e14, 1.5, 4.0]).reshape(4, 1, 1, 1))

    def density(r):
        return (
            PROFILES[name]().density({"lensing_alpha": alpha}, np.full((1, 1, 1), r), halo).item()
        )

    assert quad(lambda r: 4 * np.pi * r**2 * density(r), 0, 1.5)[0] == pytest.approx(2e14)
    slope = np.log(density(0.375 * 1.001) / density(0.375 / 1.001)) / (2 * np.log(1.001))
    assert slope == pytest.approx(-2, abs=1e-5)


def predicted(profile, **params):
    lensing = {"units": "physical", "assumed_cosmology": "none", "two_halo": "none"}
    lensing |= {"radii": EDGES.tolist(), "profile": profile}
    masses = {"units": "Msun"}
    info = reference_input("lognormal_W1", data=False, lensing=lensing, mean_masses=masses)
    info["params"] |= params
    return cobaya_clusters.predict(info).observables


def test_a_users_profile_gives_its_closed_form():
    """A Plummer sphere has DeltaSigma = M R^2 / pi (a^2 + R^2)^2, which is linear in its mass."""
    observables = predicted(f"{__name__}.Plummer", core=0.4)
    want = (
        np.outer(10 ** observables["mean_masses"], EDGES**2 / (0.4**2 + EDGES**2) ** 2)
        / np.pi
        / 1e12
    )
    np.testing.assert_allclose(observables["lensing"], want.ravel(), rtol=1e-3)


def test_einasto_is_close_to_nfw_between_the_scale_radius_and_the_edge():
    ratio = predicted("einasto", lensing_alpha=0.18)["lensing"] / predicted("nfw")["lensing"]
    assert 1e-3 < np.abs(ratio.reshape(12, -1)[:, 1:4] - 1).max() < 0.05
