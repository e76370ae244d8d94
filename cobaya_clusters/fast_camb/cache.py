"""A folder of arrays that any number of processes may share, interrupt or damage."""

import hashlib
import logging
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array

_NAME = "name of this entry"

_log = logging.getLogger("fastcamb")


def default_folder() -> Path:
    if chosen := os.environ.get("COBAYA_CLUSTERS_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "cobaya_clusters"


def _describe(value: Any) -> Any:
    """Plain data that is the same for equal values in any process."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return sorted((str(name), _describe(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if isinstance(value, Path):
        with open(value, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if value is None or isinstance(value, int | float | str):
        return value
    from joblib.externals import cloudpickle

    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()


def key(*parts: Any) -> str:
    """A name for any data, with the contents of `Path`s."""
    return hashlib.sha256(repr(_describe(parts)).encode()).hexdigest()[:24]


@dataclass
class Cache:
    """Entries are .npz files, whole or absent: each is renamed into place once it is written."""

    folder: Path
    writable: bool = True

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.npz"

    def __contains__(self, name: str) -> bool:
        return os.path.exists(self._path(name))

    def names(self, prefix: str) -> list[str]:
        """The entries whose names start so, newest first."""
        with suppress(OSError):  # anyone may delete a file at any time
            paths = sorted(self.folder.glob(f"{prefix}*.npz"), key=os.path.getmtime, reverse=True)
            return [path.stem for path in paths]
        return []

    def load(self, name: str) -> dict[str, Array] | None:
        """The entry, or None if it is absent, fails its checksums or is another entry's copy."""
        if name not in self:
            return None
        # Damage shows as almost any error of zipfile or NumPy.
        with suppress(Exception), open(self._path(name), "rb") as file, np.load(file) as archive:
            arrays = dict(archive)
            if archive.zip.testzip() is None and arrays.pop(_NAME) == key(name, sorted(arrays)):
                return arrays
        _log.warning("The cache file %s is damaged, and is made again.", self._path(name))
        return None

    def save(self, name: str, arrays: Mapping[str, Array]) -> None:
        if not self.writable:
            return
        path = self._path(name)
        partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        labelled: dict[str, Any] = {**arrays, _NAME: key(name, sorted(arrays))}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(partial, "wb") as file:
                np.savez(file, **labelled)
            partial.replace(path)
        except OSError as error:
            self.writable = False
            _log.warning(
                "Cannot write the cache (%s), so the next run must train again. "
                "Set `cache_folder` or COBAYA_CLUSTERS_CACHE to a folder that you can write.",
                error,
            )
        finally:
            with suppress(OSError):
                partial.unlink()
