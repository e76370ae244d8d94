"""FastSampler against nautilus, to 2,000 effective samples and the evidence, in CPU time.

python benchmarks/sampler.py [INPUT.yaml] [--mcmc]

`--mcmc` adds the input's own `mcmc`. Every sampler runs on one thread, on one trained FastCAMB.
"""

import argparse
import logging
import time
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
from threadpoolctl import threadpool_limits

from cobaya_clusters import fit
from cobaya_clusters.components.posterior import Posterior
from cobaya_clusters.inference.weights import moments
from cobaya_clusters.tools.inputs import build_model, load_input

EXAMPLE = Path(__file__).resolve().parent.parent / "yaml_examples" / "maxbcg_mock.yaml"
EFFECTIVE = 2000

#: ln Z, and the sampled parameters' values and weights.
Result = tuple[float, np.ndarray, np.ndarray]


def columns(samples: Any) -> tuple[np.ndarray, np.ndarray]:
    return samples.samples[:, : samples.getParamNames().numNonDerived()], samples.weights


def fast_sampler(info: dict[str, Any]) -> Result:
    result = fit(info, False, effective_samples=EFFECTIVE, seed=1, workers=1, progress=False)
    return result.ln_evidence, *columns(result.samples)


def nautilus(info: dict[str, Any]) -> Result:
    from nautilus import Sampler

    model = build_model(info)
    Posterior(model).train()

    def from_unit_cube(cube: np.ndarray) -> np.ndarray:
        return np.transpose([pdf.ppf(x) for pdf, x in zip(model.prior.pdf, cube.T, strict=True)])

    def log_likelihood(points: np.ndarray) -> np.ndarray:  # with the `prior:` entries
        found = map(model.logposterior, points)
        return np.array(
            [x.logpost - x.logpriors[0] if x.logpost > -np.inf else -np.inf for x in found]
        )

    sampler = Sampler(
        from_unit_cube, log_likelihood, n_dim=model.prior.d(), n_live=1000, vectorized=True, seed=1
    )
    sampler.run(n_eff=EFFECTIVE, discard_exploration=True)
    points, log_weights, _ = sampler.posterior()
    return sampler.log_z, points, np.exp(log_weights)


def mcmc(info: dict[str, Any]) -> Result:
    sampler = cobaya.run(info, output=False, debug=logging.WARNING)[1]
    return np.nan, *columns(sampler.samples(skip_samples=0.3, to_getdist=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", default=EXAMPLE)
    parser.add_argument("--mcmc", action="store_true")
    arguments = parser.parse_args()
    info = load_input(arguments.input)
    Posterior(build_model(info)).train()
    print("sampler        CPU s  ratio     ln Z  largest differences: of a mean, of a sigma")
    first = None
    for sampler in (fast_sampler, nautilus, *[mcmc] * arguments.mcmc):
        with threadpool_limits(1):
            start = time.process_time()
            ln_evidence, values, weights = sampler(info)
            seconds = time.process_time() - start
        mean, covariance = moments(values, weights)
        sigma = np.sqrt(covariance.diagonal())
        first = first or (seconds, mean, sigma)
        shift, width = np.max(abs(mean - first[1]) / sigma), np.max(abs(sigma / first[2] - 1))
        print(
            f"{sampler.__name__:13} {seconds:6.1f} {seconds / first[0]:6.1f} {ln_evidence:8.2f}"
            f"  {shift:.3f} sigma, {width:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
