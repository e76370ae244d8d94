"""The `.covmat` files of CosmoMC, Cobaya and getdist."""

from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from .tables import existing_file


def read_covmat(path: Any, option: str) -> tuple[list[str], Array]:
    """The parameters' names and their covariance."""
    from getdist.covmat import CovMat

    file = existing_file(path, option)
    advice = "It must hold a # and the names, then their square matrix, all separated by spaces."
    try:
        found = CovMat(str(file))
    except Exception as error:  # getdist raises no narrower kind
        raise InputError(f"`{option}`: {file} is not a .covmat file ({error}). {advice}") from None
    names, matrix = found.paramNames, np.atleast_2d(found.matrix)
    if matrix.shape != (len(names),) * 2 or len(set(names)) < len(names):
        raise InputError(
            f"`{option}`: {file} has {len(set(names))} different names and {len(matrix)} rows. "
            + advice
        )
    return names, matrix
