"""Groups of CAMB products that are fitted together, and what accuracy means for each.

A product's name starts with its kind:

    background/  functions of redshift           derived/  single numbers
    sigma/       proportional to sqrt(As)        cl/       CMB spectra, (multipoles, spectra)
    power/       P(z, k) on the wavenumbers "k"  fixed/    the same at every point
    nonlinear/   goes before the name of a linear spectrum
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..aliases import Array
from .space import Inputs, Products, Space, Stage

AMPLITUDE, HUBBLE, SIGMA8 = "derived/As", "derived/H0", "sigma/sigma8"
# Likelihoods use these as they use distances, so they are held as tightly.
_GEOMETRIC = (HUBBLE, "derived/rdrag", "derived/thetastar", "derived/omegam")
_DENSITIES = {"background/Omega_b": "ombh2", "background/Omega_cdm": "omch2"}
_NEUTRINOS = "background/Omega_nu_massive"


@dataclass(frozen=True)
class Scaling:
    """Turns values, or their logarithms, into deviations in units of their tolerances."""

    logarithmic: Array
    offset: Array
    unit: Array  # zero for a value that never changes, which is then restored exactly

    @classmethod
    def of(cls, values: Array, logarithmic: Array, unit: Array) -> "Scaling":
        varies = np.ptp(values, axis=0) > 0
        logarithmic = logarithmic & varies
        offset = np.log(values[0], out=values[0].copy(), where=logarithmic)
        return cls(logarithmic, offset, np.where(varies, unit, 0.0))

    def forward(self, values: Array) -> Array:
        change = np.log(values, out=values.copy(), where=self.logarithmic) - self.offset
        return np.divide(change, self.unit, out=np.zeros_like(change), where=self.unit > 0)

    def backward(self, scaled: Array) -> Array:
        values = self.offset + self.unit * scaled
        return np.exp(values, out=values, where=self.logarithmic)


@dataclass(frozen=True)
class Group(ABC):
    """Products as one vector, with the known dependence on the parameters divided out.

    `known` holds the products of the groups that are restored earlier, such as As and H0.
    """

    space: Space
    template: Products  # any run's products, for their names and shapes
    tolerance: float
    stage: ClassVar[Stage] = Stage.TRANSFER

    @abstractmethod
    def owns(self, name: str) -> bool: ...

    @abstractmethod
    def values(self, products: Products, inputs: Inputs, known: Products) -> Array: ...

    @abstractmethod
    def restore(self, values: Array, inputs: Inputs, known: Products) -> Products: ...

    @abstractmethod
    def scaling(self, values: Array) -> Scaling:
        """Choose the scaling from the training values, of shape (runs, values)."""

    def coordinates(self, points: Array) -> Array:
        """Those of the space that these products depend on: (points, coordinates)."""
        every = self.space.coordinates(self.space.inputs(points))
        return every[:, : every.shape[1] - self.space.unused(self.stage)]

    def fittable(self, values: Array) -> bool:
        return bool(np.isfinite(values).all())

    def error(self, got: Array, want: Array, inputs: Inputs, scaling: Scaling) -> float:
        """The error of one vector of values, in units of the tolerance."""
        return float(np.max(abs(scaling.forward(got) - scaling.forward(want))))

    @cached_property
    def names(self) -> list[str]:
        return sorted(filter(self.owns, self.template))

    @cached_property
    def _places(self) -> list[tuple[str, slice, tuple[int, ...]]]:
        ends = np.cumsum([self.template[name].size for name in self.names]).tolist()
        return [
            (name, slice(end - self.template[name].size, end), self.template[name].shape)
            for name, end in zip(self.names, ends, strict=True)
        ]

    def place(self, name: str) -> slice:
        """Where a product lies in the vector of values."""
        return self._places[self.names.index(name)][1]

    def _join(self, products: Products) -> Array:
        return np.concatenate([np.ravel(products[name]) for name in self.names])

    def _split(self, values: Array) -> Products:
        return {name: values[place].reshape(shape) for name, place, shape in self._places}


class Derived(Group):
    """Derived parameters, each good to the tolerance."""

    def owns(self, name: str) -> bool:
        return name.startswith("derived/") and name not in (*_GEOMETRIC, AMPLITUDE)

    def values(self, products: Products, inputs: Inputs, known: Products) -> Array:
        return self._join(products)

    def restore(self, values: Array, inputs: Inputs, known: Products) -> Products:
        return self._split(values)

    def scaling(self, values: Array) -> Scaling:
        largest = abs(values).max(axis=0)
        logarithmic = values.min(axis=0) > largest / 30  # otherwise it comes too near zero
        unit = self.tolerance * np.where(logarithmic, 1.0, largest)
        if "derived/zrei" in self.names:  # CAMB finds it only roughly, and data know it to 10%
            self._split(unit)["derived/zrei"][...] *= 10
        return Scaling.of(values, logarithmic, unit)


class Background(Group):
    """Distances, H(z) and densities, good to a fifth of the tolerance: volumes go as a cube."""

    def owns(self, name: str) -> bool:
        return name.startswith("background/") or name in _GEOMETRIC

    def _factors(self, products: Products, inputs: Inputs) -> dict[str, float]:
        factors = {name: inputs[density] for name, density in _DENSITIES.items()}
        factors[_NEUTRINOS] = 1e4 / float(products[HUBBLE]) ** 2
        return {name: factor for name, factor in factors.items() if name in products}

    def values(self, products: Products, inputs: Inputs, known: Products) -> Array:
        factors = self._factors(products, inputs)
        return self._join(products | {name: products[name] / factors[name] for name in factors})

    def restore(self, values: Array, inputs: Inputs, known: Products) -> Products:
        products = self._split(values)
        for name, factor in self._factors(products, inputs).items():
            products[name] = abs(products[name] * factor)  # the neutrinos' may be nearly zero
        if "H0" in inputs:
            products[HUBBLE] = np.array(inputs["H0"], dtype=float)
        return products

    def scaling(self, values: Array) -> Scaling:
        logarithmic = values.min(axis=0) > 0
        unit = self.tolerance / 5 * np.where(logarithmic, 1.0, abs(values).max(axis=0))
        if _NEUTRINOS in self.names:  # may vanish, and matters only beside the rest of the matter
            self._split(logarithmic)[_NEUTRINOS][...] = False
            self._split(unit)[_NEUTRINOS][...] = self.tolerance / 100
        return Scaling.of(values, logarithmic, unit)


class Sigmas(Group):
    """sigma8 and its kin at unit As. They also give As, where sigma8 is the input."""

    stage = Stage.INTEGRAL

    def owns(self, name: str) -> bool:
        return name.startswith("sigma/")

    def values(self, products: Products, inputs: Inputs, known: Products) -> Array:
        return self._join(products) / np.sqrt(known[AMPLITUDE])

    def restore(self, values: Array, inputs: Inputs, known: Products) -> Products:
        amplitude = known[AMPLITUDE]
        if "sigma8" in inputs:
            amplitude = np.array((inputs["sigma8"] / values[self.place(SIGMA8)].item()) ** 2)
        return self._split(values * float(amplitude) ** 0.5) | {AMPLITUDE: amplitude}

    def scaling(self, values: Array) -> Scaling:
        # CAMB's own integral for sigma8 jumps by up to 1.5e-3 where its k grid gains a point.
        # That is allowed for in an output, but not where it sets the amplitude of the spectra.
        normalises = "sigma8" in self.space.varied or "sigma8" in self.space.fixed
        unit = np.full(values.shape[1], self.tolerance * (1 if normalises else 3))
        return Scaling.of(values, np.ones(len(unit), dtype=bool), unit)

    def fittable(self, values: Array) -> bool:
        return bool((values > 0).all())


class Spectra(Group):
    """CMB spectra, good to three times the tolerance in rms over 50 multipoles above l = 1000.

    Below that the allowance grows as cosmic variance does. BB and the lensing potential, which
    CAMB itself computes less precisely, have five times as much.
    """

    stage = Stage.NONLINEAR  # through lensing
    # For each column of CAMB's tables: its allowance, and the two auto-spectra of a cross-spectrum.
    _CMB = ((1, None), (1, None), (5, None), (1, (0, 1)))  # TT, EE, BB, TE
    _LENSING = ((5, None), (50, None), (50, None))  # PP, PT, PE
    _BAND = 50

    def owns(self, name: str) -> bool:
        return name.startswith("cl/")

    def values(self, products: Products, inputs: Inputs, known: Products) -> Array:
        return self._join(products) / known[AMPLITUDE]

    def restore(self, values: Array, inputs: Inputs, known: Products) -> Products:
        return self._split(values * known[AMPLITUDE])

    def scaling(self, values: Array) -> Scaling:
        logarithmic, unit = values.min(axis=0) > 0, np.empty(values.shape[1])
        sizes, units = self._split(abs(values).mean(axis=0)), self._split(unit)
        for name, in_logs in self._split(logarithmic).items():
            size, lensing = sizes[name], name.endswith("lens_potential")
            by_multipole = self.tolerance * np.sqrt(np.maximum(1e3 / np.r_[1, 1 : len(size)], 1))
            for column, (allowance, autos) in enumerate(self._LENSING if lensing else self._CMB):
                scale = size[:, column]
                if autos or (lensing and column):
                    in_logs[:, column] = False
                    scale = np.sqrt(size[:, autos].prod(axis=1)) if autos else scale.max()
                scale = np.where(in_logs[:, column], 1.0, scale)
                units[name][:, column] = allowance * by_multipole * scale
        return Scaling.of(values, logarithmic, unit)

    def error(self, got: Array, want: Array, inputs: Inputs, scaling: Scaling) -> float:
        squares = self._split((scaling.forward(got) - scaling.forward(want)) ** 2)
        bands = [
            np.add.reduceat(table, np.arange(0, len(table), self._BAND)).max() / self._BAND
            for table in squares.values()
        ]
        return float(np.sqrt(max(bands))) / 3
