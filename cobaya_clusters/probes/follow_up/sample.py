"""ln P(measurements | richness, z) for each cluster of one catalogue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, ndtri

from ...aliases import Array, Values
from ...data.catalog import Catalog
from ...survey.model import ClusterModel
from ...survey.sums import BinSums
from .factors import Factor, LogNormalFactor
from .hosts import Hosts
from .integral import Normal, ln_average
from .observables import Observable, correlation_matrix
from .relations import Columns, joint_normal

_BLOCK = 512  # clusters, whose arrays stay in the processor's cache
_SPARE_BYTES = 30_000_000


class Expected(NamedTuple):
    """Each is (observables, clusters), and NaN where there is no measurement."""

    mean: Array  #: of ln O, for a real cluster
    sigma: Array  #: its standard deviation
    score: Array  #: the standard normal number with the quantile of the measurement, or the limit


@dataclass(eq=False)
class _Block:
    """Clusters that have the same kinds of measurement."""

    rows: Array  #: in the catalogue
    kinds: dict[int, int]  #: by the index of each observable that they have
    z: Array
    columns: Columns
    interpolation: csr_array
    _kept: dict[int, tuple[Any, Factor | LogNormalFactor]] = field(default_factory=dict)

    def factor(
        self, index: int, observable: Observable, sums: BinSums, values: Values, accuracy: float
    ) -> Factor | LogNormalFactor:
        """A profile's is dear, and most steps of a chain do not change it."""
        part = observable.measurement
        key = sums.halos, [values[name] for name in (*part.parameters, *part.cosmological)]
        if index not in self._kept or self._kept[index][0] != key:
            point = values, sums.halos, self.z, self.columns, accuracy
            self._kept[index] = key, part.factor(self.kinds[index], *point)
        return self._kept[index][1]


class Sample:
    """A catalogue's followed-up clusters, sorted once into blocks."""

    def __init__(
        self, model: ClusterModel, observables: Sequence[Observable], catalog: Catalog
    ) -> None:
        self._observables, self._size, self._accuracy = observables, len(catalog.z), model.accuracy
        # Once glibc has freed so large a block, it keeps smaller ones instead of returning them to
        # the system after every use, which would double the time of a step.
        np.empty(_SPARE_BYTES, np.uint8)
        kinds = np.array([each.measurement.kinds(catalog.columns) for each in observables])
        rows = np.flatnonzero(kinds.any(0))
        followed = catalog.take(rows)
        z, richness = followed.z.astype(float), followed.richness.astype(float)
        blur = min(each.measurement.blur(followed.columns) for each in observables)
        self._hosts = Hosts(model, richness, z, followed.columns, blur)
        self._blocks: list[_Block] = []
        codes = np.ravel_multi_index(kinds[:, rows], kinds.max(1, initial=0) + 1)
        for code in np.unique(codes):
            alike = np.flatnonzero(codes == code)
            present = {k: int(kind) for k, kind in enumerate(kinds[:, rows[alike[0]]]) if kind}
            for each in np.array_split(alike, -(-len(alike) // _BLOCK)):
                columns = {name: column[each] for name, column in followed.columns.items()}
                matrix = self._hosts.interpolation(each)
                self._blocks.append(_Block(rows[each], present, z[each], columns, matrix))

    def each(self, sums: BinSums, values: Values) -> Array:
        """ln P for each row of the catalogue; 0 where nothing is measured."""
        result = np.zeros(self._size)
        for block, normal, ln_weight, ln_false in self._priors(sums, values):
            factors = [
                block.factor(k, self._observables[k], sums, values, self._accuracy)
                for k in block.kinds
            ]
            ln_chance = ln_average(normal, factors, ln_weight, self._accuracy)
            if ln_false is not None:
                ln_empty = sum(factor.ln_at_zero() for factor in factors)
                ln_chance = np.logaddexp(ln_chance, ln_false + ln_empty) - np.logaddexp(0, ln_false)
            result[block.rows] = ln_chance
        return result

    def expected(self, sums: BinSums, values: Values) -> Expected:
        """What each cluster's richness and redshift alone say of each observable that it has."""
        result = Expected(*np.full((3, len(self._observables), self._size), np.nan))
        for block, normal, ln_weight, ln_false in self._priors(sums, values):
            weight = np.exp(ln_weight)
            for place, k in enumerate(block.kinds):
                mean, sigma = normal.marginal(place)
                result.mean[k, block.rows] = centre = (weight * mean).sum(0)
                variance = (weight * ((mean - centre) ** 2 + sigma**2)).sum(0)
                result.sigma[k, block.rows] = np.sqrt(variance)
                measurement = self._observables[k].measurement
                if (chance := measurement.below(block.columns, mean, sigma)) is None:
                    continue
                chance = (weight * chance).sum(0)
                if ln_false is not None:
                    empty = measurement.below(block.columns, mean[:1] - 1e3, sigma[:1])
                    assert empty is not None
                    chance += expit(ln_false) * (empty[0] - chance)
                result.score[k, block.rows] = ndtri(np.clip(chance, 1e-15, 1 - 1e-15))
        return result

    def _priors(
        self, sums: BinSums, values: Values
    ) -> Iterator[tuple[_Block, Normal, Array, Array | None]]:
        """Each block's mixture in ln O, and ln of its false detections for each real one."""
        correlation = correlation_matrix(self._observables, values)
        if not self._blocks:
            return
        table = self._hosts.table(sums, values, with_false=not self._observables[0].confirmed)
        for block in self._blocks:
            pieces, present = table.pieces(block.interpolation), [0, *(k + 1 for k in block.kinds)]
            relations = [self._observables[k].relation for k in block.kinds]
            among = correlation[present][:, present]
            normal = joint_normal(relations, among, pieces, block.z, values, block.columns)
            false = table.ln_false_per_real
            yield (
                block,
                normal,
                pieces.ln_weight,
                None if false is None else block.interpolation @ false,
            )
