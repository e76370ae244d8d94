"""What a measurement beside the counts provides, such as mean masses or lensing."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from ..aliases import Array, Values
from ..halos.definitions import MassDefinition
from ..statistics.gaussian import Gaussian
from ..survey.sums import BinSums


class Observable(ABC):
    """A vector with Gaussian errors that depend neither on the parameters nor on the counts."""

    name: str  #: its option in `ClusterCounts`, and its key in predictions and mocks
    data: Array | None  #: flat, after any cuts
    errors: Gaussian | None
    errors_remedy = "its covariance"  #: what a user must give if `errors_at` has none

    def check_definition(self, modelled: MassDefinition) -> None:  # noqa: B027
        """Raise `InputError` if it cannot be predicted from masses of this definition."""

    def requirements(self) -> dict[str, Any]:
        """What it needs from Cobaya's theories, beyond the halos."""
        return {}

    @abstractmethod
    def predict(self, sums: BinSums, values: Values, provider: Any) -> Array:
        """The model of `data`. Any dependence of the measurement on cosmology is put in here."""

    def errors_at(self, sums: BinSums, values: Values, provider: Any) -> Gaussian | None:
        """`errors`, which an observable may model at a forecast's or a mock's true point."""
        return self.errors

    @abstractmethod
    def mock_paths(self, prefix: str) -> list[Path]:
        """The files that `write_mock` makes."""

    @abstractmethod
    def write_mock(self, prefix: str, data: Array, errors: Gaussian) -> None:
        """Save a mock `data` in the form that this observable's option reads."""
