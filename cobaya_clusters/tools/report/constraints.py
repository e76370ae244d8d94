"""What a chain says of each parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...chains import quiet_getdist
from ...errors import InputError
from ...options import unknown

# The share of the samples within 0.1 sigma of their end. A Gaussian has none, and a flat one 3%.
_AT_A_WALL = 0.015


@dataclass(frozen=True)
class Constraint:
    """Limits are getdist's. One is None where the posterior is still high at the prior's edge."""

    mean: float
    sigma: float
    limits_68: tuple[float | None, float | None]
    limits_95: tuple[float | None, float | None]
    label: str  #: LaTeX
    latex: str  #: the 68% interval, or the 95% limit if it is one-sided


def rounded(value: float, sigma: float) -> str:
    """To the second digit of the error."""
    size, place = max(abs(value), sigma), math.floor(math.log10(sigma)) - 1
    if 1e-4 < size < 1e5:
        return f"{value:.{max(-place, 0)}f}"
    return f"{value:.{math.floor(math.log10(size)) - place}e}"


def varying(samples: Any) -> list[str]:
    """The chain's parameters that vary, without its priors and likelihoods."""
    return [
        name
        for name in samples.getParamNames().list()
        if not name.startswith(("chi2", "minuslog"))
        and np.ptp(samples[name]) > 1e-7 * np.abs(samples[name]).max()
    ]


def _with_walls(samples: Any, names: Sequence[str]) -> Any:
    """A copy that knows of limits which are no parameter's range, such as a cut in `prior:`.

    getdist would smooth the density across them, and quote limits that no sample reaches.
    """
    samples, weights = samples.copy(), samples.weights / samples.weights.sum()
    for name in names:
        values, reach = samples[name], 0.1 * samples.std(name)
        limits = [samples.ranges.getLower(name), samples.ranges.getUpper(name)]
        for side, end in enumerate((values.min(), values.max())):
            near = abs(values - end) < reach
            is_known = limits[side] is not None and abs(limits[side] - end) < reach
            if weights[near].sum() > _AT_A_WALL and near.sum() >= 10 and not is_known:
                limits[side] = end
                samples.setRanges({name: limits})
    return samples


def _limits(limit: Any) -> tuple[float | None, float | None]:
    has_lower, has_upper = (limit.twotail or x for x in (limit.onetail_lower, limit.onetail_upper))
    return float(limit.lower) if has_lower else None, float(limit.upper) if has_upper else None


@quiet_getdist()
def constraints(samples: Any, names: Sequence[str] | None = None) -> dict[str, Constraint]:
    """Of getdist samples; by default for every parameter that varies."""
    from getdist.types import NoLineTableFormatter

    available = varying(samples)
    for name in names or ():
        if name not in available:
            raise unknown("varying parameter of the chain", name, available)
    if not available:
        raise InputError("No parameter of this chain varies. Run it for longer.")
    statistics, formatter, found = (
        _with_walls(samples, names or available).getMargeStats(),
        NoLineTableFormatter(),
        {},
    )
    for name in names or available:
        each = statistics.parWithName(name)
        narrow, wide = map(_limits, each.limits[:2])
        # An upper or lower limit is quoted at 95%, if there is one.
        level = 2 if None in narrow and wide != (None, None) else 1
        latex = statistics.texValues(formatter, each, limit=level)[0] + r"\ (95\%)" * (level == 2)
        latex = r"\mathrm{unconstrained}" if narrow == wide == (None, None) else latex
        found[name] = Constraint(float(each.mean), float(each.err), narrow, wide, each.label, latex)
    return found
