import gzip

import numpy as np
import pandas
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from data_cases import read_counts, write_binned

from cobaya_clusters import InputError
from cobaya_clusters.data import table_formats, tables, text_table
from cobaya_clusters.data.catalog import Catalog, read_catalog
from cobaya_clusters.data.covariance import check_covariance, read_matrix
from cobaya_clusters.data.tables import read_table, write_table

Z_EDGES, RICHNESS_EDGES = (0.2, 0.35, 0.5), (20.0, 30.0, np.inf)


def read_covariance(source, size=None, **options):
    return check_covariance(*read_matrix(source, "covariance"), size, **options)


CSV = "name,z,lambda\nA1,0.25,21.5\nB2,0.35,30\nC3,0.49,120.25\nD4,0.5,25\nE5,0.3,19.9\n"
CSV_COUNTS = [[1, 0], [0, 2]]
BINS = "0.2 0.35 20 30 1290\n0.2 0.35 30 inf 541.5\n0.35 0.5 20 30 7\n0.35 0.5 30 inf 0\n"
BIN_VALUES = [[1290, 541.5], [7, 0]]
HEADER = "z_min z_max richness_min richness_max value\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def counts(source):
    return read_catalog(source).bin(Z_EDGES, RICHNESS_EDGES).counts.tolist()


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.upper(),
        CSV.rstrip(),
        *(CSV.replace(",", each) for each in (";", "\t", "|", " ", "  \t ", ", ")),
        *(CSV.replace(",", each).replace(".", ",") for each in ";\t"),
        *(CSV.replace("\n", each) for each in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n", "\n# a\n")),
        "\ufeff" + CSV,
        "My clusters, 2024\n\n" + CSV,
        "My clusters,,\n" + CSV,
        "DES Year 1\n" + CSV.replace(",", " "),
        "# " + CSV,
        CSV.replace("A1", '"Abell 1, núcleo"'),
        CSV.replace("A1", "núcleo").encode("latin-1"),
        gzip.compress(CSV.encode(), mtime=0),
    ],
)
def test_a_catalogue_as_users_save_it(saved, text):
    assert counts(saved(text)) == CSV_COUNTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("0.35", "nan"), "data row 2, column 'z': 'nan' is not a redshift"),
        (CSV.replace("0.35", ""), "data row 2, column 'z': an empty or masked"),
        (CSV.replace("0.35", "-99"), "data row 2, column 'z': '-99.0' .* sentinel"),
        (CSV.replace("0.35", "99"), "data row 2, column 'z'"),
        (CSV.replace(",30", ",-99"), "data row 2, column 'lambda'"),
        (CSV.replace(",30", ",9999"), "data row 2, column 'lambda'"),
        (CSV.replace("0.25,21.5", "n/a,7"), "data row 1, column 'z': 'n/a' is not a number"),
        (CSV.replace("B2,0.35,30", "#N/A,#N/A,#N/A"), "data row 2"),
        (CSV.replace("B2,0.35", "B2,0,35"), "line 3 has 4 entries"),
        (CSV.replace(",", " ").replace(".", ","), "decimal comma"),
        (CSV + "Total,1.89,216.65\n", "total"),
        (CSV.replace("B2,", ""), "line 3 has 2 entries"),
        (CSV.replace("B2", '"B2'), "quotation mark"),
        (CSV.replace("120.25", '"1,200"'), "thousands"),
        (CSV.replace("name", "Z_LAMBDA"), "ambiguous: 'Z_LAMBDA' and 'z'.*z_column"),
        (CSV.replace("name", "z"), "ambiguous"),
        (CSV.replace("lambda", "ngal"), "The columns are: name, z, ngal.*richness_column"),
        (CSV.partition("\n")[2], "no header line"),
        (CSV.encode("utf-16"), "UTF-16"),
        ("", "no rows"),
    ],
)
def test_a_faulty_catalogue_is_named(saved, text, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        counts(saved(text))


def test_rows_left_out_are_reported(saved):
    file = saved(CSV + "F6,-99,25\nG7,0.3,\n")
    binned = read_catalog({"file": file, "skip_invalid": True}).bin(Z_EDGES, RICHNESS_EDGES)
    assert (binned.outside_z, binned.outside_richness, binned.skipped) == (1, 1, 2)
    assert binned.summary().startswith("3 of 7 rows")


def test_columns_can_be_named(saved):
    file = saved(CSV.replace("name", "z_lambda").replace(",lambda", ",NGAL"))
    assert counts({"file": file, "z_column": "Z", "richness_column": "ngal"}) == CSV_COUNTS


def test_the_real_dr8_catalogue(shared_data):
    catalog = read_catalog(shared_data / "catalogs/test_dr8_input_cluster_catalog.fit")
    binned = catalog.bin([0.1, 0.3], [20, 27.9, 37.6, 50.3, 69.3, 140])
    assert binned.counts.tolist() == [[3352, 1720, 888, 456, 206]]
    assert len(read_catalog(shared_data / "catalogs/test_zlamcal_cat.fit").z) == 412
    members = shared_data / "catalogs/test_cluster_members.fit"
    with pytest.raises(InputError, match="'MAG' holds 5 values"):
        read_catalog({"file": members, "richness_column": "mag"})


def test_fits_precision_nulls_and_extensions(tmp_path):
    table = Table({"Z": np.float32([0.35, 0.2]), "N200": MaskedColumn([30, 21], mask=[0, 0])})
    table.write(tmp_path / "a.fits")
    assert counts(tmp_path / "a.fits") == [[1, 0], [0, 1]]
    assert read_catalog(tmp_path / "a.fits").inside((0.35, 1), (1, 99)).z.tolist() == [0.35]
    table["N200"].mask[1], table["N200"].fill_value = True, 25
    fits.append(tmp_path / "a.fits", *fits.getdata(tmp_path / "a.fits", header=True))
    table.write(tmp_path / "b.fits")
    with pytest.raises(InputError, match="data row 2, column 'N200'"):
        counts(tmp_path / "b.fits")
    with pytest.raises(InputError, match="several tables"):
        counts(tmp_path / "a.fits")
    assert counts({"file": tmp_path / "a.fits", "hdu": 2}) == [[1, 0], [0, 1]]


@pytest.mark.parametrize("cells", [None, 300])
def test_binning_agrees_with_numpy(cells):
    rng = np.random.default_rng(0)
    z, richness = rng.uniform(0, 1, 200_000).round(2), rng.integers(0, 99, 200_000)
    cell = rng.integers(0, cells or 1, 200_000)
    edges = np.linspace(0.1, 0.9, 21).round(2), np.arange(10, 90, 5.0)
    catalog = Catalog(z, richness, cell if cells else None, cells)
    keep = (z < 0.9) & (richness < 85)
    sample = np.column_stack([cell, z, richness])[keep]
    expected = np.histogramdd(sample, (np.arange((cells or 1) + 1), *edges))[0]
    np.testing.assert_array_equal(catalog.bin(*edges).counts, expected if cells else expected[0])
    assert len(catalog.inside(*edges).z) == expected.sum()


@pytest.mark.parametrize("suffix", ["fits", "csv", "ecsv", "txt"])
@pytest.mark.parametrize("cells", [None, 3])
def test_written_files_read_back_exactly(tmp_path, suffix, cells):
    rng = np.random.default_rng(1)
    values = rng.random((3, 2, 2) if cells else (2, 2))
    file = write_binned(tmp_path / f"b.{suffix}", Z_EDGES, RICHNESS_EDGES, values)
    edges, counts = read_counts(file, sky_cells=cells)
    assert edges == (Z_EDGES, RICHNESS_EDGES)
    np.testing.assert_array_equal(counts, values)
    with pytest.raises(InputError, match="exists"):
        write_binned(file, Z_EDGES, RICHNESS_EDGES, values)
    for size in (0, 1, 50):
        z, richness = rng.random((2, size))
        file = write_table(
            file, {"z": z, "richness": richness, "cell": np.arange(size) % 3}, force=True
        )
        catalog = read_catalog(file, cells)
        np.testing.assert_array_equal([catalog.z, catalog.richness], [z, richness])


@pytest.mark.parametrize(
    "text",
    [
        BINS,
        HEADER + BINS,
        "# " + HEADER.replace("richness", "LAMBDA").replace("value", "N") + BINS,
        "# The counts of my survey\n" + BINS,
        "Counts of 2024\n" + BINS,
        "".join(BINS.splitlines(keepends=True)[::-1]),
        "\n".join(",".join(line.split()[::-1]) for line in (HEADER + BINS).splitlines()),
        (HEADER + BINS).replace(" ", ";").replace(".", ","),
        BINS.replace(".", ","),
        BINS.replace(" ", ",").replace("\n", ",\n"),
        BINS.replace("inf", ".inf"),
    ],
)
def test_a_binned_table_as_users_save_it(saved, text):
    edges, counts = read_counts(saved(text))
    assert edges == (Z_EDGES, RICHNESS_EDGES)
    assert counts.tolist() == BIN_VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BINS.replace("541.5", "-99"), "-99, in the bin z 0.2 to 0.35, richness 30 to inf"),
        (BINS.replace("541.5", "nan"), "data row 2: nan"),
        (BINS.partition("\n")[2], "no row for the bin z 0.2 to 0.35, richness 20 to 30"),
        (BINS + "0.2 0.35 20 30 1\n", "data row 1 and data row 5"),
        (BINS.replace("20 30", "20 29"), "no richness bin covers 29 to 30"),
        (BINS.replace("0.35 20", "0.4 20"), "data row 1: the redshift bin 0.2 to 0.4 overlaps"),
        (BINS.replace("\n", " 1\n"), "must have the 5 columns"),
        ("# richness_min richness_max z_min z_max\n" + BINS, "no header line"),
        ("a b c d e\n" + BINS, "no column 'z_min'"),
        (BINS.replace(" ", ";").replace(".", ",").replace("1290", "1.290"), "decimal comma"),
    ],
)
def test_a_faulty_binned_table_is_named(saved, text, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read_counts(saved(text))


def test_edges_must_agree_with_the_file(saved):
    read_counts(saved(BINS), z_edges=np.float32(Z_EDGES), richness_edges=RICHNESS_EDGES)
    with pytest.raises(InputError, match="disagree with `richness_edges`"):
        read_counts(saved(BINS), richness_edges=(20, 30, 200))


def test_identifiers_stay_exact(saved):
    table = read_table(saved(f"halo,galaxy\n{2**62 + 1},007\n2,g1\n"))
    assert table.ids("HALO").tolist() == [2**62 + 1, 2]
    assert table.ids("galaxy").tolist() == ["007", "g1"]
    assert read_table(saved("halo galaxy\na b\nc d\n")).ids("galaxy").tolist() == ["b", "d"]
    assert read_table(pandas.DataFrame({"ID": ["a", "b"]})).ids("id").tolist() == ["a", "b"]
    with pytest.raises(InputError, match="exact whole number"):
        read_table({"id": [1.0, 1e17]}).ids("id")


def test_covariance_formats(tmp_path):
    matrix = np.array([[4e6, 1.0], [1.0, 1e-4]])
    np.savetxt(tmp_path / "c.csv", matrix, delimiter=",")
    np.save(tmp_path / "c.npy", matrix)
    fits.writeto(tmp_path / "c.fits", matrix)
    for source in (*tmp_path.iterdir(), matrix.tolist()):
        np.testing.assert_array_equal(read_covariance(source, 2), matrix)
    assert read_covariance([[1, 1], [1, 1]], definite=False).sum() == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4 1\n0 9", "not symmetric: row 1, column 2 is 1"),
        ("4 7\n7 9", "not positive definite.*rows 1 and 2"),
        ("4 0\n0 0", "variance in row 2"),
        ("4 nan\n0 9", "row 1, column 2"),
        ("1 0 0\n0 1 0\n0 0 1", "3 x 3, but 2 x 2"),
    ],
)
def test_a_faulty_covariance_is_named(saved, text, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read_covariance(saved(text), 2)


def test_a_missing_file_gives_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=str(tmp_path / "absent.fits")):
        read_catalog("absent.fits")


def test_oversized_tables_are_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "huge.txt").open("wb") as sparse:
        sparse.truncate(text_table.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="limit for a text table is 2 GiB"):
        tables.read_table(tmp_path / "huge.txt")

    monkeypatch.setattr(text_table, "MAX_TEXT_BYTES", 2**20)
    (tmp_path / "long.gz").write_bytes(gzip.compress(b"0.3 25\n" * 200_000))
    with pytest.raises(InputError, match="limit for a text table"):
        tables.read_table(tmp_path / "long.gz")

    monkeypatch.setattr(table_formats, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="has 3 rows; the limit is 2"):
        tables.read_table(tables.write_table(tmp_path / "a.fits", {"z": [1, 2, 3]}))


def test_further_columns_stay_with_their_clusters(saved):
    file = saved("z,lambda,wl,x\n0.1,25,1,5\n-99,25,2,6\n0.3,25,,7\n0.4,31,4,8\n")
    catalog = read_catalog({"file": file, "skip_invalid": True, "z_column": 1}, columns=["WL", 4])
    assert catalog.rows.tolist() == [1, 3, 4]
    inside = catalog.inside(Z_EDGES, RICHNESS_EDGES)
    assert inside.rows.tolist() == [3, 4]
    np.testing.assert_array_equal(inside.columns["WL"], [np.nan, 4])
    np.testing.assert_array_equal(inside.columns[4], [7, 8])
