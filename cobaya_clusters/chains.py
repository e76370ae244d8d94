"""Cobaya's chains, as getdist samples."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError
from .options import number

BURN_IN = 0.3
SUMMARY = ".fit.json"  # the ending of FastSampler's evidence, best fit and tests
_ROUGHLY_CONVERGED = 0.1  # Gelman and Rubin's R-1
_ENDING = re.compile(
    r"\.(updated\.yaml|input\.yaml|\d+\.txt|checkpoint|progress|covmat|fit\.json)$"
)


def chain_prefix(path: str | os.PathLike[str]) -> str:
    """The absolute `output` prefix of a run, given that prefix or one of its files."""
    return _ENDING.sub("", str(Path(path).expanduser().absolute()))


def is_input(source: Any) -> bool:
    """Whether `source` is a Cobaya input, rather than a chain."""
    if isinstance(source, str | os.PathLike):
        return str(source).lower().endswith((".yaml", ".yml")) and not _ENDING.search(str(source))
    return not hasattr(source, "getParamNames")


@contextmanager
def quiet_getdist() -> Iterator[None]:
    """It prints what it loads, and warns the root logger of matters that it then deals with."""
    from getdist import chains

    def drop(_: logging.LogRecord) -> bool:
        return False

    verbose, chains.print_load_details = chains.print_load_details, False
    logging.root.addFilter(drop)
    try:
        yield
    finally:
        chains.print_load_details = verbose
        logging.root.removeFilter(drop)


def _inherit_limits(samples: Any) -> None:
    """Give a derived parameter such as exp(ln_sigma8) the prior's limits that the chain reaches.

    Without them getdist smooths its density across those limits.
    """
    listed = samples.getParamNames().names
    derived = [each.name for each in listed if each.isDerived]
    for name in (each.name for each in listed if not each.isDerived):
        values, rows = np.unique(samples[name], return_index=True)
        limits = samples.ranges.getLower(name), samples.ranges.getUpper(name)
        reached = [
            limit is not None and abs(limit - end) < 0.02 * np.ptp(values)
            for limit, end in zip(limits, values[[0, -1]], strict=True)
        ]
        for other in derived if any(reached) else ():
            column = samples[other][rows]
            steps = np.diff(column) * np.sign(column[-1] - column[0])
            own = samples.ranges.getLower(other), samples.ranges.getUpper(other)
            if steps.any() and (steps >= 0).all() and own == (None, None):
                ends = [column[i] if reached[i] else None for i in (0, -1)]
                samples.setRanges({other: ends if column[0] < column[-1] else ends[::-1]})


def described(samples: Any) -> Any:
    """These getdist samples, given a LaTeX label for each parameter and the limits that follow."""
    for each in samples.getParamNames().names:
        # Without a label the bare name stands in, and that is not LaTeX.
        if each.label.replace(r"\ ", "_") in (each.name, ""):
            each.label = r"\mathrm{" + each.name.replace("_", r"\_") + "}"
    _inherit_limits(samples)
    return samples


def _warn_if_unconverged(prefix: str) -> None:
    from cobaya.yaml import yaml_load_file

    if not Path(file := f"{prefix}.checkpoint").is_file():
        return
    state = (yaml_load_file(file) or {}).get("sampler", {}).get("mcmc")
    if state and not (spread := state.get("Rminus1_last") or np.inf) < _ROUGHLY_CONVERGED:
        logging.getLogger("chain").warning(
            "%s has not converged (R-1 = %.2g), so its constraints are not reliable. "
            "Go on with `cobaya-run --resume`, or use `cobaya-clusters fit`.",
            prefix,
            spread,
        )


@quiet_getdist()
def load_chain(source: Any, burn_in: float = BURN_IN) -> Any:
    """The getdist samples of a run; samples pass through.

    A Markov chain loses its first share `burn_in`. Independent samples, such as those of
    FastSampler or a nested sampler, have no burn-in and are all kept.
    """
    if hasattr(source, "getParamNames"):
        return source
    from getdist import chains, loadMCSamples
    from getdist.cobaya_interface import get_sampler_type

    number("burn_in", burn_in, above=-1e-9, at_most=0.95)
    prefix = chain_prefix(source)
    try:
        record = f"{prefix}.updated.yaml"
        if Path(record).is_file() and get_sampler_type(record) == "nested":
            burn_in = 0
        samples = loadMCSamples(prefix, no_cache=True, settings={"ignore_rows": burn_in})
    except (OSError, ValueError, IndexError, chains.WeightedSampleError) as error:
        raise InputError(
            f"Cannot read a chain at {prefix} ({error}). Give the `output` prefix of a run."
        ) from None
    if samples.numrows < 30:
        raise InputError(f"The chain {prefix} has only {samples.numrows} samples. Run it longer.")
    _warn_if_unconverged(prefix)
    if samples.properties and samples.properties.hasKey("temperature"):
        samples.cool()
    return described(samples)


def without_records(info: Any) -> dict[str, Any]:
    """Drop the records of how a model shared out its parameters, which a changed one does anew."""
    for options in (*info["likelihood"].values(), *(info.get("theory") or {}).values()):
        for record in ("input_params", "output_params"):
            options.pop(record, None)
    return info


def chain_input(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The input of a run, as Cobaya recorded it."""
    from cobaya.input import load_info_dump, load_input_dict

    prefix = chain_prefix(path)
    if not Path(f"{prefix}.updated.yaml").is_file():
        raise InputError(
            f"There is no chain at {prefix}: {prefix}.updated.yaml is missing. "
            "Give the run's `output` prefix."
        )
    pickled = f"{prefix}.updated.dill_pickle"  # written if the input held Python objects
    if Path(pickled).is_file():
        return without_records(load_info_dump(pickled))
    return without_records(load_input_dict(f"{prefix}.updated.yaml"))
