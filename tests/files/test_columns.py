"""What each column is taken for: feature, label, date, identifier or text."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.files import read_features

pytestmark = pytest.mark.usefixtures("either_parser")

SURVEY = """\
Sample ID,seen,Length,note,wet,class
007,2024-01-31,1.5,"by the pier, north",TRUE,blue
012,2024-02-01,2.5,,false,red
100,,3.5,fine,,blue
"""


def with_labels(labels):
    return "a,class\n" + "".join(f"{at}.5,{label}\n" for at, label in enumerate(labels))


def test_read_table_types_every_column(saved):
    table = lz.read_table(saved(SURVEY))
    assert list(table["Sample ID"]) == ["007", "012", "100"]
    assert list(table.seen[:2]) == [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 1)]
    assert table.note.dtype == "str" and list(table.note.isna()) == [False, True, False]
    np.testing.assert_array_equal(table[["Length", "wet"]], [[1.5, 1], [2.5, 0], [3.5, np.nan]])


def test_only_measurements_become_features(saved):
    with pytest.warns(lz.DataNotice, match=r"'Sample ID' \(identifier\), 'seen' \(dates\), 'note' \(text\)"):
        X, y = lz.read_labelled(saved(SURVEY))
    assert list(X.columns) == ["Length", "wet"] and y.name == "class"


def test_roles_are_matched_in_any_letter_case(saved):
    X, y = lz.read_labelled(saved(SURVEY), target=" CLASS", id="sample_id", ignore=["Seen", "note", "wet"])
    assert list(X.columns) == ["Length"]
    assert list(X.index) == list(y.index) == ["007", "012", "100"] and X.index.name == "Sample ID"


def test_the_default_target_skips_the_id_and_ignored_columns(saved):
    _, y = lz.read_labelled(saved("a,kind,tag,extra\n1.5,u,7,2\n2.5,v,3,oops\n"), id="tag", ignore="extra")
    assert y.to_dict() == {7: "u", 3: "v"}


@pytest.mark.parametrize(
    "content",
    [
        '"","a","class"\n"3",1.5,"u"\n"9",2.5,"v"\n',
        '"a" "class"\n"1" 1.5 "u"\n"2" 2.5 "v"\n',
        "a\tclass\n1\t1.5\tu\n2\t2.5\tv\n",
        "Unnamed: 0,a,class\n0,1.5,u\n1,2.5,v\n",
    ],
    ids=["write.csv", "write.table", "write.table with tabs", "pandas twice over"],
)
def test_unnamed_row_numbers_are_left_out(saved, content):
    with pytest.warns(lz.DataNotice, match="row numbers"):
        assert lz.read_table(saved(content)).to_dict("list") == {"a": [1.5, 2.5], "class": ["u", "v"]}


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("patientID", [5, 5, 9], False),
        ("id", [5, "5b", 9], False),
        ("specimen", [5, 12, 9], False),
        ("zip", ["01234", "98765", "55555"], False),
        ("X", range(1, 31), False),
        ("visit_date", [20240131, 20240215, 20240131], False),
        ("sample", [5, 5, 9], True),
        ("lipid", [5, 12, 9], True),
        ("refractive_index", [5, 12, 9], True),
        ("index", [1.51, 1.52, 1.49], True),
        ("NO", [1.5, 2.5, 0.3], True),
        ("dose", [1, 2, 3], True),
    ],
)
def test_identifiers_are_told_from_measurements(saved, recwarn, name, values, is_feature):
    rows = "".join(f"{value},0.5,{'uv'[at % 2]}\n" for at, value in enumerate(values))
    X, _ = lz.read_labelled(saved(f"{name},a,class\n{rows}"))
    assert (name in X) == is_feature
    assert len(recwarn) == (not is_feature)


def test_long_identifiers_keep_every_digit(saved):
    table = lz.read_table(saved("tag,a,b\n9007199254740993,1,2\n9007199254740992,3,5\n"), id="tag")
    assert list(table.index) == [9007199254740993, 9007199254740992]


def test_a_repeated_id_is_pointed_out(saved):
    with pytest.warns(lz.DataWarning, match="line 3.*repeats 'k'"):
        lz.read_table(saved("tag,a\nk,1\nk,2\n"), id="tag")


def test_measurements_mostly_below_a_detection_limit_are_not_taken_for_text(saved, refusal):
    rows = "".join(f"{value},1.5,u\n" for value in [0.1, 0.2, 0.3, 0.4, 0.5] + ["<LOD"] * 9)
    assert "line 7, column 'lead'" in refusal(saved("lead,b,class\n" + rows), lz.read_table)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/02/2024", "13/02/2024"], pd.Timestamp(2024, 2, 1)),
        (["01/02/2024", "01/13/2024"], pd.Timestamp(2024, 1, 2)),
        (["1 Feb 2024", "2 Mar 2024"], pd.Timestamp(2024, 2, 1)),
        (["2024-02-01T10:00+01:00", "2024-07-01T10:00+02:00"], pd.Timestamp("2024-02-01 09:00", tz="UTC")),
        (["01/02/2024", "03/04/2024"], "01/02/2024"),
        (["2024-02-30", "2024-02-01"], "2024-02-30"),
    ],
)
def test_dates_are_parsed_only_where_no_guess_is_needed(saved, cells, first):
    assert lz.read_table(saved("when,a\n" + "".join(f"{cell},1.5\n" for cell in cells))).when[0] == first


def test_labels_in_another_case_or_with_spaces_are_merged_aloud(saved):
    with pytest.warns(lz.DataNotice, match="'Blue' as 'blue', ' blue' as 'blue'"):
        _, y = lz.read_labelled(saved(with_labels(["Blue", "blue", " blue", "blue", "red"])))
    assert list(y) == ["blue"] * 4 + ["red"]


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa"], ["red", "red."], ["dark red", "dark_red"]])
def test_lookalike_labels_are_kept_apart(saved, labels):
    assert list(lz.read_labelled(saved(with_labels(labels)))[1]) == labels


@pytest.mark.parametrize(
    ("cells", "expected", "dtype"),
    [
        (["1", "-1", "1"], [1, -1, 1], "int64"),
        (["1.0", "", "2.0", "?"], [1, None, 2, None], "Int64"),
        (['"1,500"', '"2,000"'], ["1,500", "2,000"], "str"),
        (["01", "1", "2"], ["01", "1", "2"], "str"),
        (["TRUE", "FALSE", "NA"], [True, False, None], "boolean"),
        (["None", "Na", "N/A", "+", "-", "A+", "A-"], ["None", "Na", None, "+", "-", "A+", "A-"], "str"),
    ],
)
def test_labels_keep_their_type_and_their_gaps(saved, cells, expected, dtype):
    _, y = lz.read_labelled(saved(with_labels(cells)))
    pd.testing.assert_series_equal(y, pd.Series(expected, dtype=dtype, name="class"))


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (with_labels([0.25, 1.75]), {}, "holds measurements such as 0.25"),
        (with_labels(["", ""]), {}, "'class', is empty"),
        (with_labels(["seen", "seen"]), {}, "holds only 'seen'"),
        (with_labels(range(0, 300, 10)), {}, "too many for class labels"),
        ("colour,class\nred,u\nblue,v\n", {}, "no column of measurements"),
        (SURVEY, {"target": "clas"}, "Did you mean 'class'?"),
        (SURVEY, {"ignore": ["depth"]}, "no column 'depth' to ignore"),
        (SURVEY, {"target": "class", "id": "Class"}, "both the target and the id"),
    ],
)
def test_unusable_roles_are_refused(saved, refusal, content, options, cause):
    assert cause in refusal(saved(content), **options)


def test_read_features_returns_the_callers_names_in_the_callers_order(saved):
    path = saved("ID, Rear Width ,junk,junk,depth,tag\n1,1.5,2,inf,,p\n2,2.5,oops,3,NA,q\n")
    X = read_features(path, ["depth", "rear_width", "id"], id="tag")
    expected = {"depth": [np.nan, np.nan], "rear_width": [1.5, 2.5], "id": [1.0, 2.0]}
    pd.testing.assert_frame_equal(X, pd.DataFrame(expected, index=pd.Index(["p", "q"], name="tag")))


def test_read_features_names_every_missing_column_and_any_word(saved, refusal):
    assert "no column 'width', 'depth'" in refusal(saved(SURVEY), read_features, columns=["width", "depth"])
    assert "line 2, column 'note'" in refusal(
        saved(SURVEY), read_features, columns=["note"], categories=False
    )


def test_names_that_differ_only_in_case_are_not_confused(saved, refusal):
    assert read_features(saved("x,X\n1,2\n"), ["X", "x"]).to_dict("list") == {"X": [2], "x": [1]}
    assert "no column 'X'" in refusal(saved("x,y\n1,2\n"), read_features, columns=["X", "x"])
    assert "could be any" in refusal(saved("Ab,aB\n1,2\n"), read_features, columns=["ab"])


def test_read_features_refuses_a_stray_word(saved, refusal):
    assert "line 3, column 'b'" in refusal(saved("a,b\n1.5,2\n2.5,oops\n"), read_features, columns=["a", "b"])
    alone = saved("a,b\n1.5,oops\n")
    assert "line 2, column 'b'" in refusal(alone, read_features, columns=["a", "b"], categories=[])
