"""Selections in which ln richness is normal about a line in ln M."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from ..aliases import Array, Values
from ..errors import UnphysicalError
from ..halos.abundance import MAX_MASS, MIN_MASS
from ..options import number
from .base import MassRange, Selection
from .cells import Edges

#: No mass grid resolves a step, so the scatter in ln M is at least this. It moves counts by 1e-5.
MIN_SCATTER = 0.002
LN_MASS_LIMITS = math.log(MIN_MASS), math.log(MAX_MASS)


@lru_cache(maxsize=32)
def _ln_edges(edges: Edges) -> Array:
    return np.log(edges)[:, None, None]


@dataclass(frozen=True)
class NormalLnRichness(Selection):
    """The shared part; a subclass gives the line and the scatter about it."""

    @abstractmethod
    def slope(self, values: Values) -> float:
        """d(mean ln richness) / dln M."""

    @abstractmethod
    def intercept(self, values: Values, ln_1pz: Array | float) -> Array | float:
        """The mean ln richness at ln M = 0, linear in ln(1 + z)."""

    @abstractmethod
    def scatter(self, values: Values, z: Array, ln_mass: Array, mean: Array) -> Array | float:
        """The standard deviation of ln richness."""

    @abstractmethod
    def scatter_limits(
        self, values: Values, z: Array, low: float, high: float
    ) -> tuple[float, float]:
        """The least scatter between ln M = `low` and `high`, and the most at any mass."""

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        slope = self.slope(values)
        if not slope > 0:
            raise UnphysicalError("Richness must rise with mass.")
        near = float(self.intercept(values, math.log1p(z[0])))
        far = float(self.intercept(values, math.log1p(z[-1])))
        top = edges[-1] if math.isfinite(edges[-1]) else edges[-2]
        low, high = (
            (math.log(edges[0]) - max(near, far)) / slope,
            (math.log(top) - min(near, far)) / slope,
        )
        least, most = self.scatter_limits(values, z, low, high)
        most = max(most / slope, MIN_SCATTER)
        # Further on the low side, where halos are far more numerous.
        high = high + 5 * most if top == edges[-1] else math.inf
        return MassRange(low - 7 * most, high, max(least / slope, MIN_SCATTER))

    def _moments(self, values: Values, z: Array, ln_mass: Array) -> tuple[Array, Array | float]:
        slope = self.slope(values)
        mean = self.intercept(values, np.log1p(z)) + slope * ln_mass
        scatter = self.scatter(values, z, ln_mass, mean)
        at_least = max if isinstance(scatter, float) else np.maximum
        return mean, at_least(scatter, MIN_SCATTER * slope)

    def probability(self, values: Values, edges: Edges, z: Array, ln_mass: Array) -> Array:
        mean, scatter = self._moments(values, z[:, None], ln_mass)
        above = ndtr((mean - _ln_edges(edges)) / scatter)
        return above[:-1] - above[1:]

    def draw(self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator) -> Array:
        return np.exp(rng.normal(*self._moments(values, z, ln_mass)))


@dataclass(frozen=True)
class LogNormal(NormalLnRichness):
    """Mean ln richness = A + B ln(M / pivot_mass) + C ln((1 + z) / (1 + pivot_z)).

    With `varying_scatter` the scatter is linear in the same two logarithms (Murata et al. 2019).
    `poisson_term` adds max(L - 1, 0) / L^2 to the variance, where L = exp(mean ln richness).
    """

    pivot_mass: float = 3e14  #: Msun
    pivot_z: float = 0.35
    poisson_term: bool = False
    varying_scatter: bool = False

    def __post_init__(self) -> None:
        number("selection: pivot_mass (in Msun)", self.pivot_mass, above=1e8)
        number("selection: pivot_z", self.pivot_z, above=-1)

    @property
    def parameters(self) -> Mapping[str, str]:
        labels = {f"richness_{name}": rf"{name}_\lambda" for name in "ABC"}
        labels["richness_sigma"] = r"\sigma_{\ln\lambda}"
        if self.varying_scatter:
            labels |= {"richness_sigma_M": "q_M", "richness_sigma_z": "q_z"}
        return labels

    def slope(self, values: Values) -> float:
        return values["richness_B"]

    def intercept(self, values: Values, ln_1pz: Array | float) -> Array | float:
        evolution = values["richness_C"]
        at_zero = values["richness_A"] - values["richness_B"] * math.log(self.pivot_mass)
        return evolution * ln_1pz + (at_zero - evolution * math.log1p(self.pivot_z))

    def _intrinsic(self, values: Values, z: Array, ln_mass: Array) -> Array | float:
        if not self.varying_scatter:
            return values["richness_sigma"]
        return (
            values["richness_sigma"]
            + values["richness_sigma_M"] * (ln_mass - math.log(self.pivot_mass))
            + values["richness_sigma_z"] * np.log((1 + z) / (1 + self.pivot_z))
        )

    def scatter(self, values: Values, z: Array, ln_mass: Array, mean: Array) -> Array | float:
        intrinsic = self._intrinsic(values, z, ln_mass)
        if not self.poisson_term:
            return intrinsic
        inverse = np.exp(-np.maximum(mean, 0))
        return np.sqrt(np.maximum(intrinsic, 0) ** 2 + inverse * (1 - inverse))

    def scatter_limits(
        self, values: Values, z: Array, low: float, high: float
    ) -> tuple[float, float]:
        least = most = values["richness_sigma"]
        if self.varying_scatter:
            ln_mass = np.clip([low - 1, high + 1, -math.inf, math.inf], *LN_MASS_LIMITS)
            corners = np.asarray(self._intrinsic(values, z[[0, -1], None], ln_mass))
            least, most = corners[:, :2].min(), corners.max()
        if not (values["richness_sigma"] > 0 and most > 0):
            raise UnphysicalError("richness_sigma must be positive.")
        return least, math.hypot(most, 0.5) if self.poisson_term else most
