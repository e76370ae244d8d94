"""The mean lensing profile of the clusters in each bin.

DeltaSigma is linear in the density, so halos are stacked in three dimensions and each stack is
projected once. The reduced shear is not, and takes the same steps halo by halo.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ...aliases import Array, Values
from ...cosmology.distances import Distances
from ...halos.concentration import Concentration
from ...halos.peaks import Peaks
from ...halos.profiles import NFW, Profile, Spheres, TwoHalo
from ...survey.grids import HaloTable, RedshiftGrid
from ...survey.sums import BinSums
from ..selection_bias import Clusters, SelectionBias
from .geometry import Sources, ratio, two_planes, unit_density, unit_length
from .projection import Projection
from .systematics import Miscentring

PC2_PER_MPC2 = 1e12
# Lensing is no longer weak in the cores of the rarest halos; this keeps their pole out of the sum.
_LARGEST_CONVERGENCE = 0.8


class Lenses(NamedTuple):
    """The halos to be stacked: some masses of a table, and their number in each richness bin."""

    table: HaloTable
    masses: slice
    number: Array  #: (richness, z, mass)
    bins: Array  #: the richness bin of each row of `number`
    distances: Distances | None = None  #: the true ones, out to the sources if there are any
    source_shift: float = 0.0  #: the sources' true redshifts less their measured ones
    z_ratio: float = 1.0  #: the clusters' measured redshifts over their true ones


class _Tabulated(NamedTuple):
    """What depends on the cosmology alone, at a table's redshifts."""

    radius: Array  #: the projection's radii in true physical Mpc, (z, r)
    column: Array  #: the true Mpc in a unit of measured radius, over pc^2 per Mpc^2, (z, 1, 1)
    length_h: Array  #: the physical Mpc/h that the measurement took a unit of radius for, (z,)
    mean_density: Array  #: (z, 1, 1)
    halo_radius: Array  #: (z, mass)
    concentration: Array  #: (z, mass)
    surroundings: Array | None  #: (z, 1, r)


class Pairs(NamedTuple):
    """Lens-source pairs at each of a grid's quadrature points."""

    weight: Array  #: of one cluster in the stack
    solid_angle: Array  #: steradians per square unit of measured radius
    information: Array  #: the inverse variance of the signal per source, for unit shape noise
    source_weight: Array  #: measured signal per unit shear of each slice of sources, (z, slices)


@dataclass(frozen=True, eq=False)
class StackedLensing:
    """How profiles were measured, and their model.

    Radii and DeltaSigma are in `units` of the `assumed` cosmology, or else of the true one.
    """

    inner: Array
    outer: Array
    units: str
    concentration: Concentration
    richness: Array  #: the mean of each bin
    reduced_shear: bool = False  #: whether the shear is divided by 1 - kappa
    dimensionless: bool = False  #: whether it is left as a shear, and not turned into DeltaSigma
    profile: Profile = NFW()  # noqa: RUF009 (it is immutable)
    two_halo: TwoHalo | None = None
    miscentring: Miscentring | None = None
    selection_bias: SelectionBias | None = None
    sources: Sources | None = None
    assumed: Distances | None = None
    weight_by_pairs: bool = False
    per_mpc2: bool = False  #: whether DeltaSigma is per Mpc^2, and not per pc^2
    accuracy: float = 1.0

    @cached_property
    def projection(self) -> Projection:
        # NFW alone is smooth; the two-halo term brings the baryon peak, and perhaps a kink.
        step = (0.4 if self.profile.gentle and not self.two_halo else 0.1) / self.accuracy
        return Projection.onto(self.inner, self.outer, step)

    def lenses(
        self, sums: BinSums, distances: Distances | None, shift: float = 0.0, z_ratio: float = 1.0
    ) -> Lenses:
        bins = np.arange(len(self.richness))
        if sums.cells is not None:
            edges = sums.grid.survey.richness_edges
            bins = np.searchsorted(edges[1:-1], sums.cells.edges[:-1], side="right")
        return Lenses(sums.table, sums.masses, sums.mass_weights(), bins, distances, shift, z_ratio)

    def signal(self, sums: BinSums, lenses: Lenses, stacks: Array) -> Array:
        """The measured profiles of these `stacks`, (z bins, richness bins, annuli)."""
        distances, h = lenses.distances, sums.halos.cosmology.h
        response = self.response(sums.grid, h, distances, lenses.source_shift, lenses.z_ratio)
        kernel, total = sums.kernel, sums.counts
        if self.sources is not None and distances is not None:
            kernel = (
                kernel * self.pairs(sums.grid, self.assumed or distances, lenses.z_ratio).weight
            )
            total = sums.total_of_node_sums(lenses.number.sum(2)[None], kernel)[0]
        summed = sums.total_of_node_sums(stacks.transpose(2, 0, 1), kernel * response)
        return ratio(summed, total).transpose(1, 2, 0)

    def stacks(self, values: Values, lenses: Lenses) -> Array:
        """`each_halo`, summed over mass: (richness, z, annuli)."""
        if self.reduced_shear:
            return (lenses.number[:, :, None] @ self.each_halo(values, lenses))[:, :, 0]
        tabulated = self._tabulate(lenses.table.peaks, lenses.distances, lenses.z_ratio)
        density = lenses.number.transpose(1, 0, 2) @ self._density(values, lenses, tabulated)
        stacked = density.transpose(1, 0, 2)[:, :, None]
        return self._observe(values, stacked, lenses, tabulated)[:, :, 0]

    def each_halo(self, values: Values, lenses: Lenses) -> Array:
        """True DeltaSigma in physical Msun/pc^2, over 1 - kappa for the reduced shear.

        The shape is (richness or 1, z, mass, annuli).
        """
        tabulated = self._tabulate(lenses.table.peaks, lenses.distances, lenses.z_ratio)
        density = self._density(values, lenses, tabulated)
        return self._observe(values, density[None], lenses, tabulated)

    def _density(self, values: Values, lenses: Lenses, tabulated: _Tabulated) -> Array:
        table, masses = lenses.table, lenses.masses
        mass = table.peaks.mass[masses]
        sampled = self.concentration.sampled(values, table.peaks.z[:, 0], mass)
        concentration = tabulated.concentration[:, masses] * sampled
        each = table.peaks.z, mass, tabulated.halo_radius[:, masses], concentration
        halos = Spheres(*(array[..., None] for array in each))
        density = self.profile.density(values, tabulated.radius[:, None], halos)
        if self.two_halo is None or tabulated.surroundings is None:
            return density
        around = table.bias[:, masses, None] * tabulated.surroundings
        return self.two_halo.combine(density, around, tabulated.mean_density)

    def _observe(
        self, values: Values, density: Array, lenses: Lenses, tabulated: _Tabulated
    ) -> Array:
        """From (richness or 1, z, any, r) to (richness or 1, z, any, annuli)."""
        projection = self.projection
        transform = _times(density * tabulated.column, projection.to_fourier)
        bias = self._bias(values, lenses, tabulated)
        if self.miscentring is None:
            signal = self._project(transform, lenses, bias)
        else:
            fraction, scale_h = self.miscentring.offsets(values, self.richness[lenses.bins])
            scale = np.divide.outer(scale_h, tabulated.length_h)[:, :, None, None]
            smoothing = self.miscentring.smoothing(scale * projection.wavenumber)
            if self.reduced_shear:
                signal = (1 - fraction) * self._project(transform, lenses, bias)
                signal = signal + fraction * self._project(transform * smoothing, lenses, bias)
            else:
                mixed = transform * (1 - fraction + fraction * smoothing)
                signal = self._project(mixed, lenses, bias)
        if bias is not None and not self._biased_sigma:
            signal = signal * bias
        return _times(signal, projection.to_annuli)

    @cached_property
    def _biased_sigma(self) -> bool:
        return self.selection_bias is not None and self.selection_bias.acts_on_sigma

    def _bias(self, values: Values, lenses: Lenses, tabulated: _Tabulated) -> Array | None:
        """The selection bias, (richness or 1, z, 1, radii): at the rings, or else the points."""
        if self.selection_bias is None:
            return None
        radii = self.projection.rings.edges if self._biased_sigma else self.projection.points
        bins, z = lenses.bins[:, None, None, None], lenses.table.peaks.z[:, None] * lenses.z_ratio
        comoving_h = tabulated.length_h[:, None, None] * (1 + z) * radii
        return self.selection_bias.factor(
            values, comoving_h, Clusters(bins, self.richness[bins], z)
        )

    def _project(self, transform: Array, lenses: Lenses, bias: Array | None) -> Array:
        excess = _times(transform, self.projection.to_excess)
        at_points: Array | float = 1.0
        if bias is not None and self._biased_sigma:
            rings = self.projection.rings
            at_points = bias[..., rings.points]
            enclosed = _times(transform, rings.to_mass) * (bias[..., 1:] - bias[..., :-1])
            excess = excess * at_points - _times(enclosed, rings.inside)
        if not self.reduced_shear:
            return excess
        planes = self._planes(lenses.table.peaks, lenses.distances, lenses.source_shift)
        surface = _times(transform, self.projection.to_surface) * at_points
        return excess * sum(
            share[:, None, None]
            / (1 - np.minimum(plane[:, None, None] * surface, _LARGEST_CONVERGENCE))
            for plane, share in zip(*planes, strict=True)
        )

    # The caches are keyed by the identity of immutable objects, which they keep alive.
    @lru_cache(maxsize=16)  # noqa: B019
    def _tabulate(self, peaks: Peaks, distances: Distances | None, z_ratio: float) -> _Tabulated:
        cosmology = peaks.cosmology
        z, h = peaks.z[:, 0], self.assumed.h if self.assumed else cosmology.h
        length = unit_length(self.units, z * z_ratio, h)
        length_h = length * h
        if self.assumed and distances:  # what was measured is an angle
            near = np.maximum(z, 1e-5)
            length = length * distances.angular(near) / self.assumed.angular(near * z_ratio)
        radius = np.outer(length, self.projection.radius)
        mean_density = cosmology.rho_m * (1 + peaks.z) ** 3
        return _Tabulated(
            radius,
            length[:, None, None] / PC2_PER_MPC2,
            length_h,
            mean_density[:, None],
            np.cbrt(peaks.mass / (4 * np.pi / 3 * peaks.delta_mean * mean_density)),
            self.concentration.fitted(cosmology, peaks.definition, z, peaks.mass),
            self.two_halo.surroundings(cosmology, z, radius)[:, None] if self.two_halo else None,
        )

    @lru_cache(maxsize=16)  # noqa: B019
    def _planes(self, peaks: Peaks, distances: Distances, shift: float) -> tuple[Array, Array]:
        assert self.sources is not None
        z = peaks.z[:, 0]
        weight = self.sources.behind(z) * self._scale(z, self.assumed or distances)
        return two_planes(distances.inverse_critical(z, self.sources.shifted(shift)), weight)

    @lru_cache(maxsize=64)  # noqa: B019
    def response(
        self,
        grid: RedshiftGrid,
        true_h: float,
        distances: Distances | None,
        shift: float = 0.0,
        z_ratio: float = 1.0,
    ) -> Array:
        """The measured signal per true DeltaSigma in physical Msun/pc^2, at `grid.z`."""
        if self.sources is None or distances is None:
            return 1 / self._unit(grid.z, true_h)
        true = distances.inverse_critical(grid.z, self.sources.shifted(shift))
        return np.vecdot(self.pairs(grid, self.assumed or distances, z_ratio).source_weight, true)

    @lru_cache(maxsize=64)  # noqa: B019
    def pairs(self, grid: RedshiftGrid, frame: Distances, z_ratio: float = 1.0) -> Pairs:
        """The pairs, as they look in the cosmology of the measurement."""
        assert self.sources is not None
        z = grid.z * z_ratio
        behind, scale = self.sources.behind(z), self._scale(z, frame)
        information = (behind * scale**2).sum(1)
        solid_angle = (unit_length(self.units, z, frame.h) / frame.angular(z)) ** 2
        weight = information * solid_angle if self.weight_by_pairs else 1.0 * (information > 0)
        return Pairs(weight, solid_angle, information, ratio(behind * scale, information[:, None]))

    def _scale(self, z: Array, frame: Distances) -> Array | float:
        """Each pair estimates the signal as its shear over this, and is weighted by its square."""
        if self.dimensionless or self.sources is None:
            return 1.0
        return frame.inverse_critical(z, self.sources.z) * self._unit(z, frame.h)[:, None]

    def _unit(self, z: Array, h: float) -> Array:
        return unit_density(self.units, z, h) / (PC2_PER_MPC2 if self.per_mpc2 else 1)


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one product, which BLAS does several times faster than many small ones."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)
