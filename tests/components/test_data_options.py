import numpy as np
import pytest
from cases import COUNTS
from data_cases import SURVEY, loglike, stored_model, write_binned
from scipy.stats import multivariate_normal

from cobaya_clusters import InputError, mock, predict

DATA = np.array([[1300.0, 520.5, 240], [2300, 880, 330]])
EDGES = SURVEY["z_edges"], SURVEY["richness_edges"]
NO_SURVEY = dict.fromkeys(["z_edges", "richness_edges", "area_deg2"])
MATRIX = np.diag(DATA.ravel()) + 0.01 * np.outer(DATA, DATA)
SYSTEMATIC = 0.003 * np.outer(DATA, DATA)


@pytest.fixture(scope="module")
def expected(planck_halos):
    return predict(stored_model(planck_halos))


def normal(mean, covariance, used=slice(None)):
    return multivariate_normal(mean.ravel()[used], covariance[used][:, used]).logpdf(
        DATA.ravel()[used]
    )


def test_a_mock_gives_one_likelihood_in_every_format(planck_halos, tmp_path):
    pytest.importorskip("sacc")
    drawn = mock(stored_model(planck_halos), seed=3, output=tmp_path / "m", sacc=True)
    catalog, counts, sacc = map(str, drawn.files)
    inline = loglike(planck_halos, counts=drawn.counts.tolist())
    assert np.isfinite(inline)
    assert loglike(planck_halos, catalog=catalog) == inline
    assert loglike(planck_halos, counts=counts, z_edges=None, richness_edges=None) == inline
    assert loglike(planck_halos, sacc=sacc, **NO_SURVEY) == inline
    gaussian = loglike(planck_halos, counts=counts, statistic="gaussian")
    assert loglike(planck_halos, sacc=sacc, covariance="sacc") == pytest.approx(gaussian)
    with pytest.raises(InputError, match="its area, 1500, disagrees"):
        stored_model(planck_halos, sacc=sacc, area_deg2=1000)
    with pytest.raises(InputError, match="a SACC file goes in `sacc`"):
        stored_model(planck_halos, counts=sacc)


def test_sky_cells_read_back(planck_halos, tmp_path):
    drawn = mock(stored_model(planck_halos, sky_cells=5), seed=3, output=tmp_path / "m")
    catalog, counts = map(str, drawn.files)
    inline = loglike(planck_halos, sky_cells=5, counts=drawn.counts.tolist())
    assert loglike(planck_halos, sky_cells=5, catalog=catalog) == inline
    assert loglike(planck_halos, sky_cells=5, counts=counts) == inline
    with pytest.raises(InputError, match="Set `sky_cells`"):
        stored_model(planck_halos, counts=counts)


def test_covariances_whole_and_added(planck_halos, expected, tmp_path):
    np.savetxt(tmp_path / "c.txt", MATRIX)
    data, added = {"counts": DATA.tolist()}, {"added_covariance": SYSTEMATIC.tolist()}
    for options, covariance in [
        ({"covariance": str(tmp_path / "c.txt")}, MATRIX),
        ({"covariance": MATRIX.tolist(), **added}, MATRIX + SYSTEMATIC),
        (added, expected.covariance + SYSTEMATIC),
    ]:
        logp = loglike(planck_halos, **data, **options)
        assert logp == pytest.approx(normal(expected.counts, covariance))


def test_rows_out_of_order_need_the_covariance_s_order(planck_halos, expected, tmp_path):
    header, *rows = write_binned(tmp_path / "a.txt", *EDGES, DATA).read_text().splitlines()
    order = [1, 2, 0, 5, 3, 4]
    (tmp_path / "b.txt").write_text("\n".join([header, *(rows[i] for i in order)]))
    counts = {"counts": str(tmp_path / "b.txt")}
    with pytest.raises(InputError, match="order of the covariance is ambiguous"):
        stored_model(planck_halos, covariance=MATRIX.tolist(), **counts)
    for choice, matrix in [("bins", MATRIX), ("rows", MATRIX[order][:, order])]:
        logp = loglike(planck_halos, covariance=matrix.tolist(), covariance_order=choice, **counts)
        assert logp == pytest.approx(normal(expected.counts, MATRIX))


def test_excluded_bins_are_marginalised(planck_halos, expected):
    cuts = [{"richness": [20, 30]}, {"z": [0.35, 0.5], "richness": [45, np.inf]}]
    options, used = {"counts": DATA.tolist(), "exclude": cuts}, [1, 2, 4]
    logp = loglike(planck_halos, statistic="gaussian", **options)
    assert logp == pytest.approx(normal(expected.counts, expected.covariance, used))
    singular = MATRIX * np.outer(*[np.arange(6) > 0] * 2)
    logp = loglike(planck_halos, covariance=singular.tolist(), **options)
    assert logp == pytest.approx(normal(expected.counts, MATRIX, used))


def test_area_against_redshift(planck_halos, expected, tmp_path):
    halved = {"z": [0, 0.3499, 0.3501, 1], "area": [1500, 1500, 750, 750]}
    counts = predict(stored_model(planck_halos, area_deg2=halved)).counts
    np.testing.assert_allclose(counts, expected.counts * [[1], [0.5]], rtol=1e-3)
    steradians = np.array([halved["z"], np.radians(np.radians(halved["area"]))]).T
    np.savetxt(tmp_path / "area.txt", steradians, header="z area_sr")
    from_file = predict(stored_model(planck_halos, area_deg2=str(tmp_path / "area.txt")))
    np.testing.assert_allclose(from_file.counts, counts)


def test_masks(planck_halos, tmp_path):
    healpy = pytest.importorskip("healpy")

    def with_caps(name, centres, radius, nest=False, **options):
        sky = np.full(healpy.nside2npix(64), healpy.UNSEEN)
        for centre in centres:
            sky[healpy.query_disc(64, centre, radius, nest=nest)] = 1
        healpy.write_map(tmp_path / name, sky, nest=nest, dtype=np.float32)
        mask = {"mask": str(tmp_path / name), "area_deg2": None} | options
        return predict(stored_model(planck_halos, **mask)), (sky == 1).mean() * 41252.96

    def sample_variance(prediction):
        return prediction.covariance.diagonal() - prediction.counts.ravel()

    one, area = with_caps("one.fits", [(0.6, 0.8, 0)], 0.6, nest=True)
    cap = predict(stored_model(planck_halos, area_deg2=area))
    np.testing.assert_allclose(one.counts, cap.counts, rtol=1e-6)
    np.testing.assert_allclose(sample_variance(one), sample_variance(cap), rtol=5e-3)
    # Opposite caps are nearly independent.
    two, _ = with_caps("two.fits", [(0.6, 0.8, 0), (-0.6, -0.8, 0)], 0.6)
    np.testing.assert_allclose(sample_variance(two), 2 * sample_variance(cap), rtol=0.02)
    with pytest.raises(InputError, match="more than the"):
        with_caps("small.fits", [(0, 0, 1)], 0.6, area_deg2=9000)
    healpy.write_map(tmp_path / "depth.fits", np.full(12, 24.5))
    with pytest.raises(InputError, match=r"pixel 0 .* holds 24\.5"):
        stored_model(planck_halos, mask=str(tmp_path / "depth.fits"))


def test_cosmodc2_can_be_fitted(planck_halos, shared_data):
    pytest.importorskip("sacc")
    from scipy.optimize import minimize

    start = {"richness_A": 3.45, "richness_B": 0.75, "richness_C": 0.2}
    model = stored_model(
        planck_halos,
        {name: {"prior": {"min": -9, "max": 9}} for name in start},
        sacc=str(shared_data / "sacc/cosmodc2_redmapper_data.fits"),
        **NO_SURVEY,
    )
    best = minimize(lambda x: -model.loglike(x)[0], list(start.values()), method="Nelder-Mead")
    fitted = predict(model, dict(zip(start, best.x, strict=True)))
    residual = (model.likelihood[COUNTS].data.counts - fitted.counts).ravel()
    chi2 = residual @ np.linalg.solve(fitted.covariance, residual)
    assert best.success
    assert chi2 < 2 * 28


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": DATA.tolist(), "catalog": "a.fits"}, "not both"),
        ({"exclude": [{"richness": [20, 25]}]}, "a lower and an upper edge from"),
        ({"exclude": [[0, 1]]}, "must be a mapping"),
        ({"exclude": {"z": [0.2, 0.5]}}, "leaves no bin"),
        ({"covariance": "modle"}, "Did you mean 'model'"),
        ({"covariance": "sacc"}, "needs a file in `sacc`"),
        ({"covariance": np.eye(12).tolist()}, "12 x 12, but 6 x 6"),
        ({"added_covariance": (-SYSTEMATIC).tolist()}, "not positive semi-definite"),
        ({"area_deg2": {"z": [0.3, 1], "area": [9, 9]}}, "Extend the table"),
        ({"area_deg2": {"z": [1, 0], "area": [9, 9]}}, "must rise"),
        ({"area_deg2": {"z": [0, 1], "area": [9, -99]}}, "entry 2"),
    ],
)
def test_mistakes_stop_at_initialisation(planck_halos, options, message):
    with pytest.raises(InputError, match=message):
        stored_model(planck_halos, **options)


def test_a_catalogue_that_misses_every_bin_is_refused(planck_halos, tmp_path):
    (tmp_path / "swapped.txt").write_text("z lambda\n2.5 0.3\n")

    with pytest.raises(InputError, match="no cluster in any bin"):
        stored_model(planck_halos, catalog=str(tmp_path / "swapped.txt"))


def test_a_sacc_mock_keeps_the_footprint(planck_halos, tmp_path):
    healpy = pytest.importorskip("healpy")
    pytest.importorskip("sacc")
    strip = np.zeros(healpy.nside2npix(32))
    strip[healpy.query_strip(32, 1.5, 1.6)] = 1
    healpy.write_map(tmp_path / "strip.fits", strip, dtype=np.float32)
    area = {"z": [0.1, 0.4, 0.5], "area": [1500, 1500, 650]}
    model = stored_model(planck_halos, area_deg2=area, mask=str(tmp_path / "strip.fits"))
    file = str(mock(model, output=tmp_path / "m", sacc=True).files[-1])
    for stated in None, 1500:
        read = predict(stored_model(planck_halos, sacc=file, area_deg2=stated))
        np.testing.assert_allclose(read.covariance, predict(model).covariance, rtol=1e-12)


def test_a_mock_that_sacc_cannot_hold_is_refused_before_anything_is_written(planck_halos, tmp_path):
    lensing = {"units": "physical", "assumed_cosmology": "none", "errors": 1.0}
    lensing["radius_edges"] = np.geomspace(0.3, 30, 201).tolist()
    edges = {"z_edges": np.linspace(0.2, 1, 40).tolist()}
    with pytest.raises(InputError, match="the limit is 20000"):
        mock(stored_model(planck_halos, lensing=lensing, **edges), output=tmp_path / "m", sacc=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mark", [np.nan, -99, 32767])
def test_counts_are_checked_after_the_cuts(planck_halos, tmp_path, mark):
    spoilt = np.where(DATA == 240, mark, DATA)
    cut = {"exclude": {"z": [0.2, 0.35], "richness": [45, np.inf]}}
    for counts in spoilt.tolist(), str(write_binned(tmp_path / "c.csv", *EDGES, spoilt)):
        want = loglike(planck_halos, counts=DATA.tolist(), **cut)
        assert loglike(planck_halos, counts=counts, **cut) == want
        with pytest.raises(InputError, match="richness 45 to inf"):
            stored_model(planck_halos, counts=counts)
