"""Cluster catalogues, and their counts in redshift and richness bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from ..options import build
from .binned import cell_numbers
from .tables import DataTable, FilePath, read_table, write_table

#: The names that redMaPPer, maxBCG and this package's mocks use.
Z_NAMES = ("z", "z_lambda", "zlambda", "redshift", "photoz", "z_phot", "zphot", "zph")
RICHNESS_NAMES = ("richness", "lambda", "lambda_chisq", "n200", "ngals_r200")

# No cluster is this far away, but 9.99 and 99 are common marks for "no redshift".
_MAX_REDSHIFT = 9.0
_RICHNESS_SENTINELS = (999, 9999, 99999, 999999)
_MAX_RICHNESS = 1e19
# Rows are taken in blocks that stay in the processor's cache between passes.
_BLOCK = 1 << 16


@dataclass(frozen=True)
class CatalogOptions:
    """The settings of the `catalog` option."""

    file: str
    z_column: str | int | None = None
    richness_column: str | int | None = None
    cell_column: str | int = "cell"
    hdu: int | str | None = None
    skip_invalid: bool = False


@dataclass(frozen=True)
class Binned:
    """A catalogue's counts, (z, richness) or (cells, z, richness), and the rows left over."""

    counts: Array
    outside_z: int
    outside_richness: int
    skipped: int

    def summary(self) -> str:
        inside = int(self.counts.sum())
        rows = inside + self.outside_z + self.outside_richness + self.skipped
        skipped = f", {self.skipped} skipped as invalid" if self.skipped else ""
        return (
            f"{inside} of {rows} rows are in the bins; {self.outside_z} outside the redshift "
            f"range, {self.outside_richness} more outside the richness range{skipped}."
        )


@dataclass(frozen=True)
class Catalog:
    """Observed redshifts and richnesses in the file's own precision; cells count from 0.

    `columns` holds further columns as floats, NaN where a cell is empty, under the name or number
    that they were asked for by. `rows` is each cluster's data row in the file, counted from 1.
    """

    z: Array
    richness: Array
    cell: Array | None = None
    cells: int | None = None
    skipped: int = 0
    columns: Mapping[str | int, Array] = field(default_factory=dict)
    rows: Array = field(default_factory=lambda: np.empty(0, np.int32))

    def __post_init__(self) -> None:
        if not len(self.rows):
            object.__setattr__(self, "rows", np.arange(1, len(self.z) + 1, dtype=np.int32))

    def take(self, keep: Array) -> "Catalog":
        """The clusters that a boolean mask or an array of indices picks."""
        return replace(
            self,
            z=self.z[keep],
            richness=self.richness[keep],
            cell=None if self.cell is None else self.cell[keep],
            columns={name: values[keep] for name, values in self.columns.items()},
            rows=self.rows[keep],
        )

    def bin(self, z_edges: Sequence[float], richness_edges: Sequence[float]) -> Binned:
        """Count the rows in each bin: lower edge in, upper edge out."""
        # One more bin at each end of both axes collects the rows outside.
        shape = (self.cells or 1, len(z_edges) + 1, len(richness_edges) + 1)
        counts = np.zeros(np.prod(shape), dtype=np.int64)
        kind = np.min_scalar_type(counts.size)
        size = max(_BLOCK, counts.size)
        for start in range(0, len(self.z), size):
            rows = slice(start, start + size)
            flat = _edges_below(self.z[rows], z_edges).astype(kind)
            if self.cell is not None:
                flat += (self.cell[rows] * shape[1]).astype(kind)
            flat *= shape[2]
            flat += _edges_below(self.richness[rows], richness_edges)
            counts += np.bincount(flat, minlength=counts.size)
        in_z = counts.reshape(shape)[:, 1:-1]
        inside = in_z[..., 1:-1].astype(float)
        return Binned(
            inside if self.cells else inside[0],
            int(counts.sum() - in_z.sum()),
            int(in_z.sum() - inside.sum()),
            self.skipped,
        )

    def inside(self, z_edges: Sequence[float], richness_edges: Sequence[float]) -> "Catalog":
        """The rows that `bin` counts, in double precision."""
        z_bin = _edges_below(self.z, z_edges)
        richness_bin = _edges_below(self.richness, richness_edges)
        keep = (z_bin % len(z_edges) > 0) & (richness_bin % len(richness_edges) > 0)
        # Widening can move a value that was on the lowest edge to just below it.
        kept = self.take(keep)
        z = np.maximum(kept.z.astype(float), z_edges[0])
        richness = np.maximum(kept.richness.astype(float), richness_edges[0])
        return replace(kept, z=z, richness=richness, skipped=0)


def _edges_below(values: Array, edges: Sequence[float]) -> Array:
    """How many edges are at or below each value. Comparing beats a search up to ~100 edges."""
    below = np.zeros(len(values), np.min_scalar_type(len(edges)))
    for edge in edges:
        # A Python float takes the column's precision, so a single-precision 0.35 is on the
        # edge 0.35, as it is when the same catalogue is saved as text.
        below += (values >= float(edge)).view(np.uint8)
    return below


def read_catalog(
    source: FilePath | Mapping[str, Any],
    cells: int | None = None,
    columns: Sequence[str | int] = (),
) -> Catalog:
    """Read the `catalog` option: a file, or a mapping of `CatalogOptions`.

    With `cells`, each row also needs the number of its sky cell. `columns` are further columns to
    keep, each a name or a position counted from 1.
    """
    settings = source if isinstance(source, Mapping) else {"file": source}
    options = build("catalog", settings, CatalogOptions)
    table = read_table(options.file, "catalog", hdu=options.hdu)
    z_index = table.chosen(options.z_column, "catalog: z_column", Z_NAMES)
    richness_index = table.chosen(
        options.richness_column, "catalog: richness_column", RICHNESS_NAMES
    )
    if z_index == richness_index:
        raise table.error("`z_column` and `richness_column` name the same column.")
    z, richness = (_native(table.raw_numbers(index)) for index in (z_index, richness_index))
    cell = None
    if cells:
        cell = cell_numbers(table, table.chosen(options.cell_column, "catalog: cell_column"), cells)

    bad_z = _invalid(table, z_index, z, "redshift", options, _MAX_REDSHIFT)
    bad_richness = _invalid(
        table, richness_index, richness, "richness", options, _MAX_RICHNESS, _RICHNESS_SENTINELS
    )
    bad = np.union1d(bad_z, bad_richness)
    further = {name: table.raw_numbers(table.chosen(name)).astype(float) for name in columns}
    catalog = Catalog(z, richness, cell, cells, bad.size, further)
    return catalog.take(np.delete(np.arange(len(z)), bad.astype(int))) if bad.size else catalog


def _native(values: Array) -> Array:
    return np.array(values, values.dtype.newbyteorder("="))


def _invalid(
    table: DataTable,
    index: int,
    values: Array,
    what: str,
    options: CatalogOptions,
    limit: float,
    sentinels: Sequence[float] = (),
) -> Array:
    """The rows that hold NaN or a sentinel. They are an error unless they are to be skipped."""
    highest = values.max(initial=0)
    if values.min(initial=0) >= 0 and highest < min((limit, *sentinels)):
        return np.empty(0, dtype=int)
    bad = ~((values >= 0) & (values < limit))
    for sentinel in sentinels:
        bad |= values == sentinel
    if not options.skip_invalid:
        table.refuse(
            bad,
            index,
            f"is not a {what}, but a missing value or a sentinel for one. Correct such rows, "
            "or leave them out with `catalog: {file: ..., skip_invalid: true}`.",
        )
    return np.flatnonzero(bad)


def write_catalog(
    path: FilePath, z: Array, richness: Array, *, force: bool = False, **others: Array
) -> Path:
    """Write a catalogue that `read_catalog` takes back. `others` are further columns, as `cell`."""
    return write_table(path, {"z": z, "richness": richness, **others}, force=force)
