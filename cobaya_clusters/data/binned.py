"""Tables with one row for each redshift and richness bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..options import numbers
from .tables import DataTable, FilePath, Names, read_table, write_table

COUNT_NAMES = ("value", "counts", "count", "n", "nc", "n_clusters")
EDGE_NAMES = [
    [f"{name}{joint}{end}" for name in names for joint in ("_", "") for end in ends]
    for names in (("z", "redshift"), ("richness", "lambda"))
    for ends in (("min", "lo", "low"), ("max", "hi", "high"))
]
# Edges that went through single precision or a logarithm still match.
_EDGE_DIGITS = 7
_EDGE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class BinnedTable:
    """`values` has the shape (z, richness), or (cells, z, richness).

    `order` is the place in the flattened `values` of each of the file's rows.
    """

    path: Path
    z_edges: tuple[float, ...]
    richness_edges: tuple[float, ...]
    values: Array
    order: Array

    def check_edges(
        self, z_edges: Sequence[float] | None, richness_edges: Sequence[float] | None
    ) -> None:
        """Stop unless the given edges are the file's."""
        for option, given, own in (
            ("z_edges", z_edges, self.z_edges),
            ("richness_edges", richness_edges, self.richness_edges),
        ):
            if given is None:
                continue
            edges = numbers(option, given)
            if edges.shape != (len(own),) or not np.allclose(edges, own, _EDGE_TOLERANCE, 0):
                raise InputError(
                    f"{self.path}: its edges {list(own)} disagree with `{option}`, "
                    f"{edges.tolist()}. Make them the same, or leave "
                    f"`{option}` out if a file of counts supplies them."
                )


def read_binned(
    path: FilePath,
    option: str = "counts",
    *,
    value: Names = COUNT_NAMES,
    cells: int | None = None,
    counts: bool = True,
) -> BinnedTable:
    """Read rows of z_min, z_max, richness_min, richness_max and `value`, in any order.

    With `cells`, a column `cell` (the first, if there is no header) numbers the sky cells.
    Values that are not `counts` may be negative, and NaN where they are missing.
    """
    table = read_table(path, option)
    if not len(table):
        raise table.error("the table has no rows.")
    if not cells and table.has("cell"):
        raise table.error("it has a column 'cell'. Set `sky_cells` to the number of cells.")
    *cell_index, z_min, z_max, low, high, value_index = table.locate(
        *(["cell"] if cells else []), *EDGE_NAMES, value
    )
    bounds = [table.numbers(index, infinite=index == high) for index in (z_min, z_max, low, high)]
    values = table.numbers(value_index) if counts else table.raw_numbers(value_index).astype(float)
    if counts:
        table.refuse(
            values < 0,
            value_index,
            "is negative. Give the bin's true value; `exclude` leaves a bin out of the fit.",
        )
    cell = cell_numbers(table, cell_index[0], cells) if cells else None
    return assemble(table.path, np.column_stack(bounds), values, cell, cells)


def cell_numbers(table: DataTable, index: int, cells: int) -> Array:
    """A column of sky cells, numbered from 0."""
    cell = table.numbers(index)
    table.refuse(
        (cell != np.round(cell)) | (cell < 0) | (cell >= cells),
        index,
        f"is not a cell's number. With `sky_cells: {cells}` they run from 0 to {cells - 1}.",
    )
    return cell.astype(np.int64)


def assemble(
    path: Path, bounds: Array, values: Array, cell: Array | None = None, cells: int | None = None
) -> BinnedTable:
    """Put rows on their grid; `bounds` holds z_min, z_max, richness_min, richness_max of each."""
    z_edges, z_bin = _axis(path, "redshift", bounds[:, :2])
    richness_edges, richness_bin = _axis(path, "richness", bounds[:, 2:])
    shape = (cells or 1, len(z_edges) - 1, len(richness_edges) - 1)
    order = np.ravel_multi_index((0 if cell is None else cell, z_bin, richness_bin), shape)

    def describe(flat: int) -> str:
        c, i, a = np.unravel_index(flat, shape)
        return (
            f"z {z_edges[i]:g} to {z_edges[i + 1]:g}, richness {richness_edges[a]:g} to "
            f"{richness_edges[a + 1]:g}" + (f", cell {c}" if cells else "")
        )

    present, repeats = np.unique(order, return_counts=True)
    if repeats.max() > 1:
        flat = present[np.argmax(repeats > 1)]
        first, second = np.flatnonzero(order == flat)[:2] + 1
        raise InputError(
            f"{path}: data rows {first} and {second} are both the bin {describe(flat)}. Keep one."
        )
    if len(present) < np.prod(shape):
        flat = np.argmax(np.append(present != np.arange(len(present)), True))
        raise InputError(
            f"{path}: no row for the bin {describe(int(flat))}. Every bin needs one, even if it "
            "is empty; `exclude` leaves a bin out of the fit."
        )
    grid = values[np.argsort(order)].reshape(shape if cells else shape[1:])
    return BinnedTable(path, z_edges, richness_edges, grid, order)


def _axis(path: Path, what: str, bounds: Array) -> tuple[tuple[float, ...], Array]:
    """The edges that (lower, upper) pairs share, and each pair's bin."""
    distinct, where = np.unique(bounds, return_inverse=True)
    apart = np.append(True, ~np.isclose(distinct[1:], distinct[:-1], _EDGE_TOLERANCE, 0))
    edges = tuple(map(_tidy, distinct[apart]))
    lower, upper = (np.cumsum(apart) - 1)[where.reshape(bounds.shape)].T
    for bad, cause in (
        (bounds[:, 0] < 0, "has a negative edge"),
        (upper <= lower, "does not end above its start"),
        (upper > lower + 1, "overlaps another row's"),
    ):
        if bad.any():
            row = int(np.argmax(bad))
            raise InputError(
                f"{path}: data row {row + 1}: the {what} bin {bounds[row, 0]:g} to "
                f"{bounds[row, 1]:g} {cause}. All rows must share one set of rising edges."
            )
    gaps = np.setdiff1d(np.arange(len(edges) - 1), lower)
    if gaps.size:
        raise InputError(
            f"{path}: no {what} bin covers {edges[gaps[0]]:g} to {edges[gaps[0] + 1]:g}. Each bin "
            "must end where the next begins: the lower edge is in, the upper edge out."
        )
    return edges, lower


def _tidy(edge: float) -> float:
    """Undo the rounding of a short decimal, since 20.000000000000004 would leave out N = 20."""
    short = float(f"{edge:.{_EDGE_DIGITS - 1}g}")
    return short if np.isclose(short, edge, 10.0**-_EDGE_DIGITS, 0) else float(edge)


def edge_columns(
    z_edges: Sequence[float], richness_edges: Sequence[float], i: Array, a: Array
) -> dict[str, Array]:
    """The four edges of rows that are in the redshift bins `i` and the richness bins `a`."""
    z, richness = np.array(z_edges, dtype=float), np.array(richness_edges, dtype=float)
    return {
        "z_min": z[i],
        "z_max": z[i + 1],
        "richness_min": richness[a],
        "richness_max": richness[a + 1],
    }


def write_binned(
    path: FilePath,
    z_edges: Sequence[float],
    richness_edges: Sequence[float],
    values: Array,
    *,
    force: bool = False,
    **others: Array,
) -> Path:
    """Write `values`, (z, richness) or (cells, z, richness), as `read_binned` takes them back.

    `others` are further columns of the same shape.
    """
    *cell, i, a = np.indices(np.shape(values)).reshape(np.ndim(values), -1)
    columns = {"cell": cell[0]} if cell else {}
    columns |= edge_columns(z_edges, richness_edges, i, a)
    columns |= {name: np.ravel(grid) for name, grid in {"value": values, **others}.items()}
    return write_table(path, columns, force=force)
