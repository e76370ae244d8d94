"""The Theory that turns a Boltzmann code's spectrum into halos."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.theory import HelperTheory, Theory

from .. import __version__
from ..cosmology.linear import LinearCosmology, redshift_nodes, resample_power
from ..errors import InputError, UnphysicalError
from ..halos.abundance import MIN_MASS, HaloFits, Halos
from ..halos.bias import BIASES
from ..halos.definitions import MassDefinition
from ..halos.mass_functions import MASS_FUNCTIONS
from ..options import build, build_model, number, numbers
from .densities import DENSITIES, densities_today
from .messages import LoggedInputError, logged

_CDM_BARYONS = ("delta_nonu", "delta_nonu")
_NUISANCE = {"hmf_s": r"s_\mathrm{HMF}", "hmf_q": r"q_\mathrm{HMF}"}


def declared(labels: Mapping[str, str]) -> dict[str, Any]:
    """A `params` block of inputs, whose values or priors the user gives."""
    return {name: {"latex": label, "derived": False} for name, label in labels.items()}


@dataclass(frozen=True)
class _Request:
    z: Any
    min_mass: float = MIN_MASS  #: the lightest halo, in Msun, that must be good to 1e-3


class _Spectrum(HelperTheory):
    """The cosmology, in a state of its own, so that hmf_s and hmf_q are fast parameters."""

    speed = 1500
    stop_at_error = True

    def initialize(self) -> None:
        #: The widest of all requests. Cobaya collects those before it asks here, so the Boltzmann
        #: code gets one set of redshifts.
        self.range = {"z_max": 0.0, "k_max": 0.0}

    def must_provide(self, **requirements: Any) -> dict[str, Any]:
        super().must_provide(**requirements)
        self._z = redshift_nodes(self.range["z_max"])
        spectrum = {"k_max": self.range["k_max"], "nonlinear": False, "vars_pairs": [_CDM_BARYONS]}
        distances = ("Hubble", "comoving_radial_distance", "angular_diameter_distance")
        return {
            "Pk_grid": {"z": self._z.tolist(), **spectrum},
            **{name: {"z": self._z.tolist()} for name in distances},
            **{name: {"z": [0.0]} for name in DENSITIES},
        }

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        # CLASS also has parameters called Omega_b and Omega_cdm, which Cobaya would look for.
        self.input_params_extra.clear()
        code = provider.requirement_providers["Pk_grid"]
        given = getattr(code, "extra_args", {}) | provider.model.parameterization.constant_params()
        if given.get("omwdmh2", "omwdmh2" in provider.model.input_params):
            raise LoggedInputError(
                self.log,
                "CAMB counts warm dark matter (`omwdmh2`) among the neutrinos, so the halos would "
                "lack it. The mass functions are for cold dark matter: remove it.",
            )

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **_: float) -> bool:
        provider, z = self.provider, self._z
        baryons, cdm, neutrinos = densities_today(provider)
        background = (
            provider.get_Hubble(z),
            np.array(provider.get_comoving_radial_distance(z)),
            provider.get_angular_diameter_distance(z) * (1 + z),
        )
        if not (cdm >= 0 and baryons > 0 and np.min(np.array(background)[:, 1:]) > 0):
            return False
        k, z_given, power = provider.get_Pk_grid(_CDM_BARYONS, nonlinear=False)
        try:
            ln_power = resample_power(k, z_given, power, z)
        except UnphysicalError:
            return False
        state["linear_cosmology"] = LinearCosmology(
            z, *background, ln_power, baryons + cdm, baryons + cdm + neutrinos
        )
        return True

    def get_linear_cosmology(self) -> LinearCosmology:
        return self.current_state["linear_cosmology"]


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
        if {**defaults, **dict(input_options)}["nuisance"]:
            defaults["params"] = {**declared(_NUISANCE), **(defaults.get("params") or {})}
        return defaults

    def initialize(self) -> None:
        with logged(self.log):
            fit = build_model("mass_function", self.mass_function, MASS_FUNCTIONS)
            chosen = self.mass_definition
            definition = MassDefinition.parse(fit.default_definition if chosen is None else chosen)
            self._fits = HaloFits(fit, build_model("bias", self.bias, BIASES), definition)
            if self.k_max is not None:
                number("k_max", self.k_max, above=1, at_most=500)
        self._min_mass, self._offers_s8 = MIN_MASS, False
        self._spectrum = _Spectrum(name=f"{self.get_name()}.spectrum", timing=bool(self.timer))
        self._range = self._spectrum.range
        self._range["k_max"] = self.k_max or 2.0

    @property
    def fits(self) -> HaloFits:
        return self._fits

    def get_version(self) -> str:
        return __version__

    def get_helper_theories(self) -> dict[str, Theory]:
        return {self._spectrum.get_name(): self._spectrum}

    def get_requirements(self) -> dict[str, Any]:
        return {"linear_cosmology": dict(self._range)}

    def get_can_support_params(self) -> list[str]:
        return list(_NUISANCE) if self.nuisance else []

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
        return {**needs, "linear_cosmology": dict(self._range)}

    def _note_request(self, settings: Any) -> None:
        request = build("halo_mass_function", settings or {}, _Request)
        z = numbers("halo_mass_function: z", request.z)
        if not (z.size and z.min() >= 0 and z.max() <= 50):
            raise InputError("`halo_mass_function: z` must list redshifts between 0 and 50.")
        lightest = number("halo_mass_function: min_mass", request.min_mass, above=0.999e8)
        self._min_mass = min(self._min_mass, lightest)
        # With the spectrum continued analytically, 2/Mpc is enough above 1e12 Msun.
        k_max = self.k_max or round(2 * max(1e12 / lightest, 1) ** (1 / 3), 1)
        self._range["z_max"] = max(self._range["z_max"], float(z.max()))
        self._range["k_max"] = max(self._range["k_max"], k_max)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> None:
        cosmology = self._spectrum.get_linear_cosmology()
        nuisance = (params["hmf_s"], params["hmf_q"]) if self.nuisance else None
        state["halo_mass_function"] = Halos(cosmology, self._fits, nuisance, self._min_mass)
        if want_derived and self._offers_s8:
            sigma8 = float(self.provider.get_sigma8_z([0.0])[0])
            state["derived"]["S8"] = sigma8 * math.sqrt(cosmology.omega_m0 / 0.3)

    def get_halo_mass_function(self) -> Halos:
        """An object with `dndlnM(z, M)`, `bias(z, M)` and `sigma(z, M)`, each of shape (z, M)."""
        return self.current_state["halo_mass_function"]
