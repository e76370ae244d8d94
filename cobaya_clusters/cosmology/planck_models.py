"""Which cosmologies each of the Planck Gaussians describes, and in which variables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import log, log1p, nan
from typing import Any

import numpy as np

from ..errors import InputError

#: The parameters that each model frees, and the Gaussian's variables beyond the usual six.
EXTENSIONS = {
    "lcdm": ((), ()),
    "wcdm": (("w",), ("ln_minus_w",)),
    "mnu": (("mnu",), ("mnu",)),
    "w0wa": (("w", "wa"), ("lensing_growth", "ln_H0")),
    "w0wa_mnu": (("w", "wa", "mnu"), ("lensing_growth", "ln_H0", "damped_mnu")),
}
#: Planck Collaboration (2020, arXiv:1807.06209), Table 2, TT,TE,EE+lowE+lensing: mean and error.
PUBLISHED = {
    "ombh2": (0.02237, 0.00015),
    "omch2": (0.1200, 0.0012),
    "theta_MC_100": (1.04092, 0.00031),
    "tau": (0.0544, 0.0073),
    "logA": (3.044, 0.014),
    "ns": (0.9649, 0.0042),
}
#: The rest of that cosmology.
BASE = {"H0": 67.36, "omegam": 0.3153, "w": -1.0, "wa": 0.0, "mnu": 0.06}

_FROM_CLASS = {
    "omega_b": "ombh2",
    "omega_cdm": "omch2",
    "n_s": "ns",
    "tau_reio": "tau",
    "w0_fld": "w",
    "wa_fld": "wa",
    "cs2_fld": "cs2",
    "m_ncdm": "mnu",
    "Omega_k": "omk",
    "alpha_s": "nrun",
    "beta_s": "nrunrun",
    "k_pivot": "pivot_scalar",
    "T_cmb": "TCMB",
    "A_L": "Alens",
    "reionization_width": "deltazrei",
}
# Ways to write the six parameters, in CAMB and then in CLASS, and what Planck does not constrain.
_FREE = (
    *("ombh2", "omch2", "H0", "cosmomc_theta", "thetastar", "As", "sigma8", "ns", "tau", "zrei"),
    *("Omega_b", "Omega_cdm", "omega_m", "Omega_m", "h", "z_reio", "S8"),
    *("theta_s_100", "100*theta_s", "A_s", "ln_A_s_1e10", "ln10^{10}A_s"),
    *("HMCode_A_baryon", "HMCode_eta_baryon", "HMCode_logT_AGN", "log10T_heat_hmcode"),
)
# What Planck's base model assumes, and a departure that moves no parameter by 0.2 sigma or so.
_ASSUMED = {
    "w": (-1.0, 1e-3),
    "wa": (0.0, 1e-3),
    "cs2": (1.0, 1e-3),
    "use_tabulated_w": (0.0, 0.0),
    "mnu": (0.06, 0.005),
    "omk": (0.0, 1e-5),
    "nnu": (3.046, 0.01),
    "standard_neutrino_neff": (3.046, 0.01),
    "T_ncdm": (0.71611, 1e-3),
    "meffsterile": (0.0, 1e-3),
    "nrun": (0.0, 1e-4),
    "nrunrun": (0.0, 1e-4),
    "r": (0.0, 0.01),
    "Alens": (1.0, 0.005),
    "YHe": (0.2454, 0.002),
    "TCMB": (2.7255, 0.001),
    "pivot_scalar": (0.05, 1e-4),
    "deltazrei": (0.5, 0.5),
    # In CLASS, a zero here chooses which dark energy fills the budget.
    **dict.fromkeys(("Omega_Lambda", "Omega_fld", "Omega_scf"), (0.0, 0.0)),
}
# The sub-models that may be named, in lower case; the first is the usual one.
_CHOICES = {
    "dark_energy_model": ("ppf", "fluid", "darkenergyppf", "darkenergyfluid"),
    "initial_power_model": ("initialpowerlaw",),
    "reionization_model": ("tanhreionization", "tanh"),
    "recombination_model": ("recfast", "cosmorec", "hyrec"),
    "fluid_equation_of_state": ("clp",),
    "reio_parametrization": ("reio_camb",),
    "recombination": ("hyrec", "recfast"),
    "ic": ("ad",),
}
# Settings of accuracy, output and nonlinear growth, and those that count towards mnu or nnu.
_HARMLESS = re.compile(
    # CAMB
    r"(Accuracy\.)?(\w+[Bb]oost|Accurate\w+)|Transfer\.\w+|[Ww]ant\w+|DoLensing|DoLateRadTruncation"
    r"|(lmax|kmax|k_per_logint|k_eta_fac|redshifts|silent|high_precision|theta_H0_range|max_zrei)"
    r"|(lens|accurate_massive|max_eta|max_l|min_l)\w*|MassiveNuMethod|bbn_predictor"
    r"|[Nn]on[_ ]?[Ll]inear\w*|(halofit|HMCode|hmcode)_\w+|nt|ntrun|pivot_tensor"
    r"|num_massive_neutrinos|neutrino_hierarchy|omnuh2_active"
    # CLASS
    r"|output|modes|gauge|z_pk|z_max_pk|P_k_max_[1h]/Mpc|sBBN file|use_ppf|n_t|alpha_t"
    r"|(tol|start|l|k|q|hyper)_\w+|\w+_(verbose|stepsize|sampling|approximation)|\w+_trigger_\w+"
    r"|accurate_lensing|delta_l_max|N_ncdm|deg_ncdm|N_ur|N_eff|c_min|eta_0"
)
_LN_A = np.linspace(-7, 0, 281)  # from last scattering to today


def lensing_growth(omegam: float, w: float, wa: float) -> float:
    """ln(D / a), averaged along the way to last scattering with the weight 3 (1 - chi / chi*)^2.

    At a fixed acoustic angle, dark energy shows in the CMB mostly through this loss of growth
    among the lenses. D follows dln D / dln a = Omega_m(a)^0.55 (Linder 2005), in a flat universe.
    """
    if w + wa > 0 or not 0 < omegam < 1:
        return nan
    a, step = np.exp(_LN_A), _LN_A[1] - _LN_A[0]
    matter = 1 / (1 + (1 / omegam - 1) * np.exp(-3 * (w + wa) * _LN_A - 3 * wa * (1 - a)))
    slope = np.sqrt(a * matter)  # of the conformal time
    time = np.cumsum(slope) - (slope + slope[0]) / 2
    # By parts: each epoch's loss counts for the share of the weight that comes after it.
    return float(np.trapezoid((matter**0.55 - 1) * (1 - (time / time[-1]) ** 3), dx=step))


def variable(name: str, values: Mapping[str, float]) -> float:
    """One of a Gaussian's variables, from the parameters in `PUBLISHED` and `BASE`."""
    if name == "lensing_growth":
        return lensing_growth(values["omegam"], values["w"], values["wa"])
    if name == "damped_mnu":  # heavier neutrinos stream less far, so each eV does less
        return 3 * log1p(values["mnu"] / 3)
    if name == "ln_minus_w":
        return log(-values["w"]) if values["w"] < 0 else nan
    return log(values["H0"]) if name == "ln_H0" else values[name]


def _choice(value: Any) -> str:
    """A sub-model's name, however CAMB was given it."""
    return str(getattr(value, "__name__", value)).lower()


@dataclass(frozen=True)
class Cosmology:
    """A Boltzmann code's parameters and settings, under CAMB's names where there are any."""

    varied: Mapping[str, str]  # each with the name that the user gave it
    fixed: Mapping[str, Any]
    species: float  # the sum of the neutrino masses over the mass parameter

    @classmethod
    def of(cls, varied: Mapping[str, str], fixed: Mapping[str, Any], is_class: bool) -> "Cosmology":
        """Both mappings have the code's own names as their keys."""
        given = {_FROM_CLASS.get(n, n): value for n, value in fixed.items() if value is not None}
        if is_class:  # it counts the massless neutrinos apart, and has three
            massive = 1.0132 * given.get("N_ncdm", 0) * given.get("deg_ncdm", 1)
            given["nnu"] = given.get("N_ur", given.get("N_eff", 3.044)) + massive
        elif "omnuh2_active" in given:
            given["mnu"] = 93.14 * given["omnuh2_active"]
        return cls(
            varied={_FROM_CLASS.get(name, name): own for name, own in varied.items()},
            fixed={"mnu": 0.0 if is_class else 0.06, "w": -1.0, "wa": 0.0} | given,
            species=given.get("deg_ncdm", 1),
        )

    def value(self, name: str, params: Mapping[str, float]) -> float:
        """An input of the Boltzmann code, given the model's `params`."""
        value = params[self.varied[name]] if name in self.varied else self.fixed[name]
        if name != "mnu":
            return float(value)
        masses = value.split(",") if isinstance(value, str) else value  # as CLASS takes them
        return self.species * float(np.sum(np.array(masses, dtype=float)))

    def check(self, model: str) -> None:
        """Refuse a cosmology that the Gaussian for `model` is not known to describe."""
        if "ns" not in self.varied and "ns" not in self.fixed:
            raise InputError("PlanckPrior needs the parameter `ns`: give it a prior or a value.")
        free = *_FREE, *EXTENSIONS[model][0]
        for name, given_name in self.varied.items():
            if name not in free:
                self._refuse(model, name, f"{given_name} varied")
        for name, value in self.fixed.items():
            if name in free or name in self.varied or (name, _choice(value)) == ("YHe", "bbn"):
                continue
            if name in _ASSUMED:
                assumed, slack = _ASSUMED[name]
                if abs((number := self.value(name, {})) - assumed) > slack:
                    self._refuse(model, name, f"{name} = {number:g}")
            elif name in _CHOICES:
                if _choice(value) not in _CHOICES[name]:
                    self._refuse(model, name, f"`{name}: {value}`")
            elif not _HARMLESS.fullmatch(name):
                self._refuse(model, name, f"the setting `{name}`, as far as it knows")

    def _refuse(self, model: str, name: str, what: str) -> None:
        remedies = [f"fix {name} at {_ASSUMED[name][0]:g}" if name in _ASSUMED else f"drop {name}"]
        if name in ("nnu", "mnu"):
            remedies[0] += " (in CLASS: N_ncdm: 1, m_ncdm: 0.06, N_ur: 2.0328)"
        needed = {name, *EXTENSIONS[model][0], *({"w", "wa", "mnu"} & set(self.varied))}
        wider = [each for each, (freed, _) in EXTENSIONS.items() if needed <= set(freed)]
        remedies += [f"set `model: {each}`" for each in wider[:1]]
        remedies += ["give your own `chain`", "or use the real Planck likelihoods"]
        raise InputError(
            f"PlanckPrior's {model} model does not describe a cosmology with {what}. "
            f"You can {', '.join(remedies)}."
        )
