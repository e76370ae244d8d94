"""The cosmologies that a Cobaya model's priors allow, or that its posterior favours."""

import logging
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model
from scipy.optimize import least_squares
from scipy.special import ndtr, ndtri

from ..aliases import Array
from .fit import Surrogate
from .region import find_peak, tempered_weights, with_proposals
from .space import Products, Space
from .training import Learner, TrainingError

#: Gives the products at a point in CAMB's place, or None for a failure.
Source = Callable[[Array], Products | None]

_CLOUD = 6000
_TRIALS = 12  # runs on which chi2 is compared
_SEARCHES = 8
# Where the search for a posterior starts, and its first steps. No result depends on these.
_GUESSES = {
    "ombh2": (0.0224, 1.5e-4),
    "omch2": (0.12, 1.2e-3),
    "H0": (67.4, 0.5),
    "cosmomc_theta": (0.010409, 3e-6),
    "thetastar": (0.010411, 3e-6),
    "tau": (0.055, 0.006),
    "zrei": (7.7, 0.6),
    "As": (2.1e-9, 3e-11),
    "sigma8": (0.81, 0.006),
    "ns": (0.965, 0.004),
    "mnu": (0.08, 0.04),
    "nnu": (3.044, 0.1),
    "w": (-1.0, 0.05),
    "wa": (0.0, 0.1),
    "omk": (0.0, 0.002),
    "nrun": (0.0, 0.005),
    "Alens": (1.0, 0.05),
}

_log = logging.getLogger("fastcamb")


@contextmanager
def undisturbed(model: Model) -> Iterator[None]:
    """Let the model be evaluated elsewhere in the middle of one of its own evaluations."""
    point = model.parameterization.sampled_params()
    inputs = dict(getattr(model.provider, "params", {}))  # `post` gives the provider its own
    current = [(each, vars(each).get("_current_state")) for each in model.components]
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        if np.isfinite(list(point.values())).all():
            model.parameterization.to_input(point)
        model.provider.set_current_input_params(inputs)
        for component, state in current:
            if state is not None:
                component._current_state = state


def _with_files(option: Any) -> Any:
    """Options with the files that they name as `Path`s, which a cache key reads."""
    if isinstance(option, Mapping):
        skipped = ("speed", "input_params", "output_params", "stop_at_error")
        return {name: _with_files(value) for name, value in option.items() if name not in skipped}
    return Path(option) if isinstance(option, str) and os.path.isfile(option) else option


class PriorRegion:
    """Maps the sampled parameters to points of `space`, whose Cobaya names are `inputs`."""

    def __init__(self, model: Model, inputs: list[str], space: Space) -> None:
        self.model, self.inputs, self.space = model, inputs, space
        self.names = list(model.prior.params)
        self.cosmological = self._behind(inputs)
        self._external = [
            prior
            for prior in model.prior.external.values()
            if set(self._behind(prior.params)) & set(self.cosmological)
        ]

    def _behind(self, inputs: Any) -> list[int]:
        """Indices of the sampled parameters that `inputs` depend on, sorted by name."""
        dependencies = self.model.parameterization.input_dependencies
        names = set(inputs).union(*(dependencies.get(name, ()) for name in inputs))
        return [self.names.index(name) for name in sorted(names.intersection(self.names))]

    def _evaluate(self, samples: Array) -> tuple[Array, Array]:
        """Points, and the log of the external priors on the cosmology; -inf if not allowed."""
        low, high = self.model.prior.bounds().T
        points = np.full((len(samples), len(self.inputs)), np.nan)
        log_priors = np.full(len(samples), -np.inf)
        for i in np.flatnonzero(((samples >= low) & (samples <= high)).all(axis=1)):
            values = self.model.parameterization.to_input(samples[i])
            points[i] = [values[name] for name in self.inputs]
            log_priors[i] = sum(
                prior.logp(**{name: values[name] for name in prior.params})
                for prior in self._external
            )
        allowed = np.isfinite(points).all(axis=1) & self.space.admissible(self.space.inputs(points))
        return points, np.where(allowed & np.isfinite(log_priors), log_priors, -np.inf)

    def _draw(self, count: int, seed: int = 0) -> Array:
        """From the one-dimensional priors; each parameter's draws depend only on its own name."""
        return np.transpose(
            [
                pdf.ppf(np.random.default_rng(zlib.crc32(name.encode()) + seed).random(count))
                for name, pdf in zip(self.names, self.model.prior.pdf, strict=True)
            ]
        )

    def _spread(self, samples: Array, covariance: Array, seed: int) -> Array:
        """A cloud: the allowed points that a sampler at `samples` would try."""
        samples, rng = samples.copy(), np.random.default_rng(2 * seed + 1)
        moved = samples[:, self.cosmological]
        samples[:, self.cosmological] = with_proposals(moved, covariance, rng)
        points, log_priors = self._evaluate(samples)
        cloud = points[np.isfinite(log_priors)]
        if len(cloud) < 200:
            raise TrainingError("too little of the prior is physical")
        return cloud

    def fingerprint(self) -> Any:
        """Tells regions apart. A clash would cost only speed, since a fit knows its own region."""
        points, log_priors = self._evaluate(self._draw(64))
        return [f"{value:.9g}" for value in np.append(points, log_priors)]

    def cloud(self, seed: int) -> Array:
        samples = self._draw(2 * _CLOUD, seed)
        log_priors = self._evaluate(samples)[1]
        if not np.isfinite(log_priors).any():
            raise TrainingError("too little of the prior is physical")
        chosen = np.isfinite(log_priors)
        if self._external:
            weights = tempered_weights(log_priors, 300)
            chosen = np.random.default_rng(2 * seed).choice(len(samples), len(samples), p=weights)
        samples = samples[chosen]
        covariance = np.atleast_2d(np.cov(samples[:, self.cosmological].T))
        cloud = self._spread(samples, covariance, seed)
        first_copies = np.unique(cloud, axis=0, return_index=True)[1]
        return cloud[np.sort(first_copies)][:_CLOUD]

    def train(self, learner: Learner) -> tuple[Surrogate, float]:
        learner.seed(self.cloud(0))
        return learner.finish(self.cloud)


class PosteriorRegion(PriorRegion):
    """Finds the posterior on rough fits, each made around the last estimate of its peak.

    The search runs in the parameters' normal scores, Phi^-1(prior CDF), where the priors have no
    edges and an unconstrained parameter has unit width. `substitute(source)` is a context in
    which the model takes its products from `source`.
    """

    def __init__(
        self,
        model: Model,
        inputs: list[str],
        space: Space,
        substitute: Callable[[Source], Any],
        chi2_tolerance: float,
    ) -> None:
        super().__init__(model, inputs, space)
        self._substitute, self._chi2_tolerance = substitute, chi2_tolerance
        others = [i for i in range(len(self.names)) if i not in self.cosmological]
        self._order = self.cosmological + others
        self._slow = slice(len(self.cosmological))
        self._peak = self._covariance = np.empty(0)  # of the normal scores, in that order
        # SciPy's own quantile functions would take longer than the likelihoods.
        self._scores = np.linspace(-7, 7, 2801)
        self._quantiles = [model.prior.pdf[i].ppf(ndtr(self._scores)) for i in self._order]

    def fingerprint(self) -> Any:
        info = self.model.info()
        theories = {n: v for n, v in info["theory"].items() if "extra_args" not in (v or {})}
        return [
            super().fingerprint(),
            _with_files({"likelihood": info["likelihood"], "theory": theories}),
            info.get("prior"),
            {name: p.get("prior", p.get("value")) for name, p in info["params"].items()},
            self._chi2_tolerance,
        ]

    def _sample(self, scores: Array) -> Array:
        sample = np.empty(len(scores))
        sample[self._order] = [
            np.interp(score, self._scores, quantiles)
            for score, quantiles in zip(scores, self._quantiles, strict=True)
        ]
        return sample

    def _point(self, scores: Array) -> Array:
        values = self.model.parameterization.to_input(self._sample(scores))
        return np.array([values[name] for name in self.inputs])

    def _gaussian(self) -> tuple[Array, Array]:
        """The present estimate, as the mean and covariance of the sampled parameters."""
        slopes = self._sample(self._peak + 0.01) - self._sample(self._peak - 0.01)
        covariance = np.empty_like(self._covariance)
        covariance[np.ix_(self._order, self._order)] = self._covariance
        return self._sample(self._peak), covariance * np.outer(slopes, slopes) / 0.02**2

    def _guess(self) -> None:
        prior = self.model.prior
        references = [getattr(r, "median", lambda r=r: r)() for r in prior.ref_pdf]
        shares = [prior.pdf[i].cdf(references[i]) for i in self._order]
        start = np.clip(ndtri(np.nan_to_num(shares, nan=0.5)), -3, 3)
        known = [i for i, name in enumerate(self.space.varied) if name in _GUESSES]
        values, widths = np.reshape([_GUESSES[self.space.varied[i]] for i in known], (-1, 2)).T

        def residuals(scores: Array) -> Array:
            misses = np.nan_to_num((self._point(scores)[known] - values) / widths, nan=1e6)
            return np.append(np.arcsinh(misses), (scores - start) / 0.5)

        best = least_squares(residuals, start)
        self._peak, self._covariance = best.x, np.linalg.inv(best.jac.T @ best.jac)

    def cloud(self, seed: int) -> Array:
        if not self._peak.size:
            self._guess()
        mean, covariance = self._gaussian()
        covariance = covariance[np.ix_(self.cosmological, self.cosmological)]
        samples = np.tile(mean, (_CLOUD, 1))
        draws = np.random.default_rng(2 * seed).standard_normal((_CLOUD, len(covariance)))
        samples[:, self.cosmological] += draws @ np.linalg.cholesky(covariance).T
        return self._spread(samples, covariance, seed)

    def _log_density(self, scores: Array) -> float:
        posterior = self.model.logposterior(self._sample(scores), _no_check=True)
        return posterior.logpost - posterior.logpriors[0] - scores @ scores / 2

    def _climb(self, surrogate: Surrogate) -> bool:
        """Move to the peak that `surrogate` implies; return whether it is where it was."""
        centre, reach = surrogate.succeeded.mean(axis=0), 5 * surrogate.succeeded.std(axis=0)

        def tethered(scores: Array) -> float:  # a fit is worthless far from its runs
            stretch = np.maximum(abs(self._point(scores) - centre) / reach - 1, 0)
            return self._log_density(scores) - 10 * stretch @ stretch

        before, slow = self._peak, self._slow
        root = np.linalg.cholesky(self._covariance[slow, slow])
        with self._substitute(surrogate.unchecked):
            if not np.isfinite(tethered(before)):
                raise TrainingError("the posterior is zero at the reference point")
            self._peak, self._covariance = find_peak(tethered, before, self._covariance)
        shift = np.linalg.norm(np.linalg.solve(root, (self._peak - before)[slow]))
        growth = np.linalg.solve(root, np.linalg.cholesky(self._covariance[slow, slow]))
        mean, covariance = self._gaussian()
        _log.debug("Peak at %s +- %s", mean, np.sqrt(np.diag(covariance)))
        return bool(shift < 2 and np.linalg.norm(growth, 2) < 2)

    def _chi2_holds(self, learner: Learner, surrogate: Surrogate) -> bool:
        """Compare the likelihoods on the fit and on CAMB, at fresh draws from the posterior."""
        root = np.linalg.cholesky(self._covariance)[:, self._slow]
        draws = np.random.default_rng(learner.runs).standard_normal((20 * _TRIALS, root.shape[1]))
        scores = [self._peak + root @ draw for draw in draws]
        scores = [each for each in scores if surrogate(self._point(each)) is not None][:_TRIALS]
        if len(scores) < _TRIALS:
            return False
        with self._substitute(surrogate.unchecked):
            best, *fitted = (self._log_density(each) for each in [self._peak, *scores])
        truths = learner.add(np.array([self._point(each) for each in scores]))
        errors = []
        for each, truth, value in zip(scores, truths, fitted, strict=True):
            with self._substitute(lambda _, truth=truth: truth):  # type: ignore[misc]
                exact = self._log_density(each)
            if exact != value:
                # Where the Gaussian strays from the posterior, the same error moves chi2 more.
                errors.append(2 * (value - exact) / np.sqrt(max(1, (best - exact) / 10)))
        rms = np.sqrt(np.sum(np.square(errors)) / _TRIALS)
        _log.debug("The rms error of chi2 is %.3f", rms)
        return bool(rms <= self._chi2_tolerance)

    def train(self, learner: Learner) -> tuple[Surrogate, float]:
        constants = self.model.parameterization.constant_params().values()
        if any(isinstance(value, float) and np.isnan(value) for value in constants):
            raise TrainingError("`post` knows the derived parameters only at the chain's samples")
        learner.seed(cloud := self.cloud(0))
        for search in range(_SEARCHES):
            surrogate = learner.fit(cloud)
            settled = self._climb(surrogate)
            cloud = self.cloud(learner.runs)
            learner.improve(surrogate, cloud)
            if settled and search:  # the first fit is too rough to be believed
                break
        return learner.finish(self.cloud, lambda surrogate: self._chi2_holds(learner, surrogate))
