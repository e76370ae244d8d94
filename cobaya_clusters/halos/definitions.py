"""What "the mass of a halo" means, and how to pass from one meaning to another."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array
from ..errors import InputError


@dataclass(frozen=True)
class MassDefinition:
    """A sphere at `delta` times the mean ("m") or critical ("c") density; virial; or FoF."""

    kind: Literal["m", "c", "vir", "fof"]
    delta: float = 0.0

    @classmethod
    def parse(cls, name: object) -> "MassDefinition":
        """Read "200m", "500c", "vir", "fof" and the like."""
        text = str(name).strip().lower()
        if text in ("vir", "fof"):
            return cls(text)  # type: ignore[arg-type]
        match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([mc])", text)
        if not match or float(match[1]) < 1:
            raise InputError(
                f"Cannot read the mass definition {name!r}. Write an overdensity followed by "
                "m (mean density) or c (critical density), as in 200m or 500c; or vir; or fof."
            )
        return cls(match[2], float(match[1]))  # type: ignore[arg-type]

    def __str__(self) -> str:
        return f"{self.delta:g}{self.kind}" if self.delta else self.kind

    def delta_mean(self, omega_m_z: ArrayLike) -> Array:
        """The overdensity relative to the mean density of all matter, shaped as Omega_m(z)."""
        omega = np.asarray(omega_m_z, dtype=float)
        if self.kind == "m":
            return np.full(omega.shape, self.delta)
        if self.kind == "c":
            return self.delta / omega
        if self.kind == "vir":  # Bryan & Norman 1998, Eq. 6
            return (18 * np.pi**2 + 82 * (omega - 1) - 39 * (omega - 1) ** 2) / omega
        raise InputError(
            "Friends-of-friends masses have no overdensity. "
            "Choose a spherical `mass_definition`, such as 200m."
        )

    def require(self, fit: str, names: Iterable[str]) -> None:
        """Refuse this definition unless it is one of `names`, those that `fit` was made for."""
        names = list(names)
        if str(self) not in names:
            raise InputError(
                f"{fit} is not calibrated for `mass_definition: {self}`. "
                f"Use {' or '.join(names)}, or choose another fit."
            )

    def require_within(
        self, fit: str, mean: tuple[float, float], critical: tuple[float, float]
    ) -> None:
        """Refuse this definition unless it is virial, or a sphere inside these overdensities."""
        low, high = mean if self.kind == "m" else critical
        if self.kind != "vir" and not low <= self.delta <= high:
            raise InputError(
                f"{fit} is not calibrated for `mass_definition: {self}`. Use vir, "
                f"{mean[0]:g}m to {mean[1]:g}m, or {critical[0]:g}c to {critical[1]:g}c; "
                "or choose another fit."
            )


def nfw_mass(x: ArrayLike) -> Array:
    """The NFW mass inside x scale radii, in units of 4 pi rho_s r_s^3."""
    return np.log1p(x) - np.divide(x, np.add(1, x))


def convert_concentration(
    concentration: ArrayLike, delta_from: ArrayLike, delta_to: ArrayLike
) -> Array:
    """The concentration of the same NFW halo at another overdensity. Arguments broadcast.

    Both overdensities refer to the same density. This solves the equation that Hu & Kravtsov 2003
    (Appendix C) approximate by a fitting function.
    """
    start = np.asarray(concentration, dtype=float)
    target = np.log(nfw_mass(start) / start**3 * np.divide(delta_to, delta_from))
    ln_c = np.log(start) + np.zeros_like(target)
    # ln(mean density) is concave in ln c with a slope between -1 and -3, so Newton's method
    # converges from any start; five steps reach rounding for density ratios up to 1000.
    for _ in range(5):
        c = np.exp(ln_c)
        mass = nfw_mass(c)
        ln_c = ln_c - (np.log(mass) - 3 * ln_c - target) / ((c / (1 + c)) ** 2 / mass - 3)
    return np.exp(ln_c)


def convert_mass(
    mass: ArrayLike, concentration: ArrayLike, delta_from: ArrayLike, delta_to: ArrayLike
) -> Array:
    """The mass at `delta_to` of an NFW halo with this mass and concentration at `delta_from`.

    Both overdensities refer to the same density (see `MassDefinition.delta_mean`).
    """
    converted = convert_concentration(concentration, delta_from, delta_to)
    return np.multiply(mass, nfw_mass(converted) / nfw_mass(concentration))
