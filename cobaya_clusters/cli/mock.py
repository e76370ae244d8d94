"""`cobaya-clusters mock`."""

import argparse
from dataclasses import fields

from ..components.lensing import Lensing
from ..components.mean_masses import MeanMasses
from ..options import unknown
from ..tools.mocks.finder import CylinderFinder
from ..tools.mocks.galaxies import GalaxySettings, mock_galaxies
from ..tools.mocks.survey import mock
from .report import Report, add_point_arguments, assignment, binned_table

_GALAXY_SETTINGS = [field.name for field in fields(GalaxySettings)]
_FINDER_SETTINGS = [field.name for field in fields(CylinderFinder)]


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
    parser.add_argument("--sacc", action="store_true", help="also write PREFIX_sacc.fits")
    parser.add_argument("-f", "--force", action="store_true", help="replace existing files")
    add_point_arguments(parser)
    parser.add_argument(
        "--galaxies",
        type=assignment,
        nargs="*",
        metavar="SETTING=VALUE",
        help="draw galaxies and run a cluster finder on them, for `calibrate`; PREFIX is then a "
        f"folder. The settings are {', '.join(_GALAXY_SETTINGS + _FINDER_SETTINGS)}",
    )


def _run_finder(arguments: argparse.Namespace) -> Report:
    settings = dict(arguments.galaxies)
    if wrong := sorted(set(settings) - {*_GALAXY_SETTINGS, *_FINDER_SETTINGS}):
        raise unknown("`--galaxies` setting", wrong[0], _GALAXY_SETTINGS + _FINDER_SETTINGS)
    drawn = mock_galaxies(
        arguments.input,
        dict(arguments.set),
        arguments.seed,
        arguments.output,
        galaxies={name: value for name, value in settings.items() if name in _GALAXY_SETTINGS},
        finder={name: value for name, value in settings.items() if name in _FINDER_SETTINGS},
        likelihood=arguments.likelihood,
        force=arguments.force,
    )
    survey, files = drawn.survey, [str(path) for path in drawn.files]
    sizes = {name: len(drawn.tables[name]["id"]) for name in ("halos", "galaxies", "clusters")}
    text = binned_table(survey.z_edges, survey.richness_edges, {"counts": drawn.counts})
    text += f"\n\nWrote {', '.join(f'{n} {name}' for name, n in sizes.items())} and their members"
    data = {"seed": arguments.seed, "counts": drawn.counts, "files": files, **sizes}
    return Report(f"{text} to {drawn.files[0].parent}.", data)


def run(arguments: argparse.Namespace) -> Report:
    if arguments.galaxies is not None:
        return _run_finder(arguments)
    drawn = mock(
        arguments.input,
        dict(arguments.set),
        arguments.seed,
        arguments.output,
        likelihood=arguments.likelihood,
        sacc=arguments.sacc,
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
    if "mean_masses" in drawn.observables:
        table = MeanMasses.mock_paths(arguments.output)[0]
        lines += ["and, under `mean_masses`:", f"      data: {table}"]
    if "lensing" in drawn.observables:
        table, matrix = Lensing.mock_paths(arguments.output)
        lines += ["and, under `lensing`:", f"      data: {table}", f"      covariance: {matrix}"]
    data = {"seed": arguments.seed, "counts": drawn.counts, "files": files, **drawn.observables}
    return Report("\n".join(lines), data)
