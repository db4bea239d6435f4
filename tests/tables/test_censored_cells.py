"""What stands for a censored cell shows in no result."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.base import clone

import latentzoo as lz
from tests.tables.test_cells_are_kept import every_model, risk

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "ignore:Not converged")
POINT = {"inference": "em", "n_jobs": 1, "random_state": 0}


def assay(n_rows=1000):
    """A normal measurement, which is censored under 10 and over 50; and its true values."""
    rng = np.random.default_rng(0)
    true = rng.normal(30, 15, n_rows)
    cells = pd.Series(true, dtype=object).mask(true > 50, ">50").mask(true < 10, "<10")
    X = pd.DataFrame({"v": cells, "noise": rng.normal(size=n_rows)})
    return X, rng.random(n_rows) < expit((true - 30) / 30), true


@pytest.mark.parametrize("formula", [None, "v"])
@pytest.mark.parametrize("words", [["1", "<1", ">1"], ["0", "<0", ">0"], ["0.3", "ND", ">2"], ["7", "<7"]])
def test_one_measured_value_and_its_limits_give_the_odds_ratios_of_their_table(words, formula):
    events = np.array([100, 50, 150])[: len(words)]
    X, y = pd.DataFrame({"v": np.repeat(words, 200)}), (np.arange(200) < events[:, None]).ravel()
    found = lz.LogisticClassifier(formula=formula, prior="flat", **POINT).fit(X, y).odds_ratios()
    assert found["contrast"].tolist() == [f"{word} against {words[0]}" for word in words[1:]]
    np.testing.assert_allclose(found["odds_ratio"], (events / (200 - events))[1:], rtol=1e-3)
    found = lz.LogisticClassifier(formula=formula, **POINT).fit(X, y).odds_ratios()
    np.testing.assert_allclose(found["odds_ratio"], (events / (200 - events))[1:], rtol=0.1)


@every_model
def test_beside_one_measured_value_a_new_number_counts_as_beyond_its_limit(model):
    column, chance = np.tile(["<1", "1", ">1"], 200), np.tile([0.2, 0.5, 0.8], 200)
    found = risk(model, column, chance, ["<1", "1", ">1", "0.5", "3"])
    np.testing.assert_allclose(found[:3], [0.2, 0.5, 0.8], atol=3 * np.sqrt(0.25 / 200))
    np.testing.assert_allclose(found[3:], found[[0, 2]], atol=0.02)


@pytest.mark.parametrize("model", [lz.GaussianClassifier(**POINT), lz.LatentClassifier(1, **POINT)])
def test_an_imputed_cell_is_beyond_the_limit_that_it_was_given_with(model):
    X, y, true = assay()
    new = pd.DataFrame({"v": [">200", "<2", ">50", ">40", "<20"], "noise": 0.0})
    found = np.array([part["v"] for part in clone(model).fit(X, y).impute(new)])
    np.testing.assert_allclose(found[:, :3], [[200, 2, 50]] * 3, rtol=1e-5)
    assert (found[:, 0] > 200).all() and (found[:, 3] > 40).all() and (found[:, 4] < 20).all()
    seen = np.clip(true, 10, 50)
    expected = [np.quantile(seen[own], [0.5, 0.05, 0.95]) for own in (seen > 40, seen < 20)]
    # The measured part is taken as normal, though it is cut off, so its quantiles are off by a little.
    np.testing.assert_allclose(found[:, 3:].T, expected, atol=2.5)


def test_a_limit_within_a_column_without_any_gives_the_truncated_normal():
    X, y, true = assay()
    X, y = pd.DataFrame({"v": true + 100}), np.arange(len(true)) % 2
    fitted = lz.GaussianClassifier("tied", kinds={"v": "continuous"}, **POINT).fit(X, y)
    found = np.array([part["v"] for part in fitted.impute(pd.DataFrame({"v": [">140", "<100"]}))])
    mean, sd = X["v"].mean(), X["v"].std()
    cuts = [((140 - mean) / sd, np.inf), (-np.inf, (100 - mean) / sd)]
    expected = [stats.truncnorm(*cut, mean, sd).ppf([0.5, 0.05, 0.95]) for cut in cuts]
    np.testing.assert_allclose(found.T, expected, atol=0.2)


def test_a_limit_on_a_scale_rules_out_the_other_levels():
    X = pd.DataFrame({"v": np.repeat([1, 2, 3, 4], [300, 200, 150, 50])})
    fitted = lz.GaussianClassifier(**POINT).fit(X.assign(u=np.sin(X.index)), X.index % 2)
    found = fitted.impute(pd.DataFrame({"v": [">2"], "u": 0.0}))
    assert found.mean["v"][0] == 3 and found.probabilities["v"].iloc[0, :2].sum() < 1e-12


def test_a_pool_heeds_the_limits_too():
    X, y, _ = assay(200)
    pool = lz.AutoClassifier(["gaussian"], cv=2, **POINT).fit(X, y)
    found = pool.impute(pd.DataFrame({"v": [">200", ">40", 20], "noise": 0.0})).lower["v"]
    assert (found[:2] > [200, 40]).all() and found[2] == 20


def test_effects_take_and_give_limits_as_they_are_written():
    X, y, _ = assay(300)
    X.loc[:19, "v"], X.loc[20:39, "v"] = "<10", ">50"
    fitted = lz.LogisticClassifier(**POINT).fit(X, y)
    risks = {cell: fitted.predict_proba(X.assign(v=cell))[:, 1].mean() for cell in ("<10", 30, ">50")}
    for features, start in (("v", "<10"), ({"v": [30, ">50"]}, 30)):
        found = fitted.effects(X, features).iloc[1]
        assert (found["reference"], found["value"]) == (start, ">50")
        assert found["effect"] == pytest.approx(risks[">50"] - risks[start])
    assert fitted.effect_curves(X, "v")["value"].between(10, 50, "neither").all()
    curves = fitted.effect_curves(X, {"v": list(risks)})
    np.testing.assert_allclose(curves["probability"][1::2], list(risks.values()))
    assert curves.attrs["with_levels"] == ["v"]
    groups = fitted.effects(X.assign(v=np.resize(["<10", "30", ">50"], len(X))), "noise", by="v")["v"]
    assert groups.unique().tolist()[:3] == ["<10", 30, ">50"]
    with pytest.raises(lz.InputError, match="takes '>40' in 'v' as a missing cell"):
        fitted.effects(X, {"v": [30, ">40"]})


def test_odds_ratios_compare_only_values_that_were_measured():
    rng = np.random.default_rng(0)
    amount = np.exp(rng.normal(size=400)).round(2)
    y = rng.random(400) < amount / (1 + amount)
    X = pd.DataFrame(
        {"lead": np.where(amount < 0.7, "ND", np.where(amount > 1.8, ">1.8", amount.astype(str)))}
    )
    low, high = np.quantile(amount[(amount >= 0.7) & (amount <= 1.8)], [0.25, 0.75], method="inverted_cdf")
    fitted = lz.LogisticClassifier(formula="log(lead)", inference="em").fit(X, y)
    first, ends = fitted.odds_ratios().iloc[0], fitted.predict_proba(pd.DataFrame({"lead": [low, high]}))
    odds = ends[:, 1] / ends[:, 0]
    assert first["contrast"] == f"{high:g} against {low:g}"
    assert first["odds_ratio"] == pytest.approx(odds[1] / odds[0])
    plain = lz.LogisticClassifier(inference="em").fit(X, y).odds_ratios()
    assert plain["contrast"].tolist() == ["+1", "ND against just above it", ">1.8 against just below it"]
