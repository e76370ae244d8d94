"""The Theory that turns a Boltzmann code's spectrum into halos."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from cobaya.log import get_logger
from cobaya.theory import Provider, Theory
from cobaya.tools import str_to_list

from .. import __version__
from ..errors import InputError
from ..halos.abundance import MIN_MASS, HaloFits, Halos
from ..halos.mass_functions import MassFunction
from ..options import build, number, numbers
from .boltzmann import given_as, prior_draws
from .messages import logged
from .spectrum import Needs, Spectrum

_NUISANCE = {"hmf_s": r"s_\mathrm{HMF}", "hmf_q": r"q_\mathrm{HMF}"}
_COSMOLOGY = "H0 ombh2 omch2 omnuh2 mnu nnu omk ns As sigma8 w wa".split()  # noqa: SIM905


def declared(labels: Mapping[str, str]) -> dict[str, Any]:
    """A `params` block of inputs, whose values or priors the user gives."""
    return {name: {"latex": label, "derived": False} for name, label in labels.items()}


@dataclass(frozen=True)
class _Request:
    z: Any
    min_mass: float = MIN_MASS  #: the lightest halo, in Msun, that must be good to 1e-3
    distances_to: float = 0.0  #: the highest redshift of `cosmology.distances`
    nonlinear: bool = False  #: whether `cosmology.nonlinear_power` is needed
    cosmological: Any = ()  #: the names that `cosmology.parameters` must hold


def _labels(options: Mapping[str, Any]) -> dict[str, str]:
    fits = HaloFits.of(options["mass_function"], options["bias"], options["mass_definition"])
    return {**fits.parameters, **(_NUISANCE if options["nuisance"] else {})}


@lru_cache(maxsize=16)
def _fits_at(fits: HaloFits, values: tuple[float, ...]) -> HaloFits:
    """The same object for the same values, since tables of halos are cached by it."""
    return replace(fits, sampled=dict(zip(fits.parameters, values, strict=True)))


class HaloMassFunction(Theory):
    """Halo mass function, bias and sigma(M, z) from a Boltzmann code's cdm+baryon spectrum."""

    file_base_name = "halo_mass_function"

    mass_function: Any
    mass_definition: str | None
    bias: Any
    nuisance: bool
    k_max: float | None

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = ()) -> Any:
        with logged(get_logger(cls.__name__)):
            labels = _labels({**defaults, **dict(input_options)})
        if labels:
            defaults["params"] = {**declared(labels), **(defaults.get("params") or {})}
        return defaults

    def initialize(self) -> None:
        with logged(self.log):
            self._fits = fits = HaloFits.of(self.mass_function, self.bias, self.mass_definition)
            if self.k_max is not None:
                number("k_max", self.k_max, above=1, at_most=500)
        self._min_mass, self._offers_s8 = MIN_MASS, False
        self._spectrum = Spectrum(name=f"{self.get_name()}.spectrum", timing=bool(self.timer))
        self._spectrum.needs = Needs(
            fits.mass_function.least_z_max, self.k_max or 2.0, cosmological=fits.cosmological
        )
        self._names = tuple(fits.parameters)

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        fit, code = self._fits.mass_function, provider.requirement_providers.get("Pk_grid")
        if code is None or type(fit).prior_warning is MassFunction.prior_warning:
            return
        points = list(prior_draws(provider.model, 1000))
        given = {name: given_as(code, name) for name in _COSMOLOGY}
        draws = {name: np.array([p[own] for p in points]) for name, own in given.items() if own}
        if warning := fit.prior_warning(draws):
            self.mpi_warning("%s", warning)

    @property
    def fits(self) -> HaloFits:
        return self._fits

    def get_version(self) -> str:
        return __version__

    def get_helper_theories(self) -> dict[str, Theory]:
        return {self._spectrum.get_name(): self._spectrum}

    def get_requirements(self) -> dict[str, Any]:
        return {"linear_cosmology": self._spectrum.needs._asdict()}

    def get_can_support_params(self) -> list[str]:
        return [*self._names, *(_NUISANCE if self.nuisance else ())]

    def get_can_provide_params(self) -> list[str]:
        return ["S8"]

    def must_provide(self, **requirements: Any) -> dict[str, Any]:
        super().must_provide(**requirements)
        needs: dict[str, Any] = {}
        if "S8" in requirements:
            self._offers_s8 = True
            needs["sigma8_z"] = {"z": [0.0]}
        if "halo_mass_function" in requirements:
            with logged(self.log):
                self._note_request(requirements["halo_mass_function"])
        return {**needs, "linear_cosmology": self._spectrum.needs._asdict()}

    def _note_request(self, settings: Any) -> None:
        request = build("halo_mass_function", settings or {}, _Request)
        z = numbers("halo_mass_function: z", request.z)
        if not (z.size and z.min() >= 0 and z.max() <= 50):
            raise InputError("`halo_mass_function: z` must list redshifts between 0 and 50.")
        lightest = number("halo_mass_function: min_mass", request.min_mass, above=0.999e8)
        self._min_mass = min(self._min_mass, lightest)
        # With the spectrum continued analytically, 2/Mpc is enough above 1e12 Msun.
        k_max = self.k_max or round(2 * max(1e12 / lightest, 1) ** (1 / 3), 1)
        far = number("halo_mass_function: distances_to", request.distances_to, at_most=50)
        names = tuple(str_to_list(request.cosmological))
        needs = Needs(float(z.max()), k_max, far, request.nonlinear, names)
        self._spectrum.needs = self._spectrum.needs.with_those_of(needs)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> None:
        cosmology = self._spectrum.get_linear_cosmology()
        nuisance = (params["hmf_s"], params["hmf_q"]) if self.nuisance else None
        fits = self._fits
        if self._names:
            fits = _fits_at(fits, tuple(params[name] for name in self._names))
        state["halo_mass_function"] = Halos(cosmology, fits, nuisance, self._min_mass)
        if want_derived and self._offers_s8:
            sigma8 = float(self.provider.get_sigma8_z([0.0])[0])
            state["derived"]["S8"] = sigma8 * math.sqrt(cosmology.omega_m0 / 0.3)

    def get_halo_mass_function(self) -> Halos:
        """An object with `dndlnM(z, M)`, `bias(z, M)` and `sigma(z, M)`, each of shape (z, M)."""
        return self.current_state["halo_mass_function"]
