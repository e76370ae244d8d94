"""A survey's published data, as a likelihood that `cobaya-install` sets up."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.log import get_logger
from cobaya.tools import resolve_packages_path

from ..analysis import Data, Expectation
from ..components.cluster_counts import ClusterCounts
from ..data.download import download, missing
from ..data.releases import Release
from ..options import unknown


class DataSet(ClusterCounts):
    """A subclass gives `release` and `published`, with a YAML of options and a BibTeX file.

    Anywhere in its options, {published: NAME} stands for that entry of `published`. The priors
    under its `params` apply to those of the parameters that the chosen models have.
    """

    @classmethod
    @abstractmethod
    def release(cls) -> Release:
        """Its files."""

    @abstractmethod
    def published(self, folder: Path) -> Mapping[str, Any]:
        """The contents of the installed files, by name: arrays, a `Catalog`, or any setting."""

    def drops_constant(self) -> bool:
        """Whether to leave out the normalisation of fixed covariances, for the usual chi2."""
        return False

    @classmethod
    def get_path(cls, path: str) -> str:
        return str(cls.release().folder(path))

    @classmethod
    def is_installed(cls, path: str | None = None, data: bool = True, **_: Any) -> bool:
        release = cls.release()
        return not data or (path is not None and not missing(release.files, release.folder(path)))

    @classmethod
    def install(
        cls,
        path: str,
        data: bool = True,
        force: bool = False,
        no_progress_bars: bool = False,
        **_: Any,
    ) -> bool:
        release = cls.release()
        folder = release.folder(path)
        wanted = release.files if force else missing(release.files, folder)
        try:
            download(wanted if data else [], folder, release.server, progress=not no_progress_bars)
        except OSError as error:
            get_logger(cls.__name__).error("The download failed: %s. Try again.", error)
            return False
        return True

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = ()) -> Any:
        prefix = {**defaults, **dict(input_options)}["prefix"] or ""
        priors = defaults.pop("params", None) or {}
        defaults = super().get_modified_defaults(defaults, input_options)
        params = defaults.setdefault("params", {})
        for name, prior in priors.items():
            if prefix + name in params:
                given = prior if isinstance(prior, Mapping) else {"value": prior}
                params[prefix + name] = {"latex": params[prefix + name]["latex"], **given}
        return defaults

    def analysis_options(self) -> dict[str, Any]:
        folder = self.release().installed_folder(self.packages_path or resolve_packages_path())
        published = self.published(folder)

        def resolved(value: Any) -> Any:
            if not isinstance(value, Mapping):
                return value
            if list(value) != ["published"]:
                return {key: resolved(each) for key, each in value.items()}
            if value["published"] not in list(published):
                raise unknown("`published` array", value["published"], published)
            return published[value["published"]]

        return resolved(super().analysis_options())

    def initialize(self) -> None:
        super().initialize()
        errors = self.analysis.errors
        fixed = filter(None, [self.analysis.counts.fixed, errors.given_counts if errors else None])
        peaks = [each.logp(np.zeros(each.size)) for each in fixed]
        self._constant = sum(peaks) if self.drops_constant() else 0.0

    def score(self, expected: Expectation, data: Data | None = None) -> float:
        return super().score(expected, data) - self._constant
