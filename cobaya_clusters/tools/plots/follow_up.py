"""Each follow-up observable against richness, with the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.polynomial import Polynomial
from scipy.stats import norm

from ...aliases import Array
from ...analysis import Expectation
from ...data.catalog import Catalog
from ...probes.follow_up.probe import FollowUp
from .style import log_axis, new_figure, plain

_MOST_DRAWS = 30
_MOST_POINTS = 400  # more are thinned, richest last to go
_BINS = 7
_MODEL, _DATA = "#2a6fbb", "0.2"


def follow_up_figure(
    probe: FollowUp, catalog: Catalog, draws: Sequence[Expectation], title: str = ""
) -> Figure:
    """A column for each observable: its measurements and their model, above the normal scores.

    The model is averaged over `draws`. Each point is scaled by its own expected value to the
    curve's, which takes out the dependence on redshift.
    """
    draws = draws[:_MOST_DRAWS]
    expected = [probe.sample(catalog).expected(each.sums, each.values) for each in draws]
    means = np.array([each.mean for each in expected])
    _, sigmas, scores = np.mean(expected, axis=0)
    figure, axes = new_figure(
        2, len(probe.observables), size=(5, 3), sharex="col", squeeze=False, height_ratios=(3, 1)
    )
    for k, (observable, (top, bottom)) in enumerate(zip(probe.observables, axes.T, strict=True)):
        top.set_ylabel(observable.label or plain(observable.name))
        bottom.set(xlabel="richness", ylabel="normal score")
        rows = np.flatnonzero(~np.isnan(sigmas[k]))
        if not len(rows):
            continue
        rows = rows[np.argsort(catalog.richness[rows])]
        clusters, measurement = catalog.take(rows), observable.measurement
        richness = clusters.richness
        scale = _draw_model(top, richness, means[:, k, rows], sigmas[k, rows])
        limited = np.broadcast_to(measurement.limited(clusters.columns), len(rows))
        shown = _thinned(len(rows))
        few = clusters.take(shown)
        if estimates := measurement.estimates(draws[0].values, draws[0].halos, few.z, few.columns):
            value, error = (each * scale[shown] for each in estimates)
            _draw_data(top, few.richness, value, error, limited[shown], len(rows))
        log_axis(top.xaxis)
        if richness[-1] < 5 * richness[0]:
            top.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        if np.isnan(scores[k]).all():  # a profile has no one quantile
            bottom.set_visible(False)
            top.set_xlabel("richness")
            top.tick_params(labelbottom=True)
        else:
            _draw_scores(bottom, richness, scores[k, rows], limited, shown)
        top.legend(fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    if title:
        figure.suptitle(plain(title))
    return figure


def _thinned(size: int) -> Array:
    """Indices into clusters of rising richness, which are all kept where they are rare."""
    from_top = np.geomspace(1, size + 1, 2 * _MOST_POINTS, endpoint=False).astype(int)
    return np.arange(size) if size <= _MOST_POINTS else np.unique(size - from_top)


def _draw_model(axes: Any, richness: Array, means: Array, sigma: Array) -> Array:
    """Draw a smooth curve through the clusters' expected ln O; return the factors onto it."""
    x = np.log(richness)
    degree = min(2, len(np.unique(x)) // 4)
    line = np.linspace(x[0] - 0.03, x[-1] + 0.03, 60)

    def smooth(y: Array) -> Polynomial:
        return Polynomial.fit(x, y, degree, domain=line[[0, -1]])

    centre, width = smooth(means.mean(0)), smooth(sigma)(line)
    for reach, label in (1, "intrinsic scatter, 68% and 95%"), (2, None):
        band = np.exp(centre(line) + reach * np.array([-width, width]))
        axes.fill_between(np.exp(line), *band, color=_MODEL, alpha=0.15, linewidth=0, label=label)
    curves = np.exp(np.percentile([smooth(mean)(line) for mean in means], [16, 84], axis=0))
    axes.fill_between(np.exp(line), *curves, color=_MODEL, linewidth=1.2, label="model", zorder=3)
    # Noisy values may be negative, so the axis is linear below the model's lowest.
    axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(curves.min()) + 0.5), linscale=0.4)
    return np.exp(centre(x) - means.mean(0))


def _draw_data(
    axes: Any, richness: Array, value: Array, error: Array, limited: Array, total: int
) -> None:
    count = f"{total}" if len(value) == total else f"{len(value)} of {total}"
    style = {"color": _DATA, "markersize": 2.5, "alpha": 0.7}
    label = f"{count} clusters, scaled to the curve's redshift"
    point = richness[~limited], value[~limited], error[~limited]
    axes.errorbar(*point, fmt="o", elinewidth=0.4, ecolor="0.6", label=label, **style)
    if limited.any():
        axes.plot(
            richness[limited], value[limited], "v", color="#c0502a", ms=3, label="upper limits"
        )
    if value.min() > 0:
        axes.set_yscale("log")
        axes.set_ylim(bottom=0.4 * value.min())


def _draw_scores(axes: Any, richness: Array, score: Array, limited: Array, shown: Array) -> None:
    """Under the model the scores are standard normal at every richness."""
    axes.axhspan(-1, 1, color=_MODEL, alpha=0.15, linewidth=0)
    axes.axhline(0, color=_MODEL, linewidth=1)
    for kind, marker, colour in (~limited[shown], "o", "0.6"), (limited[shown], "v", "#c0502a"):
        axes.plot(richness[shown][kind], score[shown][kind], marker, color=colour, markersize=1.5)
    # An upper limit counts with the mean of the scores below its own.
    filled = np.where(limited, -np.exp(norm.logpdf(score) - norm.logcdf(score)), score)
    edges = np.geomspace(richness[0], 1.001 * richness[-1], _BINS + 1)
    for inside in np.split(np.arange(len(score)), np.searchsorted(richness, edges[1:-1])):
        if len(inside):
            point = richness[inside].mean(), filled[inside].mean(), len(inside) ** -0.5
            axes.errorbar(*point, fmt="s", color="black", markersize=3.5)
