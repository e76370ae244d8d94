"""The number of clusters in each bin, with each `statistic` and `covariance`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...aliases import Array, Values
from ...data.sacc_files import COUNTS
from ...errors import InputError
from ...options import unknown
from ...statistics.compound import draw_counts
from ...statistics.gaussian import Gaussian
from ...survey.model import ClusterModel
from ...survey.rozo_covariance import check_model, rozo_covariance
from ...survey.sample_variance import background_modes, mode_response
from ...survey.sums import BinSums
from ..base import Probe
from ..layout import Layout

STATISTICS = ("compound", "gaussian", "poisson", "unbinned")


@dataclass(eq=False, kw_only=True)
class Counts(Probe):
    """`covariance` is "model", "rozo07", or a matrix of the bins in use, as `added` is."""

    statistic: str = ""
    added: Array | None = None
    #: The sky cells, of which matrices and the methods that begin with `cell` describe one.
    cells: int = field(init=False, default=1)
    _used: Array | None = field(init=False, repr=False)  #: None if no bin is cut out
    _fixed: Gaussian | None = field(init=False, repr=False, default=None)

    @classmethod
    def of(
        cls,
        clusters: ClusterModel,
        layout: Layout | None = None,
        statistic: str | None = None,
        covariance: str | Array = "model",
        added: Array | None = None,
    ) -> "Counts":
        """The counts of these clusters; by default in all bins, with the model's own errors."""
        self = cls(covariance=covariance, added=added)
        self.name, self.clusters, self.cells = "counts", clusters, clusters.survey.sky_cells or 1
        self.layout = layout or Layout.of(*self.bins(clusters.survey))
        self._used = None if self.layout.used.all() else self.layout.index
        self.statistic = statistic or ("compound" if self.is_modelled else "gaussian")
        if self.statistic not in STATISTICS:
            raise unknown("`statistic`", statistic, STATISTICS)
        if self.statistic != "gaussian" and not self.is_modelled:
            raise InputError(
                f"`statistic: {statistic}` has its own errors and cannot use another covariance. "
                "Choose `statistic: gaussian`, or `covariance: model` with nothing added."
            )
        if self.statistic == "unbinned" and not (self.cells == 1 and self.layout.used.all()):
            raise InputError("`statistic: unbinned` has no `sky_cells` and no bins to cut.")
        if not isinstance(covariance, str):
            self._fixed = Gaussian(covariance)
        elif covariance == "rozo07":
            check_model(clusters)
        return self

    @property
    def is_modelled(self) -> bool:
        """Whether the covariance is just the shot noise and the sample variance."""
        return (
            isinstance(self.covariance, str) and self.covariance == "model" and self.added is None
        )

    @property
    def fixed(self) -> Gaussian | None:
        """The covariance, if it does not depend on the parameters."""
        return self._fixed

    @property
    def label(self) -> str:
        return "clusters in the bin"

    def find_sacc_type(self, available: Sequence[str]) -> str:
        return COUNTS

    def mean(self, sums: BinSums, values: Values) -> Array:
        return sums.counts

    def response(self, sums: BinSums, values: Values) -> Array:
        response = mode_response(sums, background_modes(sums))
        return np.zeros_like(response) if self.statistic == "poisson" else response

    def in_cells(self, counts: Array) -> Array:
        """Stored counts as (sky cells, bins in use)."""
        return counts.reshape(self.cells, -1).take(self.layout.index, axis=1)

    def cell_mean(self, sums: BinSums) -> Array:
        mean = sums.counts.ravel() if self._used is None else sums.counts.take(self._used)
        return mean if self.cells == 1 else mean / self.cells

    def cell_response(self, sums: BinSums, values: Values) -> Array:
        response = self.response(sums, values)
        response = response if self._used is None else response[self._used]
        return response if self.cells == 1 else response / self.cells

    def cell_errors(self, sums: BinSums, values: Values) -> Gaussian:
        """The covariance that the statistic implies for the bins in use."""
        if self._fixed is not None:
            return self._fixed
        if self.covariance == "rozo07":
            matrix = rozo_covariance(self.clusters, values, sums)
            matrix = matrix if self._used is None else matrix[np.ix_(self._used, self._used)]
            return Gaussian(matrix if self.added is None else matrix + self.added)
        mean = self.cell_mean(sums)
        noise = mean if self.added is None else np.diag(mean) + self.added
        return Gaussian(noise, response=self.cell_response(sums, values))

    def cell_covariance(self, sums: BinSums, values: Values) -> Array:
        """The same as one matrix over all bins. Those that are cut out get the model's errors."""
        if self._used is None:
            return self.cell_errors(sums, values).covariance
        matrix = Counts.of(self.clusters, statistic=self.statistic).cell_covariance(sums, values)
        if not self.is_modelled:
            used = self.layout.used.ravel()
            matrix[used[:, None] != used] = 0
            matrix[np.ix_(used, used)] = self.cell_errors(sums, values).covariance
        return matrix

    def draw(self, sums: BinSums, values: Values, rng: np.random.Generator) -> Array:
        """(cells, bins in use), distributed as the statistic itself assumes."""
        mean = self.cell_mean(sums)
        if self.statistic != "gaussian":
            return draw_counts(mean, self.cell_response(sums, values), self.cells, rng)
        errors = self.cell_errors(sums, values)
        return mean + np.array([errors.draw(rng) for _ in range(self.cells)])
