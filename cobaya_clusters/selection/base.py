"""What a selection model provides: the chance that a halo is seen in each richness bin."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ..aliases import Array, Values
from ..parts import Part
from .cells import Edges, RichnessCells, richness_cells


class MassRange(NamedTuple):
    """Where a selection is not negligible, in ln(M / Msun), and its sharpest feature.

    `width` is the standard deviation in ln M of the Gaussian whose integral rises as steeply as
    the selection does at any bin edge. The mass grid follows from it.
    """

    low: float
    high: float
    width: float
    rough: bool = False  #: a kink in redshift that moves with the parameters needs more nodes


@dataclass(frozen=True)
class Selection(Part, ABC):
    """A richness-mass relation. Fields are settings; sampled values arrive as `values`.

    Methods raise `UnphysicalError` for values at which the model is undefined.
    """

    #: Whether observed richnesses are whole numbers.
    integer_richness: ClassVar[bool] = False
    #: Whether the model already holds projection, so that blends would count it twice.
    includes_projection: ClassVar[bool] = False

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

    def purity(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array | float:
        """The fraction of detections that are halos. The arguments broadcast."""
        return 1.0

    def draw_with_blends(
        self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """`draw`, and which of the halos are blends."""
        return self.draw(values, z, ln_mass, rng), np.zeros(len(z), dtype=bool)

    def with_packages(self, packages_path: str | None) -> "Selection":
        """Itself, with the paths of any files that it takes from Cobaya's packages."""
        return self

    def check_bins(self, edges: Edges, z_min: float, z_max: float) -> None:
        """Raise `InputError` for bins that the model cannot fill."""

    def check_bounds(self, values: Values, z_min: float, z_max: float) -> None:
        """Raise `UnphysicalError` beyond bounds that forecasts may cross, as a fraction's 1."""

    def split(self, edges: Edges) -> RichnessCells:
        """Divide the bins into cells, for weights that depend on richness."""
        return richness_cells(edges, self.integer_richness)

    @property
    def redshift_knots(self) -> tuple[float, ...]:
        """Redshifts at which the selection has a kink, such as the rows of a table."""
        return ()
