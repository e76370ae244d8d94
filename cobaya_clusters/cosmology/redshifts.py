"""The few redshifts at which the Boltzmann code is asked, and interpolation between them."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Array
from ..errors import InputError
from ..numerics.interpolation import lobatto_nodes, polynomial_weights

# In ln(1 + z). It keeps the last node, like the others, away from the round numbers that other
# likelihoods ask for, and leaves it room to move.
_BEYOND = math.e / 400
_MOVE = 0.15  # the furthest that a node moves, as a fraction of the gap to its nearest neighbour


def redshift_nodes(z_max: float) -> Array:
    """Redshifts from 0 to just past `z_max`, for 1e-5 by a polynomial in ln(1 + z)."""
    top = math.log1p(max(0.5, math.ceil(z_max * 10 - 1e-9) / 10))
    return np.expm1(lobatto_nodes(0, top + _BEYOND, 4 + math.ceil(3.5 * top)))


def shared_with(nodes: Array, others: Array) -> Array:
    """`nodes`, with each but the first moved onto the nearest of `others`, if that is close.

    CAMB fails on two nearly equal redshifts, and splines through them are noisy.
    """
    x, gaps = np.log1p(nodes), np.diff(np.log1p(nodes))
    reach = _MOVE * np.minimum(np.r_[0, gaps], np.r_[gaps, np.inf])
    reach[-1] = _BEYOND
    distance = np.abs(np.log1p(others) - x[:, None])
    return np.where(distance.min(axis=1) < reach, others[distance.argmin(axis=1)], nodes)


@lru_cache(maxsize=128)
def _weights(node_bytes: bytes, z_bytes: bytes) -> Array:
    """Every step of a chain asks for the same few sets of redshifts."""
    nodes, z = np.frombuffer(node_bytes), np.frombuffer(z_bytes)
    if z.size and not (z.min() >= 0 and np.log1p(z.max()) <= np.log1p(nodes[-1]) + _BEYOND):
        raise InputError(
            f"Redshifts must lie between 0 and {math.floor(10 * nodes[-1]) / 10:g}, but they reach "
            f"from {z.min():g} to {z.max():g}. Request the highest in `halo_mass_function: "
            "{z: [...]}`, or as its `distances_to` if only distances are needed there."
        )
    return polynomial_weights(np.log1p(nodes), np.log1p(z))


def interpolate(nodes: Array, table: Array, z: ArrayLike) -> Array:
    """The rows of a table of one or two dimensions, given at `nodes`, at redshifts of any shape."""
    z = np.asarray(z, dtype=float)
    rows = _weights(nodes.tobytes(), z.tobytes()).dot(table)
    return rows if z.ndim == 1 else rows.reshape(z.shape + table.shape[1:])
