"""The files of statistical packages, and the workbooks that are not plain .xlsx."""

import gzip
import sys
import zipfile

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
        return lz.read_labelled(path, categories=True, **options)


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
def test_a_labelled_code_among_measurements_is_pointed_out(tmp_path, refusal, kind):
    path = save_package(kind, tmp_path / "coded", labels=VALUE_LABELS | {"age": {52: "refused"}})
    assert "row 4, column 'age': 'refused' is not a number" in refusal(path, categories=True)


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


def test_old_excel_with_a_merged_label_and_an_error(tmp_path, refusal):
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
    assert "row 5, column 'a': '#REF!'" in refusal(path)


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


def test_strict_workbooks_and_zip_archives_are_refused_by_name(tmp_path, refusal):
    TABLE.to_excel(tmp_path / "plain.xlsx")
    usual, strict = b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "s.xlsx", "w") as book:
        for name in plain.namelist():
            book.writestr(name, plain.read(name).replace(usual, strict))
    assert "Strict Open XML" in refusal(tmp_path / "s.xlsx")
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


@pytest.mark.parametrize("kind", [pa.time64("ns"), pa.duration("ns"), pa.timestamp("s")])
def test_parquet_with_times(tmp_path, kind):
    times = pa.array([1, 2, 3]).cast(kind)
    pq.write_table(pa.table(TABLE).add_column(0, "when", times), path := tmp_path / "table.parquet")
    assert len(lz.read_table(path).when) == 3
    assert_frame_equal(read_mixed(path)[0], TABLE[["a", "b"]])
