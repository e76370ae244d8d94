"""Mock skies, and the clustering that `measure` finds on them."""

import json

import numpy as np
import pytest
from astropy.table import Table
from cases import COUNTS, EXAMPLES
from cobaya import get_model
from cobaya.yaml import yaml_dump, yaml_load_file
from scipy.special import legendre_p_all

from cobaya_clusters import InputError, measure, mock, predict
from cobaya_clusters.cli import main
from cobaya_clusters.data.mask import read_mask
from cobaya_clusters.data.pixels import Mask, unit_vectors
from cobaya_clusters.data.tables import write_table
from cobaya_clusters.tools.inputs import expect, prepare
from cobaya_clusters.tools.mocks.sky import SkyDrawer, cluster_spectra
from cobaya_clusters.tools.mocks.survey import SurveyDrawer
from cobaya_clusters.tools.pair_counts import PairCounter, Points

healpy = pytest.importorskip("healpy")
pytest.importorskip("glass")
pytest.importorskip("treecorr")

ANGLES = [50, 80, 128]


def survey(**options):
    return {
        "theory": {"camb": {"path": "global"}, "cobaya_clusters.HaloMassFunction": None},
        "likelihood": {
            COUNTS: {
                "area_deg2": 5000,
                "z_edges": [0.2, 0.3, 0.4],
                "richness_edges": [20, 30, np.inf],
                "selection": "lognormal",
                "clustering": {"angle_edges": ANGLES, "spectrum": "linear"},
                **options,
            }
        },
        "params": {"sigma8": 0.8, "omch2": 0.12, "ombh2": 0.0224, "H0": 68, "ns": 0.965}
        | {"richness_A": 3.6, "richness_B": 0.75, "richness_C": 0, "richness_sigma": 0.25},
        "debug": 50,
    }


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sky")
    return mock(survey(), seed=1, output=folder / "m", sky=True), folder


def measured(folder, **settings):
    files = {"catalog": folder / "m_catalog.csv", "mask": folder / "m_cap.fits"}
    return measure(survey(), **{**files, "patches": 0, **settings})


@pytest.mark.parametrize("edges", [[30, 60, 120], [30, 45, 120]])
def test_pair_counts_and_their_jackknife_agree_with_plain_sums(edges, monkeypatch):
    monkeypatch.setattr("cobaya_clusters.tools.pair_counts._SLOP", 0)
    monkeypatch.setattr("cobaya_clusters.tools.pair_counts._THIN", 1e-5)
    rng, count = np.random.default_rng(0), 7
    centres = unit_vectors(*rng.uniform(0, 8, (2, count))).T
    a, b, r = (
        Points(unit_vectors(*rng.uniform(0, 8, (2, n))), weights, centres)
        for n, weights in ((90, np.ones(90)), (5, np.ones(5)), (400, rng.random(400)))
    )
    part = count / (2 + 2**0.5 * (count - 1))

    def shares(one, other, patch):
        here, there = one.patch[:, None] == patch, other.patch == patch
        weights = np.outer(one.weights, other.weights) * (
            1 - (here & there) - part * (here ^ there)
        )
        if one is other:
            np.fill_diagonal(weights, 0)
        angles = np.degrees(np.arccos((one.vectors.T @ other.vectors).clip(max=1))) * 60
        return np.histogram(angles, edges, weights=weights)[0] / weights.sum()

    def w(k):
        pairs = (a, a), (a, b), (b, b)
        sums = [shares(x, y, k) - shares(x, r, k) - shares(y, r, k) for x, y in pairs]
        return np.ravel(sums / shares(r, r, k) + 1)

    found = PairCounter(np.array(edges[:-1]), np.array(edges[1:])).estimate([a, b], r, (r, r))
    np.testing.assert_allclose(found.w.ravel(), w(-1), atol=1e-4)
    without = np.transpose([w(k) for k in range(count)])
    np.testing.assert_allclose(found.covariance, np.cov(without, ddof=0) * (count - 1), atol=1e-4)


def test_the_spectra_of_the_shells_give_the_probes_w():
    clustering = {"angle_edges": ANGLES, "magnification": [-2, 3], "spectrum": "linear"}
    info = survey(clustering=clustering, photoz="gaussian")
    info["params"] |= {"photoz_mean": 0, "photoz_sigma": 0.01}
    expected = expect(*prepare(info))
    settings = {"nonlinear": False, "magnification": np.array([-2, 3])}
    cl = cluster_spectra(
        expected.analysis.clusters, expected.sums, expected.values, 1500, **settings
    )
    cosines = np.cos(np.radians(ANGLES) / 60)
    legendre = legendre_p_all(1501, cosines)[0]
    integrals = legendre[1:] - np.vstack([np.ones(3), legendre[:-2]])
    tapered = cl * np.exp(-((np.arange(1501) / 1000) ** 6))
    w = tapered @ (np.diff(integrals) / np.diff(cosines)) / (4 * np.pi)
    pairs = w[[0, 0, 1, 2, 2, 3], [0, 1, 1, 2, 3, 3]]
    np.testing.assert_allclose(pairs.ravel(), expected.means["clustering"], rtol=0.007)


def test_a_sky_is_the_same_mock_with_clustered_positions(sky):
    drawn, folder = sky
    np.testing.assert_array_equal(drawn.catalog["z"], mock(survey(), seed=1).catalog["z"])
    assert read_mask(folder / "m_cap.fits").area_deg2 == pytest.approx(5000, rel=0.005)
    clustering = {"angle_edges": ANGLES, "spectrum": "linear", "integral_constraint": True}
    model = predict(survey(clustering=clustering)).observables["clustering"]
    found = measured(folder, patches=100)
    np.testing.assert_array_equal(found.counts, drawn.counts)
    residual = (found.values - model).reshape(2, -1)
    chi2 = np.vdot(residual, np.linalg.solve(found.covariance, residual[..., None]))
    assert 3 < chi2 < 30 and (found.values / found.errors.ravel()).min() > 2


def test_the_command_writes_what_the_probe_reads(sky, tmp_path, capsys):
    folder, prefix = sky[1], str(tmp_path / "w")
    clustering = {"angle_edges": [20, *ANGLES], "min_angle": [50, 80], "spectrum": "linear"}
    clustering |= {"data": f"{prefix}_clustering.csv"}
    clustering |= {"covariance": f"{prefix}_clustering_covariance.npy"}
    files = {"catalog": str(folder / "m_catalog.csv"), "mask": str(folder / "m_cap.fits")}
    info = survey(clustering=clustering, area_deg2=None, **files)
    (tmp_path / "in.yaml").write_text(yaml_dump(info))
    command = ["measure", str(tmp_path / "in.yaml"), "-o", prefix, "--patches", "40"]
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    likelihood = get_model(info).likelihood[COUNTS]
    np.testing.assert_array_equal(likelihood.data.probes["clustering"], report["w"])
    assert likelihood.analysis.probes["clustering"].model.integral_constraint
    sigma = np.sqrt(likelihood.data.errors.marginal.variances)
    inflation = np.repeat([39 / 32, 39 / 35], [6, 3])
    np.testing.assert_allclose(sigma, inflation * report["jackknife_sigma"])
    assert main(command) == 2
    assert main([*command[:-1], "0", "-f"]) == 0
    assert [path.name for path in tmp_path.glob("w_*")] == ["w_clustering.csv"]


def test_randoms_and_a_galactic_mask_give_the_same(sky, tmp_path):
    drawn, folder = sky
    rng, reference = np.random.default_rng(2), measured(folder).values
    # Twice as many on one side, with half the weight; and some at other redshifts.
    ra, sine = 270 * rng.random(60_000), rng.uniform(-1, 5000 / 20626.5 - 1, 60_000)
    columns = {"RA": np.where(ra < 180, ra, 2 * ra - 180), "DEC": np.degrees(np.arcsin(sine))}
    columns |= {"WEIGHT": np.where(ra < 180, 0.5, 1), "ZTRUE": rng.uniform(0.2, 0.42, 60_000)}
    found = measured(folder, mask=None, randoms=columns)
    np.testing.assert_allclose(found.values, reference, atol=0.02)

    pole = healpy.Rotator(coord="CG")(np.array([0, 0, -1.0]))
    pixels = np.sort(healpy.query_disc(256, pole, np.arccos(1 - 5000 / 20626.5), nest=True))
    Mask(256, pixels, np.ones(len(pixels)), frame="G").write(tmp_path / "g.fits")
    found = measured(folder, mask=tmp_path / "g.fits")
    np.testing.assert_allclose(found.values, reference, atol=0.015)
    assert 0 < found.outside == len(drawn.catalog["z"]) - found.counts.sum() < 60


def test_a_mask_with_holes_and_depths_makes_no_clustering(tmp_path):
    rng = np.random.default_rng(3)
    pixels = np.arange(1024)
    fraction, z_max = rng.choice([0.2, 1], 1024), np.where(pixels // 8 % 2, 0.33, 0.5)
    columns = {"HPIX": pixels, "FRACGOOD": fraction, "ZMAX": z_max}
    Table(columns, meta={"NSIDE": 32, "NEST": 1}).write(tmp_path / "m.fits")
    ra, dec = rng.uniform(0, 90, 200_000), np.degrees(np.arcsin(rng.random(200_000)))
    z, pixel = rng.uniform(0.2, 0.4, len(ra)), healpy.ang2pix(32, ra, dec, True, lonlat=True)
    row = pixel.clip(max=1023)
    seen = (pixel < 1024) & (rng.random(len(ra)) < 0.15 * fraction[row]) & (z < z_max[row])
    richness = rng.uniform(20, 40, seen.sum())
    write_table(
        tmp_path / "c.fits", {"z": z[seen], "richness": richness, "ra": ra[seen], "dec": dec[seen]}
    )
    found = measure(survey(), catalog=tmp_path / "c.fits", mask=tmp_path / "m.fits", patches=0)
    assert np.abs(found.values).max() < 0.035


def test_what_cannot_be_measured_says_why(sky, tmp_path):
    drawn, folder = sky
    for area in 4000, 6000:
        Mask.cap(area).write(tmp_path / f"{area}.fits")
    write_table(tmp_path / "c.csv", {name: drawn.catalog[name] for name in ("z", "richness")})
    half = {key: drawn.catalog[key][drawn.catalog["ra"] < 180] for key in ("ra", "dec")}
    for settings, message in (
        ({"mask": tmp_path / "4000.fits"}, "clusters lie outside the mask"),
        ({"mask": tmp_path / "6000.fits"}, "of the mask has no cluster"),
        ({"mask": None, "randoms": half}, "of the clusters has no randoms"),
        ({"mask": None}, "footprint is needed"),
        ({"catalog": tmp_path / "c.csv"}, "no column 'ra'"),
        ({"patches": 10}, "needs 16 patches"),
    ):
        with pytest.raises(InputError, match=message):
            measured(folder, **settings)
    with pytest.raises(InputError, match="angle_edges"):
        measure(survey(clustering=None))


def test_a_sky_in_a_mask_without_the_probe_replaces_an_earlier_mock(sky, tmp_path):
    pixels = np.arange(2000, 5000)
    (mask := Mask(32, pixels, np.where(pixels % 2, 1, 0.25), frame="G")).write(tmp_path / "g.fits")
    mock(survey(), output=tmp_path / "m")
    info = survey(clustering=None, area_deg2=None, mask=str(tmp_path / "g.fits"))
    drawn = mock(info, output=tmp_path / "m", sky=True, force=True)
    assert sorted(path.name for path in tmp_path.glob("m_*")) == ["m_catalog.csv", "m_counts.csv"]
    vectors = unit_vectors(drawn.catalog["ra"], drawn.catalog["dec"])
    assert mask.contains(vectors).all()
    found = healpy.vec2pix(32, *healpy.Rotator(coord="CG")(vectors), nest=True)
    assert np.mean(found % 2) == pytest.approx(0.8, abs=0.02)


@pytest.mark.slow
def test_100_skies_have_the_predicted_mean_and_errors(tmp_path):
    info = yaml_load_file(str(EXAMPLES / "des_y3_like.yaml"))
    options = info["likelihood"][COUNTS]
    options |= {"counts": None, "covariance": "model"}
    options["clustering"] |= {"data": None, "covariance": None, "integral_constraint": True}
    options["lensing"] |= {"data": None, "covariance": None}
    expected = expect(*prepare(info))
    drawer, shells, rng = SurveyDrawer(expected), SkyDrawer(expected), np.random.default_rng(0)
    files = {"catalog": tmp_path / "c.fits", "mask": tmp_path / "cap.fits"}
    shells.mask.write(files["mask"])
    skies = []
    for seed in range(100):
        z, richness = map(drawer.draw(rng).catalog.get, ("z", "richness"))
        columns = {"z": z, "richness": richness, **shells.positions(z, richness, rng)}
        write_table(files["catalog"], columns, force=True)
        skies.append(measure(info, **files, patches=0, seed=seed).values)
    mean, errors = expected.means["clustering"], expected.errors
    covariance = errors.marginal.marginal(errors.rows["clustering"]).covariance
    np.savez(tmp_path / "skies.npz", skies=skies, mean=mean, covariance=covariance)

    sigma, weights = np.sqrt(covariance.diagonal()), np.linalg.solve(covariance, mean)
    assert np.abs((np.mean(skies, 0) - mean) / (np.std(skies, 0) / 10)).max() < 4.5
    amplitudes = np.dot(skies, weights) / (mean @ weights)
    assert amplitudes.mean() == pytest.approx(1, abs=0.025)
    assert amplitudes.std() * np.sqrt(mean @ weights) == pytest.approx(1, abs=0.15)
    # 100 skies give one point's error to 7% only, so pool the points of a pair or of an annulus.
    layout = expected.analysis.probes["clustering"].layout
    ratio = np.ma.masked_invalid(layout.on_grid(np.var(skies, 0, ddof=1) / sigma**2))
    for pooled in ratio.mean(1), ratio.mean(2):
        np.testing.assert_allclose(np.sqrt(pooled.compressed()), 1, atol=0.15)
