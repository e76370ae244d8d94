"""`cobaya-clusters mock`."""

import argparse

from ..mocks.survey import mock
from .report import Report, add_point_arguments, binned_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="a Cobaya input, as for cobaya-run")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same survey")
    parser.add_argument(
        "-o",
        "--output",
        default="mock",
        metavar="PREFIX",
        help="write PREFIX_catalog.csv and PREFIX_counts.csv (default: mock)",
    )
    parser.add_argument("-f", "--force", action="store_true", help="replace existing files")
    add_point_arguments(parser)


def run(arguments: argparse.Namespace) -> Report:
    drawn = mock(
        arguments.input,
        dict(arguments.set),
        arguments.seed,
        arguments.output,
        likelihood=arguments.likelihood,
        force=arguments.force,
    )
    survey, files = drawn.survey, [str(path) for path in drawn.files]
    total = drawn.counts.reshape(-1, *survey.shape).sum(0)
    lines = [
        binned_table(survey.z_edges, survey.richness_edges, {"counts": total}),
        f"\n{total.sum()} clusters. Wrote {', '.join(files)}.",
        "To fit them, give the likelihood:",
        f"    counts: {files[1] if survey.sky_cells else drawn.counts.tolist()}",
    ]
    data = {"seed": arguments.seed, "counts": drawn.counts, "files": files, **drawn.observables}
    return Report("\n".join(lines), data)
