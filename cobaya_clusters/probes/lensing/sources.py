"""The settings of the lensed galaxies, and of the cosmology that a measurement assumed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc

from ...aliases import Array
from ...cosmology.distances import Distances
from ...data.redshifts import read_distribution
from ...errors import InputError
from ...options import number
from .geometry import MAX_SOURCE_Z, Sources
from .noise import Noise

_SOURCE_SLICES = 80


@dataclass(frozen=True)
class AssumedCosmology:
    """The flat LCDM model in which angles and shears were turned into lengths and densities."""

    Omega_m: float
    h: float | None = None

    def distances(self, units: str) -> Distances:
        if self.h is None and not units.endswith("_h"):
            raise InputError(f"`lensing: assumed_cosmology` needs `h`, since `units` is {units}.")
        return Distances.flat(
            number("lensing: assumed_cosmology: Omega_m", self.Omega_m, above=0, at_most=1),
            number(
                "lensing: assumed_cosmology: h",
                1 if self.h is None else self.h,
                above=0.1,
                at_most=2,
            ),
        )


@dataclass(frozen=True)
class SourceSettings:
    """One plane `z`; a histogram `n` at centres `z`, inline or in a `file`; or a `mean_z`."""

    z: Any = None
    n: Any = None
    file: Any = None
    mean_z: float | None = None
    gap: float = 0.1
    density_arcmin2: float | None = None
    shape_noise: float = 0.27

    @property
    def noise(self) -> Noise | None:
        if self.density_arcmin2 is None:
            return None
        return Noise(
            number("lensing: sources: density_arcmin2", self.density_arcmin2, above=0),
            number("lensing: sources: shape_noise", self.shape_noise, above=0, at_most=1),
        )

    def sources(self) -> Sources:
        given = [key for key in ("z", "n", "file", "mean_z") if getattr(self, key) is not None]
        if given not in (["z"], ["z", "n"], ["file"], ["mean_z"]):
            raise InputError(
                "`lensing: sources` needs exactly one of: a single redshift `z`; lists `z` and "
                f"`n`; a `file` with those columns; `mean_z`. It has: {', '.join(given) or 'none'}."
            )
        gap = number("lensing: sources: gap", self.gap, above=-1e-9)
        if given == ["z"]:
            z = number("lensing: sources: z", self.z, above=0.01, at_most=MAX_SOURCE_Z)
            return Sources(np.array([z - 1e-4, z + 1e-4]), np.ones(1), gap)
        edges, cumulative = self._smail() if given == ["mean_z"] else self._histogram()
        slices = np.linspace(edges[0], edges[-1], _SOURCE_SLICES + 1)
        return Sources(slices, np.diff(np.interp(slices, edges, cumulative)) / cumulative[-1], gap)

    def _smail(self) -> tuple[Array, Array]:
        """n(z) = z^2 exp(-(z / z0)^1.5), up to where 2e-4 of it remains."""
        mean = number("lensing: sources: mean_z", self.mean_z, above=0.05, at_most=3)
        x = np.linspace(0, 5, _SOURCE_SLICES + 1)
        return x * mean / math.gamma(8 / 3), gammainc(2, x**1.5)

    def _histogram(self) -> tuple[Array, Array]:
        z, n = read_distribution("lensing: sources", self.z, self.n, self.file, MAX_SOURCE_Z)
        middles = (z[1:] + z[:-1]) / 2
        edges = np.r_[max(2 * z[0] - middles[0], 0), middles, 2 * z[-1] - middles[-1]]
        filled = np.flatnonzero(n)
        keep = slice(filled[0], filled[-1] + 2)
        return edges[keep], np.r_[0, np.cumsum(n * np.diff(edges))][keep]
