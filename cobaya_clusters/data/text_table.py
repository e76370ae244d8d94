"""Read the rows of a plain-text table in blocks, keeping only the columns that are asked for."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from .text_layout import NO_ROW, Layout, find_layout, split

MAX_TEXT_BYTES = 2 * 2**30
_BLOCK_BYTES = 2**22
_MAX_CELL_LINES = 100
_TOTAL = re.compile(r'\s*"?((sub|grand )?totals?|sum):?"?[\s,;|]', re.IGNORECASE)


class TextColumns(Sequence[Array]):
    """The columns of a file. Those of a large file are read when they are first needed."""

    def __init__(self, file: Path) -> None:
        self.file = file
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise too_large(file)
        with self._blocks() as blocks:
            lines, is_whole = next(blocks, []), next(blocks, None) is None
        if (layout := find_layout(lines)) is None:
            raise InputError(f"{file}: the file has no rows.")
        self.layout: Layout = layout
        #: Comments among the rows that have as many entries as a row.
        self.commented_rows = 0
        columns = self._parse(lines, 0, range(layout.width))
        self.names, self._width = layout.names, layout.width
        if len(columns[0]) and np.ma.getmaskarray(columns[-1]).all() and not any(self.names[-1:]):
            self.names, self._width = self.names[:-1], self._width - 1  # lines end in a separator
        self.decimal_comma = _has_decimal_commas(columns, lines[layout.start :], layout.delimiter)
        self._loaded = dict(enumerate(columns)) if is_whole else {}

    def __len__(self) -> int:
        return self._width

    def __getitem__(self, index: Any) -> Any:
        index = range(self._width)[index]
        if index not in self._loaded:
            self.load(range(self._width))
        return self._loaded[index]

    def rows(self) -> int:
        return len(next(iter(self._loaded.values())) if self._loaded else self[0])

    def load(self, indices: Iterable[int]) -> None:
        """Read these columns, in one pass."""
        if not (wanted := sorted(set(indices) - set(self._loaded))):
            return
        parts, offset, self.commented_rows = [], 0, 0
        with self._blocks() as blocks:
            for lines in blocks:
                parts.append(self._parse(lines, offset, wanted))
                offset += len(lines)
        for index, pieces in zip(wanted, zip(*parts, strict=True), strict=True):
            self._loaded[index] = np.ma.concatenate([piece for piece in pieces if len(piece)])

    @contextmanager
    def _blocks(self) -> Iterator[Iterator[list[str]]]:
        from astropy.utils.data import get_readable_fileobj

        def blocks(stream: io.TextIOWrapper) -> Iterator[list[str]]:
            size = 0
            while text := stream.read(_BLOCK_BYTES):
                text += stream.readline(_BLOCK_BYTES)
                if text.count('"') % 2:  # a quoted cell may go on in the next lines
                    for line in islice(stream, _MAX_CELL_LINES):
                        text += line
                        if line.count('"') % 2:
                            break
                if (size := size + len(text)) > MAX_TEXT_BYTES:
                    raise too_large(self.file)
                if "\0" in text:
                    raise InputError(
                        f"{self.file}: this is a binary file (a spreadsheet?), a damaged one or "
                        "UTF-16 text. Save it as FITS, or as CSV in UTF-8."
                    )
                yield io.StringIO(text).readlines()

        with readable(self.file), get_readable_fileobj(str(self.file), encoding="binary") as raw:
            yield blocks(io.TextIOWrapper(raw, "utf-8-sig", errors="backslashreplace"))

    def _parse(self, lines: list[str], offset: int, wanted: Sequence[int]) -> list[Array]:
        """The wanted columns of a block that has `offset` lines above it."""
        from astropy.io import ascii

        layout = self.layout
        start = max(layout.start - offset, 0)
        if layout.delimiter == "\t":  # a stray tab at the end of a line cannot be seen
            lines = [
                x[:-2] + "\n" if x.count("\t") == layout.width and x.endswith("\t\n") else x
                for x in lines
            ]
        rows = [line for line in lines[start:] if not NO_ROW.match(line)]
        if len(rows) < len(lines) - start:
            self._count_commented(lines[start:], rows[:1])
        if not rows:
            return [np.empty(0)] * len(wanted)
        if _TOTAL.match(rows[-1]):
            raise InputError(f"{self.file}: the last row is a total, not data. Remove it.")
        # astropy strips tabs from the ends of a line, and with them its empty cells.
        delimiter = "\1" if layout.delimiter == "\t" else layout.delimiter
        body = "".join(rows) + "\n"
        try:
            table = ascii.read(
                body.replace("\t", delimiter) if delimiter in " \1" else body,
                format="no_header",
                delimiter=delimiter,
                names=[f"c{i}" for i in range(layout.width)],
                include_names=[f"c{i}" for i in wanted],
                comment=None,
                guess=False,
            )
        except ValueError:
            self._count_rows(lines[start:], offset + start)
            raise
        if len(table) != len(rows) and len(table) != self._count_rows(
            lines[start:], offset + start
        ):
            raise InputError(f'{self.file}: rows are lost at a quotation mark ("). Remove it.')
        return [column.value for column in table.itercols()]

    def _count_commented(self, lines: list[str], first_row: list[str]) -> None:
        has_names = any(row.lstrip('" ')[:1].isalpha() for row in first_row)
        for line in (line for line in lines if "#" in line and NO_ROW.match(line)):
            cells = split(line.lstrip("# \t"), self.layout.delimiter)
            if len(cells) == self.layout.width:
                if has_names and line[1:2].isdigit() and cells[0].isdigit():
                    raise InputError(
                        f"{self.file}: '{line.strip()[:80]}' may be a comment, or a row whose name "
                        "begins with #. Remove the line, or put the name in quotation marks."
                    )
                self.commented_rows += 1

    def _count_rows(self, lines: list[str], offset: int) -> int:
        """Count the rows slowly, stopping at the first line that is at fault."""
        delimiter, width = self.layout.delimiter, self.layout.width
        numbers = [i for i, line in enumerate(lines) if not NO_ROW.match(line)]
        rows = [lines[i] for i in numbers]
        if delimiter == " ":
            rows = [row.replace("\t", " ").strip() + "\n" for row in rows]
        reader = csv.reader([*rows, "\n"], delimiter=delimiter, skipinitialspace=True)
        count = done = 0
        while done < len(rows):
            place = f"{self.file}: line {offset + numbers[done] + 1}"
            try:
                cells = next(reader)
                # A cell may hold a line break, but not other rows, nor the end of the file.
                parts = (row.replace('"', "'") for row in rows[done : reader.line_num])
                whole = sum(len(split(part, delimiter)) >= width for part in parts)
                is_open = whole > 1 or reader.line_num > len(rows)
            except csv.Error:
                is_open = True
            if is_open:
                raise InputError(
                    f'{place}: a quotation mark (") is not closed, and would swallow the rows '
                    "below it. Close or remove it."
                )
            if len(cells) != width:
                raise InputError(
                    f"{place} has {len(cells)} entries where other rows have {width}: "
                    f"'{rows[done].strip()[:80]}'. Look for a missing entry, another separator or "
                    "a decimal comma; start a line of text with #."
                )
            count, done = count + 1, reader.line_num
        return count


def too_large(file: Path) -> InputError:
    return InputError(
        f"{file}: the limit for a text table is {MAX_TEXT_BYTES / 2**30:g} GiB. "
        "Save it as FITS, or keep only the columns that are needed."
    )


@contextmanager
def readable(file: Path, what: str = "a table") -> Iterator[None]:
    """Turn whatever a library raises about a damaged file into a message that names the file."""

    try:
        with warnings.catch_warnings(action="ignore"):  # about header cards that are not used
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{file}: cannot be read as {what} ({cause}).") from error


def _has_decimal_commas(columns: Iterable[Array], lines: list[str], delimiter: str) -> bool:
    """True if no number has a point, and some comma cannot be separating thousands."""
    body = "".join(line for line in lines if not NO_ROW.match(line))
    if ('"' if delimiter == "," else ",") not in body or re.search(
        r'(?<![^\s,;|"])[+-]?\d*\.\d', body
    ):
        return False
    decimal = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][+-]?\d+)?")
    text = (np.ma.compressed(column) for column in columns if column.dtype.kind == "U")
    return any(decimal.fullmatch(entry) for column in text for entry in column)
