"""What the model expects at one point."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from ..aliases import Array
from ..components.cluster_counts import MAX_ACCURACY, ClusterCounts
from ..components.lensing import Lensing, Profiles
from .inputs import Params, Source, cluster_likelihood, load_input, move_to, prepare

#: The relative numerical error that the counts are meant to hold.
TOLERANCE = 1e-3
_EMPTY = 1e-4  # expected clusters; emptier bins are held to the same absolute error


@dataclass(frozen=True, eq=False)
class Prediction:
    """Arrays have the shape (z bins, richness bins), and are read-only."""

    z_edges: Array
    richness_edges: Array
    counts: Array  #: in the whole survey
    bias: Array  #: weighted by the counts, with no growth factor
    mean_mass: Array  #: in Msun
    blended_fraction: Array
    #: Of the flattened counts, richness varying fastest; with `sky_cells`, of one cell's.
    covariance: Array
    #: The model of each measurement beside the counts, flat, as the likelihood compares it.
    observables: Mapping[str, Array]
    sky_cells: int | None = None
    lensing: Profiles | None = None  #: set by `predict`, if the likelihood has that option

    @property
    def errors(self) -> Array:
        """The standard deviation of `counts`."""
        variance = self.covariance.diagonal() * (self.sky_cells or 1)
        return np.sqrt(variance).reshape(self.counts.shape)

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                object.__setattr__(self, field.name, value := value.view())
                value.flags.writeable = False


def current_prediction(likelihood: ClusterCounts, *, bounded: bool = True) -> Prediction:
    """The prediction at the point where the likelihood's model was last evaluated."""
    sums, values = likelihood.current(bounded=bounded)
    model = likelihood.cluster_model
    return Prediction(
        np.array(model.survey.z_edges),
        np.array(model.survey.richness_edges),
        sums.counts,
        sums.mean_bias(),
        sums.mean_mass(),
        model.blended_fraction(sums, values),
        likelihood.counts_statistic.covariance(sums, values),
        {
            each.name: each.predict(sums, values, likelihood.provider)
            for each in likelihood.observables
        },
        model.survey.sky_cells,
    )


def predict(source: Source, params: Params = None, likelihood: str | None = None) -> Prediction:
    """Predict from a Cobaya input (a dict or a path) or a `Model`. No data are needed.

    Parameters that are not in `params` take their fixed or reference value. `likelihood` names the
    cluster likelihood if there are several.
    """
    model, point = prepare(source, params)
    chosen = cluster_likelihood(model, likelihood)
    move_to(model, point)
    result = current_prediction(chosen)
    for each in chosen.observables:
        if isinstance(each, Lensing):
            result = replace(result, lensing=each.profiles(*chosen.current(), chosen.provider))
    return result


def numerical_errors(
    source: Source, params: Params = None, likelihood: str | None = None
) -> dict[str, float]:
    """The largest relative change of each quantity when every grid and k_max are refined."""
    model, point = prepare(source, params)
    chosen = cluster_likelihood(model, likelihood)
    info = load_input(model)
    info["likelihood"][chosen.get_name()]["accuracy"] = min(2.5 * chosen.accuracy, MAX_ACCURACY)
    coarse, fine = (predict(each, point, likelihood) for each in (model, info))
    filled = fine.counts > _EMPTY
    spread = np.sqrt(np.maximum(fine.covariance.diagonal(), _EMPTY))
    changes = {
        "counts": (coarse.counts - fine.counts) / np.maximum(fine.counts, _EMPTY),
        "bias": coarse.bias[filled] / fine.bias[filled] - 1,
        "mean_mass": coarse.mean_mass[filled] / fine.mean_mass[filled] - 1,
        "covariance": (coarse.covariance - fine.covariance) / np.outer(spread, spread),
    }
    for name, value in fine.observables.items():
        changes[name] = (coarse.observables[name] - value) / np.abs(value)
    return {name: float(np.abs(change).max(initial=0)) for name, change in changes.items()}
