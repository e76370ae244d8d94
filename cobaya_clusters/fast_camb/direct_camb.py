"""Cobaya's `camb` theory as a single component, with its results as plain arrays."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.theories.camb import CAMB
from cobaya.theory import Provider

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


@dataclass(frozen=True)
class Recipe:
    """What it takes to set up the same CAMB in another process."""

    options: dict[str, Any]
    input_params: list[str]
    requests: list[dict[str, Any]]


def _derived_name(name: str) -> str:
    return "sigma/sigma8" if name == "sigma8" else f"derived/{name}"


class DirectCAMB(CAMB):
    """Keeps Cobaya's helper for transfer functions to itself, so that it can be skipped."""

    _is_abstract = True

    @classmethod
    def is_installed(cls, reload: bool = False, **options: Any) -> bool:
        """pip brings CAMB with this package, so `cobaya-install` must not compile another."""
        return super().is_installed(reload, **options | {"path": "global"})

    def initialize(self) -> None:
        names = ("path", "ignore_obsolete", "renames", "extra_args")
        self._options = {name: deepcopy(getattr(self, name)) for name in names}
        self._requests: list[dict[str, Any]] = []
        self._transfer_params: set[str] = set()
        super().initialize()
        super().get_helper_theories()
        self._transfer_params = {*self._camb_transfers.get_can_support_params()}

    def get_helper_theories(self) -> dict[str, Any]:
        return {}

    def get_can_support_params(self) -> list[str]:
        return [*super().get_can_support_params(), *sorted(self._transfer_params)]

    def get_requirements(self) -> list[str]:
        return [*self.requires, *self._transfer_requires]

    def initialize_with_params(self) -> None:
        super().initialize_with_params()
        self._transfer_params.update(self._transfer_requires)
        transfers = self._camb_transfers
        transfers.input_params = [p for p in self.input_params if p in self._transfer_params]
        transfers.initialize_with_params()

    def must_provide(self, **requirements: Any) -> dict[str, Any]:
        self._requests.append(deepcopy(requirements))  # Cobaya takes them apart
        needs = super().must_provide(**requirements)
        self._camb_transfers.must_provide(CAMB_transfers=needs.pop("CAMB_transfers"))
        return needs

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        provider.requirement_providers["CAMB_transfers"] = self._camb_transfers

    def calculate(self, state: dict, want_derived: bool = True, **params: float) -> bool:
        # CAMB returns finite numbers for a negative density of dark matter.
        if any(
            value < 0 for name, value in params.items() if self.translate_param(name) == "omch2"
        ):
            return False
        transfers = self._camb_transfers
        transfers.stop_at_error = self.stop_at_error
        slow = {name: value for name, value in params.items() if name in self._transfer_params}
        if not transfers.check_cache_and_compute(slow):
            return False
        return super().calculate(state, want_derived, **params) is not False

    def recipe(self) -> Recipe:
        """This set-up, with the further derived parameters that a surrogate leans on."""
        needed = ["H0", *(["As"] if self.needs_perts else [])]
        needed += ["sigma8"] if "sigma8" in self.input_params else []
        return Recipe(
            self._options | {"packages_path": self.packages_path},
            list(self.input_params),
            self._requests + [{name: None} for name in needed],
        )

    @staticmethod
    def from_recipe(recipe: Recipe) -> "DirectCAMB":
        options = deepcopy(recipe.options) | {"input_params": recipe.input_params}
        packages_path = options.pop("packages_path")
        theory = DirectCAMB(options | {"output_params": []}, "camb", packages_path=packages_path)
        theory.initialize_with_params()
        for request in deepcopy(recipe.requests):
            theory.must_provide(**request)
        theory.initialize_with_provider(Provider(None, {}))
        theory._camb_transfers.set_cache_size(1)  # transfer functions are large
        return theory

    def unfittable(self) -> list[str]:
        """The requested products and options that cannot be expressed as `Products`."""
        known = (*_SIGMAS, *_SPECTRA, *_BACKGROUND)
        found = [name for name in self.collectors if isinstance(name, str) and name not in known]
        found += [n for n in ("external_primordial_pk", "use_non_linear_ratio") if getattr(self, n)]
        found += [n for n in ("initial_power_model",) if n in self.extra_args]
        return found + [f"{name} from another theory" for name in self.input_params_extra]

    def products(self, params: dict[str, float]) -> Products | None:
        """Run CAMB and return everything that was requested, or None if it fails."""
        if not self.check_cache_and_compute(params, cached=False):
            return None
        state = self.current_state
        products = {_derived_name(name): value for name, value in state["derived_extra"].items()}
        for name in self.collectors:
            if name in _SPECTRA:
                products |= {f"cl/{name}/{part}": table for part, table in state[name].items()}
            elif isinstance(name, str):
                products[f"{'sigma' if name in _SIGMAS else 'background'}/{name}"] = state[name]
            elif name[0] == "Pk_grid":
                products["k"], products[f"fixed/z/{name}"], products[f"power/{name}"] = state[name]
            else:
                parts = (f"fixed/z/{name}", f"fixed/R/{name}", f"sigma/{name}")
                products |= zip(parts, state[name], strict=True)
        return {name: np.array(value, dtype=float) for name, value in products.items()}

    def fill(self, state: dict, products: Products) -> None:
        """Put `products` into Cobaya's state, as `calculate` would have."""
        for name, collector in self.collectors.items():
            if name in _SPECTRA:
                parts = collector.kwargs["spectra"]
                state[name] = {part: products[f"cl/{name}/{part}"] for part in parts}
            elif isinstance(name, str):
                state[name] = products[f"{'sigma' if name in _SIGMAS else 'background'}/{name}"]
            elif name[0] == "Pk_grid":
                state[name] = products["k"], products[f"fixed/z/{name}"], products[f"power/{name}"]
            else:
                parts = (f"fixed/z/{name}", f"fixed/R/{name}", f"sigma/{name}")
                state[name] = tuple(products[part] for part in parts)
        derived = {name: float(products[_derived_name(name)]) for name in self.derived_extra}
        state["derived_extra"] = derived
        if state["derived"] is not None:
            state["derived"] = {p: derived[self.translate_param(p)] for p in self.output_params}
