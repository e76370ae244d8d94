"""The Mira-Titan emulator of the mass function (Bocquet et al. 2020), an optional extra."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from ..aliases import Array
from ..cosmology.linear import LinearCosmology
from ..errors import InputError, UnphysicalError
from .definitions import MassDefinition
from .mass_functions import MassFunction, Simulated, Tinker08
from .peaks import Peaks

# The emulator's name and limits for each parameter, by CAMB's name where it has one.
_DESIGN = {
    "ommh2": ("Ommh2", 0.12, 0.155),
    "ombh2": ("Ombh2", 0.0215, 0.0235),
    "omnuh2": ("Omnuh2", 0.0, 0.01),
    "ns": ("n_s", 0.85, 1.05),
    "h": ("h", 0.55, 0.85),
    "sigma8": ("sigma_8", 0.7, 0.9),
    "w": ("w_0", -1.3, -0.7),
    "w + wa": ("w_0 + w_a", -(1.3**4), -(0.3**4)),
}
_NEUTRINO_SPECIES = (2.99, 3.1)  # the simulations all have 3.04
_ROUNDING = 1e-9
_Z = np.array([0.0, 0.101, 0.242, 0.434, 0.656, 1.01, 1.61, 2.02])
_LOG10_MASS_H = np.linspace(13, 16, 301)
_EV_PER_OMNUH2 = 93.14
# Of H(z). It allows for radiation, and for the error of an interpolated Boltzmann code.
_BACKGROUND_TOLERANCE = 2e-3


@dataclass(frozen=True)
class MiraTitan(MassFunction):
    """M200c in flat w0-wa cosmologies with massive neutrinos. Others have zero likelihood.

    Between the emulator's eight redshifts, its ratio to `tinker08` is interpolated. Beyond its
    masses and redshifts, that ratio is held.
    """

    default_definition = "200c"
    least_z_max = float(_Z[-1])
    simulations = Simulated(1e13, 1e16, float(_Z[-1]))

    def __post_init__(self) -> None:
        if importlib.util.find_spec("MiraTitanHMFemulator") is None:
            raise InputError(
                "`mass_function: mira_titan` needs its emulator: pip install MiraTitanHMFemulator"
            )

    @property
    def cosmological(self) -> tuple[str, ...]:
        return "ns", "sigma8", "w", "wa", "nnu"

    def multiplicity(self, peaks: Peaks) -> Array:
        table = _ln_ratio(peaks.cosmology)(np.log1p(np.minimum(peaks.z[:, 0], _Z[-1])))
        log10_mass_h = np.log10(peaks.mass * peaks.cosmology.h)
        ln_ratio = [np.interp(log10_mass_h, _LOG10_MASS_H, row) for row in table]
        return Tinker08().multiplicity(peaks) * np.exp(ln_ratio)

    def prior_warning(self, draws: Mapping[str, Array]) -> str | None:
        known = {"w": np.array(-1.0), "wa": np.array(0.0), **draws}
        known["w + wa"] = known["w"] + known["wa"]
        if "H0" in known:
            known["h"] = known["H0"] / 100
        known.setdefault("omnuh2", known.get("mnu", np.array(0.06)) / _EV_PER_OMNUH2)
        if "omch2" in known and "ombh2" in known:
            known["ommh2"] = known["omch2"] + known["ombh2"] + known["omnuh2"]
        beyond, derived = [], []
        for name, (_, low, high) in _DESIGN.items():
            if name not in known:
                derived.append(f"{low:g} < {name} < {high:g}")
            elif share := np.mean(~_within(known[name], low, high)):
                beyond.append(f"{low:.3g} < {name} < {high:.3g} ({share:.1%} lies outside)")
        if np.any(known.get("omk", 0)):
            beyond.append("omk = 0")
        if not _within(known.get("nnu", 3.044), *_NEUTRINO_SPECIES).all():
            beyond.append("nnu = 3.04")
        parts = [f"The priors reach beyond {', '.join(beyond)}."] if beyond else []
        if derived and any(np.ptp(values) for values in draws.values()):
            parts.append(f"It also needs {', '.join(derived)}, which the priors may not ensure.")
        if not parts:
            return None
        return " ".join(["The likelihood is zero outside the range of mira_titan.", *parts])


def _within(value: Array | float, low: float, high: float) -> Array:
    return np.logical_and(low - _ROUNDING <= value, value <= high + _ROUNDING)


@cache
def _emulator() -> Any:
    from MiraTitanHMFemulator import Emulator

    return Emulator()


def _design_point(cosmology: LinearCosmology) -> dict[str, float]:
    """The emulator's parameters; raises `UnphysicalError` for a cosmology that it lacks."""
    given, h, omega_m = cosmology.parameters, cosmology.h, cosmology.omega_m0
    w, wa, a = given["w"], given["wa"], 1 / (1 + _Z)
    dark_energy = (1 - omega_m) * a ** (-3 * (1 + w + wa)) * np.exp(-3 * wa * (1 - a))
    flat = 100 * h * np.sqrt(omega_m / a**3 + dark_energy)
    if np.abs(cosmology.hubble(_Z) / flat - 1).max() > _BACKGROUND_TOLERANCE:
        raise UnphysicalError("mira_titan holds only in flat universes with w0 and wa.")
    if not _within(given["nnu"], *_NEUTRINO_SPECIES):
        raise UnphysicalError("mira_titan holds only for three species of neutrino.")
    values = {
        **given,
        "ommh2": omega_m * h**2,
        "ombh2": cosmology.omega_b * h**2,
        "omnuh2": (omega_m - cosmology.omega_cb) * h**2,
        "h": h,
        "w + wa": w + wa,
    }
    point = {}
    for name, (own, low, high) in _DESIGN.items():
        if not _within(values[name], low, high):
            raise UnphysicalError(
                f"mira_titan needs {low:.3g} < {name} < {high:.3g}, not {values[name]:.4g}."
            )
        point[own] = min(max(values[name], low + _ROUNDING), high - _ROUNDING)
    return point | {"w_a": point.pop("w_0 + w_a") - point["w_0"]}


@lru_cache(maxsize=4)
def _ln_ratio(cosmology: LinearCosmology) -> Any:
    """ln of the emulator over tinker08 at `_LOG10_MASS_H`, as a spline in ln(1 + z)."""
    emulated = _emulator().predict_raw_emu(_design_point(cosmology))
    peaks = Peaks.of(cosmology, MassDefinition("c", 200), _Z, 10**_LOG10_MASS_H / cosmology.h)
    fitted = peaks.dndlnM(Tinker08().multiplicity(peaks)) / cosmology.h**3
    rows = []
    for z, tinker in zip(_Z, fitted, strict=True):
        log10_mass_h, number = emulated[z]["log10_M"], emulated[z]["HMF"]
        ln_ratio = np.log(number) - np.interp(log10_mass_h, _LOG10_MASS_H, np.log(tinker))
        rows.append(np.interp(_LOG10_MASS_H, log10_mass_h, ln_ratio))
    return make_interp_spline(np.log1p(_Z), rows)
