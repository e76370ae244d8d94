"""Cobaya's BAO, supernova and CMB likelihoods, as a model vector and its precision.

A forecast reads no data from them, so it is as if their data lay on the true model.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from cobaya.likelihood import Likelihood

from ...aliases import Array
from ...statistics.quadratic import gaussian_from_chi2
from .replay import inputs_of

Inputs = Mapping[str, float]


class Form(NamedTuple):
    vector: Array  #: the model, at the theories' current point
    precision: Callable[[], Array]


_LOW_TT_SKY = 0.86  # the share of the sky in Commander's mask (Planck 2018 V)
# In muK, of the root of D_l summed over l = 2-9: a parabola through SimAll's chi2 as tau varies.
_LOW_EE_ERROR = 0.063


def _table_precision(points: Array, chi2: Array) -> Array:
    """Of the Gaussian that fits a tabulated likelihood around its peak."""
    near = chi2 < chi2.min() + 4 + 2 * points.shape[1]
    weights = np.exp((chi2.min() - chi2[near]) / 2)
    return np.linalg.inv(gaussian_from_chi2(points[near], chi2[near], weights)[1])


def _bao(bao: Any, _: Inputs) -> Form:
    observables = bao.data["observable"]
    redshifts = [bao.redshift] * len(observables) if bao.grid_file else bao.data["z"]
    vector = np.ravel(list(map(bao.theory_fun, redshifts, observables)))

    def precision() -> Array:
        if bao.grid_file:
            chi2 = -2 * np.log(bao.grid_data[:, -1] + 1e-300)
            return _table_precision(bao.grid_data[:, :-1], chi2)
        if bao.prob_dist:
            points = np.linspace(bao.prob_dist_bounds[0], bao.prob_dist_bounds[1], 400)[:, None]
            return _table_precision(points, -2 * np.array(list(map(bao.logpdf, points))))
        return bao.invcov

    return Form(vector, precision)


def _supernovae(sn: Any, inputs: Inputs) -> Form:
    distances = sn.provider.get_angular_diameter_distance(sn.zcmb)
    moduli = 5 * np.log10((1 + sn.zhel) * (1 + sn.zcmb) * distances)
    if hasattr(sn, "is_calibrator"):  # the distances of their hosts come from Cepheids
        moduli[sn.is_calibrator] = 0
    if sn.use_abs_mag:
        moduli += inputs["Mb"]
    slopes: tuple[float, ...] = ()
    if sn.marginalize:  # over the light curves' slopes, which have no effect on the model
        slopes = sn.marginalize_params["alpha_centre"], sn.marginalize_params["beta_centre"]
    elif sn.alphabeta_covmat:
        slopes = inputs[sn.alpha_name], inputs[sn.beta_name]
        moduli += slopes[1] * sn.colour - slopes[0] * sn.stretch

    def precision() -> Array:
        matrix = sn.inverse_covariance_matrix(*slopes) if slopes else sn.invcov
        free = [sn.stretch, sn.colour] if sn.marginalize else []
        if not (sn.use_abs_mag or hasattr(sn, "configure")):  # Pantheon+ and its kin have done this
            free += [sn.A1, sn.A2] if sn.twoscriptmfit else [np.ones(len(moduli))]
        for template in free:
            matrix = matrix - np.outer(along := matrix @ template, along / (template @ along))
        return matrix

    return Form(moduli, precision)


def _spectra(likelihood: Any, inputs: Inputs, calibration: str = "A_planck") -> dict[str, Array]:
    spectra = likelihood.provider.get_Cl(ell_factor=True)
    return {name: each / inputs.get(calibration, 1) ** 2 for name, each in spectra.items()}


def _plik_lite(plik: Any, inputs: Inputs) -> Form:
    spectra = _spectra(plik, inputs, plik.calibration_param)
    vector = [
        spectra[name][low : high + 1] @ plik.weights[low : high + 1]
        for name, bins in zip(("tt", "te", "ee"), plik.used_bins, strict=True)
        for low, high in zip(plik.blmin[bins], plik.blmax[bins], strict=True)
    ]
    return Form(np.array(vector), lambda: plik.invcov)


def _band_powers(bands: Any, inputs: Inputs) -> Form | None:
    if not (bands.binned and bands.like_approx == "gaussian"):
        return None
    bands.get_theory_map_cls(bands.provider.get_Cl(ell_factor=True), inputs)
    binned = bands.get_binned_map_cls(bands.map_cls)
    return Form(binned[: bands.nbins_used, bands.cl_used_index].ravel(), lambda: bands.covinv)


def _low_tt(low: Any, inputs: Inputs) -> Form:
    """It is limited by cosmic variance."""
    ell = np.arange(low.lmin, low.lmax + 1)
    vector = _spectra(low, inputs)["tt"][ell]
    return Form(vector, lambda: np.diag((ell + 0.5) * _LOW_TT_SKY / vector**2))


def _low_ee(low: Any, inputs: Inputs) -> Form | None:
    """It measures the height of the bump from reionisation, whose root grows as tau."""
    if type(low).__name__ != "EE":  # another table, such as SRoll2's
        return None
    bump = _spectra(low, inputs)["ee"][2:10].sum() ** 0.5
    return Form(np.array([bump]), lambda: np.array([[_LOW_EE_ERROR**-2]]))


def _planck_prior(prior: Any, _: Inputs) -> Form:
    vector = np.array(list(prior.variables().values()))
    return Form(vector, lambda: np.linalg.inv(prior.covariance_matrix))


# By the class that defines `logp`, so that a subclass which replaces it is not mistaken for these.
# Importing the classes would load pandas, and make Cobaya print each of its messages twice.
_FORMS: dict[str, Callable[[Any, Inputs], Form | None]] = {
    "BAO": _bao,
    "SN": _supernovae,
    "PlanckPlikLite": _plik_lite,
    "CMBlikes": _band_powers,
    "TT": _low_tt,
    "EE": _low_ee,
    "PlanckPrior": _planck_prior,
}


def form_of(likelihood: Likelihood) -> Form | None:
    """At the model's current point, if this is a known likelihood."""
    for method in ("logp", "alpha_beta_logp", "get_chi_squared", "log_likelihood"):
        module = getattr(likelihood, method, Likelihood).__module__
        if module.partition(".")[0] not in ("cobaya", "cobaya_clusters"):
            return None
    reader = _FORMS.get(likelihood.logp.__qualname__.removesuffix(".logp"))
    return reader(likelihood, inputs_of(likelihood)) if reader else None
