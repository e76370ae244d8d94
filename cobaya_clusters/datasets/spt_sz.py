"""The SPT-SZ clusters, with their X-ray and shear follow-up."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..data.catalog import Catalog
from ..data.releases import Release
from ..data.tables import read_table
from ..options import numbers
from .spt_sz_model import ANGLES, ERRORS, SHEAR, SOURCES
from .sz_survey import SZSurvey

_MANIFEST = Path(__file__).with_name("spt_sz_files.yaml")


class SPTSZ(SZSurvey):
    r"""The 2500 square degree SPT-SZ sample, with Chandra and Megacam data \cite{SPT:2018njh}."""

    file_base_name = "spt_sz"

    fields: Any

    @classmethod
    def release(cls) -> Release:
        return Release("SPT-SZ", "SPTSZ", "spt_sz_2500d", _MANIFEST)

    def published(self, folder: Path) -> Mapping[str, Any]:
        table = read_table(folder / "SPT2500d.fits")
        z, xi, name = table.numbers("redshift"), table.numbers("xi"), table.ids("SPT_ID")
        area, depth, alpha, beta = numbers("fields", list(self.fields.values())).T
        places = {field: place + 1.0 for place, field in enumerate(self.fields)}
        patch = np.array([places[field] for field in table.ids("field")])
        columns: dict[Any, Any] = {"patch": patch, "z_error": table.numbers("redshift_err")}
        for own, theirs in {"Yx": "Yx_fid", "Yx_error": "Yx_err", "r500": "r500"}.items():
            columns[own] = np.where(table.numbers("Mg_fid") != 0, table.numbers(theirs), np.nan)

        names = ANGLES + SHEAR + ERRORS + SOURCES
        lensing = np.full((len(names), len(z)), np.nan)
        for cluster in {file.name.parent for file in self.release().files} - {Path()}:
            stem = folder / cluster / cluster.name
            degrees, shear, error = np.loadtxt(f"{stem}_shear.txt", usecols=(0, 1, 2), unpack=True)
            sources = np.loadtxt(f"{stem}_Nz.txt", usecols=1)
            # A cluster that lies in two fields is calibrated once, where it is the stronger.
            row = np.argmax(xi * (name == cluster.name))
            lensing[:, row] = np.concatenate([60 * degrees, shear, error, sources])
        columns |= zip(names, lensing, strict=True)

        limit = table.numbers("redshift_lim")
        unconfirmed = {"richness": xi[z == 0], "z_limit": limit[z == 0], "patch": patch[z == 0]}
        return {
            "area": area.sum(),
            "patches": {"area": area, "depth": depth},
            "catalog": Catalog(z, xi, columns=columns).take(z > 0),
            # They go with the published catalogue, and not with a mock in its place.
            "unconfirmed": unconfirmed if self.catalog == {"published": "catalog"} else None,
            "false_density": alpha / 2500,
            "false_slope": beta,
        }
