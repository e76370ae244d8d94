"""Blind the binned data by shifting them to a hidden cosmology (Muir et al. 2020)."""

import hashlib
import hmac
import io
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.tools import deepcopy_where_possible
from cobaya.yaml import yaml_dump

from ..aliases import Array
from ..analysis import Analysis, Expectation
from ..components.evaluation import cluster_likelihoods, evaluate
from ..components.fast_camb import exact
from ..data.output import FilePath, free_paths, new_files
from ..data.sacc_files import copy_sacc
from ..data.tables import existing_file, write_table
from ..errors import InputError, UnphysicalError
from ..options import number, unknown
from ..probes.counts.reading import with_cells
from ..probes.options import PROBE_OPTIONS
from ..probes.reading import Measured
from .inputs import Source, load_input, prepare

#: The largest shift of each of these, if it is sampled: about 10% in sigma8 and in Omega_m.
SHIFTS = {
    **dict.fromkeys(("sigma8", "S8"), 0.08),
    **dict.fromkeys(("ln_sigma8", "ln_S8"), 0.1),
    **{"logA": 0.2, "As": 4e-10, "omegam": 0.03, "omch2": 0.014, "w": 0.2, "w0": 0.2},
}
_SPARSE, _FAIR = 30, 0.2  # with fewer clusters, or a poorer reference, counts are scaled
#: The points in use of each likelihood's probes, by "likelihood/probe".
Values = Mapping[str, Array]


@dataclass(frozen=True)
class Blinding:
    """What `blind` wrote. The first file is the input that fits the rest."""

    files: tuple[Path, ...]
    widths: Mapping[str, float]  #: the largest shift that each parameter could have had


def _hidden_points(
    model: Model, point: Mapping[str, float], widths: Mapping[str, float], key: bytes
) -> Iterator[dict[str, float]]:
    for attempt in range(100):
        hidden = dict(point)
        for name, width in widths.items():
            digest = hmac.digest(key, f"{name} {attempt}".encode(), "sha256")
            hidden[name] += width * (int.from_bytes(digest[:8]) / 2**63 - 1)
        if model.logprior(hidden) > -np.inf:
            yield hidden


def _shifted(reference: Expectation, hidden: Expectation) -> dict[str, Array]:
    analysis = reference.analysis
    assert analysis.data is not None
    points = analysis.points(analysis.data)
    before, after = (analysis.counts.cell_mean(each.sums) for each in (reference, hidden))
    counts = points.pop("counts")
    # The model's change suits only data that lie near it, and could take others below zero.
    off = np.abs(counts.mean(0) - before) > _FAIR * before + 4 * np.sqrt(before)
    scaled = (before < _SPARSE) | off.any() | (counts + after < before).any(0)
    counts = np.where(scaled, counts * after / before, counts + after - before).ravel()
    others = {name: x + hidden.means[name] - reference.means[name] for name, x in points.items()}
    return {"counts": counts, **others}


def _blinded(
    model: Model, point: Mapping[str, float], widths: Mapping[str, float], key: bytes
) -> Values:
    with exact(model):
        reference = evaluate(model, point).expectations
        for candidate in _hidden_points(model, point, widths, key):
            try:
                hidden = evaluate(model, candidate).expectations
            except UnphysicalError:
                continue
            shifted = {name: _shifted(reference[name], hidden[name]) for name in reference}
            return {f"{n}/{probe}": x for n, each in shifted.items() for probe, x in each.items()}
    raise InputError("The priors leave no room for these shifts. Give smaller `widths` (--shift).")


def _scrambled(content: bytes, key: bytes, salt: bytes) -> bytes:
    """Its own inverse. It keeps the data from a glance, and is not meant to resist an attack."""
    stream = hashlib.shake_256(salt + key).digest(len(content))
    return (np.frombuffer(content, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()


def _seal(values: Values, key: bytes) -> bytes:
    """The true data, so that undoing does not depend on rounding or on any code's version."""
    np.savez(content := io.BytesIO(), allow_pickle=False, **values)
    salt = hmac.digest(key, content.getvalue(), "sha256")
    return salt + _scrambled(content.getvalue(), key, salt)


def _unseal(path: Path, key: bytes) -> Values:
    sealed = existing_file(path, "undo").read_bytes()
    content = _scrambled(sealed[32:], key, sealed[:32])
    if hmac.digest(key, content, "sha256") != sealed[:32]:
        raise InputError(f"{path} was not sealed with this key, or is damaged.")
    return dict(np.load(io.BytesIO(content)))


def _write_points(analysis: Analysis, measured: Measured, values: Array, path: Path) -> None:
    """With the rows of the original file, which its covariance follows; NaN where they are cut."""
    layout = measured.layout
    layout = (
        with_cells(layout, analysis.survey) if measured is analysis.measured["counts"] else layout
    )
    grids = {"value": values, **measured.extras}
    columns = layout.coordinates | {key: layout.on_grid(x).ravel() for key, x in grids.items()}
    rows = np.arange(layout.used.size) if measured.rows is None else measured.rows.ravel()
    order = np.argsort(rows)[np.count_nonzero(rows < 0) :]
    write_table(path, {key: column[order] for key, column in columns.items()})


def _settings_of(name: str, options: dict[str, Any]) -> dict[str, Any] | None:
    """A probe's settings, wherever they are nested."""
    if isinstance(options.get(name), dict):
        return options[name]
    found = (_settings_of(name, each) for each in options.values() if isinstance(each, dict))
    return next((each for each in found if each is not None), None)


def _rewrite(
    analysis: Analysis, options: dict[str, Any], values: Values, prefix: str
) -> dict[str, Callable[[Path], Any]]:
    """Point a likelihood's options to new files with these values, and return their writers."""
    files: dict[str, Callable[[Path], Any]] = {}
    in_sacc: dict[int, float] = {}
    for name, measured in analysis.measured.items():
        if measured.in_sacc is not None:
            in_sacc |= zip(measured.in_sacc.tolist(), values[name].tolist(), strict=True)
            continue
        files[path := f"{prefix}_{name}.csv"] = partial(
            _write_points, analysis, measured, values[name]
        )
        if name == "counts":
            options |= {"counts": path, "catalog": None}
        elif (settings := _settings_of(name, options)) is not None:
            settings["data"] = path
    if in_sacc:
        sacc = options["sacc"] if isinstance(options["sacc"], dict) else {"file": options["sacc"]}
        files[path := f"{prefix}_sacc.fits"] = partial(
            copy_sacc, analysis.measured["counts"].place, in_sacc
        )
        options["sacc"] = {**sacc, "file": path}
    return files


def blind(
    source: Source,
    key: FilePath,
    output: FilePath,
    *,
    widths: Mapping[str, float] | None = None,
    undo: bool = False,
    force: bool = False,
) -> Blinding:
    """Write an input's binned data, shifted by the model's change to a hidden cosmology.

    That lies within `widths` of the reference point, by default `SHIFTS`, where the secret text of
    the file `key` puts it. An absent key file is made. OUTPUT.yaml fits the new files. With
    `undo`, `source` is such a file, and the true data are written.
    """
    info, prefix, key_file = load_input(source), os.fspath(output), Path(key).expanduser()
    seal = Path(source).with_suffix(".seal") if isinstance(source, str | os.PathLike) else None
    if seal is not None and seal.exists() and not undo:
        raise InputError(
            f"{source} is already blind: it has {seal}. `undo` (--undo) reverses that."
        )
    new_key = not (undo or key_file.exists())
    secret = secrets.token_hex().encode() if new_key else existing_file(key, "key").read_bytes()
    if not (secret := secret.strip()):
        raise InputError(f"The key file {key} is empty. Write any secret text in it, or remove it.")
    model, point = prepare(info | {"debug": logging.WARNING})  # debugging would print the point
    analyses = {name: each.analysis for name, each in cluster_likelihoods(model).items()}
    true: dict[str, Array] = {}
    for name, analysis in analyses.items():
        if analysis.data is None or not model.likelihood[name].has_data:
            raise InputError(f"{name} lacks data, so there is nothing to blind.")
        if analysis.catalog_probes or analysis.counts.statistic == "unbinned":
            raise InputError(f"{name} fits single clusters, and only binned data can be shifted.")
        true |= {f"{name}/{k}": x.ravel() for k, x in analysis.points(analysis.data).items()}

    widths = widths or {name: SHIFTS[name] for name in point if name in SHIFTS}
    files: dict[str, Callable[[Path], Any]] = {
        f"{prefix}.yaml": lambda path: path.write_text(yaml_dump(info))
    }
    if undo:
        if seal is None:
            raise InputError("To undo a blinding, give the name of the input that `blind` wrote.")
        values = _unseal(seal, secret)
        if {k: x.shape for k, x in values.items()} != {k: x.shape for k, x in true.items()}:
            raise InputError(f"The bins or cuts of {source} have changed. Restore them to undo.")
    else:
        for name, width in widths.items():
            if name not in point:
                raise unknown("sampled parameter", name, point)
            number(f"the shift of {name}", width, above=0)
        if not widths:
            raise InputError("Name the parameters to shift, with `widths` (--shift NAME=WIDTH).")
        values = _blinded(model, point, widths, secret)
        files[f"{prefix}.seal"] = lambda path: path.write_bytes(_seal(true, secret))
    for name, analysis in analyses.items():
        own = {probe: values[f"{name}/{probe}"] for probe in analysis.binned}
        tag = "_" + re.sub(r"\W+", "_", name) if len(analyses) > 1 else ""
        options = info["likelihood"][name] = info["likelihood"][name] or {}
        options.pop("version", None)
        for option in (*PROBE_OPTIONS, "probes"):  # a data set's are not in the input
            if settings := getattr(model.likelihood[name], option):
                options[option] = deepcopy_where_possible(settings)
        files |= _rewrite(analysis, options, own, prefix + tag)
    if info.get("output"):
        info["output"] = os.path.join(os.path.dirname(info["output"]), Path(prefix).name)
    if new_key:
        files[str(key_file)] = lambda path: path.write_bytes(secret + b"\n")
    paths = free_paths(list(files), force)
    with new_files(paths, force) as drafts:
        for write, draft in zip(files.values(), drafts, strict=True):
            write(draft)
    return Blinding(tuple(paths), {} if undo else dict(widths))
