"""All that FastCAMB uses of Cobaya's private names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from cobaya.model import Model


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
