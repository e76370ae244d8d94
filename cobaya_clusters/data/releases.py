"""Published data among Cobaya's packages."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from .download import GITHUB, RemoteFile, missing, read_manifest


@dataclass(frozen=True)
class Release:
    """The files that `cobaya-install cobaya_clusters.COMPONENT` fetches."""

    title: str
    component: str
    folder_name: str
    manifest: Path  #: lists each file's repository, commit and hash
    server: str = GITHUB

    @cached_property
    def files(self) -> list[RemoteFile]:
        return read_manifest(self.manifest)

    def folder(self, packages_path: str) -> Path:
        """Cobaya passes either its packages folder or the result of this method."""
        path = Path(packages_path).expanduser().absolute()
        return path if path.name == self.folder_name else path / "data" / self.folder_name

    def installed_folder(self, packages_path: str | None) -> Path:
        """The folder with every file as it was published, or an error that says how to get it."""
        remedy = f"Run `cobaya-install cobaya_clusters.{self.component} -p FOLDER`."
        if not packages_path:
            raise InputError(
                f"The {self.title} data are needed, but no packages path is set. {remedy}"
            )
        folder = self.folder(packages_path)
        if absent := missing(self.files, folder):
            raise InputError(
                f"The {self.title} data are not installed: {folder / absent[0].name} is missing or "
                f"is not the published file. {remedy}"
            )
        return folder
