"""Batches of CAMB runs, shared among cores or MPI ranks and kept in the cache one by one."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from cobaya import mpi
from threadpoolctl import threadpool_limits

from ..aliases import Array
from .cache import Cache, key
from .inner_camb import InnerCAMB, Recipe
from .space import Packing, Products

Task = dict[str, Any]  # CAMB's input parameters

#: For processes that each take one core, and must not join the MPI job of their parent.
WORKER_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")} | {
    "COBAYA_NOMPI": "1"
}
_MOST_WORKERS = 32  # batches are no larger
_IDLE_SECONDS = 30  # after which a worker exits, even if its parent was killed
_SECONDS_ALONE = 4  # of runs in this process, before it pays to start workers
# The entries of `camb.config` that change no result.
_IDLE = ("FeedbackLevel", "DebugMsgs", "ThreadNum", "global_error_flag", "print_fortran_warnings")

_worker_camb: list[InnerCAMB] = []

_log = logging.getLogger("fastcamb")
# Every rank makes the same fits, so one is enough to report on them.
_log.addFilter(lambda record: record.levelno > logging.INFO or mpi.is_main_process())


def _start_worker(recipe: Recipe) -> None:
    logging.disable(logging.WARNING)
    _worker_camb.append(recipe.build())


def _compute(task: Task | None, inner: InnerCAMB | None = None) -> Products:
    """The products; none if CAMB fails."""
    return {} if task is None else (inner or _worker_camb[0]).products(task) or {}


def camb_config(camb: Any) -> dict[str, Any]:
    """The global settings of this CAMB module, which belong to the process and not to an input."""
    names = [name for name in dir(camb.config) if name[0] != "_" and name not in _IDLE]
    return {name: value for name in names if not callable(value := getattr(camb.config, name))}


def _start_like_parent(camb: tuple[str, dict] | None, initializer: Any, *arguments: Any) -> None:
    if camb:
        sys.path.insert(0, camb[0])
        config = import_module("camb").config
        del sys.path[0]
        for name, value in camb[1].items():
            setattr(config, name, value)
    initializer(*arguments)


def worker_pool(workers: int | None, initializer: Any, *arguments: Any) -> Any:
    """Fresh interpreters, which need no `__main__` guard and inherit no OpenMP threads.

    They start with the same CAMB as this process has loaded, and the same `camb.config`.
    """
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    camb: Any = sys.modules.get("camb")
    loaded = camb and (str(Path(camb.__file__).parents[1]), camb_config(camb))
    return ProcessPoolExecutor(
        workers or min(cpu_count(), _MOST_WORKERS),
        timeout=_IDLE_SECONDS,
        initializer=_start_like_parent,
        initargs=(loaded, initializer, *arguments),
        env=WORKER_ENVIRONMENT,
    )


class Runs(ExitStack):
    """A `training.Runner`, to be used in a `with` block.

    MPI ranks send no messages here, so none can wait for one that never trains. Each takes its
    own share of a batch, then finds the others' in the cache, or computes what is not there.
    If `may_crash`, CAMB is likely to stop its process at some point, so workers run it.
    """

    def __init__(
        self,
        recipe: Recipe,
        packing: Packing,
        fixed: dict[str, float],
        cache: Cache,
        workers: int | None,
        may_crash: bool,
    ) -> None:
        from joblib import cpu_count
        from tqdm import tqdm

        super().__init__()
        self._recipe, self._packing, self._fixed, self._cache = recipe, packing, fixed, cache
        self._recipe_key = key(recipe.options["extra_args"], recipe.requests)
        self._workers = workers or (1 if mpi.more_than_one_process() else None)
        self._seconds_left = 0.0 if workers or may_crash else _SECONDS_ALONE
        if self._workers == 1 or (self._seconds_left and cpu_count() == 1):
            self._seconds_left = float("inf")
        self._pool: Any = None
        self.callback(self._stop_pool)
        quiet = not (_log.isEnabledFor(logging.INFO) and mpi.is_main_process())
        hidden = quiet or None  # None: unless it is a terminal
        self._progress = self.enter_context(
            tqdm(desc="Training FastCAMB", unit=" runs", total=0, mininterval=2, disable=hidden)
        )

    def __call__(self, points: Array) -> list[Products | None]:
        asked = [self._fixed | self._packing.params(point) for point in points]
        names = [f"runs/{key(self._recipe_key, task)}" for task in asked]
        tasks = dict(zip(names, asked, strict=True))
        self._progress.total += len(tasks)
        results, start = {}, time.monotonic()
        for name, arrays in (self._here if self._seconds_left > 0 else self._in_workers)(tasks):
            results[name] = arrays
            self._progress.update()
        self._seconds_left -= time.monotonic() - start
        return [results[name] or None for name in names]

    @cached_property
    def _inner(self) -> InnerCAMB:
        if mpi.more_than_one_process() and "OMP_NUM_THREADS" not in os.environ:
            self.enter_context(threadpool_limits(1, "openmp"))
        return self._recipe.build()

    def _here(self, tasks: dict[str, Task]) -> Iterator[tuple[str, dict[str, Array]]]:
        names = list(tasks)
        own = names[mpi.rank() :: mpi.size()]
        for name in own + [name for name in reversed(names) if name not in own]:
            if (arrays := self._cache.load(name)) is None:
                arrays = _compute(tasks[name], self._inner)
                self._cache.save(name, arrays)
            yield name, arrays

    def _in_workers(self, tasks: dict[str, Task]) -> Iterator[tuple[str, dict[str, Array]]]:
        pending = {}
        for name, task in tasks.items():
            if (arrays := self._cache.load(name)) is None:
                pending[name] = task
            else:
                yield name, arrays
        try:
            futures = {self._submit(task): name for name, task in pending.items()}
            for future in as_completed(futures):
                name, arrays = futures[future], future.result()
                self._cache.save(name, arrays)
                del pending[name]
                yield name, arrays
        except BrokenProcessPool:
            self._stop_pool()
            for name, task in pending.items():
                yield name, self._alone(task)

    def _alone(self, task: Task) -> dict[str, Array]:
        """After a worker died: CAMB stops its process for some models, which count as failures."""
        try:
            return self._submit(task).result()
        except BrokenProcessPool:
            self._stop_pool()
            self._submit(None).result()  # raises if the fault lies with the workers, not the model
            return {}

    def _submit(self, task: Task | None) -> Any:
        self._pool = self._pool or worker_pool(self._workers, _start_worker, self._recipe)
        return self._pool.submit(_compute, task)

    def _stop_pool(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None
