"""The estimator of Landy & Szalay 1993 (ApJ 412, 64) and its jackknife, on TreeCorr's pair counts.

TreeCorr's own jackknife takes a time that grows as the cube of the number of patches, and a
covariance that can be inverted needs hundreds. So each patch is counted against the whole here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..aliases import Array
from ..data.pixels import extra

RADIANS_PER_ARCMIN = np.pi / 10800
_SLOP = 0.02  # the most, in ln(angle), by which a pair with a random point may be misplaced
_THIN = 1e-3  # in ln(angle)


def _treecorr() -> Any:
    return extra("treecorr", "Measuring w(theta)")


@dataclass(frozen=True, eq=False)
class Points:
    """Unit vectors, (3, points), with weights. `centres` are those of the jackknife's patches."""

    vectors: Array
    weights: Array
    centres: Array

    @cached_property
    def patch(self) -> Array:
        return np.asarray(KDTree(self.centres).query(self.vectors.T)[1])

    def per_patch(self, values: Array) -> Array:
        return np.bincount(self.patch, values, len(self.centres))

    def _catalog(self, rows: Any) -> Any:
        x, y, z = self.vectors[:, rows]
        return _treecorr().Catalog(x=x, y=y, z=z, w=self.weights[rows]) if len(x) else None

    @cached_property
    def whole(self) -> Any:
        return self._catalog(slice(None))

    @cached_property
    def parts(self) -> list[Any]:
        order, sizes = np.argsort(self.patch), np.bincount(self.patch, minlength=len(self.centres))
        return [self._catalog(rows) for rows in np.split(order, sizes.cumsum()[:-1])]


def patch_centres(vectors: Array, count: int, rng: np.random.Generator) -> Array:
    """The centres, (count, 3), of compact patches that hold similar numbers of these points."""
    if count == 1:
        return np.ones((1, 3))
    x, y, z = vectors[:, rng.permutation(vectors.shape[1])[: 200 * count]]
    return np.array(_treecorr().Catalog(x=x, y=y, z=z, npatch=count, rng=rng).patch_centers)


class Estimate(NamedTuple):
    w: Array  #: (pairs of samples, annuli)
    covariance: Array  #: of the flattened `w`; zero for a single patch
    expected_pairs: Array  #: if there were no clustering


class PairCounter:
    """Counts pairs between the `inner` and `outer` angles, in arcminutes."""

    def __init__(self, inner: Array, outer: Array) -> None:
        low, high = (2 * np.sin(x * RADIANS_PER_ARCMIN / 2) for x in (inner, outer))  # chords
        self._range = low.min(), high.max()
        # TreeCorr's bins are logarithmic, so any annuli are put together from very thin ones.
        self._bins = math.ceil(np.log(high.max() / low.min()) / _THIN)
        middles = np.geomspace(*self._range, 2 * self._bins + 1)[1::2, None]
        self._annuli = ((low <= middles) & (middles < high)).astype(float)
        self._random_pairs: dict[tuple[Points, Points], Array] = {}

    def estimate(
        self, samples: Sequence[Points], dense: Points, randoms: tuple[Points, Points]
    ) -> Estimate:
        """w for the pairs of samples (0, 0), (0, 1) ... (1, 1) ...

        The samples are paired with the `dense` random points. The two `randoms` are paired with
        each other; they are independent sets, or one set twice.
        """
        if randoms not in self._random_pairs:
            self._random_pairs[randoms] = self._shares(*randoms, _SLOP)
        rr = self._random_pairs[randoms]
        dr = [self._shares(sample, dense, _SLOP) for sample in samples]
        rows, expected = [], []
        for a, b in combinations_with_replacement(range(len(samples)), 2):
            with np.errstate(divide="ignore", invalid="ignore"):
                rows.append((self._shares(samples[a], samples[b], 0) - dr[a] - dr[b] + rr) / rr)
            one, other = len(samples[a].weights), len(samples[b].weights)
            expected.append(rr[0] * (one * (one - 1) / 2 if a == b else one * other))
        w, *without = np.stack(rows, axis=1)
        count = len(without)
        offsets = np.reshape(without, (count, w.size))
        offsets = offsets - offsets.sum(0) / max(count, 1)
        return Estimate(w, offsets.T @ offsets * (1 - 1 / max(count, 1)), np.array(expected))

    def _shares(self, one: Points, other: Points, slop: float) -> Array:
        """The share of all pairs in each annulus: a first row, and one without each patch."""
        own, theirs = one.per_patch(one.weights), other.per_patch(other.weights)
        itself = one.per_patch(one.weights**2) * (one is other)
        if (count := len(one.centres)) == 1:
            return self._count([(one.whole, other.whole)], slop) / max(
                own @ theirs - itself[0], 1e-300
            )

        outward = self._count([(part, other.whole) for part in one.parts], slop)
        inward = (
            outward
            if one is other
            else self._count([(one.whole, part) for part in other.parts], slop)
        )
        within = self._count(list(zip(one.parts, other.parts, strict=True)), slop)
        # A pair across two patches leaves with either, so only in part: Mohammad & Percival 2022
        # (arXiv:2109.07071), Eq. 27.
        part = count / (2 + 2**0.5 * (count - 1))

        def remaining(outward: Array, inward: Array, within: Array) -> Array:
            removed = within + part * (outward + inward - 2 * within)
            return outward.sum(0) - np.concatenate([np.zeros_like(removed[:1]), removed])

        totals = (x - itself for x in (own * theirs.sum(), own.sum() * theirs, own * theirs))
        return remaining(outward, inward, within) / np.maximum(remaining(*totals), 1e-300)[:, None]

    def _count(self, catalogs: Sequence[tuple[Any, Any]], slop: float) -> Array:
        """The weighted pairs of each two catalogues, (catalogs, annuli)."""
        (low, high), bins = self._range, self._bins
        settings = {"bin_slop": slop * bins / np.log(high / low), "angle_slop": 1, "max_top": 0}
        counter = _treecorr().NNCorrelation(
            min_sep=low, max_sep=high, nbins=bins, verbose=0, **settings
        )
        sums = [np.zeros(self._annuli.shape[1])]
        for one, other in catalogs:
            if one is not None and other is not None:
                counter.process_cross(one, other, corr_only=True, num_threads=1)
            sums.append(counter.weight @ self._annuli)
        return np.diff(sums, axis=0)
