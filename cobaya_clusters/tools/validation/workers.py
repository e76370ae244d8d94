"""Run tasks on an analysis, in this process or on several cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from ...fast_camb.camb_runs import worker_pool
from .analysis import Analysis

T = TypeVar("T")
Info = Mapping[str, Any]


@dataclass(frozen=True)
class Analyses:
    fitted: Analysis
    sky: Analysis  # draws the mocks

    @classmethod
    def of(cls, fitted: Info, sky: Info | None) -> "Analyses":
        analysis = Analysis(fitted)
        return cls(analysis, analysis if sky is None else Analysis(sky))

    def prepare(self) -> None:
        self.fitted.prepare()
        self.sky.prepare()


_in_worker: list[Analyses] = []


def _start(fitted: Info, sky: Info | None) -> None:
    _in_worker.append(Analyses.of(fitted, sky))
    _in_worker[0].prepare()


def _call(task: Callable[..., T], arguments: Sequence[Any]) -> T:
    return task(_in_worker[0], *arguments)


class Workers(ExitStack):
    """Use in a `with` block. This process's own models report any mistake in the inputs."""

    def __init__(self, fitted: Info, sky: Info | None, count: int | None) -> None:
        super().__init__()
        self.analyses = Analyses.of(fitted, sky)
        self.count = int(count or cpu_count())
        self._inputs = fitted, sky
        self._pool: Any = None

    def start(self) -> None:
        """Train FastCAMB here, so that the workers find its fit on disk."""
        self.analyses.prepare()
        self.enter_context(threadpool_limits(1, "blas"))
        if self.count > 1:
            self._pool = worker_pool(self.count, _start, *self._inputs)
            # After an error or Ctrl-C, the tasks still queued would run for minutes.
            self.push(lambda error, *_: self._pool.shutdown(kill_workers=error is not None))

    def map(self, task: Callable[..., T], jobs: Sequence[Sequence[Any]]) -> Iterator[T]:
        """task(analyses, *job) for each job, in order."""
        if self._pool is None:
            return (task(self.analyses, *job) for job in jobs)
        futures = [self._pool.submit(_call, task, job) for job in jobs]
        return (future.result() for future in futures)
