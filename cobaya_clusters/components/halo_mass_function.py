"""The Theory that turns a Boltzmann code's spectrum into halos."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cobaya.theory import Theory

from .. import __version__
from ..errors import InputError
from ..halos.abundance import MIN_MASS, HaloFits, Halos
from ..halos.bias import BIASES
from ..halos.definitions import MassDefinition
from ..halos.mass_functions import MASS_FUNCTIONS
from ..options import build, build_model, number, numbers
from .messages import logged
from .spectrum import Needs, Spectrum

_NUISANCE = {"hmf_s": r"s_\mathrm{HMF}", "hmf_q": r"q_\mathrm{HMF}"}


def declared(labels: Mapping[str, str]) -> dict[str, Any]:
    """A `params` block of inputs, whose values or priors the user gives."""
    return {name: {"latex": label, "derived": False} for name, label in labels.items()}


@dataclass(frozen=True)
class _Request:
    z: Any
    min_mass: float = MIN_MASS  #: the lightest halo, in Msun, that must be good to 1e-3
    distances_to: float = 0.0  #: the highest redshift of `cosmology.distances`
    nonlinear: bool = False  #: whether `cosmology.nonlinear_power` is needed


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
        self._spectrum = Spectrum(name=f"{self.get_name()}.spectrum", timing=bool(self.timer))
        self._spectrum.needs = Needs(k_max=self.k_max or 2.0)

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
        needs = Needs(float(z.max()), k_max, far, request.nonlinear)
        self._spectrum.needs = Needs(*map(max, needs, self._spectrum.needs))  # type: ignore[arg-type]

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
