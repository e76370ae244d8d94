"""Draw halos from the mass function."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...aliases import Array
from ...errors import InputError
from ...halos.abundance import MAX_MASS, Halos

MAX_HALOS = 3e9
# Halos are uniform inside cells this small, which moves a bin's counts by about 1e-4.
_Z_STEP, _LN_MASS_STEP = 0.002, 0.01
_BATCH = 1_000_000


def _centres(low: float, high: float, widest: float) -> tuple[Array, float]:
    count = max(math.ceil((high - low) / widest), 10)
    step = (high - low) / count
    return low + step * (np.arange(count) + 0.5), step


@dataclass(frozen=True, eq=False)
class HaloCells:
    """The mean number and the bias of halos in small cells, (z, mass)."""

    z: Array
    ln_mass: Array
    steps: tuple[float, float]
    expected: Array
    bias: Array

    @classmethod
    def of(
        cls,
        halos: Halos,
        solid_angle: Callable[[Array], Array | float],
        z_range: tuple[float, float],
        min_mass: float,
        max_mass: float = MAX_MASS,
    ) -> "HaloCells":
        """`solid_angle` gives steradians at each redshift; masses are in Msun."""
        z, z_step = _centres(*z_range, _Z_STEP)
        ln_mass, mass_step = _centres(math.log(min_mass), math.log(max_mass), _LN_MASS_STEP)
        volume = solid_angle(z) * halos.cosmology.volume_element(z) * z_step
        expected = halos.dndlnM(z, np.exp(ln_mass)) * (volume[:, None] * mass_step)
        return cls(z, ln_mass, (z_step, mass_step), expected, halos.bias(z, np.exp(ln_mass)))

    def draw(
        self, rng: np.random.Generator, factor: Array | float = 1.0
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of (z, ln M, flat cell index), Poisson about `factor` times the mean."""
        mean = (self.expected * factor).ravel()
        if mean.sum() > MAX_HALOS:
            raise InputError(
                f"This mock needs {mean.sum():.2g} halos; the limit is {MAX_HALOS:.0g}. "
                "Use a smaller area or a higher richness cut."
            )
        number = rng.poisson(mean)
        breaks = np.searchsorted(number.cumsum(), np.arange(_BATCH, number.sum(), _BATCH))
        for cells in np.split(np.arange(len(number)), breaks):
            cell = np.repeat(cells, number[cells])
            row, column = np.divmod(cell, len(self.ln_mass))
            offset = rng.random((2, len(cell))) - 0.5
            z = self.z[row] + self.steps[0] * offset[0]
            yield z, self.ln_mass[column] + self.steps[1] * offset[1], cell
