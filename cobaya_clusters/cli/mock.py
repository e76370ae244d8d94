"""`cobaya-clusters mock`."""

import argparse
from dataclasses import fields
from pathlib import Path

from ..errors import InputError
from ..options import unknown
from ..tools.mocks.finder import CylinderFinder
from ..tools.mocks.galaxies import GalaxySettings, mock_galaxies
from ..tools.mocks.survey import mock
from .result import Report, add_point_arguments, assignment, binned_table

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
    parser.add_argument(
        "--joint-covariance",
        action="store_true",
        help="also write PREFIX_covariance.npy, the model's covariance of all probes together",
    )
    parser.add_argument(
        "--noiseless", action="store_true", help="write the expected data, and no catalogue"
    )
    parser.add_argument(
        "--sky", action="store_true", help="give the clusters clustered positions, for `measure`"
    )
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
        flags = ("sky", "sacc", "noiseless", "joint_covariance")
        for name in filter(vars(arguments).get, flags):
            raise InputError(f"--galaxies cannot be combined with --{name.replace('_', '-')}.")
        return _run_finder(arguments)
    drawn = mock(
        arguments.input,
        dict(arguments.set),
        arguments.seed,
        arguments.output,
        likelihood=arguments.likelihood,
        sacc=arguments.sacc,
        joint_covariance=arguments.joint_covariance,
        noiseless=arguments.noiseless,
        sky=arguments.sky,
        force=arguments.force,
    )
    survey, files = drawn.survey, [str(path) for path in drawn.files]
    total = drawn.counts.reshape(-1, *survey.shape).sum(0)
    prefix = arguments.output
    written = {Path(file).name.removeprefix(f"{Path(prefix).name}_") for file in files}
    inline = not (survey.sky_cells or arguments.noiseless)
    lines = [
        binned_table(survey.z_edges, survey.richness_edges, {"counts": total}),
        f"\n{total.sum():.8g} clusters. Wrote {', '.join(files)}.",
        "To fit them, give the likelihood:",
        f"    counts: {drawn.counts.tolist() if inline else f'{prefix}_counts.csv'}",
    ]
    if drawn.data.catalog is not None and drawn.data.catalog.columns:
        lines[-1] = f"    catalog: {prefix}_catalog.csv"
    if "sacc.fits" in written:
        lines.insert(
            2,
            f"One file holds it all: `sacc: {prefix}_sacc.fits`, `covariance: sacc`, and "
            "`data: sacc` for each probe.",
        )
    if joint := "covariance.npy" in written:
        lines.append(f"    covariance: {prefix}_covariance.npy")
    for name in drawn.observables:
        lines += [f"and, under `{name}`:", f"      data: {prefix}_{name}.csv"]
        if not joint and f"{name}_covariance.npy" in written:
            lines.append(f"      covariance: {prefix}_{name}_covariance.npy")
    if arguments.sky:
        mask = f" --mask {prefix}_cap.fits" * ("cap.fits" in written)
        lines += [
            "To measure the clustering of their positions:",
            f"    cobaya-clusters measure {arguments.input} --catalog {prefix}_catalog.csv{mask}",
        ]
    data = {"seed": arguments.seed, "counts": drawn.counts, "files": files, **drawn.observables}
    return Report("\n".join(lines), data)
