"""Selection on a signal-to-noise, in a survey whose depth varies over patches of sky.

A halo's signal, in units of the noise, is its patch's depth times a log-normal quantity. The
catalogue holds that signal plus normal noise of unit width.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array
from scipy.special import ndtr, roots_hermitenorm

from ..aliases import Array, Values
from ..data.tables import read_table
from ..errors import InputError, UnphysicalError
from ..numerics.interpolation import cubic_stencil, gauss_nodes
from ..options import number, numbers
from .base import MassRange, Selection
from .cells import Edges
from .lognormal import LN_MASS_LIMITS

PATCH = "patch"  #: the catalogue's column
MAX_PATCHES, MAX_SCATTER = 100_000, 2.0
_REACH = 6.0  # standard deviations, of the noise and of the scatter
_STEPS = (0.04, 0.028, 0.02, 0.014, 0.01)  # in ln signal; a table takes one below scatter / 2
_NOISE_NODES = 32
_DEVIATES, _SHARES = roots_hermitenorm(8)
_SHARES /= _SHARES.sum()
_ROUNDS, _TRIALS = 300, 100_000  # of rejection sampling
_COARSE_LN_MASS = np.linspace(*LN_MASS_LIMITS, 65)


class Sky(NamedTuple):
    """The patches of a survey."""

    fraction: Array  #: of the area, (patches,)
    #: (sizes, patches). There are several rows only if the depth depends on a cluster's size.
    ln_depth: Array


class _Table(NamedTuple):
    """The chance to exceed each edge, over the whole sky, against the mean ln signal."""

    start: float
    step: float
    above: Array  #: (edges, sizes, ln signal)
    width: float  #: in ln signal, as in `MassRange`


@dataclass(frozen=True, eq=False)
class SignalToNoise(Selection):
    """Mean ln signal = snr_A + snr_B ln(M / pivot_mass) + snr_C ln(E(z) / E(pivot_z)) + ln depth.

    ln signal scatters by snr_sigma. The "richness" is normal about sqrt(signal^2 + `fitted`),
    with unit width.
    """

    pivot_mass: float = 3e14  #: Msun
    pivot_z: float = 0.35
    #: {area: [...], depth: [...]}, or a file with those columns. Only the areas' ratios matter.
    patches: Any = None
    #: How many numbers the finder maximises over (position and size make 3).
    fitted: float = 0.0
    #: A weaker halo is never detected: a peak of noise upon it is a false candidate.
    min_signal: float = 1.0

    # Tables are cached for each object. The inherited comparison would see no settings at all.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        number("selection: pivot_mass (in Msun)", self.pivot_mass, above=1e8)
        number("selection: pivot_z", self.pivot_z, above=-1e-9)
        number("selection: fitted", self.fitted, above=-1e-9, at_most=100)
        number("selection: min_signal", self.min_signal, above=0.099, at_most=100)

    @property
    def parameters(self) -> Mapping[str, str]:
        labels = {f"snr_{name}": rf"{name}_\zeta" for name in "ABC"}
        return {**labels, "snr_sigma": r"\sigma_{\ln\zeta}"}

    def line(self, values: Values, z: Array) -> tuple[Array, float]:
        """The intercept at each redshift, and the slope, of the mean ln signal against ln M."""
        hubble, slope = values["cosmology"].hubble, values["snr_B"]
        evolution = values["snr_C"] * np.log(hubble(z) / hubble(self.pivot_z))
        return evolution + (values["snr_A"] - slope * math.log(self.pivot_mass)), slope

    def scatter(self, values: Values) -> float:
        """The standard deviation of ln signal."""
        return values["snr_sigma"]

    def ln_signal(self, values: Values, z: Array, ln_mass: Array) -> tuple[Array, Array | None]:
        """The mean ln signal at unit depth; and, if there are several, the row of `sky.ln_depth`.

        The arguments broadcast. The row need not be whole.
        """
        intercept, slope = self.line(values, z)
        return intercept + slope * ln_mass, None

    @cached_property
    def sky(self) -> Sky:
        if self.patches is None:
            return Sky(np.ones(1), np.zeros((1, 1)))
        if isinstance(self.patches, Mapping) and set(self.patches) == {"area", "depth"}:
            area, depth = (numbers(f"patches: {k}", self.patches[k]) for k in ("area", "depth"))
        elif isinstance(self.patches, str):
            table = read_table(self.patches, "selection: patches")
            area, depth = map(table.numbers, table.locate(("area", "area_deg2"), "depth"))
        else:
            raise InputError("`selection: patches` must be {area: [...], depth: [...]}, or a file.")
        if not (area.ndim == 1 and area.shape == depth.shape and 0 < len(area) <= MAX_PATCHES):
            raise InputError(
                f"`selection: patches` needs one area and one depth for each of 1 to {MAX_PATCHES} "
                f"patches, but has {area.size} and {depth.size}."
            )
        if (bad := ~((area > 0) & (area < math.inf) & (depth >= 1e-3) & (depth <= 1e3))).any():
            raise InputError(
                f"`selection: patches`: patch {bad.argmax() + 1} needs a positive area and a depth "
                "from 0.001 to 1000. The depth multiplies the signal, so a typical patch has 1."
            )
        return Sky(area / area.sum(), np.log(depth)[None])

    def check_bins(self, edges: Edges, z_min: float, z_max: float) -> None:
        if edges[0] <= (least := self._expected(self.min_signal)):
            raise InputError(
                f"`richness_edges` must start above {least:.3g}, the signal-to-noise of the "
                "weakest halo that the selection detects. Raise the cut, or lower `min_signal`."
            )
        if self.pivot_z > max(z_max, 0.5):
            raise InputError(
                f"`selection: pivot_z` must not lie beyond the survey's z = {z_max:g}."
            )
        self.sky  # noqa: B018  (reads and checks the patches)

    def _expected(self, signal: Array | float) -> Array:
        return np.sqrt(np.square(signal) + self.fitted)

    def _noise(self, richness: Array, count: int) -> tuple[Array, Array]:
        """Quadrature nodes and weights, (richness, count), for the noise on a detected halo."""
        x, weights = gauss_nodes(0, 1, count)
        most = np.minimum(richness[:, None] - self._expected(self.min_signal), _REACH)
        noise = (most + _REACH) * x - _REACH
        return noise, weights * (most + _REACH) * np.exp(-(noise**2) / 2) / math.sqrt(2 * math.pi)

    def _ln_signal_of(self, expected: Array) -> Array:
        return np.log(expected**2 - self.fitted) / 2

    @property
    def columns(self) -> tuple[str, ...]:
        """The catalogue columns that a likelihood of single clusters needs."""
        return () if self.patches is None else (PATCH,)

    def patch_of(self, columns: Mapping[Any, Array], size: int) -> Array:
        """The patch of each of `size` clusters, counted from 0."""
        if len(self.sky.ln_depth) > 1:
            raise InputError("A depth that depends on size serves binned counts only.")
        if self.patches is None:
            return np.zeros(size, int)
        patch, count = columns[PATCH], len(self.sky.fraction)
        if (bad := ~((patch >= 1) & (patch <= count) & (patch % 1 == 0))).any():
            raise InputError(
                f"The catalogue's column `{PATCH}` holds {patch[bad][0]:g}. It must give each "
                f"cluster's place in `selection: patches`, from 1 to {count}."
            )
        return patch.astype(int) - 1

    def hidden(self, richness: Array, columns: Mapping[Any, Array]) -> tuple[Array, Array]:
        """The ln signal at unit depth that may lie behind each richness, rising, and weights.

        Each is (clusters, nodes). The weights turn a density in ln signal into one in richness.
        """
        noise, weights = self._noise(richness, _NOISE_NODES)
        expected = richness[:, None] - noise[:, ::-1]
        ln_depth = self.sky.ln_depth[0, self.patch_of(columns, len(richness)), None]
        jacobian = expected / (expected**2 - self.fitted)
        return self._ln_signal_of(expected) - ln_depth, weights[:, ::-1] * jacobian

    def masses_behind(self, values: Values, ln_signal: Array, z: Array) -> tuple[Array, ...]:
        """A quadrature of P(ln signal | M, z) dlnM, along a new last axis.

        It gives ln M, the scatter in standard deviations, and weights. The arguments broadcast.
        """
        intercept, slope = self.line(values, z)
        at_mean = (ln_signal - intercept)[..., None]
        return (at_mean - self.scatter(values) * _DEVIATES) / slope, _DEVIATES, _SHARES / slope

    def halos_behind(
        self, values: Values, richness: Array, z: Array, columns: Mapping[Any, Array]
    ) -> tuple[Array, Array, Array]:
        """`masses_behind` for P(richness | M, z), as (clusters, noise, scatter)."""
        ln_signal, by_noise = self.hidden(richness, columns)
        ln_mass, deviate, by_scatter = self.masses_behind(values, ln_signal, z[:, None])
        return ln_mass, deviate, by_noise[..., None] * by_scatter

    @lru_cache(maxsize=16)  # noqa: B019
    def _thresholds(self, edges: Edges, step: float) -> tuple[float, Array]:
        """The distribution, over noise and sky, of the ln signal that just reaches each edge.

        It is spread over a lattice, (edges, sizes, ln signal), whose start is returned first.
        """
        finite = np.array([edge for edge in edges if edge < math.inf])
        noise, weights = self._noise(finite, max(math.ceil(4 / step), 40))
        # However high the noise, a halo needs `min_signal`.
        least = np.maximum(finite - _REACH, self._expected(self.min_signal))
        needed = self._ln_signal_of(np.column_stack([finite[:, None] - noise, least]))
        weights = np.column_stack([weights, 1 - weights.sum(1)])
        start, by_noise = _on_lattice(needed, weights, step)
        shift, by_sky = _on_lattice(-self.sky.ln_depth, self.sky.fraction, step)
        return start + shift, np.array([[np.convolve(a, b) for b in by_sky] for a in by_noise])

    @lru_cache(maxsize=8)  # noqa: B019
    def _table(self, edges: Edges, scatter: float) -> _Table:
        if not 0 < scatter <= MAX_SCATTER:
            raise UnphysicalError(
                f"The signal's scatter must be positive, and {MAX_SCATTER} at most."
            )
        step = next((step for step in _STEPS if step < scatter / 2), _STEPS[-1])
        start, thresholds = self._thresholds(edges, step)
        size, pad = thresholds.shape[-1], 2 + math.ceil(_REACH * scatter / step)
        passed = ndtr(np.arange(1 - size - pad, size + pad) * (step / scatter))
        matrix = sliding_window_view(passed, size + 2 * pad)[::-1].copy()
        above = (thresholds.reshape(-1, size) @ matrix).reshape(*thresholds.shape[:2], -1)
        # Single patches leave ripples, which are narrower than the rise as a whole.
        rise = step / (math.sqrt(2 * math.pi) * np.diff(above[-1]).max())
        return _Table(
            start - pad * step, step, above, math.sqrt(rise * min(max(scatter, step), rise))
        )

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        if not (slope := self.line(values, z[:1])[1]) > 0:
            raise UnphysicalError("The signal must rise with mass.")
        table = self._table(edges, self.scatter(values))
        signal = self.ln_signal(values, z[:, None], _COARSE_LN_MASS)[0]
        end = table.start + table.step * table.above.shape[-1]
        low = np.interp(table.start, signal.max(0), _COARSE_LN_MASS, left=-math.inf)
        high = np.interp(end, signal.min(0), _COARSE_LN_MASS) if edges[-1] < math.inf else math.inf
        return MassRange(float(low), float(high), table.width / slope)

    def probability(self, values: Values, edges: Edges, z: Array, ln_mass: Array) -> Array:
        table = self._table(edges, self.scatter(values))
        signal, row = self.ln_signal(values, z[:, None], ln_mass)
        count, sizes, size = table.above.shape
        position = np.clip((signal.ravel() - table.start) / table.step, 0, size - 1)
        index, weights = cubic_stencil(position, size)
        if row is not None:
            lower = np.minimum(row.astype(int), sizes - 2).reshape(-1, 1)
            upper = weights * (row.reshape(-1, 1) - lower)
            index = index + size * lower
            index, weights = np.hstack([index, index + size]), np.hstack([weights - upper, upper])
        inside = table.above.reshape(count, -1).copy()
        inside[:-1] -= inside[1:]
        starts = np.arange(0, index.size + 1, index.shape[1])
        matrix = csr_array((weights.ravel(), index.ravel(), starts), (len(index), sizes * size))
        chance = (matrix @ inside[: len(edges) - 1].T).T
        return np.maximum(chance * (position > 0), 0).reshape(-1, *signal.shape)

    def _draw_halos(
        self, values: Values, z: Array, ln_mass: Array, patch: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The scatter in standard deviations, and the richness before noise; NaN if too weak."""
        mean, row = self.ln_signal(values, z, ln_mass)
        # Rounding at random interpolates between the rows.
        size = 0 if row is None else np.ceil(row - rng.random(row.shape)).astype(int)
        deviate = rng.standard_normal(patch.shape)
        signal = np.exp(mean + self.sky.ln_depth[size, patch] + self.scatter(values) * deviate)
        return deviate, np.where(signal > self.min_signal, self._expected(signal), np.nan)

    def _draw_patches(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.choice(len(self.sky.fraction), shape, p=self.sky.fraction)

    def draw(self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator) -> Array:
        patch = self._draw_patches(z.shape, rng)
        richness = rng.normal(self._draw_halos(values, z, ln_mass, patch, rng)[1])
        return np.where(richness > 0, richness, np.nan)

    def draw_behind(
        self,
        values: Values,
        richness: Array,
        z: Array,
        ln_mass: Array,
        columns: Mapping[Any, Array],
        rng: np.random.Generator,
    ) -> tuple[Array, dict[str, Array]]:
        """For halos to which `draw` gave this richness, their scatter in standard deviations and
        their `columns`. Patches that the given `columns` already hold are kept."""
        known = self.patch_of(columns, len(z)) if PATCH in columns else None
        deviates, left = rng.standard_normal(len(z)), np.arange(len(z))
        patches = 1.0 + (self._draw_patches(z.shape, rng) if known is None else known)
        for _ in range(_ROUNDS):  # only a false detection, which no halo explains, outlasts them
            if not left.size:
                break
            trial = np.resize(left, max(left.size, _TRIALS))
            patch = self._draw_patches(trial.shape, rng) if known is None else known[trial]
            deviate, expected = self._draw_halos(values, z[trial], ln_mass[trial], patch, rng)
            kept = (richness[trial] - expected) ** 2 < 2 * rng.standard_exponential(trial.size)
            deviates[trial[kept]], patches[trial[kept]] = deviate[kept], patch[kept] + 1
            left = np.setdiff1d(left, trial[kept])
        return deviates, dict.fromkeys(self.columns, patches)


def spread(position: Array, weights: Array, size: int) -> Array:
    """Move each row's weights to the lattice 0, 1, ..., size - 1, keeping three moments.

    A sum over the lattice then integrates the cubics through a function's values on it.
    """
    index, shares = cubic_stencil(position.ravel(), size)
    index += np.repeat(size * np.arange(len(position)), position.shape[1])[:, None]
    shares *= np.broadcast_to(weights, position.shape).reshape(-1, 1)
    return np.bincount(index.ravel(), shares.ravel(), len(position) * size).reshape(-1, size)


def _on_lattice(x: Array, weights: Array, step: float) -> tuple[float, Array]:
    """The start of a lattice that covers `x`, and the weights spread over it."""
    start = float(x.min()) - step
    return start, spread((x - start) / step, weights, int((x.max() - start) / step) + 4)
