"""The `cobaya-clusters` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import json
import logging
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from ..errors import InputError, UnphysicalError

COMMANDS = {
    "fit": "sample the posterior and find its evidence",
    "report": "give a chain's constraints, goodness of fit and tension with another",
    "predict": "print the model's counts and errors",
    "mock": "draw a survey halo by halo",
    "measure": "measure the clustering of a catalogue with positions",
    "validate": "fit many mocks and test the posteriors' coverage",
    "fisher": "forecast the errors of the sampled parameters",
    "bias": "find the shifts that come from fitting the wrong model",
    "modes": "find the best-constrained combinations of parameters",
    "plot": "plot chains, forecasts, fits and selection functions",
    "blind": "shift the data to a hidden cosmology, or undo that",
    "verify": "check a FastCAMB chain against CAMB",
    "calibrate": "measure a selection function from a simulation",
    "reproduce": "regenerate the tables and figures of the two papers",
    "examples": "copy the example inputs into a folder",
}


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cobaya-clusters", description="Cluster cosmology tools.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--json", action="store_true", help="print JSON, not a table")
        if name in arguments[:1]:  # import only the command that runs
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and print its `Report`; a user's mistake is one message and status 2."""
    try:
        return _run(_parse(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        print("Interrupted. `fit` and `validate` resume if you repeat them.", file=sys.stderr)
        return 130


def _run(arguments: argparse.Namespace) -> int:
    from cobaya import mpi
    from cobaya.log import LoggedError
    from cobaya.yaml import InputSyntaxError

    # Cobaya logs to standard output, which is kept for the result. Given a handler for the stream
    # that stands in, it adds none. Its errors are raised as well as logged, and are printed below.
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(lambda record: record.levelno < logging.ERROR)
    logging.basicConfig(handlers=[handler], format="[%(name)s] %(message)s")
    logging.getLogger("prior").setLevel(logging.ERROR)  # normalisation matters only to samplers
    try:
        with redirect_stdout(sys.stderr):
            report = arguments.run(arguments)
    except (InputError, UnphysicalError, LoggedError, InputSyntaxError, OSError) as error:
        # Cobaya words a mistake in our options as its own failure to get their defaults.
        cause = error.__context__ if "Failed to get defaults" in str(error) else None
        message = cause if isinstance(cause, InputError) else error
        print(f"cobaya-clusters {arguments.command}: {message}", file=sys.stderr)
        return 2
    except Exception:  # Cobaya's own hook would log it as an error, which is filtered out above
        traceback.print_exc()
        return 3
    if not mpi.is_main_process():  # every rank has the same report
        return int(report.failed)
    if arguments.json:
        print(json.dumps(report.plain_data(), indent=1, allow_nan=False))
    else:
        print(report.text)
    return int(report.failed)
