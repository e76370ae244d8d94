"""`cobaya-clusters fisher`."""

import argparse
from collections.abc import Mapping
from typing import Any

from ..data.output import free_paths, new_files
from ..errors import InputError
from ..tools.forecast.fisher import STEP_TOLERANCE, fisher
from ..tools.forecast.matrix import SUFFIX, Forecast, Width
from .result import Report, add_set_argument, assignment, table

_SCANNED_WIDTHS = (0.01, 0.03, 0.1, 0.3, 1.0)


def _prior(text: str) -> tuple[str, Width]:
    name, _, width = text.partition("=")
    return (name, width) if width == "flat" else assignment(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help=f"a Cobaya input, as for cobaya-run, or a saved PREFIX{SUFFIX}")
    add(
        "-o",
        "--output",
        "--covmat",
        metavar="PREFIX",
        help=f"write PREFIX.covmat for mcmc, and PREFIX{SUFFIX} for later use",
    )
    add("-f", "--force", action="store_true", help="replace existing files")
    add(
        "--prior",
        type=_prior,
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=WIDTH",
        help="replace a prior by a Gaussian's width, 0 (fixed) or flat; NAME may be like 'blend_*'",
    )
    add("--ignore-ranges", action="store_true", help="use the plain matrix, with no limits")
    add(
        "--merit",
        nargs=2,
        action="append",
        metavar="NAME",
        help="give the figure of merit of this pair; by default w and wa, if both are free",
    )
    add("--add", action="append", default=[], metavar="FILE", help="add this Fisher matrix")
    add("--names", nargs="+", metavar="NAME", help="the parameters of --add, if it has no header")
    add("--scan", nargs="+", metavar="NAME", help="repeat for several widths of these priors")
    add("--widths", type=float, nargs="+", metavar="WIDTH", help="those of --scan")
    add_set_argument(parser)


def combination(coefficients: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:+.3g}" for name, value in coefficients.items())


def _describe_prior(forecast: Forecast, name: str) -> str:
    if name in forecast.priors:
        return f"{forecast.priors[name]:.3g}" if forecast.priors[name] else "fixed"
    if name not in forecast.names:
        return "(derived)"
    return "other" if any(each.is_table for each in forecast.factors.get(name, ())) else "flat"


def _text(forecast: Forecast, data: Mapping[str, Any]) -> str:
    errors, limited = data["sigma"] | data["derived_sigma"], data["limited_by_range"]
    columns = {"value": forecast.values, "sigma": errors}
    if any(
        abs(data["mean"][name] - forecast.values[name]) > 0.05 * errors[name] for name in errors
    ):
        columns["mean"] = data["mean"]
    if limited:
        columns["no limits"] = data["plain_sigma"]
    rows = [
        (
            name,
            *(column[name] for column in columns.values()),
            _describe_prior(forecast, name),
            "*" * (name in limited),
        )
        for name in forecast.values
    ]
    lines = [table(["parameter", *columns, "prior", ""], rows), ""]
    for name in limited:
        line = f"* The limits of `{name}` narrow the errors"
        if name in data["quantiles"]:
            low, high = data["quantiles"][name]
            line += f": 95% lies above {low:.3g}, and 95% below {high:.3g}"
        lines.append(line + ".")
    lines += [
        "The figure of merit of {} and {} is {:.4g}.".format(*each["parameters"], each["value"])
        for each in data["figures_of_merit"]
    ]
    if data["unconstrained"]:
        lines.append("The matrix is singular. The unconstrained directions are steps of:")
        lines += [f"    {combination(direction)}" for direction in data["unconstrained"]]
    error = data["step_error"]
    lines.append(f"The errors depend on the derivatives' steps by at most {error:.2%}.")
    if error > STEP_TOLERANCE:
        lines.append("That is too much: add priors, or raise the accuracy of the Boltzmann code.")
    return "\n".join(lines)


def run(arguments: argparse.Namespace) -> Report:
    if arguments.names and len(arguments.add) != 1:
        raise InputError("--names needs exactly one --add.")
    if arguments.widths and not arguments.scan:
        raise InputError("--widths needs --scan.")
    files = []
    if arguments.output:
        prefix = arguments.output.removesuffix(".covmat").removesuffix(SUFFIX)
        files = free_paths([prefix + ".covmat", prefix + SUFFIX], arguments.force)
    forecast = fisher(arguments.input, dict(arguments.set), priors=dict(arguments.prior))
    for path in arguments.add:
        forecast = forecast.with_matrix(path, arguments.names)
    if arguments.ignore_ranges:
        forecast = forecast.without_ranges()
    shown = ("names", "values", "sigma", "derived_sigma", "matrix", "covariance")
    shown += ("unconstrained", "limited_by_range", "steps", "step_error")  # type: ignore[assignment]
    data = {name: getattr(forecast, name) for name in shown}
    plain, errors = forecast.without_ranges(), data["sigma"] | data["derived_sigma"]
    usual = [("w", "wa")] * all(errors.get(name) for name in ("w", "wa"))
    data |= {
        "mean": forecast.mean,
        "plain_sigma": plain.sigma | plain.derived_sigma,
        "quantiles": {
            name: forecast.quantiles(name, [0.05, 0.95])
            for name in data["limited_by_range"]
            if name in errors
        },
        "figures_of_merit": [
            {"parameters": pair, "value": forecast.figure_of_merit(*pair)}
            for pair in arguments.merit or usual
        ],
    }
    text = _text(forecast, data)
    if arguments.scan:
        widths = arguments.widths or _SCANNED_WIDTHS
        scanned, errors = forecast.matching(arguments.scan), forecast.scan(arguments.scan, widths)
        data["scan"] = {"parameters": scanned, "widths": widths, "sigma": errors}
        text += f"\n\nErrors for each width of the priors on {', '.join(scanned)}:\n"
        rows = [(name, *each.tolist()) for name, each in errors.items()]
        text += table(["parameter", *(f"{width:g}" for width in widths)], rows)
    if files:
        with new_files(files, arguments.force) as drafts:
            forecast.write_covmat(drafts[0])
            forecast.save(drafts[1])
        text += f"\nWrote {files[0]} and {files[1]}."
    data["files"] = [str(file) for file in files]
    return Report(text, data, data["step_error"] > STEP_TOLERANCE)
