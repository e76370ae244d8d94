"""The halos behind an observed richness: their masses, and how far the richness scattered.

That scatter is the `deviate` u: the standard normal number with the same quantile as the richness,
among all real detections of halos of that mass and redshift. For a log-normal richness it is
(ln richness - mean) / sigma. Only `Selection.probability` is used, so any selection will do.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import ndtri

from ...aliases import Array, Values
from ...halos.abundance import Halos
from ...selection.base import Selection
from ...selection.cells import Edges
from ...selection.lognormal import LN_MASS_LIMITS, NormalLnRichness
from ...survey.grids import mass_lattice
from ...survey.model import ClusterModel, Observation

_HALF_BIN = 5e-4  # in ln richness: the chance of so narrow a bin stands for a density
_FINER = 2.2  # than the lattice of the counts, since it must resolve pieces of each peak
_FINEST_WIDTH, _NEGLIGIBLE = 0.04, 1e-11
_TABLE_STEPS = 800  # across all masses, where the mass function is interpolated linearly


@runtime_checkable
class NoisySelection(Protocol):
    """A selection whose richness is a noisy measurement of a hidden one.

    The follow-up observables correlate with the hidden richness, and not with the noise.
    """

    @property
    def columns(self) -> tuple[str, ...]:
        """The catalogue's columns that it reads, such as a patch of sky."""

    def halos_behind(
        self, values: Values, richness: Array, z: Array, columns: Mapping[str, Array]
    ) -> tuple[Array, Array, Array]:
        """ln M, the hidden deviate and the weight of a quadrature of P(richness | M, z) dlnM.

        The arguments are (points,). The results broadcast to (points, outer, inner), where `outer`
        runs finely over the hidden richness and `inner` over its scatter.
        """

    def draw_behind(
        self,
        values: Values,
        richness: Array,
        z: Array,
        ln_mass: Array,
        columns: Mapping[str, Array],
        rng: np.random.Generator,
    ) -> tuple[Array, Mapping[str, Array]]:
        """For mocks: the hidden deviate of halos with these richnesses, and its own `columns`."""


class Cloud(NamedTuple):
    """Weighted samples of the halos behind each of some points. All broadcast to `weight`."""

    weight: Array  #: (points, outer, inner), in proportion to halos per unit volume
    ln_mass: Array
    deviate: Array
    deviate_variance: Array | float  #: within one sample, for a richness that is a whole number


@lru_cache(maxsize=8)
def _abundance(halos: Halos, z: bytes, steps: int) -> tuple[Array, Array]:
    ln_mass = np.linspace(*LN_MASS_LIMITS, steps + 1)
    return ln_mass, halos.dndlnM(np.frombuffer(z), np.exp(ln_mass))


@lru_cache(maxsize=8)
def _ln_abundance(halos: Halos, z: bytes) -> Array:
    """With none beyond the lightest and heaviest halos, one step before and two steps after."""
    return np.log(np.pad(_abundance(halos, z, _TABLE_STEPS)[1], [(0, 0), (1, 2)]) + 1e-250)


def noisy_cloud(
    samples: tuple[Array, Array, Array], halos: Halos, z_nodes: Array, from_nodes: Array
) -> Cloud:
    """`halos_behind` times the mass function, which (points, nodes) `from_nodes` interpolates."""
    ln_mass, deviate, weight = samples
    shape = np.broadcast_shapes(*map(np.shape, samples))
    table = from_nodes @ _ln_abundance(halos, z_nodes.tobytes())
    low, high = LN_MASS_LIMITS
    position = (np.broadcast_to(ln_mass, shape) - low) * (_TABLE_STEPS / (high - low))
    np.clip(position, -1, _TABLE_STEPS + 1, out=position)
    position += (1 + table.shape[1] * np.arange(len(table)))[:, None, None]
    index = position.astype(int)
    position -= index
    lower = table.take(index)
    position *= table.ravel()[1:].take(index) - lower
    position += lower
    return Cloud(weight * np.exp(position, out=position), ln_mass, deviate, 0.0)


@lru_cache(maxsize=8)
def _bins(richness: Edges, whole: bool) -> tuple[Edges, Array, Array]:
    """Edges that cover every richness, a typical richness in each bin, and each node's bin."""
    nodes = np.array(richness)
    if whole:  # the ladder follows the purity, where the catalogue skips richnesses
        ladder = np.rint(np.geomspace(2, 1.2 * nodes[-1] + 2, 30))
        edges = np.unique([*ladder, *nodes, *(nodes + 1)])
        typical = np.append(np.sqrt(edges[:-1] * (edges[1:] - 1)), edges[-1])
        return (*edges.tolist(), math.inf), typical, np.searchsorted(edges, nodes)
    poorer = nodes[0] * np.array([1e-6, 0.2, 0.35, 0.5, 0.65, 0.8])  # where the purity may change
    edges = np.append(poorer, np.outer(nodes, np.exp([-_HALF_BIN, _HALF_BIN])))
    typical = np.concatenate([edges[1:2], np.sqrt(edges[1:-1] * edges[2:]), edges[-1:]])
    return (*edges.tolist(), math.inf), typical, len(poorer) + 2 * np.arange(len(nodes))


def richness_model(model: Observation) -> Selection:
    """What gives a halo its richness. Completeness and purity do not change its quantile."""
    return replace(model, completeness=None, purity=None).selection


def quantile_cloud(
    model: ClusterModel,
    selection: Selection,
    values: Values,
    halos: Halos,
    richness: Array,
    z: Array,
) -> Cloud:
    """The halos behind each pair of a rising `richness` and a `z`, on an even lattice in ln M.

    `selection` is the `richness_model`.
    """
    whole = model.clean.integer_richness
    reached = float(richness[0]), float(richness[-1]) + whole
    needed = model.selection.mass_range(values, reached, z)
    if not isinstance(selection, NormalLnRichness):  # a skewed peak is cut into narrower pieces
        needed = needed._replace(width=max(needed.width / 2, min(needed.width, _FINEST_WIDTH)))
    steps, masses = mass_lattice(needed, _FINER * model.accuracy)
    ln_mass, abundance = (each[..., masses] for each in _abundance(halos, z.tobytes(), steps))

    edges, typical, own = _bins(tuple(richness.tolist()), whole)
    chance = np.maximum(selection.probability(values, edges, z, ln_mass), 0)
    chance = chance * selection.purity(values, typical[:, None, None], z[:, None], ln_mass)
    weight = chance[own] * abundance
    matters = np.flatnonzero((weight >= _NEGLIGIBLE * weight.max(2, keepdims=True)).any((0, 1)))
    kept = slice(max(matters[0] - 2, 0), matters[-1] + 3)
    ln_mass, weight, chance = ln_mass[kept], weight[..., kept], chance[..., kept]
    # Each tail is summed from its own end, and so keeps its digits.
    poorer, richer = chance.cumsum(0)[own], chance[::-1].cumsum(0)[::-1][own]
    chance = chance[own]
    total = np.maximum(poorer + richer - chance, 1e-300)
    outer = np.clip(np.minimum(poorer, richer) / total, 1e-30, 1 - 1e-16)
    deviate, variance = _normal_slice(outer, chance / total, whole)
    deviate = np.where(poorer < richer, deviate, -deviate)

    shape = len(richness), len(z), len(ln_mass)
    weight, deviate, variance = (
        np.broadcast_to(each, shape).reshape(-1, len(ln_mass), 1)
        for each in (weight, deviate, variance)
    )
    return Cloud(weight, ln_mass[:, None], deviate, variance if whole else 0.0)


def _normal_slice(upper: Array, share: Array, wide: bool) -> tuple[Array, Array | float]:
    """The mean and variance of a standard normal between the quantiles upper - share and upper."""
    if not wide:
        return ndtri(np.maximum(upper - share / 2, 1e-31)), 0.0
    share = np.clip(share, 1e-6 * upper, upper)
    low, high = ndtri(np.maximum(upper - share, 1e-300)), ndtri(upper)
    at_low, at_high = (np.exp(-x * x / 2) / (math.sqrt(2 * math.pi) * share) for x in (low, high))
    mean = at_low - at_high
    return mean, np.clip(1 + low * at_low - high * at_high - mean * mean, 0, 1)
