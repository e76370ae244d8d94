"""The signal matrix and the purity of Rozo et al. 2007, Eq. 20-27."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ..aliases import Array

PIVOT = 20.0
_MAX_TAIL = 30.0  # standard deviations; the normal tail underflows at 38


def likeliest_richness(n_true: ArrayLike, B0: float, beta: float) -> Array:
    """mu_ML of Eq. 20."""
    return PIVOT * math.exp(B0) * np.divide(n_true, PIVOT) ** beta


def true_richness_reaching(n_obs: float, B0: float, beta: float, sigmas: float) -> float:
    """The N_t at which mu_ML + sigmas sqrt(mu_ML) is `n_obs`: where a band edge passes it."""
    likeliest = (math.sqrt(sigmas**2 / 4 + n_obs) - sigmas / 2) ** 2
    return PIVOT * math.exp(min((math.log(likeliest / PIVOT) - B0) / beta, 100))


def band(n_true: ArrayLike, B0: float, beta: float) -> tuple[Array, Array]:
    """The lowest and highest N_obs of the signal band, both included (Eq. 21-22)."""
    likeliest = likeliest_richness(n_true, B0, beta)
    root = np.sqrt(likeliest)
    low = np.maximum(np.ceil(likeliest - 5 * root), 1)
    return low, np.maximum(np.floor(likeliest + 10 * root), low)


def purity(n_obs: ArrayLike, p0: float, p1: float) -> Array:
    """Eq. 26-27, for N_obs > 1."""
    return np.exp(-((p0 + p1 * (math.log(15) / np.log(n_obs) - 1)) ** 2))


@dataclass(frozen=True)
class SignalMatrix:
    """P_s(N_obs | N_t) for an array of N_t, against which the methods' arguments broadcast."""

    low: Array
    high: Array
    centre: Array  #: Eq. 23 gives N_obs the normal probability between N_obs and N_obs + 1
    scale: Array  #: its standard deviation, signed so that the band lies in the precise tail

    @classmethod
    def at(
        cls,
        n_true: ArrayLike,
        B0: float,
        B1: float,
        beta: float,
        limits: tuple[Array, Array] | None = None,
    ) -> "SignalMatrix":
        """Eq. 23-25, inside `limits` if given and otherwise inside the parameters' own band."""
        low, high = limits or band(n_true, B0, beta)
        mean = likeliest_richness(n_true, B0 + 0.14, beta - 0.12)
        sigma = np.sqrt(math.exp(B1 - 3 * B0) * mean)
        reach = _MAX_TAIL * sigma
        centre = np.minimum(np.maximum(mean - 1, low - reach), high + 1 + reach)
        return cls(low, high, centre, np.copysign(sigma, high + 1 - centre))

    def _tail(self, n_obs: ArrayLike) -> Array:
        return ndtr((self.centre - n_obs) / self.scale)

    def at_least(self, n_obs: ArrayLike) -> Array:
        """P_s(N_obs >= n_obs), for whole numbers."""
        end = self._tail(self.high + 1)
        inside = np.minimum(np.maximum(n_obs, self.low), self.high + 1)
        return (self._tail(inside) - end) / (self._tail(self.low) - end)

    def probability(self, n_obs: ArrayLike) -> Array:
        return self.at_least(n_obs) - self.at_least(np.add(n_obs, 1))

    def draw(self, rng: np.random.Generator) -> Array:
        start, end = self._tail(self.low), self._tail(self.high + 1)
        quantile = end + (start - end) * rng.random(np.shape(start))
        return np.clip(np.floor(self.centre - self.scale * ndtri(quantile)), self.low, self.high)
