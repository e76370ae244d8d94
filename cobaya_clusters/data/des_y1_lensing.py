"""The DES Y1 redMaPPer profiles of McClintock et al. 2019."""

from pathlib import Path

import numpy as np

from ..aliases import Array

_STEM = "full-unblind-v2-mcal-zmix_y1"
_RADIUS_EDGES = np.geomspace(0.0323, 30, 16)


def read_des_y1_lensing(folder: Path) -> dict[str, Array]:
    """The published arrays by name: physical Mpc and Msun/pc^2, for Omega_m = 0.3 and h = 0.7."""

    def each_bin(pattern: str) -> Array:
        # The files number their richness bins from 0, and those above a richness of 20 are 3-6.
        names = [[pattern.format(z=z, l=i) for i in range(3, 7)] for z in range(3)]
        return np.array([[np.loadtxt(folder / name) for name in row] for row in names])

    # Boosts are published for the 4th to the 14th annulus; the nearest serves for the others.
    boost = each_bin(f"boost/{_STEM}clust_l{{l}}_z{{z}}_zpdf_boost.dat")[..., 1]
    return {
        "radius_edges": _RADIUS_EDGES,
        "profiles": each_bin(f"deltasigma/{_STEM}subtr_l{{l}}_z{{z}}_profile.dat")[..., 1],
        "profiles_covariance": each_bin("deltasigma/SAC_z{z}_l{l}.txt"),
        "boost": np.pad(boost, [(0, 0), (0, 0), (3, 1)], mode="edge"),
    }
