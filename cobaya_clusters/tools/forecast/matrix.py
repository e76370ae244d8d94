"""A Fisher matrix whose priors can be changed at no cost."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtri

from ...aliases import Array
from ...data.covariance import check_covariance, read_matrix
from ...data.output import FilePath, new_files
from ...data.tables import existing_file, read_table
from ...errors import InputError
from ...options import number, unknown
from .inversion import unit_scale, without_noise
from .posterior import Factor, Posterior, parallel
from .saved import decode, encode

SUFFIX = ".fisher.json"
#: A Gaussian prior's standard deviation; 0 fixes the parameter, and "flat" frees it altogether.
Width = float | str


@dataclass(frozen=True, eq=False)
class Forecast:
    """A Gaussian likelihood that peaks at `values`, times an input's priors.

    Matrices and arrays run over the sampled parameters, `names`. Errors are the standard deviations
    of that product, limits included; those of `without_ranges()` come from `matrix` alone.
    """

    names: tuple[str, ...]
    #: The point of the forecast: the sampled parameters, and then the derived ones.
    values: Mapping[str, float]
    labels: Mapping[str, str]
    #: The information from each data set, each other likelihood and each `prior:` entry.
    terms: Mapping[str, Array]
    #: Each derived parameter's derivatives.
    gradients: Mapping[str, Array]
    fixed: tuple[str, ...]  #: the parameters that the input holds fixed
    steps: Mapping[str, float]  #: of the derivatives
    step_change: Array  #: what derivatives of a lower order would add to the matrix
    noise: Array  #: the information that the derivatives' errors alone would give
    #: The standard deviation of the Gaussian prior on a sampled or derived parameter.
    priors: Mapping[str, float] = field(default_factory=dict)
    #: The means of those priors; by default, the `values`.
    centres: Mapping[str, float] = field(default_factory=dict)
    #: The slope of each `prior:` entry's logarithm, by its name in `terms`.
    pulls: Mapping[str, Array] = field(default_factory=dict)
    #: The limits and tabulated shapes of a parameter's or a term's prior, on offsets from `values`.
    #: A table takes the place of that prior's Gaussian.
    factors: Mapping[str, tuple[Factor, ...]] = field(default_factory=dict)

    def rows(self, names: Iterable[str]) -> Array:
        """The derivatives of these sampled or derived parameters."""
        known = {**dict(zip(self.names, np.eye(len(self.names)), strict=True)), **self.gradients}
        for name in (names := list(names)):
            if name not in known:
                raise unknown("sampled or derived parameter", name, known)
        return np.array([known[name] for name in names]).reshape(-1, len(self.names))

    @cached_property
    def matrix(self) -> Array:
        """The sum of the `terms` and the Gaussian priors, without any limits."""
        widths = {name: width for name, width in self.priors.items() if width > 0}
        rows = self.rows(widths) / np.array(list(widths.values()))[:, None]
        return sum(self.terms.values(), rows.T @ rows)

    @cached_property
    def _free(self) -> Array:
        return np.array([self.priors.get(name) != 0 for name in self.names])

    @cached_property
    def _scale(self) -> Array:
        return unit_scale(self.matrix)

    def _of_free(self, matrix: Array) -> Array:
        return matrix[np.ix_(self._free, self._free)]

    @cached_property
    def _cleaned(self) -> tuple[Array, Array]:
        return without_noise(*map(self._of_free, (self.matrix, self.step_change, self.noise)))

    @cached_property
    def _posterior(self) -> Posterior:
        tabulated = {name for name, each in self.factors.items() if any(f.is_table for f in each)}
        smooth = (
            self
            if not tabulated
            else replace(
                self,
                terms={name: term * (name not in tabulated) for name, term in self.terms.items()},
                priors={name: each for name, each in self.priors.items() if name not in tabulated},
            )
        )
        pull = np.zeros(len(self.names))
        for name, slope in self.pulls.items():
            pull += slope * (name not in tabulated)
        for name, centre in self.centres.items():
            pull += self.rows([name])[0] * (centre - self.values[name]) / self.priors[name] ** 2
        factors = [self._on_free(each) for owned in self.factors.values() for each in owned]
        return Posterior(smooth._cleaned[0], pull[self._free], factors)

    def _on_free(self, factor: Factor) -> Factor:
        return replace(factor, row=factor.row[self._free])

    @property
    def ranges(self) -> dict[str, float]:
        """The width of each sampled parameter's prior, where that is finite."""
        owned = {name: self.factors[name][0].edges for name in self.names if name in self.factors}
        return {
            name: float(np.ptp(each)) for name, each in owned.items() if np.ptp(each) < math.inf
        }

    @property
    def range_precision(self) -> Array:
        """The matrix of the Gaussians that best stand in for the `factors`."""
        added = np.zeros_like(self.noise)
        added[np.ix_(self._free, self._free)] = self._posterior.site_precision
        return added

    @property
    def offsets(self) -> tuple[Array, Array]:
        """Seeded draws from the posterior less the `values`, (draws, names), and their weights."""
        draws, weights = self._posterior.draws
        return draws @ np.eye(len(self.names))[self._free], weights

    @property
    def mean(self) -> dict[str, float]:
        """The posterior's mean, which limits and priors centred elsewhere move off the `values`."""
        shifts = self.rows(self.values)[:, self._free] @ self._posterior.moments[0]
        pairs = zip(self.values.items(), shifts.tolist(), strict=True)
        return {name: value + shift for (name, value), shift in pairs}

    def covariance_of(self, names: Iterable[str]) -> Array:
        """The marginalised covariance of sampled or derived parameters.

        One that nothing constrains has infinite variance, and NaN covariances.
        """
        rows = self.rows(names)[:, self._free]
        covariance, free = rows @ self._posterior.moments[1] @ rows.T, self._posterior.is_free(rows)
        covariance[free], covariance[:, free] = np.nan, np.nan
        covariance[free, free] = np.inf
        return (covariance + covariance.T) / 2

    def quantiles(self, name: str, shares: Sequence[float]) -> Array:
        """The values below which these shares of a parameter's posterior lie."""
        sigma = self.finite_covariance([name]).item() ** 0.5
        if self._posterior.is_gaussian:
            return self.mean[name] + sigma * ndtri(shares)
        offsets, weights = self.offsets
        column = self.values[name] + offsets @ self.rows([name])[0]
        return np.quantile(column, shares, weights=weights, method="inverted_cdf")

    def figure_of_merit(self, first: str = "w", second: str = "wa") -> float:
        """1 / sqrt(det C), for the marginalised covariance C of two parameters."""
        covariance = self.covariance_of([first, second])
        if np.isinf(variance := covariance.diagonal().prod()):
            return 0.0
        if not (determinant := variance - covariance[0, 1] ** 2) > 1e-10 * variance:
            raise InputError(
                f"{first} and {second} have no figure of merit: one is fixed, or determines the "
                "other. Choose two that vary independently."
            )
        return float(determinant**-0.5)

    @property
    def covariance(self) -> Array:
        return self.covariance_of(self.names)

    def _errors(self, names: Iterable[str]) -> dict[str, float]:
        return dict(zip(names, np.sqrt(self.covariance_of(names).diagonal()).tolist(), strict=True))

    @property
    def sigma(self) -> dict[str, float]:
        """The marginalised error of each sampled parameter."""
        return self._errors(self.names)

    @property
    def derived_sigma(self) -> dict[str, float]:
        return self._errors(self.gradients)

    @property
    def limited_by_range(self) -> list[str]:
        """The parameters and `prior:` entries whose limits narrow some error by over 2.5%."""
        return [
            name
            for name, owned in self.factors.items()
            if sum(self._posterior.share(self._on_free(f)) for f in owned if not f.is_table) > 0.05
        ]

    @property
    def unconstrained(self) -> list[dict[str, float]]:
        """Directions in which only the flat priors' ranges stop the parameters from moving."""
        from scipy.linalg import qr

        directions, names = self._cleaned[1], np.array(self.names)[self._free]
        if not len(directions):
            return []
        scale = self._scale[self._free]
        # Give each direction a parameter of its own, so that separate degeneracies do not mix.
        leaders = qr(directions * scale, mode="r", pivoting=True)[1][: len(directions)]
        directions = np.linalg.solve(directions[:, leaders], directions)
        large = np.abs(directions * scale) > 0.01 * scale[leaders, None]
        return [
            dict(zip(names[shown].tolist(), direction[shown].tolist(), strict=True))
            for direction, shown in zip(directions, large, strict=True)
        ]

    @property
    def step_error(self) -> float:
        """The largest relative change of an error with derivatives of a lower order."""
        other = replace(
            self, terms={**self.terms, "": self.step_change}, step_change=-self.step_change
        )
        pairs = zip(self.sigma.values(), other.sigma.values(), strict=True)
        return max((abs(b / a - 1) for a, b in pairs if 0 < a < math.inf), default=0.0)

    def matching(self, patterns: str | Iterable[str]) -> list[str]:
        """Parameters by name; a pattern such as `blend_*` picks among the sampled ones."""
        found = []
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matches = [name for name in self.names if fnmatchcase(name, pattern)]
            if not matches:
                self.rows([pattern])
            found += matches or [pattern]
        return found

    def with_priors(self, widths: Mapping[str, Width]) -> "Forecast":
        """The forecast with these parameters' own priors replaced; later entries win."""
        priors, centres, factors = dict(self.priors), dict(self.centres), dict(self.factors)
        for pattern, width in widths.items():
            for name in self.matching(pattern):
                for each in priors, centres, factors:
                    each.pop(name, None)
                if width == 0 and name not in self.names:
                    raise InputError(f"{name} is derived and cannot be fixed. Give a small width.")
                if width not in ("flat", math.inf):
                    priors[name] = 0.0 if width == 0 else number(f"prior on {name}", width, above=0)
        return replace(self, priors=priors, centres=centres, factors=factors)

    def without_ranges(self) -> "Forecast":
        """The forecast of the plain `matrix`, in which no prior has limits, as in most papers."""
        return replace(self, centres={}, pulls={}, factors={})

    def scan(self, parameters: str | Iterable[str], widths: Iterable[Width]) -> dict[str, Array]:
        """Every sampled and derived error, for each width of the priors on `parameters`."""
        names = self.matching(parameters)
        cases = [self.with_priors(dict.fromkeys(names, width)) for width in widths]
        errors = [case._errors(self.values) for case in cases]
        return {name: np.array([each[name] for each in errors]) for name in self.values}

    def with_matrix(self, source: Any, names: Sequence[str] | None = None) -> "Forecast":
        """The forecast with another Fisher matrix added: an array, or a file.

        `names` are its parameters, by default those in the file's header. They may be sampled,
        derived or fixed in the input; `_` stands for one to marginalise over.
        """
        is_file = isinstance(source, str | Path)
        if is_file and str(source).endswith(".covmat"):
            raise InputError(f"{source} is a covariance. Give its inverse, the Fisher matrix.")
        matrix, place = read_matrix(source, "Fisher matrix")
        if matrix.ndim != 2 or matrix.shape != matrix.T.shape or not matrix.size:
            raise InputError(f"{place}: give one row and one column for each parameter.")
        matrix = check_covariance(matrix, place, definite=False)
        if names is None:
            names = read_table(source).names if is_file else ()
        if len(names) != len(matrix) or not all(names):
            raise InputError(
                f"The Fisher matrix has {len(matrix)} rows, so it needs as many parameter names: "
                "in `names` (--names), or on a line above the numbers."
            )
        kept = [i for i, name in enumerate(names) if name not in (*self.fixed, "_")]
        if len({names[i] for i in kept}) < len(kept):
            raise InputError(f"A parameter appears twice in {', '.join(names)}.")
        if unwanted := [i for i, name in enumerate(names) if name == "_"]:
            scale = np.sqrt(matrix.diagonal()[unwanted]) + 1e-300
            linked = matrix[:, unwanted] / scale
            matrix = matrix - linked @ np.linalg.pinv(linked[unwanted] / scale[:, None]) @ linked.T
        try:
            rows = self.rows(names[i] for i in kept)
        except InputError as error:
            raise InputError(f"{error} Name it `_` to marginalise over it.") from None
        name = f"matrix {len(self.terms) + 1}" + (f": {source}" if is_file else "")
        return replace(self, terms={**self.terms, name: rows.T @ matrix[kept][:, kept] @ rows})

    def finite_covariance(self, names: Sequence[str]) -> Array:
        """`covariance_of`, or an error that names the unconstrained parameters."""
        covariance = self.covariance_of(names)
        if free := np.array(names)[np.isinf(covariance.diagonal())].tolist():
            raise InputError(f"Nothing constrains {', '.join(free)}. Give priors.")
        return covariance

    def gaussian(self, names: Sequence[str] | None = None, label: str = "Fisher") -> Any:
        """A getdist `GaussianND` with the posterior's moments; by default, of the sampled ones."""
        from getdist.gaussian_mixtures import GaussianND

        names = list(names or np.array(self.names)[self._free].tolist())
        mean, labels = ([each[name] for name in names] for each in (self.mean, self.labels))
        covariance = self.finite_covariance(names)
        return GaussianND(mean, covariance, names=names, labels=labels, label=label)

    def distribution(self, names: Sequence[str] | None = None, label: str = "Fisher") -> Any:
        """The posterior, for getdist's plots: `gaussian`, or `MCSamples` where limits cut it."""
        from getdist import MCSamples

        gaussian = self.gaussian(names, label)
        if self._posterior.is_gaussian:
            return gaussian
        names, (offsets, weights) = list(gaussian.names), self.offsets
        rows, ranges = self.rows(names), {}
        for name, row in zip(names, rows, strict=True):
            ends = np.array([-math.inf, math.inf])
            for factor in (each for owned in self.factors.values() for each in owned):
                if (
                    ratio := parallel(row * self._free, factor.row * self._free, self._scale)
                ) is not None:
                    ends = np.sort(ratio * factor.edges[[0, -1]]).clip(*ends)
            ranges[name] = [self.values[name] + end if math.isfinite(end) else None for end in ends]
        return MCSamples(
            samples=offsets @ rows.T + [self.values[name] for name in names],
            weights=weights * len(weights),
            names=names,
            labels=[self.labels[name] for name in names],
            ranges=ranges,
            label=label,
            sampler="uncorrelated",
            settings={"min_weight_ratio": -1},
        )

    def write_covmat(self, path: FilePath, *, force: bool = False) -> Path:
        """Write the covariance for the `covmat` option of Cobaya's `mcmc`."""
        names = np.array(self.names)[self._free].tolist()
        covariance = self.finite_covariance(names)
        # Cobaya tests the unscaled eigenvalues, which rounding decides for a variance such as As's.
        if not (np.linalg.eigvals(covariance) > 0).all():
            spread = np.sqrt(covariance.diagonal())
            tiny, scale = spread < 1e-6 * spread.max(), np.outer(spread, spread)
            precision = np.linalg.inv(covariance / scale) * (tiny[:, None] == tiny)
            covariance = np.linalg.inv(precision) * scale
            logging.getLogger("fisher").warning(
                "The .covmat leaves out the correlations of %s, whose scale Cobaya cannot handle. "
                "The chain will mix faster if you sample a logarithm, such as logA.",
                ", ".join(np.array(names)[tiny]),
            )
        with new_files([path], force) as (draft,):
            np.savetxt(draft, covariance, fmt="%.16e", header=" ".join(names))
        return Path(path).expanduser().absolute()

    def save(self, path: FilePath, *, force: bool = False) -> Path:
        """Write the fields as JSON, from which `load` needs no derivatives."""
        data = {each.name: getattr(self, each.name) for each in fields(self)}
        with new_files([path], force) as (draft,):
            draft.write_text(encode(data), encoding="utf-8")
        return Path(path).expanduser().absolute()

    @classmethod
    def load(cls, path: FilePath) -> "Forecast":
        """Read what `save` wrote, in this release or an earlier one."""
        file = existing_file(path, "forecast")
        try:
            forecast = cls(**decode(file.read_text(encoding="utf-8-sig")))
            forecast.covariance_of(forecast.values)
        except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
            raise InputError(
                f"{file} is not a forecast as `cobaya-clusters fisher -o` writes it ({error})."
            ) from None
        return forecast
