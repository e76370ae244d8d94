"""Measurements of single clusters, averaged over seeded mock catalogues.

Let r be a cluster's likelihood over that under the model it was drawn from. The mean of
r - 1 - ln r is what the model loses in ln L, and has no noise where the two agree. It is also the
deviance of a Poisson count of one with mean r, so a forecast treats each cluster as such a count.
"""

from dataclasses import dataclass

import numpy as np

from ...aliases import Array
from ...analysis import Analysis, Expectation
from ...data.catalog import Catalog
from ...errors import InputError
from ..mocks.survey import SurveyDrawer
from .blocks import Block

_MEASURED = 10_000  # clusters, which give errors to about 1%
_MOST_SURVEYS, _MOST_DETECTIONS = 300, 2_000_000


def _each(name: str, catalog: Catalog, expected: Expectation) -> Array:
    probe = expected.analysis.catalog_probes[name]
    if not hasattr(probe, "each"):
        raise InputError(
            f"A forecast cannot include `{name}`, so `fit` a mock. A probe of your own can have a "
            "method `each`, like `logp` but with a value for each cluster."
        )
    return probe.each(catalog, expected.sums, expected.values)


@dataclass(frozen=True, eq=False)
class MockClusters:
    """The measured clusters of one or more surveys."""

    name: str  #: of the probe that measures them
    catalog: Catalog
    logps: Array  #: under the model that they were drawn from
    weight: float  #: the clusters of one survey that each stands for

    @classmethod
    def draw(cls, name: str, true: Expectation, cut: Analysis) -> "MockClusters":
        """From the `true` model, in the bins that `cut` uses."""
        drawer, rng = SurveyDrawer(true), np.random.default_rng(0)
        found: list[Catalog] = []
        detections = measured = 0
        while measured < _MEASURED and detections < _MOST_DETECTIONS and len(found) < _MOST_SURVEYS:
            drawn = drawer.draw(rng).data.catalog
            assert drawn is not None
            detections += len(drawn.z)
            drawn = cut.in_use(drawn)
            found.append(drawn.take(_each(name, drawn, true) != 0) if len(drawn.z) else drawn)
            measured += len(found[-1].z)
        if not measured:
            raise InputError(f"`{name}` measures no cluster in a mock. Widen its `mock` settings.")
        catalog = Catalog(
            np.concatenate([each.z for each in found]),
            np.concatenate([each.richness for each in found]),
            columns={
                column: np.concatenate([each.columns[column] for each in found])
                for column in found[0].columns
            },
        )
        catalog = catalog.take(np.sort(rng.permutation(measured)[: 2 * _MEASURED]))
        weight = measured / len(catalog.z) / len(found)
        return cls(name, catalog, _each(name, catalog, true), weight)

    def block(self, expected: Expectation | None = None) -> Block:
        """Under this model, or else under the true one."""
        logps = self.logps if expected is None else _each(self.name, self.catalog, expected)
        mean = self.weight * np.exp((logps - self.logps).clip(-30, 30))
        return Block(mean, np.empty((len(mean), 0)), mean, poisson=True)
