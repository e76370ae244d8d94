"""What the sampler asks of a posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..aliases import Array
from .derivatives import Density
from .space import Space


class Evaluations(NamedTuple):
    """A posterior at some values of its parameters, with a row for each."""

    log_density: Array  #: -inf where it is zero
    predictions: Array  #: of the data, if there are any to imitate; else it has no columns
    records: Array  #: whatever should be kept with a sample

    def select(self, rows: Array) -> "Evaluations":
        return Evaluations._make(column[rows] for column in self)

    @classmethod
    def join(cls, parts: Sequence["Evaluations"]) -> "Evaluations":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def _as_they_are(predictions: Array, _: Array) -> Array:
    return predictions


@dataclass(frozen=True, eq=False)
class Target:
    """A posterior, not normalised. Its functions take values, as (points, parameters)."""

    space: Space
    #: Where the density is very slow to compute, it may give NaN and leave it to `evaluate_all`.
    evaluate: Callable[[Array], Evaluations]
    explore: Density  #: the log of the density alone, for searches
    #: Where searches for the peak may start, in order of preference.
    starts: Sequence[Array] = ()
    #: How many of the parameters, which come first, are slow to change.
    slow: int = 0
    #: From predictions, and values near the peak, to residuals with chi2 near their square.
    residuals: Callable[[Array, Array], Array] = _as_they_are
    evaluate_all: Callable[[Array], Evaluations] | None = None
    is_cheap: bool = False  #: whether it can afford ten times the searches for further peaks

    def thorough(self) -> "Target":
        """The same, computed everywhere however slow that is."""
        if (everywhere := self.evaluate_all) is None:
            return self

        def explore(values: Array) -> Array:
            return everywhere(values).log_density

        return replace(self, evaluate=everywhere, explore=explore, evaluate_all=None)

    @classmethod
    def of(
        cls, density: Density, priors: Sequence[object], starts: Sequence[Array] = ()
    ) -> "Target":
        """From the log of a density that includes the `priors`, and predicts no data."""

        def evaluate(values: Array) -> Evaluations:
            return Evaluations(density(values), *np.empty((2, len(values), 0)))

        return cls(Space(priors), evaluate, density, starts, is_cheap=True)
