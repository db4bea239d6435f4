"""The files of statistical packages, and the workbooks that are not plain .xlsx."""

import gzip
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
import xlwt
from pandas.testing import assert_frame_equal

import latentzoo as lz
from latentzoo.files import read_features

TABLE = pd.DataFrame({"a": [1.234, np.nan, 5.678], "b": [7.0, 2.0, 9.0], "class": ["u", "v", "u"]})
CODED = pd.DataFrame({"age": [30.0, 41, np.nan, 52], "pain": [3.0, 1, 2, 1], "ill": [1.0, 0, 1, 0]})
VALUE_LABELS = {"pain": {1: "mild", 2: "bad", 3: "awful"}, "ill": {0: "no", 1: "yes"}}
ARFF = """% a comment, with commas
@RELATION 'a survey'
@attribute 'age now' integer
@attribute seen date "yyyy-MM-dd"
@attribute pain {mild, 'très mal', unused}
@attribute ill {no,yes}
@data
30.5,2024-01-31,'très mal',yes
?,2024-02-01,mild,no
52,?,?,yes
61,?,mild,no
"""


def read_mixed(path, **options):
    with pytest.warns(lz.DataNotice):
        return lz.read_labelled(path, **options)


def save_package(kind, path, frame=CODED, labels=VALUE_LABELS, **more):
    if kind == "spss":
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, **more)
    else:
        frame.to_stata(path, write_index=False, value_labels=labels, version=kind)
    return path


@pytest.mark.parametrize("kind", ["spss", 114, 118])
def test_value_labels_become_categories(tmp_path, saved, refusal, kind):
    path = save_package(kind, tmp_path / "misnamed.csv")
    for each in (path, saved(gzip.compress(path.read_bytes()), "packed.gz")):
        X, y = read_mixed(each)
        np.testing.assert_array_equal(X.age, CODED.age)
        assert list(X.pain) == ["awful", "mild", "bad", "mild"] and list(y) == ["yes", "no", "yes", "no"]
        assert list(X.pain.cat.categories) == ["mild", "bad", "awful"] and not X.pain.cat.ordered
    assert "damaged" in refusal(saved(path.read_bytes()[:200], "cut"))


@pytest.mark.parametrize("kind", ["spss", 118])
def test_a_partly_labelled_column_keeps_its_numbers(tmp_path, kind):
    path = save_package(kind, tmp_path / "coded", labels={"age": {30: "None", 52: "refused"}})
    with pytest.warns(lz.DataNotice, match="30 is 'None' and 52 is 'refused'"):
        np.testing.assert_array_equal(lz.read_labelled(path)[0].age, CODED.age)
    np.testing.assert_array_equal(read_mixed(path, na_values=52)[0].age, [30, 41, np.nan, np.nan])
    declared = read_mixed(path, categories="age")[0].age
    assert list(declared.cat.categories) == ["None", "41", "refused"]


@pytest.mark.parametrize("kind", ["spss", 118])
@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["None", "NA", "?"], ["None", "NA", "?"]),
        (["other", "bad", "other"], ["other (1)", "bad", "other (3)"]),
    ],
)
def test_every_labelled_code_is_a_level(tmp_path, kind, labels, levels):
    path = save_package(kind, tmp_path / "coded", labels={"pain": dict(enumerate(labels, 1))})
    pain = read_mixed(path)[0].pain
    assert list(pain.cat.categories) == levels and list(pain.cat.codes) == [2, 0, 1, 0]
    assert list(read_features(path, ["pain"], categories=[]).pain) == list(CODED.pain)


def test_the_stated_encoding_is_obeyed(tmp_path, saved):
    assert set(lz.read_labelled(Path(__file__).parent / "samples/cp1251.dta", encoding="cp1251")[1]) == {
        "да",
        "нет",
    }
    pyreadstat.write_sav(TABLE.assign(**{"class": ["QQQQ", "v", "v"]}), path := tmp_path / "plain.sav")
    korean = saved(path.read_bytes().replace(b"QQQQ", "한국".encode("euc-kr")), "korean.sav")
    assert list(lz.read_labelled(korean, encoding="euc-kr")[1]) == ["한국", "v", "v"]


@pytest.mark.parametrize("version", [5, 8])
def test_sas(tmp_path, saved, refusal, version):
    pyreadstat.write_xport(TABLE, path := tmp_path / "table.xpt", file_format_version=version)
    assert_frame_equal(lz.read_table(path), TABLE)
    assert "SAS's format" in refusal(saved(bytes(12) + b"\xc2\xea\x81\x60", "cut.sas7bdat"))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("@attribute\ta\tnumeric", "a"),
        ("@attribute\t'a b'\tinteger", "a b"),
        ("@attribute 'expiry date gap' numeric", "expiry date gap"),
        ('@ATTRIBUTE "an integer one" real', "an integer one"),
        (r"@attribute 'it\'s' real", "it's"),
    ],
)
def test_arff_names(saved, line, name):
    table = lz.read_table(
        saved(f"@relation\tr\n{line}\n@attribute 'first date' {{1,2}}\n@data\n1.5,2\n2,2\n")
    )
    assert table.to_dict("list") == {name: [1.5, 2], "first date": ["2", "2"]}


@pytest.mark.parametrize(
    ("style", "cell"),
    [
        ('"yyyyMMdd"', "20240201"),
        ("dd/MM/yy", "01/02/24"),
        ("", "2024-02-01T00:00:00"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSS\"", "2024-02-01T00:00:00.000"),
    ],
)
def test_arff_dates(saved, style, cell):
    text = f"@relation r\n@attribute seen date {style}\n@attribute a real\n@data\n{cell},1.5\n?,2\n"
    assert lz.read_table(saved(text)).seen[0] == pd.Timestamp(2024, 2, 1)


def test_spss_knows_its_ordinal_columns_and_its_missing_codes(tmp_path):
    stated = {"variable_measure": {"pain": "ordinal"}, "missing_ranges": {"age": [52]}}
    labels = VALUE_LABELS | {"age": {52: "refused"}}
    X, _ = read_mixed(save_package("spss", tmp_path / "a.sav", labels=labels, **stated))
    np.testing.assert_array_equal(X.age, [30, 41, np.nan, np.nan])
    assert X.pain.cat.ordered and X.pain.max() == "awful"


def test_arff(saved, refusal):
    X, y = read_mixed(saved(ARFF, "weka.arff"))
    np.testing.assert_array_equal(X["age now"], [30.5, np.nan, 52, 61])
    assert list(X) == ["age now", "pain"] and list(y) == ["yes", "no"] * 2
    assert X.pain.tolist()[:2] == ["très mal", "mild"] and X.pain.isna()[2]
    assert "line 9" in refusal(saved(ARFF.replace(",mild,", ",wild,"), "weka.arff"))


def test_a_reader_that_is_not_installed_is_named(saved, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "arff", None)
    assert "latentzoo[formats]" in refusal(saved(ARFF))


def test_opendocument(tmp_path):
    TABLE.to_excel(path := tmp_path / "table.ods", index=False, startrow=2, startcol=1)
    assert_frame_equal(lz.read_table(path), TABLE)


def test_old_excel_with_a_merged_label_and_an_error(tmp_path):
    book, path = xlwt.Workbook(), tmp_path / "table.xls"
    sheet = book.add_sheet("data")
    for row, cells in enumerate([list(TABLE), [1.234, 7, "u"], [None, 2], [5.678, 9]]):
        for column, value in enumerate(cells):
            sheet.write(row, column, value)
    sheet.write_merge(2, 3, 2, 2, "v")
    book.save(path)
    assert_frame_equal(lz.read_table(path), TABLE.assign(**{"class": ["u", "v", "v"]}))
    sheet.row(4).set_cell_error(0, "#REF!")
    sheet.write(4, 1, 3)
    book.save(path)
    with pytest.warns(lz.DataNotice, match="row 5, column 'a': read 1 error such as #REF!"):
        assert np.isnan(lz.read_table(path).a[3])


@pytest.mark.parametrize("computed", [True, False])
def test_formulas_saved_as_zero_and_a_carriage_return_in_a_label(tmp_path, computed, recwarn):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "twice", "class"])
        for row, label in enumerate(["up", "down", "down\r", "up"], 1):
            sheet.write_row(row, 0, [row + 0.5, None, label])
            sheet.write_formula(row, 1, f"=2*A{row + 1}", value=(2 * row + 1) * computed)
    X, y = lz.read_labelled(path)
    assert set(y) == {"up", "down"} and list(X.twice) == [n * computed for n in (3, 5, 7, 9)]
    assert any("(in 'B') is saved as 0" in str(notice.message) for notice in recwarn) != computed


def test_strict_workbooks_are_read_and_zip_archives_refused(tmp_path, refusal):
    TABLE.to_excel(tmp_path / "plain.xlsx", index=False)
    usual, strict = b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "s.xlsx", "w") as book:
        for name in plain.namelist():
            book.writestr(name, plain.read(name).replace(usual, strict))
    assert_frame_equal(lz.read_table(tmp_path / "s.xlsx"), TABLE)
    TABLE.to_csv(tmp_path / "table.csv.zip")
    assert "Unpack it" in refusal(tmp_path / "table.csv.zip")


@pytest.mark.parametrize(
    ("labels", "spelt"),
    [
        (pd.arrays.IntervalArray.from_breaks([0, 1, 2]).take([0, 1, 0]), ["(0, 1]", "(1, 2]"]),
        (pd.PeriodIndex(["2024-01", "2024-02", "2024-01"], freq="M"), ["2024-01", "2024-02"]),
    ],
)
def test_parquet_with_labels_of_pandas_own_types(tmp_path, labels, spelt):
    TABLE.assign(**{"class": labels}).to_parquet(path := tmp_path / "table.parquet")
    assert list(lz.read_labelled(path)[1]) == [*spelt, spelt[0]]


@pytest.mark.parametrize("kind", [pa.time64("ns"), pa.timestamp("s")])
def test_parquet_with_times(tmp_path, kind):
    times = pa.array([1, 2, 3]).cast(kind)
    pq.write_table(pa.table(TABLE).add_column(0, "when", times), path := tmp_path / "table.parquet")
    assert len(lz.read_table(path).when) == 3
    assert_frame_equal(read_mixed(path)[0], TABLE[["a", "b"]])
