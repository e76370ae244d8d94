"""The options that add probes to the counts."""

import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..options import find_model, is_off
from .base import Measurement

#: In the order in which a joint covariance lists them. Each is imported only if it is used.
PROBE_OPTIONS = {
    "mean_masses": "masses:MeanMasses",
    "lensing": "lensing.probe:Lensing",
    "follow_up": "follow_up.probe:FollowUp",
    "clustering": "clustering.probe:Clustering",
    "candidates": "candidates:Candidates",
}


def make_probes(options: Mapping[str, Any]) -> dict[str, Measurement]:
    """The probes that a likelihood's options ask for, by name. No file is opened for this."""
    chosen = [
        (name, pkgutil.resolve_name(f"{__package__}.{home}"), options[name])
        for name, home in PROBE_OPTIONS.items()
        if not is_off(options.get(name))
    ]
    biased = any(name in ("lensing", "clustering") for name, _, _ in chosen)
    if not (biased or options["probes"] or is_off(options.get("selection_bias"))):
        raise InputError(
            "`selection_bias` acts on `lensing` and `clustering`, and there is neither. For "
            "`mean_masses`, use their `calibration`."
        )
    none_built_in: dict[str, type[Any]] = {}
    own = options["probes"] or {}
    if not isinstance(own, Mapping):
        raise InputError("`probes` must map a name to each of your own, as {sigma_v: my.Probe}.")
    for name, value in own.items():
        if not re.fullmatch(r"[A-Za-z]\w*", str(name), re.ASCII):
            raise InputError(f"`probes`: name '{name}' with letters, digits and underscores only.")
        if not is_off(value):
            cls, settings = find_model(f"probes: {name}", value, none_built_in)
            if not issubclass(cls, Measurement):
                raise InputError(f"`probes: {name}` must derive from cobaya_clusters.Probe.")
            chosen.append((name, cls, settings))
    probes: dict[str, Measurement] = {}
    for option, cls, settings in chosen:
        for name, probe in cls.from_option(option, settings, options).items():
            if name in (*probes, "counts", "catalog", "total"):
                raise InputError(f"`probes`: the name '{name}' is taken. Choose another.")
            probe.name, probe.beside, probes[name] = name, probes, probe
    return probes
