"""The options of `ClusterCounts` that say where the survey looks: `area_deg2` and `mask`."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..aliases import Array
from ..data.mask import read_mask
from ..data.tables import names_a_file, read_table
from ..data.units import convert
from ..errors import InputError
from ..options import build, numbers
from .survey import FULL_SKY_DEG2, MAX_REDSHIFT, Survey

#: The names of the area's column, and the unit that each implies.
_AREA_UNITS = {"area_deg2": "deg2", "area": "", "area_sr": "sr", "area_arcmin2": "arcmin2"}
_OTHER_UNITS = re.compile(r"\b(sr|steradians?|rad2|arcmin|arcmin2)\b", re.IGNORECASE)
_DEPTH_STEP = 0.005  # in redshift, for a mask that gives each pixel's ZMAX
# A stated area may be rounded, or measured on finer pixels than the mask's.
_AREA_TOLERANCE = 0.02


@dataclass(frozen=True)
class _AreaTable:
    z: Any
    area: Any


def _read_area(source: Any) -> tuple[str, Array, Array]:
    table = read_table(source, "area_deg2").split_units()
    z_index, index = table.locate(("z", "redshift"), tuple(_AREA_UNITS))
    named = [unit for name, unit in _AREA_UNITS.items() if unit and table.has(name)]
    stated = table.unit(index)
    area = table.in_unit(index, "deg2", default=named[0] if named else None)
    if stated and named and not np.isclose(convert(np.ones(1), stated, named[0]), 1):
        raise table.error(
            f"the column '{table.names[index]}' states the unit '{stated}'. Rename it."
        )
    if not (stated or named) and table.layout and _OTHER_UNITS.search(table.layout.preamble):
        raise table.error(
            "it names a unit other than square degrees. Call the column area_sr, or give it "
            "in square degrees and say nothing of other units."
        )
    table.refuse(~(area >= 0) | (area > FULL_SKY_DEG2), index, "is not an area on the sky.")
    for column in z_index, index:
        table.refuse_placeholders(column)
    z = table.numbers(z_index)
    table.refuse(z < 0, z_index, "is not a redshift.")
    return str(table.path), np.sort(z), area[np.argsort(z)]


def _area_against_redshift(value: Any) -> tuple[str, Array, Array]:
    if names_a_file(value):
        place, z, area = _read_area(value)
    else:
        given = build("area_deg2", value, _AreaTable)
        place = "`area_deg2`"
        z, area = numbers("area_deg2: z", given.z), numbers("area_deg2: area", given.area)
    if z.ndim != 1 or z.shape != area.shape or len(z) < 2:
        raise InputError(f"{place}: z and area must be equally long, with two entries or more.")
    for good, cause in (
        (np.isfinite(z) & np.append(True, np.diff(z) > 0), "the redshifts must rise"),
        (np.isfinite(area) & (area >= 0), "the area must be finite and not negative"),
    ):
        if not good.all():
            i = np.argmin(good)
            raise InputError(f"{place}: {cause}, but entry {i + 1} is {z[i]:g}, {area[i]:g}.")
    return place, z, area


def make_survey(
    z_edges: Any, richness_edges: Any, area: Any, mask: Any, cells: Any, log: logging.Logger
) -> Survey:
    """`area` is a number, a table against redshift, or None to take the mask's."""
    coverage, place = None, ""
    if isinstance(area, Mapping | str | os.PathLike):
        place, z, by_redshift = _area_against_redshift(area)
        area = float(by_redshift.max())
        coverage = z, by_redshift / (area or 1)
    footprint = None if mask is None else read_mask(mask)
    if footprint is not None:
        log.info("The mask covers %.6g square degrees.", footprint.area_deg2)
        area = footprint.area_deg2 if area is None else area
        if coverage is None and footprint.z_max is not None:
            z = np.arange(0, MAX_REDSHIFT + _DEPTH_STEP, _DEPTH_STEP)
            coverage = z, footprint.share_reaching(z)
    mask_cl = None if footprint is None else footprint.cl
    survey = Survey.checked(z_edges, richness_edges, area, coverage, mask_cl, cells)

    if footprint is not None and survey.area_deg2 > footprint.area_deg2 * (1 + _AREA_TOLERANCE):
        raise InputError(
            f"`area_deg2` is {survey.area_deg2:g}, more than the {footprint.area_deg2:.6g} square "
            f"degrees of the mask {mask}. Leave `area_deg2` out to use the mask's."
        )
    low, high = survey.z_edges[0], survey.z_edges[-1]
    if coverage is not None and not (z[0] <= low and high <= z[-1]):
        raise InputError(
            f"{place}: the area is given from z = {z[0]:g} to {z[-1]:g}, but the bins run from "
            f"{low:g} to {high:g}. Extend the table."
        )
    return survey
