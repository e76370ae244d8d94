"""Data against the model, with the posterior's bands and the residuals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from cobaya.model import Model
from matplotlib.figure import Figure
from tqdm import tqdm

from ...aliases import Array
from ...components.cluster_counts import ClusterCounts
from ...components.lensing import Lensing
from ...components.mean_masses import MeanMasses
from ...errors import InputError
from ..prediction import current_prediction
from .style import drawn_edges, interval, log_axis, new_figure, plain

_COLUMNS, _MOST_PANELS = 4, 120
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


class Draw(NamedTuple):
    """What the bands need of a prediction, whose covariance is too large to keep many times."""

    counts: Array
    errors: Array
    observables: Mapping[str, Array]


def predictions(
    model: Model, points: Sequence[Mapping[str, float]], progress: bool
) -> dict[str, list[Draw]]:
    """Each cluster likelihood's prediction at each point."""
    clusters = {n: each for n, each in model.likelihood.items() if isinstance(each, ClusterCounts)}
    if any(each.counts_statistic.data.counts is None for each in clusters.values()):
        raise InputError("The chain's data files are missing. Run this in the folder where it ran.")
    found: dict[str, list[Draw]] = {name: [] for name in clusters}
    for point in tqdm(points, "Bands", disable=None if progress else True, delay=2, leave=False):
        if np.isfinite(model.loglike(point, return_derived=False)):
            for name, likelihood in clusters.items():
                whole = current_prediction(likelihood)
                found[name].append(Draw(whole.counts, whole.errors, whole.observables))
    if 2 * len(next(iter(found.values()))) < len(points):
        raise InputError(
            "The model rejects most of the chain's own samples. Have its files changed?"
        )
    return found


def _symbols(label: str) -> str:
    """A label of the lensing option, in mathematics."""
    for text, symbol in (("DeltaSigma", r"$\Delta\Sigma$"), ("Msun", r"$M_\odot$"), ("^2", "$^2$")):
        label = label.replace(text, symbol)
    return label


def fits_of(likelihood: ClusterCounts, draws: Sequence[Draw]) -> dict[str, Fit]:
    """The counts, and each observable beside them."""
    survey, data = likelihood.cluster_model.survey, likelihood.counts_statistic.data
    assert data.counts is not None
    slices = [interval("z", *pair) for pair in pairwise(survey.z_edges)]
    edges = drawn_edges(survey.richness_edges)
    label = "richness" + " (the last bin is open)" * math.isinf(survey.richness_edges[-1])
    fits = {
        "counts": Fit(
            slices,
            edges,
            data.counts.reshape(-1, *survey.shape).sum(0),
            np.mean([each.errors for each in draws], axis=0),
            np.array([each.counts for each in draws]),
            np.ones(survey.shape, bool) if data.used is None else data.used.reshape(survey.shape),
            label,
            "clusters in the bin",
        )
    }
    for each in likelihood.observables:
        if not isinstance(each, Lensing | MeanMasses) or each.data is None or each.errors is None:
            continue
        vectors = [each.data, np.sqrt(each.errors.variances)]
        vectors += [draw.observables[each.name] for draw in draws]
        grids = np.array([each.on_bins(vector) for vector in vectors])
        grids = grids.reshape(len(grids), -1, grids.shape[-1])
        arrays = grids[0], grids[1], grids[2:], np.isfinite(grids[0])
        if isinstance(each, MeanMasses):
            y_label = r"$\log_{10}$ " + _symbols(f"mass [{each.units}]")
            fits[each.name] = Fit(slices, edges, *arrays, label, y_label, False)
        else:
            richness = [interval(r"\lambda", *pair) for pair in pairwise(survey.richness_edges)]
            titles = [", ".join(pair) for pair in product(slices, richness)]
            labels = _symbols(each.radius_label), _symbols(each.signal_label)
            fits[each.name] = Fit(titles, each.radii, *arrays, *labels, True, min(len(richness), 6))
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
