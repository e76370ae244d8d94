"""The joint mean and covariance of the counts and of every other binned probe.

The likelihood is P(counts) P(others | counts). The second factor is the Gaussian that the joint
covariance implies, so cross terms are used whatever the counts' own statistic. If that is Gaussian
too, the product is the joint Gaussian.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..aliases import Array
from .gaussian import Gaussian, check_whole_size, cholesky, independent_pieces


@dataclass(frozen=True, eq=False)
class Errors:
    """The fixed covariance of the probes other than the counts, whose points follow each other."""

    rows: Mapping[str, Array]  #: each probe's points
    marginal: Gaussian
    given_counts: Gaussian
    #: Their covariance with the counts is left right^T, and gain is C_counts^-1 right.
    link: tuple[Array, Array, Array] | None = None

    @classmethod
    def with_cross_terms(
        cls, rows: Mapping[str, Array], marginal: Gaussian, counts: Gaussian, cross: Array
    ) -> "Errors":
        """`cross` is the covariance of each point with each of the counts."""
        if not cross.any():
            return cls(rows, marginal, marginal)
        right = np.eye(counts.size)
        gain = counts.solve(right)
        matrix = marginal.covariance - cross @ gain @ cross.T
        pieces = independent_pieces((matrix + matrix.T) / 2, np.arange(marginal.size))
        return cls(rows, marginal, Gaussian.of_pieces(pieces), (cross, right, gain))

    @classmethod
    def with_shared_modes(
        cls, rows: Mapping[str, Array], marginal: Gaussian, counts: Gaussian
    ) -> "Errors":
        """Both respond to the same modes, so the counts tell part of what those do to the rest."""
        left, right = marginal.response, counts.response
        if left is None or right is None:
            return cls(rows, marginal, marginal)
        gain = counts.solve(right)
        unknown = cholesky(np.eye(right.shape[1]) - right.T @ gain)
        given = Gaussian.of_pieces(marginal.pieces, left @ unknown)
        return cls(rows, marginal, given, (left, right, gain))

    def vector(self, values: Mapping[str, Array]) -> Array:
        """These probes' points in turn."""
        parts = [values[name] for name in self.rows]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def explained(self, counts: Array) -> Array | float:
        """The mean change of each point that goes with this change of the counts."""
        return 0.0 if self.link is None else self.link[0].dot(counts.dot(self.link[2]))

    def beyond_counts(self, values: Mapping[str, Array]) -> Array:
        """The combination of "counts" and the rest whose covariance is `given_counts`."""
        return self.vector(values) - self.explained(values["counts"])


@dataclass(frozen=True, eq=False)
class Moments:
    """The points in use of each probe, by name. "counts" comes first, summed over sky cells."""

    means: Mapping[str, Array]
    counts: Gaussian  #: of one sky cell
    cells: int
    errors: Errors | None

    @cached_property
    def _marginals(self) -> Mapping[str, Gaussian]:
        if self.errors is None:
            return {}
        return {name: self.errors.marginal.marginal(at) for name, at in self.errors.rows.items()}

    def sigma(self, name: str) -> Array:
        """The standard deviation of each point of a probe."""
        if name == "counts":
            return np.sqrt(self.cells * self.counts.variances)
        assert self.errors is not None
        return np.sqrt(self.errors.marginal.variances[self.errors.rows[name]])

    @property
    def covariance(self) -> Array:
        """Of all the means in turn, as one matrix."""
        size, errors = self.counts.size, self.errors
        if errors is None:
            return self.cells * self.counts.covariance
        check_whole_size(size + errors.marginal.size)
        cross = np.zeros((errors.marginal.size, size))
        if errors.link is not None:
            cross = errors.link[0] @ errors.link[1].T
        counts = self.cells * self.counts.covariance
        return np.block([[counts, cross.T], [cross, errors.marginal.covariance]])

    def chi2(self, measured: Mapping[str, Array]) -> dict[str, float]:
        """Each probe's own, and with their cross terms the "total". Counts are (cells, points)."""
        residuals = {name: measured[name] - mean for name, mean in self.means.items()}
        residuals["counts"] = measured["counts"] - self.means["counts"] / self.cells
        result = {"counts": (total := self.counts.chi2(residuals["counts"]))}
        result |= {name: each.chi2(residuals[name]) for name, each in self._marginals.items()}
        if self.errors is not None:
            residuals["counts"] = residuals["counts"].sum(0)
            total += self.errors.given_counts.chi2(self.errors.beyond_counts(residuals))
        return result | {"total": total}

    def draw_others(self, counts: Array, rng: np.random.Generator) -> dict[str, Array]:
        """The other probes' points, for a survey that has these counts, summed over its cells."""
        if (errors := self.errors) is None:
            return {}
        drawn = errors.vector(self.means) + errors.explained(counts - self.means["counts"])
        drawn += errors.given_counts.draw(rng)
        return {name: drawn[rows] for name, rows in errors.rows.items()}
