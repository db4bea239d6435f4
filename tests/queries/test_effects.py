"""Effects, importance and coefficients against closed forms, scikit-learn, refits and known truths."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy.special import expit, rel_entr
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import latentzoo as lz
from tests.zoo import CLASSIFIERS, SHORT

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)

KINDS = {"arm": "auto", "ward": "auto"}
FLAT = lz.LogisticClassifier(kinds=KINDS, inference="em", prior="flat", n_jobs=1)
LDA = lz.GaussianClassifier("tied", inference="em", prior="flat", n_jobs=1)


def true_risk(X):
    return expit(-1 + 0.06 * (X["age"] - 50) - 1.0 * (X["arm"] == "treated") + 0.7 * (X["ward"] == "c"))


def trial(size=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.normal(50, 15, size),
            "arm": rng.choice(["control", "treated"], size, p=[0.4, 0.6]),
            "ward": rng.choice(list("bac"), size, p=[0.5, 0.32, 0.18]),
            "noise": rng.normal(size=size),
        }
    )
    return X, 1 * (rng.random(size) < true_risk(X))


def changes(risk, X, effects):
    """Each row of a table of effects, worked out by brute force."""
    contrasts = effects[["feature", "reference", "value"]].to_numpy()
    return np.array([np.mean(risk(X.assign(**{j: b})) - risk(X.assign(**{j: a}))) for j, a, b in contrasts])


def test_effects_are_mean_changes_between_the_stated_values():
    X, y = trial()
    clf = clone(FLAT).fit(X, y)
    found = clf.effects(X).query("label == 1")
    assert found.iloc[1:4, :3].to_numpy().tolist() == [
        ["arm", "control", "treated"],
        ["ward", "b", "a"],
        ["ward", "b", "c"],
    ]
    assert [(X["age"] <= end).mean() for end in found.iloc[0, 1:3]] == [0.1, 0.9]
    assert_allclose(found["effect"], changes(lambda rows: clf.predict_proba(rows)[:, 1], X, found))
    assert found["lower"].isna().all() and (found["unfamiliar"] < 0.1).all()
    own = clf.effects(X, {"ward": ["c", "a"], "age": [20, 30, 80]}).query("label == 0")
    assert own["value"].tolist() == ["a", 30, 80]
    assert_allclose(own["effect"], changes(lambda rows: clf.predict_proba(rows)[:, 0], X, own))


def test_effect_curves_equal_scikit_learns_partial_dependence():
    X, y = lz.datasets.load("iris")
    clf = clone(LDA).fit(X.to_numpy(), y)
    curves = clf.effect_curves(X.to_numpy(), 2, n_points=5)
    grid = {2: curves["value"].unique().astype(float)}
    expected = partial_dependence(clf, X.to_numpy(), [2], custom_values=grid)["average"]
    assert_allclose(curves["probability"], expected.T.ravel(), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("max_rows", [500, 12])
def test_effects_and_odds_ratios_cover_the_truth_at_about_their_rate(max_rows):
    covered, ratios, repeats = [], [], 25
    for seed in range(repeats):
        X, y = trial(seed=seed + max_rows)
        clf = lz.LogisticClassifier(kinds=KINDS, **SHORT | {"draws": 100}, n_jobs=1, random_state=seed).fit(
            X, y
        )
        found = clf.effects(X, max_rows=max_rows).query("label == 1")
        truth = changes(true_risk, X, found)
        covered.append((found["lower"] <= truth) & (truth <= found["upper"]))
        odds = clf.odds_ratios().set_index("contrast").iloc[[0, 1, 4]]
        truth = np.exp([0.06, -1, 0])
        ratios.append((odds["lower"] <= truth) & (truth <= odds["upper"]))
    for hits in (covered, ratios):
        assert np.mean(hits) == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / np.size(hits)))


def test_an_effect_that_needs_impossible_rows_says_so():
    X, y = lz.datasets.load("crabs")
    assert (clone(LDA).fit(X, y).effects(X, "carapace_length")["unfamiliar"] > 0.7).all()


def test_odds_ratios_equal_scikit_learns():
    X, y = trial()
    design = np.c_[X["age"], X["arm"] == "treated", X["ward"] == "a", X["ward"] == "c", X["noise"]]
    expected = np.exp(LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-9).fit(design, y).coef_[0])
    clf = clone(FLAT).fit(X, y)
    found = clf.odds_ratios()
    assert found["contrast"].tolist() == ["+1", "treated against control", "a against b", "c against b", "+1"]
    assert_allclose(found["odds_ratio"], expected, rtol=1e-4)
    assert_allclose(clf.odds_ratios(reference=1)["odds_ratio"], 1 / expected, rtol=1e-4)


def test_odds_ratios_of_a_skewed_column_and_of_sites_match_the_predictions():
    X, y = trial()
    X = X.assign(age=np.exp(X["age"] / 15) * 100)
    clf = lz.LogisticClassifier(kinds="auto", site="ward", inference="em").fit(X, y)
    found = clf.odds_ratios().set_index("contrast")["odds_ratio"]

    def odds(**cells):
        return np.divide(*clf.predict_proba(X[:1].assign(**cells))[0, ::-1])

    middle = float(found.index[0].removeprefix("+1 near "))
    assert np.log(found.iloc[0]) == pytest.approx(np.log(odds(age=middle + 1) / odds(age=middle)), rel=0.01)
    assert found["c against b"] == pytest.approx(odds(ward="c") / odds(ward="b"))


def test_ldas_discriminants_equal_scikit_learns():
    X, y = lz.datasets.load("iris")
    clf, theirs = clone(LDA).fit(X, y), LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    coef = clf.discriminants().mean
    assert_allclose(
        coef, theirs.scalings_[:, :2] * np.sign(theirs.scalings_[0, :2] * coef.iloc[0].to_numpy())
    )
    assert_allclose(clf.transform(X), (X - X.mean()) @ coef, atol=1e-9)
    assert_allclose(clf.discriminants(standardize=True).mean, coef.mul(X.std(ddof=0), axis=0))


@pytest.mark.slow
def test_the_discriminants_intervals_cover_the_true_axis():
    rng, shift, covered = np.random.default_rng(0), np.array([2.0, 1, 0]), []
    for seed in range(30):
        y = np.arange(200) % 2
        clf = lz.GaussianClassifier("tied", **SHORT, n_jobs=1, random_state=seed)
        _, lower, upper = clf.fit(rng.normal(size=(200, 3)) + np.outer(y, shift), y).discriminants()
        covered.append((lower.iloc[:, 0] <= shift / np.sqrt(5)) & (shift / np.sqrt(5) <= upper.iloc[:, 0]))
    assert np.mean(covered) == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / np.size(covered)))


def test_importance_under_lda_equals_refitting_without_the_feature():
    X, y = lz.datasets.load("iris")
    found, whole = (
        clone(LDA).fit(X, y).importance(X, y, [*X, ["petal_length", "petal_width"]]),
        lz.held_out(LDA, X, y),
    )
    for name, rise in found["importance"].items():
        without = lz.held_out(LDA, X.drop(columns=name.split(" + ")), y)
        assert rise == pytest.approx(without.log_loss - whole.log_loss, abs=1e-6)


def test_new_rows_are_scored_by_the_fit_itself_with_a_notice():
    X, y = lz.datasets.load("iris")
    clf, smaller = clone(LDA).fit(X[::2], y[::2]), clone(LDA).fit(X.iloc[::2, :3], y[::2])
    with pytest.warns(lz.DataNotice, match="not the training rows"):
        found = clf.importance(X[1::2], y[1::2], "petal_width")
    losses = [log_loss(y[1::2], model.predict_proba(X[1::2])) for model in (clf, smaller)]
    assert found["importance"].item() == pytest.approx(losses[1] - losses[0], abs=1e-6)


def test_features_that_stand_in_for_one_another_matter_only_together():
    X, y = trial(800)
    rng = np.random.default_rng(1)
    X = X.assign(born=rng.normal(-X["age"], 1), drug=X["arm"].where(rng.random(800) < 0.97, "control"))
    found = lz.LogisticClassifier(kinds="auto", inference="em").fit(X, y).importance(X, y)
    assert found.index[:2].tolist() == ["age + born", "arm + drug"] and len(found) == 8
    together = found.loc["age + born"]
    assert found.loc[["age", "born", "noise"], "upper"].max() < together["lower"] / 5
    many, _ = trial(200_000)
    risk = true_risk(many)
    without_age = risk.groupby([many["arm"], many["ward"]]).transform("mean")
    truth = np.mean(rel_entr(risk, without_age) + rel_entr(1 - risk, 1 - without_age))
    assert together["importance"] == pytest.approx(truth, abs=together["upper"] - together["lower"])  # 3.3 SE


@pytest.mark.parametrize("name", ["logistic", "pool"])
def test_hiding_a_cell_does_not_pass_for_a_telling_gap(name):
    X, y = trial()
    X["noise"] = X["noise"].mask((y == 1) & (np.arange(400) % 2 == 0))
    clf = lz.LogisticClassifier(kinds=KINDS, inference="em")
    clf = (lz.AutoClassifier([clf], cv=2, inference="em") if name == "pool" else clf).fit(X, y)
    assert abs(clf.importance(X, y, "noise", cv=2)["importance"].item()) < 0.02
    assert clf.explain(X.dropna(), 1).mean["noise"].abs().mean() < 0.05


def around_a_pipeline():
    coder = make_column_transformer((OneHotEncoder(), ["arm", "ward"]), remainder="passthrough")
    return lz.CalibratedClassifier(
        make_pipeline(coder, LogisticRegression()), lz.LogLinearCalibrator(**SHORT), cv=2
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CLASSIFIERS, "pipeline"])
def test_every_classifier_finds_what_matters(name):
    X, y = trial(300)
    clf = around_a_pipeline() if name == "pipeline" else clone(CLASSIFIERS[name])
    kinds = {key: KINDS for key in clf.get_params() if key.endswith("kinds")}
    clf.set_params(random_state=0, n_jobs=1, **kinds).fit(X, y)
    before = clf.predict_proba(X[:5])
    effects = clf.effects(X, max_rows=40)
    assert_allclose(effects.groupby(["feature", "value"], sort=False)["effect"].sum(), 0, atol=1e-9)
    age, arm = effects.query("label == 1").iloc[:2].itertuples()
    assert 0 < age.lower < age.effect < age.upper and arm.effect < 0
    assert clf.importance(X, y, ["age", "noise"], cv=2).index[0] == "age"
    assert_allclose(clf.predict_proba(X[:5]), before)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("height", "no feature 'height'"),
        ("same", "leaves out the column 'same'"),
        (["age", "age"], "different features"),
        ({"arm": ["control", "placebo"]}, "no level 'placebo'"),
        ({"age": ["old", "young"]}, "must be numbers"),
        ({"age": 50}, "two or more values"),
    ],
)
def test_bad_features_are_refused_in_a_sentence(features, message):
    X, y = trial(100)
    with pytest.raises(lz.InputError, match=message):
        clone(FLAT).fit(X.assign(same=1.0), y).effects(X, features)


def test_a_calibrator_has_no_effects():
    X, y = trial(100)
    calibrator = lz.LogLinearCalibrator(inference="em").fit(true_risk(X).to_numpy(), y)
    with pytest.raises(lz.InputError, match="Ask a CalibratedClassifier"):
        calibrator.effects(true_risk(X).to_numpy())


def test_the_plots_draw_their_tables():
    X, y = trial(200)
    clf = lz.LogisticClassifier(kinds=KINDS, **SHORT, random_state=0).fit(X, y)
    effects, curves, importance = clf.effects(X), clf.effect_curves(X), clf.importance(X, y, cv=2)
    for plot, table, rows in (
        (lz.plots.effects, effects, effects["label"] == 1),
        (lz.plots.importance, importance, slice(None)),
    ):
        bars = plot(table).axes[0].collections[0].get_segments()
        assert_allclose(np.array(bars)[..., 0], table[rows][["lower", "upper"]])
    panels = lz.plots.effect_curves(curves, label=0).axes
    assert_allclose(
        panels[0].lines[0].get_ydata(), curves.query("feature == 'age' and label == 0")["probability"]
    )
    assert [tick.get_text() for tick in panels[2].get_xticklabels()] == ["b", "a", "c"]
    with pytest.raises(lz.InputError, match="table that a classifier's effects returns"):
        lz.plots.effects(importance)
    plt.close("all")


def test_every_class_can_have_its_interval_and_a_mean_outside_one_is_named():
    X, y = lz.datasets.load("iris")
    clf = lz.GaussianClassifier("full", **SHORT, random_state=0).fit(X[::8], y[::8])
    far = X.mean() + 3 * (X - X.mean()) * [1, -1, 1, 1]
    with pytest.warns(lz.DataNotice, match="outside its interval") as caught:
        table = clf.predict_table(far, 0.8, intervals="all")
    ends = clf.predict_draws(far).quantile([0.1, 0.9], ("chain", "draw")).to_numpy()
    for end, expected in zip(("lower_", "upper_"), ends, strict=True):
        assert_allclose(table[[end + name for name in clf.classes_]], expected)
    outside = np.abs(clf.predict_proba(far) - clf.predict_proba(far).clip(*ends)).max(axis=1) > 0.005
    assert f"in {outside.sum()} rows: {outside.argmax()}," in str(caught[0].message)
    pd.testing.assert_frame_equal(table.iloc[:, :-6], clf.predict_table(far, 0.8))


@pytest.mark.slow
def test_the_manuals_prediction_sets_cover_even_under_a_wrong_model():
    page = (Path(__file__).parents[2] / "docs" / "decisions.md").read_text()
    recipe = re.search(r"```python\n(from mapie.*?)```", page, re.DOTALL)[1]
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=6000), "ward": rng.choice(["x", "y"], 6000)})
    y = pd.Series(
        np.array(["low", "mid", "high"])[np.digitize(X["a"] ** 2 + rng.normal(0, 0.3, 6000), [0.3, 2])]
    )
    names = {"lz": lz, "X": X.assign(a=X["a"].mask(rng.random(6000) < 0.1)), "y": y}
    exec(recipe, names)
    sets, truth = names["sets"], names["y_new"].to_numpy()[:, None] == names["clf"].classes_
    assert sets[truth].mean() == pytest.approx(0.9, abs=3 * np.sqrt(2 * 0.09 / len(sets)))
    assert sets.sum(axis=1).mean() < 3
