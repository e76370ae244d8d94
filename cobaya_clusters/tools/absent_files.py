"""Let a tool go on without files that its input names, where that cannot change its result."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.paths import with_example_paths
from ..probes.options import PROBE_OPTIONS

_KEYWORDS = ("sacc", "model", "rozo07")


def _absent(value: Any) -> Path | None:
    file = with_example_paths(value.get("file") if isinstance(value, Mapping) else value)
    if not isinstance(file, str | Path) or file in _KEYWORDS or Path(file).expanduser().exists():
        return None
    return Path(file).expanduser().absolute()


def forget_absent_files(options: dict[str, Any], output: str | None = None) -> list[Path]:
    """Drop absent data from a likelihood's options, and return their paths.

    A file that holds errors is dropped only if the mock with the prefix `output` is about to write
    it. Otherwise the model's errors would stand in for it, so it stays and is refused.
    """
    forgotten = []

    def forget(settings: dict[str, Any], key: str, ending: str, harmless: bool) -> None:
        path = _absent(settings.get(key))
        coming = output is not None and path == Path(f"{output}_{ending}").expanduser().absolute()
        if path is not None and (coming or harmless):
            if not coming:
                log = logging.getLogger("input")
                log.warning("Going on without `%s`: there is no file %s.", key, path)
            settings[key] = "model" if settings is options and key == "covariance" else None
            forgotten.append(path)

    def visit(name: str, settings: Any) -> None:
        if isinstance(settings, dict):
            own = any(settings.get(key) is not None for key in ("errors", "covariance"))
            # Other probes' tables can hold boosts and flags, or lack bins, which changes the model.
            forget(settings, "data", f"{name}.csv", name == "mean_masses" and (own or has_joint))
            forget(settings, "covariance", f"{name}_covariance.npy", False)
            for inner in settings.items():
                visit(*inner)

    covariance = options.get("covariance", "model")
    has_joint = not (isinstance(covariance, str) and covariance in _KEYWORDS)
    for key in ("counts", "catalog"):
        forget(options, key, f"{key}.csv", True)
    forget(options, "covariance", "covariance.npy", False)
    for name in (*PROBE_OPTIONS, "probes"):
        visit(name, options.get(name))
    return forgotten
