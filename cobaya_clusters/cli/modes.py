"""`cobaya-clusters modes`."""

import argparse

from ..tools.forecast.modes import modes
from .result import Report, add_burn_in_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", help="a chain's output prefix, a saved forecast, or a Cobaya input to forecast")
    add("-p", "--parameters", "--params", nargs="+", metavar="NAME", help="those to combine")
    add("--logarithms", nargs="+", default=[], metavar="NAME", help="further ones that are logs")
    add_burn_in_argument(parser)


def run(arguments: argparse.Namespace) -> Report:
    found = modes(
        arguments.source,
        arguments.parameters,
        logarithms=arguments.logarithms,
        burn_in=arguments.burn_in,
    )
    lines = ["mode     error  combination"]
    for index, (error, formula) in enumerate(zip(found.errors, found.formulas, strict=True)):
        lines.append(f"{index + 1:4}  {error:8.2%}  {formula}")
    return Report("\n".join(lines), {**vars(found), "formulas": found.formulas})
