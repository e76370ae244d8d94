"""Share tasks among MPI ranks, or else among this machine's cores."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pickle import PicklingError
from typing import Any, Generic, TypeVar

from cobaya import mpi
from threadpoolctl import threadpool_limits

from ..fast_camb.camb_runs import worker_pool

S = TypeVar("S")
T = TypeVar("T")

_PATIENCE = 6.0  # seconds of work, before which new processes would cost more than they save
_MOST_PROCESSES = 32

_states: list[Any] = []  # a worker process's own


def _start(build: Callable[[], Any]) -> None:
    logging.disable(logging.WARNING)
    _states.append(build())


def _call(task: Callable[..., T], job: Sequence[Any]) -> T:
    return task(_states[0], *job)


def _attempt(task: Callable[..., Any], state: Any, job: Sequence[Any] | None) -> Any:
    """The result or the error, so that no rank leaves the others waiting."""
    try:
        return None if job is None else task(state, *job)
    except Exception as error:
        return error


class Workers(Generic[S]):
    """Each process has its own `state`, such as a model, of which `build()` makes a copy.

    Without MPI there are `count` processes: by default one for each core, once the work has proved
    long enough to pay for starting them.
    """

    def __init__(self, state: S, build: Callable[[], S], count: int | None) -> None:
        from joblib import cpu_count

        self.state, self._build = state, build
        self._patience = 0.0 if count else _PATIENCE
        self._count = int(count or min(cpu_count(), _MOST_PROCESSES))
        self._pool: Any = None

    @property
    def size(self) -> int:
        """How many tasks can run at once."""
        return mpi.size() if mpi.more_than_one_process() else self._count

    def lead(self, work: Callable[[], T]) -> T:
        """Run `work`, which may call `map`, on the first rank. Every rank gets its result."""
        with threadpool_limits(1, "blas"):
            if mpi.is_main_process():
                return self._lead(work)
            while (order := mpi.scatter())[0] is not None:
                mpi.gather(_attempt(order[0], self.state, order[1]))
        if isinstance(order[1], BaseException):
            raise mpi.OtherProcessError("The first MPI rank has stopped.")
        return order[1]

    def _lead(self, work: Callable[[], T]) -> T:
        outcome: Any = RuntimeError()
        try:
            outcome = work()
            return outcome
        finally:
            mpi.scatter([(None, outcome)] * mpi.size())
            if self._pool is not None:
                # After an error or Ctrl-C, the tasks still queued would run for minutes.
                self._pool.shutdown(kill_workers=isinstance(outcome, BaseException))
                self._pool = None

    def map(self, task: Callable[..., T], jobs: Sequence[Sequence[Any]]) -> Iterator[T]:
        """task(state, *job) for each job, in order."""
        if mpi.more_than_one_process() and len(jobs) > 1:
            yield from self._on_ranks(task, jobs)
            return
        for done, job in enumerate(jobs):
            if self._patience <= 0 and len(jobs) > done + 1 and self._has_pool():
                futures = [self._pool.submit(_call, task, each) for each in jobs[done:]]
                yield from (future.result() for future in futures)
                return
            start = time.process_time()
            result = task(self.state, *job)
            self._patience -= time.process_time() - start
            yield result

    def _on_ranks(self, task: Callable[..., T], jobs: Sequence[Sequence[Any]]) -> Iterator[T]:
        for first in range(0, len(jobs), mpi.size()):
            wave = list(jobs[first : first + mpi.size()])
            own = mpi.scatter([(task, job) for job in wave + [None] * (mpi.size() - len(wave))])[1]
            for result in mpi.gather(_attempt(task, self.state, own))[: len(wave)]:
                if isinstance(result, Exception):
                    raise result
                yield result

    def _has_pool(self) -> bool:
        from concurrent.futures.process import BrokenProcessPool

        if self._pool is None and self._count > 1:
            try:
                self._pool = worker_pool(self._count, _start, self._build)
                self._pool.submit(int).result()
            except (PicklingError, TypeError, BrokenProcessPool) as error:
                logging.getLogger("workers").warning(
                    "Going on with one core, since other processes cannot rebuild this model (%s). "
                    "MPI needs no copy of it.",
                    error,
                )
                self._pool, self._count = None, 1
        return self._pool is not None
