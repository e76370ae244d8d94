"""Where each candidate lies inside its bin, given its own patch of sky and its own redshift error.

Added to the Poisson likelihood of the bins, this gives -N + sum of ln dN / (d richness dz), in
which the bins no longer matter (Bocquet et al. 2019, arXiv:1812.01679).
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from ..aliases import Array, Values
from ..data.catalog import RICHNESS_NAMES, Catalog
from ..data.tables import read_table
from ..errors import InputError
from ..halos.abundance import Halos
from ..numerics.interpolation import cubic_stencil, cubic_weights, gauss_nodes
from ..options import is_off, numbers
from ..selection.lognormal import LN_MASS_LIMITS
from ..selection.signal_to_noise import SignalToNoise, spread
from ..survey.grids import TINY
from ..survey.model_options import model_parts
from ..survey.sums import BinSums
from .base import CatalogProbe

_log = logging.getLogger("candidates")

_PHOTOZ_REACH = 4.0  # standard deviations
_MAX_Z_ERROR = 1.0
_BLOCK = 2000  # candidates, which bounds the memory that preparing takes
# Logarithms are found at these steps, in ln(1 + z) and ln signal, and interpolated to finer ones.
_Z_STEP, _SIGNAL_STEP, _FINER = 0.045, 0.2, 5
_LN_MASS = np.linspace(*LN_MASS_LIMITS, 81)


@dataclass(frozen=True, eq=False)
class _Lattice:
    """Even steps, and the weights that integrate over them for each candidate."""

    nodes: Array
    fine: Array
    refine: Array  #: (fine, nodes)
    weights: Array  #: (candidates, fine)

    @classmethod
    def of(cls, x: Array, weights: Array, low: float, high: float, step: float) -> "_Lattice":
        steps = max(math.ceil((high - low) / step), 3)
        position = np.arange(_FINER * steps + 1) / _FINER
        nodes, fine = (np.linspace(low, high, size) for size in (steps + 1, len(position)))
        on_fine = np.empty((len(x), len(fine)))
        for start in range(0, len(x), _BLOCK):
            rows = slice(start, start + _BLOCK)
            on_fine[rows] = spread((x[rows] - low) / (fine[1] - low), weights[rows], len(fine))
        return cls(nodes, fine, cubic_weights(position, len(nodes)), on_fine)


class _Prepared(NamedTuple):
    """What depends on the data alone. The unconfirmed candidates follow the clusters."""

    catalog: Catalog
    ln_1pz: _Lattice
    ln_signal: _Lattice
    false: Array  #: each one's rate of false candidates
    counts: Array  #: of the clusters, in the survey's bins


@lru_cache(maxsize=4)
def _abundance(halos: Halos, ln_1pz: _Lattice) -> tuple[Array, Array]:
    """ln dn/dlnM at the nodes, and the volume element at the fine steps."""
    z_max = halos.cosmology.z_max  # which rounding must not pass
    nodes, fine = (np.minimum(np.expm1(x), z_max) for x in (ln_1pz.nodes, ln_1pz.fine))
    ln_density = np.log(halos.dndlnM(nodes, np.exp(_LN_MASS)) + TINY)
    return ln_density, halos.cosmology.volume_element(fine)


@dataclass(eq=False, kw_only=True)
class Candidates(CatalogProbe):
    """The unbinned likelihood of a catalogue that is selected on `signal_to_noise`."""

    #: The catalogue's column of redshift errors; 0 or empty means exact.
    z_error_column: str | int | None = None
    #: A table of the candidates in which no cluster was found: richness, z_limit and patch.
    unconfirmed: Any = None
    #: False candidates per square degree are density exp(-slope (richness - pivot)) above any
    #: richness. The first two are one number, or one for each patch.
    false_density: Any = 0.0
    false_slope: Any = 5.0
    false_pivot: float = 5.0
    selection: SignalToNoise = field(init=False, repr=False)
    _own: Catalog | None = field(init=False, repr=False, default=None)
    _warned: bool = field(init=False, repr=False, default=False)
    _last: _Prepared | None = field(init=False, repr=False, default=None)

    @classmethod
    def from_option(cls, name: str, settings: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
        for option in ("projection", "completeness", "purity", "photoz", "sky_cells"):
            if not is_off(options.get(option)):
                raise InputError(f"`{name}` cannot be combined with `{option}`. Remove one.")
        settings = {} if settings is True else settings
        if (
            isinstance(settings, Mapping)
            and settings.get("unconfirmed") is not None
            and options.get("exclude")
        ):
            raise InputError(f"`{name}: unconfirmed` lie in no bin, so `exclude` cannot cut them.")
        made = super().from_option(name, settings, options)
        selection = model_parts(options)["clean"]
        if not isinstance(selection, SignalToNoise):
            raise InputError(f"`{name}` needs `selection: signal_to_noise`.")
        made[name].selection = selection
        return made

    @property
    def columns(self) -> Sequence[str | int]:
        own = () if self.z_error_column is None else (self.z_error_column,)
        return (*self.selection.columns, *own)

    def prepare(self, catalog: Catalog | None, statistic: str) -> None:
        if statistic not in ("poisson", "compound"):
            raise InputError(
                f"`{self.name}` unbins the counts itself. Use `statistic: poisson` or `compound`."
            )
        self._own = catalog
        if catalog is not None:
            self._prepared(catalog)

    def _read_unconfirmed(self) -> Catalog:
        """Those inside the survey's range, with their redshift limits as `z`."""
        table = read_table(self.unconfirmed, f"{self.name}: unconfirmed")
        richness, limit = table.numbers(RICHNESS_NAMES), table.numbers(("z_limit", "redshift_lim"))
        table.refuse(limit < 0, ("z_limit", "redshift_lim"), "is not a redshift.")
        columns: dict[Any, Array] = {name: table.numbers(name) for name in self.selection.columns}
        survey = self.clusters.survey
        candidates = Catalog(np.maximum(limit, survey.z_edges[0]), richness, columns=columns)
        return candidates.inside(survey.z_edges, survey.richness_edges)

    def _false_rates(self, candidates: Catalog) -> Array:
        """False candidates per unit richness in the patch of each."""
        fraction = self.selection.sky.fraction
        patch = self.selection.patch_of(candidates.columns, len(candidates.z))
        per_patch = []
        for key in ("false_density", "false_slope"):
            value = numbers(f"{self.name}: {key}", getattr(self, key))
            if value.shape not in ((), fraction.shape) or not ((value >= 0) & (value < 1e4)).all():
                raise InputError(
                    f"`{self.name}: {key}` must be a number from 0 to 10000, or one for each of "
                    f"the {len(fraction)} patches."
                )
            per_patch.append(np.broadcast_to(value, fraction.shape)[patch])
        density, slope = per_patch
        number = density * self.clusters.survey.area_deg2 * fraction[patch]
        return number * slope * np.exp(-slope * (candidates.richness - self.false_pivot))

    def _redshifts(self, catalog: Catalog) -> tuple[Array, Array]:
        """Nodes and weights, (clusters, nodes), for the true redshift inside the survey's range."""
        z, error = catalog.z[:, None], np.zeros((len(catalog.z), 1))
        if self.z_error_column is not None:
            error = np.nan_to_num(catalog.columns[self.z_error_column])[:, None]
        if (bad := ~((error >= 0) & (error <= _MAX_Z_ERROR))[:, 0]).any():
            raise InputError(
                f"Data row {catalog.rows[bad][0]} of the catalogue has the redshift error "
                f"{error[bad][0, 0]:g}. Write one up to {_MAX_Z_ERROR:g}, or 0 if it is exact."
            )
        edges, (x, weights) = self.clusters.survey.z_edges, gauss_nodes(0, 1, 24)
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact redshift is never cut
            low = np.where(error > 0, np.maximum((edges[0] - z) / error, -_PHOTOZ_REACH), -6)
            high = np.where(error > 0, np.minimum((edges[-1] - z) / error, _PHOTOZ_REACH), 6)
        deviate = low + (high - low) * x
        normal = np.exp(-(deviate**2) / 2) / math.sqrt(2 * math.pi)
        return z + error * deviate, weights * (high - low) * normal

    def _prepared(self, catalog: Catalog) -> _Prepared:
        if self._last is None or self._last.catalog is not catalog:
            self._last = self._prepare(catalog)
        return self._last

    def _prepare(self, catalog: Catalog) -> _Prepared:
        survey, selection = self.clusters.survey, self.selection
        groups = [(catalog, *self._redshifts(catalog), np.zeros(len(catalog.z)))]
        # They are part of the real data, and not of a mock that stands in for it.
        if self.unconfirmed is not None and catalog is self._own:
            others = self._read_unconfirmed()
            (x, weights), span = gauss_nodes(0, 1, 24), survey.z_edges[-1] - others.z[:, None]
            z = others.z[:, None] + span * x
            groups.append((others, z, span * weights, self._false_rates(others)))
        parts = []
        for group, z, weights, false in groups:
            fraction = selection.sky.fraction[selection.patch_of(group.columns, len(z)), None]
            hidden = selection.hidden(group.richness, group.columns)
            parts.append((np.log1p(z), weights * fraction * survey.solid_angle(z), *hidden, false))
        ln_1pz, by_z, ln_signal, by_signal, false = map(np.concatenate, zip(*parts, strict=True))
        low, high = ln_signal.min(initial=1), ln_signal.max(initial=2)
        near, far = math.log1p(survey.z_edges[0]), math.log1p(survey.z_edges[-1])
        return _Prepared(
            catalog,
            _Lattice.of(ln_1pz, by_z, near, far, _Z_STEP),
            _Lattice.of(ln_signal, by_signal, low, high, _SIGNAL_STEP),
            false,
            catalog.bin(survey.z_edges, survey.richness_edges).counts,
        )

    def rates(self, catalog: Catalog, halos: Halos, values: Values) -> Array:
        """dN / (d richness dz) of each cluster in its patch, then dN / d richness of each
        unconfirmed candidate."""
        _, ln_1pz, ln_signal, false, _ = self._prepared(catalog)
        ln_density, volume = _abundance(halos, ln_1pz)
        z = np.minimum(np.expm1(ln_1pz.nodes), halos.cosmology.z_max)[:, None]
        ln_mass, _, weights = self.selection.masses_behind(values, ln_signal.nodes, z)
        position = (ln_mass - _LN_MASS[0]) / (_LN_MASS[1] - _LN_MASS[0])
        size = len(_LN_MASS)
        index, shares = cubic_stencil(np.clip(position, 0, size - 1).ravel(), size)
        at_masses = np.take_along_axis(ln_density, index.reshape(len(z), -1), 1).reshape(-1, 4)
        density = np.exp(np.vecdot(at_masses, shares)).reshape(position.shape) @ weights
        fine = np.exp(ln_1pz.refine @ np.log(density) @ ln_signal.refine.T) * volume[:, None]
        return false + np.maximum(np.vecdot(ln_1pz.weights @ fine, ln_signal.weights), TINY)

    def logp(self, catalog: Catalog, sums: BinSums, values: Values) -> float:
        counts = self._prepared(catalog).counts
        in_bins = np.vdot(counts, np.log(sums.counts)) - gammaln(counts + 1).sum()
        return float(np.log(self.rates(catalog, sums.halos, values)).sum() - in_bins)

    def draw(
        self, rows: Mapping[str, Array], sums: BinSums, values: Values, rng: np.random.Generator
    ) -> Mapping[str, Array]:
        """Every candidate of a mock is confirmed, and has an exact redshift."""
        if isinstance(self.unconfirmed, str) and not self._warned:
            self._warned = True
            _log.warning("A mock has no unconfirmed candidates. To fit it, remove `unconfirmed`.")
        halo = rows["richness"], rows["true_z"], np.log(rows["true_mass"])
        columns = self.selection.draw_behind(values, *halo, rows, rng)[1]
        if self.z_error_column is not None:
            columns[str(self.z_error_column)] = np.zeros(len(rows["z"]))
        return columns
