"""The files that a component's options name."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

_EXAMPLES = "examples:"


def installed_examples() -> Path:
    """The package's own folder of examples."""
    return Path(next(iter(import_module("cobaya_clusters_examples").__path__)))


def with_example_paths(value: Any) -> Any:
    """A copy of these options, in which "examples:NAME" is that file of the installed examples."""
    if isinstance(value, Mapping):
        return {key: with_example_paths(each) for key, each in value.items()}
    if isinstance(value, str) and value.startswith(_EXAMPLES):
        return str(installed_examples() / value.removeprefix(_EXAMPLES))
    return value


def named_files(value: Any) -> Iterator[str]:
    """Every existing file that these options name, however deeply."""
    if isinstance(value, Mapping):
        value = [each for _, each in sorted(value.items(), key=lambda item: str(item[0]))]
    if isinstance(value, list | tuple):
        for each in value:
            yield from () if isinstance(each, float) else named_files(each)
    elif isinstance(value, str | os.PathLike) and os.path.isfile(os.path.expanduser(value)):
        yield os.path.expanduser(value)


def digest_of_files(options: Any, settings: Any = None) -> str:
    """A short hash of the contents of every file that `options` name, and of `settings`."""
    text = json.dumps(
        settings,
        sort_keys=True,
        default=lambda x: np.asarray(x, object).tolist() if np.ndim(x) else str(x),
    )
    digest = hashlib.sha256(text.encode())
    for path in named_files(with_example_paths(options)):
        with open(path, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]
