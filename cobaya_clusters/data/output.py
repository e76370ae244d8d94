"""Write a command's files all together or not at all."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import InputError

FilePath = str | os.PathLike[str]


def free_paths(paths: Sequence[FilePath], force: bool) -> list[Path]:
    """The absolute paths, if they may be written. Call it before long work, to fail early."""
    files = [Path(path).expanduser().absolute() for path in paths]
    for file in files:
        if file.is_dir():
            raise InputError(f"{file} is a folder. Choose another name.")
        if file.exists() and not force:
            raise InputError(f"{file} exists. Choose another name, or overwrite it with --force.")
    return files


@contextmanager
def _signals_deferred() -> Iterator[None]:
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {each: signal.signal(each, lambda n, _: caught.append(n)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def new_files(paths: Sequence[FilePath], force: bool) -> Iterator[list[Path]]:
    """Drafts to write, which become `paths` together if the block succeeds.

    Each draft has its file's name, so writers can choose a format by its suffix.
    """
    files = free_paths(paths, force)
    with ExitStack() as stack:
        drafts = []
        for file in files:
            folder = file.resolve().parent  # a rename cannot leave its file system
            folder.mkdir(parents=True, exist_ok=True)
            scratch = stack.enter_context(TemporaryDirectory(prefix=".unfinished_", dir=folder))
            drafts.append(Path(scratch) / file.name)
        yield drafts
        with _signals_deferred():
            for draft, file in zip(drafts, files, strict=True):
                draft.replace(file.resolve())
