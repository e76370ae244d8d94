"""Measured profiles with their annuli, covariance and boost factors, from any of their sources."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..aliases import Array
from ..errors import InputError
from ..options import numbers
from .covariance import check_covariance, read_matrix
from .lensing_tables import read_profiles
from .sacc_files import COUNTS, SaccBlock, SaccFile

#: SACC's name for each quantity.
SACC_TYPES = {"delta_sigma": "cluster_delta_sigma", "reduced_shear": "cluster_shear"}
_SMALLEST, _LARGEST, _MOST_ANNULI = 1e-3, 200.0, 200
_MOST_COVARIANCES = 2e8  # numbers in all redshift bins' blocks


@dataclass(frozen=True)
class Measurement:
    """`values` and `boost` are (z, richness, annuli).

    `covariance`, of the flattened values, is a stack of one matrix or of one for each redshift bin.
    """

    inner: Array
    outer: Array
    values: Array | None = None
    covariance: Array | None = None
    boost: Array | None = None

    @property
    def radii(self) -> Array:
        """The mean radius over each annulus's area."""
        a, b = self.inner, self.outer
        return 2 / 3 * (a**2 + a * b + b**2) / (a + b)

    def between(self, low: float | None, high: float | None) -> "Measurement":
        """Keep the annuli whose mean radius lies between these scale cuts."""
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        keep = (self.radii >= low * (1 - 1e-12)) & (self.radii <= high * (1 + 1e-12))
        if not keep.any():
            raise InputError(
                "`lensing`: `min_radius` and `max_radius` leave no annulus. The mean radii run "
                f"from {self.radii[0]:.3g} to {self.radii[-1]:.3g}."
            )
        values, boost = (None if x is None else x[..., keep] for x in (self.values, self.boost))
        covariance = self.covariance
        if covariance is not None:
            flat = np.resize(keep, covariance.shape[-1])
            covariance = covariance[:, flat][..., flat]
        return Measurement(self.inner[keep], self.outer[keep], values, covariance, boost)


def read_measurement(
    z_edges: Sequence[float],
    richness_edges: Sequence[float],
    quantity: str,
    cuts: tuple[float | None, float | None],
    sacc: SaccFile | None,
    *,
    radius_edges: Any = None,
    radii: Any = None,
    data: Any = None,
    covariance: Any = None,
    boost: Any = None,
) -> Measurement:
    """Read and cross-check the settings of `lensing` that have these names, and apply `cuts`."""
    stated, rows, errors = _stated_annuli(radius_edges, radii), None, None
    if isinstance(data, str) and data == "sacc":
        if sacc is None:
            raise InputError("`lensing: {data: sacc}` needs a file in `sacc`.")
        block = sacc.block(SACC_TYPES[quantity])
        block.table.check_edges(z_edges, richness_edges)
        if block.radii is None:
            raise InputError(f"{sacc.path}: its {SACC_TYPES[quantity]} points have no radii.")
        matrix = None
        if covariance is None:
            matrix = _by_redshift(_sacc_covariance(sacc, block), len(z_edges) - 1)
        found = Measurement(block.radii[0], block.radii[1], block.table.values, matrix)
        rows = block.index
    elif isinstance(data, str | os.PathLike):
        table = read_profiles(data)
        table.bins.check_edges(z_edges, richness_edges)
        found = Measurement(table.inner, table.outer, table.values, boost=table.boost)
        rows, errors = table.rows, table.errors
    elif stated is None:
        raise InputError("`lensing` needs `radius_edges`, or a `data` file that has them.")
    else:
        found = stated
    _check_radii(found)

    shape = (len(z_edges) - 1, len(richness_edges) - 1, len(found.inner))
    if (entries := shape[0] * (shape[1] * shape[2]) ** 2) > _MOST_COVARIANCES:
        raise InputError(
            f"`lensing`: the covariance would hold {entries:.2g} numbers; the limit is "
            f"{_MOST_COVARIANCES:.0g}. Use fewer richness bins or annuli."
        )
    if data is not None and found.values is None:
        found = replace(found, values=_grid("data", data, shape))
    if covariance is not None:
        found = replace(found, covariance=_covariance(covariance, shape, rows))
    elif errors is not None:
        found = replace(found, covariance=np.array([np.diag(each.ravel() ** 2) for each in errors]))
    if found.values is not None and found.covariance is None:
        raise InputError(
            "`lensing: data` needs a `covariance`, or a column `error` in its file. "
            "`cobaya-clusters mock` writes the model's."
        )

    # A mock's file has only the annuli inside the cuts, so the two are compared after cutting.
    frame = stated or found
    if boost is not None:
        if found.boost is not None:
            raise InputError("`lensing: boost` is also a column of the data file. Keep one.")
        frame = replace(frame, boost=_grid("boost", boost, (*shape[:2], len(frame.inner))))
    found, frame = found.between(*cuts), frame.between(*cuts)
    _check_same_annuli(found, frame)
    found = found if boost is None else replace(found, boost=frame.boost)
    if found.boost is not None and found.boost.min() < 0.5:
        raise InputError(
            f"`lensing: boost` has the value {found.boost.min():g}. Give 1 + B, the factor by "
            "which member galaxies dilute the signal; it tends to 1 at large radii."
        )
    return found


def _sacc_covariance(sacc: SaccFile, block: SaccBlock) -> Array:
    own = sacc.covariance(block)
    assert sacc.full_covariance is not None
    counts = sacc.block(COUNTS).index.ravel()
    scale = np.outer(np.abs(sacc.full_covariance[counts, counts]), own.diagonal()) ** 0.5
    if (np.abs(sacc.full_covariance[np.ix_(counts, block.index.ravel())]) > 1e-6 * scale).any():
        raise InputError(
            f"{sacc.path}: its covariance correlates counts with profiles, which are fitted as "
            "independent. If that is acceptable, set those entries to zero."
        )
    return own


def _stated_annuli(radius_edges: Any, radii: Any) -> Measurement | None:
    if radius_edges is not None and radii is not None:
        raise InputError("`lensing` takes `radius_edges` or `radii`, not both.")
    if radius_edges is None and radii is None:
        return None
    option, least = ("radius_edges", 2) if radii is None else ("radii", 1)
    r = numbers(f"lensing: {option}", radius_edges if radii is None else radii)
    if r.ndim != 1 or len(r) < least or not (np.isfinite(r).all() and (np.diff(r) > 0).all()):
        raise InputError(f"`lensing: {option}` must be a list of at least {least} rising numbers.")
    return Measurement(r[:-1], r[1:]) if radii is None else Measurement(r, r)


def _check_radii(found: Measurement) -> None:
    if not _SMALLEST <= found.inner.min() <= found.outer.max() <= _LARGEST:
        raise InputError(
            f"`lensing`: the radii run from {found.inner.min():g} to {found.outer.max():g}, but "
            f"must lie between {_SMALLEST:g} and {_LARGEST:g}. Give them in Mpc, not in kpc."
        )
    if len(found.inner) > _MOST_ANNULI:
        raise InputError(f"`lensing` has {len(found.inner)} annuli; the limit is {_MOST_ANNULI}.")


def _check_same_annuli(found: Measurement, stated: Measurement) -> None:
    if not (
        len(stated.inner) == len(found.inner)
        and np.allclose([stated.inner, stated.outer], [found.inner, found.outer], 1e-3, 0)
    ):
        raise InputError(
            f"`lensing`: the data file has {len(found.inner)} annuli from {found.inner[0]:g} to "
            f"{found.outer[-1]:g}, which are not those of the input. Leave `radius_edges` and "
            "`radii` out to use the file's."
        )


def _grid(option: str, value: Any, shape: tuple[int, int, int]) -> Array:
    grid = numbers(f"lensing: {option}", value)
    if grid.shape != shape or not np.isfinite(grid).all():
        raise InputError(
            f"`lensing: {option}` must hold finite numbers for {shape[0]} redshift bins, each of "
            f"{shape[1]} richness bins, each of {shape[2]} annuli. Its shape is {grid.shape}."
        )
    return grid


def _by_redshift(matrix: Array, z_bins: int) -> Array:
    """One block for each redshift bin if those are independent, which makes steps much faster."""
    size = len(matrix) // z_bins
    blocks = np.einsum("iaib->iab", matrix.reshape(z_bins, size, z_bins, size))
    return blocks.copy() if np.count_nonzero(blocks) == np.count_nonzero(matrix) else matrix[None]


def _covariance(source: Any, shape: tuple[int, int, int], rows: Array | None) -> Array:
    """A whole matrix in the order of the data's `rows`; or a block for each bin or redshift bin."""
    given, place = read_matrix(source, "lensing: covariance")
    z_bins, size = shape[0], shape[1] * shape[2]
    if given.ndim <= 2:
        matrix = check_covariance(given, place, z_bins * size)
        if rows is not None:
            order = np.argsort(np.argsort(rows.ravel()))
            matrix = matrix[np.ix_(order, order)]
        return _by_redshift(matrix, z_bins)
    if given.shape == (*shape, shape[-1]):
        given = np.array([block_diag(*each) for each in given])
    if given.shape != (z_bins, size, size):
        raise InputError(
            f"{place} has blocks of shape {given.shape}. One for each bin would be "
            f"{(*shape, shape[-1])}, and one for each redshift bin {(z_bins, size, size)}."
        )
    checked = [check_covariance(x, f"{place}, redshift bin {i}") for i, x in enumerate(given, 1)]
    return np.array(checked)
