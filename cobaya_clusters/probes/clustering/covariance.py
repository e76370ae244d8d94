"""The covariance of angular correlations, with each other and with lensing.

Each correlation is that of two projected fields. For Gaussian fields the covariance of (a, b) with
(c, d) is the integral over multipoles of (C_ac C_bd + C_ad C_bc) / area, with shot noise in each C.
The spectra are sums of independent radial waves, as in `survey.sample_variance`, so that they
need no Limber approximation and the covariance cannot be indefinite.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ...aliases import Array, Values
from ...cosmology.linear import LinearCosmology
from ...cosmology.spectra import LN_K, LN_K_STEP
from ...survey.grids import TINY, typical_distance
from ...survey.sums import BinSums
from ..harmonics import ARCMIN2_PER_STERADIAN, MEASURE, MULTIPOLES
from ..selection_bias import SelectionBias
from .galaxies import GalaxySample
from .model import Correlations
from .shells import Shell, redshift
from .tracers import convergence, divided

_STRIDE = 30
#: The multipoles at which spectra are computed.
_NODES = MULTIPOLES[np.r_[0 : len(MULTIPOLES) - 1 : _STRIDE, -1]]


class Pairs(NamedTuple):
    """Correlations of the fields `first` and `second`, each in the same annuli."""

    first: Array
    second: Array
    windows: Array  #: (annuli, multipoles)


@dataclass(frozen=True, eq=False)
class Fields:
    """The clusters of each bin, then the samples of galaxies, then any convergences."""

    signal: Array  #: (fields, fields, multipoles)
    shot: Array
    area: Array  #: steradians
    reach: Array  #: the two redshifts between which the matter in the convergences lies

    def covariance(self, one: Pairs, other: Pairs) -> Array:
        """(one's pairs x annuli, other's), but for the term of shot noise alone."""
        shot = np.diag(self.shot)[:, :, None]
        total = self.signal + shot
        c, d, weights = other.first, other.second, _from_nodes()
        kernel = (weights[:, None] * one.windows) @ other.windows.T
        rows = []
        for a, b in zip(one.first, one.second, strict=True):
            spectra = total[a, c] * total[b, d] + total[a, d] * total[b, c]
            spectra -= shot[a, c] * shot[b, d] + shot[a, d] * shot[b, c]
            rows.append(np.tensordot(spectra, kernel, 1).swapaxes(0, 1))
        areas = np.sqrt(np.outer(self.shared_area(one), self.shared_area(other)))
        return (rows / areas[:, None, :, None]).reshape(len(rows) * len(one.windows), -1)

    def shared_area(self, pairs: Pairs) -> Array:
        return np.minimum(self.area[pairs.first], self.area[pairs.second])


@cache
def _from_nodes() -> Array:
    """The weights that integrate a spectrum given at `_NODES`, (nodes, multipoles)."""
    units = np.eye(len(_NODES))
    return np.array([np.interp(np.log(MULTIPOLES), np.log(_NODES), row) for row in units]) * MEASURE


def fields(
    model: Correlations,
    sums: BinSums,
    values: Values,
    selection_bias: SelectionBias | None,
    sources: tuple[Array, Array] | None = None,
) -> Fields:
    """`sources` are redshifts, and for each convergence the weights (convergences, z) on them."""
    tracers, cosmology, survey = model.tracers, sums.halos.cosmology, sums.grid.survey
    bins, galaxies = range(survey.shape[0]), tracers.galaxies
    # Beyond these radial wavenumbers lies 2% of a sharp bin's power.
    most = np.clip(30 / np.diff(typical_distance(np.array(survey.z_edges))).min(), 0.08, 0.5)
    breaks = tracers.breaks(tracers.edges(sums, values), bins, galaxies)
    widest = 4 / (most * typical_distance(redshift(breaks[1:])))
    shell = Shell(tuple(divided(breaks, widest).tolist()))

    weights = [*tracers.of_clusters(sums, values, shell, bins)]
    if galaxies:
        weights.append(tracers.of_galaxies(cosmology, values, shell))
    if sources is not None:
        lensed = sources[1] @ convergence(cosmology, shell, sources[0])
        weights.append(lensed[:, :, None] * (np.arange(model.annuli.fields) == 0))
    signal = _spectra(cosmology, shell, np.concatenate(weights), most, model.nonlinear)

    # Wavelengths of about three times a separation make most of the correlation there.
    angles = np.clip(2 * math.sqrt(ARCMIN2_PER_STERADIAN) / _NODES, model.inner[0], model.outer[-1])
    boost = np.ones(signal.shape[1:])
    boost[: sums.counts.size] = model.selection(selection_bias, values, angles).reshape(
        -1, len(angles)
    )
    signal *= boost[:, None] * boost

    area, shot = np.full(len(signal), survey.solid_angle(sums.grid.z).max()), np.zeros(len(signal))
    radial = survey.merge_slices(sums.radial_response()) + TINY
    covered = radial @ survey.solid_angle(sums.grid.z) / radial.sum(1) + TINY**0.25
    area[: sums.counts.size] = np.repeat(covered, survey.shape[1])
    densities = [*(sums.counts / covered[:, None]).ravel(), *_per_steradian(galaxies)]
    shot[: len(densities)] = 1 / np.maximum(densities, TINY**0.25)
    return Fields(signal, shot, area, redshift(breaks[[0, -1]]))


def _per_steradian(galaxies: Sequence[GalaxySample]) -> list[float]:
    return [(each.density_arcmin2 or math.inf) * ARCMIN2_PER_STERADIAN for each in galaxies]


def _spectra(
    cosmology: LinearCosmology, shell: Shell, weights: Array, most: float, nonlinear: bool
) -> Array:
    """C_l of tracers with these `weights`, from radial wavenumbers up to `most`."""
    z = shell.z
    _, radial, transverse = cosmology.background(z)
    step = 2 * np.pi / (1.5 * np.ptp(radial) + 1000)  # so that the shell repeats well beyond itself
    along = np.arange(step / 2, most, step)
    power = (cosmology.nonlinear_power if nonlinear else cosmology.power)(np.exp(LN_K), z)
    amplitude = np.sqrt(power * step / np.pi) / (transverse * cosmology.growth(z))[:, None]
    phase, rows = np.outer(radial, along), len(LN_K) * np.arange(len(z))[:, None]
    waves = np.stack([np.cos(phase), np.sin(phase)], axis=1)

    signal = np.empty((len(weights), len(weights), len(_NODES)))
    for i, ell in enumerate(_NODES):
        k_squared = along**2 + ((ell**2 - 0.25) / transverse**2)[:, None]
        position = np.rint((0.5 * np.log(k_squared) - LN_K[0]) / LN_K_STEP).astype(int)
        field = amplitude.take(rows + position.clip(0, len(LN_K) - 1))[:, None] * waves
        projected = weights[..., 0] @ field.reshape(len(z), -1)
        if weights.shape[-1] > 1:
            field *= (along**2 / k_squared)[:, None]
            projected += weights[..., 1] @ field.reshape(len(z), -1)
        signal[:, :, i] = projected @ projected.T
    return signal
