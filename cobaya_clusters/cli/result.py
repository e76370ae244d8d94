"""What a subcommand returns, and the pieces that subcommands share."""

import argparse
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from ..chains import BURN_IN


@dataclass(frozen=True)
class Report:
    """The same result as text and as data; `failed` gives exit status 1."""

    text: str
    data: Mapping[str, Any]
    failed: bool = False

    def plain_data(self) -> Any:
        """`data` as strict JSON holds it: arrays become lists, and infinity or NaN null."""
        return _plain(self.data)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, with numbers to five digits."""
    cells = [list(header)]
    cells += [[f"{x:.5g}" if isinstance(x, float) else str(x) for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)


def assignment(text: str) -> tuple[str, float]:
    """Parse NAME=VALUE."""
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=NUMBER") from None


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=assignment,
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="use this value in place of the parameter's fixed or reference value",
    )


def add_point_arguments(parser: argparse.ArgumentParser) -> None:
    """The options that choose a point and a likelihood in a Cobaya input."""
    add_set_argument(parser)
    parser.add_argument("--likelihood", metavar="NAME", help="which cluster likelihood, if several")


def binned_table(z_edges: Any, richness_edges: Any, columns: Mapping[str, Any]) -> str:
    """A row for each bin of these (z bins, richness bins) arrays."""
    bins = product(pairwise(z_edges), pairwise(richness_edges))
    cells = zip(*(np.ravel(column).tolist() for column in columns.values()), strict=True)
    rows = [
        ("{:g}-{:g}".format(*z), "{:g}-{:g}".format(*richness), *row)
        for (z, richness), row in zip(bins, cells, strict=True)
    ]
    return table(["z", "richness", *columns], rows)


def add_burn_in_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--burn-in", type=float, default=BURN_IN, help=f"the share of a chain to drop ({BURN_IN})"
    )
