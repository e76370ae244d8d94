"""The redMaPPer richness of the DES Y1 analysis (Abbott et al. 2020, arXiv:2002.11124)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..aliases import Array, Values
from ..data.des_y1 import DES_Y1, PROJECTION_TABLE
from ..errors import InputError, UnphysicalError
from ..options import number
from .base import Edges, MassRange, Selection
from .redmapper_response import MAX_TRUE_RICHNESS, Response
from .redmapper_table import ProjectionTable, read_projection_table

#: Stands for the table of the DES Y1 release, which the likelihood finds among Cobaya's packages.
DES_Y1_TABLE = "des_y1"
# Far beyond any fit; it bounds the number of tables that a wandering chain can ask for.
_MAX_SCATTER = 3.0
# The width in ln M that resolves the step at Mmin, when halos that light reach the bins.
_STEP_WIDTH = 0.01
# The tails of the selection are steeper than its middle.
_MAX_WIDTH = 0.35


class _Occupation(NamedTuple):
    """Masses in Msun."""

    m_min: float
    m_span: float
    alpha: float
    epsilon: float
    scatter: float


@dataclass(frozen=True)
class RedMaPPer(Selection):
    """Above Mmin the true richness is 1 + Poisson(m) + Normal(0, hod_scatter * m), with

        m = [(M - Mmin) / (M1 - Mmin)]^alpha [(1 + z) / (1 + pivot_z)]^epsilon.

    `projection_table` is the file that turns it into the observed richness.
    """

    includes_projection = True

    projection_table: str = DES_Y1_TABLE
    pivot_z: float = 0.45

    def __post_init__(self) -> None:
        number("selection: pivot_z", self.pivot_z, above=-1)

    @cached_property
    def table(self) -> ProjectionTable:
        return read_projection_table(self.projection_table)

    def with_packages(self, packages_path: str | None) -> Selection:
        if self.projection_table != DES_Y1_TABLE:
            return self
        try:
            table = DES_Y1.installed_folder(packages_path) / PROJECTION_TABLE
        except InputError as error:
            raise InputError(f"{error} Or give `selection` your own `projection_table`.") from None
        return replace(self, projection_table=str(table))

    def check_bins(self, edges: Edges, z_min: float, z_max: float) -> None:
        first, last = self.table.z[[0, -1]]
        if z_min < first - 1e-6 or z_max > last + 1e-6:
            raise InputError(
                f"The table of `selection: redmapper` covers z = {first:g} to {last:g}, but "
                f"`z_edges` run from {z_min:g} to {z_max:g}. Cut the bins, or extend the table."
            )
        richest = self.table.at(self.table.z, np.array(MAX_TRUE_RICHNESS)).mu.min()
        if edges[-2] > richest:
            raise InputError(
                f"`richness_edges` has a bin from {edges[-2]:g} up, but `selection: redmapper` "
                f"ends at an observed richness of about {richest:.0f}. Merge the last bins."
            )

    @property
    def parameters(self) -> Mapping[str, str]:
        return PARAMETERS

    @property
    def redshift_knots(self) -> tuple[float, ...]:
        return tuple(self.table.z.tolist())

    def probability(self, values: Values, edges: Edges, z: Array, ln_mass: Array) -> Array:
        hod = _occupation(values)
        ln_m = self._ln_satellites(hod, z[:, None], ln_mass)
        chance = _response(self.table, edges, z.tobytes()).probability(ln_m, hod.scatter)
        # The lattice's cell that holds Mmin counts in part, so that counts are smooth in Mmin.
        step = ln_mass[1] - ln_mass[0] if len(ln_mass) > 1 else 1e-9
        if ln_mass[0] < math.log(hod.m_min) + step:
            chance *= np.clip((ln_mass - math.log(hod.m_min)) / step + 0.5, 0, 1)
        return chance

    def draw(self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator) -> Array:
        hod = _occupation(values)
        m = np.exp(np.minimum(self._ln_satellites(hod, z, ln_mass), 30))
        true = np.clip(1 + rng.poisson(m) + rng.normal(0, hod.scatter * m), 1, MAX_TRUE_RICHNESS)
        return np.where(ln_mass > math.log(hod.m_min), self.table.at(z, true).draw(rng), np.nan)

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        hod = _occupation(values)
        ln_m, width = _response(self.table, edges, z.tobytes()).extent(hod.scatter, hod.alpha)
        if ln_m == -math.inf:
            return MassRange(math.log(hod.m_min) - _STEP_WIDTH, math.inf, _STEP_WIDTH)
        richest = float(self._ln_evolution(hod, z).max())

        def mass(ln_m: float) -> float:
            return hod.m_min + hod.m_span * math.exp(min((ln_m - richest) / hod.alpha, 100))

        # Near Mmin, m rises faster than M^alpha.
        steepening = 1 - hod.m_min / mass(math.log(max(edges[0], 1)))
        width = min(max(width * steepening / hod.alpha, _STEP_WIDTH), _MAX_WIDTH)
        return MassRange(math.log(mass(ln_m)), math.inf, width)

    def _ln_evolution(self, hod: _Occupation, z: Array) -> Array:
        return hod.epsilon * np.log((1 + z) / (1 + self.pivot_z))

    def _ln_satellites(self, hod: _Occupation, z: Array, ln_mass: Array) -> Array:
        excess = np.maximum((np.exp(ln_mass) - hod.m_min) / hod.m_span, 1e-300)
        return hod.alpha * np.log(excess) + self._ln_evolution(hod, z)


PARAMETERS = {
    "hod_log10Mmin_h": r"\log_{10} M_\mathrm{min}\,[h^{-1}M_\odot]",
    "hod_log10M1_h": r"\log_{10} M_1\,[h^{-1}M_\odot]",
    "hod_alpha": r"\alpha",
    "hod_epsilon": r"\epsilon",
    "hod_scatter": r"\sigma_\mathrm{intr}",
}


def _occupation(values: Values) -> _Occupation:
    low, high = values["hod_log10Mmin_h"], values["hod_log10M1_h"]
    alpha, scatter = values["hod_alpha"], values["hod_scatter"]
    if not 0 < low < high - 1e-9 < 30:
        raise UnphysicalError("hod_log10Mmin_h must be below hod_log10M1_h, and both in 0 to 30.")
    if not (alpha > 0 and 0 <= scatter <= _MAX_SCATTER):
        raise UnphysicalError(
            f"hod_alpha must be positive, and hod_scatter between 0 and {_MAX_SCATTER:g}."
        )
    m_min = 10**low / values["h"]
    return _Occupation(m_min, 10**high / values["h"] - m_min, alpha, values["hod_epsilon"], scatter)


@lru_cache(maxsize=8)
def _response(table: ProjectionTable, edges: Edges, z: bytes) -> Response:
    return Response(table, edges, np.frombuffer(z))
