"""Time a mock sky and its measurement, and compare the jackknife's errors with the model's.

python benchmarks/sky.py [--skies 2]
"""

import argparse
import tempfile
import time

import numpy as np
from scipy.linalg import block_diag

from cobaya_clusters import measure, mock, predict
from cobaya_clusters.data.paths import installed_examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skies", type=int, default=2)
    skies = parser.parse_args().skies
    example = installed_examples() / "des_y3_like.yaml"
    expected = predict(example).expectation
    mean, errors = expected.means["clustering"], expected.errors
    model = errors.marginal.marginal(errors.rows["clustering"]).covariance

    def amplitude_error(covariance: np.ndarray) -> float:
        return float(mean @ np.linalg.solve(covariance, mean)) ** -0.5

    for seed in range(skies):
        with tempfile.TemporaryDirectory() as folder:
            times = [time.process_time()]
            mock(example, seed=seed, output=f"{folder}/m", sky=True)
            times.append(time.process_time())
            files = {"catalog": f"{folder}/m_catalog.csv", "mask": f"{folder}/m_cap.fits"}
            for patches in 0, None:
                found = measure(example, patches=patches, **files)
                times.append(time.process_time())
        ratio = found.layout.pack(found.errors) / np.sqrt(model.diagonal())
        fitted = block_diag(*found.covariance)[np.ix_(found.layout.index, found.layout.index)]
        drawing, plain, jackknife = np.diff(times)
        print(
            f"mock {drawing:.1f} s, measure {plain:.1f} s, with {found.patches} patches "
            f"{jackknife:.1f} s. Jackknife over model: {np.sqrt(np.mean(ratio**2)):.2f} for a "
            f"point, {amplitude_error(fitted) / amplitude_error(model):.2f} for a fit's amplitude."
        )


if __name__ == "__main__":
    main()
