"""`cobaya-clusters report`."""

import argparse
from collections.abc import Mapping
from dataclasses import asdict

from ..tools.report.chain import ChainReport, report
from ..tools.report.constraints import Constraint, rounded
from ..tools.report.goodness import FAIL_BELOW, MARGINAL_BELOW, TOTAL, PredictiveCheck
from ..tools.report.tension import Shift, Tension
from .result import Report, add_burn_in_argument, table

VERDICTS = (
    f"p is the posterior predictive p-value: FAIL below {FAIL_BELOW}, and MARGINAL below "
    f"{MARGINAL_BELOW}, which is already rare for a right model."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("chain", help="the run's `output` prefix")
    add("-p", "--params", nargs="+", metavar="NAME", help="the parameters to list (default: all)")
    add("--against", metavar="OTHER", help="the tension with a chain, an input or PlanckPrior")
    add("--compare", nargs="+", metavar="NAME", help="the parameters of that tension")
    add("-o", "--output", "--latex", metavar="FILE", help="write the LaTeX table here")
    add("-f", "--force", action="store_true", help="replace an existing table")
    add_burn_in_argument(parser)


def _interval(limits: tuple[float | None, float | None], sigma: float) -> str:
    low, high = (None if each is None else rounded(each, sigma) for each in limits)
    if low and high:
        return f"{low} to {high}"
    return f"> {low}" if low else f"< {high}" if high else "unconstrained"


def constraints_table(constraints: Mapping[str, Constraint], best: Mapping[str, float]) -> str:
    rows = [
        [
            name,
            *(rounded(value, each.sigma) for value in (each.mean, each.sigma)),
            *(_interval(limits, each.sigma) for limits in (each.limits_68, each.limits_95)),
            rounded(best[name], each.sigma) if name in best else "",
        ]
        for name, each in constraints.items()
    ]
    return table(["parameter", "mean", "sigma", "68%", "95%", "best fit"], rows)


def p_value(check: PredictiveCheck) -> str:
    return f"{check.p_value:.2g}" if check.p_value else f"< {1 / check.replicated.size:.0e}"


def _goodness(result: ChainReport) -> list[str]:
    likelihoods = [(name, f"{x:.2f}") for name, x in result.minus_2_ln_likelihood.items()]
    parts = [table(["likelihood", "-2 ln L at best fit"], likelihoods)] * bool(likelihoods)
    rows = [
        (name, each.data_points, f"{result.chi2[name]:.2f}", p_value(each), each.verdict.upper())
        for name, each in result.checks.items()
        if name != TOTAL or len(result.checks) > 2
    ]
    if rows:
        parts.append(
            table(["probe", "points", "chi2 at best fit", "p", ""], rows) + "\n" + VERDICTS
        )
    return parts


def _tension(found: Tension, against: str) -> str:
    def cells(shift: Shift) -> list[str]:
        return [f"{shift.sigmas:.1f} sigma" + " *" * shift.extrapolated, f"{shift.p_value:.2g}"]

    rows = [
        [name, f"{rounded(mean, sigma)} +- {rounded(sigma, sigma)}", *cells(found.each[name])]
        for name, (mean, sigma) in found.other.items()
    ]
    if len(found.joint_parameters) > 1:
        rows.append([" and ".join(found.joint_parameters), "", *cells(found.joint)])
    note = "\n* Beyond the samples, so the tails are taken to be Gaussian."
    extrapolated = any(each.extrapolated for each in (found.joint, *found.each.values()))
    return table(["parameter", against, "tension", "p"], rows) + note * extrapolated


def run(arguments: argparse.Namespace) -> Report:
    options = {
        name: getattr(arguments, name) for name in ("against", "compare", "burn_in", "force")
    }
    result = report(arguments.chain, arguments.params, latex=arguments.output, **options)
    parts = [constraints_table(result.constraints, result.best_fit), *_goodness(result)]
    if result.ln_evidence is not None:
        parts.append(f"ln Z = {result.ln_evidence:.3f} +- {result.ln_evidence_error:.3f}")
    if result.tension:
        parts.append(_tension(result.tension, arguments.against))
    parts.append(f"Wrote {arguments.output}." if arguments.output else result.latex.rstrip())
    probes = {
        name: {"points": each.data_points, "chi2": result.chi2[name], "p_value": each.p_value}
        | {"p_value_error": each.error, "verdict": each.verdict}
        for name, each in result.checks.items()
    }
    data = {
        "parameters": {name: asdict(each) for name, each in result.constraints.items()},
        "best_fit": result.best_fit,
        "probes": probes,
        "minus_2_ln_likelihood": result.minus_2_ln_likelihood,
        "ln_evidence": result.ln_evidence,
        "ln_evidence_error": result.ln_evidence_error,
        "tension": result.tension and asdict(result.tension),
        "latex": result.latex,
    }
    return Report("\n\n".join(parts), data)
