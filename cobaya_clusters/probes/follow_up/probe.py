"""The option `follow_up`: observables of single clusters, given their richnesses and redshifts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from ...aliases import Array, Values
from ...data.catalog import Catalog
from ...halos.definitions import MassDefinition
from ...parts import Part, cosmological_of, parameters_of
from ...survey.model import Observation
from ...survey.model_options import model_parts
from ...survey.sums import BinSums
from ..base import CatalogProbe, merged_needs
from .factors import LN_ROOT_2PI
from .mocks import draw_follow_up
from .observables import Observable, correlation_labels, read_observables
from .quantiles import NoisySelection, richness_model
from .sample import Sample

_log = logging.getLogger("follow_up")


@dataclass(eq=False, kw_only=True)
class FollowUp(CatalogProbe):
    """Any number of observables, with log-normal scatters that correlate with the richness."""

    observables: tuple[Observable, ...]
    selection_columns: tuple[str, ...] = ()
    _real: Catalog | None = field(init=False, default=None, repr=False)
    _last: tuple[Catalog, Sample] | None = field(init=False, default=None, repr=False)

    @classmethod
    def from_option(cls, name: str, settings: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
        selection = richness_model(Observation(**model_parts(options)))
        shared = selection.columns if isinstance(selection, NoisySelection) else ()
        observables = read_observables(settings)
        return {name: cls(observables=observables, selection_columns=shared)} if observables else {}

    @property
    def _parts(self) -> list[Part]:
        return [part for each in self.observables for part in (each.relation, each.measurement)]

    @property
    def parameters(self) -> Mapping[str, str]:
        return parameters_of(self._parts) | correlation_labels(self.observables)

    @property
    def cosmological(self) -> tuple[str, ...]:
        return cosmological_of(self._parts)

    @property
    def needs(self) -> Mapping[str, Any]:
        return merged_needs(each.measurement.needs for each in self.observables)

    @property
    def columns(self) -> Sequence[str | int]:
        own = (column for each in self.observables for column in each.columns)
        return *self.selection_columns, *own

    def check_definition(self, modelled: MassDefinition) -> None:
        for each in self.observables:
            each.measurement.check_definition(modelled)

    def prepare(self, catalog: Catalog | None, statistic: str) -> None:
        self._real = catalog
        if catalog is None:
            return
        for each in self.observables:
            measurement = each.measurement
            measurement.check(catalog, each.confirmed)
            measured = measurement.kinds(catalog.columns) > 0
            for column in (*each.relation.columns, *self.selection_columns):
                bad = measured & ~np.isfinite(catalog.columns[column])
                measurement.refuse(catalog, bad, column, "Every measured cluster needs it.")
            count = int(measured.sum())
            message = f"{each.name}: {count} of the {len(measured)} clusters in use are measured."
            _log.log(logging.INFO if count else logging.WARNING, message)

    def sample(self, catalog: Catalog) -> Sample:
        """The catalogue, made ready for many steps."""
        if self._last is None or self._last[0] is not catalog:
            self._last = catalog, Sample(self.clusters, self.observables, catalog)
        return self._last[1]

    def each(self, catalog: Catalog, sums: BinSums, values: Values) -> Array:
        """ln P(measurements | richness, z) of each cluster; 0 where nothing is measured."""
        return self.sample(catalog).each(sums, values)

    def logp(self, catalog: Catalog, sums: BinSums, values: Values) -> float:
        return float(self.each(catalog, sums, values).sum())

    def chi2(self, catalog: Catalog, sums: BinSums, values: Values) -> dict[str, tuple[float, int]]:
        """For each observable that is one number, the sum of squared normal scores and their count.

        An upper limit counts with the mean square of the scores below its own.
        """
        found = {}
        scores = self.sample(catalog).expected(sums, values).score
        for each, score in zip(self.observables, scores, strict=True):
            if (known := ~np.isnan(score)).any():
                x = np.nan_to_num(score)
                censored = 1 - x * np.exp(-x * x / 2 - LN_ROOT_2PI - log_ndtr(x))
                squares = np.where(each.measurement.limited(catalog.columns), censored, x * x)
                found[each.name] = float(squares[known].sum()), int(known.sum())
        return found

    def draw(
        self, rows: Mapping[str, Array], sums: BinSums, values: Values, rng: np.random.Generator
    ) -> Mapping[str, Array]:
        return draw_follow_up(self.clusters, self.observables, self._real, rows, sums, values, rng)
