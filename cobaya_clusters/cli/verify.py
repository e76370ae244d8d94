"""cobaya-clusters verify CHAIN"""

import argparse

from ..fast_camb.verification import MAX_CHI2_ERROR, MAX_SHIFT
from ..tools.verification import verify
from .result import Report, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chain", help="the run's `output` prefix, such as chains/maxbcg_mock")
    parser.add_argument("--samples", type=int, default=100, help="CAMB runs (default: 100)")
    parser.add_argument("--burn-in", type=float, default=0.3, help="share dropped (default: 0.3)")
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples (default: 0)")
    parser.add_argument("--workers", type=int, help="processes (default: one for each core)")


def run(arguments: argparse.Namespace) -> Report:
    result = verify(
        arguments.chain, arguments.samples, arguments.burn_in, arguments.seed, arguments.workers
    )
    errors = result.chi2_errors
    chi2 = {"rms": result.chi2_rms, "mean": errors.mean(), "worst": abs(errors).max()}
    limits = f"an rms chi2 error under {MAX_CHI2_ERROR} and shifts under {MAX_SHIFT} sigma"
    verdict = (
        f"Passed: {limits}."
        if result.passed
        else f"FAILED: a sound chain has {limits}. If its data and code have not changed since, "
        "run it again with a smaller `tolerance` or `chi2_tolerance`."
    )
    shifts = [(n, f"{x:+.4f}", f"{result.shift_errors[n]:.4f}") for n, x in result.shifts.items()]
    parts = [
        f"Error of chi2 at {len(errors)} samples, chain minus CAMB: "
        + ", ".join(f"{name} {value:.3g}" for name, value in chi2.items()),
        table(["likelihood", "rms error"], result.likelihood_rms.items()),
        table(["parameter", "shift of the mean / sigma", "+-"], shifts),
        verdict,
    ]
    data = {
        "samples": len(errors),
        "chi2_error": chi2,
        "likelihood_rms": result.likelihood_rms,
        "shifts": result.shifts,
        "shift_errors": result.shift_errors,
        "passed": result.passed,
    }
    return Report("\n\n".join(parts), data, failed=not result.passed)
