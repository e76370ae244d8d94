import numpy as np
import pytest
from astropy.table import Table, vstack

from cobaya_clusters import InputError
from cobaya_clusters.data.catalog import read_catalog
from cobaya_clusters.selection.redmapper import RedMaPPer


def clusters(size=5000, seed=0, z_digits=15, richness_digits=15):
    rng = np.random.default_rng(seed)
    z = 0.2 + 0.45 * rng.random(size) ** 0.5
    richness = 20 * np.exp(rng.weibull(1.2, size) * 0.4 * (1.4 - z))
    return Table({"z": z.round(z_digits), "lambda": richness.round(richness_digits)})


@pytest.fixture
def read(tmp_path):
    def read(table, suffix="fits", columns=(), **settings):
        table.write(tmp_path / f"c.{suffix}", overwrite=True)
        return read_catalog({"file": tmp_path / f"c.{suffix}", **settings}, columns=columns)

    return read


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize(
    "value", [32767, 9999.9, 65535, -99, 1e30, 999, 999.99, 2**31 - 1, 1e10, 5000, 8888, np.inf]
)
def test_a_placeholder_richness(read, value, kind):
    table = clusters()
    table["lambda"][[17, 300]] = value
    table["lambda"] = table["lambda"].astype(kind)
    with pytest.raises(InputError, match=r"data row 18, column 'lambda'.*2 rows in all"):
        read(table)
    catalog = read(table, skip_invalid=True)
    assert (catalog.skipped, len(catalog.z)) == (2, 4998)


def test_99_is_a_placeholder_only_in_a_pile(read):
    table = clusters(richness_digits=0)
    table["lambda"][:4] = 99
    assert len(read(table).z) == 5000
    table["lambda"][:60] = 99
    with pytest.raises(InputError, match="data row 1, column 'lambda'"):
        read(table)


@pytest.mark.parametrize("size", [10, 100, 20_000])
def test_rich_clusters_and_mass_ratios_pass(read, size):
    for seed in range(10):
        table = clusters(size, seed)
        table["lambda"][0] = 640
        assert len(read(table).z) == size
        # Masses over a low threshold, and masses in Msun.
        ratio = (1 + np.random.default_rng(seed).pareto(1.0, 3 * size)) * 30
        ratio = ratio[ratio < 3e4][:size]
        for table["lambda"] in (ratio.round(1), ratio * 1e11):
            assert len(read(table).z) == size


def test_a_placeholder_measurement(read):
    table = clusters(200)
    table["wl"] = np.random.default_rng(1).normal(3, 4, 200)
    assert np.isfinite(read(table, columns=["wl"]).columns["wl"]).all()
    for value, rows in (-99, 1), (99.9, 1), (1e30, 1), (-1, 20):
        marked = table.copy()
        marked["wl"][5 : 5 + rows] = value
        with pytest.raises(InputError, match=r"data row 6, column 'wl'.*placeholder"):
            read(marked, columns=["wl"])
        wl = read(marked, columns=["wl"], skip_invalid=True).columns["wl"]
        assert (len(wl), np.isnan(wl).sum()) == (200, rows)


def identified(table, by):
    rng, table = np.random.default_rng(5), table.copy()
    if by == "position":
        table["RA"], table["DEC"] = rng.uniform(0, 40, (2, len(table))).round(3)
    elif by == "number":
        table["MEM_MATCH_ID"] = np.arange(len(table))
    elif by == "name":
        table.add_column([f"J{i}" for i in range(len(table))], 0, "SDSS")
    return table


@pytest.mark.parametrize("suffix", ["fits", "csv"])
@pytest.mark.parametrize("size", [6, 3000])
@pytest.mark.parametrize(
    ("digits", "by"),
    [((15, 15), None), ((15, 0), None), *(((2, 0), by) for by in ("position", "number", "name"))],
)
def test_one_repeated_row(read, suffix, size, digits, by):
    table = identified(clusters(size, 0, *digits), by)
    twice = vstack([table, table[2:3]])
    with pytest.raises(InputError, match=f"data rows 3 and {size + 1} are the same cluster"):
        read(twice, suffix)
    assert len(read(twice, suffix, allow_repeats=True).z) == size + 1


@pytest.mark.parametrize("digits", [(15, 15), (4, 2), (2, 0)])
def test_a_file_joined_to_itself_and_numbered_afresh(read, digits):
    table = clusters(3000, 0, *digits)
    with pytest.raises(InputError, match="same cluster"):
        read(identified(vstack([table, table]), "number"))


def test_overlapping_tiles(read):
    table = clusters(3000, 0, 4, 2)
    with pytest.raises(InputError, match="same cluster"):
        read(vstack([table, table[100:200]]))
    table = identified(clusters(3000, 0, 2, 0), "position")
    with pytest.raises(InputError, match="data rows 8 and 3001"):
        read(identified(vstack([table, table[7:8]]), "number"))


@pytest.mark.parametrize("digits", [(1, 0), (2, 0), (3, 0), (3, 1), (4, 2), (6, 0), (0, 2)])
@pytest.mark.parametrize("size", [30, 1000, 100_000])
def test_distinct_clusters_may_share_rounded_values(read, digits, size):
    for seed, by in enumerate((None, None, "number", "position")):
        table = identified(clusters(size, seed, *digits), by)
        table["z"] += 0.3 * (digits[0] == 0)
        assert len(read(table).z) == size


@pytest.mark.parametrize("by", ["position", "number", "name"])
def test_two_clusters_with_the_same_values(read, by):
    table = clusters(100)
    assert len(read(identified(vstack([table, table[:1]]), by)).z) == 101


@pytest.mark.parametrize(("column", "value"), [("tau", 9999.9), ("mu", -99), ("sigma", 32767)])
def test_a_placeholder_in_a_projection_table(tmp_path, column, value):
    rows = [(z, n, 0.5, n - 0.5, 2.0, 0.1, 0.3) for z in (0.1, 0.7) for n in (5, 50)]
    table = Table(rows=rows, names=["z", "lambda_true", "tau", "mu", "sigma", "f_msk", "f_prj"])
    source = {"file": tmp_path / "p.dat", "format": "rdb"}
    table.write(source["file"], format="ascii.rdb")
    assert RedMaPPer(source).table.values.shape == (5, 2, 2)
    table[column][1] = value
    table.write(source["file"], format="ascii.rdb", overwrite=True)
    with pytest.raises(InputError, match=r"placeholder.* z = 0\.1, lambda_true = 50"):
        RedMaPPer(source).check_bins((20, 30), 0.2, 0.3)


def test_a_redshift_of_zero_is_in_no_bin(read):
    table = clusters(100)
    table["z"][:7] = 0
    catalog, edges = read(table), ([0, 0.3, 1], [20, np.inf])
    assert (catalog.bin(*edges).outside_z, len(catalog.inside(*edges).z)) == (7, 93)
