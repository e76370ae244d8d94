"""CosmoMC's acoustic angle theta_MC, in which Planck's results are published."""

import numpy as np

from ..aliases import Array

#: Near last scattering. The distance and the sound horizon are carried from here to the true z*.
Z_PIVOT = 1090.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# CosmoMC's sound horizon starts at a = 1e-8, which shortens it by 0.06 of Planck's error.
_FIRST, _LAST = 1e-8, 1 / (1 + Z_PIVOT)
_SCALE_FACTORS = _FIRST + (_LAST - _FIRST) * (_NODES + 1) / 2
#: Where `theta_mc` needs the expansion rate.
Z_HUBBLE = np.append(1 / _SCALE_FACTORS - 1, Z_PIVOT)


def theta_mc(ombh2: float, ommh2: float, hubble: Array, distance: float) -> float:
    """The sound horizon over the distance, at the z* of Hu & Sugiyama (1996), Eq. E-1.

    `hubble` is H/c in 1/Mpc at `Z_HUBBLE`; `distance` is the transverse comoving distance to
    `Z_PIVOT` in Mpc; `ommh2` includes massive neutrinos.
    """
    g1 = 0.0783 * ombh2**-0.238 / (1 + 39.5 * ombh2**0.763)
    g2 = 0.560 / (1 + 21.1 * ombh2**1.81)
    z_star = 1048 * (1 + 0.00124 * ombh2**-0.738) * (1 + g1 * ommh2**g2)
    a = 1 / (1 + Z_HUBBLE)
    sound_speed = (3 * (1 + 3e4 * ombh2 * a)) ** -0.5
    horizon = np.sum(_WEIGHTS * (sound_speed / (a * a * hubble))[:-1]) * (_LAST - _FIRST) / 2
    beyond = (z_star - Z_PIVOT) / hubble[-1]
    return float((horizon - sound_speed[-1] * beyond) / (distance + beyond))
