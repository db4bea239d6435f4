"""Prediction, simulation, imputation and typicality with columns of every kind."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats
from sklearn.base import clone

import latentzoo as lz
from latentzoo.tables.coding import floor_value
from tests.tables.mixed import MIXED, MIXED_GENERATIVE, mixed_table

pytestmark = pytest.mark.filterwarnings(
    "ignore::latentzoo.DataNotice", "ignore::sklearn.exceptions.ConvergenceWarning"
)
X, y = mixed_table(400)
LEVELS = ["colour", "smoker", "insured", "stage", "rating"]


@pytest.fixture(scope="module", params=[*MIXED_GENERATIVE, "auto"])
def fitted(request):
    return clone(MIXED[request.param]).fit(X, y)


def assert_possible(table):
    for name in LEVELS:
        assert set(table[name].dropna()) <= set(X[name])
    assert (table[["height", "income"]] > 0).all(axis=None) and (table["lead"] >= 0).all()
    assert (table["income"] % 1 == 0).all() and not table["lead"].between(1e-9, 0.8).any()


def test_prediction_with_tables_equals_enumeration():
    table = X[["height", "colour", "smoker"]]
    model = lz.HierarchicalMixtureClassifier(2, covariance_type="full", inference="em", random_state=0)
    point = model.fit(table, y).idata_["posterior"].to_dataset().squeeze(("chain", "draw"))
    new = table[:12].assign(colour=table["colour"][:12].mask(np.arange(12) % 2 == 0))
    expected = np.zeros((len(new), 3))
    for (i, row), (k, label), j in product(new.iterrows(), enumerate("abc"), range(2)):
        own = point.sel(category=label, group=j)
        density = stats.norm(own["mean"].item(), own["precision"].item() ** -0.5).pdf(row["height"])
        for colour in set(X["colour"]) if pd.isna(row["colour"]) else [row["colour"]]:
            levels = own["table_colour"].sel(colour_level=colour) * own["table_smoker"].sel(
                smoker_level=row["smoker"]
            )
            expected[i, k] += float(own["group_prob"] * own["class_given_group"] * levels) * density
    np.testing.assert_allclose(
        model.predict_proba(new), expected / expected.sum(axis=1, keepdims=True), rtol=1e-9
    )


@pytest.mark.parametrize("name", ["gaussian", "lcm"])
@pytest.mark.parametrize("column", ["income", "lead"])
def test_the_density_in_the_users_units_sums_to_one(name, column):
    point = clone(MIXED[name]).set_params(inference="em").fit(X[[column]], y)

    def density(values):
        table = pd.DataFrame({column: values})
        return np.exp(point.log_likelihood(table, [None] * len(table))["joint"].to_numpy().ravel())

    spread = np.geomspace(1e-3, 30 * X[column].max(), 4000)
    if column == "lead":
        at_floor, above = density([0.0])[0], density(spread)
        own = point.schema_.described[column]  # the latent model's floor stands for a stretch
        measured = own.bend(spread) > (floor_value(own) if name == "lcm" else -np.inf)
        total = at_floor + integrate.trapezoid(above[measured], spread[measured])
    else:
        grid = np.r_[-spread[::-1], spread]
        total = integrate.trapezoid(density(grid), grid)
    assert total == pytest.approx(1, abs=0.01)


def test_simulate_gives_only_possible_values_in_their_shares(fitted):
    table, labels = fitted.simulate(4000, random_state=0)
    assert list(table.columns) == list(X.columns) and not table.isna().any(axis=None)
    assert_possible(table)
    # The fit is to 400 rows, of which the smallest class has 80.
    for mark in (lambda t: t["smoker"] == "yes", lambda t: t["colour"] == "grey", lambda t: t["lead"] == 0):
        assert abs(mark(table).mean() - mark(X).mean()) < 3 * np.sqrt(0.25 / 400)
        assert abs(mark(table)[labels == "c"].mean() - mark(X)[y == "c"].mean()) < 3 * np.sqrt(0.25 / 80)


def test_impute_gives_possible_values_and_keeps_the_rest(fitted):
    gappy = mixed_table(400, gaps=0.15)[0][:25]
    filled = fitted.impute(gappy, y[:25])
    for part in filled:
        assert_possible(part)
        assert (part.astype(object) == gappy.astype(object))[gappy.notna()].all(axis=None)
    assert not filled.mean.isna().any(axis=None) and list(filled.probabilities) == LEVELS
    for name in ("height", "income", "stage", "lead"):
        assert (filled.lower[name] <= filled.upper[name]).all()
    for name, chances in filled.probabilities.items():
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        assert chances.idxmax(axis=1).tolist() == filled.mean[name].tolist()


@pytest.mark.parametrize("name", ["hm", "lcm-mixture"])
def test_impute_agrees_with_simulated_rows_that_match(name):
    columns = ["colour", "smoker", "income", "lead"]
    point = clone(MIXED[name]).set_params(inference="em").fit(X[columns], y)
    table, _ = point.simulate(60_000, random_state=0)
    like = table[table["smoker"] == "yes"]
    filled = point.impute(pd.DataFrame({"smoker": ["yes"]}).reindex(columns=columns), ci_prob=0.6)
    error = 4.5 * np.sqrt(0.25 / len(like)) + 0.005  # the last is the probit link's approximation
    shares = like["colour"].value_counts(normalize=True)
    np.testing.assert_allclose(filled.probabilities["colour"].iloc[0][shares.index], shares, atol=error)
    for column, (part, level) in product(["income", "lead"], zip(filled, (0.5, 0.2, 0.8), strict=True)):
        value = part[column].item()
        assert (like[column] < value).mean() - error < level < (like[column] <= value).mean() + error


@pytest.mark.parametrize("name", ["gaussian", "hm", "lda", "lcm"])
def test_typicality_notices_a_rare_level_and_is_even_otherwise(name):
    table, labels = mixed_table(1400)
    table = table[["height", "colour", "smoker"]].assign(
        colour=table["colour"].mask(table.index == 0, "mauve")
    )
    model = clone(MIXED[name]).fit(table[:1000], labels[:1000])
    ordinary = model.typicality(table[1000:])
    assert np.median(model.typicality(table[1000:].assign(colour="mauve"))) < 0.03
    assert abs((ordinary < 0.2).mean() - 0.2) < 4 * np.sqrt(0.2 * 0.8 * (1 / 400 + 1 / 1000))


@pytest.mark.parametrize("name", ["hm", "lda", "lcm"])
def test_arviz_and_pymc_get_the_cells_and_the_probabilities(name):
    model = clone(MIXED[name]).set_params(chains=1, draws=4).fit(X[:80], y[:80])
    tree = model.to_idata(X[:80], y[:80], prior_draws=5)
    assert tree["posterior_predictive"]["x"].shape == (1, 4, 80, 8)
    assert set(np.unique(tree["prior_predictive"]["x"].sel(column="rating"))) <= set(X["rating"])
    new = mixed_table(400, gaps=0.1)[0][80:90]
    with model.to_pymc(X[:80], y[:80], predictive=True):
        pm.set_data({"x_data": new})
        found = pm.sample_posterior_predictive(
            model.idata_,
            var_names=["probability"],
            progressbar=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
    found = found["posterior_predictive"]["probability"].mean(("chain", "draw"))
    np.testing.assert_allclose(found, model.predict_proba(new), atol=1e-8)
