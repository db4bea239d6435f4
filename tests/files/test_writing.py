import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import latentzoo as lz

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1+1", "\t=1+1", "x\r=1+1"]
RISKY = pd.DataFrame(
    {"=head": FORMULAS, "category": pd.Categorical(FORMULAS), "number": -1.5},
    index=pd.Index(FORMULAS, name="@index"),
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "PARQUET"])
def test_what_is_written_reads_back(tmp_path, suffix):
    table = pd.DataFrame(
        {"-a": [-1.5, np.nan, 1e-9], "class": ["-ve", "'=Käfer", None]},
        index=pd.Index(["007", "=b", 'c,"d"'], name="tag"),
    )
    lz.write_table(table, path := tmp_path / f"out.{suffix}")
    assert_frame_equal(lz.read_table(path, id="tag", target="class"), table)


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_no_text_cell_starts_a_formula(tmp_path, suffix, delimiter):
    before = RISKY.copy()
    lz.write_table(RISKY, path := tmp_path / f"out.{suffix}")
    with path.open(newline="") as stream:
        header, *rows = csv.reader(stream, delimiter=delimiter)
    assert [row[-1] for row in rows] == ["-1.5"] * len(RISKY)
    assert not [cell for row in [header, *rows] for cell in row[:-1] if cell.strip()[0] in "=+-@"]
    assert_frame_equal(RISKY, before)


def test_a_sheet_holds_text_as_text_and_numbers_as_numbers(tmp_path):
    lz.write_table(RISKY, path := tmp_path / "out.xlsx")
    header, *rows = openpyxl.load_workbook(path).active.iter_rows()
    assert [(cell.value, cell.data_type) for cell in header[:2]] == [("@index", "s"), ("=head", "s")]
    assert [cell.value for cell in rows[0]] == ["=1+1", "=1+1", "=1+1", -1.5]
    assert all([cell.data_type for cell in row] == ["s", "s", "s", "n"] for row in rows)


def test_values_that_a_sheet_has_no_type_for_become_text(tmp_path):
    row = {"a": np.inf, "b": 2**60, "c": pd.Timestamp("2024-01-01", tz="UTC"), "d": "bell\a"}
    lz.write_table(pd.DataFrame([row]), path := tmp_path / "out.xlsx")
    values = [cell.value for cell in openpyxl.load_workbook(path).active[2]]
    assert values == ["inf", str(2**60), "2024-01-01 00:00:00+00:00", "bell\ufffd"]


def test_standard_output_shows_the_index_only_if_it_says_something(capsys):
    table = pd.DataFrame({"label": ["-1", "+"]})
    lz.write_table(table)
    lz.write_table(table[1:], None)
    assert capsys.readouterr().out == "label\n-1\n+\n,label\n1,+\n"


def test_standard_output_is_utf8_in_any_locale(monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    lz.write_table(pd.DataFrame({"label": ["Käfer"]}))
    assert stream.buffer.getvalue().decode() == "label\nKäfer\n" and stream.encoding == "ascii"


@pytest.mark.parametrize(
    ("name", "values"),
    [("out.parquet", [1, [2]]), ("out.xlsx", ["x" * 40_000]), ("out.csv", ["a", "\ud800"])],
)
def test_a_failed_write_leaves_the_earlier_file_whole(saved, name, values):
    path = saved("earlier", name)
    with pytest.raises(lz.InputError, match=f"Cannot write .*{name}"):
        lz.write_table(pd.DataFrame({"a": pd.Series(values, dtype=object)}), path)
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("name", "cause"), [("out.xls", ".xlsx"), ("absent/out.csv", "does not exist")])
def test_a_bad_destination_is_refused(tmp_path, name, cause):
    with pytest.raises(lz.InputError, match=cause):
        lz.write_table(RISKY, tmp_path / name)


def test_a_mixture_of_text_and_numbers_goes_to_parquet_as_text(tmp_path):
    index = pd.MultiIndex.from_tuples([("x", 0.5), ("ward", "b"), ("x", 2)], names=["feature", "at"])
    lz.write_table(pd.DataFrame({"to": [1.5, "a", None]}, index), path := tmp_path / "mixed.parquet")
    expected = {"feature": ["x", "ward", "x"], "at": ["0.5", "b", "2"], "to": ["1.5", "a", None]}
    pd.testing.assert_frame_equal(pd.read_parquet(path), pd.DataFrame(expected).set_index(index.names))


def test_numpy_numbers_among_objects_stay_numbers_in_a_sheet(tmp_path):
    lz.write_table(pd.DataFrame({"a": [np.int64(3), "x"]}), path := tmp_path / "mixed.xlsx")
    assert list(pd.read_excel(path, dtype=object, engine="openpyxl").a) == [3, "x"]
