"""A stand-in for Cobaya's `camb` that learns from CAMB itself."""

import dataclasses
import inspect
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.model import Model
from cobaya.sampler import Sampler
from cobaya.samplers.evaluate import Evaluate
from cobaya.theory import Provider
from threadpoolctl import threadpool_limits

from .. import __version__, options
from ..aliases import Array
from ..errors import InputError
from ..fast_camb.cache import Cache, default_folder, key
from ..fast_camb.camb_region import PosteriorRegion, PriorRegion, Source, undisturbed
from ..fast_camb.camb_runs import Runs
from ..fast_camb.direct_camb import DirectCAMB
from ..fast_camb.fit import Surrogate
from ..fast_camb.space import Products, Space
from ..fast_camb.training import Learner, TrainingError

#: The options that plain `camb` does not take, or for which it has another value.
OWN_OPTIONS = (
    "tolerance",
    "region",
    "chi2_tolerance",
    "train_after",
    "max_runs",
    "workers",
    "cache_folder",
    "speed",
)
_FORMAT = 4  # of cached fits: raise it whenever the meaning of their arrays changes
_REGIONS = ("auto", "prior", "posterior")
_LEAST_COVERAGE = 0.95  # of the prior; below it, `region: auto` turns to the posterior
_SLOWEST = 1000.0  # evaluations a second; a slower measurement has caught a call to CAMB


def _inside_sampler() -> bool:
    """Cobaya tells a theory nothing of who calls it, so look up the call stack."""
    frame = inspect.currentframe()
    while frame := frame.f_back if frame else None:
        if isinstance(caller := frame.f_locals.get("self"), Sampler):
            return not isinstance(caller, Evaluate)
    return False


class FastCAMB(DirectCAMB):
    r"""
    CAMB \cite{Lewis:1999bs,Howlett:2012mh}, interpolated between its own runs where a check
    shows that to be accurate, and called directly elsewhere. Matter spectra are interpolated as
    ratios to a shape after \cite{Eisenstein:1997ik}.
    """

    file_base_name = "fast_camb"
    _at_resume_prefer_new = ["version", "speed", "train_after", "workers", "cache_folder"]

    tolerance: float
    region: str
    chi2_tolerance: float
    train_after: float
    max_runs: int | None
    workers: int | None
    cache_folder: str | None

    def initialize(self) -> None:
        options.number("tolerance", self.tolerance, above=0, at_most=0.1)
        options.number("chi2_tolerance", self.chi2_tolerance, above=0)
        if self.train_after != np.inf:
            options.number("train_after", self.train_after, above=-1)
        for name in ("max_runs", "workers"):
            value = getattr(self, name)
            if value is not None and options.number(name, value, above=0, at_most=5000) % 1:
                raise InputError(f"`{name}` must be a whole number, not {value!r}.")
        if self.region not in _REGIONS:
            raise options.unknown("`region`", self.region, _REGIONS)
        if not isinstance(self.cache_folder, str | os.PathLike | None):
            raise InputError(f"`cache_folder` must be a path, not {self.cache_folder!r}.")
        super().initialize()
        self._one_thread = ExitStack()

    def initialize_with_provider(self, provider: Provider) -> None:
        """Cobaya calls this again when requirements are added, which makes any fit obsolete."""
        super().initialize_with_provider(provider)
        #: Cosmologies that the fit has served, and that have gone to CAMB, since training.
        self.served = self.fallbacks = 0
        self._surrogate: Surrogate | None = None
        self._settled = False  # whether there is a fit, or will never be one
        self._untrained_calls = 0
        self._source: Source | None = None
        self._exact = False
        self._z_indices: dict[tuple[str, bytes], Array] = {}
        constants = provider.model.parameterization.constant_params()
        self._varied = sorted(name for name in self.input_params if name not in constants)
        self._fixed = {name: constants[name] for name in self.input_params if name in constants}

    @property
    def trained(self) -> bool:
        """Whether a checked fit is in use."""
        return self._surrogate is not None

    def train(self) -> None:
        """Load the fit from the cache or make it now, rather than when it is first needed."""
        self._prepare(may_train=True)

    def calculate(self, state: dict, want_derived: bool = True, **params: float) -> bool:
        if self._exact:
            return super().calculate(state, want_derived, **params)
        if not (self._settled or self._source):
            due = self._untrained_calls >= self.train_after
            due |= self.train_after != np.inf and _inside_sampler()
            if due or not self._untrained_calls:
                self._prepare(may_train=due)
            self._untrained_calls += 1
        if source := self._source or self._surrogate:
            products = source(np.array([params[name] for name in self._varied]))
            if products is not None:
                self.fill(state, products)
                self.served += source is self._surrogate
                return True
            if source is self._source:
                return False
        succeeded = super().calculate(state, want_derived, **params)
        if succeeded and self.trained:
            self._count_fallback(params)
        return succeeded

    def _count_fallback(self, params: dict[str, float]) -> None:
        self.fallbacks += 1
        self.log.debug("Outside the checked region: %r", params)
        if self.fallbacks in (30, 300, 3000) and self.fallbacks > 0.01 * self.served:
            self.log.warning(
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

    def close(self, *args: Any) -> None:
        if getattr(self, "served", 0) or getattr(self, "fallbacks", 0):
            self.log.info(self._usage())
        self._one_thread.close()

    def set_measured_speed(self, speed: float) -> None:
        super().set_measured_speed(max(speed, _SLOWEST) if self.trained else speed)

    def get_speed(self) -> float:
        return self.speed

    def _get_z_dependent(self, quantity: str, z: Any, _pool: Any = None) -> Array:
        """Cobaya's search for the redshifts would take as long as the fit, so it is done once."""
        request = quantity, np.asarray(z, dtype=float).tobytes()
        if (indices := self._z_indices.get(request)) is not None:
            return np.asarray(self.current_state[quantity])[indices]
        values = super()._get_z_dependent(quantity, z)
        if len(self._z_indices) < 100:
            pool = self.collectors[quantity].z_pool or self.z_pool_for_perturbations
            self._z_indices[request] = pool.find_indices(z)
        return values

    def _forget_states(self) -> None:
        """No component may reuse a result that came from another source of products."""
        self.provider.model.set_cache_size(self._states.maxlen)

    @contextmanager
    def _using(self, source: Source | None, exact: bool = False) -> Iterator[None]:
        previous = self._source, self._exact
        self._source, self._exact = source, exact
        self._forget_states()
        try:
            yield
        finally:
            self._source, self._exact = previous
            self._forget_states()

    def _prepare(self, may_train: bool) -> None:
        if self._settled:
            return
        try:
            with undisturbed(self.provider.model):
                self._surrogate = self._load_or_train(may_train)
        except TrainingError as reason:
            self._settled = True
            self.mpi_warning("Every cosmology goes to CAMB, which is exact but slow: %s.", reason)
        except LoggedError:
            raise
        except Exception as error:  # Cobaya would take it for a point of zero likelihood
            raise LoggedError(self.log, "Training failed: %r", error) from error
        if self._surrogate:
            self._settled = True
            self._forget_states()
            # A step's matrices are so small that threads only slow them, many times over if
            # other processes hold the cores.
            if not {"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"} & set(os.environ):
                self._one_thread.enter_context(threadpool_limits(1, "blas"))

    def _regions(self) -> list[PriorRegion]:
        """Where to learn, in order of preference."""
        model, has_spectra = self.provider.model, self.extra_attrs["WantCls"]
        space = Space(
            varied=tuple(map(self.translate_param, self._varied)),
            fixed=(self._options["extra_args"] or {})
            | {self.translate_param(name): value for name, value in self._fixed.items()},
            linear=not (has_spectra or self.non_linear_pk),
        )
        has_cmb = has_spectra or any("CMB" in like.type_list for like in model.likelihood.values())
        regions = []
        if self.region == "prior" or (self.region == "auto" and not has_cmb):
            regions.append(PriorRegion(model, self._varied, space))
        if self.region != "prior":
            tolerance = self.chi2_tolerance
            regions.append(PosteriorRegion(model, self._varied, space, self._using, tolerance))
        return regions

    def _cache(self) -> Cache:
        """The folder for this build of CAMB with these settings and requests."""
        library = Path(self.camb.baseconfig.camblib._name)
        code = [library, *sorted(Path(self.camb.__file__).parent.glob("*.py"))]
        extra_args = {
            name: Path(value) if isinstance(value, str) and os.path.isfile(value) else value
            for name, value in (self._options["extra_args"] or {}).items()
        }
        settings = extra_args, self.extra_args, self.extra_attrs, self.renames, self.requested()
        name = key(__version__, self.get_version(), code, settings)
        return Cache(Path(self.cache_folder or default_folder()).expanduser() / "fast_camb" / name)

    def _load_or_train(self, may_train: bool) -> Surrogate | None:
        if not self._varied:
            self._settled = True
            return None
        if unfittable := self.unfittable():
            if may_train:
                raise TrainingError(f"there is no fit for {', '.join(unfittable)}")
            return None
        cache, best, failure = self._cache(), None, None
        for region in self._regions():
            try:
                arrays = self._arrays(region, cache, may_train)
            except TrainingError as error:
                failure = error
                continue
            if arrays is not None:
                best = Surrogate.from_arrays(arrays, region.space, self.tolerance)
                if arrays["coverage"] >= _LEAST_COVERAGE:
                    return best
        if failure and not best:
            raise failure
        # A poor fit is used only once the better region has had its chance.
        return best if may_train else None

    def _arrays(self, region: PriorRegion, cache: Cache, may_train: bool) -> Products | None:
        """The fit for this region, as the cache holds it."""
        limits = self.tolerance, self.max_runs
        name = "fit_" + key(_FORMAT, self._varied, self._fixed, limits, region.fingerprint())
        # A damaged fit is made again at once, so that it changes no number.
        if not (may_train or name in cache):
            return None
        if (arrays := cache.load(name)) is None:
            with threadpool_limits(1, "blas"):  # sums in one order, so the same fit every time
                arrays = self._learn(region, cache)
            cache.save(name, arrays)
        else:
            self.mpi_info("Using the fit in %s.", cache.folder)
        return arrays

    def _learn(self, region: PriorRegion, cache: Cache) -> Products:
        where = "around the posterior" if isinstance(region, PosteriorRegion) else "over the prior"
        self.mpi_info("Learning CAMB %s; the fit will be kept in %s.", where, cache.folder)
        space = region.space
        if "ns" in space.varied:
            tilts = region.cloud(0)[:, space.varied.index("ns")]
            space = dataclasses.replace(space, ns_range=(tilts.min(), tilts.max()))
        # A CAMB call costs hundreds of steps, or with CMB spectra a thousand, so it must be rare.
        per_parameter, goal = (50, 0.9995) if self.extra_attrs["WantCls"] else (150, 0.999)
        max_runs = self.max_runs or min(per_parameter * max(len(space.learnt), 1), 1000)
        quiet = not self.log.isEnabledFor(logging.INFO)
        with Runs(self.recipe(), self._varied, self._fixed, cache, self.workers, quiet) as runs:
            learner = Learner(space, runs, self.tolerance, max_runs, goal)
            surrogate, coverage = region.train(learner)
        self.mpi_info(
            "Fitted to %d of %d CAMB runs. In the check on fresh ones, the worst error was %.2f of "
            "the tolerance. The fit covers %.2f%% of the points that a chain would try.",
            len(surrogate.succeeded),
            learner.runs,
            learner.checked_error,
            100 * coverage,
        )
        return surrogate.to_arrays() | {"coverage": np.array(coverage)}


@contextmanager
def exact(model: Model) -> Iterator[None]:
    """A context in which any `FastCAMB` of `model` calls CAMB at every point and never trains."""
    with ExitStack() as stack:
        for theory in model.theory.values():
            if isinstance(theory, FastCAMB):
                stack.enter_context(theory._using(None, exact=True))
        yield
