"""The covariances that an input gives: each probe's own, one across probes, or a SACC file's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..aliases import Array
from ..data.covariance import check_covariance, check_shot_noise, read_matrix
from ..data.sacc_files import SaccFile
from ..errors import InputError
from ..options import unknown
from ..statistics.gaussian import Piece, independent_pieces
from .base import Probe
from .reading import ERROR_NAMES, Measured, is_sacc, per_point

_MODELS = ("model", "rozo07")


@dataclass(frozen=True, eq=False)
class GivenErrors:
    """Matrices run over the points in use."""

    #: "model", "rozo07", or the counts' own matrix.
    counts: str | Array = "model"
    added: Array | None = None  #: to the counts' model
    #: Of the other probes, whose points are numbered in turn, those that have fixed errors.
    pieces: Sequence[Piece] = ()
    fixed: frozenset[str] = field(default_factory=frozenset)
    #: A covariance of the counts, and each other point's covariance with them.
    cross: tuple[Array, Array] | None = None


def _orders(measured: Measured, choice: str | None) -> Iterator[tuple[Array, int]]:
    """Each used point's row in a matrix, and its size, for each set of points that it may span.

    Those are the file's rows, the whole grid, and the grid without the annuli that no bin keeps.
    """
    layout, rows = measured.layout, measured.rows
    everything = np.ones(layout.shape, dtype=bool)
    given = everything if rows is None else rows >= 0
    shuffled = rows is not None and (np.diff(rows[given]) < 0).any()
    if shuffled and choice is None:
        raise InputError(
            f"{measured.place}: its rows do not run through the richness bins of each redshift bin "
            "in turn, so the order of the covariance is ambiguous. Set `covariance_order: rows` if "
            "it follows this file's rows, or `covariance_order: bins` if richness varies fastest."
        )
    follows_rows = shuffled and choice == "rows"
    key = rows if rows is not None and follows_rows else np.arange(given.size).reshape(given.shape)
    for spanned in given, everything, everything & layout.scales_in_use:
        spanned = spanned & given if follows_rows else spanned
        yield np.searchsorted(np.sort(key[spanned]), layout.pack(key)), int(spanned.sum())


def _checked(matrix: Array, place: str, index: Array, definite: bool = True) -> Array:
    """These rows and columns of a matrix. The others may hold anything."""
    return check_covariance(matrix[np.ix_(index, index)], place, definite=definite, rows=index)


def _select(
    matrix: Array, place: str, spans: Sequence[Sequence[Measured]], choice: str | None
) -> tuple[int, Array]:
    """Which of the lists of data a matrix spans, by its size, and the rows of their points."""
    sizes = []
    for which, span in enumerate(spans):
        if matrix.shape[:1] < (sum(len(each.layout.index) for each in span),) and span != spans[-1]:
            continue
        for orders in zip(*(_orders(each, choice) for each in span), strict=True):
            starts = np.cumsum([0, *(size for _, size in orders)])
            sizes.append(int(starts[-1]))
            if matrix.shape == (starts[-1], starts[-1]):
                pairs = zip(orders, starts, strict=False)
                return which, np.concatenate([index + start for (index, _), start in pairs])
    shape = " x ".join(map(str, matrix.shape)) or "a single number"
    needed = " or ".join(f"{size} x {size}" for size in dict.fromkeys(sizes))
    raise InputError(
        f"{place}: the covariance is {shape}, but {needed} is needed: one row and column for each "
        "data point, cut ones too, with richness varying faster than redshift and no row labels."
    )


def _from_blocks(blocks: Array, place: str, measured: Measured, rows: Array) -> list[Piece]:
    """From a matrix for each bin, or for each redshift bin, in the order of the grid."""
    shapes = []
    for layout in measured.layout, measured.layout.trimmed():
        used = layout.used.reshape(layout.shape[0], -1)
        shapes += [(*layout.shape, layout.shape[-1]), (*used.shape, used.shape[1])]
        if blocks.shape == shapes[-2]:
            blocks = np.array(
                [block_diag(*each.reshape(-1, *blocks.shape[-2:])) for each in blocks]
            )
        if blocks.shape == shapes[-1]:
            places = np.split(rows, np.cumsum(used.sum(1))[:-1])
            return [
                (at, at, _checked(block, f"{place}, redshift bin {i}", np.flatnonzero(kept)))
                for i, (at, block, kept) in enumerate(zip(places, blocks, used, strict=True), 1)
                if kept.any()
            ]
    raise InputError(
        f"{place} has blocks of shape {blocks.shape}. One for each bin would be {shapes[0]}, and "
        f"one for each redshift bin {shapes[1]}."
    )


def _own_errors(probe: Probe, measured: Measured, rows: Array, choice: str | None) -> list[Piece]:
    """From a probe's `covariance`, its `errors`, or its table's column of errors."""
    if probe.covariance is not None:
        matrix, place = read_matrix(probe.covariance, f"{probe.name}: covariance")
        if matrix.ndim > 2:
            return _from_blocks(matrix, place, measured, rows)
        index = _select(matrix, place, [[measured]], choice or ("rows" if probe.scale else None))[1]
        return independent_pieces(_checked(matrix, place, index), rows)
    if probe.errors is not None:
        place = f"`{probe.name}: errors`"
        sigma = per_point(place.strip("`"), probe.errors, measured.layout, ERROR_NAMES)
    elif "error" in measured.extras:
        place, sigma = measured.place, measured.extras["error"]
    else:
        return []
    good = (sigma > 0) & (sigma < probe.largest_error)
    measured.layout.refuse(place, ~good, sigma, f"is not an error of {probe.label}.")
    return [(rows, rows, sigma**2)]


def _from_sacc(sacc: SaccFile, counts: Measured, span: Sequence[Measured]) -> Array:
    """The covariance of these data, after that of the counts."""
    if sacc.covariance is None:
        raise InputError(f"{sacc.path}: the file has no covariance. Give one in the input.")
    assert counts.values is not None and counts.in_sacc is not None
    # The counts show whether the matrix is in the order of the data.
    check_shot_noise(sacc.covariance.diagonal()[counts.in_sacc], counts.values, str(sacc.path))
    index = np.concatenate([each.in_sacc for each in span if each.in_sacc is not None])
    if span[0] is not counts:
        if not sacc.covariance[np.ix_(counts.in_sacc, index)].any():
            own = _checked(sacc.covariance, str(sacc.path), index)
            return block_diag(np.eye(len(counts.in_sacc)), own)
        index = np.r_[counts.in_sacc, index]
    return _checked(sacc.covariance, str(sacc.path), index)


def _joint_matrix(
    options: Mapping[str, Any],
    probes: Mapping[str, Probe],
    measured: Mapping[str, Measured],
    sacc: SaccFile | None,
) -> tuple[Array | None, list[str]]:
    """A covariance of the counts and then of some probes, and the names of those."""
    value, counts = options["covariance"], measured["counts"]
    free = [name for name, p in probes.items() if p.errors is None and p.covariance is None]
    if is_sacc(value) or (isinstance(value, str) and value in _MODELS):
        if is_sacc(value) and sacc is None:
            raise InputError("`covariance: sacc` needs a file in `sacc`.")
        names = [name for name in free if measured[name].in_sacc is not None]
        span = [counts] * is_sacc(value) + [measured[name] for name in names]
        return (_from_sacc(sacc, counts, span) if sacc and span else None), names
    if isinstance(value, str) and value.isalnum() and not Path(value).exists():
        raise unknown("`covariance` (nor is it a file)", value, (*_MODELS, "sacc"))
    matrix, place = read_matrix(value, "covariance")
    covers = [free, *(list(probes)[:count] for count in range(len(probes), -1, -1))]
    spans = [[counts, *(measured[name] for name in names)] for names in covers]
    which, index = _select(matrix, place, spans, options["covariance_order"])
    for name in set(covers[which]) - set(free):
        raise InputError(
            f"The errors of `{name}` are given twice: {place} includes them. Remove its own."
        )
    return _checked(matrix, place, index), covers[which]


def read_errors(
    options: Mapping[str, Any],
    probes: Mapping[str, Probe],
    measured: Mapping[str, Measured],
    rows: Mapping[str, Array],
    sacc: SaccFile | None,
) -> GivenErrors:
    """All the errors that the options give. `rows` numbers the points of `probes` in turn."""
    choice, counts = options["covariance_order"], measured["counts"]
    if choice not in (None, "bins", "rows"):
        raise unknown("`covariance_order`", choice, ("bins", "rows"))
    if choice == "rows" and all(each.rows is None for each in measured.values()):
        raise InputError(
            "`covariance_order: rows` needs the binned table, without sky cells, whose rows the "
            "covariance follows. Give that file, or put the matrix in the order of the bins and "
            "remove the option."
        )
    joint, covered = _joint_matrix(options, probes, measured, sacc)
    size, kind = len(counts.layout.index), options["covariance"]
    pieces: list[Piece] = []
    cross = None
    if joint is not None:
        kind = kind if isinstance(kind, str) and kind in _MODELS else joint[:size, :size]
    if joint is not None and covered:
        index = np.concatenate([rows[name] for name in covered])
        pieces += independent_pieces(joint[size:, size:], index)
        if joint[size:, :size].any():
            cross = joint[:size, :size], np.zeros((sum(map(len, rows.values())), size))
            cross[1][index] = joint[size:, :size]
    fixed = set(covered)
    for name, probe in probes.items():
        if probe.errors is not None and probe.covariance is not None:
            raise InputError(
                f"`{name}`: its errors are given twice. Keep `errors` or `covariance`."
            )
        if name not in covered and (own := _own_errors(probe, measured[name], rows[name], choice)):
            pieces += own
            fixed.add(name)
        if name not in fixed and measured[name].values is not None:
            raise InputError(
                f"`{name}` needs `errors` or `covariance` to go with its data, or a column `error` "
                "in their file. `cobaya-clusters mock` writes the model's."
            )

    added = None
    if options["added_covariance"] is not None:
        matrix, place = read_matrix(options["added_covariance"], "added_covariance")
        added = _checked(matrix, place, _select(matrix, place, [[counts]], choice)[1], False)
        cross = cross and (cross[0] + added, cross[1])
        if not isinstance(kind, str):
            kind, added = kind + added, None
    if counts.values is not None and not isinstance(kind, str):
        check_shot_noise(kind.diagonal(), counts.values, "`covariance`")
    return GivenErrors(kind, added, pieces, frozenset(fixed), cross)
