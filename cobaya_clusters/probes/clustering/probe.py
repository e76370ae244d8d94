"""The option `clustering`: w(theta) of the clusters, and of any galaxies beside them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...aliases import Array, Values
from ...cosmology.distances import Distances
from ...errors import InputError
from ...options import build, is_off, numbers, unknown
from ...parts import cosmological_of, parameters_of
from ...survey.sums import BinSums
from ...survey.survey import Survey
from ..base import Probe
from ..environment import MATTER_RESPONSE, background_density, cluster_response
from ..harmonics import density_window
from ..layout import Axis, Layout
from ..lensing.noise import convergences
from ..lensing.probe import Lensing
from ..reading import Measured
from ..selection_bias import SelectionBias, bin_centres, build_selection_bias
from .angles import chord, pair_density
from .covariance import Fields, Pairs, fields
from .galaxies import GalaxySample
from .model import RADIANS_PER_ARCMIN, Correlations
from .tracers import Tracers

_SMALLEST_ANGLE, _LARGEST_ANGLE = 0.05, 10800.0  # arcminutes
_MOST_SAMPLES = 20
_CUTS = ("min_angle", "max_angle", "min_radius_h", "max_radius_h")
_CUT_OMEGA_M = 0.3  # of the flat cosmology that turns a cut in radius into one in angle


class Structure(NamedTuple):
    """What all the terms of the covariance at one point are made of."""

    fields: Fields
    profiles: Sequence[Pairs]  #: each redshift bin's lensing, if its errors are modelled too


@dataclass(eq=False, kw_only=True)
class _Correlation(Probe, ABC):
    """An angular correlation. Angles are in arcminutes, and radii in comoving Mpc/h."""

    angle_edges: Any = None
    min_angle: Any = None
    max_angle: Any = None
    min_radius_h: Any = None
    max_radius_h: Any = None
    #: Whether the estimator took the mean density from the survey itself.
    integral_constraint: bool | None = None
    #: The probe whose settings describe the tracers.
    main: "Clustering" = field(init=False, repr=False)
    model: Correlations = field(init=False, repr=False)

    scale = "angle"
    value_names = ("value", "w", "wtheta", "w_theta", "xi")
    extra_columns = {"integral_constraint": ("integral_constraint",)}
    errors_remedy = "a `covariance`, or a `density_arcmin2` for each sample of `galaxies`"
    default_sacc_type: ClassVar[str]

    @abstractmethod
    def _fields(self) -> tuple[Array, Array]:
        """The numbers in `Fields` of the two tracers in each bin; they broadcast to the bins."""

    def _redshifts(self) -> Array:
        """Where an angle is turned into a radius, for each entry of the first axis."""
        return bin_centres(self.clusters.survey).z.ravel()

    @property
    def label(self) -> str:
        return r"$w(\theta)$"

    def find_sacc_type(self, available: Sequence[str]) -> str:
        return self.sacc_type or self.default_sacc_type

    def annuli(self) -> Axis | None:
        if self.angle_edges is None:
            return None
        edges = numbers(f"{self.name}: angle_edges", self.angle_edges)
        if not (edges.ndim == 1 and len(edges) > 1 and edges[0] > 0 and (np.diff(edges) > 0).all()):
            raise InputError(
                f"`{self.name}: angle_edges` must list two or more rising angles above zero, in "
                f"arcminutes, not {self.angle_edges!r}."
            )
        return Axis.annuli("angle", edges[:-1], edges[1:])

    def cut(self, layout: Layout) -> Layout:
        low, high, near, far = (f"{self.name}: {key}" for key in _CUTS)
        layout = layout.between((low, high), self.min_angle, self.max_angle)
        radius = Distances.flat(_CUT_OMEGA_M, 1).radial(self._redshifts()) * RADIANS_PER_ARCMIN
        return layout.between((near, far), self.min_radius_h, self.max_radius_h, radius)

    def prepare(self, measured: Measured) -> None:
        inner, outer = self.layout.axes[-1].bounds()
        if not (inner[0] >= _SMALLEST_ANGLE and outer.max() <= _LARGEST_ANGLE):
            raise InputError(
                f"`{self.name}`: the angles run from {inner[0]:g} to {outer.max():g}, but must lie "
                f"between {_SMALLEST_ANGLE:g} and {_LARGEST_ANGLE:g} arcminutes. Convert them, or "
                "set `min_angle`."
            )
        if (outer <= inner).any():
            raise InputError(f"`{self.name}` needs annuli: each must end above its start.")
        if self.clusters.survey.sky_cells is not None:
            raise InputError(
                "`clustering` is measured across one footprint, but `sky_cells` are independent. "
                "Remove one of the two."
            )
        if measured.values is not None:
            measured.refuse(measured.values < -1.5, "is far below -1, which w(theta) cannot be.")
        nonlinear = self.main.spectrum == "nonlinear"
        constrained = self._is_constrained(measured)
        self.model = Correlations(self.main.tracers, inner, outer, nonlinear, constrained)

    def _is_constrained(self, measured: Measured) -> bool:
        stated = {self.integral_constraint} - {None}
        stated |= set(np.unique(measured.extras.get("integral_constraint", [])).tolist())
        if len(stated) > 1 or not stated <= {0, 1}:
            raise InputError(
                f"`{self.name}: integral_constraint` must be true or false, and agree with any "
                "such column of the data, which must be all 1 or all 0."
            )
        if not stated and measured.values is not None:
            raise InputError(
                f"`{self.name}` needs `integral_constraint` to go with its data: true if they "
                "were measured against the survey's own mean density, as a catalogue's are; false "
                "if against the true mean, or if they are already corrected."
            )
        return any(stated)

    def saved_columns(self) -> Mapping[str, Array]:
        flags = np.full(self.layout.shape, int(self.model.integral_constraint))
        # SACC's types of correlation require `theta`.
        return {
            "theta": np.resize(self.model.mean_angles, flags.shape),
            "integral_constraint": flags,
        }

    @cached_property
    def _coverage(self) -> Array:
        """The share of each annulus about a tracer that lies inside the footprint."""
        angles = np.r_[0, self.model.mean_angles] * RADIANS_PER_ARCMIN
        density = pair_density(self.clusters.survey, chord(angles))
        return np.maximum(density[1:] / density[0], 1e-6)

    @cached_property
    def _pairs(self) -> Pairs:
        first, second = (each.ravel() for each in np.broadcast_arrays(*self._fields()))
        windows = density_window(chord(self.model.annuli.inner), chord(self.model.annuli.outer))
        return Pairs(first, second, windows / np.sqrt(self._coverage)[:, None])

    def noise(self, sums: BinSums, values: Values) -> Array | None:
        spectra, pairs = self.main.structure(sums, values).fields, self._pairs
        if not (spectra.shot[pairs.first] * spectra.shot[pairs.second]).all():
            return None
        # Poisson noise in the number of pairs.
        annuli = self.model.annuli
        ring = np.pi * (chord(annuli.outer) ** 2 - chord(annuli.inner) ** 2) * self._coverage
        per_area = spectra.shot[pairs.first] * spectra.shot[pairs.second]
        per_area *= (1 + (pairs.first == pairs.second)) / spectra.shared_area(pairs)
        excess = self._excess(sums, values)
        covariance = spectra.covariance(pairs, pairs) * np.outer(excess, excess)
        poisson = np.outer(per_area, 1 / ring).ravel() * excess
        return (covariance + covariance.T) / 2 + np.diag(poisson)

    def _excess(self, sums: BinSums, values: Values) -> Array:
        """1 + w. In a log-normal field the errors of w are those of a Gaussian one times this."""
        return 1 + np.maximum(self.mean(sums, values).ravel(), 0)

    def cross(self, other: Probe, sums: BinSums, values: Values) -> Array | None:
        if not isinstance(other, _Correlation | Lensing):
            return None
        (spectra, profiles), excess = self.main.structure(sums, values), self._excess(sums, values)
        if isinstance(other, _Correlation):
            covariance = spectra.covariance(self._pairs, other._pairs)
            return covariance * np.outer(excess, other._excess(sums, values))
        if not (profiles and other is self.beside["lensing"]):
            return None
        return np.hstack([spectra.covariance(self._pairs, x) for x in profiles]) * excess[:, None]

    @property
    def _bin_numbers(self) -> Array:
        shape = self.clusters.survey.shape
        return np.arange(math.prod(shape)).reshape(shape)

    @property
    def _sample_numbers(self) -> Array:
        return self._bin_numbers.size + np.arange(len(self.main.samples))


@dataclass(eq=False, kw_only=True)
class Clustering(_Correlation):
    """w(theta) of each pair of richness bins in each redshift bin; see docs/clustering.md."""

    spectrum: str = "nonlinear"
    rsd: bool = True
    magnification: Any = 0.0
    galaxies: Any = None
    cluster_galaxy: Any = True
    galaxy_galaxy: Any = True
    selection_bias: SelectionBias | None = field(init=False, default=None)
    _last: tuple[BinSums, Values, Structure] | None = field(init=False, default=None, repr=False)

    default_sacc_type = "cluster_density_xi"

    def __post_init__(self) -> None:
        self.main = self
        if self.spectrum not in ("linear", "nonlinear"):
            raise unknown("`clustering: spectrum`", self.spectrum, ["linear", "nonlinear"])

    @classmethod
    def from_option(cls, name: str, settings: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
        main = build(name, settings, cls)
        main.selection_bias = bias = build_selection_bias(options.get("selection_bias"))
        if bias is not None and not bias.acts_on_sigma:
            raise InputError(
                "A `selection_bias` that multiplies DeltaSigma says nothing of the clustering. "
                "Give it `acts_on: sigma`, or move it under `lensing`."
            )
        probes: dict[str, _Correlation] = {name: main}
        shared = {x: getattr(main, x) for x in ("angle_edges", "integral_constraint", *_CUTS)}
        for key, kind in ("cluster_galaxy", ClusterGalaxy), ("galaxy_galaxy", GalaxyGalaxy):
            if is_off(own := getattr(main, key)) or (own is True and not main.samples):
                continue
            if not main.samples:
                raise InputError(f"`{name}: {key}` needs `galaxies`.")
            given = {} if own is True else own
            if isinstance(given, Mapping):
                for cut in (x for x in _CUTS if np.iterable(shared[x]) and x not in given):
                    raise InputError(
                        f"`{name}: {cut}` is for single bins, and those of `{key}` differ. Give "
                        f"`{key}` its own `{cut}`."
                    )
                given = {**shared, **given}
            probes[key] = build(f"{name}: {key}", given, kind)
            probes[key].main = main
        return probes

    @cached_property
    def samples(self) -> list[GalaxySample]:
        given = [] if is_off(self.galaxies) else self.galaxies
        given = given if isinstance(given, list | tuple) else [given]
        if len(given) > _MOST_SAMPLES:
            raise InputError(f"`galaxies` has {len(given)} samples; the limit is {_MOST_SAMPLES}.")
        return [build("clustering: galaxies", each, GalaxySample) for each in given]

    @property
    def parameters(self) -> Mapping[str, str]:
        numbered = range(1, len(self.samples) + 1)
        biases = {f"galaxy_bias_{i}": rf"b_{{\mathrm{{g}},{i}}}" for i in numbered}
        return parameters_of([self.selection_bias]) | biases

    @property
    def cosmological(self) -> tuple[str, ...]:
        return cosmological_of([self.selection_bias])

    @property
    def needs(self) -> Mapping[str, Any]:
        deepest = max([self.clusters.z_max, *(each.table[0][-1] for each in self.samples)])
        return {"z": [float(deepest)], "nonlinear": self.spectrum == "nonlinear"}

    @cached_property
    def tracers(self) -> Tracers:
        count, richness_bins = self.clusters.survey.shape
        given = 0 if is_off(self.magnification) else self.magnification
        lensed = numbers("clustering: magnification", given)
        if given is True or lensed.shape not in ((), (count,)) or not np.isfinite(lensed).all():
            raise InputError(
                "`clustering: magnification` is the change in density per unit convergence, 5 s - "
                f"2: one number, or one for each of the {count} redshift bins. It is -2 if "
                "lensing does not change a cluster's richness."
            )
        if self.selection_bias is not None:
            self.selection_bias.check_bins(richness_bins)
        return Tracers(self.clusters, self.rsd, np.full(count, lensed), self.samples)

    def bins(self, survey: Survey) -> tuple[Axis, ...]:
        return Axis.bins("z", survey.z_edges), Axis.pairs(survey.richness_edges)

    @cached_property
    def _triangle(self) -> tuple[Array, ...]:
        return np.triu_indices(self.clusters.survey.shape[1])

    def _fields(self) -> tuple[Array, Array]:
        return self._bin_numbers[:, self._triangle[0]], self._bin_numbers[:, self._triangle[1]]

    def mean(self, sums: BinSums, values: Values) -> Array:
        first, second = self._triangle
        w = self.model.of_clusters(sums, values)[:, first, second]
        if self.selection_bias is None:
            return w
        factor = self.model.selection(self.selection_bias, values)
        return w * factor[:, first] * factor[:, second]

    def structure(self, sums: BinSums, values: Values) -> Structure:
        """It is kept for the last point, since each block of the covariance asks for it."""
        if self._last is None or self._last[0] is not sums or self._last[1] != values:
            lensing, sources, profiles = self.beside.get("lensing"), None, []
            if isinstance(lensing, Lensing) and lensing.has_noise and not lensing.has_errors:
                sources, windows = convergences(lensing.models, sums)
                for i, lenses in enumerate(self._bin_numbers):
                    profiles.append(
                        Pairs(lenses, np.full_like(lenses, i - len(windows)), windows[i])
                    )
            spectra = fields(self.model, sums, values, self.selection_bias, sources)
            self._last = sums, dict(values), Structure(spectra, profiles)
        return self._last[2]

    def lensing_covariance(self, sums: BinSums, values: Values) -> tuple[Array, Array]:
        spectra, profiles = self.structure(sums, values)
        covariance = np.block([[spectra.covariance(a, b) for b in profiles] for a in profiles])
        return (covariance + covariance.T) / 2, spectra.reach

    def response(self, sums: BinSums, values: Values) -> Array:
        own = MATTER_RESPONSE / 2 + cluster_response(sums.mean_bias())
        each = background_density(sums) * own[:, :, None]
        change = each[:, self._triangle[0]] + each[:, self._triangle[1]]
        response = self.mean(sums, values)[..., None] * change[:, :, None]
        return response.reshape(-1, response.shape[-1])


@dataclass(eq=False, kw_only=True)
class ClusterGalaxy(_Correlation):
    """w(theta) of the clusters of each bin with each sample of galaxies."""

    default_sacc_type = "clusterGalaxy_density_xi"

    def bins(self, survey: Survey) -> tuple[Axis, ...]:
        return *super().bins(survey), Axis.numbered("sample", len(self.main.samples))

    def _fields(self) -> tuple[Array, Array]:
        return self._bin_numbers[:, :, None], self._sample_numbers

    def mean(self, sums: BinSums, values: Values) -> Array:
        factor = self.model.selection(self.main.selection_bias, values)
        return self.model.with_galaxies(sums, values) * factor[:, :, None]


@dataclass(eq=False, kw_only=True)
class GalaxyGalaxy(_Correlation):
    """w(theta) of each pair of samples of galaxies."""

    default_sacc_type = "galaxy_density_xi"

    @cached_property
    def _triangle(self) -> tuple[Array, ...]:
        return np.triu_indices(len(self.main.samples))

    def bins(self, survey: Survey) -> tuple[Axis, ...]:
        return (Axis({"sample": self._triangle[0] + 1, "sample2": self._triangle[1] + 1}),)

    def _fields(self) -> tuple[Array, Array]:
        return self._sample_numbers[self._triangle[0]], self._sample_numbers[self._triangle[1]]

    def _redshifts(self) -> Array:
        means = np.array([np.trapezoid(z * n, z) for z, n in (s.table for s in self.main.samples)])
        return np.minimum(means[self._triangle[0]], means[self._triangle[1]])

    def mean(self, sums: BinSums, values: Values) -> Array:
        return self.model.of_galaxies(sums, values)[self._triangle]
