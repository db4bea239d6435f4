"""A usual code for "unknown" is a missing cell, and a value that only looks like one is a value."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from tests.study.support import notices, quick_fit, risks

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
X, Y = risks(300)
RNG = np.random.default_rng(2)
RATING, AGE = RNG.integers(1, 6, 300), RNG.integers(18, 91, 300)
INCOME, LEVEL = RNG.lognormal(10, 1, 300).round(-2), RNG.normal(size=300)

CODED = {
    "9 on a scale": (RATING, [9] * 25),
    "-9 on a scale": (RATING, [-9] * 25),
    "a lone 9 on a scale": (RATING, [9]),
    "9 beside yes and no": (RATING % 2, [9] * 20),
    "three reasons": (RATING, [97, 98, 99, 99]),
    "8 and 9": (RATING, [8, 9] * 10),
    "-99 among ages": (AGE, [-99] * 36),
    "99 among ages": (AGE, [99] * 36),
    "-1 among ages": (AGE, [-1] * 9),
    "both ends": (AGE, [999, -9] * 5),
    "-9 among incomes": (INCOME, [-9] * 9),
    "a lone -999": (LEVEL, [-999]),
    "999.9 as float32": (LEVEL.astype("float32"), [np.float32(999.9)] * 4),
}
REAL = {
    "doses": RNG.choice([0, 10, 20, 100], 300),
    "tripling doses": RNG.choice([1, 3, 9], 300),
    "prices": RNG.choice([9, 19, 49, 99], 300),
    "a count with a tail": np.repeat([0, 1, 2, 3, 4, 5, 6, 9], [220, 40, 28, 4, 3, 2, 1, 2]),
    "a scale from 1 to 9": RNG.integers(1, 10, 300),
    "a scale from -1": RNG.integers(-1, 2, 300),
    "a ceiling": np.minimum(RNG.integers(40, 120, 300), 99),
    "one very old person": np.r_[99, np.minimum(AGE, 80)[1:]],
    "the top of a long tail": np.r_[[99999] * 2, np.minimum(INCOME[2:] // 10, 30_000)],
    "dear prices": RNG.choice([199, 299, 399, 999], 300),
    "Gleason scores": RNG.choice([6, 7, 9], 300),
    "set temperatures": RNG.choice([-4, 20, 25, 30], 300),
    "frost": RNG.integers(-9, 25, 300),
}


def with_column(values, first):
    return X.assign(asked=np.r_[first, values[len(first) :]])


@pytest.mark.parametrize("form", CODED)
def test_a_code_gives_the_fit_of_the_table_with_gaps(form):
    values, codes = CODED[form]
    coded, clean = with_column(values, codes), with_column(values, [np.nan] * len(codes))
    with pytest.warns(lz.DataWarning, match="'asked' has .* taken to mean missing"):
        fitted = quick_fit(coded, Y)
    with pytest.warns(lz.DataWarning, match="taken to mean missing"):
        np.testing.assert_allclose(fitted.predict_proba(coded), quick_fit(clean, Y).predict_proba(clean))


@pytest.mark.parametrize("form", REAL)
def test_a_real_value_stays(form):
    fitted = quick_fit(X.assign(asked=REAL[form]), Y)
    assert not fitted.schema_.n_missing and not notices(fitted, "missing code")


@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
@pytest.mark.parametrize("kinds", [None, {"asked": "continuous"}, {"asked": "categorical"}])
def test_kinds_overrules_it(kinds):
    table = with_column(*CODED["9 on a scale"])
    fitted = quick_fit(table, Y, kinds=kinds)
    assert not fitted.schema_.n_missing and not np.isnan(fitted.schema_.select(table).values).any()


def test_a_code_that_training_lacked_is_missing_too():
    fitted, new = quick_fit(X.assign(asked=AGE), Y), X[[True] * 4 + [False] * 296]
    with pytest.warns(lz.DataWarning, match="-9 or 998 in 2 rows"):
        found = fitted.predict_proba(new.assign(asked=[-9, 998, 99, 50]))
    np.testing.assert_allclose(found, fitted.predict_proba(new.assign(asked=[np.nan, np.nan, 99, 50])))


@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
def test_a_code_is_found_beside_cells_below_a_limit():
    cells = np.where(LEVEL < -1, "<0.37", np.exp(LEVEL).round(2).astype(object))
    coded, clean = (X.assign(asked=np.where(X.index < 60, code, cells)) for code in (-99, np.nan))
    np.testing.assert_allclose(
        quick_fit(coded, Y).predict_proba(coded), quick_fit(clean, Y).predict_proba(clean)
    )


def test_dask_finds_a_code_that_its_sample_lacks():
    table, y = risks(100_000)
    table.loc[7, "score"] = -9999
    with pytest.warns(lz.DataWarning, match="'score' has -9999"):
        fitted = lz.GaussianClassifier("tied", inference="em").fit(dd.from_pandas(table, 4), y)
    assert fitted.schema_.n_missing == 1 and fitted.schema_.moments[1, 0] == pytest.approx(1, abs=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
def test_the_pool_a_saved_model_and_dask_agree(tmp_path):
    coded, clean = with_column(AGE, [-99] * 36), with_column(AGE, [np.nan] * 36)
    pool = lz.AutoClassifier(["lda", "nb"], inference="em", random_state=0)
    expected = pool.fit(clean, Y).predict_proba(clean)
    pool.fit(coded, Y).save(tmp_path / "pool.nc")
    np.testing.assert_allclose(lz.load(tmp_path / "pool.nc").predict_proba(coded), expected)
    model = lz.GaussianClassifier("tied", inference="em")
    expected = model.fit(clean, Y).predict_proba(clean)
    np.testing.assert_allclose(
        model.fit(dd.from_pandas(coded, 3), pd.Series(Y)).predict_proba(coded), expected
    )
