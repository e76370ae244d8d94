"""Everything that one simulation says about the selection function."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ...aliases import Array
from ...errors import InputError
from ...halos.concentration import convert_definition
from ...halos.definitions import MassDefinition
from ...options import number, unknown
from . import blends, photoz
from .detection import (
    Band,
    Completeness,
    Detection,
    check_completeness,
    check_signal,
    fit_detection,
    seed_band,
)
from .fitting import Estimate, Fraction, GoodnessOfFit, bin_means, fill_bins
from .matching import MATCHINGS, draw_matches, match, matching_cost, probability_matrix
from .occupation import OccupationFit, fit_occupation, mean_satellites
from .purity import PurityFit, fit_purity
from .sample import Sample, select
from .simulation import Simulation

#: Where the simulation's h is not given and matters little: concentrations and the blends' pivot.
_TYPICAL_H = 0.7
#: Starts the names of the tests of the model with `projection: blend`.
MIXTURE = "mixture: "


@dataclass(frozen=True)
class Settings:
    """The options of `calibrate`; docs/calibration.md describes them."""

    matching: str = "exclusive_shared"
    min_richness: int = 10
    min_true_richness: int = 4
    z_range: tuple[float, float] | None = None
    photoz: str = "ratio"
    mass_definition: str = "200m"
    model_mass_definition: str = "200m"
    omega_m: float | None = None
    h: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.matching not in MATCHINGS:
            raise unknown("`matching`", self.matching, MATCHINGS)
        if self.photoz not in photoz.MODELS:
            raise unknown("`photoz` model", self.photoz, photoz.MODELS)
        number("min_richness", self.min_richness, above=1)  # the purity is singular at 1
        number("min_true_richness", self.min_true_richness, above=0)
        number("seed", self.seed, above=-1)
        for name, limit in ("omega_m", 1), ("h", 2):
            if getattr(self, name) is not None:
                number(name, getattr(self, name), above=0, at_most=limit)
        source, target = self._definitions
        if source != target and self.omega_m is None:
            raise InputError(
                f"Converting masses from {source} to {target} needs the simulation's `omega_m`."
            )

    @property
    def _definitions(self) -> tuple[MassDefinition, ...]:
        return tuple(map(MassDefinition.parse, (self.mass_definition, self.model_mass_definition)))

    def model_masses(self, mass: Array, z: Array) -> Array:
        """The halos' masses as the likelihood defines them, for a flat LCDM simulation."""
        source, target = self._definitions
        if source == target or self.omega_m is None:
            return mass
        omega_m_z = 1 / (1 + (1 / self.omega_m - 1) / (1 + z) ** 3)
        return convert_definition(mass, z, self.h or _TYPICAL_H, omega_m_z, source, target)


@dataclass(frozen=True)
class Measurement:
    sample: Sample
    #: Eq. 19 for each matching, at the mean richnesses `cost_richness`.
    cost: dict[str, Array]
    cost_richness: Array
    #: P(N_obs | N_t) at [N_t, N_obs]; column 0 holds the halos with no match.
    matrix: sparse.csr_array
    seed_band: Band
    detection: Detection
    completeness: Completeness
    purity: PurityFit
    photoz: photoz.PhotozFit | None
    occupation: OccupationFit | None
    blended: Fraction
    goodness: dict[str, GoodnessOfFit]
    #: The parameters of `selection: maxbcg` and `photoz`, without and with `projection: blend`.
    selection: Estimate
    mixture: Estimate | None
    notes: list[str]


def _costs(sample: Sample) -> tuple[dict[str, Array], Array]:
    simulation = sample.simulation
    richness = simulation.observed_richness[sample.clusters]
    bins = np.full(len(sample.clusters), -1)
    bins[sample.clusters] = fill_bins(np.floor(np.log(richness) / 0.15))
    has_centrals = simulation.overlap.holds_central is not None
    costs = {
        scheme: matching_cost(simulation, match(simulation, scheme), bins)
        for scheme in MATCHINGS
        if has_centrals or "bcg" not in scheme
    }
    return costs, bin_means(bins[sample.clusters], richness)


def _assemble(
    halos: Detection | blends.MixtureFit,
    purity: PurityFit,
    redshifts: photoz.PhotozFit | None,
    goodness: dict[str, GoodnessOfFit],
) -> Estimate:
    """Join the fits, and widen the errors of those that their tests reject."""
    fits = [halos.estimate, purity.estimate] + ([redshifts.estimate] if redshifts else [])
    covariance = block_diag(*(fit.covariance for fit in fits))
    # A match outside the band is both a miss and a false cluster, so the two fits are correlated.
    left, singular, right = np.linalg.svd(halos.scores.T @ purity.scores, full_matrices=False)
    one, other = (np.linalg.cholesky(fit.covariance) for fit in fits[:2])
    size = len(one)
    covariance[:size, size : size + 2] = one @ (left * singular.clip(max=0.95)) @ right @ other.T
    covariance = np.triu(covariance) + np.triu(covariance, 1).T
    values = {name: value for fit in fits for name, value in fit.values.items()}
    scale = [goodness[name.partition("_")[0]].error_scale for name in values]
    return Estimate(values, covariance * np.outer(scale, scale))


def _cautions(sample: Sample, settings: Settings, occupation: OccupationFit | None) -> list[str]:
    notes = []
    if not settings.matching.startswith("exclusive"):
        notes.append(
            f"`{settings.matching}` matching lets several halos share one cluster, which the "
            "likelihood would count several times. Take priors from an exclusive matching."
        )
    if sample.min_richness > settings.min_richness:
        notes.append(
            f"The cluster table, and so the fit, starts at {sample.min_richness} galaxies."
        )
    if sample.min_true_richness != Settings.min_true_richness:
        notes.append(f"The priors are for `min_true_richness: {sample.min_true_richness}`.")
    if occupation:
        simulation = sample.simulation
        lightest = settings.model_masses(simulation.mass, simulation.halo_z).min()
        galaxies = 1 + mean_satellites(occupation.estimate.values, np.log(lightest))
        if galaxies + np.sqrt(galaxies - 1) > sample.min_true_richness:
            notes.append(
                f"The lightest halos hold {galaxies:.1f} galaxies on average, so the table lacks "
                f"some with {sample.min_true_richness}, and their clusters count as false. Add "
                "lighter halos, or raise `min_true_richness` here and in the likelihood."
            )
        if occupation.goodness.rejected:
            notes.append(
                "The occupation is not Poisson about one power law. If its variance ratio is far "
                "from 1, use `occupation: gaussian` in the `selection`."
            )
    return notes


def measure(simulation: Simulation, settings: Settings) -> Measurement:
    rng = np.random.default_rng(int(settings.seed))
    chances = match(simulation, settings.matching)
    sample = select(
        simulation,
        draw_matches(chances, rng),
        settings.z_range,
        int(max(settings.min_richness, np.ceil(simulation.richness.min() - 0.5))),
        int(max(settings.min_true_richness, simulation.true_richness.min())),
    )
    seed = seed_band(sample)
    found = fit_detection(sample, seed)
    completeness = check_completeness(sample, found, rng)
    purity = fit_purity(sample, found.signal, rng)
    pairs = found.signal & sample.halos
    observed_z, true_z = sample.of_match(simulation.cluster_z)[pairs], simulation.halo_z[pairs]
    redshifts = photoz.fit_photoz(settings.photoz, observed_z, true_z, sample.n_obs[pairs], rng)
    goodness = {
        "signal": check_signal(sample, found, rng),
        "completeness": completeness.goodness,
        "purity": purity.goodness,
    }
    notes = []
    if redshifts:
        goodness["photoz"] = redshifts.goodness
    else:
        notes.append("The clusters have their halos' redshifts, so leave out `photoz`.")

    # These two need more of a simulation than the rest does, and the priors can do without them.
    mass = settings.model_masses(simulation.mass, simulation.halo_z)
    occupation = mixture = None
    try:
        n_true = simulation.true_richness[sample.halos]
        occupation = fit_occupation(mass[sample.halos], n_true, sample.min_true_richness, rng)
        goodness["occupation"] = occupation.goodness
        h = settings.h or _TYPICAL_H
        blend = blends.fit_mixture(sample, seed, mass, occupation.estimate.values, h, rng)
        real = fit_purity(sample, blend.signal, rng)
        own = blend.goodness | {"purity": real.goodness}
        mixture = _assemble(blend, real, redshifts, goodness | own)
        goodness |= {MIXTURE + name: test for name, test in own.items()}
    except InputError as error:
        notes.append(f"No fit of the {'' if occupation else 'occupation or the '}mixture. {error}")

    cost, cost_richness = _costs(sample)
    return Measurement(
        sample=sample,
        cost=cost,
        cost_richness=cost_richness,
        matrix=probability_matrix(simulation, chances, sample.halos),
        seed_band=seed,
        detection=found,
        completeness=completeness,
        purity=purity,
        photoz=redshifts,
        occupation=occupation,
        blended=blends.blended_fraction(sample),
        goodness=goodness,
        selection=_assemble(found, purity, redshifts, goodness),
        mixture=mixture,
        notes=_cautions(sample, settings, occupation) + notes,
    )
