"""Tables in the formats that describe themselves, read by astropy."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..options import unknown
from .text_table import MAX_TEXT_BYTES, too_large

MAX_ROWS = 250_000_000  # a HEALPix map of nside 4096 has 201 million
#: Formats that `text_table` reads, since astropy lets a stray quotation mark swallow rows.
TEXT = ("text", "csv", "tsv", "ascii.csv", "ascii.tab")
#: How the files of each format begin.
_SIGNATURES = {
    "fits": rb"SIMPLE  =",
    "hdf5": rb"\x89HDF",
    "parquet": rb"PAR1",
    "ascii.ecsv": rb"# %ECSV",
    "ascii.html": rb"(?is)\s*<(!doctype html|html|table)",
    "votable": rb"(?s)\s*<.*<(\w+:)?VOTABLE",
    "ascii.cds": rb"(?s).*\nByte-by-byte Description",
    "ascii.ipac": rb"(\\.*\n|[ \r]*\n)*\|.*\n\|[ -]*(?i:int|long|double|float|real|char|.)[ -]*\|"
    rb".*\n(\|.*\n)*+ ",
    "ascii.aastex": rb"\s*\\begin\{deluxetable",
    "ascii.latex": rb"\s*\\begin\{tab",
}


def find_format(file: Path, stated: str | None, option: str) -> str:
    """The astropy name of the stated format, or of the one that the file's start shows."""
    from astropy.io import registry
    from astropy.table import Table
    from astropy.utils.data import get_readable_fileobj

    if stated is not None:
        known = [*TEXT, *registry.get_formats(Table, "Read")["Format"].tolist()]
        for name in (f"ascii.{stated}".lower(), str(stated).lower()):
            if name in known:
                return name
        raise unknown(f"`{option}` format", stated, known)
    with get_readable_fileobj(str(file), encoding="binary") as stream:
        start = stream.read(2**16).removeprefix(b"\xef\xbb\xbf")
    return next((name for name, mark in _SIGNATURES.items() if re.match(mark, start)), "text")


def read_astropy(file: Path, format: str, hdu: int | str | None) -> Any:
    """The astropy Table in a file. `hdu` chooses one where there are several."""
    from astropy.table import Table

    if format == "fits":
        # Mapping the file leaves the many unused columns of a survey's catalogue on disk.
        chosen = _fits_table(file, hdu)
        return Table.read(file, format=format, hdu=chosen, memmap=True, mask_invalid=False)
    if format == "hdf5":
        return _read_hdf5(file, hdu)
    if format != "parquet" and file.stat().st_size > MAX_TEXT_BYTES:
        raise too_large(file)
    if format == "votable":
        from astropy.io import votable

        tables = list(votable.parse(str(file), verify="ignore").iter_tables())
        chosen = _choose(file, {i: str(table.name) for i, table in enumerate(tables)}, hdu)
        return tables[chosen].to_table(use_names_over_ids=True)
    if not format.startswith("ascii"):
        return Table.read(file, format=format)

    from astropy.utils.data import get_file_contents

    text = get_file_contents(str(file), encoding="binary").decode("utf-8-sig", "backslashreplace")
    if format in ("ascii.cds", "ascii.mrt") and "Byte-by-byte Description" not in text:
        return Table.read(file, format="ascii.cds", readme=str(file.with_name("ReadMe")))
    if format == "ascii.html" and text.lower().count("<table") > 1:
        raise InputError(f"{file}: the page has several tables. Keep one.")
    lines = text.splitlines()
    if not re.search("cds|mrt|ipac|tex|html|fixed|rst", format):  # these have no quoting
        for number, line in enumerate(lines, 1):
            if line.count('"') % 2 and not line.lstrip().startswith("#"):
                raise InputError(
                    f'{file}: line {number}: a quotation mark (") is not closed, and would swallow '
                    "the rows below it. Close or remove it."
                )
    return Table.read(lines, format=format, **({} if format == "ascii" else {"guess": False}))


def _choose(file: Path, tables: dict[int, str], hdu: int | str | None) -> int:
    """The number of the only table, or of the one that has `hdu` as its number or name."""
    wanted = str(hdu).strip("/").lower()
    found = [i for i, name in tables.items() if hdu is None or wanted in (str(i), name.lower())]
    if len(found) == 1:
        return found[0]
    if not tables:
        raise InputError(f"{file}: the file has no table.")
    listed = ", ".join(f"{i} ({name})" for i, name in tables.items())
    if hdu is None:
        raise InputError(
            f"{file}: the file has several tables: {listed}. Choose one with `hdu`; "
            "a SACC file goes in `sacc`."
        )
    raise InputError(f"{file}: `hdu` {hdu} is not a table. The tables are {listed}.")


def _fits_table(file: Path, hdu: int | str | None) -> int:
    from astropy.io import fits

    with fits.open(file) as hdus:
        kinds = fits.BinTableHDU | fits.TableHDU
        chosen = _choose(file, {i: h.name for i, h in enumerate(hdus) if isinstance(h, kinds)}, hdu)
        if (rows := hdus[chosen].header["NAXIS2"]) > MAX_ROWS:
            raise InputError(f"{file} has {rows} rows; the limit is {MAX_ROWS}. Cut or split it.")
    return chosen


def _read_hdf5(file: Path, hdu: int | str | None) -> Any:
    """A compound data set, as astropy and pandas write it, or a group of one for each column."""
    import h5py
    from astropy.table import Table

    with h5py.File(file) as root:
        paths: list[str] = []
        root.visit(paths.append)
        arrays = [root[path] for path in paths if isinstance(root[path], h5py.Dataset)]
        names = [array.name[1:] for array in arrays if array.dtype.names]
        if names:
            path = names[_choose(file, dict(enumerate(names)), hdu)]
            table = Table.read(root, format="hdf5", path=path)
            for name in table.colnames:  # astropy restores masks only from serialized metadata
                if f"{name}.mask" in table.colnames:
                    table[name] = np.ma.array(table[name], mask=table[f"{name}.mask"])
            return table
        groups = list(dict.fromkeys(array.parent.name[1:] for array in arrays))
        group = "/" + groups[_choose(file, dict(enumerate(groups)), hdu)]
        columns = {Path(a.name).name: a for a in arrays if a.parent.name == group and a.ndim}
        units = {name: a.attrs.get("unit", a.attrs.get("units")) for name, a in columns.items()}
        return Table({name: array[:] for name, array in columns.items()}, units=units)
