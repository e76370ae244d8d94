"""Time a cosmology step of maxbcg_planck.yaml on FastCAMB, on `camb`, and without the clusters.

python benchmarks/planck.py [--rounds 21] [--low-t-dataset FILE]

It needs the example's Planck data, in the packages path that $COBAYA_PACKAGES_PATH names.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cobaya
from cobaya.yaml import yaml_load_file
from timing import milliseconds
from workloads import loglike_step

from cobaya_clusters.planck_chains import planck_likelihoods
from cobaya_clusters.tools.inputs import load_input, with_plain_camb

EXAMPLES = Path(__file__).resolve().parent.parent / "yaml_examples"
CLUSTERS, FAST_CAMB = "cobaya_clusters.ClusterCounts", "cobaya_clusters.FastCAMB"


def without_clusters(info: dict[str, Any]) -> dict[str, Any]:
    params = yaml_load_file(str(EXAMPLES / "blocks" / "planck_params.yaml"))
    del params["S8"]  # which HaloMassFunction provides
    likelihood = {name: each for name, each in info["likelihood"].items() if name != CLUSTERS}
    return {"theory": {"camb": info["theory"]["camb"]}, "likelihood": likelihood, "params": params}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--low-t-dataset", help="a plik-lite .dataset that includes low-l TT")
    arguments = parser.parse_args(argv)
    info = load_input(EXAMPLES / "maxbcg_planck.yaml")
    del info["sampler"], info["output"]
    clusters = {CLUSTERS: info["likelihood"][CLUSTERS]}
    info["likelihood"] = clusters | planck_likelihoods(arguments.low_t_dataset)
    inputs = {
        "FastCAMB, Planck and clusters": info,
        "camb, Planck and clusters": with_plain_camb(info),
        "camb, Planck alone": without_clusters(with_plain_camb(info)),
    }
    models = [cobaya.get_model(each, debug=logging.WARNING) for each in inputs.values()]
    theory = models[0].theory[FAST_CAMB]
    theory.train()
    steps = {name: loglike_step(model, "omch2") for name, model in zip(inputs, models, strict=True)}
    times = milliseconds(steps, arguments.rounds)
    for name, each in times.items():
        print(f"{name:<30}{each:9.2f} ms of CPU a cosmology step")
    fast, slow, alone = times.values()
    print(f"FastCAMB takes {slow / fast:.0f} times the steps a second of camb", end=" ")
    print(f"({theory.fallbacks} of {theory.served + theory.fallbacks} went to CAMB).")
    print(f"Clusters change the cost of a step on camb by {slow / alone - 1:+.1%}.")


if __name__ == "__main__":
    main()
