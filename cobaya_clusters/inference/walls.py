"""Planes that part the points where a density was zero from those where it was not."""

import numpy as np
from scipy.special import expit

from ..aliases import Array

_MOST_PLANES = 8
_STEEPNESS = 4  # the fall of the log for each standard deviation beyond a plane


def _separating(inside: Array, outside: Array) -> Array:
    """The unit normal of a logistic regression, for whitened variables that start with a 1."""
    design = np.hstack([inside, outside])
    labels = np.arange(design.shape[1]) >= inside.shape[1]
    plane, ridge = np.zeros(len(design)), 1e-3 * np.eye(len(design))
    for _ in range(12):
        chance = expit(plane @ design)
        curvature = design * (chance * (1 - chance) + 1e-4) @ design.T + ridge
        plane += np.linalg.solve(curvature, design @ (labels - chance) - ridge @ plane)
    return np.append(0, plane[1:] / (np.linalg.norm(plane[1:]) + 1e-300))


def find_walls(allowed: Array, blocked: Array) -> Array:
    """Rows whose products with every `allowed` column are at most 0, and with most `blocked` above.

    The columns are whitened variables that start with a 1.
    """
    planes: list[Array] = []
    worthwhile = max(len(allowed), 0.02 * blocked.shape[1])
    for attempt in range(2 * _MOST_PLANES):
        if blocked.shape[1] < worthwhile or len(planes) == _MOST_PLANES:
            break
        plane = np.append(0, blocked[1:, attempt % blocked.shape[1]])
        for _ in range(4):
            beyond = plane @ blocked > np.quantile(plane @ allowed, 0.8)
            plane = _separating(allowed, blocked[:, beyond])
        plane[0] = -np.max(plane @ allowed)
        if (cut := plane @ blocked > 0).sum() >= worthwhile:
            planes.append(plane)
            blocked = blocked[:, ~cut]
    return np.reshape(planes, (-1, len(allowed)))


def penalty(walls: Array, variables: Array) -> Array:
    """What to take off the log of a density. It is gentle, since the planes are only estimates."""
    depth = np.maximum(walls @ variables, 0)
    return _STEEPNESS * np.sum(depth * (1 + depth), axis=0)
