"""CPU times of steps that take turns, so that their ratios hold on a busy machine."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

#: Called with a number that never repeats, from which it makes a new point.
Step = Callable[[int], Any]

_TURN_SECONDS = 0.05
_counter = itertools.count(1)


def milliseconds(steps: Mapping[str, Step], rounds: int = 7) -> dict[str, float]:
    """The median CPU time of a call of each, on one thread."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    with threadpool_limits(1):
        for _, (name, step) in itertools.product(range(rounds), steps.items()):
            step(next(_counter))  # another step may have moved a shared model
            start, calls = time.process_time(), 0
            while (elapsed := time.process_time() - start) < _TURN_SECONDS:
                step(next(_counter))
                calls += 1
            times[name].append(1e3 * elapsed / calls)
    return {name: float(np.median(each)) for name, each in times.items()}


def nudge(step: int) -> float:
    """A small shift that differs from those of the steps just before."""
    return 1e-5 * (step % 997)
