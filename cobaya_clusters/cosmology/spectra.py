"""A Boltzmann code's spectra on this package's own wavenumbers, which reach further."""

import math
from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_interp_spline

from ..aliases import Array
from ..errors import UnphysicalError
from .redshifts import interpolate

LN_K_STEP = 0.03
#: ln of the wavenumbers in 1/Mpc.
LN_K = np.arange(math.log(1e-5), math.log(1e3), LN_K_STEP)
_END = 0.5  # the e-folds of k, before the last one given, to which a continuation is matched


def linear_tail(rise: Array, beyond: Array) -> Array:
    """The change in ln P, `beyond` e-folds past the end, from its `rise` over the last `_END`.

    Far inside the horizon at equality P = k^(ns - 4) ln^2(k / k0). Matching k0 is some ten times
    more exact than a power law, and hardly depends on the ns assumed.
    """
    asymptote = 0.96 - 4
    inverse_log = np.maximum(np.expm1((_END * asymptote - rise) / 2) / -_END, 0)
    return asymptote * beyond + 2 * np.log1p(inverse_log * beyond)


def nonlinear_tail(rise: Array, beyond: Array) -> Array:
    """As `linear_tail`, inside halos: the slope relaxes to -2.5, as those of HMcode do."""
    asymptote, e_folds = -2.5, 1.6
    excess = (rise - _END * asymptote) / math.expm1(_END / e_folds)
    return asymptote * beyond - excess * np.expm1(-beyond / e_folds)


def resample_power(
    k: Array,
    z: Array,
    power: Array,
    z_nodes: Array,
    tail: Callable[[Array, Array], Array] = linear_tail,
    z_asked: Array | None = None,
) -> Array:
    """ln P(z, k) at `z_nodes` and `LN_K`. The code was asked at `z_asked`, by default the same."""
    if not (np.isfinite(power).all() and power.min() > 0):
        raise UnphysicalError("The Boltzmann code gave a spectrum that is not positive and finite.")
    z_asked = z_nodes if z_asked is None else z_asked
    rows = np.abs(z - z_asked[:, None]).argmin(axis=1)
    if np.abs(z[rows] - z_asked).max() < 1e-6:
        ln_power = interpolate(z_asked, np.log(power[rows]), z_nodes)
    else:  # CLASS gives its own redshifts, not those requested
        rising = np.argsort(z)
        ln_power = make_interp_spline(z[rising], np.log(power[rising]))(z_nodes)
    ln_k = np.log(k)
    spline = make_interp_spline(ln_k, ln_power.T, check_finite=False)
    first, last = np.searchsorted(LN_K, (ln_k[0], ln_k[-1]))
    inside = spline(np.append(LN_K[first:last], ln_k[-1] - _END)).T
    start, before_end, end = ln_power[:, :1], inside[:, -1:], ln_power[:, -1:]
    return np.hstack([
        start + (LN_K[:first] - ln_k[0]),
        inside[:, :-1],
        end + tail(end - before_end, LN_K[last:] - ln_k[-1]),
    ])  # fmt: skip
