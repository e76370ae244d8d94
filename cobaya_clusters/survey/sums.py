"""The one sum over redshift and mass that gives every observable:

X[i, a] = sum over z, M of volume(z) window[i](z) dn/dlnM(z, M) selection[a](z, M) f(z, M)
"""

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..halos.abundance import Halos
from ..halos.peaks import Peaks
from ..selection.cells import RichnessCells
from .grids import TINY, HaloTable, RedshiftGrid


class BinSums:
    """The sum at one point in parameter space.

    The mass sums are done at the redshifts `z` and interpolated to the quadrature points `grid.z`.
    When photo-z errors depend on richness, the richness axis of `selection`, `kernel` and the
    results on `grid.z` runs over `cells`; results in bins always have the survey's shape.
    """

    def __init__(
        self,
        halos: Halos,
        grid: RedshiftGrid,
        table: HaloTable,
        masses: slice,
        selection: Array,
        kernel: Array,
        cells: RichnessCells | None,
    ) -> None:
        self.halos, self.grid, self.table, self.masses = halos, grid, table, masses
        self.z, self.ln_mass = grid.nodes, table.ln_mass[masses]
        self.selection = selection  #: (richness, z or 1, mass)
        self.kernel = kernel  #: volume times window, ([richness,] slices, grid.z)
        self.cells = cells
        if halos.nuisance is not None:
            selection = selection * halos.correction(self.ln_mass)
        self._corrected = selection

        self._at_nodes = np.vecdot(table.moments[..., masses], selection)
        #: Clusters per Mpc^3, and the same times their response to a mode, (2, richness, grid.z).
        self.density = grid.interpolate_positive(self._at_nodes)
        #: Counts and their response to the slice's mode, (2, slices, richness bins).
        self.in_slices = self._integrate(self.density, kernel)
        #: (z bins, richness bins)
        self.counts = grid.survey.merge_slices(self.in_slices[0]) + TINY

    def _integrate(self, density: Array, kernel: Array) -> Array:
        if self.cells is None:
            return kernel @ density.mT
        return self.cells.merge(np.vecdot(kernel, density[:, :, None]), axis=1).mT

    def mass_weights(self) -> Array:
        """Clusters per Mpc^3 from each mass, (richness, z, mass)."""
        return self._corrected * self.table.moments[0, 0, :, self.masses]

    def total_of_node_sums(self, at_nodes: Array, kernel: Array | None = None) -> Array:
        """The redshift sum of (n, richness, z) mass sums, as (n, z bins, richness bins)."""
        kernel = self.kernel if kernel is None else kernel
        if self.grid.smooth:  # means per cluster vary slowly, however steeply the abundance falls
            means = at_nodes / np.maximum(self._at_nodes[0], TINY)
            density = means @ self.grid.interpolation * self.density[0]
        else:
            density = at_nodes @ self.grid.interpolation
        return self.grid.survey.merge_slices(self._integrate(density, kernel), axis=1)

    def total(self, f: Array, kernel: Array | None = None) -> Array:
        """X for `f` that broadcasts to (n, richness, z, mass), as (n, z bins, richness bins)."""
        return self.total_of_node_sums(np.vecdot(f, self.mass_weights()), kernel)

    def mean(self, f: Array) -> Array:
        """The mean of `f` over each bin's clusters, (z bins, richness bins).

        `f` is given at `z` and `ln_mass`, in the shape (z, mass), (z, 1) or (mass,).
        """
        if f.shape[-1] != len(self.ln_mass):
            if f.shape != (len(self.z), 1):
                raise InputError(
                    f"`sums.mean` takes the shape (z, mass), (z, 1) or (mass,), not {f.shape}. "
                    "Write a function of redshift with `sums.z[:, None]`."
                )
            f = np.broadcast_to(f, (len(self.z), len(self.ln_mass)))
        return self.total(f.reshape(1, 1, -1, f.shape[-1]))[0] / self.counts

    def mean_mass(self) -> Array:
        return self.mean(self.table.peaks.mass[self.masses])

    def mean_bias(self) -> Array:
        return self.mean(self.table.bias[:, self.masses])

    def extrapolated_share(self) -> float:
        """The share of all clusters whose mass or redshift the mass function's simulations lack."""
        fits, step = self.halos.fits, float(self.table.ln_mass[1] - self.table.ln_mass[0])
        # The limit falls between lattice points, so look at several masses around each.
        ln_mass = (self.ln_mass[:, None] + step * (np.arange(8) - 3.5) / 8).ravel()
        peaks = fits.with_values(
            Peaks.of(self.halos.cosmology, fits.definition, self.grid.z, np.exp(ln_mass))
        )
        inside = fits.mass_function.simulated(peaks).reshape(len(self.grid.z), -1, 8).mean(2)
        # It is a step in redshift too, so it is applied at the quadrature points.
        weights = self.mass_weights()
        weights /= np.maximum(weights.sum(2, keepdims=True), TINY)
        share = np.clip(np.vecdot(self.grid.interpolation.T @ weights, 1 - inside), 0, 1)
        outside = self._integrate(share * self.density[:1], self.kernel)
        return float(outside.sum() / self.counts.sum())

    def radial_response(self) -> Array:
        """Each slice's response to the density at each quadrature point, (slices, grid.z)."""
        if self.cells is None:
            return self.kernel * np.add.reduce(self.density[1])
        return np.einsum("asn,an->sn", self.kernel, self.density[1])
