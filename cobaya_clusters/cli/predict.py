"""`cobaya-clusters predict`."""

import argparse
from itertools import product

from ..components.cluster_counts import extrapolation_note
from ..tools.prediction import TOLERANCE, Profiles, numerical_errors, predict
from .result import Report, add_point_arguments, binned_table, table

_MOST_BINS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="a Cobaya input, as for cobaya-run")
    parser.add_argument(
        "--check",
        action="store_true",
        help=f"repeat on refined grids, and fail if any bin's counts move by {TOLERANCE:g}",
    )
    parser.add_argument(
        "--covariance",
        action="store_true",
        help=f"with --json, give the counts' covariance even of more than {_MOST_BINS} bins",
    )
    add_point_arguments(parser)


def _probe_table(profiles: Profiles) -> str:
    """A row for each bin, and a column for each annulus."""
    axes, title, heads = profiles.layout.axes, profiles.signal_label, ["value"]
    if profiles.radii is not None:
        axes, heads = axes[:-1], [f"{radius:.4g}" for radius in profiles.radii]
        title += f" at each {profiles.radius_label}"
    bins = product(*([axis.describe(i) for i in range(len(axis))] for axis in axes))
    rows = zip(bins, profiles.signal.reshape(-1, len(heads)), strict=True)
    return f"{title}:\n" + table(["bin", *heads], ([", ".join(at), *row] for at, row in rows))


def run(arguments: argparse.Namespace) -> Report:
    point = arguments.input, dict(arguments.set), arguments.likelihood
    result = predict(*point)
    names = ["counts", "errors", "bias", "mean_mass"]
    names += ["blended_fraction"] * bool(result.blended_fraction.any())
    columns = {name: getattr(result, name) for name in names}
    if (measured := result.expectation.analysis.data) is not None:
        columns["observed"] = measured.counts.reshape(-1, *result.counts.shape).sum(0)
    text = binned_table(result.z_edges, result.richness_edges, columns)
    text += f"\n\n{result.counts.sum():.6g} clusters in all. Masses are in Msun."
    text += f"\n{extrapolation_note(share := result.extrapolated_share)}"
    keys = "z_edges", "richness_edges", "blended_fraction", "observables", "sky_cells"
    data = {**{key: getattr(result, key) for key in keys}, **columns}
    data |= {"N_total": result.counts.sum(), "extrapolated_share": share}
    if arguments.covariance or result.counts.size <= _MOST_BINS:
        data["covariance"] = result.covariance
    for name, each in result.probes.items():
        text += f"\n\n{_probe_table(each)}"
        if arguments.json:
            shown = "radii", "signal", "errors", "radius_label", "signal_label"
            data.setdefault("probes", {})[name] = {key: getattr(each, key) for key in shown}
    data["lensing"] = data.get("probes", {}).pop("lensing", None)
    if not arguments.check:
        return Report(text, data)
    errors = numerical_errors(*point)
    failed = not errors["counts"] <= TOLERANCE
    text += "\nLargest relative change on refined grids: "
    text += ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
    text += f".\nThe counts {'do not hold' if failed else 'hold'} {TOLERANCE:g}."
    text += " Raise the likelihood's `accuracy`." * failed
    return Report(text, {**data, "check": errors}, failed)
