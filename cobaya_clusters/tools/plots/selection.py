"""What an input's selection does to halos."""

import math
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, LogLocator

from ...aliases import Array
from ...analysis import Expectation
from ...selection.cells import Edges
from .style import drawn_edges, interval, log_axis, new_figure, shades

_LN_MASS = np.arange(math.log(1e11), math.log(6e15), 0.02)
_MOST_CURVES = 12  # in a legend


class SelectionCurves:
    """At the centres of some of the survey's redshift bins."""

    def __init__(self, expected: Expectation) -> None:
        self.sums, self.values = expected.sums, expected.values
        self.model = expected.analysis.clusters
        edges = np.array(self.model.survey.z_edges)
        centres = (edges[:-1] + edges[1:]) / 2
        self.z = centres[np.unique(np.linspace(0, len(centres) - 1, 3).astype(int))]
        self.mass = np.exp(_LN_MASS)

    def detections(self, edges: Edges) -> tuple[Array, Array]:
        """All detections for each halo, and the real ones, as (bins, z, mass)."""
        selection, values = self.model.selection, self.values
        cells = selection.split(edges)
        found = selection.probability(values, cells.edges, self.z, _LN_MASS)
        found = np.broadcast_to(found, (len(found), len(self.z), len(_LN_MASS)))
        purity = selection.purity(values, cells.centres[:, None, None], self.z[:, None], _LN_MASS)
        return cells.merge(found), cells.merge(found * purity)

    def completeness(self) -> Array:
        """The chance that a halo is detected above the lowest richness, (z, mass)."""
        return self.detections((self.model.survey.richness_edges[0], math.inf))[1][0]

    def purity(self) -> Array:
        """The share of each bin's detections that are halos, (z, bins)."""
        halos = self.sums.halos.dndlnM(self.z, self.mass)
        found, real = (
            np.vecdot(each, halos) for each in self.detections(self.model.survey.richness_edges)
        )
        return np.divide(real, found, out=np.full(found.shape, np.nan), where=found > 0).T


def selection_figure(expected: Expectation) -> Figure:
    """The selection function, completeness, purity and blended fraction."""
    curves = SelectionCurves(expected)
    survey, middle = curves.model.survey, len(curves.z) // 2
    figure, ((bins, complete), (pure, blended)) = new_figure(2, 2, size=(4.8, 3.5))

    pairs = list(pairwise(survey.richness_edges))
    chances = curves.detections(survey.richness_edges)[1][:, middle]
    for pair, chance, colour in zip(pairs, chances, shades(len(pairs)), strict=True):
        bins.plot(curves.mass, chance, color=colour, label=interval(r"\lambda", *pair))
    bins.set(title=f"Selection function at $z = {curves.z[middle]:.3g}$", ylabel="P(bin | mass)")

    edges, completeness = drawn_edges(survey.richness_edges), curves.completeness()
    rows = zip(curves.z, completeness, curves.purity(), shades(len(curves.z)), strict=True)
    for z, chance, purity, colour in rows:
        complete.plot(curves.mass, chance, color=colour, label=f"$z = {z:.3g}$")
        pure.stairs(purity, edges, baseline=None, color=colour, lw=1.5, label=f"$z = {z:.3g}$")
    complete.set(title="Completeness", ylabel=rf"P($\lambda \geq {edges[0]:.3g}$ | mass)")
    pure.set(title="Purity", ylabel="share of detections that are halos")
    pure.set_ylim(min(pure.get_ylim()[0], 0.8), 1.01)

    fractions = curves.model.blended_fraction(curves.sums, curves.values)
    slices = list(pairwise(survey.z_edges))
    for pair, fraction, colour in zip(slices, fractions, shades(len(slices)), strict=True):
        label = interval("z", *pair)
        blended.stairs(fraction, edges, baseline=None, color=colour, lw=1.5, label=label)
    title = "Blended fraction" + " (no blend mixture)" * (curves.model.projection is None)
    blended.set(title=title, ylabel="share of clusters that are blends")
    blended.set_ylim(-0.005, max(1.35 * fractions.max(), 0.1))

    lightest = curves.mass[np.argmax(completeness.max(0) > 1e-3 * completeness.max())]
    mass_label = rf"$M_\mathrm{{{curves.sums.halos.definition}}}$ [$M_\odot$]"
    for axes in (bins, complete):
        axes.set(xscale="log", xlabel=mass_label, xlim=(lightest, curves.mass[-1]), ylim=(0, 1.03))
        if curves.mass[-1] < 100 * lightest:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(np.inf,) * 2))
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    for axes in (pure, blended):
        axes.set(xlabel=r"richness $\lambda$", xlim=edges[[0, -1]])
        log_axis(axes.xaxis)
    for axes in figure.axes:
        handles = axes.get_legend_handles_labels()[0]
        handles = handles[:: math.ceil(len(handles) / _MOST_CURVES)]
        axes.legend(handles=handles, frameon=False, fontsize=8, ncols=1 + (len(handles) > 5))
    return figure
