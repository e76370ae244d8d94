"""The likelihood of a catalogue, at a cost that does not depend on its length.

It is the likelihood of the counts in fine cells, times that of each cluster's place in its cell.
The logarithm of the density at a cluster is a cubic through nearby cells. That is linear in the
cells' values, so its sum over all clusters is one dot product with weights found at the start.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ..aliases import Array
from ..errors import InputError
from ..numerics.interpolation import cubic_stencil
from ..selection.cells import Edges

_CELL_WIDTH = 0.05  # in ln richness, and in ln(z + offset)
_Z_OFFSET = 0.1  # cells shrink towards z = 0, where the volume changes fastest
_MAX_WHOLE_CELLS = 2000


def fine_edges(
    z_edges: Edges, richness_edges: Edges, richest: float, whole: bool
) -> tuple[Edges, Edges]:
    """Cells across the survey's range. Beyond the `richest` cluster there is one empty cell."""

    def even_in_log(low: float, high: float, offset: float) -> Edges:
        count = max(math.ceil(math.log((high + offset) / (low + offset)) / _CELL_WIDTH), 4)
        inner = np.geomspace(low + offset, high + offset, count + 1)[1:-1] - offset
        return (low, *inner.tolist(), high)

    low, high = richness_edges[0], richness_edges[-1]
    top = min(high, 1.2 * max(richest, low))
    if not whole:
        richness = even_in_log(low, top, 0)
    elif top - low > _MAX_WHOLE_CELLS:
        raise InputError(
            f"`statistic: unbinned` takes whole richnesses over a range of {_MAX_WHOLE_CELLS} at "
            f"most, but the catalogue reaches {richest:g}. Lower the last of `richness_edges`."
        )
    else:
        richness = tuple(map(float, range(math.ceil(low), math.ceil(top) + 1)))
    beyond = (high,) if richness[-1] < high else ()
    return even_in_log(z_edges[0], z_edges[-1], _Z_OFFSET), richness + beyond


def _to_centres(ln_mean: Array) -> Array:
    """ln density at the centres of equal cells along the first axis, from its cell means."""
    slope = np.gradient(ln_mean, axis=0, edge_order=2)
    curvature = np.diff(ln_mean, 2, axis=0)
    curvature = np.concatenate([curvature[:1], curvature, curvature[-1:]])
    half = np.clip(np.abs(slope) / 2, 1e-8, 300)
    return ln_mean - np.log(np.sinh(half) / half) - curvature / 24


@dataclass(frozen=True, eq=False)
class Placement:
    """What a catalogue adds to the likelihood of its counts in `fine_edges`."""

    counts: Array  #: (z, richness), summed over sky cells
    weights: Array  #: of ln density at the cells' centres; without the empty last cell
    whole: bool
    constant: float

    @classmethod
    def of(
        cls, z: Array, richness: Array, edges: tuple[Edges, Edges], counts: Array, whole: bool
    ) -> "Placement":
        """`counts` are the catalogue's in `edges`, (sky cells, z, richness)."""

        def stencil(x: Array, bounds: Array) -> tuple[Array, Array, float]:
            step = bounds[1] - bounds[0]
            index, weights = cubic_stencil((np.log(x) - bounds[0]) / step - 0.5, len(bounds) - 1)
            return index, weights, -float(np.log(x * step).sum())

        rows, row_weights, constant = stencil(z + _Z_OFFSET, np.log(np.add(edges[0], _Z_OFFSET)))
        bounds = np.array(edges[1])
        if whole:
            columns = (richness - bounds[0]).astype(int)[:, None]
            column_weights, size = np.ones(columns.shape), counts.shape[-1]
        else:
            steps = np.diff(np.log(bounds))
            size = len(steps) - (not math.isclose(steps[-1], steps[0], rel_tol=1e-6))
            columns, column_weights, jacobian = stencil(richness, np.log(bounds[: size + 1]))
            constant += jacobian
        weights = np.zeros(counts.shape[1] * size)
        for row, row_weight in zip(rows.T, row_weights.T, strict=True):
            index, share = row[:, None] * size + columns, row_weight[:, None] * column_weights
            weights += np.bincount(index.ravel(), share.ravel(), len(weights))
        constant += float(gammaln(counts + 1).sum())  # clusters in a catalogue are distinguishable
        return cls(counts.sum(0), weights.reshape(-1, size), whole, constant)

    def logp(self, expected: Array) -> float:
        """For the (z, richness) counts expected in the cells."""
        ln_expected = np.log(expected)
        ln_density = _to_centres(ln_expected[:, : self.weights.shape[1]])
        if not self.whole:
            ln_density = _to_centres(ln_density.T).T
        inside = float(np.vdot(self.weights, ln_density))
        return inside - float(np.vdot(self.counts, ln_expected)) + self.constant
