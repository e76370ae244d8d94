"""A sky of galaxies with the cluster finder run on it: a test bed for calibration.

Only the halos and their occupation come from the model. The richnesses, blends, misses and false
detections come from the finder.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...aliases import Array, Values
from ...cosmology.linear import LinearCosmology
from ...data.catalog import Catalog
from ...data.output import FilePath, free_paths, new_files
from ...data.tables import write_table
from ...errors import InputError
from ...halos.abundance import Halos
from ...halos.concentration import duffy08
from ...halos.definitions import nfw_mass
from ...options import build, number
from ...selection.maxbcg import MaxBCG
from ...survey.grids import mode_growth
from ...survey.sample_variance import background_modes
from ...survey.sums import BinSums
from ...survey.survey import Survey
from ..inputs import Params, Source, cluster_likelihood, expect, load_input, prepare
from .finder import CylinderFinder
from .halos import HaloCells

Columns = dict[str, Array]

MAX_GALAXIES = 5e7
_TABLES = ("halos", "clusters", "halo_members", "cluster_members", "galaxies")
_FEWEST_SATELLITES = 0.3  # the mean in the lightest halo drawn; lighter ones are part of the field
_FAINTEST = 0.4  # L*


@dataclass(frozen=True)
class GalaxySettings:
    photoz_sigma: float = 0.01  # of a galaxy, in z / (1 + z)
    field_density: float = 5e-4  # galaxies in no halo, per comoving Mpc^3

    def __post_init__(self) -> None:
        number("galaxies: photoz_sigma", self.photoz_sigma, above=0, at_most=0.1)
        number("galaxies: field_density", self.field_density, above=-1e-300, at_most=1)


@dataclass(frozen=True, eq=False)
class GalaxyMock:
    survey: Survey
    #: The four tables that `calibrate` reads, and `galaxies`. `clusters` is also a `catalog`.
    tables: Mapping[str, Columns]
    counts: Array  #: of the detections, in the survey's bins
    files: tuple[Path, ...] = ()


def _on_sky(size: int, solid_angle: float, rng: np.random.Generator) -> Array:
    """Unit vectors, uniform in a cap about the north pole."""
    height = 1 - rng.random(size) * solid_angle / (2 * np.pi)
    azimuth, across = rng.uniform(0, 2 * np.pi, size), np.sqrt(1 - height**2)
    return np.column_stack([across * np.cos(azimuth), across * np.sin(azimuth), height])


def _coordinates(direction: Array) -> Columns:
    x, y, height = direction.T
    return {"ra": np.degrees(np.arctan2(y, x)) % 360, "dec": np.degrees(np.arcsin(height))}


def _draw_halos(
    sums: BinSums,
    survey: Survey,
    values: Values,
    solid_angle: float,
    z_range: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Redshifts and ln M, with the survey's background modes."""
    lightest = math.exp(values["hod_lnM1"]) * _FEWEST_SATELLITES ** (1 / values["hod_alpha"])
    cells = HaloCells.of(sums.halos, lambda z: solid_angle, z_range, lightest)
    satellites = np.exp(values["hod_alpha"] * (cells.ln_mass - values["hod_lnM1"]))
    _limit(float(cells.expected.sum(axis=0) @ (1 + satellites)))
    modes = background_modes(sums)[np.searchsorted(survey.slice_edges[1:-1], cells.z)]
    background, variance = modes @ rng.standard_normal(modes.shape[1]), (modes**2).sum(axis=1)
    response = cells.bias.T * mode_growth(sums.halos.cosmology, survey, cells.z)
    factor = np.exp(response * (background - 0.5 * response * variance)).T
    z, ln_mass, _ = map(np.concatenate, zip(*cells.draw(rng, factor), strict=True))
    return z, ln_mass


def _limit(galaxies: float) -> None:
    if galaxies > MAX_GALAXIES:
        raise InputError(
            f"This sky needs {galaxies:.2g} galaxies or more; the limit is {MAX_GALAXIES:.0g}. "
            "Use a smaller area or lower redshifts."
        )


def _satellite_offsets(halos: Halos, z: Array, mass: Array, rng: np.random.Generator) -> Array:
    """Vectors from the host's centre in an NFW profile, in units of the host's distance."""
    cosmology = halos.cosmology
    omega_m = cosmology.omega_m(z)
    density = halos.definition.delta_mean(omega_m) * cosmology.rho_m
    concentration = duffy08(mass, z, cosmology.h, omega_m, halos.definition)
    x = np.geomspace(1e-3, 1e2, 500)
    scaled = np.interp(rng.random(len(z)) * nfw_mass(concentration), nfw_mass(x), x) / concentration
    radius = scaled * np.cbrt(3 * mass / (4 * np.pi * density)) / cosmology.transverse_distance(z)
    offsets = rng.standard_normal((len(z), 3))
    return offsets * (radius / np.linalg.norm(offsets, axis=1))[:, None]


def _field_redshifts(
    cosmology: LinearCosmology,
    per_volume: float,
    z_range: tuple[float, float],
    rng: np.random.Generator,
) -> Array:
    edges, step = np.linspace(*z_range, 501, retstep=True)
    expected = per_volume * cosmology.volume_element(edges[:-1] + step / 2) * step
    _limit(float(expected.sum()))
    z = np.repeat(edges[:-1], rng.poisson(expected))
    return z + step * rng.random(len(z))


def mock_galaxies(
    source: Source,
    params: Params = None,
    seed: int = 0,
    output: FilePath | None = None,
    *,
    galaxies: Mapping[str, Any] | None = None,
    finder: Mapping[str, Any] | None = None,
    likelihood: str | None = None,
    force: bool = False,
) -> GalaxyMock:
    """Fill the survey of a `selection: maxbcg` input with galaxies, and find clusters among them.

    `galaxies` and `finder` hold fields of `GalaxySettings` and `CylinderFinder`. With `output`,
    each table goes to a FITS file in that folder.
    """
    settings = build("galaxies", galaxies or {}, GalaxySettings)
    search = build("finder", finder or {}, CylinderFinder)
    if number("seed", seed, above=-1) % 1:
        raise InputError(f"`seed` must be a whole number, not {seed!r}.")
    model, point = prepare(load_input(source), params)
    clusters = cluster_likelihood(model, likelihood).analysis.clusters
    survey, selection = clusters.survey, clusters.clean
    if not isinstance(selection, MaxBCG) or survey.sky_cells or survey.coverage:
        raise InputError(
            "Galaxies need the halo occupation of `selection: maxbcg`, and a survey of one area "
            "at all redshifts, with no `sky_cells`."
        )
    folder = None if output is None else Path(output)
    files = free_paths([folder / f"{name}.fits" for name in _TABLES] if folder else [], force)

    def widened(margin: float) -> tuple[float, float]:
        low, high = survey.z_edges[0], survey.z_edges[-1]
        return max(low - margin * (1 + low), 0.01), high + margin * (1 + high)

    # Galaxies fill all the redshifts from which a listed cluster can take members.
    listed, filled = (
        widened(settings.photoz_sigma),
        widened(3 * settings.photoz_sigma + search.half_depth),
    )
    model.add_requirements({"halo_mass_function": {"z": [filled[1]]}})
    expected = expect(model, point, likelihood)
    sums, values = expected.sums, expected.values
    cosmology, rng = sums.halos.cosmology, np.random.default_rng(int(seed))
    solid_angle = float(np.max(survey.solid_angle(np.array(filled))))
    halo_z, ln_mass = _draw_halos(sums, survey, values, solid_angle, filled, rng)
    field_z = _field_redshifts(cosmology, settings.field_density * solid_angle, filled, rng)

    # The centrals come first, then the satellites, then the field.
    mass, count = np.exp(ln_mass), len(halo_z)
    true_richness = selection.draw_true_richness(values, ln_mass, rng).clip(1).astype(int)
    host = np.repeat(np.arange(count), true_richness - 1)
    centres = _on_sky(count, solid_angle, rng)
    satellites = centres[host] + _satellite_offsets(sums.halos, halo_z[host], mass[host], rng)
    satellites /= np.linalg.norm(satellites, axis=1, keepdims=True)
    direction = np.vstack([centres, satellites, _on_sky(len(field_z), solid_angle, rng)])
    z = np.concatenate([halo_z, halo_z[host], field_z])
    z += settings.photoz_sigma * (1 + z) * rng.standard_normal(len(z))
    luminosity = _FAINTEST + rng.exponential(0.5, len(z))
    luminosity[:count] = 3 * (mass / 1e14) ** 0.25 * rng.lognormal(0, 0.35, count)

    found = search.find(direction, z, luminosity, lambda z: _angular_distance(cosmology, z))
    kept = np.flatnonzero((listed[0] <= found.z) & (found.z < listed[1]))
    members = np.flatnonzero(np.isin(found.cluster_of, kept))
    in_halos = np.arange(count + len(host))
    tables = {
        "halos": {"id": np.arange(count), "mass": mass, "z": halo_z, "richness": true_richness}
        | _coordinates(centres),
        "clusters": {"id": kept, "z": found.z[kept], "richness": found.richness[kept]}
        | _coordinates(direction[found.centre[kept]]),
        "halo_members": {
            "halo_id": np.concatenate([np.arange(count), host]),
            "galaxy_id": in_halos,
            "is_central": in_halos < count,
        },
        "cluster_members": {"cluster_id": found.cluster_of[members], "galaxy_id": members},
        "galaxies": {"id": np.arange(len(z)), "z": z, "luminosity": luminosity}
        | _coordinates(direction),
    }
    catalog = Catalog(found.z, found.richness)
    counts = catalog.bin(survey.z_edges, survey.richness_edges).counts.astype(int)
    with new_files(files, force) as drafts:
        for draft, columns in zip(drafts, tables.values(), strict=False):
            write_table(draft, columns)
    return GalaxyMock(survey, tables, counts, tuple(files))


def _angular_distance(cosmology: LinearCosmology, z: Array) -> Array:
    z = z.clip(max=cosmology.z_max)  # a few photometric redshifts scatter beyond it
    return cosmology.transverse_distance(z) / (1 + z)
