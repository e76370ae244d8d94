import logging

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from cobaya_clusters import InputError
from cobaya_clusters.data.mask import read_mask
from cobaya_clusters.survey.footprint import make_survey

healpy = pytest.importorskip("healpy")

NSIDE = 32
RING = healpy.query_disc(NSIDE, [1, 0, 0], 0.9)
FRACTION = np.linspace(0.5, 1, len(RING), dtype=np.float32)
SKY = np.zeros(12 * NSIDE**2)
SKY[RING] = FRACTION


def check(source):
    mask = read_mask(source)
    np.testing.assert_allclose(mask.map(NSIDE), SKY)
    assert mask.area_deg2 == pytest.approx(SKY.mean() * 41252.96)


def with_header(file, sky, **keywords):
    healpy.write_map(file, sky, dtype="f4", overwrite=True)
    for key, value in keywords.items():
        if value is None:
            fits.delval(file, key, ext=1)
        else:
            fits.setval(file, key, value=value, ext=1)
    return file


@pytest.mark.parametrize("ordering", ["RING", "ring", "NESTED", "NEST", "nested", "Nest"])
def test_orderings(tmp_path, ordering):
    sky = SKY if ordering.upper() == "RING" else healpy.reorder(SKY, r2n=True)
    check(with_header(tmp_path / "m.fits", sky, ORDERING=ordering))
    check({"file": with_header(tmp_path / "m.fits", sky, ORDERING=None), "ordering": ordering})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ORDERING": "NUNIQ"}, "ORDERING is 'NUNIQ'"),
        ({"ORDERING": None}, "lacks ORDERING"),
        ({"NEST": True}, "ORDERING and NEST disagree"),
        ({"NEST": 2}, "NEST is '2'"),
        ({"NSIDE": 64}, "disagree about NSIDE"),
        ({"PIXTYPE": "CAR"}, "PIXTYPE is 'CAR'"),
        ({"INDXSCHM": "SPARSE"}, "INDXSCHM is 'SPARSE'"),
    ],
)
def test_a_header_is_understood_or_refused(tmp_path, keywords, message):
    with pytest.raises(InputError, match=message):
        read_mask(with_header(tmp_path / "m.fits", SKY, **keywords))


def test_other_ways_to_store_a_map(tmp_path):
    file, unseen = tmp_path / "m.fits", np.where(SKY > 0, SKY, healpy.UNSEEN)
    check(with_header(file, unseen))
    check(with_header(file, np.where(SKY > 0, SKY, -9999), BAD_DATA=-9999))
    healpy.write_map(file, unseen, partial=True, dtype="f4", overwrite=True)
    check(file)
    Table({"A": SKY * 0 + 1, "B": SKY}, meta={"ORDERING": "RING"}).write(file, overwrite=True)
    with pytest.raises(InputError, match="mask: column"):
        read_mask(file)
    check({"file": file, "column": "b"})


@pytest.mark.parametrize("nested", [0, 1])
def test_pixel_lists(tmp_path, nested):
    pixels = healpy.ring2nest(NSIDE, RING) if nested else RING
    table = Table({"HPIX": pixels, "FRACGOOD": FRACTION}, meta={"NSIDE": NSIDE, "NEST": nested})
    table.write(tmp_path / "m.fits")
    check(tmp_path / "m.fits")
    table.write(tmp_path / "m.csv")
    check({"file": tmp_path / "m.csv", "nside": NSIDE, "ordering": ["ring", "nested"][nested]})
    for pixel, message in (pixels[0], "listed twice"), (12 * NSIDE**2, "from 0 to"):
        table["HPIX"][1] = pixel
        table.write(tmp_path / "m.fits", overwrite=True)
        with pytest.raises(InputError, match=message):
            read_mask(tmp_path / "m.fits")


def test_healsparse_finer_than_is_kept(tmp_path):
    healsparse = pytest.importorskip("healsparse")
    pixels = healpy.query_disc(8192, [0, 1, 0], 0.02, nest=True)
    for kind, value in (np.float32, 0.5), (bool, True):
        sparse = healsparse.HealSparseMap.make_empty(32, 8192, kind)
        sparse[pixels] = np.full(len(pixels), value, kind)
        sparse.write(tmp_path / "m.hs", clobber=True)
        area = value * len(pixels) * healpy.nside2pixarea(8192, degrees=True)
        assert read_mask(tmp_path / "m.hs").area_deg2 == pytest.approx(area)


def test_the_real_redmapper_masks(shared_data):
    pytest.importorskip("healsparse")
    listed, sparse = (read_mask(shared_data / f"masks/test_dr8_mask{x}.fit") for x in ("", "_hs"))
    assert listed.area_deg2 == pytest.approx(3.29708599, rel=1e-6)
    np.testing.assert_array_equal(listed.pixels, sparse.pixels)
    np.testing.assert_allclose(listed.fraction, sparse.fraction)


def survey(area=None, mask=None):
    return make_survey([0.2, 0.6], [20, 60], area, mask, None, logging.getLogger())


def test_a_mask_with_depths_gives_the_area_at_each_redshift(tmp_path):
    pixels = np.arange(8000)
    columns = {
        "HPIX": pixels,
        "ZMAX": np.where(pixels < 2000, 0.7, 0.4),
        "FRACGOOD": pixels * 0 + 1,
    }
    Table(columns, meta={"NSIDE": NSIDE, "NEST": 0}).write(tmp_path / "m.fits")
    shares = survey(mask=tmp_path / "m.fits").covered_fraction(np.array([0.3, 0.5, 0.8]))
    np.testing.assert_allclose(shares, [1, 0.25, 0])


@pytest.mark.parametrize(
    ("heading", "unit", "factor"),
    [
        ("area", None, 1),
        ("area", "sr", (np.pi / 180) ** 2),
        ("area", "arcmin2", 3600),
        ("area_sr", None, (np.pi / 180) ** 2),
        ("Area (sq. arcmin)", None, 3600),
        ("area[deg2]", None, 1),
    ],
)
def test_the_stated_unit_of_an_area(tmp_path, heading, unit, factor):
    table = Table({"z": [1, 0], heading: np.array([255, 1500]) * factor}, units={heading: unit})
    table.write(tmp_path / "a.ecsv")
    found = survey({"file": tmp_path / "a.ecsv", "format": "ecsv"})
    assert found.area_deg2 == pytest.approx(1500)
    assert found.covered_fraction(np.ones(1)) == pytest.approx(0.17)


def test_a_round_area_is_no_placeholder(tmp_path):
    (tmp_path / "a.txt").write_text("z area\n0 10000\n0.5 10000\n0.7 10000\n1 99\n")
    assert survey(tmp_path / "a.txt").area_deg2 == 10000


@pytest.mark.parametrize("value", [9999.9, 32767, -99, 1e30])
def test_a_placeholder_area(tmp_path, value):
    (tmp_path / "a.txt").write_text(f"z area\n0 1500\n0.5 {value}\n1 650\n")
    with pytest.raises(InputError, match="data row 2, column 'area'"):
        survey(tmp_path / "a.txt")
