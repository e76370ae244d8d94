"""Time FastCAMB's training from a cold cache, and a cosmology served by it and by CAMB.

python benchmarks/fast_camb.py [EXAMPLE ...]
"""

import sys
import tempfile
import time
from functools import partial

import cobaya
from timing import milliseconds, nudge

from cobaya_clusters.components.fast_camb import exact
from cobaya_clusters.tools.example_files import installed_examples
from cobaya_clusters.tools.inputs import load_input

FAST_CAMB = "cobaya_clusters.FastCAMB"


def measure(name: str, cache: str) -> None:
    info = load_input(installed_examples() / f"{name}.yaml")
    info["theory"][FAST_CAMB] |= {"cache_folder": cache, "workers": 1}
    model = cobaya.get_model(info | {"debug": 40})
    theory, start = model.theory[FAST_CAMB], time.process_time()
    theory.train()
    training = time.process_time() - start
    model.loglike(theory.peak)
    params = dict(theory.current_state["params"])

    def step(number: int) -> None:
        moved = params | {"omch2": params["omch2"] * (1 + nudge(number))}
        theory.check_cache_and_compute(moved)

    timed = partial(milliseconds, {"step": step}, 5)
    served = timed()["step"]
    with exact(model):
        direct = timed()["step"]
    print(f"{name:16}{training:12.1f}{served:11.3f}{direct:9.1f}{direct / served:7.0f}", flush=True)


def main() -> None:
    print(f"{'example':16}{'training s':>12}{'served ms':>11}{'CAMB ms':>9}{'ratio':>7}")
    for name in sys.argv[1:] or ("maxbcg_mock", "des_y3_like"):
        with tempfile.TemporaryDirectory() as cache:
            measure(name, cache)


if __name__ == "__main__":
    main()
