"""The pool scores itself, and is what the commands fit unless a table does not suit it."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit

import latentzoo as lz
from benchmarks.coverage import measure
from latentzoo.cli import choosing, main
from latentzoo.fitting.pool.spec import PoolSpec
from tests.cli.support import figure
from tests.reporting.page import Page
from tests.study.support import risks

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
X, Y = risks(300)


def small_pool(**settings):
    return lz.AutoClassifier(["lda", "nb"], ranks=False, random_state=0, **settings)


@pytest.fixture
def pool_fits(monkeypatch):
    """The number of rows in each fit of a pool."""
    sizes, fit = [], PoolSpec.fit
    monkeypatch.setattr(PoolSpec, "fit", lambda self, data: sizes.append(len(data)) or fit(self, data))
    return sizes


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(ill=Y)[:80].to_csv("table.csv", index=False)


@pytest.mark.slow
def test_its_own_score_is_near_that_on_new_rows():
    pool, (new, truth) = small_pool().fit(X, Y), risks(20_000, seed=1)
    held = pool.held_out_
    error = held.standard_error(held.pointwise["log_probability"])
    assert held.log_loss == pytest.approx(lz.metrics.log_loss(truth, pool.predict_proba(new)), abs=3 * error)
    assert held.labels.tolist() == Y.tolist() and held.method == "5-fold stratified cross-validation"


@pytest.mark.slow
def test_a_saved_pool_keeps_its_score_but_not_the_rows_names(tmp_path):
    pool = small_pool(inference="em").fit(X.set_axis([f"name{i}" for i in X.index]), Y)
    assert pool.held_out_.probabilities.index[7] == "name7"
    pool.save(tmp_path / "pool.nc")
    np.testing.assert_array_equal(
        lz.load(tmp_path / "pool.nc").held_out_.probabilities, pool.held_out_.probabilities
    )
    assert b"name7" not in (tmp_path / "pool.nc").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("cv", [5, PredefinedSplit(np.arange(8000) % 5 // 4 - 1)])
def test_it_says_when_only_some_rows_were_held_out(cv):
    table, y = risks(8000)
    pool = small_pool(cv=cv, inference="em").fit(table, y)
    assert len(pool.held_out_.labels) == 1600 and "some of the 8,000 labelled rows" in pool.held_out_.method
    assert pool.importance(table, y).index[0] == "score"


@pytest.mark.slow
def test_fit_takes_the_pool_and_fits_it_once(table, pool_fits, capsys):
    assert main(["fit", "table.csv", "--inference", "em", "--out", "pool.nc"]) == 0
    out, pool = capsys.readouterr().out, lz.load("pool.nc")
    assert pool_fits == [80] and figure("Log loss", out) == round(pool.held_out_.log_loss, 3)
    weights = re.search("Structure: (.*)", out)[1]
    assert "%" not in weights and f"gp {pool.weights_['weight']['gp']:.2f}" in weights
    assert main(["fit", "table.csv", "--inference", "em", "--cv", "2"]) == 0
    assert pool_fits == [80, 80, 40, 40]


@pytest.mark.slow
def test_a_report_refits_only_the_regression(tmp_path, pool_fits):
    pool = small_pool().fit(X, Y)
    page = Page(lz.report(pool, X, Y, tmp_path / "pool.html"))
    assert pool_fits == [300] and "could not be made" not in page.source
    assert f"{pool.held_out_.log_loss:.3f}" in page.text("performance")
    assert "regression alone" in page.text("sensitivity")
    assert "clearly higher without score" in page.text("features")


@pytest.mark.slow
def test_another_design_is_not_given_the_pools_own_score(pool_fits):
    pool = small_pool(inference="em").fit(X, Y)
    assert "grouped" in pool.importance(X, Y, groups=X.index // 3).attrs["method"]
    assert len(pool_fits) == 6


@pytest.mark.slow
def test_a_table_that_does_not_suit_the_pool_gets_another_model(table, capsys, monkeypatch, tmp_path):
    whole = pd.read_csv("table.csv")
    whole[:20].to_csv("few.csv", index=False)
    (tmp_path / "parts").mkdir()
    whole.to_parquet("parts/0.parquet")
    monkeypatch.setattr(choosing, "_MOST_ROWS", 50)
    whole.assign(ward=whole.index % 3).set_index("ward").to_csv("wards.csv")
    cases = {
        "few.csv": "lda, since the pool needs 30",
        "wards.csv --site ward": "logistic, since the pool is slow with sites",
    }
    for words, reason in (cases | {"parts --dask": "lda, since the pool needs its table in memory"}).items():
        assert main(["fit", *words.split(), "--no-held-out"]) == 0
        assert f"Note: Using {reason}" in capsys.readouterr().err


def test_a_setting_of_another_model_names_that_model(table, capsys):
    assert main(["fit", "table.csv", "--set", "n_factors=2"]) == 1
    assert "It needs --model lcm" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("truth", ["skewed", "wavy"])
def test_its_intervals_hold(truth):
    # One table's coverage has a standard deviation of about 0.04, so the band is 3 standard errors each way.
    assert 0.85 <= np.mean([measure("auto", truth, seed, -1)["coverage"] for seed in range(4)]) <= 0.97
