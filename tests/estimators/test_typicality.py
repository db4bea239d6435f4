"""Typicality is uniform for new rows of the training table's kind, whatever the model's own tails."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.fitting import run
from tests.estimators.support import Case, assert_same_answers, new_rows, specimens, with_gaps
from tests.study.support import visits

SEED = np.random.default_rng


def heavy_tailed(n_rows, seed):
    """Three classes of Student-t rows with 3 degrees of freedom."""
    rng, y = SEED(seed), np.arange(n_rows) % 3
    x = rng.normal(size=(n_rows, 6)) / np.sqrt(rng.chisquare(3, (n_rows, 1)) / 3)
    return pd.DataFrame(x + 2 * np.eye(6)[y]).add_prefix("v"), y


def assert_rates(typicality, n_held_out, n_new=None, levels=(0.01, 0.1, 0.5)):
    """Each share has the error of the rows that it was ranked among, and of the new ones."""
    for level in levels:
        error = np.sqrt(level * (1 - level) * (1 / n_held_out + 1 / (n_new or len(typicality))))
        assert np.mean(typicality < level) == pytest.approx(level, abs=3.3 * error)


def test_ordinary_rows_are_flagged_at_the_stated_rate_with_or_without_gaps(case):
    fitted, new = case.make().fit(*heavy_tailed(1200, 0)), heavy_tailed(3000, 1)[0]
    assert_rates(fitted.typicality(new), 1200)
    # Localized LDA ranks each pattern of gaps among 500 rows.
    assert_rates(fitted.typicality(with_gaps(new, 0.4).dropna(how="all")), 500, levels=(0.01, 0.1))


@pytest.mark.filterwarnings("ignore:.*may be a leak")
@pytest.mark.parametrize("df", [None, 5])
def test_under_distant_normal_classes_it_is_the_chi_squared_tail(df):
    y = np.arange(1500) % 2
    X = SEED(0).normal(size=(1500, 5)) + 50 * y[:, None]
    fitted, new = Case("gaussian", "em").make(df=df).fit(X, y), SEED(1).normal(size=(100, 5))
    for n_seen in (5, 2):
        new[:, n_seen:] = np.nan
        expected = stats.chi2.sf(np.nansum(new**2, axis=1), n_seen)
        # Kolmogorov's 0.1% point, and as much for the error of the means and covariances.
        assert_same_answers(fitted.typicality(new), expected, 2 * 1.95 / np.sqrt(1500))
    assert fitted.typicality(np.full((1, 5), 3.5)) < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["gibbs", "em"])
@pytest.mark.parametrize(("name", "width"), [("gaussian", 40), ("nb-t", 400), ("logistic", 400)])
def test_a_wide_table_s_new_rows_are_not_taken_for_strangers(name, width, engine):
    X, y = SEED(0).normal(size=(500, width)) * np.linspace(1, 2, width), np.arange(500) % 2
    fitted = Case(name, engine).make(kinds=None).fit(X[:100], y[:100])
    assert fitted.predict_table(X[100:])["novel"].mean() < 0.01 + 3.3 * np.sqrt(0.01 / 100)
    assert fitted.predict_table(2 * X[100:])["novel"].mean() > 0.95


@pytest.mark.parametrize("name", ["mda", "logistic", "llda", "auto"])
def test_with_groups_it_is_uniform_for_new_subjects(name):
    X, y, subject = visits(100)
    fitted = Case(name, "em").make().fit(X, y, groups=subject)
    assert_rates(fitted.typicality(visits(1000, 1, seed=1)[0]), 100)


@pytest.mark.parametrize("name", ["gaussian", "logistic"])
def test_weights_stand_for_the_population(name):
    rng = SEED(0)
    spread = np.repeat([1.0, 3.0], 600)[:, None]
    X, y, weight = rng.normal(size=(1200, 3)) * spread, np.arange(1200) % 2, np.repeat([9, 1], 600)
    new = rng.normal(size=(3000, 3)) * rng.choice([1.0, 3.0], (3000, 1), p=[0.9, 0.1])
    assert_rates(Case(name, "em").make().fit(X, y, weight).typicality(new), 600)


@pytest.mark.parametrize("seed", range(5))
def test_a_common_row_of_a_long_table_of_categories_is_never_novel(seed):
    rng = SEED(seed)
    X = pd.DataFrame(rng.choice(["a", "b"], (9000, 2), p=[0.7, 0.3]), columns=["u", "v"])
    fitted = Case("gaussian", "gibbs").brief(random_state=seed).fit(X, rng.integers(2, size=9000))
    assert fitted.typicality(X.drop_duplicates()).min() > 0.09 - 3.3 * np.sqrt(0.09 / 1500)


def test_unlabelled_rows_and_partitions_count():
    (X, y), new = heavy_tailed(1200, 0), heavy_tailed(3000, 1)[0]
    few = pd.Series(y, dtype=float).where(X.index < 30)
    assert_rates(Case("gaussian", "em").make().fit(X, few).typicality(new), 1200)
    fitted = Case("gaussian", "em").make().fit(dd.from_pandas(X, 3), y)
    assert_rates(fitted.predict_table(dd.from_pandas(new, 2))["typicality"].compute(), 1200)


def test_a_wholly_empty_row_is_not_novel(point):
    assert not point.fitted.predict_table(specimens(10)[0] * np.nan)["novel"].any()


@pytest.mark.parametrize("name", ["gaussian", "logistic", "calibrated"])
def test_it_survives_saving_and_pickling_without_the_rows(name, tmp_path):
    fitted, pickled, saved = (Case(name, "em").make().fit(*specimens()) for _ in range(3))
    saved.save(tmp_path / "model.nc")
    content, rows = pickle.dumps(pickled), fitted.fit_.reader.encode(specimens()[0])[0]
    copies = [pickle.loads(content), lz.load(tmp_path / "model.nc")]
    for copy in copies:
        assert_same_answers(copy.typicality(new_rows()), fitted.typicality(new_rows()), 1e-9)
    assert sum(row.tobytes() in content + pickle.dumps(copies[1]) for row in rows.x) == 0


def test_rows_are_held_out_once_and_only_when_asked(monkeypatch):
    calls, work = [], run.ordinary_rows
    monkeypatch.setattr(run, "ordinary_rows", lambda *given: calls.append(1) or work(*given))
    pool = Case("auto", "em").make().fit(*specimens())
    pool.predict_proba(new_rows())
    assert not calls
    pool.typicality(new_rows())
    pool.predict_table(new_rows())
    assert len(calls) == 1
