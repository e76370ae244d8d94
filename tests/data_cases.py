"""A small survey on stored halos, so that tests of the data options need no Boltzmann call."""

import cobaya
import numpy as np
from cases import COUNTS
from cobaya.theory import Theory

from cobaya_clusters import Analysis
from cobaya_clusters.data.tables import write_table
from cobaya_clusters.probes.layout import Axis, Layout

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


def analysis(**options):
    return Analysis(SURVEY | options)


def write_binned(path, z_edges, richness_edges, values, annuli=(), **others):
    """A table of values, (z, richness), with sky cells before them or `annuli` after."""
    axes = [Axis.bins("z", z_edges), Axis.bins("richness", richness_edges)]
    if len(annuli):
        axes.append(Axis.bins("radius", annuli))
    elif np.ndim(values) == 3:
        axes.insert(0, Axis.numbered("cell", len(values), first=0))
    columns = {name: np.ravel(grid) for name, grid in {"value": values, **others}.items()}
    return write_table(path, Layout.of(*axes).coordinates | columns)


def read_counts(file, **options):
    """The edges and the counts of a binned table."""
    read = analysis(**{"z_edges": None, "richness_edges": None, "counts": file, **options})
    return (read.survey.z_edges, read.survey.richness_edges), read.data.counts
