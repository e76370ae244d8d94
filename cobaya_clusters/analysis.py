"""A cluster analysis without Cobaya: options in; predictions, likelihoods and draws out."""

import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .aliases import Array, Values
from .data.catalog import Catalog
from .data.paths import with_example_paths
from .errors import InputError
from .halos.abundance import Halos
from .options import number, unknown
from .parts import cosmological_of, parameters_of
from .probes.base import CatalogProbe, Measurement, Probe, merged_needs
from .probes.counts.observed import ObservedCounts
from .probes.counts.probe import Counts
from .probes.counts.reading import read_survey
from .probes.covariances import read_errors
from .probes.data import Data
from .probes.modelled import errors_at, given_errors
from .probes.options import PROBE_OPTIONS, make_probes
from .probes.reading import read_probe
from .statistics.moments import Errors, Moments
from .survey.model import ClusterModel, Observation
from .survey.model_options import MODEL_OPTIONS, model_parts
from .survey.sums import BinSums

MAX_ACCURACY = 10
#: The options and their defaults; components/cluster_counts.yaml explains each.
OPTIONS: Mapping[str, Any] = {
    **dict.fromkeys(("area_deg2", "mask", "z_edges", "richness_edges", "sky_cells")),
    **dict.fromkeys(("counts", "catalog", "sacc", "exclude", "statistic", "selection_bias")),
    **dict.fromkeys((*MODEL_OPTIONS, *PROBE_OPTIONS, "probes")),
    **{"covariance": "model", "added_covariance": None, "covariance_order": None, "accuracy": 1},
}
# Lighter halos are counted too, but hardly ever reach a cluster catalogue.
_LIGHTEST_EXACT_MASS = 1e12
_FEWEST_FOR_GAUSSIAN = 10


def parameter_labels(options: Mapping[str, Any]) -> dict[str, str]:
    """The LaTeX label of each parameter that these options bring. It reads no data."""
    options = {**OPTIONS, **options}
    return parameters_of([Observation(**model_parts(options)), *make_probes(options).values()])


class Analysis:
    """The model and the data that the options of `ClusterCounts` describe.

    Nothing here keeps a point in parameter space. `halos` is what `HaloMassFunction` provides for
    `request`, and `values` holds `parameters` by name.
    """

    def __init__(
        self,
        options: Mapping[str, Any],
        packages_path: str | None = None,
        log: logging.Logger | None = None,
    ) -> None:
        for name in options.keys() - OPTIONS.keys():
            raise unknown("option", name, OPTIONS)
        options, log = with_example_paths({**OPTIONS, **options}), log or logging.getLogger("data")
        parts, made = model_parts(options), make_probes(options)
        #: The binned probes other than the counts, and those of single clusters, by name.
        self.probes = {name: each for name, each in made.items() if isinstance(each, Probe)}
        self.catalog_probes = {n: x for n, x in made.items() if isinstance(x, CatalogProbe)}
        columns = [column for each in self.catalog_probes.values() for column in each.columns]
        found = read_survey(options, list(dict.fromkeys(columns)), log)
        accuracy = number("accuracy", options["accuracy"], above=0.999, at_most=MAX_ACCURACY)
        parts["clean"] = parts["clean"].with_packages(packages_path)
        self.clusters = ClusterModel(found.survey, accuracy, **parts)
        self.survey = found.survey
        self.parameters = parameters_of([self.clusters, *made.values()])
        self.cosmological = cosmological_of([self.clusters, *made.values()])

        for each in made.values():
            each.clusters = self.clusters
        measured = {
            n: read_probe(x, options["exclude"], found.sacc) for n, x in self.probes.items()
        }
        ends = np.cumsum([0, *(len(each.layout.index) for each in self.probes.values())])
        #: The place of each of `probes` in the vector of their points.
        self.rows = dict(zip(self.probes, map(np.arange, ends, ends[1:]), strict=False))
        #: How the data of each binned probe were given.
        self.measured = everything = {"counts": found.measured, **measured}
        self.given = given = read_errors(options, self.probes, everything, self.rows, found.sacc)
        for name, probe in self.probes.items():
            probe.has_errors = name in given.fixed
        if given.cross is not None and found.survey.sky_cells:
            raise InputError(
                "With `sky_cells`, `covariance` is one cell's, and has no cross terms."
            )
        statistic, layout = options["statistic"], found.measured.layout
        self.counts = Counts.of(self.clusters, layout, statistic, given.counts, given.added)
        #: The flat places of each binned probe's points in use.
        self.used = {name: probe.layout.index for name, probe in self.binned.items()}
        #: The covariance of `probes`, if the input gives all of it.
        self.errors = None
        if self.probes and given.fixed == set(self.probes):
            self.errors = given_errors(given, self.rows)

        self._observed: tuple[Data, ObservedCounts, Catalog | None] | None = None
        #: What the options name, or None without counts. Probes that have no data are missing.
        self.data = None
        if found.counts is not None:
            values = {name: x.values for name, x in measured.items() if x.values is not None}
            self.data = Data(found.counts, values, self.errors, found.catalog)
            self._check_sparse_bins(self._observe(self.data)[1].counts, log)
        for each in self.catalog_probes.values():
            each.prepare(
                self.fitted_catalog(self.data) if self.data else None, self.counts.statistic
            )

    def _check_sparse_bins(self, counts: Array, log: logging.Logger) -> None:
        if self.counts.statistic == "gaussian" and (few := (counts < _FEWEST_FOR_GAUSSIAN).sum()):
            log.warning(
                f"{few} of {counts.size} bins hold fewer than {_FEWEST_FOR_GAUSSIAN} clusters, too "
                "sparse for `statistic: gaussian`. Merge them, or use `statistic: compound` with "
                "`covariance: model`."
            )

    @property
    def measurements(self) -> dict[str, Measurement]:
        """Every probe by name, the counts first."""
        return {"counts": self.counts, **self.probes, **self.catalog_probes}

    @property
    def binned(self) -> dict[str, Probe]:
        """Every binned probe by name, the counts first."""
        return {"counts": self.counts, **self.probes}

    @property
    def request(self) -> dict[str, Any]:
        """What to ask of `HaloMassFunction`, under `halo_mass_function`."""
        lightest = _LIGHTEST_EXACT_MASS / self.clusters.accuracy**3
        request: dict[str, Any] = {"z": [self.clusters.z_max], "min_mass": lightest}
        request["cosmological"] = list(self.cosmological)
        return merged_needs([request, *(each.needs for each in self.measurements.values())])

    def predict(self, halos: Halos, values: Values, *, bounded: bool = True) -> "Expectation":
        """What the model expects. Forecasts continue fractions past 0 and 1, not `bounded`."""
        cosmology = halos.cosmology
        values = {**values, **cosmology.parameters, "h": cosmology.h, "cosmology": cosmology}
        if bounded:
            self.clusters.check_bounds(values)
        return Expectation(self, halos, values)

    def logp(self, data: Data, halos: Halos, values: Values) -> float:
        """The normalised ln L. Values for which there is no model raise `UnphysicalError`."""
        return self.score(data, self.predict(halos, values))

    def score(self, data: Data, expected: "Expectation") -> float:
        """The same, for a prediction that has been made."""
        _, observed, catalog = self._observe(data)
        values = expected.values
        if observed.probe is self.counts:
            logp = observed.logp(expected.sums, values)
        else:
            logp = observed.logp(observed.probe.clusters.sums(expected.halos, values), values)
        if self.probes:
            if data.errors is None or len(data.probes) < len(self.probes):
                name = next(name for name in self.probes if name not in data.probes)
                raise InputError(f"`{name}` needs its data and their covariance.")
            errors, means = data.errors, expected.means
            residual = errors.vector(data.probes) - errors.vector(means)
            if errors.link is not None:
                residual -= errors.explained(self.counts.in_cells(data.counts)[0] - means["counts"])
            logp += errors.given_counts.logp(residual)
        for name, probe in self.catalog_probes.items():
            if catalog is None:
                raise InputError(f"`{name}` measures single clusters, so it needs a `catalog`.")
            logp += probe.logp(catalog, expected.sums, values)
        return logp

    def in_use(self, catalog: Catalog) -> Catalog:
        """Those of a catalogue's clusters, all inside the bins, that `exclude` leaves."""
        if (used := self.counts.layout.used).all():
            return catalog
        i = np.searchsorted(self.survey.z_edges[1:-1], catalog.z, "right")
        a = np.searchsorted(self.survey.richness_edges[1:-1], catalog.richness, "right")
        return catalog.take(used[i, a])

    def _observe(self, data: Data) -> tuple[Data, ObservedCounts, Catalog | None]:
        """What depends on the data alone, kept for the last set; the catalogue is after cuts."""
        if self._observed is None or self._observed[0] is not data:
            catalog = data.catalog and self.in_use(data.catalog)
            self._observed = data, ObservedCounts(self.counts, data.counts, data.catalog), catalog
        return self._observed

    def fitted_catalog(self, data: Data) -> Catalog | None:
        """The clusters in the bins that are not cut out."""
        return self._observe(data)[2]

    def points(self, data: Data) -> dict[str, Array]:
        """The points in use of each binned probe, with the counts as (sky cells, bins)."""
        return {"counts": self.counts.in_cells(data.counts), **data.probes}

    def vector(self, data: Data) -> Array:
        """The data that `Expectation.vector` predicts."""
        counts = self.counts.in_cells(data.counts).sum(0)
        return np.concatenate([counts, *(data.probes[name] for name in self.probes)], dtype=float)

    def draw(
        self, expected: "Expectation", rng: np.random.Generator, errors: Errors | None = None
    ) -> Data:
        """Binned data, distributed just as the likelihood assumes; `mock` draws halos instead."""
        counts = self.counts.draw(expected.sums, expected.values, rng)
        moments = expected.moments(errors)
        grids = np.array([self.counts.layout.on_grid(cell) for cell in counts])
        others = moments.draw_others(counts.sum(0), rng)
        return Data(grids.reshape(self.survey.data_shape), others, moments.errors)


class Expectation:
    """An analysis' prediction at one point. Each part is computed when it is first read."""

    def __init__(self, analysis: Analysis, halos: Halos, values: Values) -> None:
        self.analysis, self.halos, self.values = analysis, halos, values
        # cached_property would take a lock, and each costs 1% of a step.
        self._sums: BinSums | None = None
        self._grids: dict[str, Array] = {}

    @property
    def sums(self) -> BinSums:
        if self._sums is None:
            self._sums = self.analysis.clusters.sums(self.halos, self.values)
        return self._sums

    @property
    def grids(self) -> dict[str, Array]:
        """The mean of each binned probe in the shape of its layout, cut points included."""
        if not self._grids:
            grids = {"counts": self.sums.counts}
            for name, probe in self.analysis.probes.items():
                grids[name] = grid = probe.mean(self.sums, self.values)
                if (shape := getattr(grid, "shape", None)) != probe.layout.shape:
                    raise InputError(
                        f"The mean of `{name}` must have shape {probe.layout.shape}, not {shape}."
                    )
            self._grids = grids
        return self._grids

    @property
    def means(self) -> dict[str, Array]:
        """The points in use of each binned probe, flat. The counts are the whole survey's."""
        grids = self.grids
        return {name: grids[name].take(index) for name, index in self.analysis.used.items()}

    @property
    def vector(self) -> Array:
        """All `means` in turn."""
        return np.concatenate(list(self.means.values()))

    @cached_property
    def known_errors(self) -> tuple[Errors | None, list[str]]:
        """`errors`, with a stand-in for those of the probes that it lists, which have none."""
        analysis = self.analysis
        if analysis.errors is not None or not analysis.probes:
            return analysis.errors, []
        point = analysis.rows, self.sums, self.values
        return errors_at(analysis.given, analysis.counts, analysis.probes, *point)

    @property
    def errors(self) -> Errors | None:
        """The covariance of the other probes: as given, and otherwise their models' here."""
        errors, lacking = self.known_errors
        for name in lacking:
            remedy = self.analysis.probes[name].errors_remedy
            raise InputError(f"To forecast or draw `{name}`, give it {remedy}.")
        return errors

    def moments(self, errors: Errors | None = None) -> Moments:
        """The joint mean and covariance, with these fixed `errors` or else `self.errors`."""
        counts = self.analysis.counts
        own = counts.cell_errors(self.sums, self.values)
        return Moments(self.means, own, counts.cells, errors or self.errors)

    def noiseless(self) -> Data:
        """Binned data that lie exactly on this prediction."""
        shape, others = self.analysis.survey.data_shape, dict(self.means)
        del others["counts"]
        counts = np.broadcast_to(self.sums.counts / self.analysis.counts.cells, shape)
        return Data(counts.copy(), others, self.errors)
