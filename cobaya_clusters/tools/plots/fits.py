"""Data against the model, with the posterior's bands and the residuals, on one page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...aliases import Array
from ...analysis import Analysis, Data, Expectation
from ...probes.counts.probe import Counts
from ...probes.layout import Axis
from .style import drawable, drawn_edges, interval, log_axis, new_figure, plain, shades

_PAGE = 7.1, 9.0  # inches
_MOST_PANELS, _MOST_CURVES = 20, 10  # beyond which the residuals are drawn as a map
_ERROR_DRAWS = 10  # over which the counts' error bars are averaged
_LETTERS = {"richness": r"\lambda", "richness2": r"\lambda'"}
_SYMBOLS = {"DeltaSigma": r"$\Delta\Sigma$", "Msun": r"$M_\odot$", "^2": "$^2$"}
_SYMBOLS |= {"log10": r"$\log_{10}$", "theta": r"$\theta$"}
_BAND = "#0072B2"


@dataclass(frozen=True, eq=False)
class Fit:
    """One probe. Arrays are (panels, curves, points), and NaN where there is nothing to show."""

    titles: Sequence[str]
    curves: Sequence[str]
    x: Array  #: the points, or the edges of their bins
    data: Array
    errors: Array
    mean: Array  #: of the model over the posterior
    spread: Array
    used: Array  #: False for points that were not fitted
    x_label: str
    y_label: str
    logarithmic: bool


def _symbols(label: str) -> str:
    """A probe's label, with the package's own plain-text symbols set in mathematics."""
    if "$" in label:
        return drawable(label)
    for text, symbol in _SYMBOLS.items():
        label = label.replace(text, symbol)
    return label


def _names(axis: Axis) -> list[str]:
    def name(key: str, low: float, high: float) -> str:
        return f"{key} {low:g}" if low == high else interval(_LETTERS.get(key, key), low, high)

    bounds = {key: np.transpose(axis.bounds(key)) for key in axis.names}
    return [", ".join(name(k, *x[i]) for k, x in bounds.items()) for i in range(len(axis))]


def _count_errors(counts: Counts, expected: Expectation) -> Array:
    """Bins that are cut out get the model's."""
    point = expected.sums, expected.values
    variances = Counts.of(counts.clusters).cell_errors(*point).variances.copy()
    variances[counts.layout.index] = counts.cell_errors(*point).variances
    return np.sqrt(counts.cells * variances)


def fits_of(analysis: Analysis, data: Data, draws: Sequence[Expectation]) -> dict[str, Fit]:
    """Each binned probe, with a panel for each entry of its first axis."""
    fits = {}
    for name, probe in analysis.binned.items():
        layout, (first, *middle, last) = probe.layout, probe.layout.axes
        if isinstance(probe, Counts):  # bins that are cut out are shown too
            measured = data.counts.reshape(-1, *layout.shape).sum(0)
            errors = np.mean([_count_errors(probe, each) for each in draws[:_ERROR_DRAWS]], axis=0)
        else:
            assert data.errors is not None
            measured = layout.on_grid(data.probes[name])
            errors = layout.on_grid(np.sqrt(data.errors.marginal.variances[data.errors.rows[name]]))
        x, x_label = last.centres, _symbols(probe.scale_label)
        if x is None:
            edges = np.append(last.bounds()[0], last.bounds()[1][-1])
            x = drawn_edges(edges.tolist())
            x_label = last.names[0] + " (the last bin is open)" * math.isinf(edges[-1])
        model = np.array([each.grids[name] for each in draws])
        grids = measured, errors, model.mean(0), model.std(0), layout.used
        measured, errors, mean, spread, used = (x.reshape(len(first), -1, len(last)) for x in grids)
        curves = [", ".join(each) for each in product(*map(_names, middle))]
        labels = x_label, _symbols(probe.label), probe.logarithmic
        fits[name] = Fit(_names(first), curves, x, measured, errors, mean, spread, used, *labels)
    return fits


def _curve(top: Any, bottom: Any, fit: Fit, at: tuple[int, int], colour: Any) -> None:
    data, errors, used, mean = fit.data[at], fit.errors[at], fit.used[at], fit.mean[at]
    is_binned, alone = len(fit.x) > len(data), len(fit.curves) == 1
    x = np.sqrt(fit.x[:-1] * fit.x[1:]) if is_binned else fit.x
    outline = np.repeat(fit.x, 2)[1:-1] if is_binned else x
    # The residuals of several curves are set side by side.
    aside = (x[-1] / x[0]) ** (0.5 * ((at[1] + 0.5) / len(fit.curves) - 0.5) / len(x))
    for axes, zero, unit in ((top, 0, 1), (bottom, mean, errors)):
        levels = (mean + np.arange(-2, 3)[:, None] * fit.spread[at] - zero) / unit
        levels = np.repeat(np.where(np.isfinite(data), levels, np.nan), 1 + is_binned, axis=1)
        if alone or axes is top:
            band = {"color": colour, "lw": 0}
            axes.fill_between(outline, levels[0], levels[4], alpha=0.2, **band)
            label = r"model, $1\sigma$ and $2\sigma$" if alone else None
            axes.fill_between(outline, levels[1], levels[3], alpha=0.4, label=label, **band)
            axes.plot(outline, levels[2], color=colour, lw=0.8)
        y, ink = (data - zero) / unit, "black" if alone else colour
        name = "data" if alone else fit.curves[at[1]]
        for shown, face, label in ((used, ink, name), (~used, "white", "not fitted")):
            if (shown := shown & np.isfinite(y)).any():
                style = {"color": ink, "mfc": face, "ms": 2.5, "lw": 0.7, "label": label}
                bars = (errors / unit)[shown] if alone or axes is top else None
                axes.errorbar(
                    x[shown] * aside ** (axes is bottom), y[shown], bars, fmt="o", **style
                )


def _residual_map(fit: Fit) -> Figure:
    """Every point's residual, where panels would not fit on a page."""
    pulls = np.where(fit.used, (fit.data - fit.mean) / fit.errors, np.nan)
    figure, axes = new_figure(size=(_PAGE[0], 0.8 * _PAGE[1]))
    rows = np.arange(pulls[..., 0].size + 1) / len(fit.curves)
    edges = fit.x
    if len(edges) == pulls.shape[-1]:
        half = (edges[-1] / edges[0]) ** (0.5 / (len(edges) - 1)) if len(edges) > 1 else 1.2
        edges = np.r_[edges[0] / half, np.sqrt(edges[1:] * edges[:-1]), edges[-1] * half]
    colours = {"cmap": "RdBu_r", "vmin": -4, "vmax": 4, "rasterized": True}
    mesh = axes.pcolormesh(edges, rows, pulls.reshape(len(rows) - 1, -1), **colours)
    figure.colorbar(mesh, label=rf"residual / $\sigma$ of {fit.y_label}", extend="both")
    shown = range(0, len(fit.titles), math.ceil(len(fit.titles) / _MOST_PANELS))
    axes.set_yticks(np.add(shown, 0.5), [fit.titles[i] for i in shown], fontsize=8)
    axes.set(xlabel=fit.x_label, ylabel="richness rises within each" * (len(fit.curves) > 1))
    log_axis(axes.xaxis)
    return figure


def _panels(fit: Fit) -> Figure:
    count = len(fit.titles)
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    size = min(_PAGE[0] / columns, 5.0), min(_PAGE[1] / rows, 4.0 if rows == 1 else 3.0) / 2
    shared = {"sharex": True, "sharey": "row", "squeeze": False}
    figure, grid = new_figure(2 * rows, columns, size=size, height_ratios=[3, 1] * rows, **shared)
    colours = shades(len(fit.curves)) if len(fit.curves) > 1 else [_BAND]
    tops, bottoms = grid[::2].ravel(), grid[1::2].ravel()
    for index, (top, bottom) in enumerate(zip(tops, bottoms, strict=True)):
        for axes in top, bottom:
            axes.tick_params(labelsize=8)
            axes.set_visible(index < count)
        if index < count:
            bottom.axhline(0, color="0.6", lw=0.5)
            for curve, colour in enumerate(colours):
                _curve(top, bottom, fit, (index, curve), colour)
            top.set_title(fit.titles[index], fontsize=9)
            bottom.tick_params(labelbottom=index + columns >= count)
    log_axis(tops[0].xaxis)
    for row, (top, bottom) in enumerate(zip(grid[::2, 0], grid[1::2, 0], strict=True)):
        panels = slice(row * columns, (row + 1) * columns)
        shown = np.array([fit.data, np.where(np.isfinite(fit.data), fit.mean, 0)])[:, panels]
        if fit.logarithmic and (positive := shown[shown > 0]).size:
            lowest = max(positive.min(), 1e-6 * positive.max())
            top.set(yscale="log", ylim=(lowest / 2, 2 * positive.max()))
        reach = max(2.5, *np.abs(bottom.get_ylim()))
        bottom.set_ylim(-reach, reach)
        top.set_ylabel(fit.y_label, fontsize=9)
        bottom.set_ylabel(r"residual / $\sigma$" if rows < 4 else r"$\Delta/\sigma$", fontsize=8)
    figure.supxlabel(fit.x_label, fontsize=9)
    entries = {n: h for x in tops for h, n in zip(*x.get_legend_handles_labels(), strict=True)}
    per_row = 3 if max(map(len, entries)) > 35 or count == 1 else 4
    style: dict[str, Any] = {"ncols": per_row, "frameon": False, "fontsize": 8}
    figure.legend(entries.values(), entries, loc="outside upper center", **style)
    return figure


def fit_figure(fit: Fit, title: str = "") -> Figure:
    """A panel for each redshift bin, or else a map of the residuals."""
    crowded = len(fit.titles) > _MOST_PANELS or len(fit.curves) > _MOST_CURVES
    figure = _residual_map(fit) if crowded else _panels(fit)
    if title:
        figure.text(0, 1, plain(title), fontsize=9, va="top")
    return figure
