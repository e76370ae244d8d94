"""The settings under `lensing` in a ClusterCounts input, and the model that they describe."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammainc

from ...aliases import Array
from ...cosmology.distances import Distances
from ...data.tables import read_table
from ...errors import InputError
from ...halos.concentration import CONCENTRATIONS
from ...halos.profiles import TWO_HALO_TERMS
from ...options import build, build_model, is_off, number, numbers, unknown
from .geometry import MAX_SOURCE_Z, UNITS, Sources
from .noise import Noise
from .stacking import StackedLensing
from .systematics import MISCENTRINGS, SELECTION_BIASES

_SOURCE_SLICES = 80


def _choose(option: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise unknown(f"`lensing: {option}`", value, choices)


@dataclass(frozen=True)
class AssumedCosmology:
    """The flat LCDM model in which angles and shears were turned into lengths and densities."""

    Omega_m: float
    h: float | None = None

    def distances(self, units: str) -> Distances:
        if self.h is None and not units.endswith("_h"):
            raise InputError(f"`lensing: assumed_cosmology` needs `h`, since `units` is {units}.")
        return Distances.flat(
            number("lensing: assumed_cosmology: Omega_m", self.Omega_m, above=0, at_most=1),
            number(
                "lensing: assumed_cosmology: h",
                1 if self.h is None else self.h,
                above=0.1,
                at_most=2,
            ),
        )


@dataclass(frozen=True)
class SourceSettings:
    """One plane `z`; a histogram `n` at centres `z`, inline or in a `file`; or a `mean_z`."""

    z: Any = None
    n: Any = None
    file: Any = None
    mean_z: float | None = None
    gap: float = 0.1
    density_arcmin2: float | None = None
    shape_noise: float = 0.27

    @property
    def noise(self) -> Noise | None:
        if self.density_arcmin2 is None:
            return None
        return Noise(
            number("lensing: sources: density_arcmin2", self.density_arcmin2, above=0),
            number("lensing: sources: shape_noise", self.shape_noise, above=0, at_most=1),
        )

    def sources(self) -> Sources:
        given = [key for key in ("z", "n", "file", "mean_z") if getattr(self, key) is not None]
        if given not in (["z"], ["z", "n"], ["file"], ["mean_z"]):
            raise InputError(
                "`lensing: sources` needs exactly one of: a single redshift `z`; lists `z` and "
                f"`n`; a `file` with those columns; `mean_z`. It has: {', '.join(given) or 'none'}."
            )
        gap = number("lensing: sources: gap", self.gap, above=-1e-9)
        if given == ["z"]:
            z = number("lensing: sources: z", self.z, above=0.01, at_most=MAX_SOURCE_Z)
            return Sources(np.array([z - 1e-4, z + 1e-4]), np.ones(1), gap)
        edges, cumulative = self._smail() if given == ["mean_z"] else self._histogram()
        slices = np.linspace(edges[0], edges[-1], _SOURCE_SLICES + 1)
        return Sources(slices, np.diff(np.interp(slices, edges, cumulative)) / cumulative[-1], gap)

    def _smail(self) -> tuple[Array, Array]:
        """n(z) = z^2 exp(-(z / z0)^1.5), up to where 2e-4 of it remains."""
        mean = number("lensing: sources: mean_z", self.mean_z, above=0.05, at_most=3)
        x = np.linspace(0, 5, _SOURCE_SLICES + 1)
        return x * mean / math.gamma(8 / 3), gammainc(2, x**1.5)

    def _histogram(self) -> tuple[Array, Array]:
        place = "`lensing: sources`"
        if self.file is None:
            z, n = numbers("lensing: sources: z", self.z), numbers("lensing: sources: n", self.n)
        else:
            table = read_table(self.file, "lensing: sources: file")
            z, n = map(table.numbers, table.locate(("z", "redshift", "z_mid"), ("n", "nz", "dndz")))
            place = str(table.path)
        if z.ndim != 1 or z.shape != n.shape or len(z) < 2:
            raise InputError(f"{place}: z and n must be equally long, with two entries or more.")
        if not (z[0] >= 0 and z[-1] <= MAX_SOURCE_Z and (np.diff(z) > 0).all()):
            raise InputError(f"{place}: z must rise, between 0 and {MAX_SOURCE_Z:g}.")
        if not (np.isfinite(n).all() and n.min() >= 0 and n.max() > 0):
            raise InputError(f"{place}: n must be finite, never negative, and not all zero.")
        middles = (z[1:] + z[:-1]) / 2
        edges = np.r_[max(2 * z[0] - middles[0], 0), middles, 2 * z[-1] - middles[-1]]
        filled = np.flatnonzero(n)
        keep = slice(filled[0], filled[-1] + 2)
        return edges[keep], np.r_[0, np.cumsum(n * np.diff(edges))][keep]


@dataclass(frozen=True)
class LensingSettings:
    """The keys of `lensing`; docs/lensing.md explains each."""

    units: Any = None
    assumed_cosmology: Any = ...
    quantity: str = "delta_sigma"
    per_mpc2: bool = False
    radius_edges: Any = None
    radii: Any = None
    min_radius: float | None = None
    max_radius: float | None = None
    data: Any = None
    covariance: Any = None
    boost: Any = None
    sources: Any = None
    weighting: Any = None
    mean_richness: Any = None
    concentration: Any = "diemer_joyce19"
    two_halo: Any = "max"
    miscentring: Any = None
    selection_bias: Any = None
    calibration: bool = False

    def __post_init__(self) -> None:
        if self.units is None:
            raise InputError(
                "`lensing` needs `units`: physical or comoving (Mpc and Msun/pc^2), or physical_h "
                "or comoving_h (Mpc/h and h Msun/pc^2). They are never guessed."
            )
        if self.assumed_cosmology is ...:
            raise InputError(
                "`lensing` needs `assumed_cosmology`: the one in which the profiles were measured, "
                "as {Omega_m: 0.3, h: 0.7}; or none, if their distances are the true ones, as in "
                "a simulation."
            )
        _choose("units", self.units, list(UNITS))
        _choose("quantity", self.quantity, ["delta_sigma", "reduced_shear"])
        if self.weighting is not None:
            _choose("weighting", self.weighting, ["pairs", "clusters"])

    @classmethod
    def of(cls, option: Any) -> "LensingSettings | None":
        return None if is_off(option) else build("lensing", option, cls)

    @cached_property
    def _parts(self) -> dict[str, Any]:
        optional: dict[str, Any] = {
            "two_halo": TWO_HALO_TERMS,
            "miscentring": MISCENTRINGS,
            "selection_bias": SELECTION_BIASES,
        }
        chosen = {key: models for key, models in optional.items() if not is_off(getattr(self, key))}
        return {
            key: build_model(f"lensing: {key}", getattr(self, key), models)
            for key, models in {"concentration": CONCENTRATIONS, **chosen}.items()
        }

    @property
    def parameters(self) -> Mapping[str, str]:
        """LaTeX label of each parameter, by name. No file is opened for this."""
        labels: dict[str, str] = {}
        for part in self._parts.values():
            labels |= getattr(part, "parameters", {})
        return labels | ({"lensing_calibration": r"A_\mathrm{lens}"} if self.calibration else {})

    @cached_property
    def source_settings(self) -> SourceSettings | None:
        if is_off(self.sources):
            return None
        return build("lensing: sources", self.sources, SourceSettings)

    def model(
        self,
        inner: Array,
        outer: Array,
        boost: Array | None,
        z_edges: Sequence[float],
        richness_edges: Sequence[float],
        accuracy: float = 1.0,
    ) -> StackedLensing:
        assumed = None
        if not is_off(self.assumed_cosmology):
            assumed = build(
                "lensing: assumed_cosmology", self.assumed_cosmology, AssumedCosmology
            ).distances(self.units)
        sources = self.source_settings.sources() if self.source_settings else None
        reduced_shear = self.quantity == "reduced_shear"
        if sources is None and (assumed or reduced_shear or self.weighting == "pairs"):
            raise InputError(
                "`lensing` needs `sources`, such as {mean_z: 0.8}: their redshifts enter the "
                "reduced shear, the weights of pairs, and the correction for `assumed_cosmology`."
            )
        if sources is not None and sources.edges[-1] - sources.gap <= z_edges[-1]:
            raise InputError(
                f"`lensing: sources` end at z = {sources.edges[-1]:.3g}, so with a `gap` of "
                f"{sources.gap:g} none lie behind the clusters at z = {z_edges[-1]:g}."
            )
        return StackedLensing(
            inner,
            outer,
            self.units,
            richness=self._mean_richness(np.array(richness_edges, dtype=float)),
            reduced_shear=reduced_shear,
            calibration=self.calibration,
            boost=boost,
            sources=sources,
            assumed=assumed,
            weight_by_pairs=sources is not None and self.weighting != "clusters",
            per_mpc2=self.per_mpc2,
            accuracy=accuracy,
            **self._parts,
        )

    def _mean_richness(self, edges: Array) -> Array:
        low, high = edges[:-1], edges[1:]
        if self.mean_richness is None:
            # The mean of dN/dlambda = lambda^-4, which optical catalogues follow roughly.
            low = np.maximum(low, np.minimum(high / 2, 1))
            return 1.5 * low * (1 - (low / high) ** 2) / (1 - (low / high) ** 3)
        mean = numbers("lensing: mean_richness", self.mean_richness)
        if mean.shape != low.shape or not ((low <= mean) & (mean < high)).all():
            raise InputError(
                f"`lensing: mean_richness` must hold {len(low)} numbers, one inside each of the "
                "richness bins."
            )
        return mean
