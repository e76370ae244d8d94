"""Positions for a mock's clusters, on log-normal density shells that GLASS draws.

Each redshift bin is a shell, with a field for each richness bin. Their spectra are computed here in
harmonic space, and the likelihood's w(theta) in real space, so that the mocks test it.
"""

import math
from typing import Any

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline

from ...aliases import Array, Values
from ...analysis import Expectation
from ...data.catalog import Catalog
from ...data.pixels import Mask, extra
from ...errors import InputError
from ...survey.grids import TINY, mode_growth
from ...survey.model import ClusterModel
from ...survey.sums import BinSums

MAX_FIELDS, MAX_NSIDE, _USUAL_NSIDE = 120, 1024, 256
_PIXELS_PER_ANGLE = 1.8  # beyond which w(theta) is right to 2%
_PIXEL_ARCMIN = 3518  # at nside 1
_LN_STEP = 1e-3
_DISTANCES = 0.2 * np.exp(_LN_STEP * np.arange(2**14))  # Mpc; k is their inverse, times _KD
_KD = 10.0
_LENS_STRIDE = 16


def resolution(angle: float) -> int:
    """The nside of maps whose clustering is right from this angle up, in arcminutes."""
    if angle < (smallest := _PIXELS_PER_ANGLE * _PIXEL_ARCMIN / MAX_NSIDE):
        raise InputError(
            f"A mock sky is clustered as the model only beyond {smallest:.1f} arcminutes, but "
            f"`clustering` starts at {angle:g}. Set its `min_angle`."
        )
    needed = 2 ** math.ceil(math.log2(_PIXELS_PER_ANGLE * _PIXEL_ARCMIN / angle))
    return int(max(needed, 128))


def _kernels(
    model: ClusterModel, sums: BinSums, values: Values, magnification: Array
) -> tuple[Array, Array, Array]:
    """Each bin's mean redshift, and its weights at `_DISTANCES` on today's density and velocity."""
    cosmology, survey = sums.halos.cosmology, model.survey
    table = np.linspace(0, model.true_redshifts(values)[1], 2000)
    far = cosmology.transverse_distance(table)
    z = np.interp(_DISTANCES[far[-1] * (1 + _LN_STEP) > _DISTANCES], far, table)
    # The windows are averaged across each step, since they may be sharp.
    steps = np.linspace(-0.4, 0.4, 5)[:, None] * np.gradient(z)
    edges, fine = np.array(survey.z_edges), (z + steps).ravel()
    if model.photoz is None:
        windows = (edges[:-1, None] <= fine) & (fine < edges[1:, None])
    else:
        richness = np.ones(1) if sums.cells is None else sums.cells.centres
        windows = model.photoz.windows(values, edges, fine, richness)
    windows = windows.reshape(*windows.shape[:-1], -1, len(z)).mean(-2)
    volume = survey.covered_fraction(z) * cosmology.volume_element(z) * np.gradient(z)
    ln_density = np.log(sums.density + TINY)
    density = np.exp(np.apply_along_axis(lambda row: np.interp(z, sums.grid.z, row), 2, ln_density))
    number = density[:, :, None] * windows * volume
    if sums.cells is not None:
        number = sums.cells.merge(number, axis=1)
    number = number.swapaxes(1, 2).reshape(2, -1, len(z))
    shares, biased = number / (number[0].sum(1, keepdims=True) + TINY)

    growth = cosmology.growth(z)
    biased *= growth / mode_growth(cosmology, survey, z)
    if magnification.any():
        lenses = z[::_LENS_STRIDE]
        efficiency = shares @ cosmology.distances.inverse_critical(lenses, z).T
        length = np.gradient(cosmology.comoving_distance(z))
        sheet = cosmology.rho_cb * 1e-12 * (1 + z) ** 2 * length * growth  # Msun/pc^2
        convergence = np.array([np.interp(z, lenses, row) for row in efficiency]) * sheet
        biased += np.repeat(magnification, survey.shape[1])[:, None] * convergence
    velocity = -shares * (1 + z) * np.gradient(growth, z)
    padding = (0, 0), (0, len(_DISTANCES) - len(z))
    return shares @ z, np.pad(biased, padding), np.pad(velocity, padding)


def cluster_spectra(
    model: ClusterModel,
    sums: BinSums,
    values: Values,
    lmax: int,
    *,
    nonlinear: bool = True,
    distortions: bool = True,
    magnification: Array | float = 0.0,
) -> Array:
    """C_l between all the bins, (bins, bins, l), richness varying fastest. It is not Limber's."""
    cosmology = sums.halos.cosmology
    lensed = np.broadcast_to(magnification, model.survey.shape[:1])
    z, density, velocity = _kernels(model, sums, values, lensed)
    k = _KD / _DISTANCES[::-1]
    power = (cosmology.nonlinear_power if nonlinear else cosmology.power)(k, z)
    amplitude = np.sqrt(power * k**3 * (2 / np.pi * _LN_STEP)) / cosmology.growth(z)[:, None]

    def with_bessel(weights: Array, order: int) -> Array:
        """The sum over distances D of weights j_order(k D), by FFTLog."""
        summed = fft.fht(weights * _DISTANCES**-1.5, _LN_STEP, order + 0.5, math.log(_KD))
        return summed * (math.sqrt(np.pi / 2) / _LN_STEP * k**-1.5)

    # Steps of 8% in l follow the baryon oscillations.
    nodes = np.unique(np.geomspace(1, lmax, math.ceil(13 * math.log(lmax))).round().astype(int))
    spectra = []
    for ell in nodes.tolist():
        # Velocities enter through -j_l'', which is a sum of j_(l-2), j_l and j_(l+2).
        below, above = (2 * ell - 1) * (2 * ell + 1), (2 * ell + 1) * (2 * ell + 3)
        sides = {ell - 2: ell * (ell - 1) / below, ell + 2: (ell + 1) * (ell + 2) / above}
        projected = with_bessel(density + distortions * (1 - sum(sides.values())) * velocity, ell)
        for order, factor in sides.items():
            if distortions and factor:
                projected -= factor * with_bessel(velocity, order)
        projected *= amplitude
        spectra.append(projected @ projected.T)
    every = np.arange(lmax + 1).clip(min=1)  # the monopole only rescales the density
    scaled = CubicSpline(np.log(nodes), np.transpose(spectra) * nodes, axis=-1)
    return scaled(np.log(every)) / every


class SkyDrawer:
    """Places the clusters of any number of mocks in a footprint; by default, a round cap.

    The clustering follows the settings of the probe `clustering`, or else their defaults.
    """

    def __init__(self, expected: Expectation, mask: Mask | None = None) -> None:
        glass, transform = extra("glass", "A mock sky"), extra("transformcl", "A mock sky")
        analysis, values = expected.analysis, expected.values
        survey = analysis.survey
        self._edges = survey.z_edges, survey.richness_edges
        if survey.sky_cells is not None:
            raise InputError("A mock sky is one footprint, so it cannot have `sky_cells`.")
        if (count := math.prod(survey.shape)) > MAX_FIELDS:
            raise InputError(f"A mock sky can have {MAX_FIELDS} bins, not {count}. Use wider ones.")
        probe: Any = analysis.probes.get("clustering")
        settings: dict[str, Any] = {}
        self.nside = nside = _USUAL_NSIDE
        if probe is not None:
            self.nside = nside = resolution(probe.model.inner.min())
            settings["nonlinear"], settings["distortions"] = probe.model.nonlinear, probe.rsd
            settings["magnification"] = probe.tracers.magnification
        self.mask = mask or Mask.cap(survey.area_deg2)
        self._pixels = self.mask.refined(nside)

        ell = np.arange(8 * nside + 1)
        spectra = cluster_spectra(analysis.clusters, expected.sums, values, ell[-1], **settings)
        boost = np.ones((count, 1))
        if probe is not None:
            angles = np.minimum(
                np.degrees(transform.theta(len(ell))) * 60, 2 * probe.model.outer.max()
            )
            boost = probe.model.selection(probe.selection_bias, values, angles).reshape(count, -1)
        # The cut at the maps' resolution is smooth, since a sharp one would ring at all angles.
        # Spreading clusters over their pixels smooths them by about a Gaussian, which is undone.
        kept = ell[: 4 * nside]
        window = np.exp(kept * (kept + 1) * np.pi / (36 * nside**2) - (kept / (2.6 * nside)) ** 4)
        self._fields, gaussian = [glass.grf.Lognormal()] * count, []
        for i, j in glass.spectra_indices(count):
            w = transform.cltocorr(spectra[i, j] * np.exp(-((1.5 * ell / len(ell)) ** 6)))
            logarithm = glass.grf.icorr(self._fields[i], self._fields[j], w * boost[i] * boost[j])
            gaussian.append(transform.corrtocl(logarithm)[kept] * window)
        # The richness bins of a shell are all but fully correlated, and their logarithms a trace
        # more than is possible.
        self._spectra = glass.regularized_spectra(gaussian, method="clip", rtol=1e-8)

    def positions(self, z: Array, richness: Array, rng: np.random.Generator) -> dict[str, Array]:
        """`ra` and `dec`, in degrees, for clusters that are inside the survey's bins."""
        healpy, mask, bins = (
            extra("healpy"),
            self._pixels,
            Catalog(z, richness).bin_numbers(*self._edges),
        )
        ring = healpy.nest2ring(self.nside, mask.pixels // (mask.nside // self.nside) ** 2)
        vectors = np.empty((3, len(z)))
        shells = extra("glass").generate(self._fields, self._spectra, self.nside, rng=rng)
        for index, contrast in enumerate(shells):
            if (rows := np.flatnonzero(bins == index)).size:
                weights = mask.weights(z[rows]) * (1 + contrast[ring])
                vectors[:, rows] = mask.points(weights, rng.random(len(rows)))
        ra, dec = healpy.vec2ang(vectors.T, lonlat=True)
        return {"ra": ra, "dec": dec}
