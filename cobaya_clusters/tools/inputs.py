"""From a Cobaya input to a cluster likelihood at one point."""

import inspect
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from cobaya.component import get_component_class
from cobaya.input import update_info
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from cobaya.model import Model, get_model
from cobaya.tools import deepcopy_where_possible, get_external_function
from cobaya.yaml import InputSyntaxError, yaml_load_file

from ..analysis import Expectation
from ..chains import without_records
from ..components.cluster_counts import ClusterCounts
from ..components.evaluation import cluster_likelihoods, evaluate, reference_point
from ..components.fast_camb import OWN_OPTIONS, FastCAMB, exact
from ..errors import InputError
from ..options import number, unknown
from .absent_files import forget_absent_files

Source: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | Model
Params = Mapping[str, float] | None

_MODEL_BLOCKS = ("params", "likelihood", "prior", "theory", "packages_path", "auto_params", "debug")


def load_input(source: Source) -> dict[str, Any]:
    """A private copy of the input."""
    if isinstance(source, Model):
        used = without_records(source.info())
        for options in used["likelihood"].values():
            options.pop("version", None)  # which would tie it to the data files as they were
        return used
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


def cluster_likelihood_names(info: Mapping[str, Any]) -> list[str]:
    """The names under which an input lists its cluster likelihoods."""
    return _components(info, "likelihood", ClusterCounts)


def with_plain_camb(info: Mapping[str, Any]) -> dict[str, Any]:
    """The input with `camb` in place of FastCAMB."""
    theory = dict(info.get("theory") or {})
    for name in _components(info, "theory", FastCAMB):
        options = theory.pop(name)
        options = options if isinstance(options, Mapping) else {}
        dropped = (*OWN_OPTIONS, "class", "external", "speed", "version")
        theory["camb"] = {key: value for key, value in options.items() if key not in dropped}
    return {**info, "theory": theory}


def _declared_inputs(options: Mapping[str, Any], names: Iterable[str]) -> set[str]:
    """Those of `names` that a likelihood, given its full options, is known to take."""
    declared = {*(options.get("params") or ()), *(options.get("input_params") or ())}
    if (function := options.get("external")) and not isinstance(function, type | Likelihood):
        declared.update(inspect.signature(get_external_function(function)).parameters)
    prefix = options.get("input_params_prefix")
    return {name for name in names if name in declared or (prefix and name.startswith(prefix))}


def _without_other_likelihoods(info: dict[str, Any], clusters: list[str]) -> dict[str, Any]:
    """A stand-in takes their parameters and no others, so that Cobaya still finds misspellings."""
    full = update_info(info)
    params = {
        name: each
        for name, each in full["params"].items()
        if "value" in each or not each.get("derived")
    }
    inputs = [name for name, each in params.items() if not each.get("drop")]
    others = [options for name, options in full["likelihood"].items() if name not in clusters]
    taken = sorted(set().union(*(_declared_inputs(options, inputs) for options in others)))
    likelihoods = {name: info["likelihood"][name] for name in clusters}
    if taken:
        likelihoods["others"] = {"external": f"lambda {', '.join(taken)}: 0"}
    rest = {block: value for block, value in info.items() if block != "prior"}
    return {**rest, "likelihood": likelihoods, "params": params}


def forget_absent(info: Mapping[str, Any], output: str | None = None) -> list[Path]:
    """Apply `forget_absent_files` to each cluster likelihood of an input, which is changed."""
    blocks = (info["likelihood"][name] for name in _components(info, "likelihood", ClusterCounts))
    return [path for x in blocks if isinstance(x, dict) for path in forget_absent_files(x, output)]


def build_model(info: Mapping[str, Any], *, only_clusters: bool = False) -> Model:
    """A quiet model of an input, which needs no data file that a mock is yet to write."""
    info = {block: deepcopy_where_possible(info[block]) for block in _MODEL_BLOCKS if block in info}
    info.setdefault("debug", logging.WARNING)
    clusters = _components(info, "likelihood", ClusterCounts)
    if not clusters:
        raise InputError("The input has no cobaya_clusters.ClusterCounts among its likelihoods.")
    forget_absent(info)
    if not only_clusters or len(clusters) == len(info["likelihood"]):
        return get_model(info)
    try:
        return get_model(_without_other_likelihoods(info, clusters))
    except LoggedError:
        # A likelihood can also ask for parameters as it runs, and then only it can take them.
        with suppress(LoggedError):
            return get_model(info)
        raise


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
    found = cluster_likelihoods(model)
    if name is None and len(found) != 1:
        raise InputError(
            f"The model has {len(found)} cluster likelihoods. "
            f"Choose with `likelihood` (--likelihood) one of: {', '.join(found) or 'none'}."
        )
    if name is not None and name not in found:
        raise unknown("cluster likelihood", name, found)
    return found[name or next(iter(found))]


def expect(model: Model, point: Mapping[str, float], likelihood: str | None = None) -> Expectation:
    """A cluster likelihood's prediction at `point`. It needs no data, and FastCAMB calls CAMB."""
    name = cluster_likelihood(model, likelihood).get_name()
    with exact(model):
        return evaluate(model, point).expectations[name]
