"""The single log-normal that has the moments of the mixture (Erickson et al. 2011, Table 1)."""

import math

import numpy as np

from ...aliases import Values
from ...selection.blend import ProxyMixture, blend_fraction
from ...selection.mass_proxy import MassProxy
from ...survey.model import ClusterModel

_REDSHIFTS = 11  # the paper's are 0, 0.1, ..., 1.0 for a survey that ends at 1.1


def moment_fit(true: ClusterModel, values: Values, fitted: ClusterModel) -> dict[str, float]:
    """The parameters of a clean `mass_proxy` for a blended one; nothing for other pairs of models.

    Eq. 3 and 4 are fitted by unweighted least squares to the mean and variance of ln M_obs for a
    halo at the threshold mass.
    """
    clean, target = true.clean, fitted.clean
    if not (isinstance(clean, MassProxy) and isinstance(target, MassProxy)):
        return {}
    if true.projection is None or fitted.projection is not None:
        return {}
    mixture = ProxyMixture(clean, true.projection.pivot_mass_h, False)
    edges = true.survey.z_edges
    z = np.linspace(edges[0], edges[-1], _REDSHIFTS, endpoint=False)
    ln_mass, gamma = np.array(clean.ln_threshold(values)), blend_fraction(values, z)
    clean_bias = clean.intercept(values, np.log1p(z)) + ln_mass
    gap = mixture.boosted(values, z, ln_mass) - ln_mass - clean_bias
    mean = clean_bias + gamma * gap + math.log(target.threshold_mass_h / clean.threshold_mass_h)
    variance = (1 - gamma) * (clean.variance(values, z) + gamma * gap**2)
    variance += gamma * mixture.variance(values, z, ln_mass)
    polyfit = np.polynomial.polynomial.polyfit
    found = [*polyfit(np.log1p(z), mean, 1).tolist(), *polyfit(z, variance, 3).tolist()]
    return dict(zip(target.parameters, found, strict=True))
