"""A user's probes, named by their import path in the tests."""

from dataclasses import dataclass

import numpy as np

from cobaya_clusters import Probe
from cobaya_clusters.survey.sample_variance import background_modes


@dataclass
class Dispersion(Probe):
    slope: float = 1 / 3

    parameters = {"sigma_15": r"\sigma_{15}"}

    def mean(self, sums, values):
        return sums.mean(values["sigma_15"] * (np.exp(sums.ln_mass) / 1e15) ** self.slope)

    def noise(self, sums, values):
        return (0.3 * self.mean(sums, values)) ** 2 / sums.counts


@dataclass
class Breathing(Dispersion):
    """It follows the background density, and shares half of its noise with any other."""

    def response(self, sums, values):
        per_mode = self.mean(sums, values)[..., None] * background_modes(sums)[:, None]
        return 2 * per_mode.reshape(sums.counts.size, -1)

    def cross(self, other, sums, values):
        return np.diag(0.5 * np.sqrt(self.noise(sums, values) * other.noise(sums, values)).ravel())


@dataclass
class Equation(Probe):
    """It sees the cosmology's w."""

    cosmological = ("w",)

    def mean(self, sums, values):
        return np.full(sums.counts.shape, values["w"])
