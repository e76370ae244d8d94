"""Choose where to run CAMB, until the fit is shown to hold on runs that it has not seen."""

import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from ..aliases import Array
from .fit import GroupFit, Surrogate, groups
from .process import smooth_settings
from .products import Group
from .space import Products, Space

#: Runs CAMB at each point; None where it fails.
Runner = Callable[[Array], list[Products | None]]
#: A further test of a fit, which may make runs. It returns whether the fit passed.
Trial = Callable[[Surrogate, Runner], bool]

_CHECKS = 24  # runs in each check: half at random, half where the fit is least sure
_FIRST_MARGIN = 1.5
_CHAIN = 10_000  # cosmologies that a short run asks for
_TARGETS = 500  # points of a cloud, drawn by their worth, among which runs are chosen
_PATIENCE = 4  # rounds without progress, or failed checks past the budget, before giving up
_TRIALS = 5  # failed ones, before giving up

_log = logging.getLogger("fastcamb")


class TrainingError(RuntimeError):
    """No fit can be made or trusted; CAMB must do all the work."""


@dataclass
class Learner:
    """The runs made so far. Every choice is seeded, so a training always repeats exactly.

    A cloud is an array (points, varied) of admissible points, in random order, spread as a sampler
    would ask for them.
    """

    space: Space
    run: Runner
    tolerance: float
    max_runs: int
    goal: float  # the share of a cloud to cover
    dimensions: int  # the number of parameters that take runs to learn
    runs: int = 0  # that succeeded
    checked_error: float = np.nan  # the worst in the last check, in units of the tolerance
    _groups: list[Group] = field(default_factory=list)
    _points: list[Array] = field(default_factory=list)
    _values: list[list[Array]] = field(default_factory=list)
    _failed: list[Array] = field(default_factory=list)
    _extremes: list[Array] = field(default_factory=list)  # of the clouds so far
    _last: Surrogate | None = None
    _margin: float = _FIRST_MARGIN
    _negligible: float = 0.01  # the error, in tolerances, of leaving out principal components

    def add(self, points: Array) -> list[Products | None]:
        """Run CAMB at `points`, keep the results for the next fit, and return them."""
        results: list[Products | None] = []
        for point, run in zip(points, self.run(points), strict=True):
            values = self._encode(run, point) if run else None
            if values is None:
                self._failed.append(point)
            else:
                self.runs += 1
                self._points.append(point)
                self._values.append(values)
            results.append(None if values is None else run)
        return results

    def _encode(self, run: Products, point: Array) -> list[Array] | None:
        if not all(np.isfinite(value).all() for value in run.values()):
            return None
        self._groups = self._groups or groups(self.space, run, self.tolerance)
        with np.errstate(all="ignore"):
            values = [g.values(run, self.space.inputs(point), run) for g in self._groups]
        return (
            values
            if all(g.fittable(v) for g, v in zip(self._groups, values, strict=True))
            else None
        )

    def seed(self, cloud: Array) -> None:
        """Make enough runs for a first fit."""
        wanted = 8 + 6 * self.dimensions
        tried = 0
        while (needed := wanted - len(self._points)) > 0:
            if tried >= min(len(cloud), 10 * wanted):
                raise TrainingError(
                    "CAMB fails, or gives spectra that are not positive, nearly everywhere"
                )
            self.add(cloud[tried : tried + needed])
            tried += needed

    def move_to(self, cloud: Array) -> None:
        """Drop the runs that lie far from `cloud`, which would only blunt a fit there."""
        low, high = cloud.min(axis=0), cloud.max(axis=0)
        near = (abs(np.array(self._points) - (low + high) / 2) <= 0.75 * (high - low)).all(axis=1)
        self._points = list(compress(self._points, near))
        self._values = list(compress(self._values, near))
        self._extremes, self._last = [], None
        self.seed(cloud)

    def _fit_group(self, index: int, points: Array, cloud: Array) -> GroupFit:
        def shortfall(fit: GroupFit) -> float:
            return float(np.mean(self._margin * fit.expected_error(cloud[:1000]) > 0.8))

        group, values = self._groups[index], np.array([each[index] for each in self._values])
        start = self._last.fits[index].process.settings if self._last else None
        fit = GroupFit.fit(group, points, values, start, self._negligible)
        if start is None or (missed := shortfall(fit)) < 0.01:
            return fit
        # From a small noise the search never finds a large one, and follows CAMB's jitter with
        # short length scales.
        start = smooth_settings(len(fit.process.lengths), 1e-5)
        noisy = GroupFit.fit(group, points, values, start, self._negligible)
        return noisy if shortfall(noisy) < missed else fit

    def fit(self, cloud: Array) -> Surrogate:
        """Fit all the runs so far; the result is not yet checked."""
        points = np.array(self._points)
        fits = tuple(self._fit_group(i, points, cloud) for i in range(len(self._groups)))
        self._extremes += [cloud.min(axis=0), cloud.max(axis=0)]
        low, high = np.min(self._extremes, axis=0), np.max(self._extremes, axis=0)
        padding = 0.1 * (high - low)  # a finite cloud stops short of a prior's edge or a tail's end
        limits = np.array([low - padding, high + padding])
        learnt = self.space.learnt(max(group.stage for group in self._groups))
        for i, name in enumerate(self.space.varied):
            if name in ("As", "sigma8") and name not in learnt:
                limits[:, i] = 0, np.inf
        failed = np.reshape(self._failed, (-1, points.shape[1]))
        surrogate = Surrogate(self.space, fits, limits, points, failed, self._margin)
        if len(failed):  # those that only H0's range explains should not cost their neighbours
            surrogate = dataclasses.replace(
                surrogate, failed=failed[surrogate.solvable(failed, -0.02)]
            )
        self._last = surrogate
        return surrogate

    def _untried(self, cloud: Array) -> Array:
        tried = {point.tobytes() for point in self._points + self._failed}
        return cloud[[point.tobytes() not in tried for point in cloud]]

    def improve(self, surrogate: Surrogate, cloud: Array) -> None:
        """Add a batch of runs where they should help the fit most."""
        cloud = self._untried(cloud[surrogate.solvable(cloud)])
        errors = surrogate.expected_errors(cloud)
        fit = surrogate.fits[np.argmax(np.sum(np.minimum(errors, 1.5) ** 4, axis=1))]
        size = 8 * max(2, self.runs // 40)
        # Points that are merely beside a failure show where the failures end.
        excluded = ~surrogate.serves(cloud) & (np.linalg.norm(errors, axis=0) <= 1)
        probes = np.flatnonzero(excluded)[: size // 4].tolist()
        # The points that are nearly good matter most, and the hopeless ones little.
        doubt = np.linalg.norm(errors, axis=0) + 1e-30
        worth = np.min([doubt**4, doubt, 25 / doubt], axis=0)
        share = np.minimum(1, _TARGETS * worth / worth.sum())
        targets = np.flatnonzero(np.random.default_rng(self.runs).random(len(cloud)) < share)
        scaled, worth = fit.scaled(cloud[targets]), (worth / share)[targets]
        chosen = targets[fit.process.most_informative(scaled, worth, size - len(probes))].tolist()
        self.add(cloud[list(dict.fromkeys(chosen + probes))])

    def _passes(self, surrogate: Surrogate, cloud: Array) -> bool:
        served = self._untried(cloud[surrogate.serves(cloud)])
        if len(served) < 4 * _CHECKS:
            raise TrainingError("the fit does not reach its tolerance anywhere")
        typical, rest = np.split(served, [_CHECKS // 2])
        doubt = np.linalg.norm(surrogate.expected_errors(rest), axis=0)
        points = np.concatenate([typical, rest[np.argsort(-doubt)[: _CHECKS // 2]]])
        errors = [
            np.inf if truth is None else surrogate.error(point, truth)
            for point, truth in zip(points, self.add(points), strict=True)
        ]
        self.checked_error = float(np.max(errors))
        _log.debug("Errors of the check, in tolerances: %s", np.round(errors, 2))
        return self.checked_error <= 1

    def finish(self, clouds: Callable[[int], Array], trial: Trial = lambda *_: True) -> Surrogate:
        """Add runs until a fit covers the clouds, or all it can of them, and passes its checks.

        `clouds` makes one from a seed. Each round takes a fresh one, because a fit is bound to
        cover the outliers that it was trained on.

        Returns that fit, which has seen none of the runs that checked it.
        """
        missed: list[float] = []
        progress: list[tuple[int, float]] = []
        best: Surrogate | None = None  # more runs can make a worse fit
        last_chances, trials, spent = _PATIENCE, _TRIALS, False
        while last_chances and trials:
            cloud = clouds(self.runs + len(self._failed))
            surrogate = self.fit(cloud)
            possible = cloud[surrogate.solvable(cloud)]
            coverage = float(surrogate.serves(possible).mean()) if len(possible) else 0.0
            _log.info("%d CAMB runs cover %.2f%% of the region.", self.runs, 100 * coverage)
            if best is None or coverage > self.goal or coverage > best.coverage:
                best = dataclasses.replace(surrogate, coverage=coverage)
            missed.append(1 - coverage)
            earlier, lately = missed[:-_PATIENCE], missed[-_PATIENCE:]
            stalled = len(earlier) > _PATIENCE and min(lately) > 0.9 * min(earlier)
            # Nor is it worth more runs than a chain would make at the points that they could win.
            progress.append((self.runs, best.coverage))
            runs, gain = np.subtract(progress[-1], progress[-3:][0])
            stalled |= gain * _CHAIN < runs and (1 - best.coverage) * _CHAIN < self.runs
            spent |= stalled or self.runs + _CHECKS >= self.max_runs
            if coverage < self.goal and not spent:
                self.improve(surrogate, cloud)
                continue
            if not self._passes(best, cloud):
                self._margin *= 1.3
            elif trial(best, self.add):
                return best
            else:
                trials -= 1
                self._negligible /= 3
            best = None
            last_chances -= spent
        if trials < _TRIALS:
            raise TrainingError(
                "no fit gives CAMB's chi2 within `chi2_tolerance`. If CAMB's own rounding is to "
                "blame, raise its `AccuracyBoost`"
            )
        raise TrainingError("the fit fails its checks against CAMB")
