"""What the two papers' analyses have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cobaya.model import Model

from ..example_files import installed_examples
from ..inputs import build_model, load_input, with_plain_camb

COUNTS = "cobaya_clusters.ClusterCounts"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


def example(name: str) -> dict[str, Any]:
    return with_plain_camb(load_input(installed_examples() / f"{name}.yaml"))


def remembering_model(info: Mapping[str, Any]) -> Model:
    """A model that keeps every cosmology of a forecast, so that the next one needs no CAMB."""
    model = build_model(info)
    model.set_cache_size(40)
    return model
