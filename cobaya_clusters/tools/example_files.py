"""The example inputs, for users who have no clone."""

import shutil
from importlib import import_module
from pathlib import Path

from ..data.tables import FilePath, new_file


def installed_examples() -> Path:
    """The package's own folder of examples."""
    return Path(next(iter(import_module("cobaya_clusters_examples").__path__)))


def examples(folder: FilePath = "yaml_examples", *, force: bool = False) -> list[Path]:
    """Copy the examples into `folder`. Existing files are replaced only with `force`."""
    home = installed_examples()
    sources = sorted(path for path in home.rglob("*") if path.suffix in (".yaml", ".txt"))
    targets = [new_file(Path(folder) / path.relative_to(home), force) for path in sources]
    for source, target in zip(sources, targets, strict=True):
        shutil.copyfile(source, target)
    return targets
