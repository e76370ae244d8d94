"""A stand-in for Cobaya's `camb` that learns from CAMB itself."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from cobaya.conventions import Const
from cobaya.log import LoggedError
from cobaya.model import Model
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Provider, Theory

from .. import options
from ..aliases import Array
from ..errors import InputError
from ..fast_camb.inner_camb import InnerCAMB, nearest_rows
from ..fast_camb.library import Settings
from ..fast_camb.server import Server

#: The options that plain `camb` does not take, or for which it has another value.
OWN_OPTIONS = (*(field.name for field in dataclasses.fields(Settings)), "train_after", "speed")
_REGIONS = ("auto", "prior", "posterior")
_SLOWEST = 1000.0  # evaluations a second; a slower measurement has caught a call to CAMB


def _at_redshifts(name: str) -> Callable[..., Array]:
    """Cobaya's own search for the redshifts would take as long as the fit, so it is done once."""

    def get(self: "FastCAMB", z: Any) -> Array:
        request = name, np.asarray(z, dtype=float).tobytes()
        if (rows := self._rows.get(request)) is None:
            computed = self._inner.redshifts(name)
            if (rows := nearest_rows(z, computed)) is None:
                raise LoggedError(self.log, "%s is computed at z = %s, not %s.", name, computed, z)
            if len(self._rows) < 100:
                self._rows[request] = rows
        return np.asarray(self.current_state[name])[rows]

    return get


def _read_by_camb(method: str) -> Callable[..., Any]:
    def get(self: "FastCAMB", *args: Any, **kwargs: Any) -> Any:
        self._inner.theory.shown = self.current_state
        return getattr(self._inner.theory, method)(*args, **kwargs)

    return get


class FastCAMB(BoltzmannBase):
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
    _server: Server

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = ()) -> Any:
        """Those of `camb`, wherever this class and its bases set none."""
        inherited = CAMB.get_defaults().items()
        return defaults | {name: defaults.get(name) or value for name, value in inherited}

    @classmethod
    def is_installed(cls, reload: bool = False, **options: Any) -> bool:
        """pip brings CAMB with this package, so `cobaya-install` must not compile another."""
        # Nor is there a new one to reload, which would leave `camb` without its submodules.
        return CAMB.is_installed(False, **options | {"path": "global"})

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
        given = {name: getattr(self, name) for name in CAMB.get_defaults()}
        given["requires"] = super().get_requirements()
        self._inner = InnerCAMB(given, self.packages_path)
        # The very objects, so that other components read and change what CAMB runs with.
        for name in ("camb", "extra_args", "collectors", "initial_power_args", "nonlin_args"):
            setattr(self, name, getattr(self._inner.theory, name))
        self.extra_attrs = self._inner.theory.extra_attrs
        self._rows: dict[tuple[str, bytes], Array] = {}
        self._sampling = False

    def get_version(self) -> str:
        return self._inner.theory.get_version()

    def get_allow_agnostic(self) -> bool:
        return False

    def get_can_support_params(self) -> list[str]:
        return [*self._inner.theory.get_can_support_params(), *sorted(self._inner.transfer_params)]

    def get_can_provide_params(self) -> set[str]:
        return self._inner.theory.get_can_provide_params()

    def get_requirements(self) -> list[str]:
        return [*self._inner.theory.get_requirements(), *self._inner.transfers.get_requirements()]

    def initialize_with_params(self) -> None:
        self._inner.set_params(list(self.input_params), list(self.output_params))

    def must_provide(self, **requirements: Any) -> dict[str, Any]:
        Theory.must_provide(self)
        self._rows.clear()
        return self._inner.request(requirements)

    def requested(self) -> dict[Any, Any]:
        return self._inner.theory.requested()

    def initialize_with_provider(self, provider: Provider) -> None:
        """Cobaya calls this again when requirements are added, which makes any fit obsolete."""
        super().initialize_with_provider(provider)
        self._inner.connect(provider.requirement_providers)
        self.close()
        settings = Settings(*(getattr(self, each.name) for each in dataclasses.fields(Settings)))
        supplied = sorted(self.input_params_extra)
        self._server = Server(provider.model, self._inner, settings, supplied, self._forget)

    def calculate(self, state: dict, want_derived: bool = True, **params: Any) -> bool:
        wait = 0 if self._sampling and self.train_after != np.inf else self.train_after
        return self._server.calculate(state, want_derived, params, wait, self.stop_at_error)

    def train(self) -> None:
        """Load the fit from the cache or make it now, rather than when it is first needed."""
        self._server.train()

    @property
    def trained(self) -> bool:
        """Whether a checked fit is in use."""
        return self._server.found is not None

    @property
    def peak(self) -> dict[str, float] | None:
        """The sampled parameters at the posterior's peak, roughly, once it is trained."""
        return self._server.found.peak if self._server.found else None

    @property
    def served(self) -> int:
        """The number of cosmologies that the fit has served."""
        return self._server.served

    @property
    def fallbacks(self) -> int:
        """The number that lay outside the fit's region, and went to CAMB."""
        return self._server.fallbacks

    # Cobaya's samplers, but for `evaluate`, find a starting point and then time the components
    # or size their caches. That is all that a theory learns of them.

    def set_timing_on(self, on: bool) -> None:
        super().set_timing_on(on)
        self._sampling = getattr(self, "_sampling", False) or bool(on and hasattr(self, "_server"))

    def set_cache_size(self, n: int) -> None:
        super().set_cache_size(n)
        self._cache_size = n
        self._sampling |= hasattr(self, "_server") and self._server.untrained_calls > 0

    def _forget(self) -> None:
        sampling = self._sampling
        self.provider.model.set_cache_size(self._cache_size)
        self._sampling = sampling

    def set_measured_speed(self, speed: float) -> None:
        super().set_measured_speed(max(speed, _SLOWEST) if self.trained else speed)

    def close(self, *args: Any) -> None:
        if hasattr(self, "_server"):
            self._server.close()

    _hubble = _at_redshifts("Hubble")
    get_Omega_b = _at_redshifts("Omega_b")
    get_Omega_cdm = _at_redshifts("Omega_cdm")
    get_Omega_nu_massive = _at_redshifts("Omega_nu_massive")
    get_angular_diameter_distance = _at_redshifts("angular_diameter_distance")
    get_comoving_radial_distance = _at_redshifts("comoving_radial_distance")
    get_sigma8_z = _at_redshifts("sigma8_z")
    get_fsigma8 = _at_redshifts("fsigma8")
    get_Cl = _read_by_camb("get_Cl")
    get_unlensed_Cl = _read_by_camb("get_unlensed_Cl")
    get_lensed_scal_Cl = _read_by_camb("get_lensed_scal_Cl")
    get_source_Cl = _read_by_camb("get_source_Cl")
    get_CAMBdata = _read_by_camb("get_CAMBdata")

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> Array:
        if units not in ("km/s/Mpc", "1/Mpc"):
            raise LoggedError(self.log, "H is in 'km/s/Mpc' or '1/Mpc', not %r.", units)
        return self._hubble(z) * (Const.c_km_s if units == "km/s/Mpc" else 1)


def _servers(model: Model) -> list[Server]:
    return [each._server for each in model.theory.values() if isinstance(each, FastCAMB)]


@contextmanager
def exact(model: Model) -> Iterator[None]:
    """A context in which any `FastCAMB` of `model` calls CAMB at every point and never trains."""
    with ExitStack() as stack:
        for server in _servers(model):
            stack.enter_context(server.using("exact"))
        yield


@contextmanager
def fit_only(model: Model) -> Iterator[None]:
    """A context in which a trained `FastCAMB` gives zero likelihood outside its fit's region."""
    with ExitStack() as stack:
        for server in _servers(model):
            if server.found:
                stack.enter_context(server.using(server.found.source))
        yield
