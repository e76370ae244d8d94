"""CAMB's input parameters, and the coordinates in which its products are smoothest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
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
_TILT_NODES = 4  # a cubic in ns holds ln sigma to 1e-5 over ns +- 0.2


@dataclass(frozen=True)
class Space:
    """The parameters of one surrogate. A point is an array of the `varied` ones, in that order."""

    varied: tuple[str, ...]
    fixed: Mapping[str, Any]  # constant inputs and CAMB's extra arguments
    linear: bool  # whether every spectrum is proportional to the primordial one
    ns_range: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def _constants(self) -> dict[str, Any]:
        given = {name: value for name, value in self.fixed.items() if value is not None}
        return _CAMB_DEFAULTS | given

    @cached_property
    def learnt(self) -> tuple[str, ...]:
        """The varied parameters that take CAMB runs to learn; the rest enter analytically."""
        analytic = ("As", "sigma8", "ns") if self.linear else ()
        return tuple(name for name in self.varied if name not in analytic)

    @cached_property
    def tilts(self) -> Array:
        """Values of ns at which each run also integrates its spectrum, which costs little."""
        if "ns" in self.learnt or "ns" not in self.varied:
            return np.empty(0)
        low, high = self.ns_range
        return (high + low + (high - low) * np.polynomial.chebyshev.chebpts1(_TILT_NODES)) / 2

    @cached_property
    def _tilt_basis(self) -> Array:
        return np.linalg.inv(np.vander(self.tilts - self.tilts[0]))

    def tilt_weights(self, ns: float) -> Array:
        """Weights that interpolate from `tilts` to `ns`."""
        return (ns - self.tilts[0]) ** np.arange(_TILT_NODES)[::-1] @ self._tilt_basis

    @property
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

    def admissible(self, inputs: Inputs) -> Any:
        """False where the model is unphysical or CAMB is known to refuse it."""
        w, early_w = inputs["w"], inputs["w"] + inputs["wa"]
        allowed = (inputs["mnu"] >= 0) & (early_w <= 0)
        if "ppf" not in str(inputs.get("dark_energy_model")).lower():
            allowed = allowed & ((inputs["wa"] == 0) | ((w >= -1) & (early_w >= -1)))
        for name in _POSITIVE:
            allowed = allowed & (inputs.get(name, 1) > 0)
        return allowed

    def coordinates(self, inputs: Inputs) -> Array:
        """Shape (points, coordinates). Some are redundant: each product weighs them for itself.

        The shape of the transfer function follows the physical densities, the growth Omega_m,
        and the radius of sigma8 h.
        """
        neutrinos = inputs["mnu"] / _EV_PER_OMEGA_NU
        matter = inputs["omch2"] + inputs["ombh2"] + neutrinos
        columns = []
        for name in self.learnt:
            if name == "omch2":  # the offset keeps a universe of baryons alone at a finite place
                columns.append(np.log(inputs[name] + 0.001))
            elif name == "mnu":
                columns.append(neutrinos / matter)
            else:
                columns.append(np.log(inputs[name]) if name in _POSITIVE else inputs[name])
        densities = sum(name in self.varied for name in ("omch2", "ombh2", "mnu"))
        if densities > 1:
            columns.append(np.log(matter))
        if densities and "H0" in self.varied:
            columns.append(np.log(matter / inputs["H0"] ** 2))
        # With only the amplitude and the tilt varied, the fit is a constant.
        return np.array(columns or [0 * inputs[self.varied[0]]]).reshape(len(columns) or 1, -1).T
