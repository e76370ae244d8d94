"""Time a whole `model.loglike`, on the default statistic, beside other codes' predictions.

python benchmarks/peers.py
"""

import contextlib
import io

import numpy as np
import peer_codes
from cobaya.tools import resolve_packages_path
from timing import Step, milliseconds, nudge
from workloads import W1, W2, Info, cobaya_input, loglike_step, ready_model

import cobaya_clusters
from cobaya_clusters.components.evaluation import evaluate
from cobaya_clusters.tools.example_files import installed_examples
from cobaya_clusters.tools.inputs import load_input, reference_point

PEERS = {
    "crow": peer_codes.crow_steps,
    "pyccl": peer_codes.pyccl_steps,
    "cosmocnc": peer_codes.cosmocnc_steps,
    "cloelib": peer_codes.cloelib_steps,
}


def prediction_step(info: Info) -> Step:
    """What the hand-written NumPy gives: counts, mean masses and covariance, outside Cobaya."""
    model = ready_model(info)
    loglike_step(model, "richness_A")
    (start,) = evaluate(model, reference_point(model)).expectations.values()
    analysis, values = start.analysis, start.values

    def step(number: int) -> object:
        moved = {**values, "richness_A": values["richness_A"] + nudge(number)}
        sums = analysis.clusters.sums(start.halos, moved)
        return sums.counts, sums.mean_mass(), analysis.counts.cell_covariance(sums, moved)

    return step


def compare(name: str, bins: Info) -> None:
    info = cobaya_input(bins, statistic="gaussian")
    model, gaussian = ready_model(cobaya_input(bins)), ready_model(info)
    counts = cobaya_clusters.predict(model).counts.ravel()
    with contextlib.redirect_stdout(io.StringIO()):  # some print at every call
        peers = {peer: make(bins) for peer, make in PEERS.items()}
    for kind, moved, rounds in (("nuisance", "richness_A", 15), ("cosmology", "omch2", 7)):
        theirs = {peer: steps[kind] for peer, steps in peers.items() if kind in steps}
        ours = {"ours": loglike_step(model, moved), "gaussian": loglike_step(gaussian, moved)}
        ours["prediction"] = prediction_step(info)
        with contextlib.redirect_stdout(io.StringIO()):
            errors = {p: np.abs(step(0).ravel() / counts - 1).max() for p, step in theirs.items()}
            ms = milliseconds(ours | theirs, rounds)
        print(f"{name}, {kind} step: {ms['ours']:.3f} ms; `gaussian` {ms['gaussian']:.3f} ms")
        for peer in theirs:
            print(
                f"  {peer:9}{ms[peer]:9.3f} ms, {ms[peer] / ms['ours']:7.1f} times ours; "
                f"its counts differ by {errors[peer]:.0e}"
            )
        if kind == "nuisance":
            ratio = ms["prediction"] / ms["pyccl"]
            print(f"  our prediction alone: {ms['prediction']:.3f} ms, {ratio:.2f} times pyccl's")


def des_y1() -> None:
    if not resolve_packages_path():
        print("DESY1: skipped; it needs COBAYA_PACKAGES_PATH.")
        return
    model = ready_model(load_input(installed_examples() / "des_y1.yaml"), draw=False)
    crow = peer_codes.crow_steps(W1)["nuisance"]
    for moved in ("hod_alpha", "hod_scatter"):
        ms = milliseconds({"ours": loglike_step(model, moved), "crow": crow})
        ratio = ms["crow"] / ms["ours"]
        print(f"DESY1, step in {moved}: {ms['ours']:.3f} ms; crow's W1 is {ratio:.1f} times that")


def main() -> None:
    compare("W1", W1)
    compare("W2", W2)
    des_y1()


if __name__ == "__main__":
    main()
