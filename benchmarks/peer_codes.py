"""The log-normal counts in other cluster codes, each tuned as an expert would.

Each function returns its steps by name: `nuisance` has a new richness relation, and `cosmology` a
new amplitude and the code's own Boltzmann call. Steps return the (z, richness) counts.

cosmocnc reads a survey from a file by fixed class names, and this is that file too.
"""

import itertools
import math
from typing import Any

import cosmocnc
import crow
import numpy as np
import pyccl as ccl
from cloelib.cosmology.camb_cosmology import CAMBBackground, CAMBLinearPerturbations
from cloelib.observables.halos.halo_abundance import TinkerHaloAbundance
from cloelib.observables.halos.halo_model_properties import HaloModelProperties
from scipy.special import ndtr
from timing import Step, nudge
from workloads import COSMOLOGY, PIVOT_MASS, PIVOT_Z, RELATION, Info, cosmocnc_camb

from cobaya_clusters.aliases import Array

H = COSMOLOGY["H0"] / 100
STERADIANS_PER_DEG2 = math.radians(1) ** 2
#: The coarsest grids with which crow holds about 1e-3 on these surveys.
CROW_TUNED = {
    "mass_interval": (13.2, 15.8),
    "mass_grid_size": 41,
    "redshift_grid_size": 3,
    "proxy_grid_size": 13,
}
_LN_MASS, _LN_MASS_STEP = np.linspace(math.log(1e13), math.log(1e16), 32, retstep=True)
_NODES = 3  # in each redshift bin


def relation(step: int) -> list[float]:
    amplitude, *others = RELATION.values()
    return [amplitude + nudge(step), *others]


def ccl_cosmology(step: int = 0) -> ccl.Cosmology:
    return ccl.Cosmology(
        Omega_c=COSMOLOGY["omch2"] / H**2,
        Omega_b=COSMOLOGY["ombh2"] / H**2,
        h=H,
        A_s=COSMOLOGY["As"] * (1 + nudge(step)),
        n_s=COSMOLOGY["ns"],
        matter_power_spectrum="linear",
    )


class _ByHand:
    """Hand-vectorised NumPy, for the libraries that stop at the mass function."""

    def __init__(self, bins: Info) -> None:
        x, weights = np.polynomial.legendre.leggauss(_NODES)
        half = np.diff(bins["z_edges"])[:, None] / 2
        self.z = (np.array(bins["z_edges"][:-1])[:, None] + half * (1 + x)).ravel()
        self.dz = (half * weights).ravel()
        self.solid_angle = bins["area_deg2"] * STERADIANS_PER_DEG2
        self._ln_edges = np.log(bins["richness_edges"])[:, None, None]

    def clusters(self, halos: Array, step: int) -> Array:
        """(richness, z, mass), from the number of halos at each (z, mass)."""
        amplitude, slope, evolution, scatter = relation(step)
        mean = amplitude + slope * (_LN_MASS - math.log(PIVOT_MASS))
        mean = mean + evolution * np.log((1 + self.z[:, None]) / (1 + PIVOT_Z))
        return halos * np.diff(ndtr((self._ln_edges - mean) / scatter), axis=0)

    @staticmethod
    def in_bins(per_node: Array) -> Array:
        return per_node.reshape(len(per_node), -1, _NODES).sum(-1).T


def pyccl_steps(bins: Info) -> dict[str, Step]:
    """`nuisance` also has mean masses, and a Limber covariance that is diagonal in redshift."""
    hand, mass = _ByHand(bins), np.exp(_LN_MASS)
    a = 1 / (1 + hand.z)
    abundance, bias_fit = ccl.halos.MassFuncTinker08(), ccl.halos.HaloBiasTinker10()

    def halos_and_depths(cosmology: ccl.Cosmology) -> tuple[Array, Array]:
        depths = hand.dz * 2997.92458 / (H * cosmology.h_over_h0(a))
        volumes = hand.solid_angle * cosmology.comoving_radial_distance(a) ** 2 * depths
        density = np.array([abundance(cosmology, mass, each) for each in a])
        return density * (volumes * _LN_MASS_STEP / math.log(10))[:, None], depths

    fixed = ccl_cosmology()
    halos, depths = halos_and_depths(fixed)
    bias = np.array([bias_fit(fixed, mass, each) for each in a])
    variance = ccl.sigma2_B_disc(fixed, a[::-1], fsky=hand.solid_angle / (4 * np.pi))[::-1] / depths

    def nuisance(step: int) -> Array:
        clusters = hand.clusters(halos, step)
        counts = hand.in_bins(clusters.sum(-1))
        _mean_mass = hand.in_bins(clusters @ mass) / counts
        response = (clusters * bias).sum(-1).reshape(len(clusters), -1, _NODES)
        sample = np.einsum("aiq,biq,iq->iab", response, response, variance.reshape(-1, _NODES))
        _covariance = sample + counts[:, :, None] * np.eye(len(clusters))
        return counts

    def cosmology(step: int) -> Array:
        return hand.in_bins(hand.clusters(halos_and_depths(ccl_cosmology(step))[0], 0).sum(-1))

    return {"nuisance": nuisance, "cosmology": cosmology}


def crow_relation() -> Any:
    return crow.mass_proxy.MurataUnbinned(math.log10(PIVOT_MASS), PIVOT_Z)


def crow_counts(recipe: Any, bins: Info, values: list[float]) -> tuple[list[Any], Array]:
    """The bins as crow takes them, and their counts for this richness relation."""
    names = ("mu0", "mu1", "mu2", "sigma0")
    recipe.mass_distribution.parameters.update(dict(zip(names, values, strict=True)))
    recipe.setup()
    edges = map(itertools.pairwise, (bins["z_edges"], np.log10(bins["richness_edges"])))
    each = list(itertools.product(*edges))
    counts = [recipe.evaluate_theory_prediction_counts(*b, bins["area_deg2"]) for b in each]
    return each, np.array(counts)


def crow_steps(bins: Info) -> dict[str, Step]:
    def recipe() -> Any:
        theory = crow.ClusterAbundance(ccl_cosmology(), ccl.halos.MassFuncTinker08())
        redshifts = crow.kernel.SpectroscopicRedshift()
        return crow.GridBinnedClusterRecipe(theory, redshifts, crow_relation(), **CROW_TUNED)

    fixed, moving = recipe(), recipe()

    def cosmology(step: int) -> Array:
        moving.cluster_theory.cosmo = ccl_cosmology(step)
        return crow_counts(moving, bins, relation(0))[1]

    return {
        "nuisance": lambda step: crow_counts(fixed, bins, relation(step))[1],
        "cosmology": cosmology,
    }


def cloelib_steps(bins: Info) -> dict[str, Step]:
    """cloelib has no counts and no f(sigma) of Tinker et al. 2008, so those are by hand."""
    hand, mass_h = _ByHand(bins), np.exp(_LN_MASS) * H
    x = 1 + hand.z[:, None]
    densities = {"Omega_b0": COSMOLOGY["ombh2"] / H**2, "Omega_cdm0": COSMOLOGY["omch2"] / H**2}
    plain = {"Omega_k0": 0.0, "mnu": 0.0, "N_mnu": 0, "w0": -1.0, "wa": 0.0, "gamma_MG": 0.55}

    def cosmology(step: int) -> Array:
        amplitude = COSMOLOGY["As"] * (1 + nudge(step))
        expansion = CAMBBackground(
            H0=100 * H, As=amplitude, ns=COSMOLOGY["ns"], **densities, **plain
        )
        spectrum = CAMBLinearPerturbations(expansion, np.linspace(0, 2, 21))
        fit = TinkerHaloAbundance(HaloModelProperties(spectrum), "mean", 200)
        sigma = fit.sigma_z_M(hand.z, mass_h)
        power = (sigma * x**0.010676 / 2.57) ** (-1.47 * x**-0.06)
        multiplicity = 0.186 * x**-0.14 * (1 + power) * np.exp(-1.19 / sigma**2)
        density = fit.dn_dm_fsigmanu(hand.z, mass_h, multiplicity) * mass_h * H**3
        depths = hand.dz / expansion.hubble_parameter(hand.z, "1/Mpc")
        volumes = hand.solid_angle * expansion.comoving_distance(hand.z) ** 2 * depths
        return hand.in_bins(hand.clusters(density * volumes[:, None] * _LN_MASS_STEP, 0).sum(-1))

    return {"cosmology": cosmology}


class scaling_relations:
    """For cosmocnc: from ln(M / 1e14 Msun) to ln richness."""

    def __init__(self, cnc_params: Any = None, **_: Any) -> None:
        self.skyfracs = [cnc_params["area_deg2"] * STERADIANS_PER_DEG2 / (4 * np.pi)]

    def initialise_scaling_relation(self, **_: Any) -> None:
        """Nothing depends on the cosmology."""

    def get_n_layers(self) -> int:
        return 1

    def precompute_scaling_relation(self, params: Any, other_params: Any, **_: Any) -> None:
        amplitude, self._slope, evolution, _scatter = params["relation"]
        growth = evolution * np.log((1 + other_params["zc"]) / (1 + PIVOT_Z))
        self._at_unit_mass = amplitude + growth + self._slope * math.log(1e14 / PIVOT_MASS)

    def eval_scaling_relation(self, x0: Array, **_: Any) -> Array:
        return self._at_unit_mass + self._slope * x0

    def eval_derivative_scaling_relation(self, x0: Array, **_: Any) -> Array:
        return np.full_like(x0, self._slope)


class scatter:
    """For cosmocnc."""

    def __init__(self, **_: Any) -> None:
        self._variance = RELATION["richness_sigma"] ** 2

    def get_cov(self, **_: Any) -> float:
        return self._variance


def cosmocnc_steps(bins: Info) -> dict[str, Step]:
    """On its default grids."""
    z = np.linspace(bins["z_edges"][0], bins["z_edges"][-1], 50)
    model = cosmocnc_camb(z)
    edges = np.log(bins["richness_edges"])
    code = cosmocnc.cluster_number_counts(
        cosmocnc.cnc_params_default
        | {"survey_sr": __file__, "load_catalogue": False, "likelihood_type": "binned"}
        | {"cosmology_tool": "cobaya", "cobaya_provider": model.provider}
        | {"observables": [["ln_richness"]], "obs_select": "ln_richness"}
        | {"mass_definition": "200m", "M_min": 1e13, "M_max": 1e16, "n_points": 4096}
        | {"z_min": z[0], "z_max": z[-1], "n_z": len(z), "bins_edges_z": np.array(bins["z_edges"])}
        | {"obs_select_min": edges[0], "obs_select_max": edges[-1]}
        | {"bins_edges_obs_select": edges, "area_deg2": bins["area_deg2"]}
    )
    code.scal_rel_params = {"relation": relation(0)}
    code.initialise()

    def counts(step: int, mass_function: Array | None) -> Array:
        code.scal_rel_params = {"relation": relation(step)}
        code.reinitialise()
        code.hmf_matrix = mass_function
        code.get_log_lik()
        return code.n_binned

    def cosmology(_step: int) -> Array:
        model.logposterior({}, cached=False)
        return counts(0, None)

    counts(0, None)
    return {"nuisance": lambda step: counts(step, code.hmf_matrix), "cosmology": cosmology}
