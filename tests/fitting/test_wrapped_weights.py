"""Weights on their way through scikit-learn's wrappers and searches."""

import numpy as np
import pytest
from sklearn import config_context, get_config
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentzoo as lz

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
rng = np.random.default_rng(0)
X, y = rng.normal(size=(300, 3)), np.arange(300) % 2
WEIGHT = np.where(y, 4.0, 1.0)
LDA, LINE = lz.GaussianClassifier("tied", inference="em"), LogisticRegression()


def vote(*members):
    return VotingClassifier([(f"m{at}", member) for at, member in enumerate(members)], voting="soft")


def calibrated(member):
    return lz.CalibratedClassifier(member, lz.LogLinearCalibrator(inference="em"), 2, n_jobs=1)


WRAPPERS = {
    "vote": vote(LINE, GaussianNB(), LDA),
    "vote with boosting": vote(LINE, AdaBoostClassifier(n_estimators=2)),
    "vote of pipelines": vote(make_pipeline(StandardScaler(), LINE), make_pipeline(StandardScaler(), LDA)),
    "stack": StackingClassifier([("line", LINE), ("bayes", GaussianNB())], cv=2),
    "rfe": RFE(LINE),
    "rfecv": RFECV(LINE, cv=2),
    "one against the rest": OneVsRestClassifier(LDA),
    "threshold": TunedThresholdClassifierCV(LINE, cv=2),
    "nested": make_pipeline(StandardScaler(), GridSearchCV(RFE(LINE), {"step": [1]}, cv=2)),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_weights_reach_a_wrappers_members(name, tmp_path):
    fitted = calibrated(WRAPPERS[name]).fit(X, y, WEIGHT)
    # The features are noise, so the risk is the weighted share.
    assert fitted.estimator_.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.04)
    assert not get_config()["enable_metadata_routing"]
    fitted.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(lz.load(tmp_path / "model.nc").predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("wrap", [lambda member: vote(LINE, member), OneVsRestClassifier])
def test_a_member_that_takes_no_weights_is_named(wrap):
    with pytest.raises(lz.InputError, match="KNeighborsClassifier takes no sample_weight"):
        calibrated(wrap(KNeighborsClassifier())).fit(X, y, WEIGHT)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("several", [False, True])
def test_a_search_scores_with_the_weights(routing, several):
    train, test, scorer = np.arange(150), np.arange(150, 300), lz.metrics.scorer("log_loss")
    scoring = {"score": scorer, "brier": lz.metrics.scorer("brier")} if several else scorer
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(GaussianNB(), {}, scoring=scoring, cv=[(train, test)], refit=False)
        search.fit(X, y, sample_weight=WEIGHT)
    risk = GaussianNB().fit(X[train], y[train], WEIGHT[train]).predict_proba(X[test])
    expected = log_loss(y[test], risk, sample_weight=WEIGHT[test])
    assert -search.cv_results_["mean_test_score"][0] == pytest.approx(expected)
