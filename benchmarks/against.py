"""Time every step of steps.py beside the same step in another checkout, such as the last release.

python benchmarks/against.py OTHER_CHECKOUT [PART_OF_A_NAME ...]

Each checkout runs its own benchmarks' workloads in a process of its own, and the two take turns.
The exit status is 1 if any step is more than 10% slower here, which is above the noise.
"""

import atexit
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_ROUNDS, _NOISE = 7, 1.1
_KINDS = ("nuisance", "cosmology")
Case = tuple[Callable[[], Any], str, str]  # what makes the model, and the two parameters to move


def _cases() -> dict[str, Case]:
    """Uses only what the benchmarks of every release have."""
    import steps
    import workloads as w
    from cobaya.tools import resolve_packages_path

    def case(info: Any, *moved: str, draw: bool = True) -> Case:
        nuisance, cosmology = moved or ("richness_A", "omch2")
        return lambda: w.ready_model(info, draw=draw), nuisance, cosmology

    def example(name: str) -> Any:
        return steps.load_input(steps.installed_examples() / f"{name}.yaml")

    cases = {
        f"{survey}, {feature}": case(info)
        for survey in ("W1", "W2", "LSST")
        for feature, info in steps.features(getattr(w, survey)).items()
    }
    cases["60 x 50 bins, everything"] = case(w.full_input(w.LSST_TEN_TIMES))
    for name in ("maxbcg_mock", "maxbcg_projection"):
        cases[name] = case(example(name), "hod_lnM1", "ommh2")
    plain = steps.with_plain_camb(example("maxbcg_mock"))
    cases["maxbcg_mock, camb"] = case(plain, "hod_lnM1", "ommh2")
    if resolve_packages_path():
        cases["des_y1"] = case(example("des_y1"), "hod_alpha", "omegam", draw=False)
    return cases


def _serve(checkout: Path, parent: Connection) -> None:
    """Send the names of the cases, then the times of one turn for each name received."""
    sys.path[:0] = [str(checkout), str(checkout / "benchmarks")]
    os.chdir(checkout / "benchmarks")
    from timing import milliseconds
    from workloads import loglike_step

    cases, current, steps = _cases(), None, {}
    parent.send(list(cases))
    while name := parent.recv():
        if name != current:
            make, *moved = cases[current := name]
            model = make()
            steps = {kind: loglike_step(model, p) for kind, p in zip(_KINDS, moved, strict=True)}
        parent.send(milliseconds(steps, 1))


def main(other: str, *wanted: str) -> int:
    context, pipes = multiprocessing.get_context("spawn"), []
    for checkout in Path(other).resolve(), Path(__file__).resolve().parent.parent:
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(checkout, theirs)).start()
        theirs.close()
        pipes.append(ours)

    def turn(pipe: Connection, name: str) -> dict[str, float]:
        pipe.send(name)
        return pipe.recv()

    atexit.register(lambda: [pipe.close() for pipe in pipes])  # or a failure would hang the other
    there, here = (pipe.recv() for pipe in pipes)
    names = [n for n in here if n in there and (not wanted or any(part in n for part in wanted))]
    print(f"{'':42}" + "".join(f"{kind + ' ms':>14}{'here/there':>12}" for kind in _KINDS))
    slower = False
    for name in names:
        rounds = [[turn(pipe, name) for pipe in pipes] for _ in range(_ROUNDS)]
        line = f"{name:42}"
        for kind in _KINDS:
            ms = statistics.median(new[kind] for _, new in rounds)
            ratio = statistics.median(new[kind] / old[kind] for old, new in rounds)
            line += f"{ms:14.3f}{ratio:11.2f}{'!' if ratio > _NOISE else ' '}"
            slower |= ratio > _NOISE
        print(line, flush=True)
    for pipe in pipes:
        pipe.send(None)
    return int(slower)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
