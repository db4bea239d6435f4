"""Awkward categories, for one classifier of each way of taking them."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

import latentzoo as lz
from latentzoo.tables.dataset import Dataset
from tests.tables.mixed import MIXED, ONE_OF_EACH_STYLE, STAGES, mixed_table

pytestmark = pytest.mark.filterwarnings(
    "ignore::latentzoo.DataNotice", "ignore::sklearn.exceptions.ConvergenceWarning"
)
X, y = mixed_table(150, gaps=0.04)


@pytest.fixture(scope="module", params=ONE_OF_EACH_STYLE)
def fitted(request):
    return clone(ONE_OF_EACH_STYLE[request.param]).fit(X, y)


def assert_same(fitted, table):
    refit = clone(fitted).fit(table, y)
    np.testing.assert_allclose(refit.predict_proba(table), fitted.predict_proba(X), atol=1e-6)
    return refit


@pytest.mark.slow
def test_other_dtypes_names_and_orders_of_levels_give_one_answer(fitted):
    names = {"red": "z", "green": "y", "blue": "x", "grey": "w"}
    unused = pd.CategoricalDtype(["unused", "yes", "no"])
    assert_same(fitted, X.assign(colour=X["colour"].map(names), smoker=X["smoker"].astype(unused)))
    stage = pl.col("stage").cast(pl.String).cast(pl.Enum(STAGES))
    assert_same(fitted, pl.from_pandas(X).with_columns(pl.col("colour").cast(pl.Categorical), stage))


def test_a_columns_unit_and_origin_do_not_matter(fitted):
    moved = {name: 2.5 * X[name] - 7 for name in ("height", "income", "insured", "rating", "lead")}
    assert_same(fitted, X.assign(**moved))


def test_float32_keeps_a_floor_and_the_levels_of_a_number(fitted):
    table = X.assign(lead=X["lead"] + 0.05, insured=X["insured"] / 5 + 0.1)
    refit, single = clone(fitted).fit(table, y), table.astype({"lead": "float32", "insured": "float32"})
    np.testing.assert_allclose(refit.predict_proba(single), refit.predict_proba(table), atol=1e-4)


@pytest.mark.parametrize(("column", "value"), [("lead", -500), ("rating", 400), ("insured", 30)])
def test_a_number_far_beyond_its_floor_or_scale_is_novel(fitted, column, value):
    assert fitted.predict_table(X[:20].assign(**{column: value}))["novel"].all()


def test_spellings_that_differ_in_case_or_space_are_merged(fitted):
    untidy = X.assign(smoker=X["smoker"].mask((X["smoker"] == "yes") & (X.index % 4 == 0), "Yes "))
    assert any("'Yes '" in notice.text for notice in assert_same(fitted, untidy).schema_.notices)
    np.testing.assert_allclose(fitted.predict_proba(untidy), fitted.predict_proba(X))


def test_a_level_not_seen_in_training_is_averaged_over(fitted):
    with pytest.warns(lz.DataNotice, match="'colour' has 1 level not seen"):
        unseen = fitted.predict_proba(X.assign(colour="mauve"))
    known = [fitted.predict_proba(X.assign(colour=level)) for level in X["colour"].dropna().unique()]
    assert (np.min(known, axis=0) - 0.02 < unseen).all() and (unseen < np.max(known, axis=0) + 0.02).all()
    if not isinstance(fitted, lz.AutoClassifier):  # that has learnt what a missing cell says
        np.testing.assert_allclose(unseen, fitted.predict_proba(X.assign(colour=np.nan)))


@pytest.mark.parametrize("column", ["colour", "height"])
def test_an_absent_column_is_refused_at_predict_time_but_an_empty_one_is_taken(fitted, column):
    with pytest.raises(lz.InputError, match=f"lacks the column '{column}'"):
        fitted.predict_proba(X.drop(columns=column))
    empty = fitted.predict_proba(X.assign(**{column: None}))
    np.testing.assert_allclose(empty, fitted.predict_proba(X.assign(**{column: np.nan})))


def test_a_rows_answer_does_not_depend_on_its_batch(fitted):
    np.testing.assert_allclose(fitted.predict_proba(X[7:8])[0], fitted.predict_proba(X)[7], atol=1e-10)


def test_an_empty_row_gets_the_class_shares(fitted):
    empty = fitted.predict_proba(X[:1].mask(np.ones((1, 8), bool)))[0]
    np.testing.assert_allclose(empty, y.value_counts(normalize=True).sort_index(), atol=0.03)


def test_a_level_of_one_row_is_shrunk(fitted):
    table = X.assign(colour=X["colour"].mask(X.index == (y == "c").idxmax(), "mauve"))
    refit = clone(fitted).fit(table, y)
    only_that = X[:1].mask(np.ones((1, 8), bool)).assign(colour="mauve")
    draws = refit.predict_draws(only_that).to_numpy()[..., 0, 2]
    assert refit.predict_proba(only_that)[0, 2] < 0.75 + 3 * draws.std() / np.sqrt(draws.size)


@pytest.mark.slow
def test_500_levels_fit_in_bounded_memory(fitted):
    table, labels = mixed_table(1500)
    table["town"] = [f"town {i}" for i in np.random.default_rng(0).permutation(1500) % 500]
    tracemalloc.start()
    refit = clone(fitted).fit(table[:1200], labels[:1200])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refit.kinds_["town"] == "categorical" and peak < 200e6
    without = clone(fitted).fit(table[:1200].drop(columns="town"), labels[:1200])
    noisy, clean = (log_loss(labels[1200:], model.predict_proba(table[1200:])) for model in (refit, without))
    assert noisy < 1.05 * clean  # the towns say nothing, and must be shrunk away


@pytest.mark.parametrize("name", [name for name in MIXED if name != "mda-rank"])
@pytest.mark.parametrize("columns", [["colour", "smoker"], ["town"]], ids=["few-levels", "many-levels"])
def test_a_table_of_categories_only_fits(name, columns):
    table, labels = mixed_table(400)
    table["town"] = table["colour"] + (table.index % 8).astype(str)
    refit = clone(MIXED[name]).fit(table[columns][:300], labels[:300])
    results = refit.predict_table(table[columns][300:])
    shares = np.tile(labels.value_counts(normalize=True).sort_index(), (100, 1))
    assert log_loss(labels[300:], results[["p_a", "p_b", "p_c"]]) < log_loss(labels[300:], shares) + 0.02
    assert results["typicality"].between(0, 1).all()
    if name not in ("llda", "auto"):
        assert set(refit.idata_["posterior"].data_vars) == set(refit.fit_.model.variables)


def test_a_saved_model_predicts_identically(fitted, tmp_path):
    fitted.save(tmp_path / "model.nc")
    loaded = lz.load(tmp_path / "model.nc")
    assert loaded.kinds_ == fitted.kinds_ and loaded.fit_.match(Dataset.read(X, y)).order
    pd.testing.assert_frame_equal(loaded.predict_table(X), fitted.predict_table(X))


def test_a_category_is_one_feature_in_explain(fitted):
    # A regression learns what a gap means, so with gaps in training a blank cell is not merely unknown.
    if isinstance(fitted, lz.LogisticClassifier | lz.AutoClassifier):
        fitted = clone(fitted).fit(X.dropna(), y[X.notna().all(axis=1)])
    effect = fitted.explain(X[:5], "a").mean
    assert list(effect.columns) == list(X.columns)
    for name in ("colour", "lead"):
        expected = fitted.predict_proba(X[:5]) - fitted.predict_proba(X[:5].assign(**{name: np.nan}))
        np.testing.assert_allclose(effect[name], expected[:, 0], atol=1e-9)
