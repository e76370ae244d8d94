"""A selection that modifies another."""

from dataclasses import dataclass

import numpy as np

from ..aliases import Array, Values
from .base import MassRange, Selection
from .cells import Edges, RichnessCells


@dataclass(frozen=True)
class Wrapper(Selection):
    """Passes on to `inner` whatever a subclass does not change."""

    inner: Selection

    @property
    def cosmological(self) -> tuple[str, ...]:
        return self.inner.cosmological

    def draw(self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator) -> Array:
        return self.draw_with_blends(values, z, ln_mass, rng)[0]

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        return self.inner.mass_range(values, edges, z)

    def purity(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array | float:
        return self.inner.purity(values, richness, z, ln_mass)

    def check_bins(self, edges: Edges, z_min: float, z_max: float) -> None:
        self.inner.check_bins(edges, z_min, z_max)

    def check_bounds(self, values: Values, z_min: float, z_max: float) -> None:
        self.inner.check_bounds(values, z_min, z_max)

    def split(self, edges: Edges) -> RichnessCells:
        return self.inner.split(edges)

    @property
    def redshift_knots(self) -> tuple[float, ...]:
        return self.inner.redshift_knots
