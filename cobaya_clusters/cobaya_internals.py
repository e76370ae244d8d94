"""Every use of names that Cobaya does not make public. A test fails if one of them changes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.theory import Theory

#: Gives a component's state for its parameters, or None to have Cobaya compute it.
Substitute = Callable[[Theory, dict[str, Any]], dict[str, Any] | None]


def run_components(
    model: Model, inputs: Mapping[str, Any], substitute: Substitute
) -> tuple[dict[str, float], dict[str, Any]] | Theory:
    """Each likelihood's ln L and all output parameters; or else the component that failed.

    This is `Model.loglikes`, but that some components' states are made elsewhere, and not cached.
    """
    model.provider.set_current_input_params(inputs)
    loglikes, outputs = dict.fromkeys(model.likelihood, 0.0), {}
    names = list(loglikes)
    order = zip(model._component_order.items(), model._params_of_dependencies, strict=True)
    for (component, index), dependencies in order:
        params = {name: inputs[name] for name in component.input_params}
        if (state := substitute(component, params)) is not None:
            component._current_state = state
        elif not component.check_cache_and_compute(params, [inputs[p] for p in dependencies], True):
            return component
        outputs.update(component.current_derived)
        if index is not None:
            loglikes[names[index]] = float(component.current_logp)
    for name, indices in model._chi2_names:
        outputs[name] = -2 * sum(loglikes[names[index]] for index in indices)
    return loglikes, outputs


def log_likelihood(model: Model, inputs: Mapping[str, Any]) -> float:
    """At these input parameters, as `post` asks: its model cannot make them from sampled ones."""
    return float(np.sum(model._loglikes_input_params(dict(inputs), return_derived=False)))


@contextmanager
def undisturbed(model: Model) -> Iterator[None]:
    """Let the model be evaluated elsewhere, untimed, in the middle of one of its evaluations."""
    point = model.parameterization.sampled_params()
    inputs = dict(model.provider.params)  # `post` gives the provider its own
    before = [(each, vars(each).get("_current_state"), each.timer) for each in model.components]
    try:
        for component in model.components:
            component.timer = None
        with np.errstate(all="ignore"):
            yield
    finally:
        model.provider.set_current_input_params(inputs)
        if np.isfinite(list(point.values())).all():
            model.parameterization.to_input(point)
        for component, state, timer in before:
            component.timer = timer
            if state is not None:
                component._current_state = state
