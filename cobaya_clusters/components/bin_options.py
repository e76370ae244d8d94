"""Options that refer to a survey's bins: cuts, values for each bin, and covariances."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..aliases import Array
from ..data.binned import COUNT_NAMES, BinnedTable, read_binned
from ..data.tables import Names
from ..errors import InputError
from ..options import build, numbers, unknown
from ..survey.survey import Survey


@dataclass(frozen=True)
class _Cut:
    z: Any = None
    richness: Any = None


def is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def kept_bins(option: str, cuts: Any, survey: Survey) -> Array:
    """False for each of the flattened bins that lies in one of the `cuts`."""
    kept = np.ones(survey.shape, dtype=bool)
    for settings in cuts if isinstance(cuts, list | tuple) else [cuts] * (cuts is not None):
        cut = build(option, settings, _Cut)
        z = _bins_between(f"{option}: z", cut.z, survey.z_edges)
        kept[z, _bins_between(f"{option}: richness", cut.richness, survey.richness_edges)] = False
    if not kept.any():
        raise InputError(f"`{option}` leaves no bin to fit.")
    return kept.ravel()


def _bins_between(option: str, bounds: Any, edges: tuple[float, ...]) -> slice:
    if bounds is None:
        return slice(None)
    matches = np.isclose(numbers(option, bounds).reshape(-1, 1), edges, rtol=1e-6, atol=0)
    places = matches.argmax(1)
    if not (len(places) == 2 and matches.any(1).all() and places[0] < places[1]):
        raise InputError(
            f"`{option}` must be a lower and an upper edge from {list(edges)}, not {bounds!r}."
        )
    return slice(*places)


def per_bin(
    option: str, value: Any, survey: Survey, kept: Array, column: Names = COUNT_NAMES
) -> tuple[Array, BinnedTable | None]:
    """The flat values of the `kept` bins, from one number, a list for each redshift bin, or a
    binned table, which is returned too."""
    table = None
    if is_file(value):
        table = read_binned(value, option, value=column, counts=False)
        table.check_edges(survey.z_edges, survey.richness_edges)
    grid = numbers(option, value) if table is None else table.values
    if grid.shape not in ((), survey.shape) and (1, *grid.shape) != survey.shape:
        raise InputError(
            f"`{option}` has shape {grid.shape}, but the bins have shape {survey.shape}. "
            "Give one list for each redshift bin, with a number for each richness bin."
        )
    flat = np.broadcast_to(grid, survey.shape).ravel()
    place = f"`{option}`" if table is None else str(table.path)
    refuse_bins(place, kept & ~np.isfinite(flat), flat, survey, "is not a finite number.")
    return flat[kept], table


def refuse_bins(place: str, bad: Array, values: Array, survey: Survey, cause: str) -> None:
    """Stop if any of the flattened bins is `bad`, naming the first."""
    if bad.any():
        i, a = np.unravel_index(np.argmax(bad), survey.shape)
        z, richness = survey.z_edges[i : i + 2], survey.richness_edges[a : a + 2]
        raise InputError(
            f"{place}: {values[np.argmax(bad)]:g}, in the bin z {z[0]:g} to {z[1]:g}, richness "
            f"{richness[0]:g} to {richness[1]:g}, {cause} Correct it, or `exclude` the bin."
        )


def covariance_order(table: BinnedTable | None, choice: Any, size: int) -> Array:
    """For each of the flattened bins, its row in a covariance that goes with `table`."""
    if choice not in (None, "bins", "rows"):
        raise unknown("`covariance_order`", choice, ("bins", "rows"))
    if table is None or table.values.ndim > 2 or choice == "bins":
        if choice == "rows":
            raise InputError(
                "`covariance_order: rows` needs the binned table, without sky cells, whose rows "
                "the covariance follows. Give that file, or put the matrix in the order of the "
                "bins and remove the option."
            )
        return np.arange(size)
    if choice is None and (np.diff(table.order) < 0).any():
        raise InputError(
            f"{table.path}: its rows do not run through the richness bins of each redshift bin in "
            "turn, so the order of the covariance is ambiguous. Set `covariance_order: rows` if it "
            "follows this file's rows, or `covariance_order: bins` if richness varies fastest."
        )
    return np.argsort(table.order)
