import numpy as np
import pytest

from cobaya_clusters import Analysis, InputError
from cobaya_clusters.data.sacc_files import COUNTS, read_sacc, write_sacc
from cobaya_clusters.statistics.moments import Moments

sacc = pytest.importorskip("sacc")

Z_EDGES, RICHNESS_EDGES = (0.2, 0.4, 0.6), (20.0, 35.0, 70.0, np.inf)


BINS = ["z_min", "z_max", "richness_min", "richness_max"]
MEAN_LOG_MASS = "cluster_mean_log_mass"
LENSING = {"units": "physical", "assumed_cosmology": "none", "data": "sacc"}


def from_sacc(file, **options):
    return Analysis({"sacc": str(file), "selection": "lognormal", **options})


def test_cosmodc2(shared_data, capsys):
    lensing = LENSING | {"sacc_type": "cluster_shear", "errors": 1.0}
    read = from_sacc(shared_data / "sacc/cosmodc2_redmapper_data.fits", lensing=lensing)
    assert read.survey.area_deg2 == pytest.approx(439.79, abs=0.01)
    assert read.survey.z_edges == (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)
    assert read.survey.richness_edges == (20, 35, 70, 100, 200)
    assert read.data.counts[[0, -1]].tolist() == [[142, 73, 14, 6], [653, 288, 32, 22]]
    assert read.probes["lensing"].layout.shape == (7, 4, 12)
    # The file lists radius 10 before radius 2.
    assert read.data.probes["lensing"][10] == pytest.approx(12.370048831882155)
    assert not capsys.readouterr().out


def test_points_and_covariance_keep_their_bins_in_any_order(tmp_path):
    rng = np.random.default_rng(0)
    values = {COUNTS: rng.random((2, 3)), MEAN_LOG_MASS: 14 + rng.random((2, 3))}
    values["cluster_delta_sigma"] = rng.random((2, 3, 2))
    radii = np.array([[1, 2], [2, 4], [1.5, 3]])
    covariance = np.cov(rng.random((24, 99)))
    path = write_sacc(
        tmp_path / "a.fits", 100, Z_EDGES, RICHNESS_EDGES, values, covariance, radii=radii
    )
    shuffled = sacc.Sacc.load_fits(str(path))
    assert shuffled.tracers["bin_richness_0"].lower == pytest.approx(np.log10(20))
    shuffled.reorder(rng.permutation(24))
    shuffled.save_fits(str(tmp_path / "b.fits"))
    for name in ("a.fits", "b.fits"):
        masses = {"data": "sacc", "units": "Msun"}
        read = from_sacc(tmp_path / name, covariance="sacc", mean_masses=masses, lensing=LENSING)
        assert (read.survey.z_edges, read.survey.richness_edges) == (Z_EDGES, RICHNESS_EDGES)
        expected = np.concatenate([each.ravel() for each in values.values()])
        np.testing.assert_array_equal(read.vector(read.data), expected)
        np.testing.assert_array_equal(read.probes["lensing"].layout.scales.bounds(), radii[:2])
        whole = Moments({}, read.counts.fixed, 1, read.errors).covariance
        np.testing.assert_allclose(whole, covariance, rtol=1e-12)


def test_faults_are_named(tmp_path):
    def written(edges=RICHNESS_EDGES, value=1.0):
        counts = {COUNTS: np.full((2, 3), value)}
        return write_sacc(tmp_path / "a.fits", 100, Z_EDGES, edges, counts, force=True)

    with pytest.raises(InputError, match="log10 of the richness"):
        from_sacc(written(edges=(1e20, 1e30, 1e45, 1e60)))
    with pytest.raises(InputError, match="-99, in the bin z"):
        from_sacc(written(value=-99))
    with pytest.raises(InputError, match="no covariance"):
        from_sacc(written(), covariance="sacc")
    with pytest.raises(InputError, match="no cluster_mean_log_mass points"):
        read_sacc(written()).points(MEAN_LOG_MASS, BINS)
    with pytest.raises(InputError, match="The choices are: survey"):
        read_sacc(written(), "other")
    (tmp_path / "text.fits").write_text("0.2 0.4 20 30 7\n")
    with pytest.raises(InputError, match="cannot be read as a SACC file"):
        read_sacc(tmp_path / "text.fits")
