"""The posterior predictive p-value of real data (Gelman, Meng & Stern 1996)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cobaya import load_samples
from tqdm import tqdm

from ...aliases import Array
from ...data.tables import FilePath
from ...errors import InputError
from .verdict import SIGNIFICANCE
from .walkers import resample
from .workers import Analyses, Workers

_POINTS, _REPLICATES = 500, 20
_BURN_IN = 0.3


@dataclass(frozen=True)
class PredictiveCheck:
    """At each posterior sample, the data's chi2 and those of data replicated from the model."""

    observed: Array  # (samples,)
    replicated: Array  # (samples, replicates)
    data_points: int

    @property
    def _shares(self) -> Array:
        return np.mean(self.replicated >= self.observed[:, None], axis=1)

    @property
    def p_value(self) -> float:
        return float(self._shares.mean())

    @property
    def error(self) -> float:
        """The Monte Carlo error of the p-value, for independent samples."""
        spread = self._shares.std() / np.sqrt(len(self.observed))
        return float(max(spread, 1 / self.replicated.size))

    @property
    def passed(self) -> bool:
        return self.p_value >= SIGNIFICANCE


def _chi2(analyses: Analyses, values: Array, rng: np.random.Generator) -> Array:
    return analyses.fitted.chi2(values, _REPLICATES, rng)


def _read_chain(chain: FilePath, names: list[str], rng: np.random.Generator) -> Array:
    prefix = str(Path(chain).expanduser().absolute())
    if not Path(f"{prefix}.updated.yaml").is_file():
        raise InputError(f"There is no chain at {prefix}. Give the run's `output` prefix.")
    collections = [each for each in load_samples(prefix, skip=_BURN_IN) if len(each)]
    if sum(map(len, collections)) < 50:
        raise InputError(f"The chain {prefix} has too few samples. Run it for longer.")
    if set(collections[0].sampled_params) != set(names):
        differ = ", ".join(sorted(set(collections[0].sampled_params) ^ set(names)))
        raise InputError(f"The chain {prefix} is not of this input: only one samples {differ}.")
    for each in collections:
        each.reset_temperature()
    rows = np.vstack([each[["weight", *names]].to_numpy(dtype=float) for each in collections])
    return rows[resample(rows[:, 0], _POINTS, rng), 1:]


def predictive_check(
    workers: Workers, chain: FilePath, rng: np.random.Generator, progress: bool
) -> PredictiveCheck:
    analysis = workers.analyses.fitted
    if not all(each.has_data for each in analysis.clusters.values()):
        raise InputError(
            "A posterior predictive p-value needs the data. Give `counts` or `catalog`; "
            "relative paths start from the working directory."
        )
    points = _read_chain(chain, analysis.sampled, rng)
    workers.start()
    results = workers.map(_chi2, list(zip(points, rng.spawn(len(points)), strict=True)))
    chi2 = np.array(
        list(tqdm(results, "Replicates", len(points), disable=None if progress else True))
    )
    if np.isnan(chi2).any():
        raise InputError(
            f"The chain {chain} is not of this input, which rules out some of its points."
        )
    return PredictiveCheck(chi2[:, 0], chi2[:, 1:], analysis.data_points)
