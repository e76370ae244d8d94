"""Section 4 of Rozo et al. 2007, with Fisher matrices in place of its chains."""

from functools import cached_property

import numpy as np

from ...aliases import Array
from ..forecast.fisher import fisher
from ..forecast.matrix import Forecast, Width
from ..forecast.modes import modes
from ..mocks.survey import mock
from ..prediction import predict
from .shared import COUNTS, Table, example, remembering_model

#: Eq. 29 and 30, as powers of alpha, sigma8, Omega_m, M1 and h.
PUBLISHED_MODES = np.array([[0.97, 0.92, 0.29, -0.41, -0.45], [1.60, -0.26, 0.79, -0.29, 0.12]])
AMPLITUDE_PRIORS = (0.05, 0.10, 0.15, 0.20)
KNOWN_FINDER = dict.fromkeys(("signal_*", "completeness", "purity_*", "photoz_*"), 0.0)
_NO_COSMOLOGY: dict[str, Width] = {"ommh2": "flat", "H0": "flat"}


class Rozo:
    """The survey of maxbcg_mock.yaml, with the default covariance and with the paper's."""

    def __init__(self) -> None:
        info = example("maxbcg_mock")
        del info["likelihood"][COUNTS]["counts"]
        self.model = remembering_model(info)
        info["likelihood"][COUNTS]["covariance"] = "rozo07"
        self._printed_model = remembering_model(info)

    @cached_property
    def forecast(self) -> Forecast:
        return fisher(self.model, progress=False)

    @cached_property
    def printed(self) -> Forecast:
        """With the covariance of Appendix A."""
        return fisher(self._printed_model, progress=False)

    @cached_property
    def mocks(self) -> Array:
        """The counts of three surveys, (3, richness bins)."""
        return np.array([mock(self.model, seed=seed).counts[0] for seed in (1, 2, 3)])

    def known_finder(self, *, cosmological_priors: bool, printed: bool = False) -> Forecast:
        """Section 4.2."""
        forecast = (self.printed if printed else self.forecast).with_priors(KNOWN_FINDER)
        return forecast if cosmological_priors else forecast.with_priors(_NO_COSMOLOGY)

    def uncertain_finder(
        self, amplitudes: float, slope: float = 0.05, *, cosmological_priors: bool = False
    ) -> Forecast:
        """Section 4.3, with the paper's covariance. The prior on the slope is relative."""
        beta = slope * self.printed.values["signal_beta"]
        forecast = self.printed.with_priors({"signal_B?": amplitudes, "signal_beta": beta})
        return forecast if cosmological_priors else forecast.with_priors(_NO_COSMOLOGY)

    def results(self, printed: bool = False) -> dict[str, float]:
        found = modes(self.known_finder(cosmological_priors=False, printed=printed))
        cosines = np.abs(np.vecdot(found.exponents[:2], PUBLISHED_MODES))
        cosines /= np.linalg.norm(PUBLISHED_MODES, axis=1)
        forecast = self.known_finder(cosmological_priors=True, printed=printed)
        covariance = forecast.covariance_of(["ln_alpha", "ln_sigma8"])
        return {
            "cosine of mode 1 with Eq. 29": cosines[0],
            "cosine of mode 2 with Eq. 30": cosines[1],
            "error of mode 1": found.errors[0],
            "error of mode 2": found.errors[1],
            "dln sigma8 / dln alpha": covariance[0, 1] / covariance[0, 0],
        }

    def first_mode_errors(self) -> list[float]:
        """The circles of Fig. 11."""
        return [modes(self.uncertain_finder(width)).errors[0] for width in AMPLITUDE_PRIORS]

    def tables(self) -> dict[str, Table]:
        default, printed = self.results(), self.results(printed=True)
        published = (1, 1, 0.01, "0.04-0.05", -2)
        results = [
            (name, value, default[name], printed[name])
            for name, value in zip(default, published, strict=True)
        ]
        found = modes(self.known_finder(cosmological_priors=False))
        unit = PUBLISHED_MODES / np.linalg.norm(PUBLISHED_MODES, axis=1, keepdims=True)
        powers = [
            (index + 1, source, *rows[index].round(2))
            for index in range(2)
            for source, rows in (("published", unit), ("here", found.exponents))
        ]
        both = predict(self.model), predict(self._printed_model)
        chi2 = [
            (name, *(d @ np.linalg.solve(each.covariance, d) for each in both))
            for name, d in zip("ABC", self.mocks - both[0].counts, strict=True)
        ]
        scan = zip(AMPLITUDE_PRIORS, self.first_mode_errors(), strict=True)
        return {
            "rozo_fig8": Table(
                "Rozo et al., Fig. 8: chi2 of three mocks in nine bins",
                ("mock", "default covariance", "the paper's"),
                chi2,
            ),
            "rozo_modes": Table(
                "Rozo et al., Eq. 29-30: exponents, scaled to unit length",
                ("mode", "", "alpha", "sigma8", "Omega_m", "M1", "h"),
                powers,
            ),
            "rozo_fig9_10": Table(
                "Rozo et al., Fig. 9-10: a known cluster finder",
                ("", "published", "default covariance", "the paper's"),
                results,
            ),
            "rozo_fig11": Table(
                "Rozo et al., Fig. 11: the error of mode 1",
                ("prior on B0 and B1", "published", "here"),
                [(width, "below 0.05", error) for width, error in scan],
            ),
        }
