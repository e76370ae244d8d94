"""A simple cluster finder: counts in cylinders around bright galaxies, with percolation.

It sees only positions, photometric redshifts and luminosities, and knows nothing of the selection
models. Its blends, misses and false detections are its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ...aliases import Array
from ...options import number


class Detections(NamedTuple):
    """Each cluster's central galaxy, richness and redshift, and each galaxy's cluster or -1."""

    centre: Array
    richness: Array
    z: Array
    cluster_of: Array


@dataclass(frozen=True)
class CylinderFinder:
    radius: float = 1.0  # physical Mpc; the aperture of a cluster with 20 galaxies inside it
    half_depth: float = 0.025  # of the cylinder, in z / (1 + z)
    min_luminosity: float = 1.5  # of a centre, in L*
    min_richness: int = 5

    def __post_init__(self) -> None:
        for name in ("radius", "half_depth", "min_richness"):
            number(f"finder: {name}", getattr(self, name), above=0)

    def find(
        self,
        direction: Array,
        z: Array,
        luminosity: Array,
        angular_distance: Callable[[Array], Array],
    ) -> Detections:
        """Find clusters among galaxies at the unit vectors `direction`, of shape (galaxies, 3).

        Centres take turns, by their count in a fixed cylinder. Each takes the galaxies that are
        still free in an aperture that grows as the cube root of that count, as R200 would.
        """
        tree = cKDTree(direction, balanced_tree=False)
        centres = np.flatnonzero((luminosity >= self.min_luminosity) & (z > 0.02))
        angle = self.radius / angular_distance(z[centres])
        depth = self.half_depth * (1 + z[centres])

        counts, mean_z = np.empty((2, len(centres)))
        for part in np.array_split(np.arange(len(centres)), 1 + len(centres) // 20_000):
            lists = tree.query_ball_point(direction[centres[part]], angle[part])
            owner = np.repeat(np.arange(len(part)), list(map(len, lists)))
            near_z = z[np.fromiter(chain.from_iterable(lists), dtype=int)]
            # The centre's own redshift is noisy, so the cylinder moves once to its galaxies' mean.
            middle = z[centres[part]]
            for _ in range(2):
                inside = np.abs(near_z - middle[owner]) < depth[part][owner]
                counts[part] = np.bincount(owner, inside, len(part))
                middle = np.bincount(owner, inside * near_z, len(part)) / counts[part]
            mean_z[part] = middle

        cluster_of = np.full(len(z), -1)
        found: list[tuple[int, int, float]] = []
        turns = np.lexsort((-luminosity[centres], -counts))
        for index in turns[counts[turns] >= self.min_richness]:
            centre = centres[index]
            if cluster_of[centre] >= 0:
                continue
            aperture = angle[index] * np.cbrt(counts[index] / 20)
            near = np.array(tree.query_ball_point(direction[centre], aperture))
            members = near[
                (cluster_of[near] < 0) & (np.abs(z[near] - mean_z[index]) < depth[index])
            ]
            if len(members) >= self.min_richness:
                cluster_of[members] = len(found)
                found.append((centre, len(members), z[members].mean()))
        chosen, richness, redshift = np.reshape(found, (-1, 3)).T
        return Detections(chosen.astype(int), richness.astype(int), redshift, cluster_of)
