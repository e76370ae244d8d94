"""Binned measurements as rows, each with the edges of its bin, from a table or a SACC file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..options import numbers
from .tables import read_table

#: Edges that went through single precision or a logarithm still match.
EDGE_TOLERANCE = 1e-6
_EDGE_DIGITS = 7
_STEMS = {
    "z": ("z", "redshift"),
    "richness": ("richness", "lambda"),
    "richness2": ("richness2", "lambda2"),
    "radius": ("radius", "r"),
    "angle": ("angle", "theta"),
}
_ENDS = {"min": ("min", "lo", "low"), "max": ("max", "hi", "high")}
_SWITCHES = ("mask", "masked", "use", "used", "keep", "exclude", "excluded")


@dataclass(frozen=True, eq=False)
class Points:
    """Rows in the order of their file. Values are not checked, since cuts may yet drop them."""

    place: str  #: what messages call the source
    coordinates: Mapping[str, Array]  #: by column: "z_min", "z_max", "radius_min", ...
    values: Array
    extras: Mapping[str, Array] = field(default_factory=dict)  #: such as "error" and "boost"
    in_sacc: Array | None = None  #: each row's number in a SACC file

    def row(self, index: int) -> str:
        """How a message names a row."""
        if self.in_sacc is None:
            return f"data row {index + 1}"
        return f"data point {self.in_sacc[index]}"

    def take(self, rows: Array) -> "Points":
        """These rows alone, as if they were the whole file."""
        coordinates, extras = (
            {k: x[rows] for k, x in of.items()} for of in (self.coordinates, self.extras)
        )
        return Points(self.place, coordinates, self.values[rows], extras)

    def _bounds(self, name: str) -> Array:
        return np.column_stack([self.coordinates[f"{name}_{end}"] for end in _ENDS])

    def edges(self, name: str, stated: Any = None) -> tuple[float, ...]:
        """The edges that the rows' bins share along a coordinate; `stated` ones must agree."""
        bounds, what = self._bounds(name), "redshift" if name == "z" else name
        distinct, where = np.unique(bounds, return_inverse=True)
        apart = np.append(True, ~np.isclose(distinct[1:], distinct[:-1], EDGE_TOLERANCE, 0))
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
                    f"{self.place}: {self.row(row)}: the {what} bin {bounds[row, 0]:g} to "
                    f"{bounds[row, 1]:g} {cause}. All rows must share one set of rising edges."
                )
        if (gaps := np.setdiff1d(np.arange(len(edges) - 1), lower)).size:
            raise InputError(
                f"{self.place}: no {what} bin covers {edges[gaps[0]]:g} to {edges[gaps[0] + 1]:g}. "
                "Each bin must end where the next begins: the lower edge is in, the upper edge out."
            )
        given = np.array(edges) if stated is None else numbers(f"{name}_edges", stated)
        if given.shape != (len(edges),) or not np.allclose(given, edges, EDGE_TOLERANCE, 0):
            raise InputError(
                f"{self.place}: its edges {list(edges)} disagree with `{name}_edges`, "
                f"{given.tolist()}. Make them the same, or leave `{name}_edges` out."
            )
        return edges

    def annuli(self, name: str) -> tuple[Array, Array]:
        """The inner and outer edges of the distinct annuli, in rising order."""
        bounds = self._bounds(name)
        for bad, cause in (
            (bounds[:, 0] <= 0, "does not start above zero, as annuli must."),
            (bounds[:, 1] < bounds[:, 0], "ends below its start. Swap the two."),
        ):
            if bad.any():
                row = int(np.argmax(bad))
                raise InputError(
                    f"{self.place}: {self.row(row)}: the {name} {bounds[row, 0]:g} to "
                    f"{bounds[row, 1]:g} {cause}"
                )
        inner, outer = np.unique(bounds, axis=0).T
        return inner, outer


def _tidy(edge: float) -> float:
    """Undo the rounding of a short decimal, since 20.000000000000004 would leave out N = 20."""
    short = float(f"{edge:.{_EDGE_DIGITS - 1}g}")
    return short if np.isclose(short, edge, 10.0**-_EDGE_DIGITS, 0) else float(edge)


def _spellings(column: str) -> list[str]:
    name, _, end = column.rpartition("_")
    if end not in _ENDS:
        return [column]
    stems = _STEMS.get(name, (name,))
    return [f"{stem}{joint}{each}" for stem in stems for joint in ("_", "") for each in _ENDS[end]]


def read_points(
    source: Any,
    option: str,
    coordinates: Sequence[str],
    value: Sequence[str],
    extras: Mapping[str, Sequence[str]] | None = None,
    units: Mapping[str, str] | None = None,
) -> Points:
    """Read a table with these coordinates and a value; without a header, in that order.

    `value` lists the names that its column may have, and `extras` those of optional columns.
    `units` are those wanted for "value", "radius" or "angle", if the table states others.
    """
    table = read_table(source, option).split_units()
    if not len(table):
        raise table.error("the table has no rows.")
    if "cell" not in coordinates and table.has("cell"):
        raise table.error("it has a column 'cell'. Set `sky_cells` to the number of cells.")
    *edges, value_index = table.locate(*map(_spellings, coordinates), value)
    found = {key: table.index(names) for key, names in (extras or {}).items() if table.has(names)}
    for index, name in enumerate(table.names):
        if index in (*edges, value_index, *found.values()):
            continue
        words = re.split(r"[^a-z]+", name.lower())
        for key in (extras or {}).keys() - found.keys() - {"error"}:
            if key in name.lower():
                raise table.error(
                    f"the column '{name}' would be ignored. If it is the {key}, call it '{key}'; "
                    "if not, give it a name without that word."
                )
        if set(words) & set(_SWITCHES) and len(np.unique(table.columns[index])) > 1:
            raise table.error(
                f"the column '{name}' would be ignored, and every row fitted. Leave points out "
                "with `exclude`, and remove the column."
            )

    def converted(index: int, column: str) -> Array:
        kind = "value" if column == "error" else column.split("_")[0]
        if units and kind in units and table.unit(index):
            if not units[kind].startswith("dex"):
                return table.in_unit(index, units[kind])
            stated = table.unit(index).lower()  # a logarithm, which only h can confuse
            if re.search("sun|sol|odot", stated) and ("h" in stated) != ("h" in units[kind]):
                raise table.error(f"its values are in '{stated}', but `units` say {units[kind]}.")
        return table.raw_numbers(index).astype(float)

    for name, index in zip(coordinates, edges, strict=True):
        table.numbers(index, infinite=name.startswith("richness") and name.endswith("max"))
    return Points(
        str(table.path),
        {name: converted(index, name) for name, index in zip(coordinates, edges, strict=True)},
        converted(value_index, "value"),
        {key: converted(index, key) for key, index in found.items()},
    )
