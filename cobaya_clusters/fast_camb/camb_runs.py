"""Batches of CAMB runs, shared among cores or MPI ranks and kept in the cache one by one."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from cobaya import mpi
from threadpoolctl import threadpool_limits

from ..aliases import Array
from .cache import Cache, key
from .direct_camb import DirectCAMB, Recipe
from .space import Products

Task = list[dict[str, float]]  # parameters that share their transfer functions

#: For processes that each take one core, and must not join the MPI job of their parent.
WORKER_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")} | {
    "COBAYA_NOMPI": "1"
}
_MOST_WORKERS = 32  # batches are no larger
_IDLE_SECONDS = 30  # after which a worker exits, even if its parent was killed

_worker_theory: list[DirectCAMB] = []

# Every rank makes the same fits, so one is enough to report on them.
logging.getLogger("fastcamb").addFilter(
    lambda record: record.levelno > logging.INFO or mpi.is_main_process()
)


def _start_worker(recipe: Recipe) -> None:
    logging.disable(logging.WARNING)
    _worker_theory.append(DirectCAMB.from_recipe(recipe))


def _compute(task: Task, theory: DirectCAMB | None = None) -> dict[str, Array]:
    """The products of a task as "INDEX:NAME"; nothing if CAMB fails."""
    arrays: dict[str, Array] = {}
    for index, params in enumerate(task):
        products = (theory or _worker_theory[0]).products(params)
        if products is None:
            return {}
        arrays |= {f"{index}:{name}": value for name, value in products.items()}
    return arrays


def worker_pool(workers: int | None, initializer: Any, *arguments: Any) -> Any:
    """Fresh interpreters, which need no `__main__` guard and inherit no OpenMP threads."""
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        workers or min(cpu_count(), _MOST_WORKERS),
        timeout=_IDLE_SECONDS,
        initializer=initializer,
        initargs=arguments,
        env=WORKER_ENVIRONMENT,
    )


class Runs(ExitStack):
    """A `training.Runner`, to be used in a `with` block.

    MPI ranks send no messages here, so none can wait for one that never trains. Each takes its
    own share of a batch, then finds the others' in the cache, or computes what is not there.
    """

    def __init__(
        self,
        recipe: Recipe,
        varied: list[str],
        fixed: dict[str, float],
        cache: Cache,
        workers: int | None,
        quiet: bool,
    ) -> None:
        from tqdm import tqdm

        super().__init__()
        self._recipe, self._varied, self._fixed, self._cache = recipe, varied, fixed, cache
        self._workers = workers or (1 if mpi.more_than_one_process() else None)
        self._pool: Any = None
        self.callback(self._stop_pool)
        hidden = quiet or not mpi.is_main_process() or None  # None: unless it is a terminal
        self._progress = self.enter_context(
            tqdm(desc="Training FastCAMB", unit=" runs", total=0, mininterval=2, disable=hidden)
        )

    def __call__(self, points: Array, tilts: Array) -> list[list[Products]]:
        tasks = {}
        names = []
        for point in points:
            params = self._fixed | dict(zip(self._varied, point.tolist(), strict=True))
            task = [params] + [params | {"ns": ns} for ns in tilts.tolist()]
            names.append(f"runs/{key(task)}")
            tasks[names[-1]] = task
        self._progress.total += len(tasks)
        results = {}
        for name, arrays in (self._here if self._workers == 1 else self._in_workers)(tasks):
            results[name] = arrays
            self._progress.update()
        return [self._unpack(results[name], 1 + len(tilts)) for name in names]

    @staticmethod
    def _unpack(arrays: dict[str, Array], count: int) -> list[Products]:
        run: list[Products] = [{} for _ in range(count if arrays else 0)]
        for label, value in arrays.items():
            index, _, name = label.partition(":")
            run[int(index)][name] = value
        return run

    @cached_property
    def _theory(self) -> DirectCAMB:
        if mpi.more_than_one_process() and "OMP_NUM_THREADS" not in os.environ:
            self.enter_context(threadpool_limits(1, "openmp"))
        return DirectCAMB.from_recipe(self._recipe)

    def _here(self, tasks: dict[str, Task]) -> Iterator[tuple[str, dict[str, Array]]]:
        names = list(tasks)
        own = names[mpi.rank() :: mpi.size()]
        for name in own + [name for name in reversed(names) if name not in own]:
            if (arrays := self._cache.load(name)) is None:
                arrays = _compute(tasks[name], self._theory)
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
            self._submit([]).result()  # raises if the fault lies with the workers, not the model
            return {}

    def _submit(self, task: Task) -> Any:
        self._pool = self._pool or worker_pool(self._workers, _start_worker, self._recipe)
        return self._pool.submit(_compute, task)

    def _stop_pool(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None
