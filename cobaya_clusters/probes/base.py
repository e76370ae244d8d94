"""What a kind of measurement provides, so that fits, mocks, forecasts and plots work with it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..aliases import Array, Values
from ..data.catalog import Catalog
from ..halos.definitions import MassDefinition
from ..options import build
from ..parts import Part
from ..survey.model import ClusterModel
from ..survey.sums import BinSums
from ..survey.survey import Survey
from .layout import Axis, Layout

if TYPE_CHECKING:
    from .reading import Measured


@dataclass(eq=False, kw_only=True)
class Measurement(Part):
    """What binned probes and those of single clusters share. Its fields are its settings.

    Making one opens no file, since Cobaya asks for the parameters before anything is read.
    """

    name: str = field(init=False, default="")  #: its key in predictions, mocks and figures
    clusters: ClusterModel = field(init=False, repr=False)  #: set before `prepare`
    #: All the probes that the likelihood's options add, by name. Set before `prepare`.
    beside: Mapping[str, "Measurement"] = field(init=False, repr=False, default_factory=dict)

    @classmethod
    def from_option(cls, name: str, settings: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """The probes, by name, that an option's `settings` ask for; `options` are all of them."""
        return {name: build(name, settings, cls)}

    @property
    def needs(self) -> Mapping[str, Any]:
        """What it adds to the `halo_mass_function` request: z, distances_to or nonlinear."""
        return {}

    def check_definition(self, modelled: MassDefinition) -> None:
        """Raise `InputError` if it cannot be predicted from masses of this definition."""


@dataclass(eq=False, kw_only=True)
class Probe(Measurement, ABC):
    """A measurement in the survey's bins, with Gaussian errors. Only `mean` is required.

    The settings here are common to all, and docs/data.md explains them. Arrays have the shape of
    `layout`, whose cuts are applied for the probe.
    """

    data: Any = None
    errors: Any = None
    covariance: Any = None
    exclude: Any = None
    sacc_type: str | None = None
    layout: Layout = field(init=False, repr=False)  #: set before `prepare`
    #: Whether the input gives its errors, so that `noise` is never called. Set after `prepare`.
    has_errors: bool = field(init=False, default=False)

    #: Whether plots show it on a logarithmic axis.
    logarithmic: ClassVar[bool] = True
    #: "radius" or "angle", if each bin has annuli.
    scale: ClassVar[str | None] = None
    #: The names that a table's column of values may have.
    value_names: ClassVar[Sequence[str]] = ("value",)
    #: Further optional columns, with the names that each may have.
    extra_columns: ClassVar[Mapping[str, Sequence[str]]] = {}
    #: A larger standard deviation is a placeholder, or in other units.
    largest_error: ClassVar[float] = np.inf
    #: What a user must give if there are neither errors nor a model of them.
    errors_remedy: ClassVar[str] = "`errors` or a `covariance`"

    @abstractmethod
    def mean(self, sums: BinSums, values: Values) -> Array:
        """What is measured, on average. Any dependence of the data on cosmology goes in here."""

    def noise(self, sums: BinSums, values: Values) -> Array | None:
        """A model of its covariance, for forecasts and mocks that are given none.

        It is each point's variance, one matrix, or one for each entry of the first axis.
        """
        return None

    def response(self, sums: BinSums, values: Values) -> Array | None:
        """(points, modes): its change with each of the unit normal modes of the counts.

        They are those of `sample_variance.background_modes`. With `noise`, this adds R R^T to the
        covariance, and correlates it with the counts and with other probes.
        """
        return None

    def cross(self, other: "Probe", sums: BinSums, values: Values) -> Array | None:
        """Any further covariance with another probe that has `noise`; one of the two gives it.

        It is (own points, other's points), or such a matrix for each entry of their first axes.
        """
        return None

    @property
    def label(self) -> str:
        """What it measures, with its units, as plain text or with LaTeX between $ signs."""
        return self.name

    @property
    def scale_label(self) -> str:
        return "angle [arcmin]" if self.scale == "angle" else "R"

    @property
    def column_units(self) -> Mapping[str, str]:
        """The units of its "value" and its `scale`, into which those of a table are converted."""
        return {"angle": "arcmin"}

    def bins(self, survey: Survey) -> tuple[Axis, ...]:
        """Its axes, but for the annuli."""
        return Axis.bins("z", survey.z_edges), Axis.bins("richness", survey.richness_edges)

    def annuli(self) -> Axis | None:
        """Those that its settings state, if it has a `scale`. A data file has its own."""
        return None

    def cut(self, layout: Layout) -> Layout:
        """Apply its scale cuts. `exclude` has been applied."""
        return layout

    def find_sacc_type(self, available: Sequence[str]) -> str:
        """Its data type in a file that has these; in one to be written, if there are none."""
        return self.sacc_type or f"cluster_{self.name}"

    def prepare(self, measured: "Measured") -> None:
        """Check the data, and set up what does not depend on the parameters."""

    def saved_columns(self) -> Mapping[str, Array]:
        """Those of `extra_columns` that came with the data, and so must go with a mock's."""
        return {}


@dataclass(eq=False, kw_only=True)
class CatalogProbe(Measurement, ABC):
    """Measurements of single clusters. It adds to the likelihood of the counts."""

    @property
    def columns(self) -> Sequence[str | int]:
        """The columns that it needs in `Catalog.columns`."""
        return ()

    def prepare(self, catalog: Catalog | None, statistic: str) -> None:
        """Check the likelihood's own catalogue, if it has one, and the counts' statistic."""

    @abstractmethod
    def logp(self, catalog: Catalog, sums: BinSums, values: Values) -> float:
        """ln P(measurements | richness, z), summed over the clusters, all in bins that are used.

        A catalogue is immutable, so what is derived from it can be kept by its identity.
        """

    @abstractmethod
    def draw(
        self, rows: Mapping[str, Array], sums: BinSums, values: Values, rng: np.random.Generator
    ) -> Mapping[str, Array]:
        """Its columns for a mock catalogue's `rows`: z, richness, true_z, true_mass and so on."""


def merged_needs(requests: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """One request for halos that meets them all: the lightest mass, and the most of the rest."""
    merged: dict[str, Any] = {}
    for request in requests:
        for key, value in request.items():
            merged[key] = (min if key == "min_mass" else max)(merged.get(key, value), value)
    return merged
