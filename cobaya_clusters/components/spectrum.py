"""The helper of `HaloMassFunction` that asks the Boltzmann code and keeps its answers."""

from typing import Any, NamedTuple

import numpy as np
from cobaya.theory import HelperTheory, Provider

from ..aliases import Array
from ..cosmology.distances import Distances
from ..cosmology.linear import LinearCosmology
from ..cosmology.redshifts import redshift_nodes, shared_with
from ..cosmology.spectra import linear_tail, nonlinear_tail, resample_power
from ..errors import UnphysicalError
from . import boltzmann
from .densities import DENSITIES, densities_today
from .messages import LoggedInputError, logged

_CDM_BARYONS = ("delta_nonu", "delta_nonu")
_DISTANCES = ("comoving_radial_distance", "angular_diameter_distance")


class Needs(NamedTuple):
    """The widest of all requests for `halo_mass_function`."""

    z_max: float = 0.0
    k_max: float = 0.0  #: 1/Mpc
    distances_to: float = 0.0
    nonlinear: bool = False
    cosmological: tuple[str, ...] = ()

    def with_those_of(self, other: "Needs") -> "Needs":
        names = tuple(dict.fromkeys(self.cosmological + other.cosmological))
        return Needs(*map(max, self[:-1], other[:-1]), names)  # type: ignore[arg-type,call-arg]


class Spectrum(HelperTheory):
    """The cosmology, in a state of its own, so that the halos' own parameters are fast."""

    speed = 1500
    stop_at_error = True
    needs = Needs()

    def must_provide(self, **requirements: Any) -> dict[str, Any]:
        super().must_provide(**requirements)
        self._z = redshift_nodes(self.needs.z_max)
        far = self.needs.distances_to > self._z[-1]
        self._far_z = redshift_nodes(self.needs.distances_to) if far else np.empty(0)
        return {
            # The spectrum's redshifts wait until those of all other components are known.
            "Pk_grid": self._spectra_at(np.zeros(1)),
            "Hubble": {"z": self._z.tolist()},
            **{name: {"z": [*self._z.tolist(), *self._far_z.tolist()]} for name in _DISTANCES},
            **{name: {"z": [0.0]} for name in DENSITIES},
        }

    def _spectra_at(self, z: Array) -> dict[str, Any]:
        return {
            "z": z.tolist(),
            "k_max": self.needs.k_max,
            "nonlinear": [False, True] if self.needs.nonlinear else False,
            "vars_pairs": [_CDM_BARYONS],
        }

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        # CLASS also has parameters called Omega_b and Omega_cdm, which Cobaya would look for.
        self.input_params_extra.clear()
        code = provider.requirement_providers["Pk_grid"]
        given = getattr(code, "extra_args", {}) | provider.model.parameterization.constant_params()
        if given.get("omwdmh2", "omwdmh2" in provider.model.input_params):
            raise LoggedInputError(
                self.log,
                "CAMB counts warm dark matter (`omwdmh2`) among the neutrinos, so the halos would "
                "lack it. The mass functions are for cold dark matter: remove it.",
            )
        boltzmann.steady_wavenumbers(code)
        self._asked = shared_with(self._z, boltzmann.perturbation_redshifts(code))
        boltzmann.ask(provider, code, "Pk_grid", self._spectra_at(self._asked))
        with logged(self.log):
            self._readers = {
                name: boltzmann.parameter_reader(provider, code, name)
                for name in self.needs.cosmological
            }
        boltzmann.RejectionWatch(provider.model, code)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **_: float) -> bool:
        try:
            state["linear_cosmology"] = self._cosmology()
        except UnphysicalError as error:
            self.log.debug("Rejected: %s", error)
            return False
        return True

    def _cosmology(self) -> LinearCosmology:
        baryons, cdm, neutrinos = densities_today(self.provider)
        hubble, far = self.provider.get_Hubble(self._z), None
        if not (cdm >= 0 and baryons > 0 and hubble.min() > 0):
            raise UnphysicalError("A density is negative.")
        if self._far_z.size:
            far = Distances(float(hubble[0]) / 100, self._far_z, *self._distances(self._far_z))
        return LinearCosmology(
            self._z,
            hubble,
            *self._distances(self._z),
            self._ln_power(nonlinear=False),
            baryons + cdm,
            baryons + cdm + neutrinos,
            self._ln_power(nonlinear=True) if self.needs.nonlinear else None,
            far,
            baryons,
            {name: read() for name, read in self._readers.items()},
        )

    def _distances(self, z: Array) -> tuple[Array, Array]:
        """The radial and the transverse comoving distance."""
        radial = np.asarray(self.provider.get_comoving_radial_distance(z))
        transverse = self.provider.get_angular_diameter_distance(z) * (1 + z)
        if not np.minimum(radial, transverse)[1:].min() > 0:
            raise UnphysicalError("The distances are not defined.")
        return radial, transverse

    def _ln_power(self, nonlinear: bool) -> Array:
        k, z, power = self.provider.get_Pk_grid(_CDM_BARYONS, nonlinear=nonlinear)
        tail = nonlinear_tail if nonlinear else linear_tail
        return resample_power(k, z, power, self._z, tail, self._asked)

    def get_linear_cosmology(self) -> LinearCosmology:
        return self.current_state["linear_cosmology"]
