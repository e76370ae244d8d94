"""Write a command's files all together or not at all."""

import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import InputError

FilePath = str | os.PathLike[str]

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def free_paths(paths: Sequence[FilePath], force: bool) -> list[Path]:
    """The absolute paths, if they may be written. Call it before long work, to fail early."""
    files = [Path(path).expanduser().absolute() for path in paths]
    for file in files:
        if file.exists() and not file.is_file():
            kind = "a folder" if file.is_dir() else "not an ordinary file"
            raise InputError(f"{file} is {kind}. Choose another name.")
        if file.exists() and not force:
            raise InputError(f"{file} exists. Choose another name, or overwrite it with --force.")
        folder = next(parent for parent in file.resolve().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{file}: {folder} is not a folder that can be written to.")
    if len({file.resolve() for file in files}) < len(files):
        raise InputError(f"Two of these are one file: {', '.join(map(str, files))}. Rename one.")
    return files


@contextmanager
def new_files(
    paths: Sequence[FilePath], force: bool, *, stale: Sequence[FilePath] = ()
) -> Iterator[list[Path]]:
    """Drafts to write, which become `paths` together if the block succeeds.

    Each draft has its file's name, so writers can choose a format by its suffix. `stale` are files
    of an earlier run that must not pass for part of this one; they go when the drafts arrive.
    """
    files = free_paths(paths, force)
    targets = [file.resolve() for file in files]  # a symbolic link stays one
    removed = [file for file in free_paths(stale, force) if file not in files]
    unhandled = [number for number in _STOPS if signal.getsignal(number) == signal.SIG_DFL]
    with _handling(unhandled, _exit), ExitStack() as stack:
        slots = {}
        for file in (*targets, *removed):
            file.parent.mkdir(parents=True, exist_ok=True)  # a rename cannot leave its file system
            scratch = TemporaryDirectory(prefix=".unfinished_", dir=file.parent)
            slots[file] = Path(stack.enter_context(scratch))
        drafts = [slots[target] / file.name for file, target in zip(files, targets, strict=True)]
        yield drafts
        free_paths(paths, force)  # another run may have written them meanwhile
        for draft, target in zip(drafts, targets, strict=True):
            with draft.open("r+b") as stream:
                os.fsync(stream.fileno())  # some file systems report a full disk only now
            if target.exists():
                shutil.copymode(target, draft)
        # All old files leave before a new one arrives, so that not even `kill -9` can mix them.
        old = [file for file in slots if file.exists() and len(slots) > 1]
        moves = [(file, slots[file] / f"old_{file.name}"[:200]) for file in old]
        _move_all([*moves, *zip(drafts, targets, strict=True)])


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make every move or none, putting off Ctrl-C until then."""
    caught: list[int] = []
    with _handling(_STOPS, lambda number, _: caught.append(number)), ExitStack() as undo:
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()
    if caught:
        signal.raise_signal(caught[0])


def _exit(number: int, _: Any) -> None:
    """End as the signal would, but through the code that removes the drafts."""
    raise SystemExit(128 + number)


@contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if signal.getsignal(number) is not None:  # None: set outside Python, as by MPI
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
