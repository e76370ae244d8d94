"""P(observed | true richness, z) of redMaPPer: Costanzi et al. 2019 (arXiv:1807.07072), Eq. 15.

The observed richness is Normal(mu, sigma). With probability f_prj, projection adds an exponential
of rate tau; independently, with probability f_msk, masking subtracts Uniform(0, true richness).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from ..aliases import Array
from ..data.screening import placeholders
from ..data.tables import read_table
from ..errors import InputError

_COLUMNS = ("z", "lambda_true", "tau", "mu", "sigma", "f_msk", "f_prj")
# The DES Y1 file does not state its own grid.
_DES_Z = np.linspace(0.1, 0.8, 15).round(2)
_DES_RICHNESS = np.array(
    [
        *(1, 3, 5, 7, 9, 12, 15.5556, 20, 24, 26.1111, 30, 36.6667, 40, 47.2222, 57.7778),
        *(68.3333, 78.8889, 89.4444, 100, 120, 140, 160),
    ]
)


@dataclass(frozen=True)
class Scatter:
    """The distribution of the observed richness, for arrays of true richness and redshift."""

    true: Array
    tau: Array
    mu: Array
    sigma: Array
    f_msk: Array
    f_prj: Array

    def above(self, observed: float) -> Array:
        """P(observed richness > `observed`)."""
        if observed == np.inf:
            return np.zeros_like(self.mu)
        _, tail, excess = self._unmasked(observed)
        masked = (excess - self._unmasked(observed + self.true)[2]) / self.true
        return (1 - self.f_msk) * tail + self.f_msk * masked

    def density(self, observed: Array) -> Array:
        """The probability per unit of observed richness."""
        density, tail, _ = self._unmasked(observed)
        masked = (tail - self._unmasked(observed + self.true)[1]) / self.true
        return (1 - self.f_msk) * density + self.f_msk * masked

    def draw(self, rng: np.random.Generator) -> Array:
        shape = self.mu.shape
        projected = (rng.random(shape) < self.f_prj) * rng.exponential(1 / self.tau)
        masked = (rng.random(shape) < self.f_msk) * rng.uniform(0, self.true)
        return rng.normal(self.mu, self.sigma) + projected - masked

    def _unmasked(self, y: Array | float) -> tuple[Array, Array, Array]:
        """Before masking: the density at y, the probability above y, and its integral above y."""
        u = (y - self.mu) / self.sigma
        rate = self.tau * self.sigma
        normal, upper = np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi), ndtr(-u)
        # The chance that the normal draw is below y and the exponential carries it above.
        carried = np.exp(rate * (rate / 2 - u) + log_ndtr(u - rate))
        return (
            (1 - self.f_prj) * normal / self.sigma + self.f_prj * self.tau * carried,
            upper + self.f_prj * carried,
            self.sigma * (normal - u * upper) + self.f_prj * (upper + carried) / self.tau,
        )


@dataclass(frozen=True, eq=False)
class ProjectionTable:
    """`values` holds tau, mu, sigma, f_msk and f_prj, in the shape (5, z, true richness)."""

    z: Array
    richness: Array
    values: Array

    def at(self, z: Array, true: Array) -> Scatter:
        """Interpolate bilinearly. Beyond the table the edge holds, but mu scales with richness."""
        z, true = np.broadcast_arrays(z, true)
        i, next_i, u = _bracket(self.z, z)
        j, next_j, v = _bracket(self.richness, true)
        tau, mu, sigma, f_msk, f_prj = (
            (1 - u) * ((1 - v) * grid[i, j] + v * grid[i, next_j])
            + u * ((1 - v) * grid[next_i, j] + v * grid[next_i, next_j])
            for grid in self.values
        )
        mu = mu * true / np.clip(true, self.richness[0], self.richness[-1])
        return Scatter(true, tau, mu, sigma, f_msk, f_prj)


def _bracket(nodes: Array, x: Array) -> tuple[Array, Array, Array]:
    position = np.interp(x, nodes, np.arange(len(nodes)))
    below = position.astype(int)
    return below, np.minimum(below + 1, len(nodes) - 1), position - below


def read_projection_table(source: Any) -> ProjectionTable:
    """Read rows of `_COLUMNS` in any order, or the file of the DES Y1 release."""
    given = read_table(source, "projection_table")
    file = given.path
    if len(given) >= 5 and len(given.columns) == _DES_Z.size * _DES_RICHNESS.size:
        first_rows = np.column_stack([given.raw_numbers(i)[:5] for i in range(len(given.columns))])
        table = ProjectionTable(_DES_Z, _DES_RICHNESS, first_rows.reshape(5, _DES_Z.size, -1))
    elif len(given):
        indices = given.locate(*_COLUMNS)
        table = _from_rows(file, np.column_stack(list(map(given.numbers, indices))))
    else:
        raise given.error("the table has no rows.")

    tau, mu, sigma, f_msk, f_prj = table.values
    marked = [placeholders(grid.ravel()).reshape(grid.shape) for grid in table.values]
    for name, good, rule in (
        ("each value", ~np.any(marked, axis=0), "a measurement rather than a placeholder"),
        ("tau", (tau > 0) & np.isfinite(tau), "positive"),
        ("mu", np.isfinite(mu), "finite"),
        ("sigma", (sigma > 0) & np.isfinite(sigma), "positive"),
        ("f_msk", (f_msk >= 0) & (f_msk <= 1), "between 0 and 1"),
        ("f_prj", (f_prj >= 0) & (f_prj <= 1), "between 0 and 1"),
    ):
        if not good.all():
            i, j = np.argwhere(~good)[0]
            raise InputError(
                f"{file}: {name} must be {rule}, but is not at z = {table.z[i]:g}, "
                f"lambda_true = {table.richness[j]:g}."
            )
    return table


def _from_rows(file: Path, rows: Array) -> ProjectionTable:
    z, richness = np.unique(rows[:, 0]), np.unique(rows[:, 1])
    pairs = np.unique(rows[:, :2], axis=0)
    complete = len(rows) == len(pairs) == z.size * richness.size
    if not (complete and np.isfinite(pairs).all() and z[0] >= 0 and richness[0] > 0):
        raise InputError(
            f"{file}: its {len(rows)} rows must hold each pair of its {z.size} redshifts and "
            f"{richness.size} true richnesses once, and these must be positive."
        )
    ordered = rows[np.lexsort((rows[:, 1], rows[:, 0])), 2:]
    return ProjectionTable(z, richness, ordered.T.reshape(5, z.size, richness.size))
