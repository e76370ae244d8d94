"""Living beside the Boltzmann code and its other users, once Cobaya has built the model."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from cobaya.model import Model, as_requirement_list
from cobaya.theories.camb import CAMB
from cobaya.theories.classy import classy
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Provider, Theory

from ..aliases import Array
from ..errors import InputError
from .messages import LoggedInputError

#: CAMB's own grid of wavenumbers gains points as the cosmology changes, and sigma8 then jumps by
#: up to 1e-3. With this many for each e-fold, it moves smoothly. Fewer would be faster, but 16
#: already miss the acoustic peaks of P(k) by 2e-3.
K_PER_LOGINT = 20
_PERTURBATIONS = ("Pk_grid", "sigma_R", "sigma8_z", "fsigma8")
_UNLESS_GIVEN = {"w": -1.0, "wa": 0.0, "omk": 0.0, "nnu": 3.044}
_MODELS_OF_W = ("fluid", "ppf", "DarkEnergyFluid", "DarkEnergyPPF")
_CLASS_NAMES = {
    "H0": "H0",
    "ombh2": "omega_b",
    "omch2": "omega_cdm",
    "As": "A_s",
    "ns": "n_s",
    "w": "w0_fld",
    "wa": "wa_fld",
    "omk": "Omega_k",
    "nnu": "Neff",
}
_FEWEST_TRIALS, _MOST_TRIALS, _TRIAL_SECONDS = 20, 2000, 5.0


def ask(provider: Provider, theory: Theory, name: str, settings: Any) -> None:
    """Add to the requests that Cobaya has shared out, and to those that follow from them."""
    for further in as_requirement_list(theory.must_provide(**{name: settings}) or {}):
        if (source := provider.requirement_providers.get(further.name)) is not None:
            ask(provider, source, further.name, further.options)
    theory.initialize_with_provider(provider)


def perturbation_redshifts(code: Theory) -> Array:
    """Where the code has been asked for the density field so far."""
    requested = code.requested() if isinstance(code, BoltzmannBase) else {}
    lists = [
        settings["z"]
        for name, settings in requested.items()
        if (name if isinstance(name, str) else name[0]) in _PERTURBATIONS
    ]
    return np.concatenate([[0.0], *lists])


def steady_wavenumbers(code: Theory) -> None:
    """Make CAMB's grid even, unless the user chose one. A chain's stored input is unchanged."""
    if isinstance(code, BoltzmannBase) and hasattr(code, "camb"):
        code.extra_args.setdefault("k_per_logint", K_PER_LOGINT)


def _own_name(code: Theory, name: str) -> str:
    if isinstance(code, classy):
        name = _CLASS_NAMES.get(name, name)
    return code.translate_param(name) if isinstance(code, BoltzmannBase) else name


def given_as(code: Theory, name: str) -> str | None:
    """The input parameter, if any, that gives the code what CAMB calls `name`."""
    inputs = code.get_attr_list_with_helpers("input_params")
    return next((each for each in inputs if _own_name(code, each) == _own_name(code, name)), None)


def parameter_reader(provider: Provider, code: Theory, name: str) -> Callable[[], float]:
    """A function for the current value of one of the code's parameters, given or derived."""
    own = _own_name(code, name)
    if given := given_as(code, name):
        return partial(provider.get_param, given)
    extra_args = getattr(code, "extra_args", {})
    if own in extra_args:
        return partial(float, extra_args[own])
    if own in code.get_can_provide_params():
        ask(provider, code, own, None)
        return partial(code.get_param, own)
    has_w = extra_args.get("dark_energy_model", "fluid") in _MODELS_OF_W
    has_w &= "wde_w_array" not in extra_args and not given_as(code, "wde_w_array")
    if name in _UNLESS_GIVEN and (has_w or name not in ("w", "wa")):
        return partial(float, _UNLESS_GIVEN[name])
    raise InputError(
        f"The model reads the cosmological parameter `{name}`, which {code.get_name()} is not "
        "given and cannot derive. Add it to `params`."
    )


def prior_draws(model: Model, count: int) -> Iterator[dict[str, Any]]:
    """The input parameters at seeded draws from the parameters' own priors."""
    points = model.prior.sample(count, ignore_external=True, random_state=np.random.default_rng(0))
    points = points.reshape(count, model.prior.d())
    return (dict(model.parameterization.to_input(point)) for point in points)


class RejectionWatch:
    """Stops a run with the code's own reason if it rejects every point, which Cobaya hides.

    It stands in for the evaluation of CAMB or CLASS until that first succeeds.
    """

    def __init__(self, model: Model, code: Theory) -> None:
        self._model, self._stages = model, []
        if type(code) in (CAMB, classy):
            helpers = [t for t in model.theory.values() if getattr(t, "cobaya_camb", None) is code]
            self._stages = [*helpers, code]
        for stage in self._stages:
            vars(stage)["check_cache_and_compute"] = partial(self._evaluate, stage)

    def _evaluate(self, stage: Theory, *args: Any, **kwargs: Any) -> bool:
        succeeded = type(stage).check_cache_and_compute(stage, *args, **kwargs)
        if not succeeded:
            self._try_elsewhere(self._stages[: self._stages.index(stage) + 1])
        del vars(stage)["check_cache_and_compute"]
        return succeeded

    def _trials(self, stages: list[Theory]) -> Iterator[dict[str, Any]]:
        """Points near the reference, then all over the prior."""
        model, start, rng = self._model, time.process_time(), np.random.default_rng(0)
        constants = model.parameterization.constant_params()
        if all(name in constants for stage in stages for name in stage.input_params):
            return
        for _ in range(1 if model.prior.reference_is_pointlike else _FEWEST_TRIALS // 2):
            point = model.prior.reference(1000, warn_if_no_ref=False, random_state=rng)
            yield model.parameterization.to_input(point)
        for number, inputs in enumerate(prior_draws(model, _MOST_TRIALS)):
            if number >= _FEWEST_TRIALS and time.process_time() > start + _TRIAL_SECONDS:
                return
            yield inputs

    def _try_elsewhere(self, stages: list[Theory]) -> None:
        def succeeds(inputs: dict[str, Any]) -> bool:
            return all(
                type(stage).check_cache_and_compute(
                    stage, {name: inputs[name] for name in stage.input_params}, cached=False
                )
                for stage in stages
            )

        first = dict(self._model.provider.params)
        if any(map(succeeds, self._trials(stages))):
            return
        code, before = self._stages[-1], [stage.stop_at_error for stage in self._stages]
        try:
            for stage in self._stages:
                stage.stop_at_error, stage.log.disabled = True, True
            succeeds(first)
        except Exception as error:
            reason = " ".join(str(error).split())
        else:
            return
        finally:
            for stage, setting in zip(self._stages, before, strict=True):
                stage.stop_at_error, stage.log.disabled = setting, False
        raise LoggedInputError(
            code.log, "%s rejects every point tried. Its reason: %s", code.get_name(), reason
        )
