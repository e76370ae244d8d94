"""`cobaya-clusters validate`."""

import argparse
from collections import Counter
from dataclasses import asdict

import numpy as np

from ..tools.report.goodness import PredictiveCheck
from ..tools.validation.coverage import validate
from ..tools.validation.verdict import JOINT, LEVELS, MIN_EFFECTIVE, Quantity, Validation
from .report import VERDICTS
from .result import Report, table

_SHOWN_FAILURES = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="the Cobaya input whose posteriors are tested")
    add("-n", "--mocks", type=int, default=200, help="default: %(default)s")
    add("--truth", metavar="INPUT", help="draw the mocks from this model and its priors")
    add("--reference", action="store_true", help="put every truth at the reference point")
    add("--chain", metavar="PREFIX", help="give the real data's posterior predictive p-value")
    add(
        "--samples",
        type=int,
        default=MIN_EFFECTIVE,
        help="effective samples needed of each posterior (default: %(default)s)",
    )
    add("--seed", type=int, default=0)
    add("--workers", type=int, help="processes (default: all cores)")
    add("-o", "--output", metavar="PLOT", help="write the plot to this .png, .pdf or .svg")
    add("-f", "--force", action="store_true", help="replace an existing plot")


def _row(name: str, quantity: Quantity) -> list[str]:
    bias = [
        "{:+.2g} +- {:.2g}".format(*quantity.bias),
        "{:+.2f} +- {:.2f}".format(*quantity.bias_sigma),
    ]
    coverage = ["{:.3f} +- {:.3f}".format(*quantity.coverage[level]) for level in LEVELS]
    histogram = " ".join(f"{n:3d}" for n in np.histogram(quantity.ranks, 5, (0, 1))[0])
    least = f"{min(quantity.p_values.values()):.2g}"
    return [name, *(["", ""] if name == JOINT else bias), *coverage, histogram, least]


def _verdict(result: Validation) -> list[str]:
    tests, failures = len(result.p_values), list(result.failures.items())
    if failures:
        lines = [f"FAIL: {len(failures)} of {tests} tests reject at a family-wise 1% level:"]
        lines += [f"  {test} (p = {p:.1g})" for test, p in failures[:_SHOWN_FAILURES]]
        return lines + ["  ..."] * (len(failures) > _SHOWN_FAILURES) + result.doubts
    if result.doubts:
        return [f"INCONCLUSIVE: {' '.join(result.doubts)}"]
    return [f"PASS: none of {tests} tests rejects at a family-wise 1% level."]


def _coverage_report(result: Validation) -> Report:
    chi2, effective = result.column("chi2"), result.column("effective_samples")
    chi2 = chi2[np.isfinite(chi2)]
    problems = Counter(fit.problem for fit in result.fits if fit.problem)
    header = [
        "parameter",
        "bias",
        "bias / sigma",
        "68% coverage",
        "95% coverage",
        "ranks",
        "least p",
    ]
    lines = [table(header, [_row(*item) for item in result.quantities.items()]), ""]
    if len(chi2) > 1:
        where = "the truth" if result.chi2_at_truth else "a posterior sample (not tested)"
        lines.append(
            f"chi2 at {where}: mean {chi2.mean():.2f} +- {chi2.std(ddof=1) / len(chi2) ** 0.5:.2f} "
            f"and variance {chi2.var(ddof=1):.1f}, for {result.data_points} data points."
        )
    lines.append(
        f"{result.judged.sum()} of {len(result.fits)} posteriors judged, with a median of "
        f"{np.median(effective):.0f} effective samples."
    )
    lines += [f"  {count} left out: {problem}" for problem, count in problems.items()]
    lines += result.notes
    if not result.from_prior:
        lines.append("Not all truths were drawn from a prior, so only too low a coverage can fail.")
    data = {
        "verdict": result.verdict,
        "passed": result.passed,
        "mocks": len(result.fits),
        "judged": result.judged.sum(),
        "left_out": problems,
        "notes": result.notes,
        "doubts": result.doubts,
        "from_prior": result.from_prior,
        "parameters": {name: asdict(each) for name, each in result.quantities.items()},
        "chi2": {
            "data_points": result.data_points,
            "at_truth": result.chi2_at_truth,
            "values": result.column("chi2"),
            "p_values": result.column("chi2_p"),
        },
        "effective_samples": effective,
        "p_values": result.p_values,
        "threshold": result.threshold,
        "failures": result.failures,
    }
    return Report("\n".join(lines + _verdict(result)), data, failed=not result.passed)


def _predictive_report(result: PredictiveCheck) -> Report:
    text = (
        f"Mean chi2 over the posterior: {result.observed.mean():.1f} for the data and "
        f"{result.replicated.mean():.1f} for replicates, with {result.data_points} data points.\n"
        f"{result.verdict.upper()}: the posterior predictive p-value is "
        f"{result.p_value:.4f} +- {result.error:.4f}.\n{VERDICTS}"
    )
    data = {
        name: getattr(result, name)
        for name in ("p_value", "error", "data_points", "verdict", "passed")
    }
    return Report(text, data | {"mean_chi2": result.observed.mean()}, failed=not result.passed)


def run(arguments: argparse.Namespace) -> Report:
    names = "truth", "reference", "chain", "samples", "seed", "workers", "output", "force"
    options = {name: getattr(arguments, name) for name in names}
    result = validate(arguments.input, arguments.mocks, **options)
    return (
        _coverage_report(result) if isinstance(result, Validation) else _predictive_report(result)
    )
