"""cobaya-clusters calibrate"""

import argparse
import dataclasses
import textwrap
from typing import Any

from ..tools.calibration.calibrate import DEFAULT_LIKELIHOOD, calibrate
from ..tools.calibration.fitting import Estimate, GoodnessOfFit
from ..tools.calibration.matching import MATCHINGS
from ..tools.calibration.measurement import Measurement, Settings
from ..tools.calibration.photoz import MODELS
from .result import Report, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "simulations",
        nargs="+",
        metavar="SIMULATION",
        help="a folder with the tables halos, clusters, halo_members and cluster_members, or "
        "these four files in order; several simulations widen the priors by their scatter",
    )
    add("-o", "--output", metavar="FOLDER", help="where to write the priors, matches and figures")
    add("--force", action="store_true", help="replace an earlier calibration in that folder")
    add("--likelihood", default=DEFAULT_LIKELIHOOD, metavar="NAME", help="its name in the input")
    add("--prefix", default="", help="the likelihood's prefix for its parameters")
    add("--matching", choices=MATCHINGS, help="default: %(default)s")
    add("--min-richness", type=int, help="the lowest richness to be used (default: %(default)s)")
    add("--min-true-richness", type=int, help="as in `selection: maxbcg` (default: %(default)s)")
    add("--z-range", type=float, nargs=2, metavar="Z", help="default: well inside both tables")
    add("--photoz", choices=MODELS, help="the likelihood's model (default: %(default)s)")
    add("--mass-definition", help="of the halo table (default: %(default)s)")
    add("--model-mass-definition", help="of the likelihood (default: %(default)s)")
    add("--omega-m", type=float, help="of the simulation; needed to convert masses")
    add("--h", type=float, help="of the simulation; needed for masses in Msun/h")
    add("--seed", type=int, help="of the Monte Carlo tests and the probabilistic matchings")
    parser.set_defaults(**dataclasses.asdict(Settings()))


def _estimate(estimate: Estimate | None) -> dict[str, Any] | None:
    if estimate is None:
        return None
    return {"values": estimate.values, "errors": estimate.errors, "covariance": estimate.covariance}


def _data(result: Measurement) -> dict[str, Any]:
    sample, blended = result.sample, result.blended
    return {
        "z_range": sample.z_range,
        "min_richness": sample.min_richness,
        "min_true_richness": sample.min_true_richness,
        "halos": (sample.halos & sample.detectable).sum(),
        "clusters": sample.clusters.sum(),
        "signal": (sample.halos & result.detection.signal).sum(),
        "cost": {"richness": result.cost_richness, **result.cost},
        "seed_band": dataclasses.asdict(result.seed_band),
        "selection": _estimate(result.selection),
        "occupation": _estimate(result.occupation.estimate if result.occupation else None),
        "mixture": _estimate(result.mixture),
        "photoz_correlation": result.photoz.trends if result.photoz else None,
        "blended": {"z": blended.x, "fraction": blended.value, "error": blended.error},
        "goodness_of_fit": {
            name: {key: getattr(test, key) for key in ("chi2", "dof", "p_value", "rejected")}
            for name, test in result.goodness.items()
        },
        "notes": result.notes,
    }


def _values(estimate: Estimate) -> str:
    rows = [
        (name, value, f"{estimate.errors[name]:.2g}") for name, value in estimate.values.items()
    ]
    return table(["parameter", "value", "error"], rows)


def _verdict(name: str, test: GoodnessOfFit) -> str:
    if not test.rejected:
        return "fits" if test.dof else "untested"
    return "rejected" if name == "occupation" else f"rejected: errors x {test.error_scale:.1f}"


def _text(number: int, result: Measurement, data: dict[str, Any]) -> str:
    low, high = data["z_range"]
    tests = [
        (name, f"{test.chi2:.1f}", test.dof, f"{test.p_value:.2g}", _verdict(name, test))
        for name, test in result.goodness.items()
    ]
    costs = [
        (scheme, f"{cost.mean():.3f}", f"{cost.max():.3f}") for scheme, cost in result.cost.items()
    ]
    blended = result.blended
    shares = [
        [f"{x:.3f}" for x in row]
        for row in zip(blended.x, blended.value, blended.error, strict=True)
    ]
    parts = [
        f"Simulation {number}, {low:.3f} <= z <= {high:.3f}: {data['halos']} halos with N_t >= "
        f"{data['min_true_richness']}, {data['clusters']} clusters with N_obs >= "
        f"{data['min_richness']}, {data['signal']} matches in the band",
        table(["matching", "mean cost", "worst"], costs),
        table(["fit", "chi2", "dof", "p", "verdict"], tests),
        table(["z", "blended", "error"], shares),
    ]
    parts += [_values(result.occupation.estimate)] if result.occupation else []
    return "\n\n".join(parts + [textwrap.fill(f"Note: {note}", 100) for note in result.notes])


def run(arguments: argparse.Namespace) -> Report:
    names = [field.name for field in dataclasses.fields(Settings)] + [
        "output",
        "likelihood",
        "prefix",
        "force",
    ]
    result = calibrate(*arguments.simulations, **{name: getattr(arguments, name) for name in names})
    each = [_data(measurement) for measurement in result.measurements]
    parts = [_text(i + 1, result.measurements[i], data) for i, data in enumerate(each)]
    parts.append(f"Priors:\n{_values(result.priors)}")
    if result.blend_priors:
        parts.append(f"Priors for `projection: blend`:\n{_values(result.blend_priors)}")
    if result.files:
        parts.append(f"Wrote {result.files[0]}, with the matches and figures beside it.")
    else:
        parts.append("Give --output FOLDER to write the priors, the matches and the figures.")
    data = {
        "priors": _estimate(result.priors),
        "blend_priors": _estimate(result.blend_priors),
        "simulations": each,
        "files": [str(file) for file in result.files],
    }
    return Report("\n\n".join(parts), data)
