"""The counts and mean masses of the DES Y1 redMaPPer analysis (Abbott et al. 2020)."""

from pathlib import Path

import numpy as np

from ..aliases import Array
from .binned import BinnedTable, assemble

_BINNED = {
    "counts": "NC_DESY1A1_REDMAPPER_3zbin_4lbin_Mcut1.e13_LM_v6.4.17_MISCCorr.dat",
    "masses": "LogWLMass_4lbin_3zbin_redmapper_desy1_v3.dat",
    "plain_masses": "M_mockup.dat",
}
_SLOPES = {"masses_per_Omega_m": "logMdOm_DESY1.dat", "masses_per_logA": "logMdlnAs_DESY1.dat"}


def read_des_y1(folder: Path) -> tuple[BinnedTable, dict[str, Array]]:
    """The bins, and the published arrays by name.

    The files' hashes are known, so they need none of the general reader's care or start-up time.
    """
    rows = {name: np.loadtxt(folder / file) for name, file in _BINNED.items()}
    bins = assemble(folder / _BINNED["counts"], rows["counts"][:, :4], rows["counts"][:, 4])
    flat = {name: each[:, 4] for name, each in rows.items()}
    flat |= {name: np.loadtxt(folder / file) for name, file in _SLOPES.items()}
    arrays = {name: each.reshape(bins.values.shape) for name, each in flat.items()}
    # Its entries between counts and masses are zero.
    covariance, size = np.loadtxt(folder / "Cov_ij_bestfit_DESY1_105.txt"), bins.values.size
    arrays["counts_covariance"] = covariance[:size, :size]
    arrays["masses_covariance"] = covariance[size:, size:]
    return bins, arrays
