"""The example inputs, for users who have no clone."""

import shutil
from pathlib import Path

from ..data.output import FilePath, free_paths, new_files
from ..data.paths import installed_examples


def examples(folder: FilePath = "yaml_examples", *, force: bool = False) -> list[Path]:
    """Copy the examples into `folder`. Existing files are replaced only with `force`."""
    home = installed_examples()
    sources = sorted(
        path for path in home.rglob("*") if path.suffix in (".yaml", ".txt", ".csv", ".npy")
    )
    targets = free_paths([Path(folder) / path.relative_to(home) for path in sources], force)
    with new_files(targets, force) as drafts:
        for source, draft in zip(sources, drafts, strict=True):
            shutil.copyfile(source, draft)
    return targets
