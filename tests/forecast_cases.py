"""A small survey for the tests of forecasts and plots, and Eq. 14 with dense matrices."""

import numpy as np
from cases import COUNTS, HALOS

from cobaya_clusters import predict


def flat(value, reach=0.5):
    return {"prior": {"min": value - reach, "max": value + reach}, "ref": value}


def survey(params=(), **options):
    """At a fixed cosmology, so that it costs one CAMB call. Two parameters are free."""
    likelihood = {
        "area_deg2": 1500,
        "z_edges": [0.2, 0.4, 0.6],
        "richness_edges": [20, 30, 45, 70, 200],
        "selection": "lognormal",
    }
    return {
        "theory": {"camb": {"extra_args": {"num_massive_neutrinos": 0}}, HALOS: None},
        "likelihood": {COUNTS: likelihood | options},
        "params": {
            **{"H0": 70, "ombh2": 0.022, "omch2": 0.12, "mnu": 0, "ns": 0.96, "sigma8": 0.8},
            "richness_A": flat(3.3),
            "richness_B": flat(0.8),
            "richness_C": 0,
            "richness_sigma": 0.25,
            **dict(params),
        },
        "debug": 40,
    }


def cell_moments(model, point):
    """One sky cell's mean counts, their covariance, and its part from sample variance."""
    found = predict(model, point)
    mean = found.counts.ravel() / (found.sky_cells or 1)
    return mean, found.covariance, found.covariance - np.diag(mean)


def dense_slopes(model, point, step=2e-3):
    """The derivatives of the mean, and C^-1 times those of the sample covariance."""
    inverse, means, samples = np.linalg.inv(cell_moments(model, point)[1]), [], []
    for name, value in point.items():
        up, down = (cell_moments(model, point | {name: value + s}) for s in (step, -step))
        means.append((up[0] - down[0]) / (2 * step))
        samples.append(inverse @ (up[2] - down[2]) / (2 * step))
    return inverse, np.array(means), np.array(samples)


def dense_terms(inverse, means, samples):
    """The two terms of Eq. 14 of Erickson et al. 2011, for one sky cell."""
    return means @ inverse @ means.T, np.einsum("aij,bji->ab", samples, samples) / 2
