"""Samples of galaxies, each with a redshift distribution and a linear bias."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...aliases import Array
from ...data.redshifts import read_distribution
from ...options import number
from ...survey.survey import MAX_REDSHIFT
from .shells import Shell, depth, redshift_per_depth

_TAIL = 1e-5  # the share of a sample that may be dropped at each end
_MISFIT = 3e-5  # the share of the integral of n^2 that a panel's cubic may miss


@dataclass(frozen=True, eq=False)
class GalaxySample:
    """dN/dz is `n` at `z`, inline or in a `file`; linear between them, and zero outside."""

    z: Any = None
    n: Any = None
    file: Any = None
    magnification: float = 0.0  #: the change in their density per unit convergence, 5 s - 2
    density_arcmin2: float | None = None  #: for the model of the errors

    def __post_init__(self) -> None:
        if self.density_arcmin2 is not None:
            number("clustering: galaxies: density_arcmin2", self.density_arcmin2, above=0)

    @cached_property
    def table(self) -> tuple[Array, Array]:
        """z and dN/dz, which integrates to one, without its negligible tails."""
        z, n = read_distribution("clustering: galaxies", self.z, self.n, self.file, MAX_REDSHIFT)
        below = np.r_[0, np.cumsum((n[1:] + n[:-1]) * np.diff(z) / 2)]
        first, last = np.searchsorted(below / below[-1], [_TAIL, 1 - _TAIL])
        return z[first - 1 : last + 1], n[first - 1 : last + 1] / below[-1]

    @cached_property
    def _knots(self) -> Array:
        z = self.table[0]
        return depth(np.maximum(z, 1e-4 * z[-1]))

    def _sampled(self, low: float, high: float) -> tuple[Shell, Array]:
        """Panels on which dN/dz is smooth, and the share of the sample at each of their points."""
        knots = self._knots
        fine = Shell((low, *knots[(low < knots) & (knots < high)].tolist(), high))
        return fine, np.interp(fine.z, *self.table, left=0, right=0) * fine.dz

    def shares(self, shell: Shell) -> Array:
        """The share of the sample at each of `shell.z`, from the best cubic on each panel."""
        return np.concatenate([self._on_panel(*panel) for panel in pairwise(shell.breaks)])

    def _on_panel(self, low: float, high: float) -> Array:
        fine, shares = self._sampled(low, high)
        return shares @ Shell((low, high)).cubics(fine.depths[None])[1][0]

    def refined(self, breaks: Array) -> Array:
        """These panels, divided until cubics follow the distribution."""
        return np.array([breaks[0], *(end for p in pairwise(breaks) for end in self._ends(*p))])

    def _ends(self, low: float, high: float) -> Iterator[float]:
        inside = self._knots[(low + 1e-6 < self._knots) & (self._knots < high - 1e-6)]
        fitted = _mean_square(Shell((low, high)), self._on_panel(low, high))
        if inside.size and _mean_square(*self._sampled(low, high)) - fitted > self._tolerance:
            middle = float(inside[len(inside) // 2])
            yield from self._ends(low, middle)
            yield from self._ends(middle, high)
        else:
            yield high

    @cached_property
    def _tolerance(self) -> float:
        return _MISFIT * _mean_square(*self._sampled(self._knots[0], self._knots[-1]))


def _mean_square(shell: Shell, shares: Array) -> float:
    """The integral over depth of the square of the number per unit depth."""
    return float(np.sum(shares**2 * redshift_per_depth(shell.z) / shell.dz))
