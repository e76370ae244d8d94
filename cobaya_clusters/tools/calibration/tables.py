"""Read and check the four tables of a simulation."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...aliases import Array
from ...data.screening import false_richnesses
from ...data.tables import DataTable, read_table
from ...errors import InputError
from .simulation import Members, Simulation, find_overlap, id_order

TABLES = ("halos", "clusters", "halo_members", "cluster_members")
MAX_RICHNESS = 20_000

_HALO_ID = ("halo_id", "haloid")
_CLUSTER_ID = ("cluster_id", "clusterid", "mem_match_id")
_GALAXY_ID = ("galaxy_id", "galaxyid", "gal_id")
_MASS: tuple[str, ...] = ("mass", "halo_mass", "true_mass")
_MASS_H: tuple[str, ...] = ("mass_h", "halo_mass_h")
_HALO_Z = ("z", "redshift", "true_z", "z_true", "z_halo")
_CLUSTER_Z = ("z", "redshift", "z_obs", "z_phot", "z_lambda")
_TRUE_RICHNESS = ("richness", "true_richness", "n_t", "n_true")
_RICHNESS = ("richness", "n_obs", "lambda", "lambda_chisq", "ngals")
_CENTRAL = ("is_central", "central", "is_bcg", "bcg")
_PROBABILITY = ("probability", "pmem", "p_mem")


def find_tables(source: Any) -> list[Any]:
    """The four tables of a folder, of a mapping by their names, or of a sequence in order."""
    if isinstance(source, str | os.PathLike):
        folder = Path(source).expanduser().absolute()
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. It should hold {', '.join(TABLES)}.")
        files = sorted(folder.iterdir())
        found = [[f for f in files if f.name.lower().split(".")[0] == name] for name in TABLES]
        for name, matches in zip(TABLES, found, strict=True):
            if len(matches) != 1:
                raise InputError(
                    f"{folder} must hold one file named {name}, with any suffix, but it has "
                    f"{' and '.join(file.name for file in matches) or 'none'}."
                )
        return [matches[0] for matches in found]
    if isinstance(source, Mapping) and all(name in source for name in TABLES):
        return [source[name] for name in TABLES]
    if isinstance(source, list | tuple) and len(source) == len(TABLES):
        return list(source)
    raise InputError(
        f"A simulation is a folder, or a mapping or tuple of the tables {', '.join(TABLES)}."
    )


def _ids(table: DataTable, names: tuple[str, ...]) -> Array:
    """The specific name wins, so that a table may have a plain `id` as well."""
    return table.ids(names if table.has(names) else (*names, "id"))


def _redshifts(table: DataTable, names: tuple[str, ...]) -> Array:
    z = table.numbers(names)
    table.refuse((z <= 0) | (z >= 9), names, "is not a redshift above 0 and below 9.")
    return z


def _richness(table: DataTable, names: tuple[str, ...]) -> Array:
    richness = table.numbers(names)
    table.refuse(richness < 0, names, "is a negative richness. Correct or remove the row.")
    table.refuse(false_richnesses(richness), names, "is a placeholder. Correct or remove the row.")
    return richness


def _masses(table: DataTable, h: float | None) -> Array:
    table = table.split_units()
    with_h = table.has(_MASS_H) and not table.has(_MASS)
    names = _MASS_H if with_h else _MASS
    stated = table.unit(names)
    if with_h and h is None:
        raise table.error("its masses are in Msun/h, so the simulation's `h` is needed.")
    mass = table.in_unit(names, "solMass", h, default="solMass / h" if with_h else None)
    if with_h and stated and "h" not in stated.lower():  # FITS has no way to write h
        mass = mass / h
    table.refuse_placeholders(names)
    table.refuse(
        ~((mass >= 1e7) & (mass <= 1e17)),
        names,
        "is not a halo's mass in Msun. Give the mass itself, not its logarithm or another unit.",
    )
    return mass


def _flags(table: DataTable, names: tuple[str, ...]) -> Array:
    column = table.columns[table.index(names)]
    if column.dtype.kind == "b" and not np.ma.is_masked(column):
        return np.asarray(column)
    yes, no = [1], [0]
    if column.dtype.kind in "SUO":
        column = np.char.lower(np.char.strip(column.astype(str)))
        yes, no = ["true", "t", "yes", "1"], ["false", "f", "no", "0"]  # type: ignore[list-item]
    marked = np.isin(column, yes)
    unclear = ~(marked | np.isin(column, no)) | np.ma.getmaskarray(column)
    table.refuse(unclear, names, "is not 1, 0, true or false.")
    return marked


def load_simulation(
    halos: Any, clusters: Any, halo_members: Any, cluster_members: Any, h: float | None = None
) -> Simulation:
    """Join four tables, each a file or columns in memory. docs/calibration.md lists the columns."""
    sources = halos, clusters, halo_members, cluster_members
    tables = [read_table(source, name) for source, name in zip(sources, TABLES, strict=True)]
    for table in tables:
        if not len(table):
            raise table.error("the table has no rows.")
    halos, clusters, halo_members, cluster_members = tables

    halo_id, cluster_id = _ids(halos, _HALO_ID), _ids(clusters, _CLUSTER_ID)
    by_halo, by_cluster = id_order(halo_id, "halo"), id_order(cluster_id, "cluster")
    weight = None
    if cluster_members.has(_PROBABILITY):
        weight = cluster_members.numbers(_PROBABILITY)
        cluster_members.refuse((weight < 0) | (weight > 1), _PROBABILITY, "is not from 0 to 1.")
    overlap = find_overlap(
        halo_id[by_halo],
        cluster_id[by_cluster],
        Members(halo_members.ids(_HALO_ID), _ids(halo_members, _GALAXY_ID)),
        Members(cluster_members.ids(_CLUSTER_ID), _ids(cluster_members, _GALAXY_ID), weight),
        _flags(halo_members, _CENTRAL) if halo_members.has(_CENTRAL) else None,
    )

    true_richness, richness = overlap.halo_members, overlap.cluster_members
    if halos.has(_TRUE_RICHNESS):
        given = _richness(halos, _TRUE_RICHNESS)
        halos.refuse(given % 1 != 0, _TRUE_RICHNESS, "is not a whole number of galaxies.")
        true_richness = given[by_halo]
    if clusters.has(_RICHNESS):
        richness = _richness(clusters, _RICHNESS)[by_cluster]
    for table, values in (halos, true_richness), (clusters, richness):
        if values.max() > MAX_RICHNESS:
            raise table.error(
                f"a richness of {values.max():g} is above the limit of {MAX_RICHNESS}. "
                "Count only bright galaxies, and leave field galaxies out of the members."
            )
    return Simulation(
        halo_id=halo_id[by_halo],
        mass=_masses(halos, h)[by_halo],
        halo_z=_redshifts(halos, _HALO_Z)[by_halo],
        true_richness=true_richness.astype(np.int64),
        cluster_id=cluster_id[by_cluster],
        richness=richness,
        cluster_z=_redshifts(clusters, _CLUSTER_Z)[by_cluster],
        overlap=overlap,
    )
