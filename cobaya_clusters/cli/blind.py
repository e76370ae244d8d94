"""`cobaya-clusters blind`."""

import argparse

from ..tools.blinding import blind
from .result import Report, assignment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="a Cobaya input with data; with --undo, the one that `blind` wrote")
    add(
        "--key",
        default="blinding.key",
        metavar="FILE",
        help="any secret text; it is made if it is absent (default: blinding.key)",
    )
    add(
        "-o",
        "--output",
        metavar="PREFIX",
        help="write PREFIX.yaml and its data (default: blinded, or unblinded)",
    )
    add(
        "--shift",
        type=assignment,
        nargs="+",
        default=[],
        metavar="NAME=WIDTH",
        help="the largest shift of each sampled parameter; by default, of sigma8, Omega_m and w",
    )
    add("--undo", action="store_true", help="write the true data")
    add("-f", "--force", action="store_true", help="replace existing files")


def run(arguments: argparse.Namespace) -> Report:
    output = arguments.output or "un" * arguments.undo + "blinded"
    options = {"widths": dict(arguments.shift), "undo": arguments.undo, "force": arguments.force}
    made = blind(arguments.input, arguments.key, output, **options)
    files = [str(file) for file in made.files]
    lines = [f"Wrote {', '.join(files)}.", f"Fit {files[0]}."]
    if not arguments.undo:
        ranges = ", ".join(f"{name} by up to {width:g}" for name, width in made.widths.items())
        lines.insert(0, f"The hidden cosmology differs from the reference in {ranges}.")
        lines.append(f"Keep {arguments.key} and the seal: --undo needs both.")
    return Report("\n".join(lines), {"files": files, "widths": made.widths})
