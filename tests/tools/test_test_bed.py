"""The mock galaxies and the cylinder finder, and calibration on them."""

import json

import numpy as np
import pytest
from cases import COUNTS, EXAMPLES, reference_input
from scipy import stats

from cobaya_clusters import InputError, calibrate, mock_galaxies, predict
from cobaya_clusters.cli import main
from cobaya_clusters.data.catalog import read_catalog
from cobaya_clusters.tools.mocks.finder import CylinderFinder


def unit_vectors(ra, dec):
    ra, dec = np.radians(ra), np.radians(dec)
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def test_the_finder_blends_splits_and_misses_as_it_should():
    # Groups of (galaxies, ra, z, central's luminosity). The aperture is 0.1 degrees.
    groups = [
        (20, 0.0, 0.20, 3),
        (6, 0.03, 0.21, 2),  # in the first one's cylinder: blended with it
        (8, 0.0, 0.40, 2),  # far behind it: its own cluster
        (9, 1.0, 0.20, 1),  # no bright centre: missed
        (4, 2.0, 0.20, 3),  # too poor
    ]
    group = np.repeat(np.arange(5), [size for size, *_ in groups])
    _, ra, z, brightest = np.array(groups)[group].T
    luminosity = np.where(np.diff(group, prepend=-1), brightest, 0.5)
    dec = np.random.default_rng(0).uniform(-0.01, 0.01, len(group))
    found = CylinderFinder().find(
        unit_vectors(ra, dec), z, luminosity, lambda z: np.full_like(z, 1 / np.radians(0.1))
    )
    assert found.richness.tolist() == [26, 8]
    assert found.centre.tolist() == [0, 26]
    assert found.z == pytest.approx([(20 * 0.2 + 6 * 0.21) / 26, 0.4])
    assert found.cluster_of.tolist() == np.array([0, 0, 1, -1, -1])[group].tolist()


@pytest.fixture(scope="module")
def info():
    return reference_input("maxbcg", data=False, area_deg2=700)


@pytest.fixture(scope="module")
def sky(info):
    return mock_galaxies(info, seed=1)


def test_halos_and_their_galaxies_follow_the_model(info, sky):
    halos, galaxies, members = (sky.tables[name] for name in ("halos", "galaxies", "halo_members"))
    assert np.bincount(members["halo_id"]).tolist() == halos["richness"].tolist()
    # A narrow relation with richness M / 1e14 makes the likelihood count halos by mass.
    by_mass = {"selection": {"model": "lognormal", "pivot_mass": 1e14}, "photoz": "none"}
    options = info["likelihood"][COUNTS] | by_mass | {"richness_edges": [0.1, 0.3, 1, 100]}
    cosmology = {name: info["params"][name] for name in ("H0", "ombh2", "omch2", "ns", "As", "mnu")}
    relation = {"richness_A": 0, "richness_B": 1, "richness_C": 0, "richness_sigma": 0.02}
    expected = predict(info | {"likelihood": {COUNTS: options}, "params": cosmology | relation})
    found = np.histogram2d(halos["z"], halos["mass"], [[0.12, 0.25], [1e13, 3e13, 1e14, 1e16]])[0]
    residual = (found - expected.counts).ravel()
    assert stats.chi2.sf(residual @ np.linalg.solve(expected.covariance, residual), 3) > 0.01

    true_z = halos["z"][members["halo_id"]]
    errors = (galaxies["z"][members["galaxy_id"]] - true_z) / (1 + true_z)
    assert stats.kstest(errors, stats.norm(0, 0.01).cdf).pvalue > 0.01


def test_satellites_fill_the_halos_radius(sky):
    from astropy.cosmology import FlatLambdaCDM

    halos, galaxies, members = (sky.tables[name] for name in ("halos", "galaxies", "halo_members"))
    host, galaxy = (members[name][~members["is_central"]] for name in ("halo_id", "galaxy_id"))
    centre = unit_vectors(halos["ra"], halos["dec"])[host]
    angle = np.linalg.norm(unit_vectors(galaxies["ra"], galaxies["dec"])[galaxy] - centre, axis=1)
    distance = FlatLambdaCDM(70, 0.3).comoving_distance(halos["z"][host]).value
    radius = np.cbrt(halos["mass"][host] / (180 * 0.3 * 2.775e11 * 0.49 * 4 * np.pi / 3))
    scaled = angle * distance / radius
    assert 0.98 < scaled.max() < 1.002
    assert 0.24 < np.median(scaled) < 0.32  # NFW in projection, for concentrations of 5 to 9


def test_calibration_sees_the_finders_own_faults(sky):
    result = calibrate(sky.tables).measurements[0]
    assert 0.03 < np.average(result.blended.value, weights=result.blended.total) < 0.2
    assert result.purity.signal.value.min() < 1
    assert result.goodness["photoz"].rejected  # rich clusters have the better redshifts
    assert result.cost["exclusive_shared"].max() < 0.05 < result.cost["shared"].min()
    occupation = result.occupation.estimate
    for name, truth in {"hod_lnM1": 30.2284, "hod_alpha": 0.9, "hod_variance_ratio": 1}.items():
        assert abs(occupation.values[name] - truth) < 3 * occupation.errors[name]


def test_the_command_writes_tables_that_are_also_a_catalogue(tmp_path, capsys):
    text = (EXAMPLES / "maxbcg_mock.yaml").read_text().replace("5156.62", "40")
    (tmp_path / "small.yaml").write_text(text)
    command = ["mock", str(tmp_path / "small.yaml"), "-o", str(tmp_path / "sky"), "--json"]
    assert main([*command, "--galaxies", "min_richness=8", "field_density=0"]) == 0
    report = json.loads(capsys.readouterr().out)
    catalog = read_catalog(str(tmp_path / "sky" / "clusters.fits"))
    assert catalog.richness.min() == 8
    assert catalog.bin([0.12, 0.25], [10, 100]).counts.sum() == np.sum(report["counts"]) > 10
    assert main([*command, "--galaxies", "radios=2"]) == 2
    assert "Did you mean 'radius'" in capsys.readouterr().err


def test_galaxies_need_an_occupation():
    with pytest.raises(InputError, match="selection: maxbcg"):
        mock_galaxies(reference_input("lognormal_W1"))
