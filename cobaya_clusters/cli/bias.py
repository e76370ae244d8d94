"""`cobaya-clusters bias`."""

import argparse

from ..tools.forecast.bias import bias
from .result import Report, add_set_argument, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("true", help="the Cobaya input that describes the sky; --set changes it")
    parser.add_argument("fitted", help="the input that analyses it, with the same bins")
    parser.add_argument("--linear", action="store_true", help="skip the exact minimisation")
    add_set_argument(parser)


def run(arguments: argparse.Namespace) -> Report:
    result = bias(arguments.true, arguments.fitted, dict(arguments.set), exact=not arguments.linear)
    shown = ["true_values", "sigma", "linear", "linear_in_sigma"]
    shown += ["exact", "exact_in_sigma"] * bool(result.exact)
    data = {name: getattr(result, name) for name in shown}
    rows = [
        (name + "*" * (name in result.without_truth), *(each[name] for each in data.values()))
        for name in result.linear
    ]
    header = ["parameter", "true", "sigma", "linear shift", "in sigma", "exact shift", "in sigma"]
    lines = [table(header[: len(shown) + 1], rows), ""]
    if result.without_truth:
        lines.append("* Not in the true input: measured from the fitted input's reference value.")
    if result.moment_fit:
        fit = ", ".join(f"{name} = {value:.4f}" for name, value in result.moment_fit.items())
        lines.append(f"The clean model with the mixture's moments has {fit}.")
    if result.chi2 is not None:
        lines.append(f"At its best fit the model adds {result.chi2:.3g} to the expected chi2.")
    if result.at_limit:
        lines.append(f"That fit is on a limit of the prior in {', '.join(result.at_limit)}.")
    if not result.converged:
        lines.append("The minimisation has not converged. Tighter priors would help.")
    others = "without_truth", "moment_fit", "chi2", "converged", "at_limit"
    data |= {name: getattr(result, name) for name in others}
    return Report("\n".join(lines).rstrip(), data, not result.converged)
