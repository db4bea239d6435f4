import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import latentzoo as lz

SAMPLES = Path(__file__).parent / "samples"
TABLE = pd.DataFrame({"a": [1.234, np.nan, 5.678], "b": [7.0, 2.0, 9.0], "class": ["u", "v", "u"]})
ROWS = [["a", "b", "class"], [1.234, 7, "u"], [None, 2, "v"], [5.678, 9, "u"]]


@pytest.fixture
def workbook(tmp_path):
    def save(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book.worksheets[0])
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_a_table_below_a_title_on_a_later_sheet(workbook):
    shifted = [["Survey"], [], *([None, *row] for row in ROWS)]
    path = workbook(cover=[["Read me"], ["Made by", "Ann"]], blank=[], data=shifted)
    assert_frame_equal(lz.read_table(path), TABLE)


def test_several_sheets_of_data_need_a_choice(workbook, refusal):
    path = workbook(spring=ROWS[:2], autumn=ROWS)
    assert "'spring', 'autumn'. Set sheet" in refusal(path)
    assert "no sheet 'winter'" in refusal(path, sheet="winter")
    assert_frame_equal(lz.read_table(path, sheet="Autumn"), TABLE)


def test_true_numbers_are_not_reread_under_the_decimal_mark_of_text(workbook):
    assert_frame_equal(lz.read_table(workbook(data=[*ROWS[:3], ["5,6780", "9", "u"]])), TABLE)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (datetime.date(2024, 5, 1), "row 5, column 'a': '2024-05-01'"),
        ("=A2*2", "row 5, column A: the formula has no saved result"),
    ],
)
def test_a_cell_that_is_no_number_is_located(workbook, refusal, value, cause):
    assert cause in refusal(workbook(data=[*ROWS, [value, 1, "v"]]))


def test_a_merged_label_covers_its_rows(workbook):
    path = workbook(lambda sheet: sheet.merge_cells("C3:C4"), data=ROWS)
    assert list(lz.read_labelled(path)[1]) == ["u", "v", "v"]


def test_formatting_far_from_the_table_is_passed_over(workbook):
    path = workbook(lambda sheet: setattr(sheet["XFD1048576"], "number_format", "0.0"), data=ROWS)
    assert_frame_equal(lz.read_table(path), TABLE)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_content_decides_the_format_and_damage_is_reported(tmp_path, saved, refusal, monkeypatch, suffix):
    path = tmp_path / f"table.{suffix}"
    (TABLE.to_excel if suffix == "xlsx" else TABLE.to_parquet)(path, index=False)
    assert_frame_equal(lz.read_table(saved(path.read_bytes(), "misnamed.csv")), TABLE)
    assert "damaged" in refusal(saved(path.read_bytes()[:-40], f"cut.{suffix}"))
    monkeypatch.setattr("latentzoo.memory.available_bytes", lambda: 10)
    assert "GB of memory" in refusal(path)


def test_parquet_types_and_a_stored_index(tmp_path):
    source = pd.DataFrame(
        {
            "single": np.float32([0.5, 1.5, 2.5]),
            "gaps": pd.array([1, None, 7], dtype="Int8"),
            "exact": [Decimal("0.1"), Decimal("1.234"), None],
            "typed": ["1.5", "NA", "2"],
            "when": pd.date_range("2024-01-01", periods=3),
            "nested": [[1], [2], []],
            "class": pd.Categorical([3, None, 4], categories=[3, 4, 5]),
        },
        index=pd.Index([30, 10, 70], name="tag"),
    )
    source.to_parquet(path := tmp_path / "table.parquet")
    with pytest.warns(lz.DataNotice, match=r"'tag' \(identifier\), 'when' \(dates\), 'nested' \(text\)"):
        X, y = lz.read_labelled(path)
    np.testing.assert_array_equal(X, [[0.5, 1, 0.1, 1.5], [1.5, np.nan, 1.234, np.nan], [2.5, 7, np.nan, 2]])
    pd.testing.assert_series_equal(y, pd.Series([3, None, 4], dtype="Int64", name="class"))
    assert lz.read_table(path, id="tag").index.equals(source.index)
    X.iloc[0, :] = 0.0  # the result is the caller's to change


def test_parts_are_read_in_numerical_order(tmp_path, refusal):
    for row, number in enumerate([1, 2, 10]):
        TABLE[row : row + 1].to_parquet(tmp_path / f"part.{number}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(lz.read_table(tmp_path), TABLE)

    TABLE.assign(b=[1, np.inf, 2]).to_parquet(tmp_path / "part.11.parquet")
    assert "row 2 of part.11.parquet, column 'b'" in refusal(tmp_path)
    TABLE.drop(columns="b").to_parquet(tmp_path / "part.11.parquet")
    assert "only one of them has 'b'" in refusal(tmp_path)


def test_a_partitioned_folder_restores_its_column(tmp_path):
    TABLE.to_parquet(tmp_path, partition_cols=["class"], index=False)
    assert_frame_equal(lz.read_table(tmp_path), TABLE.sort_values("class", ignore_index=True))


def test_errors_are_missing_in_a_sheet_and_in_its_export(workbook, saved):
    rows = [*ROWS[:2], ["#DIV/0!", 2, "v"], ROWS[3]]
    for path in (workbook(data=rows), saved("\n".join(",".join(map(str, row)) for row in rows))):
        with pytest.warns(lz.DataNotice, match="3, column 'a': read 1 error such as #DIV/0! as missing"):
            assert_frame_equal(lz.read_table(path), TABLE)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_durations_are_days(workbook, tmp_path, suffix):
    spans = [datetime.timedelta(hours=36), None, datetime.timedelta(hours=6)]
    if suffix == "xlsx":
        path = workbook(
            data=[ROWS[0], *([span, *row[1:]] for span, row in zip(spans, ROWS[1:], strict=True))]
        )
    else:
        TABLE.assign(a=pd.to_timedelta(spans)).to_parquet(path := tmp_path / "spans.parquet")
    np.testing.assert_array_equal(lz.read_labelled(path)[0]["a"], [1.5, np.nan, 0.25])


@pytest.mark.parametrize(
    ("name", "cells"),
    [("german", [1, 0]), ("comment", [1, 0]), ("duration", [36.5 / 24] * 2), ("hidden", [1, 3])],
)
def test_opendocument_is_read_by_its_stored_values(name, cells):
    np.testing.assert_allclose(lz.read_labelled(SAMPLES / f"{name}.ods")[0]["smoker"][:2], cells)


def test_opendocument_formulas_without_a_value(refusal):
    with pytest.warns(lz.DataNotice, match="row 3, column 'smoker': read 1 error"):
        np.testing.assert_array_equal(lz.read_table(SAMPLES / "error.ods").smoker, [1.5, np.nan, 2.5, 3.7])
    assert "row 3, column B: the formula has no saved result" in refusal(SAMPLES / "no-result.ods")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_a_suffix_does_not_make_a_file_compressed(tmp_path, saved, suffix):
    TABLE.to_parquet(path := tmp_path / f"inner.parquet.{suffix}", compression="gzip")
    for each in (path, saved(TABLE.to_csv(index=False), f"plain.csv.{suffix}")):
        assert_frame_equal(lz.read_table(each), TABLE)
