"""The DES Y1 redMaPPer files: Abbott et al. 2020, and the profiles of McClintock et al. 2019."""

from pathlib import Path

import numpy as np

from ..aliases import Array
from .points import Points
from .releases import Release

DES_Y1 = Release(
    "DES Y1", "DESY1", "des_y1_redmapper", Path(__file__).with_name("des_y1_files.yaml")
)
PROJECTION_TABLE = "prj_params_LSSmock_DESY1A_v1.1.txt"
_BINNED = {
    "counts": "NC_DESY1A1_REDMAPPER_3zbin_4lbin_Mcut1.e13_LM_v6.4.17_MISCCorr.dat",
    "masses": "LogWLMass_4lbin_3zbin_redmapper_desy1_v3.dat",
    "plain_masses": "M_mockup.dat",
}
_SLOPES = {"masses_per_Omega_m": "logMdOm_DESY1.dat", "masses_per_logA": "logMdlnAs_DESY1.dat"}
_STEM = "full-unblind-v2-mcal-zmix_y1"
_RADIUS_EDGES = np.geomspace(0.0323, 30, 16)


def read_des_y1(folder: Path) -> tuple[Points, dict[str, Array]]:
    """The bins, and the published arrays by name.

    The files' hashes are known, so they need none of the general reader's care or start-up time.
    """
    rows = {name: np.loadtxt(folder / file) for name, file in _BINNED.items()}
    *edges, counts = rows["counts"].T
    columns = dict(zip(("z_min", "z_max", "richness_min", "richness_max"), edges, strict=True))
    bins = Points(str(folder / _BINNED["counts"]), columns, counts)
    flat = {name: each[:, 4] for name, each in rows.items()}
    flat |= {name: np.loadtxt(folder / file) for name, file in _SLOPES.items()}
    arrays = {name: each.reshape(3, 4) for name, each in flat.items()}
    # Its entries between counts and masses are zero.
    covariance, size = np.loadtxt(folder / "Cov_ij_bestfit_DESY1_105.txt"), bins.values.size
    arrays["counts_covariance"] = covariance[:size, :size]
    arrays["masses_covariance"] = covariance[size:, size:]
    return bins, arrays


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
