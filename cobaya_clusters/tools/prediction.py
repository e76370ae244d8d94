"""What the model expects at one point."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..aliases import Array
from ..analysis import MAX_ACCURACY, Expectation
from ..statistics.gaussian import Gaussian
from .inputs import Params, Source, cluster_likelihood, expect, load_input, prepare

#: The relative numerical error that the counts are meant to hold.
TOLERANCE = 1e-3
_EMPTY = 1e-4  # expected clusters; emptier bins are held to the same absolute error


class Profiles:
    """One probe's prediction inside its scale cuts, in the units of the input."""

    def __init__(self, expected: Expectation, name: str) -> None:
        self._expected, probe = expected, expected.analysis.probes[name]
        self.name, self.layout = name, probe.layout
        #: Such as (z bins, richness bins, annuli); NaN where a point is cut out.
        self.signal = probe.layout.on_grid(expected.means[name])
        #: The mean radius or angle over each annulus, if there are any.
        self.radii = probe.layout.axes[-1].centres
        self.radius_label, self.signal_label = probe.scale_label, probe.label

    @cached_property
    def _gaussian(self) -> Gaussian | None:
        errors, lacking = self._expected.known_errors
        if errors is None or self.name in lacking:
            return None
        return errors.marginal.marginal(errors.rows[self.name])

    @property
    def errors(self) -> Array | None:
        """Standard deviations in the shape of `signal`: given, or else the model's."""
        return self.layout.on_grid(np.sqrt(self._gaussian.variances)) if self._gaussian else None

    @property
    def covariance(self) -> Array | None:
        """Of the flattened signal, without the points that are cut out."""
        return self._gaussian.covariance if self._gaussian else None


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
    #: The model of each probe beside the counts, flat, as the likelihood compares it.
    observables: Mapping[str, Array]
    probes: Mapping[str, Profiles]  #: the same on their grids, with their errors
    sky_cells: int | None
    expectation: Expectation  #: from which all this comes

    @classmethod
    def of(cls, expected: Expectation) -> "Prediction":
        analysis, sums = expected.analysis, expected.sums
        return cls(
            np.array(analysis.survey.z_edges),
            np.array(analysis.survey.richness_edges),
            sums.counts,
            sums.mean_bias(),
            sums.mean_mass(),
            analysis.clusters.blended_fraction(sums, expected.values),
            analysis.counts.cell_covariance(sums, expected.values),
            {name: expected.means[name] for name in analysis.probes},
            {name: Profiles(expected, name) for name in analysis.probes},
            analysis.survey.sky_cells,
            expected,
        )

    @property
    def errors(self) -> Array:
        """The standard deviation of `counts`."""
        variance = self.covariance.diagonal() * (self.sky_cells or 1)
        return np.sqrt(variance).reshape(self.counts.shape)

    @property
    def extrapolated_share(self) -> float:
        """The share of the clusters outside the range of the mass function's simulations."""
        return self.expectation.sums.extrapolated_share()

    @property
    def lensing(self) -> Profiles | None:
        """The stacked profiles, if the likelihood has that option."""
        return self.probes.get("lensing")

    @property
    def joint_covariance(self) -> Array:
        """Of the counts in use and then each of `observables`, with the terms between them."""
        return self.expectation.moments().covariance

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                object.__setattr__(self, field.name, value := value.view())
                value.flags.writeable = False


def predict(source: Source, params: Params = None, likelihood: str | None = None) -> Prediction:
    """Predict from a Cobaya input (a dict or a path) or a `Model`. No data are needed.

    Parameters that are not in `params` take their fixed or reference value. `likelihood` names the
    cluster likelihood if there are several.
    """
    return Prediction.of(expect(*prepare(source, params), likelihood))


def numerical_errors(
    source: Source, params: Params = None, likelihood: str | None = None
) -> dict[str, float]:
    """The largest relative change of each quantity when every grid and k_max are refined."""
    model, point = prepare(source, params)
    chosen = cluster_likelihood(model, likelihood)
    info, accuracy = load_input(model), chosen.analysis.clusters.accuracy
    info["likelihood"][chosen.get_name()]["accuracy"] = min(2.5 * accuracy, MAX_ACCURACY)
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
