"""Where a model's posterior lies, and whether a fit gives CAMB's chi2 there."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtr, ndtri

from ..aliases import Array
from ..inference.peak import find_peak
from .chi2 import rms_error
from .fit import Surrogate
from .region import CLOUD, PriorRegion
from .space import Products
from .training import Learner, Runner, TrainingError

#: Gives the products at a point in CAMB's place, or None for a failure.
Source = Callable[[Array], Products | None]
#: Makes a context in which the model takes its products from a source.
Substitute = Callable[[Source], AbstractContextManager[None]]

_DRAWS = 80  # from the Gaussian, among which the points to compare are chosen
_SEARCHES = 8
_WIDER = 20  # than Planck's errors, for the first runs if there are no CMB data
#: Where the search for a posterior starts, and its first steps. No result depends on these.
GUESSES = {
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


class Posterior:
    """A Gaussian estimate of the posterior, which each fit that it climbs improves.

    It works in the parameters' normal scores, Phi^-1(prior CDF), where the priors have no edges
    and an unconstrained parameter has unit width.
    """

    def __init__(self, prior: PriorRegion, substitute: Substitute, chi2_tolerance: float) -> None:
        self._prior, self._model, self._substitute = prior, prior.model, substitute
        self._chi2_tolerance = chi2_tolerance
        others = [i for i in range(len(prior.names)) if i not in prior.cosmological]
        self._order = prior.cosmological + others
        self._slow = slice(len(prior.cosmological))
        # SciPy's own quantile functions would take longer than the likelihoods.
        self._scores = np.linspace(-7, 7, 2801)
        pdfs = [self._model.prior.pdf[i] for i in self._order]
        self._quantiles = [pdf.ppf(ndtr(self._scores)) for pdf in pdfs]
        references = [getattr(r, "median", lambda r=r: r)() for r in self._model.prior.ref_pdf]
        shares = [pdf.cdf(references[i]) for pdf, i in zip(pdfs, self._order, strict=True)]
        self._reference = np.clip(ndtri(np.nan_to_num(shares, nan=0.5)), -3, 3)
        # Of the normal scores, in that order. Before any search, only the widths are known.
        self._peak, self._covariance = self._reference, np.ones(len(pdfs))
        #: The rms error of chi2 in the last comparison.
        self.chi2_error = np.nan
        #: The first sample that it compared, and CAMB's products there.
        self.witness: tuple[Array, Products] = np.empty(0), {}

    @property
    def peak(self) -> Array:
        """The sampled parameters, in the model's order."""
        return self._sample(self._peak)

    def _sample(self, scores: Array) -> Array:
        sample = np.empty(len(scores))
        sample[self._order] = [
            np.interp(score, self._scores, quantiles)
            for score, quantiles in zip(scores, self._quantiles, strict=True)
        ]
        return sample

    def _point(self, scores: Array) -> Array:
        return self._prior.point(self._sample(scores))

    def _guess(self, near_planck: bool) -> None:
        varied = self._prior.space.varied
        known = [i for i, name in enumerate(varied) if name in GUESSES]
        values, widths = np.reshape([GUESSES[varied[i]] for i in known], (-1, 2)).T
        widths = widths * (1 if near_planck else _WIDER)

        def residuals(scores: Array) -> Array:
            misses = np.nan_to_num((self._point(scores)[known] - values) / widths, nan=1e6)
            return np.append(np.arcsinh(misses), (scores - self._reference) / 0.5)

        best = least_squares(residuals, self._reference)
        self._peak, self._covariance = best.x, np.linalg.inv(best.jac.T @ best.jac)

    def cloud(self, seed: int) -> Array:
        cosmological, slow = self._prior.cosmological, self._slow
        slopes = (self._sample(self._peak + 0.01) - self._sample(self._peak - 0.01)) / 0.02
        root = slopes[cosmological, None] * np.linalg.cholesky(self._covariance[slow, slow])
        draws = np.random.default_rng(2 * seed).standard_normal((CLOUD, len(root)))
        samples = np.tile(self.peak, (CLOUD, 1))
        samples[:, cosmological] += draws @ root.T
        return self._prior.spread(samples, root @ root.T, seed)

    def _log_density(self, scores: Array) -> float:
        posterior = self._model.logposterior(self._sample(scores), return_derived=False)
        return posterior.logpost - posterior.logpriors[0] - scores @ scores / 2

    def _starts(self) -> Iterator[Array]:
        yield from (self._peak, self._reference)
        for index, draw in enumerate(np.random.default_rng(0).normal(size=(400, len(self._peak)))):
            if index % 2:
                draw[self._slow] = self._peak[self._slow]
            yield draw

    def climb(self, surrogate: Surrogate) -> None:
        """Move to the peak that `surrogate` implies."""
        centre, reach = surrogate.succeeded.mean(axis=0), 5 * surrogate.succeeded.std(axis=0)

        def tethered(scores: Array) -> float:  # a fit is worthless far from its runs
            stretch = np.maximum(abs(self._point(scores) - centre) / (reach + 1e-300) - 1, 0)
            try:
                return self._log_density(scores) - 10 * stretch @ stretch
            except (ValueError, FloatingPointError):
                # A rough fit can give products that no cosmology has. A real fault recurs on CAMB.
                return -np.inf

        def density(rows: Array) -> Array:
            return np.array([tethered(scores) for scores in rows])

        with self._substitute(surrogate.unchecked):
            start = next((each for each in self._starts() if np.isfinite(tethered(each))), None)
            if start is None:
                raise TrainingError("the posterior is zero at `ref` and at draws from the prior")
            found = find_peak(density, start, self._covariance, tolerance=0.3)
        self._peak, self._covariance = found.point, found.covariance
        _log.debug("The peak is at %s.", self.peak)

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Scores from the Gaussian, and the log of its density there."""
        draws = rng.standard_normal((count, len(self._peak)))
        scores = self._peak + draws @ np.linalg.cholesky(self._covariance).T
        return scores, -np.sum(draws**2, axis=1) / 2

    def chi2_holds(self, surrogate: Surrogate, run: Runner) -> bool:
        """Compare the likelihoods on the fit and on CAMB, at fresh draws from the posterior."""
        rng = np.random.default_rng(len(surrogate.succeeded))
        scores, log_gaussian = self._draw(10 * _DRAWS, rng)
        with self._substitute(surrogate):
            best = self._log_density(self._peak)
            fitted, found = np.full(len(scores), -np.inf), 0
            for index, each in enumerate(scores):  # walls may leave few of the draws
                fitted[index] = self._log_density(each)
                if (found := found + np.isfinite(fitted[index])) == _DRAWS:
                    break
        # Importance resampling without replacement, which leaves out where the Gaussian is wrong.
        merit = fitted - log_gaussian + rng.gumbel(size=len(scores))
        chosen = np.argsort(-merit)[: np.isfinite(merit).sum()]
        if len(chosen) < 12 or not np.isfinite(best):
            return False
        exact: list[float] = []
        # Twelve runs measure an rms to a fifth, so a near thing takes more.
        for batch, passes, fails in (chosen[:12], 0.6, 1.5), (chosen[12:36], 0.9, 0.9):
            truths = run(np.array([self._point(each) for each in scores[batch]]))
            for each, truth in zip(scores[batch], truths, strict=True):
                if truth is None:
                    return False
                if not exact:
                    self.witness = self._sample(each), truth
                with self._substitute(lambda _, truth=truth: truth):  # type: ignore[misc]
                    exact.append(self._log_density(each))
            self.chi2_error = rms_error(fitted[chosen[: len(exact)]], np.array(exact), best)
            if not passes < self.chi2_error / self._chi2_tolerance <= fails:
                break
        _log.info("Over the posterior, the fit's rms error of chi2 is %.2g.", self.chi2_error)
        return self.chi2_error <= passes * self._chi2_tolerance

    def _agree(self, first: Surrogate, second: Surrogate) -> bool:
        """Whether two fits give the same posterior, as nearly as a region needs."""
        scores, densities = self._draw(20, np.random.default_rng(0))[0], []
        for surrogate in first, second:
            with self._substitute(surrogate.unchecked):
                densities.append([self._log_density(each) for each in [self._peak, *scores]])
        rough, better = np.array(densities)
        return rms_error(rough, better, better[0]) < 2

    def train(self, learner: Learner, near_planck: bool) -> Surrogate:
        """Find the posterior on rough fits, each made around the last estimate, and learn there.

        Unless it has been climbed, it starts `near_planck`, or widely between Planck and `ref`.
        """
        if self._covariance.ndim == 1:
            self._guess(near_planck)
        learner.seed(cloud := self.cloud(0))
        surrogate = learner.fit(cloud)
        for _ in range(_SEARCHES):
            self.climb(surrogate)
            learner.move_to(cloud := self.cloud(learner.runs))
            learner.improve(learner.fit(cloud), cloud)
            rough, surrogate = surrogate, learner.fit(cloud)
            if self._agree(rough, surrogate):
                break
        return learner.finish(self.cloud, self.chi2_holds)
