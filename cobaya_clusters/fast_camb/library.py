"""The fit for a model: found in the cache, or trained and put there.

The cache holds runs, fits and certificates. A certificate says that a fit gave CAMB's chi2 over a
posterior, and holds a witness: a sample, CAMB's products there, and the log-posterior that they
gave. It applies to any model that gives the same number, so no change of data can go unseen.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model
from threadpoolctl import threadpool_limits

from .. import __version__
from ..aliases import Array
from .cache import Cache, default_folder, key
from .camb_runs import Runs, camb_config
from .fit import Surrogate
from .inner_camb import InnerCAMB
from .posterior import Posterior, Source, Substitute
from .region import PriorRegion, prior_draws
from .space import Packing, Products, Space, Stage
from .training import Learner, TrainingError

_FORMAT = 9  # of the cache: raise it whenever the meaning of its arrays changes
_LEAST_COVERAGE = 0.95  # of the prior; below it, `region: auto` turns to the posterior
_GOAL = 0.997  # of a sampler's points to cover: a CAMB run costs about a hundred steps
_PRODUCT = "product/"

_log = logging.getLogger("fastcamb")


@dataclass(frozen=True)
class Settings:
    """The options of FastCAMB that training reads."""

    tolerance: float
    region: str
    chi2_tolerance: float
    max_runs: int | None
    workers: int | None
    cache_folder: str | None


@dataclass(frozen=True)
class Found:
    """A fit that may be served."""

    source: Source
    peak: dict[str, float] | None = None  # of the posterior over which its chi2 was checked
    #: Whether the model still has the data on which it was checked.
    applies: Callable[[], bool] = lambda: True


@contextmanager
def _data_optional(model: Model) -> Iterator[None]:
    """Likelihoods that have no data yet, as when mocks are to be drawn, count as flat."""
    with ExitStack() as stack:
        for likelihood in model.likelihood.values():
            if not getattr(likelihood, "has_data", True) and "logp" not in vars(likelihood):
                vars(likelihood)["logp"] = lambda **_: 0.0
                stack.callback(vars(likelihood).pop, "logp")
        yield


class Library:
    """Its methods evaluate the model, so call them inside `undisturbed`."""

    def __init__(
        self, model: Model, inner: InnerCAMB, settings: Settings, substitute: Substitute
    ) -> None:
        self._model, self._inner, self._settings = model, inner, settings
        self._substitute, self._recipe, theory = substitute, inner.recipe(), inner.theory
        constants = model.parameterization.constant_params()
        self._fixed = {name: constants[name] for name in theory.input_params if name in constants}
        example = model.parameterization.to_input(prior_draws(model, 1)[0])
        values = {n: np.asarray(example[n]) for n in sorted({*theory.input_params} - {*constants})}
        if unusable := [name for name, value in values.items() if value.dtype.kind not in "fiu"]:
            raise TrainingError(f"there is no fit for {unusable[0]}, which is not a number")
        self.packing = Packing({name: value.shape for name, value in values.items()})
        self._space = Space(
            varied=tuple(map(theory.translate_param, self.packing.columns)),
            fixed=self._recipe.options["extra_args"]
            | {theory.translate_param(name): value for name, value in self._fixed.items()},
            nonlinear_params=tuple(theory.nonlin_params),
        )
        self._prior = PriorRegion(model, self.packing, self._space)
        self._has_spectra = theory.extra_attrs["WantCls"]
        self._nonlinear = self._has_spectra or theory.non_linear_pk
        kinds = [kind for each in model.likelihood.values() for kind in each.type_list]
        self._has_cmb = self._has_spectra or "CMB" in kinds
        self._tries_prior = settings.region == "prior" or (
            settings.region == "auto" and not self._has_cmb
        )
        # Fits that differ only in their requests and regions share the start of their names.
        self._family = key(self.packing.shapes, self._fixed, settings.tolerance)
        wanted = self._recipe.options["extra_args"], theory.requested(), settings.max_runs
        self._problem = key(wanted, self._prior.fingerprint())

    @cached_property
    def _cache(self) -> Cache:
        """The folder for this build of CAMB with these settings."""
        camb, options = self._inner.theory.camb, self._inner.options
        code = [Path(camb.baseconfig.camblib._name)]
        code += sorted(Path(camb.__file__).parent.glob("*.py"))
        extra_args = {
            name: Path(value) if isinstance(value, str) and os.path.isfile(value) else value
            for name, value in (options["extra_args"] or {}).items()
        }
        versions = _FORMAT, __version__, camb.__version__
        name = key(versions, code, camb_config(camb), extra_args, options["renames"])
        folder = Path(self._settings.cache_folder or default_folder()).expanduser()
        return Cache(folder / "fast_camb" / name)

    @property
    def _prior_fit(self) -> str:
        return f"fit_{self._family}_{self._problem}"

    @cached_property
    def _certificates(self) -> str:
        """The start of their names, for these priors on all parameters."""
        model, settings = self._model, self._settings
        draws = dict(zip(model.prior.params, prior_draws(model, 3).T, strict=True))
        walls = [each for each in model.info().get("prior", {}).values() if isinstance(each, str)]
        terms = settings.region, settings.chi2_tolerance, draws, walls
        return f"chi2_{key(self._family, self._problem, terms)}_"

    def _load(self, name: str) -> Surrogate | None:
        if (arrays := self._cache.load(name)) is None:
            return None
        return Surrogate.from_arrays(arrays, self._space, self._settings.tolerance)

    def _log_posterior(self, sample: Array, products: Products) -> float:
        with self._substitute(lambda _: products), _data_optional(self._model):
            return self._model.logpost(sample)

    def _applies(self, certificate: dict[str, Array]) -> bool:
        products = {name.removeprefix(_PRODUCT): value for name, value in certificate.items()}
        sample = np.array([certificate[f"witness/{name}"] for name in self._prior.names])
        stored = float(certificate["log_posterior"])
        return abs(self._log_posterior(sample, products) - stored) < 1e-7

    def _certify(self, fit: Surrogate, posterior: Posterior, is_prior_fit: bool) -> dict[str, Any]:
        sample, products = posterior.witness
        log_posterior = self._log_posterior(sample, products)
        own = key(self._certificates, f"{log_posterior:.8f}")
        name = self._prior_fit if is_prior_fit else f"fit_{self._family}_{own}"
        if not is_prior_fit:
            self._cache.save(name, fit.to_arrays())
        arrays: dict[str, Any] = {"fit": name, "log_posterior": log_posterior}
        arrays |= {_PRODUCT + name: value for name, value in products.items()}
        for name, witness, peak in zip(self._prior.names, sample, posterior.peak, strict=True):
            arrays |= {f"witness/{name}": witness, f"peak/{name}": peak}
        self._cache.save(self._certificates + own, arrays)
        return arrays

    def find(self, may_train: bool, may_check: bool = True) -> Found | None:
        """The fit whose chi2 holds on this model's data.

        With `may_check`, a fit over the same prior is tested on them, which takes a few runs.
        """
        with _data_optional(self._model), threadpool_limits(1, "blas"):  # sums in one order
            stored = map(self._cache.load, self._cache.names(self._certificates))
            certificate = next((each for each in stored if each and self._applies(each)), None)
            if certificate and (fit := self._load(str(certificate["fit"]))):
                _log.info("Using the fit in %s.", self._cache.folder)
            else:
                # A damaged fit is made again at once, so that it changes no number.
                may_train |= bool(certificate)
                if not (may_train or (may_check and self._prior_fit in self._cache)):
                    return None
                with self._runs() as runs:
                    if not (made := self._make(runs, may_train)):
                        return None
                fit, certificate = made[0], self._certify(*made)
        peak = {name: float(certificate[f"peak/{name}"]) for name in self._prior.names}
        return Found(fit, peak, partial(self._applies, certificate))

    def _make(self, runs: Runs, may_train: bool) -> tuple[Surrogate, Posterior, bool] | None:
        """A fit, the posterior on which it passed, and whether it is the prior's shared fit."""
        posterior = Posterior(self._prior, self._substitute, self._settings.chi2_tolerance)
        only_prior, wide = self._settings.region == "prior", None
        if self._tries_prior:
            try:
                wide = self._over_prior(runs)
                posterior.climb(wide)
            except TrainingError:
                if only_prior:
                    raise
                wide = None
        good = wide and (only_prior or wide.coverage >= _LEAST_COVERAGE)
        if wide and good and posterior.chi2_holds(wide, runs):
            return wide, posterior, True
        if not may_train:
            return None
        try:
            learner = self._learner(runs, "around the posterior")
            return (
                self._reported(posterior.train(learner, self._has_cmb), learner),
                posterior,
                False,
            )
        except TrainingError:
            # A fit to a part of the prior is used only once the better one has had its chance.
            if wide and not good and posterior.chi2_holds(wide, runs):
                return wide, posterior, True
            raise

    def _over_prior(self, runs: Runs) -> Surrogate:
        if not (fit := self._load(self._prior_fit)):
            learner = self._learner(runs, "over the prior")
            learner.seed(self._prior.cloud(0))
            arrays = self._reported(learner.finish(self._prior.cloud), learner).to_arrays()
            self._cache.save(self._prior_fit, arrays)
            fit = Surrogate.from_arrays(arrays, self._space, self._settings.tolerance)
        return fit

    def _runs(self) -> Runs:
        workers = self._settings.workers
        return Runs(self._recipe, self.packing, self._fixed, self._cache, workers, self._nonlinear)

    def _learner(self, runs: Runs, where: str) -> Learner:
        _log.info("Learning CAMB %s; the fit will be kept in %s.", where, self._cache.folder)
        stage = Stage.INTEGRAL if self._inner.theory.needs_perts else Stage.TRANSFER
        learnt = self._space.learnt(Stage.NONLINEAR if self._nonlinear else stage)
        # The elements of a list may all follow one sampled parameter.
        dimensions = min(len(learnt), len(self._prior.cosmological))
        per_parameter = 80 if self._has_spectra else 150
        max_runs = self._settings.max_runs or min(per_parameter * max(dimensions, 1), 1000)
        return Learner(self._space, runs, self._settings.tolerance, max_runs, _GOAL, dimensions)

    @staticmethod
    def _reported(fit: Surrogate, learner: Learner) -> Surrogate:
        _log.info(
            "Fitted to %d of %d CAMB runs. In the check on fresh ones, the worst error was %.2f of "
            "the tolerance. The fit covers %.2f%% of the points that a chain would try.",
            len(fit.succeeded),
            learner.runs,
            learner.checked_error,
            100 * fit.coverage,
        )
        return fit

    def find_for_samples(self, point: Array, may_train: bool) -> Found | None:
        """For `post`, which must check chi2 itself: a fit that has all that is requested.

        The chain's own was made for other requests, so every fit of the family is a candidate,
        and the surest at `point`, one of the samples, is taken.
        """
        candidates = []
        for name in self._cache.names(f"fit_{self._family}_")[:30]:
            fit = self._load(name)
            if fit and (rows := self._inner.rows_within(fit.template)) is not None:
                doubt = float(np.linalg.norm(fit.expected_errors(point[None])))
                candidates.append((doubt, name, fit, rows))
        if candidates:
            doubt, _, surest, kept = min(candidates, key=lambda each: each[:2])
            if doubt <= 1 or (may_train and not self._tries_prior):
                _log.info("Using the fit in %s.", self._cache.folder)
                return Found(lambda point: _narrowed(surest(point), kept))
        if not may_train:
            return None
        if not self._tries_prior:
            raise TrainingError("no fit has all that `post` requests, and it knows no posterior")
        with threadpool_limits(1, "blas"), self._runs() as runs:
            return Found(self._over_prior(runs))


def _narrowed(products: Products | None, rows: dict[str, Array]) -> Products | None:
    return products and products | {name: products[name][kept] for name, kept in rows.items()}
