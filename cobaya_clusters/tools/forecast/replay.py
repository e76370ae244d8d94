"""Run a likelihood again on numbers of our choosing, in place of its parameters and theories.

Extrapolating those numbers along their derivatives makes the model linear, as a forecast assumes,
and lets the likelihood be called anywhere without a Boltzmann code.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood

from ...aliases import Array


def inputs_of(likelihood: Likelihood) -> dict[str, Any]:
    """Its parameters at the model's current point."""
    return {name: likelihood.provider.params[name] for name in likelihood.input_params}


def _mapped(function: Callable[[Array], Any], value: Any) -> Any:
    """`value` with `function` applied to each float, or array of floats, that it holds."""
    if isinstance(value, Mapping):
        return {key: _mapped(function, each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, each) for each in value)
    is_real = isinstance(value, float | np.ndarray) and np.asarray(value).dtype.kind == "f"
    return function(np.asarray(value)) if is_real else value


class _StandIn:
    """A provider whose `get_` methods give what `answer` makes of the call to the real one."""

    def __init__(self, provider: Any, answer: Callable[..., Any]) -> None:
        self._provider, self._answer = provider, answer

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._provider, name)
        if not name.startswith("get_"):
            return found
        return lambda *arguments, **options: self._answer(lambda: found(*arguments, **options))


@contextmanager
def _answered(likelihood: Likelihood, answer: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    provider = likelihood.provider
    likelihood.provider = _StandIn(provider, answer)
    try:
        yield
    finally:
        likelihood.provider = provider


@dataclass(frozen=True, eq=False)
class Reading:
    """What a likelihood was given at one point, and what it made of that."""

    likelihood: Likelihood
    logp: float
    given: list[Any]  #: its parameters, and then each answer of the provider
    vector: Array  #: all the numbers in `given`

    @classmethod
    def take(cls, likelihood: Likelihood, logp: float) -> "Reading":
        """At the theories' current point, where Cobaya found `logp`."""
        inputs = inputs_of(likelihood)
        given, numbers = [inputs], [np.empty(0)]

        def record(ask: Callable[[], Any]) -> Any:
            given.append(_mapped(lambda each: each.copy()[()], answer := ask()))
            return answer

        if type(likelihood).calculate is Likelihood.calculate:
            with _answered(likelihood, record):
                likelihood.logp(_derived={}, **inputs)
        _mapped(lambda each: numbers.append(each.ravel()), given)
        return cls(likelihood, logp, given, np.concatenate(numbers))

    def replay(self, vector: Array) -> float:
        """ln L with other numbers in `given`; NaN if the likelihood does not play along."""
        used = 0

        def substitute(original: Array) -> Any:
            nonlocal used
            used += original.size
            return vector[used - original.size : used].reshape(original.shape).copy()[()]

        try:
            inputs, *answers = _mapped(substitute, self.given)
            with _answered(self.likelihood, lambda _: answers.pop(0)), np.errstate(all="ignore"):
                return float(self.likelihood.logp(_derived={}, **inputs))
        except Exception:  # the user's own code, on numbers that it was not written for
            return math.nan
