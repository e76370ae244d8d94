"""From a Cobaya input to a cluster likelihood at one point."""

import logging
import math
import os
from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from cobaya.component import get_component_class
from cobaya.input import update_info
from cobaya.model import Model, get_model
from cobaya.tools import deepcopy_where_possible
from cobaya.yaml import InputSyntaxError, yaml_load_file

from .chains import without_records
from .components.cluster_counts import ClusterCounts
from .components.fast_camb import OWN_OPTIONS, FastCAMB, exact
from .errors import InputError, UnphysicalError
from .options import number, unknown

Source: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | Model
Params = Mapping[str, float] | None

_MODEL_BLOCKS = ("params", "likelihood", "prior", "theory", "packages_path", "auto_params", "debug")


def load_input(source: Source) -> dict[str, Any]:
    """A private copy of the input."""
    if isinstance(source, Model):
        return without_records(source.info())
    if isinstance(source, Mapping):
        return deepcopy_where_possible(source)
    if not Path(source).is_file():
        raise InputError(f"There is no input file {Path(source).resolve()}.")
    try:
        info = yaml_load_file(os.fspath(source))
    except InputSyntaxError as error:
        raise InputError(
            f"{str(error).splitlines()[0].rstrip(':')}: this is not valid YAML."
        ) from error
    except UnicodeDecodeError:
        info = None
    if not (isinstance(info, Mapping) and info):
        raise InputError(f"{source} is not a Cobaya input: it needs `likelihood` and `params`.")
    return dict(info)


def _components(info: Mapping[str, Any], kind: str, base: type) -> list[str]:
    """The names in a block of the input whose class derives from `base`."""
    block = info.get(kind) or {}
    if not isinstance(block, Mapping):
        raise InputError(f"`{kind}` must map the names of components to their options.")
    found = []
    for name, options in block.items():
        cls = options.get("external") if isinstance(options, Mapping) else options
        if cls is None:
            path, class_name = ((options or {}).get(key) for key in ("python_path", "class"))
            cls = get_component_class(name, kind, path, class_name, logger=logging.getLogger(kind))
        if isinstance(cls, type) and issubclass(cls, base):
            found.append(name)
    return found


def with_plain_camb(info: Mapping[str, Any]) -> dict[str, Any]:
    """The input with `camb` in place of FastCAMB."""
    theory = dict(info.get("theory") or {})
    for name in _components(info, "theory", FastCAMB):
        options = theory.pop(name)
        options = options if isinstance(options, Mapping) else {}
        dropped = (*OWN_OPTIONS, "class", "external", "speed", "version")
        theory["camb"] = {key: value for key, value in options.items() if key not in dropped}
    return {**info, "theory": theory}


def _is_absent(data: Any) -> bool:
    file = data.get("file") if isinstance(data, Mapping) else data
    return isinstance(file, str) and file != "sacc" and not Path(file).expanduser().exists()


def build_model(info: Mapping[str, Any], *, only_clusters: bool = False) -> Model:
    """A quiet model of an input, which needs no data file that a mock is yet to write."""
    info = {block: deepcopy_where_possible(info[block]) for block in _MODEL_BLOCKS if block in info}
    clusters = _components(info, "likelihood", ClusterCounts)
    if not clusters:
        raise InputError("The input has no cobaya_clusters.ClusterCounts among its likelihoods.")
    for options in (info["likelihood"][name] for name in clusters):
        for option in ("counts", "catalog"):
            if isinstance(options, dict) and _is_absent(options.get(option)):
                options[option] = None
        for option in ("mean_masses", "lensing"):
            settings = options.get(option) if isinstance(options, dict) else None
            if isinstance(settings, dict) and _is_absent(settings.get("data")):
                absent = [key for key in ("data", "covariance") if _is_absent(settings.get(key))]
                settings.update(dict.fromkeys(absent))
    if only_clusters and len(clusters) < len(info["likelihood"]):
        info["likelihood"] = {name: info["likelihood"][name] for name in clusters}
        info["likelihood"]["one"] = None  # takes the parameters of the others
        info.pop("prior", None)
        params = update_info(info)["params"]
        outputs = [
            name for name, each in params.items() if each.get("derived") and "value" not in each
        ]
        info["params"] = {name: each for name, each in params.items() if name not in outputs}
    return get_model({"debug": logging.WARNING, **info})


def reference_point(model: Model, params: Params = None) -> dict[str, float]:
    """The sampled parameters: as given, or else the centre of their `ref` or of their prior."""
    point = {}
    sampled = model.parameterization.sampled_params()
    for name, ref, prior in zip(sampled, model.prior.ref_pdf, model.prior.pdf, strict=True):
        if isinstance(ref, Real) and not math.isnan(ref):
            point[name] = float(ref)
        else:
            point[name] = float((ref if hasattr(ref, "median") else prior).median())
    return point | {name: value for name, value in (params or {}).items() if name in sampled}


def prepare(
    source: Source, params: Params = None, *, only_clusters: bool = True
) -> tuple[Model, dict[str, float]]:
    """A model and a point in it. `params` may set fixed parameters as well as sampled ones.

    An input is run on plain CAMB, and by default without its other likelihoods.
    """
    given = {name: number(name, value) for name, value in (params or {}).items()}
    if isinstance(source, Model):
        model = source
    else:
        model = build_model(with_plain_camb(load_input(source)), only_clusters=only_clusters)
    fixed = model.parameterization.constant_params()
    settable = [*model.parameterization.sampled_params(), *fixed]
    for name in given:
        if name not in settable:
            raise unknown("fixed or sampled parameter", name, settable)
    if changed := {
        name: given[name] for name in fixed if given.get(name, fixed[name]) != fixed[name]
    }:
        info = with_plain_camb(load_input(model))
        for name, value in changed.items():
            info["params"][name]["value"] = value
        model = build_model(info)
    return model, reference_point(model, given)


def cluster_likelihood(model: Model, name: str | None = None) -> ClusterCounts:
    """The cluster likelihood of this name, or the only one."""
    found = {key: each for key, each in model.likelihood.items() if isinstance(each, ClusterCounts)}
    if name is None and len(found) != 1:
        raise InputError(
            f"The model has {len(found)} cluster likelihoods. "
            f"Choose with `likelihood` (--likelihood) one of: {', '.join(found) or 'none'}."
        )
    if name is not None and name not in found:
        raise unknown("cluster likelihood", name, found)
    return found[name or next(iter(found))]


def move_to(model: Model, point: Mapping[str, float]) -> None:
    """Run the theories at `point`, so that each cluster likelihood's `current()` is there.

    It needs no data, and does not train FastCAMB.
    """
    with ExitStack() as stack:
        stack.enter_context(exact(model))
        for likelihood in model.likelihood.values():
            if isinstance(likelihood, ClusterCounts):
                stack.enter_context(likelihood.skipping_data())
        loglikes = model.loglikes(point, as_dict=True, return_derived=False)
    if any(
        isinstance(model.likelihood[name], ClusterCounts) and logp != 0
        for name, logp in loglikes.items()
    ):
        raise UnphysicalError(
            "The cosmology cannot be computed at these parameter values. "
            "Set `stop_at_error: true` for the Boltzmann code to see why."
        )
