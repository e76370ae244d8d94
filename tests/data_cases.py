"""A small survey on stored halos, so that tests of the data options need no Boltzmann call."""

import cobaya
from cases import COUNTS
from cobaya.theory import Theory

SURVEY = {
    "area_deg2": 1500,
    "z_edges": [0.2, 0.35, 0.5],
    "richness_edges": [20, 30, 45, float("inf")],
    "selection": "lognormal",
}
RICHNESS = {"richness_A": 3.45, "richness_B": 0.75, "richness_C": 0.2, "richness_sigma": 0.25}


def stored_model(halos, params=None, **options):
    class StoredHalos(Theory):
        params = {"unused": 1.0}  # Cobaya wants every theory to have one

        def get_halo_mass_function(self):
            return halos

    info = {
        "theory": {"halos": StoredHalos},
        "likelihood": {COUNTS: SURVEY | options},
        "params": RICHNESS | (params or {}),
        "debug": 30,
    }
    return cobaya.get_model(info)


def loglike(halos, params=None, **options):
    return stored_model(halos, params, **options).loglike({}, return_derived=False)
