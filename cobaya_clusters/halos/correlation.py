"""The clustering of the matter around halos."""

import math

import numpy as np
from scipy import fft

from ..aliases import Array
from ..cosmology.linear import LinearCosmology
from ..numerics.interpolation import lobatto_nodes, polynomial_weights

#: In 1/Mpc: fine enough for the baryon wiggles, and wide enough for FFTLog not to ring.
WAVENUMBERS = np.geomspace(1.1e-5, 950, 1024)
#: ln of the comoving distances in Mpc at which FFTLog gives the correlation function.
LN_SEPARATIONS = -np.log(WAVENUMBERS[::-1])
_STEP = float(np.log(WAVENUMBERS[1] / WAVENUMBERS[0]))


def correlation(power: Array) -> Array:
    """xi, (z, LN_SEPARATIONS), of spectra (z, WAVENUMBERS), by FFTLog."""
    k = WAVENUMBERS
    # Without the taper, the end of a nonlinear spectrum would ring at all radii.
    transform = fft.fht(power * k**1.5 * np.exp(-((k / 400) ** 4)), _STEP, mu=0.5, bias=-0.25)
    return transform * (k[::-1] / (2 * np.pi)) ** 1.5


def matter_correlation(
    cosmology: LinearCosmology, z: Array, radius: Array, nonlinear: bool
) -> Array:
    """The cdm+baryon correlation function at rising redshifts and comoving Mpc, (z, r)."""
    # It evolves smoothly, so a few redshifts serve for all.
    ln_1pz = np.log1p(z)
    count = 3 + math.ceil(6 * (ln_1pz[-1] - ln_1pz[0]))
    nodes = ln_1pz if len(z) <= count else lobatto_nodes(ln_1pz[0], ln_1pz[-1], count)
    z_nodes = np.clip(np.expm1(nodes), z[0], z[-1])
    power = cosmology.nonlinear_power if nonlinear else cosmology.power
    xi = correlation(power(WAVENUMBERS, z_nodes))
    rows = zip(np.log(radius), polynomial_weights(nodes, ln_1pz) @ xi, strict=True)
    return np.array([np.interp(ln_r, LN_SEPARATIONS, row) for ln_r, row in rows])
