import gzip

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

from cobaya_clusters import InputError
from cobaya_clusters.data import text_table
from cobaya_clusters.data.catalog import read_catalog
from cobaya_clusters.data.tables import read_table
from cobaya_clusters.data.units import convert

Z, RICHNESS = np.linspace(0.2, 0.59, 40).round(2), np.arange(21.0, 61)
MISSING = np.arange(40) % 7 == 0
TABLE = Table({"id": range(40), "z": Z, "richness": RICHNESS})
TABLE["wl"] = MaskedColumn(RICHNESS / 4, mask=MISSING)
ROWS = [f"{i},{z},{n}" for i, (z, n) in enumerate(zip(Z, RICHNESS, strict=True))]
pytestmark = pytest.mark.filterwarnings("ignore:Attribute `__serialized_columns__`")
NEEDS = {"hdf5": "h5py", "parquet": "pyarrow", "ascii.html": "bs4"}


def check(source):
    catalog = read_catalog(source)
    np.testing.assert_array_equal([catalog.z, catalog.richness], [Z, RICHNESS])
    return catalog


@pytest.mark.parametrize(
    "format",
    [
        *("fits", "votable", "hdf5", "parquet", "ascii.ecsv", "ascii.ipac", "ascii.mrt"),
        *("ascii.html", "ascii.latex", "ascii.aastex", "ascii.csv", "ascii.tab", "ascii.basic"),
        "ascii.fixed_width_two_line",
    ],
)
def test_the_content_gives_the_format(tmp_path, format):
    pytest.importorskip(NEEDS.get(format, "astropy"))
    file = tmp_path / "clusters.dat"
    table = TABLE[TABLE.colnames[:3]] if "two_line" in format else TABLE
    table.write(str(file), format=format, **({"path": "t"} if format == "hdf5" else {}))
    check(file)
    check({"file": file, "format": format.removeprefix("ascii.").upper()})
    if table is TABLE:
        wl = read_catalog(file, columns=["wl"]).columns["wl"]
        np.testing.assert_array_equal(wl, np.where(MISSING, np.nan, RICHNESS / 4))
    if format not in ("hdf5", "parquet"):
        file.write_bytes(gzip.compress(file.read_bytes()))
        check(file)


@pytest.mark.parametrize("format", ["rdb", "rst", "fixed_width"])
def test_a_stated_format(tmp_path, format):
    TABLE.write(tmp_path / "c", format=f"ascii.{format}")
    check({"file": tmp_path / "c", "format": format})
    assert len(read_table({"file": tmp_path / "c", "format": format})) == 40
    with pytest.raises(InputError, match="Did you mean 'votable'"):
        read_table({"file": tmp_path / "c", "format": "votabel"})


def test_one_of_several_tables_must_be_chosen(tmp_path):
    h5py = pytest.importorskip("h5py")
    from astropy.io import votable

    TABLE[:3].write(tmp_path / "c.h5", path="few")
    TABLE.write(tmp_path / "c.h5", path="survey/all", append=True)
    both = votable.from_table(TABLE[:3])
    both.resources[0].tables.append(votable.tree.TableElement.from_table(both, TABLE))
    both.to_xml(str(tmp_path / "c.xml"))
    for name, hdu in ("c.h5", "survey/all"), ("c.xml", 1):
        with pytest.raises(InputError, match="several tables"):
            read_catalog(tmp_path / name)
        check({"file": tmp_path / name, "hdu": hdu})
    with h5py.File(tmp_path / "columns.h5", "w") as file:
        file["clusters/z"], file["clusters/richness"] = Z, RICHNESS
    check(tmp_path / "columns.h5")


@pytest.mark.parametrize("separator", "\t;|")
@pytest.mark.parametrize("units", [("deg", "", ""), (" ", " ", " "), ("deg", "km/s", "arcmin")])
def test_vizier(tmp_path, separator, units):
    top = ["#RESOURCE=yCat", "#Column\tRA\t(F9.5)", "", "RA,zlambda,lambda", ",".join(units)]
    text = "\n".join([*top, "---,------,---", " ,0.2,21", *ROWS[1:], ""])
    (tmp_path / "c.tsv").write_text(text.replace(",", separator))
    check(tmp_path / "c.tsv")
    assert read_table(tmp_path / "c.tsv").unit("ra") == units[0].strip()


def test_columns_by_position(tmp_path):
    file = tmp_path / "c.txt"
    file.write_text(
        "# 1 : RA\n# 2 : redshift\n# 3 : richness\n" + "\n".join(ROWS).replace(",", " ")
    )
    check({"file": file, "z_column": 2, "richness_column": 3})
    for position in 0, 4:
        with pytest.raises(InputError, match="Positions run from 1 to 3"):
            read_catalog({"file": file, "z_column": position, "richness_column": 3})
    for top in ["A1,NA,NA"], ["id,z,n", "A1,lost,"]:
        file.write_text("\n".join([*top, *ROWS]))
        with pytest.raises(InputError, match="data row 1, column"):
            read_catalog({"file": file, "z_column": 2, "richness_column": 3})


@pytest.fixture(params=[2**22, 300])
def with_notes(request, tmp_path, monkeypatch):
    """A file with these notes in a last column, read whole or in blocks."""
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", request.param)

    def save(notes, separator=","):
        rows = [f"{row},{notes.get(i, 'ok')}" for i, row in enumerate(ROWS)]
        text = "\n".join(["id,z,lambda,note", *rows]).replace(",", separator)
        (tmp_path / "c.csv").write_text(text)
        return tmp_path / "c.csv"

    return save


@pytest.mark.parametrize("separator", ",; \t")
@pytest.mark.parametrize("rows", [(10, 30), (10, 11), (35,), (0, 39)])
def test_quotes_swallow_no_rows(with_notes, rows, separator):
    with pytest.raises(InputError, match=f"line {rows[0] + 2}: a quotation mark"):
        read_catalog(with_notes(dict.fromkeys(rows, '"'), separator))


def test_harmless_quotes(with_notes):
    check(with_notes({3: '12"', 30: '5"'}))
    check(with_notes({20: '"two\nlines, of text"', 22: '"say ""yes"""'}))


@pytest.mark.parametrize(("note", "entries"), [("a,b", 5), ("ok\n7,0.3", 2)])
def test_ragged_rows_are_found_outside_the_needed_columns(with_notes, note, entries):
    with pytest.raises(InputError, match=f"line 3[23] has {entries} entries"):
        read_catalog(with_notes({30: note}))


def test_commented_rows_are_counted(with_notes):
    catalog = check(with_notes({30: "ok\n#7,0.3,25,gone\n# a remark"}))
    assert "1 more rows are commented out" in catalog.bin([0, 1], [1, 99]).summary()


def test_a_large_file_keeps_only_the_needed_columns(with_notes):
    table = read_table(with_notes({39: ""}))
    table.load([1])
    assert len(table) == 40
    assert len(table.columns._loaded) == (1 if text_table._BLOCK_BYTES == 300 else 4)
    assert table.columns[3].tolist() == ["ok"] * 39 + [None]


@pytest.mark.parametrize("format", ["fits", "votable", "parquet", "hdf5"])
def test_a_damaged_file_is_named(tmp_path, format):
    pytest.importorskip(NEEDS.get(format, "astropy"))
    file = tmp_path / "c.dat"
    TABLE.write(str(file), format=format, **({"path": "t"} if format == "hdf5" else {}))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"c\.dat"):
        read_catalog(file)


@pytest.mark.parametrize(
    ("stated", "wanted", "value"),
    [
        ("sr", "deg2", 2 * (180 / np.pi) ** 2),
        ("Sq. Deg.", "deg2", 2),
        ("DEG^2", "deg2", 2),
        ("square arcmin", "deg2", 2 / 3600),
        ("radians", "deg", 360 / np.pi),
        ("1e14 Msun", "solMass", 2e14),
        ("Msun/h", "solMass", 4),
        ("10+14solMass/h", "solMass", 4e14),
        (r"$h^{-1} M_\odot$", "solMass", 4),
        ("solMass / littleh", "solMass", 4),
        ("[Msun]", "solMass", 100),
        ("dex(solMass)", "solMass / h", 50),
    ],
)
def test_stated_units(stated, wanted, value):
    assert convert(np.array([2.0]), stated, wanted, h=0.5) == pytest.approx(value)


@pytest.mark.parametrize(("stated", "message"), [("Msun/h", "`h` is needed"), ("Mpc", "cannot")])
def test_units_that_cannot_be_converted(stated, message):
    with pytest.raises(InputError, match=f"column 'm' is in .*{message}"):
        read_table({f"m [{stated}]": [1.0]}).split_units().in_unit("m", "solMass")


def test_a_cds_table_with_its_readme(tmp_path):
    rule = "-" * 80
    columns = [("1-  2", "I2  ", "id"), ("4-  7", "F4.2", "z"), ("9- 12", "F4.1", "lambda")]
    lines = ["Byte-by-byte Description of file: table1.dat", rule, "Bytes Format Units Label", rule]
    lines += [f"   {span}  {kind}  ---  {name}  A column" for span, kind, name in columns]
    (tmp_path / "ReadMe").write_text("\n".join([*lines, rule, ""]))
    (tmp_path / "table1.dat").write_text("".join(f"{i:2} {z:.2f} {n}\n" for i, z, n, _ in TABLE))
    check({"file": tmp_path / "table1.dat", "format": "cds"})


@pytest.mark.parametrize("format", ["ecsv", "basic"])
def test_quotes_swallow_no_rows_in_astropys_readers(tmp_path, format):
    file = tmp_path / "c"
    Table({**TABLE[:5].columns, "note": list("abXXc")}).write(file, format=f"ascii.{format}")
    file.write_text(file.read_text().replace(" X\n", ' "\n'))
    with pytest.raises(InputError, match="quotation mark"):
        read_catalog({"file": file, "format": format})


def test_a_stray_tab_and_a_name_that_looks_like_a_comment(tmp_path):
    file, text = tmp_path / "c", "\n".join(["id,z,lambda", *(f"A{row}" for row in ROWS)])
    file.write_text(text.replace(",", "\t").replace("\nA7", "\t\nA7"))
    check(file)
    file.write_text(text.replace("A7", "#7"))
    with pytest.raises(InputError, match="whose name begins with #"):
        read_catalog(file)
