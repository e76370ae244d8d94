"""The covariance of stacked profiles, for forecasts and mocks.

It is the sum of shape noise, structure along the line of sight, the clustering of the lenses (these
three in the Gaussian approximation), and the spread of halo masses within a bin.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import j0, j1

from ..aliases import Array, Values
from ..cosmology.linear import LinearCosmology
from ..errors import InputError
from ..halos.nonlinear import WAVENUMBERS, halofit
from .lensing import PC2_PER_MPC2, Lenses, StackedLensing
from .lensing_geometry import Distances, Sources, ratio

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
    lenses: Lenses,
    distances: Distances,
    area: float,
) -> Array:
    """The covariance of the flattened signal, for a survey of `area` steradians."""
    assert model.sources is not None
    pairs = model.pairs(lenses, distances)
    share = model.redshift_weights(lenses, pairs)
    if not (share.sum(2) > 0).all():
        raise InputError(
            "`lensing`: a bin has no clusters with sources behind them, so its noise is infinite. "
            "Remove the bin, or give deeper `sources`."
        )
    # Summed over redshift, this is one over the effective number of clusters.
    dilution = ratio(share**2, lenses.fine_counts)
    z_bins, richness_bins, _ = share.shape
    annuli, own = len(model.inner), np.arange(richness_bins)

    per_cluster = noise.power * ratio(pairs.weight > 0, pairs.information * pairs.solid_angle)
    shape_noise = dilution @ per_cluster
    ring_area = np.pi * (model.outer**2 - model.inner**2)
    scatter = _mass_scatter(model, values, lenses, distances, dilution * pairs.response**2)
    line_of_sight = _LineOfSight(lenses.cosmology, distances, model.sources)
    node_bias = (lenses.weights * lenses.bias).sum(2)
    bias = (share * (node_bias @ lenses.to_fine.T)).sum(2)

    result = np.zeros((z_bins, richness_bins, annuli) * 2)
    for i in range(z_bins):
        weight = share[i].mean(0)
        unit_angle = weight @ np.sqrt(pairs.solid_angle)
        window = _annulus_window(model.inner * unit_angle, model.outer * unit_angle)
        convergence = line_of_sight.spectrum(weight @ pairs.source_weight)
        shot = (window * (_MEASURE * convergence)) @ window.T
        white = noise.power * weight @ ratio(pairs.weight > 0, pairs.information)
        clustering = _lens_spectrum(lenses, weight) * (convergence + white) / area
        clustered = (window * (_MEASURE * clustering)) @ window.T
        block = np.einsum("a,b,rs->arbs", bias[i], bias[i], clustered)
        block[own, :, own] += scatter[i] + np.multiply.outer(dilution[i].sum(1), shot)
        block[own, :, own] += np.multiply.outer(shape_noise[i], np.diag(1 / ring_area))
        result[i, :, :, i] = block
    return result.reshape(z_bins * richness_bins * annuli, -1)


def _annulus_window(inner: Array, outer: Array) -> Array:
    """J2(l theta) averaged over each annulus, (annuli, multipoles)."""
    low, high = np.outer(inner, _MULTIPOLES), np.outer(outer, _MULTIPOLES)
    integral = 2 * (j0(low) - j0(high)) + low * j1(low) - high * j1(high)
    # For small arguments the terms above cancel to below their rounding.
    return np.where(high < 0.01, (low**2 + high**2) / 16, 2 * integral / (high**2 - low**2))


def _lens_spectrum(lenses: Lenses, weight: Array) -> Array:
    """Limber's angular spectrum of unbiased lenses, whose fine redshifts have these weights."""
    cosmology, z = lenses.cosmology, weight @ lenses.fine_z
    radial = cosmology.comoving_distance(lenses.fine_z)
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
        power = halofit(cosmology.power(WAVENUMBERS, known) * growth[:, None] ** 2, omega)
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


def _mass_scatter(
    model: StackedLensing, values: Values, lenses: Lenses, distances: Distances, weight: Array
) -> Array:
    """The covariance of single halos' profiles, summed over redshift with `weight`."""
    profiles = model.profiles(values, lenses, distances, each_halo=True)
    residual = profiles - lenses.weights[:, :, None] @ profiles
    nodes = (lenses.weights[..., None] * residual).swapaxes(2, 3) @ residual
    # The nearest node keeps the sum positive, which interpolation does not promise.
    nearest = np.abs(lenses.fine_z[:, None] - lenses.z).argmin(1)
    scatter = np.einsum("iaz,azrs->iars", weight @ np.eye(len(lenses.z))[nearest], nodes)
    factor = model.distortion(values) * np.ones(scatter.shape[:3])
    return scatter * factor[..., None] * factor[..., None, :]
