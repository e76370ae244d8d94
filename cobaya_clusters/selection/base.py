"""What a selection model provides: the chance that a halo is seen in each richness bin."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..aliases import Array, Values

Edges = tuple[float, ...]


class MassRange(NamedTuple):
    """Where a selection is not negligible, in ln(M / Msun), and its sharpest feature.

    `width` is the standard deviation in ln M of the Gaussian whose integral rises as steeply as
    the selection does at any bin edge. The mass grid follows from it.
    """

    low: float
    high: float
    width: float


@dataclass(frozen=True)
class Selection(ABC):
    """A richness-mass relation. Fields are settings; sampled values arrive as `values`.

    Methods raise `UnphysicalError` for values at which the model is undefined.
    """

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, str]:
        """LaTeX label of each parameter, by name."""

    @abstractmethod
    def probability(self, values: Values, edges: Edges, z: Array, ln_mass: Array) -> Array:
        """Clusters expected in each richness bin per halo, false detections included.

        The shape is (bins, z, mass), or (bins, 1, mass) if redshift does not matter. `edges` rise,
        and the last may be infinite; `ln_mass` is ln(M / Msun), evenly spaced.
        """

    @abstractmethod
    def draw(self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator) -> Array:
        """One observed richness for each halo (z[i], ln_mass[i]); NaN if it is not detected."""

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        """The masses that reach `edges` at these redshifts. The default is safe but slow."""
        return MassRange(-math.inf, math.inf, 0.02)

    def purity(self, values: Values, richness: Array, z: Array) -> Array:
        """The fraction of detections that are halos, in the shape of `richness`."""
        return np.ones_like(richness, dtype=float)

    @property
    def redshift_knots(self) -> tuple[float, ...]:
        """Redshifts at which the selection has a kink, such as the rows of a table."""
        return ()
