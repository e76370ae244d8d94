"""The DES Y1 redMaPPer counts, mean masses and lensing profiles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..data.des_y1 import DES_Y1, read_des_y1, read_des_y1_lensing
from ..data.releases import Release
from ..errors import InputError
from ..options import is_off, numbers
from .base import DataSet


class DESY1(DataSet):
    r"""Counts and weak-lensing masses of the DES Year 1 redMaPPer clusters \cite{DES:2020ahh}."""

    file_base_name = "des_y1"

    @classmethod
    def release(cls) -> Release:
        return DES_Y1

    def drops_constant(self) -> bool:
        return True

    def published(self, folder: Path) -> Mapping[str, Any]:
        if not (is_off(self.mean_masses) or is_off(self.lensing)):
            raise InputError(
                "The mean masses were fitted to the lensing profiles, so using both counts the "
                "same data twice. Set `mean_masses: null` or `lensing: null`."
            )
        bins, arrays = read_des_y1(folder)
        if "published" in repr([self.counts, self.covariance, self.mean_masses, self.lensing]):
            bins.edges("z", self.z_edges), bins.edges("richness", self.richness_edges)
        return arrays if is_off(self.lensing) else arrays | read_des_y1_lensing(folder)

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = ()) -> Any:
        """Add the prior on M1 / Mmin."""
        options = {**defaults, **dict(input_options)}
        defaults, prefix = super().get_modified_defaults(defaults, input_options), options["prefix"]
        low, high = (f"{prefix or ''}hod_log10{mass}_h" for mass in ("Mmin", "M1"))
        if low in defaults["params"] and options["hod_ratio_range"] is not None:
            ratios = numbers("hod_ratio_range", options["hod_ratio_range"])
            if not (ratios.shape == (2,) and 1 <= ratios[0] < ratios[1] < np.inf):
                raise InputError("`hod_ratio_range` must be two rising numbers from 1 up, or null.")
            least, most = np.log10(ratios).round(6)
            inside = f"{least:.7g} <= {high} - {low} <= {most:.7g}"
            defaults["prior"] = {
                f"{prefix or ''}hod_ratio": f"lambda {low}, {high}: 0 if {inside} else -np.inf"
            }
        return defaults
