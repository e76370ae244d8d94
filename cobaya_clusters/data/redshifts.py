"""The redshift distribution of a sample of galaxies, from two lists or a table."""

from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..options import numbers
from .tables import read_table


def read_distribution(
    option: str, z: Any, n: Any, file: Any, highest: float
) -> tuple[Array, Array]:
    """Rising redshifts, up to `highest`, and the number at each, in any normalisation."""
    place = f"`{option}`"
    if (z is None) != (n is None) or (z is None) == (file is None):
        raise InputError(f"{place} needs either lists `z` and `n`, or a `file` with those columns.")
    if file is None:
        z, n = numbers(f"{option}: z", z), numbers(f"{option}: n", n)
    else:
        table = read_table(file, f"{option}: file")
        z, n = map(table.numbers, table.locate(("z", "redshift", "z_mid"), ("n", "nz", "dndz")))
        place = str(table.path)
    if z.ndim != 1 or z.shape != n.shape or len(z) < 2:
        raise InputError(f"{place}: z and n must be equally long, with two entries or more.")
    if not (z[0] >= 0 and z[-1] <= highest and (np.diff(z) > 0).all()):
        raise InputError(f"{place}: z must rise, between 0 and {highest:g}.")
    if not (np.isfinite(n).all() and n.min() >= 0 and n.max() > 0):
        raise InputError(f"{place}: n must be finite, never negative, and not all zero.")
    return z, n
