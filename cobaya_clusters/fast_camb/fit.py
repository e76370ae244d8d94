"""The fitted surrogate: its products at a point, and whether they can be trusted there."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..aliases import Array
from .power import Nonlinear, Power
from .process import Process
from .products import AMPLITUDE, HUBBLE, Background, Derived, Group, Scaling, Sigmas, Spectra
from .space import Inputs, Products, Space

# In the order of restoring: the spectra need the amplitude that Sigmas gives.
_GROUPS = (Background, Derived, Sigmas, Power, Nonlinear, Spectra)
# The error at a point is judged from the worst of this many nearest runs, each left out in turn.
_NEIGHBOURS = 6
_REGION = ("limits", "succeeded", "failed", "margin", "coverage")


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
    def fit(
        cls, group: Group, points: Array, values: Array, start: Array | None, negligible: float
    ) -> "GroupFit":
        space, scaling = group.space, group.scaling(values)
        process = Process.fit(group.coordinates(points), scaling.forward(values), start, negligible)
        predicted, variance = process.left_out()
        errors = [
            group.error(got, want, space.inputs(point), scaling)
            for got, want, point in zip(scaling.backward(predicted), values, points, strict=True)
        ]
        return cls(group, scaling, process, errors / np.sqrt(variance))

    def scaled(self, points: Array) -> Array:
        return self.process.scaled(self.group.coordinates(points))

    def expected_error(self, points: Array) -> Array:
        """In units of the tolerance."""
        scaled = self.scaled(points)
        similarity = self.process.similarity(scaled)
        roughness = self.roughness[_nearest(similarity)].max(axis=1)
        return roughness * np.sqrt(self.process.variance(scaled, similarity))


def _nearest(similarity: Array) -> Array:
    return similarity.argpartition(-_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:]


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
    coverage: float = 0.0  #: the share of a sampler's points that it served in training

    @property
    def template(self) -> Products:
        """One run's products, for their names and shapes."""
        return self.fits[0].group.template

    @cached_property
    def _constant(self) -> Products:
        return {n: v for n, v in self.template.items() if n.startswith("fixed/") or n == AMPLITUDE}

    @cached_property
    def _stacked(self) -> tuple[Array, Array, Array, Array]:
        """All groups share their runs, so that one call gives all their kernels at a point."""
        nodes = self.space.coordinates(self.space.inputs(self.succeeded))
        metric = np.zeros((len(self.fits), nodes.shape[1]))
        for row, fit in zip(metric, self.fits, strict=True):
            row[: len(fit.process.lengths)] = -0.5 / fit.process.lengths**2
        starts = len(nodes) * np.arange(len(self.fits))[:, None]
        return nodes.T.copy(), metric, np.concatenate([f.roughness for f in self.fits]), starts

    def __call__(self, point: Array) -> Products | None:
        """The products at `point`, or None outside the checked region."""
        inputs = self.space.inputs(point)
        if not (self.space.admissible(inputs) and self._within_limits(point)):
            return None
        products, error = self._evaluate(inputs)
        trusted = error * self.margin <= 1 and self._solvable(float(products[HUBBLE]), -1e-3)
        return products if trusted else None

    def unchecked(self, point: Array) -> Products | None:
        """The products at any admissible point, however wrong: only to look for the posterior."""
        inputs = self.space.inputs(point)
        return self._evaluate(inputs)[0] if self.space.admissible(inputs) else None

    def _evaluate(self, inputs: Inputs) -> tuple[Products, float]:
        nodes, metric, roughness, starts = self._stacked
        coordinates = self.space.coordinates(inputs)
        similarities = np.exp(metric @ np.square(nodes - coordinates[:, None]))
        roughnesses = roughness[_nearest(similarities) + starts].max(axis=1).tolist()
        products, squared_error = dict(self._constant), 0.0
        if "As" in inputs:
            products[AMPLITUDE] = np.array(inputs["As"])
        for fit, similarity, rough in zip(self.fits, similarities, roughnesses, strict=True):
            process = fit.process
            scaled = process.scaled(coordinates[: len(process.lengths)])
            squared_error += rough * rough * float(process.variance(scaled, similarity))
            values = fit.scaling.backward(process.predict(scaled, similarity))
            products |= fit.group.restore(values, inputs, products)
        return products, squared_error**0.5

    def _within_limits(self, points: Array) -> Any:
        inside = ((points >= self.limits[0]) & (points <= self.limits[1])).all(axis=-1)
        if len(self.failed):
            widths = self.succeeded.var(axis=0) + 1e-300
            good, bad = (
                cdist(np.atleast_2d(points), runs, "seuclidean", V=widths).min(axis=1)
                for runs in (self.succeeded, self.failed)
            )
            inside &= good < 0.6 * bad
        return inside

    def _solvable(self, hubble: Array | float, slack: float) -> Any:
        low, high = self.space.hubble_range or (0, np.inf)
        return (hubble > low * (1 - slack)) & (hubble < high * (1 + slack))

    def solvable(self, points: Array, slack: float = 0.0) -> Array:
        """Whether H0 lies in the range that CAMB searches, widened by the fraction `slack`."""
        fit = self.fits[0]
        scaled = fit.scaled(points)
        values = fit.scaling.backward(fit.process.predict(scaled, fit.process.similarity(scaled)))
        return self._solvable(values[:, fit.group.place(HUBBLE)][:, 0], slack)

    def expected_errors(self, points: Array) -> Array:
        """Shape (groups, points), in units of the tolerance over the margin."""
        return self.margin * np.array([fit.expected_error(points) for fit in self.fits])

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
        arrays = {f"template/{n}": v for n, v in self.template.items()}
        arrays |= {n: np.asarray(getattr(self, n)) for n in _REGION}
        for i, fit in enumerate(self.fits):
            parts = dataclasses.asdict(fit.scaling) | dataclasses.asdict(fit.process)
            parts["roughness"] = fit.roughness
            arrays |= {f"{i}/{name}": value for name, value in parts.items()}
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Array], space: Space, tolerance: float
    ) -> "Surrogate":
        def part(kind: Any, i: int) -> Any:
            return kind(*(arrays[f"{i}/{field.name}"] for field in dataclasses.fields(kind)))

        template = {n.partition("/")[2]: v for n, v in arrays.items() if n.startswith("template/")}
        fits = tuple(
            GroupFit(group, part(Scaling, i), part(Process, i), arrays[f"{i}/roughness"])
            for i, group in enumerate(groups(space, template, tolerance))
        )
        limits, succeeded, failed, margin, coverage = (arrays[name] for name in _REGION)
        return cls(space, fits, limits, succeeded, failed, float(margin), float(coverage))
