"""Halo mass functions, each as f(sigma) in dn/dlnM = f rho_cb / M |dln sigma / dln M|."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import gamma

from ..aliases import Array
from ..errors import UnphysicalError
from ..options import number, unknown
from ..parts import Part
from .definitions import MassDefinition
from .peaks import DELTA_C, Peaks, collapse_threshold


class Simulated(NamedTuple):
    """The masses, in Msun/h, and the highest redshift of the halos to which a fit was made."""

    lightest_h: float = 0.0
    heaviest_h: float = math.inf
    z_max: float = math.inf

    def holds(self, peaks: Peaks) -> Array:
        mass_h = peaks.mass * peaks.cosmology.h
        return (self.lightest_h <= mass_h) & (mass_h <= self.heaviest_h) & (peaks.z <= self.z_max)


@dataclass(frozen=True)
class MassFunction(Part, ABC):
    """A fit to simulations. Fields are its settings in the YAML.

    The values of its `parameters`, and of its `cosmological` ones, are in `peaks.values`.
    """

    default_definition: ClassVar[str] = "200m"
    simulations: ClassVar[Simulated] = Simulated()
    least_z_max: ClassVar[float] = 0.0  #: how far it reads the cosmology, whatever the survey

    @abstractmethod
    def multiplicity(self, peaks: Peaks) -> Array:
        """f(sigma), of shape (z, mass)."""

    def check(self, definition: MassDefinition) -> None:
        """Raise InputError unless the fit holds for these masses; by default, only its own."""
        definition.require(
            type(self).__name__, [str(MassDefinition.parse(self.default_definition))]
        )

    def simulated(self, peaks: Peaks) -> Array:
        """True, (z, mass), where the fit is not an extrapolation."""
        return self.simulations.holds(peaks)

    def without_baryons(self, peaks: Peaks) -> Peaks:
        """The halos of a gravity-only simulation that these correspond to, for their bias."""
        return peaks

    def prior_warning(self, draws: Mapping[str, Array]) -> str | None:
        """What to tell the user about draws from the prior, which are by CAMB's names."""
        return None


@dataclass(frozen=True)
class Jenkins01SO180(MassFunction):
    """Jenkins et al. 2001, Eq. B3: spheres at 180 times the mean density."""

    default_definition = "180m"

    def check(self, definition: MassDefinition) -> None:
        # Rozo et al. 2007 use it, unchanged, for 200m.
        definition.require("The mass function jenkins01_so180", ["180m", "200m"])

    def multiplicity(self, peaks: Peaks) -> Array:
        return 0.301 * np.exp(-(np.abs(0.64 - np.log(peaks.sigma)) ** 3.82))

    def simulated(self, peaks: Peaks) -> Array:
        return (math.exp(-1) < peaks.sigma) & (peaks.sigma < math.exp(0.5))


_TINKER_LN_DELTA = np.log([200, 300, 400, 600, 800, 1200, 1600, 2400, 3200])


def _tinker_parameters(table: Array, delta_mean: Array) -> Array:
    """Each row of `table` at these overdensities: linear in ln Delta, also past the ends.

    Holding the end values instead would put a kink in the posterior where Omega_m carries a
    critical or virial overdensity out of the table.
    """
    ln_delta = np.log(delta_mean)
    left = np.searchsorted(_TINKER_LN_DELTA[1:-1], ln_delta)
    low, high = _TINKER_LN_DELTA[left], _TINKER_LN_DELTA[left + 1]
    return table[:, left] + (table[:, left + 1] - table[:, left]) * (ln_delta - low) / (high - low)


@lru_cache(maxsize=32)
def _tinker08_at(z_bytes: bytes, delta_bytes: bytes) -> tuple[Array, Array, Array, Array]:
    """A, a, b and c, each (z, 1). With a mean overdensity they are the same at every step."""
    expansion, delta = 1 + np.frombuffer(z_bytes)[:, None], np.frombuffer(delta_bytes)[:, None]
    amplitude, a, b, c = _tinker_parameters(Tinker08.TABLE, delta)
    alpha = 10 ** -((0.75 / np.log10(delta / 75)) ** 1.2)
    return amplitude * expansion**-0.14, a * expansion**-0.06, b / expansion**alpha, c


def check_tinker(fit: str, definition: MassDefinition) -> None:
    """Tinker's simulations span 200-3200 times the mean density: about 1000c today."""
    definition.require_within(fit, mean=(170, 3200), critical=(170, 1000))


@dataclass(frozen=True)
class Tinker08(MassFunction):
    """Tinker et al. 2008, Eq. 3 and 5-8, with Table 2."""

    simulations = Simulated(1e11, 1e15, 2.5)
    TABLE: ClassVar[Array] = np.array(
        [
            [0.186, 0.200, 0.212, 0.218, 0.248, 0.255, 0.260, 0.260, 0.260],  # A
            [1.47, 1.52, 1.56, 1.61, 1.87, 2.13, 2.30, 2.53, 2.66],  # a
            [2.57, 2.25, 2.05, 1.87, 1.59, 1.51, 1.46, 1.44, 1.41],  # b
            [1.19, 1.27, 1.34, 1.45, 1.58, 1.80, 1.97, 2.24, 2.44],  # c
        ]
    )

    def check(self, definition: MassDefinition) -> None:
        check_tinker("The mass function tinker08", definition)

    def multiplicity(self, peaks: Peaks) -> Array:
        at = peaks.z.astype(float).tobytes(), peaks.delta_mean.tobytes()
        return _tinker_form(peaks.sigma, *_tinker08_at(*at))


def _tinker_form(sigma: Array, amplitude: Array, a: Array, b: Array, c: Array) -> Array:
    return amplitude * ((b / sigma) ** a + 1) * np.exp(-c / sigma**2)


@lru_cache(maxsize=32)
def _tinker10_bias_at(delta_bytes: bytes) -> tuple[Array, Array, Array]:
    """A, a and C of Table 2, each (z, 1)."""
    y = np.log10(np.frombuffer(delta_bytes)[:, None])
    cutoff = np.exp(-((4 / y) ** 4))
    return 1 + 0.24 * y * cutoff, 0.44 * y - 0.88, 0.019 + 0.107 * y + 0.19 * cutoff


def tinker10_bias(nu: Array, delta_mean: Array) -> Array:
    """Tinker et al. 2010, Eq. 6 with Table 2, for nu = 1.686 / sigma and overdensities (z, 1)."""
    low, power, high = _tinker10_bias_at(np.asarray(delta_mean, float).tobytes())
    return 1 - low / (1 + (1.686 / nu) ** power) + 0.183 * nu**1.5 + high * nu**2.4


@dataclass(frozen=True)
class Tinker10(MassFunction):
    """Tinker et al. 2010, Eq. 8-12, with Table 4. The evolution stops at z = 3.

    With `normalise`, the amplitude evolves so that matter stays unbiased with respect to itself
    (Eq. 7). Without, it keeps its value at z = 0, as in pyccl's default.
    """

    normalise: bool = True

    simulations = Tinker08.simulations
    _TABLE: ClassVar[Array] = np.array(
        [
            [0.368, 0.363, 0.385, 0.389, 0.393, 0.365, 0.379, 0.355, 0.327],  # alpha
            [0.589, 0.585, 0.544, 0.543, 0.564, 0.623, 0.637, 0.673, 0.702],  # beta
            [0.864, 0.922, 0.987, 1.09, 1.20, 1.34, 1.50, 1.68, 1.81],  # gamma
            [-0.729, -0.789, -0.910, -1.05, -1.20, -1.26, -1.45, -1.50, -1.49],  # phi
            [-0.243, -0.261, -0.261, -0.273, -0.278, -0.301, -0.301, -0.319, -0.336],  # eta
        ]
    )

    def check(self, definition: MassDefinition) -> None:
        check_tinker("The mass function tinker10", definition)

    def multiplicity(self, peaks: Peaks) -> Array:
        delta = peaks.delta_mean
        # Past the table's end, eta would make the integral of Eq. 7 diverge.
        amplitude, beta, width, phi, eta = _tinker_parameters(self._TABLE, delta)
        eta = np.maximum(eta, self._TABLE[-1, -1])

        def shape(nu: Array, expansion: Array | float) -> Array:
            return (
                (1 + (beta * expansion**0.2 * nu) ** (-2 * phi * expansion**-0.08))
                * nu ** (1 + 2 * eta * expansion**0.27)
                * np.exp(-0.5 * width * expansion**-0.01 * nu**2)
            )

        expansion = 1 + np.minimum(peaks.z, 3)
        if self.normalise:
            # The integrand falls as slowly as nu^0.02 towards zero: a double-exponential rule.
            t = np.linspace(-6.3, 2.4, 40)
            nu = np.exp(t - np.exp(-t))
            weight = tinker10_bias(nu, delta) * (1 + np.exp(-t))
            today, then = ((weight * shape(nu, e)).sum(1, keepdims=True) for e in (1.0, expansion))
            amplitude = amplitude * today / then
        return amplitude * shape(1.686 / peaks.sigma, expansion)


def _sheth_tormen_form(a_nu2: Array, amplitude: Array | float, p: Array | float) -> Array:
    return amplitude * np.sqrt(2 / np.pi * a_nu2) * (1 + a_nu2**-p) * np.exp(-a_nu2 / 2)


@dataclass(frozen=True)
class ShethTormenSettings:
    """The settings that the Sheth-Tormen mass function and bias share."""

    a: float = 0.707
    p: float = 0.3
    delta_c: float = DELTA_C

    def __post_init__(self) -> None:
        number("sheth_tormen99: a", self.a, above=0)
        number("sheth_tormen99: p", self.p, above=-1, at_most=0.49)
        number("sheth_tormen99: delta_c", self.delta_c, above=0)


@dataclass(frozen=True)
class ShethTormen99(ShethTormenSettings, MassFunction):
    """Sheth & Tormen 1999, Eq. 10, normalised to put all mass in halos (A = 0.3222 at p = 0.3)."""

    default_definition = "vir"
    simulations = Simulated(z_max=4)

    def check(self, definition: MassDefinition) -> None:
        definition.require("The mass function sheth_tormen99", ["vir", "fof", "180m", "200m"])

    def multiplicity(self, peaks: Peaks) -> Array:
        amplitude = 1 / (1 + 2**-self.p * math.gamma(0.5 - self.p) / math.sqrt(math.pi))
        return _sheth_tormen_form(self.a * (self.delta_c / peaks.sigma) ** 2, amplitude, self.p)


@dataclass(frozen=True)
class Despali16(MassFunction):
    """Despali et al. 2016, Eq. 7 and 12: spheres at any overdensity, scaled to the virial one."""

    default_definition = "vir"
    simulations = Simulated(1e10, 1e15, 1.25)

    def check(self, definition: MassDefinition) -> None:
        definition.require_within("The mass function despali16", (170, 2000), (170, 2000))

    def coefficients(self, peaks: Peaks) -> tuple[Array, Array, Array]:
        """A, a and p of the Sheth-Tormen form, each of shape (z, 1)."""
        x = np.log10(peaks.delta_mean / MassDefinition("vir").delta_mean(peaks.omega_m))
        return (
            0.3292 - 0.1362 * x,
            0.7665 + 0.2263 * x + 0.4332 * x**2,
            0.2488 + 0.2554 * x - 0.1151 * x**2,
        )

    def multiplicity(self, peaks: Peaks) -> Array:
        amplitude, a, p = self.coefficients(peaks)
        nu = collapse_threshold(peaks.omega_m) / peaks.sigma
        return _sheth_tormen_form(a * nu**2, amplitude, p)


@dataclass(frozen=True)
class Bocquet16(MassFunction):
    """Bocquet et al. 2016, Table 2: the Magneticum simulations, with baryons or without."""

    hydro: bool = True

    simulations = Simulated(7e12, 7e15, 2)
    # A, a, b, c at z = 0, then their powers of 1 + z.
    _TABLE: ClassVar[dict[tuple[str, bool], tuple[float, ...]]] = {
        ("200m", False): (0.175, 1.53, 2.55, 1.19, -0.012, -0.040, -0.194, -0.021),
        ("200m", True): (0.228, 2.15, 1.69, 1.30, 0.285, -0.058, -0.366, -0.045),
        ("200c", False): (0.222, 1.71, 2.24, 1.46, 0.269, 0.321, -0.621, -0.153),
        ("200c", True): (0.202, 2.21, 2.00, 1.57, 1.147, 0.375, -1.074, -0.196),
        ("500c", False): (0.241, 2.18, 2.35, 2.02, 0.370, 0.251, -0.698, -0.310),
        ("500c", True): (0.180, 2.29, 2.44, 1.97, 1.088, 0.150, -1.008, -0.322),
    }

    def check(self, definition: MassDefinition) -> None:
        definition.require("The mass function bocquet16", ["200m", "200c", "500c"])

    def multiplicity(self, peaks: Peaks) -> Array:
        row = self._TABLE[str(peaks.definition), self.hydro]
        evolved = (row[i] * (1 + peaks.z) ** row[i + 4] for i in range(4))
        return _tinker_form(peaks.sigma, *evolved) * self._mass_ratio(peaks)

    @staticmethod
    def _mass_ratio(peaks: Peaks) -> Array | float:
        """The paper's fit to M / M200m, in which Omega_m is today's and M is in Msun."""
        if peaks.definition.kind == "m":
            return 1.0
        z, omega = peaks.z, peaks.cosmology.omega_m0
        slope: Array | float
        if peaks.definition.delta == 200:
            bump = np.exp(-(((0.721 + 0.035 / omega - z) / (0.628 + 0.164 / omega)) ** 2))
            offset = 0.0354 + omega**0.09 + (0.0456 + 0.0268 / omega) * bump
            slope = -0.0167 + 0.0218 * omega + (0.00652 - 0.00686 * omega) * z
        else:
            pole = 0.254 / omega - 0.365
            if pole <= 0:
                raise UnphysicalError("bocquet16 is singular for 500c above Omega_m = 0.695")
            offset = (0.880 + 0.329 * omega) * ((1 + 0.0431 / omega) * z + pole) / (z + pole)
            slope = -0.017 + 0.00374 * omega
        return offset + slope * np.log(peaks.mass)


@dataclass(frozen=True)
class Castro23(MassFunction):
    """Euclid Collaboration: Castro et al. 2023, for virial masses from one of four halo finders."""

    finder: str = "rockstar"

    default_definition = "vir"
    simulations = Simulated(1e13, z_max=2)
    # a1, a2, az, p1, p2, q1, q2, qz
    _TABLE: ClassVar[dict[str, tuple[float, ...]]] = {
        "rockstar": (0.7962, 0.1449, -0.0658, -0.5612, -0.4743, 0.3688, -0.2804, 0.0251),
        "ahf": (0.7937, 0.1119, -0.0693, -0.5689, -0.4522, 0.3652, -0.2628, 0.0376),
        "subfind": (0.7953, 0.1667, -0.0642, -0.6265, -0.4907, 0.3215, -0.2993, 0.0330),
        "velociraptor": (0.7987, 0.1227, -0.0523, -0.5912, -0.4088, 0.3634, -0.2732, 0.0715),
    }

    def __post_init__(self) -> None:
        if str(self.finder).lower() not in self._TABLE:
            raise unknown("halo finder of castro23", self.finder, self._TABLE)

    def check(self, definition: MassDefinition) -> None:
        definition.require("The mass function castro23", ["vir"])

    def multiplicity(self, peaks: Peaks) -> Array:
        return np.exp(self.ln_multiplicity(peaks.sigma, peaks.slope, peaks.omega_cb))

    def ln_multiplicity(self, sigma: Array, slope: Array, omega_cb: Array) -> Array:
        """ln f, which stays finite where f underflows."""
        a1, a2, az, p1, p2, q1, q2, qz = self._TABLE[self.finder.lower()]
        # Above about 1e17 Msun the slope in radius passes -1.6, and the norm below has a pole.
        radial_slope = np.maximum(3 * slope, -1.6)
        a = (a1 + a2 * (radial_slope + 0.6125) ** 2) * omega_cb**az
        p = p1 + p2 * (radial_slope + 0.5)
        q = (q1 + q2 * (radial_slope + 0.5)) * omega_cb**qz
        norm = 2 ** (q / 2 - 1) * (gamma(q / 2) + 2**-p * gamma(q / 2 - p))
        a_nu2 = a * (collapse_threshold(omega_cb) / sigma) ** 2
        return np.log((1 + a_nu2**-p) / norm) + (q * np.log(a_nu2) - a_nu2) / 2


#: The published formulae, by name.
FORMULAE: dict[str, type[MassFunction]] = {
    "bocquet16": Bocquet16,
    "castro23": Castro23,
    "despali16": Despali16,
    "jenkins01_so180": Jenkins01SO180,
    "sheth_tormen99": ShethTormen99,
    "tinker08": Tinker08,
    "tinker10": Tinker10,
}
