"""Cosmology from optically selected galaxy clusters, as a Cobaya plugin."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Public names load on first use, so that a chain never imports the plotting or FITS libraries.
_HOMES = {
    "ClusterCounts": "components.cluster_counts",
    "DESY1": "datasets.des_y1",
    "PlanckSZ": "datasets.planck_sz",
    "SPTSZ": "datasets.spt_sz",
    "FastCAMB": "components.fast_camb",
    "FastSampler": "components.fast_sampler",
    "HaloMassFunction": "components.halo_mass_function",
    "PlanckPrior": "components.planck_prior",
    "Analysis": "analysis",
    "Part": "parts",
    "Probe": "probes.base",
    "InputError": "errors",
    "UnphysicalError": "errors",
    "Prediction": "tools.prediction",
    "predict": "tools.prediction",
    "numerical_errors": "tools.prediction",
    "examples": "tools.example_files",
    "mock": "tools.mocks.survey",
    "mock_galaxies": "tools.mocks.galaxies",
    "blind": "tools.blinding",
    "measure": "tools.measure",
    "fit": "tools.fit",
    "report": "tools.report.chain",
    "SamplingError": "components.fast_sampler",
    "validate": "tools.validation.coverage",
    "fisher": "tools.forecast.fisher",
    "bias": "tools.forecast.bias",
    "modes": "tools.forecast.modes",
    "plot": "tools.plots.plot",
    "reproduce": "tools.papers.reproduce",
    "verify": "tools.verification",
    "calibrate": "tools.calibration.calibrate",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
