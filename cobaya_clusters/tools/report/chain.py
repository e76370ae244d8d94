"""What a paper needs of a chain."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import get_model
from tqdm import tqdm

from ...aliases import Array
from ...chains import BURN_IN, SUMMARY, chain_input, chain_prefix, is_input, load_chain
from ...components.posterior import Posterior
from ...data.output import FilePath, free_paths, new_files
from ...errors import InputError, UnphysicalError
from ...inference.sampling import best_fit
from ...inference.weights import moments, resample
from ..fit import fit
from .constraints import Constraint, constraints
from .goodness import PredictiveCheck, checks, chi2_at
from .tension import PLANCK, Tension, names_planck, tension

_POINTS, _REPLICATES = 300, 30
_SAME_MODEL = 1.0  # the median change of chi2 at the chain's points, above which the model differs


@dataclass(frozen=True, eq=False)
class ChainReport:
    constraints: Mapping[str, Constraint]
    #: The sampled and derived parameters at the maximum of the posterior.
    best_fit: Mapping[str, float]
    #: There, each probe's chi2, and -2 ln L of each likelihood.
    chi2: Mapping[str, float]
    minus_2_ln_likelihood: Mapping[str, float]
    checks: Mapping[str, PredictiveCheck]  #: by probe
    ln_evidence: float | None
    ln_evidence_error: float | None
    tension: Tension | None

    @property
    def latex(self) -> str:
        """The constraints and the best fit, as a `tabular` that needs no package."""
        rows = [
            rf"${each.label}$ & ${each.latex}$ & ${_best(self.best_fit.get(name), each.sigma)}$ \\"
            for name, each in self.constraints.items()
        ]
        head = [
            r"\begin{tabular}{lcc}",
            r"\hline",
            r"Parameter & 68\% limits & Best fit \\",
            r"\hline",
        ]
        return "\n".join([*head, *rows, r"\hline", r"\end{tabular}"]) + "\n"


def _best(value: float | None, sigma: float) -> str:
    """To the second digit of the error."""
    if value is None:
        return "-"
    size = max(abs(value), sigma)
    power = 0 if 1e-4 < size < 1e5 else int(np.floor(np.log10(size)))
    digits = max(1 + power - int(np.floor(np.log10(sigma))), 0)
    return f"{value / 10.0**power:.{digits}f}" + rf"\times 10^{{{power}}}" * bool(power)


def chain_points(samples: Any, model: Any, size: int, rng: np.random.Generator) -> Array:
    """Points of a chain, in proportion to its weights, as the model's sampled parameters."""
    names = list(model.parameterization.sampled_params())
    if differ := set(names) ^ set(samples.getParamNames().getRunningNames()):
        raise InputError(
            f"The chain is not of this input: only one samples {', '.join(sorted(differ))}."
        )
    rows = resample(samples.weights, size, rng)
    points = np.transpose([samples[name][rows] for name in names])
    changes = [
        model.logpost(x) + samples.loglikes[row] for x, row in zip(points[:9], rows, strict=False)
    ]
    if not np.median(np.abs(changes)) < _SAME_MODEL / 2:
        raise InputError(
            "The model does not give the posterior that the chain records. The input or its data "
            "have changed since the chain was run: restore them, or run it again."
        )
    return points


def _other(against: Any, info: Mapping[str, Any], burn_in: float, progress: bool) -> Any:
    """The samples to compare with, which must come from other data."""
    if names_planck(against):
        for name in info["likelihood"]:
            if "PlanckPrior" in name or name.startswith("planck_"):
                raise InputError(
                    f"This chain already uses Planck's CMB, through {name}. A tension needs "
                    "independent data: fit the input without it."
                )
        against = PLANCK
    if is_input(against):
        return fit(against, False, effective_samples=10_000, seed=0, progress=progress).samples
    return load_chain(against, burn_in)


def _peak(posterior: Posterior, samples: Any, summary: Mapping[str, Any]) -> Array:
    if "best_fit" in summary:
        return np.array([summary["best_fit"][name] for name in posterior.names])
    values = np.transpose([samples[name] for name in posterior.names])
    covariance = moments(posterior.space.points(values), samples.weights)[1]
    return best_fit(posterior.target(), values[np.argmin(samples.loglikes)], covariance)


def report(
    chain: FilePath,
    params: Sequence[str] | None = None,
    *,
    against: Any = None,
    compare: Sequence[str] | None = None,
    latex: FilePath | None = None,
    burn_in: float = BURN_IN,
    force: bool = False,
    progress: bool = True,
) -> ChainReport:
    """The constraints, best fit, goodness of fit and evidence of the run with this prefix.

    `params` are the parameters to list. `against` is another chain, an input to fit, or
    "PlanckPrior" for Planck 2018 in flat LCDM; its data must be independent of the chain's, and
    `compare` names the parameters in which to measure the tension. `latex` is a file for the table.
    """
    free_paths([latex] if latex else [], force)
    prefix, rng = chain_prefix(chain), np.random.default_rng(0)
    info, samples = chain_input(prefix), load_chain(prefix, burn_in)
    found = constraints(samples, params)
    if isinstance(against, str | Path) and chain_prefix(against) == prefix:
        raise InputError("A chain cannot be in tension with itself. Give `against` another.")
    shifts = None
    if against is not None:
        shifts = tension(samples, _other(against, info, burn_in, progress), compare, rng)
    file = Path(prefix + SUMMARY)
    # A later run of another sampler leaves this file behind.
    is_fit = file.is_file() and any("FastSampler" in name for name in info.get("sampler") or ())
    summary = json.loads(file.read_text()) if is_fit else {}

    blocks = {name: info[name] for name in info.keys() - {"sampler", "output", "version", "post"}}
    with get_model(blocks, debug=logging.WARNING) as model:
        posterior = Posterior(model)
        posterior.train()
        points = chain_points(samples, model, _POINTS, rng)
        best = _peak(posterior, samples, summary)[posterior.cobaya_order]
        there = model.logposterior(best, as_dict=True)
        chi2, tested = {}, []
        if posterior.clusters:
            chi2 = {name: x.observed for name, x in chi2_at(posterior, best, 0, rng).items()}
            for point in tqdm(
                points, "Replicates", disable=None if progress else True, leave=False
            ):
                try:
                    tested.append(chi2_at(posterior, point, _REPLICATES, rng))
                except UnphysicalError:  # rounding in the file has put it over a limit
                    continue
        sampled = dict(zip(model.parameterization.sampled_params(), best.tolist(), strict=True))
    result = ChainReport(
        found,
        sampled | there["derived"],
        chi2,
        {name: -2 * value for name, value in there["loglikes"].items()},
        checks(tested) if tested else {},
        summary.get("ln_evidence"),
        summary.get("ln_evidence_error"),
        shifts,
    )
    if latex:
        with new_files([latex], force) as (draft,):
            draft.write_text(result.latex, encoding="utf-8")
    return result
