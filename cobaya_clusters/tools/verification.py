"""Check a chain that ran on FastCAMB against CAMB itself."""

from os import PathLike
from typing import Any

from cobaya.component import get_component_class

from .. import options
from ..chains import chain_input, chain_prefix, load_chain
from ..components.fast_camb import FastCAMB, exact
from ..errors import InputError
from ..fast_camb.verification import Verification, compare


def _load_input(prefix: str) -> dict[str, Any]:
    info = chain_input(prefix)
    classes = [
        settings.get("external")
        or get_component_class(name, "theory", settings.get("python_path"), settings.get("class"))
        for name, settings in info.get("theory", {}).items()
    ]
    if not any(isinstance(each, type) and issubclass(each, FastCAMB) for each in classes):
        raise InputError(f"The chain {prefix} did not use FastCAMB: there is nothing to verify.")
    blocks = ("params", "prior", "theory", "likelihood", "packages_path")
    return {block: info[block] for block in blocks if info.get(block)}


def verify(
    chain: str | PathLike[str],
    samples: int = 100,
    burn_in: float = 0.3,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Verification:
    """Re-evaluate `samples` draws from the chain whose `output` prefix is `chain`, with CAMB.

    Call it from the folder in which the chain ran, so that relative paths to data still hold.
    """
    options.number("samples", samples, above=2, at_most=100_000)
    options.number("burn_in", burn_in, above=-1e-9, at_most=0.95)
    options.number("seed", seed, above=-1)
    if workers is not None:
        options.number("workers", workers, above=0)
    prefix = chain_prefix(chain)
    info = _load_input(prefix)
    drawn = load_chain(prefix, burn_in)
    columns = {name: drawn[name] for name in drawn.getParamNames().list()}
    columns["weight"] = drawn.weights
    return compare(info, columns, exact, samples, seed, workers, progress)
