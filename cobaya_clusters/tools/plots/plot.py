"""Figures of chains, forecasts and inputs."""

import logging
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.model import Model
from matplotlib.figure import Figure
from tqdm import tqdm

from ...analysis import Expectation
from ...chains import BURN_IN, chain_input, chain_prefix, is_input, load_chain
from ...components.evaluation import cluster_likelihoods, evaluate
from ...components.fast_camb import FastCAMB, exact
from ...data.output import FilePath, free_paths, new_files
from ...errors import InputError, UnphysicalError
from ...options import number, unknown
from ...probes.follow_up.probe import FollowUp
from ..forecast.fisher import fisher as forecast
from ..forecast.fisher import is_saved
from ..forecast.matrix import Forecast
from ..inputs import Params, build_model, expect, prepare, with_plain_camb
from ..report.tension import names_planck, planck_samples
from .contours import PLANE, choose_parameters, contour_figure, varied
from .fits import fit_figure, fits_of
from .follow_up import follow_up_figure
from .selection import selection_figure
from .style import plain, save

#: Beside these, each probe of a chain has a figure of its name.
FIGURES = ("triangle", "omegam_sigma8", "selection")
FORMATS = ("png", "pdf", "svg")

_log = logging.getLogger("plot")


@dataclass(frozen=True, eq=False)
class Plots:
    figures: Mapping[str, Figure]
    files: tuple[Path, ...] = ()


def _listed(sources: Any) -> list[Any]:
    return list(sources) if isinstance(sources, list | tuple) else [sources] * (sources is not None)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Any) -> str:
    """What a source is called in legends and file names."""
    if _is_path(source):
        return re.sub(r"(\.fisher)?\.(json|ya?ml)$", "", Path(chain_prefix(source)).name)
    return getattr(source, "label", None) or getattr(source, "name_tag", None) or ""


def _tag(*parts: str) -> str:
    return "_".join(re.sub(r"[^\w.-]+", "_", part) for part in parts if part)


def _reference_values(source: Any) -> dict[str, float]:
    """An input's reference point, with the derived parameters."""
    model, point = prepare(source, only_clusters=False)
    with exact(model):
        derived = evaluate(model, point).derived
    values = {**derived, **model.parameterization.constant_params(), **point}
    return {name: value for name, value in values.items() if not name.endswith("N_total")}


def _fitted_model(info: dict[str, Any]) -> Model:
    """A chain's model, on its FastCAMB's stored fit if there is one, and never training."""
    if with_plain_camb(info)["theory"].keys() == info["theory"].keys():
        return build_model(info, only_clusters=True)
    model = build_model(info)
    for theory in model.theory.values():
        if isinstance(theory, FastCAMB):
            theory.train_after = math.inf
    return model


def _expectations(
    model: Model, points: Sequence[Mapping[str, float]], progress: bool
) -> dict[str, list[Expectation]]:
    """Each cluster likelihood's prediction at each point."""
    clusters = cluster_likelihoods(model)
    if not all(each.has_data for each in clusters.values()):
        raise InputError("The chain's data files are missing. Run this in the folder where it ran.")
    found = []
    for point in tqdm(points, "Bands", disable=None if progress else True, delay=2, leave=False):
        with suppress(UnphysicalError):
            found.append(evaluate(model, point).expectations)
    if 2 * len(found) < len(points):
        raise InputError(
            "The model rejects most of the chain's own samples. Have its files changed?"
        )
    return {name: [each[name] for each in found] for name in clusters}


def _data_figures(
    path: FilePath, chain: Any, wanted: Sequence[str] | None, draws: int, progress: bool
) -> Iterator[tuple[str, str, Figure]]:
    """The kind, the likelihood's name if there are several, and the figure."""
    model = _fitted_model(chain_input(path))
    rows = np.random.default_rng(0).choice(chain.numrows, draws, p=chain.weights / chain.norm)
    names = model.parameterization.sampled_params()
    found = _expectations(
        model, [{name: chain[name][row] for name in names} for row in rows], progress
    )
    for name, drawn in found.items():
        title = name if len(found) > 1 else ""
        likelihood = model.likelihood[name]
        for kind, shown in fits_of(likelihood.analysis, likelihood.data, drawn).items():
            if wanted is None or kind in wanted:
                yield kind, title, fit_figure(shown, title)
        probe = likelihood.analysis.catalog_probes.get("follow_up")
        if isinstance(probe, FollowUp) and (wanted is None or probe.name in wanted):
            catalog = likelihood.analysis.fitted_catalog(likelihood.data)
            assert catalog is not None
            yield probe.name, title, follow_up_figure(probe, catalog, drawn, title)


def _selection_figures(source: Any, params: Params) -> Iterator[tuple[str, Figure]]:
    model, point = prepare(source, params)
    names = list(cluster_likelihoods(model))
    for name in names:
        yield name * (len(names) > 1), selection_figure(expect(model, point, name))


@contextmanager
def _optional(what: str, required: bool) -> Iterator[None]:
    """A chain's contours can be drawn even where its model cannot be built."""
    try:
        yield
    except (InputError, UnphysicalError, LoggedError) as error:
        if required:
            raise
        _log.warning("Leaving out %s: %s", what, error)


def _marks(
    truth: Any, sources: Sequence[Any], results: Sequence[Any]
) -> tuple[Mapping[str, float], str]:
    """The values to mark, and what to call them."""
    if truth is False:
        return {}, ""
    if isinstance(truth, Mapping) and "likelihood" not in truth:
        known = [name for result in results for name in varied(result)]
        for name in truth.keys() - set(known):
            raise unknown("varied parameter", name, known)
        return {name: number(name, value) for name, value in truth.items()}, "true value"
    if truth not in (None, True):
        return _reference_values(truth), "true value"
    values: Mapping[str, float] = {}
    if isinstance(results[0], Forecast):
        values = results[0].values
    elif truth and _is_path(sources[0]):
        values = _reference_values(chain_input(sources[0]))
    return values, "reference value"


def _split_output(output: FilePath, format: str | None) -> tuple[str, str, bool]:
    """The prefix, the format, and whether `output` names the first figure's file."""
    suffix = Path(output).suffix[1:]
    is_file = suffix.lower() in FORMATS
    if format is not None and format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if is_file and format not in (None, suffix.lower()):
        raise InputError(
            f"{output} is not a {format} file. Give a prefix, or leave out the format."
        )
    if is_file:
        return str(output)[: -len(suffix) - 1], suffix, True
    is_folder = str(output).endswith(os.sep) or Path(output).is_dir()
    return os.path.join(output, "") if is_folder else str(output), format or "png", False


def plot(
    sources: Any,
    output: FilePath | None = None,
    *,
    fisher: Any = None,
    parameters: Sequence[str] | None = None,
    truth: Any = None,
    labels: Sequence[str] | None = None,
    figures: Sequence[str] | None = None,
    params: Params = None,
    format: str | None = None,
    dpi: float = 200,
    burn_in: float = BURN_IN,
    draws: int = 100,
    force: bool = False,
    progress: bool = True,
) -> Plots:
    """Plot chains, forecasts, "PlanckPrior" and Cobaya inputs: one, or a list.

    `fisher` adds the ellipses of forecasts, or of inputs to forecast. `truth` is the values to
    mark, an input that holds them, True for the first source's reference point, or False;
    by default only a forecast's is marked. With `output`, they are written to OUTPUT_NAME.FORMAT.
    """
    wanted = set(figures or FIGURES)
    number("draws", draws, above=4, at_most=1e5)
    number("dpi", dpi, above=10, at_most=1200)
    prefix, suffix, is_file = _split_output(output or "", format)
    inputs: list[Any] = []
    others: list[Any] = []
    for each in _listed(sources):
        if names_planck(each):
            each = planck_samples()
        has_errors = isinstance(each, Forecast) or is_saved(each) or not is_input(each)
        (others if has_errors else inputs).append(each)
    if params and not inputs:
        raise InputError("`params` (--set) applies to the selection of an input, not to chains.")
    results = [
        forecast(each)
        if isinstance(each, Forecast) or is_saved(each)
        else load_chain(each, burn_in)
        for each in others
    ]
    results += [forecast(each, progress=progress) for each in _listed(fisher)]
    others += _listed(fisher)
    names = [name_of(each) for each in others]
    if labels is None:
        labels = [
            plain(
                f"Fisher, {name}".strip(", ") if isinstance(result, Forecast) else name or "chain"
            )
            for name, result in zip(names, results, strict=True)
        ]
    elif len(labels) != len(results):
        raise InputError(
            f"{len(results)} chains and forecasts need as many labels, not {len(labels)}."
        )

    made: dict[str, Figure] = {}
    if results and wanted & {"triangle", "omegam_sigma8"}:
        shown = choose_parameters(results, parameters)
        marks = _marks(truth, others, results)
        if "triangle" in wanted:
            made["triangle"] = contour_figure(results, labels, shown, *marks, triangle=True)
        if "omegam_sigma8" in wanted and any(set(PLANE) <= set(varied(each)) for each in results):
            made["omegam_sigma8"] = contour_figure(results, labels, PLANE, *marks, triangle=False)
    chains = [
        i
        for i, each in enumerate(others)
        if _is_path(each) and not isinstance(results[i], Forecast)
    ]
    for index in chains if figures is None or wanted - set(FIGURES) else ():
        which = (names[index] if len(set(names)) == len(names) else str(index + 1)) * (
            len(chains) > 1
        )
        with _optional(f"the data of {names[index]}", figures is not None and len(chains) == 1):
            for kind, name, figure in _data_figures(
                others[index], results[index], figures, int(draws), progress
            ):
                made[_tag(kind, which, name)] = figure
    for index, each in enumerate(inputs if "selection" in wanted else ()):
        for name, figure in _selection_figures(each, params):
            made[_tag("selection", str(index + 1) * (len(inputs) > 1), name)] = figure
    missing = [kind for kind in figures or () if not any(name.startswith(kind) for name in made)]
    if missing or not made:
        raise InputError(
            f"These sources give no {' or '.join(missing)} figure. Contours need a chain or a "
            "forecast that varies their parameters, data a chain that fitted them, and the "
            f"selection a Cobaya input. The figures are {', '.join(FIGURES)}, counts "
            "and the other probes."
        )
    if output is None:
        return Plots(made)
    joint = "" if prefix.endswith(os.sep) else "_"
    paths = [f"{prefix}{joint}{name}.{suffix}" for name in made]
    files = free_paths([output, *paths[1:]] if is_file else paths, force)
    with new_files(files, force) as drafts:
        for figure, draft in zip(made.values(), drafts, strict=True):
            save(figure, draft, True, dpi)
    return Plots(made, tuple(files))
