"""Which cosmologies each of the Planck Gaussians describes."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log, nan
from typing import Any

import numpy as np
from cobaya.theories.classy import classy
from cobaya.theories.cosmo import BoltzmannBase

from ..errors import InputError

#: The parameter that each model frees.
EXTENSIONS = {"lcdm": None, "wcdm": "w", "mnu": "mnu"}
_FROM_CLASS = {
    "omega_b": "ombh2",
    "omega_cdm": "omch2",
    "n_s": "ns",
    "tau_reio": "tau",
    "w0_fld": "w",
    "wa_fld": "wa",
    "m_ncdm": "mnu",
    "Omega_k": "omk",
    "alpha_s": "nrun",
    "k_pivot": "pivot_scalar",
    "T_cmb": "TCMB",
}
# Ways to write the six parameters, in CAMB and then in CLASS, and what Planck does not constrain.
_FREE = (
    *("ombh2", "omch2", "H0", "cosmomc_theta", "thetastar", "As", "sigma8", "ns", "tau", "zrei"),
    *("Omega_b", "Omega_cdm", "omega_m", "Omega_m", "h", "z_reio"),
    *("theta_s_100", "100*theta_s", "A_s", "ln_A_s_1e10", "ln10^{10}A_s"),
    *("HMCode_A_baryon", "HMCode_eta_baryon", "HMCode_logT_AGN"),
)
# What Planck's base model assumes, and a departure that moves no parameter by 0.2 sigma or so.
_ASSUMED = {
    "w": (-1.0, 1e-3),
    "wa": (0.0, 1e-3),
    "mnu": (0.06, 0.005),
    "omk": (0.0, 1e-5),
    "nnu": (3.046, 0.01),
    "meffsterile": (0.0, 1e-3),
    "nrun": (0.0, 1e-4),
    "nrunrun": (0.0, 1e-4),
    "r": (0.0, 0.01),
    "Alens": (1.0, 0.005),
    "YHe": (0.2454, 0.002),
    "TCMB": (2.7255, 0.001),
    "pivot_scalar": (0.05, 1e-4),
}


@dataclass(frozen=True)
class Cosmology:
    """A Boltzmann code's parameters, under CAMB's names where CLASS has an equivalent."""

    varied: Mapping[str, str]  # each with the name that the user gave it
    fixed: Mapping[str, Any]
    species: float  # the sum of the neutrino masses over the mass parameter

    @classmethod
    def of(cls, code: BoltzmannBase, constants: Mapping[str, float]) -> "Cosmology":
        def common(name: str) -> str:
            return _FROM_CLASS.get(code.translate_param(name), code.translate_param(name))

        inputs = code.get_attr_list_with_helpers("input_params")
        given = getattr(code, "initial_power_args", {}) | code.extra_args
        given |= {name: constants[name] for name in inputs if name in constants}
        defaults = {"mnu": 0.0 if isinstance(code, classy) else 0.06, "w": -1.0}
        if isinstance(code, classy):  # it counts the massless neutrinos apart, and has three
            massive = 1.0132 * given.get("N_ncdm", 0) * given.get("deg_ncdm", 1)
            given["nnu"] = given.get("N_ur", given.get("N_eff", 3.044)) + massive
        elif given.get("omnuh2_active") is not None:
            given["mnu"] = 93.14 * given["omnuh2_active"]
        return cls(
            varied={common(name): name for name in inputs if name not in constants},
            fixed=defaults | {common(n): value for n, value in given.items() if value is not None},
            species=given.get("deg_ncdm", 1),
        )

    def variable(self, name: str, params: Mapping[str, float]) -> float:
        """One of a Gaussian's variables that is an input of the Boltzmann code, or nearly."""
        if name == "ln_minus_w":
            w = self.variable("w", params)
            return log(-w) if w < 0 else nan
        value = params[self.varied[name]] if name in self.varied else self.fixed[name]
        if name != "mnu":
            return value
        masses = value.split(",") if isinstance(value, str) else value  # as CLASS takes them
        return self.species * float(np.sum(np.array(masses, dtype=float)))

    def check(self, model: str) -> None:
        """Refuse a cosmology that the Gaussian for `model` does not describe."""
        if "ns" not in self.varied and "ns" not in self.fixed:
            raise InputError("PlanckPrior needs the parameter `ns`: give it a prior or a value.")
        for name, given_name in self.varied.items():
            if name not in (*_FREE, EXTENSIONS[model]):
                self._refuse(model, name, f"{given_name} varied")
        for name, (assumed, slack) in _ASSUMED.items():
            if self.fixed.get(name, "BBN") == "BBN" or name == EXTENSIONS[model]:
                continue
            if abs((value := self.variable(name, {})) - assumed) > slack:
                self._refuse(model, name, f"{name} = {value:g}")

    @staticmethod
    def _refuse(model: str, name: str, what: str) -> None:
        remedies = [f"fix {name} at {_ASSUMED[name][0]:g}"] if name in _ASSUMED else []
        if name in ("nnu", "mnu"):
            remedies[0] += " (in CLASS: N_ncdm: 1, m_ncdm: 0.06, N_ur: 2.0328)"
        if model == "lcdm":
            remedies += [f"set `model: {m}`" for m, freed in EXTENSIONS.items() if freed == name]
        remedies += ["give your own `chain`", "or use the real Planck likelihoods"]
        raise InputError(
            f"PlanckPrior's {model} model does not describe a cosmology with {what}. "
            f"You can {', '.join(remedies)}."
        )
