"""Narrow richness cells inside the bins, across which purity or photo-z errors hardly change."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..aliases import Array

Edges = tuple[float, ...]

_CELL_WIDTH = 0.04  # in ln richness; a weight taken at the centre then errs by about 1e-4
_OPEN_BIN_REACH = 15  # an open bin has cells up to this multiple of its edge, then one open cell
_RICHEST = 1500  # galaxies, more than any cluster has


class RichnessCells(NamedTuple):
    edges: Edges
    centres: Array
    starts: Array  #: the first cell of each bin

    def merge(self, per_cell: Array, axis: int = 0) -> Array:
        """Add up the cells of each bin."""
        return np.add.reduceat(per_cell, self.starts, axis=axis)


@lru_cache(maxsize=32)
def richness_cells(edges: Edges, integer: bool) -> RichnessCells:
    lows: list[float] = []
    starts = []
    for low, high in pairwise(edges):
        top = _OPEN_BIN_REACH * low if math.isinf(high) else high
        if integer and math.isinf(high):  # cells are split again, and must not reach on and on
            top = min(top, max(_RICHEST, low))
        count = math.ceil(math.log(top / low) / _CELL_WIDTH - 1e-6)
        inner = np.geomspace(low, top, max(count, 1), endpoint=False)
        if integer:
            inner = np.unique(np.ceil(inner - 1e-9))
            inner = inner[(inner < high) | (inner == inner[0])]
        starts.append(len(lows))
        lows += inner.tolist()
    last = edges[-1]
    bounds = np.array([*lows, 1.5 * lows[-1] if math.isinf(last) else last])
    if integer:
        bounds = np.ceil(bounds)
        last = last if math.isinf(last) else bounds[-1]
    centres = np.sqrt(bounds[:-1] * np.maximum(bounds[1:] - integer, bounds[:-1]))
    return RichnessCells((*lows, float(last)), centres, np.array(starts))
