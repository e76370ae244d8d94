"""The options of `ClusterCounts` that choose its model."""

import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..options import build_model, is_off
from ..selection.base import Selection
from ..selection.blend import Blend
from ..selection.efficiency import COMPLETENESS, PURITY
from ..selection.lognormal import LogNormal
from ..selection.mass_proxy import MassProxy
from ..selection.maxbcg import MaxBCG
from ..selection.photoz import PHOTOZ
from ..selection.redmapper import RedMaPPer
from ..selection.signal_to_noise import SignalToNoise

SELECTIONS: dict[str, type[Selection]] = {
    "lognormal": LogNormal,
    "mass_proxy": MassProxy,
    "maxbcg": MaxBCG,
    "redmapper": RedMaPPer,
    "signal_to_noise": SignalToNoise,
}
_OPTIONAL: dict[str, Mapping[str, Any]] = {
    "projection": {"blend": Blend},
    "completeness": COMPLETENESS,
    "purity": PURITY,
    "photoz": PHOTOZ,
}
MODEL_OPTIONS = ("selection", *_OPTIONAL)


def model_parts(options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Observation` for these options."""
    parts = {"clean": build_model("selection", options["selection"], SELECTIONS)}
    if not isinstance(parts["clean"], Selection):
        raise InputError("`selection` must derive from cobaya_clusters.selection.base.Selection.")
    for option, models in _OPTIONAL.items():
        value = options[option]
        if not is_off(value):
            parts[option] = build_model(option, value, models)
    return parts


def with_prefix(prefix: Any, labels: Mapping[str, str]) -> dict[str, str]:
    """Names with the prefix before them, and labels with it above them."""
    if not prefix:
        return dict(labels)
    if not (isinstance(prefix, str) and re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII)):
        raise InputError(
            f"`prefix` must be a letter followed by letters, digits or underscores, not {prefix!r}."
        )
    mark = prefix.rstrip("_").replace("_", r"\_")
    return {prefix + name: rf"{{{label}}}^\mathrm{{{mark}}}" for name, label in labels.items()}
