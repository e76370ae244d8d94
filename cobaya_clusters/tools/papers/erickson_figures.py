"""Fig. 1-4 of Erickson, Cunha & Evrard 2011."""

import numpy as np
from matplotlib.figure import Figure

from ..plots.style import new_figure, shades
from .erickson import AMPLITUDE, CASES, MASS_BIAS, VARIANCE, Erickson

_STYLES = tuple({"color": c, "ls": ls} for c, ls in (("C0", ":"), ("C2", "--"), ("C3", "-")))
_CASE_LABELS = tuple(rf"$\mu_0 = {mu0:g}$, $\alpha = {alpha:g}$" for mu0, alpha in CASES)
_RATES = (0.05, 0.15, 0.25)


def blended_fractions(paper: Erickson) -> Figure:
    figure, axes = new_figure()
    for gamma1 in _RATES:
        for case, style, label in zip(CASES, _STYLES, _CASE_LABELS, strict=True):
            fraction = paper.blended_fraction(gamma1, case)
            axes.plot(paper.z, fraction, label=label * (gamma1 == _RATES[0]), **style)
        axes.text(1.065, fraction[-1], rf"$\gamma_1 = {gamma1}$", va="center")
    axes.plot([0.4, 1], [0.11, 0.22], "ko", label="Cohn et al. 2007")
    axes.set(xlabel="$z$", ylabel=r"$f_\mathrm{blend}$", xlim=(0, 1.3), ylim=0)
    axes.legend(frameon=False)
    return figure


def shifts(paper: Erickson) -> Figure:
    figure, panels = new_figure(1, 2, size=(4.5, 3.8))
    rates = (0.0, 0.05, 0.1, 0.15, 0.25, 0.3)
    shown = (
        ("w", 1, r"$\delta w$", 0.1178),
        ("Omega_DE", -1, r"$-\delta\Omega_\mathrm{DE}$", 0.0401),
    )
    for axes, (name, sign, y_label, published) in zip(panels, shown, strict=True):
        for case, style, label in zip(CASES, _STYLES, _CASE_LABELS, strict=True):
            found = [sign * paper.linear_shifts(rate, case).linear[name] for rate in rates]
            axes.plot(rates, found, label=label, **style)
        axes.plot(0.17, sign * paper.exact_shifts.exact[name], "C3o", label="exact minimum")
        axes.plot(0.17, published, "k*", ms=10, label="published (Table 2)")
        axes.set(xlabel=r"$\gamma_1$", ylabel=y_label)
    panels[0].legend(frameon=False, loc="center left")
    return figure


def count_changes(paper: Erickson) -> Figure:
    figure, axes = new_figure()
    kinds = {"-": "with blends", ":": "moment fit", "--": "shifted by Eq. 15"}
    for gamma1, colour in zip(_RATES, shades(len(_RATES)), strict=True):
        changes = paper.count_changes(gamma1)
        for change, (ls, label) in zip(changes, kinds.items(), strict=True):
            axes.plot(paper.z, change, ls, color=colour, label=label * (gamma1 == _RATES[0]))
        axes.text(1.065, changes[0, -1], rf"$\gamma_1 = {gamma1}$", va="center")
    axes.set(xlabel="$z$", ylabel=r"$\bar N / \bar N_\mathrm{fid} - 1$", xlim=(0, 1.3))
    axes.legend(frameon=False)
    return figure


def prior_scans(paper: Erickson) -> Figure:
    figure, (left, right) = new_figure(1, 2, size=(4.5, 3.8), sharey=True)
    widths = np.geomspace(0.01, 100, 17)
    curves = (
        (left, "all eight", "k-", ("blend_*",), ()),
        (left, "amplitude", "C3--", AMPLITUDE, ()),
        (left, "bias", "C2-.", MASS_BIAS, ()),
        (left, "variance", "C0:", VARIANCE, ()),
        (right, "all eight", "k-", ("blend_*",), ()),
        (right, "0.05 on the amplitude", "C0--", MASS_BIAS + VARIANCE, AMPLITUDE),
        (right, "0.05 on amplitude and bias", "C3:", VARIANCE, AMPLITUDE + MASS_BIAS),
    )
    for axes, label, style, scanned, known in curves:
        forecast = paper.with_blend_priors(dict.fromkeys(known, 0.05))
        axes.semilogx(widths, forecast.scan(scanned, widths)["w"], style, label=label)
    for axes in (left, right):
        axes.set_xlabel(r"width $\sigma_i$ of the priors")
        axes.legend(frameon=False, loc="lower right")
    left.set(ylabel=r"$\sigma(w)$", ylim=0.035)
    return figure


FIGURES = {
    "erickson_fig1": blended_fractions,
    "erickson_fig2": shifts,
    "erickson_fig3": count_changes,
    "erickson_fig4": prior_scans,
}
