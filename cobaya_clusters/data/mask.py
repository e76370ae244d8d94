"""A survey's footprint, from a HEALPix map."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..aliases import Array
from ..errors import InputError
from .tables import FilePath, existing_file

_SKY_DEG2 = 4 * np.pi * np.degrees(1) ** 2


@dataclass(frozen=True)
class Mask:
    """`cl[l]` is the power spectrum of the mask divided by its integral, so cl[0] = 1 / 4 pi."""

    area_deg2: float
    cl: Array


def read_mask(path: FilePath, option: str = "mask") -> Mask:
    """Read a map of the observed fraction of each pixel; UNSEEN pixels are outside the survey."""
    file = existing_file(path, option)
    try:
        import healpy
    except ImportError as error:
        raise InputError(f"`{option}` needs healpy: pip install healpy.") from error
    try:
        with warnings.catch_warnings(action="ignore"):
            fraction, header = healpy.read_map(file, dtype=np.float64, h=True)
    except (OSError, ValueError, TypeError, KeyError, IndexError, AttributeError) as error:
        raise InputError(f"{file}: cannot be read as a HEALPix map ({error}).") from error
    if "ORDERING" not in dict(header):
        raise InputError(f"{file}: the header lacks ORDERING. Set it to RING or NESTED.")
    fraction[healpy.mask_bad(fraction)] = 0
    bad = ~((fraction >= 0) & (fraction <= 1 + 1e-6))
    if bad.any():
        raise InputError(
            f"{file}: pixel {np.argmax(bad)} (RING order) holds {fraction[np.argmax(bad)]:g}. A "
            "mask holds the observed fraction of each pixel, from 0 to 1, or UNSEEN."
        )
    if not fraction.any():
        raise InputError(f"{file}: the mask is empty.")

    # The transform costs nside^3: take about 128 pixels across the footprint, each of which is
    # 58.6 degrees / nside wide.
    area = float(fraction.mean() * _SKY_DEG2)
    nside = int(np.clip(2 ** np.ceil(np.log2(128 * 58.6 / np.sqrt(area))), 128, 1024))
    cl = healpy.anafast(healpy.ud_grade(fraction, nside), lmax=2 * nside, iter=0)
    return Mask(area, cl / (4 * np.pi * cl[0]))
