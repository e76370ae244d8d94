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
from .style import drawable

PLANE = ("omegam", "sigma8")
_COSMOLOGY = ("omegam", "Omega_m", "sigma8", "S8", "w", "wa", "mnu", "H0")
_PREFERRED = (*_COSMOLOGY, "hod_alpha", "*hod_*", "*richness_*")
#: For parameters to which the input gives no `latex`.
_SYMBOLS = {
    "omegam": r"\Omega_\mathrm{m}",
    "Omega_m": r"\Omega_\mathrm{m}",
    "sigma8": r"\sigma_8",
    "S8": "S_8",
    "wa": "w_a",
    "mnu": r"\Sigma m_\nu",
    "H0": "H_0",
    "ns": r"n_\mathrm{s}",
    "omch2": r"\Omega_\mathrm{c} h^2",
    "ombh2": r"\Omega_\mathrm{b} h^2",
}
_LABEL_POINTS = 13
_USUAL_SIZE, MAX_PARAMETERS = 6, 30
_CHAIN_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#777777")
_FORECAST_COLOURS = ("black", "#B22222", "#6A3D9A")
_MARK: dict[str, Any] = {"color": "0.35", "ls": ":", "lw": 1.0}


def varied(source: Any) -> list[str]:
    """The parameters of a chain or a forecast that have a finite error, sampled ones first."""
    if isinstance(source, Forecast):
        errors = source.sigma | source.derived_sigma
        return [name for name, error in errors.items() if 0 < error < np.inf]
    names = [
        name
        for name in source.getParamNames().list()
        if np.ptp(source[name]) > 0 and not name.startswith(("chi2", "minuslog"))
    ]
    return names + ["S8"] * (set(PLANE) <= set(names) and "S8" not in names)


def _with_s8(source: Any) -> Any:
    """The source, or a copy of a chain that gains the S8 which its input did not ask for."""
    if isinstance(source, Forecast) or "S8" not in varied(source) or "S8" in source.index:
        return source
    chain = source.copy()
    chain.addDerived(chain["sigma8"] * np.sqrt(chain["omegam"] / 0.3), "S8")
    return chain


def _distribution(source: Any, names: Sequence[str]) -> Any:
    # S8 with omegam and sigma8 has no joint density, but only pairs are drawn.
    with np.errstate(invalid="ignore"):
        return source.distribution(names) if isinstance(source, Forecast) else source


def _label(sources: Sequence[Any], name: str) -> str:
    """The first label that an input gave, ready to draw. Cobaya's default is the name itself."""
    given = [
        each.labels[name] if isinstance(each, Forecast) else each.paramNames.parWithName(name).label
        for each in sources
        if name in varied(each)
    ]
    own = [label for label in given if label and label.replace(r"\ ", "_") != name]
    upright = r"\mathrm{" + name.replace("_", r"\_") + "}"
    latex = own[0] if own else _SYMBOLS.get(name, name if len(name) == 1 else upright)
    return drawable(f"${latex.strip('$')}$")


def _fit_labels(figure: Figure) -> None:
    """Shrink the axis labels that are longer than their panels, and line them up."""
    for axes in figure.axes:
        for side, label in enumerate((axes.xaxis.label, axes.yaxis.label)):
            excess = label.get_window_extent().size[side] / (0.92 * axes.bbox.size[side])
            label.set_fontsize(_LABEL_POINTS / max(excess, 1))
    figure.align_labels()


class _Plotter(plots.GetDistPlotter):
    """Draws our labels, and leaves those of the user's chains as they are."""

    labels: Mapping[str, str]

    def set_xlabel(self, param: Any, ax: Any = None) -> None:
        self.get_axes(ax).set_xlabel(self.labels[param.name], fontsize=_LABEL_POINTS)

    def set_ylabel(self, param: Any, ax: Any = None, **_: Any) -> None:
        self.get_axes(ax).set_ylabel(self.labels[param.name], fontsize=_LABEL_POINTS)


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
            ends += list(source.quantiles(name, [0.002, 0.998]))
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
    """68% and 95% regions, filled. Forecasts that are drawn with chains are lines on top."""
    sources = [_with_s8(source) for source in sources]
    only_forecasts = all(isinstance(source, Forecast) for source in sources)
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
        is_line = isinstance(source, Forecast) and not only_forecasts
        if is_line:
            colour = _FORECAST_COLOURS[filled.count(False) % len(_FORECAST_COLOURS)]
            lines.append({"color": colour, "ls": "--", "lw": 1.1})
            handles.append(Line2D([], [], label=label, **lines[-1]))
        else:
            colour = _CHAIN_COLOURS[len(roots) % len(_CHAIN_COLOURS)]
            lines.append({"color": colour, "ls": "-", "lw": 1.4})
            handles.append(Patch(color=colour, label=label))
        roots.append(_distribution(source, shown))
        filled.append(not is_line)
    marks = {name: marks[name] for name in names if name in marks}
    handles += [Line2D([], [], label=marks_label, **_MARK)] * bool(marks)
    limits = {name: _axis_limits(sources, name, marks.get(name)) for name in names}
    with pyplot.ioff():
        if triangle:
            plotter = _Plotter.get_subplot_plotter(width_inch=max(4.5, 1.45 * len(names)))
        else:
            plotter = _Plotter.get_single_plotter(width_inch=5, ratio=0.85)
        plotter.labels = {name: _label(sources, name) for name in names}
        plotter.settings.scaling = False
        plotter.settings.alpha_filled_add = 0.6  # so that no chain hides another
        plotter.settings.axes_fontsize = 10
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
        _fit_labels(plotter.fig)
        pyplot.close(plotter.fig)  # leaves the figure usable, and pyplot as it was
    return plotter.fig
