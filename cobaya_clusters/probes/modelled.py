"""The covariance of the probes beside the counts: as given, and otherwise from their models."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from ..aliases import Array, Values
from ..errors import UnphysicalError
from ..statistics.gaussian import Gaussian, Piece
from ..statistics.moments import Errors
from ..survey.sums import BinSums
from .base import Probe
from .counts.probe import Counts
from .covariances import GivenErrors


def _pieces(entries: Array, one: Probe, other: Probe, rows: Mapping[str, Array]) -> Iterator[Piece]:
    """The points in use of what `Probe.noise` or `Probe.cross` gave."""
    if one is other and entries.shape == one.layout.shape:
        yield rows[one.name], rows[one.name], one.layout.pack(entries)
        return
    blocks = entries if entries.ndim == 3 else entries[None]
    used = [each.layout.used.reshape(len(blocks), -1) for each in (one, other)]
    places = [
        np.split(rows[each.name], np.cumsum(kept.sum(1))[:-1])
        for each, kept in zip((one, other), used, strict=True)
    ]
    for block, left, right, at, across in zip(blocks, *used, *places, strict=True):
        yield at, at if one is other else across, block[np.ix_(left, right)]


def given_errors(
    given: GivenErrors, rows: Mapping[str, Array], marginal: Gaussian | None = None
) -> Errors:
    """The errors with the input's own cross terms; by default, all must have been given."""
    marginal = marginal or Gaussian.of_pieces(given.pieces)
    if given.cross is None:
        return Errors(rows, marginal, marginal)
    return Errors.with_cross_terms(rows, marginal, Gaussian(given.cross[0]), given.cross[1])


def errors_at(
    given: GivenErrors,
    counts: Counts,
    probes: Mapping[str, Probe],
    rows: Mapping[str, Array],
    sums: BinSums,
    values: Values,
) -> tuple[Errors, list[str]]:
    """The given errors, and at this point the models' for the probes that have none.

    The probes that have no model either are listed, and have unit variance.
    """
    modelled = [probe for probe in probes.values() if not probe.has_errors]
    pieces, response, lacking = list(given.pieces), None, []
    for probe in modelled:
        if (noise := probe.noise(sums, values)) is None:
            noise = np.ones(probe.layout.shape)
            lacking.append(probe.name)
        pieces += _pieces(noise, probe, probe, rows)
        # Sky cells have modes of their own, which average out of a probe of the whole survey.
        if counts.cells == 1 and (own := probe.response(sums, values)) is not None:
            if response is None:
                response = np.zeros((sum(map(len, rows.values())), own.shape[-1]))
            response[rows[probe.name]] = own.reshape(-1, own.shape[-1])[probe.layout.index]
    for pair in combinations(modelled, 2):
        for one, other in pair, pair[::-1]:
            if (cross := one.cross(other, sums, values)) is not None:
                pieces += _pieces(cross, one, other, rows)
                break
    if not all(np.isfinite(piece[2]).all() for piece in pieces):
        raise UnphysicalError("The model of the covariance is not finite.")
    marginal = Gaussian.of_pieces(pieces, response)
    if given.cross is None and response is not None:
        return Errors.with_shared_modes(rows, marginal, counts.cell_errors(sums, values)), lacking
    return given_errors(given, rows, marginal), lacking
