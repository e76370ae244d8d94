"""The background and the cdm+baryon density field at any redshift. Units: Msun and Mpc."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array, Values
from ..errors import InputError
from ..numerics.interpolation import cubic_stencil, cubic_weights, spline
from .distances import SPEED_OF_LIGHT, Distances
from .redshifts import interpolate
from .spectra import LN_K, LN_K_NODES, LN_K_STEP

CRITICAL_DENSITY_OVER_H2 = 2.77536627e11  # Msun/Mpc^3

_MIDDLE, _HALF_SPAN = math.log(0.1), math.log(1e4) + 1e-9  # of ln k
_LN_R_STEP = 0.125
_LN_R = np.arange(math.log(0.04), math.log(400), _LN_R_STEP)
_GROWTH_RADIUS = int(np.searchsorted(_LN_R, math.log(30)))  # the scale of sample variance


@cache
def _top_hat_kernels() -> Array:
    """The (k, 2 R) matrix that takes P at `LN_K_NODES` to sigma^2(R) and to dsigma^2/dln R / 6."""
    k = np.exp(LN_K)[:, None]
    x = k * np.exp(_LN_R)
    window = np.where(x < 0.01, 1 - x**2 / 10, 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    measure = k**3 * LN_K_STEP / (2 * np.pi**2)
    kernels = np.hstack([measure * window**2, measure * window * (np.sin(x) / x - window)])

    def trend(ln_k: Array) -> Array:
        """A typical spectrum, the ratio to which is smooth."""
        return np.exp(ln_k - 1.8 * np.log1p(np.exp(2 * ln_k) / 0.03**2))

    return spline(LN_K_NODES, np.diag(1 / trend(LN_K_NODES)), LN_K) * trend(LN_K) @ kernels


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
        table = np.array([self.hubble_nodes, self.comoving_nodes, self.transverse_nodes])
        table[1:, 1:] /= np.log1p(self.z_nodes[1:])
        table[1:, 0] = SPEED_OF_LIGHT / table[0, 0]
        return np.log(table).T

    def background(self, z: ArrayLike) -> tuple[Array, Array, Array]:
        """H in km/s/Mpc, and the radial and transverse comoving distances."""
        table, scale = np.exp(self._interpolate(self._ln_background, z)), np.log1p(z)
        return table[..., 0], table[..., 1] * scale, table[..., 2] * scale

    def hubble(self, z: ArrayLike) -> Array:
        return np.exp(self._interpolate(self._ln_background[:, 0], z))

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
        return self.omega_m0 * (100 * self.h) ** 2 * np.add(1.0, z) ** 3 / self.hubble(z) ** 2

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
        ln_k, rows = np.log(k), self._interpolate(table, np.asarray(z).reshape(-1))
        within = np.minimum(np.maximum(ln_k, LN_K[0]), LN_K[-1]).ravel()
        power = np.exp(spline(LN_K_NODES, rows, within)).reshape(-1, *ln_k.shape)
        return power * (np.abs(ln_k - _MIDDLE) < _HALF_SPAN)

    @cached_property
    def _sigma_table(self) -> Array:
        """ln sigma and dln sigma/dln M, (z, 2, R)."""
        table = np.exp(self.ln_power).dot(_top_hat_kernels()).reshape(-1, 2, len(_LN_R))
        variance = table[:, 0]
        table[:, 1] /= variance
        np.multiply(np.log(variance), 0.5, out=variance)
        return table

    def sigma_and_slope(self, z: Array, mass: Array) -> tuple[Array, Array]:
        """sigma(M, z) in a top hat and dln sigma/dln M, each (z, mass).

        The masses, in Msun, are the same at every redshift or have a row for each.
        """
        lightest = 4 * math.pi / 3 * self.rho_cb * math.exp(3 * _LN_R[0])
        position = np.log(mass / lightest) / (3 * _LN_R_STEP)
        table = self._interpolate(self._sigma_table.reshape(len(self.z_nodes), -1), z)
        if mass.ndim == 1:
            in_radius = cubic_weights(position, len(_LN_R))
            table = table.reshape(-1, len(_LN_R)).dot(in_radius.T).reshape(len(z), 2, -1)
        else:
            index, weights = cubic_stencil(position.ravel(), len(_LN_R))
            near = np.take_along_axis(
                table.reshape(len(z), 2, -1), index.reshape(len(z), 1, -1), axis=2
            )
            table = np.vecdot(near.reshape(len(z), 2, -1, 4), weights.reshape(len(z), 1, -1, 4))
        return np.exp(table[:, 0]), table[:, 1]

    def growth(self, z: ArrayLike) -> Array:
        """The linear growth factor on 30 Mpc, 1 today."""
        ln_sigma = self._sigma_table[:, 0, _GROWTH_RADIUS]
        return np.exp(self._interpolate(ln_sigma - ln_sigma[0], z))
