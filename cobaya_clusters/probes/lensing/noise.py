"""The covariance of stacked profiles, for forecasts and mocks.

It is the sum of shape noise, structure along the line of sight, the clustering of the lenses (these
three in the Gaussian approximation), and the spread of halo masses within a bin.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from scipy.linalg import block_diag

from ...aliases import Array, Values
from ...cosmology.distances import Distances
from ...cosmology.linear import LinearCosmology
from ...errors import InputError
from ...halos.correlation import WAVENUMBERS
from ...survey.sums import TINY, BinSums
from ..harmonics import ARCMIN2_PER_STERADIAN, MEASURE, MULTIPOLES, shear_window
from ..selection_bias import bin_centres
from .geometry import Sources, ratio, unit_length
from .stacking import PC2_PER_MPC2, StackedLensing


@dataclass(frozen=True)
class Noise:
    """The sources' effective number per square arcminute, and their ellipticity per component."""

    density_arcmin2: float
    shape_noise: float

    @property
    def power(self) -> float:
        return self.shape_noise**2 / (self.density_arcmin2 * ARCMIN2_PER_STERADIAN)


@runtime_checkable
class SharedStructure(Protocol):
    """A probe that sees some of the same structure, and gives that part of this covariance too.

    With both from one set of spectra, the joint covariance is positive definite.
    """

    def lensing_covariance(self, sums: BinSums, values: Values) -> tuple[Array, Array]:
        """The covariance of all profiles that is due to the matter between two redshifts; those."""


def covariance(
    model: StackedLensing,
    noise: Noise,
    values: Values,
    sums: BinSums,
    distances: Distances,
    used: Array | bool = True,
    distortion: Array | float = 1.0,
    left_out: Array | None = None,
) -> Array:
    """The covariance of each redshift bin's flattened signal; the bins are taken as independent.

    Only the bins that are `used` must have clusters. `distortion` multiplies the signal. The matter
    between the two redshifts `left_out`, which enclose the clusters, lenses nothing here.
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

    line_of_sight = _LineOfSight(cosmology, distances, model.sources, left_out)
    bias = sums.mean_bias()[..., None] * _selection_bias(model, values, sums)
    result = np.empty((survey.shape[0], *[factor[0].size] * 2))
    for i, (weight, window, source_weight) in enumerate(_stacked_shears(model, sums, distances)):
        convergence = line_of_sight.spectrum(source_weight)
        structure = (window * (MEASURE * convergence)) @ window.T
        density, depth = _lens_spectrum(cosmology, sums.grid.z, weight)
        lensed = density * depth * line_of_sight.efficiency(weight @ sums.grid.z, source_weight)
        clustering = density * (convergence + weight @ white) + lensed**2 * (left_out is None)
        area = max(weight @ survey.solid_angle(sums.grid.z), TINY**0.5)
        clustered = (window * (MEASURE * clustering / area)) @ window.T
        block = np.einsum("ar,bs,rs->arbs", bias[i], bias[i], clustered)
        block[own, :, own] += scatter[i] + per_cluster[i, :, None] * structure
        block[own, :, own] += shape_noise[i, :, None] * np.eye(annuli)
        block = block.reshape(result.shape[1:])
        result[i] = (block + block.T) / 2
    return result


def _stacked_shears(
    model: StackedLensing, sums: BinSums, distances: Distances
) -> Iterator[tuple[Array, Array, Array]]:
    """For each redshift bin, the weights of its profile on lenses, multipoles and sources.

    Their shapes are (grid.z,), (annuli, multipoles) and (slices,).
    """
    pairs = model.pairs(sums.grid, model.assumed or distances)
    for weight in sums.grid.survey.merge_slices(sums.radial_response()) * pairs.weight:
        weight = (weight + TINY) / (weight + TINY).sum()
        unit_angle = weight @ np.sqrt(pairs.solid_angle)
        window = shear_window(model.inner * unit_angle, model.outer * unit_angle)
        yield weight, window, weight @ pairs.source_weight


def convergences(
    models: Sequence[StackedLensing], sums: BinSums
) -> tuple[tuple[Array, Array], Sequence[Array]]:
    """What each redshift bin's clusters are correlated with, by one model or by one for each.

    It is the sources' redshifts with each bin's weights on them, and each bin's window.
    """
    stacked = [[*_stacked_shears(each, sums, sums.halos.cosmology.distances)] for each in models]
    own = (stacked[i % len(models)][i] for i in range(len(stacked[0])))
    _, windows, weights = zip(*own, strict=True)
    z = np.concatenate([model.sources.z for model in models if model.sources])
    return (z, np.array(weights) if len(models) == 1 else block_diag(*weights)), windows


def _selection_bias(model: StackedLensing, values: Values, sums: BinSums) -> Array:
    """B at the middle of each bin and annulus, broadcasting to (z bins, richness bins, annuli)."""
    if model.selection_bias is None:
        return np.ones(len(model.inner))
    clusters, h = bin_centres(sums.grid.survey), sums.halos.cosmology.h
    unit = unit_length(model.units, clusters.z, h) * (1 + clusters.z) * h
    return model.selection_bias.factor(values, unit * (model.inner + model.outer) / 2, clusters)


def _lens_spectrum(
    cosmology: LinearCosmology, redshifts: Array, weight: Array
) -> tuple[Array, float]:
    """Limber's spectrum of unbiased lenses in the shell that matches their spread; its depth."""
    z, radial = weight @ redshifts, cosmology.comoving_distance(redshifts)
    depth = np.sqrt(12 * weight @ (radial - weight @ radial) ** 2)
    distance = cosmology.transverse_distance(z)
    return cosmology.nonlinear_power(MULTIPOLES / distance, z)[0] / (distance**2 * depth), depth


class _LineOfSight:
    """The matter between us and the sources, in shells."""

    def __init__(
        self,
        cosmology: LinearCosmology,
        distances: Distances,
        sources: Sources,
        left_out: Array | None,
    ) -> None:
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
            np.interp(MULTIPOLES / d, WAVENUMBERS, row, right=0) / d**2
            for d, row in zip(distance, power, strict=True)
        ]
        depths = np.diff(distances.radial(edges))
        if left_out is not None:
            depths -= np.diff(distances.radial(np.clip(edges, *left_out)))
        self._power = depths[:, None] * np.array(limber)
        density = cosmology.rho_cb * (1 + z[:, None]) ** 2 / PC2_PER_MPC2
        self._z, self._kernel = z, density * distances.inverse_critical(z, sources.z)

    def spectrum(self, source_weight: Array) -> Array:
        """The angular spectrum of the convergence, summed over slices with these weights."""
        return (self._kernel @ source_weight) ** 2 @ self._power

    def efficiency(self, z: Array, source_weight: Array) -> float:
        """That convergence per unit density contrast and comoving Mpc at one redshift."""
        return float(np.interp(z, self._z, self._kernel @ source_weight))
