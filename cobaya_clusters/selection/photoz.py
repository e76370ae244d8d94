"""Photometric redshifts: z_obs is normal about a line in the true redshift."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from ..aliases import Array, Values
from ..errors import InputError, UnphysicalError
from ..options import number, numbers
from ..parts import Part

_REACH = 4.5  # standard deviations


@dataclass(frozen=True)
class PhotoZ(Part, ABC):
    """With `pivot_richness`, the scatter goes as (richness / pivot)^photoz_richness_slope."""

    pivot_richness: float | None = None

    def __post_init__(self) -> None:
        if self.pivot_richness is not None:
            number("photoz: pivot_richness", self.pivot_richness, above=0)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {} if self.pivot_richness is None else {"photoz_richness_slope": r"\eta_z"}

    @abstractmethod
    def line(self, values: Values) -> tuple[float, float]:
        """The slope and intercept of the mean z_obs against z."""

    @abstractmethod
    def scatter(self, values: Values, z: Array) -> Array:
        """The standard deviation of z_obs."""

    def richness_factor(self, values: Values, richness: Array) -> Array | float:
        if self.pivot_richness is None:
            return 1.0
        slope = values["photoz_richness_slope"]
        if abs(slope) > 10:
            raise UnphysicalError("photoz_richness_slope must lie within +-10.")
        return (richness / self.pivot_richness) ** slope

    def windows(self, values: Values, z_edges: Array, z: Array, richness: Array) -> Array:
        """P(z_obs in bin | z), (bins, z); or (richness, bins, z) if richness matters."""
        slope, intercept = self.line(values)
        scatter = self.scatter(values, z) * self.richness_factor(values, richness[:, None, None])
        below = ndtr((z_edges[:, None] - (slope * z + intercept)) / scatter)
        return below[..., 1:, :] - below[..., :-1, :]

    def transitions(self, values: Values, z_edges: Array, richness: Array) -> tuple[Array, Array]:
        """The true redshift at which each edge is crossed, and the narrowest width there."""
        slope, intercept = self.line(values)
        centres = (z_edges - intercept) / slope
        least = np.min(self.richness_factor(values, richness))
        return centres, self.scatter(values, np.maximum(centres, 0)) * (least / slope)

    def reach(
        self, values: Values, z_min: float, z_max: float, richness: Array
    ) -> tuple[float, float]:
        """The true redshifts between which a halo can be observed in [z_min, z_max]."""
        slope, intercept = self.line(values)
        sigmas = _REACH * float(np.max(self.richness_factor(values, richness)))
        at_zero, growth = (sigmas * term for term in self._scatter_bound(values, z_min, z_max))
        if not (slope > 0 and at_zero + growth > 0):
            raise UnphysicalError("photoz_sigma must be positive, and z_obs must rise with z.")
        high = (z_max - intercept + at_zero) / (slope - growth) if slope > growth else math.inf
        return max((z_min - intercept - at_zero) / (slope + growth), 0), high

    def _scatter_bound(self, values: Values, z_min: float, z_max: float) -> tuple[float, float]:
        """a and b such that the scatter is at most a + b z."""
        at_zero, at_one = self.scatter(values, np.array([0.0, 1.0])).tolist()
        return at_zero, at_one - at_zero

    def draw(self, values: Values, z: Array, richness: Array, rng: np.random.Generator) -> Array:
        slope, intercept = self.line(values)
        scatter = self.scatter(values, z) * self.richness_factor(values, richness)
        return rng.normal(slope * z + intercept, scatter)


@dataclass(frozen=True)
class Ratio(PhotoZ):
    """z_obs / z is Normal(photoz_mean, photoz_sigma) (Rozo et al. 2007, Eq. 28)."""

    @property
    def parameters(self) -> Mapping[str, str]:
        own = {"photoz_mean": r"\langle b_z\rangle", "photoz_sigma": r"\sigma_b"}
        return {**own, **super().parameters}

    def line(self, values: Values) -> tuple[float, float]:
        return values["photoz_mean"], 0.0

    def scatter(self, values: Values, z: Array) -> Array:
        return values["photoz_sigma"] * z


@dataclass(frozen=True)
class Gaussian(PhotoZ):
    """z_obs is Normal(z + photoz_mean (1 + z), photoz_sigma (1 + z))."""

    @property
    def parameters(self) -> Mapping[str, str]:
        own = {"photoz_mean": r"\delta_z", "photoz_sigma": r"\sigma_z"}
        return {**own, **super().parameters}

    def line(self, values: Values) -> tuple[float, float]:
        return 1 + values["photoz_mean"], values["photoz_mean"]

    def scatter(self, values: Values, z: Array) -> Array:
        return values["photoz_sigma"] * (1 + z)


@dataclass(frozen=True, eq=False)
class Tabulated(PhotoZ):
    """z_obs is Normal(z, sigma(z)), with sigma linear in z and constant beyond the table."""

    z: Any = None
    sigma: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        z, sigma = self._table
        paired = z.ndim == 1 and z.size and z.shape == sigma.shape
        if not (paired and (np.diff(z) > 0).all() and ((sigma > 0) & (sigma < 0.15)).all()):
            raise InputError(
                "`photoz: table` needs a rising list `z` and an equally long list `sigma` "
                "of numbers between 0 and 0.15."
            )

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        return numbers("photoz: z", self.z), numbers("photoz: sigma", self.sigma)

    def line(self, values: Values) -> tuple[float, float]:
        return 1.0, 0.0

    def scatter(self, values: Values, z: Array) -> Array:
        return np.interp(z, *self._table)

    def _scatter_bound(self, values: Values, z_min: float, z_max: float) -> tuple[float, float]:
        return float(self._table[1].max()), 0.0


PHOTOZ = {"ratio": Ratio, "gaussian": Gaussian, "table": Tabulated}
