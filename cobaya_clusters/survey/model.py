"""A survey with its selection: everything that turns halos into expected clusters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..aliases import Array, Values
from ..errors import UnphysicalError
from ..halos.abundance import Halos
from ..parts import Part, cosmological_of, parameters_of
from ..selection.base import Selection
from ..selection.blend import Blend, no_blends
from ..selection.cells import Edges, RichnessCells
from ..selection.efficiency import Efficiency, Imperfect
from ..selection.photoz import PhotoZ
from .grids import TINY, RedshiftGrid, halo_table, mass_lattice, redshift_grid, volumes
from .sums import BinSums
from .survey import Survey

_LEAST_PAD = 0.08  # in ln(1 + z), beyond the survey's edges
_LEAST_DENSITY = 87.5  # quadrature points per unit redshift
_SHARP_PHOTOZ = 0.001  # narrower edges get quadrature panels of their own


def _rung(value: float, least: float) -> float:
    """The first of least, 2 least, 4 least, ... that reaches `value`."""
    return least * 2 ** math.ceil(math.log2(max(value / least, 1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation(Part):
    """How a halo is observed, whatever the survey's bins. This fixes the parameters."""

    clean: Selection
    projection: Blend | None = None
    completeness: Efficiency | None = None
    purity: Efficiency | None = None
    photoz: PhotoZ | None = None
    blends_only: bool = False  #: count only the blended clusters

    @cached_property
    def selection(self) -> Selection:
        """The clean selection with projection, completeness and purity."""
        selection = self.clean
        if self.projection is not None:
            selection = self.projection.wrap(selection, self.blends_only)
        if self.completeness is not None or self.purity is not None:
            selection = Imperfect(selection, self.completeness, self.purity)
        return selection

    @property
    def parameters(self) -> Mapping[str, str]:
        return parameters_of([self.selection, self.photoz])

    @property
    def cosmological(self) -> tuple[str, ...]:
        return cosmological_of([self.selection, self.photoz])

    @cached_property
    def _photoz_varies(self) -> bool:
        return self.photoz is not None and bool(self.photoz.parameters or self.photoz.cosmological)


@dataclass(frozen=True, eq=False)
class ClusterModel(Observation):
    survey: Survey
    accuracy: float = 1.0  #: refines every grid by this factor

    def __post_init__(self) -> None:
        z_edges = self.survey.z_edges
        self.selection.check_bins(self.survey.richness_edges, z_edges[0], z_edges[-1])

    @property
    def z_max(self) -> float:
        """The highest true redshift needed; with photo-z, for errors up to 0.11 (1 + z)."""
        if self._photoz_varies:
            return 2 * self.survey.z_edges[-1] + 1
        return self.true_redshifts({})[1]

    def true_redshifts(
        self, values: Values, observed: tuple[float, float] | None = None
    ) -> tuple[float, float]:
        """The range from which halos can be observed in this one; by default, the survey's."""
        low, high = observed or (self.survey.z_edges[0], self.survey.z_edges[-1])
        if self.photoz is None:
            return low, high
        return self.photoz.reach(values, low, high, self._richness)

    @cached_property
    def _cells(self) -> RichnessCells | None:
        if self.photoz is None or self.photoz.pivot_richness is None:
            return None
        return self.selection.split(self.survey.richness_edges)

    @cached_property
    def _edges(self) -> Edges:
        return self.survey.richness_edges if self._cells is None else self._cells.edges

    @cached_property
    def _richness(self) -> Array:
        return np.ones(1) if self._cells is None else self._cells.centres

    @cached_property
    def _fixed_grids(self) -> list[RedshiftGrid]:
        """Without and with blends, unless photo-z parameters move them."""
        if self._photoz_varies:
            return []
        return [self._grid_at({}, blends) for blends in (False, True)]

    def _grid_at(self, values: Values, blends: bool, rough: bool = False) -> RedshiftGrid:
        edges = self.survey.slice_edges
        low, high = self.survey.z_edges[0], self.survey.z_edges[-1]
        density, breaks = 0.0, tuple(edges.tolist())
        if self.photoz is not None:
            reach = self.true_redshifts(values)
            if reach[1] > self.z_max:
                raise UnphysicalError(
                    f"Photo-z errors this large bring in halos from beyond z = {self.z_max:g}."
                )
            if self._photoz_varies:
                stretch = max((1 + low) / (1 + reach[0]), (1 + reach[1]) / (1 + high))
                stretch = math.exp(_rung(math.log(stretch), _LEAST_PAD))
                reach = max((1 + low) / stretch - 1, 0), min((1 + high) * stretch - 1, self.z_max)
            low, high = reach
            centres, widths = self.photoz.transitions(values, edges, self._richness)
            narrowest = float(widths.min(where=widths > 0, initial=1))
            density, breaks = _rung(1.2 / max(narrowest, _SHARP_PHOTOZ), _LEAST_DENSITY), ()
            if narrowest < _SHARP_PHOTOZ:
                around = centres + np.array([[-5], [-2], [0], [2], [5]]) * widths
                breaks = tuple(around.ravel().tolist())
            if self.survey.sky_cells is not None:
                breaks += tuple(edges.tolist())
        knots = self.selection.redshift_knots
        return redshift_grid(
            self.survey, low, high, density, breaks, knots, blends, self.accuracy, rough
        )

    def grid(self, values: Values) -> RedshiftGrid:
        """The true redshifts that can reach the survey's bins."""
        blends = self.projection is not None and not no_blends(values)
        return self._fixed_grids[blends] if self._fixed_grids else self._grid_at(values, blends)

    def windows(self, values: Values, grid: RedshiftGrid) -> Array:
        """P(slice | z), ([richness cells,] slices, grid.z)."""
        if self.photoz is None:
            return grid.sharp_windows
        if self._photoz_varies:
            return self.photoz.windows(values, self.survey.slice_edges, grid.z, self._richness)
        return self._fixed_windows

    @cached_property
    def _fixed_windows(self) -> Array:
        assert self.photoz is not None
        z = self._fixed_grids[0].z  # which blends do not change
        return self.photoz.windows({}, self.survey.slice_edges, z, self._richness)

    def check_bounds(self, values: Values) -> None:
        """Raise `UnphysicalError` beyond the bounds that only forecasts may cross."""
        self.selection.check_bounds(values, self.survey.z_edges[0], self.survey.z_edges[-1])

    def sums(self, halos: Halos, values: Values) -> BinSums:
        grid, cells, cosmology = self.grid(values), self._cells, halos.cosmology
        edges = self._edges
        needed = self.selection.mass_range(values, edges, grid.nodes)
        # Against the mean density, other overdensities evolve, across the rows of Tinker's tables.
        if needed.rough or halos.definition.kind != "m":
            grid = self._grid_at(values, grid.blends, rough=True)
        steps, masses = mass_lattice(needed, self.accuracy)
        table = halo_table(cosmology, halos.fits, grid, steps)
        selection = self.selection.probability(values, edges, grid.nodes, table.ln_mass[masses])
        kernel = self.windows(values, grid) * volumes(cosmology, grid)
        return BinSums(halos, grid, table, masses, selection, kernel, cells)

    def blended_fraction(self, sums: BinSums, values: Values) -> Array:
        """The fraction of each bin's clusters that are blends (Erickson et al. 2011, Eq. 9)."""
        if self.projection is None:
            return np.zeros(self.survey.shape)
        only = replace(self, blends_only=True).selection
        blends = only.probability(values, self._edges, sums.z, sums.ln_mass)
        share = np.clip(blends / np.maximum(sums.selection, TINY), 0, 1)
        return np.clip(sums.total(share[None])[0] / sums.counts, 0, 1)
