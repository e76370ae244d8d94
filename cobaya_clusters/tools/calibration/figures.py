"""Fig. 1-7 of Rozo et al. 2007, the occupation and the blends.

Points are the first simulation's, and every simulation's fit is a line.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from ...aliases import Array
from ...selection.signal import likeliest_richness, purity
from ..plots.style import new_figure
from .fitting import Estimate, Fraction
from .measurement import Measurement
from .occupation import mean_satellites

Measurements = Sequence[Measurement]
_N_TRUE, _N_OBS = "$N_t$", r"$N_\mathrm{obs}$"


def _panel(title: str, xlabel: str, ylabel: str, *, log: bool = True) -> tuple[Figure, Any]:
    figure, axes = new_figure()
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(LogFormatter())
        axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    return figure, axes


def _titled(text: str, measurement: Measurement, test: str) -> str:
    goodness = measurement.goodness[test]
    return f"{text} (p = {goodness.p_value:.2g}{', rejected' if goodness.rejected else ''})"


def _label(index: int, measurements: Measurements) -> str:
    return f"simulation {index + 1}" if len(measurements) > 1 else "fit"


def _points(axes: Any, signal: Fraction, matched: Fraction) -> None:
    axes.errorbar(signal.x, signal.value, signal.error, fmt="ko", ms=3, label="signal")
    axes.plot(matched.x, matched.value, "^", c="0.5", mfc="none", label="any match")


def _fits(
    axes: Any, x: Array, measurements: Measurements, curve: Callable[[dict[str, float]], Array]
) -> None:
    """Each simulation's curve, and the first one's 95% band."""
    first = measurements[0].selection
    draws = np.random.default_rng(0).multivariate_normal(first.vector, first.covariance, 400)
    low, high = np.quantile([curve(first.named(draw)) for draw in draws], [0.025, 0.975], axis=0)
    axes.fill_between(x, low, high, color="C0", alpha=0.25, lw=0)
    for index, measurement in enumerate(measurements):
        axes.plot(x, curve(measurement.selection.values), label=_label(index, measurements))


def cost(measurements: Measurements) -> Figure:
    first = measurements[0]
    figure, axes = _panel("Cost of each matching (Eq. 19)", _N_OBS, rf"$\Delta$({_N_OBS})")
    for scheme, values in first.cost.items():
        style = "o-" if scheme.startswith("exclusive") else ".:"
        axes.plot(first.cost_richness, values, style, ms=4, label=scheme)
    axes.set_yscale("symlog", linthresh=0.1)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_ylim(bottom=0)
    axes.legend(fontsize="small", ncols=2)
    return figure


def matrix(measurements: Measurements) -> Figure:
    first = measurements[0]
    figure, axes = _panel("The matrix and its signal band", _N_TRUE, f"{_N_OBS} (0: no match)")
    elements = first.matrix.tocoo()
    colours = {"c": elements.data, "norm": LogNorm(1e-3, 1)}
    dots = axes.scatter(elements.row.clip(1), elements.col, s=7, marker="D", lw=0, **colours)
    figure.colorbar(dots, label=r"$P(N_\mathrm{obs}\,|\,N_t)$")
    n_true = np.geomspace(first.sample.min_true_richness, elements.row.max(), 200)
    for band, style, label in (first.detection.band, "r-", "fit"), (first.seed_band, "r:", "seed"):
        axes.plot(n_true, likeliest_richness(n_true, band.B0, band.beta), style, label=label)
    low, high = first.detection.band.limits(n_true)
    axes.plot(n_true, low, "k--", lw=1, label="band")
    axes.plot(n_true, high, "k--", lw=1)
    axes.set_yscale("symlog", linthresh=1, linscale=0.2)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_ylim(bottom=-0.3)
    axes.legend(loc="upper left")
    return figure


def completeness(measurements: Measurements) -> Figure:
    first = measurements[0]
    measured, limit = first.completeness, first.sample.min_richness
    title = _titled("Completeness", first, "completeness")
    figure, axes = _panel(title, _N_TRUE, f"fraction of halos, with {_N_OBS} $\\geq$ {limit}")
    _points(axes, measured.signal, measured.matched)
    x = measured.signal.x
    _fits(axes, x, measurements, lambda values: np.full(len(x), values["completeness"]))
    above = first.selection.values["completeness"] * measured.reach
    axes.plot(x, above, "C0--", label="fit, less the halos below the limit")
    axes.legend(loc="lower right")
    return figure


def goodness(measurements: Measurements) -> Figure:
    first = measurements[0]
    test = first.goodness["signal"]
    title = _titled("Fit of the signal matrix", first, "signal")
    figure, axes = _panel(title, rf"$\chi^2$ ({test.dof} degrees of freedom)", "count", log=False)
    axes.hist(test.simulated, 50, color="0.7", label="realisations of the fit")
    axes.axvline(test.chi2, color="C3", lw=2, label="simulation")
    axes.legend()
    return figure


def _ellipse(estimate: Estimate, level: float) -> Array:
    angle = np.linspace(0, 2 * np.pi, 100)
    circle = np.sqrt(-2 * np.log(1 - level)) * np.array([np.cos(angle), np.sin(angle)])
    return estimate.vector[:, None] + np.linalg.cholesky(estimate.covariance) @ circle


def signal(measurements: Measurements) -> Figure:
    figure, panels = new_figure(2, size=(5.5, 2.8), sharex=True)
    for axes, name, label in zip(panels, ("beta", "B1"), (r"$\beta$", "$B_1$"), strict=True):
        for index, measurement in enumerate(measurements):
            pair, colour = measurement.selection.only("signal_B0", f"signal_{name}"), f"C{index}"
            for level in 0.68, 0.95:
                axes.fill(*_ellipse(pair, level), color=colour, alpha=0.3)
            axes.plot(*pair.vector, "o", c=colour, ms=3, label=_label(index, measurements))
        axes.set_ylabel(label)
    panels[0].set_title("Signal matrix: 68% and 95% regions")
    panels[0].legend()
    panels[1].set_xlabel("$B_0$")
    return figure


def purity_function(measurements: Measurements) -> Figure:
    fit = measurements[0].purity
    title = _titled("Purity", measurements[0], "purity")
    figure, axes = _panel(title, _N_OBS, "fraction of clusters")
    _points(axes, fit.signal, fit.matched)
    x = np.geomspace(fit.signal.x[0], 1.1 * fit.signal.x[-1])
    _fits(axes, x, measurements, lambda v: purity(x, v["purity_p0"], v["purity_p1"]))
    axes.legend(loc="lower right")
    return figure


def photoz(measurements: Measurements) -> Figure | None:
    fits = [measurement.photoz for measurement in measurements if measurement.photoz]
    if not fits:
        return None
    label = "$b = z_c / z_h$" if fits[0].model == "ratio" else "$(z_c - z_h) / (1 + z_h)$"
    title = _titled("Photometric redshifts", measurements[0], "photoz")
    figure, axes = _panel(title, label, "probability density", log=False)
    edges = axes.hist(fits[0].offsets, 60, density=True, color="0.7")[1]
    x = np.linspace(edges[0], edges[-1], 400)
    for index, fit in enumerate(fits):
        mean, sigma = fit.estimate.vector
        density = np.exp(-0.5 * ((x - mean) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        axes.plot(x, density, label=_label(index, measurements))
    axes.legend()
    return figure


def occupation(measurements: Measurements) -> Figure | None:
    fit = measurements[0].occupation
    if fit is None:
        return None
    figure, (upper, lower) = new_figure(2, size=(5.5, 2.6), sharex=True)
    upper.errorbar(fit.mass, fit.mean, np.sqrt(fit.variance / fit.halos), fmt="ko", ms=3)
    upper.loglog(fit.mass, mean_satellites(fit.estimate.values, np.log(fit.mass)))
    upper.set(title=_titled("Poisson occupation", measurements[0], "occupation"))
    upper.set(ylabel="mean satellites")
    ratio = fit.variance / fit.mean
    lower.errorbar(fit.mass, ratio, ratio * np.sqrt(2 / fit.halos), fmt="ko", ms=3)
    lower.axhline(fit.estimate.values["hod_variance_ratio"])
    lower.set(xlabel=r"$M / M_\odot$", ylabel="variance / mean")
    return figure


def blends(measurements: Measurements) -> Figure:
    figure, axes = _panel(
        "No halo gives half the members", "$z$", "fraction of clusters", log=False
    )
    for index, measurement in enumerate(measurements):
        share = measurement.blended
        axes.errorbar(share.x, share.value, share.error, fmt="o-", label=f"simulation {index + 1}")
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


_FIGURES: dict[str, Callable[[Measurements], Figure | None]] = {
    "fig1_cost": cost,
    "fig2_matrix": matrix,
    "fig3_completeness": completeness,
    "fig4_goodness": goodness,
    "fig5_signal": signal,
    "fig6_purity": purity_function,
    "fig7_photoz": photoz,
    "occupation": occupation,
    "blends": blends,
}


def draw_all(measurements: Measurements) -> Iterator[tuple[str, Figure]]:
    """Each figure that these simulations allow, with its name."""
    for name, draw in _FIGURES.items():
        if figure := draw(measurements):
            yield name, figure
