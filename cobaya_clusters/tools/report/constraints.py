"""What a chain says of each parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...chains import quiet_getdist
from ...errors import InputError
from ...options import unknown


@dataclass(frozen=True)
class Constraint:
    """Limits are getdist's. One is None where the posterior is still high at the prior's edge."""

    mean: float
    sigma: float
    limits_68: tuple[float | None, float | None]
    limits_95: tuple[float | None, float | None]
    label: str  #: LaTeX
    latex: str  #: the 68% interval, or the 95% limit if it is one-sided


def varying(samples: Any) -> list[str]:
    """The chain's parameters that vary, without its priors and likelihoods."""
    return [
        name
        for name in samples.getParamNames().list()
        if not name.startswith(("chi2", "minuslog"))
        and np.ptp(samples[name]) > 1e-7 * np.abs(samples[name]).max()
    ]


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
    statistics, formatter, found = samples.getMargeStats(), NoLineTableFormatter(), {}
    for name in names or available:
        each = statistics.parWithName(name)
        narrow, wide = map(_limits, each.limits[:2])
        level = 1 if None not in narrow else 2
        latex = statistics.texValues(formatter, each, limit=level)[0]
        if level == 2 and wide != (None, None):
            latex += r"\ (95\%)"
        latex = r"\mathrm{unconstrained}" if wide == (None, None) and level == 2 else latex
        found[name] = Constraint(float(each.mean), float(each.err), narrow, wide, each.label, latex)
    return found
