"""Fetch published data files from pinned commits, and check them against their hashes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from .output import new_files

GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 60
_RETRIES, _BACKOFF_SECONDS = 4, 0.5


@dataclass(frozen=True)
class RemoteFile:
    """`address` is relative to the server, and `name` to the folder that it is installed in."""

    address: str
    name: Path
    sha256: str

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


def read_manifest(path: Path) -> list[RemoteFile]:
    return [
        RemoteFile(
            f"{group['repository']}/{group['commit']}/{group['source']}/{name}",
            Path(group["target"], name),
            sha256,
        )
        for group in yaml.safe_load(path.read_text(encoding="utf-8"))
        for name, sha256 in group["files"].items()
    ]


def missing(files: Iterable[RemoteFile], folder: Path) -> list[RemoteFile]:
    """The files that are absent from `folder`, or differ from the published ones."""
    return [
        file
        for file in files
        if not ((folder / file.name).is_file() and file.matches((folder / file.name).read_bytes()))
    ]


def download(files: Iterable[RemoteFile], folder: Path, server: str, progress: bool = True) -> None:
    """Fetch the files, each of which appears whole or not at all. Any failure is an OSError."""
    import requests
    from tqdm import tqdm
    from urllib3.util import Retry

    busy = (408, 429, 500, 502, 503, 504)
    retry = Retry(_RETRIES, backoff_factor=_BACKOFF_SECONDS, status_forcelist=busy)
    with requests.Session() as session:
        session.mount(server, requests.adapters.HTTPAdapter(max_retries=retry))
        for file in tqdm(files, unit="file", disable=not progress):
            url = f"{server}/{file.address}"
            response = session.get(url, timeout=_TIMEOUT_SECONDS)
            response.raise_for_status()
            if not file.matches(response.content):
                raise OSError(f"{url} is not the published file: its SHA-256 hash differs")
            with new_files([folder / file.name], force=True) as (draft,):
                draft.write_bytes(response.content)
