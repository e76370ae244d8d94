"""Today's density parameters, from whichever Boltzmann code provides them."""

import numpy as np
from cobaya.theory import Provider

#: Baryons, cold dark matter and massive neutrinos; request each at z = 0.
DENSITIES = ("Omega_b", "Omega_cdm", "Omega_nu_massive")
_TODAY = np.zeros(1)


def densities_today(provider: Provider) -> list[float]:
    """CLASS also takes the first two as inputs, and Cobaya then has no provider for them."""
    codes = provider.requirement_providers
    return [
        float(getattr(codes[name], "get_" + name)(_TODAY)[0])
        if name in codes
        else provider.get_param(name)
        for name in DENSITIES
    ]
