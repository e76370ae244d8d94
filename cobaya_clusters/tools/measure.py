"""From a catalogue with positions to the w(theta) that the probe `clustering` reads."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.input import update_info
from tqdm import tqdm

from ..aliases import Array
from ..analysis import Analysis
from ..data.catalog import Catalog, read_catalog
from ..data.output import FilePath, free_paths, new_files
from ..data.paths import with_example_paths
from ..data.pixels import unit_vectors
from ..data.tables import write_table
from ..errors import InputError
from ..options import is_off, number, unknown
from ..probes.layout import Layout
from ..survey.survey import FULL_SKY_DEG2
from .inputs import Source, cluster_likelihood_names, load_input
from .pair_counts import Estimate, PairCounter, Points, patch_centres
from .randoms import FromMask, FromTable

MAX_PATCHES, _FEWEST_PATCHES, _PATCHES_PER_POINT = 2000, 100, 5
_LAYOUT_SETTINGS = ("exclude", "min_angle", "max_angle", "min_radius_h", "max_radius_h")

_log = logging.getLogger("measure")


@dataclass(frozen=True, eq=False)
class MeasuredClustering:
    """w(theta) on the grid (z bins, pairs of richness bins, annuli), cut points included."""

    layout: Layout
    w: Array
    #: The jackknife's covariance in each redshift bin, (z bins, points, points), or None.
    jackknife: Array | None
    patches: int
    counts: Array  #: of the clusters that were used, (z bins, richness bins)
    outside: int  #: the clusters in the bins that the mask leaves out
    files: tuple[Path, ...] = ()

    @property
    def values(self) -> Array:
        """The points in use, ordered as `predict(...).observables["clustering"]`."""
        return self.layout.pack(self.w)

    @property
    def errors(self) -> Array | None:
        """The jackknife's standard deviation of each point of `w`."""
        if self.jackknife is None:
            return None
        return np.sqrt(self.jackknife.diagonal(axis1=1, axis2=2)).reshape(self.w.shape)

    @property
    def inflation(self) -> Array:
        """For each redshift bin, the factor by which a fit must widen the jackknife's covariance.

        Its noise makes the inverse too large (Hartlap, Simon & Schneider 2007, astro-ph/0608064),
        and scatters the best fit by about as much again (Percival et al. 2022, arXiv:2108.10402).
        """
        return ((self.patches - 1) / (self.patches - self.layout.used.sum((1, 2)) - 2)) ** 2

    @property
    def covariance(self) -> Array | None:
        """What a fit should use: `jackknife` times `inflation`, and zero for the cut points."""
        if self.jackknife is None:
            return None
        used = self.layout.used.reshape(len(self.w), -1)
        return self.jackknife * self.inflation[:, None, None] * used[:, None] * used[:, :, None]


def _options(source: Source, likelihood: str | None) -> dict[str, Any]:
    """Those of the input's cluster likelihood, with its class' defaults."""
    info = load_input(source)
    names = cluster_likelihood_names(info)
    if likelihood is None and len(names) != 1:
        raise InputError(
            f"The input has {len(names)} cluster likelihoods. "
            f"Choose with `likelihood` (--likelihood) one of: {', '.join(names) or 'none'}."
        )
    if (name := likelihood or names[0]) not in names:
        raise unknown("cluster likelihood", name, names)
    full = update_info({"likelihood": {name: info["likelihood"][name]}})
    return dict(with_example_paths(full["likelihood"][name]))


def _bins(options: Mapping[str, Any]) -> Analysis:
    """An analysis that has the input's bins, angles and cuts, and needs none of its other data."""
    settings = options["clustering"]
    if is_off(settings) or not isinstance(settings, Mapping) or settings.get("angle_edges") is None:
        raise InputError(
            "`measure` takes its angles from the input. Give the likelihood "
            "`clustering: {angle_edges: [15, 25, 40, 65, 100]}`, or others, in arcminutes."
        )
    kept = {key: options[key] for key in ("z_edges", "richness_edges", "exclude", "sky_cells")}
    if kept["z_edges"] is None or kept["richness_edges"] is None:
        kept |= {key: options[key] for key in ("counts", "sacc")}
    kept["area_deg2"] = None if kept.get("sacc") else FULL_SKY_DEG2
    kept["clustering"] = {key: settings.get(key) for key in ("angle_edges", *_LAYOUT_SETTINGS)}
    return Analysis({**kept, "selection": "lognormal"})


def _patch_count(patches: int | None, layout: Layout) -> int:
    points = int(layout.used.sum((1, 2)).max())
    if patches is None:
        patches = min(max(_PATCHES_PER_POINT * points, _FEWEST_PATCHES), MAX_PATCHES)
    if number("patches", patches, above=-1, at_most=MAX_PATCHES) % 1:
        raise InputError(f"`patches` must be a whole number, not {patches!r}.")
    if 0 < patches < (least := 2 * points + 4):
        raise InputError(
            f"A redshift bin has {points} points, whose covariance needs {least} patches or more, "
            f"not {patches}; the limit is {MAX_PATCHES}. Use fewer richness bins or annuli, or "
            "`patches` (--patches) 0 and the model's covariance, which `mock` writes."
        )
    return int(patches)


def _with_poisson_floor(estimate: Estimate) -> Array:
    """An annulus that happens to hold no pair would otherwise seem to have no error."""
    with np.errstate(divide="ignore"):
        shortfall = 1 / estimate.expected_pairs.ravel() - estimate.covariance.diagonal()
    return estimate.covariance + np.diag(np.where(np.isfinite(shortfall), shortfall, 0).clip(min=0))


def _estimate(
    clusters: Catalog,
    bins: Array,
    layout: Layout,
    footprint: FromMask | FromTable,
    patches: int,
    rng: np.random.Generator,
) -> list[Estimate]:
    """For each redshift bin. `bins` is (clusters, 2): the redshift bin and the richness bin."""
    vectors = unit_vectors(clusters.columns["ra"], clusters.columns["dec"])
    counter, estimates = PairCounter(*layout.axes[-1].bounds()), []
    richness_bins = len(np.unique(layout.axes[1].bounds()[0]))
    largest = int(np.unique(bins, axis=0, return_counts=True)[1].max())
    centres = patch_centres(footprint.sample(200 * max(patches, 1), rng), max(patches, 1), rng)
    edges = zip(*layout.axes[0].bounds(), strict=True)
    for i, z_range in enumerate(tqdm(list(edges), "Counting pairs", disable=None, delay=2)):
        if not layout.used[i].any():
            size = layout.used[i].size
            nothing = np.full(layout.shape[1:], np.nan)
            estimates.append(Estimate(nothing, np.zeros((size, size)), nothing))
            continue
        rows = bins[:, 0] == i
        randoms = footprint.randoms(clusters.z[rows], z_range, largest, centres, rng)
        chosen = (rows & (bins[:, 1] == a) for a in range(richness_bins))
        samples = [Points(vectors[:, each], np.ones(each.sum()), centres) for each in chosen]
        estimates.append(counter.estimate(samples, *randoms))
    return estimates


def measure(
    source: Source,
    output: FilePath | None = None,
    *,
    catalog: Any = None,
    mask: Any = None,
    randoms: Any = None,
    patches: int | None = None,
    seed: int = 0,
    likelihood: str | None = None,
    force: bool = False,
) -> MeasuredClustering:
    """Measure w(theta) in the bins and at the angles of a Cobaya input.

    `catalog` and `mask` replace the input's; a table of `randoms` can stand for the mask.
    `patches` is the size of the jackknife, or 0 for none. With `output`, write
    OUTPUT_clustering.csv and OUTPUT_clustering_covariance.npy. Only `force` replaces files.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"`seed` must be a whole number from 0 up, not {seed!r}.")
    options = _options(source, likelihood)
    analysis = _bins(options)
    survey, layout = analysis.survey, analysis.probes["clustering"].layout
    patches = _patch_count(patches, layout)
    names = ["clustering.csv", "clustering_covariance.npy"] * (output is not None)
    files = free_paths([f"{output}_{name}" for name in names], force)
    if (catalog := options["catalog"] if catalog is None else catalog) is None:
        raise InputError("Give a `catalog` with positions, in the input or as --catalog.")
    if mask is not None and randoms is not None:
        raise InputError("Give `mask` or `randoms`, not both.")
    if (mask := options["mask"] if mask is None else mask) is None and randoms is None:
        raise InputError(
            "The footprint is needed: a `mask`, in the input or as --mask, or --randoms. "
            "`mock --sky` writes its round cap to PREFIX_cap.fits."
        )
    footprint = FromMask(mask) if randoms is None else FromTable(randoms)

    edges = survey.z_edges, survey.richness_edges
    whole = read_catalog(catalog, positions=True)
    inside, binned = whole.inside(*edges), whole.bin(*edges)
    if not binned.counts.any():
        raise InputError(f"`catalog` has no cluster in any bin: {binned.summary()}")
    _log.info("Catalogue: %s", binned.summary())
    rng = np.random.default_rng(seed)
    clusters = footprint.covered(inside, rng)
    bins = np.column_stack(np.divmod(clusters.bin_numbers(*edges), survey.shape[1]))
    estimates = _estimate(clusters, bins, layout, footprint, patches, rng)

    pairs = np.array([each.expected_pairs for each in estimates])
    w = np.where(pairs > 0, [each.w for each in estimates], np.nan)
    jackknife = np.array([_with_poisson_floor(each) for each in estimates]) if patches else None
    counts = clusters.bin(*edges).counts.astype(int)
    result = MeasuredClustering(layout, w, jackknife, patches, counts, len(inside.z) - counts.sum())
    unknowable = np.isnan(w if result.errors is None else w + result.errors)
    cause = "for its clusters are too few or the footprint too small."
    layout.refuse("w(theta) cannot be measured", layout.pack(unknowable), result.values, cause)
    if jackknife is not None:
        result = replace(result, jackknife=np.nan_to_num(jackknife))
    return replace(result, files=_write(result, files, force))


def _write(result: MeasuredClustering, files: list[Path], force: bool) -> tuple[Path, ...]:
    written = files[: 1 + bool(result.patches)]
    columns = {**result.layout.coordinates, "value": result.w.ravel()}
    if result.errors is not None:  # not as `error`, which a fit would take for independent errors
        columns["jackknife_sigma"] = result.errors.ravel()
    columns["integral_constraint"] = np.ones(result.w.size, int)
    stale = [file for file in files if file.exists()]
    with new_files(written, force, stale=stale) as drafts:
        for draft in drafts[:1]:
            write_table(draft, columns)
        for draft in drafts[1:]:
            np.save(draft, np.asarray(result.covariance))
    return tuple(written)
