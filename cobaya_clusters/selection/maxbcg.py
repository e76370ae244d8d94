"""The selection of Rozo et al. 2007: occupation, signal matrix, completeness and purity."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.special import gammaln, ndtr, pdtrc

from ..aliases import Array, Values
from ..errors import InputError, UnphysicalError
from ..options import unknown
from . import signal
from .base import MassRange, Selection
from .cells import Edges, richness_cells

_LABELS = {
    "hod_lnM1": r"\ln(M_1/M_\odot)",
    "hod_alpha": r"\alpha",
    "signal_B0": "B_0",
    "signal_B1": "B_1",
    "signal_beta": r"\beta",
    "completeness": "c",
    "purity_p0": "p_0",
    "purity_p1": "p_1",
}
_MAX_TRUE_RICHNESS = 20_000
_MAX_LN_SATELLITES = 20.0


def _last_true_richness(edges: Edges, B0: float, beta: float) -> int:
    """The N_t above which the whole band lies beyond the last finite edge."""
    top = edges[-1] if math.isfinite(edges[-1]) else edges[-2]
    last = signal.true_richness_reaching(top, B0, beta, -5)
    if last > _MAX_TRUE_RICHNESS:
        raise UnphysicalError(
            f"signal_B0 and signal_beta put halos of more than {_MAX_TRUE_RICHNESS} galaxies "
            f"below richness {top:g}."
        )
    return math.ceil(last)


@lru_cache(maxsize=4)
def _response(
    edges: Edges, first: int, B0: float, B1: float, beta: float, p0: float, p1: float
) -> tuple[Array, Array]:
    """N_t from `first`, and Eq. A7 for each, (bins, N_t)."""
    n_true = np.arange(first, max(first, _last_true_richness(edges, B0, beta)) + 1.0)
    cells = richness_cells(edges, True)
    purity = signal.purity(cells.centres, p0, p1)
    if purity.min() < 1e-30:
        raise UnphysicalError("purity_p0 and purity_p1 leave no real clusters.")
    above = signal.SignalMatrix.at(n_true, B0, B1, beta).at_least(np.array(cells.edges)[:, None])
    return n_true, cells.merge((above[:-1] - above[1:]) / purity[:, None])


@dataclass(frozen=True)
class MaxBCG(Selection):
    """A central and Poisson satellites (Eq. 4), or section 4.1's `occupation: gaussian`.

    Halos with fewer than `min_true_richness` galaxies are never detected. Without such a cut every
    halo's central could be seen as a cluster, and the counts would depend on the lowest mass.
    """

    min_true_richness: int = 4
    occupation: str = "poisson"

    integer_richness = True

    def __post_init__(self) -> None:
        if self.occupation not in ("poisson", "gaussian"):
            raise unknown("`selection: occupation`", self.occupation, ("poisson", "gaussian"))
        if not 1 <= self.min_true_richness <= _MAX_TRUE_RICHNESS:
            raise InputError(
                f"`selection: min_true_richness` must be between 1 and {_MAX_TRUE_RICHNESS}."
            )

    @property
    def parameters(self) -> Mapping[str, str]:
        if self.occupation == "poisson":
            return _LABELS
        return {**_LABELS, "hod_variance_ratio": r"\mathrm{Var}(N_t)/\langle N_\mathrm{sat}\rangle"}

    def check_bins(self, edges: Edges, z_min: float, z_max: float) -> None:
        if edges[0] <= 1:
            raise InputError(
                "`richness_edges` must start above 1 with `selection: maxbcg`: "
                "its purity is singular at a richness of 1."
            )
        for low, high in pairwise(edges):
            if math.ceil(low) >= high:
                raise InputError(
                    f"`richness_edges`: no whole number lies in [{low:g}, {high:g}), and the "
                    "richnesses of `selection: maxbcg` are whole numbers. Widen that bin."
                )

    def check_bounds(self, values: Values, z_min: float, z_max: float) -> None:
        if not 0 <= values["completeness"] <= 1:
            raise UnphysicalError("completeness must be between 0 and 1.")

    def _variance_ratio(self, values: Values) -> float:
        return 1.0 if self.occupation == "poisson" else values["hod_variance_ratio"]

    def mass_range(self, values: Values, edges: Edges, z: Array) -> MassRange:
        alpha, ratio = values["hod_alpha"], self._variance_ratio(values)
        B0, beta = values["signal_B0"], values["signal_beta"]
        if not (alpha > 0 and ratio > 0 and 0.12 < beta < 10):
            raise UnphysicalError(
                "Richness must rise with mass: hod_alpha and hod_variance_ratio must be positive, "
                "and signal_beta between 0.12 and 10."
            )
        if abs(B0) > 10 or abs(values["signal_B1"]) > 30:
            raise UnphysicalError("signal_B0 must lie within +-10, and signal_B1 within +-30.")
        last = max(_last_true_richness(edges, B0, beta), self.min_true_richness)
        fewest = max(signal.true_richness_reaching(edges[0], B0, beta, 10), self.min_true_richness)
        satellites = fewest - 1
        # Halos with a mean far below `satellites` contribute as mean^satellites dn/dlnM, where
        # dn/dlnM goes as 1/M; the sum converges only if the first factor wins.
        decay = satellites - 1 / alpha
        ln_low = math.log(satellites) - 1 - 8 / decay if decay > 0.3 else -math.inf
        if self.occupation == "gaussian" and satellites > 0.5:
            ln_low = 2 * math.log(math.sqrt(12 * ratio + satellites - 0.5) - math.sqrt(12 * ratio))
        high = last + 4 * math.sqrt(ratio * last) + 20 * ratio
        ln_high = math.log(high) if math.isfinite(edges[-1]) else math.inf
        ln_M1 = values["hod_lnM1"]
        width = math.sqrt(ratio / last) / alpha
        return MassRange(ln_M1 + ln_low / alpha, ln_M1 + ln_high / alpha, width)

    @staticmethod
    def _ln_satellites(values: Values, ln_mass: Array) -> Array:
        """Eq. 4."""
        ln_mean = values["hod_alpha"] * (ln_mass - values["hod_lnM1"])
        return np.minimum(np.maximum(ln_mean, -100), _MAX_LN_SATELLITES)

    def probability(self, values: Values, edges: Edges, z: Array, ln_mass: Array) -> Array:
        matrix = values["signal_B0"], values["signal_B1"], values["signal_beta"]
        purity = values["purity_p0"], values["purity_p1"]
        n_true, response = _response(edges, int(self.min_true_richness), *matrix, *purity)
        ln_mean = self._ln_satellites(values, ln_mass)
        mean, is_open = np.exp(ln_mean), math.isinf(edges[-1])
        if self.occupation == "poisson":
            exponent = (n_true - 1)[:, None] * ln_mean - mean - gammaln(n_true)[:, None]
            occupation = np.exp(np.maximum(exponent, -600))  # denormal numbers are slow
            richer = pdtrc(n_true[-1] - 1, mean) if is_open else 0.0
        else:
            limits = np.append(n_true, n_true[-1] + 1)[:, None] - 1.5  # rounded to whole satellites
            above = ndtr((mean - limits) / np.sqrt(values["hod_variance_ratio"] * mean))
            occupation, richer = above[:-1] - above[1:], above[-1]
        probability = response @ occupation  # Eq. A6
        if is_open:  # Richer halos all land in the open bin, where purity hardly changes.
            typical = signal.SignalMatrix.at(np.maximum(1 + mean, n_true[-1] + 1), *matrix)
            n_obs = np.clip(typical.centre, typical.low, typical.high)
            probability[-1] += richer / np.maximum(signal.purity(n_obs, *purity), 1e-30)
        return (values["completeness"] * probability)[:, None]

    def purity(self, values: Values, richness: Array, z: Array, ln_mass: Array) -> Array:
        return signal.purity(richness, values["purity_p0"], values["purity_p1"])

    def draw_true_richness(self, values: Values, ln_mass: Array, rng: np.random.Generator) -> Array:
        """N_t, the central included."""
        mean = np.exp(self._ln_satellites(values, ln_mass))
        if self.occupation == "poisson":
            return 1.0 + rng.poisson(mean)
        return 1 + np.rint(rng.normal(mean, np.sqrt(values["hod_variance_ratio"] * mean)))

    def draw(self, values: Values, z: Array, ln_mass: Array, rng: np.random.Generator) -> Array:
        n_true = self.draw_true_richness(values, ln_mass, rng)
        seen = np.flatnonzero(n_true >= self.min_true_richness)
        seen = seen[rng.random(len(seen)) < values["completeness"]]
        richness = np.full(len(n_true), np.nan)
        richness[seen] = signal.SignalMatrix.at(
            n_true[seen], values["signal_B0"], values["signal_B1"], values["signal_beta"]
        ).draw(rng)
        return richness
