"""Set the forecast of lsst_forecast.yaml beside a fit to its expected data.

python benchmarks/forecast_accuracy.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from cobaya_clusters import fisher, fit, mock
from cobaya_clusters.cli.report import table
from cobaya_clusters.tools.example_files import installed_examples
from cobaya_clusters.tools.inputs import load_input


def compare(fixed, folder):
    """Each parameter's error from the forecast and from the fit, with these parameters fixed."""
    info = load_input(installed_examples() / "lsst_forecast.yaml")
    info["params"] |= fixed
    forecast = fisher(info)
    counts, profiles, covariance = map(
        str, mock(info, output=Path(folder) / "expected", noiseless=True, force=True).files
    )
    survey = info["likelihood"]["cobaya_clusters.ClusterCounts"]
    survey["counts"] = counts
    survey["lensing"] |= {"data": profiles, "covariance": covariance}
    samples = fit(info, False, effective_samples=2000, seed=1, progress=False).samples
    errors = forecast.sigma | forecast.derived_sigma
    return {name: (error, float(samples.std(name))) for name, error in errors.items()}


def main():
    for fixed in {"wa": 0.0, "mnu": 0.06}, {}:
        with TemporaryDirectory() as folder:
            rows = [(name, a, b, a / b) for name, (a, b) in compare(fixed, folder).items()]
        print(f"Fixed: {fixed}", table(["parameter", "fisher", "fit", "ratio"], rows), sep="\n")


if __name__ == "__main__":
    main()
