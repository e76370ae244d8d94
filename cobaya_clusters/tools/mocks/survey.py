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

import numpy as np
from tqdm import tqdm

from ...aliases import Array, Values
from ...components.cluster_counts import ClusterCounts
from ...data.binned import write_binned
from ...data.catalog import Catalog, write_catalog
from ...data.tables import FilePath, new_file
from ...errors import InputError
from ...statistics.gaussian import Gaussian
from ...statistics.unbinned import fine_edges
from ...survey.grids import mode_growth
from ...survey.model import ClusterModel
from ...survey.sample_variance import background_modes
from ...survey.sums import BinSums
from ...survey.survey import Survey
from ..inputs import Params, Source, cluster_likelihood, move_to, prepare
from .halos import HaloCells
from .sacc_file import check_fits_in_sacc, write_mock_sacc

_NEGLECTED = 1e-4  # the most that halos too light to be drawn add to any bin


@dataclass(frozen=True, eq=False)
class Mock:
    survey: Survey
    counts: Array  #: (z bins, richness bins), with sky cells before them if there are any
    #: The detections inside the bins: z, richness, true_z, true_mass (Msun), blended,
    #: false_detection and, with sky cells, cell. A false detection has no true mass.
    catalog: Mapping[str, Array]
    #: Each measurement beside the counts, flat: its model plus a draw of its errors.
    observables: Mapping[str, Array]
    errors: Mapping[str, Gaussian]  #: from which those were drawn
    files: tuple[Path, ...] = ()

    @property
    def rows(self) -> Catalog:
        """The catalogue as the likelihood takes it."""
        columns = self.catalog
        return Catalog(
            columns["z"], columns["richness"], columns.get("cell"), self.survey.sky_cells
        )


def _masses_to_draw(sums: BinSums) -> tuple[float, float]:
    weights = sums.mass_weights().cumsum(-1)
    negligible = (weights <= _NEGLECTED * weights[..., -1:]).all((0, 1))
    first = min(max(int(negligible.sum()) - 1, 0), len(sums.ln_mass) - 2)
    return math.exp(sums.ln_mass[first]), math.exp(sums.ln_mass[-1])


class SurveyDrawer:
    """Draws any number of surveys at the point where a likelihood's model was last evaluated."""

    def __init__(self, likelihood: ClusterCounts) -> None:
        sums, self._values = likelihood.current()
        self._model = model = likelihood.cluster_model
        self._survey = survey = model.survey
        self._means, self._errors = {}, {}
        for each in likelihood.observables:
            point = sums, self._values, likelihood.provider
            if (errors := each.errors_at(*point)) is None:
                raise InputError(f"A mock of `{each.name}` needs {each.errors_remedy}.")
            self._means[each.name], self._errors[each.name] = each.predict(*point), errors
        if likelihood.counts_statistic.name == "unbinned":  # it has a mode for each fine cell
            z_edges = fine_edges(survey.z_edges, survey.richness_edges, 0, False)[0]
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
        observables = {name: x + self._errors[name].draw(rng) for name, x in self._means.items()}
        drawn = Mock(survey, np.empty(0), catalog, observables, self._errors)
        counts = drawn.rows.bin(survey.z_edges, survey.richness_edges).counts
        return replace(drawn, counts=counts.astype(int))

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


def mock(
    source: Source,
    params: Params = None,
    seed: int = 0,
    output: FilePath | None = None,
    *,
    likelihood: str | None = None,
    sacc: bool = False,
    force: bool = False,
) -> Mock:
    """Draw a survey at the input's reference point, or at `params`.

    With `output`, write OUTPUT_catalog.csv and OUTPUT_counts.csv, which the options `catalog` and
    `counts` read; with `sacc`, also OUTPUT_sacc.fits. Only `force` replaces existing files.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"`seed` must be a whole number from 0 up, not {seed!r}.")
    model, point = prepare(source, params)
    chosen = cluster_likelihood(model, likelihood)
    files: list[Path] = []
    if output is not None:
        output = os.path.expanduser(output)
        files = [Path(f"{output}_catalog.csv"), Path(f"{output}_counts.csv")]
        files += [path for each in chosen.observables for path in each.mock_paths(str(output))]
        if sacc:
            check_fits_in_sacc(chosen)
            files.append(Path(f"{output}_sacc.fits"))
        for path in files:
            new_file(path, force)
    move_to(model, point)
    # Surveys of one input are independent, so each but the first has a stream of its own.
    surveys = [each for each in model.likelihood.values() if isinstance(each, ClusterCounts)]
    rng = np.random.default_rng([seed, index] if (index := surveys.index(chosen)) else seed)
    drawn = SurveyDrawer(chosen).draw(rng, progress=True)
    if files:
        survey = drawn.survey
        write_catalog(files[0], force=force, **drawn.catalog)
        write_binned(files[1], survey.z_edges, survey.richness_edges, drawn.counts, force=force)
        for each in chosen.observables:
            each.write_mock(str(output), drawn.observables[each.name], drawn.errors[each.name])
        if sacc:
            write_mock_sacc(files[-1], chosen, drawn.counts, drawn.observables, drawn.errors)
    return replace(drawn, files=tuple(files))
