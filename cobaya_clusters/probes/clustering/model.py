"""The angular correlations of clusters and galaxies, averaged over annuli."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ...aliases import Array, Values
from ...errors import UnphysicalError
from ...survey.sums import BinSums
from ..selection_bias import SelectionBias, bin_centres
from .angles import Annuli
from .shells import Correlator, Shell, depth
from .tracers import Edges, Tracers

RADIANS_PER_ARCMIN = np.pi / 10800
_LAG_SCALE = 0.01  # some 20 Mpc; less than any photo-z error that matters


@dataclass(frozen=True, eq=False)
class Correlations:
    """w(theta) between the `inner` and `outer` angles, in arcminutes."""

    tracers: Tracers
    inner: Array
    outer: Array
    nonlinear: bool = True
    integral_constraint: bool = False

    @cached_property
    def annuli(self) -> Annuli:
        clusters = self.tracers.clusters
        thinnest = np.diff(depth(np.maximum(clusters.survey.z_edges, 1e-6))).min()
        return Annuli(
            self.inner * RADIANS_PER_ARCMIN,
            self.outer * RADIANS_PER_ARCMIN,
            self.tracers.distortions,
            min(_LAG_SCALE, thinnest / 4),
            clusters.survey if self.integral_constraint else None,
            clusters.accuracy,
        )

    @cached_property
    def _bins(self) -> range:
        return range(self.tracers.clusters.survey.shape[0])

    @cached_property
    def mean_angles(self) -> Array:
        """Over each annulus' area."""
        return 2 / 3 * (self.outer**3 - self.inner**3) / (self.outer**2 - self.inner**2)

    def selection(
        self, bias: SelectionBias | None, values: Values, angles: Array | None = None
    ) -> Array:
        """B at each bin's middle, (z bins, richness bins, angles); by default the annuli's."""
        angles = self.mean_angles if angles is None else angles
        factor = np.ones((*self.tracers.clusters.survey.shape, len(angles)))
        if bias is not None:
            clusters = bin_centres(self.tracers.clusters.survey)
            distance = values["cosmology"].transverse_distance(clusters.z) * values["h"]
            factor *= bias.factor(values, distance * (angles * RADIANS_PER_ARCMIN), clusters)
            if not factor.min() >= 0:
                raise UnphysicalError("The selection bias is negative.")
        return factor

    def of_clusters(self, sums: BinSums, values: Values) -> Array:
        """Within each redshift bin: (z bins, richness bins, richness bins, annuli)."""
        correlator = self._for_each_bin(self.tracers.edges(sums, values))
        weights = [
            self.tracers.of_clusters(sums, values, shell, range(i, i + 1))[0]
            for i, shell in enumerate(correlator.shells)
        ]
        return np.array(correlator.correlate(sums.halos.cosmology, weights, weights))

    def with_galaxies(self, sums: BinSums, values: Values) -> Array:
        """Of clusters with galaxies: (z bins, richness bins, samples, annuli)."""
        correlator, cosmology = (
            self._for_all(self.tracers.edges(sums, values)),
            sums.halos.cosmology,
        )
        clusters = self.tracers.of_clusters(sums, values, correlator.shells[0], self._bins)
        galaxies = self.tracers.of_galaxies(cosmology, values, correlator.shells[0])
        flat = clusters.reshape(-1, *clusters.shape[2:])
        (result,) = correlator.correlate(cosmology, [galaxies], [flat])
        return result.swapaxes(0, 1).reshape(*clusters.shape[:2], len(galaxies), -1)

    def of_galaxies(self, sums: BinSums, values: Values) -> Array:
        """Between samples of galaxies: (samples, samples, annuli)."""
        cosmology, correlator = sums.halos.cosmology, self._for_galaxies
        galaxies = [self.tracers.of_galaxies(cosmology, values, correlator.shells[0])]
        return correlator.correlate(cosmology, galaxies, galaxies)[0]

    def _correlator(self, *breaks: Array) -> Correlator:
        shells = tuple(Shell(tuple(each.tolist())) for each in breaks)
        return Correlator(shells, self.annuli, self.nonlinear)

    @lru_cache(maxsize=32)  # noqa: B019
    def _for_each_bin(self, edges: Edges) -> Correlator:
        return self._correlator(*(self.tracers.breaks(edges, range(i, i + 1)) for i in self._bins))

    @lru_cache(maxsize=16)  # noqa: B019
    def _for_all(self, edges: Edges) -> Correlator:
        return self._correlator(self.tracers.breaks(edges, self._bins, self.tracers.galaxies))

    @cached_property
    def _for_galaxies(self) -> Correlator:
        return self._correlator(self.tracers.breaks(Edges((), ()), range(0), self.tracers.galaxies))
