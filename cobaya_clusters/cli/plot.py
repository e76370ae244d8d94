"""`cobaya-clusters plot`."""

import argparse
from typing import Any

import matplotlib

from ..errors import InputError
from ..tools.plots.plot import FIGURES, FORMATS, name_of, plot
from .result import Report, add_burn_in_argument, add_set_argument, assignment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        help="chains' output prefixes, saved forecasts, Cobaya inputs, or PlanckPrior",
    )
    add(
        "-o",
        "--output",
        metavar="PREFIX",
        help="write PREFIX_FIGURE.png; by default the source's name",
    )
    add("-f", "--force", action="store_true", help="replace existing files")
    add("--format", choices=FORMATS, help="default: png")
    add("--dpi", type=float, default=200, help="default: 200")
    add(
        "--figures",
        nargs="+",
        metavar="NAME",
        help=f"{', '.join(FIGURES)}, counts or another probe; by default, all",
    )
    add("--fisher", nargs="+", metavar="FILE", help="add the ellipses of these inputs or forecasts")
    add("-p", "--parameters", "--params", nargs="+", metavar="NAME", help="those of the triangle")
    add("--labels", nargs="+", metavar="LABEL", help="one for each chain and forecast")
    add(
        "--truth",
        nargs="*",
        metavar="NAME=VALUE",
        help="values to mark, an input that holds them, or none; alone, the reference point",
    )
    add("--draws", type=int, default=100, help="posterior samples for the bands (100)")
    add_burn_in_argument(parser)
    add_set_argument(parser)


def _truth(words: list[str] | None) -> Any:
    if not words:
        return None if words is None else True
    if len(words) == 1 and "=" not in words[0]:
        return words[0] != "none" and words[0]
    try:
        return dict(map(assignment, words))
    except argparse.ArgumentTypeError as error:
        raise InputError(f"--truth: {error}.") from None


def run(arguments: argparse.Namespace) -> Report:
    matplotlib.use("agg")
    passed = (
        "fisher",
        "parameters",
        "labels",
        "figures",
        "format",
        "dpi",
        "burn_in",
        "draws",
        "force",
    )
    made = plot(
        arguments.sources,
        arguments.output or name_of(arguments.sources[0]),
        truth=_truth(arguments.truth),
        params=dict(arguments.set),
        **{name: getattr(arguments, name) for name in passed},
    )
    files = [str(file) for file in made.files]
    return Report("\n".join(files), {"files": files})
