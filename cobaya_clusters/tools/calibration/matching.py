"""The six ways to match halos to clusters in Rozo et al. 2007, Appendix B.

Each gives a sparse (halo, cluster) matrix of the chance of a match. A halo prefers the cluster
that shares most galaxies with it, then the richer cluster, then the lower ID. In the exclusive
schemes the halo with more galaxies chooses first, then the heavier, then the lower ID.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from ...aliases import Array
from ...errors import InputError
from ...options import unknown
from .simulation import Simulation

UNMATCHED = -1


def _best_cluster(simulation: Simulation, *, bcg: bool, exclusive: bool) -> sparse.csr_array:
    overlap = simulation.overlap
    candidates = overlap.shared
    if bcg:
        if overlap.holds_central is None:
            raise InputError(
                "BCG matching needs to know each halo's central galaxy: add the column "
                "`is_central` (1 or 0) to the halo members."
            )
        candidates = candidates.multiply(overlap.holds_central > 0)
    pairs = candidates.tocoo()
    # Both sorts are stable, and rows are in order of ID.
    turn = np.argsort(np.lexsort((-simulation.mass, -simulation.true_richness)))
    standing = np.argsort(np.argsort(-simulation.richness, kind="stable"))
    level = np.unique(-pairs.data, return_inverse=True)[1]
    preference = np.argsort(level * len(standing) + standing[pairs.col])
    order = preference[np.argsort(turn[pairs.row[preference]], kind="stable")]
    halos, clusters = pairs.row[order], pairs.col[order]

    if exclusive:
        chosen, taken, served = [], bytearray(len(standing)), UNMATCHED
        for pair, (halo, cluster) in enumerate(zip(halos.tolist(), clusters.tolist(), strict=True)):
            if halo != served and not taken[cluster]:
                chosen.append(pair)
                taken[cluster], served = True, halo
        keep = np.array(chosen, dtype=int)
    else:
        keep = np.flatnonzero(np.diff(halos, prepend=UNMATCHED))
    return sparse.csr_array((np.ones(len(keep)), (halos[keep], clusters[keep])), shape=pairs.shape)


def _divide_rows(matrix: sparse.csr_array, divisors: Array) -> sparse.csr_array:
    result = matrix.astype(float)
    result.data /= np.repeat(divisors, np.diff(result.indptr))
    return result


def _proportional(simulation: Simulation) -> sparse.csr_array:
    """p = f, the fraction of the halo's galaxies in the cluster; the rest of p is no match.

    Clusters that share galaxies can push the sum of f above one. It is then scaled to one.
    """
    shared = simulation.overlap.shared
    return _divide_rows(shared, np.maximum(simulation.overlap.halo_members, shared.sum(axis=1)))


def _random(simulation: Simulation) -> sparse.csr_array:
    """The same chance for every cluster that shares a galaxy with the halo."""
    shared = simulation.overlap.shared
    return _divide_rows(shared > 0, np.diff(shared.indptr))


MATCHINGS: dict[str, Callable[[Simulation], sparse.csr_array]] = {
    "exclusive_shared": partial(_best_cluster, bcg=False, exclusive=True),
    "exclusive_bcg": partial(_best_cluster, bcg=True, exclusive=True),
    "shared": partial(_best_cluster, bcg=False, exclusive=False),
    "bcg": partial(_best_cluster, bcg=True, exclusive=False),
    "proportional": _proportional,
    "random": _random,
}


def match(simulation: Simulation, scheme: str = "exclusive_shared") -> sparse.csr_array:
    """The chance that each halo (row) is matched to each cluster (column)."""
    if scheme not in MATCHINGS:
        raise unknown("matching", scheme, MATCHINGS)
    return MATCHINGS[scheme](simulation)


def draw_matches(chances: sparse.csr_array, rng: np.random.Generator) -> Array:
    """One cluster's row for each halo, or UNMATCHED. A deterministic scheme has one outcome."""
    chances = chances.sorted_indices()
    reached = np.concatenate([[0], np.cumsum(chances.data)])
    first, end = chances.indptr[:-1], chances.indptr[1:]
    target = reached[first] + rng.random(len(first), dtype=np.float32)
    pair = np.searchsorted(reached, target, side="right") - 1
    return np.where(pair < end, np.append(chances.indices, UNMATCHED)[pair], UNMATCHED)


def probability_matrix(
    simulation: Simulation, chances: sparse.csr_array, halos: Array
) -> sparse.csr_array:
    """P(N_obs | N_t) of Eq. B3 at [N_t, N_obs], from the halos marked in `halos`.

    Column 0 holds the halos with no match.
    """
    true = simulation.true_richness[halos]
    pairs = chances[halos].tocoo()
    missed = (1 - pairs.sum(axis=1)).round(12)
    rows = np.concatenate([true[pairs.row], true])
    columns = np.concatenate([simulation.observed_richness[pairs.col], np.zeros_like(true)])
    counts = sparse.csr_array((np.concatenate([pairs.data, missed]), (rows, columns)))
    counts.eliminate_zeros()
    return _divide_rows(counts, np.bincount(true))


def matching_cost(simulation: Simulation, chances: sparse.csr_array, bins: Array) -> Array:
    """Eq. 19 in bins of richness. `bins` has each cluster's bin, or -1 to leave it out.

    The sum of n(N_t) P(N_obs | N_t) over N_t is the number of halos matched to such clusters.
    """
    used = bins >= 0
    matched = np.bincount(bins[used], weights=chances.sum(axis=0)[used])
    return np.abs(1 - matched / np.bincount(bins[used]))
