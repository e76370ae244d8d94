"""Whether two independent posteriors agree: how likely it is that their parameters are equal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ...aliases import Array
from ...errors import InputError
from ...inference.flow import fit_flow
from ...inference.mixture import Mixture
from ...inference.space import unbounded
from ...inference.weights import effective_size, moments, resample
from ...options import unknown
from ..fit import SAMPLER, fit
from .constraints import varying

#: Compared by default, if both have them.
USUAL = ("S8", "sigma8", "omegam", "H0", "w", "wa", "mnu")
_PAIRS = 20_000
_FEWEST = 10  # effective samples beyond zero, for their share to be taken as it is

#: Planck 2018 in flat LCDM.
PLANCK: Mapping[str, Any] = {
    "theory": {"cobaya_clusters.FastCAMB": {"path": "global"}},
    "likelihood": {"cobaya_clusters.PlanckPrior": None},
    "params": {
        "ombh2": {"prior": {"min": 0.021, "max": 0.024}},
        "omch2": {"prior": {"min": 0.11, "max": 0.13}},
        "H0": {"prior": {"min": 63, "max": 72}},
        "ns": {"prior": {"min": 0.93, "max": 1}},
        "logA": {"prior": {"min": 2.93, "max": 3.16}, "drop": True},
        "As": {"value": "lambda logA: 1e-10 * np.exp(logA)"},
        "mnu": 0.06,
        "sigma8": None,
        "omegam": None,
        "S8": {"derived": "lambda sigma8, omegam: sigma8 * (omegam / 0.3)**0.5"},
    },
}


def fitted_samples(source: Any, progress: bool = False) -> Any:
    """The getdist samples of an input, the same each time, with nothing written."""
    return fit(source, False, effective_samples=4000, seed=0, progress=progress).samples


def planck_samples() -> Any:
    """The posterior of `PLANCK`, which has one peak."""
    samples = fitted_samples({**PLANCK, "sampler": {SAMPLER: {"searches": 0}}})
    samples.label = "Planck 2018"
    return samples


def names_planck(source: Any) -> bool:
    """Whether a source stands for the posterior of `PLANCK`."""
    return isinstance(source, str) and source.removeprefix("cobaya_clusters.") == "PlanckPrior"


@dataclass(frozen=True)
class Shift:
    """The significance of a difference (Raveri & Doux 2021, arXiv:2105.03324)."""

    p_value: float  #: the share of the differences that are less likely than none
    sigmas: float  #: the same, as a two-sided Gaussian deviation
    #: True if zero lies beyond the samples, so that a Gaussian had to be assumed.
    extrapolated: bool


@dataclass(frozen=True)
class Tension:
    other: Mapping[str, tuple[float, float]]  #: the other posterior's mean and sigma
    each: Mapping[str, Shift]
    joint_parameters: Sequence[str]
    joint: Shift


def _columns(samples: Any) -> dict[str, Array]:
    columns = {name: samples[name] for name in varying(samples)}
    if "S8" not in columns and {"sigma8", "omegam"} <= columns.keys():
        columns["S8"] = columns["sigma8"] * np.sqrt(columns["omegam"] / 0.3)
    return columns


def _shift(differences: Array, size: float, rng: np.random.Generator) -> Shift:
    """`size` is the number of independent differences that these are worth."""
    count, dimensions = differences.shape
    weights, space = np.full(count, 1 / count), unbounded(dimensions)
    density = Mixture.of(space, [fit_flow(space, differences, weights)], [1])
    for _ in range(3):
        density = density.grown(differences, weights, rng)
    points = np.vstack([np.zeros(dimensions), differences])
    parts = [flow(points, tails=False) for flow in density.flows]
    heights = np.logaddexp.reduce(np.log(density.shares)[:, None] + parts)
    p_value = float(np.mean(heights[1:] < heights[0]))
    if extrapolated := p_value * size < _FEWEST:
        mean, covariance = moments(differences, weights)
        gaussian = stats.chi2.sf(mean @ np.linalg.solve(covariance, mean), dimensions)
        p_value = float(np.clip(gaussian, max(p_value / 3, 1e-300), _FEWEST / size))
    return Shift(p_value, float(stats.norm.isf(p_value / 2)), extrapolated)


def tension(
    samples: Any, other: Any, names: Sequence[str] | None, rng: np.random.Generator
) -> Tension:
    """Between getdist samples, in each of these parameters and in all of them together.

    By default they are those of `USUAL` that both have, and together sigma8 and omegam.
    """
    columns = _columns(samples), _columns(other)
    shared = [name for name in columns[0] if name in columns[1]]
    for name in names or ():
        if name not in shared:
            raise unknown("parameter that varies in both chains", name, shared)
    if not shared:
        raise InputError("No parameter varies in both chains, so they cannot be compared.")
    chosen = list(dict.fromkeys(names or [name for name in USUAL if name in shared] or shared))
    joint = chosen if names else [n for n in ("sigma8", "omegam") if n in shared] or chosen
    rows = [resample(each.weights, _PAIRS, rng) for each in (samples, other)]
    differences = {}
    for name in chosen:
        first, second = (each[name][row] for each, row in zip(columns, rows, strict=True))
        # In logarithms the degeneracies of counts are straight, and the tails more Gaussian.
        is_scale = name in USUAL[:4] and min(first.min(), second.min()) > 0
        differences[name] = np.log(first / second) if is_scale else first - second
    together = np.transpose([differences[name] for name in joint])
    if np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(together.T)))[0] < 1e-6:
        raise InputError(f"One of {', '.join(joint)} follows from the others. Leave it out.")
    size = min(_PAIRS, *(effective_size(each.weights) for each in (samples, other)))
    spreads = {n: moments(columns[1][n][:, None], other.weights) for n in chosen}
    return Tension(
        {name: (mean.item(), variance.item() ** 0.5) for name, (mean, variance) in spreads.items()},
        {name: _shift(each[:, None], size, rng) for name, each in differences.items()},
        joint,
        _shift(together, size, rng),
    )
