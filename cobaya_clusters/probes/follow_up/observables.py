"""The entries of the option `follow_up`, and the correlations of their scatters."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ...aliases import Array, Values
from ...errors import InputError, UnphysicalError
from ...options import build, build_model, is_off
from .measurements import Campaign, Measurement, Value
from .relations import RELATIONS, Relation, in_latex
from .shear import Shear

MEASUREMENTS: dict[str, type[Measurement]] = {"value": Value, "shear": Shear}
_OF_THE_RELATION = ("pivot_mass", "pivot_z")


@dataclass(frozen=True, eq=False)
class Observable:
    name: str
    relation: Relation
    measurement: Measurement
    #: Whether its clusters are known to be real. If not, some are false detections, with O = 0.
    confirmed: bool = True
    mock: Campaign | None = None
    label: str | None = None  #: for plots

    @classmethod
    def from_settings(cls, name: Any, settings: Any) -> "Observable":
        """The pivots go to the `relation`, and further settings to the `measurement`."""
        place = f"follow_up: {name}"
        valid = isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
        if not valid or name == "richness":
            raise InputError(
                f"`{place}`: an observable's name starts its parameters' names, so it must be a "
                "letter followed by letters, digits or underscores, and not 'richness'."
            )
        if not isinstance(settings, Mapping):
            raise InputError(f"`{place}` must be a mapping, as {{column: ..., error_column: ...}}.")
        rest = dict(settings)
        own = {key: rest.pop(key) for key in ("confirmed", "label") if key in rest}
        if (mock := rest.pop("mock", None)) is not None:
            own["mock"] = build(f"{place}: mock", mock, Campaign)
        pivots = {key: rest.pop(key) for key in _OF_THE_RELATION if key in rest}
        relation, measurement = rest.pop("relation", "power_law"), rest.pop("measurement", "value")
        own["relation"] = _part(name, relation, pivots, RELATIONS, Relation)
        own["measurement"] = _part(name, measurement, rest, MEASUREMENTS, Measurement)
        return build(place, {"name": name, **own}, cls)

    @property
    def columns(self) -> tuple[str | int, ...]:
        return *self.measurement.columns, *self.relation.columns


def _part(name: str, chosen: Any, settings: dict[str, Any], models: Any, base: type) -> Any:
    place = f"follow_up: {name}"
    if isinstance(chosen, base):
        return dataclasses.replace(chosen, name=name, **settings)  # type: ignore[type-var]
    chosen = chosen if isinstance(chosen, Mapping) else {"model": chosen}
    part = build_model(place, {**chosen, **settings, "name": name}, models)
    if not isinstance(part, base):
        raise InputError(f"`{place}`: {chosen['model']} must derive from {base.__name__}.")
    return part


def read_observables(settings: Any) -> tuple[Observable, ...]:
    """The option `follow_up`: a mapping from each observable's name to its settings, or to null."""
    if not (isinstance(settings, Mapping) and settings):
        raise InputError(
            "`follow_up` must map each observable's name to its settings, as in "
            "`follow_up: {wl: {column: wl, error_column: wl_error}}`."
        )
    kept = {name: entry for name, entry in settings.items() if not is_off(entry)}
    observables = tuple(Observable.from_settings(*entry) for entry in kept.items())
    if len({each.confirmed for each in observables}) > 1:
        raise InputError(
            "`follow_up`: give `confirmed: false` to all observables or to none. Were only some "
            "confirmed, the lack of those would itself be evidence of a false detection."
        )
    if len(correlation_labels(observables)) < len(observables) * (len(observables) + 1) // 2:
        raise InputError(
            "`follow_up`: two pairs of these names join to one parameter's. Rename one."
        )
    return observables


def correlation_labels(observables: Sequence[Observable]) -> dict[str, str]:
    """The parameters, in the order of a matrix's upper triangle."""
    symbols = {"richness": r"\lambda"} | {each.name: in_latex(each.name) for each in observables}
    return {
        f"correlation_{a}_{b}": f"r_{{{symbols[a]},{symbols[b]}}}"
        for a, b in combinations(symbols, 2)
    }


def correlation_matrix(observables: Sequence[Observable], values: Values) -> Array:
    """Of the scatters, with the richness first."""
    matrix = np.eye(len(observables) + 1)
    pairs = combinations(range(len(matrix)), 2)
    for (i, j), name in zip(pairs, correlation_labels(observables), strict=True):
        matrix[i, j] = matrix[j, i] = values[name]
    if not (np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] > 1e-12):
        raise UnphysicalError("The correlations of `follow_up` are not positive definite.")
    return matrix
