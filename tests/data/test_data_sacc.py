import numpy as np
import pytest

from cobaya_clusters import InputError
from cobaya_clusters.data.sacc_files import COUNTS, MEAN_LOG_MASS, read_sacc, write_sacc

sacc = pytest.importorskip("sacc")

Z_EDGES, RICHNESS_EDGES = (0.2, 0.4, 0.6), (20.0, 35.0, 70.0, np.inf)


def test_cosmodc2(shared_data, capsys):
    file = read_sacc(shared_data / "sacc/cosmodc2_redmapper_data.fits")
    counts = file.block(COUNTS)
    assert file.area_deg2 == pytest.approx(439.79, abs=0.01)
    assert counts.table.z_edges == (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)
    assert counts.table.richness_edges == (20, 35, 70, 100, 200)
    assert counts.table.values[[0, -1]].tolist() == [[142, 73, 14, 6], [653, 288, 32, 22]]
    shear = file.block("cluster_shear")
    assert shear.table.values.shape == (7, 4, 12)
    # The file lists radius 10 before radius 2.
    assert shear.table.values[0, 0, 10] == pytest.approx(12.370048831882155)
    assert not capsys.readouterr().out


def test_points_and_covariance_keep_their_bins_in_any_order(tmp_path):
    rng = np.random.default_rng(0)
    values = {COUNTS: rng.random((2, 3)), MEAN_LOG_MASS: rng.random((2, 3))}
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
        file = read_sacc(tmp_path / name)
        blocks = [file.block(data_type) for data_type in values]
        for block, expected in zip(blocks, values.values(), strict=True):
            assert (block.table.z_edges, block.table.richness_edges) == (Z_EDGES, RICHNESS_EDGES)
            np.testing.assert_array_equal(block.table.values, expected)
        np.testing.assert_array_equal(blocks[-1].radii, radii)
        np.testing.assert_allclose(file.covariance(*blocks), covariance, rtol=1e-14)


def test_faults_are_named(tmp_path):
    def written(edges=RICHNESS_EDGES, value=1.0):
        counts = {COUNTS: np.full((2, 3), value)}
        return write_sacc(tmp_path / "a.fits", 100, Z_EDGES, edges, counts, force=True)

    with pytest.raises(InputError, match="log10 of the richness"):
        read_sacc(written(edges=(1e20, 1e30, 1e45, 1e60))).block(COUNTS)
    with pytest.raises(InputError, match=r"data point 0 .* is -99"):
        read_sacc(written(value=-99)).block(COUNTS)
    file = read_sacc(written())
    with pytest.raises(InputError, match="no covariance"):
        file.covariance(file.block(COUNTS))
    with pytest.raises(InputError, match="no cluster_mean_log_mass points"):
        file.block(MEAN_LOG_MASS)
    with pytest.raises(InputError, match="The choices are: survey"):
        read_sacc(written(), "other")
    (tmp_path / "text.fits").write_text("0.2 0.4 20 30 7\n")
    with pytest.raises(InputError, match="cannot be read as a SACC file"):
        read_sacc(tmp_path / "text.fits")
