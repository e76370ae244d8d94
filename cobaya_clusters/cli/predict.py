"""`cobaya-clusters predict`."""

import argparse

from ..tools.prediction import TOLERANCE, numerical_errors, predict
from .report import Report, add_point_arguments, binned_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="a Cobaya input, as for cobaya-run")
    parser.add_argument(
        "--check",
        action="store_true",
        help=f"repeat on refined grids, and fail if any bin's counts move by {TOLERANCE:g}",
    )
    add_point_arguments(parser)


def run(arguments: argparse.Namespace) -> Report:
    point = arguments.input, dict(arguments.set), arguments.likelihood
    result = predict(*point)
    names = ["counts", "errors", "bias", "mean_mass"]
    names += ["blended_fraction"] * bool(result.blended_fraction.any())
    columns = {name: getattr(result, name) for name in names}
    text = binned_table(result.z_edges, result.richness_edges, columns)
    text += f"\n\n{result.counts.sum():.6g} clusters in all. Masses are in Msun."
    data = {**vars(result), "errors": result.errors, "N_total": result.counts.sum()}
    if (profiles := result.lensing) is not None:
        data["lensing"] = {key: x for key, x in vars(profiles).items() if key[0] != "_"}
        columns = {f"{r:.4g}": profiles.signal[..., i] for i, r in enumerate(profiles.radii)}
        text += f"\n\n{profiles.signal_label} at each {profiles.radius_label}:\n"
        text += binned_table(result.z_edges, result.richness_edges, columns)
    if not arguments.check:
        return Report(text, data)
    errors = numerical_errors(*point)
    failed = not errors["counts"] <= TOLERANCE
    text += "\nLargest relative change on refined grids: "
    text += ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
    text += f".\nThe counts {'do not hold' if failed else 'hold'} {TOLERANCE:g}."
    text += " Raise the likelihood's `accuracy`." * failed
    return Report(text, {**data, "check": errors}, failed)
