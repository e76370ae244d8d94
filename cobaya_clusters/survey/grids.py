"""Redshift and mass grids that follow from the survey and the parameters.

Each is chosen from a ladder of standard sizes, so that most steps of a chain reuse what the last
one tabulated. Grids and tables are immutable and compare by identity, which keys the caches.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from ..aliases import Array
from ..cosmology.distances import SPEED_OF_LIGHT
from ..cosmology.linear import LinearCosmology
from ..errors import UnphysicalError
from ..halos.abundance import HaloFits
from ..halos.definitions import MassDefinition
from ..halos.peaks import Peaks
from ..numerics.interpolation import gauss_nodes, lobatto_nodes, polynomial_weights
from ..selection.base import MassRange
from ..selection.lognormal import LN_MASS_LIMITS
from .survey import Survey

#: The least density or count, so that an empty bin still has a logarithm and a ratio.
TINY = 1e-200

_SMOOTH_PANEL = 0.6  # the widest, in ln(1 + z)
_SMOOTH_SPACING = 0.12  # between nodes, in ln(1 + z)
_FINER_FOR_BLENDS, _FINER_IF_ROUGH = 1.3, 4.5
_KINKED_PANEL = 0.05  # in z
_STEP_WIDTH = 0.045  # in z
_KINKED_DENSITY = 350.0  # quadrature nodes per unit redshift
_MAX_RADIAL_K = 0.15  # 1/Mpc; smaller scales add 1e-3 to the variance of a slice 0.07 deep
_LN_MASS_SPAN = LN_MASS_LIMITS[1] - LN_MASS_LIMITS[0]
_RUNGS_PER_OCTAVE = 4


def typical_distance(z: Array | float) -> Array:
    """The comoving distance in Mpc to 5%, in a typical cosmology; it only sizes grids."""
    return 4300 * np.asarray(z) / (1 + 0.32 * np.asarray(z))


@dataclass(frozen=True, eq=False)
class RedshiftGrid:
    """The mass sums are done at a few `nodes`, and interpolated to the quadrature points `z`."""

    survey: Survey
    nodes: Array
    z: Array
    weights: Array
    interpolation: Array  #: (nodes, z)
    smooth: bool  #: whether the logarithm of the abundance may be interpolated
    blends: bool
    max_radial_k: float

    def interpolate_positive(self, at_nodes: Array) -> Array:
        """Abundances (..., nodes) at the quadrature points."""
        rows, shape = at_nodes.reshape(-1, len(self.nodes)), (*at_nodes.shape[:-1], -1)
        if self.smooth and np.minimum.reduce(rows, axis=None) > TINY:
            return self._through_logarithm(rows).reshape(shape)
        if np.isnan(rows).any():
            raise FloatingPointError("The selection model gave NaN.")
        result = np.maximum(rows.dot(self.interpolation), 0)
        if self.smooth and (positive := rows.min(axis=1) > TINY).any():
            result[positive] = self._through_logarithm(rows[positive])
        return result.reshape(shape)

    def _through_logarithm(self, rows: Array) -> Array:
        """An abundance can fall by many decades, while its logarithm stays nearly quadratic."""
        if not self.blends:
            return np.exp(np.log(rows).dot(self.interpolation))
        # The blended fraction can vanish at z = 0, where the logarithm of a bin full of blends is
        # then singular. So take only the trend from the logarithm, away from that end.
        trend = np.exp(np.log(rows).dot(self._trend))
        at_nodes, at_points = trend[:, : len(self.nodes)], trend[:, len(self.nodes) :]
        return np.maximum((rows / at_nodes).dot(self.interpolation), 0) * at_points

    @cached_property
    def _trend(self) -> Array:
        """The matrix from values at the nodes to a low-order fit at the nodes and at `z`."""
        used = self.nodes >= 0.1 * self.nodes[-1]
        degree = min(max(len(self.nodes) // 3, 2), 4)
        basis = np.vander(np.log1p(np.concatenate([self.nodes, self.z])), degree + 1)
        return (basis @ np.linalg.pinv(basis[: len(self.nodes)] * used[:, None])).T

    @cached_property
    def sky_weights(self) -> Array:
        """The quadrature's weights, times the solid angle and the speed of light."""
        return self.weights * self.survey.solid_angle(self.z) * SPEED_OF_LIGHT

    @cached_property
    def sharp_windows(self) -> Array:
        """1 where a quadrature point lies in a slice, (slices, z)."""
        edges = self.survey.slice_edges[:, None]
        return ((edges[:-1] <= self.z) & (self.z < edges[1:])).astype(float)


def _divide(breaks: Array, widest: Array | float) -> Array:
    counts = np.maximum(np.ceil(np.diff(breaks) / widest - 1e-6), 1).astype(int)
    panels = zip(pairwise(breaks), counts, strict=True)
    lows = [np.linspace(*bounds, count, endpoint=False) for bounds, count in panels]
    return np.concatenate([*lows, breaks[-1:]])


def _nodes(
    low: float, high: float, knots: tuple[float, ...], z: Array, accuracy: float
) -> tuple[Array, Array]:
    """Chebyshev nodes on panels that share their ends, and the matrix from them to `z`."""
    if knots:
        breaks = np.array([low, *(knot for knot in knots if low + 1e-6 < knot < high - 1e-6), high])
        # The abundance falls faster at high redshift.
        breaks = _divide(breaks, np.where(breaks[1:] > 0.81, 0.5, 1) * _KINKED_PANEL / accuracy)
        x, count = z, 3
    else:
        breaks, x = _divide(np.log1p([low, high]), _SMOOTH_PANEL), np.log1p(z)
        count = 2 + math.ceil(accuracy * max((breaks[1] - breaks[0]) / _SMOOTH_SPACING, 1.5))
    nodes = np.empty((len(breaks) - 1) * (count - 1) + 1)
    matrix = np.zeros((len(nodes), len(z)))
    panel_of = np.searchsorted(breaks[1:-1], x)
    for panel, (start, end) in enumerate(pairwise(breaks)):
        rows, inside = slice(panel * (count - 1), (panel + 1) * (count - 1) + 1), panel_of == panel
        nodes[rows] = lobatto_nodes(start, end, count)
        matrix[rows, inside] = polynomial_weights(nodes[rows], x[inside]).T
    return np.clip(nodes if knots else np.expm1(nodes), low, high), matrix


@lru_cache(maxsize=32)
def redshift_grid(
    survey: Survey,
    low: float,
    high: float,
    density: float,
    breaks: tuple[float, ...],
    knots: tuple[float, ...],
    blends: bool,
    accuracy: float,
    rough: bool = False,
) -> RedshiftGrid:
    """True redshifts from `low` to `high`, with at least `density` points per unit redshift."""
    thinnest = float(np.diff(survey.slice_edges).min())
    max_k = accuracy * _MAX_RADIAL_K * min(max(0.07 / thinnest, 1) ** 0.4, 4)
    if knots or survey.coverage is not None:
        density = max(density, _KINKED_DENSITY)
    # A table's knots can hide a step only where they lie close together.
    steps = [knot for pair in pairwise(knots) if pair[1] - pair[0] < _STEP_WIDTH for knot in pair]
    breaks, panels = (*breaks, *steps, *survey.sharp_knots), []
    for start, end in pairwise(np.unique(np.clip([low, high, *breaks], low, high))):
        # Gauss-Legendre integrates exp(i k chi) with a point for every four radians.
        radians = max_k * float(typical_distance(end) - typical_distance(start))
        count = 5 + math.ceil(max(radians / 4, accuracy * density * (end - start)))
        panels.append(gauss_nodes(start, end, count))
    z, weights = np.hstack(panels)
    finer = 1 if knots else _FINER_IF_ROUGH if rough else _FINER_FOR_BLENDS if blends else 1
    nodes, interpolation = _nodes(low, high, knots, z, accuracy * finer)
    return RedshiftGrid(survey, nodes, z, weights, interpolation, not knots, blends, max_k)


@lru_cache(maxsize=16)
def background(cosmology: LinearCosmology, grid: RedshiftGrid) -> tuple[Array, Array, Array]:
    """H in km/s/Mpc, and the radial and transverse comoving distances, at each quadrature point."""
    return cosmology.background(grid.z)


@lru_cache(maxsize=16)
def volumes(cosmology: LinearCosmology, grid: RedshiftGrid) -> Array:
    """The survey's comoving volume at each quadrature point."""
    hubble, _, transverse = background(cosmology, grid)
    return grid.sky_weights * (transverse * transverse / hubble)


def mass_lattice(needed: MassRange, accuracy: float) -> tuple[int, slice]:
    """The number of steps across all masses, and the part of that lattice to use."""
    # The trapezoid rule errs by exp(-2 pi^2 (width / step)^2) on a Gaussian. The mass function's
    # own curvature, which reaches about 8 for the rarest halos, narrows the integrand.
    step = 1.3 / (accuracy * math.sqrt(needed.width**-2 + 8))
    lightest, heaviest = LN_MASS_LIMITS
    if needed.low < lightest:
        step = min(step, 0.12 / accuracy)  # the integrand may not vanish at the end
    rung = math.ceil(_RUNGS_PER_OCTAVE * math.log2(min(_LN_MASS_SPAN / step, 5e4)))
    steps = math.ceil(2 ** (rung / _RUNGS_PER_OCTAVE))
    margin, scale = accuracy - 1, steps / _LN_MASS_SPAN
    low = min(max(needed.low - margin, lightest), heaviest)
    high = max(min(needed.high + margin, heaviest), low)
    first = min(int((low - lightest) * scale), steps - 1)
    return steps, slice(first, min(int((high - lightest) * scale) + 2, steps + 1))


@dataclass(frozen=True, eq=False)
class HaloTable:
    """Halos on a grid's nodes and a whole mass lattice."""

    peaks: Peaks  #: the same object until the cosmology changes; without `sampled`
    ln_mass: Array
    bias: Array  #: (nodes, mass)
    #: Halos per Mpc^3 in each lattice step, times 1 and times the response to a background mode.
    moments: Array


@lru_cache(maxsize=16)
def _lattice(steps: int) -> tuple[Array, Array, Array]:
    """ln M, M and the weights of a sum over ln M."""
    ln_mass = np.linspace(*LN_MASS_LIMITS, steps + 1)
    weights = np.full(steps + 1, _LN_MASS_SPAN / steps)
    weights[:4] *= np.array([251, 897, 633, 739]) / 720  # Gregory's end correction
    return ln_mass, np.exp(ln_mass), weights


@lru_cache(maxsize=16)
def _peaks(
    cosmology: LinearCosmology, definition: MassDefinition, grid: RedshiftGrid, steps: int
) -> Peaks:
    return Peaks.of(cosmology, definition, grid.nodes, _lattice(steps)[1])


@lru_cache(maxsize=16)
def halo_table(
    cosmology: LinearCosmology, fits: HaloFits, grid: RedshiftGrid, steps: int
) -> HaloTable:
    (ln_mass, _, weights), peaks = _lattice(steps), _peaks(cosmology, fits.definition, grid, steps)
    given = fits.with_values(peaks)
    number, bias = fits.dndlnM(given) * weights, fits.linear_bias(given)
    if not (number.min() >= 0 and number.max() < math.inf and bias.min() > 0):
        # With parameters, the fault may be that of their values and not that of the fit.
        raise (UnphysicalError if fits.sampled else ValueError)(
            "The mass function must be finite and not negative, and the bias positive."
        )
    response = bias * mode_growth(cosmology, grid.survey, grid.nodes)[:, None]
    return HaloTable(peaks, ln_mass, bias, np.array([[number], [number * response]]))


def mode_growth(cosmology: LinearCosmology, survey: Survey, z: Array) -> Array:
    """What multiplies the bias in a halo's response to the background modes.

    They are the linear density today, except in sky cells, whose modes hold their own growth.
    """
    return cosmology.growth(z) if survey.sky_cells is None else np.ones_like(z)
