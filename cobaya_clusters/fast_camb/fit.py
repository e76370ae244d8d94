"""The fitted surrogate: its products at a point, and whether they can be trusted there."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..aliases import Array
from .power import Power
from .process import Process
from .products import AMPLITUDE, HUBBLE, Background, Derived, Group, Scaling, Sigmas, Spectra
from .space import Inputs, Products, Space

# In the order of restoring: the spectra need the amplitude that Sigmas gives.
_GROUPS = (Background, Derived, Sigmas, Power, Spectra)
# The error at a point is judged from the worst of this many nearest runs, each left out in turn.
_NEIGHBOURS = 6
_REGION = ("limits", "succeeded", "failed", "margin")


def groups(space: Space, template: Products, tolerance: float) -> list[Group]:
    """The groups that the products in `template` fall into."""
    every = (kind(space, template, tolerance) for kind in _GROUPS)
    return [group for group in every if group.names]


@dataclass(frozen=True)
class GroupFit:
    """One group's process, with the errors that it makes near each run."""

    group: Group
    scaling: Scaling
    process: Process
    roughness: Array  # (runs,): each run's error when left out, per standard deviation

    @classmethod
    def fit(cls, group: Group, points: Array, values: Array, start: Array | None) -> "GroupFit":
        space, scaling = group.space, group.scaling(values)
        process = Process.fit(
            space.coordinates(space.inputs(points)), scaling.forward(values), start
        )
        predicted, variance = process.left_out()
        errors = [
            group.error(got, want, space.inputs(point), scaling)
            for got, want, point in zip(scaling.backward(predicted), values, points, strict=True)
        ]
        return cls(group, scaling, process, errors / np.sqrt(variance))

    def local_roughness(self, similarity: Array) -> Array:
        nearest = np.argpartition(similarity, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:]
        return self.roughness[nearest].max(axis=1)

    def expected_error(self, similarity: Array) -> Array:
        """In units of the tolerance, for each row of `similarity`."""
        return self.local_roughness(similarity) * np.sqrt(self.process.variance(similarity))

    def similarity(self, points: Array) -> Array:
        space = self.group.space
        return self.process.similarity(self.process.scaled(space.coordinates(space.inputs(points))))


@dataclass(frozen=True)
class Surrogate:
    """CAMB's products as a fixed function of its parameters, within a checked region.

    The region is where `margin` times the expected error is within the tolerance, inside the box
    `limits`, and much nearer to a run that succeeded than to one that failed.
    """

    space: Space
    fits: tuple[GroupFit, ...]
    limits: Array  # (2, varied)
    succeeded: Array  # (runs, varied)
    failed: Array  # (failures, varied)
    margin: float

    @cached_property
    def _constant(self) -> Products:
        template = self.fits[0].group.template
        return {n: v for n, v in template.items() if n.startswith("fixed/") or n == AMPLITUDE}

    def __call__(self, point: Array) -> Products | None:
        """The products at `point`, or None outside the checked region."""
        inputs = self.space.inputs(point)
        if not (self.space.admissible(inputs) and self._within_limits(point[None])[0]):
            return None
        products, error = self._evaluate(inputs)
        trusted = error * self.margin <= 1 and self._solvable(products[HUBBLE], -1e-3)
        return products if trusted else None

    def unchecked(self, point: Array) -> Products | None:
        """The products at any admissible point, however wrong: only to look for the posterior."""
        inputs = self.space.inputs(point)
        return self._evaluate(inputs)[0] if self.space.admissible(inputs) else None

    def _evaluate(self, inputs: Inputs) -> tuple[Products, float]:
        coordinates = self.space.coordinates(inputs)
        products, squared_error = dict(self._constant), 0.0
        if "As" in inputs:
            products[AMPLITUDE] = np.array(inputs["As"])
        for fit in self.fits:
            scaled = fit.process.scaled(coordinates)
            similarity = fit.process.similarity(scaled)
            squared_error += fit.expected_error(similarity)[0] ** 2
            values = fit.scaling.backward(fit.process.predict(scaled, similarity)[0])
            products |= fit.group.restore(values, inputs, products)
        return products, squared_error**0.5

    def _within_limits(self, points: Array) -> Array:
        inside = ((points >= self.limits[0]) & (points <= self.limits[1])).all(axis=1)
        if len(self.failed):
            widths = self.succeeded.var(axis=0) + 1e-300
            good, bad = (
                cdist(points, runs, "seuclidean", V=widths).min(axis=1)
                for runs in (self.succeeded, self.failed)
            )
            inside &= good < 0.6 * bad
        return inside

    def _solvable(self, hubble: Array, slack: float) -> Any:
        low, high = self.space.hubble_range or (0, np.inf)
        return (hubble > low * (1 - slack)) & (hubble < high * (1 + slack))

    def solvable(self, points: Array, slack: float = 0.0) -> Array:
        """Whether H0 lies in the range that CAMB searches, widened by the fraction `slack`."""
        fit = self.fits[0]
        scaled = fit.process.scaled(self.space.coordinates(self.space.inputs(points)))
        values = fit.scaling.backward(fit.process.predict(scaled, fit.process.similarity(scaled)))
        return self._solvable(values[:, fit.group.place(HUBBLE)][:, 0], slack)

    def expected_errors(self, points: Array) -> Array:
        """Shape (groups, points), in units of the tolerance over the margin."""
        return self.margin * np.array([f.expected_error(f.similarity(points)) for f in self.fits])

    def serves(self, points: Array) -> Array:
        """Which of many admissible points lie in the region."""
        accurate = np.linalg.norm(self.expected_errors(points), axis=0) <= 1
        return accurate & self._within_limits(points) & self.solvable(points, -1e-3)

    def error(self, point: Array, truth: Products) -> float:
        """The worst error of the final products against CAMB's, in units of the tolerance."""
        inputs = self.space.inputs(point)
        products = self._evaluate(inputs)[0]
        errors = [
            fit.group.error(
                fit.group.values(products, inputs, truth),
                fit.group.values(truth, inputs, truth),
                inputs,
                fit.scaling,
            )
            for fit in self.fits
        ]
        return float(np.max(errors))

    def to_arrays(self) -> dict[str, Array]:
        """Everything but the `Space` and the tolerance, which whoever loads it knows."""
        arrays = {f"template/{n}": v for n, v in self.fits[0].group.template.items()}
        arrays |= {n: np.asarray(getattr(self, n)) for n in _REGION}
        arrays["ns_range"] = np.array(self.space.ns_range)
        for i, fit in enumerate(self.fits):
            parts = vars(fit.scaling) | vars(fit.process) | {"roughness": fit.roughness}
            arrays |= {f"{i}/{name}": value for name, value in parts.items()}
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Array], space: Space, tolerance: float
    ) -> "Surrogate":
        def part(kind: Any, i: int) -> Any:
            return kind(*(arrays[f"{i}/{field.name}"] for field in dataclasses.fields(kind)))

        space = dataclasses.replace(space, ns_range=tuple(arrays["ns_range"]))
        template = {n.partition("/")[2]: v for n, v in arrays.items() if n.startswith("template/")}
        fits = tuple(
            GroupFit(group, part(Scaling, i), part(Process, i), arrays[f"{i}/roughness"])
            for i, group in enumerate(groups(space, template, tolerance))
        )
        limits, succeeded, failed, margin = (arrays[name] for name in _REGION)
        return cls(space, fits, limits, succeeded, failed, float(margin))
