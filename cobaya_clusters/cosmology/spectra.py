"""A Boltzmann code's spectra on this package's own wavenumbers, which reach further."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.interpolate import make_interp_spline

from ..aliases import Array
from ..errors import UnphysicalError
from ..numerics.interpolation import spline
from .redshifts import interpolate

LN_K_STEP = 0.03
#: ln of wavenumbers in 1/Mpc that are fine enough for a plain sum over a spectrum.
LN_K = np.arange(math.log(1e-5), math.log(1e3), LN_K_STEP)
_END = 0.5  # the e-folds of k, before the last one given, to which a continuation is matched


def _nodes() -> Array:
    """Close together among the acoustic peaks, and far apart where ln P is nearly straight."""
    k = [1e-5, 1e-3, 0.01, 0.05, 0.4, 1, 10, 1e3]
    spacing = [0.5, 0.3, 0.1, 0.04, 0.04, 0.1, 0.3, 0.5]
    count = np.cumsum(LN_K_STEP / np.interp(LN_K, np.log(k), spacing))
    return np.interp(np.linspace(count[0], count[-1], round(count[-1])), count, LN_K)


#: Where spectra are stored, to be interpolated by a spline.
LN_K_NODES = _nodes()


def linear_tail(rise: Array, beyond: Array) -> Array:
    """The change in ln P, `beyond` e-folds past the end, from its `rise` over the last `_END`.

    Far inside the horizon at equality P = k^(ns - 4) ln^2(k / k0). Matching k0 is some ten times
    more exact than a power law, and hardly depends on the ns assumed.
    """
    asymptote = 0.96 - 4
    inverse_log = np.maximum(np.expm1(0.5 * _END * asymptote - 0.5 * rise) / -_END, 0)
    return asymptote * beyond + 2 * np.log1p(inverse_log * beyond)


def nonlinear_tail(rise: Array, beyond: Array) -> Array:
    """As `linear_tail`, inside halos: the slope relaxes to -2.5, as those of HMcode do."""
    asymptote, e_folds = -2.5, 1.6
    excess = (rise - _END * asymptote) / math.expm1(_END / e_folds)
    return asymptote * beyond - excess * np.expm1(-beyond / e_folds)


@lru_cache(maxsize=8)
def _to_nodes(given: bytes, asked: bytes, wanted: bytes) -> tuple[Array, Array]:
    """Which of the code's redshifts to use, and the matrix from them to the wanted ones."""
    z, z_asked, z_nodes = map(np.frombuffer, (given, asked, wanted))
    rows = np.abs(z - z_asked[:, None]).argmin(axis=1)
    if np.abs(z[rows] - z_asked).max() < 1e-6:
        return rows, interpolate(z_asked, np.eye(len(rows)), z_nodes)
    rising = np.argsort(z)  # CLASS gives its own redshifts, not those requested
    return rising, make_interp_spline(z[rising], np.eye(len(z)))(z_nodes)


def resample_power(
    k: Array,
    z: Array,
    power: Array,
    z_nodes: Array,
    tail: Callable[[Array, Array], Array] = linear_tail,
    z_asked: Array | None = None,
) -> Array:
    """ln P at `z_nodes` and `LN_K_NODES`. The code was asked at `z_asked`, by default the same."""
    if not (power.min() > 0 and power.max() < math.inf):
        raise UnphysicalError("The Boltzmann code gave a spectrum that is not positive and finite.")
    redshifts = z, z_nodes if z_asked is None else z_asked, z_nodes
    rows, to_nodes = _to_nodes(*(np.asarray(each, float).tobytes() for each in redshifts))
    ln_k, ln_power = np.log(k), to_nodes.dot(np.log(power[rows]))
    start, end = float(ln_k[0]), float(ln_k[-1])
    last = LN_K_NODES.searchsorted(end)
    at = np.maximum(np.concatenate([LN_K_NODES[:last], [end - _END]]), start)
    inside, at_end = spline(ln_k, ln_power, at), ln_power[:, -1:]
    beyond = at_end + tail(at_end - inside[:, -1:], LN_K_NODES[last:] - end)
    # Below the first wavenumber, P is proportional to k.
    return np.concatenate([inside[:, :-1] + (LN_K_NODES[:last] - at[:-1]), beyond], axis=1)
