"""Categories, and measurements with cells below a limit."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import latentzoo as lz
from latentzoo.files import read_features
from latentzoo.files.parquet import read_in_partitions
from latentzoo.tables.order import declared_order

MIXED = """\
id,when,note,smoker,pain,lead,mass,class
p1,2024-01-01,fell over,yes,none,0.5,1,a
p2,2024-01-01,came late,no,mild,<0.05,2,b
p3,2024-01-01,no remarks,Yes ,NA,n.d.,3,a
p4,2024-01-02,left early,no,none,,4,b
p5,2024-01-02,came twice,?,none,2,5,a
p6,2024-01-02,was cold,no,mild,< LOD,6,b
"""
LEAD = pd.Series([0.5, "<0.05", "ND", np.nan, 2.0, "ND"], dtype=object, name="lead")
GRADES = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)


def read(path, categories=True, **options):
    with warnings.catch_warnings(action="ignore", category=lz.DataNotice):
        return lz.read_labelled(path, categories=categories, **options)[0]


def column(cells):
    return "x;mass;class\n" + "".join(f"{cell};{2 * at};{'ab'[at % 2]}\n" for at, cell in enumerate(cells))


def test_categories_and_limits_are_read_and_counted_in_one_notice(saved, either_parser):
    with pytest.warns(lz.DataNotice) as notices:
        X, _ = lz.read_labelled(saved(MIXED), categories=True)
    expected = {
        "smoker": ["yes", "no", "Yes", "no", None, "no"],
        "pain": ["none", "mild", None, "none", "none", "mild"],
        "lead": LEAD,
        "mass": np.arange(1.0, 7),
    }
    assert_frame_equal(X, pd.DataFrame(expected))
    left_out, counts = (str(notice.message) for notice in notices)
    assert left_out.endswith("'id' (identifier), 'when' (dates), 'note' (text).")
    assert counts.endswith("2 categories ('smoker', 'pain') and 3 cells beyond a limit (3 in 'lead').")


def test_without_categories_the_features_are_floats(saved, refusal):
    with pytest.warns(lz.DataNotice, match=r"'smoker' \(text\)"):
        X, _ = lz.read_labelled(saved(MIXED), ignore="lead", categories=False)
    assert list(X) == ["mass"]
    assert "'<0.05' is not a number" in refusal(saved(column(["1", "<0.05", "3"])), categories=False)
    assert "'<0.05' is not a number" in refusal(
        saved(MIXED), read_features, columns=["lead"], categories=False
    )


def test_a_sheet_reads_as_its_csv_does(saved, tmp_path):
    X = read(saved(MIXED))
    X.assign(label=list("ababab")).to_excel(tmp_path / "data.xlsx", index=False)
    assert_frame_equal(read(tmp_path / "data.xlsx"), X)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "< 0,05", "≤0,1", "<=2"], [1.5, "<0.05", "<0.1", "<2"]),
        (["1,234", "<0,05"], [1.234, "<0.05"]),
        (["ND", "bdl", "<LOQ", "not detected", "<NA>", "7"], ["ND", "ND", "ND", "ND", np.nan, 7.0]),
        (["5 mg/L", "<0.5 mg/L", "ND"], [5.0, "<0.5", "ND"]),
        (["1,5", ">1000", "≥ 2,5", ">=7", "<1"], [1.5, ">1000", ">2.5", ">7", "<1"]),
        (["5 mg/L", ">50 mg/L"], [5.0, ">50"]),
        (["50%", "<1%"], [0.5, "<0.01"]),
        (["3", "<-2", "<1e-7"], [3.0, "<-2", "<1e-07"]),
    ],
)
def test_limits_are_spelt_one_way(saved, cells, expected):
    assert_series_equal(read(saved(column(cells)))["x"], pd.Series(expected, dtype=object, name="x"))


def test_a_limit_far_down_a_file_is_found(saved):
    assert read(saved(column([0.5] * 2000 + ["<0.1"])))["x"].tolist()[-2:] == [0.5, "<0.1"]


def test_a_first_row_of_limits_is_not_the_header(saved):
    X = read(saved(",a,b,class\ns1,<0.1,ND,u\ns2,1.5,2,v\ns3,2.5,3,u\ns4,3.5,4,v\n"))
    assert X.iloc[0].to_dict() == {"a": "<0.1", "b": "ND"}


@pytest.mark.parametrize("levels", [["<0", "0<=X<200", "none"], ["<3", ">=3"], ["ND", "SD"], ["+", "-"]])
def test_levels_that_resemble_limits_or_gaps_are_levels(saved, levels):
    assert read(saved(column(levels * 3)))["x"].tolist() == levels * 3


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["0", "1", "2", "3+"] * 3, "line 5, column 'x': '3+' is not a number"),
        (["ND"] * 9 + ["1.5", "high", "high"], "'high' is not a number"),
        (["1.5", "2.5", "<0,5"], "'<0,5' is not a number with a decimal point"),
        (["1 mg", "2 mg", "<1 g"], "'<1 g' differs"),
    ],
)
def test_a_stray_among_numbers_is_refused_unless_the_column_is_named(saved, refusal, cells, cause):
    assert cause in refusal(path := saved(column(cells)), categories=True)
    assert read(path, ["X"])["x"].tolist() == cells


def test_a_named_column_keeps_its_spelling_and_must_be_a_feature(saved, refusal):
    X = read(path := saved(MIXED), ["mass", "note"])
    assert list(X) == ["note", "smoker", "pain", "lead", "mass"]
    assert X["mass"].tolist() == list("123456")
    assert "no column 'kind' among its features" in refusal(path, categories="kind")


def test_a_table_of_categories_only_may_have_a_level_named_like_its_column(saved):
    X = read(saved("sex,smoker,class\n" + "m,smoker,a\nf,never,b\n" * 3))
    assert X.shape == (6, 2) and list(X) == ["sex", "smoker"]


def test_features_for_prediction(saved):
    wanted = ["Note", "mass", "lead"]
    with pytest.warns(lz.DataNotice, match="read 3 cells beyond a limit"):
        X = read_features(saved(MIXED), wanted, categories=wanted[:2])
    assert list(X) == ["Note", "mass", "lead"]
    assert X.iloc[0].tolist() == ["fell over", "1", 0.5]
    assert_series_equal(X["lead"], LEAD)
    with pytest.warns(lz.DataNotice):
        assert read_features(saved(column(["<1", "ND"])), ["x"], categories=[])["x"].tolist() == ["<1", "ND"]
    with pytest.raises(lz.InputError, match="no column 'absent'"):
        read_features(saved(MIXED), ["absent", "pain"], categories=["pain"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["red"], ["red"]),
        (["none"], ["none"]),
        (["<3", ">=3"], ["<3", ">=3"]),
        (["< 0,5", "n.d."], ["<0.5", "ND"]),
        (["true", "False"], [1.0, 0.0]),
        (["none", "2"], [np.nan, 2.0]),
        (["NA"], [np.nan]),
    ],
)
def test_however_few_the_new_rows_their_text_is_a_category(saved, cells, expected):
    with warnings.catch_warnings(action="ignore", category=lz.DataNotice):
        X = read_features(saved(column(cells)), ["x"], header_line=1)
    assert_series_equal(X["x"], pd.Series(expected, name="x"), check_dtype=False)


def test_parquet_categories_keep_their_levels(tmp_path):
    source = pd.DataFrame(
        {
            "grade": pd.Series(["high", "low", None, "high"] * 2, dtype=GRADES),
            "site": pd.Categorical(list("uvuv") * 2, ["v", "u"]),
            "stage": pd.Categorical([10, 2, None, 2] * 2, ordered=True),
            "zone": pd.Categorical(["1", "2"] * 4),
        }
    )
    source.assign(label=list("ab") * 4).to_parquet(path := tmp_path / "data.parquet", row_group_size=3)
    assert_frame_equal(read(path), source)
    assert_frame_equal(lz.read_table(path, ignore="label"), source)
    assert_frame_equal(read_features(path, source.columns, categories=source.columns), source)
    assert read(path, False).dtypes.to_dict() == {"stage": float, "zone": float}


@pytest.mark.parametrize(("levels", "ordered"), [(["low", "mid", "high"], True), (["high", "low"], False)])
def test_parts_must_agree_on_the_order_of_levels(tmp_path, levels, ordered):
    for number, own in enumerate([["low", "high"], levels]):
        grade = pa.DictionaryArray.from_arrays([0, 1, 1], own, ordered=True)
        pq.write_table(pa.table({"grade": grade, "class": list("aba")}), tmp_path / f"{number}.parquet")
    grade = read(tmp_path)["grade"]
    assert grade.tolist() == ["low", "high", "high", levels[0], levels[1], levels[1]]
    assert (grade.dtype == GRADES) == grade.cat.ordered == ordered


@pytest.mark.parametrize("n_above", [0, 2000])
def test_codes_with_leading_zeros_are_categories(saved, either_parser, n_above):
    codes = ["90210"] * n_above + ["02134", "02139", "10001"] * 2
    path = saved(column(codes).replace(";", ","))
    assert read(path)["x"].tolist() == codes
    with pytest.warns(lz.DataNotice, match="1 category"):
        assert read_features(path, ["x"])["x"].tolist() == codes
    assert read(path, keep="x")["x"].tolist() == list(map(float, codes))


def test_the_blanks_of_a_tick_box_are_missing(saved):
    X = read(saved(column(["Yes", "", " ", "Yes"])))
    assert_series_equal(X["x"], pd.Series(["Yes", None, None, "Yes"], name="x"))


@pytest.mark.parametrize("is_listed", [True, False])
def test_parquet_in_partitions_has_an_order_only_if_it_lists_its_levels(tmp_path, is_listed):
    words = [["high", "low", "mid"], ["mid", "high", "low"], ["low", "low", "low"]]
    for number, own in enumerate(words):
        part = pd.DataFrame({"x": [1.0, 2.0, 3.0], "grade": pd.Series(own, dtype=GRADES)})
        part.to_parquet(tmp_path / f"{number}.parquet", use_dictionary=is_listed)
    grade = read_in_partitions(tmp_path)["grade"]
    assert grade.compute().tolist() == [word for own in words for word in own]
    assert declared_order(grade) == (GRADES.categories.tolist() if is_listed else None)
    assert grade.partitions[0].compute().cat.ordered == is_listed


def test_parquet_without_its_list_of_levels_has_no_order(tmp_path):
    grade = pd.Series(["high", "low", "mid"] * 2, dtype=GRADES)
    table = pd.DataFrame({"grade": grade, "class": list("ab") * 3})
    table.to_parquet(path := tmp_path / "plain.parquet", use_dictionary=False)
    assert read(path)["grade"].tolist() == grade.tolist() and not read(path)["grade"].cat.ordered
