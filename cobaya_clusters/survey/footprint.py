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
from ..data.tables import read_table
from ..errors import InputError
from ..options import build, numbers
from .survey import STERADIANS_PER_DEG2, Survey

_STERADIANS = ("area_sr", "area[sr]", "area(sr)")
_OTHER_UNITS = re.compile(r"\b(sr|steradians?|rad2|arcmin|arcmin2)\b", re.IGNORECASE)
_SQUARE_DEGREES = ("area_deg2", "area[deg2]", "area")
# A stated area may be rounded, or measured on finer pixels than the mask's.
_AREA_TOLERANCE = 0.02


@dataclass(frozen=True)
class _AreaTable:
    z: Any
    area: Any


def _area_against_redshift(value: Any) -> tuple[str, Array, Array]:
    if isinstance(value, Mapping):
        given = build("area_deg2", value, _AreaTable)
        place = "`area_deg2`"
        z, area = numbers("area_deg2: z", given.z), numbers("area_deg2: area", given.area)
    else:
        table = read_table(value, "area_deg2")
        place = str(table.path)
        z, area = map(table.numbers, table.locate(("z", "redshift"), _SQUARE_DEGREES + _STERADIANS))
        if table.has(_STERADIANS):
            area = area / STERADIANS_PER_DEG2
        elif _OTHER_UNITS.search(table.layout.preamble if table.layout else " ".join(table.units)):
            raise table.error(
                "it names a unit other than square degrees. Call the column area_sr, or give it "
                "in square degrees and say nothing of other units."
            )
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
