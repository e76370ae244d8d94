"""The option `lensing`: the stacked profile of the clusters in each bin."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ...aliases import Array, Values
from ...errors import InputError, UnphysicalError
from ...halos.concentration import CONCENTRATIONS
from ...halos.definitions import MassDefinition
from ...halos.profiles import PROFILES, TWO_HALO_TERMS
from ...options import build, build_model, is_off, numbers, unknown
from ...parts import cosmological_of, parameters_of
from ...survey.sums import BinSums
from ..base import Probe
from ..environment import MATTER_RESPONSE, background_density, cluster_response
from ..layout import Axis, Layout
from ..reading import Measured, per_point
from ..selection_bias import build_selection_bias, typical_richness
from . import noise
from .geometry import UNITS
from .sources import AssumedCosmology, SourceSettings
from .stacking import StackedLensing
from .systematics import MISCENTRINGS

_SACC_TYPES = {
    "delta_sigma": "cluster_delta_sigma",
    "reduced_shear": "cluster_shear",
    "reduced_delta_sigma": "cluster_delta_sigma",
}
_SMALLEST_RADIUS, _LARGEST_RADIUS, _WEAK_LENSING_RADIUS = 1e-3, 200.0, 0.15
_LARGEST_SHIFT = 0.5
#: The settings that declare one parameter, or one for each redshift bin, with its label.
_NUISANCES = {"calibration": r"A_\mathrm{lens%s}", "source_shift": r"\Delta z_\mathrm{s%s}"}


@dataclass(eq=False, kw_only=True)
class Lensing(Probe):
    """docs/lensing.md explains the settings."""

    units: Any = None
    assumed_cosmology: Any = ...
    quantity: str = "delta_sigma"
    per_mpc2: bool = False
    radius_edges: Any = None
    radii: Any = None
    min_radius: Any = None
    max_radius: Any = None
    boost: Any = None
    sources: Any = None
    source_shift: Any = False
    weighting: Any = None
    mean_richness: Any = None
    profile: Any = "nfw"
    concentration: Any = "diemer_joyce19"
    two_halo: Any = "max"
    miscentring: Any = None
    selection_bias: Any = None
    calibration: Any = False
    #: One for all redshift bins, or one for each if their sources differ.
    models: list[StackedLensing] = field(init=False, repr=False)
    _z_bins: int = field(init=False, default=0)
    _boost: Array | None = field(init=False, default=None)

    scale = "radius"
    value_names = ("value", "delta_sigma", "deltasigma", "reduced_shear", "shear", "g_t")
    extra_columns = {"boost": ("boost", "boost_factor", "boostfactor")}
    errors_remedy = "a `covariance`, or `radius_edges` and `sources` with their `density_arcmin2`"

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
        choices: dict[str, Sequence[Any]] = {"units": [*UNITS], "quantity": [*_SACC_TYPES]}
        choices["weighting"] = [None, "pairs", "clusters"]
        choices |= dict.fromkeys(_NUISANCES, (False, True, "per_z_bin"))
        for key, known in choices.items():
            if getattr(self, key) not in known:
                names = [str(each).lower() for each in known if each is not None]
                raise unknown(f"`lensing: {key}`", getattr(self, key), names)

    @classmethod
    def from_option(cls, name: str, settings: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
        self = build(name, settings, cls)
        if "per_z_bin" in (self.calibration, self.source_shift):
            if options["z_edges"] is None:
                raise InputError("`per_z_bin` declares a parameter for each bin: give `z_edges`.")
            self._z_bins = numbers("z_edges", options["z_edges"]).size - 1
        if not is_off(options["selection_bias"]):
            if not is_off(self.selection_bias):
                raise InputError(
                    "`selection_bias` is given twice. Keep the likelihood's, which clustering "
                    "shares, or the one under `lensing`."
                )
            self.selection_bias = options["selection_bias"]
        return {name: self}

    @cached_property
    def _parts(self) -> dict[str, Any]:
        optional: dict[str, Any] = {
            "two_halo": TWO_HALO_TERMS,
            "miscentring": MISCENTRINGS,
        }
        chosen = {key: models for key, models in optional.items() if not is_off(getattr(self, key))}
        chosen = {"profile": PROFILES, "concentration": CONCENTRATIONS, **chosen}
        parts = {
            key: build_model(f"lensing: {key}", getattr(self, key), x) for key, x in chosen.items()
        }
        return parts | {"selection_bias": build_selection_bias(self.selection_bias)}

    @cached_property
    def _nuisances(self) -> dict[str, dict[str, str]]:
        """The names and labels of the parameters of each of those settings."""
        found: dict[str, dict[str, str]] = {}
        for key, label in _NUISANCES.items():
            numbered = {f"lensing_{key}_{i}": label % f",{i}" for i in range(1, self._z_bins + 1)}
            shared = {f"lensing_{key}": label % ""} if getattr(self, key) else {}
            found[key] = numbered if getattr(self, key) == "per_z_bin" else shared
        return found

    @property
    def parameters(self) -> Mapping[str, str]:
        own = {name: label for each in self._nuisances.values() for name, label in each.items()}
        return parameters_of(self._parts.values()) | own

    @property
    def cosmological(self) -> tuple[str, ...]:
        return cosmological_of(self._parts.values())

    @cached_property
    def _samples(self) -> list[SourceSettings]:
        listed = self.sources if isinstance(self.sources, list | tuple) else [self.sources]
        return [build("lensing: sources", x, SourceSettings) for x in listed if not is_off(x)]

    @property
    def has_noise(self) -> bool:
        """Whether its errors can be modelled."""
        has_area = np.less(*self.layout.axes[-1].bounds()).all()
        return bool(has_area and self._samples and all(each.noise for each in self._samples))

    @property
    def needs(self) -> Mapping[str, Any]:
        far = max(each.sources.edges[-1] if each.sources else 0.0 for each in self.models)
        two_halo = self.models[0].two_halo
        return {
            "distances_to": far
            and max(far, self.clusters.z_max) + _LARGEST_SHIFT * bool(self.source_shift),
            "nonlinear": bool(two_halo and two_halo.nonlinear)
            or (self.has_noise and not self.has_errors),
        }

    @property
    def label(self) -> str:
        density = UNITS[self.units][1].replace("pc", "Mpc" if self.per_mpc2 else "pc")
        return "reduced shear" if self.quantity == "reduced_shear" else f"DeltaSigma [{density}]"

    @property
    def scale_label(self) -> str:
        return f"R [{UNITS[self.units][0]}]"

    @property
    def column_units(self) -> Mapping[str, str]:
        has_h, area = self.units.endswith("_h"), "Mpc2" if self.per_mpc2 else "pc2"
        density = {"value": "h " * has_h + f"Msun/{area}"} if self.quantity == "delta_sigma" else {}
        return {"radius": "Mpc" + "/h" * has_h, **density}

    def find_sacc_type(self, available: Sequence[str]) -> str:
        return self.sacc_type or _SACC_TYPES[self.quantity]

    def annuli(self) -> Axis | None:
        if self.radius_edges is not None and self.radii is not None:
            raise InputError("`lensing` takes `radius_edges` or `radii`, not both.")
        key, least = ("radius_edges", 2) if self.radii is None else ("radii", 1)
        if getattr(self, key) is None:
            return None
        r = numbers(f"lensing: {key}", getattr(self, key))
        if r.ndim != 1 or len(r) < least or not (np.isfinite(r).all() and (np.diff(r) > 0).all()):
            raise InputError(f"`lensing: {key}` must be a list of at least {least} rising numbers.")
        return Axis.annuli("radius", *((r[:-1], r[1:]) if self.radii is None else (r, r)))

    def cut(self, layout: Layout) -> Layout:
        options = "lensing: min_radius", "lensing: max_radius"
        layout = layout.between(options, self.min_radius, self.max_radius)
        inner, outer = layout.trimmed().axes[-1].bounds()
        if not _SMALLEST_RADIUS <= inner.min() <= outer.max() <= _LARGEST_RADIUS:
            raise InputError(
                f"`lensing`: the radii run from {inner.min():g} to {outer.max():g}, but must lie "
                f"between {_SMALLEST_RADIUS:g} and {_LARGEST_RADIUS:g}. Give them in Mpc, not "
                "in kpc."
            )
        return layout

    def prepare(self, measured: Measured) -> None:
        z_bins = self.layout.shape[0]
        if (bias := self._parts["selection_bias"]) is not None:
            bias.check_bins(self.layout.shape[1])
        if isinstance(self.sources, list | tuple) and len(self._samples) != z_bins:
            raise InputError(
                f"`lensing: sources` must be one mapping, or a list of {z_bins}: one for each "
                "redshift bin."
            )
        tops = np.where(self.layout.used.any((1, 2)), self.layout.axes[0].bounds()[1], 0)
        if len(self._samples) > 1:
            self.models = [self._model(*pair) for pair in zip(self._samples, tops, strict=True)]
        else:
            self.models = [self._model(self._samples[0] if self._samples else None, tops.max())]
        if (boost := measured.extras.get("boost")) is not None and self.boost is not None:
            raise InputError("`lensing: boost` is also a column of the data file. Keep one.")
        if self.boost is not None:
            boost = per_point("lensing: boost", self.boost, measured.stated, ("boost", "value"))
        if boost is not None:
            cause = "is no boost. Give 1 + B, the factor by which members dilute the signal."
            self.layout.refuse("`lensing: boost`", ~((boost >= 0.5) & (boost < 50)), boost, cause)
            self._boost = self.layout.on_grid(boost, 1)
        if measured.values is not None:
            self._check_magnitude(measured)
        if self.models[0].reduced_shear and self.models[0].inner[0] < _WEAK_LENSING_RADIUS:
            logging.getLogger(self.name).warning(
                "The reduced shear is modelled from R = %g, but lensing is not weak in the cores "
                "of massive clusters. Set `min_radius` to 0.2 or more.",
                self.models[0].inner[0],
            )

    def _model(self, sample: SourceSettings | None, z_max: float) -> StackedLensing:
        assumed, sources = None, sample.sources() if sample else None
        if not is_off(self.assumed_cosmology):
            frame = build("lensing: assumed_cosmology", self.assumed_cosmology, AssumedCosmology)
            assumed = frame.distances(self.units)
        reduced_shear = self.quantity != "delta_sigma"
        if not sources and (
            assumed or reduced_shear or self.weighting == "pairs" or self.source_shift
        ):
            raise InputError(
                "`lensing` needs `sources`, such as {mean_z: 0.8}: their redshifts enter the "
                "reduced shear, the weights of pairs, and the correction for `assumed_cosmology`."
            )
        if sources is not None and sources.edges[-1] - sources.gap <= z_max:
            raise InputError(
                f"`lensing: sources` end at z = {sources.edges[-1]:.3g}, so with a `gap` of "
                f"{sources.gap:g} none lie behind the clusters at z = {z_max:g}."
            )
        return StackedLensing(
            *self.layout.axes[-1].bounds(),
            self.units,
            richness=self._mean_richness(),
            reduced_shear=reduced_shear,
            dimensionless=self.quantity == "reduced_shear",
            sources=sources,
            assumed=assumed,
            weight_by_pairs=sources is not None and self.weighting != "clusters",
            per_mpc2=self.per_mpc2,
            accuracy=self.clusters.accuracy,
            **self._parts,
        )

    def _mean_richness(self) -> Array:
        low, high = self.layout.axes[1].bounds()
        if self.mean_richness is None:
            return typical_richness(self.clusters.survey.richness_edges)
        mean = numbers("lensing: mean_richness", self.mean_richness)
        if mean.shape != low.shape or not ((low <= mean) & (mean < high)).all():
            raise InputError(
                f"`lensing: mean_richness` must hold {len(low)} numbers, one inside each of the "
                "richness bins."
            )
        return mean

    def _check_magnitude(self, measured: Measured) -> None:
        """Catch data in other units, which differ by far more than clusters do."""
        assert measured.values is not None
        typical = float(np.median(np.abs(measured.values)))
        low, high = (1e10, 1e17) if self.per_mpc2 else (1e-2, 1e5)
        remedy = "`per_mpc2` says whether DeltaSigma is per Mpc^2 or per pc^2."
        if self.quantity == "reduced_shear":
            low, high, remedy = 0, 1, "Is the `quantity` delta_sigma, or are these logarithms?"
        if not low <= typical <= high:
            raise InputError(
                f"`lensing: data` are typically {typical:.3g}, which cannot be a cluster's "
                f"{self.label}. {remedy}"
            )

    def saved_columns(self) -> Mapping[str, Array]:
        return {} if self._boost is None or self.boost is not None else {"boost": self._boost}

    def check_definition(self, modelled: MassDefinition) -> None:
        if modelled.kind == "fof":
            raise InputError(
                "`lensing` needs the halos' radii, which friends-of-friends masses do not give. "
                "Give HaloMassFunction a spherical `mass_definition`, such as 200m."
            )

    def _distortion(self, values: Values) -> Array | float:
        """The factor on the signal from the calibration and from dilution by member galaxies."""
        factors = [values[name] for name in self._nuisances["calibration"]] or [1.0]
        calibration = factors[0] if len(factors) == 1 else np.array(factors)[:, None, None]
        return calibration if self._boost is None else calibration / self._boost

    def _z_ratios(self, values: Values) -> list[float]:
        """Measured over true redshift, for all bins or for each: radii follow the measured one."""
        if self.clusters.photoz is None or self.models[0].assumed is None:
            return [1.0]
        slope, intercept = self.clusters.photoz.line(values)
        if intercept == 0:
            return [slope]
        middles = np.mean(self.layout.axes[0].bounds(), axis=0)
        return (slope / np.maximum(1 - intercept / middles, 0.1)).tolist()

    def mean(self, sums: BinSums, values: Values) -> Array:
        return self._profiles(self.models, sums, values)

    def _profiles(
        self,
        models: Sequence[StackedLensing],
        sums: BinSums,
        values: Values,
        weight: Array | None = None,
    ) -> Array:
        """The mean profiles; with a `weight` for each halo, (z, mass), weighted by that too."""
        shifts = [values[name] for name in self._nuisances["source_shift"]] or [0.0]
        if max(map(abs, shifts)) > _LARGEST_SHIFT:
            raise UnphysicalError(f"The sources can shift by {_LARGEST_SHIFT} at most.")
        distances = sums.halos.cosmology.distances if self._samples else None
        signals: list[Array] = []
        ratios = self._z_ratios(values)
        for i in range(max(len(models), len(shifts), len(ratios))):
            model = models[i % len(models)]
            lenses = model.lenses(sums, distances, shifts[i % len(shifts)], ratios[i % len(ratios)])
            if weight is not None:
                lenses = lenses._replace(number=lenses.number * weight)
            # DeltaSigma's stacks suit any sources.
            if not signals or model.reduced_shear or len(ratios) > 1:
                stacks = model.stacks(values, lenses)
            signals.append(model.signal(sums, lenses, stacks))
        signal = _own_bins(signals) * self._distortion(values)
        if not np.isfinite(signal.sum()):
            raise UnphysicalError("The lensing signal is not finite.")
        return signal

    @property
    def _clustering(self) -> noise.SharedStructure | None:
        found = self.beside.get("clustering")
        return found if isinstance(found, noise.SharedStructure) else None

    def noise(self, sums: BinSums, values: Values) -> Array | None:
        if not self.has_noise:
            return None
        shared = self._clustering.lensing_covariance(sums, values) if self._clustering else None
        point, blocks = (values, sums, sums.halos.cosmology.distances), []
        for index, (model, sample) in enumerate(zip(self.models, self._samples, strict=True)):
            own = np.arange(self.layout.shape[0])[:, None] % len(self.models) == index
            used = (self.layout.used.any(-1) & own).ravel()
            assert sample.noise is not None
            settings = used, self._distortion(values), shared[1] if shared else None
            blocks.append(noise.covariance(model, sample.noise, *point, *settings))
        return shared[0] + block_diag(*_own_bins(blocks)) if shared else _own_bins(blocks)

    def response(self, sums: BinSums, values: Values) -> Array | None:
        """A denser survey has heavier clusters in each bin, and more matter around them.

        That correlates a profile with the counts by a percent or so. It is kept only in the joint
        covariance with clustering; without, each redshift bin remains a block of its own.
        """
        if not (self._clustering and self.has_noise):
            return None
        mean, bias = self.mean(sums, values), sums.mean_bias()[..., None]
        heavier = self._profiles(self.models, sums, values, sums.table.bias[:, sums.masses]) - mean
        alone = self._profiles([replace(x, two_halo=None) for x in self.models], sums, values)
        change = bias * heavier + (mean - alone) * (MATTER_RESPONSE + cluster_response(bias))
        response = change[..., None] * background_density(sums)[:, :, None]
        return response.reshape(mean.size, -1)


def _own_bins(results: Sequence[Array]) -> Array:
    """Each redshift bin from the result for its own sources, unless all share them."""
    return results[0] if len(results) == 1 else np.array([x[i] for i, x in enumerate(results)])
