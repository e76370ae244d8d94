"""Optical selection bias: clusters chosen by richness lens and cluster more than their masses say.

It is a factor B(R) on the surface density of anything around a cluster, matter or galaxies, and so
enters twice in the clustering of clusters. R is comoving, in Mpc/h.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..aliases import Array, Values
from ..errors import InputError, UnphysicalError
from ..options import build_model, is_off, number, unknown
from ..parts import Part, parameters_of
from ..survey.survey import Survey


class Clusters(NamedTuple):
    """Those for which B is wanted. The arrays broadcast with the radii."""

    bins: Array  #: the number of the richness bin, from 0
    richness: Array
    z: Array


def typical_richness(edges: Sequence[float]) -> Array:
    """Each bin's mean for dN/dlambda = lambda^-4, which optical catalogues follow roughly."""
    low, high = np.array(edges[:-1], dtype=float), np.array(edges[1:], dtype=float)
    low = np.maximum(low, np.minimum(high / 2, 1))
    return 1.5 * low * (1 - (low / high) ** 2) / (1 - (low / high) ** 3)


@lru_cache(maxsize=8)
def bin_centres(survey: Survey) -> Clusters:
    """A typical cluster of each bin, broadcasting to (z bins, richness bins, 1)."""
    richness, z = typical_richness(survey.richness_edges)[:, None], np.array(survey.z_edges)
    return Clusters(
        np.arange(len(richness))[:, None], richness, (z[1:] + z[:-1])[:, None, None] / 2
    )


@dataclass(frozen=True, kw_only=True)
class SelectionBias(Part, ABC):
    """With a pivot, B - 1 goes as a power of richness or of 1 + z, whose index is a parameter."""

    pivot_richness: float | None = None
    pivot_z: float | None = None
    #: The number of richness bins, if each has its own copy of the form's parameters.
    richness_bins: int = 0

    #: The LaTeX labels of the form's parameters, by name.
    labels: ClassVar[Mapping[str, str]]

    def __post_init__(self) -> None:
        number("selection_bias: richness_bins", self.richness_bins, above=-1, at_most=100)
        if self.pivot_richness is not None:
            number("selection_bias: pivot_richness", self.pivot_richness, above=0)
        if self.pivot_z is not None:
            number("selection_bias: pivot_z", self.pivot_z, above=-1)

    @abstractmethod
    def excess(self, own: Mapping[str, Any], radius_h: Array, clusters: Clusters) -> Array:
        """B - 1, for the values `own` of the parameters in `labels`."""

    @property
    def acts_on_sigma(self) -> bool:
        """Whether lensing has it in Sigma, and not as a factor on DeltaSigma."""
        return True

    @property
    def _suffixes(self) -> list[str]:
        return [f"_{i + 1}" for i in range(int(self.richness_bins))]

    @property
    def parameters(self) -> Mapping[str, str]:
        labels = {
            name + suffix: f"{label}^{{({suffix[1:]})}}" if suffix else label
            for name, label in self.labels.items()
            for suffix in self._suffixes or [""]
        }
        if self.pivot_richness is not None:
            labels["selection_bias_richness_power"] = r"\eta_\mathrm{sel}"
        if self.pivot_z is not None:
            labels["selection_bias_z_power"] = r"\zeta_\mathrm{sel}"
        return labels

    def check_bins(self, count: int) -> None:
        if self.richness_bins not in (0, count):
            raise InputError(
                f"`selection_bias: richness_bins` is {self.richness_bins}, but the survey has "
                f"{count}. Give that number, or leave it out to share the parameters."
            )

    def factor(self, values: Values, radius_h: Array, clusters: Clusters) -> Array:
        """B at comoving radii in Mpc/h."""
        own = values
        if suffixes := self._suffixes:
            by_bin = {name: [values[name + end] for end in suffixes] for name in self.labels}
            own = {name: np.array(each)[clusters.bins] for name, each in by_bin.items()}
        excess = self.excess(own, radius_h, clusters)
        if self.pivot_richness is not None:
            power = values["selection_bias_richness_power"]
            excess = excess * (clusters.richness / self.pivot_richness) ** power
        if self.pivot_z is not None:
            power = values["selection_bias_z_power"]
            excess = excess * ((1 + clusters.z) / (1 + self.pivot_z)) ** power
        return 1 + excess


def _scaled(radius_h: Array, own: Mapping[str, Any], name: str) -> Array:
    if not np.min(own[name]) > 0:
        raise UnphysicalError(f"{name} must be positive")
    return radius_h / own[name]


@dataclass(frozen=True, kw_only=True)
class DESY3(SelectionBias):
    """B = b1 + b2 exp(-R / r0) (DES Collaboration 2025, arXiv:2503.13631, Eq. 23)."""

    labels = {
        "selection_bias_b1": r"b_\mathrm{s1}",
        "selection_bias_b2": r"b_\mathrm{s2}",
        "selection_bias_radius_h": "r_0",
    }

    def excess(self, own: Mapping[str, Any], radius_h: Array, clusters: Clusters) -> Array:
        x = _scaled(radius_h, own, "selection_bias_radius_h")
        return own["selection_bias_b1"] - 1 + own["selection_bias_b2"] * np.exp(-x)


@dataclass(frozen=True, kw_only=True)
class ParkSunayama(SelectionBias):
    """B = 1 + Pi0 R / R0 up to R0, and 1 + Pi0 + c ln(R / R0) beyond (arXiv:2112.09059)."""

    labels = {
        "selection_bias_amplitude": r"\Pi_0",
        "selection_bias_radius_h": "R_0",
        "selection_bias_slope": r"c_\Pi",
    }

    def excess(self, own: Mapping[str, Any], radius_h: Array, clusters: Clusters) -> Array:
        x = _scaled(radius_h, own, "selection_bias_radius_h")
        rise = own["selection_bias_amplitude"] * np.minimum(x, 1)
        return rise + own["selection_bias_slope"] * np.log(np.maximum(x, 1))


@dataclass(frozen=True, kw_only=True)
class BrokenPowerLaw(SelectionBias):
    """B = 1 + A x^inner (1 + x^s)^((outer - inner) / s), with x = R / R0 and s the `sharpness`."""

    sharpness: float = 2.0
    acts_on: str = "delta_sigma"
    #: Whether R0 is in units of redMaPPer's radius, (richness / 100)^0.2 physical Mpc/h.
    richness_radius: bool = False

    labels = {
        "lensing_bias_amplitude": r"A_\mathrm{sel}",
        "lensing_bias_radius_h": r"R_\mathrm{sel}",
        "lensing_bias_inner": r"\alpha_\mathrm{sel}",
        "lensing_bias_outer": r"\beta_\mathrm{sel}",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        number("selection_bias: sharpness", self.sharpness, above=0, at_most=20)
        if self.acts_on not in ("delta_sigma", "sigma"):
            raise unknown("`selection_bias: acts_on`", self.acts_on, ["delta_sigma", "sigma"])

    @property
    def acts_on_sigma(self) -> bool:
        return self.acts_on == "sigma"

    def excess(self, own: Mapping[str, Any], radius_h: Array, clusters: Clusters) -> Array:
        x = _scaled(radius_h, own, "lensing_bias_radius_h")
        if self.richness_radius:
            x = x / ((clusters.richness / 100) ** 0.2 * (1 + clusters.z))
        inner, outer = own["lensing_bias_inner"], own["lensing_bias_outer"]
        shape = x**inner * (1 + x**self.sharpness) ** ((outer - inner) / self.sharpness)
        return own["lensing_bias_amplitude"] * shape


@dataclass(frozen=True, kw_only=True)
class _OwnFactor(SelectionBias):
    """A user's dataclass with only `factor(values, radius_h)`, which multiplies DeltaSigma."""

    given: Any

    @property
    def acts_on_sigma(self) -> bool:
        return False

    @property
    def parameters(self) -> Mapping[str, str]:
        return parameters_of([self.given])

    def excess(self, own: Mapping[str, Any], radius_h: Array, clusters: Clusters) -> Array:
        return self.given.factor(own, radius_h) - 1


SELECTION_BIASES: dict[str, type[SelectionBias]] = {
    "des_y3": DESY3,
    "park_sunayama": ParkSunayama,
    "broken_power_law": BrokenPowerLaw,
}


def build_selection_bias(value: Any) -> SelectionBias | None:
    if is_off(value):
        return None
    model: Any = build_model("selection_bias", value, SELECTION_BIASES)
    return model if isinstance(model, SelectionBias) else _OwnFactor(given=model)
