"""The DES Y1 redMaPPer files among Cobaya's packages."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from cobaya.tools import resolve_packages_path

from .. import data
from ..data.download import RemoteFile, missing, read_manifest
from ..errors import InputError
from ..selection.redmapper import DES_Y1_TABLE, RedMaPPer

FOLDER = "des_y1_redmapper"
_PROJECTION_TABLE = "prj_params_LSSmock_DESY1A_v1.1.txt"


@cache
def remote_files() -> list[RemoteFile]:
    return read_manifest(Path(data.__file__).with_name("des_y1_files.yaml"))


def data_folder(packages_path: str) -> Path:
    """Cobaya passes either its packages folder or the result of this function."""
    path = Path(packages_path).expanduser().absolute()
    return path if path.name == FOLDER else path / "data" / FOLDER


def installed_folder(packages_path: str | None) -> Path:
    """The folder with every file as it was published, or an error that says how to get it."""
    path = packages_path or resolve_packages_path()
    remedy = "Run `cobaya-install cobaya_clusters.DESY1 -p FOLDER`."
    if not path:
        raise InputError(f"The DES Y1 data are needed, but no packages path is set. {remedy}")
    folder = data_folder(path)
    if absent := missing(remote_files(), folder):
        raise InputError(
            f"The DES Y1 data are not installed: {folder / absent[0].name} is missing or is not "
            f"the published file. {remedy}"
        )
    return folder


def with_installed_table(parts: dict[str, Any], packages_path: str | None) -> dict[str, Any]:
    """The model's parts, with the path of the DES Y1 projection table if they ask for it."""
    selection = parts["clean"]
    if not (isinstance(selection, RedMaPPer) and selection.projection_table == DES_Y1_TABLE):
        return parts
    try:
        table = installed_folder(packages_path) / _PROJECTION_TABLE
    except InputError as error:
        raise InputError(f"{error} Or give `selection` your own `projection_table`.") from None
    return {**parts, "clean": replace(selection, projection_table=str(table))}
