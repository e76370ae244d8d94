"""Planck 2018 as a Gaussian likelihood that needs no download."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from math import log
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.model import as_requirement_list
from cobaya.theories.classy import classy
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Provider
from cobaya.yaml import yaml_load_file

from .. import options
from ..aliases import Array
from ..chains import load_chain
from ..cosmology.acoustic import Z_HUBBLE, Z_PIVOT, theta_mc
from ..cosmology.planck_models import BASE, PUBLISHED, Cosmology, variable
from ..data.covmat import read_covmat
from ..errors import InputError
from .densities import DENSITIES, densities_today

GAUSSIANS_FILE = Path(__file__).with_name("planck_gaussians.yaml")
_HUBBLE_UNIT = 100 / 299792.458  # 100 km/s/Mpc over c, in 1/Mpc
_PLANCK_DATA = re.compile("planck|plik|camspec|hillipop|lollipop", re.IGNORECASE)
# Variables that are worked out here, whatever is sampled, by their names in Cobaya and CosmoMC.
_COMPUTED = {
    "ombh2": "ombh2",
    "omegabh2": "ombh2",
    "omch2": "omch2",
    "omegach2": "omch2",
    "theta_MC_100": "theta_MC_100",
    "theta": "theta_MC_100",
    "logA": "logA",
}


@cache
def _shipped() -> dict[str, Any]:
    return yaml_load_file(str(GAUSSIANS_FILE))


def _positions(names: Sequence[str], available: Sequence[str], where: str) -> list[int]:
    canonical = [_COMPUTED.get(name, name) for name in available]
    for name in names:
        if _COMPUTED.get(name, name) not in canonical:
            raise options.unknown(f"parameter of {where}", name, available)
    return [canonical.index(_COMPUTED.get(name, name)) for name in names]


def _read_covmat(path: Any, names: Sequence[str]) -> Array:
    columns, matrix = read_covmat(path, "covariance")
    chosen = _positions(names, columns, str(path))
    return matrix[np.ix_(chosen, chosen)]


def _cosmology_of(code: BoltzmannBase, constants: Mapping[str, float]) -> Cosmology:
    inputs = {code.translate_param(n): n for n in code.get_attr_list_with_helpers("input_params")}
    fixed = getattr(code, "initial_power_args", {}) | code.extra_args
    fixed |= {own: constants[name] for own, name in inputs.items() if name in constants}
    varied = {own: name for own, name in inputs.items() if name not in constants}
    return Cosmology.of(varied, fixed, isinstance(code, classy))


def _read_chain(prefix: Any, names: Sequence[str], burn_in: float) -> tuple[Array, Array]:
    samples = load_chain(prefix, burn_in)
    chosen = _positions(names, samples.getParamNames().list(), f"the chain {prefix}")
    return samples.getMeans()[chosen], samples.cov(chosen)


class PlanckPrior(Likelihood):
    r"""
    A Gaussian approximation to the Planck 2018 likelihood of temperature, polarisation and
    lensing \cite{Planck:2018vyg}.
    """

    file_base_name = "planck_prior"

    model: str
    mean: Any
    covariance: Any
    chain: str | None
    parameters: list[str] | None
    burn_in: float

    def initialize(self) -> None:
        given = {
            n for n in ("mean", "covariance", "chain", "parameters") if getattr(self, n) is not None
        }
        if is_centred := isinstance(self.mean, str) and self.mean == "lcdm":
            given.remove("mean")
        self._own = bool(given)
        if given and self.model != "lcdm":
            raise InputError("Give `model` or a Gaussian of your own, not both.")
        if not given:
            if not isinstance(self.model, str) or self.model not in _shipped():
                raise options.unknown("`model`", self.model, _shipped())
            gaussian = _shipped()[self.model]
            names, mean = gaussian["parameters"], np.array(gaussian["mean"])
            covariance = np.outer(gaussian["sigma"], gaussian["sigma"]) * gaussian["correlation"]
            if is_centred:
                base = BASE | {name: value for name, (value, _) in PUBLISHED.items()}
                mean = np.array([variable(name, base) for name in names])
        elif given == {"mean", "covariance"} and isinstance(self.mean, Mapping) and self.mean:
            names = list(self.mean)
            mean = np.array([options.number(f"mean: {name}", self.mean[name]) for name in names])
            if isinstance(self.covariance, str | Path):
                covariance = _read_covmat(self.covariance, names)
            else:
                covariance = np.atleast_2d(options.numbers("covariance", self.covariance))
        elif (
            given == {"chain", "parameters"}
            and isinstance(self.parameters, list)
            and self.parameters
        ):
            names = self.parameters
            mean, covariance = _read_chain(self.chain, names, self.burn_in)
        else:
            raise InputError(
                "Your own Gaussian needs `mean`, a mapping of names to values, and `covariance`; "
                "or `chain` and `parameters`, a list of names."
            )
        self._use([_COMPUTED.get(name, name) for name in names], mean, covariance)
        self._assigned = False

    def _use(self, names: list[str], mean: Array, covariance: Array) -> None:
        if len(set(names)) < len(names):
            raise InputError(f"A parameter appears twice in {', '.join(names)}.")
        if covariance.shape != (len(names),) * 2:
            raise InputError(
                f"`covariance` must have {len(names)} rows and columns, one for each of `mean`."
            )
        with np.errstate(all="ignore"):
            sigma = np.sqrt(np.diag(covariance))
            correlation = covariance / np.outer(sigma, sigma)
        if not np.allclose(correlation, correlation.T, atol=1e-6) or (
            np.linalg.eigvalsh(correlation)[0] < 1e-12
        ):
            raise InputError(
                "The covariance must be finite, symmetric and positive definite; "
                "leave out any parameter that the others determine."
            )
        self._names, self._mean, self.covariance_matrix = names, mean, covariance
        self._whitening = np.linalg.inv(np.linalg.cholesky(correlation)) / sigma

    def initialize_with_params(self) -> None:
        self._assigned = True

    def get_requirements(self) -> dict[str, Any]:
        # Asked for any earlier, a parameter would become this likelihood's and not CLASS's.
        if not self._assigned:
            return {}
        needs: dict[str, Any] = {n: None for n in self._names if self._own and n not in _COMPUTED}
        if "logA" in self._names:
            needs["Hubble"] = {"z": [0.0]}  # so that Cobaya knows it to follow the Boltzmann code
        if {"ombh2", "omch2", "theta_MC_100"} & set(self._names):
            needs |= {name: {"z": [0.0]} for name in (*DENSITIES, "Hubble")}
        if "theta_MC_100" in self._names:
            needs["Hubble"] = {"z": [0.0, *Z_HUBBLE]}
            needs["angular_diameter_distance"] = {"z": [Z_PIVOT]}
        return needs

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        for name, other in provider.model.likelihood.items():
            described = f"{name} {type(other).__module__}.{type(other).__name__}"
            if isinstance(other, PlanckPrior):
                twice = other is not self and not (self._own or other._own)
            else:
                needs = {need.name for need in as_requirement_list(other.get_requirements())}
                is_cmb = "Cl" in needs or "CMB" in other.type_list
                twice = is_cmb and bool(_PLANCK_DATA.search(described))
            if twice:
                raise InputError(
                    f"PlanckPrior cannot run beside {name}: Planck's data would count twice. "
                    "Remove one of them."
                )
        # CLASS also has parameters called Omega_b and Omega_cdm, which Cobaya would look for.
        self.input_params_extra.difference_update(DENSITIES)
        if "logA" in self._names:
            self._code = provider.requirement_providers["Hubble"]
            self._code.must_provide(As=None)  # CLASS can give it, but does not say so to Cobaya
        if self._own:
            return
        constants = provider.model.parameterization.constant_params()
        self._cosmology = _cosmology_of(self._code, constants)
        self._cosmology.check(self.model)
        if "tau" not in self._cosmology.varied:  # dropping it from a Gaussian marginalises over it
            kept = [i for i, name in enumerate(self._names) if name != "tau"]
            names = [self._names[i] for i in kept]
            self._use(names, self._mean[kept], self.covariance_matrix[np.ix_(kept, kept)])
        for name in sorted({"ombh2", "omch2", "ns"} & set(self._cosmology.fixed)):
            i, value = self._names.index(name), self._cosmology.fixed[name]
            if (distance := abs(value - self._mean[i]) / self.covariance_matrix[i, i] ** 0.5) > 3:
                self.mpi_warning(
                    f"{name} is fixed at {value:g}, {distance:.0f} sigma from Planck's mean, which "
                    "displaces every parameter that is correlated with it. Give it a prior."
                )

    def variables(self) -> dict[str, float]:
        """The Gaussian's variables at the model's current point."""
        provider, values = self.provider, {}
        if {"ombh2", "omch2", "theta_MC_100"} & set(self._names):
            h2 = (provider.get_Hubble([0.0], units="1/Mpc")[0] / _HUBBLE_UNIT) ** 2
            densities = [omega * h2 for omega in densities_today(provider)]
            values["ombh2"], values["omch2"] = densities[:2]
        if "theta_MC_100" in self._names:
            values["theta_MC_100"] = 100 * (
                provider.params.get("cosmomc_theta")
                or theta_mc(
                    densities[0],
                    sum(densities),
                    provider.get_Hubble(Z_HUBBLE, units="1/Mpc"),
                    provider.get_angular_diameter_distance([Z_PIVOT])[0] * (1 + Z_PIVOT),
                )
            )
        if "logA" in self._names:
            amplitude = self._code.get_param("As")
            values["logA"] = log(1e10 * amplitude) if amplitude > 0 else np.nan
        if self._own:
            return {n: values[n] if n in values else provider.get_param(n) for n in self._names}
        values |= {"H0": 100 * h2**0.5, "omegam": sum(densities) / h2}
        for name in {"w", "wa", "mnu", *({"tau", "ns"} & set(self._names))}:
            values[name] = self._cosmology.value(name, provider.params)
        return {name: variable(name, values) for name in self._names}

    def logp(self, **_: float) -> float:
        residuals = self._whitening @ (np.array(list(self.variables().values())) - self._mean)
        chi2 = float(residuals @ residuals)
        return -chi2 / 2 if np.isfinite(chi2) else -np.inf
