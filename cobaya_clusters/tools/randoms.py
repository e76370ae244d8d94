"""Unclustered points in a survey's footprint: drawn in its mask, or read from a table."""

from typing import Any

import numpy as np

from ..aliases import Array
from ..data.catalog import Z_NAMES, Catalog, position_columns, read_positions
from ..data.mask import read_mask
from ..data.pixels import extra, unit_vectors
from ..data.tables import read_table
from ..errors import InputError
from .pair_counts import Points

#: The points that clusters are paired with, and the two sets that are paired with each other.
Randoms = tuple[Points, tuple[Points, Points]]

# Random points per cluster of the fullest bin. They add a few percent to its variance.
_DENSE, _SPARSE, _FEWEST = 50, 8, 20_000
_MOST_OUTSIDE = 0.02
_LONGEST_GAP = 25  # times the mean, which neither chance nor clustering reaches


def _check_overlap(one: Array, other: Array, cause: str) -> None:
    """Stop if parts of the sky have many of the `other` points, but none of the first."""
    own, theirs = (np.sort(extra("healpy").vec2pix(2**13, *x, nest=True)) for x in (one, other))
    # Nested pixels trace a curve that fills the sky, so a gap along it is an empty region.
    gaps = np.diff(np.searchsorted(theirs, own), prepend=0, append=len(theirs)) / len(theirs)
    if (gap := gaps[gaps > _LONGEST_GAP / min(len(own), len(theirs))].sum()) > _MOST_OUTSIDE:
        raise InputError(
            f"{cause.format(f'{gap:.0%}')}, which would pass for clustering. Check that the two "
            "describe the same footprint, in the same coordinates."
        )


def _positions(clusters: Catalog) -> Array:
    return unit_vectors(clusters.columns["ra"], clusters.columns["dec"])


class FromMask:
    """Points that are spread evenly over a mask, which makes less noise than chance would."""

    def __init__(self, source: Any) -> None:
        self._mask = read_mask(source)
        self._shared: Randoms | None = None

    def sample(self, size: int, rng: np.random.Generator, weights: Array | None = None) -> Array:
        quantiles = (np.arange(size) + rng.random(size)) / size
        return self._mask.points(self._mask.fraction if weights is None else weights, quantiles)

    def covered(self, clusters: Catalog, rng: np.random.Generator) -> Catalog:
        """The clusters that lie in the mask, as all but a few at its edges must."""
        vectors = _positions(clusters)
        if (outside := ~self._mask.contains(vectors)).mean() > _MOST_OUTSIDE:
            raise InputError(
                f"{outside.sum()} of the {len(outside)} clusters lie outside the mask, the first "
                f"in data row {clusters.rows[outside][0]}. Check the mask's ORDERING and COORDSYS "
                "and the positions' units, or cut the catalogue to the mask."
            )
        inside = self.sample(_FEWEST, rng, self._mask.weights(clusters.z))
        _check_overlap(vectors, inside, "{} of the mask has no cluster")
        return clusters.take(~outside)

    def randoms(
        self, z: Array, _: tuple[float, float], most: int, centres: Array, rng: np.random.Generator
    ) -> Randoms:
        """For clusters at the redshifts `z`, of which one richness bin has at `most` so many."""
        if self._shared is None or self._mask.z_max is not None:
            weights = self._mask.weights(z) if len(z) else None
            sizes = (max(factor * most, _FEWEST) for factor in (_DENSE, _SPARSE, _SPARSE))
            dense, one, other = (
                Points(self.sample(size, rng, weights), np.ones(size), centres) for size in sizes
            )
            self._shared = dense, (one, other)
        return self._shared


class FromTable:
    """A table of positions, with `weight` and a redshift if it has them."""

    def __init__(self, source: Any) -> None:
        self._table = table = read_table(source, "randoms")
        sky = position_columns(table)
        named = {"weight": ("weight", "w"), "z": ("ztrue", "z_true", *Z_NAMES)}
        found = {key: table.index(names) for key, names in named.items() if table.has(names)}
        table.load([*sky, *found.values()])
        if not len(table):
            raise table.error("the table has no rows.")
        self._vectors = unit_vectors(*read_positions(table, sky))
        columns = {key: table.numbers(index) for key, index in found.items()}
        for key, index in found.items():
            table.refuse(columns[key] < 0, index, "is negative. Correct or remove the row.")
            table.refuse_placeholders(index)
        self._weights, self._z = columns.get("weight", np.ones(len(table))), columns.get("z")
        self._shared: Randoms | None = None

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        rows = np.flatnonzero(self._weights)
        return self._vectors[:, rng.choice(rows, min(size, len(rows)), replace=False)]

    def covered(self, clusters: Catalog, rng: np.random.Generator) -> Catalog:
        vectors, inside = _positions(clusters), self.sample(_FEWEST, rng)
        _check_overlap(vectors, inside, "{} of the randoms has no cluster")
        _check_overlap(inside, vectors, "{} of the clusters has no randoms")
        return clusters

    def randoms(
        self,
        z: Array,
        ends: tuple[float, float],
        most: int,
        centres: Array,
        rng: np.random.Generator,
    ) -> Randoms:
        """For the clusters of the redshift bin with these `ends`."""
        if self._shared is None or self._z is not None:
            in_bin = True if self._z is None else (ends[0] <= self._z) & (self._z < ends[1])
            rows = np.flatnonzero((self._weights > 0) & in_bin)
            if len(rows) < max(len(z), 100):
                raise self._table.error(
                    f"it has {len(rows)} points for the {len(z)} clusters from z = {ends[0]:g} to "
                    f"{ends[1]:g}. Give many more points than clusters."
                )
            rows = rng.permutation(rows)[: max(_DENSE * most, _FEWEST)]
            # Points by chance have fluctuations of their own, which cancel only within one set.
            points = Points(self._vectors[:, rows], self._weights[rows], centres)
            self._shared = points, (points, points)
        return self._shared
