"""Distances and the linear cdm+baryon density field at any redshift. Units: Msun and Mpc."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline

from ..aliases import Array
from ..errors import InputError, UnphysicalError
from ..numerics.interpolation import cubic_weights, lobatto_nodes, polynomial_weights

SPEED_OF_LIGHT = 299792.458  # km/s
CRITICAL_DENSITY_OVER_H2 = 2.77536627e11  # Msun/Mpc^3

_LN_K_STEP, _LN_R_STEP = 0.03, 0.125
_LN_K = np.arange(math.log(1e-5), math.log(1e3), _LN_K_STEP)
_LN_R = np.arange(math.log(0.04), math.log(400), _LN_R_STEP)
_GROWTH_RADIUS = int(np.searchsorted(_LN_R, math.log(30)))  # the scale of sample variance


def redshift_nodes(z_max: float) -> Array:
    """Where to ask the Boltzmann code, for 1e-5 by polynomial interpolation in ln(1 + z).

    They are round numbers, because nearly equal redshifts make Cobaya's splines noisy.
    """
    top = math.log1p(max(0.5, math.ceil(z_max * 10 - 1e-9) / 10))
    return np.expm1(lobatto_nodes(0, top, 4 + math.ceil(3.5 * top))).round(2)


def resample_power(k: Array, z: Array, power: Array, z_nodes: Array) -> Array:
    """ln P(z, k) at `z_nodes` and this module's wavenumbers, extended beyond the given ones."""
    if not (np.isfinite(power).all() and power.min() > 0):
        raise UnphysicalError("The Boltzmann code gave a spectrum that is not positive and finite.")
    rows = np.abs(z - z_nodes[:, None]).argmin(axis=1)
    if np.abs(z[rows] - z_nodes).max() < 1e-6:
        ln_power = np.log(power[rows])
    else:  # CLASS gives its own redshifts, not those requested
        rising = np.argsort(z)
        ln_power = make_interp_spline(z[rising], np.log(power[rising]))(z_nodes)
    ln_k = np.log(k)
    spline = make_interp_spline(ln_k, ln_power.T, check_finite=False)
    first, last = np.searchsorted(_LN_K, (ln_k[0], ln_k[-1]))
    inside = spline(np.append(_LN_K[first:last], ln_k[-1] - 0.5)).T
    start, before_end, end = ln_power[:, :1], inside[:, -1:], ln_power[:, -1:]
    # Far inside the horizon at equality P = k^(ns - 4) ln^2(k / k0). Matching k0 to the last half
    # e-fold is some ten times more exact than a power law, and hardly depends on the ns assumed.
    asymptote = 0.96 - 4
    inverse_log = np.maximum(-2 * np.expm1((before_end - end + 0.5 * asymptote) / 2), 0)
    beyond = _LN_K[last:] - ln_k[-1]
    return np.hstack([
        start + (_LN_K[:first] - ln_k[0]),
        inside[:, :-1],
        end + asymptote * beyond + 2 * np.log1p(inverse_log * beyond),
    ])  # fmt: skip


@cache
def _top_hat_kernels() -> Array:
    """The (k, 2 R) matrix that takes P(k) to sigma^2(R) and to dsigma^2/dln R / 6."""
    k = np.exp(_LN_K)[:, None]
    x = k * np.exp(_LN_R)
    window = np.where(x < 0.01, 1 - x**2 / 10, 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    measure = k**3 * _LN_K_STEP / (2 * np.pi**2)
    return np.hstack([measure * window**2, measure * window * (np.sin(x) / x - window)])


@lru_cache(maxsize=32)
def _redshift_weights(node_bytes: bytes, z_bytes: bytes) -> Array:
    """Every step of a chain asks for the same few sets of redshifts."""
    nodes, z = np.frombuffer(node_bytes), np.frombuffer(z_bytes)
    if z.size and not (z.min() >= 0 and z.max() <= nodes[-1] + 1e-9):
        raise InputError(
            f"Redshifts must lie between 0 and {nodes[-1]:g}, but they reach from {z.min():g} "
            f"to {z.max():g}. Request the highest in `halo_mass_function: {{z: [...]}}`."
        )
    return polynomial_weights(np.log1p(nodes), np.log1p(z))


@dataclass(frozen=True, eq=False)
class LinearCosmology:
    """A Boltzmann code's results at `z_nodes`, which start at 0. Compares by identity."""

    z_nodes: Array
    hubble_nodes: Array  #: km/s/Mpc
    comoving_nodes: Array  #: radial comoving distance
    transverse_nodes: Array  #: (1 + z) times the angular diameter distance
    ln_power: Array  #: from `resample_power`, (z, k)
    omega_cb: float  #: cdm and baryons today
    omega_m0: float  #: with massive neutrinos

    @cached_property
    def h(self) -> float:
        return float(self.hubble_nodes[0]) / 100

    @property
    def rho_cb(self) -> float:
        """The comoving density of cdm and baryons."""
        return self.omega_cb * CRITICAL_DENSITY_OVER_H2 * self.h**2

    @property
    def rho_m(self) -> float:
        """The comoving density of all matter."""
        return self.omega_m0 * CRITICAL_DENSITY_OVER_H2 * self.h**2

    @property
    def z_max(self) -> float:
        return float(self.z_nodes[-1])

    def _interpolate(self, table: Array, z: ArrayLike) -> Array:
        """Rows of `table` at redshifts of any shape."""
        z = np.asarray(z, dtype=float)
        weights = _redshift_weights(self.z_nodes.tobytes(), z.tobytes())
        return (weights @ table).reshape(z.shape + table.shape[1:])

    @cached_property
    def _ln_background(self) -> Array:
        """ln H, and ln of both distances over ln(1 + z), which are smooth at z = 0."""
        distances = np.stack([self.comoving_nodes, self.transverse_nodes], axis=-1)
        distances[1:] /= np.log1p(self.z_nodes[1:, None])
        distances[0] = SPEED_OF_LIGHT / self.hubble_nodes[0]
        return np.log(np.column_stack([self.hubble_nodes, distances]))

    def background(self, z: ArrayLike) -> tuple[Array, Array, Array]:
        """H in km/s/Mpc, and the radial and transverse comoving distances."""
        table, scale = np.exp(self._interpolate(self._ln_background, z)), np.log1p(z)
        return table[..., 0], table[..., 1] * scale, table[..., 2] * scale

    def hubble(self, z: ArrayLike) -> Array:
        return self.background(z)[0]

    def comoving_distance(self, z: ArrayLike) -> Array:
        return self.background(z)[1]

    def transverse_distance(self, z: ArrayLike) -> Array:
        return self.background(z)[2]

    def volume_element(self, z: ArrayLike) -> Array:
        """Comoving volume per steradian and unit redshift."""
        hubble, _, transverse = self.background(z)
        return transverse**2 * SPEED_OF_LIGHT / hubble

    def omega_m(self, z: ArrayLike) -> Array:
        """All matter as a fraction of the critical density at z."""
        return self.omega_m0 * np.add(1, z) ** 3 * (100 * self.h / self.hubble(z)) ** 2

    def power(self, k: Array, z: ArrayLike) -> Array:
        """The linear cdm+baryon spectrum, (z, k); zero outside 1e-5 < k Mpc < 1e3."""
        rows = self._interpolate(self.ln_power, np.atleast_1d(z))
        return np.exp([np.interp(np.log(k), _LN_K, row, -np.inf, -np.inf) for row in rows])

    @cached_property
    def _sigma_table(self) -> Array:
        """ln sigma and dln sigma/dln M, (z, 2, R)."""
        # BLAS is twice as fast with the large matrix first.
        table = (_top_hat_kernels().T @ np.exp(self.ln_power).T).T.reshape(-1, 2, len(_LN_R))
        table[:, 1] /= table[:, 0]
        table[:, 0] = 0.5 * np.log(table[:, 0])
        return table

    def sigma_and_slope(self, z: Array, mass: Array) -> tuple[Array, Array]:
        """sigma(M, z) in a top hat and dln sigma/dln M, each (z, mass)."""
        ln_radius = np.log(mass * (3 / (4 * np.pi * self.rho_cb))) / 3
        in_radius = cubic_weights((ln_radius - _LN_R[0]) / _LN_R_STEP, len(_LN_R))
        table = self._interpolate(self._sigma_table.reshape(len(self.z_nodes), -1), z)
        table = table.reshape(len(z), 2, -1) @ in_radius.T
        return np.exp(table[:, 0]), table[:, 1]

    def growth(self, z: ArrayLike) -> Array:
        """The linear growth factor on 30 Mpc, 1 today."""
        ln_sigma = self._sigma_table[:, 0, _GROWTH_RADIUS]
        return np.exp(self._interpolate(ln_sigma - ln_sigma[0], z))
