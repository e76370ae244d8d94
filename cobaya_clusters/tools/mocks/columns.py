"""Lay a mock catalogue out as the input that it came from will read it."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np

from ...aliases import Array


def as_read(columns: Mapping[str, Array], option: Any, further: Iterable[Any]) -> dict[str, Array]:
    """`columns` under the names, or at the positions, at which they are looked for.

    `option` is the input's `catalog`, and `further` the columns that its probes ask for.
    """
    settings = option if isinstance(option, Mapping) else {}
    asked = {name: settings.get(f"{name}_column") for name in ("z", "richness", "cell")}
    asked |= {str(column): column for column in further}
    placed, others = {}, []
    for name, column in columns.items():
        if isinstance(wanted := asked.get(name), int):
            placed[wanted] = (f"column_{name}" if name.isdigit() else name), column
        else:
            others.append((wanted or name, column))
    table = {}
    for position in count(1):
        if not (placed or others):
            break
        filler = f"unused_{position}", np.zeros(len(columns["z"]))
        name, column = placed.pop(position, None) or (others.pop(0) if others else filler)
        table[name] = column
    return table
