"""Fig. 8-11 of Rozo et al. 2007."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...aliases import Array
from ..forecast.modes import MAXBCG_PARAMETERS, modes
from ..plots.style import log_axis, new_figure
from ..prediction import predict
from .rozo import AMPLITUDE_PRIORS, Rozo

_RADII = np.sqrt(-2 * np.log([0.32, 0.05]))  # of the 68% and 95% ellipses
_PRIORS = r"priors on $\Omega_\mathrm{m}h^2$ and $h$"


def _contours(axes: Any, centre: Any, ln_covariance: Array, label: str, ls: str | None) -> None:
    """Of two quantities whose logarithms are Gaussian; filled if there is no line style."""
    angle = np.linspace(0, 2 * np.pi, 300)
    unit = np.linalg.cholesky(ln_covariance) @ [np.cos(angle), np.sin(angle)]
    for radius, name in zip(_RADII, (label, ""), strict=True):
        x, y = np.array(centre)[:, None] * np.exp(radius * unit)
        if ls is None:
            axes.fill(x, y, color="C0", alpha=0.35, lw=0, label=name)
        else:
            axes.plot(x, y, "k", ls=ls, lw=1, label=name)


def mock_counts(paper: Rozo) -> Figure:
    figure, axes = new_figure()
    model = predict(paper.model)
    edges = model.richness_edges
    for index, (name, counts) in enumerate(zip("ABC", paper.mocks, strict=True)):
        shifted, colour = edges * 2**index, f"C{index}"
        label = f"mock {name}" + rf", at ${2**index} N_\mathrm{{obs}}$" * bool(index)
        axes.stairs(counts, shifted, baseline=None, color=colour, label=label)
        centres = np.sqrt(shifted[:-1] * shifted[1:])
        style = {"fmt": "k.", "lw": 1, "label": "model" * (index == 2)}
        axes.errorbar(centres, model.counts[0], model.errors[0], **style)
    axes.set(xlabel=r"$N_\mathrm{obs}$", ylabel="clusters in the bin", yscale="log")
    log_axis(axes.xaxis)
    axes.legend(frameon=False, loc="lower left")
    return figure


def degeneracy(paper: Rozo) -> Figure:
    figure, axes = new_figure()
    cases = (
        (paper.known_finder(cosmological_priors=False, printed=True), "known finder", None),
        (paper.known_finder(cosmological_priors=True, printed=True), _PRIORS, "-"),
        (paper.uncertain_finder(0.1, 0.1), "10% priors on the signal matrix", ":"),
    )
    alpha, sigma8 = centre = [paper.printed.values[name] for name in ("hod_alpha", "sigma8")]
    for forecast, label, ls in cases:
        _contours(axes, centre, forecast.covariance_of(["ln_alpha", "ln_sigma8"]), label, ls)
    x = np.linspace(0.65, 1.3, 50)
    axes.plot(x, sigma8 * (alpha / x) ** 2, "C3--", label=r"constant $\alpha^2\sigma_8$")
    axes.plot(*centre, "ko")
    axes.set(xlabel=r"$\alpha$", ylabel=r"$\sigma_8$", xlim=x[[0, -1]], ylim=(0.45, 1.7))
    axes.legend(frameon=False)
    return figure


def best_modes(paper: Rozo) -> Figure:
    figure, axes = new_figure()
    cases = [paper.known_finder(cosmological_priors=each, printed=True) for each in (False, True)]
    powers = modes(cases[0]).exponents[:2]
    for forecast, label, ls in zip(cases, ("known finder", _PRIORS), (None, ":"), strict=True):
        own = modes(forecast, MAXBCG_PARAMETERS)
        root = powers @ own.exponents.T * own.errors
        _contours(axes, (1, 1), root @ root.T, label, ls)
    axes.plot(1, 1, "ko")
    axes.set(xlabel="$x_1$ / true value", ylabel="$x_2$ / true value", ylim=(0.93, 1.095))
    axes.legend(frameon=False, loc="upper left")
    return figure


def first_mode(paper: Rozo) -> Figure:
    figure, axes = new_figure()
    axes.plot(
        AMPLITUDE_PRIORS, 100 * np.array(paper.first_mode_errors()), "ko-", label=r"5% on $\beta$"
    )
    others = (
        (0.1, paper.uncertain_finder(0.1, 0.1), "C3^", r"10% on $\beta$"),
        (0.15, paper.uncertain_finder(0.15, cosmological_priors=True), "C0s", _PRIORS),
    )
    for width, forecast, style, label in others:
        axes.plot(width, 100 * modes(forecast).errors[0], style, mfc="none", ms=9, label=label)
    axes.set(
        xlabel="prior on $B_0$ and $B_1$", ylabel="error of mode 1 [%]", xlim=(0, 0.22), ylim=(0, 5)
    )
    axes.legend(frameon=False, loc="upper left")
    return figure


FIGURES = {
    "rozo_fig8": mock_counts,
    "rozo_fig9": degeneracy,
    "rozo_fig10": best_modes,
    "rozo_fig11": first_mode,
}
