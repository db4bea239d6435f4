"""No cell is changed silently: a number keeps its value, and a level stays a level."""

from dataclasses import replace
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone

import latentzoo as lz
from latentzoo.errors import quietly
from latentzoo.tables.cells import Reading, parse
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.training import code
from tests.study.support import notices, quick_fit, risks

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
POINT = {"inference": "em", "random_state": 0}
MODELS = {
    "logistic": lz.LogisticClassifier(**POINT),
    "gp": lz.GPClassifier(n_basis=20, **POINT),
    "lda": lz.GaussianClassifier("tied", **POINT),
    "gaussian": lz.GaussianClassifier(**POINT),
    "lcm": lz.LatentClassifier(2, n_init=1, **POINT),
    "llda": lz.LocalizedLDA(200, gamma=0.0, **POINT),
    "auto": lz.AutoClassifier(["gaussian"], cv=2, **POINT),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def risk(model, column, chance, new, **arguments):
    """The second class's probability at each new cell, after a fit to this column beside a noisy one."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"v": column, "noise": rng.normal(size=len(column))})
    fitted = clone(model).set_params(**arguments).fit(X, rng.random(len(X)) < chance)
    return fitted.predict_proba(pd.DataFrame({"v": new, "noise": 0.0}))[:, 1]


@every_model
def test_a_new_dose_is_between_or_beyond_the_known_ones(model):
    dose = np.random.default_rng(0).choice([0, 10, 20, 100.0], 800)
    found = risk(model, dose, expit(-2 + 0.04 * dose), [20, 59, 61, 100, 120])
    assert (np.diff(found[:4]) > 0).all() and found[4] != found[3] and found[4] > found[2]
    assert found[2] == pytest.approx(expit(0.44), abs=0.15)


@every_model
def test_so_is_a_third_value_of_a_number_that_had_two(model):
    dose = np.arange(400) % 2 * 10.0
    found = risk(model, dose, 0.2 + 0.06 * dose, [0, 3, 7, 10])
    assert (np.diff(found) > 0.05).all()


@every_model
def test_a_measurement_at_the_limit_is_not_below_it(model):
    titre = np.random.default_rng(0).choice(
        ["<10", "10", "20", "40", "80"], 900, p=[0.3, 0.25, 0.15, 0.15, 0.15]
    )
    below, at = risk(model, titre, np.where(titre == "<10", 0.8, 0.2), ["<10", "10"])
    assert below - at > 0.2


@every_model
def test_several_limits_and_an_upper_one_are_each_censored(model):
    rng = np.random.default_rng(0)
    value, limit = rng.normal(5, 1, 3000).round(2), rng.choice([4, 5], 3000)
    cells = [
        f"<{low}" if each < low else ">6" if each > 6 else each
        for each, low in zip(value, limit, strict=True)
    ]
    chance = expit(1.5 * (value - 5))
    truths = [chance[at].mean() for at in (value < 4, value < 5, value > 6)]
    found = risk(model, np.array(cells, object), chance, ["<4", "<5", ">6", "≥7", "<3", 4.8])
    np.testing.assert_allclose(found[:3], truths, atol=0.07)  # about three standard errors
    np.testing.assert_allclose(found[3:5], found[[2, 0]])
    assert found[5] - found[1] > 0.05


@pytest.mark.parametrize("name", ["lcm", "gaussian"])
def test_simulated_and_imputed_cells_keep_to_an_upper_limit(name):
    X, y = risks(1000)
    X["noise"] = X["noise"].astype(object).mask(X["noise"] > 1, ">1")
    fitted = clone(MODELS[name]).fit(X, y)
    simulated = fitted.simulate(4000, random_state=0)[0]["noise"]
    assert (simulated > 1).mean() == pytest.approx((X["noise"] == ">1").mean(), abs=0.03)
    assert simulated.max() == pytest.approx(1, abs=1e-4)
    median, lower, upper = (
        each["noise"].item() for each in list(fitted.impute(X[:1].assign(noise=np.nan)))[:3]
    )
    np.testing.assert_allclose([median, upper], [0, 1], atol=0.2)
    assert lower < -1
    assert "in 'noise' count as at least 1" in notices(fitted, "limits")[0].text


@every_model
def test_a_value_under_a_mere_pile_is_novel(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": np.maximum(rng.normal(26, 12, 800), 18).round(), "x": rng.normal(size=800)})
    fitted = clone(model).fit(X, rng.random(800) < expit(0.1 * (X["age"] - 24)))
    assert fitted.predict_table(pd.DataFrame({"age": [18, 1], "x": 0.0}))["novel"].tolist() == [False, True]


@pytest.mark.parametrize("name", ["logistic", "lda"])
def test_a_limit_that_training_lacked_is_not_moved_to_the_training_range(name):
    value = np.random.default_rng(0).normal(50, 5, 300).round(1)
    found = risk(MODELS[name], value, expit((value - 50) / 10), [">90", 90, "<10", 10])
    np.testing.assert_allclose(found[::2], found[1::2])


def test_not_detected_is_below_the_lowest_limit_and_a_declared_code_is_a_measurement():
    X, y = risks()
    X["noise"] = np.resize(["ND", "<8", "0", "9", "12", "15", "21", "30"], 200)
    assert "50 in 'noise' count as at most 8" in notices(quick_fit(X, y), "limits")[0].text
    fitted = quick_fit(X.replace("0", "-99"), y, kinds={"noise": "floored"})
    assert len(set(fitted.predict_proba(pd.DataFrame({"score": 0, "noise": ["-99", "<8"]}))[:, 1])) == 2


@pytest.mark.parametrize(
    "model", [*MODELS.values(), lz.LogisticClassifier(formula="v", **POINT)], ids=[*MODELS, "formula"]
)
def test_a_declared_stage_that_training_lacked_keeps_its_place(model):
    order, stage = ["I", "II", "III", "IV"], np.resize([0, 1, 3], 600)
    found = risk(model, pd.Categorical.from_codes(stage, order, ordered=True), 0.2 + 0.2 * stage, order[1:])
    assert found[0] + 0.08 < found[1] < found[2] - 0.08


@pytest.mark.parametrize("name", ["median_income_zip", "n_icd10"])
def test_a_measurement_about_a_code_is_no_code(name):
    X, y = risks()
    assert quick_fit(X.assign(**{name: X.index % 30}), y).kinds_[name] == "continuous"


NUMBERS = st.integers(-400, 400).map(lambda each: each / 4)
COLUMNS = st.one_of(
    st.lists(NUMBERS, min_size=2, max_size=7, unique=True).map(lambda few: few * 30),
    st.lists(NUMBERS, min_size=12, max_size=40, unique=True).map(lambda many: many + [min(many)] * 15),
    st.lists(
        st.one_of(NUMBERS, NUMBERS.map("<{}".format), NUMBERS.map(">{}".format)), min_size=8, max_size=30
    ).map(lambda cells: [*cells, 0.25, 0.5] * 2),
)
STYLES = st.sampled_from(["tables", "scores", "linear", "local", "regression", "given", "probit"])
LEVELS = st.lists(
    st.sampled_from(["AA", "Aa", "aa", "Yes", "yes", "yes ", "1", "1.0", "01", "true"]),
    min_size=2,
    unique=True,
)


@pytest.mark.slow
@given(COLUMNS, st.lists(NUMBERS, min_size=2, max_size=8, unique=True), LEVELS, st.booleans(), STYLES)
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
def test_different_numbers_and_declared_levels_never_share_a_coding(column, new, levels, by_type, style):
    declared = np.resize(levels, len(column))
    X = pd.DataFrame({"v": column, "g": pd.Categorical(declared) if by_type else declared})
    data = Dataset.read(X, np.arange(len(X)) // 3 % 2, groups=False)
    reading = Reading("auto" if by_type else {"g": levels}, missing_codes=False)
    with quietly():
        schema = code(replace(data, cells=parse(X, reading, data.weight)), style, screen=False)[0]

        def coding(number, level):
            rows = schema.encode(pd.DataFrame({"v": [number], "g": [level]}))[0]
            between = [share.item() for *_, share in schema.coding.neighbours(rows)]
            return str([rows.x.tolist(), rows.levels.tolist(), between])

        stated = [float(cell[1:]) for cell in column if isinstance(cell, str) and cell[0] == "<"]
        for first, second in combinations(new, 2):
            are_below = max(first, second) <= min(stated, default=-np.inf)
            assert are_below or coding(first, levels[0]) != coding(second, levels[0])
        assert len({coding(new[0], level) for level in levels}) == len(levels)


def test_a_category_is_not_left_out_because_its_level_numbers_follow_from_a_dose():
    arm = np.random.default_rng(0).choice(3, 900, p=[0.45, 0.33, 0.22])
    X = pd.DataFrame({"dose": 10.0 * arm, "arm": np.array(["placebo", "low", "high"])[arm]})
    fitted = quick_fit(X.assign(twin=X["arm"].str.upper(), x=np.sin(X.index)), np.arange(900) % 2)
    assert list(fitted.schema_.left_out) == ["twin"]


@pytest.mark.parametrize("name", ["logistic", "gp", "auto"])
@pytest.mark.parametrize("n_levels", [3, 25])
def test_a_new_level_does_not_get_the_risk_of_a_missing_cell(name, n_levels):
    region = pd.Series(np.arange(800) % n_levels).map("r{}".format).mask(np.arange(800) % 7 == 0)
    (new,) = risk(MODELS[name], region, np.where(region.isna(), 0.9, 0.1), ["elsewhere"])
    assert new < 0.35


@pytest.mark.parametrize("kind", [lz.LogisticClassifier, lz.GPClassifier])
def test_a_new_level_has_the_mean_of_the_known_ones_and_their_spread(kind):
    rng, level = np.random.default_rng(0), np.arange(900) % 3
    X = pd.DataFrame({"region": np.array(["a", "b", "c"])[level], "x": rng.normal(size=900)})
    fitted = kind(draws=100, thin=1, random_state=0).fit(X, rng.random(900) < 0.2 + 0.3 * level)
    new = fitted.predict_table(pd.DataFrame({"region": ["d"], "x": 0.0}), intervals="all").iloc[0]
    assert new["p_True"] == pytest.approx(0.5, abs=0.06) and new["lower_True"] < 0.3 < 0.7 < new["upper_True"]


@pytest.mark.parametrize("cells", [[1, 3, 5], [2], ["gut", "schlecht"]])
def test_a_column_with_hardly_a_known_level_is_refused(cells):
    X, y = risks()
    fitted = quick_fit(X.assign(health=np.resize(["poor", "fair", "good"], 200)), y)
    with pytest.raises(lz.InputError, match="its levels in training were 'poor'"):
        fitted.predict_proba(X[: len(cells)].assign(health=cells))


@pytest.mark.parametrize("tick", ["Yes", "x", 1, True])
@pytest.mark.parametrize("name", ["logistic", "gaussian"])
def test_one_value_or_blank_is_two_levels(tick, name):
    is_ticked = np.arange(600) % 3 == 0
    found = risk(MODELS[name], pd.Series([tick] * 600).where(is_ticked), 0.2 + 0.6 * is_ticked, [tick, None])
    np.testing.assert_allclose(found, [0.8, 0.2], atol=0.09)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("area", ["02134", "02139", "06511"]),
        ("zip", [2134, 2139, 6511]),
        ("PostalCode", ["10115", "20095", "80331"]),
        ("gender_id", [1, 2]),
        ("RegionID", list(range(8))),
    ],
)
def test_codes_are_categories(name, codes):
    X, y = risks()
    fitted = quick_fit(X.assign(**{name: np.resize(codes, 200)}), y)
    assert fitted.kinds_[name] == "categorical" and len(fitted.coef_.T) == 1 + len(codes)
    as_text, as_numbers = (X[:2].assign(**{name: list(map(kind, codes[:2]))}) for kind in (str, int))
    np.testing.assert_array_equal(fitted.predict_proba(as_text), fitted.predict_proba(as_numbers))


@pytest.mark.parametrize("dtype", ["timedelta64[s]", pd.ArrowDtype(pa.duration("ms"))])
def test_a_duration_is_days(dtype):
    X, y = risks()
    days = X.assign(score=X["score"].round(1).mask(X.index == 3))
    stays = days.assign(score=pd.to_timedelta(days["score"] * 240, "h").dt.round("s").div(10).astype(dtype))
    np.testing.assert_allclose(
        quick_fit(stays, y).predict_proba(stays), quick_fit(days, y).predict_proba(days), atol=1e-4
    )


@pytest.mark.parametrize("ids", [10**17 + np.arange(5), pd.date_range("2020", periods=5)])
def test_long_identifiers_and_dates_can_be_sites(ids):
    X, y = risks()
    named, plain = (X.assign(s=np.resize(own, 200)) for own in (ids, np.arange(5)))
    np.testing.assert_allclose(
        *(quick_fit(table, y, site="s").predict_proba(table) for table in (named, plain))
    )


def test_an_ordered_arrow_column_is_ordinal():
    X, y = risks()
    grade = pd.Categorical(np.resize(["high", "low", "mid"], 200), ["low", "mid", "high"], ordered=True)
    arrow = quick_fit(X.assign(grade=pd.arrays.ArrowExtensionArray(pa.array(grade))), y)
    pd.testing.assert_frame_equal(arrow.coef_, quick_fit(X.assign(grade=grade), y).coef_)


def test_one_row_in_any_form_gives_one_answer():
    X, y = risks()
    fitted = quick_fit(X.assign(region=np.resize(["north", "south"], 200), member=X.index % 3 == 0), y)
    row = {"score": 0.2, "noise": 1, "region": "south", "member": True}
    for form in ([row], row, pd.Series(row), [list(row.values())], pd.DataFrame([row | {"member": "true"}])):
        np.testing.assert_array_equal(fitted.predict_proba(form), fitted.predict_proba(pd.DataFrame([row])))


def test_a_tick_box_of_ones_is_kept_on_dask_too():
    X, y = risks()
    X["noise"] = np.where(X["noise"] > 0, 1, np.nan)
    parts = dd.from_pandas(X.assign(y=y), npartitions=2)
    np.testing.assert_allclose(quick_fit(parts[list(X)], parts["y"]).coef_, quick_fit(X, y).coef_, atol=1e-6)


def test_a_lazy_frame_names_the_remedy_and_a_dask_column_may_be_called_chunks():
    X, y = risks()
    with pytest.raises(lz.InputError, match="collect"):
        quick_fit(pl.from_pandas(X).lazy(), y)
    table = X.rename(columns={"noise": "chunks"})
    parts = dd.from_pandas(table.assign(y=y), npartitions=2)
    found = quick_fit(parts[list(table)], parts["y"]).predict_proba(parts[list(table)]).compute()
    np.testing.assert_allclose(found, quick_fit(table, y).predict_proba(table), atol=1e-6)
