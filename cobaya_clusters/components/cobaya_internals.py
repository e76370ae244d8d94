"""Every use of names that Cobaya does not make public. A test fails if one of them changes."""

from collections.abc import Callable, Mapping
from typing import Any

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
