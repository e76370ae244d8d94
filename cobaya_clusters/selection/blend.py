"""The projection mixture of Erickson, Cunha & Evrard 2011, Eq. 5-8."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..aliases import Array, Values
from ..errors import InputError, UnphysicalError
from ..numerics.interpolation import cubic_weights
from ..options import number
from .base import MassRange, Selection
from .cells import Edges
from .lognormal import LN_MASS_LIMITS, NormalLnRichness
from .mass_proxy import THRESHOLD_MASS_H, MassProxy
from .wrapper import Wrapper

_LABELS = {
    "blend_gamma0": r"\gamma_0",
    "blend_gamma1": r"\gamma_1",
    "blend_mu0": r"\mu_0",
    "blend_alpha": r"\alpha_\mathrm{b}",
    "blend_beta": r"\beta_\mathrm{b}",
    "blend_sz": "s_z",
    "blend_sM": "s_M",
}
_PEAK_REDSHIFT = 0.76322  # of ln(1 + z) exp(-z)
_FINEST_STEP = 0.06  # in ln M, on which the boost is computed
_NARROWEST_KERNEL = 0.85  # in grid steps; a narrower Gaussian aliases


@dataclass(frozen=True)
class Blend:
    """The option `projection: blend`."""

    pivot_mass_h: float = THRESHOLD_MASS_H  #: of Eq. 6-7, in Msun/h

    def __post_init__(self) -> None:
        number("projection: pivot_mass_h (in Msun/h)", self.pivot_mass_h, above=1e8)

    def wrap(self, clean: Selection, blends_only: bool = False) -> Selection:
        if clean.includes_projection:
            raise InputError(
                "This `selection` already holds projection effects, so `projection: blend` would "
                "count them twice. Remove `projection`."
            )
        if isinstance(clean, MassProxy):
            return ProxyMixture(clean, self.pivot_mass_h, blends_only)
        return Mixture(clean, self.pivot_mass_h, blends_only)


def blend_fraction(values: Values, z: Array) -> Array:
    """gamma(z) of Eq. 8: the fraction of halos that are blends."""
    return values["blend_gamma0"] + values["blend_gamma1"] * np.log1p(z) * np.exp(-z)


def _coarser(lattice: Array, stride: int) -> tuple[Array, Array]:
    """A lattice with longer steps around this one, and the matrix that interpolates from it."""
    size = (len(lattice) - 1) // stride + 4
    coarse = lattice[0] + (lattice[1] - lattice[0]) * stride * np.arange(-1, size - 1)
    return coarse, cubic_weights(1 + np.arange(len(lattice)) / stride, size)


def _normal_kernel(targets: Array, mean: Array, variance: Array, wide: Array) -> Array:
    """exp(-(target - mean)^2 / 2 wide), (z, mass, targets), with the moments of `variance`.

    Where `variance` is too small for the lattice, Gram-Charlier terms make up the difference.
    """
    scale = np.sqrt(0.5 / wide)[..., None]
    half_square = (targets - mean[..., None]) * scale
    half_square *= half_square
    kernel = np.exp(-np.minimum(half_square, 600))  # denormal numbers are slow
    if (narrow := variance < wide).any():
        excess, x = (variance / wide - 1)[narrow, None], half_square[narrow]
        kernel[narrow] *= 1 + excess * (x - 0.5 + excess * (0.375 + x * (0.5 * x - 1.5)))
    return kernel


def no_blends(values: Values) -> bool:
    return values["blend_gamma0"] == 0 and values["blend_gamma1"] == 0


@dataclass(frozen=True)
class Mixture(Wrapper):
    """A blend is observed as a clean halo of a heavier mass, normal in ln M about Eq. 6."""

    pivot_mass_h: float
    blends_only: bool

    variance_parameter: ClassVar[tuple[str, str]] = (
        "blend_excess_var0",
        r"\Delta\sigma_{0,\mathrm{b}}^2",
    )

    @property
    def parameters(self) -> Mapping[str, str]:
        return {**self.inner.parameters, **_LABELS, **dict([self.variance_parameter])}

    def boost_at_zero(self, values: Values, ln_1pz: Array | float) -> Array | float:
        """Eq. 6 at ln M = 0; it grows with ln M as blend_beta."""
        ln_pivot = math.log(self.pivot_mass_h / values["h"])
        return values["blend_alpha"] * ln_1pz + (
            values["blend_mu0"] - values["blend_beta"] * ln_pivot
        )

    def boosted(self, values: Values, z: Array, ln_mass: Array) -> Array:
        """The mean ln M at which a blend is observed."""
        return self.boost_at_zero(values, np.log1p(z)) + (1 + values["blend_beta"]) * ln_mass

    def _linear_variance(
        self, values: Values, z: Array | float, ln_mass: Array | float
    ) -> Array | float:
        ln_pivot = math.log(self.pivot_mass_h / values["h"])
        constant = values[self.variance_parameter[0]] - values["blend_sM"] * ln_pivot
        return (values["blend_sz"] * z + constant) + values["blend_sM"] * ln_mass

    def variance(self, values: Values, z: Array, ln_mass: Array) -> Array:
        """Eq. 7, floored at zero."""
        return np.maximum(self._linear_variance(values, z, ln_mass), 0)

    def scatter_limits(
        self, values: Values, z: Array, low: float, high: float
    ) -> tuple[float, float]:
        """The least root of Eq. 7 between ln M = `low` and `high`, and the most near them."""
        lightest, heaviest = LN_MASS_LIMITS
        corners = [
            float(self._linear_variance(values, end, min(max(ln_mass, lightest), heaviest)))
            for ln_mass in (low, high, low - 6, high + 3)
            for end in (float(z[0]), float(z[-1]))
        ]
        return math.sqrt(max(min(corners[:4]), 0)), math.sqrt(max(*corners, 0))

    def check_bounds(self, values: Values, z_min: float, z_max: float) -> None:
        self.inner.check_bounds(values, z_min, z_max)
        extremes = np.array([z_min, z_max, min(max(_PEAK_REDSHIFT, z_min), z_max)])
        if not all(0 <= gamma <= 1 for gamma in blend_fraction(values, extremes).tolist()):
            raise UnphysicalError(
                "blend_gamma0 and blend_gamma1 give a blended fraction outside [0, 1]."
            )

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        clean = self.inner.mass_range(values, edges, z)
        if no_blends(values):
            return clean
        if not values["blend_beta"] > -1:
            raise UnphysicalError("A blend's richness must rise with mass: blend_beta > -1.")
        blends = self._range_of_blends(values, edges, z, clean)
        low, high = min(clean.low, blends.low), max(clean.high, blends.high)
        floored = values["blend_sz"] != 0 and self.scatter_limits(values, z, low + 1, high)[0] == 0
        return MassRange(low, high, min(clean.width, blends.width), floored)

    def _range_of_blends(
        self, values: Values, edges: Edges, z: Array, clean: MassRange
    ) -> MassRange:
        slope = 1 + values["blend_beta"]
        ends = [float(self.boost_at_zero(values, math.log1p(end))) for end in (z[0], z[-1])]
        low, high = (clean.low - max(ends)) / slope, (clean.high - min(ends)) / slope
        least, most = self.scatter_limits(values, z, low, high)
        wider = (math.hypot(clean.width, most) - clean.width) / slope
        width = max(least / 1.1, _FINEST_STEP) / max(slope, 1)
        return MassRange(low - 7 * wider, high + 5 * wider, width)

    def _components(
        self, values: Values, edges: Edges, z: Array, ln_mass: Array
    ) -> tuple[Array, Array]:
        """The bin probabilities of clean halos and of blends."""
        origin, step, size = float(ln_mass[0]), float(ln_mass[1] - ln_mass[0]), len(ln_mass)
        # A sharp clean selection needs a fine lattice, but the boost is summed against the smooth
        # mass function, so it can work on a coarser one and be interpolated.
        stride = max(int(_FINEST_STEP / step), 1)
        sources = ln_mass if stride == 1 else _coarser(ln_mass, stride)[0]
        mean = self.boosted(values, z[:, None], sources)
        variance = self.variance(values, z[:, None], sources)
        resolved = (_NARROWEST_KERNEL * stride * step * max(1 + values["blend_beta"], 1)) ** 2
        wide = np.maximum(variance, resolved)

        # One lattice serves both components: extend it to the boosted masses that reach a bin.
        clean, reach = self.inner.mass_range(values, edges, z), 6 * math.sqrt(wide.max())
        low = max(clean.low, mean.min() - reach, origin - 20)
        high = min(clean.high, mean.max() + reach, float(ln_mass[-1]) + 20)
        first, last = math.floor((low - origin) / step), math.ceil((high - origin) / step)
        if first >= last:
            first, last = 0, 1
        start = min(first, 0)
        lattice = origin + step * np.arange(start, max(last + 1, size))
        probability = self.inner.probability(values, edges, z, lattice)
        reached = slice(first - start, last + 1 - start)
        targets, at_targets = lattice[reached], probability[..., reached]
        if stride > 1:
            targets, weights = _coarser(targets, stride)
            at_targets = at_targets @ weights

        kernel = _normal_kernel(targets, mean, variance, wide)
        blends = (at_targets.transpose(1, 0, 2) @ kernel.mT).transpose(1, 0, 2)
        blends *= step / np.sqrt(2 * np.pi * wide)
        if stride > 1:
            blends = blends @ _coarser(ln_mass, stride)[1].T
        return probability[..., -start : size - start], blends

    def probability(self, values: Values, edges: Edges, z: Array, ln_mass: Array) -> Array:
        if no_blends(values):
            return self.inner.probability(values, edges, z, ln_mass) * (not self.blends_only)
        clean, blends = self._components(values, edges, z, ln_mass)
        gamma = blend_fraction(values, z[:, None])
        return gamma * blends if self.blends_only else (1 - gamma) * clean + gamma * blends

    def _draw_blends(
        self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator
    ) -> Array:
        scatter = np.sqrt(self.variance(values, z, ln_mass))
        return self.inner.draw(
            values, z, rng.normal(self.boosted(values, z, ln_mass), scatter), rng
        )

    def draw_with_blends(
        self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        blended = rng.random(len(z)) < blend_fraction(values, z)
        richness = np.empty(len(z))
        richness[~blended] = self.inner.draw(values, z[~blended], ln_mass[~blended], rng)
        richness[blended] = self._draw_blends(values, z[blended], ln_mass[blended], rng)
        return richness, blended


@dataclass(frozen=True)
class _BlendedProxy(NormalLnRichness):
    """G_blend of Eq. 5: Eq. 6 and 7 replace the clean bias and variance."""

    mixture: Mixture
    proxy: MassProxy

    @property
    def parameters(self) -> Mapping[str, str]:
        return self.mixture.parameters

    def slope(self, values: Values) -> float:
        return 1 + values["blend_beta"]

    def intercept(self, values: Values, ln_1pz: Array | float) -> Array | float:
        return self.mixture.boost_at_zero(values, ln_1pz) - self.proxy.ln_threshold(values)

    def scatter(self, values: Values, z: Array, ln_mass: Array, mean: Array) -> Array:
        return np.sqrt(self.mixture.variance(values, z, ln_mass))

    def scatter_limits(
        self, values: Values, z: Array, low: float, high: float
    ) -> tuple[float, float]:
        return self.mixture.scatter_limits(values, z, low - 1, high + 1)


@dataclass(frozen=True)
class ProxyMixture(Mixture):
    """The paper's own mixture of two log-normals."""

    inner: MassProxy

    variance_parameter = ("blend_var0", r"\sigma_{0,\mathrm{b}}^2")

    @cached_property
    def _blends(self) -> _BlendedProxy:
        return _BlendedProxy(self, self.inner)

    def _range_of_blends(
        self, values: Values, edges: Edges, z: Array, clean: MassRange
    ) -> MassRange:
        return self._blends.mass_range(values, edges, z)

    def _components(
        self, values: Values, edges: Edges, z: Array, ln_mass: Array
    ) -> tuple[Array, Array]:
        point = values, edges, z, ln_mass
        return self.inner.probability(*point), self._blends.probability(*point)

    def _draw_blends(
        self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator
    ) -> Array:
        return self._blends.draw(values, z, ln_mass, rng)
