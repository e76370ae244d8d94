"""The plots of `validate`."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ..plots.style import new_figure, plain
from ..report.goodness import PredictiveCheck
from .verdict import LEVELS, Validation

_COLUMNS = 5


def _uniform(axes: Any, values: Any, title: str, rejected: bool) -> None:
    """A histogram that should be flat, over the band that holds each bar 99% of the time."""
    bins = int(np.clip(len(values) // 20, 4, 20))
    axes.axhspan(*stats.binom.interval(0.99, len(values), 1 / bins), color="0.88")
    axes.hist(values, bins, range=(0, 1), histtype="step", lw=2, color="C3" if rejected else "C0")
    axes.set(title=plain(title), xlim=(0, 1))


def _coverage(result: Validation) -> Figure:
    rows = math.ceil(len(result.quantities) / _COLUMNS)
    figure = Figure(figsize=(2.4 * _COLUMNS, 3.6 + 1.9 * rows), layout="constrained")
    grid = figure.add_gridspec(rows + 1, _COLUMNS, height_ratios=[1.5] + [1] * rows)
    figure.suptitle(f"{len(result.fits)} mocks, {result.judged.sum()} judged: {result.verdict}")
    failed = {test.rpartition(":")[0] for test in result.failures}

    axes, places = figure.add_subplot(grid[0, :3]), np.arange(len(result.quantities))
    for level in LEVELS if result.quantities else ():
        value, error = np.transpose([each.coverage[level] for each in result.quantities.values()])
        axes.errorbar(places, value, error, fmt="o", ms=4)
        axes.axhline(level, color="k", lw=0.7)
    axes.set_xticks(places, map(plain, result.quantities), rotation=45, ha="right")
    axes.set(title="Coverage of the 68% and 95% intervals")

    chi2, chances = result.column("chi2"), result.column("chi2_p")
    known = np.isfinite(chi2)
    if known.any():
        axes, ideal = figure.add_subplot(grid[0, 3]), stats.chi2(result.data_points)
        shown = [*chi2[known], *ideal.interval(0.999)]
        x = np.linspace(min(shown), max(shown), 300)
        axes.hist(chi2[known], 20, density=True, color="0.7")
        axes.plot(x, ideal.pdf(x), "k", lw=1)
        axes.set(title=rf"$\chi^2$, {result.data_points} data points", yticks=[])
        _uniform(figure.add_subplot(grid[0, 4]), chances[known], "its p-value", "chi2" in failed)
    for index, (name, quantity) in enumerate(result.quantities.items()):
        axes = figure.add_subplot(grid[1 + index // _COLUMNS, index % _COLUMNS])
        _uniform(axes, quantity.ranks, name, name in failed)
    figure.supxlabel("rank of the truth in its posterior (grey: 99% band of each bar)")
    return figure


def _predictive(result: PredictiveCheck) -> Figure:
    figure, axes = new_figure()
    axes.plot(result.observed, result.replicated[:, 0], ".", ms=3)
    axes.axline((result.data_points,) * 2, slope=1, color="k", lw=1)
    axes.set(xlabel=r"$\chi^2$ of the data", ylabel=r"$\chi^2$ of replicated data")
    axes.set(title=f"Posterior predictive p = {result.p_value:.3f}")
    return figure


def draw(result: Validation | PredictiveCheck) -> Figure:
    return _coverage(result) if isinstance(result, Validation) else _predictive(result)
