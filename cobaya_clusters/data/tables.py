"""Read and write tables (FITS, ECSV, CSV, plain text), with messages that name the place."""

import csv
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from .text_layout import COMMENT, Layout, find_layout

FilePath = str | os.PathLike[str]
#: One column name, or the names that are accepted for it.
Names = str | Sequence[str]

MAX_ROWS, MAX_TEXT_BYTES = 200_000_000, 2 * 2**30
_FORMATS = {".fits": "fits", ".fit": "fits", ".csv": "ascii.csv", ".ecsv": "ascii.ecsv"}


@dataclass(frozen=True)
class DataTable:
    """A file's columns. Rows are counted from 1, leaving out headers, comments and empty rows."""

    path: Path
    names: tuple[str, ...]
    columns: tuple[Any, ...]
    #: None for FITS and ECSV.
    layout: Layout | None = None
    decimal_comma: bool = False
    units: tuple[str, ...] = ()  #: of FITS and ECSV columns

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def refuse(self, bad: Array, column: Names | int, cause: str) -> None:
        """Stop if any row is `bad`, naming the first one and its value in `column`."""
        if not bad.any():
            return
        index, row, count = self.index(column), int(np.argmax(bad)), int(np.count_nonzero(bad))
        value = self.columns[index][row]
        shown = "an empty or masked entry" if np.ma.is_masked(value) else f"'{value}'"
        others = f" ({count} rows in all)" if count > 1 else ""
        raise self.error(f"data row {row + 1}, {self._label(index)}: {shown}{others} {cause}")

    def has(self, names: Names) -> bool:
        """Whether a column has one of these names, in any letter case."""
        return bool(self._matches(names))

    def index(self, column: Names | int, option: str | None = None) -> int:
        """The position of the one column that matches; `option` is where users can name another."""
        if isinstance(column, int):
            return column
        matches = self._matches(column)
        exact = [i for i in matches if self.names[i] == column]
        if len(exact) == 1 or len(matches) == 1:
            return (exact or matches)[0]
        if matches:
            found = " and ".join(f"'{self.names[i]}'" for i in matches)
            remedy = f"Choose one with `{option}`." if option else "Rename or remove one."
            raise self.error(f"the column is ambiguous: {found} all match. {remedy}")
        wanted = " or ".join(f"'{name}'" for name in _listed(column)[:5])
        if not self.names:
            raise self.error(
                f"a column {wanted} is needed, but no header line has one name for each of the "
                f"{len(self.columns)} columns. Add one, with the same separator as the rows."
            )
        remedy = f" Name the right one with `{option}`." if option else ""
        raise self.error(f"no column {wanted}. The columns are: {', '.join(self.names)}.{remedy}")

    def chosen(self, setting: Any, option: str | None = None, usual: Names = ()) -> int:
        """The index of the column that a user chose by name, or by position counted from 1.

        If `setting` is None, it is the column with one of the `usual` names.
        """
        if isinstance(setting, int | np.integer) and not isinstance(setting, bool):
            if not 1 <= setting <= len(self.columns):
                raise self.error(
                    f"there is no column {setting}{f' (`{option}`)' if option else ''}. "
                    f"Positions run from 1 to {len(self.columns)}."
                )
            return int(setting) - 1
        return self.index(usual if setting is None else str(setting), option)

    def locate(self, *columns: Names) -> list[int]:
        """The positions of these columns: by name, or in this order if the file has no header."""
        if self.layout is not None and self.layout.names_are_comment:
            # Titles and comments are prose, unless they name the columns.
            words = {_key(word) for word in re.split(r"[\s,;|#]+", self.layout.preamble)}
            named = sum(any(_key(name) in words for name in _listed(each)) for each in columns)
            if named < 2:
                if len(self.columns) != len(columns):
                    wanted = ", ".join(_listed(each)[0] for each in columns)
                    raise self.error(
                        f"without a header it must have the {len(columns)} columns {wanted}, "
                        f"but it has {len(self.columns)}. Add a header line that names them."
                    )
                return list(range(len(columns)))
        return [self.index(each) for each in columns]

    def raw_numbers(self, column: Names | int, option: str | None = None) -> Array:
        """A column in the precision and byte order of the file, with NaN for empty entries."""
        index = self.index(column, option)
        values = self._scalars(index)
        if values.dtype.kind not in "fiu":
            return self._parse(index, np.ma.filled(values.astype(str), "nan"))
        if np.ma.is_masked(values):
            return np.ma.filled(values if values.dtype.kind == "f" else values * 1.0, np.nan)
        return np.asarray(values)

    def numbers(
        self, column: Names | int, option: str | None = None, *, infinite: bool = False
    ) -> Array:
        """A column of floats, refusing empty, masked, NaN and (unless allowed) infinite entries."""
        index = self.index(column, option)
        values = self.raw_numbers(index, option).astype(float)
        bad = np.isnan(values) if infinite else ~np.isfinite(values)
        self.refuse(bad, index, "is not a finite number. Correct or remove the row.")
        return values

    def ids(self, column: Names | int, option: str | None = None) -> Array:
        """A column of identifiers: 64-bit integers if the file has numbers, or else strings."""
        index = self.index(column, option)
        values = self._scalars(index)
        self.refuse(np.ma.getmaskarray(values), index, "is no identifier. Fill or remove the row.")
        values = np.asarray(values)
        if values.dtype.kind == "f":
            exact = np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1)
            self.refuse(
                ~(exact & (values == np.round(values))),
                index,
                "is not an exact whole number. Save identifiers as integers or as text.",
            )
        if values.dtype.kind in "fiu" and values.max(initial=0) < 2**63:
            return values.astype(np.int64)
        text = np.char.strip(values.astype(str))
        self.refuse(text == "", index, "is no identifier. Fill or remove the row.")
        return text

    def matrix(self) -> Array:
        """Every column, as finite floats of shape (rows, columns)."""
        return np.column_stack([self.numbers(index) for index in range(len(self.columns))])

    def _matches(self, names: Names) -> list[int]:
        keys = {_key(name) for name in _listed(names)}
        return [i for i, name in enumerate(self.names) if _key(name) in keys]

    def _label(self, index: int) -> str:
        named = self.names and self.names[index]
        return f"column '{self.names[index]}'" if named else f"column {index + 1}"

    def _scalars(self, index: int) -> Array:
        values = self.columns[index]
        if values.ndim != 1:
            raise self.error(
                f"{self._label(index)} holds {values[0].size} values in each row. "
                "Use a column with one."
            )
        return values

    def _parse(self, index: int, text: Array) -> Array:
        entries = [
            entry.replace(",", ".") if self.decimal_comma else entry for entry in text.tolist()
        ]
        values = [_float(entry) for entry in entries]
        bad = np.array([value is None for value in values], dtype=bool)
        cause = "is not a number. Correct or remove the row."
        if bad.any() and "," in entries[int(np.argmax(bad))]:
            cause = (
                "has a comma that may be a decimal comma or a thousands separator. "
                "Save the file with decimal points and no thousands separators."
            )
        self.refuse(bad, index, cause)
        return np.array(values, dtype=float)


def _float(entry: str) -> float | None:
    try:
        return float(entry.lower().replace(".inf", "inf"))
    except ValueError:
        return None


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def existing_file(path: Any, option: str = "file") -> Path:
    """The absolute path of a file that must exist."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`{option}` must be the name of a file, not {path!r}.")
    absolute = Path(path).expanduser().absolute()
    if not absolute.is_file():
        raise InputError(
            f"`{option}`: there is no file {absolute}. "
            "Relative paths start from the working directory."
        )
    return absolute


def read_table(source: Any, option: str = "file", *, hdu: int | str | None = None) -> DataTable:
    """Read a FITS, ECSV, CSV or plain-text table, compressed or not. Its content gives the format.

    `source` may also be a table in memory: an astropy Table, a DataFrame, a structured array or a
    mapping of arrays. `option` names the setting that gave it. `hdu` chooses among FITS tables.
    """
    from astropy.table import Table
    from astropy.utils.data import get_readable_fileobj

    if isinstance(source, Mapping | np.ndarray) or hasattr(source, "columns"):
        try:
            table = Table.from_pandas(source) if hasattr(source, "iloc") else Table(source)
        except (TypeError, ValueError) as error:
            raise InputError(f"`{option}` is not a table ({error}).") from error
        return DataTable(Path(option), tuple(table.colnames), _arrays(table))
    file = existing_file(source, option)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about units and header cards, which are not used
            with get_readable_fileobj(str(file), encoding="binary") as stream:
                start = stream.read(9)
                content = None if start == b"SIMPLE  =" else start + _rest_of_text(file, stream)
            if content is None:
                table = _read_fits(file, hdu)
            else:
                text = _decode(file, content)
                if not text.startswith("# %ECSV"):
                    return _read_text(file, text)
                table = Table.read(text, format="ascii.ecsv")
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, IndexError, EOFError, csv.Error) as error:
        raise InputError(f"{file}: cannot be read as a table ({error}).") from error
    if not table.columns:
        raise InputError(f"{file}: the table has no columns.")
    units = tuple(str(column.unit or "") for column in table.itercols())
    return DataTable(file, tuple(table.colnames), _arrays(table), units=units)


def _rest_of_text(file: Path, stream: Any) -> bytes:
    # The size on disk answers at once, unless the file is compressed.
    if file.stat().st_size <= MAX_TEXT_BYTES:
        content = b"".join(islice(iter(lambda: stream.read(2**20), b""), MAX_TEXT_BYTES // 2**20))
        if not stream.read(1):
            return content
    raise InputError(
        f"{file}: the limit for a text table is {MAX_TEXT_BYTES / 2**30:g} GiB. "
        "Save it as FITS, or keep only the columns that are needed."
    )


def _arrays(table: Any) -> tuple[Any, ...]:
    return tuple(np.asanyarray(getattr(column, "value", column)) for column in table.itercols())


def _read_fits(file: Path, hdu: int | str | None) -> Any:
    from astropy.io import fits
    from astropy.table import Table

    with fits.open(file) as hdus:
        tables = [i for i, h in enumerate(hdus) if isinstance(h, fits.BinTableHDU | fits.TableHDU)]
        if hdu is None and len(tables) != 1:
            listed = ", ".join(f"{i} ({hdus[i].name})" for i in tables)
            choose = f"several tables: {listed}. Choose one with `hdu`; a SACC file goes in `sacc`."
            raise InputError(f"{file}: the FITS file has {choose if tables else 'no table.'}")
        chosen = tables[0] if hdu is None else hdus.index_of(hdu)
        if chosen not in tables:
            raise InputError(f"{file}: `hdu` {hdu} is not a table. The tables are {tables}.")
        if (rows := hdus[chosen].header["NAXIS2"]) > MAX_ROWS:
            raise InputError(f"{file} has {rows} rows; the limit is {MAX_ROWS}. Cut or split it.")
    # Mapping the file leaves the many unused columns of a survey's catalogue on disk.
    return Table.read(file, format="fits", hdu=chosen, memmap=True, mask_invalid=False)


def _decode(file: Path, content: bytes) -> str:
    if b"\0" in content:
        raise InputError(
            f"{file}: this is a binary file (a spreadsheet?) or UTF-16 text. "
            "Save it as FITS, or as CSV in UTF-8."
        )
    text = content.decode("utf-8-sig", errors="backslashreplace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_text(file: Path, text: str) -> DataTable:
    from astropy.io import ascii

    layout = find_layout(text)
    if layout is None:
        raise InputError(f"{file}: the file has no rows.")
    body = text[layout.start :]
    if "#" in body:
        body = COMMENT.sub("", body)
    if layout.delimiter == " ":
        body = body.replace("\t", " ")
    if not body.strip():
        return DataTable(file, layout.names, (np.empty(0),) * layout.width, layout)
    # An open quote would swallow the rows that follow it.
    if body.count('"') % 2:
        raise InputError(f'{file}: a quotation mark (") is never closed. Close or remove it.')
    try:
        table = ascii.read(
            body + "\n", format="no_header", delimiter=layout.delimiter, comment=None, guess=False
        )
        if len(table.columns) != layout.width:
            raise ascii.InconsistentTableError("its rows differ in length")
    except ascii.InconsistentTableError as error:
        for number, line in enumerate(body.split("\n"), layout.preamble.count("\n") + 1):
            if line.strip() and (found := len(layout.split(line))) != layout.width:
                raise InputError(
                    f"{file}: line {number} has {found} entries where other rows have "
                    f"{layout.width}: '{line.strip()[:80]}'. Look for a missing entry, another "
                    "separator or a decimal comma; start a line of text with #."
                ) from error
        raise
    columns = _arrays(table)
    if all(map(np.ma.is_masked, columns)):
        filled = ~np.all([column.mask for column in columns], axis=0)
        columns = tuple(column[filled] for column in columns)
    if str(columns[0][-1]).lower().strip(":") in ("total", "totals", "sum"):
        raise InputError(f"{file}: the last row is a total, not data. Remove it.")
    names = layout.names
    if np.ma.getmaskarray(columns[-1]).all() and not any(names[-1:]):
        names, columns = names[:-1], columns[:-1]  # every line ends in a separator
    commas_in_entries = ('"' if layout.delimiter == "," else ",") in body
    decimal_comma = commas_in_entries and _has_decimal_commas(columns, body)
    return DataTable(file, names, columns, layout, decimal_comma)


def _has_decimal_commas(columns: Iterable[Array], body: str) -> bool:
    """True if no number has a point, and some comma cannot be separating thousands."""
    if re.search(r'(?<![^\s,;|"])[+-]?\d*\.\d', body):
        return False
    decimal = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][+-]?\d+)?")
    text = (np.ma.compressed(column) for column in columns if column.dtype.kind == "U")
    return any(decimal.fullmatch(entry) for column in text for entry in column)


def new_file(path: FilePath, force: bool) -> Path:
    """The absolute path of a file about to be written, with its folder made."""
    file = Path(path).expanduser().absolute()
    if file.exists() and not force:
        raise InputError(f"{file} exists. Choose another name, or overwrite it with --force.")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def write_table(path: FilePath, columns: Mapping[str, Any], *, force: bool = False) -> Path:
    """Write columns, with every digit, as FITS, CSV or ECSV by the suffix, or else plain text."""
    from astropy.table import Table

    file = new_file(path, force)
    table = Table(dict(columns), copy=False)
    # A file of nothing but a comment would not be a table.
    text = "ascii.commented_header" if len(table) else "ascii.basic"
    table.write(file, format=_FORMATS.get(file.suffix.lower(), text), overwrite=True)
    return file
