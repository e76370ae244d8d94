"""A Cobaya model at one point, as a value: nothing is left in the model to be read later."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from cobaya.model import Model
from cobaya.theory import Theory

from ..aliases import Array
from ..analysis import Data, Expectation
from ..cobaya_internals import run_components
from ..errors import UnphysicalError
from .cluster_counts import ClusterCounts


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each mapping is by the name that the input gives."""

    expectations: Mapping[str, Expectation]  #: of the cluster likelihoods
    loglikes: Mapping[str, float]  #: of all likelihoods; 0 for clusters that were not scored
    derived: Mapping[str, Any]


class ComponentError(UnphysicalError):
    """A theory, or a likelihood other than the clusters', has rejected a point."""

    def __init__(self, component: Theory) -> None:
        super().__init__(
            f"{component.get_name()} cannot be computed at these parameter values. Set "
            "`stop_at_error: true` for it to see why."
        )
        self.component = component

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UnphysicalError, (str(self),)  # a component cannot pass between processes


def cluster_likelihoods(model: Model) -> dict[str, ClusterCounts]:
    """A model's cluster likelihoods, by name."""
    return {name: x for name, x in model.likelihood.items() if isinstance(x, ClusterCounts)}


def reference_point(model: Model, params: Mapping[str, float] | None = None) -> dict[str, float]:
    """The sampled parameters: as given, or else the centre of their `ref` or of their prior."""
    point = {}
    sampled = model.parameterization.sampled_params()
    for name, ref, prior in zip(sampled, model.prior.ref_pdf, model.prior.pdf, strict=True):
        if isinstance(ref, Real) and not math.isnan(ref):
            point[name] = float(ref)
        else:
            point[name] = float((ref if hasattr(ref, "median") else prior).median())
    return point | {name: value for name, value in (params or {}).items() if name in sampled}


def evaluate(
    model: Model,
    point: Mapping[str, float] | Sequence[float] | Array,
    data: Mapping[str, Data] | bool = False,
    *,
    bounded: bool = True,
) -> Evaluation:
    """Run a model at these values of its sampled parameters, whatever the priors say.

    The cluster likelihoods score no `data`, their own if it is True, or those given by name.
    `UnphysicalError` says that the model is undefined there. See `Analysis.predict` for `bounded`.
    """
    expectations: dict[str, Expectation] = {}

    def substitute(component: Theory, params: dict[str, Any]) -> dict[str, Any] | None:
        if not isinstance(component, ClusterCounts):
            return None
        name = component.get_name()
        expected = expectations[name] = component.expectation(params, bounded=bounded)
        total = float(expected.grids["counts"].sum())  # any probe may yet reject the point
        logp = 0.0
        if data:
            logp = component.score(expected, None if data is True else data[name])
        derived = dict.fromkeys(component.output_params, total)
        return {"params": params, "logp": logp, "derived": derived}

    inputs = model.parameterization.to_input(point)
    result = run_components(model, inputs, substitute)
    if isinstance(result, Theory):
        raise ComponentError(result)
    loglikes, outputs = result
    return Evaluation(expectations, loglikes, dict(model.parameterization.to_derived(outputs)))
