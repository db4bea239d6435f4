"""The report on a risk: its figures against scikit-learn's, and its findings against planted faults."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import confusion_matrix, log_loss, recall_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.estimators.base import estimator_of
from latentzoo.evaluation import HeldOut
from latentzoo.reporting.sections import features, reliability
from latentzoo.tables.dataset import Dataset
from tests.reporting.page import Page, check_in_a_browser, needs_chromium, numbers

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error:The report's section",
)

FOLDS = KFold(3, shuffle=True, random_state=0)
LDA = lz.GaussianClassifier("tied", inference="em", prior="flat", n_jobs=1)
PEER = LinearDiscriminantAnalysis(solver="lsqr")


def trial(size, seed, shift=0.0):
    """About 13% events. The ward is no feature, and the one named "east" has a far higher risk."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 10, size), "treated": 1.0 * (rng.random(size) < 0.5)})
    ward = rng.choice(["north", "east", "annex"], size, p=[0.85, 0.13, 0.02])
    odds = shift - 2.1 + 0.06 * (X["age"] - 60) - 0.8 * X["treated"] + 1.8 * (ward == "east")
    return X, pd.Series(np.where(rng.random(size) < expit(odds), "died", "lived"), name="outcome"), ward


@pytest.fixture(scope="module")
def clinical(tmp_path_factory):
    (X, y, ward), test = trial(900, 0), trial(500, 1, shift=1.0)[:2]
    path = tmp_path_factory.mktemp("report") / "report.html"
    options = {"loss": [[0, 9], [1, 0]], "by": {"ward": ward, "age": X["age"]}, "test": test}
    lz.report(LDA, X, y, path, X[:4], cv=FOLDS, baseline={"Bayes": GaussianNB()}, n_jobs=1, **options)
    risk = cross_val_predict(PEER, X, y, cv=FOLDS, method="predict_proba")[:, 0]
    return Page(path), X, y, ward, test, risk


@pytest.mark.slow
def test_the_first_answer_leads_with_discrimination_and_calibration(clinical):
    page, _, y, _, _, risk = clinical
    first, *others = page.sections["conclusion"].findall(".//article")
    answer, held_out = " ".join("".join(first.itertext()).split()), roc_auc_score(y == "died", risk)
    assert len(others) == 2 and answer.startswith("How good is it? ! On the external table: AUC")
    assert f"On held-out training rows: AUC {held_out:.2f}, no clear miscalibration" in answer
    assert "correct" not in "".join(first.itertext())


def test_the_decisions_follow_the_loss_and_equal_scikit_learns(clinical):
    page, X, y, _, _, risk = clinical
    figures, counts, _, costs, _ = page.tables("decisions")
    died, flagged = y == "died", risk >= 0.1
    assert "its risk is 0.1 or more" in page.text("decisions")
    assert counts.astype(int).to_numpy().tolist() == confusion_matrix(died, flagged)[::-1, ::-1].tolist()
    sensitivity = numbers(figures.loc["Sensitivity", "This classifier"])[0]
    assert sensitivity == pytest.approx(100 * recall_score(died, flagged), abs=0.06)
    rival = cross_val_predict(GaussianNB(), X, y, cv=FOLDS, method="predict_proba")[:, 0]
    assert numbers(figures.loc["AUC", "Bayes"])[0] == pytest.approx(roc_auc_score(died, rival), abs=6e-4)
    assert numbers(costs.iloc[0, 0])[0] == pytest.approx(
        np.mean(9 * (died & ~flagged) + (flagged & ~died)), abs=6e-4
    )
    whole = clone(PEER).fit(X, y).predict_proba(X[:4])[:, 0]
    assert page.tables("predictions")[0]["Flagged"].tolist() == np.where(whole >= 0.1, "yes", "no").tolist()


def test_subgroups_are_judged_apart_unless_they_are_too_small(clinical):
    page, _, y, ward, _, risk = clinical
    wards, ages = page.tables("subgroups")
    north = ward == "north"
    assert numbers(wards.loc["north", "AUC"])[0] == pytest.approx(
        roc_auc_score(y[north] == "died", risk[north]), abs=6e-4
    )
    assert wards.loc["annex", "AUC"] == "too few to judge" and ages["Rows"].tolist() == ["225"] * 4
    assert "east (risks too low)" in page.text("conclusion")
    assert "Too few rows to judge 1 of 3 subgroups by ward" in page.text("conclusion")


def test_the_external_table_is_scored_by_the_whole_fit(clinical):
    page, X, y, _, (X_test, y_test), _ = clinical
    expected = clone(PEER).fit(X, y).predict_proba(X_test)
    auc = roc_auc_score(y_test == "died", expected[:, 0])
    assert f"On the external table: AUC {auc:.2f}, risks too low" in page.text("conclusion")
    loss = page.tables("external")[1].loc["This classifier", "Log loss"]
    assert numbers(loss)[0] == pytest.approx(log_loss(y_test, expected), abs=6e-4)
    assert "does not look external" not in page.source


def test_the_features_are_shown_by_class_and_by_their_effects(clinical):
    page, X, y, *_ = clinical
    died, by_class = X[y == "died"], page.tables("data")[1]["died"]
    assert numbers(by_class["age"]) == pytest.approx(
        died["age"].quantile([0.5, 0.25, 0.75]).tolist(), abs=0.06
    )
    assert numbers(by_class["treated: 1"])[0] == died["treated"].sum()
    peer, (_, effects, _) = clone(PEER).fit(X, y), page.tables("features")
    change = np.diff([peer.predict_proba(X.assign(treated=arm))[:, 0].mean() for arm in (0, 1)]).item()
    assert numbers(effects.loc["treated"].iloc[1])[0] == pytest.approx(100 * change, abs=1)  # 120 of the rows
    assert "These are associations" in page.text("features")


def test_a_feature_is_not_called_needed_because_its_set_is():
    expected = "The loss is clearly higher without any one of these: the set (a and b) and c."
    assert features._needed([["a", "b"], ["c"]]) == expected


@pytest.mark.parametrize(("slope", "phrase"), [(1.35, "risks too timid"), (0.7, "risks too extreme")])
def test_a_slope_that_is_clearly_off_is_named(slope, phrase):
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 1, 3000)
    labels = pd.Series(1 * (rng.random(3000) < expit(slope * odds)))
    held = HeldOut(
        pd.DataFrame({0: expit(-odds), 1: expit(odds)}), labels, 0.0, [True], positions=labels.index
    )
    target = SimpleNamespace(label=1)
    study = SimpleNamespace(
        request=SimpleNamespace(target=target), target=target, leads_with_event=True, event="1", ci_prob=0.9
    )
    assert reliability.verdict(study, held).phrase == phrase


@pytest.mark.slow
@needs_chromium
def test_a_browser_folds_the_detail_and_prints_it(clinical, tmp_path):
    check_in_a_browser(clinical[0], tmp_path)


@pytest.mark.slow
def test_one_of_three_classes_can_be_the_event_and_a_copied_test_table_is_caught(tmp_path):
    X, y = lz.datasets.load("iris")
    options = {"positive": "virginica", "threshold": 0.3, "loss": 1 - np.eye(3), "baseline": False}
    page = Page(lz.report(LDA, X, y, tmp_path / "r.html", cv=FOLDS, test=X.join(y)[::2], n_jobs=1, **options))
    risk = cross_val_predict(PEER, X, y, cv=FOLDS, method="predict_proba")[:, 2]
    auc = numbers(page.tables("decisions")[0].loc["AUC"].item())[0]
    assert auc == pytest.approx(roc_auc_score(y == "virginica", risk), abs=6e-4)
    assert "The external table does not look external" in page.text("conclusion")


X, Y, WARD = trial(120, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positive": "dead"}, "positive='dead' is not one of the classes: 'died', 'lived'"),
        ({"threshold": 13}, "threshold must lie between"),
        ({"threshold": 0.1, "loss": [[0, 9], [1, 0]]}, "not both"),
        ({"threshold": 0.1, "y": np.arange(120) % 3}, "name the event in positive"),
        ({"loss": [[0, 1]]}, "2 by 2"),
        ({"by": "ward"}, "by names the column 'ward'"),
        ({"by": ["age", "ward"]}, "by names the column 'ward'"),
        ({"by": WARD[:5]}, "by has shape"),
        ({"by": pd.Series(WARD, X.index + 1)}, "different pandas indexes"),
        ({"by": X.index.astype(str)}, "2 to 60 subgroups"),
        ({"test": X}, "must be a pair"),
        ({"test": (X[["age"]], Y)}, "test table does not fit.*lacks the column 'treated'"),
        ({"test": (X.assign(age="old"), Y)}, "test table does not fit.*text"),
        ({"test": (X, "has " + Y)}, "test table does not fit.*was not seen"),
        ({"test": (X, Y.to_numpy()[:9])}, "test table does not fit.*rows"),
        ({"test": (X, [None] * 120)}, "No row has a label"),
        ({"baseline": "forest"}, "baseline='forest' is not known"),
        ({"baseline": 3}, "not a classifier"),
    ],
)
def test_what_does_not_fit_the_table_is_refused_before_any_fit(change, message, tmp_path, monkeypatch):
    monkeypatch.setattr(lz.GaussianClassifier, "fit", lambda *_, **__: pytest.fail("It was fitted."))
    with pytest.raises(lz.InputError, match=message):
        lz.report(**{"classifier": LDA, "X": X, "y": Y, "path": tmp_path / "r.html"} | change)


@pytest.mark.slow
def test_the_command_takes_the_same_options_and_refuses_before_fitting(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, (X, y, ward) in {"trial.csv": trial(400, 0), "later.csv": trial(200, 1)}.items():
        X.assign(ward=ward, family=np.arange(len(y)) // 2, outcome=1 * (y == "died")).to_csv(
            name, index=False
        )
    words = "report trial.csv --model logistic --inference em --jobs 1 --cv 2 --groups family --ignore ward"
    for wrong in (
        "--positive dead",
        "--by sex",
        "--test iris",
        "--loss 1:0=9 --threshold 0.1",
        "--baseline x",
    ):
        assert main(f"{words} {wrong}".split()) == 1
        assert "Fitting" not in capsys.readouterr().err
    assert main(f"{words} --positive 1 --loss 1:0=4 --by ward --test later.csv --baseline nb".split()) == 0
    page = Page(Path("report.html"))
    assert "2-fold grouped" in page.text("performance") and "nb" in page.tables("performance")[0].index
    assert "its risk is 0.2 or more" in page.text("decisions")
    assert page.tables("subgroups")[0].index.tolist() == ["annex", "east", "north"]
    assert "200 labelled rows" in page.text("external")
    assert page.tables("features")[-1].index.tolist() == ["age", "treated"]
    assert not re.search(r"\b(nan|inf)\b", "".join(map(page.text, page.sections)))


def test_the_inner_fits_are_shorter_but_agree_within_monte_carlo_error():
    X, y = lz.datasets.load("iris")
    whole = lz.GaussianClassifier(random_state=0).fit(X, y)
    brief = estimator_of(whole.fit_.spec.brief(whole.diagnose()).fit(Dataset.read(X, y)))
    assert brief.draws < whole.draws / 2 and brief.converged_
    gaps = np.abs(brief.predict_proba(X) - whole.predict_proba(X))
    assert np.quantile(gaps, 0.95) < 2 * brief.diagnose().mc_error
    assert (fixed := replace(whole.fit_.spec, thin=2)).brief(whole.diagnose()) is fixed
