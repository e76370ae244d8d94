"""`cobaya-clusters fit`."""

import argparse
from dataclasses import asdict

from ..components.fast_sampler import MISFIT, SamplingError
from ..tools.fit import fit
from ..tools.report.constraints import constraints
from .report import constraints_table
from .result import Report

_OPTIONS = "effective_samples", "seed", "max_evaluations", "workers", "force", "resume"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", help="a Cobaya input; its `sampler` is not used unless it is FastSampler")
    add("-o", "--output", metavar="PREFIX", help="default: the input's `output`")
    add("-n", "--effective-samples", type=int, metavar="N", help="default: 2000")
    add("--seed", type=int, help="default: a random one, which is recorded")
    add("--max-evaluations", type=int, metavar="N", help="fail after about this many")
    add("--workers", type=int, help="processes, without MPI (default: all cores)")
    add("-p", "--packages-path", metavar="FOLDER", help="where `cobaya-install` put the data")
    add("-f", "--force", action="store_true", help="replace old output, once the run succeeds")
    add("-r", "--resume", action="store_true", help="go on from a killed or a finished run")


def run(arguments: argparse.Namespace) -> Report:
    options = {name: getattr(arguments, name) for name in (*_OPTIONS, "packages_path")}
    try:
        result = fit(arguments.input, arguments.output, **options)
    except SamplingError as error:
        return Report(f"FAILED. {error}", error.summary, failed=True)
    found, summary = constraints(result.samples), result.summary
    lines = [
        constraints_table(found, result.best_fit),
        "",
        f"ln Z = {result.ln_evidence:.3f} +- {result.ln_evidence_error:.3f}",
        f"{result.effective_samples:.0f} effective samples from {summary['evaluations']} "
        f"evaluations, with seed {summary['seed']}.",
        f"Wrote {result.prefix}.*"
        if result.prefix
        else "Nothing was written: give -o PREFIX for that.",
    ]
    if "chi2" in summary:
        lines.insert(
            2, "chi2 = {chi2:.1f} for {data_points} binned cluster data.".format(**summary)
        )
        lines += ["WARNING: " + MISFIT.format(**summary)] * summary["misfit"]
    parameters = {name: asdict(each) for name, each in found.items()}
    return Report("\n".join(lines), {**summary, "parameters": parameters, "output": result.prefix})
