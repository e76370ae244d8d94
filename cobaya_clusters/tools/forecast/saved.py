"""The fields of a `Forecast` as JSON, in this release's format or an earlier one."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...aliases import Array
from .posterior import Factor

_FORMAT = 2


def _as_json(value: Array | Factor) -> Any:
    if isinstance(value, Factor):  # JSON has no infinity
        return vars(value) | {
            "edges": [x if math.isfinite(x) else None for x in value.edges.tolist()]
        }
    return value.tolist()


def _factor(saved: Mapping[str, Any]) -> Factor:
    row, edges, density = (np.array(saved[key], float) for key in ("row", "edges", "density"))
    edges[[0, -1]] = np.where(np.isnan(edges[[0, -1]]), [-math.inf, math.inf], edges[[0, -1]])
    return Factor(row, edges, density)


def _centred(widths: Mapping[str, float], names: list[str]) -> dict[str, Any]:
    """Format 1 kept only the ranges' widths, and took them to be centred on the point."""
    rows = np.eye(len(names))
    return {
        name: [{"row": rows[names.index(name)], "edges": [-width / 2, width / 2], "density": [1]}]
        for name, width in widths.items()
    }


def encode(fields: Mapping[str, Any]) -> str:
    return json.dumps({"format": _FORMAT, **fields}, default=_as_json) + "\n"


def decode(text: str) -> dict[str, Any]:
    data = json.loads(text)
    if (version := data.pop("format")) == 1:
        data |= {"pulls": {}, "factors": _centred(data.pop("ranges"), data["names"])}
    elif version != _FORMAT:
        raise ValueError("it comes from a later release")
    data["factors"] = {name: tuple(map(_factor, owned)) for name, owned in data["factors"].items()}
    for key in ("names", "fixed"):
        data[key] = tuple(data[key])
    for key in ("terms", "gradients", "pulls"):
        data[key] = {name: np.array(each, float) for name, each in data[key].items()}
    for key in ("step_change", "noise"):
        data[key] = np.array(data[key], float)
    return data
