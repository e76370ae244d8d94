"""A simulation's halos, a finder's clusters, and the galaxies that they share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...aliases import Array
from ...errors import InputError

_BATCH_ROWS = 400_000


class Members(NamedTuple):
    """One row for each galaxy in each halo or cluster; `weight` is a membership probability."""

    owner: Array
    galaxy: Array
    weight: Array | None = None


class Overlap(NamedTuple):
    """Sparse (halo, cluster) matrices, and the size of each halo and cluster."""

    shared: sparse.csr_array  # galaxies in both
    holds_central: sparse.csr_array | None  # positive where the cluster has the halo's central
    halo_members: Array
    cluster_members: Array


@dataclass(frozen=True)
class Simulation:
    """Halos and clusters, each in order of ID, so that nothing depends on the tables' row order."""

    halo_id: Array
    mass: Array  # Msun
    halo_z: Array
    true_richness: Array  # N_t, whole numbers
    cluster_id: Array
    richness: Array  # N_obs, as the finder gave it
    cluster_z: Array
    overlap: Overlap

    @property
    def observed_richness(self) -> Array:
        """N_obs rounded down, which keeps each cluster in its bin between whole-number edges."""
        return np.floor(self.richness).astype(np.int64)


def id_order(ids: Array, what: str) -> Array:
    """The rows in order of ID: numerical for integers, alphabetical for text."""
    order = np.argsort(ids, kind="stable")
    repeated = np.flatnonzero(ids[order][1:] == ids[order][:-1])
    if repeated.size:
        first, second = order[repeated[0] : repeated[0] + 2]
        raise InputError(
            f"The {what} table has the duplicate ID {ids[first]}, in data rows {first + 1} and "
            f"{second + 1}. Give each {what} one row and its own ID."
        )
    return order


def _alike(*columns: Array) -> list[Array]:
    """ID columns of one type: integers if all are, and otherwise text."""
    if all(column.dtype.kind in "iu" for column in columns):
        # NumPy would join int64 with uint64 as floats, which merges IDs above 2^53.
        return [column.astype(np.int64, copy=False) for column in columns]
    texts = [column.astype(str, copy=False) for column in columns]
    if any(column.dtype.kind in "iu" for column in columns):
        # A file with only digits in the column was read as integers, which made 007 into 7.
        unpadded = (np.char.zfill(np.char.lstrip(text, "0"), 1) for text in texts)
        texts = [np.where(np.char.isdigit(t), u, t) for t, u in zip(texts, unpadded, strict=True)]
    return texts


def _owner_rows(ids: Array, owner: Array, what: str) -> Array:
    ids, named = _alike(ids, owner)
    index = pd.Index(ids)
    if not index.is_unique:
        raise InputError(
            f"The {what} IDs differ only by leading zeros, which the {what} members lack. "
            "Save the IDs in the same form in both tables."
        )
    rows = index.get_indexer(named).astype(np.int32)
    if (rows < 0).any():
        first = int(np.argmin(rows))
        raise InputError(
            f"Data row {first + 1} of the {what} members names the unknown {what} {owner[first]} "
            f"({np.sum(rows < 0)} rows do so). Add it to the {what} table or remove its members."
        )
    return rows


def _hash(ids: Array) -> Array:
    """One byte for each ID; for integers, by Knuth's multiplication."""
    if ids.dtype.kind == "U":
        hashes = pd.util.hash_array(ids.astype(object), categorize=False)
    else:
        hashes = ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (hashes >> np.uint64(56)).astype(np.uint8)


class _Batch(NamedTuple):
    rows: Array
    galaxy: Array
    owner: Array


class _Batches:
    """A membership table split by a hash of the galaxy, so that each part fits in the cache."""

    def __init__(self, ids: Array, members: Members, galaxy: Array, count: int, what: str) -> None:
        self.members, self.what, self.owners = members, what, len(ids)
        self.owner = _owner_rows(ids, members.owner, what)
        self.sizes = np.bincount(self.owner, members.weight, len(ids)).round(9)
        # Dealt out a stretch of rows at a time, because gathering from the whole table is slow.
        self._parts: list[list[tuple[Array, ...]]] = [[] for _ in range(count)]
        for start in range(0, len(galaxy), _BATCH_ROWS):
            batch = _hash(galaxy[start : start + _BATCH_ROWS]) % count
            rows = start + np.argsort(batch, kind="stable")
            ends = np.cumsum(np.bincount(batch, minlength=count))[:-1]
            columns = (np.split(each, ends) for each in (rows, galaxy[rows], self.owner[rows]))
            for parts, part in zip(self._parts, zip(*columns, strict=True), strict=True):
                parts.append(part)

    def __iter__(self) -> Iterator[_Batch]:
        return (_Batch(*map(np.concatenate, zip(*parts, strict=True))) for parts in self._parts)

    def incidence(self, batch: _Batch, galaxy: Array, galaxies: int) -> sparse.csr_array:
        """The (galaxy, halo) or (galaxy, cluster) memberships of a batch's numbered galaxies."""
        rows, owner, members = batch.rows, batch.owner, self.members
        weight = np.ones(len(rows)) if members.weight is None else members.weight[rows]
        matrix = sparse.csr_array((weight, (galaxy, owner)), shape=(galaxies, self.owners))
        if matrix.nnz < len(rows):  # the constructor has added up repeated pairs
            again = rows[np.argmax(pd.MultiIndex.from_arrays([galaxy, owner]).duplicated())]
            raise InputError(
                f"Data row {again + 1} of the {self.what} members is a duplicate: it lists galaxy "
                f"{members.galaxy[again]} in {self.what} {members.owner[again]} again. Remove it."
            )
        return matrix


def _total(parts: list[sparse.coo_array]) -> sparse.csr_array:
    data, row, col = map(np.concatenate, zip(*((p.data, p.row, p.col) for p in parts), strict=True))
    total = sparse.csr_array((data, (row, col)), shape=parts[0].shape)
    # Sums of probabilities depend on their order in the last digit, which must not break a tie.
    total.data = total.data.round(9)
    total.eliminate_zeros()
    return total


def find_overlap(
    halo_id: Array,
    cluster_id: Array,
    halo_members: Members,
    cluster_members: Members,
    is_central: Array | None = None,
) -> Overlap:
    """Count the galaxies that each halo shares with each cluster.

    `is_central` marks at most one row of `halo_members` for each halo.
    """
    left, right = _alike(halo_members.galaxy, cluster_members.galaxy)
    count = min(1 + (len(left) + len(right)) // _BATCH_ROWS, 128)
    halos = _Batches(halo_id, halo_members, left, count, "halo")
    clusters = _Batches(cluster_id, cluster_members, right, count, "cluster")
    central = np.zeros(len(left), dtype=bool) if is_central is None else is_central
    centrals = np.bincount(halos.owner[central], minlength=1)
    if centrals.max() > 1:
        raise InputError(
            f"Halo {halo_id[centrals.argmax()]} has {centrals.max()} central galaxies among "
            "the halo members. Mark only its brightest."
        )

    shared, holds_central = [], []
    for own, other in zip(halos, clusters, strict=True):
        numbers, galaxies = pd.factorize(np.concatenate([own.galaxy, other.galaxy]))
        of_halos, of_clusters = np.split(numbers.astype(np.int32), [len(own.rows)])
        in_cluster = clusters.incidence(other, of_clusters, len(galaxies))
        in_halo = halos.incidence(own, of_halos, len(galaxies))
        shared.append((in_halo.T.tocsr() @ in_cluster).tocoo())
        marked = np.flatnonzero(central[own.rows])
        found = in_cluster[of_halos[marked]].tocoo()
        hosts = own.owner[marked][found.row]
        holds_central.append(sparse.coo_array((found.data, (hosts, found.col)), shared[0].shape))
    return Overlap(
        _total(shared),
        _total(holds_central) if central.any() else None,
        halos.sizes,
        clusters.sizes,
    )
