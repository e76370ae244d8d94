"""A fit's error of chi2, and its running check while `post` goes through a chain's samples."""

from dataclasses import dataclass, field

import numpy as np

from ..aliases import Array

_WINDOW = 12  # comparisons on which a verdict rests


def rms_error(fitted: Array, exact: Array, best: float) -> float:
    """The rms error of chi2, from ln L on the fit and on CAMB, and the highest ln L known.

    The same error of a prediction moves chi2 more where it fits worse, as the square root of the
    excess. That is divided out beyond an excess of 20 in chi2, where few samples lie.
    """
    # A likelihood's own wall may fall between the two, whatever their difference.
    usable = np.isfinite(fitted) & np.isfinite(exact)
    errors = 2 * (fitted[usable] - exact[usable])
    errors /= np.sqrt(np.maximum(1, (best - exact[usable]) / 10))
    return float(np.sqrt(np.sum(errors**2) / max(len(errors), 1)))


@dataclass
class Audit:
    """Compares the first dozen cosmologies, and then ever fewer: some 40 of the first 10,000."""

    calls: int = 0
    _next: float = 0.0
    _pairs: list[tuple[float, float]] = field(default_factory=list)

    def is_due(self) -> bool:
        """Count a cosmology, and say whether to compare it."""
        self.calls += 1
        return self.calls <= _WINDOW or self.calls >= self._next

    def add(self, fitted: float, exact: float) -> float:
        """Note ln L on the fit and on CAMB. Returns the recent rms error; 0 until it is known."""
        self._pairs.append((fitted, exact))
        self._next = 1.25 * self.calls
        if len(self._pairs) < _WINDOW:
            return 0.0
        pairs = np.array(self._pairs)
        return rms_error(pairs[-_WINDOW:, 0], pairs[-_WINDOW:, 1], pairs[:, 1].max())
