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


def halofit(linear: Array, omega_m_z: Array) -> Array:
    """The nonlinear spectrum of Takahashi et al. 2012, from the linear one, (z, WAVENUMBERS).

    The terms in 1 + w and in the neutrino fraction are left out.
    """
    k = WAVENUMBERS
    delta2 = linear * k**3 / (2 * np.pi**2)
    # Newton's method finds the radius of the Gaussian filter in which the variance is one.
    radius, coarse = np.ones((len(linear), 1)), slice(None, None, 4)
    for _ in range(6):
        y2 = (k[coarse] * radius) ** 2
        filtered = delta2[:, coarse] * np.exp(-np.minimum(y2, 100)) * (4 * _STEP)
        variance = filtered.sum(1, keepdims=True)
        second, fourth = ((filtered * y2**i).sum(1, keepdims=True) / variance for i in (1, 2))
        radius = np.clip(radius * variance ** (0.5 / second), 4e-3, 1e3)
    n, curvature, y = 2 * second - 3, 4 * (second**2 + second - fourth), k * radius

    def fit(*coefficients: float) -> Array:
        return np.polyval(coefficients[::-1], n)

    a = 10 ** (fit(1.5222, 2.8553, 2.3706, 0.9903, 0.2250) - 0.6038 * curvature)
    b = 10 ** (fit(-0.5642, 0.5864, 0.5716) - 1.5474 * curvature)
    c = 10 ** (fit(0.3698, 2.0404, 0.8161) + 0.5869 * curvature)
    gamma = fit(0.1971, -0.0843) + 0.8460 * curvature
    alpha = np.abs(fit(6.0835, 1.3373, -0.1959) - 5.5274 * curvature)
    beta = fit(2.0379, -0.7354, 0.3157, 1.2490, 0.3980) - 0.1682 * curvature
    omega = omega_m_z[:, None]
    quasi_linear = delta2 * (1 + delta2) ** beta / (1 + alpha * delta2) * np.exp(-y / 4 - y**2 / 8)
    one_halo = a * y ** (3 * omega**-0.0307)
    one_halo /= 1 + b * y**omega**-0.0585 + (c * omega**0.0743 * y) ** (3 - gamma)
    one_halo /= 1 + 10 ** fit(5.2105, 3.6902) / y**2
    return (quasi_linear + one_halo) * (2 * np.pi**2) / k**3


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
    power = cosmology.power(WAVENUMBERS, z_nodes)
    xi = correlation(halofit(power, cosmology.omega_m(z_nodes)) if nonlinear else power)
    rows = zip(np.log(radius), polynomial_weights(nodes, ln_1pz) @ xi, strict=True)
    return np.array([np.interp(ln_r, LN_SEPARATIONS, row) for ln_r, row in rows])
