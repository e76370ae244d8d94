"""Data against the model, with the posterior's bands and the residuals."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from cobaya.model import Model
from matplotlib.figure import Figure
from tqdm import tqdm

from ...aliases import Array
from ...analysis import Analysis, Data, Expectation
from ...components.evaluation import cluster_likelihoods, evaluate
from ...errors import InputError, UnphysicalError
from ...probes.layout import Axis
from ..prediction import Prediction
from .style import drawn_edges, interval, log_axis, new_figure, plain

_COLUMNS, _MOST_PANELS = 4, 120
_ERROR_DRAWS = 10  # over which the counts' error bars are averaged
_LETTERS = {"richness": r"\lambda", "richness2": r"\lambda'"}
_SYMBOLS = {"DeltaSigma": r"$\Delta\Sigma$", "Msun": r"$M_\odot$", "^2": "$^2$"}
_SYMBOLS |= {"log10": r"$\log_{10}$", "theta": r"$\theta$"}
_BAND = "#0072B2"


@dataclass(frozen=True, eq=False)
class Fit:
    """One kind of data. Arrays are (panels, points), and NaN where there is nothing to show."""

    titles: Sequence[str]
    x: Array  #: the points, or the edges of their bins
    data: Array
    errors: Array
    model: Array  #: (draws, panels, points)
    used: Array  #: False for points that were not fitted
    x_label: str
    y_label: str
    logarithmic: bool = True
    columns: int = _COLUMNS


def expectations(
    model: Model, points: Sequence[Mapping[str, float]], progress: bool
) -> dict[str, list[Expectation]]:
    """Each cluster likelihood's prediction at each point."""
    clusters = cluster_likelihoods(model)
    if not all(each.has_data for each in clusters.values()):
        raise InputError("The chain's data files are missing. Run this in the folder where it ran.")
    found = []
    for point in tqdm(points, "Bands", disable=None if progress else True, delay=2, leave=False):
        with suppress(UnphysicalError):
            found.append(evaluate(model, point).expectations)
    if 2 * len(found) < len(points):
        raise InputError(
            "The model rejects most of the chain's own samples. Have its files changed?"
        )
    return {name: [each[name] for each in found] for name in clusters}


def _symbols(label: str) -> str:
    """A probe's label, with the package's own plain-text symbols set in mathematics."""
    if "$" in label:
        return label
    label = plain(label)
    for text, symbol in _SYMBOLS.items():
        label = label.replace(text, symbol)
    return label


def _title(axis: Axis, index: int) -> str:
    spans = ((name, np.array(axis.bounds(name))[:, index]) for name in axis.names)
    return ", ".join(
        f"{name} {low:g}" if low == high else interval(_LETTERS.get(name, name), low, high)
        for name, (low, high) in spans
    )


def fits_of(analysis: Analysis, data: Data, draws: Sequence[Expectation]) -> dict[str, Fit]:
    """Each binned probe, with a panel for all but the last axis of its layout."""
    fits = {}
    for name, probe in analysis.binned.items():
        layout, last = probe.layout, probe.layout.axes[-1]
        if probe is analysis.counts:  # bins that are cut out are shown too
            measured = data.counts.reshape(-1, *layout.shape).sum(0)
            errors = np.mean([Prediction.of(each).errors for each in draws[:_ERROR_DRAWS]], axis=0)
        else:
            assert data.errors is not None
            measured = layout.on_grid(data.probes[name])
            errors = layout.on_grid(np.sqrt(data.errors.marginal.variances[data.errors.rows[name]]))
        x, x_label = last.centres, _symbols(probe.scale_label)
        if x is None:
            edges = np.append(last.bounds()[0], last.bounds()[1][-1])
            x = drawn_edges(edges.tolist())
            x_label = last.names[0] + " (the last bin is open)" * math.isinf(edges[-1])
        panels = product(
            *([_title(axis, i) for i in range(len(axis))] for axis in layout.axes[:-1])
        )
        shape = (-1, len(last))
        fits[name] = Fit(
            [", ".join(each) for each in panels],
            x,
            measured.reshape(shape),
            errors.reshape(shape),
            np.array([each.grids[name].reshape(shape) for each in draws]),
            layout.used.reshape(shape),
            x_label,
            _symbols(probe.label),
            probe.logarithmic,
            _COLUMNS if len(layout.axes) < 3 else min(layout.shape[-2], 6),
        )
    return fits


def _panel(top: Any, bottom: Any, fit: Fit, index: int) -> None:
    data, errors, used = fit.data[index], fit.errors[index], fit.used[index]
    mean, spread = fit.model[:, index].mean(0), fit.model[:, index].std(0)
    is_binned = len(fit.x) > len(data)
    x = np.sqrt(fit.x[:-1] * fit.x[1:]) if is_binned else fit.x
    outline = np.repeat(fit.x, 2)[1:-1] if is_binned else x
    for axes, zero, unit in ((top, 0, 1), (bottom, mean, errors)):
        curves = (mean + np.arange(-2, 3)[:, None] * spread - zero) / unit
        curves = np.repeat(curves, 1 + is_binned, axis=1)
        axes.fill_between(outline, curves[0], curves[4], color=_BAND, alpha=0.2, lw=0)
        band = {"color": _BAND, "alpha": 0.4, "lw": 0, "label": r"model, $1\sigma$ and $2\sigma$"}
        axes.fill_between(outline, curves[1], curves[3], **band)
        axes.plot(outline, curves[2], color=_BAND, lw=1)
        y, bar = (data - zero) / unit, errors / unit
        for shown, face, name in ((used, "black", "data"), (~used, "white", "not fitted")):
            if (shown := shown & np.isfinite(y)).any():
                style = {"color": "black", "mfc": face, "ms": 3.5, "lw": 0.9, "label": name}
                axes.errorbar(x[shown], y[shown], bar[shown], fmt="o", **style)
    top.set_title(fit.titles[index], fontsize=10)


def fit_figure(fit: Fit, title: str = "") -> Figure:
    count = len(fit.titles)
    if count > _MOST_PANELS:
        raise InputError(f"It would have {count} panels, and {_MOST_PANELS} fit on a page.")
    columns = min(count, fit.columns)
    rows = math.ceil(count / columns)
    size = (5.0, 2.1) if count == 1 else (3.1, 1.65)
    figure, grid = new_figure(
        2 * rows,
        columns,
        size=size,
        height_ratios=[3, 1] * rows,
        sharex=True,
        sharey="row",
        squeeze=False,
    )
    tops, bottoms = grid[::2].ravel(), grid[1::2].ravel()
    for index, (top, bottom) in enumerate(zip(tops, bottoms, strict=True)):
        if index >= count:
            top.set_axis_off()
            bottom.set_axis_off()
            continue
        _panel(top, bottom, fit, index)
        if index + columns >= count:
            bottom.set_xlabel(fit.x_label)
            bottom.tick_params(labelbottom=True)
    log_axis(tops[0].xaxis)
    for row, (top, bottom) in enumerate(zip(grid[::2, 0], grid[1::2, 0], strict=True)):
        shown = np.r_[fit.data[None], fit.model.mean(0)[None]][
            :, row * columns : (row + 1) * columns
        ]
        if fit.logarithmic and (positive := shown[shown > 0]).size:
            top.set(
                yscale="log",
                ylim=(max(positive.min(), 1e-6 * positive.max()) / 2, 2 * positive.max()),
            )
        reach = max(2.5, *np.abs(bottom.get_ylim()))
        top.set_ylabel(fit.y_label)
        bottom.set(ylabel=r"residual / $\sigma$", ylim=(-reach, reach))
    entries = {
        n: h for axes in tops for h, n in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    tops[0].legend(entries.values(), entries, frameon=False, fontsize=9)
    if title:
        figure.suptitle(plain(title))
    return figure
