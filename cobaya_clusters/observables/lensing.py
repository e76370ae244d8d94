"""The mean lensing profile of the clusters in each bin.

DeltaSigma is linear in the density, so halos are stacked in three dimensions and each stack is
projected once. The reduced shear is not, and takes the same steps halo by halo.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..aliases import Array, Values
from ..cosmology.linear import LinearCosmology
from ..errors import UnphysicalError
from ..halos.concentration import Concentration
from ..halos.definitions import MassDefinition
from ..halos.profiles import TwoHalo, nfw_density
from .lensing_geometry import Distances, Sources, ratio, two_planes, unit_density, unit_length
from .lensing_projection import Projection
from .lensing_systematics import BrokenPowerLaw, Miscentring

PC2_PER_MPC2 = 1e12
# Lensing is no longer weak in the cores of the rarest halos; this keeps their pole out of the sum.
_LARGEST_CONVERGENCE = 0.8


class Lenses(NamedTuple):
    """The clusters of the one sum, on Z redshift nodes and M masses, then at F redshifts."""

    cosmology: LinearCosmology
    definition: MassDefinition
    z: Array  #: (Z,)
    ln_mass: Array  #: (M,)
    bias: Array  #: (Z, M)
    weights: Array  #: (richness, Z, M), summing to one over mass
    fine_z: Array  #: (F,)
    fine_counts: Array  #: (z bins, richness, F)
    to_fine: Array  #: (F, Z), the interpolation from the nodes


class _Setting(NamedTuple):
    """What depends on the cosmology alone, at the redshift nodes."""

    radius: Array  #: the projection's radii in true physical Mpc, (Z, r)
    length: Array  #: one unit of measured radius in true physical Mpc, (Z,)
    length_h: Array  #: the same in the physical Mpc/h of the measurement, (Z,)
    mean_density: Array  #: (Z, 1)
    halo_density: Array  #: (Z, 1)
    surroundings: Array | None  #: (Z, r)
    planes: tuple[Array, Array] | None  #: see `two_planes`


class Pairs(NamedTuple):
    """Lens-source pairs at each lens redshift."""

    response: Array  #: measured signal per true DeltaSigma in physical Msun/pc^2
    solid_angle: Array  #: steradians per square unit of radius
    information: Array  #: the inverse variance of the signal per source, for unit shape noise
    weight: Array  #: of one cluster in the stack
    source_weight: Array | None  #: measured signal per unit shear of each slice, (z, slices)


@dataclass(frozen=True, eq=False)
class StackedLensing:
    """A measurement and its model. Radii and DeltaSigma are in `units` of the `assumed` cosmology,
    or of the true one if none was assumed."""

    inner: Array
    outer: Array
    units: str
    concentration: Concentration
    richness: Array  #: the mean of each bin, (richness,)
    reduced_shear: bool = False
    two_halo: TwoHalo | None = None
    miscentring: Miscentring | None = None
    selection_bias: BrokenPowerLaw | None = None
    calibration: bool = False
    boost: Array | None = None  #: (z bins, richness, annuli)
    sources: Sources | None = None
    assumed: Distances | None = None
    weight_by_pairs: bool = False

    def __post_init__(self) -> None:
        # Dragging alternates between two cosmologies. Both are keyed by identity, which is safe
        # because the cache keeps them alive.
        for name in ("_setting", "_fitted_concentration", "_pairs"):
            object.__setattr__(self, name, lru_cache(maxsize=4)(getattr(self, name)))

    @cached_property
    def projection(self) -> Projection:
        # NFW alone is smooth; the two-halo term brings the baryon peak, and perhaps a kink.
        return Projection.onto(self.inner, self.outer, 0.1 if self.two_halo else 0.4)

    def signal(self, values: Values, lenses: Lenses, distances: Distances | None) -> Array:
        """The measured profile, (z bins, richness, annuli). `distances` must reach the sources."""
        profiles = self.profiles(values, lenses, distances, each_halo=self.reduced_shear)
        if self.reduced_shear:
            profiles = lenses.weights[:, :, None] @ profiles
        pairs = self.pairs(lenses, distances)
        nodes = (self.redshift_weights(lenses, pairs) * pairs.response) @ lenses.to_fine
        signal = (nodes[:, :, None] @ profiles[:, :, 0])[:, :, 0]
        signal *= self.distortion(values)
        if not np.isfinite(signal).all():
            raise UnphysicalError("the lensing signal is not finite")
        return signal

    def distortion(self, values: Values) -> Array | float:
        """The factor on the signal from the calibration and from dilution by member galaxies."""
        calibration = values["lensing_calibration"] if self.calibration else 1.0
        return calibration if self.boost is None else calibration / self.boost

    def redshift_weights(self, lenses: Lenses, pairs: Pairs) -> Array:
        """The share of each fine redshift in each bin's stack, (z bins, richness, F)."""
        weights = lenses.fine_counts * pairs.weight
        return ratio(weights, weights.sum(2, keepdims=True))

    def profiles(
        self, values: Values, lenses: Lenses, distances: Distances | None, *, each_halo: bool
    ) -> Array:
        """True DeltaSigma in physical Msun/pc^2, over 1 - kappa for the reduced shear.

        The shape is (richness, Z, M, annuli) for `each_halo`, or else (richness, Z, 1, annuli).
        """
        projection = self.projection
        setting = self._setting(lenses.cosmology, lenses.definition, distances, lenses.z.tobytes())
        density = self._density(values, lenses, setting)
        if each_halo:
            density = density[None]
        else:
            density = (lenses.weights.transpose(1, 0, 2) @ density).transpose(1, 0, 2)[:, :, None]
        transform = _times(density, projection.to_fourier)
        transform *= setting.length[:, None, None] / PC2_PER_MPC2

        if self.miscentring is None:
            signal = self._project(transform, setting)
        else:
            fraction, scale_h = self.miscentring.offsets(values, self.richness)
            scale = np.divide.outer(scale_h, setting.length_h)[:, :, None, None]
            smoothing = self.miscentring.smoothing(scale * projection.wavenumber)
            signal = fraction * self._project(transform * smoothing, setting)
            signal += (1 - fraction) * self._project(transform, setting)
        if self.selection_bias is not None:
            comoving_h = np.outer(setting.length_h * (1 + lenses.z), projection.points)
            signal *= self.selection_bias.factor(values, comoving_h)[:, None]
        return _times(signal, projection.to_annuli)

    def _density(self, values: Values, lenses: Lenses, setting: _Setting) -> Array:
        mass = np.exp(lenses.ln_mass)
        concentration = self.concentration.sampled(
            values, lenses.z, mass
        ) * self._fitted_concentration(
            lenses.cosmology, lenses.definition, lenses.z.tobytes(), mass.tobytes()
        )
        density = nfw_density(setting.radius, mass, concentration, setting.halo_density)
        if self.two_halo is None or setting.surroundings is None:
            return density
        around = lenses.bias[:, :, None] * setting.surroundings[:, None]
        return self.two_halo.combine(density, around, setting.mean_density[:, None])

    def _project(self, transform: Array, setting: _Setting) -> Array:
        excess = _times(transform, self.projection.to_excess)
        if setting.planes is None:
            return excess
        surface = _times(transform, self.projection.to_surface)
        return excess * sum(
            share[:, None, None]
            / (1 - np.minimum(plane[:, None, None] * surface, _LARGEST_CONVERGENCE))
            for plane, share in zip(*setting.planes, strict=True)
        )

    def _fitted_concentration(
        self, cosmology: LinearCosmology, definition: MassDefinition, z: bytes, mass: bytes
    ) -> Array:
        return self.concentration.fitted(
            cosmology, definition, np.frombuffer(z), np.frombuffer(mass)
        )

    def _setting(
        self,
        cosmology: LinearCosmology,
        definition: MassDefinition,
        distances: Distances | None,
        nodes: bytes,
    ) -> _Setting:
        z = np.frombuffer(nodes)
        h = self.assumed.h if self.assumed else cosmology.h
        length = unit_length(self.units, z, h)
        length_h = length * h
        if self.assumed and distances:  # What was measured is an angle.
            length = length * distances.angular(z) / self.assumed.angular(z)
        radius = np.outer(length, self.projection.radius)
        mean_density = cosmology.rho_m * (1 + z[:, None]) ** 3
        delta = definition.delta_mean(cosmology.omega_m(z))[:, None]
        surroundings = self.two_halo.surroundings(cosmology, z, radius) if self.two_halo else None
        planes = None
        if self.reduced_shear and self.sources and distances:
            planes = two_planes(
                distances.inverse_critical(z, self.sources.z), self.sources.behind(z)
            )
        return _Setting(
            radius, length, length_h, mean_density, delta * mean_density, surroundings, planes
        )

    def pairs(self, lenses: Lenses, distances: Distances | None) -> Pairs:
        return self._pairs(lenses.cosmology.h, distances, lenses.fine_z.tobytes())

    def _pairs(self, true_h: float, distances: Distances | None, redshifts: bytes) -> Pairs:
        z = np.frombuffer(redshifts)
        h = self.assumed.h if self.assumed else true_h
        unit = unit_density(self.units, z, h)
        if self.sources is None or distances is None:
            return Pairs(1 / unit, 0 * z, 0 * z, np.ones_like(z), None)
        frame = self.assumed or distances
        behind, true = self.sources.behind(z), distances.inverse_critical(z, self.sources.z)
        # Each pair estimates the signal as its shear over `scale`, and has the weight scale^2.
        scale = np.ones_like(true)
        if not self.reduced_shear:
            scale = frame.inverse_critical(z, self.sources.z) * unit[:, None]
        information = (behind * scale**2).sum(1)
        source_weight = ratio(behind * scale, information[:, None])
        solid_angle = (unit_length(self.units, z, h) / frame.angular(z)) ** 2
        weight = information * solid_angle if self.weight_by_pairs else 1.0 * (information > 0)
        return Pairs((source_weight * true).sum(1), solid_angle, information, weight, source_weight)


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one product, which BLAS does several times faster than many small ones."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)
