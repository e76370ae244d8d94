"""The distribution of the halo behind a cluster, as a sum of a few normal distributions.

Overlapping Gaussian windows in mass, which add up to one, cut the distribution into pieces. Each is
so narrow that the normal with its mean and covariance stands for it, with an error of the sixth
order in its width; and unlike the nodes of a quadrature the pieces leave no gaps, into which a
sharp measurement could fall.
"""

import math
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ...aliases import Array
from ...errors import UnphysicalError
from .integral import log_sum
from .quantiles import Cloud

MASS, DEVIATE, REDSHIFT = range(3)

_WINDOW = 0.6  # the most for the windows' standard deviation, in widths of the distribution
_SKEW = 0.03  # the third derivative of its logarithm, in those widths, above which they shrink
_SPACING = 1.55  # between windows, in their standard deviations
_CORE, _GROWTH = 4.0, 2.0  # in widths from the mean: where the windows start to grow, and how fast
_TAIL = 1e-9  # the share of the halos that may lie beyond the last window
_NOISE_TAIL = 1e-6  # the same for a noisy richness, whose pieces have wide tails of their own
_SAMPLES_PER_WINDOW = 1.3  # in its standard deviation
_MOST_PIECES = 80
_LN_TYPICAL_MASS = 33.0


class Pieces(NamedTuple):
    """A mixture in ln M, the richness' deviate and, with photo-z errors, the true redshift."""

    ln_weight: Array  #: (pieces, clusters)
    mean: Array  #: (variables, pieces, clusters)
    covariance: dict[tuple[int, int], Array]  #: for each rising pair of variables

    @classmethod
    def unpacked(cls, rows: Array) -> "Pieces":
        """From the rows ln weight, the means, and the covariances in the order of `_pairs`."""
        size = 2 if len(rows) == 6 else 3
        covariance = dict(zip(_pairs(size), rows[1 + size :], strict=True))
        return cls(rows[0], rows[1 : 1 + size], covariance)

    def normalised(self) -> "Pieces":
        return self._replace(ln_weight=self.ln_weight - log_sum(self.ln_weight))


def _pairs(size: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(size), 2))


def _central(raw: Array, origin: Array) -> Array:
    """Packed pieces, from the weighted sums of 1, the variables less `origin`, and their pairs."""
    size, weight = len(origin), np.maximum(raw[0], 1e-300)
    rows = raw / weight
    rows[0] = np.log(weight)
    for row, (i, j) in zip(rows[1 + size :], _pairs(size), strict=True):
        row -= rows[1 + i] * rows[1 + j]
    rows[1 : 1 + size] += origin
    return rows


def _resolution(share: Array, fineness: float) -> tuple[Array, float]:
    """The width of each distribution in steps of its lattice, and the window that serves all."""
    # From Fisher's information, which a narrow peak keeps when broad wings are added to it.
    root = np.sqrt(share)
    width = 0.5 / np.sqrt((np.diff(root) ** 2).sum(1) + 1e-12)
    third = np.diff(np.log(root + 1e-5), 3) * np.minimum(root[:, :-3], root[:, 3:])
    skew = 2 * float((np.sqrt(np.vecdot(third, third)) * width**3).max())
    window = _WINDOW / (fineness * max(skew / _SKEW, 1) ** 0.25)  # ln P then errs by about 2e-4
    return width, max(window, 0.9 / float(width.min()))  # the lattice must resolve it


def _windows(position: Array, centres: Array) -> Array:
    """(..., samples, pieces), for evenly spaced `centres`."""
    scale = _SPACING / (math.sqrt(2) * (centres[1] - centres[0]))
    exponent = np.subtract.outer(centres * scale, position * scale)
    exponent *= -exponent
    np.maximum(exponent, -200, out=exponent)  # denormal numbers are slow
    return np.moveaxis(np.exp(exponent, out=exponent), 0, -1)


def _windows_in_mass(cloud: Cloud, total: Array, fineness: float) -> tuple[Cloud, Array]:
    """For a cloud on an even lattice: the samples that each point needs, and windows on them."""
    share = cloud.weight[..., 0] / total[:, None]
    (points, size), (width, window) = share.shape, _resolution(share, fineness)
    below = share.cumsum(1)
    first = np.maximum((below > _TAIL).argmax(1) - 1, 0)
    last = np.minimum((below > 1 - _TAIL).argmax(1) + 1, size - 1)
    stride = np.maximum((width * window / _SAMPLES_PER_WINDOW).astype(int), 1)[:, None]
    index = first[:, None] + stride * np.arange(((last - first) // stride[:, 0]).max() + 1)
    inside, index = index <= last[:, None], np.minimum(index, last[:, None])
    flat = index + size * np.arange(points)[:, None]
    weight, deviate, variance = (
        np.take(each, flat) if np.ndim(each) else each
        for each in (cloud.weight, cloud.deviate, cloud.deviate_variance)
    )
    kept = weight * (stride * inside), cloud.ln_mass.take(index), deviate, variance

    position = (index - (share @ np.arange(size))[:, None]) / width[:, None]
    core = np.clip(position, -_CORE, _CORE)
    position = core + _GROWTH * np.arcsinh((position - core) / _GROWTH)
    low, high = float(position[:, 1].min()), float(position.max()) - _SPACING * window / 2
    step = max(_SPACING * window, (high - low) / (_MOST_PIECES * fineness))
    # Counted from the mean, so that the pieces which matter do not move when a tail gains one.
    centres = step * np.arange(min(round(low / step), -3), max(round(high / step), 3) + 1)
    return Cloud(*map(np.atleast_3d, kept)), _windows(position, centres)


@cache
def _windows_in_nodes(count: int, fineness: float) -> Array:
    """For a quadrature's nodes, which crowd towards a cut just as the pieces must."""
    centres = np.linspace(0, count - 1, math.ceil(min(fineness**2, 1) * count))
    windows = _windows(np.arange(count), centres)
    return windows / windows.sum(1, keepdims=True)


def _over_inner(term: Array) -> Array:
    """The sum over the last axis, which is too short for `sum` to be quick."""
    size = term.shape[-1]
    return (
        (term.reshape(-1, size) @ np.ones(size)).reshape(term.shape[:2])
        if size > 1
        else term[..., 0]
    )


def cut(cloud: Cloud, even: bool, fineness: float) -> Array:
    """Packed pieces, (6, pieces, points), whose weights keep the cloud's total.

    They change smoothly from one point to the next. `even` says that the samples lie on an even
    lattice in mass, and are not the nodes of a `NoisySelection`. A `fineness` of 1 serves exact
    measurements.
    """
    total = cloud.weight.sum((1, 2))
    if not total.min() > 1e-250:
        raise UnphysicalError("No halo has the richness of some clusters with follow-up.")
    if even:
        cloud, windows = _windows_in_mass(cloud, total, fineness)
    else:
        windows = _windows_in_nodes(cloud.weight.shape[1], fineness)
    weight, mass = cloud.weight, cloud.ln_mass - _LN_TYPICAL_MASS
    by_mass, by_deviate = weight * mass, weight * cloud.deviate
    square = weight * (cloud.deviate**2 + cloud.deviate_variance)
    terms = weight, by_mass, by_deviate, by_mass * mass, by_mass * cloud.deviate, square
    raw = np.stack([_over_inner(term) for term in terms], 1) / total[:, None, None]
    sums = np.ascontiguousarray((raw @ windows).transpose(1, 2, 0))
    sums = sums[:, sums[0].max(1) > (_TAIL if even else _NOISE_TAIL)]
    rows = _central(sums, np.array([_LN_TYPICAL_MASS, 0])[:, None, None])
    rows[0] += np.log(total)
    return rows


def over_redshift(rows: Array, z: Array, ln_weight: Array) -> Array:
    """Merge packed pieces (6, pieces, ..., samples) at true redshifts into (10, pieces, ...)."""
    pieces = Pieces.unpacked(rows)
    ln_weight = pieces.ln_weight + ln_weight
    peak = ln_weight.max(-1, keepdims=True)
    mean = np.stack([*pieces.mean, np.broadcast_to(z, ln_weight.shape)])
    origin = mean[..., z.shape[-1] // 2]
    mean = mean - origin[..., None]
    products = [mean[i] * mean[j] + pieces.covariance.get((i, j), 0) for i, j in _pairs(3)]
    terms = np.stack([np.ones_like(ln_weight), *mean, *products])
    merged = _central(np.vecdot(terms, np.exp(ln_weight - peak)), origin)
    merged[0] += peak[..., 0]
    return merged


def draw_deviate(pieces: Pieces, ln_mass: Array, rng: np.random.Generator) -> Array:
    """The richness' deviate of halos whose masses are known as well as their richnesses."""
    variance = np.maximum(pieces.covariance[MASS, MASS], 1e-12)
    offset, slope = ln_mass - pieces.mean[MASS], pieces.covariance[MASS, DEVIATE] / variance
    ln_chance = pieces.ln_weight - 0.5 * (offset**2 / variance + np.log(variance))
    chosen = (ln_chance + rng.gumbel(size=ln_chance.shape)).argmax(0), np.arange(len(ln_mass))
    left = np.maximum(pieces.covariance[DEVIATE, DEVIATE] - slope**2 * variance, 0)
    return rng.normal((pieces.mean[DEVIATE] + slope * offset)[chosen], np.sqrt(left[chosen]))
