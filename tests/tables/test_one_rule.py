"""A table has the same features and classes as a file and as a DataFrame."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.files import read_features

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "ignore::latentzoo.DataWarning")

N, RNG = 60, np.random.default_rng(0)
ROWS, Y = np.arange(N), pd.Series(np.repeat(["a", "b", "c"], [30, 20, 10]), name="class")
X = pd.DataFrame({"mass": RNG.normal(size=N).round(3) + (Y == "a")})


def lda(**arguments):
    return lz.GaussianClassifier("tied", inference="em", n_jobs=1, random_state=0, **arguments)


def cycle(*cells):
    return [cells[row % len(cells)] for row in ROWS]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


@pytest.fixture
def both_routes(path):
    def fit(table, labels=Y):
        table.assign(label=labels).to_csv(path, index=False)
        return lda().fit(*lz.read_labelled(path)), lda().fit(table, labels)

    return fit


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [
        ("n", ROWS + 1, False),
        ("Unnamed: 0", 3 * ROWS, False),
        ("patientID", ROWS // 2, False),
        ("id", ["5b", *map(str, ROWS[1:])], False),
        ("specimen", RNG.permutation(900)[:N], False),
        ("zip", [f"{code:05}" for code in RNG.permutation(900)[:N]], False),
        ("visit_date", cycle(20240131, 20240215), False),
        ("seen", cycle("2024-01-31", "2024-02-15"), False),
        ("note", [f"note {row}" for row in ROWS], False),
        ("dose", ROWS + 1, True),
        ("load", 5 * ROWS, True),
        ("income", RNG.permutation(10**5)[:N], True),
        ("index", RNG.random(N).round(3), True),
        ("sample", cycle(1, 2, 3), True),
        ("colour", cycle("red", "blue"), True),
    ],
)
def test_a_column_is_a_feature_by_both_routes_or_by_neither(both_routes, path, name, cells, is_feature):
    table = pd.DataFrame({name: cells}).join(X)
    by_file, by_frame = both_routes(table)
    assert by_file.schema_.features == by_frame.schema_.features == [name] * is_feature + ["mass"]
    expected = (by_frame if is_feature else lda().fit(X, Y)).predict_proba(table)
    np.testing.assert_allclose(by_frame.predict_proba(table), expected)
    np.testing.assert_allclose(
        by_file.predict_proba(read_features(path, by_file.feature_names_in_)), expected
    )


def test_varied_numbers_beside_a_common_word_are_refused_by_both_routes(both_routes):
    table = X.assign(lead=[*map(str, range(5, 15)), *["trace"] * 50])
    with pytest.raises(lz.InputError, match="line 12, column 'lead'"):
        both_routes(table)
    with pytest.raises(lz.InputError, match="row 10 has 'trace'"):
        lda().fit(table, Y)


def test_a_count_that_is_the_only_feature_is_kept_with_a_warning(both_routes):
    for fitted in both_routes(pd.DataFrame({"x": ROWS})):
        assert fitted.schema_.features == ["x"]
        assert "serial number" in [notice.kind for notice in fitted.schema_.notices]


@pytest.mark.parametrize("kinds", [None, {"n": "continuous"}, {"n": "auto"}])
def test_kinds_brings_a_serial_number_back(kinds):
    with pytest.warns(lz.DataNotice, match="'n' is left out.*kinds={'n': 'continuous'}"):
        lda(kinds={"mass": "continuous"}).fit(X.assign(n=ROWS), Y)
    assert lda(kinds=kinds).fit(X.assign(n=ROWS), Y).schema_.features == ["mass", "n"]


@pytest.mark.parametrize("flags", [[], ["--dask"]])
@pytest.mark.parametrize(
    ("kind", "features"), [("mass=auto", ["mass"]), ("continuous", ["mass"]), ("n=continuous", ["mass", "n"])]
)
def test_so_does_the_command_line(tmp_path, flags, kind, features):
    if flags:
        pytest.importorskip("dask")
    (folder := tmp_path / "parts").mkdir()
    X.assign(n=ROWS, label=Y).to_parquet(folder / "0.parquet")
    options = ["--model", "lda", "--inference", "em", "--no-held-out", "--out", str(tmp_path / "model.nc")]
    assert main(["fit", str(folder), "--kind", kind, *options, *flags]) == 0
    assert lz.load(tmp_path / "model.nc").schema_.features == features


def test_a_serial_number_is_left_out_under_a_flat_prior_too():
    assert lda(prior="flat").fit(X.assign(n=ROWS), Y).schema_.features == ["mass"]


def test_folds_follow_the_whole_table():
    with_count, without = (
        lz.held_out(lda(), table, Y, cv=3, random_state=0) for table in (X.assign(n=ROWS), X)
    )
    pd.testing.assert_frame_equal(with_count.probabilities, without.probabilities)


def test_partitions_are_judged_as_one_table(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("latentzoo.tables.distributed.SAMPLE_SIZE", 30)
    table = dd.from_pandas(X.assign(n=ROWS, step=ROWS % 30), npartitions=2)
    assert lda().fit(table, Y).schema_.features == ["mass", "step"]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (cycle("Red", "red", "red", " red", "blue"), ["blue", "red"]),
        (cycle("no", "no", "No", "yes"), ["no", "yes"]),
        (cycle("AA", "Aa", "aa"), ["AA", "Aa", "aa"]),
    ],
)
def test_labels_and_levels_are_spelt_by_one_rule(both_routes, cells, levels):
    for fitted in both_routes(X, cells):
        assert fitted.classes_.tolist() == levels
    for fitted in both_routes(X.assign(group=cells)):
        assert sorted(fitted.schema_.described["group"].labels) == levels


def test_lookalike_labels_get_one_warning(path):
    X.assign(label=cycle("AA", "Aa", "aa")).to_csv(path, index=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        lda().fit(*lz.read_labelled(path))
    assert sum("'AA', 'Aa' and 'aa'" in str(each.message) for each in caught) == 1


def test_declared_levels_are_never_merged(tmp_path):
    cells, levels = cycle("Red", "red", "blue"), ["Red", "blue", "red"]
    table = X.assign(group=pd.Categorical(sorted(cells)), label=pd.Categorical(cells))
    table.to_parquet(path := tmp_path / "table.parquet")
    for features, labels in (lz.read_labelled(path), (table.drop(columns="label"), table["label"])):
        fitted = lda().fit(features, labels)
        assert fitted.classes_.tolist() == sorted(fitted.schema_.described["group"].labels) == levels
    listed = lda(kinds={"group": levels}).fit(X.assign(group=cycle("Red", "red", "blue", "BLUE", "blue")), Y)
    assert listed.schema_.described["group"].labels == levels


def test_later_labels_are_matched_to_the_classes():
    labels = Y.map({"a": "red", "b": "blue", "c": "grey"})
    fitted = lda().fit(X, labels)
    with pytest.warns(lz.DataNotice, match="'RED' as 'red'"):
        shouted = fitted.log_likelihood(X, labels.str.upper())
    assert shouted.equals(fitted.log_likelihood(X, labels))
    assert fitted.score(X, labels.str.upper()) == np.mean(fitted.predict(X) == labels)


def test_a_short_code_in_another_case_is_a_new_level():
    fitted = lda().fit(X.assign(gene=cycle("AA", "Ab")), Y)
    np.testing.assert_allclose(*(fitted.predict_proba(X.assign(gene=cell)) for cell in ("aa", None)))


def test_an_older_model_takes_its_levels_in_any_case():
    path = Path(__file__).parents[1] / "saved" / "v2" / "lda-mixed.nc"
    fitted, record = lz.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = pd.DataFrame(record["rows"])
    shouted = rows.assign(**{name: rows[name].str.swapcase() for name in fitted.schema_.categories})
    np.testing.assert_allclose(
        fitted.predict_proba(shouted), pd.DataFrame(record["probabilities"]), atol=1e-8
    )
    assert all(fitted.schema_.described[name].text.any_case for name in fitted.schema_.categories)
