"""A Cobaya sampler that gives a posterior and its evidence from a few thousand evaluations."""

import json
import logging
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.log import LoggedError
from cobaya.sampler import Sampler

from .. import __version__
from ..aliases import Array
from ..chains import SUMMARY, without_records
from ..data.output import new_files
from ..errors import InputError, UnphysicalError
from ..inference.journal import Journal
from ..inference.sampling import MAX_PARAMETERS, Samples, best_fit, sample
from ..inference.weights import moments
from ..options import number
from .evaluation import evaluate
from .messages import logged
from .posterior import TASKS, Posterior
from .workers import Workers

JOURNAL = ".evaluations"
MISFIT = (
    "The model does not fit the clusters: chi2 is {chi2:.0f} for {data_points} points at best, so "
    "these constraints mean nothing. Check the area, the units and the priors' ranges."
)
_LIMITS = {
    "effective_samples": (100, 1e6),
    "max_evaluations": (100, 1e9),
    "searches": (0, 1e4),
    "workers": (1, 4096),
    "seed": (0, 2**63 - 1),
}
_CHUNK = 50  # evaluations in one task, and in one entry of the journal
_SPOT_CHECKS = 3


class SamplingError(LoggedError):
    """The samples failed a test, and were not written. `summary` has the details."""

    summary: dict[str, Any]


def check_options(options: dict[str, Any]) -> None:
    """Raise `InputError` for a value of one of the sampler's options that cannot be meant."""
    for name, (least, most) in _LIMITS.items():
        value = options.get(name)
        if value is not None and (not least <= number(name, value) <= most or value % 1):
            raise InputError(f"`{name}` must be a whole number from {least} to {most:g}.")


def _is_not_about_the_seed(record: logging.LogRecord) -> bool:
    return "SEEDED" not in str(record.msg)


class _Evaluator:
    """Shares evaluations among the workers, and keeps them so that a killed run can be replayed.

    With its seed a run asks for the same points again, so it needs no other saved state.
    """

    def __init__(self, workers: Workers[Posterior], journal: Journal, seed: int | None) -> None:
        self._workers, self._journal = workers, journal
        first, *entries = journal.read() or [np.array(-1)]
        dimensions = len(workers.state.names)
        # A row of an entry holds the number of a task, the values and then the results.
        self._known = {
            row[: 1 + dimensions].tobytes(): row[1 + dimensions :]
            for entry in entries
            for row in entry
        }
        if first < 0 or seed not in (None, first) or not self._is_current(entries):
            first = np.array(np.random.default_rng().integers(2**31) if seed is None else int(seed))
            self._known = {}
            journal.clear()
            journal.add(first)
        self.seed, self.reused = int(first), len(self._known)

    def _is_current(self, entries: list[Array]) -> bool:
        """Whether the model still gives what it did: a data file may have changed meanwhile."""
        posterior = self._workers.state
        dimensions = len(posterior.names)
        rows = [row[1:] for entry in entries for row in entry if np.isfinite(row[1 + dimensions])]
        return all(
            abs(posterior.rows(row[None, :dimensions])[0, 0] - row[dimensions]) < 1e-3
            for row in rows[-_SPOT_CHECKS:]
        )

    def __call__(self, task: str, values: Array, bar: Any) -> Array:
        keys = np.c_[np.full(len(values), TASKS.index(task)), values]
        results = [self._known.get(key.tobytes()) for key in keys]
        missing = np.array([i for i, each in enumerate(results) if each is None], dtype=int)
        count = max(-(-len(missing) // _CHUNK), min(self._workers.size, len(missing) // 4), 1)
        chunks = [each for each in np.array_split(missing, count) if len(each)]
        found = self._workers.map(Posterior.do, [(task, values[chunk]) for chunk in chunks])
        for chunk, rows in zip(chunks, found, strict=True):
            self._journal.add(np.hstack([keys[chunk], rows]))
            bar.update(len(chunk))
            for index, row in zip(chunk, rows, strict=True):
                results[index] = row
        return np.array(results) if results else self._workers.state.do(task, values)


class FastSampler(Sampler):
    r"""
    Adaptive importance sampling, with proposals from a polynomial imitation of the posterior and
    the tail diagnostic of \cite{Vehtari:2024psis}.
    """

    file_base_name = "fast_sampler"
    _at_resume_prefer_new = ["version", *_LIMITS]

    seed: int | None
    effective_samples: int
    max_evaluations: int | None
    searches: int | None
    workers: int | None
    sampler_type: str

    def set_logger(self, *args: Any, **kwargs: Any) -> None:
        """Cobaya warns of any seed, though this sampler always has one and records it."""
        super().set_logger(*args, **kwargs)
        self.log.addFilter(_is_not_about_the_seed)

    def initialize(self) -> None:
        with logged(self.log):
            number("effective_samples", self.effective_samples)
            check_options({name: getattr(self, name) for name in _LIMITS})
            if not 0 < (count := self.model.prior.d()) <= MAX_PARAMETERS:
                raise InputError(
                    f"The input samples {count} parameters, and FastSampler needs from 1 to "
                    f"{MAX_PARAMETERS}. A parameter is sampled if it has a `prior`."
                )
        self._posterior = Posterior(self.model)
        self._collection = SampleCollection(self.model, sample_type="nested")
        #: The evidence, the best fit and the tests, as PREFIX.fit.json holds them.
        self.summary: dict[str, Any] = {}

    def _file(self, ending: str) -> Path:
        return Path(self.output.add_suffix(ending.lstrip("."), separator="."))

    def run(self) -> None:
        if mpi.share(mpi.is_main_process() and self._is_finished()):
            self.mpi_info("This run had already finished.")
            self.summary = json.loads(self._file(SUMMARY).read_text())
            self._collection = SampleCollection(
                self.model, self.output, name="1", load=True, sample_type="nested"
            )
            return
        posterior = self._posterior
        data = {name: each.data for name, each in posterior.clusters.items()}
        posterior.train()
        info = without_records(self.model.info()) | {"packages_path": self.packages_path}
        workers = Workers(posterior, partial(Posterior.of, info, data), self.workers)
        self._collection, self.summary = workers.lead(partial(self._lead, workers))
        if problems := self.summary["problems"]:
            start = f", with `covmat: {self._file('.covmat')}`" if self.output else ""
            error = SamplingError(
                self.log,
                f"The samples cannot be trusted, and are not kept: {'; '.join(problems)}. Raise "
                f"`max_evaluations`, choose parameters with straighter degeneracies, or run `mcmc`"
                f"{start} (or a nested sampler, if there are many peaks).",
            )
            error.summary = self.summary
            raise error
        self.mpi_info(
            "Done: {effective_samples:.0f} effective samples from {evaluations} evaluations. "
            "ln Z = {ln_evidence:.3f} +- {ln_evidence_error:.3f}.".format(**self.summary)
        )

    def _is_finished(self) -> bool:
        files = [self._file(each) for each in (SUMMARY, ".1.txt")] if self.output else []
        if not (files and self.output.is_resuming() and all(map(Path.is_file, files))):
            return False
        return json.loads(files[0].read_text())["effective_samples"] >= self.effective_samples

    def _lead(self, workers: Workers[Posterior]) -> tuple[SampleCollection, dict[str, Any]]:
        from tqdm import tqdm

        journal = Journal(self._file(JOURNAL) if self.output else None)
        evaluator = _Evaluator(workers, journal, self.seed)
        if evaluator.reused:
            self.log.info("Resuming with %d evaluations.", evaluator.reused)
        hidden = None if self.log.isEnabledFor(logging.INFO) else True  # None: unless a terminal
        with tqdm(desc="Sampling", unit=" evaluations", leave=False, disable=hidden) as bar:

            def report(line: str) -> None:
                bar.clear()
                self.log.info(line)

            target = self._posterior.target(partial(evaluator, bar=bar))
            rng = np.random.default_rng(evaluator.seed)
            limits: dict[str, Any] = {
                "max_evaluations": self.max_evaluations,
                "searches": self.searches,
            }
            try:
                samples = sample(target, self.effective_samples, rng, report=report, **limits)
            except UnphysicalError as error:
                raise LoggedError(self.log, str(error)) from None
            best = None
            if not samples.problems:
                spread = moments(target.space.points(samples.values), samples.weights)[1]
                best = best_fit(target, samples.values[np.argmax(samples.seen.log_density)], spread)
        summary = self._summarise(samples, best) | {"seed": evaluator.seed}
        collection = SampleCollection(self.model, sample_type="nested", cache_size=10_000)
        if not samples.problems:
            values = samples.values[:, self._posterior.cobaya_order]
            for row, record, weight in zip(
                values, samples.seen.records, samples.weights, strict=True
            ):
                collection.add(row, self._posterior.unpack(record), weight=weight)
        if self.output:
            self._write(samples, collection, summary)
        if not samples.problems:
            journal.clear()
        return collection, summary

    def _summarise(self, samples: Samples, best: Array | None) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "passed": not samples.problems,
            "problems": samples.problems,
            "ln_evidence": None if samples.problems else samples.ln_evidence,
            "ln_evidence_error": None if samples.problems else samples.ln_evidence_error,
            "effective_samples": samples.effective_size,
            "evaluations": samples.evaluations,
            "pareto_k": samples.tail_shape,
            "repeats_differ_by": samples.disagreement if samples.disagreement < np.inf else None,
        }
        if best is not None:
            posterior = self._posterior
            found = posterior.unpack(posterior.evaluations(posterior.rows(best[None])).records[0])
            named = found.as_dict(self.model)
            sampled = zip(self.model.prior.params, best[posterior.cobaya_order], strict=True)
            summary |= {
                "best_fit": dict(sampled) | named["derived"],
                "best_ln_posterior": found.logpost,
            }
            summary |= self._goodness(best[posterior.cobaya_order])
        return summary

    def _goodness(self, best: Array) -> dict[str, Any]:
        """The chi2 of the clusters' binned data at the best fit, and a warning if it is absurd."""
        chi2, points, data = 0.0, 0, self._posterior.data
        for name, expected in (evaluate(self.model, best).expectations if data else {}).items():
            measured = expected.analysis.points(data[name])
            chi2 += expected.moments(data[name].errors).chi2(measured)["total"]
            points += sum(each.size for each in measured.values())
        # Sparse bins can give a right model a chi2 far out in the Gaussian tail.
        is_misfit = chi2 > 3 * points + 30
        if is_misfit:
            self.log.warning(MISFIT.format(chi2=chi2, data_points=points))
        return {"chi2": chi2, "data_points": points, "misfit": bool(is_misfit)} if data else {}

    def _write(
        self, samples: Samples, collection: SampleCollection, summary: dict[str, Any]
    ) -> None:
        """Of a run that failed, only the covariance, which may still help `mcmc`."""
        order = self._posterior.cobaya_order
        endings = [".covmat", *([SUMMARY, ".1.txt"] if summary["passed"] else [])]
        with new_files([self._file(each) for each in endings], force=True) as (covmat, *rest):
            header = " ".join(self.model.prior.params)
            np.savetxt(covmat, samples.covariance[np.ix_(order, order)], header=header)
            if rest:
                rest[0].write_text(json.dumps(summary, indent=1) + "\n")
                np.savetxt(rest[1], collection.data, "%.12g", header=" ".join(collection.columns))

    def samples(self, to_getdist: bool = False, **_: Any) -> Any:
        """The weighted samples, the same on every rank. They have no burn-in to skip."""
        return self._collection.to_getdist() if to_getdist else self._collection

    def products(self, to_getdist: bool = False, **_: Any) -> dict[str, Any]:
        """The `summary` and the "sample"; also "logZ" and "logZstd", as PolyChord names them."""
        evidence = {"logZ": "ln_evidence", "logZstd": "ln_evidence_error"}
        named = {name: self.summary.get(key) for name, key in evidence.items()}
        return {"sample": self.samples(to_getdist), **self.summary, **named}

    @classmethod
    def output_files_regexps(cls, output: Any, info: Any = None, minimal: bool = False) -> Any:
        endings = [JOURNAL] if minimal else [JOURNAL, SUMMARY, ".covmat"]
        own = [re.compile(output.prefix_regexp_str + re.escape(each[1:]) + "$") for each in endings]
        return [(each, None) for each in (output.collection_regexp(name=None), *own)]

    def get_version(self) -> str:
        return __version__
