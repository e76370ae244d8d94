"""Where a sampler will ask for cosmologies: over the priors, and as far as its proposals reach."""

import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.model import Model

from ..aliases import Array
from .space import Packing, Space
from .training import TrainingError

CLOUD = 4000  # points


def with_proposals(samples: Array, covariance: Array, rng: np.random.Generator) -> Array:
    """Move most of `samples` (points, parameters) as one step of Cobaya's `mcmc` would.

    Its steps are 2.4 standard deviations times a length with an exponential tail, and it evaluates
    the theory even where the step is hopeless. A third of the samples are first spread out more,
    since a posterior may lie off its prior's centre, or be wider than its peak suggests.
    """
    count = len(samples)
    centre = samples.mean(axis=0)
    samples = centre + (samples - centre) * rng.choice([1.0, 1.0, 1.5], (count, 1))
    directions = rng.standard_normal(samples.shape)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    lengths = np.where(
        rng.random(count) < 1 / 3, rng.exponential(size=count), np.sqrt(rng.chisquare(2, count))
    )
    lengths *= 2.4 * (rng.random(count) < 0.8)
    variances, axes = np.linalg.eigh(covariance / np.outer(*[np.sqrt(np.diag(covariance))] * 2))
    root = np.sqrt(np.diag(covariance))[:, None] * axes * np.sqrt(np.maximum(variances, 0))
    return samples + (directions * lengths[:, None]) @ root.T


def tempered_weights(log_weights: Array, effective_size: float) -> Array:
    """Normalised weights, flattened as little as leaves `effective_size` samples' worth."""
    finite = np.isfinite(log_weights)
    excess = np.where(finite, log_weights - log_weights[finite].max(), -np.inf)
    for power in 0.7 ** np.arange(100):
        weights = np.exp(power * excess)
        if weights.sum() ** 2 >= effective_size * np.sum(weights**2):
            break
    return weights / weights.sum()


def prior_draws(model: Model, count: int) -> Array:
    """From the one-dimensional priors; each parameter's draws depend only on its own name."""
    columns = [
        pdf.ppf(np.random.default_rng(zlib.crc32(name.encode())).random(count))
        for name, pdf in zip(model.prior.params, model.prior.pdf, strict=True)
    ]
    return np.reshape(columns, (-1, count)).T


class PriorRegion:
    """Maps a model's sampled parameters, a sample, to a point of `space`."""

    def __init__(self, model: Model, packing: Packing, space: Space) -> None:
        self.model, self.packing, self.space = model, packing, space
        self.names = list(model.prior.params)
        self.cosmological = self.behind(packing.shapes)
        self._external = [
            prior
            for prior in model.prior.external.values()
            if set(self.behind(prior.params)) & set(self.cosmological)
        ]

    def behind(self, inputs: Iterable[str]) -> list[int]:
        """Indices of the sampled parameters that `inputs` depend on, sorted by name."""
        dependencies = self.model.parameterization.input_dependencies
        names = set(inputs).union(*(dependencies.get(name, ()) for name in inputs))
        return [self.names.index(name) for name in sorted(names.intersection(self.names))]

    def point(self, sample: Array) -> Array:
        return self.packing.point(self.model.parameterization.to_input(sample))

    def _evaluate(self, samples: Array) -> tuple[Array, Array]:
        """Points, and the log of the external priors on the cosmology; -inf if not allowed."""
        low, high = self.model.prior.bounds().T
        points = np.full((len(samples), len(self.space.varied)), np.nan)
        log_priors = np.full(len(samples), -np.inf)
        for i in np.flatnonzero(((samples >= low) & (samples <= high)).all(axis=1)).tolist():
            values = self.model.parameterization.to_input(samples[i])
            points[i] = self.packing.point(values)
            log_priors[i] = sum(
                prior.logp(**{name: values[name] for name in prior.params})
                for prior in self._external
            )
        allowed = np.isfinite(points).all(axis=1) & self.space.admissible(self.space.inputs(points))
        return points, np.where(allowed & np.isfinite(log_priors), log_priors, -np.inf)

    def spread(self, samples: Array, covariance: Array, seed: int) -> Array:
        """A cloud: the distinct allowed points that a sampler at `samples` would try.

        `covariance` is that of the cosmological parameters.
        """
        rng, found = np.random.default_rng(2 * seed + 1), []
        for _ in range(4):
            moved = samples[rng.integers(len(samples), size=CLOUD)]
            moved[:, self.cosmological] = with_proposals(
                moved[:, self.cosmological], covariance, rng
            )
            points, log_priors = self._evaluate(moved)
            found.append(points[np.isfinite(log_priors)])
            if sum(map(len, found)) > 0.6 * CLOUD:
                break
        cloud = np.concatenate(found)
        if len(cloud) < 200:
            raise TrainingError("too little of the prior is physical")
        return cloud[np.sort(np.unique(cloud, axis=0, return_index=True)[1])]

    def fingerprint(self) -> Any:
        """Tells regions apart. A clash would cost only speed, since a fit knows its own region."""
        points, log_priors = self._evaluate(prior_draws(self.model, 64))
        return [f"{value:.9g}" for value in np.append(points, log_priors)]

    @cached_property
    def _samples(self) -> Array:
        """Draws from the whole prior on the cosmology, external functions included."""
        samples = prior_draws(self.model, CLOUD)
        log_priors = self._evaluate(samples)[1]
        if not np.isfinite(log_priors).any():
            raise TrainingError("too little of the prior is physical")
        if not self._external:
            return samples[np.isfinite(log_priors)]
        weights = tempered_weights(log_priors, 300)
        return np.random.default_rng(0).choice(samples, CLOUD, p=weights)

    def cloud(self, seed: int) -> Array:
        covariance = np.atleast_2d(np.cov(self._samples[:, self.cosmological].T))
        return self.spread(self._samples, covariance, seed)
