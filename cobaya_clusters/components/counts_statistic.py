"""The likelihood of the counts under each `statistic` and `covariance`."""

from dataclasses import replace

import numpy as np

from ..aliases import Array, Values
from ..errors import InputError
from ..options import unknown
from ..statistics.compound import PoissonCounts, draw_counts
from ..statistics.gaussian import Gaussian, low_rank_logp
from ..statistics.unbinned import Placement, fine_edges
from ..survey.model import ClusterModel
from ..survey.rozo_covariance import check_model, rozo_covariance
from ..survey.sample_variance import background_modes, mode_response
from ..survey.sums import BinSums
from .counts_data import CountsData

STATISTICS = ("compound", "gaussian", "poisson", "unbinned")
_FEWEST_FOR_GAUSSIAN = 10


class CountsStatistic:
    """With sky cells, means and covariances are those of one cell."""

    def __init__(self, model: ClusterModel, data: CountsData, name: str | None) -> None:
        self._kind = data.covariance if isinstance(data.covariance, str) else "fixed"
        self._low_rank = self._kind == "model" and data.added_covariance is None
        self.name = ("compound" if self._low_rank else "gaussian") if name is None else name
        if self.name not in STATISTICS:
            raise unknown("`statistic`", self.name, STATISTICS)
        if self.name != "gaussian" and not self._low_rank:
            raise InputError(
                f"`statistic: {self.name}` has its own errors and cannot use another covariance. "
                "Choose `statistic: gaussian`, or `covariance: model` with nothing added."
            )
        if self._kind == "rozo07":
            check_model(model)
        self.data = data
        #: What `logp` needs the sums of: the survey's own bins, or fine cells when unbinned.
        self.model = model
        self._cells = model.survey.sky_cells or 1
        #: Selects the bins that are not cut out from a flat array.
        self.used: Array | slice = slice(None) if data.used is None else np.flatnonzero(data.used)
        self._placement: Placement | None = None
        self._fixed = None
        if not isinstance(data.covariance, str):
            self._fixed = Gaussian(data.covariance[self.used][:, self.used])
        counts = self._make_fine() if self.name == "unbinned" else data.counts
        if counts is not None:
            z_bins, richness_bins = self.model.survey.shape
            z_bin = np.repeat(np.arange(z_bins), richness_bins)[self.used]
            self._observed = PoissonCounts(counts.reshape(self._cells, -1)[:, self.used], z_bin)

    def _make_fine(self) -> Array | None:
        """Move to fine cells, and return the catalogue's counts in them."""
        survey, catalog = self.model.survey, self.data.catalog
        if survey.sky_cells or self.data.used is not None:
            raise InputError("`statistic: unbinned` has no `sky_cells` and no bins to cut.")
        if catalog is None:
            if self.data.counts is not None:
                raise InputError("`statistic: unbinned` needs a `catalog`, not `counts`.")
            return None
        whole = self.model.clean.integer_richness
        if whole and (catalog.richness % 1).any():
            raise InputError(
                "This `selection` gives whole richnesses, but the `catalog` holds "
                f"{catalog.richness[np.argmax(catalog.richness % 1 > 0)]:g}. Bin it instead."
            )
        richest = catalog.richness.max(initial=0)
        edges = fine_edges(survey.z_edges, survey.richness_edges, richest, whole)
        fine = replace(survey, z_edges=edges[0], richness_edges=edges[1])
        self.model = replace(self.model, survey=fine)
        counts = catalog.bin(*edges).counts
        self._placement = Placement.of(catalog.z, catalog.richness, edges, counts[None], whole)
        return counts

    def sparse_bins_warning(self) -> str | None:
        if self.name != "gaussian" or self.data.counts is None:
            return None
        observed = self._observed.observed
        if not (sparse := int((observed < _FEWEST_FOR_GAUSSIAN).sum())):
            return None
        return (
            f"{sparse} of {observed.size} bins hold fewer than {_FEWEST_FOR_GAUSSIAN} clusters, "
            "too sparse for `statistic: gaussian`. Merge them, or use `statistic: compound` with "
            "`covariance: model`."
        )

    def mean_and_response(self, sums: BinSums) -> tuple[Array, Array]:
        """Of all bins, in one sky cell."""
        mean, response = sums.counts.ravel(), mode_response(sums, background_modes(sums))
        if self.name == "poisson":
            response = np.zeros_like(response)
        return (
            (mean, response) if self._cells == 1 else (mean / self._cells, response / self._cells)
        )

    def covariance(self, sums: BinSums, values: Values) -> Array:
        """The covariance that the statistic implies, over all bins of `sums`."""
        if not isinstance(self.data.covariance, str):
            return self.data.covariance
        if self._kind == "rozo07":
            matrix = rozo_covariance(self.model, values, sums)
        else:
            mean, response = self.mean_and_response(sums)
            matrix = np.diag(mean) + response @ response.T
        return matrix if self.data.added_covariance is None else matrix + self.data.added_covariance

    def _errors(self, sums: BinSums, values: Values) -> Gaussian:
        return self._fixed or Gaussian(self.covariance(sums, values)[self.used][:, self.used])

    def logp(self, sums: BinSums, values: Values) -> float:
        observed = self._observed
        if self.name == "poisson" or not self._low_rank:
            mean = sums.counts.ravel()[self.used] / self._cells
            if self.name == "poisson":
                return observed.poisson_logp(mean)
            return self._errors(sums, values).logp(observed.observed - mean)
        mean, response = self.mean_and_response(sums)
        if self.data.used is not None:
            mean, response = mean[self.used], response[self.used]
        if self.name == "gaussian":
            return low_rank_logp(observed.observed, mean, response)
        logp = observed.compound_logp(mean, response)
        return logp if self._placement is None else logp + self._placement.logp(sums.counts)

    def draw(self, sums: BinSums, values: Values, rng: np.random.Generator) -> Array:
        """(cells, used bins) counts, distributed as the statistic itself assumes."""
        mean, response = (array[self.used] for array in self.mean_and_response(sums))
        if self.name != "gaussian":
            return draw_counts(mean, response, self._cells, rng)
        errors = self._errors(sums, values)
        return mean + np.array([errors.draw(rng) for _ in range(self._cells)])
