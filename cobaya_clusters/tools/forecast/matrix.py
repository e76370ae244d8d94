"""A Fisher matrix whose priors can be changed at no cost."""

import json
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...aliases import Array
from ...data.covariance import read_covariance
from ...data.tables import FilePath, existing_file, new_file, read_table
from ...errors import InputError
from ...options import number, unknown
from .inversion import range_precisions, variances, without_noise

SUFFIX = ".fisher.json"
_FORMAT = 1
#: A Gaussian prior's standard deviation; 0 fixes the parameter, and "flat" frees it altogether.
Width = float | str


@dataclass(frozen=True, eq=False)
class Forecast:
    """Matrices and arrays run over the sampled parameters, `names`."""

    names: tuple[str, ...]
    #: The point of the forecast: the sampled parameters, and then the derived ones.
    values: Mapping[str, float]
    labels: Mapping[str, str]
    #: The information from each data set, each other likelihood and each `prior:` entry.
    terms: Mapping[str, Array]
    #: The standard deviation of the Gaussian prior on a sampled or derived parameter.
    priors: Mapping[str, float]
    #: The width of each flat prior.
    ranges: Mapping[str, float]
    #: Each derived parameter's derivatives.
    gradients: Mapping[str, Array]
    fixed: tuple[str, ...]  #: the parameters that the input holds fixed
    steps: Mapping[str, float]  #: of the derivatives
    step_change: Array  #: what derivatives of a lower order would add to the matrix
    noise: Array  #: the information that the derivatives' errors alone would give

    def rows(self, names: Iterable[str]) -> Array:
        """The derivatives of these sampled or derived parameters."""
        known = {**dict(zip(self.names, np.eye(len(self.names)), strict=True)), **self.gradients}
        for name in (names := list(names)):
            if name not in known:
                raise unknown("sampled or derived parameter", name, known)
        return np.array([known[name] for name in names]).reshape(-1, len(self.names))

    @cached_property
    def matrix(self) -> Array:
        """The sum of the `terms` and the Gaussian priors, without the flat priors' ranges."""
        widths = {name: width for name, width in self.priors.items() if width > 0}
        rows = self.rows(widths) / np.array(list(widths.values()))[:, None]
        return sum(self.terms.values(), rows.T @ rows)

    @cached_property
    def _free(self) -> Array:
        return np.array([self.priors.get(name) != 0 for name in self.names])

    def _of_free(self, matrix: Array) -> Array:
        return matrix[np.ix_(self._free, self._free)]

    @cached_property
    def _cleaned(self) -> tuple[Array, Array]:
        return without_noise(*map(self._of_free, (self.matrix, self.step_change, self.noise)))

    @cached_property
    def range_precisions(self) -> Array:
        """What the flat priors' ranges add to the diagonal of `matrix`."""
        widths = np.array([self.ranges.get(name, math.inf) for name in self.names])
        added = np.zeros(len(widths))
        added[self._free] = range_precisions(self._cleaned[0], widths[self._free])
        return added

    def covariance_of(self, names: Iterable[str]) -> Array:
        """The marginalised covariance of sampled or derived parameters."""
        total = self._cleaned[0] + np.diag(self.range_precisions[self._free])
        return variances(total, self.rows(names)[:, self._free])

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
        """The parameters whose flat prior holds over 5% of what is known about them."""
        shares = self.range_precisions * np.nan_to_num(self.covariance.diagonal(), posinf=0)
        return [name for name, share in zip(self.names, shares, strict=True) if share > 0.05]

    @property
    def unconstrained(self) -> list[dict[str, float]]:
        """Directions in which only the flat priors' ranges stop the parameters from moving."""
        from scipy.linalg import qr

        directions, names = self._cleaned[1], np.array(self.names)[self._free]
        if not len(directions):
            return []
        scale = np.sqrt(np.abs(self._of_free(self.matrix).diagonal()))
        scale = np.where(scale > 0, scale, 1)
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
        priors, ranges = dict(self.priors), dict(self.ranges)
        for pattern, width in widths.items():
            for name in self.matching(pattern):
                priors.pop(name, None)
                ranges.pop(name, None)
                if width == 0 and name not in self.names:
                    raise InputError(f"{name} is derived and cannot be fixed. Give a small width.")
                if width not in ("flat", math.inf):
                    priors[name] = 0.0 if width == 0 else number(f"prior on {name}", width, above=0)
        return replace(self, priors=priors, ranges=ranges)

    def without_ranges(self) -> "Forecast":
        """The forecast in which flat priors have no limits, as in most papers."""
        return replace(self, ranges={})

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
        matrix = read_covariance(source, None, "Fisher matrix", definite=False)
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
        """A getdist `GaussianND` of these parameters; by default, the free sampled ones."""
        from getdist.gaussian_mixtures import GaussianND

        names = list(names or np.array(self.names)[self._free].tolist())
        mean, labels = ([each[name] for name in names] for each in (self.values, self.labels))
        covariance = self.finite_covariance(names)
        return GaussianND(mean, covariance, names=names, labels=labels, label=label)

    def write_covmat(self, path: FilePath, *, force: bool = False) -> Path:
        """Write the covariance for the `covmat` option of Cobaya's `mcmc`."""
        names = np.array(self.names)[self._free].tolist()
        covariance, file = self.finite_covariance(names), new_file(path, force)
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
        np.savetxt(file, covariance, fmt="%.16e", header=" ".join(names))
        return file

    def save(self, path: FilePath, *, force: bool = False) -> Path:
        """Write the fields as JSON, from which `load` needs no derivatives."""
        data = {"format": _FORMAT} | {each.name: getattr(self, each.name) for each in fields(self)}
        file = new_file(path, force)
        file.write_text(json.dumps(data, default=np.ndarray.tolist) + "\n", encoding="utf-8")
        return file

    @classmethod
    def load(cls, path: FilePath) -> "Forecast":
        file = existing_file(path, "forecast")
        try:
            data = json.loads(file.read_text(encoding="utf-8-sig"))
            if data.pop("format") != _FORMAT:
                raise ValueError("it comes from a later release")
            for key in ("names", "fixed"):
                data[key] = tuple(data[key])
            for key in ("terms", "gradients"):
                data[key] = {name: np.array(each, float) for name, each in data[key].items()}
            for key in ("step_change", "noise"):
                data[key] = np.array(data[key], float)
            forecast = cls(**data)
            forecast.covariance_of(forecast.values)
        except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
            raise InputError(
                f"{file} is not a forecast as `cobaya-clusters fisher -o` writes it ({error})."
            ) from None
        return forecast
