"""Where the header and the rows of a plain-text table are, and what separates its columns.

astropy can guess these too, but it takes a title for the header and a bad first row for a title.
"""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from statistics import mode

#: A spreadsheet's error values (#N/A, #REF!, ...) are data, and must not vanish as comments.
COMMENT = re.compile(r"^[ \t]*#(?!N/A|[A-Z/0]+[!?](?:[,;\t|]|$)).*$", re.MULTILINE)
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|\.?inf(inity)?|nan)", re.IGNORECASE)
_FILLED_LINE = re.compile(r"^.*[^\s,;|].*$", re.MULTILINE)
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """`start` is the offset of the first data row; `preamble` is all the text above it."""

    delimiter: str
    width: int
    names: tuple[str, ...]
    names_are_comment: bool
    start: int
    preamble: str

    def split(self, line: str) -> list[str]:
        return _split(line, self.delimiter)


def find_layout(text: str) -> Layout | None:
    """The layout of a table whose lines end in \\n, or None if it has no rows."""
    filled = (line for line in _FILLED_LINE.finditer(text) if not COMMENT.match(line[0]))
    lines = list(islice(filled, _SAMPLE_ROWS))
    if not lines:
        return None
    # Titles and headers come first, so the later half shows what a data row looks like.
    typical = [line[0] for line in lines[len(lines) // 2 :]][::-1]
    delimiter = _delimiter(typical)
    width = mode(len(_split(line, delimiter)) for line in typical)
    usual_numbers = mode(_numbers(_split(line, delimiter)) for line in typical)
    rows = [_split(line[0], delimiter) for line in lines]

    def could_be_names(cells: list[str]) -> bool:
        words = sum(any(map(str.isalpha, cell)) for cell in cells)
        return len(cells) == width and not _numbers(cells) and words >= min(2, width)

    if usual_numbers:
        first = next(i for i, row in enumerate(rows) if _numbers(row) >= usual_numbers)
        headers = [i for i in range(first) if could_be_names(rows[i])][-1:]
    else:
        headers = [i for i, row in enumerate(rows) if could_be_names(row)][:1]
    if headers:
        start = lines[headers[0]].end()
        return Layout(delimiter, width, tuple(rows[headers[0]]), False, start, text[:start])

    # Only a line that is mostly words, and above any comment that names the columns, is a title.
    # Anything else is a row, if perhaps a bad one.
    for line, row in zip(lines, rows, strict=True):
        start = line.start()
        comments = [each.lstrip("# \t") for each in COMMENT.findall(text[:start])]
        candidates = [_split(comment, each) for comment in comments for each in (" ", delimiter)]
        names = next(filter(could_be_names, reversed(candidates)), [])
        if names or not _is_title(row, usual_numbers) or (len(row) == width and _numbers(row)):
            break
    return Layout(delimiter, width, tuple(names), True, start, text[:start])


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _is_title(cells: list[str], usual_numbers: int) -> bool:
    found = _numbers(cells)
    words = sum(map(bool, cells)) - found
    return found <= words and found < usual_numbers and not _numbers(cells[:1])


def _delimiter(rows: list[str]) -> str:
    for delimiter in "\t;|,":
        if 2 * sum(len(_split(row, delimiter)) > 1 for row in rows) <= len(rows):
            continue
        # Blanks separate "0,25 30,1" and "0.25 30.1<tab>7", whatever else they hold.
        row = next(row for row in rows if delimiter in row)
        only_numbers = _numbers(row.split()) == len(row.split())
        if not (only_numbers and any(" " in cell for cell in _split(row, delimiter))):
            return delimiter
    return " "
