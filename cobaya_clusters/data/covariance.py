"""Covariance matrices that users supply."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ..aliases import Array
from ..errors import InputError
from ..options import numbers
from .tables import DataTable, existing_file, names_a_file, read_table

# In units of sqrt(C_ii C_jj): enough for a matrix that was printed with five digits.
_ROUNDING = 1e-4


def read_matrix(source: Any, option: str) -> tuple[Array, str]:
    """An unchecked matrix, and what messages should call it."""
    if not names_a_file(source):
        return numbers(option, source), f"`{option}`"
    if isinstance(source, Mapping):
        table = read_table(source, option)
        return _entries(table), str(table.path)
    file = existing_file(source, option)
    return _from_file(file, option), str(file)


def _from_file(file: Path, option: str) -> Array:
    try:
        if file.suffix.lower() == ".npy":
            return np.load(file).astype(float)
        if file.suffix.lower() in (".fits", ".fit"):
            from astropy.io import fits

            if (image := fits.getdata(file)).dtype.names is None:
                return np.array(image, dtype=float)
    except (OSError, ValueError, IndexError, EOFError) as error:
        raise InputError(f"{file}: cannot be read as a matrix ({error}).") from error
    return _entries(read_table(file, option))


def _entries(table: DataTable) -> Array:
    """They may be NaN, in the rows of points that are cut out."""
    return np.column_stack([table.raw_numbers(i) for i in range(len(table.columns))]).astype(float)


def check_shot_noise(variances: Array, counts: Array, place: str) -> None:
    """Refuse variances far below Poisson's, which belong to other bins or other quantities."""
    if (bad := (counts >= 10) & (variances > 0) & (variances < counts / 10)).any():
        i = np.argmax(bad)
        raise InputError(
            f"{place}: bin {i + 1} has {counts[i]:g} clusters but a variance of "
            f"{variances[i]:.3g}, far below its shot noise. The matrix may be in another order "
            "than the data, as in some SACC files from before version 1.0. Give another."
        )


def check_covariance(
    matrix: Array,
    place: str,
    size: int | None = None,
    *,
    definite: bool = True,
    rows: Array | None = None,
) -> Array:
    """`matrix` with its rounding asymmetry removed, or an error that starts with `place`.

    If it was taken from a larger one, `rows` are its places in that, for the messages.
    """
    size = size or (len(matrix) if matrix.ndim else 1)
    if matrix.shape != (size, size):
        shape = " x ".join(map(str, matrix.shape)) or "a single number"
        raise InputError(
            f"{place}: the covariance is {shape}, but {size} x {size} is needed: one row and "
            "column for each data point, with richness varying fastest and no row labels."
        )
    number = (np.arange(size) if rows is None else rows) + 1
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"{place}: row {number[i]}, column {number[j]} is {matrix[i, j]}, not a number."
        )
    variance = np.diag(matrix)
    kind = "positive definite" if definite else "positive semi-definite"
    if (bad := variance <= 0 if definite else variance < 0).any():
        i = np.argmax(bad)
        raise InputError(
            f"{place}: the covariance is not {kind}: the variance in row {number[i]} is "
            f"{variance[i]:g}."
        )
    sigma = np.sqrt(np.where(variance > 0, variance, 1))
    correlation = matrix / np.outer(sigma, sigma)
    asymmetry = np.abs(correlation - correlation.T)
    if asymmetry.max() > _ROUNDING:
        i, j = np.unravel_index(np.argmax(asymmetry), matrix.shape)
        raise InputError(
            f"{place}: the covariance is not symmetric: row {number[i]}, column {number[j]} is "
            f"{matrix[i, j]:g}, but row {number[j]}, column {number[i]} is {matrix[j, i]:g}. "
            "Give both triangles of the matrix."
        )
    correlation = (correlation + correlation.T) / 2
    least = 1e-12 * size if definite else -_ROUNDING
    if lapack.dpotrf(correlation - least * np.eye(size))[1]:
        eigenvalues, vectors = np.linalg.eigh(correlation)
        worst = np.sort(number[np.argsort(-np.abs(vectors[:, 0]))[:2]])
        raise InputError(
            f"{place}: the covariance is not {kind}: its correlation matrix has the eigenvalue "
            f"{eigenvalues[0]:.3g}, mostly in rows {' and '.join(map(str, worst))}. It may have "
            "too few digits, or come from fewer samples than it has rows."
        )
    return (matrix + matrix.T) / 2
