"""The Planck 2015 counts of Sunyaev-Zeldovich clusters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from ..aliases import Array, Values
from ..data.catalog import Catalog
from ..data.releases import Release
from ..errors import InputError, UnphysicalError
from ..selection.signal_to_noise import SignalToNoise, Sky
from ..survey.survey import STERADIANS_PER_DEG2, Survey
from .sz_survey import SZSurvey

_MANIFEST = Path(__file__).with_name("planck_sz_files.yaml")
# Where the patches' depths, relative to their mean, are tabulated: ln(theta500 / arcmin).
_LN_SIZES = np.linspace(0, 5.7, 20)
_NEAREST = 5e-4  # in z; a cluster's size and signal diverge at 0


@dataclass(frozen=True, eq=False)
class PlanckSelection(SignalToNoise):
    """The signal is Y500, over the noise that each patch has for a cluster of size theta500."""

    sizes: Any = None  #: theta500, in arcmin
    sky_fractions: Any = None  #: of each patch
    noise: Any = None  #: on Y500, in arcmin^2, (sizes, patches)

    @property
    def parameters(self) -> Mapping[str, str]:
        return {
            "sz_log10Y": r"\log_{10}Y_*",
            "sz_alpha": r"\alpha_Y",
            "sz_scatter": r"\sigma_{\ln Y}",
            "sz_bias": "1-b",
        }

    @property
    def redshift_knots(self) -> tuple[float, ...]:
        """Not kinks: the least detected mass falls as a power of z, and needs closer nodes."""
        return (0.002, 0.005, 0.01, 0.018, 0.03, 0.045, 0.07, 0.1, 0.15, 0.2, 0.8)

    def line(self, values: Values, z: Array) -> tuple[Array, float]:
        """For Y500 in arcmin^2."""
        return self._scaling(values, z)[0], values["sz_alpha"]

    def scatter(self, values: Values) -> float:
        return values["sz_scatter"]

    def _scaling(self, values: Values, z: Array) -> tuple[Array, Array]:
        """ln Y500 and ln theta500 at M = 1 Msun (Planck 2015 XXIV, arXiv:1502.01597)."""
        if not values["sz_bias"] > 0:
            raise UnphysicalError("sz_bias must be positive.")
        z, alpha, h70 = np.maximum(z, _NEAREST), values["sz_alpha"], values["h"] / 0.7
        hubble, _, transverse = values["cosmology"].background(z)
        ln_e, ln_distance = np.log(hubble / (70 * h70)), np.log(transverse / (500 * (1 + z)))
        ln_y = math.log(0.00472724 / h70**2) + math.log(10) * values["sz_log10Y"]
        ln_y += alpha * math.log(h70 * values["sz_bias"] / 6e14)
        ln_size = math.log(6.997) + math.log(values["sz_bias"] / (3e14 * h70**2)) / 3
        return ln_y + 2 / 3 * ln_e - 2 * ln_distance, ln_size - 2 / 3 * ln_e - ln_distance

    def ln_signal(self, values: Values, z: Array, ln_mass: Array) -> tuple[Array, Array]:
        ln_y, ln_size = self._scaling(values, z)
        ln_size = ln_size + ln_mass / 3
        noise = np.interp(np.exp(ln_size), *self._mean_noise)
        row = np.clip(ln_size / _LN_SIZES[1], 0, len(_LN_SIZES) - 1)
        return ln_y + values["sz_alpha"] * ln_mass - np.log(noise), row

    def _noise_at(self, sizes: Array) -> Array:
        """Linear in the size, also beyond the table."""
        return make_interp_spline(self.sizes, self.noise, k=1)(sizes)

    @cached_property
    def _mean_noise(self) -> tuple[Array, Array]:
        """Sizes, and the geometric mean of the noise over the sky."""
        sizes = np.concatenate([[0], self.sizes, np.geomspace(1.2 * self.sizes[-1], 1e6, 40)])
        return sizes, np.exp(np.average(np.log(self._noise_at(sizes)), 1, self.sky_fractions))

    @cached_property
    def sky(self) -> Sky:
        sizes = np.exp(_LN_SIZES)
        depth = np.interp(sizes, *self._mean_noise)[:, None] / self._noise_at(sizes)
        return Sky(self.sky_fractions / np.sum(self.sky_fractions), np.log(depth))


class PlanckSZ(SZSurvey):
    r"""The Planck 2015 cosmology sample, in redshift and signal-to-noise \cite{Planck:2015lwi}."""

    file_base_name = "planck_sz"

    @classmethod
    def release(cls) -> Release:
        return Release("Planck 2015 cluster", "PlanckSZ", "planck2015_sz", _MANIFEST)

    def published(self, folder: Path) -> Mapping[str, Any]:
        catalog, sizes, fractions, noise = (
            np.loadtxt(folder / f"SZ_{name}.txt") for name in ("cat", "thetas", "skyfracs", "ylims")
        )
        area = fractions.sum() * 4 * math.pi / STERADIANS_PER_DEG2
        survey = Survey.checked(self.z_edges, self.richness_edges, area)
        z, snr = catalog[:, 0], catalog[:, 2]
        if survey.richness_edges[0] < 6:
            raise InputError("`richness_edges` must start at 6 or above, the catalogue's cut.")
        counts = Catalog(z, snr).bin(survey.z_edges, survey.richness_edges).counts
        every, known = (np.histogram(x, survey.richness_edges)[0] for x in (snr, snr[z >= 0]))
        return {
            "area": area,
            "counts": counts * every / np.maximum(known, 1),
            "sizes": sizes,
            "sky_fractions": fractions,
            "noise": noise.reshape(len(sizes), len(fractions)),
        }
