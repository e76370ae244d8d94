"""Which bin each point of a probe belongs to, and which points are fitted.

Cuts, tables, covariances, SACC files and plots all work from this.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..aliases import Array
from ..data.points import EDGE_TOLERANCE, Points
from ..errors import InputError
from ..options import numbers, unknown


@dataclass(frozen=True, eq=False)
class Axis:
    """One dimension of a probe's grid. `columns` describe its entries, as a table's rows would."""

    columns: Mapping[str, Array]
    #: For annuli, the mean radius or angle over each one's area, by which it is cut and plotted.
    centres: Array | None = None

    @classmethod
    def bins(cls, name: str, edges: Sequence[float]) -> "Axis":
        """The bins between these edges of "z" or "richness"."""
        bounds = np.array(edges, dtype=float)
        return cls({f"{name}_min": bounds[:-1], f"{name}_max": bounds[1:]})

    @classmethod
    def pairs(cls, edges: Sequence[float]) -> "Axis":
        """The pairs of richness bins (0, 0), (0, 1) ... (1, 1) ..."""
        first, second = np.triu_indices(len(edges) - 1)
        one, other = cls.bins("richness", edges).take(first), cls.bins("richness2", edges)
        return cls({**one.columns, **other.take(second).columns})

    @classmethod
    def numbered(cls, name: str, count: int, first: int = 1) -> "Axis":
        """Things that have a number and no edges, such as samples of galaxies."""
        return cls({name: np.arange(first, first + count)})

    @classmethod
    def annuli(cls, name: str, inner: Array, outer: Array) -> "Axis":
        """Annuli in "radius" or "angle"; circles if the two edges are the same."""
        centres = 2 / 3 * (inner**2 + inner * outer + outer**2) / (inner + outer)
        return cls({f"{name}_min": inner, f"{name}_max": outer}, centres)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def names(self) -> list[str]:
        """Its coordinates, as cuts name them."""
        return [name.removesuffix("_min") for name in self.columns if not name.endswith("_max")]

    def bounds(self, name: str | None = None) -> tuple[Array, Array]:
        """The lower and upper edges along a coordinate; by default, its first."""
        name = name or self.names[0]
        if name in self.columns:
            return self.columns[name], self.columns[name]
        return self.columns[f"{name}_min"], self.columns[f"{name}_max"]

    def take(self, index: Array) -> "Axis":
        columns = {name: column[index] for name, column in self.columns.items()}
        return Axis(columns, None if self.centres is None else self.centres[index])

    def describe(self, index: int) -> str:
        spans = ((name, *(x[index] for x in self.bounds(name))) for name in self.names)
        return ", ".join(f"{n} {a:g}" + f" to {b:g}" * bool(a != b) for n, a, b in spans)

    def matches(self, other: "Axis", tolerance: float = EDGE_TOLERANCE) -> bool:
        """Whether the two have the same entries."""
        mine, theirs = (np.array(list(each.columns.values())) for each in (self, other))
        return mine.shape == theirs.shape and np.allclose(mine, theirs, tolerance, 0)

    def within(self, option: str, name: str, value: Any) -> Array:
        """Whether each entry lies in the range that a cut gives for one coordinate."""
        (lower, upper), ends = self.bounds(name), numbers(option, value).ravel()
        if self.centres is not None:
            if not (len(ends) == 2 and (inside := _between(self.centres, *ends)).any()):
                raise InputError(
                    f"`{option}` must be a lower and an upper limit around some of the annuli's "
                    f"mean values, {self.centres.round(4).tolist()}, not {value!r}."
                )
            return inside
        edges = np.unique([lower, upper])
        ends = np.resize(ends, 2) if len(ends) == 1 and lower is upper else ends
        near = np.isclose(ends[:, None], edges, EDGE_TOLERANCE, 0)
        if len(ends) == 2 and near.any(1).all():
            low, high = edges[near.argmax(1)]
            if (inside := (low <= lower) & (upper <= high)).any():
                return inside
        raise InputError(
            f"`{option}` must be a lower and an upper edge from {edges.tolist()}, not {value!r}."
        )

    def locate(self, points: Points) -> Array:
        """The entry to which each row belongs."""
        rows = np.column_stack([points.coordinates[name] for name in self.columns])
        distinct, where = np.unique(rows, axis=0, return_inverse=True)
        own = np.column_stack(list(self.columns.values()))
        if own.shape[1] == 1:  # there may be many thousands of sky cells
            entry = np.searchsorted(own[:, 0], distinct[:, 0]).clip(max=len(own) - 1)
        else:
            tolerance = EDGE_TOLERANCE * (self.centres is None)
            entry = np.isclose(distinct[:, None], own, tolerance, 0).all(2).argmax(1)
        found = np.isclose(distinct, own[entry], EDGE_TOLERANCE, 0).all(1)[where]
        if not found.all():
            row = int(np.argmin(found))
            given = Axis(dict(zip(self.columns, rows[row, :, None], strict=True))).describe(0)
            raise InputError(
                f"{points.place}: {points.row(row)} has {given}, which is not one of the bins from "
                f"{self.describe(0)} up to {self.describe(-1)}. Make the file and the input agree."
            )
        return entry[where]


def _between(values: Array, low: Array | float, high: Array | float) -> Array:
    return (values >= low * (1 - 1e-12)) & (values <= high * (1 + 1e-12))


@dataclass(frozen=True, eq=False)
class Layout:
    """A grid with an entry of each axis for every point. Flat, the last axis varies fastest."""

    axes: tuple[Axis, ...]
    used: Array  #: False where a point is cut out; of the grid's shape

    @classmethod
    def of(cls, *axes: Axis) -> "Layout":
        return cls(axes, np.ones([len(axis) for axis in axes], dtype=bool))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.used.shape

    @cached_property
    def index(self) -> Array:
        """The flat places of the points in use."""
        return np.flatnonzero(self.used)

    @property
    def scales(self) -> Axis | None:
        """The last axis, if it holds annuli."""
        return None if self.axes[-1].centres is None else self.axes[-1]

    @property
    def coordinates(self) -> dict[str, Array]:
        """The columns that say where each point of the flattened grid lies."""
        places = np.indices(self.shape).reshape(len(self.shape), -1)
        pairs = zip(self.axes, places, strict=True)
        return {key: x for axis, at in pairs for key, x in axis.take(at).columns.items()}

    def pack(self, grid: Array) -> Array:
        """The points in use, from an array of the grid's shape."""
        return grid.take(self.index)

    def on_grid(self, values: Array, fill: float = math.nan) -> Array:
        """The points in use in the grid's shape, with `fill` elsewhere."""
        grid = np.full(self.shape, fill, dtype=float)
        grid[self.used] = values
        return grid

    def describe(self, flat: int) -> str:
        places = zip(self.axes, np.unravel_index(flat, self.shape), strict=True)
        return ", ".join(axis.describe(int(index)) for axis, index in places)

    def refuse(self, place: str, bad: Array, values: Array, cause: str) -> None:
        """Stop if any of the points in use is `bad`, naming the first."""
        if bad.any():
            first = int(np.argmax(bad))
            raise InputError(
                f"{place}: {values[first]:g}, in the bin {self.describe(self.index[first])}, "
                f"{cause} Correct it, or `exclude` the bin."
            )

    def keeping(self, kept: Array, option: str) -> "Layout":
        """Without the points that are not `kept`, which broadcasts to the grid."""
        if not (used := self.used & kept).any():
            raise InputError(f"`{option}` leaves no {'annulus' if self.scales else 'bin'} to fit.")
        return replace(self, used=used)

    def excluding(self, option: str, cuts: Any, *, of_clusters: bool = False) -> "Layout":
        """Without the points in any of `cuts`, each a mapping of coordinates to their ranges.

        Cuts `of_clusters` drop every point that any of those clusters enter, on either side of a
        pair, and leave alone a probe that has no clusters.
        """
        homes = {name: i for i, axis in enumerate(self.axes) for name in axis.names}
        if of_clusters and "richness" not in homes:
            return self
        kept = np.ones(self.shape, dtype=bool)
        for cut in cuts if isinstance(cuts, list | tuple) else [cuts] * (cuts is not None):
            if not isinstance(cut, Mapping):
                raise InputError(f"`{option}` must be a mapping of ranges, not {cut!r}.")
            inside = [np.ones(size, dtype=bool) for size in self.shape]
            for name, value in cut.items():
                if name not in homes:
                    raise unknown(f"`{option}` setting", name, homes)
                if value is not None:
                    axis = self.axes[homes[name]]
                    sides = axis.names if of_clusters else [name]
                    ranges = [axis.within(f"{option}: {name}", side, value) for side in sides]
                    inside[homes[name]] &= np.any(ranges, axis=0)
            kept[np.ix_(*inside)] = False
        return self.keeping(kept, option)

    def between(self, options: tuple[str, str], low: Any, high: Any, unit: Any = 1.0) -> "Layout":
        """With the annuli whose mean, times `unit`, lies between these scale cuts.

        Each of the three is one number, or lists nested as the first axes are.
        """
        assert self.scales is not None and self.scales.centres is not None
        lowest = self._for_each_bin(options[0], 0 if low is None else low)
        highest = self._for_each_bin(options[1], math.inf if high is None else high)
        means = self.scales.centres * self._for_each_bin("", unit)
        return self.keeping(_between(means, lowest, highest), "` and `".join(options))

    def _for_each_bin(self, option: str, value: Any) -> Array:
        given, bins = numbers(option, value), self.shape[:-1]
        if given.shape != bins[: given.ndim] or np.isnan(given).any():
            raise InputError(
                f"`{option}` must be one number, or lists nested as the bins are, {bins}; but it "
                f"is {value!r}. To drop a whole bin, use `exclude`."
            )
        return given.reshape(given.shape + (1,) * (len(self.shape) - given.ndim))

    @property
    def scales_in_use(self) -> Array:
        """Whether any bin keeps each entry of the last axis."""
        return np.logical_or(self.used.reshape(-1, self.shape[-1]).any(0), self.scales is None)

    def trimmed(self) -> "Layout":
        """Without the annuli that no bin keeps. The points in use stay the same."""
        kept = self.scales_in_use
        return Layout((*self.axes[:-1], self.axes[-1].take(kept)), self.used[..., kept])

    def locate(self, points: Points) -> Array:
        """The row of each point of the grid, or -1 where there is none."""
        flat = np.ravel_multi_index([axis.locate(points) for axis in self.axes], self.shape)
        rows = np.full(self.used.size, -1)
        rows[flat[::-1]] = np.arange(len(flat))[::-1]
        if (repeated := rows[flat] != np.arange(len(flat))).any():
            second = int(np.argmax(repeated))
            raise InputError(
                f"{points.place}: {points.row(rows[flat[second]])} and {points.row(second)} are "
                f"both the bin {self.describe(flat[second])}. Keep one."
            )
        return rows.reshape(self.shape)
