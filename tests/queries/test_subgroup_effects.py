"""Effects on each scale and by subgroup, against brute force over the draws and a table of counts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import latentzoo as lz

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)

LINKS = {"difference": lambda p: p, "ratio": np.log, "odds_ratio": logit}
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RNG.normal(50, 15, 600),
        "drug": 1.0 * (RNG.random(600) < 0.5),
        "sex": RNG.choice(["male", "female"], 600, p=[0.6, 0.4]),
        "ward": RNG.choice(list("abc"), 600, p=[0.5, 0.3, 0.2]),
    }
)
Y = 1 * (RNG.random(600) < expit(-1.5 + 0.08 * (X["age"] - 50) - 0.4 * X["drug"] + (X["sex"] == "male")))


@pytest.fixture(scope="module")
def clf():
    return lz.LogisticClassifier(site="ward", chains=2, draws=200, random_state=0, n_jobs=1).fit(X, Y)


@pytest.fixture(scope="module")
def point():
    return lz.LogisticClassifier(inference="em", n_jobs=1).fit(X, Y)


def draws_of(clf, rows, scale, weight=None):
    risks = (clf.predict_draws(rows.assign(drug=value)).sel(label=1).to_numpy() for value in (0.0, 1.0))
    without, given = (LINKS[scale](np.average(risk, axis=2, weights=weight)).ravel() for risk in risks)
    return given - without


@pytest.mark.parametrize("scale", LINKS)
@pytest.mark.parametrize("weight", [np.ones(600), RNG.random(600)], ids=["plain", "weighted"])
def test_subgroups_and_their_difference_are_those_of_the_paired_draws(clf, scale, weight):
    found = clf.effects(X, "drug", by="sex", scale=scale, sample_weight=weight).query("label == 1")
    female, male = (draws_of(clf, X[X["sex"] == s], scale, weight[X["sex"] == s]) for s in ("female", "male"))
    back, sign = (np.asarray, "-") if scale == "difference" else (np.exp, "/")
    assert found["sex"].tolist() == ["female", "male", f"male {sign} female"]
    for row, draws in zip(found.itertuples(), (female, male, male - female), strict=True):
        assert_allclose(
            [row.effect, row.lower, row.upper], back([draws.mean(), *np.quantile(draws, [0.05, 0.95])])
        )
        assert row.p_positive == np.mean(draws > 0)


def test_a_saturated_model_gives_the_figures_of_the_two_by_two_table():
    rows, y = pd.DataFrame({"drug": np.repeat([0, 1], 100)}), np.repeat([1, 0, 1, 0], [40, 60, 10, 90])
    fit = lz.LogisticClassifier(inference="em", prior="flat").fit(rows, y)
    for scale, expected in {"difference": -0.3, "ratio": 0.25, "odds_ratio": 1 / 6}.items():
        found = fit.effects(rows, scale=scale).iloc[1]
        assert found["effect"] == pytest.approx(expected, abs=1e-4)
        assert np.isnan(found["p_positive"])


@pytest.mark.slow
@pytest.mark.parametrize("scale", LINKS)
def test_the_allowance_for_a_sample_of_rows_is_the_spread_of_such_samples(point, scale, monkeypatch):
    # Identical draws leave the sample as the only source of an interval's width.
    one = lz.queries.predictions.draws
    monkeypatch.setattr(lz.queries.predictions, "draws", lambda *given: one(*given).isel(draw=[0] * 400))
    rng, stated = np.random.default_rng(1), []
    for _ in range(30):
        found = point.effects(X.sample(frac=1, random_state=rng), "drug", by="sex", scale=scale, max_rows=120)
        ends = found.query("label == 1")[["lower", "upper"]].to_numpy()
        stated.append((np.ptp(ends if scale == "difference" else np.log(ends), axis=1) / (2 * 1.645)) ** 2)

    variances = []
    for sex in ("female", "male"):
        risks = np.array([point.predict_proba(X[X["sex"] == sex].assign(drug=v))[:, 1] for v in (0.0, 1.0)])
        means = np.array([rng.permutation(risks.T)[:120].mean(axis=0) for _ in range(4000)])
        variances.append(np.diff(LINKS[scale](means)).var())
    expected = np.array([*variances, sum(variances)])
    # The last has the chance correlation of two sets of 400 normal scores too.
    error = np.sqrt(np.var(stated, axis=0) / 30 + expected**2 * (2 / 4000 + np.array([0, 0, 1 / 400])))
    assert (np.abs(np.mean(stated, axis=0) - expected) < 3.5 * error).all()


def test_any_column_makes_subgroups_between_the_same_values(clf):
    rows = X.assign(
        band=pd.cut(X["age"], [-99, 45, 60, 199], labels=["young", "middle", "old"]),
        visit=np.where(X.index < 7, np.nan, X.index % 2),
        flag=X["age"] > 50,
        ward=X["ward"].replace({"c": "new"}),
    )
    expected = {
        "band": ["young", "middle", "old", "middle - young", "old - young"],
        "ward": ["a", "b", "new", "b - a", "new - a"],
        "drug": [0, 1, "1 - 0"],
        "flag": [False, True, "True - False"],
    }
    for by, names in expected.items():
        found = clf.effects(rows, "age", by=by, max_rows=20).query("label == 1")
        assert list(map(repr, found[by])) == list(map(repr, names))
        assert set(found["value"]) == {np.quantile(X["age"], 0.9, method="inverted_cdf")}
    with pytest.warns(lz.DataNotice, match="'visit' are left out of the subgroups: 7"):
        found = clf.effects(rows, "drug", by="visit").query("label == 1")
    assert found["effect"].iloc[0] == pytest.approx(
        draws_of(clf, rows[rows["visit"] == 0], "difference").mean()
    )
    assert set(clf.effects(X, by="sex", max_rows=5)["feature"]) == {"age", "drug", "ward"}


def test_unnamed_columns_go_by_number():
    rows = X[["age", "drug"]]
    named, bare = (
        lz.LogisticClassifier(inference="em").fit(table, Y).effects(table, by=by)
        for table, by in ((rows, "drug"), (rows.to_numpy(), 1))
    )
    assert bare["x1"].tolist() == named["drug"].tolist()
    assert_allclose(bare["effect"], named["effect"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "age"}, "too many for subgroups"),
        ({"by": "drug"}, "both be varied"),
        ({"by": "label"}, "also the name of a column"),
        ({"by": "absent"}, "X has only"),
        ({"by": "same"}, "two or more subgroups"),
        ({"by": ["sex", "ward"]}, "one column"),
        ({"scale": "risk"}, "'odds_ratio'"),
    ],
)
def test_bad_arguments_are_refused(point, arguments, message):
    with pytest.raises(lz.InputError, match=message):
        point.effects(X.assign(label=X["sex"], same=1), "drug", **arguments)


def test_the_plot_has_subgroups_side_by_side_on_a_log_axis(clf):
    table = clf.effects(X, ["drug", "age"], by="sex", scale="ratio", max_rows=30)
    (axes,) = lz.plots.effects(table).axes
    assert axes.get_xscale() == "log" and list(axes.lines[0].get_xdata()) == [1, 1]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["female", "male", "male / female"]
    points = np.vstack([each.get_offsets() for each in axes.collections[1::2]])
    assert_allclose(points[points[:, 1].argsort(), 0], table.query("label == 1")["effect"])
    with pytest.raises(lz.InputError, match="repeats a contrast"):
        lz.plots.effects(table.drop(columns="sex"))
