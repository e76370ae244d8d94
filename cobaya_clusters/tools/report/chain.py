"""What a paper needs of a chain."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.model import get_model
from tqdm import tqdm

from ...aliases import Array
from ...chains import BURN_IN, SUMMARY, chain_input, chain_prefix, is_input, load_chain
from ...components.posterior import Posterior
from ...data.output import FilePath, free_paths, new_files
from ...errors import InputError, UnphysicalError
from ...inference.sampling import best_fit
from ...inference.weights import moments, resample
from .constraints import Constraint, constraints, rounded
from .goodness import PredictiveCheck, checks, chi2_at
from .tension import Tension, fitted_samples, names_planck, planck_samples, tension

_POINTS, _REPLICATES = 300, 30
_SAME_MODEL = 1.0  # the median change of chi2 at the chain's points, above which the model differs


@dataclass(frozen=True, eq=False)
class ChainReport:
    constraints: Mapping[str, Constraint]
    #: The sampled and derived parameters at the maximum of the posterior. What needs the chain's
    #: model is empty, with a warning, if that can no longer be built as it was.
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
            f"${each.label}$ & ${each.latex}$ & "
            rf"${_latex_number(self.best_fit.get(name), each.sigma)}$ \\"
            for name, each in self.constraints.items()
        ]
        head = [
            r"\begin{tabular}{lcc}",
            r"\hline",
            r"Parameter & 68\% limits & Best fit \\",
            r"\hline",
        ]
        return "\n".join([*head, *rows, r"\hline", r"\end{tabular}"]) + "\n"


def _latex_number(value: float | None, sigma: float) -> str:
    mantissa, _, power = ("-" if value is None else rounded(value, sigma)).partition("e")
    return rf"{mantissa}\times 10^{{{int(power)}}}" if power else mantissa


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
        return planck_samples()
    return fitted_samples(against, progress) if is_input(against) else load_chain(against, burn_in)


def _peak(posterior: Posterior, samples: Any, summary: Mapping[str, Any]) -> Array:
    if "best_fit" in summary:
        return np.array([summary["best_fit"][name] for name in posterior.names])
    values = np.transpose([samples[name] for name in posterior.names])
    covariance = moments(posterior.space.points(values), samples.weights)[1]
    return best_fit(posterior.target(), values[np.argmin(samples.loglikes)], covariance)


def _fitting(
    info: Mapping[str, Any],
    samples: Any,
    summary: Mapping[str, Any],
    rng: np.random.Generator,
    progress: bool,
) -> tuple[Mapping[str, float], Mapping[str, float], Mapping[str, float], Mapping[str, Any]]:
    """What needs the chain's model: the best fit, its chi2 and -2 ln L, and the checks."""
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
                with suppress(UnphysicalError):  # rounding in the file has put it over a limit
                    tested.append(chi2_at(posterior, point, _REPLICATES, rng))
    sampled = dict(zip(model.prior.params, best.tolist(), strict=True))
    loglikes = {name: -2 * value for name, value in there["loglikes"].items()}
    return sampled | there["derived"], chi2, loglikes, checks(tested) if tested else {}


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

    try:
        fitting = _fitting(info, samples, summary, rng, progress)
    except (InputError, LoggedError) as error:
        logging.getLogger("report").warning("There is no best fit or chi2. %s", error)
        fitting = summary.get("best_fit", {}), {}, {}, {}
    evidence = summary.get("ln_evidence"), summary.get("ln_evidence_error")
    result = ChainReport(found, *fitting, *evidence, shifts)
    if latex:
        with new_files([latex], force) as (draft,):
            draft.write_text(result.latex, encoding="utf-8")
    return result
