"""The likelihood of one set of counts, with what depends on the data alone worked out once."""

from dataclasses import replace

import numpy as np

from ...aliases import Array, Values
from ...data.catalog import Catalog
from ...errors import InputError
from ...statistics.compound import PoissonCounts
from ...statistics.unbinned import Placement, fine_edges
from ...survey.sums import BinSums
from .probe import Counts


def in_fine_cells(counts: Counts, richest: float) -> Counts:
    """The counts in the narrow cells of `statistic: unbinned`, up to this richness."""
    model, survey = counts.clusters, counts.clusters.survey
    whole = model.clean.integer_richness
    z, richness = fine_edges(survey.z_edges, survey.richness_edges, richest, whole)
    return Counts.of(replace(model, survey=replace(survey, z_edges=z, richness_edges=richness)))


class ObservedCounts:
    """`probe` is the counts whose sums `logp` takes: in the survey's bins, or in fine cells."""

    def __init__(self, probe: Counts, counts: Array, catalog: Catalog | None) -> None:
        self.probe, self._placement = probe, None
        if probe.statistic == "unbinned":
            if catalog is None:
                raise InputError("`statistic: unbinned` needs a `catalog`, not `counts`.")
            whole = probe.clusters.clean.integer_richness
            if whole and (catalog.richness % 1).any():
                raise InputError(
                    "This `selection` gives whole richnesses, but the `catalog` holds "
                    f"{catalog.richness[np.argmax(catalog.richness % 1 > 0)]:g}. Bin it instead."
                )
            self.probe = probe = in_fine_cells(probe, catalog.richness.max(initial=0))
            edges = probe.clusters.survey.z_edges, probe.clusters.survey.richness_edges
            counts = catalog.bin(*edges).counts
            self._placement = Placement.of(catalog.z, catalog.richness, edges, counts[None], whole)
        self.counts = probe.in_cells(counts)
        self._poisson = PoissonCounts(self.counts, np.nonzero(probe.layout.used)[0])

    def logp(self, sums: BinSums, values: Values) -> float:
        probe, mean = self.probe, self.probe.cell_mean(sums)
        if probe.statistic == "gaussian":
            return probe.cell_errors(sums, values).logp(self.counts - mean)
        if probe.statistic == "poisson":
            return self._poisson.poisson_logp(mean)
        logp = self._poisson.compound_logp(mean, probe.cell_response(sums, values))
        return logp if self._placement is None else logp + self._placement.logp(sums.counts)
