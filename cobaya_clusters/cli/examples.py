"""`cobaya-clusters examples`."""

import argparse

from ..tools.example_files import examples
from .result import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default="yaml_examples", help="default: yaml_examples")
    parser.add_argument("-f", "--force", action="store_true", help="replace existing files")


def run(arguments: argparse.Namespace) -> Report:
    files = [str(path) for path in examples(arguments.folder, force=arguments.force)]
    return Report("\n".join(files), {"files": files})
