"""`cobaya-clusters measure`."""

import argparse

import numpy as np

from ..tools.measure import measure
from .result import Report, table

_SETTINGS = ("catalog", "mask", "randoms", "patches", "seed", "likelihood", "force")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="a Cobaya input, whose `clustering` gives the angles and the cuts")
    add(
        "-o",
        "--output",
        default="measured",
        metavar="PREFIX",
        help="write PREFIX_clustering.csv and its covariance (default: measured)",
    )
    add("--catalog", metavar="FILE", help="clusters with ra and dec (default: the input's)")
    add("--mask", metavar="FILE", help="the footprint (default: the input's)")
    add("--randoms", metavar="FILE", help="random points with ra and dec, in place of a mask")
    add("--patches", type=int, help="of the jackknife, or 0 for none (default: 5 for each point)")
    add("--seed", type=int, default=0, help="of the random points and the patches")
    add("--likelihood", metavar="NAME", help="which cluster likelihood, if there are several")
    add("-f", "--force", action="store_true", help="replace existing files")


def run(arguments: argparse.Namespace) -> Report:
    settings = {name: getattr(arguments, name) for name in _SETTINGS}
    found = measure(arguments.input, arguments.output, **settings)
    layout, files = found.layout, [str(path) for path in found.files]
    columns = {name: x[layout.index] for name, x in layout.coordinates.items()}
    columns["w"] = found.values
    if found.errors is not None:
        columns["jackknife_sigma"] = layout.pack(found.errors)
    outside = f", leaving out {found.outside} outside the mask" if found.outside else ""
    lines = [
        table(list(columns), np.transpose(list(columns.values())).tolist()),
        f"\nMeasured {found.counts.sum()} clusters{outside}. To fit them, give `clustering`:",
        f"      data: {files[0]}",
    ]
    data = {**columns, "counts": found.counts, "outside": found.outside, "files": files}
    if found.patches:
        factors = ", ".join(f"{factor:.2f}" for factor in found.inflation)
        lines += [
            f"      covariance: {files[1]}",
            f"That is the covariance of {found.patches} patches, times {factors} in the redshift "
            "bins to allow for its noise. It misses the largest modes, which the model's has: "
            "`mock` writes that.",
        ]
        data |= {"patches": found.patches, "inflation": found.inflation}
    return Report("\n".join(lines), data)
