"""`cobaya-clusters reproduce`."""

import argparse

from ..tools.papers.reproduce import PAPERS, reproduce
from .result import Report, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default="published_results",
        metavar="FOLDER",
        help="default: published_results",
    )
    add("--papers", nargs="+", choices=PAPERS, default=list(PAPERS), help="default: both")
    add("--format", choices=("png", "pdf"), default="png", help="of the figures")
    add("-f", "--force", action="store_true", help="replace existing files")


def run(arguments: argparse.Namespace) -> Report:
    made = reproduce(
        arguments.output, arguments.papers, format=arguments.format, force=arguments.force
    )
    parts = [f"{each.title}\n{table(each.header, each.rows)}" for each in made.tables.values()]
    parts.append(f"Wrote these tables and the figures into {arguments.output}.")
    tables = {name: vars(each) for name, each in made.tables.items()}
    return Report("\n\n".join(parts), {"tables": tables, "files": list(map(str, made.files))})
