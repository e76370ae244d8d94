"""The mean and covariance of a data set, and what they tell about the parameters.

Equations are those of Erickson, Cunha & Evrard 2011. The sample covariance S = R R^T has few
modes, so every trace is taken in the space of the modes and no derivative of S is formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...aliases import Array
from ...statistics.gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Slope:
    """The derivative of `Block` with respect to one parameter."""

    mean: Array
    response: Array
    noise: Array | float


@dataclass(frozen=True, eq=False)
class Block:
    """`copies` independent data vectors, such as sky cells, of covariance noise + R R^T."""

    mean: Array
    response: Array  #: R, (data, modes)
    noise: Array  #: a matrix, or its diagonal
    copies: int = 1
    poisson: bool = False  #: whether the noise is Poisson's, rather than Gaussian
    fixed: Gaussian | None = None  #: the whole of a fixed covariance, whose diagonal is `noise`

    @classmethod
    def gaussian(cls, mean: Array, errors: Gaussian) -> "Block":
        """With a covariance that does not depend on the parameters."""
        return cls(mean, np.empty((len(mean), 0)), errors.variances, fixed=errors)

    @property
    def noise_variance(self) -> Array:
        return self.noise if self.noise.ndim == 1 else self.noise.diagonal()

    @cached_property
    def _errors(self) -> Gaussian:
        return self.fixed or Gaussian(self.noise, response=self.response)

    def solve(self, columns: Array) -> Array:
        """C^-1 columns."""
        return self._errors.solve(columns)

    def ln_determinant(self) -> float:
        return self._errors.ln_determinant

    def moved(self, slope: Slope, step: float) -> "Block":
        """The linear extrapolation."""
        mean, response = self.mean + step * slope.mean, self.response + step * slope.response
        noise = self.noise + step * slope.noise if np.ndim(slope.noise) else self.noise
        return replace(self, mean=mean, response=response, noise=noise)


def combine(weights: Sequence[float], terms: Sequence[Block] | Sequence[Slope]) -> Slope:
    """A weighted sum. The weights are those of a derivative, so a fixed noise drops out."""

    def total(field: str) -> Array:
        return np.tensordot(weights, [getattr(term, field) for term in terms], 1)

    fixed = all(term.noise is terms[0].noise for term in terms)
    return Slope(total("mean"), total("response"), 0.0 if fixed else total("noise"))


def information(block: Block, slopes: Sequence[Slope]) -> tuple[Array, Array]:
    """The two terms of Eq. 14: from the mean, and from the sample covariance."""
    means = np.array([slope.mean for slope in slopes])
    responses = np.array([slope.response for slope in slopes])
    solved = np.array([block.solve(slope.response) for slope in slopes])
    # With S,a = U_a R^T + R U_a^T, half the trace is tr(A_a A_b) + tr(G U_a^T C^-1 U_b),
    # where A_a = R^T C^-1 U_a and G = R^T C^-1 R.
    mixed = block.response.T @ solved
    gram = block.response.T @ block.solve(block.response)
    second = np.tensordot(mixed, mixed.mT, ((1, 2), (1, 2)))
    second += np.tensordot(responses @ gram, solved, ((1, 2), (1, 2)))
    first = means @ block.solve(means.T)
    return block.copies * (first + first.T) / 2, block.copies * (second + second.T) / 2


def pull(block: Block, slopes: Sequence[Slope], true: Block) -> Array:
    """The bracket of Eq. 15: how the true sky pulls on each parameter."""
    residual = block.solve((true.mean - block.mean)[:, None])[:, 0]
    solved = block.solve(block.response)
    excess = true.response @ (true.response.T @ solved)
    excess = block.solve(excess - block.response @ (block.response.T @ solved))
    pulls = [slope.mean @ residual + np.vdot(slope.response, excess) for slope in slopes]
    return block.copies * np.array(pulls)


def _deviance_residual(mean: Array, true: Array) -> Array:
    """Its square over `true` is the Poisson deviance; to first order it is true - mean."""
    x = np.log(np.maximum(mean, 1e-300) / true)
    half = np.where(np.abs(x) < 1e-4, x**2 / 2 * (1 + x / 3), np.expm1(x) - x)
    return -np.sign(x) * true * np.sqrt(2 * half)


def divergence(block: Block, true: Block) -> float:
    """-2 ln L averaged over the true sky's data, less what the true model itself gives.

    It is exact for Gaussian data and for Poisson counts. For Poisson counts on a fluctuating
    background, the modes are taken to second order.
    """
    residual = true.mean - block.mean
    if block.poisson:
        residual = _deviance_residual(block.mean, true.mean)
        block = replace(block, noise=true.noise)
    columns = np.column_stack([residual, true.response])
    value = np.vdot(columns, block.solve(columns))
    value -= np.vdot(block.response, block.solve(block.response))
    if block.noise is not true.noise:
        change = true.noise - block.noise
        value += block.solve(np.diag(change) if change.ndim == 1 else change).trace()
    return block.copies * float(value + block.ln_determinant() - true.ln_determinant())
