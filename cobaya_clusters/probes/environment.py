"""How correlations change with the mean density of the whole survey.

These terms join clustering and lensing to the sample variance of the counts.
"""

import numpy as np

from ..aliases import Array
from ..survey.sample_variance import background_modes, mode_response
from ..survey.sums import BinSums

#: dln xi / d delta of matter: 68/21 + (dln xi / dln r) / 3 (Sherwin & Zaldarriaga 2012).
MATTER_RESPONSE = 68 / 21 - 1.8 / 3


def background_density(sums: BinSums) -> Array:
    """The density around each bin's clusters per unit mode, (z bins, richness bins, modes)."""
    response = mode_response(sums, background_modes(sums)).reshape(*sums.counts.shape, -1)
    return response / (sums.counts * np.maximum(sums.mean_bias(), 0.1))[:, :, None]


def cluster_response(bias: Array) -> Array:
    """What each cluster of a pair adds to `MATTER_RESPONSE`.

    It is b2 / b1, with b2 from Lazeyras et al. 2016, less b1 for the survey's own mean density.
    """
    bias = np.maximum(bias, 0.1)
    return np.polyval([0.008, 0.929, -2.143, 0.412], bias) / bias - bias
