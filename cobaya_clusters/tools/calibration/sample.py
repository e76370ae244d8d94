"""The matched halos and clusters that the fits use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...aliases import Array
from ...errors import InputError
from ...options import numbers
from .matching import UNMATCHED
from .simulation import Simulation


@dataclass(frozen=True)
class Sample:
    """Matching sees the whole tables; the fits count only the halos and clusters marked here."""

    simulation: Simulation
    match: Array  # each halo's cluster, or UNMATCHED
    halos: Array  # inside `z_range`
    clusters: Array  # inside `z_range`, and at least `min_richness`
    z_range: tuple[float, float]
    min_richness: int
    min_true_richness: int

    def of_match(self, values: Array) -> Array:
        """A property of the clusters, for each halo's match; zero if it has none."""
        return np.where(self.match == UNMATCHED, np.zeros((), values.dtype), values[self.match])

    def matched_by(self, halos: Array) -> Array:
        """Which clusters are the match of one of the marked halos."""
        marked = np.zeros(len(self.clusters), dtype=bool)
        marked[self.match[halos & (self.match != UNMATCHED)]] = True
        return marked

    @property
    def n_obs(self) -> Array:
        """The richness of each halo's match; zero if it has none that the survey would count."""
        richness = self.of_match(self.simulation.observed_richness)
        return richness * (richness >= self.min_richness)

    @property
    def detectable(self) -> Array:
        return self.simulation.true_richness >= self.min_true_richness


def _safe_z_range(simulation: Simulation, match: Array, min_richness: int) -> tuple[float, float]:
    """The redshifts that both tables cover, less three photo-z errors at each end.

    Nearer an end, a halo's cluster or a cluster's halo may lie outside its table, and would count
    as a miss or a false detection. Slices too thin for that, such as snapshots, are used whole.
    """
    paired = (match != UNMATCHED) & (simulation.richness[match] >= min_richness)
    halo_z, cluster_z = simulation.halo_z, simulation.cluster_z
    if paired.any():
        ratio = cluster_z[match[paired]] / halo_z[paired]
        below, middle, above = np.quantile(ratio, [0.16, 0.5, 0.84])
        margin = 1 + abs(middle - 1) + 1.5 * (above - below)
        low = max(halo_z.min(), cluster_z.min()) * margin
        high = min(halo_z.max(), cluster_z.max()) / margin
        if np.mean((low <= halo_z[paired]) & (halo_z[paired] <= high)) > 0.2 and low < high:
            return float(low), float(high)
    return float(min(halo_z.min(), cluster_z.min())), float(max(halo_z.max(), cluster_z.max()))


def select(
    simulation: Simulation, match: Array, z_range: Any, min_richness: int, min_true_richness: int
) -> Sample:
    if z_range is None:
        z_range = _safe_z_range(simulation, match, min_richness)
    ends = numbers("z_range", z_range)
    if ends.shape != (2,) or not 0 <= ends[0] <= ends[1]:
        raise InputError(f"`z_range` must be two redshifts, the lower first, not {z_range!r}.")
    low, high = ends.tolist()
    halos, clusters = ((low <= z) & (z <= high) for z in (simulation.halo_z, simulation.cluster_z))
    clusters &= simulation.observed_richness >= min_richness
    return Sample(simulation, match, halos, clusters, (low, high), min_richness, min_true_richness)


def largest_share(simulation: Simulation) -> Array:
    """For each cluster, the largest part of its members that comes from one halo."""
    most = sparse.csc_array(simulation.overlap.shared).max(axis=0).toarray().ravel()
    return most / np.where(most > 0, simulation.overlap.cluster_members, 1)
