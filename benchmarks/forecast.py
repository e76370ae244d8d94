"""Time the 21-parameter forecast against the CAMB calls that it makes.

python benchmarks/forecast.py
"""

import time
from unittest import mock

from cobaya.theories.camb.camb import CAMB, CambTransfers

from cobaya_clusters import fisher
from cobaya_clusters.tools.example_files import installed_examples


def timed(cls, spent):
    """A patch that appends the CPU time of each `calculate` of a Cobaya component to `spent`."""
    original = cls.calculate

    def calculate(*arguments, **options):
        start = time.process_time()
        result = original(*arguments, **options)
        spent.append(time.process_time() - start)
        return result

    return mock.patch.object(cls, "calculate", calculate)


def measure():
    """CPU seconds from the YAML to the errors, those in CAMB, and its transfer functions run."""
    transfers, spectra = [], []
    with timed(CambTransfers, transfers), timed(CAMB, spectra):
        start = time.process_time()
        sigma = fisher(installed_examples() / "projection_forecast.yaml", progress=False).sigma
        total = time.process_time() - start
    assert len(sigma) == 21
    return total, sum(transfers + spectra), len(transfers)


def main(repeats=3):
    total, camb, runs = min(measure() for _ in range(repeats))
    print(f"forecast: {total:.2f} s, of which {camb:.2f} s in {runs} runs of CAMB")
    print(f"the forecast takes {total / camb:.2f} times as long as its CAMB calls")


if __name__ == "__main__":
    main()
