"""Which halo hosts each cluster, given the cluster's richness and redshift.

The answer is smooth in both, so each step tabulates it at a few nodes and interpolates to the
clusters with a sparse matrix that is made once.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from ...aliases import Array, Values
from ...selection.base import Selection
from ...survey.model import ClusterModel
from ...survey.sums import BinSums
from .integral import log_sum
from .pieces import Pieces, cut, over_redshift
from .quantiles import NoisySelection, noisy_cloud, quantile_cloud, richness_model

_RICHNESS_STEP, _NOISY_STEP = 0.15, 0.09  # in ln richness
_Z_STEP, _KINKED_Z_STEP = 0.11, 0.012  # in ln(1 + z)
_BLUR, _COARSEST = 0.35, 1.4
_PHOTOZ_X, _PHOTOZ_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class _Axis(NamedTuple):
    """Nodes, between which a polynomial through the nearest `order` of them interpolates."""

    nodes: Array
    order: int

    @classmethod
    def spanning(cls, low: float, high: float, step: float, knots: Any = ()) -> "_Axis":
        nodes = np.linspace(low, high, max(math.ceil((high - low) / step), 3) + 1)
        if not len(knots):
            return cls(nodes, 4)
        return cls(np.unique(np.round([*nodes, *np.clip(knots, low, high)], 12)), 2)

    def stencil(self, x: Array) -> tuple[Array, Array]:
        """Indices and weights, each (..., order)."""
        first = np.searchsorted(self.nodes, x, "right") - max(self.order // 2, 1)
        index = np.clip(first, 0, len(self.nodes) - self.order)[..., None] + np.arange(self.order)
        near, weights = self.nodes[index], np.ones(index.shape)
        for shift in range(1, self.order):  # Lagrange's product
            other = np.roll(near, shift, -1)
            weights *= (x[..., None] - other) / (near - other)
        return index, weights

    def matrix(self, x: Array) -> Array:
        """(..., nodes)"""
        matrix = np.zeros((*x.shape, len(self.nodes)))
        np.put_along_axis(matrix, *self.stencil(x), axis=-1)
        return matrix


class _Points(NamedTuple):
    """The nodes, at true redshifts."""

    richness: Array
    z: Array
    columns: dict[str, Array]  #: those that the selection reads
    from_nodes: Array  #: the matrix from the redshift axis' nodes to `z`


class HostTable(NamedTuple):
    """One step's values at the nodes."""

    rows: Array  #: (nodes, quantities, pieces): packed `Pieces`
    ln_false_per_real: Array | None  #: (nodes,)

    def pieces(self, interpolation: csr_array) -> Pieces:
        rows = interpolation @ self.rows.reshape(len(self.rows), -1)
        packed = np.ascontiguousarray(rows.T).reshape(*self.rows.shape[1:], -1)
        return Pieces.unpacked(packed).normalised()


@dataclass(frozen=True, eq=False)
class Hosts:
    """The nodes for these clusters, whose `columns` hold any that the selection reads."""

    model: ClusterModel
    richness: Array
    z: Array
    columns: Mapping[Any, Array]
    blur: float = 0.0  #: the relative error of the sharper measurements

    @cached_property
    def _selection(self) -> Selection:
        return richness_model(self.model)

    @cached_property
    def _noisy(self) -> bool:
        return isinstance(self._selection, NoisySelection)

    @cached_property
    def _fineness(self) -> float:
        """Noisy measurements cannot see the finer features, so fewer pieces serve them as well."""
        return self.model.accuracy / min(math.hypot(1, self.blur / _BLUR), _COARSEST)

    @cached_property
    def _patches(self) -> tuple[dict[str, Array], Array]:
        """The distinct rows of the selection's columns, and which of them each cluster has."""
        names = self._selection.columns if isinstance(self._selection, NoisySelection) else ()
        if not names:
            return {}, np.zeros(len(self.z), dtype=int)
        rows, which = np.unique([self.columns[n] for n in names], axis=1, return_inverse=True)
        return dict(zip(names, rows, strict=True)), which

    @cached_property
    def _richness_axis(self) -> _Axis:
        if self.model.clean.integer_richness:
            return _Axis(np.unique(self._ln_richness), 1)
        low, high = self._ln_richness.min(), self._ln_richness.max()
        step = _NOISY_STEP / self._fineness**2 if self._noisy else _RICHNESS_STEP / self._fineness
        return _Axis.spanning(low, max(high, low + step / 2), step)

    @cached_property
    def _ln_richness(self) -> Array:
        whole = self.model.clean.integer_richness
        return np.log(np.floor(self.richness) if whole else self.richness)

    @cached_property
    def _richness_nodes(self) -> Array:
        nodes = np.exp(self._richness_axis.nodes)
        return np.rint(nodes) if self.model.clean.integer_richness else nodes

    def _redshifts(self, low: float, high: float) -> _Axis:
        knots = np.log1p(self.model.selection.redshift_knots)
        step = (_KINKED_Z_STEP if len(knots) else _Z_STEP) / self._fineness
        return _Axis.spanning(math.log1p(low), math.log1p(high), step, knots)

    @cached_property
    def _z_axis(self) -> _Axis:
        """The survey's range where the clusters span too little, since no halos lie beyond it."""
        low, high = float(self.z.min()), float(self.z.max())
        if high - low < 0.1:
            low, high = self.model.survey.z_edges[0], self.model.survey.z_edges[-1]
        return self._redshifts(low, high)

    @cached_property
    def _shape(self) -> tuple[int, int, int]:
        patches = int(self._patches[1].max()) + 1
        return patches, len(self._richness_axis.nodes), len(self._z_axis.nodes)

    @cached_property
    def _direct(self) -> bool:
        """Whether the clusters are their own nodes, being fewer than a table's."""
        return self._noisy and self.model.photoz is None and len(self.z) <= math.prod(self._shape)

    def interpolation(self, clusters: Array) -> csr_array:
        """The matrix from the nodes to the clusters with these indices."""
        if self._direct:
            index, weights, size = clusters[:, None], np.ones((len(clusters), 1)), len(self.z)
        else:
            rows, by_row = self._richness_axis.stencil(self._ln_richness[clusters])
            columns, by_column = self._z_axis.stencil(np.log1p(self.z[clusters]))
            patch = self._patches[1][clusters, None, None]
            index = np.ravel_multi_index((patch, rows[:, :, None], columns[:, None]), self._shape)
            weights, size = by_row[:, :, None] * by_column[:, None], math.prod(self._shape)
        starts = np.arange(0, index.size + 1, index[0].size, dtype=np.int32)
        return csr_array(
            (weights.ravel(), index.ravel().astype(np.int32), starts), (len(clusters), size)
        )

    def table(self, sums: BinSums, values: Values, with_false: bool = False) -> HostTable:
        """`with_false` asks for the false detections too."""
        model, selection, true_z = self.model, self._selection, self._z_axis
        if model.photoz is not None:
            true_z = self._redshifts(*sums.z[[0, -1]])
        richness, z, columns, from_nodes = (
            self._points(true_z) if model.photoz else self._fixed_points
        )
        z_nodes = np.expm1(true_z.nodes)
        if self._noisy:
            samples = cast(NoisySelection, selection).halos_behind(values, richness, z, columns)
            cloud = noisy_cloud(samples, sums.halos, z_nodes, from_nodes)
        else:
            cloud = quantile_cloud(
                model, selection, values, sums.halos, self._richness_nodes, z_nodes
            )
        point = values, richness[:, None, None], z[:, None, None], cloud.ln_mass
        if model.completeness is not None:
            cloud = cloud._replace(weight=cloud.weight * model.completeness(*point))
        rows = cut(cloud, not self._noisy, self._fineness)
        ln_false = None
        if with_false:
            false = cloud.weight * (1 / model.selection.purity(*point) - 1)
            ln_false = np.log(np.maximum(false.sum((1, 2)) / cloud.weight.sum((1, 2)), 1e-30))
        if model.photoz is not None:
            rows, ln_false = self._observed(rows, ln_false, true_z, sums, values)
        rows[0] -= log_sum(rows[0])
        return HostTable(np.ascontiguousarray(rows.transpose(2, 0, 1)), ln_false)

    def _points(self, true_z: _Axis) -> _Points:
        patches, which = self._patches
        patch, richness, z = which, self.richness, self.z
        if not self._direct:
            axes = np.arange(self._shape[0]), self._richness_nodes, np.expm1(true_z.nodes)
            patch, richness, z = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
        columns = {name: column[patch] for name, column in patches.items()}
        return _Points(richness, z, columns, true_z.matrix(np.log1p(z)))

    @cached_property
    def _fixed_points(self) -> _Points:
        return self._points(self._z_axis)

    def _observed(
        self, rows: Array, ln_false: Array | None, true_z: _Axis, sums: BinSums, values: Values
    ) -> tuple[Array, Array | None]:
        """From nodes in true redshift to nodes in photometric redshift."""
        photoz, observed = self.model.photoz, np.expm1(self._z_axis.nodes)[:, None]
        assert photoz is not None
        slope, intercept = photoz.line(values)
        richness = self._richness_nodes[:, None, None]
        factor = photoz.richness_factor(values, richness) * np.ones_like(richness)
        low, high = max(sums.z[0], 1e-4), sums.z[-1]
        centre = np.clip((observed - intercept) / slope, low, high)
        z = centre + photoz.scatter(values, centre) * factor / slope * _PHOTOZ_X
        z, outside = np.clip(z, low, high), (z < low) | (z > high)  # (richness, observed, samples)
        scatter = photoz.scatter(values, z) * factor
        chi2 = ((observed - intercept - slope * z) / scatter) ** 2 - _PHOTOZ_X**2
        volume = sums.halos.cosmology.volume_element(z.ravel()).reshape(z.shape)
        volume = volume * np.maximum(self.model.survey.solid_angle(z), 1e-30)
        ln_weight = np.log(_PHOTOZ_WEIGHTS * volume / scatter) - chi2 / 2 - 100 * outside

        matrix = true_z.matrix(np.log1p(z)).reshape(len(z), -1, len(true_z.nodes))

        def at_samples(table: Array) -> Array:
            lead = table.shape[:-1]
            by_richness = table.reshape(-1, len(z), len(true_z.nodes)).swapaxes(0, 1)
            return (by_richness @ matrix.mT).swapaxes(0, 1).reshape(*lead, -1, *z.shape)

        sampled = at_samples(rows)
        merged = over_redshift(sampled, z, ln_weight)
        if ln_false is not None:
            real = log_sum(sampled[0]) + ln_weight
            false = real + at_samples(ln_false)
            ln_false = (log_sum(false.T) - log_sum(real.T)).T.ravel()
        return merged.reshape(*merged.shape[:2], -1), ln_false
