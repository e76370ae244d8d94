"""The background and the cdm+baryon density field at any redshift. Units: Msun and Mpc."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array, Values
from ..errors import InputError
from ..numerics.interpolation import cubic_stencil, cubic_weights
from .distances import SPEED_OF_LIGHT, Distances
from .redshifts import interpolate
from .spectra import LN_K, LN_K_STEP

CRITICAL_DENSITY_OVER_H2 = 2.77536627e11  # Msun/Mpc^3

_LN_R_STEP = 0.125
_LN_R = np.arange(math.log(0.04), math.log(400), _LN_R_STEP)
_GROWTH_RADIUS = int(np.searchsorted(_LN_R, math.log(30)))  # the scale of sample variance


@cache
def _top_hat_kernels() -> Array:
    """The (k, 2 R) matrix that takes P(k) to sigma^2(R) and to dsigma^2/dln R / 6."""
    k = np.exp(LN_K)[:, None]
    x = k * np.exp(_LN_R)
    window = np.where(x < 0.01, 1 - x**2 / 10, 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    measure = k**3 * LN_K_STEP / (2 * np.pi**2)
    return np.hstack([measure * window**2, measure * window * (np.sin(x) / x - window)])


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
    ln_nonlinear_power: Array | None = None  #: likewise, if it was requested
    far: Distances | None = None  #: if distances were requested beyond `z_nodes`
    omega_b: float = math.nan  #: baryons today
    parameters: Values = field(default_factory=dict)  #: those requested as `cosmological`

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
        return interpolate(self.z_nodes, table, z)

    @cached_property
    def distances(self) -> Distances:
        """Distances as far as the request's `distances_to`, and at least to `z_max`."""
        nodes = self.z_nodes, self.comoving_nodes, self.transverse_nodes
        return self.far or Distances(self.h, *nodes)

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
        return self._spectrum(self.ln_power, k, z)

    def nonlinear_power(self, k: Array, z: ArrayLike) -> Array:
        """As `power`, with the Boltzmann code's nonlinear correction."""
        if self.ln_nonlinear_power is None:
            raise InputError(
                "The nonlinear spectrum was not computed. Request it as "
                "`halo_mass_function: {z: [...], nonlinear: true}`."
            )
        return self._spectrum(self.ln_nonlinear_power, k, z)

    def _spectrum(self, table: Array, k: Array, z: ArrayLike) -> Array:
        ln_k, rows = np.log(k), self._interpolate(table, np.atleast_1d(z))
        return np.exp([np.interp(ln_k, LN_K, row, -np.inf, -np.inf) for row in rows])

    @cached_property
    def _sigma_table(self) -> Array:
        """ln sigma and dln sigma/dln M, (z, 2, R)."""
        # BLAS is twice as fast with the large matrix first.
        table = (_top_hat_kernels().T @ np.exp(self.ln_power).T).T.reshape(-1, 2, len(_LN_R))
        table[:, 1] /= table[:, 0]
        table[:, 0] = 0.5 * np.log(table[:, 0])
        return table

    def sigma_and_slope(self, z: Array, mass: Array) -> tuple[Array, Array]:
        """sigma(M, z) in a top hat and dln sigma/dln M, each (z, mass).

        The masses, in Msun, are the same at every redshift or have a row for each.
        """
        ln_radius = np.log(mass * (3 / (4 * np.pi * self.rho_cb))) / 3
        position = (ln_radius - _LN_R[0]) / _LN_R_STEP
        table = self._interpolate(self._sigma_table.reshape(len(self.z_nodes), -1), z)
        table = table.reshape(len(z), 2, -1)
        if mass.ndim == 1:
            table = table @ cubic_weights(position, len(_LN_R)).T
        else:
            index, weights = cubic_stencil(position.ravel(), len(_LN_R))
            near = np.take_along_axis(table, index.reshape(len(z), 1, -1), axis=2)
            table = np.vecdot(near.reshape(len(z), 2, -1, 4), weights.reshape(len(z), 1, -1, 4))
        return np.exp(table[:, 0]), table[:, 1]

    def growth(self, z: ArrayLike) -> Array:
        """The linear growth factor on 30 Mpc, 1 today."""
        ln_sigma = self._sigma_table[:, 0, _GROWTH_RADIUS]
        return np.exp(self._interpolate(ln_sigma - ln_sigma[0], z))
