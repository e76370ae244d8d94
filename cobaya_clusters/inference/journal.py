"""Results kept on disk as they arrive, so that a run can be repeated without computing them."""

from contextlib import suppress
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ..aliases import Array


class Journal:
    """A file of arrays, only ever added to. With no `path` it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    def read(self) -> list[Array]:
        """The arrays in order. One that a kill cut short is dropped, from the file too."""
        arrays: list[Array] = []
        if self._path is not None and self._path.is_file():
            with self._path.open("r+b") as stream:
                whole = 0
                with suppress(EOFError, ValueError, SyntaxError, TokenError):
                    while True:
                        arrays.append(np.lib.format.read_array(stream))
                        whole = stream.tell()
                stream.truncate(whole)
        return arrays

    def add(self, array: Array) -> None:
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as stream:
                np.save(stream, array)

    def clear(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
