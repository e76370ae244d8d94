"""The covariance of stacked profiles, for forecasts and mocks.

It is the sum of shape noise, structure along the line of sight, the clustering of the lenses (these
three in the Gaussian approximation), and the spread of halo masses within a bin.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import j0, j1

from ...aliases import Array, Values
from ...cosmology.distances import Distances
from ...cosmology.linear import LinearCosmology
from ...errors import InputError
from ...halos.correlation import WAVENUMBERS
from ...survey.sums import TINY, BinSums
from .geometry import Sources, ratio
from .stacking import PC2_PER_MPC2, StackedLensing

_ARCMIN2_PER_STERADIAN = (10800 / np.pi) ** 2
_MULTIPOLES = np.geomspace(1, 3e5, 3000)
_MEASURE = _MULTIPOLES**2 * np.log(_MULTIPOLES[1] / _MULTIPOLES[0]) / (2 * np.pi)


@dataclass(frozen=True)
class Noise:
    """The sources' effective number per square arcminute, and their ellipticity per component."""

    density_arcmin2: float
    shape_noise: float

    @property
    def power(self) -> float:
        return self.shape_noise**2 / (self.density_arcmin2 * _ARCMIN2_PER_STERADIAN)


def covariance(
    model: StackedLensing,
    noise: Noise,
    values: Values,
    sums: BinSums,
    distances: Distances,
    used: Array | bool = True,
    distortion: Array | float = 1.0,
) -> Array:
    """The covariance of each redshift bin's flattened signal; the bins are taken as independent.

    Only the bins that are `used` must have clusters. `distortion` multiplies the signal.
    """
    assert model.sources is not None
    cosmology, survey = sums.halos.cosmology, sums.grid.survey
    lenses, pairs = (
        model.lenses(sums, distances),
        model.pairs(sums.grid, model.assumed or distances),
    )
    response = model.response(sums.grid, cosmology.h, distances)
    number = lenses.number.sum(2)[None]
    total = sums.total_of_node_sums(number, sums.kernel * pairs.weight)[0]
    if np.any((total.ravel() < 1e-100) & used):
        raise InputError(
            "`lensing`: a bin has no clusters with sources behind them, so its noise is infinite. "
            "`exclude` the bin, or give deeper `sources`."
        )

    def variance_of_mean(at_nodes: Array, factor: Array | float) -> Array:
        """From the sums of single clusters' variances, as (z bins, richness bins, n)."""
        summed = sums.total_of_node_sums(at_nodes, sums.kernel * pairs.weight**2 * factor)
        return ratio(summed, total**2).transpose(1, 2, 0)

    white = noise.power * ratio(pairs.weight > 0, pairs.information)
    ring_area = np.pi * (model.outer**2 - model.inner**2)
    annuli, own = len(ring_area), np.arange(survey.shape[1])
    shape_noise = variance_of_mean(number, white / pairs.solid_angle) / ring_area
    per_cluster = variance_of_mean(number, 1.0)

    profiles = model.each_halo(values, lenses)
    stacks, in_bin = lenses.number[:, :, None] @ profiles, number[0]
    if (cells := sums.cells) is not None:  # the spread is about the mean of the whole bin
        sizes = np.diff(cells.starts, append=len(in_bin))
        stacks, in_bin = (np.repeat(cells.merge(x), sizes, axis=0) for x in (stacks, in_bin))
    residual = profiles - ratio(stacks, in_bin[..., None, None])
    spread = np.einsum("azm,azmr,azms->rsaz", lenses.number, residual, residual)
    scatter = variance_of_mean(spread.reshape(-1, *number.shape[1:]), response**2)
    factor = distortion * np.ones_like(shape_noise)
    scatter = scatter.reshape(*factor.shape, annuli) * factor[..., None] * factor[..., None, :]

    line_of_sight, bias = _LineOfSight(cosmology, distances, model.sources), sums.mean_bias()
    result = np.empty((survey.shape[0], *[factor[0].size] * 2))
    for i, weight in enumerate(survey.merge_slices(sums.radial_response()) * pairs.weight):
        weight = (weight + TINY) / (weight + TINY).sum()
        unit_angle = weight @ np.sqrt(pairs.solid_angle)
        window = _annulus_window(model.inner * unit_angle, model.outer * unit_angle)
        convergence = line_of_sight.spectrum(weight @ pairs.source_weight)
        structure = (window * (_MEASURE * convergence)) @ window.T
        clustering = _lens_spectrum(cosmology, sums.grid.z, weight) * (convergence + weight @ white)
        area = max(weight @ survey.solid_angle(sums.grid.z), TINY**0.5)
        clustered = (window * (_MEASURE * clustering / area)) @ window.T
        block = np.einsum("a,b,rs->arbs", bias[i], bias[i], clustered)
        block[own, :, own] += scatter[i] + per_cluster[i, :, None] * structure
        block[own, :, own] += shape_noise[i, :, None] * np.eye(annuli)
        block = block.reshape(result.shape[1:])
        result[i] = (block + block.T) / 2
    return result


def _annulus_window(inner: Array, outer: Array) -> Array:
    """J2(l theta) averaged over each annulus, (annuli, multipoles)."""
    low, high = np.outer(inner, _MULTIPOLES), np.outer(outer, _MULTIPOLES)
    integral = 2 * (j0(low) - j0(high)) + low * j1(low) - high * j1(high)
    # For small arguments the terms above cancel to below their rounding.
    return np.where(high < 0.01, (low**2 + high**2) / 16, 2 * integral / (high**2 - low**2))


def _lens_spectrum(cosmology: LinearCosmology, redshifts: Array, weight: Array) -> Array:
    """Limber's angular spectrum of unbiased lenses, in the shell that matches their spread."""
    z, radial = weight @ redshifts, cosmology.comoving_distance(redshifts)
    depth = np.sqrt(12 * weight @ (radial - weight @ radial) ** 2)
    distance = cosmology.transverse_distance(z)
    return cosmology.power(_MULTIPOLES / distance, z)[0] / (distance**2 * depth)


class _LineOfSight:
    """The matter between us and the sources, in shells."""

    def __init__(self, cosmology: LinearCosmology, distances: Distances, sources: Sources) -> None:
        edges = np.linspace(0, np.sqrt(sources.edges[-1]), 41) ** 2
        z = (edges[1:] + edges[:-1]) / 2
        # Past the Boltzmann code's last redshift, growth follows Omega_m(z)^0.23 / (1 + z).
        known = np.minimum(z, cosmology.z_max)
        shrink, known_omega = (1 + known) / (1 + z), cosmology.omega_m(known)
        omega = 1 / (1 + (1 / known_omega - 1) * shrink**3)
        growth = shrink * (omega / known_omega) ** 0.23
        # There the nonlinear spectrum is the same function of the linear variance at each k.
        variance = cosmology.power(WAVENUMBERS, known) * WAVENUMBERS**3
        boost = cosmology.nonlinear_power(WAVENUMBERS, known) * WAVENUMBERS**3 / variance
        power = [
            np.interp(row * shrunk**2, np.maximum.accumulate(row), factor) * row * shrunk**2
            for row, factor, shrunk in zip(variance, boost, growth, strict=True)
        ] / WAVENUMBERS**3
        distance = distances.angular(z) * (1 + z)
        limber = [
            np.interp(_MULTIPOLES / d, WAVENUMBERS, row, right=0) / d**2
            for d, row in zip(distance, power, strict=True)
        ]
        self._power = np.diff(distances.radial(edges))[:, None] * np.array(limber)
        density = cosmology.rho_cb * (1 + z[:, None]) ** 2 / PC2_PER_MPC2
        self._kernel = density * distances.inverse_critical(z, sources.z)

    def spectrum(self, source_weight: Array) -> Array:
        """The angular spectrum of the convergence, summed over slices with these weights."""
        return (self._kernel @ source_weight) ** 2 @ self._power
