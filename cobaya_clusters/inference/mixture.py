"""A mixture of flows, which can follow several ridges or several peaks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..aliases import Array
from .flow import AnyFlow, fit_flow
from .space import Space
from .weights import effective_size, moments, normalise, tempered, whitening

_CHUNK = 2048  # points whose polynomial terms stay in the processor's cache
_LEAST_SHARE, _PATCH_SHARE = 0.01, 0.15  # of a flow
_SHORT = 8  # times the typical ratio of a density to the mixture


@dataclass(frozen=True, eq=False)
class Mixture:
    space: Space
    flows: Sequence[AnyFlow]
    shares: Array

    @classmethod
    def of(
        cls, space: Space, flows: Sequence[AnyFlow], shares: Sequence[float] | Array
    ) -> "Mixture":
        shares = np.maximum(np.divide(shares, np.sum(shares)), _LEAST_SHARE)
        return cls(space, flows, shares / shares.sum())

    def _parts(self, points: Array) -> Array:
        chunks = np.array_split(points, len(points) // _CHUNK + 1)
        parts = [np.concatenate([flow(chunk) for chunk in chunks]) for flow in self.flows]
        return np.log(self.shares)[:, None] + parts

    def __call__(self, points: Array) -> Array:
        """The log of the density, at points inside the priors' ranges."""
        return np.logaddexp.reduce(self._parts(points), axis=0)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Those of `size` draws that lie inside the priors' ranges."""
        parts = [
            flow.draw(min(_CHUNK, count - done), rng)
            for flow, count in zip(self.flows, rng.multinomial(size, self.shares), strict=True)
            for done in range(0, count, _CHUNK)
        ]
        points = np.concatenate(parts)
        return points[self.space.inside(points)]

    def _fit(self, points: Array, parts: Array, flows: Sequence[AnyFlow]) -> "Mixture":
        """A flow for each row of weights. One with too few points stays as it was."""
        fitted = []
        for flow, weights in zip(flows, parts, strict=True):
            rows = weights > 1e-3 * (weights @ weights) / (weights.sum() + 1e-300)
            enough = effective_size(weights[rows]) > 3 * len(self.space) + 10
            share = weights[rows] / (weights[rows].sum() + 1e-300)
            fitted.append(fit_flow(self.space, points[rows], share) if enough else flow)
        return Mixture.of(self.space, fitted, parts.sum(axis=1))

    def _owned(self, points: Array, weights: Array) -> Array:
        """Each point's weight, shared among the flows."""
        if len(self.flows) == 1:
            return weights[None]
        parts = self._parts(points)
        return weights * np.exp(parts - np.logaddexp.reduce(parts, axis=0))

    def refit(self, points: Array, weights: Array) -> "Mixture":
        """One step of expectation maximisation."""
        return self._fit(points, self._owned(points, weights), self.flows)

    def patched(self, points: Array, log_ratio: Array) -> "Mixture":
        """With one more flow where draws show it to fall far short of a density, if it does.

        A fit by likelihood gives up a tail that holds a few percent, to describe the bulk better.
        """
        ratio = normalise(log_ratio)
        short = ratio > _SHORT * np.exp(ratio @ np.log(ratio + 1e-300))
        if ratio[short].sum() < 0.005:
            return self
        needed = 5 * len(self.space) + 20
        rows = np.argsort(-ratio)[: max(short.sum(), 2 * needed)]
        patch = fit_flow(self.space, points[rows], tempered(log_ratio[rows], needed))
        return Mixture.of(self.space, [*self.flows, patch], [*self.shares, _PATCH_SHARE])

    def grown(self, points: Array, weights: Array, rng: np.random.Generator) -> "Mixture":
        """With one flow split in two, if that better describes points held out of the fit."""
        held = rng.random(len(points)) < 0.3
        fitted, parts = points[~held], self._owned(points[~held], weights[~held])
        chosen = rng.choice(len(parts), p=self.shares)
        if effective_size(parts[chosen]) < 20 * len(self.space) or not weights[held].any():
            return self
        mean, covariance = moments(fitted, parts[chosen])
        whitened = (fitted - mean) @ whitening(covariance).T
        # Along the least Gaussian direction: the eigenvalues of this matrix are then unequal.
        kurtosis = whitened.T * (parts[chosen] * np.sum(whitened**2, axis=1)) @ whitened
        along = whitened @ np.linalg.eigh(kurtosis)[1][:, rng.choice([0, -1])]
        side = along > 0 if rng.random() < 0.7 else abs(along) > 1
        split = np.vstack([np.delete(parts, chosen, axis=0), parts[chosen] * [side, ~side]])
        flows = [*self.flows[:chosen], *self.flows[chosen + 1 :], *[self.flows[chosen]] * 2]
        larger = self._fit(fitted, split, flows)
        for _ in range(4):
            larger = larger.refit(fitted, weights[~held])
        same = self._fit(fitted, parts, self.flows)
        gain = np.average(larger(points[held]) - same(points[held]), weights=weights[held])
        return larger.refit(points, weights) if gain > 0.03 else self
