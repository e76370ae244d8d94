"""Tables of stacked profiles: one row for each redshift bin, richness bin and annulus."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..aliases import Array
from ..errors import InputError
from .binned import EDGE_NAMES, BinnedTable, assemble, edge_columns
from .tables import FilePath, read_table, write_table

_INNER, _OUTER = ([f"{name}_{end}" for name in ("radius", "r")] for end in ("min", "max"))
_VALUE = ("value", "delta_sigma", "deltasigma", "reduced_shear", "shear", "g_t")
_ERROR = ("error", "err", "sigma_value")


@dataclass(frozen=True)
class ProfileTable:
    """Arrays have the shape (z, richness, annuli); `rows` gives each point's row in the file."""

    bins: BinnedTable
    inner: Array
    outer: Array
    rows: Array
    values: Array
    errors: Array | None
    boost: Array | None


def read_profiles(path: FilePath, option: str = "lensing: data") -> ProfileTable:
    """Read z_min, z_max, richness_min, richness_max, radius_min, radius_max and value.

    The rows may come in any order. Named columns `error` and `boost` are optional.
    """
    table = read_table(path, option)
    if not len(table):
        raise table.error("the table has no rows.")
    *edges, inner, outer, value = table.locate(*EDGE_NAMES, _INNER, _OUTER, _VALUE)
    bounds = np.column_stack([table.numbers(i, infinite=i == edges[-1]) for i in edges])
    radii = np.column_stack([table.numbers(inner), table.numbers(outer)])
    table.refuse(radii[:, 0] <= 0, inner, "is not positive. Annuli cannot start at the centre.")
    table.refuse(radii[:, 1] < radii[:, 0], outer, "is below the inner radius. Swap the two.")
    annuli, annulus = np.unique(radii, axis=0, return_inverse=True)

    tables = []
    for i, (low, high) in enumerate(annuli):
        chosen = np.flatnonzero(annulus == i)
        try:
            tables.append(assemble(table.path, bounds[chosen], chosen))
        except InputError as error:
            raise InputError(f"{error} (Among the rows with radii {low:g} to {high:g}.)") from None
        if tables[i].values.shape != tables[0].values.shape:
            raise table.error(
                f"the radii {low:g} to {high:g} (data row {chosen[0] + 1}) are not in the same "
                f"bins as {annuli[0, 0]:g} to {annuli[0, 1]:g}. All bins need the same annuli, "
                "written with the same digits."
            )
        tables[i].check_edges(tables[0].z_edges, tables[0].richness_edges)
    rows = np.stack([each.values for each in tables], axis=-1)

    def positive(names: Sequence[str]) -> Array | None:
        if not table.has(names):
            return None
        column = table.numbers(names)
        table.refuse(column <= 0, names, "is not positive. Correct it, or remove the column.")
        return column[rows]

    values, errors, boost = table.numbers(value)[rows], positive(_ERROR), positive(["boost"])
    return ProfileTable(tables[0], annuli[:, 0], annuli[:, 1], rows, values, errors, boost)


def write_profiles(
    path: FilePath,
    z_edges: Sequence[float],
    richness_edges: Sequence[float],
    inner: Array,
    outer: Array,
    values: Array,
    *,
    force: bool = False,
    **others: Array,
) -> Path:
    """Write `values`, (z, richness, annuli), and `others` of that shape, for `read_profiles`."""
    i, a, r = np.indices(values.shape).reshape(3, -1)
    columns = edge_columns(z_edges, richness_edges, i, a)
    columns |= {"radius_min": inner[r], "radius_max": outer[r]}
    columns |= {name: np.ravel(grid) for name, grid in {"value": values, **others}.items()}
    return write_table(path, columns, force=force)
