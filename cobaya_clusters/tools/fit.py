"""Run any Cobaya input on FastSampler."""

import logging
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cobaya import mpi, run

from ..chains import SUMMARY, chain_prefix, described, quiet_getdist
from ..components.fast_sampler import JOURNAL, check_options
from ..data.output import FilePath, free_paths, new_files
from ..errors import InputError
from .inputs import Source, load_input

SAMPLER = "cobaya_clusters.FastSampler"
_UNFINISHED = ".unfinished"
#: What Cobaya's samplers write beside a prefix.
_RUN_FILE = (
    r"\.(\d+\.txt|(input|updated)\.yaml|updated\.dill_pickle|checkpoint|progress|covmat|fit\.json"
    r"|evaluations)"
)


@dataclass(frozen=True, eq=False)
class Fit:
    """A posterior that has passed FastSampler's tests."""

    samples: Any  #: getdist's `MCSamples`
    #: What PREFIX.fit.json holds: the evidence, the best fit, the seed and the tests.
    summary: Mapping[str, Any]
    prefix: str | None

    @property
    def ln_evidence(self) -> float:
        """The parameters' own priors count as normalised, and `prior:` entries as they are."""
        return self.summary["ln_evidence"]

    @property
    def ln_evidence_error(self) -> float:
        return self.summary["ln_evidence_error"]

    @property
    def effective_samples(self) -> float:
        return self.summary["effective_samples"]

    @property
    def best_fit(self) -> Mapping[str, float]:
        """The sampled and derived parameters at the maximum of the posterior."""
        return self.summary["best_fit"]


def _files_of(prefix: Path) -> list[Path]:
    pattern = re.compile(re.escape(prefix.name) + _RUN_FILE)
    return [file for file in prefix.parent.glob("*") if pattern.fullmatch(file.name)]


def _remove(draft: Path) -> None:
    for file in _files_of(draft):
        file.unlink()
    with suppress(OSError):
        draft.parent.rmdir()


def _begin(prefix: Path, force: bool, resume: bool) -> Path:
    """Where to run: beside the old files, which stay whole until the new ones are."""
    draft = Path(f"{prefix}{_UNFINISHED}") / prefix.name
    if resume and not force and not draft.parent.exists() and Path(f"{prefix}{SUMMARY}").is_file():
        return prefix
    free_paths(_files_of(prefix) or [f"{prefix}.1.txt"], force)
    if force and not resume:
        _remove(draft)
    return draft


def _finish(draft: Path, prefix: Path, force: bool) -> None:
    files = _files_of(draft)
    paths = [prefix.parent / file.name for file in files]
    with new_files(paths, force, stale=_files_of(prefix)) as copies:
        for file, copy in zip(files, copies, strict=True):
            shutil.copyfile(file, copy)
    _remove(draft)


def fit(
    source: Source,
    output: FilePath | bool | None = None,
    *,
    effective_samples: int | None = None,
    seed: int | None = None,
    max_evaluations: int | None = None,
    workers: int | None = None,
    packages_path: str | None = None,
    force: bool = False,
    resume: bool = False,
    progress: bool = True,
) -> Fit:
    """The posterior and evidence of a Cobaya input, whatever its `sampler` says.

    `output` is the prefix of the files: by default the input's own, and False for none. Old files
    are replaced only with `force`, and only by a run that has succeeded. A run that was killed goes
    on from where it was, unless `force` is given without `resume`. With `resume`, a finished run is
    simply read. The other arguments are FastSampler's options. If the samples fail its tests, this
    raises `SamplingError`.
    """
    info = load_input(source)
    if info.get("post"):
        raise InputError("This input is for `cobaya-run`: it has a `post` block.")
    given = dict(
        effective_samples=effective_samples,
        seed=seed,
        max_evaluations=max_evaluations,
        workers=workers,
    )
    block = info.get("sampler")
    options = dict(block.get(SAMPLER) or {}) if isinstance(block, Mapping) else {}
    options |= {name: value for name, value in given.items() if value is not None}
    check_options(options)
    for flag in ("force", "resume", "minimize", "test"):
        info.pop(flag, None)
    if packages_path:
        info["packages_path"] = packages_path
    info["sampler"] = {SAMPLER: options}
    info.setdefault("debug", logging.INFO if progress else logging.WARNING)

    name = info.get("output") if output is None or output is True else output
    if name and str(name).endswith(("/", "\\")):
        raise InputError(f"The output {name} is a folder. Add a name, as in {name}run.")
    prefix = Path(chain_prefix(name)) if name else None
    draft = prefix and mpi.from_root(_begin)(prefix, force, resume)
    try:
        sampler = run(info, output=str(draft) if draft else False, resume=bool(draft))[1]
    except BaseException as error:
        if draft and "not compatible" in str(error):  # Cobaya's advice is for `cobaya-run`
            raise InputError(
                f"{draft.parent} holds a run of another input, which cannot be resumed. Choose "
                "another name, or start again with --force."
            ) from None
        # After a mistake in the input there is nothing to resume.
        is_empty = not any(Path(f"{draft}{ending}").exists() for ending in (JOURNAL, SUMMARY))
        if draft and draft != prefix and is_empty and mpi.is_main_process():
            _remove(draft)
        raise
    if prefix and draft != prefix:
        mpi.from_root(_finish)(draft, prefix, force)
    with quiet_getdist():
        samples = described(sampler.samples(to_getdist=True))
    return Fit(samples, sampler.summary, str(prefix) if prefix else None)
