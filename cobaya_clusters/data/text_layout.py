"""Where the header and the rows of a plain-text table are, and what separates its columns.

astropy can guess these too, but it takes a title for the header and a bad first row for a title.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

#: A comment or an empty row. A spreadsheet's error values (#N/A, #REF!, ...) are data.
NO_ROW = re.compile(r'[ \t]*#(?!N/A|[A-Z/0]+[!?](?:[,;\t|]|$))|[\s,;|"]*$')
#: What R, astropy, SQL and Python write for an empty cell.
EMPTY = ("na", "--", "null", "none")
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)([ed][+-]?\d+)?|\.?inf(inity)?|nan)", re.I)
_RULE = re.compile(r"[\s,;|+:]*[-=]{2}[-=\s,;|+:]*$")


@dataclass(frozen=True)
class Layout:
    """`start` is the number of lines above the first data row, and `preamble` their text."""

    delimiter: str
    width: int
    names: tuple[str, ...]
    names_are_comment: bool
    start: int
    preamble: str
    units: tuple[str, ...] = ()


def find_layout(lines: Sequence[str]) -> Layout | None:
    """The layout of a table that begins with these lines, or None if it has no rows."""
    filled = [i for i, line in enumerate(lines) if not NO_ROW.match(line)][:200]
    if not filled:
        return None
    # Titles and headers come first, so the later half shows what a data row looks like.
    typical = [lines[i] for i in filled[len(filled) // 2 :]][::-1]
    delimiter = _delimiter(typical)
    width = mode(len(split(line, delimiter)) for line in typical)
    usual = mode(_numbers(split(line, delimiter)) for line in typical)
    rows = {i: split(lines[i], delimiter) for i in filled}

    def are_names(cells: list[str]) -> bool:
        return len(cells) == width and not _numbers(cells) and _words(cells) >= min(2, width)

    def layout(names: Sequence[str], comment: bool, start: int, *units: str) -> Layout:
        return Layout(delimiter, width, tuple(names), comment, start, "".join(lines[:start]), units)

    first = next(i for i in filled if _numbers(rows[i]) >= usual) if usual else filled[-1] + 1
    above = [i for i in filled if i < first]
    headers = [i for i in above if are_names(rows[i])]
    for rule in (i for i in above if headers and i > headers[0] and _RULE.match(lines[i])):
        if rule - 2 in headers and delimiter != " ":  # VizieR: names, units and dashes
            return layout(rows[rule - 2], False, rule + 1, *split(lines[rule - 1], delimiter))
        return layout(rows[max(i for i in headers if i < rule)], False, rule + 1)
    if headers:
        header = max(reversed(headers), key=lambda i: _words(rows[i])) if usual else headers[0]
        return layout(rows[header], False, header + 1)

    # Only a line that is mostly words, and above any comment that names the columns, is a title.
    # Anything else is a row, if perhaps a bad one.
    for i, row in rows.items():
        comments = [line.lstrip("# \t") for line in lines[:i] if NO_ROW.match(line)]
        candidates = [split(comment, each) for comment in comments for each in (" ", delimiter)]
        names = next(filter(are_names, reversed(candidates)), [])
        found, cells = _numbers(row), sum(map(bool, row))
        is_title = 2 * found <= cells and found < usual and not _numbers(row[:1])
        if names or not is_title or (len(row) == width and _words(row) < cells):
            break
    return layout(names, True, i)


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line."""
    line = line.replace("\t", " ").strip() if delimiter == " " else line.rstrip("\n")
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _words(cells: list[str]) -> int:
    named = (cell for cell in cells if cell.lower() not in (*EMPTY, "n/a", "#n/a"))
    return sum(any(map(str.isalpha, cell)) and not _NUMBER.fullmatch(cell) for cell in named)


def _delimiter(rows: list[str]) -> str:
    for delimiter in "\t;|,":
        if 2 * sum(len(split(row, delimiter)) > 1 for row in rows) <= len(rows):
            continue
        # Blanks separate "0,25 30,1" and "0.25 30.1<tab>7", whatever else they hold.
        row = next(row for row in rows if delimiter in row)
        only_numbers = _numbers(row.split()) == len(row.split())
        if not (only_numbers and any(" " in cell for cell in split(row, delimiter))):
            return delimiter
    return " "
