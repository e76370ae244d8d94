"""Where each cosmology's products come from: the fit, or CAMB."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Literal

import numpy as np
from cobaya.log import LoggedError
from cobaya.model import Model
from threadpoolctl import threadpool_limits

from ..cobaya_internals import log_likelihood, undisturbed
from .chi2 import Audit
from .inner_camb import InnerCAMB
from .library import Found, Library, Settings
from .posterior import GUESSES, Source
from .region import prior_draws
from .space import Packing
from .training import TrainingError

#: As usual; from CAMB alone; or from a source alone, where its failure is zero likelihood.
Mode = Literal["usual", "exact"] | Source

_log = logging.getLogger("fastcamb")


class Server:
    """Serves one model with one set of requests. `forget` must empty the model's caches."""

    def __init__(
        self,
        model: Model,
        inner: InnerCAMB,
        settings: Settings,
        supplied: list[str],
        forget: Callable[[], None],
    ) -> None:
        self._model, self._inner, self._settings, self._forget = model, inner, settings, forget
        self._supplied = supplied  # CAMB's inputs that other theories compute
        constants = model.parameterization.constant_params()
        self._varied = [name for name in inner.theory.input_params if name not in constants]
        #: Cosmologies that the fit has served, and that have gone to CAMB, since training.
        self.served = self.fallbacks = 0
        #: Cosmologies that went to CAMB while a fit was still to come.
        self.untrained_calls = 0
        self.found: Found | None = None
        self._settled = not self._varied  # whether there is a fit, or will never be one
        self._mode: Mode = "usual"
        self._packing = Packing({})
        self._audit: Audit | None = None
        self._in_post: bool | None = None
        self._camb_works = False
        # What other theories give CAMB cannot be varied from here, so the sampler must try first.
        self._untold_failures = 100 if supplied or inner.external else 0
        self._one_thread = ExitStack()

    @contextmanager
    def using(self, mode: Mode) -> Iterator[None]:
        """No component reuses, inside or afterwards, a result that came from another source."""
        previous, self._mode = self._mode, mode
        self._forget()
        try:
            yield
        finally:
            self._mode = previous
            self._forget()

    def train(self) -> None:
        """Make sure of a fit, and of another if the model's data were replaced since its check."""
        with undisturbed(self._model):
            if self.found and not self.found.applies():
                self.found, self._settled = None, False
        self._prepare(may_train=True)

    def _prepare(self, may_train: bool, may_check: bool = True, params: Any = None) -> None:
        """Look for the fit, and with `may_train` make it. `params` are those of a waiting call."""
        if self._settled:
            return
        try:
            with undisturbed(self._model):
                self.found = self._find(may_train, may_check, params)
        except TrainingError as reason:
            if may_train:
                self._stop_if_camb_always_fails(params or {})
                self._give_up(reason)
        except LoggedError:
            raise
        except Exception as error:  # Cobaya would take it for a point of zero likelihood
            raise LoggedError(_log, "Training failed: %r", error) from error
        if self.found:
            self._settled = True
            self._forget()
            # A step's matrices are so small that threads only slow them, many times over if
            # other processes hold the cores.
            if not {"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"} & set(os.environ):
                self._one_thread.enter_context(threadpool_limits(1, "blas"))

    def _find(self, may_train: bool, may_check: bool, params: Any) -> Found | None:
        others = [f"{name} from another theory" for name in self._supplied]
        if unfittable := self._inner.unfittable() + others:
            raise TrainingError(f"there is no fit for {', '.join(unfittable)}")
        library = Library(self._model, self._inner, self._settings, self.using)
        self._packing = library.packing
        if not (self._in_post and params):
            return library.find(may_train, may_check)
        self._audit = Audit()
        return library.find_for_samples(self._packing.point(params), may_train)

    def _give_up(self, reason: Any) -> None:
        self.found, self._settled = None, True
        _log.warning("Every cosmology goes to CAMB, which is exact but slow: %s.", reason)

    def calculate(
        self, state: dict, want_derived: bool, params: dict[str, Any], wait: float, strict: bool
    ) -> bool:
        """Fill Cobaya's `state`. Training starts once `wait` cosmologies have gone to CAMB."""
        mode = self._mode
        if self._in_post is None:  # `post` alone evaluates a model and sets no sampled parameter
            sampled = self._model.parameterization.sampled_params().values()
            self._in_post = bool(np.isnan(list(sampled)).any())
        if mode == "usual" and not self._settled:
            if (due := self.untrained_calls >= wait) or not self.untrained_calls:
                self._prepare(due, wait < np.inf, params)
            self.untrained_calls += not self._settled
        if not isinstance(mode, str):
            if products := mode(self._packing.point(params)):
                self._inner.fill(state, products)
                self.served += self.found is not None and mode is self.found.source
            return bool(products)
        outside = False
        if mode == "usual" and self.found:
            products = self.found.source(self._packing.point(params))
            if products and not (self._audit and self._audited(self._audit, products)):
                self._inner.fill(state, products)
                self.served += 1
                return True
            outside = not products
        succeeded = self._inner.calculate(state, want_derived, params, strict)
        self._camb_works |= succeeded
        if succeeded and outside:
            self._count_fallback(params)
        if not (succeeded or self.found):
            self._stop_if_camb_always_fails(params)
        return succeeded

    def _audited(self, audit: Audit, products: Any) -> bool:
        """In `post`: if it is time, compare chi2 here with CAMB's, which is then served."""
        if not audit.is_due():
            return False
        values, inputs = [], dict(self._model.provider.params)
        for mode in (lambda _: products), "exact":
            with undisturbed(self._model), self.using(mode):
                values.append(log_likelihood(self._model, inputs))
        if (error := audit.add(*values)) > self._settings.chi2_tolerance:
            self._give_up(f"at these samples the fit's rms error of chi2 is {error:.2g}")
        return True

    def _stop_if_camb_always_fails(self, params: dict[str, Any]) -> None:
        """Cobaya would take a fault of the configuration for zero likelihood, and hide why."""
        self._untold_failures -= 1
        if self._camb_works or self._untold_failures > 0:
            return
        model, theory, reasons = self._model, self._inner.theory, []
        with undisturbed(model):
            rng = np.random.default_rng(0)
            near = partial(model.prior.reference, 1000, warn_if_no_ref=False, random_state=rng)
            samples = [near() for _ in range(10)]
            samples = [*samples, *prior_draws(model, 50)] if self._varied else samples[:1]
            for index, sample in enumerate([samples[0], *samples]):
                inputs = model.parameterization.to_input(sample)
                trial = params | {name: inputs[name] for name in theory.input_params}
                for name in self._varied if index == 0 else ():  # try an ordinary cosmology
                    with suppress(KeyError):
                        trial[name] = GUESSES[theory.translate_param(name)][0]
                if (reason := self._inner.objection(trial)) is None:
                    self._camb_works = True
                    return
                reasons.append(reason)
        kinds = [re.sub(r"[-+.\d]+", "", reason) for reason in reasons]
        raise LoggedError(
            _log,
            "CAMB fails at every point that was tried, across the priors. Its reason: %s",
            reasons[kinds.index(max(kinds, key=kinds.count))],
        )

    def _count_fallback(self, params: dict[str, Any]) -> None:
        self.fallbacks += 1
        _log.debug("Outside the checked region: %r", params)
        if self.fallbacks in (30, 300, 3000) and self.fallbacks > 0.01 * self.served:
            _log.warning(
                "%s That is exact but slow. Start nearer the posterior, with `ref` and `proposal` "
                "or `covmat`; or narrow the priors, or raise `max_runs` or `tolerance`.",
                self._usage(),
            )

    def _usage(self) -> str:
        total = self.served + self.fallbacks
        return (
            f"{self.fallbacks} of {total} cosmologies ({self.fallbacks / total:.2%}) lay outside "
            "the checked region and went to CAMB."
        )

    def close(self) -> None:
        if self.served or self.fallbacks:
            _log.info(self._usage())
        self._one_thread.close()
