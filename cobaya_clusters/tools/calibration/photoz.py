"""The distribution of the clusters' photometric redshifts (Rozo et al. 2007, section 3.8)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ...aliases import Array
from ...options import unknown
from .fitting import Estimate, GoodnessOfFit, goodness_of_fit

#: What each model of `photoz` takes to be Gaussian, from the cluster's and the halo's redshift.
MODELS = {
    "ratio": lambda observed, true: observed / true,
    "gaussian": lambda observed, true: (observed - true) / (1 + true),
}
_QUANTILES = np.array([0, 0.005, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995, 1])


@dataclass(frozen=True)
class PhotozFit:
    model: str
    estimate: Estimate
    goodness: GoodnessOfFit
    offsets: Array
    #: The offsets' correlation with redshift and with ln richness; the model has neither.
    trends: dict[str, float]


def fit_photoz(
    model: str, observed: Array, true: Array, richness: Array, rng: np.random.Generator
) -> PhotozFit | None:
    """The Gaussian of most likelihood; None if the clusters have their halos' redshifts."""
    if model not in MODELS:
        raise unknown("`photoz` model", model, MODELS)
    offsets = MODELS[model](observed, true)
    mean, sigma = float(offsets.mean()), float(offsets.std(ddof=1))
    if sigma < 1e-6:
        return None
    # The errors come from the moments, so they hold for heavy tails too.
    influence = [offsets - mean, (offsets - mean) ** 2 / (2 * sigma)]
    estimate = Estimate(
        {"photoz_mean": mean, "photoz_sigma": sigma}, np.cov(influence) / len(offsets)
    )
    edges = mean + sigma * ndtri(_QUANTILES)

    def probability(values: dict[str, float]) -> Array:
        return np.diff(ndtr((edges - values["photoz_mean"]) / values["photoz_sigma"]))[None]

    goodness = goodness_of_fit(np.histogram(offsets, edges)[0][None], probability, estimate, rng)
    trends = {
        name: float(np.corrcoef(offsets, x)[0, 1]) if np.ptp(x) else 0.0
        for name, x in {"redshift": true, "richness": np.log(richness)}.items()
    }
    return PhotozFit(model, estimate, goodness, offsets, trends)
