"""The best-constrained products of powers of the parameters (Rozo et al. 2007, Eq. 29-30)."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...aliases import Array
from ...chains import BURN_IN, is_input, load_chain
from ...errors import InputError
from ...options import unknown
from .fisher import fisher, is_saved
from .matrix import Forecast

#: The paper's parameters.
MAXBCG_PARAMETERS = ("hod_alpha", "sigma8", "omegam", "hod_lnM1", "H0")
# Names such as hod_lnM1, ln_sigma8 and logA. richness_A is the logarithm of a richness.
_LOGARITHM = re.compile(r"(^|_)(ln|log)|richness_A$")


@dataclass(frozen=True, eq=False)
class Modes:
    """Mode i is the product of x^exponents[i] over the parameters, best constrained first."""

    names: tuple[str, ...]
    #: The parameters that are logarithms already, for which x is exp(value), or 10^value.
    logarithms: tuple[str, ...]
    exponents: Array  #: (modes, parameters), in rows of unit length
    errors: Array  #: of each mode's logarithm, and so relative
    ln_values: Array  #: each mode's mean logarithm

    @property
    def formulas(self) -> list[str]:
        def factor(name: str) -> str:
            if name not in self.logarithms:
                return name
            return f"(10^{name})" if "log10" in name else f"exp({name})"

        return [
            " ".join(
                f"{factor(name)}^{power:.2f}"
                for name, power in zip(self.names, row, strict=True)
                if abs(power) >= 0.005
            )
            for row in self.exponents
        ]


def _choose(
    wanted: Sequence[str] | None,
    sampled: Sequence[str],
    limits: Mapping[str, Sequence[float]],
    also_logarithms: Iterable[str],
) -> tuple[list[str], Array]:
    """The parameters, and what turns each into a natural logarithm: 0 unless it is one."""
    also = list(also_logarithms)
    for name in (*(wanted or ()), *also):
        if name not in limits:
            raise unknown("varied parameter", name, limits)

    def to_natural(name: str) -> float:
        is_logarithm = name in also or _LOGARITHM.search(name)
        return (math.log(10) if "log10" in name else 1.0) if is_logarithm else 0.0

    def usable(name: str) -> bool:
        return bool(to_natural(name)) or limits[name][0] > 0 or limits[name][1] < 0

    if not wanted:
        is_maxbcg = set(MAXBCG_PARAMETERS) <= set(limits)
        wanted = MAXBCG_PARAMETERS if is_maxbcg else list(filter(usable, sampled))
    if refused := [name for name in wanted if not usable(name)]:
        raise InputError(
            f"{', '.join(refused)} can be zero, so no power of it is defined. Leave it out, or "
            "list it in `logarithms` (--logarithms) if it is a logarithm already."
        )
    if not wanted:
        raise InputError("Every sampled parameter can be zero. Name others in `parameters`.")
    return list(wanted), np.array([to_natural(name) for name in wanted])


def _logarithm(values: Array, factors: Array) -> Array:
    return np.where(factors > 0, factors * values, np.log(np.abs(np.where(factors > 0, 1, values))))


def modes(
    source: Any,
    parameters: Sequence[str] | None = None,
    *,
    logarithms: Iterable[str] = (),
    burn_in: float = BURN_IN,
) -> Modes:
    """Diagonalise the covariance of the logarithms of `parameters`, marginalised over the rest.

    `source` is a chain (its `output` prefix, or getdist samples), a `Forecast` or its saved file,
    or a Cobaya input to forecast. The default parameters are the paper's five if the source has
    them, and otherwise the sampled ones that cannot be zero.
    """
    if not isinstance(source, Forecast) and (is_saved(source) or is_input(source)):
        source = fisher(source)
    if isinstance(source, Forecast):
        # To be chosen unasked, a sampled parameter must be an error away from zero.
        sigma = source.sigma | source.derived_sigma
        limits = {name: (value, value) for name, value in source.values.items() if sigma[name] > 0}
        sampled = [
            name
            for name in source.names
            if 0 < sigma[name] < (math.inf if _LOGARITHM.search(name) else abs(source.values[name]))
        ]
        names, factors = _choose(parameters, sampled, limits, logarithms)
        values = np.array([source.values[name] for name in names])
        slopes = np.where(factors > 0, factors, 1 / np.where(factors > 0, 1, values))
        mean = _logarithm(values, factors)
        covariance = source.finite_covariance(names) * np.outer(slopes, slopes)
    else:
        chain = load_chain(source, burn_in)
        listed = chain.getParamNames().names
        limits = {each.name: (chain[each.name].min(), chain[each.name].max()) for each in listed}
        sampled = [each.name for each in listed if not each.isDerived]
        names, factors = _choose(parameters, sampled, limits, logarithms)
        logs = _logarithm(np.column_stack([chain[name] for name in names]), factors)
        mean = np.average(logs, axis=0, weights=chain.weights)
        covariance = np.atleast_2d(np.cov(logs.T, aweights=chain.weights, ddof=0))
    variances, vectors = np.linalg.eigh(covariance)
    exponents = (
        vectors.T * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(names))])[:, None]
    )
    in_logs = tuple(name for name, factor in zip(names, factors, strict=True) if factor)
    found = Modes(tuple(names), in_logs, exponents, np.sqrt(np.abs(variances)), exponents @ mean)
    if found.errors[0] < 1e-5 * np.abs(exponents[0]) @ np.sqrt(covariance.diagonal()):
        raise InputError(
            f"{found.formulas[0]} is constant: these parameters determine one another. "
            "Leave one of them out."
        )
    return found
