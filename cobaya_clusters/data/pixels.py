"""A footprint on the sphere, as a list of HEALPix pixels."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from .output import FilePath

_SKY_DEG2 = 4 * np.pi * np.degrees(1) ** 2
MAX_NSIDE = 2048  # finer masks are averaged into these pixels, of 1.7 arcmin
_FINEST_NSIDE = 2**22  # 0.05 arcsec
_FRAMES = {
    **dict.fromkeys(["C", "Q", "CELESTIAL", "EQUATORIAL", "EQU", "ICRS", "FK5", ""], "C"),
    **dict.fromkeys(["G", "GALACTIC", "GAL"], "G"),
    **dict.fromkeys(["E", "ECLIPTIC"], "E"),
}


@dataclass(frozen=True, eq=False)
class Mask:
    """The pixels that a survey touches, in NESTED order, and the observed fraction of each."""

    nside: int
    pixels: Array
    fraction: Array
    #: The greatest redshift at which each pixel finds clusters, if the file says.
    z_max: Array | None = None
    #: The header's COORDSYS, in capitals.
    frame: str = "C"

    @property
    def area_deg2(self) -> float:
        return float(self.fraction.sum() / (12 * self.nside**2) * _SKY_DEG2)

    def share_reaching(self, z: Array) -> Array:
        """The share of the area that is observed at each redshift."""
        if self.z_max is None:
            return np.ones(len(z))
        seen = np.bincount(np.searchsorted(z, self.z_max, "right"), self.fraction, len(z) + 1)
        return np.cumsum(seen[::-1])[::-1][1:] / self.fraction.sum()

    def weights(self, z: Array) -> Array:
        """The relative number of clusters in each pixel, for a sample with these redshifts."""
        if self.z_max is None:
            return self.fraction
        z = np.sort(z)
        below = np.r_[0, np.cumsum(1 / np.maximum(self.share_reaching(z), 1e-3))]
        return self.fraction * below[np.searchsorted(z, self.z_max, "right")]

    def points(self, weights: Array, quantiles: Array) -> Array:
        """Equatorial unit vectors, (3, points), that follow `weights` for uniform `quantiles`.

        Nearby quantiles give nearby points, so evenly spread ones give evenly spread points.
        """
        total = np.r_[0, np.cumsum(weights)]
        place = quantiles * total[-1]
        row = np.searchsorted(total, place, "right").clip(max=len(weights)) - 1
        children = (_FINEST_NSIDE // self.nside) ** 2
        child = ((place - total[row]) / weights[row] * children).astype(np.int64)
        pixels = self.pixels[row] * children + child.clip(max=children - 1)
        return self._rotation.T @ extra("healpy").pix2vec(_FINEST_NSIDE, pixels, nest=True)

    def contains(self, vectors: Array) -> Array:
        """Whether each of these equatorial unit vectors is in an observed pixel."""
        pixels = extra("healpy").vec2pix(self.nside, *self._rotation @ vectors, nest=True)
        return np.isin(pixels, self.pixels)

    @cached_property
    def _rotation(self) -> Array:
        """From equatorial coordinates to the mask's."""
        if self.frame not in _FRAMES:
            raise InputError(f"The mask's COORDSYS is '{self.frame}'. It must be C, G or E.")
        return np.array(extra("healpy").Rotator(coord=["C", _FRAMES[self.frame]]).mat)

    def refined(self, nside: int) -> "Mask":
        """The same footprint in pixels that are at least this fine."""
        count = max(nside // self.nside, 1) ** 2
        pixels = (self.pixels[:, None] * count + np.arange(count)).ravel()
        z_max = None if self.z_max is None else self.z_max.repeat(count)
        return Mask(max(nside, self.nside), pixels, self.fraction.repeat(count), z_max, self.frame)

    @classmethod
    def cap(cls, area_deg2: float) -> "Mask":
        """A round cap about the south celestial pole, some 300 pixels across."""
        nside = int(np.clip(2 ** np.round(np.log2(300 * 58.6 / area_deg2**0.5)), 64, MAX_NSIDE))
        radius = np.arccos(max(1 - 2 * area_deg2 / _SKY_DEG2, -1))
        pixels = np.sort(extra("healpy").query_disc(nside, [0, 0, -1], radius, nest=True))
        return cls(nside, pixels, np.ones(len(pixels)))

    def write(self, path: FilePath) -> None:
        """Write the list of pixels, as FITS."""
        from astropy.table import Table

        header = {"NSIDE": self.nside, "ORDERING": "NESTED", "COORDSYS": self.frame}
        Table({"HPIX": self.pixels, "FRACGOOD": self.fraction}, meta=header).write(
            path, format="fits"
        )

    def map(self, nside: int) -> Array:
        """The observed fraction of every pixel of the sky, in RING order."""
        healpy = extra("healpy")
        ratio = max(self.nside // nside, 1) ** 2
        nested = np.bincount(self.pixels // ratio, self.fraction, 12 * self.nside**2 // ratio)
        return healpy.ud_grade(nested / ratio, nside, order_in="NESTED", order_out="RING")

    @cached_property
    def cl(self) -> Array:
        """The power spectrum of the mask divided by its integral, so that cl[0] = 1 / 4 pi."""
        # The transform costs nside^3: take about 128 pixels across the footprint, each of which is
        # 58.6 degrees / nside wide.
        nside = int(np.clip(2 ** np.ceil(np.log2(128 * 58.6 / self.area_deg2**0.5)), 128, 1024))
        cl = extra("healpy").anafast(self.map(nside), lmax=2 * nside, iter=0)
        return cl / (4 * np.pi * cl[0])


def unit_vectors(ra: Array, dec: Array) -> Array:
    """(3, points), from degrees."""
    ra, dec = np.radians(ra), np.radians(dec)
    return np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def extra(module: str, purpose: str = "A mask") -> Any:
    """Import an optional package, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module}: pip install {module}.") from error
