"""A survey's bins and footprint."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..options import number, numbers
from ..selection.cells import Edges

STERADIANS_PER_DEG2 = (math.pi / 180) ** 2
FULL_SKY_DEG2 = 41253.0
MAX_REDSHIFT = 5.0
MAX_Z_BINS, MAX_RICHNESS_BINS, MAX_BINS, MAX_SKY_CELLS = 500, 1000, 10_000, 50_000
_MIN_AREA_DEG2 = 0.01
_MIN_Z_WIDTH = 1e-3
_MAX_SLICE_WIDTH = 0.3
# A change of slope of this many times a bin's width costs the bin about 1e-4 of the whole area.
_SHARP_BEND = 40.0


def _edges(option: str, value: Any, limit: int) -> Edges:
    if value is None:
        raise InputError(f"`{option}` is missing. List the edges, or give a `counts` file.")
    edges = numbers(option, value)
    if edges.ndim != 1 or len(edges) < 2:
        raise InputError(f"`{option}` must be one flat list of two or more edges, not {value!r}.")
    if len(edges) > limit + 1:
        raise InputError(f"`{option}` has {len(edges) - 1} bins; the limit is {limit}.")
    for low, high in pairwise(edges):
        if not low < high:
            raise InputError(
                f"`{option}` must be sorted and strictly increasing, but {high:g} follows {low:g}. "
                "List each edge once, in rising order."
            )
    return tuple(edges.tolist())


@dataclass(frozen=True, eq=False)
class Survey:
    """Bins hold their lower edge and not their upper one."""

    z_edges: Edges
    richness_edges: Edges
    area_deg2: float  #: the largest, if it varies with redshift
    #: Redshifts, and the fraction of the area in which a halo at that true redshift can be found.
    coverage: tuple[Array, Array] | None = None
    #: C_l of the footprint, with C_0 = 1 / 4 pi; by default that of a round cap.
    mask_cl: Array | None = None
    #: The number of equal, independent cells (Erickson et al. 2011).
    sky_cells: int | None = None

    @classmethod
    def checked(
        cls,
        z_edges: Any,
        richness_edges: Any,
        area_deg2: Any,
        coverage: tuple[Array, Array] | None = None,
        mask_cl: Array | None = None,
        sky_cells: Any = None,
    ) -> "Survey":
        """A survey from a user's options."""
        z = _edges("z_edges", z_edges, MAX_Z_BINS)
        richness = _edges("richness_edges", richness_edges, MAX_RICHNESS_BINS)
        if z[0] < 0 or z[-1] > MAX_REDSHIFT:
            raise InputError(f"`z_edges` must lie between 0 and {MAX_REDSHIFT:g}.")
        if np.diff(z).min() < 0.999 * _MIN_Z_WIDTH:
            raise InputError(f"`z_edges` must be at least {_MIN_Z_WIDTH:g} apart.")
        if richness[0] <= 0:
            raise InputError("`richness_edges` must be positive: start at the catalogue's cut.")
        if (bins := (len(z) - 1) * (len(richness) - 1)) > MAX_BINS:
            raise InputError(
                f"`z_edges` and `richness_edges` make {bins} bins; the limit is {MAX_BINS}. "
                "Use fewer, or `statistic: unbinned`."
            )
        if area_deg2 is None:
            raise InputError("`area_deg2` is missing. Give the survey's area in square degrees.")
        area = number("area_deg2", area_deg2, above=_MIN_AREA_DEG2, at_most=FULL_SKY_DEG2)
        if sky_cells is not None:
            most = min(MAX_SKY_CELLS, area / _MIN_AREA_DEG2)
            if number("sky_cells", sky_cells, above=0, at_most=most) % 1:
                raise InputError(f"`sky_cells` must be a whole number, not {sky_cells!r}.")
            if mask_cl is not None:
                raise InputError("`sky_cells` are round, so they cannot be combined with a mask.")
            sky_cells = int(sky_cells)
        return cls(z, richness, area, coverage, mask_cl, sky_cells)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.z_edges) - 1, len(self.richness_edges) - 1

    @property
    def data_shape(self) -> tuple[int, ...]:
        return self.shape if self.sky_cells is None else (self.sky_cells, *self.shape)

    def covered_fraction(self, z: Array) -> Array:
        return np.ones_like(z) if self.coverage is None else np.interp(z, *self.coverage)

    def bins_without_area(self) -> Array:
        """For each redshift bin, whether the area is zero all across it."""
        z = np.union1d(self.z_edges, self.coverage[0] if self.coverage else ())
        covered = z[self.covered_fraction(z) > 0]
        spans = pairwise(self.z_edges)
        return np.array([not ((low <= covered) & (covered <= high)).any() for low, high in spans])

    @cached_property
    def sharp_knots(self) -> tuple[float, ...]:
        """Redshifts at which the area bends too sharply for a quadrature to pass over."""
        if self.coverage is None:
            return ()
        z, fraction = self.coverage
        bend = np.abs(np.diff(np.diff(fraction) / np.diff(z), prepend=0, append=0))
        return tuple(z[bend > _SHARP_BEND * np.diff(self.z_edges).min()].tolist())

    def solid_angle(self, z: Array) -> Array:
        """In steradians."""
        return self.area_deg2 * STERADIANS_PER_DEG2 * self.covered_fraction(z)

    @cached_property
    def _slices_per_bin(self) -> Array:
        widest = _MAX_SLICE_WIDTH if self.sky_cells is None else MAX_REDSHIFT
        return np.ceil(np.diff(self.z_edges) / widest - 1e-9).astype(int)

    @cached_property
    def slice_edges(self) -> Array:
        """`z_edges` with deep bins divided, so that one background mode serves each slice."""
        bins = zip(pairwise(self.z_edges), self._slices_per_bin, strict=True)
        lows = [np.linspace(*bounds, count, endpoint=False) for bounds, count in bins]
        return np.concatenate([*lows, self.z_edges[-1:]])

    def merge_slices(self, per_slice: Array, axis: int = 0) -> Array:
        """Add up the slices of each redshift bin."""
        if per_slice.shape[axis] == self.shape[0]:
            return per_slice
        starts = np.cumsum(self._slices_per_bin) - self._slices_per_bin
        return np.add.reduceat(per_slice, starts, axis=axis)
