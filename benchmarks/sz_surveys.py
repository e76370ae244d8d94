"""Time the steps of planck_sz.yaml and spt_sz.yaml, on FastCAMB and on `camb`.

It needs both surveys' data and the BAO data, in the packages path that $COBAYA_PACKAGES_PATH names.
"""

import logging
from pathlib import Path

import cobaya
from timing import milliseconds
from workloads import loglike_step

from cobaya_clusters.tools.inputs import load_input, with_plain_camb

EXAMPLES = Path(__file__).resolve().parent.parent / "yaml_examples"
# Each is the dearest of its survey's nuisance parameters.
SCATTERS = {"planck_sz": "sz_scatter", "spt_sz": "Dsz"}


def main() -> None:
    for name, scatter in SCATTERS.items():
        info = load_input(EXAMPLES / f"{name}.yaml")
        del info["sampler"], info["output"]
        fast, slow = (
            cobaya.get_model(each, debug=logging.ERROR) for each in (info, with_plain_camb(info))
        )
        fast.theory["cobaya_clusters.FastCAMB"].train()
        steps = {
            "nuisance": loglike_step(fast, scatter),
            "cosmology": loglike_step(fast, "omegam"),
            "cosmology on camb": loglike_step(slow, "omegam"),
        }
        times = milliseconds(steps)
        shown = ", ".join(f"{step} {each:.2f}" for step, each in times.items())
        gain = times["cosmology on camb"] / times["cosmology"]
        print(f"{name}, ms of CPU a step: {shown}. FastCAMB is {gain:.0f} times faster.")


if __name__ == "__main__":
    main()
