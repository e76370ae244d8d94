"""Matter power spectra in a form that changes slowly with the cosmology.

Each spectrum is divided by the primordial one and by a rough transfer function, and tabulated at
wavenumbers that follow the sound horizon, so that the acoustic peaks stay in place. What is left
is split into a smooth envelope, fitted in logarithms, and the wiggles about it, fitted as they
are: where baryons dominate they pass through zero.
"""

from functools import cached_property
from math import e, log, sqrt

import numpy as np
from scipy.interpolate import CubicSpline

from ..aliases import Array
from .products import AMPLITUDE, Group, Scaling
from .space import Inputs, Products, Stage

_PIVOT = 0.05  # 1/Mpc
_TYPICAL_HORIZON = 150.0  # Mpc
_ENVELOPE_WIDTH = 0.5  # in ln k
_LAST_STEP = 0.22  # in ln k, as CAMB's: those who extrapolate take their slope from it
_POINTWISE = 10  # the allowance of P(k) itself, in units of that of sigma(R)
_NONLINEAR = "nonlinear/"
_FLOOR = 1e-4  # of the envelope, so that P has a logarithm


def _sound_horizon(inputs: Inputs) -> float:
    """In Mpc; Eisenstein & Hu (1998), Eq. 26."""
    matter = min(inputs["omch2"] + inputs["ombh2"], 2.0)
    return 44.5 * log(9.83 / matter) / sqrt(1 + 10 * inputs["ombh2"] ** 0.75)


def _rough_shape(k: Array, inputs: Inputs) -> Array:
    """P(k) / As up to a constant, without wiggles. Only the number of runs depends on its quality.

    The transfer function without baryons is Eq. 29 of Eisenstein & Hu (1998). Inside the sound
    horizon the cold matter's share falls and the baryons' is damped, by factors fitted to CAMB
    down to a universe of baryons alone, where the paper's own fit fails.
    """
    matter = inputs["omch2"] + inputs["ombh2"]
    q, x, cold = k / matter, k * _sound_horizon(inputs), inputs["omch2"] / matter
    logarithm = np.log(2 * e + 1.8 * q)
    transfer = logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q * q)
    plateau, x2 = ((cold + 0.001) * (0.57 + 0.43 * cold**2)) ** 2, x * x
    suppression = plateau + (1 - plateau) / (1 + 0.29 * x2 * x2)
    suppression += 0.107 * (1 - cold) ** 2 * x2 / (1 + x2) * np.exp(x / -8.8)
    return (k / inputs.get("pivot_scalar", _PIVOT)) ** inputs["ns"] * transfer**2 * suppression


class _OnWavenumbers(Group):
    """Tables of shape (z, k), stacked by rows."""

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        """ln k for the typical sound horizon, and how fully each point follows the horizon."""
        first, last = np.log(self.template["k"][[0, -1]])
        ln_k = np.concatenate(
            [
                np.arange(first, log(0.0025), 0.33),
                np.arange(log(0.003), log(0.048), 0.07),
                np.log(np.arange(0.05, 0.3, 0.004)),
                np.arange(log(0.305), log(0.45), 0.03),
                np.arange(log(0.47), last, 0.12),
            ]
        )
        last_but_one = last - _LAST_STEP
        ln_k = np.append(ln_k[ln_k < last_but_one - 0.03], [last_but_one, last])
        rising, falling = (ln_k - first) / 4, (last_but_one - ln_k) / 1.5
        return ln_k, np.clip(np.minimum(rising, falling), 0, 1)

    @cached_property
    def _smoothing(self) -> Array:
        ln_k = self._grid[0]
        weights = np.exp(-0.5 * ((ln_k[:, None] - ln_k) / _ENVELOPE_WIDTH) ** 2)
        weights *= np.gradient(ln_k)[:, None]
        return weights / weights.sum(axis=0)

    @cached_property
    def _rows(self) -> dict[str, slice]:
        ends = np.cumsum([len(self.template[name]) for name in self.names])
        return {
            name: slice(end - len(self.template[name]), end)
            for name, end in zip(self.names, ends, strict=True)
        }

    def _ln_k(self, inputs: Inputs) -> Array:
        ln_k, following = self._grid
        return ln_k - following * max(-1, min(1, log(_sound_horizon(inputs) / _TYPICAL_HORIZON)))

    def _over_shape(
        self, products: Products, names: list[str], inputs: Inputs, known: Products
    ) -> Array:
        shape = known[AMPLITUDE] * _rough_shape(products["k"], inputs)
        return np.concatenate([products[name] for name in names]) / shape

    def _linear(
        self, products: Products, names: list[str], inputs: Inputs, known: Products
    ) -> Array:
        """Linear spectra over the rough shape, at these wavenumbers."""
        ln_k = np.log(products["k"])
        spline = CubicSpline(ln_k, self._over_shape(products, names, inputs, known), axis=1)
        return spline(np.clip(self._ln_k(inputs), *ln_k[[0, -1]]))


class Power(_OnWavenumbers):
    """P(z, k), held so that sigma(R, z) is good to the tolerance for R from 2/k_max to 50 Mpc.

    Above k = 0.001/Mpc, P itself is good to ten times the tolerance, in rms over an e-fold in k.
    """

    def owns(self, name: str) -> bool:
        return name.startswith("power/")

    def _tables(self, values: Array) -> Array:
        """The envelope and the wiggles, each of shape (spectra and redshifts, k)."""
        return values.reshape(2, -1, len(self._grid[0]))

    def values(self, products: Products, inputs: Inputs, known: Products) -> Array:
        ratio = self._linear(products, self.names, inputs, known)
        envelope = ratio @ self._smoothing
        return np.concatenate([envelope, ratio / envelope]).ravel()

    def restore(self, values: Array, inputs: Inputs, known: Products) -> Products:
        k = np.exp(self._ln_k(inputs))
        envelope, wiggles = self._tables(values)
        smooth = envelope * (known[AMPLITUDE] * _rough_shape(k, inputs))
        power = smooth * np.maximum(wiggles, _FLOOR)
        products = {"k": k}
        for name, rows in self._rows.items():
            products[name], products["smooth/" + name] = power[rows], smooth[rows]
        return products

    def scaling(self, values: Array) -> Scaling:
        in_envelope = np.arange(values.shape[1]) < values.shape[1] // 2
        unit = self.tolerance * np.where(in_envelope, 2, _POINTWISE)  # P goes as sigma squared
        return Scaling.of(values, in_envelope, unit)

    def fittable(self, values: Array) -> bool:
        return bool((self._tables(values)[0] > 0).all())

    def error(self, got: Array, want: Array, inputs: Inputs, scaling: Scaling) -> float:
        ln_k = self._ln_k(inputs)
        k = np.exp(ln_k)
        envelope, wiggles = self._tables(want)
        difference = self._tables(got).prod(axis=0) - envelope * wiggles
        x = k[:, None] * np.geomspace(min(2 / k[-1], 10), 50, 8)
        window = (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
        window *= (k**3 * _rough_shape(k, inputs) * np.gradient(ln_k))[:, None]
        of_sigma = abs(difference @ window / ((envelope * wiggles) @ window)).max() / 2
        of_power = np.sqrt(((k > 1e-3) * difference / envelope) ** 2 @ self._smoothing).max()
        return max(of_sigma, of_power / _POINTWISE) / self.tolerance


class Nonlinear(_OnWavenumbers):
    """The nonlinear P(z, k), good to ten times the tolerance in rms over an e-fold in k.

    What is fitted is arcsinh of its excess over the linear spectrum, in units of that spectrum's
    envelope: zero on large scales, a logarithm on small ones, and smooth where the wiggles are
    deep. Only this is learnt in the amplitude and the tilt. HMcode itself jumps by up to 1%.
    """

    stage = Stage.NONLINEAR

    def owns(self, name: str) -> bool:
        return name.startswith(_NONLINEAR)

    def values(self, products: Products, inputs: Inputs, known: Products) -> Array:
        names = [name.removeprefix(_NONLINEAR) for name in self.names]
        linear = self._linear(products, names, inputs, known)
        # CAMB's last wavenumber moves a little, and this ratio is too steep to be held level.
        ln_k, ratio = np.log(products["k"]), self._over_shape(products, self.names, inputs, known)
        spline = CubicSpline(ln_k, np.log(abs(ratio) + 1e-300), axis=1)
        wanted = self._ln_k(inputs)
        inside = np.clip(wanted, *ln_k[[0, -1]])
        nonlinear = np.exp(spline(inside) + spline(inside, 1) * np.maximum(wanted - inside, 0))
        return np.arcsinh((nonlinear - linear) / (linear @ self._smoothing)).ravel()

    def restore(self, values: Array, inputs: Inputs, known: Products) -> Products:
        excess, products = np.sinh(values).reshape(-1, len(self._grid[0])), {}
        for name, rows in self._rows.items():
            linear = name.removeprefix(_NONLINEAR)
            products[name] = abs(known[linear] + known["smooth/" + linear] * excess[rows])
        return products

    def scaling(self, values: Array) -> Scaling:
        unit = np.full(values.shape[1], 2 * self.tolerance)
        return Scaling.of(values, np.zeros(len(unit), dtype=bool), unit)

    def error(self, got: Array, want: Array, inputs: Inputs, scaling: Scaling) -> float:
        squares = (got - want).reshape(-1, len(self._grid[0])) ** 2
        return float(np.sqrt(squares @ self._smoothing).max()) / (self.tolerance * _POINTWISE)
