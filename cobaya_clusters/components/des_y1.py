"""The Likelihood of the DES Y1 redMaPPer counts and mean masses."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from cobaya.log import get_logger

from ..aliases import Values
from ..data.des_y1 import read_des_y1
from ..data.des_y1_lensing import read_des_y1_lensing
from ..data.download import GITHUB, download, missing
from ..errors import InputError
from ..halos.abundance import Halos
from ..options import is_off, numbers, unknown
from ..statistics.gaussian import Gaussian
from .cluster_counts import ClusterCounts
from .des_y1_files import data_folder, installed_folder, remote_files

_RATIO_PARAMETERS = ("hod_log10Mmin_h", "hod_log10M1_h")


class DESY1(ClusterCounts):
    r"""Counts and weak-lensing masses of the DES Year 1 redMaPPer clusters \cite{DES:2020ahh}."""

    file_base_name = "des_y1"
    _server = GITHUB

    hod_ratio_range: Any

    @classmethod
    def get_path(cls, path: str) -> str:
        return str(data_folder(path))

    @classmethod
    def is_installed(cls, path: str | None = None, data: bool = True, **_: Any) -> bool:
        return not data or (path is not None and not missing(remote_files(), data_folder(path)))

    @classmethod
    def install(
        cls,
        path: str,
        data: bool = True,
        force: bool = False,
        no_progress_bars: bool = False,
        **_: Any,
    ) -> bool:
        folder = data_folder(path)
        wanted = remote_files() if force else missing(remote_files(), folder)
        try:
            download(wanted if data else [], folder, cls._server, progress=not no_progress_bars)
        except OSError as error:
            get_logger(cls.__name__).error("The download failed: %s. Try again.", error)
            return False
        return True

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = ()) -> Any:
        """Keep the priors of the parameters that the chosen models have, under the prefix."""
        options, priors = {**defaults, **dict(input_options)}, defaults.pop("params")
        defaults = super().get_modified_defaults(defaults, input_options)
        prefix, params = options["prefix"] or "", defaults.setdefault("params", {})
        for name, prior in priors.items():
            if prefix + name in params:
                params[prefix + name] = {**prior, "latex": params[prefix + name]["latex"]}
        low, high = (prefix + name for name in _RATIO_PARAMETERS)
        if low in params and options["hod_ratio_range"] is not None:
            ratios = numbers("hod_ratio_range", options["hod_ratio_range"])
            if not (ratios.shape == (2,) and 1 <= ratios[0] < ratios[1] < np.inf):
                raise InputError("`hod_ratio_range` must be two rising numbers from 1 up, or null.")
            least, most = np.log10(ratios).round(6)
            inside = f"{least:.7g} <= {high} - {low} <= {most:.7g}"
            defaults["prior"] = {
                f"{prefix}hod_ratio": f"lambda {low}, {high}: 0 if {inside} else -np.inf"
            }
        return defaults

    def _data_options(self) -> SimpleNamespace:
        folder = installed_folder(self.packages_path)
        bins, published = read_des_y1(folder)
        if not is_off(self.lensing):
            published |= read_des_y1_lensing(folder)

        def resolved(value: Any) -> Any:
            if not isinstance(value, Mapping):
                return value
            if list(value) != ["published"]:
                return {key: resolved(each) for key, each in value.items()}
            if value["published"] not in list(published):
                raise unknown("`published` array", value["published"], published)
            bins.check_edges(self.z_edges, self.richness_edges)
            return published[value["published"]]

        options = vars(super()._data_options())
        if not (is_off(self.mean_masses) or is_off(self.lensing)):
            raise InputError(
                "The mean masses were fitted to the lensing profiles, so using both counts the "
                "same data twice. Set `mean_masses: null` or `lensing: null`."
            )
        return SimpleNamespace(**{name: resolved(value) for name, value in options.items()})

    def initialize(self) -> None:
        super().initialize()
        # Fixed covariances only add a constant. Without it, Cobaya's chi2 is the usual one.
        statistic = self.counts_statistic
        fixed = [each.errors for each in self.observables if each.errors is not None]
        if not isinstance(covariance := statistic.data.covariance, str):
            fixed.append(Gaussian(covariance[statistic.used][:, statistic.used]))
        self._constant = sum(each.logp(np.zeros(each.size)) for each in fixed)

    def _total_and_logp(self, halos: Halos, values: Values) -> tuple[float, float]:
        total, logp = super()._total_and_logp(halos, values)
        return total, logp - self._constant
