"""Time a whole `model.loglike` for each feature, on small and large surveys.

python benchmarks/steps.py
"""

from timing import milliseconds
from workloads import (
    BLENDS,
    LENSING,
    LSST,
    LSST_TEN_TIMES,
    MISCENTRING,
    PHOTOZ,
    W1,
    W2,
    Info,
    cobaya_input,
    full_input,
    loglike_step,
    ready_model,
)

from cobaya_clusters.tools.example_files import installed_examples
from cobaya_clusters.tools.inputs import load_input, with_plain_camb

MASSES = {"units": "Msun", "errors": 0.05}


def features(bins: Info) -> dict[str, Info]:
    """Each adds one thing to the first, but for the last."""
    plain = {**bins, "statistic": "gaussian"}
    return {
        "gaussian": cobaya_input(plain),
        "poisson": cobaya_input(bins, statistic="poisson"),
        "compound": cobaya_input(bins),
        "unbinned": cobaya_input(bins, statistic="unbinned"),
        "blends": cobaya_input(plain, BLENDS, projection="blend"),
        "photo-z": cobaya_input(plain, PHOTOZ, photoz="gaussian"),
        "mean masses": cobaya_input(plain, mean_masses=MASSES),
        "lensing": cobaya_input(plain, MISCENTRING, lensing=dict(LENSING)),
        "500 sky cells": cobaya_input(plain, sky_cells=500),
        "compound, blends, photo-z, lensing": full_input(bins),
    }


def table(title: str, inputs: dict[str, Info], nuisance: str, cosmology: str) -> None:
    models = {name: ready_model(info) for name, info in inputs.items()}
    columns = [
        milliseconds({name: loglike_step(model, moved) for name, model in models.items()}, 5)
        for moved in (nuisance, cosmology)
    ]
    print(f"{title:38}{'nuisance ms':>12}{'ratio':>7}{'cosmology ms':>14}{'ratio':>7}")
    first = next(iter(models))
    for name in models:
        fast, slow = ((column[name], column[name] / column[first]) for column in columns)
        print(f"  {name:36}{fast[0]:12.3f}{fast[1]:7.1f}{slow[0]:14.3f}{slow[1]:7.1f}", flush=True)


def main() -> None:
    for name, bins in (("W1", W1), ("W2", W2), ("LSST", LSST)):
        table(name, features(bins), "richness_A", "omch2")
    larger = {
        "20 x 15 bins": cobaya_input(LSST, BLENDS | PHOTOZ, projection="blend", photoz="gaussian"),
        "60 x 50 bins": cobaya_input(
            LSST_TEN_TIMES, BLENDS | PHOTOZ, projection="blend", photoz="gaussian"
        ),
        "60 x 50 bins, lensing": full_input(LSST_TEN_TIMES),
    }
    table("LSST with blends and photo-z", larger, "richness_A", "omch2")

    # W2 has 12.6 clusters per square degree.
    sizes = {"1e3": 80, "1e5": 8000}
    catalogs = {
        f"about {size} clusters": cobaya_input(W2, area_deg2=area, statistic="unbinned")
        for size, area in sizes.items()
    }
    table("Unbinned", catalogs, "richness_A", "omch2")

    example, blended = (
        load_input(installed_examples() / f"maxbcg_{name}.yaml") for name in ("mock", "projection")
    )
    examples = {"FastCAMB": example, "blends": blended, "plain camb": with_plain_camb(example)}
    table("maxbcg_mock.yaml", examples, "hod_lnM1", "ommh2")


if __name__ == "__main__":
    main()
