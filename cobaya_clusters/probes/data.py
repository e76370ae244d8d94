"""What a likelihood is given to fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..aliases import Array
from ..data.catalog import Catalog
from ..statistics.moments import Errors


@dataclass(frozen=True, eq=False)
class Data:
    """One survey's measurements, real or drawn."""

    counts: Array  #: (z bins, richness bins), with sky cells before them if there are any
    #: The points in use of each other binned probe, flat, and their covariance.
    probes: Mapping[str, Array] = field(default_factory=dict)
    errors: Errors | None = None
    catalog: Catalog | None = None  #: the clusters inside the bins
