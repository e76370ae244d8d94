"""Cobaya's own `camb`, run outside any model, with its results as plain arrays."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.log import always_stop_exceptions
from cobaya.theories.camb import CAMB
from cobaya.theory import Provider, Theory

from ..aliases import Array
from .space import Products

_SIGMAS = ("sigma8_z", "fsigma8")
_SPECTRA = ("Cl", "unlensed_Cl", "lensed_scal_Cl")
_BACKGROUND = (
    "Hubble",
    "Omega_b",
    "Omega_cdm",
    "Omega_nu_massive",
    "angular_diameter_distance",
    "angular_diameter_distance_2",
    "comoving_radial_distance",
)
#: Redshifts nearer than this count as one. CAMB fails on two that differ only by rounding.
SAME_REDSHIFT = 1e-6


@dataclass(frozen=True)
class Recipe:
    """What it takes to set up the same CAMB in another process."""

    options: dict[str, Any]
    packages_path: str | None
    input_params: list[str]
    requests: list[dict[str, Any]]

    def build(self) -> "InnerCAMB":
        inner = InnerCAMB(self.options, self.packages_path)
        inner.set_params(self.input_params, [])
        for request in self.requests:
            inner.request(request)
        inner.connect({})
        inner.transfers.set_cache_size(1)  # transfer functions are large
        return inner


class _ReadsAnyState(CAMB):
    """Its `get_` methods read the state that it is shown, whether CAMB's or a fit's."""

    shown: dict[str, Any]

    @property
    def current_state(self) -> dict[str, Any]:
        return self.shown


def _spectrum_parts(name: tuple[Any, ...]) -> list[str]:
    """The products that make up an entry ("sigma_R", *pair) or ("Pk_grid", nonlinear, *pair)."""
    pair = " ".join(name[-2:])
    if name[0] == "sigma_R":
        return [f"fixed/z/{pair}", f"fixed/R/{pair}", f"sigma/{pair}"]
    return ["k", "fixed/z", f"nonlinear/power/{pair}" if name[1] else f"power/{pair}"]


def _array_name(name: str) -> str:
    return f"{'sigma' if name in _SIGMAS else 'background'}/{name}"


def _derived_name(name: str) -> str:
    return "sigma/sigma8" if name == "sigma8" else f"derived/{name}"


def nearest_rows(wanted: Any, available: Array) -> Array | None:
    """Where each redshift, or pair of them, lies in `available`; None if one is not there."""
    wanted = np.reshape(wanted, (-1, 1, available[0].size))
    distances = abs(wanted - available.reshape(len(available), -1)).max(axis=2)
    return distances.argmin(axis=1) if (distances.min(axis=1) <= SAME_REDSHIFT).all() else None


class InnerCAMB:
    """The theory and its helper for transfer functions, set up in the steps that a model takes."""

    def __init__(self, options: Mapping[str, Any], packages_path: str | None) -> None:
        self.options = deepcopy(dict(options))
        self.theory = _ReadsAnyState(deepcopy(self.options), "camb", packages_path=packages_path)
        [self.transfers] = self.theory.get_helper_theories().values()
        self.transfer_params = {*self.transfers.get_can_support_params()}
        self._requests: list[dict[str, Any]] = []
        self._redshifts = [0.0]

    def set_params(self, inputs: list[str], outputs: list[str]) -> None:
        self.theory.input_params, self.theory.output_params = inputs, outputs
        self.transfer_params.update(self.transfers.get_requirements())
        self.transfers.input_params = [name for name in inputs if name in self.transfer_params]
        self.theory.initialize_with_params()
        self.transfers.initialize_with_params()

    def _merged(self, z: float) -> float:
        nearest = min(self._redshifts, key=lambda earlier: abs(earlier - z))
        if abs(nearest - z) <= SAME_REDSHIFT:
            return nearest
        self._redshifts.append(z)
        return z

    def request(self, requirements: Mapping[str, Any]) -> dict[str, Any]:
        """Add to what CAMB computes, and return what it then needs from other theories."""
        requirements = deepcopy(dict(requirements))
        for name in ("Pk_grid", "Pk_interpolator", "sigma_R", *_SIGMAS):
            if isinstance(wanted := requirements.get(name), dict) and "z" in wanted:
                wanted["z"] = [self._merged(z) for z in np.ravel(wanted["z"]).tolist()]
        self._requests.append(deepcopy(requirements))  # Cobaya takes them apart
        needs = self.theory.must_provide(**requirements)
        self.transfers.must_provide(CAMB_transfers=needs.pop("CAMB_transfers"))
        vars(self).pop("_layout", None)
        return needs

    def connect(self, providers: Mapping[str, Theory]) -> None:
        provider = Provider(None, {**providers, "CAMB_transfers": self.transfers})
        self.theory.initialize_with_provider(provider)

    def calculate(
        self, state: dict, want_derived: bool, params: dict[str, Any], strict: bool = False
    ) -> bool:
        """Run CAMB into Cobaya's `state`. If `strict`, a failure raises CAMB's own error."""
        self.theory.stop_at_error = self.transfers.stop_at_error = strict
        # CAMB returns finite numbers for a negative density of dark matter.
        if any(self.theory.translate_param(n) == "omch2" and x < 0 for n, x in params.items()):
            return False
        slow = {name: value for name, value in params.items() if name in self.transfer_params}
        try:
            return (
                self.transfers.check_cache_and_compute(slow)
                and self.theory.calculate(state, want_derived, **params) is not False
            )
        except Exception as error:  # as Cobaya treats any component
            if strict or isinstance(error, always_stop_exceptions):
                raise
            return False

    def objection(self, params: dict[str, Any]) -> str | None:
        """Why CAMB fails at this point, or None if it does not."""
        logs = [(each.log, each.log.disabled) for each in (self.theory, self.transfers)]
        try:
            for log, _ in logs:
                log.disabled = True
            succeeded = self.calculate({"params": params}, False, params, strict=True)
            return None if succeeded else "omch2 is negative"
        except Exception as error:
            return " ".join(str(error).split()) or repr(error)
        finally:
            for log, disabled in logs:
                log.disabled = disabled

    def recipe(self) -> Recipe:
        """This set-up, with the further products that a fit leans on."""
        theory = self.theory
        derived = ["H0", *(["As"] if theory.needs_perts else [])]
        derived += ["sigma8"] if "sigma8" in theory.input_params else []
        further: list[dict[str, Any]] = [{name: None} for name in derived]
        for name, wanted in theory.requested().items():
            if name[:2] == ("Pk_grid", True):
                further.append({"Pk_grid": wanted | {"nonlinear": False, "vars_pairs": [name[2:]]}})
        # Other components may have added to the arguments, and Cobaya has moved some elsewhere.
        extra_args = (self.options["extra_args"] or {}) | theory.extra_args
        return Recipe(
            self.options | {"extra_args": extra_args},
            theory.packages_path,
            sorted(theory.input_params),
            self._requests + further,
        )

    @property
    def external(self) -> list[str]:
        """The options by which CAMB takes a spectrum from another theory."""
        return [n for n in ("external_primordial_pk", "use_non_linear_ratio") if self.options[n]]

    def unfittable(self) -> list[str]:
        """The requested products and options that cannot be expressed as `Products`."""
        theory, known = self.theory, (*_SIGMAS, *_SPECTRA, *_BACKGROUND)
        found = [name for name in theory.collectors if isinstance(name, str) and name not in known]
        found += self.external
        return found + [name for name in ("initial_power_model",) if name in theory.extra_args]

    def redshifts(self, name: str) -> Array:
        """Those at which a quantity such as `Hubble` or `fsigma8` is computed."""
        pool = self.theory.collectors[name].z_pool or self.theory.z_pool_for_perturbations
        return pool.values

    def products(self, params: dict[str, Any]) -> Products | None:
        """Run CAMB and return everything that was requested, or None if it fails."""
        state: dict[Any, Any] = {"params": params}
        if not self.calculate(state, False, params):
            return None
        products = {_derived_name(name): value for name, value in state["derived_extra"].items()}
        for name in self.theory.collectors:
            if name in _SPECTRA:
                products |= {f"cl/{name}/{part}": table for part, table in state[name].items()}
            elif isinstance(name, str):
                products[_array_name(name)] = state[name]
                products[f"fixed/{_array_name(name)}"] = self.redshifts(name)
            else:
                products |= zip(_spectrum_parts(name), state[name], strict=True)
        return {name: np.array(value, dtype=float) for name, value in products.items()}

    @cached_property
    def _layout(self) -> dict[Any, tuple[list[str], Callable[..., Any]]]:
        """For each entry of Cobaya's state, the products in it and how they are put together."""
        layout: dict[Any, tuple[list[str], Callable[..., Any]]] = {}
        for name, collector in self.theory.collectors.items():
            if name in _SPECTRA:
                parts = collector.kwargs["spectra"]
                layout[name] = (
                    [f"cl/{name}/{part}" for part in parts],
                    lambda *tables, parts=parts: dict(zip(parts, tables, strict=True)),
                )
            elif isinstance(name, str):
                layout[name] = [_array_name(name)], lambda values: values
            else:
                layout[name] = _spectrum_parts(name), lambda *arrays: arrays
        derived = list(self.theory.derived_extra)
        layout["derived_extra"] = (
            [_derived_name(name) for name in derived],
            lambda *values: dict(zip(derived, map(float, values), strict=True)),
        )
        return layout

    def fill(self, state: dict, products: Products) -> None:
        """Put `products` into Cobaya's state, as `calculate` would have."""
        for name, (parts, assemble) in self._layout.items():
            state[name] = assemble(*[products[part] for part in parts])
        if state["derived"] is not None:
            derived, theory = state["derived_extra"], self.theory
            state["derived"] = {p: derived[theory.translate_param(p)] for p in theory.output_params}

    def rows_within(self, products: Products) -> dict[str, Array] | None:
        """For products made for wider requests: the rows to keep of those that follow redshift.

        None if they lack anything that is requested here.
        """
        if any(part not in products for parts, _ in self._layout.values() for part in parts):
            return None
        rows: dict[str, Any] = {}
        for name, wanted in self.theory.requested().items():
            if name not in self.theory.collectors:
                continue
            first = products[self._layout[name][0][0]]
            if name in _SPECTRA:
                enough = len(first) > max(wanted.values())
            elif isinstance(name, str):
                stored = products[f"fixed/{_array_name(name)}"]
                rows[_array_name(name)] = nearest_rows(self.redshifts(name), stored)
                enough = rows[_array_name(name)] is not None
            elif name[0] == "sigma_R":
                radii = products[_spectrum_parts(name)[1]]
                enough = np.array_equal(first, wanted["z"]) and np.array_equal(radii, wanted["R"])
            else:
                redshifts = nearest_rows(wanted["z"], products["fixed/z"])
                enough = redshifts is not None and first[-1] >= wanted["k_max"]
            if not enough:
                return None
        return rows
