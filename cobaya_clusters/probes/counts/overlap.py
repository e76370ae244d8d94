"""Find the same clusters in two surveys, whose likelihoods would then count them twice."""

from collections.abc import Mapping

import numpy as np
from scipy.special import i0e

from ...aliases import Array
from ...data.catalog import Catalog
from ...errors import InputError
from ..data import Data
from ..layout import Layout

_CHANCE = 0.01  # that two distinct surveys have the same counts in all the bins that they share


def _bounds(layout: Layout) -> Array:
    """(bins in use, 4): the edges in redshift and then in richness."""
    return np.column_stack(list(layout.coordinates.values()))[layout.index]


def _fitted(catalog: Catalog, layout: Layout) -> tuple[Array, Array]:
    """The redshifts and richnesses in the bins in use, in the precision that any file has."""
    i, a = (
        np.searchsorted(axis.bounds()[0], values, "right") - 1
        for axis, values in zip(layout.axes, (catalog.z, catalog.richness), strict=True)
    )
    kept = layout.used[i, a]
    return catalog.z[kept].astype(np.float32), catalog.richness[kept].astype(np.float32)


def _share_rows(one: tuple[Array, Array], other: tuple[Array, Array]) -> bool:
    """Whether more rows agree than rounding explains, which a shuffled catalogue measures."""
    found, by_chance = (
        np.isin(one[0] + 1j * np.roll(one[1], shift), other[0] + 1j * other[1]).sum()
        for shift in (0, len(one[0]) // 2)
    )
    return bool(found > 2 + 1.5 * by_chance + 5 * np.sqrt(by_chance))


def _counts_in(bounds: Array, layout: Layout, data: Data) -> Array:
    """A survey's counts in another's bins, or NaN in those for which it cannot tell."""
    counts = data.counts.reshape(-1, *layout.shape).sum(0)
    own = dict(zip(map(tuple, _bounds(layout).round(6)), layout.pack(counts), strict=True))
    found = np.array([own.get(tuple(each), np.nan) for each in bounds.round(6)])
    if data.catalog is not None and layout.used.all():
        z, richness = np.unique(bounds[:, :2]), np.unique(bounds[:, 2:])
        rebinned = data.catalog.bin(z.tolist(), richness.tolist()).counts
        rebinned = rebinned.reshape(-1, *rebinned.shape[-2:]).sum(0)
        lowest, highest = _bounds(layout)[0, ::2], _bounds(layout)[-1, 1::2]
        inside = ((bounds[:, ::2] >= lowest) & (bounds[:, 1::2] <= highest)).all(1)
        at = np.searchsorted(z, bounds[inside, 0]), np.searchsorted(richness, bounds[inside, 2])
        found[inside] = rebinned[at]
    return found


def _share_counts(one: tuple[Layout, Data], other: tuple[Layout, Data]) -> bool:
    mine, theirs = (_counts_in(_bounds(one[0]), *each) for each in (one, other))
    both = np.isfinite(theirs)
    # Two Poisson counts of mean n agree with probability exp(-2n) I0(2n).
    return bool((mine == theirs)[both].all() and i0e(2 * mine[both]).prod() < _CHANCE)


def check_distinct(surveys: Mapping[str, tuple[Layout, Data | None]]) -> None:
    """Stop if two surveys, given by name with the layouts of their counts, share clusters."""
    (layout, data), (other_layout, other) = surveys.values()
    if data is None or other is None:
        return
    pair = (layout, data), (other_layout, other)
    shared = _share_counts(*pair) or _share_counts(*pair[::-1])
    if not shared and data.catalog is not None and other.catalog is not None:
        shared = _share_rows(_fitted(data.catalog, layout), _fitted(other.catalog, other_layout))
    if shared:
        raise InputError(
            f"The likelihoods {' and '.join(surveys)} hold the same clusters, which would be "
            "counted twice. Put all their probes in one likelihood, or give them bins or parts of "
            "the sky that do not overlap."
        )
