"""Today's density parameters, from whichever Boltzmann code provides them."""

from cobaya.theory import Provider

#: Baryons, cold dark matter and massive neutrinos; request each at z = 0.
DENSITIES = ("Omega_b", "Omega_cdm", "Omega_nu_massive")


def densities_today(provider: Provider) -> list[float]:
    """CLASS also takes the first two as inputs, and Cobaya then has no provider for them."""
    return [
        float(getattr(provider, f"get_{name}")([0.0])[0])
        if name in provider.requirement_providers
        else provider.get_param(name)
        for name in DENSITIES
    ]
