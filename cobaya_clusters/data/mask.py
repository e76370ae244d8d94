"""A survey's footprint, from a HEALPix map, a list of pixels or a HealSparse file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..aliases import Array
from ..errors import InputError
from ..options import build
from .pixels import MAX_NSIDE, Mask, extra
from .table_formats import find_format
from .tables import DataTable, TableFile, existing_file, read_table
from .text_table import readable

_BLOCK = 1 << 22
_PIXEL = ("hpix", "pixel", "pix", "ipix", "healpix", "hpx")
_FRACTION = ("fracgood", "fracdet", "fraction", "frac", "coverage", "mask", "signal")
_ORDERINGS = {"RING": False, "NEST": True, "NESTED": True}
_NEST_FLAGS = {"0": False, "F": False, "FALSE": False, "1": True, "T": True, "TRUE": True}

#: Pixels in NESTED order, their observed fractions, and their greatest redshifts if known.
_Pixels = tuple[Array, Array, Array | None]


@dataclass(frozen=True)
class MaskOptions(TableFile):
    """The settings of the `mask` option. `nside` and `ordering` are for a file that lacks them."""

    column: str | int | None = None
    nside: int | None = None
    ordering: str | None = None


def read_mask(source: Any, option: str = "mask") -> Mask:
    """Read the observed fraction of each pixel, from a file or a mapping of `MaskOptions`."""
    settings = source if isinstance(source, Mapping) else {"file": source}
    options = build(option, settings, MaskOptions)
    file = existing_file(options.file, option)
    with readable(file, "a HEALPix mask"):
        if _is_healsparse(file, options):
            sparse = extra("healsparse").HealSparseMap.read(str(file))
            nside, header = sparse.nside_sparse, sparse.metadata or {}
            blocks = _sparse_pixels(file, sparse, options)
        else:
            table = read_table(file, option, hdu=options.hdu, format=options.format)
            header = {str(key).upper(): value for key, value in table.meta.items()}
            nside, blocks = _table_pixels(table, header, options)
        frame = str(header.get("COORDSYS", "C")).strip().upper()
        return _merged(file, nside, blocks, frame)


def _is_healsparse(file: Path, options: MaskOptions) -> bool:
    from astropy.io import fits

    if find_format(file, options.format, "mask") == "fits":
        return bool(fits.getheader(file).get("PIXTYPE") == "HEALSPARSE")
    return False


def _sparse_pixels(file: Path, sparse: Any, options: MaskOptions) -> Iterator[_Pixels]:
    if sparse.is_wide_mask_map:
        raise InputError(f"{file}: it holds bit flags. Give a map of the observed fraction.")
    for pixels in sparse.iter_valid_pixels_by_covpix():
        values = sparse.get_values_pix(pixels)
        if sparse.is_rec_array:
            names = values.dtype.names
            table = DataTable(file, names, [values[name] for name in names])
            fraction = table.raw_numbers(table.chosen(options.column, "mask: column", _FRACTION))
            yield pixels, fraction, table.numbers("zmax") if table.has("zmax") else None
        else:
            yield pixels, values, None


def _stated(table: DataTable, what: str, values: Mapping[str, Any], remedy: str) -> Any:
    """The one value on which the header's keywords and the user's setting agree."""
    given = {name: value for name, value in values.items() if value is not None}
    if len(set(given.values())) > 1:
        raise table.error(f"{' and '.join(given)} disagree about {what}. Correct one.")
    if not given:
        raise table.error(f"the header lacks {what}. {remedy}")
    return next(iter(given.values()))


def _is_nested(table: DataTable, header: Mapping[str, Any], options: MaskOptions) -> bool:
    found = {}
    for name, value, meanings in (
        ("ORDERING", header.get("ORDERING"), _ORDERINGS),
        ("NEST", header.get("NEST"), _NEST_FLAGS),
        ("`ordering`", options.ordering, _ORDERINGS),
    ):
        found[name] = meanings.get(str(value).strip().upper())
        if value is not None and found[name] is None:
            raise table.error(f"{name} is '{value}'. It must be one of {', '.join(meanings)}.")
    remedy = "Give it as `mask: {file: ..., ordering: ring}`, or `nested`."
    return bool(_stated(table, "ORDERING", found, remedy))


def _table_pixels(
    table: DataTable, header: Mapping[str, Any], options: MaskOptions
) -> tuple[int, Iterator[_Pixels]]:
    """The nside and the pixels of a map of the whole sky, or of a list of pixels."""
    healpy, nested = extra("healpy"), _is_nested(table, header, options)
    for key, known in ("PIXTYPE", ["HEALPIX"]), ("INDXSCHM", ["IMPLICIT", "EXPLICIT"]):
        if str(header.get(key, known[0])).strip().upper() not in known:
            raise table.error(f"{key} is '{header[key]}'. It must be {' or '.join(known)}.")
    is_list = table.has(_PIXEL) or str(header.get("INDXSCHM")).strip().upper() == "EXPLICIT"
    pixel_index = table.index(_PIXEL) if table.has(_PIXEL) else 0 if is_list else None
    rest = [i for i in range(len(table.columns)) if i != pixel_index]
    if options.column is None and not rest:
        values = np.ones(len(table))
    else:
        is_plain = options.column is None and len(rest) == 1
        index = rest[0] if is_plain else table.chosen(options.column, "mask: column", _FRACTION)
        column = table.columns[index]
        values = table.raw_numbers(index) if column.dtype.kind in "SUO" else column.ravel()
    sizes = {"NSIDE": header.get("NSIDE"), "`nside`": options.nside}
    if not is_list:
        if not healpy.isnpixok(len(values)):
            raise table.error(
                f"its {len(values)} values are not a whole sky, and it has no column of pixels "
                "(HPIX or PIXEL)."
            )
        sizes["the number of pixels"] = healpy.npix2nside(len(values))
    sizes = {name: None if size is None else float(size) for name, size in sizes.items()}
    nside = _stated(table, "NSIDE", sizes, "Give it as `mask: {file: ..., nside: ...}`.")
    if not healpy.isnsideok(nside, nest=True):
        raise table.error(f"NSIDE is {nside:g}, but must be a power of 2.")
    nside, listed = int(nside), None
    if pixel_index is not None:
        listed = table.ids(pixel_index) if table.columns[pixel_index].ndim == 1 else None
        listed = np.ravel(table.columns[pixel_index]) if listed is None else listed
        if listed.dtype.kind not in "iu" or ((listed < 0) | (listed >= 12 * nside**2)).any():
            raise table.error(f"its pixels must be whole numbers from 0 to 12 x {nside}^2 - 1.")
        ordered = np.sort(listed)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            raise table.error(f"pixel {repeated[0]} is listed twice. Keep one row.")
    z_max = table.numbers("zmax") if is_list and table.has("zmax") else None

    def blocks() -> Iterator[_Pixels]:
        for start in range(0, len(values), _BLOCK):
            part = values[start : start + _BLOCK]
            part = np.ma.filled(part.astype(float), np.nan if is_list else 0)
            outside = healpy.mask_bad(part) | (part == 0)
            if "BAD_DATA" in header:
                outside |= np.isclose(part, float(header["BAD_DATA"]), 1e-6, 0, equal_nan=True)
            rows = start + np.flatnonzero(~outside)
            pixels = rows if listed is None else listed[rows].astype(np.int64)
            pixels = pixels if nested else healpy.ring2nest(nside, pixels)
            yield pixels, part[~outside], None if z_max is None else z_max[rows]

    return nside, blocks()


def _merged(file: Path, nside: int, blocks: Iterable[_Pixels], frame: str) -> Mask:
    """Check the fractions, and average them into pixels that fit in memory."""
    ratio, parts, has_depth = max(nside // MAX_NSIDE, 1) ** 2, [np.empty((3, 0))], False

    def summed(pixels: Array, *weights: Array) -> Array:
        distinct, where = np.unique(pixels, return_inverse=True)
        return np.array([distinct, *(np.bincount(where, each, len(distinct)) for each in weights)])

    for pixels, values, z_max in blocks:
        fraction = np.asarray(values, dtype=float)
        if (bad := ~((fraction >= 0) & (fraction <= 1 + 1e-6))).any():
            raise InputError(
                f"{file}: pixel {pixels[np.argmax(bad)]} (NESTED order) holds "
                f"{fraction[np.argmax(bad)]:g}. A mask holds the observed fraction of each pixel, "
                "from 0 to 1, or UNSEEN."
            )
        has_depth = z_max is not None
        depth = fraction * (0 if z_max is None else z_max.clip(min=0))
        parts.append(summed(pixels // ratio, fraction, depth))
    pixels, fraction, depth = summed(*np.hstack(parts))
    if not (seen := fraction > 0).any():
        raise InputError(f"{file}: the mask is empty.")
    z_max = depth[seen] / fraction[seen] if has_depth else None
    pixels = pixels[seen].astype(np.int64)
    return Mask(min(nside, MAX_NSIDE), pixels, fraction[seen] / ratio, z_max, frame)
