"""CAMB's input parameters, and the coordinates in which its products are smoothest."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ..aliases import Array

#: CAMB's inputs by its own names: numbers for one point, or arrays for many.
Inputs = Mapping[str, Any]
#: CAMB's outputs at one point, named "KIND/..." with the kinds of `products.py`.
Products = dict[str, Array]

_CAMB_DEFAULTS = {"ombh2": 0.022, "omch2": 0.12, "mnu": 0.06, "ns": 0.96, "w": -1.0, "wa": 0.0}
_POSITIVE = ("ombh2", "omch2", "H0", "As", "sigma8")
_EV_PER_OMEGA_NU = 93.14
_THERMAL_EV = 0.002  # a neutrino's mean momentum at z = 3

# A quadrature over the age of the universe, in the square root of the scale factor a.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_A = ((_NODES + 1) / 2) ** 2
# ln(dark energy / matter) is ln 2.2 + w _BY_W + wa _BY_WA, for Omega_m = 0.31.
_BY_W, _BY_WA = -3 * np.log(_A), 3 * (_A - 1 - np.log(_A))


class Stage(IntEnum):
    """How far a calculation must go before a parameter matters, beyond what is known exactly."""

    TRANSFER = 0
    INTEGRAL = 1  #: the tilt, in sigma8
    NONLINEAR = 2  #: the amplitude, and the parameters of the nonlinear model


@dataclass(frozen=True)
class Packing:
    """Cobaya's varied inputs, which may be lists of numbers, as the one array called a point."""

    shapes: Mapping[str, tuple[int, ...]]

    @cached_property
    def columns(self) -> list[str]:
        return [
            f"{name}[{index}]" if shape else name
            for name, shape in self.shapes.items()
            for index in range(prod(shape))
        ]

    @cached_property
    def _has_lists(self) -> bool:
        return any(self.shapes.values())

    def point(self, params: Mapping[str, Any]) -> Array:
        """NaN, which no fit serves, if a list has changed its length."""
        values = [params[name] for name in self.shapes]
        if not self._has_lists:
            return np.array(values, dtype=float)
        if list(map(np.shape, values)) != list(self.shapes.values()):
            return np.full(len(self.columns), np.nan)
        return np.concatenate(values, axis=None, dtype=float)

    def params(self, point: Array) -> dict[str, Any]:
        pieces = np.split(point, np.cumsum([prod(shape) for shape in self.shapes.values()])[:-1])
        return {
            name: piece.reshape(shape).tolist()
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }


@dataclass(frozen=True)
class Space:
    """The parameters of one surrogate. A point is an array of the `varied` ones, in that order."""

    varied: tuple[str, ...]
    fixed: Mapping[str, Any]  # constant inputs and CAMB's extra arguments
    nonlinear_params: tuple[str, ...] = ()

    @cached_property
    def _constants(self) -> dict[str, Any]:
        given = {name: value for name, value in self.fixed.items() if value is not None}
        return _CAMB_DEFAULTS | given

    @cached_property
    def _by_stage(self) -> list[list[str]]:
        stages = dict.fromkeys(("As", "sigma8", *self.nonlinear_params), Stage.NONLINEAR)
        stages["ns"] = Stage.INTEGRAL
        return [[n for n in self.varied if stages.get(n, Stage.TRANSFER) == s] for s in Stage]

    def learnt(self, stage: Stage) -> list[str]:
        """The varied parameters that take CAMB runs to learn, for a product of this stage."""
        return [name for names in self._by_stage[: stage + 1] for name in names]

    @cached_property
    def hubble_range(self) -> tuple[float, float] | None:
        """Where CAMB looks for H0, if it is given an acoustic angle."""
        if "H0" in self.varied or "H0" in self._constants:
            return None
        low, high = self._constants.get("theta_H0_range", (10, 100))
        return low, high

    def inputs(self, points: Array) -> Inputs:
        """All parameters by name, for one point or for (points, varied)."""
        columns = points.tolist() if points.ndim == 1 else points.T
        return self._constants | dict(zip(self.varied, columns, strict=True))

    @cached_property
    def _crosses_minus_one(self) -> bool:
        return "ppf" in str(self._constants.get("dark_energy_model")).lower()

    def admissible(self, inputs: Inputs) -> Any:
        """False where the model is unphysical or CAMB is known to refuse it."""
        w, early_w = inputs["w"], inputs["w"] + inputs["wa"]
        allowed = (inputs["mnu"] >= 0) & (early_w <= 0)
        if not self._crosses_minus_one:
            allowed = allowed & ((inputs["wa"] == 0) | ((w >= -1) & (early_w >= -1)))
        for name in _POSITIVE:
            allowed = allowed & (inputs.get(name, 1) > 0)
        return allowed

    @cached_property
    def _densities(self) -> int:
        return sum(name in self.varied for name in ("omch2", "ombh2", "mnu"))

    def coordinates(self, inputs: Inputs) -> Array:
        """Shape (coordinates,) or (points, coordinates), with those of later stages last.

        Some are redundant, and each product weighs them for itself. The shape of the transfer
        function follows the physical densities, the growth Omega_m, and the radius of sigma8 h.
        """
        neutrinos = inputs["mnu"] / _EV_PER_OMEGA_NU
        matter = inputs["omch2"] + inputs["ombh2"] + neutrinos
        # With only the amplitude varied, the fit is a constant.
        columns = [] if self._by_stage[Stage.TRANSFER] else [0 * inputs[self.varied[0]]]
        if self._densities > 1:
            columns.append(np.log(matter))
        if self._densities and "H0" in self.varied:
            columns.append(np.log(matter / inputs["H0"] ** 2))
        if "wa" in self.varied or ("w" in self.varied and self.hubble_range):
            columns += _dark_energy_integrals(inputs["w"], inputs["wa"])
        for names in self._by_stage:
            for name in names:
                value = inputs[name]
                if name == "omch2":  # the offset keeps a universe of baryons alone finite
                    columns.append(np.log(value + 0.001))
                elif name == "mnu":  # their share, when they slowed, and their motion today
                    thermal = _THERMAL_EV * inputs.get("num_massive_neutrinos", 1)
                    columns += [
                        neutrinos / matter,
                        np.log(value + 0.02),
                        np.hypot(value, thermal) - value,
                    ]
                elif name == "As" and "H0" in self.varied:  # near to 2 ln sigma8
                    columns.append(np.log(value * matter**1.55 * inputs["H0"] ** 0.5))
                else:
                    columns.append(np.log(value) if name in _POSITIVE else value)
        return np.array(columns).T

    def unused(self, stage: Stage) -> int:
        """How many of the last coordinates a product of this stage does not depend on."""
        return sum(map(len, self._by_stage[stage + 1 :]))


def _dark_energy_integrals(w: Any, wa: Any) -> list[Any]:
    """What dark energy does to the distance to last scattering, and its share of all e-folds.

    Both change steeply as w + wa nears 0, as do H0 and the growth, which are smooth in them.
    """
    exponent = np.multiply.outer(w, _BY_W) + np.multiply.outer(wa, _BY_WA)
    matter_share = 1 / (1 + 2.2 * np.exp(exponent))
    return [np.log(np.sqrt(matter_share) @ _WEIGHTS), matter_share @ (_WEIGHTS / np.sqrt(_A))]
