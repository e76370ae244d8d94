"""Posteriors and Fisher ellipses, drawn by getdist."""

from collections.abc import Mapping, Sequence
from fnmatch import filter as matching
from typing import Any

import numpy as np
from getdist import plots
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...errors import InputError
from ...options import unknown
from ..forecast.matrix import Forecast

PLANE = ("omegam", "sigma8")
_PREFERRED = ("omegam", "Omega_m", "sigma8", "w", "mnu", "H0", "hod_alpha", "*hod_*", "*richness_*")
_USUAL_SIZE, MAX_PARAMETERS = 6, 30
_CHAIN_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#777777")
_FORECAST_COLOURS = ("black", "#B22222", "#6A3D9A")
_MARK: dict[str, Any] = {"color": "0.35", "ls": ":", "lw": 1.0}


def varied(source: Any) -> list[str]:
    """The parameters of a chain or a forecast that have a finite error, sampled ones first."""
    if isinstance(source, Forecast):
        errors = source.sigma | source.derived_sigma
        return [name for name, error in errors.items() if 0 < error < np.inf]
    names = source.getParamNames().list()
    return [
        name
        for name in names
        if np.ptp(source[name]) > 0 and not name.startswith(("chi2", "minuslog"))
    ]


def choose_parameters(sources: Sequence[Any], patterns: Sequence[str] | None) -> list[str]:
    """Those that match; by default cosmology and the richness-mass relation, or else the first."""
    known = list(dict.fromkeys(name for source in sources for name in varied(source)))
    for pattern in patterns or ():
        if not matching(known, pattern):
            raise unknown("varied parameter", pattern, known)
    chosen = [name for pattern in patterns or _PREFERRED for name in matching(known, pattern)]
    chosen = list(dict.fromkeys(chosen if patterns or len(chosen) > 2 else chosen + known))
    if patterns and len(chosen) > MAX_PARAMETERS:
        raise InputError(f"A triangle holds {MAX_PARAMETERS} parameters, not {len(chosen)}.")
    return chosen if patterns else chosen[:_USUAL_SIZE]


def _axis_limits(sources: Sequence[Any], name: str, mark: float | None) -> list[float]:
    """Room for every 95% region, and for a mark that a biased fit leaves far outside them."""
    ends = [] if mark is None else [mark]
    for source in (each for each in sources if name in varied(each)):
        if isinstance(source, Forecast):
            reach = 2.8 * np.sqrt(source.covariance_of([name]).item())
            ends += [source.values[name] - reach, source.values[name] + reach]
        else:
            ends += [source.confidence(name, 0.002, upper=upper) for upper in (False, True)]
    margin = 0.08 * np.ptp(ends)
    return [min(ends) - margin, max(ends) + margin]


def contour_figure(
    sources: Sequence[Any],
    labels: Sequence[str],
    names: Sequence[str],
    marks: Mapping[str, float],
    marks_label: str,
    *,
    triangle: bool,
) -> Figure:
    """68% and 95% regions: chains are filled, and forecasts are lines on top of them."""
    roots: list[Any] = []
    lines: list[dict[str, Any]] = []
    handles: list[Artist] = []
    filled: list[bool] = []
    for source, label in sorted(
        zip(sources, labels, strict=True), key=lambda pair: isinstance(pair[0], Forecast)
    ):
        shown = [name for name in names if name in varied(source)]
        if len(shown) < (1 if triangle else 2):
            continue
        if isinstance(source, Forecast):
            colour = _FORECAST_COLOURS[filled.count(False) % len(_FORECAST_COLOURS)]
            roots.append(source.gaussian(shown))
            lines.append({"color": colour, "ls": "--", "lw": 1.1})
            handles.append(Line2D([], [], label=label, **lines[-1]))
        else:
            colour = _CHAIN_COLOURS[len(roots) % len(_CHAIN_COLOURS)]
            roots.append(source)
            lines.append({"color": colour, "ls": "-", "lw": 1.4})
            handles.append(Patch(color=colour, label=label))
        filled.append(not isinstance(source, Forecast))
    marks = {name: marks[name] for name in names if name in marks}
    handles += [Line2D([], [], label=marks_label, **_MARK)] * bool(marks)
    limits = {name: _axis_limits(sources, name, marks.get(name)) for name in names}
    with pyplot.ioff():
        if triangle:
            plotter = plots.get_subplot_plotter(width_inch=max(4.5, 1.45 * len(names)))
        else:
            plotter = plots.get_single_plotter(width_inch=5, ratio=0.85)
        plotter.settings.scaling = False
        plotter.settings.alpha_filled_add = 0.6  # so that no chain hides another
        plotter.settings.axes_fontsize, plotter.settings.axes_labelsize = 10, 13
        colours = [line["color"] for line in lines]
        if triangle:
            plotter.triangle_plot(
                roots,
                list(names),
                filled=filled,
                line_args=lines,
                contour_args=[{"filled": f, **line} for f, line in zip(filled, lines, strict=True)],
                legend_labels=[],
                param_limits=limits,
                markers=marks,
                marker_args=_MARK,
            )
            plotter.fig.legend(handles=handles, loc="upper right", frameon=False, fontsize=12)
        else:
            styles = [line["ls"] for line in lines]
            lims = [*limits[names[0]], *limits[names[1]]]
            lims[-1] += 0.06 * len(handles) * (lims[-1] - lims[-2])  # for the legend
            plotter.plot_2d(roots, *names, filled=filled, colors=colours, ls=styles, lims=lims)
            axes = plotter.get_axes()
            for name, draw in zip(names, (axes.axvline, axes.axhline), strict=True):
                if name in marks:
                    draw(marks[name], **_MARK)
            axes.legend(handles=handles, frameon=False)
        pyplot.close(plotter.fig)  # leaves the figure usable, and pyplot as it was
    return plotter.fig
