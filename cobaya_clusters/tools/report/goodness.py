"""How well a model fits each probe: posterior predictive p-values (Gelman, Meng & Stern 1996)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...aliases import Array
from ...analysis import Data, Expectation
from ...components.evaluation import evaluate
from ...components.posterior import Posterior

TOTAL = "total"
FAIL_BELOW, MARGINAL_BELOW = 0.01, 0.05


class Chi2(NamedTuple):
    """At one point in parameter space."""

    points: int
    observed: float
    replicated: Array  #: of data drawn as the likelihood assumes them


def _sum(parts: Sequence[Chi2]) -> Chi2:
    return Chi2._make(sum(column) for column in zip(*parts, strict=True))


def chi2_of(
    expected: Expectation, data: Data, replicates: int, rng: np.random.Generator
) -> dict[str, Chi2]:
    """Each probe's own, and the `TOTAL`, which has their cross terms."""
    analysis, point = expected.analysis, (expected.sums, expected.values)
    moments, measured = expected.moments(data.errors), analysis.points(data)
    observed, mean = moments.chi2(measured), expected.means["counts"] / moments.cells

    def gaussian(size: int, value: float) -> Chi2:
        return Chi2(size, value, rng.chisquare(size, replicates))

    drawn = [
        moments.counts.chi2(analysis.counts.draw(*point, rng) - mean) for _ in range(replicates)
    ]
    found = {"counts": Chi2(measured["counts"].size, observed["counts"], np.array(drawn))}
    found |= {name: gaussian(len(measured[name]), observed[name]) for name in analysis.probes}
    parts = [found["counts"]]
    if others := sum(len(measured[name]) for name in analysis.probes):
        parts.append(gaussian(others, observed[TOTAL] - observed["counts"]))
    for name, probe in analysis.catalog_probes.items():
        own: dict[str, tuple[float, int]] = getattr(probe, "chi2", lambda *_: {})(
            analysis.fitted_catalog(data), *point
        )
        for column, (value, size) in own.items():
            if size:  # their correlations are not known here, so they stay out of the total
                found[f"{name} {column}"] = gaussian(size, value)
    return found | {TOTAL: _sum(parts)}


def chi2_at(
    posterior: Posterior, values: Array, replicates: int, rng: np.random.Generator
) -> dict[str, Chi2]:
    """For every probe of a model's cluster likelihoods, at values in Cobaya's order."""
    clusters, expectations = posterior.clusters, evaluate(posterior.model, values).expectations
    found: dict[str, Chi2] = {}
    totals = []
    for name in clusters:
        own = chi2_of(expectations[name], posterior.data[name], replicates, rng)
        totals.append(own.pop(TOTAL))
        found |= {f"{name}: " * (len(clusters) > 1) + probe: each for probe, each in own.items()}
    return found | {TOTAL: _sum(totals)}


@dataclass(frozen=True)
class PredictiveCheck:
    """At each posterior sample, the data's chi2 and those of data replicated from the model."""

    observed: Array  # (samples,)
    replicated: Array  # (samples, replicates)
    data_points: int

    @property
    def _shares(self) -> Array:
        return np.mean(self.replicated >= self.observed[:, None], axis=1)

    @property
    def p_value(self) -> float:
        return float(self._shares.mean())

    @property
    def error(self) -> float:
        """The Monte Carlo error of the p-value, for independent samples."""
        spread = self._shares.std() / np.sqrt(len(self.observed))
        return float(max(spread, 1 / self.replicated.size))

    @property
    def verdict(self) -> Literal["pass", "marginal", "fail"]:
        """These p-values crowd towards 0.5, so even 0.05 is rare for a right model."""
        if self.p_value < FAIL_BELOW:
            return "fail"
        return "marginal" if self.p_value < MARGINAL_BELOW else "pass"

    @property
    def passed(self) -> bool:
        return self.verdict != "fail"


def checks(found: Sequence[Mapping[str, Chi2]]) -> dict[str, PredictiveCheck]:
    """By probe, from `chi2_at` each of some posterior samples."""
    return {
        name: PredictiveCheck(
            np.array([each[name].observed for each in found]),
            np.array([each[name].replicated for each in found]),
            first.points,
        )
        for name, first in found[0].items()
    }
