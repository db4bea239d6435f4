"""Which kind each column is taken for, and what is said of it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.fitting.foreign import spec_of
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.powers import fit_powers
from tests.tables.mixed import KINDS, STAGES, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")


def fit(X, y, kinds="auto"):
    return lz.GaussianClassifier(kinds=kinds, inference="em", random_state=0).fit(X, y)


def notices(fitted):
    return "\n".join(notice.text for notice in fitted.schema_.notices)


def test_auto_finds_the_five_kinds_and_says_so():
    fitted = fit(*mixed_table())
    assert fitted.kinds_ == KINDS
    assert "'income' as skewed" in notices(fitted) and "'lead' as floored" in notices(fitted)


def test_with_kinds_none_the_dtype_decides():
    fitted = fit(*mixed_table(), kinds=None)
    numbers = ["height", "income", "insured", "rating", "lead"]
    assert fitted.kinds_ == KINDS | dict.fromkeys(numbers, "continuous")
    assert set(numbers) <= set(fitted.idata_["posterior"]["feature"].to_numpy())
    assert not any(name in notices(fitted) for name in numbers)


@pytest.mark.parametrize("settings", [{"prior": "flat"}, {"priors": {"class_prob": lambda name, dims: None}}])
def test_a_model_with_a_flat_prior_or_its_own_takes_the_numbers_as_they_are(settings):
    X, y = mixed_table()
    spec = spec_of(lz.GaussianClassifier("tied", inference="em", **settings))
    kinds = spec.rows_to_fit(Dataset.read(X, y))[0].kinds
    assert kinds == KINDS | dict.fromkeys(X.select_dtypes("number"), "continuous")


def test_normal_columns_are_left_alone():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = rng.normal(size=(300, 40)) + 4 * (y == 2)[:, None]  # lopsided overall, but not within a class
    fitted = fit(X, y)
    assert set(fitted.kinds_.values()) == {"continuous"} and not fit(X, y, None).schema_.notices
    np.testing.assert_allclose(fitted.predict_proba(X), fit(X, y, None).predict_proba(X), atol=1e-8)


def test_a_dict_names_columns_and_orders_levels():
    X, y = mixed_table()
    plain = X.assign(stage=X["stage"].astype(str))
    given = fit(plain, y, KINDS | {"stage": STAGES})
    np.testing.assert_allclose(given.predict_proba(plain), fit(X, y).predict_proba(X), atol=1e-8)
    by_position = fit(X[["height", "rating"]].to_numpy(), y, {1: "categorical"})
    assert by_position.kinds_ == {"x0": "continuous", "x1": "categorical"}
    assert np.isfinite(by_position.predict_proba(X[["height", "rating"]].to_numpy())).all()


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ("automatic", "kinds must be"),
        ({"weight": "skewed"}, "names the column 'weight'"),
        ({"income": "count"}, "kind of 'income' must be"),
        ({"colour": "skewed"}, "'colour' holds text"),
        ({"colour": "ordinal"}, "list of its levels in order"),
        ({"stage": ["early", "late"]}, "holds 'middle'"),
    ],
)
def test_kinds_that_do_not_suit_the_table_are_refused(kinds, message):
    with pytest.raises(lz.InputError, match=message):
        fit(*mixed_table(), kinds)


def test_free_text_identifiers_and_dates_are_left_out():
    X, y = mixed_table()
    rows = np.arange(len(X))
    extra = X.assign(
        remark=[f"seen by {i}" for i in rows],
        patient_id=[f"P{i // 3}" for i in rows],
        visit=[f"2024-03-{1 + i % 9:02}" for i in rows],
    )
    fitted = fit(extra, y)
    assert list(fitted.schema_.left_out) == ["remark", "patient_id", "visit"]
    np.testing.assert_allclose(fitted.predict_proba(X), fit(X, y).predict_proba(X))


def test_cells_below_a_limit_are_at_the_floor():
    X, y = mixed_table()
    low = X["lead"] == 0
    words = pd.Series(np.resize(["<0.8", "ND", "n.d.", "< LOD"], len(X)))
    written, numbers = (
        X.assign(lead=X["lead"].astype(object).mask(low, words)),
        X.assign(lead=X["lead"].mask(low, 0.8)),
    )
    fitted = fit(written, y, {"height": "auto"})
    assert fitted.kinds_["lead"] == "floored" and f"{low.sum()} in 'lead'" in notices(fitted)
    expected = fit(numbers, y, {"lead": "floored"}).predict_proba(numbers)
    np.testing.assert_allclose(fitted.predict_proba(written), expected, atol=1e-8)
    with pytest.warns(lz.DataNotice, match="count as missing, as the model has no such limit"):
        vague = fitted.predict_proba(X.assign(lead="<5"))
    np.testing.assert_allclose(vague, fitted.predict_proba(X.assign(lead=np.nan)))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_power_makes_a_lognormal_column_normal_and_can_be_undone(sign):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    values = 40 + sign * np.exp(rng.normal(size=2000) * 0.7 + y)
    (power,) = fit_powers(values[:, None], y, np.ones(2000), np.ones(1))
    assert abs(stats.skew(power(values)[y == 0])) < 4 * np.sqrt(6 / 1000)
    grid = np.linspace(values.min() - 5, values.max() + 5, 301)
    np.testing.assert_allclose(power.inverse(power(grid)), grid, rtol=1e-9)
    np.testing.assert_allclose((power(grid + 1e-6) - power(grid - 1e-6)) / 2e-6, power.slope(grid), rtol=1e-4)


def test_one_odd_limit_does_not_become_the_floor():
    X, y = mixed_table()
    odd = X.assign(height=X["height"].astype(object).mask(X.index == 0, "<180"))
    fitted = fit(odd, y)
    assert "1 in 'height' count as at most 180" in notices(fitted)
    assert fitted.schema_.described["height"].low < X["height"].quantile(0.01)


def test_true_and_false_as_text_are_levels_that_booleans_match():
    X, y = mixed_table()
    flags = X.assign(smoker=X["smoker"] == "yes")
    fitted = fit(X.assign(smoker=np.where(flags["smoker"], "true", "false")), y)
    np.testing.assert_allclose(fitted.predict_proba(flags), fit(X, y).predict_proba(X))


def test_codes_that_are_equal_only_as_numbers_are_different_levels():
    X, y = mixed_table()
    codes = dict(zip(X["colour"].dropna().unique(), ["1.1", "1.10", "02", "x", "y"], strict=False))
    coded = X.assign(colour=X["colour"].astype(object).map(codes))
    fitted, expected = fit(coded, y, {"colour": "categorical"}), fit(X, y).predict_proba(X)
    np.testing.assert_allclose(fitted.predict_proba(coded), expected)
    as_number = coded.assign(colour=coded["colour"].astype(object).mask(coded["colour"] == "02", 2))
    np.testing.assert_allclose(fitted.predict_proba(as_number), expected)


@pytest.mark.parametrize("weight", [0.004, 3.0])
def test_weights_do_not_decide_what_is_free_text(weight):
    X, y = mixed_table()
    X["name"] = [f"person {i}" for i in X.index]
    fitted = lz.GaussianClassifier(inference="em").fit(X, y, np.full(len(X), weight))
    assert list(fitted.schema_.left_out) == ["name"]


def test_an_absent_text_column_is_refused_unless_it_was_left_out():
    X, y = mixed_table()
    X = X.assign(
        smokes=1.0 * (X["smoker"] == "yes"), lead=X["lead"].astype(object).mask(X["lead"] < 1.3, "ND")
    )
    fitted = fit(X, y, None)
    assert list(fitted.schema_.left_out) == ["smoker"]
    np.testing.assert_allclose(fitted.predict_proba(X.drop(columns="smoker")), fitted.predict_proba(X))
    with pytest.raises(lz.InputError, match="lacks the columns 'colour', 'stage', 'lead'"):
        fitted.predict_proba(X.select_dtypes("number"))


def test_a_text_column_does_not_narrow_the_imputation_of_numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=200), "c": rng.choice(["u", "v"], 200)})
    fitted = fit(X.assign(b=X["a"] + 0.3 * rng.normal(size=200)), np.arange(200) % 2, None)
    mean, lower, upper = (part["b"].item() for part in fitted.impute(X[:1].assign(a=5.0, b=np.nan)))
    assert mean == pytest.approx(5, abs=0.5) and upper - lower == pytest.approx(2 * 1.645 * 0.3, rel=0.2)


def test_a_column_of_p_values_down_to_the_smallest_floats_gets_a_power_that_can_be_computed():
    values = np.r_[10.0 ** -np.linspace(230, 200, 60), np.linspace(0.01, 1, 40)]
    with np.errstate(over="raise", divide="raise", invalid="raise"):
        (power,) = fit_powers(values[:, None], np.arange(100) % 2, np.ones(100), np.ones(1))
        assert (np.diff(power(values)) >= 0).all() and (power.slope(values) > 0).all()
