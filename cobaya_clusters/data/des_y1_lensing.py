"""The DES Y1 redMaPPer profiles of McClintock et al. 2019, as settings of `lensing`."""

from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from .tables import existing_file

_STEM = "full-unblind-v2-mcal-zmix_y1"
_RADIUS_EDGES = np.geomspace(0.0323, 30, 16)


def read_des_y1_lensing(folder: Path) -> dict[str, Any]:
    """Data, covariance and boost factors of the 3 x 4 bins, in physical units without h."""

    def each_bin(pattern: str) -> Array:
        # The files number their richness bins from 0, and those above a richness of 20 are 3-6.
        names = [[pattern.format(z=z, l=i) for i in range(3, 7)] for z in range(3)]
        return np.array(
            [[np.loadtxt(existing_file(folder / name, "lensing")) for name in row] for row in names]
        )

    # Boosts are published for the 4th to the 14th annulus; the nearest serves for the others.
    boost = each_bin(f"boost/{_STEM}clust_l{{l}}_z{{z}}_zpdf_boost.dat")[..., 1]
    return {
        "units": "physical",
        "assumed_cosmology": {"Omega_m": 0.3, "h": 0.7},
        "radius_edges": _RADIUS_EDGES,
        "data": each_bin(f"deltasigma/{_STEM}subtr_l{{l}}_z{{z}}_profile.dat")[..., 1],
        "covariance": each_bin("deltasigma/SAC_z{z}_l{l}.txt"),
        "boost": np.pad(boost, [(0, 0), (0, 0), (3, 1)], mode="edge"),
    }
