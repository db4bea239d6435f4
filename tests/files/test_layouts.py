"""Tables that lie on their side, lack names, end in summaries or have empty rows."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.files import read_features

QUICK = ["--model", "lda", "--inference", "em", "--no-held-out"]
X = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (12, 3)).round(2), columns=["u", "v", "w"])
Y = pd.Series(["dry"] * 6 + ["wet"] * 6, name="group")
TABLE = X.assign(group=Y)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("order", [["group", "u", "v", "w"], ["u", "v", "w", "group"]])
def test_samples_in_columns(tmp_path, refusal, suffix, order):
    sideways = TABLE[order].set_axis([f"s{at}" for at in range(12)]).T.rename_axis("sample")
    (sideways.to_csv if suffix == "csv" else sideways.to_excel)(path := tmp_path / f"genes.{suffix}")
    for target in (None, "group"):
        assert "samples seem to be in columns" in refusal(path, target=target)
        features, labels = lz.read_labelled(path, transpose=True, id="sample", target=target)
        assert_frame_equal(features.reset_index(drop=True), X)
        assert list(labels) == list(Y)
    assert main(["fit", str(path), "--transpose", *QUICK]) == 0


def test_a_row_that_is_too_short_is_not_transposed(saved, refusal):
    assert "line 3" in refusal(saved("id,a,b,c\nx,1,2,3\ny,1,2\nclass,u,v,u\n"), transpose=True)


def test_doubled_tabs_are_read_with_the_option_that_the_refusal_names(saved, refusal):
    path = saved(TABLE.to_csv(sep="\t", index=False).replace("\twet", "\t\twet", 2))
    assert "tabs seem to be doubled. Set delimiter to 'space'" in refusal(path)
    assert_frame_equal(lz.read_table(path, delimiter="space"), TABLE)


def test_a_header_without_a_name_for_the_labels(saved):
    path = saved(";;; two shores\n\nu,v,w\n\n" + X.set_axis(Y).to_csv(header=False))
    with pytest.warns(lz.DataNotice, match="one name short"):
        features, labels = lz.read_labelled(path, target="column_1")
    assert_frame_equal(features, X)
    assert list(labels) == list(Y)


def test_a_comment_is_the_header_if_there_is_no_other(saved):
    assert list(lz.read_table(saved("# made by hand, in May\n#" + TABLE.to_csv(index=False)))) == [
        "#u",
        *TABLE.columns[1:],
    ]


@pytest.mark.parametrize("labelled", [False, True])
def test_columns_without_names_are_matched_in_order(saved, labelled):
    path = saved(X.set_axis(Y).to_csv(header=False, index=labelled))
    with pytest.warns(lz.DataNotice, match="no header"):
        np.testing.assert_array_equal(read_features(path, ["column_2", "column_3", "column_4"]), X)


def test_a_first_row_whose_label_is_unique_is_not_silently_the_header(saved):
    path = saved("1.5,2.5,3.5,damp\n" + TABLE.to_csv(header=False, index=False))
    with pytest.warns(lz.DataNotice, match="line 1: this row of numbers was taken for the header"):
        lz.read_labelled(path)
    assert len(lz.read_labelled(path, header_line=0)[1]) == 13


@pytest.mark.parametrize("names", [["Mean"], ["mean", "SD"], ["Min", "Max"], ["Total:"]])
def test_closing_rows_of_summaries_are_no_class(saved, names):
    path = saved(TABLE.to_csv(index=False) + "".join(f"1,2,3,{name}\n" for name in names))
    with pytest.warns(lz.DataNotice, match="from line 14 on"):
        assert_frame_equal(lz.read_table(path), TABLE)


def test_a_last_patient_may_be_called_max(saved):
    assert len(lz.read_table(saved("name,age,ill\nAnn,30,1\nBob,41,0\nMax,52,1\n"))) == 3


def test_a_point_is_a_missing_label(saved):
    with pytest.warns(lz.DataNotice, match="read '.' as a missing label"):
        _, labels = lz.read_labelled(saved("a,class\n1,0\n2,.\n3,1\n"))
    pd.testing.assert_series_equal(labels, pd.Series([0, None, 1], dtype="Int64", name="class"))


def test_fractions_are_labels_if_the_target_is_named(saved, refusal):
    path = saved(X.assign(dose=["0.5", "1", "2", "0.50", "1.0", "2"] * 2).to_csv(index=False))
    assert "holds measurements" in refusal(path) and "holds measurements" in refusal(path, target="u")
    assert list(lz.read_labelled(path, target="dose")[1]) == ["0.5", "1", "2"] * 4
    assert main(["fit", str(path), "--target", "dose", *QUICK]) == 0


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("content", ["a,b\n\n1,2\n,\n3,4\n,\n\n", "a;b\n1;2\n\n3;4", "a\n1\n\n3\n", None])
def test_an_empty_row_keeps_its_place_among_new_rows(tmp_path, saved, content):
    if content is None:
        pd.DataFrame({"a": [1, None, 3]}).to_excel(path := tmp_path / "new.xlsx", index=False)
    else:
        path = saved(content)
    with pytest.warns(lz.DataNotice, match="kept 1 empty row"):
        np.testing.assert_array_equal(read_features(path, ["a"]).a, [1, np.nan, 3])
    assert list(read_features(path, ["a"], empty_rows=False).a) == [1, 3]


@pytest.mark.parametrize("named", [True, False])
def test_predict_writes_a_row_for_an_empty_one(tmp_path, saved, named):
    model = lz.GaussianClassifier(inference="em").fit(X if named else X.to_numpy(), Y)
    model.save(tmp_path / "model.nc")
    new, out = saved("id,u,v,w\n7,5.5,2,6\n,,,\n9,4.5,7,3\n"), tmp_path / "out.csv"
    assert main(["predict", str(tmp_path / "model.nc"), str(new), "--id", "id", "--out", str(out)]) == 0
    table = pd.read_csv(out)
    np.testing.assert_array_equal(table.id, [7, np.nan, 9])
    expected = model.predict_proba(np.array([[5.5, 2, 6], [np.nan] * 3, [4.5, 7, 3]])).max(axis=1)
    np.testing.assert_allclose(table.probability, expected)


@pytest.mark.parametrize("flags", [[], ["--dask"]])
def test_labels_are_cleaned_in_a_parquet_folder(tmp_path, flags):
    (tmp_path / "parts").mkdir()
    for number, labels in enumerate([Y, Y.replace("wet", "Wet ").mask(Y.index < 2, "NA"), Y]):
        (X + number).assign(group=labels).to_parquet(tmp_path / "parts" / f"{number}.parquet")
    assert main(["fit", str(tmp_path / "parts"), *QUICK, *flags, "--out", str(tmp_path / "m.nc")]) == 0
    model = lz.load(tmp_path / "m.nc")
    assert list(model.classes_) == ["dry", "wet"] and model.schema_.n_unlabelled == 2


def test_a_nul_in_one_cell_does_not_hide_the_delimiter(tmp_path):
    TABLE.assign(note=["a\0"] + ["b"] * 11).to_csv(path := tmp_path / "table.csv", sep=";", index=False)
    assert_frame_equal(lz.read_labelled(path, target="group", ignore="note")[0], X)


@pytest.mark.parametrize("header_line", [None, 1])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("answers", [["3", "4"], ["Agree", "Neutral"]])
def test_the_extra_header_rows_of_a_qualtrics_export(tmp_path, header_line, suffix, answers):
    above = [["Response ID", "The food,\nis it good?", "Again?"]]
    above += [[f'{{"ImportId":"QID{at}"}}' for at in range(3)]] * (suffix == "csv")
    rows = [[f"R_{at}", answers[at % 2], "yes" if at < 3 else "no"] for at in range(6)]
    table = pd.DataFrame(above + rows, columns=["ResponseId", "Q1", "Q2"])
    (table.to_csv if suffix == "csv" else table.to_excel)(path := tmp_path / f"a.{suffix}", index=False)
    with pytest.warns(lz.DataNotice, match="Qualtrics"):
        read = lz.read_table(path, header_line=header_line)
    assert list(read) == list(table) and list(read.Q2) == ["yes"] * 3 + ["no"] * 3
