"""Cluster catalogues, and their counts in redshift and richness bins."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..aliases import Array
from ..options import build
from .screening import beyond_chance, false_richnesses, placeholders, twins
from .tables import DataTable, FilePath, TableFile, read_table
from .text_table import TextColumns

#: The names that redMaPPer, maxBCG and this package's mocks use.
Z_NAMES = ("z", "z_lambda", "zlambda", "redshift", "photoz", "z_phot", "zphot", "zph")
RICHNESS_NAMES = ("richness", "lambda", "lambda_chisq", "n200", "ngals_r200")
RA_NAMES = ("ra", "raj2000", "_raj2000", "radeg", "ra_deg", "ra_icrs", "alpha_j2000")
DEC_NAMES = ("dec", "dej2000", "_dej2000", "decj2000", "dedeg", "dec_deg", "de_icrs", "delta_j2000")
_LABEL = re.compile(r"(.*[_ ]|obj|cluster|halo)?(id|name)|cluster", re.IGNORECASE)

# No cluster is this far away, but 9.99 and 99 are common marks for "no redshift".
_MAX_REDSHIFT = 9.0
# So many twins are copies, whatever numbers the rows were given afterwards.
_MANY_TWINS = 20
# Rows are taken in blocks that stay in the processor's cache between passes.
_BLOCK = 1 << 16


@dataclass(frozen=True)
class CatalogOptions(TableFile):
    """The settings of the `catalog` option."""

    z_column: str | int | None = None
    richness_column: str | int | None = None
    cell_column: str | int = "cell"
    ra_column: str | int | None = None
    dec_column: str | int | None = None
    skip_invalid: bool = False
    allow_repeats: bool = False


@dataclass(frozen=True)
class Binned:
    """A catalogue's counts, (z, richness) or (cells, z, richness), and the rows left over."""

    counts: Array
    outside_z: int
    outside_richness: int
    skipped: int
    commented: int = 0

    def summary(self) -> str:
        inside = int(self.counts.sum())
        rows = inside + self.outside_z + self.outside_richness + self.skipped
        skipped = f", {self.skipped} skipped as invalid" if self.skipped else ""
        return (
            f"{inside} of {rows} rows are in the bins; {self.outside_z} outside the redshift "
            f"range, {self.outside_richness} more outside the richness range{skipped}."
            + (f" {self.commented} more rows are commented out with #." if self.commented else "")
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
    commented: int = 0  #: rows that begin with #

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
            self.commented,
        )

    def bin_numbers(self, z_edges: Sequence[float], richness_edges: Sequence[float]) -> Array:
        """Each row's bin, with richness varying fastest. All rows must be `inside`."""
        i, a = _edges_below(self.z, z_edges), _edges_below(self.richness, richness_edges)
        return (i.astype(int) - 1) * (len(richness_edges) - 1) + a - 1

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
        # edge 0.35, as it is when the same catalogue is saved as text. A redshift of exactly 0
        # stands for none, even if the bins start there.
        below += (values >= float(edge) if edge else values > 0).view(np.uint8)
    return below


def read_catalog(
    source: FilePath | Mapping[str, Any],
    cells: int | None = None,
    columns: Sequence[str | int] = (),
    *,
    positions: bool = False,
) -> Catalog:
    """Read the `catalog` option: a file, or a mapping of `CatalogOptions`.

    With `cells`, each row also needs the number of its sky cell. `columns` are further columns to
    keep, each a name or a position counted from 1. `positions` adds "ra" and "dec", in degrees.
    """
    settings = source if isinstance(source, Mapping) else {"file": source}
    options = build("catalog", settings, CatalogOptions)
    table = read_table(options.file, "catalog", hdu=options.hdu, format=options.format)
    z_index = table.chosen(options.z_column, "catalog: z_column", Z_NAMES)
    richness_index = table.chosen(
        options.richness_column, "catalog: richness_column", RICHNESS_NAMES
    )
    if z_index == richness_index:
        raise table.error("`z_column` and `richness_column` name the same column.")
    cell_index = [table.chosen(options.cell_column, "catalog: cell_column")] if cells else []
    further = {name: table.chosen(name) for name in columns}
    sky = position_columns(table, options.ra_column, options.dec_column) if positions else []
    table.load([z_index, richness_index, *cell_index, *further.values(), *sky])

    z, richness = (_native(table.raw_numbers(index)) for index in (z_index, richness_index))
    faults = [
        (z_index, "is not a redshift, but", ~((z >= 0) & (z < _MAX_REDSHIFT))),
        (richness_index, "is not a richness, but", ~(richness >= 0) | false_richnesses(richness)),
    ]
    for index, what, bad in [] if options.skip_invalid else faults:
        table.refuse(
            bad,
            index,
            f"{what} a missing value or a sentinel for one. Correct such rows, or leave them out "
            "with `catalog: {file: ..., skip_invalid: true}`.",
        )
    bad = faults[0][2] | faults[1][2]
    if not options.allow_repeats:
        measured = [z_index, richness_index, *cell_index]
        _refuse_repeats(table, ~bad & (z > 0) & (richness > 0), measured)

    kept = {name: _measurements(table, index, ~bad, options) for name, index in further.items()}
    if positions:
        kept["ra"], kept["dec"] = read_positions(table, sky, ~bad)
    cell = cell_numbers(table, cell_index[0], cells) if cells else None
    commented = table.columns.commented_rows if isinstance(table.columns, TextColumns) else 0
    catalog = Catalog(z, richness, cell, cells, int(bad.sum()), kept, commented=commented)
    return catalog.take(~bad) if catalog.skipped else catalog


def position_columns(table: DataTable, ra: Any = None, dec: Any = None) -> list[int]:
    """The columns of right ascension and declination, as chosen or by their usual names."""
    table = table.split_units()
    return [table.chosen(ra, "ra_column", RA_NAMES), table.chosen(dec, "dec_column", DEC_NAMES)]


def read_positions(
    table: DataTable, indices: Sequence[int], among: Array | bool = True
) -> tuple[Array, Array]:
    """Right ascension and declination in degrees, which the rows `among` must have."""
    ra, dec = (table.split_units().in_unit(index, "deg") for index in indices)
    table.refuse(~((ra >= -180) & (ra <= 360)) & among, indices[0], "is not a right ascension.")
    table.refuse(~(np.abs(dec) <= 90) & among, indices[1], "is not a declination.")
    return ra, dec


def _native(values: Array) -> Array:
    return np.array(values, values.dtype.newbyteorder("="))


def _measurements(table: DataTable, index: int, valid: Array, options: CatalogOptions) -> Array:
    """A further column, with NaN where a cluster has no measurement."""
    values = table.raw_numbers(index)
    marks = placeholders(values)
    if not options.skip_invalid:
        table.refuse(
            marks & valid,
            index,
            "is a placeholder for a missing measurement. Leave such cells empty, or have them "
            "taken as empty with `catalog: {file: ..., skip_invalid: true}`.",
        )
    return np.where(marks, np.nan, values.astype(float))


def _refuse_repeats(table: DataTable, valid: Array, measured: list[int]) -> None:
    """Stop if a cluster is listed twice. Clusters may share rounded values by chance."""
    rows = slice(None) if valid.all() else np.flatnonzero(valid)
    values = [table.raw_numbers(index)[rows] for index in measured]
    if not len(twins(values)[0]):
        return
    names = dict(enumerate(name.lower() for name in table.split_units().names))
    sky = [i for i, name in names.items() if name in RA_NAMES + DEC_NAMES]
    named = [i for i, name in names.items() if _LABEL.fullmatch(name)]
    labels = [i for i in {0, *named} if i not in measured + sky]
    table.load(sky + labels)

    def scalars(indices: Sequence[int]) -> list[Array]:
        return [table.columns[i][rows] for i in indices if table.columns[i].ndim == 1]

    values += [column for column in scalars(sky) if column.dtype.kind in "fiu"]
    first, second = twins(values)
    half = len(values[0]) // 2
    is_doubled = all(np.array_equal(column[:half], column[half:]) for column in values)
    if not (
        (len(first) >= _MANY_TWINS and is_doubled)
        or (len(first) >= (1 if sky else _MANY_TWINS) and beyond_chance(len(first), values))
    ):
        groups = len(twins(values + scalars(labels))[0])
        if not (groups and beyond_chance(groups, values, scalars(labels))):
            return
        first, second = twins(scalars(range(len(table.columns))))
        if not len(first):
            return
    a, b = np.flatnonzero(valid)[[first[0], second[0]]] + 1
    others = f" ({len(first)} clusters are repeated)" if len(first) > 1 else ""
    raise table.error(
        f"data rows {a} and {b} are the same cluster{others}, which would be counted twice. Remove "
        "repeated rows; if they are distinct, set `catalog: {file: ..., allow_repeats: true}`."
    )


def cell_numbers(table: DataTable, index: int, cells: int) -> Array:
    """A column of sky cells, numbered from 0."""
    cell = table.numbers(index)
    table.refuse(
        (cell != np.round(cell)) | (cell < 0) | (cell >= cells),
        index,
        f"is not a cell's number. With `sky_cells: {cells}` they run from 0 to {cells - 1}.",
    )
    return cell.astype(np.int64)
