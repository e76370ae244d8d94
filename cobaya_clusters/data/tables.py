"""Read and write tables, with messages that name the place."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..options import build
from .output import new_files
from .screening import placeholders
from .table_formats import TEXT, find_format, read_astropy
from .text_layout import EMPTY, Layout
from .text_table import TextColumns, readable
from .units import convert

FilePath = str | os.PathLike[str]
#: One column name, or the names that are accepted for it.
Names = str | Sequence[str]

_FORMATS = {".fits": "fits", ".fit": "fits", ".csv": "ascii.csv", ".ecsv": "ascii.ecsv"}
_NAME_AND_UNIT = re.compile(r"(.+?)[\s_]*(?:\[(.+)\]|\((.+)\))")


@dataclass(frozen=True)
class TableFile:
    """The settings of any option that takes a table."""

    file: str
    format: str | None = None
    hdu: int | str | None = None


@dataclass(frozen=True)
class DataTable:
    """A file's columns. Rows are counted from 1, leaving out headers, comments and empty rows."""

    path: Path
    names: tuple[str, ...]
    columns: Sequence[Any]
    #: None unless the file is plain text.
    layout: Layout | None = None
    decimal_comma: bool = False
    units: tuple[str, ...] = ()  #: as stated, or "" for none
    meta: Mapping[str, Any] = field(default_factory=dict)  #: the header's keywords

    def __len__(self) -> int:
        if isinstance(self.columns, TextColumns):
            return self.columns.rows()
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

    def load(self, indices: Iterable[int]) -> None:
        """Say which columns are needed, so that the rest of a large text file is left unread."""
        if isinstance(self.columns, TextColumns):
            self.columns.load(indices)

    def refuse_placeholders(self, column: Names | int, among: Array | bool = True) -> None:
        """Stop at a mark for a missing value, such as -99 or 9999.9, in the rows `among`."""
        bad = placeholders(self.raw_numbers(column)) & among
        self.refuse(bad, column, "is a placeholder for a missing value. Correct or remove the row.")

    def split_units(self) -> "DataTable":
        """The table with headings such as `area [sr]` parted into a name and a unit."""
        parts = [_NAME_AND_UNIT.fullmatch(name) for name in self.names]
        names = tuple(part[1] if part else self.names[i] for i, part in enumerate(parts))
        units = tuple(part[2] or part[3] if part else self.unit(i) for i, part in enumerate(parts))
        return replace(self, names=names, units=units)

    def unit(self, column: Names | int) -> str:
        """The unit that the file states for a column, or ""."""
        index = self.index(column)
        stated = self.units[index] if index < len(self.units) else ""
        return stated if stated.strip("- ") else ""  # VizieR writes --- for none

    def in_unit(
        self, column: Names | int, unit: str, h: float | None = None, *, default: str | None = None
    ) -> Array:
        """A column converted from its stated unit, or else from `default`; NaN where empty."""
        index = self.index(column)
        values = self.raw_numbers(index).astype(float)
        try:
            return convert(values, self.unit(index) or default or unit, unit, h)
        except ValueError as error:
            raise self.error(f"{self._label(index)} {error}.") from None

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
        entries = text.tolist()
        if self.decimal_comma:
            entries = [entry.replace(",", ".") for entry in entries]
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
    text = entry.strip().lower()
    if not text or text in EMPTY:
        return np.nan
    try:  # YAML's infinity, Fortran's exponent and a typeset minus
        return float(text.replace(".inf", "inf").replace("d", "e").replace("\u2212", "-"))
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


def names_a_file(value: Any) -> bool:
    """Whether an option's value is a file's name, or a mapping with the key `file`."""
    file = value.get("file") if isinstance(value, Mapping) else value
    return isinstance(file, str | os.PathLike)


def read_table(
    source: Any, option: str = "file", *, hdu: int | str | None = None, format: str | None = None
) -> DataTable:
    """Read plain text or any table that astropy reads. Its content gives the format.

    `source` is a file's name, a mapping of `file`, `format` and `hdu`, or a table in memory: an
    astropy Table, a DataFrame, a structured array or a mapping of arrays. `option` names the
    setting that gave it. `hdu` chooses among the tables of a FITS, HDF5 or VOTable file.
    """
    from astropy.table import Table

    if isinstance(source, Mapping) and names_a_file(source):
        settings = build(option, source, TableFile)
        source, format, hdu = settings.file, settings.format, settings.hdu
    if isinstance(source, Mapping | np.ndarray) or hasattr(source, "columns"):
        try:
            table = Table.from_pandas(source) if hasattr(source, "isnull") else Table(source)
        except (TypeError, ValueError) as error:
            raise InputError(f"`{option}` is not a table ({error}).") from error
        return _from_astropy(Path(option), table)
    file = existing_file(source, option)
    with readable(file):
        format = find_format(file, format, option)
        if hdu is not None and format not in ("fits", "hdf5", "votable"):
            raise InputError(f"{file}: it holds one table, so leave `hdu` out.")
        if format not in TEXT:
            return _from_astropy(file, read_astropy(file, format, hdu))
        text = TextColumns(file)
    return DataTable(file, text.names, text, text.layout, text.decimal_comma, text.layout.units)


def _from_astropy(path: Path, table: Any) -> DataTable:
    if not table.columns:
        raise InputError(f"{path}: the table has no columns.")
    columns = tuple(np.asanyarray(getattr(column, "value", column)) for column in table.itercols())
    units = tuple(str(getattr(column, "unit", None) or "") for column in table.itercols())
    return DataTable(path, tuple(table.colnames), columns, units=units, meta=table.meta)


def write_table(path: FilePath, columns: Mapping[str, Any], *, force: bool = False) -> Path:
    """Write columns, with every digit, as FITS, CSV or ECSV by the suffix, or else plain text."""
    from astropy.table import Table

    table = Table(dict(columns), copy=False)
    # A file of nothing but a comment would not be a table.
    text = "ascii.commented_header" if len(table) else "ascii.basic"
    with new_files([path], force) as (draft,):
        table.write(draft, format=_FORMATS.get(draft.suffix.lower(), text))
    return Path(path).expanduser().absolute()
