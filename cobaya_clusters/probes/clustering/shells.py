"""The correlation between any tracers that lie in a range of redshift.

A tracer's distribution is a cubic on each of a few panels, and so is given by its values at their
Gauss points. The integral over two lines of sight is then a quadratic form in those values, whose
matrix depends on the cosmology alone. Panels end at the bins' edges, so sharp bins are exact.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from ...aliases import Array
from ...cosmology.distances import SPEED_OF_LIGHT
from ...cosmology.linear import LinearCosmology
from ...cosmology.spectra import LN_K, LN_K_STEP
from ...numerics.interpolation import cubic_stencil, cubic_weights, gauss_nodes, polynomial_weights
from .angles import Annuli

_POINTS, _WEIGHTS = gauss_nodes(0, 1, 4)
_NODE_STEP = 0.065  # in depth; the baryon peak crosses an annulus in about three times this
_BEND = 0.32
_K = np.exp(LN_K)


def depth(z: Array | float) -> Array:
    """The radial coordinate: ln of the distance in a typical cosmology, but for a constant."""
    return np.log(z / (1 + _BEND * np.asarray(z)))


def redshift(depth: Array) -> Array:
    return 1 / (np.exp(-depth) - _BEND)


def redshift_per_depth(z: Array) -> Array:
    return z * (1 + _BEND * z)


@dataclass(frozen=True, eq=False)
class Shell:
    """Panels between `breaks`, which are depths."""

    breaks: tuple[float, ...]

    @cached_property
    def _edges(self) -> Array:
        return np.array(self.breaks)

    @cached_property
    def depths(self) -> Array:
        return (self._edges[:-1, None] + np.outer(np.diff(self._edges), _POINTS)).ravel()

    @cached_property
    def z(self) -> Array:
        """The redshifts at which a tracer is described."""
        return redshift(self.depths)

    @cached_property
    def dz(self) -> Array:
        """Their quadrature weights."""
        return self._widths * redshift_per_depth(self.z)

    @cached_property
    def _widths(self) -> Array:
        return np.outer(np.diff(self._edges), _WEIGHTS).ravel()

    def overlaps(self, lags: Array) -> sparse.coo_array:
        """The (far x near, lags) matrix from two tracers' shares to their density of pairs."""
        edges, size = self._edges, len(self.depths)
        shifted = edges + lags[:, None]
        cuts = np.sort(np.hstack([np.broadcast_to(edges, shifted.shape), shifted]))
        cuts = np.minimum(np.maximum(cuts, shifted[:, :1]), edges[-1])
        lag, piece = np.nonzero(np.diff(cuts) > 1e-12)
        lengths = np.diff(cuts)[lag, piece, None]
        points = cuts[lag, piece, None] + lengths * _POINTS
        (far, of_far), (near, of_near) = self.cubics(points), self.cubics(points - lags[lag, None])
        values = np.einsum("px,pxi,pxj->pij", lengths * _WEIGHTS, of_far, of_near)
        values /= self._widths[far][:, :, None] * self._widths[near][:, None]
        rows = far[:, :, None] * size + near[:, None]
        index = rows.ravel(), np.repeat(lag, rows[0].size)
        return sparse.coo_array((values.ravel(), index), (size**2, len(lags)))

    def cubics(self, points: Array) -> tuple[Array, Array]:
        """For rows of depths in one panel each: its Gauss points, and their weights at each."""
        panel = np.searchsorted(self._edges, points.mean(1)) - 1
        inside = (points - self._edges[panel, None]) / np.diff(self._edges)[panel, None]
        values = polynomial_weights(_POINTS, inside.ravel()).reshape(*points.shape, -1)
        return len(_POINTS) * panel[:, None] + np.arange(len(_POINTS)), values


@dataclass(frozen=True, eq=False)
class Correlator:
    """The correlations within each of some shells, which share the work on the spectrum."""

    shells: tuple[Shell, ...]
    annuli: Annuli
    nonlinear: bool

    def correlate(
        self, cosmology: LinearCosmology, first: Sequence[Array], second: Sequence[Array]
    ) -> list[Array]:
        """For each shell, the correlation of two sets of tracers, as (first, second, annuli).

        A shell's tracers are (tracers, shell.z, fields): the weights with which they sum the
        fields at those redshifts, if these had their amplitude of today.
        """
        forms = _quadratic_forms(self, cosmology)
        results = []
        for one, other, form in zip(first, second, forms, strict=True):
            partial = one.reshape(len(one), -1).dot(form).reshape(len(one), len(form), -1)
            results.append(other.reshape(len(other), -1) @ partial)
        return results

    @cached_property
    def _nodes(self) -> Array:
        """The depths at which the correlation is tabulated."""
        low = min(shell.breaks[0] for shell in self.shells)
        high = max(shell.breaks[-1] for shell in self.shells)
        steps = math.ceil((high - low) * self.annuli.accuracy / _NODE_STEP)
        return np.linspace(low + 1e-9, high - 1e-9, max(steps + 1, 4))

    @cached_property
    def _lags(self) -> Array:
        # Another cosmology stretches the lags; pairs at the far end of that range hardly matter.
        deepest = max(shell.breaks[-1] - shell.breaks[0] for shell in self.shells)
        return self.annuli.lags[: max(math.ceil(self.annuli.lag_position(deepest)) + 3, 4)]

    @cached_property
    def _pairs(self) -> list[sparse.csr_array]:
        """For each shell, the (far x near, nodes x lags) matrix that sums over its pairs."""
        matrices, nodes, count = [], self._nodes, len(self._lags)
        for shell in self.shells:
            overlaps = shell.overlaps(self._lags)
            overlaps.sum_duplicates()
            pair, lag = overlaps.coords
            middle = np.add.outer(shell.depths, shell.depths).ravel()[pair] / 2
            node, weights = cubic_stencil((middle - nodes[0]) / (nodes[1] - nodes[0]), len(nodes))
            index = np.repeat(pair, 4), (node * count + lag[:, None]).ravel()
            values = (overlaps.data[:, None] * weights).ravel()
            shape = overlaps.shape[0], len(nodes) * count
            matrices.append(sparse.csr_array((values, index), shape))
        return matrices

    def _tabulate(self, cosmology: LinearCosmology) -> Array:
        """The weights of the density of pairs in w, (nodes x lags, fields x fields x annuli)."""
        z, annuli, count = redshift(self._nodes), self.annuli, len(self._lags)
        hubble, _, distance = cosmology.background(z)
        power = (cosmology.nonlinear_power if self.nonlinear else cosmology.power)(_K, z)
        power = _at_scaled_k(power, annuli.ln_kd, np.log(distance))
        matrix = annuli.matrix[:count]
        table = matrix.reshape(-1, matrix.shape[-1]) @ power.T

        stretch = SPEED_OF_LIGHT / (hubble * distance) * redshift_per_depth(z)  # dt / ddepth
        position = np.minimum(annuli.lag_position(self._lags / stretch[:, None]), count - 1)
        to_depth = cubic_weights(position.ravel(), count).reshape(len(z), count, count)
        to_depth /= (stretch * distance**3 * cosmology.growth(z) ** 2)[:, None, None]
        table = to_depth.mT @ np.ascontiguousarray(table.T).reshape(len(z), count, -1)
        return table.reshape(len(z) * count, -1)


def _at_scaled_k(power: Array, ln_kd: Array, ln_distance: Array) -> Array:
    """Each row of `power`, (z, LN_K), at the wavenumbers k D / D of its own distance."""
    position = (ln_kd[0] - ln_distance - LN_K[0]) / LN_K_STEP
    before = max(2 - math.floor(position.min()), 0)
    padded = np.zeros((len(power), before + max(len(LN_K), int(position.max()) + len(ln_kd) + 4)))
    padded[:, before : before + len(LN_K)] = power
    index, weights = cubic_stencil(position + before, padded.shape[1])
    shifted = sliding_window_view(padded, len(ln_kd), axis=1)[np.arange(len(power))[:, None], index]
    return (weights[:, None] @ shifted)[:, 0]


@lru_cache(maxsize=8)
def _quadratic_forms(correlator: Correlator, cosmology: LinearCosmology) -> list[Array]:
    """For each shell, (z x field, z x field x annuli)."""
    table, fields = correlator._tabulate(cosmology), correlator.annuli.fields
    forms = []
    for shell, pairs in zip(correlator.shells, correlator._pairs, strict=True):
        size = len(shell.z)
        half = (pairs @ table).reshape(size, size, fields, fields, -1)  # with the far one first
        form = np.add(half.transpose(0, 2, 1, 3, 4), half.transpose(1, 3, 0, 2, 4), order="C")
        forms.append(form.reshape(size * fields, -1))
    return forms
