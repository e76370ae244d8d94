"""Tables 1-3 and the numbers behind Fig. 1-4 of Erickson, Cunha & Evrard 2011."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from cobaya.model import Model

from ...aliases import Array
from ..forecast.bias import Bias, Comparison, bias
from ..forecast.fisher import fisher
from ..forecast.matrix import Forecast, Width
from ..prediction import predict
from .shared import COUNTS, Table, example, remembering_model

#: blend_mu0 and blend_alpha for no, weak and strong evolution of the blends' mass bias.
CASES = ((0.75, 0.0), (0.5, 0.5), (0.25, 1.0))
AMPLITUDE, MASS_BIAS = ("blend_gamma?",), ("blend_mu0", "blend_alpha", "blend_beta")
VARIANCE = ("blend_var0", "blend_s?")
_WIDTHS: dict[str, Width] = {"sharp": 1e-3, "flat": "flat"}

PUBLISHED_MOMENTS = (
    (0.0076, 0.0389, 0.2503, 0.1110, -0.1299, 0.0491),
    (0.0040, 0.0470, 0.2500, 0.0760, -0.0497, 0.0097),
    (0.0004, 0.0551, 0.2499, 0.0475, 0.0111, -0.0163),
)
_PUBLISHED_SHIFTS = {
    "ombh2": -0.0001,
    "ommh2": 0.0009,
    "Omega_DE": -0.0401,
    "w": 0.1178,
    "ln_delta_zeta": round(math.log1p(0.0222 / 4.625), 4),
    "ns": -0.0015,
    "tau": 1e-7,
}
#: sigma(Omega_DE) and sigma(w), by the priors on the clean and on the blended clusters.
_PUBLISHED_ERRORS = {
    ("sharp", "sharp"): (0.002, 0.011),
    ("flat", "sharp"): (0.014, 0.046),
    ("flat", "flat"): (0.034, 0.109),
    ("0.1", "sharp"): (0.010, 0.030),
    ("0.1", "0.1"): (0.010, 0.030),
    ("0.1", "flat"): (0.013, 0.042),
}


def _sky(gamma1: float, case: tuple[float, float]) -> dict[str, float]:
    return {"blend_gamma1": gamma1, "blend_mu0": case[0], "blend_alpha": case[1]}


class Erickson:
    """The survey of projection_forecast.yaml, whose blends are the strong case at gamma1 = 0.17."""

    def __init__(self) -> None:
        self.model = remembering_model(example("projection_forecast"))
        self._shifts: dict[tuple[float, tuple[float, float]], Bias] = {}
        edges = np.array(self.model.likelihood[COUNTS].analysis.survey.z_edges)
        self.z = (edges[:-1] + edges[1:]) / 2

    @cached_property
    def forecast(self) -> Forecast:
        return fisher(self.model, progress=False)

    @cached_property
    def clean_model(self) -> Model:
        """Without blends, and with no priors on the mass proxy."""
        info = example("projection_forecast")
        del info["likelihood"][COUNTS]["projection"]
        params = {name: each for name, each in info["params"].items() if "blend_" not in name}
        for name in (name for name in params if name.startswith("proxy_")):
            params[name] = {"prior": {"min": -20, "max": 20}, "ref": params[name]["prior"]["loc"]}
        return remembering_model({**info, "params": params})

    def blended_fraction(self, gamma1: float, case: tuple[float, float] = CASES[2]) -> Array:
        """Eq. 9 in each redshift bin (Fig. 1)."""
        found = predict(self.model, _sky(gamma1, case))
        return np.average(found.blended_fraction, axis=1, weights=found.counts)

    def linear_shifts(self, gamma1: float, case: tuple[float, float] = CASES[2]) -> Bias:
        """Eq. 15 (Fig. 2)."""
        if (gamma1, case) not in self._shifts:
            pair = self.model, self.clean_model, _sky(gamma1, case)
            self._shifts[gamma1, case] = bias(*pair, exact=False, progress=False)
        return self._shifts[gamma1, case]

    @cached_property
    def exact_shifts(self) -> Bias:
        return bias(self.model, self.clean_model, progress=False)

    def shifts_with_clean_covariance(self) -> Bias:
        """Eq. 15 for a sky whose blends add to the counts but not to the sample covariance."""
        comparison = Comparison(self.model, self.clean_model)
        clean = Comparison(self.model, self.clean_model, {"blend_gamma1": 0}).sky
        for key, moments in comparison.sky.items():
            comparison.sky[key] = replace(moments, response=clean[key].response)
        return comparison.result(exact=False)

    def count_changes(self, gamma1: float) -> Array:
        """Fig. 3, (3, z): the mixture, its moment fit, and that fit shifted by Eq. 15."""
        shifts = self.linear_shifts(gamma1)
        shifted = {n: shifts.true_values[n] + shifts.linear[n] for n in shifts.forecast.names}
        found = [predict(self.model, _sky(gamma1, CASES[2]))]
        found += [predict(self.clean_model, each) for each in (shifts.moment_fit, shifted, None)]
        totals = np.array([each.counts.sum(1) for each in found])
        return totals[:3] / totals[3] - 1

    def errors(self, clean: str, blended: str) -> tuple[float, float]:
        """A row of Table 3. The example's own priors are the "0.1" ones."""
        chosen = {"proxy_*": clean, "blend_*": blended}
        widths = {names: _WIDTHS[kind] for names, kind in chosen.items() if kind in _WIDTHS}
        sigma = self.forecast.with_priors(widths).sigma
        return sigma["Omega_DE"], sigma["w"]

    def with_blend_priors(self, widths: Mapping[str, Width]) -> Forecast:
        """Fig. 4, in which the other parameters of the mass proxy are free."""
        flat = self.forecast.with_priors({"proxy_*": "flat", "blend_*": "flat"})
        return flat.with_priors(widths)

    def degradation(self, *known_to_5_percent: str) -> float:
        """sigma(w) over that with known blends."""
        forecast = self.with_blend_priors(dict.fromkeys(known_to_5_percent, 0.05))
        return forecast.sigma["w"] / self.errors("flat", "sharp")[1]

    def tables(self) -> dict[str, Table]:
        moments = []
        for case, published in zip(CASES, PUBLISHED_MOMENTS, strict=True):
            fit = self.linear_shifts(0.15, case).moment_fit
            moments += [(*case, "published", *published), (*case, "here", *fit.values())]
        exact, variant = self.exact_shifts, self.shifts_with_clean_covariance()
        shifts = [
            (
                name,
                published,
                exact.linear[name],
                exact.exact[name],
                exact.sigma[name],
                variant.linear[name],
            )
            for name, published in _PUBLISHED_SHIFTS.items()
        ]
        errors = [
            (*priors, published[0], found[0], published[1], found[1])
            for priors, published in _PUBLISHED_ERRORS.items()
            for found in [self.errors(*priors)]
        ]
        low, high = np.interp([0.4, 1], self.z, self.blended_fraction(0.17)).tolist()
        quoted = [
            ("Fig. 1: blended fraction at z = 0.4", 0.11, low),
            ("Fig. 1: blended fraction at z = 1", 0.22, high),
            ("Fig. 4: cost in sigma(w) of free blends", 2.4, self.degradation()),
            ("Fig. 4: with 0.05 on gamma", 2.0, self.degradation(*AMPLITUDE)),
            (
                "Fig. 4: with 0.05 on gamma and the bias",
                1.5,
                self.degradation(*AMPLITUDE, *MASS_BIAS),
            ),
            ("Fig. 4: with 0.05 on all eight", "below 1.1", self.degradation("blend_*")),
        ]
        return {
            "erickson_table1": Table(
                "Erickson et al., Table 1: the clean model with the mixture's moments",
                ("mu0", "alpha", "", *fit),
                moments,
            ),
            "erickson_table2": Table(
                "Erickson et al., Table 2: shifts from ignoring the blends",
                ("parameter", "published", "Eq. 15", "exact", "sigma", "Eq. 15, no blends in S"),
                shifts,
            ),
            "erickson_table3": Table(
                "Erickson et al., Table 3: errors with Planck",
                ("clean", "blended", "Omega_DE published", "here", "w published", "here"),
                errors,
            ),
            "erickson_figures": Table(
                "Erickson et al., numbers quoted from the figures",
                ("", "published", "here"),
                quoted,
            ),
        }
