"""Where clusters and galaxies lie along the line of sight, and what their density traces there.

A tracer's projected density is the mean, over its members, of b delta + f mu^2 delta + C kappa:
the linear bias, redshift-space distortions and magnification.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...aliases import Array, Values
from ...cosmology.distances import SPEED_OF_LIGHT
from ...cosmology.linear import LinearCosmology
from ...survey.grids import TINY, RedshiftGrid, mode_growth
from ...survey.model import ClusterModel
from ...survey.sums import BinSums
from .galaxies import GalaxySample
from .shells import Shell, depth, redshift

_WIDEST_PANEL = 0.3  # in depth
_WIDEST_IF_KINKED = 0.04  # in z
_NEAREST = 3.5  # how far a shell may reach in front of its far side, in depth
_PHOTOZ_STEPS = (1.2, 4.0)  # standard deviations from an edge at which panels end
_LEAST_SCATTER = 2e-5  # in z
_RUNGS_PER_OCTAVE = 3


class Edges(NamedTuple):
    """Where the redshift bins end in true redshift, rounded so that nearby parameters share it."""

    centres: tuple[float, ...]
    #: For each, the distances from it at which panels end.
    steps: tuple[tuple[float, ...], ...]


class _Background(NamedTuple):
    """At a shell's redshifts."""

    volume: Array  #: of the survey
    growth: Array
    per_mode: Array  #: turns the counts' response to a background mode into bias times growth
    velocity: Array  #: the growth rate times the growth
    convergence: Array | None  #: of each source from today's density at each lens, (source, lens)


@dataclass(frozen=True, eq=False)
class Tracers:
    clusters: ClusterModel
    distortions: bool
    magnification: Array  #: C of the clusters in each redshift bin
    galaxies: Sequence[GalaxySample] = ()

    @cached_property
    def _z_edges(self) -> Array:
        return np.array(self.clusters.survey.z_edges)

    @cached_property
    def magnified(self) -> bool:
        return bool(self.magnification.any()) or any(each.magnification for each in self.galaxies)

    def edges(self, sums: BinSums, values: Values) -> Edges:
        photoz, z_edges = self.clusters.photoz, self.clusters.survey.z_edges
        if photoz is None:
            return Edges(z_edges, ((0.0,),) * len(z_edges))
        richness = np.ones(1) if sums.cells is None else sums.cells.centres
        centres, widths = photoz.transitions(values, self._z_edges, richness)
        doublings = 0
        if sums.cells is not None:
            factor = np.log2(photoz.richness_factor(values, richness))
            doublings = math.ceil(np.ptp(factor) - 0.1)
        rungs = np.ceil(_RUNGS_PER_OCTAVE * np.log2(np.maximum(widths, _LEAST_SCATTER)))
        widths = np.exp2(rungs / _RUNGS_PER_OCTAVE)
        centres = self._z_edges + np.rint((centres - self._z_edges) * 2 / widths) * widths / 2
        wider = [_PHOTOZ_STEPS[-1] * 2 ** (i + 1) for i in range(doublings)]
        steps = np.outer(widths, [*_PHOTOZ_STEPS, *wider])
        return Edges(tuple(centres.tolist()), tuple(map(tuple, steps.tolist())))

    def breaks(self, edges: Edges, bins: range, galaxies: Sequence[GalaxySample] = ()) -> Array:
        """The depths at which to divide a shell that holds these redshift bins and galaxies."""
        accuracy = self.clusters.accuracy
        parts = [self._around_bins(edges, bins)] if bins else []
        parts += [each.table[0][[0, -1]] for each in galaxies]
        front = redshift(depth(min(z[-1] for z in parts)) - _NEAREST)
        breaks = depth(np.unique(np.maximum(np.concatenate(parts), front)))
        breaks = breaks[np.diff(breaks, prepend=-np.inf) > 1e-6]
        breaks = divided(breaks, _WIDEST_PANEL / accuracy)
        if self.clusters.photoz is not None and accuracy > 1:
            breaks = divided(breaks, np.diff(breaks) / accuracy)
        for sample in galaxies:
            breaks = sample.refined(breaks)
        if self.magnification[bins].any() or any(each.magnification for each in galaxies):
            # The lensing kernel is smooth, and falls as the square of the distance.
            foreground = breaks[0] - np.array([2.0, 1.0, 0.3])
            breaks = np.r_[foreground[foreground > depth(front)], breaks]
        return breaks

    def _around_bins(self, edges: Edges, bins: range) -> Array:
        """Rising redshifts between which the distribution of clusters in these bins is smooth."""
        survey, sides = (
            self.clusters.survey,
            [*zip(*edges, strict=True)][bins.start : bins.stop + 1],
        )
        z = [centre + x for centre, steps in sides for step in steps for x in (-step, step)]
        breaks = np.unique(np.clip(z, 1e-4 * self._z_edges[bins.stop], self.clusters.z_max))
        knots = [*self.clusters.selection.redshift_knots, *survey.sharp_knots]
        if not knots and survey.coverage is None:
            return breaks
        return divided(np.union1d(breaks, np.clip(knots, *breaks[[0, -1]])), _WIDEST_IF_KINKED)

    def of_clusters(self, sums: BinSums, values: Values, shell: Shell, bins: range) -> Array:
        """The clusters' weights on the fields, (bins, richness bins, shell.z, fields)."""
        background = self._background(sums.halos.cosmology, shell)
        # Clusters per Mpc^3, and the same times their bias.
        density = np.exp(np.log(sums.density + TINY) @ _from_grid(sums.grid, shell))
        edges, photoz = self._z_edges[bins.start : bins.stop + 1], self.clusters.photoz
        if photoz is None:
            windows = (edges[:-1, None] <= shell.z) & (shell.z < edges[1:, None])
        else:
            richness = np.ones(1) if sums.cells is None else sums.cells.centres
            windows = photoz.windows(values, edges, shell.z, richness)
        number = density[:, :, None] * (windows * background.volume)
        if sums.cells is not None:
            number = sums.cells.merge(number, axis=1)
        shares, biased = (number / (number[0].sum(-1, keepdims=True) + TINY)).swapaxes(1, 2)
        lensed = self.magnification[bins.start : bins.stop, None, None]
        return self._weights(background, shares, biased * background.per_mode, lensed)

    def of_galaxies(self, cosmology: LinearCosmology, values: Values, shell: Shell) -> Array:
        """The galaxies' weights on the fields, (samples, shell.z, fields)."""
        background, shares = self._background(cosmology, shell), self._galaxy_shares(shell)
        bias = np.array([[values[f"galaxy_bias_{i + 1}"]] for i in range(len(shares))])
        lensed = np.array([[each.magnification] for each in self.galaxies])
        return self._weights(background, shares, shares * bias * background.growth, lensed)

    def _weights(self, at: _Background, shares: Array, biased: Array, lensed: Array) -> Array:
        weights = np.empty((*shares.shape, 1 + self.distortions))
        weights[..., 0] = biased
        if at.convergence is not None:
            weights[..., 0] += lensed * (shares @ at.convergence)
        if self.distortions:
            weights[..., 1] = shares * at.velocity
        return weights

    # The caches are keyed by the identity of immutable objects, which they keep alive.
    @lru_cache(maxsize=16)  # noqa: B019
    def _galaxy_shares(self, shell: Shell) -> Array:
        shares = np.array([each.shares(shell) for each in self.galaxies])
        return shares / shares.sum(1, keepdims=True)

    @lru_cache(maxsize=128)  # noqa: B019
    def _background(self, cosmology: LinearCosmology, shell: Shell) -> _Background:
        z, survey, step = shell.z, self.clusters.survey, 1e-5
        growth = cosmology.growth(z)
        volume = shell.dz * survey.covered_fraction(z) * cosmology.volume_element(z)
        velocity = (growth - cosmology.growth(z + step)) * (1 + z) / step
        per_mode = growth / mode_growth(cosmology, survey, z)
        lensing = convergence(cosmology, shell, z) if self.magnified else None
        return _Background(volume, growth, per_mode, velocity, lensing)


def convergence(cosmology: LinearCosmology, shell: Shell, z_source: Array) -> Array:
    """The convergence of each source per unit of today's density at each of `shell.z`."""
    z = shell.z
    length = shell.dz * SPEED_OF_LIGHT / cosmology.hubble(z)
    surface_density = cosmology.rho_cb * 1e-12 * (1 + z) ** 2 * length  # Msun/pc^2
    inverse_critical = cosmology.distances.inverse_critical(z, z_source)
    return inverse_critical.T * (surface_density * cosmology.growth(z))


def divided(breaks: Array, widest: Array | float) -> Array:
    counts = np.ceil(np.diff(breaks) / widest - 1e-9).astype(int).clip(min=1)
    panels = zip(pairwise(breaks), counts, strict=True)
    return np.concatenate(
        [*(np.linspace(*ends, n, endpoint=False) for ends, n in panels), breaks[-1:]]
    )


@lru_cache(maxsize=128)
def _from_grid(grid: RedshiftGrid, shell: Shell) -> Array:
    """The matrix that interpolates linearly from `grid.z` to `shell.z`."""
    position = np.interp(shell.z, grid.z, np.arange(len(grid.z)))
    return np.maximum(1 - np.abs(np.arange(len(grid.z))[:, None] - position), 0)
