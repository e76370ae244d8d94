"""The peak of a density, and the Gaussian that fits it there.

Steps in later parameters leave earlier ones unchanged, so put those that are slow to evaluate
first. Bounds are never crossed, and any other wall of zero density is found and followed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from ..aliases import Array
from ..errors import UnphysicalError
from .derivatives import Density, differences

_WIDE_STEP = 0.7  # for curvatures, in standard deviations: tabulated likelihoods are not smooth
_MOST_HESSIANS = 12
_HALVINGS = 14  # that locate a wall


@dataclass(frozen=True, eq=False)
class Peak:
    point: Array
    height: float  #: the log of the density there
    covariance: Array
    converged: bool = False


class _Landscape:
    """A density inside its bounds, and the linear limits `normals @ point <= offsets` known."""

    def __init__(self, density: Density, bounds: Array | None, dimensions: int) -> None:
        unbounded = np.tile([-np.inf, np.inf], (dimensions, 1))
        self.low, self.high = np.asarray(unbounded if bounds is None else bounds, dtype=float).T
        self._density = density
        offsets = np.concatenate([self.high, -self.low])
        finite = np.isfinite(offsets)
        self._limits = np.c_[np.vstack([np.eye(dimensions), -np.eye(dimensions)]), offsets][finite]
        self._walls: list[Array] = []

    def __call__(self, points: Array) -> Array:
        heights = np.full(len(points), -np.inf)
        inside = ((points >= self.low) & (points <= self.high)).all(axis=1)
        if inside.any():
            heights[inside] = self._density(points[inside])
        return np.where(np.isnan(heights), -np.inf, heights)

    def at(self, point: Array) -> float:
        return float(self(point[None])[0])

    def begin(self, point: Array, covariance: Array) -> Peak:
        point = np.array(point, dtype=float)
        if not np.isfinite(height := self.at(point)):
            raise UnphysicalError("The density is zero where the search for its peak starts.")
        return Peak(point, height, np.array(covariance, dtype=float))

    def steps(self, peak: Peak, size: float) -> Array:
        """Rows of `size` standard deviations. Only its own moves a parameter beside a bound."""
        precision = _inverse(peak.covariance)
        room = np.minimum(peak.point - self.low, self.high - peak.point)
        free = room > size * np.sqrt(peak.covariance.diagonal())
        steps = np.diag(precision.diagonal() ** -0.5)
        block = np.ix_(free, free)
        steps[block] = np.linalg.cholesky(_inverse(precision[block])).T
        return size * steps

    def newton(self, peak: Peak, slope: Array, walls: Sequence[Array] = ()) -> Array:
        """Newton's step within the limits, by the dual of the quadratic programme."""
        root = np.linalg.cholesky(peak.covariance)
        step = root.T @ slope
        limits = np.vstack([self._limits, *walls])
        normals = limits[:, :-1] @ root
        excess = normals @ step - np.maximum(limits[:, -1] - limits[:, :-1] @ peak.point, 0)
        if (excess > 0).any():  # least-distance programming (Lawson & Hanson 1974, ch. 23)
            scale = np.linalg.norm(step)
            system = np.c_[-normals, excess / scale].T / np.linalg.norm(normals, axis=1)
            target = np.eye(len(system))[-1]
            residual = system @ nnls(system, target, maxiter=100 * len(limits))[0] - target
            step = step - scale * residual[:-1] / residual[-1]
        return root @ step

    def _reach(self, points: Array, step: Array) -> Array:
        """The share of `step` that each of these points can take before the density is zero."""
        shares = np.zeros(len(points))
        for halving in range(1, _HALVINGS + 1):
            trials = shares + 0.5**halving
            shares = np.where(np.isfinite(self(points + np.outer(trials, step))), trials, shares)
        return shares

    def find_wall(self, peak: Peak, step: Array, slope: Array) -> None:
        """Add the plane that touches the wall which blocks this step."""
        contact = peak.point + self._reach(peak.point[None], step)[0] * step
        # A step that follows an earlier plane only grazes the wall, and would measure it poorly.
        for direction in (self.newton(peak, slope), step):
            probe = 0.1 * direction / np.sqrt(direction @ _inverse(peak.covariance) @ direction)
            if self.at(contact - probe / 2) > self.at(contact + probe / 4) == -np.inf:
                break
        sideways = self.steps(replace(peak, point=contact), 0.002)
        # Away from the nearer bound, which is no part of the wall.
        sideways *= np.where(contact - self.low > self.high - contact, -1, 1)[:, None]
        starts = contact - probe / 2 + np.vstack([np.zeros(len(step)), sideways])
        shares = self._reach(starts, probe)
        found = (shares[1:] > 0) & (shares[0] > 0)
        normal = np.linalg.solve(sideways, np.where(found, shares[0] - shares[1:], 0))
        if normal @ probe > 0.1:  # it is 1 for a plane, well measured
            wall = np.append(normal, normal @ (contact - 0.01 * probe))
            self._walls = [*self._walls[-3:], wall]

    def forget_walls(self) -> bool:
        """A curved wall leaves the planes that touched it. Returns whether there were any."""
        walls, self._walls = self._walls, []
        return bool(walls)

    def advance(self, peak: Peak, slope: Array) -> Peak:
        """A higher point along Newton's step, or `peak` itself."""

        def moved(share: float) -> Peak:
            point = (peak.point + share * step).clip(self.low, self.high)
            return replace(peak, point=point, height=self.at(point))

        for _ in range(3):
            step, share = self.newton(peak, slope, self._walls), 1.0
            best = moved(share)
            if np.isfinite(best.height) or np.isfinite(moved(0.1).height):
                break
            self.find_wall(peak, 0.1 * step, slope)
        expected = slope @ step
        while best.height - peak.height > 0.7 * share * expected > 0 and share < 1e6:
            if not (further := moved(3 * share)).height > best.height:
                break
            best, share = further, 3 * share
        while not best.height > peak.height + 0.05 * share * expected:
            if share * expected < 1e-9 or share < 1e-9:
                return peak
            fall = share * expected + peak.height - best.height
            share *= np.clip(share * expected / (2 * fall), 0.1, 0.5) if fall < np.inf else 0.5
            best = moved(share)
        return best


def _inverse(matrix: Array) -> Array:
    """Of a positive definite matrix whose rows differ greatly in scale."""
    scale = np.outer(*[np.sqrt(abs(matrix.diagonal()))] * 2)
    values, vectors = np.linalg.eigh(matrix / scale)
    return vectors / np.maximum(values, 1e-12) @ vectors.T / scale


def _climb(
    landscape: _Landscape,
    peak: Peak,
    tolerance: float,
    iterations: int,
    gradient: Callable[[Array], Array] | None = None,
    until: Callable[[Peak], bool] | None = None,
) -> Peak:
    def slope_at(peak: Peak) -> Array:
        if gradient is not None:
            return gradient(peak.point)
        steps = landscape.steps(peak, min(0.2 * tolerance**0.5, 0.05))
        return np.linalg.solve(steps, differences(landscape, peak.point, peak.height, steps).slope)

    slope, quiet = slope_at(peak), 0
    for _ in range(iterations):
        higher = landscape.advance(peak, slope)
        if until is not None and until(higher):
            return higher
        quiet = quiet + 1 if higher.height - peak.height < tolerance / 2 else 0
        if (quiet > 1 or higher is peak) and not (landscape.forget_walls() and quiet < 4):
            return replace(higher, converged=True)
        if higher is peak:
            continue
        step, before, slope = higher.point - peak.point, slope, slope_at(higher)
        # The BFGS update, damped so that the covariance stays positive definite (Powell 1978).
        precision = _inverse(peak.covariance)
        expected, change = precision @ step, before - slope
        if (ratio := (change @ step) / (expected @ step)) < 0.2:
            change += (0.2 - ratio) / (1 - ratio) * (expected - change)
        if expected @ step > 1e-4 * tolerance:  # a shorter step would measure only noise
            precision += np.outer(change, change) / (change @ step)
            precision -= np.outer(expected, expected) / (expected @ step)
        peak = replace(higher, covariance=_inverse(precision))
    return peak


def climb(
    density: Density,
    start: Array,
    covariance: Array,
    bounds: Array | None = None,
    *,
    tolerance: float = 0.1,
    iterations: int = 100,
    gradient: Callable[[Array], Array] | None = None,
    until: Callable[[Peak], bool] | None = None,
) -> Peak:
    """The highest point near `start`, to within about `tolerance` in the log of the density.

    A quasi-Newton search, which needs a fair guess of the `covariance` and returns only another.
    `bounds` has a row (lower, upper) for each parameter. Each of the `iterations` costs about two
    evaluations for each parameter, unless `gradient` gives the slope at a point. It stops early
    at a point for which `until` is true.
    """
    landscape = _Landscape(density, bounds, len(start))
    peak = landscape.begin(start, covariance)
    return _climb(landscape, peak, tolerance, iterations, gradient, until)


def _measure(landscape: _Landscape, peak: Peak) -> tuple[Peak, bool]:
    """The covariance from the curvature, and whether it is near the one that set the steps."""
    steps = landscape.steps(peak, _WIDE_STEP)
    # Walls on both sides of a step limit the width as a curvature would, and must not hide that.
    cramped, walled = np.ones(len(steps), dtype=bool), np.zeros(len(steps), dtype=bool)
    for _ in range(10):
        for side in (2, -2):
            cramped[cramped] = np.isinf(landscape(peak.point + side * steps[cramped]))
        steps[cramped] /= 2
        walled |= cramped
    curvature = differences(landscape, peak.point, peak.height, steps, (1,)).curvature
    curvature += np.diag(walled * _WIDE_STEP**2 / 2)
    # A range limits the width of a parameter that nothing else does, as a flat prior's variance.
    curvature += 12 * (steps / (landscape.high - landscape.low) ** 2) @ steps.T
    sharpness, axes = np.linalg.eigh(curvature / _WIDE_STEP**2)
    sharpness = np.maximum(abs(sharpness), 0.1)  # widths grow gradually, even at a saddle
    root = steps.T @ axes / (_WIDE_STEP * np.sqrt(sharpness))
    return replace(peak, covariance=root @ root.T), sharpness.min() > 0.2 and sharpness.max() < 5


def narrowed(density: Density, point: Array, widths: Array, bounds: Array | None = None) -> Array:
    """A first covariance: diagonal, with `widths` cut to where the density is no longer sharp."""
    landscape = _Landscape(density, bounds, len(point))
    height, widths = landscape.at(point), np.array(widths, dtype=float)
    unsettled = np.ones(len(point), dtype=bool)
    for _ in range(8):
        found = differences(landscape, point, height, np.diag(widths / 2)[unsettled])
        sharpness = 4 * abs(found.curvature.diagonal())
        widths[unsettled] /= np.sqrt(sharpness.clip(1, 1e3))
        unsettled[unsettled] = sharpness > 10
        if not unsettled.any():
            break
    return np.diag(widths**2)


def find_peak(
    density: Density,
    start: Array,
    covariance: Array,
    bounds: Array | None = None,
    *,
    tolerance: float = 0.1,
) -> Peak:
    """As `climb`, but from any `covariance`; it returns the one that the curvature gives.

    `covariance` may be a vector of the widths that the parameters can at most have. The curvature
    is measured over most of a standard deviation, so it suits a proposal rather than a forecast.
    """
    landscape = _Landscape(density, bounds, len(start))
    peak = landscape.begin(start, covariance)
    if peak.covariance.ndim == 1:
        peak = replace(peak, covariance=narrowed(density, peak.point, peak.covariance, bounds))
    idle = 0
    for _ in range(_MOST_HESSIANS):
        higher = _climb(landscape, peak, tolerance, 10 + len(start))
        idle = idle + 1 if higher.height - peak.height < 3 * tolerance else 0
        peak, settled = _measure(landscape, higher)
        # Along a curved ridge the widths never settle, but nothing more is gained.
        if (idle and settled) or idle > 2:
            return replace(peak, converged=True)
    return replace(peak, converged=False)
