"""A probe's data, from lists, a table or SACC, on its layout and after its cuts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from ..aliases import Array
from ..data.points import Points, read_points
from ..data.sacc_files import SaccFile
from ..data.screening import placeholders
from ..data.tables import names_a_file
from ..errors import InputError
from ..options import numbers
from .base import Probe
from .layout import Axis, Layout

ERROR_NAMES = ("error", "err", "sigma_value", "value_error", "value_err")
_MOST_ANNULI = 200
_MOST_COVARIANCES = 2e8  # numbers in all redshift bins' blocks

_log = logging.getLogger("data")


@dataclass(frozen=True, eq=False)
class Measured:
    """What a probe's `data` hold. Flat arrays have the points in use."""

    place: str  #: what messages call them
    #: The grid on which they are given. It may have annuli that every bin cuts out.
    layout: Layout
    #: The same on the annuli that the settings state, on which other lists are given.
    stated: Layout
    values: Array | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)
    rows: Array | None = None  #: on the grid, each point's row in its file, or -1
    in_sacc: Array | None = None  #: each point's number in the SACC file

    def refuse(self, bad: Array, cause: str) -> None:
        """Stop if any of the values is `bad`, naming its bin."""
        assert self.values is not None
        self.layout.refuse(self.place, bad, self.values, cause)


def is_sacc(value: Any) -> bool:
    return isinstance(value, str) and value == "sacc"


def on_layout(points: Points, layout: Layout, stated: Layout | None = None) -> Measured:
    """Put rows on their grid. Only points that are cut out may lack one, or lack a number."""
    rows = layout.locate(points)
    taken = layout.pack(rows)
    if (taken < 0).any():
        raise InputError(
            f"{points.place}: no row for the bin {layout.describe(layout.index[taken.argmin()])}. "
            "Every bin needs one, even if it is empty; `exclude` leaves a bin out of the fit."
        )
    extras = {name: column[taken] for name, column in points.extras.items()}
    values = points.values[taken]
    if (bad := ~np.isfinite(values)).any():
        place = f"{points.place}: {points.row(taken[bad.argmax()])}"
        layout.refuse(place, bad, values, "is not a finite number.")
    in_sacc = None if points.in_sacc is None else points.in_sacc[taken]
    return Measured(points.place, layout, stated or layout, values, extras, rows, in_sacc)


def per_point(option: str, value: Any, layout: Layout, names: Sequence[str] = ("value",)) -> Array:
    """A number for each point in use: one for all, lists nested as the grid, or a table."""
    if names_a_file(value):
        found = on_layout(read_points(value, option, list(layout.coordinates), names), layout)
        assert found.values is not None
        return found.values
    grid = numbers(option, value)
    if grid.shape not in ((), layout.shape) and (1, *grid.shape) != layout.shape:
        nesting = ", each of ".join(
            f"{len(axis)} in {' and '.join(axis.names)}" for axis in layout.axes
        )
        raise InputError(
            f"`{option}` has shape {grid.shape}, but the bins have shape {layout.shape}. Give "
            f"nested lists: {nesting}."
        )
    values = layout.pack(np.broadcast_to(grid, layout.shape))
    layout.refuse(f"`{option}`", ~np.isfinite(values), values, "is not a finite number.")
    return values


def _read_rows(probe: Probe, bins: Sequence[Axis], sacc: SaccFile | None) -> Points | None:
    columns = [name for axis in bins for name in axis.columns]
    columns += [f"{probe.scale}_{end}" for end in ("min", "max") if probe.scale]
    if is_sacc(probe.data):
        if sacc is None:
            raise InputError(f"`{probe.name}: {{data: sacc}}` needs a file in `sacc`.")
        data_type = probe.find_sacc_type(list(sacc.records))
        return sacc.points(data_type, columns, list(probe.extra_columns))
    if not names_a_file(probe.data):
        return None
    extras = {"error": ERROR_NAMES, **probe.extra_columns}
    return read_points(
        probe.data, f"{probe.name}: data", columns, probe.value_names, extras, probe.column_units
    )


def _check_size(name: str, shape: Sequence[int]) -> None:
    if shape[-1] > _MOST_ANNULI:
        raise InputError(f"`{name}` has {shape[-1]} annuli; the limit is {_MOST_ANNULI}.")
    if (entries := shape[0] * np.prod(shape[1:], dtype=float) ** 2) > _MOST_COVARIANCES:
        raise InputError(
            f"`{name}`: the covariance would hold {entries:.2g} numbers; the limit is "
            f"{_MOST_COVARIANCES:.0g}. Use fewer richness bins or annuli."
        )


def read_probe(probe: Probe, cuts: Any, sacc: SaccFile | None) -> Measured:
    """Read a probe's data, set its layout and prepare it. `cuts` are the likelihood's `exclude`."""
    name, bins = probe.name, probe.bins(probe.clusters.survey)
    points = _read_rows(probe, bins, sacc)

    def cut(*annuli: Axis) -> Layout:
        if annuli:
            _check_size(name, [len(axis) for axis in (*bins, *annuli)])
        layout = Layout.of(*bins, *annuli).excluding("exclude", cuts, of_clusters=True)
        return probe.cut(layout.excluding(f"{name}: exclude", probe.exclude))

    if probe.scale is None:
        layout = stated = cut()
    elif points is not None:
        layout = cut(Axis.annuli(probe.scale, *points.annuli(probe.scale)))
        stated = layout if (annuli := probe.annuli()) is None else cut(annuli)
        layout, stated = _without_absent_bins(name, points, layout, stated)
    elif (annuli := probe.annuli()) is not None:
        layout = stated = cut(annuli)
    else:
        raise InputError(f"`{name}` needs `{probe.scale}_edges`, or a `data` file that has them.")

    place = f"`{name}: data`"
    if points is not None:
        measured = on_layout(points, layout, stated)
    elif isinstance(probe.data, Real) and layout.used.size > 1:
        raise InputError(f"{place} is one number, but each bin needs its own.")
    else:
        values = None if probe.data is None else per_point(f"{name}: data", probe.data, layout)
        measured = Measured(place, layout, stated, values)
    for column in (measured.values, *measured.extras.values()):
        if column is not None:
            cause = "is a placeholder for a missing value."
            layout.refuse(measured.place, placeholders(column), column, cause)
    probe.layout = layout.trimmed()
    probe.prepare(measured)
    return measured


def _without_absent_bins(
    name: str, points: Points, layout: Layout, stated: Layout
) -> tuple[Layout, Layout]:
    """Both layouts, without the bins for which a file of profiles has no row at all."""
    present = layout.locate(points).max(-1, keepdims=True) >= 0
    if absent := int((layout.used.any(-1, keepdims=True) & ~present).sum()):
        _log.warning(
            "%s has no `%s` for %d of the %d bins.", points.place, name, absent, present.size
        )
    layout, stated = (each.keeping(present, f"{name}: data") for each in (layout, stated))
    # A mock's file has only the annuli inside the cuts, so the two are compared after cutting.
    found, wanted = layout.trimmed(), stated.trimmed()
    if not (found.axes[-1].matches(wanted.axes[-1], 1e-3) and (found.used == wanted.used).all()):
        inner, outer = found.axes[-1].bounds()
        raise InputError(
            f"`{name}`: the data file has {len(inner)} annuli from {inner[0]:g} to {outer[-1]:g}, "
            "which are not those of the input. Leave the input's out to use the file's."
        )
    return layout, stated
