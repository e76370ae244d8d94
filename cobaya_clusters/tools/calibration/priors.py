"""Turn calibrated parameters into a block of a Cobaya input."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import yaml

from .fitting import Estimate

_REACH = 6  # the flat priors' half-width in sigma; the Gaussian does the constraining
_LIMITS = {"completeness": (0.0, 1.0), "photoz_sigma": (0.0, math.inf)}


def combine(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of several simulations, with their mean covariance plus their scatter.

    The sky is one more draw from the same scatter, so more simulations do not narrow it.
    """
    vectors = np.array([estimate.vector for estimate in estimates])
    covariance = np.mean([estimate.covariance for estimate in estimates], axis=0)
    if len(estimates) > 1:
        covariance = covariance + np.cov(vectors.T)
    return Estimate(estimates[0].named(vectors.mean(axis=0)), covariance)


def _gaussian(estimate: Estimate, prefix: str) -> str:
    """The log density, up to a constant, as a function that Cobaya reads from text."""
    names = [prefix + name for name in estimate.values]
    whiten = np.linalg.inv(np.linalg.cholesky(estimate.covariance))
    shifts = [f"({n} {-v:+.10g})" for n, v in zip(names, estimate.vector, strict=True)]
    squares = [
        "("
        + " ".join(f"{w:+.10g}*{shift}" for w, shift in zip(row, shifts, strict=True) if w)
        + ")**2"
        for row in np.tril(whiten)
    ]
    return f"lambda {', '.join(names)}: -0.5 * ({' + '.join(squares)})"


def cobaya_block(estimate: Estimate, prefix: str = "") -> dict[str, Any]:
    """`params` with wide flat priors, and a `prior` with the correlated Gaussian."""
    # Each step and starting point must stay inside the narrowest direction.
    conditional = np.diag(np.linalg.inv(estimate.covariance)) ** -0.5
    params = {}
    for (name, value), width in zip(estimate.values.items(), conditional.tolist(), strict=True):
        low, high = _LIMITS.get(name, (-math.inf, math.inf))
        reach = _REACH * estimate.errors[name]
        params[prefix + name] = {
            "prior": {"min": max(low, value - reach), "max": min(high, value + reach)},
            "ref": {"dist": "norm", "loc": value, "scale": width / 2},
            "proposal": width,
        }
    return {"params": params, "prior": {f"{prefix}calibration": _gaussian(estimate, prefix)}}


def priors_text(block: dict[str, Any], estimate: Estimate, remarks: Sequence[str]) -> str:
    """The block as YAML, under comments that give the remarks and the values for a reader."""
    lines = [line for remark in remarks for line in textwrap.wrap(remark, 96)]
    lines += ["", "Values, errors and correlations:"]
    for (name, value), row in zip(estimate.values.items(), estimate.correlation, strict=True):
        correlations = " ".join(f"{r:5.2f}" for r in row)
        lines += [f"{name:>18} {value:9.5f} +- {estimate.errors[name]:.5f}  {correlations}"]
    body = yaml.safe_dump(block, sort_keys=False, default_flow_style=None, width=96)
    return "".join(f"# {line}".rstrip() + "\n" for line in lines) + body
