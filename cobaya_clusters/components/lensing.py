"""The option `lensing` of `ClusterCounts`: stacked profiles beside the counts."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.log import get_logger

from ..aliases import Array, Values
from ..cosmology.distances import Distances
from ..cosmology.linear import LinearCosmology
from ..data.lensing_measurement import SACC_TYPES, read_measurement
from ..data.lensing_tables import write_profiles
from ..errors import InputError
from ..halos.definitions import MassDefinition
from ..probes.lensing import noise as lensing_noise
from ..probes.lensing.geometry import UNITS
from ..probes.lensing.settings import LensingSettings
from ..statistics.gaussian import Gaussian
from ..survey.model import ClusterModel
from ..survey.sums import BinSums
from .counts_data import CountsData
from .observable import Observable

_WEAK_LENSING_RADIUS = 0.15


@dataclass(frozen=True, eq=False)
class Profiles:
    """Predicted profiles inside the scale cuts, in the units of the input."""

    radii: Array  #: the mean over each annulus
    signal: Array  #: (z bins, richness bins, annuli); NaN in excluded bins
    errors: Array | None  #: standard deviations, in the same shape: given, or else the model's
    radius_label: str
    signal_label: str
    _gaussian: Gaussian | None

    @property
    def covariance(self) -> Array | None:
        """Of the flattened signal, without the excluded bins."""
        return None if self._gaussian is None else self._gaussian.covariance


class Lensing(Observable):
    """Flat vectors run over redshift, richness and, fastest, the annuli inside the scale cuts.

    They leave out the bins that the likelihood excludes.
    """

    name = "lensing"
    errors_remedy = "a `covariance`, or `radius_edges` and `sources` with their `density_arcmin2`"

    def __init__(
        self, settings: LensingSettings, clusters: ClusterModel, counts: CountsData
    ) -> None:
        self._edges = edges = clusters.survey.z_edges, clusters.survey.richness_edges
        keys = ("radius_edges", "radii", "data", "covariance", "boost")
        given = {key: getattr(settings, key) for key in keys}
        cuts = settings.min_radius, settings.max_radius
        kept = read_measurement(*edges, settings.quantity, cuts, counts.sacc, **given)
        self.model = settings.model(kept.inner, kept.outer, kept.boost, *edges, clusters.accuracy)
        self._noise = settings.source_settings.noise if settings.source_settings else None

        self.shape = (*clusters.survey.shape, len(kept.inner))
        self._bins = (
            np.ones(math.prod(self.shape[:2]), bool) if counts.used is None else counts.used
        )
        #: False for each of the flattened points that is not fitted.
        self.used = np.repeat(self._bins, len(kept.inner))
        self.data = None if kept.values is None else kept.values.ravel()[self.used]
        self.errors = None if kept.covariance is None else self._gaussian(kept.covariance)

        #: The columns that the data file had beside its values, and so a mock's must have.
        in_file = settings.boost is None and kept.boost is not None
        self.file_columns: dict[str, Any] = {"boost": kept.boost} if in_file else {}
        self.radii = kept.radii
        self.sacc_type = SACC_TYPES[settings.quantity]
        self.sacc_radii = np.array([kept.inner, kept.outer, kept.radii])
        length, density = UNITS[settings.units]
        density = density.replace("pc", "Mpc") if settings.per_mpc2 else density
        self.radius_label = f"R [{length}]"
        self.signal_label = (
            "reduced shear" if self.model.reduced_shear else f"DeltaSigma [{density}]"
        )
        self._check_magnitude()
        if self.model.reduced_shear and kept.inner[0] < _WEAK_LENSING_RADIUS:
            get_logger(self.name).warning(
                "The reduced shear is modelled from R = %g, but lensing is not weak in the cores "
                "of massive clusters. Set `min_radius` to 0.2 or more.",
                kept.inner[0],
            )

    def _gaussian(self, blocks: Array) -> Gaussian:
        pairs = zip(blocks, self.used.reshape(len(blocks), -1), strict=True)
        return Gaussian(*(block[np.ix_(used, used)] for block, used in pairs if used.any()))

    def _check_magnitude(self) -> None:
        """Catch data in other units, which differ by far more than clusters do."""
        if self.data is None:
            return
        typical = float(np.median(np.abs(self.data)))
        low, high = (1e-2, 1e5) if not self.model.per_mpc2 else (1e10, 1e17)
        remedy = "`per_mpc2` says whether DeltaSigma is per Mpc^2 or per pc^2."
        if self.model.reduced_shear:
            low, high, remedy = 0, 1, "Is the `quantity` delta_sigma, or are these logarithms?"
        if not low <= typical <= high:
            raise InputError(
                f"`lensing: data` are typically {typical:.3g}, which cannot be a cluster's "
                f"{self.signal_label}. {remedy}"
            )

    def on_bins(self, values: Array, fill: float = np.nan) -> Array:
        """A flat vector as (z bins, richness bins, annuli), with `fill` in the excluded bins."""
        grid = np.full(self.used.size, fill, dtype=float)
        grid[self.used] = values
        return grid.reshape(self.shape)

    def check_definition(self, modelled: MassDefinition) -> None:
        if modelled.kind == "fof":
            raise InputError(
                "`lensing` needs the halos' radii, which friends-of-friends masses do not give. "
                "Give HaloMassFunction a spherical `mass_definition`, such as 200m."
            )

    def requirements(self) -> dict[str, Any]:
        sources, two_halo = self.model.sources, self.model.two_halo
        noise = self.errors is None and self._noise is not None
        nonlinear = noise or bool(two_halo and two_halo.nonlinear)
        far = sources.edges[-1] if sources else 0.0
        return {"halo_mass_function": {"z": [0.0], "distances_to": far, "nonlinear": nonlinear}}

    def _distances(self, cosmology: LinearCosmology) -> Distances | None:
        return cosmology.distances if self.model.sources else None

    def predict(self, sums: BinSums, values: Values, provider: Any) -> Array:
        distances = self._distances(sums.halos.cosmology)
        return self.model.signal(values, sums, distances).ravel()[self.used]

    def errors_at(self, sums: BinSums, values: Values, provider: Any) -> Gaussian | None:
        """The given covariance; or else the model's, if the sources' density and annuli are."""
        distances = self._distances(sums.halos.cosmology)
        has_area = (self.model.outer > self.model.inner).all()
        if self.errors is not None or self._noise is None or distances is None or not has_area:
            return self.errors
        point = values, sums, distances
        return self._gaussian(lensing_noise.covariance(self.model, self._noise, *point, self._bins))

    def profiles(self, sums: BinSums, values: Values, provider: Any) -> Profiles:
        signal = self.on_bins(self.predict(sums, values, provider))
        errors = self.errors_at(sums, values, provider)
        spread = None if errors is None else self.on_bins(np.sqrt(errors.variances))
        labels = self.radius_label, self.signal_label
        return Profiles(self.radii.copy(), signal, spread, *labels, errors)

    @staticmethod
    def mock_paths(prefix: str) -> list[Path]:
        return [Path(f"{prefix}_lensing.csv"), Path(f"{prefix}_lensing_covariance.npy")]

    def padded(self, data: Array, errors: Gaussian) -> tuple[Array, Array]:
        """Profiles and covariance blocks for a file, with entries for the excluded bins too."""
        used = self.used.reshape(self.shape[0], -1)
        if np.count_nonzero(used.any(axis=1)) != len(errors.blocks):  # one block holds them all
            used = self.used[None]
        blocks = np.tile(errors.variances.max() * np.eye(used.shape[1]), (len(used), 1, 1))
        for index, block in zip(np.flatnonzero(used.any(axis=1)), errors.blocks, strict=True):
            blocks[index][np.ix_(used[index], used[index])] = block
        return self.on_bins(data, 0), blocks

    def write_mock(self, prefix: str, data: Array, errors: Gaussian) -> None:
        table, covariance = self.mock_paths(prefix)
        profiles, blocks = self.padded(data, errors)
        annuli = self.model.inner, self.model.outer
        write_profiles(table, *self._edges, *annuli, profiles, force=True, **self.file_columns)
        np.save(covariance, blocks[0] if len(blocks) == 1 else blocks)
