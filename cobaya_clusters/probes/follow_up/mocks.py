"""Follow-up data for a mock catalogue, drawn halo by halo."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ...aliases import Array, Values
from ...data.catalog import Catalog
from ...errors import InputError
from ...survey.model import ClusterModel
from ...survey.sums import BinSums
from .hosts import Hosts
from .measurements import Campaign
from .observables import Observable, correlation_matrix
from .pieces import draw_deviate
from .quantiles import NoisySelection, richness_model
from .relations import checked_scatter

_Z_PER_E_FOLD = 0.2  # clusters this far apart in redshift differ as much as by e in richness
_NEIGHBOURS = 5
_BLOCK = 10_000


def draw_follow_up(
    model: ClusterModel,
    observables: Sequence[Observable],
    real: Catalog | None,
    rows: Mapping[str, Array],
    sums: BinSums,
    values: Values,
    rng: np.random.Generator,
) -> dict[Any, Array]:
    """The columns of `observables` for a mock's `rows`, NaN where nothing is measured.

    An observable with no `mock` setting is measured as in the `real` catalogue: each cluster takes
    the errors and other columns of a real one of about its richness and redshift.
    """
    z, richness, size = rows["z"], rows["richness"], len(rows["z"])
    is_halo = ~np.isnan(rows["true_mass"])
    # A false detection borrows a halo, of which only the selection's columns remain.
    lenders = np.flatnonzero(is_halo)
    host = np.where(is_halo, np.arange(size), rng.choice(lenders, size) if len(lenders) else 0)
    halos = {name: column[host] for name, column in rows.items()}
    ln_mass = np.log(np.nan_to_num(halos["true_mass"], nan=1e14))
    correlation = correlation_matrix(observables, values)
    scatters = rng.standard_normal((len(correlation), size))
    scatters[0], drawn = _deviates(model, halos, ln_mass, sums, values, rng)
    drawn |= {name: rows[name] for name in drawn if name in rows}
    shared = [*drawn]
    scatters = np.linalg.cholesky(correlation) @ scatters
    copied = {} if real is None or not len(real.z) else _like(real, richness, z, rng).columns

    for observable, scatter in zip(observables, scatters[1:], strict=True):
        measurement, relation = observable.measurement, observable.relation
        columns: dict[Any, Array] = dict(copied)
        columns |= {**rows, **{name: drawn[name] for name in shared}}
        if observable.mock is None and copied:
            chosen = measurement.kinds(copied) > 0
        else:
            campaign = observable.mock or Campaign()
            chosen = campaign.chosen(richness, z, rng)
            columns |= measurement.planned(campaign, size, rng)
        if missing := [name for name in observable.columns if name not in columns]:
            raise InputError(
                f"A mock of `follow_up: {observable.name}` needs a `catalog` from which to copy "
                f"the column {missing[0]!r}."
            )
        chosen &= is_halo | (not observable.confirmed)
        for name in drawn.keys() & columns.keys():  # observables may share a column of errors
            columns[name] = np.where(np.isnan(drawn[name]), columns[name], drawn[name])
        own = {name: columns[name][chosen] for name in observable.columns}
        if chosen.any():
            point = values, ln_mass[chosen], rows["true_z"][chosen], own
            ln_true = relation.mean(*point) + checked_scatter(relation, *point) * scatter[chosen]
            true = np.exp(ln_true) * is_halo[chosen]
            own |= measurement.draw(values, sums.halos, z[chosen], own, true, rng)
        for key, column in own.items():
            whole = np.array(drawn.get(key, rows.get(str(key), np.full(size, np.nan))), float)
            whole[chosen], drawn[key] = column, whole
    return drawn


def _like(real: Catalog, richness: Array, z: Array, rng: np.random.Generator) -> Catalog:
    def places(richness: Array, z: Array) -> Array:
        return np.column_stack([np.log(richness), z / _Z_PER_E_FOLD])

    count = min(_NEIGHBOURS, len(real.z))
    tree = KDTree(places(real.richness, real.z))
    near = tree.query(places(richness, z), range(1, count + 1))[1]
    return real.take(near[np.arange(len(z)), rng.integers(count, size=len(z))])


def _deviates(
    model: ClusterModel,
    rows: Mapping[str, Array],
    ln_mass: Array,
    sums: BinSums,
    values: Values,
    rng: np.random.Generator,
) -> tuple[Array, dict[Any, Array]]:
    """How far each halo's richness scattered, and any columns of the selection's own."""
    richness, z = rows["richness"], rows["true_z"]
    if isinstance(selection := richness_model(model), NoisySelection):
        deviate, columns = selection.draw_behind(values, richness, z, ln_mass, rows, rng)
        return deviate, dict(columns)
    deviate = np.zeros(len(z))
    if len(z):
        hosts = Hosts(replace(model, photoz=None), richness, z, {})
        table = hosts.table(sums, values)
        for block in np.array_split(np.arange(len(z)), len(z) // _BLOCK + 1):
            pieces = table.pieces(hosts.interpolation(block))
            deviate[block] = draw_deviate(pieces, ln_mass[block], rng)
    return deviate, {}
