"""From a spherical density to its surface density and DeltaSigma, as fixed matrices.

The route is through Fourier space, where projecting changes nothing and miscentring is a product.
Both transforms are linear, so FFTLog runs once, on unit vectors, and a step only multiplies.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.interpolate import make_interp_spline

from ...aliases import Array

# The e-folds of radius by which the density is continued at each end, against FFTLog's wrapping.
_PADDING = 6.0
_RING_STEP = 0.06  # in ln R


class Rings(NamedTuple):
    """Thin rings out to the last of a projection's points, for a factor B(R) on Sigma.

    It turns DeltaSigma(R) into B DeltaSigma - (1 / R^2) Int_0^R R'^2 mean Sigma(< R') dB.
    """

    edges: Array
    points: Array  #: the index in `edges` of each of the projection's points
    to_mass: Array  #: (k, rings): transform -> R^2 times the mean Sigma inside a ring's middle
    inside: Array  #: (rings, points): 1 / R^2 for the rings inside each point


@dataclass(frozen=True)
class Projection:
    """Lengths are in the unit of the annuli, which is of the order of a Mpc."""

    radius: Array  #: (r,): where the density is needed
    wavenumber: Array  #: (k,)
    to_fourier: Array  #: (r, k): density -> its Fourier transform
    to_surface: Array  #: (k, points): transform -> Sigma
    to_excess: Array  #: (k, points): transform -> DeltaSigma
    points: Array  #: (points,): projected radii, a few in each annulus
    to_annuli: Array  #: (points, annuli): the average over each annulus's area

    @classmethod
    def onto(cls, inner: Array, outer: Array, step: float) -> "Projection":
        """Project onto annuli, or circles if `inner` is `outer`; `step` is the grid's in ln r."""
        # The grid starts inside any cluster's scale radius, where r rho is nearly linear in r.
        start, end = min(inner.min() / 40, 0.005), max(10 * outer.max(), 30)
        size, pad = math.ceil(math.log(end / start) / step) + 4, math.ceil(_PADDING / step)
        r = start * np.exp(step * np.arange(-pad, size + pad))
        k = 1 / r[::-1]

        continued = np.eye(size, len(r), pad)
        along = (r[:pad] - r[pad]) / (r[pad + 1] - r[pad])
        continued[:2, :pad] = np.array([1 - along, along]) * r[pad : pad + 2, None] / r[:pad]
        continued[-1, -pad:] = (r[-pad - 1] / r[-pad:]) ** 3
        # The bias makes FFTLog see r^2 rho, which falls off equally fast at both ends.
        to_fourier = fft.fht(continued * r**1.5, step, mu=0.5, bias=-0.5) * (2 * np.pi / k) ** 1.5

        points, to_annuli = _annulus_rule(inner, outer)
        return cls(r[pad:-pad], k, to_fourier, *_to_circles(k, points), points, to_annuli)

    @cached_property
    def rings(self) -> Rings:
        first, last = self.points.min(), self.points.max()
        steps = math.ceil(math.log(last / first) / _RING_STEP)
        # The mass inside falls as the square of the radius, so the rings may widen.
        core = first * np.exp(-_RING_STEP * np.cumsum(1.25 ** np.arange(12)))
        edges = np.unique(np.r_[core, np.geomspace(first, last, steps + 1), self.points])
        middles = np.sqrt(edges[1:] * edges[:-1])
        to_mass = np.add(*_to_circles(self.wavenumber, middles)) * middles**2
        inside = (middles[:, None] < self.points) / self.points**2
        return Rings(edges, np.searchsorted(edges, self.points), to_mass, inside)


def _to_circles(k: Array, radii: Array) -> tuple[Array, Array]:
    """The matrices from a transform at `k` to Sigma and to DeltaSigma at these radii."""
    to_radii = make_interp_spline(-np.log(k[::-1]), np.eye(len(k)), k=5)(np.log(radii)).T
    surface, excess = (
        fft.fht(np.diag(k), math.log(k[1] / k[0]), mu=order) @ to_radii / (2 * np.pi * radii)
        for order in (0, 2)
    )
    return surface, excess


def _annulus_rule(inner: Array, outer: Array) -> tuple[Array, Array]:
    """Gauss-Legendre points in ln R, and the weights that average them over each area."""
    widths = np.log(outer / inner)
    order = 1 if widths.max() == 0 else 2 + math.ceil(2 * widths.max())
    nodes, weights = np.polynomial.legendre.leggauss(order)
    points = inner[:, None] * np.exp(widths[:, None] * (nodes + 1) / 2)
    area = weights * points**2
    area /= area.sum(1, keepdims=True)
    return points.ravel(), np.repeat(np.eye(len(inner)), order, axis=0) * area.reshape(-1, 1)
