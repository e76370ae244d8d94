"""Find the entries of a catalogue that are no measurements: placeholders and repeated rows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import pdtrc

from ..aliases import Array

# Runs of nines, and the limits of the integer types.
_NINES = [10.0**n - last for n in range(2, 11) for last in (1, 0.1, 0.01, 0.001, 0.0001)]
_LIMITS = [2.0**n - less for n in (15, 16, 31, 32, 63, 64) for less in (0, 1)]
_BYTES = (127, 255)
_MARKS = sorted(
    {*_NINES, *_LIMITS, *_BYTES, *(-mark for mark in (1, 9, 9.9, 9.99, *_NINES, *_LIMITS))}
)
# As typed, and as left by single precision unless that rounds them to a plain 10000.
_FORMS = {
    mark: (mark, single if (single := float(np.float32(mark))) % 1000 else mark) for mark in _MARKS
}
_HUGE = 1e19  # above any mass in Msun
#: The richest known clusters have about 300 galaxies, and 100 times the mass of a group.
_RICHEST = 1000
_WIDEST_GAP = np.log(50)


def placeholders(values: Array, lone_from: float = 99, reach: float = 2) -> Array:
    """Which values stand for "no measurement": -99, 999.9, 32767, 1e30 and the like.

    A mark may also be a true value. It is a placeholder if it is more frequent than the values
    around it allow, or, from the size `lone_from`, if no other is within a factor `reach` of it.
    """
    bad = np.abs(values) >= _HUGE
    rows = np.flatnonzero((values > 40) | (values < 0))
    near = values[rows].astype(float)
    present = set(near[np.isin(near, list(_FORMS.values()))].tolist())
    found = {mark: np.isin(near, forms) for mark, forms in _FORMS.items() if present & set(forms)}
    others = near[~np.any([np.zeros(len(near), bool), *found.values()], axis=0)]
    for mark, same in found.items():
        ratio, count = others / mark, int(same.sum())
        is_close = (ratio > 1 / reach) & ((ratio < reach) | (0 < mark < 100))
        is_lone = abs(mark) >= lone_from and mark not in _BYTES and not is_close.any()
        share = min(_step(values) / (0.4 * abs(mark)), 1)
        expected = (np.count_nonzero(np.abs(ratio - 1) < 0.2) + 1) * share
        is_pile = count > 2 and pdtrc(count - 1, 2 * expected) < 1e-7
        if is_pile or is_lone:
            bad[rows[same]] = True
    return bad


def false_richnesses(richness: Array) -> Array:
    """Which richnesses are placeholders, or lie far beyond the catalogue's own tail."""
    bad = placeholders(richness, lone_from=999, reach=1.1)
    if np.max(richness, where=~bad & (richness > 0), initial=0) < _RICHEST:
        return bad
    # The tail falls as a power law or faster, so the gaps in ln(richness) are at most exponential,
    # with the mean that the next values give (Hill 1975, Ann. Statist. 3, 1163).
    top = np.log(np.unique(richness[~bad & (richness > 0)])[::-1][:100].astype(float))
    for i in reversed(range(len(top) // 2)):
        below = top[i + 1 : i + 22]
        mean_gap = max((below[:-1] - below[-1]).sum() / len(below), len(below) ** -0.5)
        widest = mean_gap * len(below) * np.expm1(6 / len(below))  # passed once in e^6 at worst
        if top[i] >= np.log(_RICHEST) - 1e-9 and top[i] - below[0] > min(widest, _WIDEST_GAP):
            return bad | (richness > np.exp((top[i] + below[0]) / 2))
    return bad


def twins(columns: Sequence[Array]) -> tuple[Array, Array]:
    """Pairs of rows that are equal in all the columns: the first two of each such group."""
    from pandas.util import hash_array

    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key *= np.uint64(1_000_003)
        key += hash_array(_plain(column), categorize=False)
    ordered = np.sort(key)
    if not (ordered[1:] == ordered[:-1]).any():
        return np.empty(0, int), np.empty(0, int)
    order, same = np.argsort(key, kind="stable"), ordered[1:] == ordered[:-1]
    starts = np.flatnonzero(same & ~np.append(False, same[:-1]))
    starts = starts[np.argsort(order[starts + 1])]
    return order[starts], order[starts + 1]


def beyond_chance(groups: int, columns: Sequence[Array], labels: Sequence[Array] = ()) -> bool:
    """Whether rounding cannot explain so many groups of rows that are equal in all of these.

    `labels` are columns that may be names or numbers of clusters.
    """
    rows = len(columns[0])
    expected = pairs = rows * (rows - 1) / 2
    for i, column in enumerate((*columns, *labels)):
        counts = np.unique(_plain(column), return_counts=True)[1].astype(float)
        chance = (counts * (counts - 1)).sum() / 2 / pairs
        if np.count_nonzero(counts > 1) == groups and 2 * len(counts) >= rows:
            # Only the twins share values here, so the data overstate the chance of that.
            if i >= len(columns) and column.dtype.kind != "f":
                return True
            if width := np.subtract(*np.percentile(column, [75, 25])):
                chance = min(chance, 5 * _step(column) / width)
        expected *= chance
    # The factor allows for columns that are correlated.
    return bool(pdtrc(groups - 1, 3 * expected) < 1e-4)


def _plain(column: Array) -> Array:
    column = np.asarray(column)
    if column.dtype.kind in "SUO":
        return column.astype(str).astype(object)
    return column.astype(column.dtype.newbyteorder("="), copy=False)


def _step(values: Array) -> float:
    """The last decimal place that the values are rounded to."""
    sample = np.asarray(values[:1000])
    sample = sample[np.abs(sample) < _HUGE].astype(float)
    precision = np.finfo(values.dtype).eps if values.dtype.kind == "f" else 0
    for decimals in range(16):
        if np.allclose(sample, sample.round(decimals), rtol=precision, atol=0):
            break
    return 10.0**-decimals
