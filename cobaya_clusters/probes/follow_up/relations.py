"""How a follow-up observable O depends on a halo's mass and redshift."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...aliases import Array, Values
from ...errors import UnphysicalError
from ...options import number
from ...parts import Part
from .integral import Normal
from .pieces import DEVIATE, MASS, REDSHIFT, Pieces

#: Columns of the catalogue, by name or by number.
Columns = Mapping[Any, Array]


def in_latex(name: str) -> str:
    return r"\mathrm{" + name.replace("_", r"\_") + "}"


@dataclass(frozen=True)
class Relation(Part, ABC):
    """ln O is normal about `mean`, with the standard deviation `scatter`.

    Both take ln(M / Msun) and true redshifts that broadcast, with the clusters on the last axis,
    and the catalogue's `columns` for those clusters. Both must be smooth.
    """

    name: str = ""  #: the observable's, which `follow_up` fills in

    @property
    def columns(self) -> tuple[str | int, ...]:
        """The catalogue's columns that it reads."""
        return ()

    @abstractmethod
    def mean(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> Array:
        """The mean of ln O, with O in the units of its column."""

    @abstractmethod
    def scatter(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> Array | float:
        """The standard deviation of ln O."""


@dataclass(frozen=True)
class PowerLaw(Relation):
    """Mean ln O = A + B ln(M / pivot_mass) + C ln((1 + z) / (1 + pivot_z))."""

    pivot_mass: float = 3e14  #: Msun
    pivot_z: float = 0.35

    def __post_init__(self) -> None:
        number(f"follow_up: {self.name}: pivot_mass (in Msun)", self.pivot_mass, above=1e8)
        number(f"follow_up: {self.name}: pivot_z", self.pivot_z, above=-1)

    @property
    def parameters(self) -> Mapping[str, str]:
        symbols = {"A": "A", "B": "B", "C": "C", "sigma": r"\sigma"}
        return {
            f"{self.name}_{key}": f"{tex}_{in_latex(self.name)}" for key, tex in symbols.items()
        }

    def mean(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> Array:
        A, B, C = (values[f"{self.name}_{key}"] for key in "ABC")
        offset = A - B * math.log(self.pivot_mass) - C * math.log1p(self.pivot_z)
        return B * ln_mass + (C * np.log1p(z) + offset)

    def scatter(self, values: Values, ln_mass: Array, z: Array, columns: Columns) -> float:
        return values[f"{self.name}_sigma"]


RELATIONS: dict[str, type[Relation]] = {"power_law": PowerLaw}


def checked_scatter(relation: Relation, *point: Any) -> Array | float:
    scatter = relation.scatter(*point)
    if not np.min(scatter) >= 0:
        raise UnphysicalError(f"The scatter of `{relation.name}` must not be negative.")
    return scatter


def joint_normal(
    relations: Sequence[Relation],
    correlation: Array,
    pieces: Pieces,
    z: Array,
    values: Values,
    columns: Columns,
) -> Normal:
    """The distribution of each relation's ln O within each piece.

    `correlation` has the richness first, and then the relations.
    """
    centre = {MASS: pieces.mean[MASS], REDSHIFT: z}
    uncertain = [MASS]
    if len(pieces.mean) > REDSHIFT:
        centre[REDSHIFT], uncertain = pieces.mean[REDSHIFT], [MASS, REDSHIFT]
    steps = {i: np.sqrt(np.maximum(pieces.covariance[i, i], 1e-12)) for i in uncertain}
    around = {i: (centre[i] - step, centre[i] + step) for i, step in steps.items()}

    def linearised(function: Callable[..., Any]) -> tuple[Any, dict[int, Any]]:
        """The function's average over each piece, and its slopes."""
        middle = function(values, centre[MASS], centre[REDSHIFT], columns)
        average, slopes = middle, {}
        for i in uncertain if np.ndim(middle) else ():
            low, high = (function(values, *{**centre, i: x}.values(), columns) for x in around[i])
            average = average + ((low + high) / 2 - middle)
            slopes[i] = (high - low) / (2 * steps[i])
        return average, slopes

    def covariance(i: int, j: int) -> Array:
        return pieces.covariance[min(i, j), max(i, j)]

    # ln O = mean + scatter (r deviate + a part that is independent of the richness)
    with_richness = correlation[0, 1:]
    independent = correlation[1:, 1:] - np.outer(with_richness, with_richness)
    size, shape = len(relations), pieces.ln_weight.shape
    normal = Normal(np.empty((size, *shape)), np.empty((size, size, *shape)))
    known = []
    for k, (relation, r) in enumerate(zip(relations, with_richness.tolist(), strict=True)):
        mean, slopes = linearised(relation.mean)
        scatter, widening = linearised(lambda *point: checked_scatter(relation, *point))  # noqa: B023
        slopes[DEVIATE] = r * scatter
        normal.mean[k] = mean + slopes[DEVIATE] * pieces.mean[DEVIATE]
        for i, slope in widening.items():
            normal.mean[k] += r * slope * covariance(i, DEVIATE)
            slopes[i] = slopes.get(i, 0) + r * slope * pieces.mean[DEVIATE]
        known.append((scatter, slopes, widening))
        with_variable = {
            i: sum(slope * covariance(i, j) for j, slope in slopes.items())
            for i in range(len(pieces.mean))
        }
        for j, (other_scatter, other_slopes, other_widening) in enumerate(known):
            product = scatter * other_scatter
            for i in widening.keys() & other_widening.keys():
                product = product + widening[i] * other_widening[i] * covariance(i, i)
            shared = sum(slope * with_variable[i] for i, slope in other_slopes.items())
            normal.covariance[j, k] = normal.covariance[k, j] = shared + independent[j, k] * product
    if not np.isfinite(normal.mean).all():
        names = ", ".join(relation.name for relation in relations)
        raise UnphysicalError(f"A relation of `follow_up` ({names}) is not finite.")
    return normal
