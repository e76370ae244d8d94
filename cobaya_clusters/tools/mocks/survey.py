"""Draw a survey halo by halo.

Only the background modes' covariance and the range of masses come from the likelihood's integrals,
so the mocks test those integrals and do not repeat them.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import Model
from tqdm import tqdm

from ...aliases import Array, Values
from ...analysis import Data, Expectation
from ...components.evaluation import cluster_likelihoods
from ...data.catalog import Catalog
from ...data.mask import read_mask
from ...data.output import FilePath, free_paths, new_files
from ...data.paths import named_files, with_example_paths
from ...data.pixels import Mask
from ...data.tables import write_table
from ...errors import InputError
from ...probes.counts.observed import in_fine_cells
from ...probes.options import PROBE_OPTIONS
from ...statistics.moments import Errors
from ...survey.grids import mode_growth
from ...survey.model import ClusterModel
from ...survey.sample_variance import background_modes
from ...survey.sums import BinSums
from ...survey.survey import Survey
from ..inputs import Params, Source, cluster_likelihood, expect, forget_absent, load_input, prepare
from .columns import as_read
from .files import has_cross_blocks, writers
from .halos import HaloCells
from .sky import SkyDrawer

_TOGETHER = 60  # seconds
_NEGLECTED = 1e-4  # the most that halos too light to be drawn add to any bin


@dataclass(frozen=True, eq=False)
class Mock:
    """One drawn survey."""

    survey: Survey
    data: Data  #: as the likelihood takes it
    #: The detections inside the bins: z, richness, true_z, true_mass (Msun), blended,
    #: false_detection and, with sky cells, cell. A false detection has no true mass.
    catalog: Mapping[str, Array]
    files: tuple[Path, ...] = ()
    mask: Mask | None = None  #: with `sky`, where the catalogue's `ra` and `dec` lie

    @property
    def counts(self) -> Array:
        """(z bins, richness bins), with sky cells before them if there are any."""
        return self.data.counts

    @property
    def observables(self) -> Mapping[str, Array]:
        """Each binned probe beside the counts, flat: its model plus a draw of its errors."""
        return self.data.probes


def _masses_to_draw(sums: BinSums) -> tuple[float, float]:
    weights = sums.mass_weights().cumsum(-1)
    negligible = (weights <= _NEGLECTED * weights[..., -1:]).all((0, 1))
    first = min(max(int(negligible.sum()) - 1, 0), len(sums.ln_mass) - 2)
    return math.exp(sums.ln_mass[first]), math.exp(sums.ln_mass[-1])


class SurveyDrawer:
    """Draws any number of surveys of one prediction; by default with the errors that it has."""

    def __init__(self, expected: Expectation, errors: Errors | None = None) -> None:
        self._expected, analysis = expected, expected.analysis
        sums, self._values = expected.sums, expected.values
        self._model = model = analysis.clusters
        self._survey = survey = model.survey
        self._moments = expected.moments(errors) if analysis.probes else None
        if analysis.counts.statistic == "unbinned":  # it has a mode for each fine cell
            z_edges = in_fine_cells(analysis.counts, 0).clusters.survey.z_edges
            self._model = model = replace(model, survey=replace(survey, z_edges=z_edges))
            sums = model.sums(sums.halos, self._values)
        self._modes = background_modes(sums)

        z_range = model.true_redshifts(self._values)
        self._cells = cells = HaloCells.of(
            sums.halos, survey.solid_angle, z_range, *_masses_to_draw(sums)
        )
        self._response = cells.bias * mode_growth(sums.halos.cosmology, survey, cells.z)[:, None]
        # The slices in which the halos of each row of cells can be observed.
        edges = model.survey.slice_edges
        reach = np.array([model.true_redshifts(self._values, pair) for pair in pairwise(edges)])
        self._reachable = (reach[:, :1] - cells.steps[0] < cells.z) & (
            cells.z < reach[:, 1:] + cells.steps[0]
        )
        self._most_false = _most_false_per_real(model, self._values, sums)

    def draw(self, rng: np.random.Generator, progress: bool = False) -> Mock:
        survey = self._survey
        background = rng.standard_normal((survey.sky_cells or 1, len(self._modes))) @ self._modes.T
        # A halo's rate depends on the slice in which it is observed. So draw at the highest rate
        # that it could have, and thin the detections to their own.
        highest = (np.abs(background).max(0)[:, None] * self._reachable).max(0)
        envelope = np.exp(np.minimum(np.abs(self._response) * highest[:, None], 20))
        factor = envelope * (1 + self._most_false)
        batches = []
        total = float((self._cells.expected * factor).sum())
        hidden = None if progress else True
        with tqdm(total=total, unit=" halos", unit_scale=True, delay=2, disable=hidden) as bar:
            for z, ln_mass, cell in self._cells.draw(rng, factor):
                batches.append(self._observe(z, ln_mass, cell, background, envelope, rng))
                bar.update(min(len(z), total - bar.n))
        order = rng.permutation(sum(len(batch["z"]) for batch in batches))
        catalog = {name: np.concatenate([b[name] for b in batches])[order] for name in batches[0]}
        return self.measure(catalog, rng)

    def measure(self, catalog: Mapping[str, Array], rng: np.random.Generator) -> Mock:
        """The survey that has these detections, with a draw of every other probe."""
        analysis, survey = self._expected.analysis, self._survey
        columns: dict[Any, Array] = {}
        for probe in analysis.catalog_probes.values():
            columns |= probe.draw({**catalog, **columns}, self._expected.sums, self._values, rng)
        cell = catalog.get("cell")
        rows = Catalog(catalog["z"], catalog["richness"], cell, survey.sky_cells, columns=columns)
        counts = rows.bin(survey.z_edges, survey.richness_edges).counts.astype(int)
        data = Data(counts, catalog=rows)
        if (moments := self._moments) is not None:
            others = moments.draw_others(analysis.counts.in_cells(counts).sum(0), rng)
            data = Data(counts, others, moments.errors, rows)
        return Mock(survey, data, {**catalog, **{str(k): x for k, x in columns.items()}})

    def _observe(
        self,
        z: Array,
        ln_mass: Array,
        cell: Array,
        background: Array,
        envelope: Array,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        model, values, survey = self._model, self._values, self._model.survey
        richness, blended = model.selection.draw_with_blends(values, z, ln_mass, rng)
        seen = (richness >= survey.richness_edges[0]) & (richness < survey.richness_edges[-1])
        z, ln_mass, cell, richness, blended = (
            x[seen] for x in (z, ln_mass, cell, richness, blended)
        )
        z_obs = z if model.photoz is None else model.photoz.draw(values, z, richness, rng)

        inside = (z_obs >= survey.z_edges[0]) & (z_obs < survey.z_edges[-1])
        in_slice = np.searchsorted(survey.slice_edges[1:-1], z_obs, side="right")
        sky_cell = rng.integers(len(background), size=len(z))
        response, variance = self._response.flat[cell], (self._modes**2).sum(1)[in_slice]
        rate = np.exp(response * (background[sky_cell, in_slice] - 0.5 * response * variance))

        # False detections are an independent Poisson population, 1/p - 1 times as numerous.
        false_per_real = 1 / model.selection.purity(values, richness, z, ln_mass) - 1
        lot = rng.random(len(z)) * (1 + self._most_false)
        kept = (
            inside & (lot < 1 + false_per_real) & (rng.random(len(z)) * envelope.flat[cell] < rate)
        )
        false = lot >= 1
        columns = {
            "z": z_obs,
            "richness": richness,
            "true_z": z,
            "true_mass": np.where(false, np.nan, np.exp(ln_mass)),
            "blended": blended.astype(int),
            "false_detection": false.astype(int),
        }
        if survey.sky_cells is not None:
            columns["cell"] = sky_cell
        return {name: column[kept] for name, column in columns.items()}


def _most_false_per_real(model: ClusterModel, values: Values, sums: BinSums) -> float:
    """An upper bound on 1/p - 1 inside the bins."""
    edges = np.array(model.selection.split(model.survey.richness_edges).edges)
    richness = np.where(np.isinf(edges), 100 * edges[-2], edges)[:, None, None]
    purity = model.selection.purity(values, richness, sums.z[:, None], sums.ln_mass)
    return 1.05 * float(1 / np.min(purity) - 1)


def _earlier_files(prefix: str) -> list[Path]:
    """Those of an earlier mock of this prefix: they have its names, and were written together."""
    if not (counts := Path(f"{prefix}_counts.csv")).is_file():
        return []
    probes = [*PROBE_OPTIONS, "cluster_galaxy", "galaxy_galaxy"]
    endings = ["catalog.csv", "sacc.fits", "covariance.npy", "cap.fits"]
    endings += [name + ending for name in probes for ending in (".csv", "_covariance.npy")]
    files = (path for ending in endings if (path := Path(f"{prefix}_{ending}")).is_file())
    return [
        path for path in files if abs(path.stat().st_mtime - counts.stat().st_mtime) < _TOGETHER
    ]


def mock(
    source: Source,
    params: Params = None,
    seed: int = 0,
    output: FilePath | None = None,
    *,
    likelihood: str | None = None,
    sacc: bool = False,
    joint_covariance: bool = False,
    noiseless: bool = False,
    sky: bool = False,
    force: bool = False,
) -> Mock:
    """Draw a survey at the input's reference point, or at `params`.

    With `output`, write OUTPUT_catalog.csv, OUTPUT_counts.csv and the files of each other probe,
    all or none. `sacc` adds OUTPUT_sacc.fits, and `joint_covariance` OUTPUT_covariance.npy, which
    probes that correlate always get. `noiseless` gives the expected binned data, and no catalogue.
    `sky` gives each cluster a position, in the input's mask or else in a round cap that is written
    to OUTPUT_cap.fits. Only `force` replaces the files of an earlier mock.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"`seed` must be a whole number from 0 up, not {seed!r}.")
    if sky and noiseless:
        raise InputError("A noiseless mock has no clusters to put on the `sky`. Choose one.")
    prefix = None if output is None else os.path.abspath(os.path.expanduser(output))
    blocks = (source.info() if isinstance(source, Model) else load_input(source))["likelihood"]
    catalogs = {name: x.get("catalog") for name, x in blocks.items() if isinstance(x, Mapping)}
    if not isinstance(source, Model):
        awaited = forget_absent(source := load_input(source), prefix)
        joint_covariance |= Path(f"{prefix}_covariance.npy") in awaited
    model, point = prepare(source, params)
    chosen = cluster_likelihood(model, likelihood)
    analysis, mask = chosen.analysis, with_example_paths(chosen.mask)
    if sky and "clustering" not in analysis.probes:
        model.add_requirements({"halo_mass_function": {**analysis.request, "nonlinear": True}})
    expected = expect(model, point, likelihood)
    if noiseless and (analysis.catalog_probes or analysis.counts.statistic == "unbinned"):
        raise InputError("A noiseless mock has no catalogue, which this input needs. Draw one.")
    whole = joint_covariance or has_cross_blocks(expected.errors)
    binned = {} if prefix is None else dict(writers(expected, whole=whole, sacc=sacc))
    shells = SkyDrawer(expected, None if mask is None else read_mask(mask)) if sky else None
    if binned and shells is not None and mask is None:
        binned["cap.fits"] = lambda path, _: shells.mask.write(path)
    endings = ["catalog.csv"] * bool(binned and not noiseless) + list(binned)
    files = free_paths([f"{prefix}_{ending}" for ending in endings], force)
    # A matrix that the input reads is still in use.
    read = {Path(file).absolute() for file in named_files(blocks) if file.endswith(".npy")}
    stale = [] if prefix is None else free_paths(sorted({*_earlier_files(prefix)} - read), force)

    surveys = cluster_likelihoods(model)
    index = [each.analysis for each in surveys.values()].index(analysis)
    if noiseless:
        drawn = Mock(analysis.survey, expected.noiseless(), {})
    else:
        # Surveys of one input are independent, so each but the first has a stream of its own.
        rng = np.random.default_rng([seed, index] if index else seed)
        drawn = SurveyDrawer(expected).draw(rng, progress=True)
        if shells is not None:
            places = shells.positions(drawn.catalog["z"], drawn.catalog["richness"], rng)
            drawn = replace(drawn, catalog={**drawn.catalog, **places}, mask=shells.mask)
    with new_files(files, force, stale=stale) as drafts:
        for ending, draft in zip(endings, drafts, strict=True):
            if ending in binned:
                binned[ending](draft, drawn.data)
            else:
                further = drawn.data.catalog.columns if drawn.data.catalog else ()
                table = as_read(drawn.catalog, catalogs.get([*surveys][index]), further)
                write_table(draft, table, force=True)
    return replace(drawn, files=tuple(files))
