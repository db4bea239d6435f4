"""Whether `check_fit` tells a wrong model from a true one, and says so where users look."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import latentzoo as lz
from benchmarks.coverage import tables
from latentzoo.cli import main
from tests.reporting.page import Page

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error:The report's section",
)


def lda(**arguments):
    return lz.GaussianClassifier("tied", chains=2, draws=200, random_state=0, **arguments)


@pytest.mark.slow
def test_a_wrong_model_is_flagged_with_about_the_loss_that_it_leaves():
    X, y, *_ = tables("wavy", 0)
    fitted = lda().fit(X, y)
    check = lz.check_fit(fitted, X, y)
    assert not check.adequate
    assert check.log_loss == pytest.approx(lz.loo(fitted, X, y).log_loss, abs=1e-3)
    chance = 1 / (1 + np.exp(-2 * np.sin(1.5 * X["a"]) - X["b"] * X["c"]))
    best = -np.log(np.where(y, chance, 1 - chance)).mean()
    assert best < check.corrected_log_loss < best + check.gain / 2
    assert "too narrow" in str(check) and "AutoClassifier([clf])" in str(check)


@pytest.mark.slow
def test_true_models_are_seldom_flagged():
    model = lz.LogisticClassifier(inference="em")
    flagged = [not lz.check_fit(model, *tables("logistic", seed)[:2]).adequate for seed in range(8)]
    assert sum(flagged) <= 2  # at a rate of 10%, more has a chance of 0.04


@pytest.mark.slow
def test_noise_is_not_a_missed_pattern():
    """Leave-one-out probabilities lean away from each row's own label, which must not be turned around."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 15)), rng.integers(2, size=200)
    assert lz.check_fit(lz.LogisticClassifier(draws=300, random_state=0).fit(X, y), X, y).adequate


@pytest.mark.slow
def test_any_classifier_can_be_checked():
    X, y, *_ = tables("wavy", 1)
    check = lz.check_fit(LogisticRegression(), X.to_numpy().tolist(), y.tolist())
    assert not check.adequate and "[clf]" not in check.advice


def test_classes_that_are_far_apart_leave_nothing_to_mend():
    y = np.arange(60) % 2
    assert lz.check_fit(lda(), np.random.default_rng(0).normal(size=(60, 2)) + 30 * y[:, None], y).adequate


@pytest.mark.slow
def test_a_subjects_other_rows_do_not_count_as_a_missed_pattern():
    rng, subject = np.random.default_rng(0), np.arange(240) // 6
    X, y = rng.normal(size=(40, 3))[subject] + rng.normal(0, 0.01, (240, 3)), subject % 2
    by_row, by_subject = (
        lz.check_fit(lda(inference="em"), X, y, groups=groups) for groups in (None, subject)
    )
    assert by_row.corrected_log_loss < 0.3
    assert by_subject.corrected_log_loss > np.log(2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "words"), [("wavy", "intervals are too narrow"), ("few rows", "No fault found")]
)
def test_the_command_line_gives_the_verdict(truth, words, tmp_path, capsys):
    X, y, *_ = tables(truth, 0)
    X.assign(label=y).to_csv(tmp_path / "table.csv", index=False)
    assert main(["fit", str(tmp_path / "table.csv"), "--model", "lda"]) == 0
    assert words in capsys.readouterr().out


@pytest.mark.slow
def test_the_reports_headline_gives_the_verdict(tmp_path):
    X, y, *_ = tables("wavy", 0)
    conclusion = Page(lz.report(lda(), X, pd.Series(y), tmp_path / "page.html", cv=3)).text("conclusion")
    assert "intervals are too narrow" in conclusion and "Try the pool" in conclusion
