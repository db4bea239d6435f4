"""The first screen gives one verdict for each question."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from tests.reporting.page import Page

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error:The report's section",
)
POINT = {"inference": "em", "n_jobs": 1}


def risks(n_rows, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "sex": rng.choice(["f", "m"], n_rows)})
    return X, pd.Series(rng.logistic(size=n_rows) < 2 * X["x"] - 1.5 + shift, name="died")


def opening(classifier, X, y, folder, **asked):
    page = Page(lz.report(classifier, X, y, folder / "r.html", cv=3, baseline=False, n_jobs=1, **asked))
    section = page.sections["conclusion"]
    verdicts = [
        (each.get("class"), " ".join("".join(each.itertext()).split()))
        for tag in ("article", "li")
        for each in section.iter(tag)
    ]
    return page, verdicts


@pytest.mark.slow
def test_risks_that_fail_on_the_external_table_are_not_also_vouched_for(tmp_path):
    model = lz.LogisticClassifier(**POINT)
    _, alone = opening(model, *risks(800), tmp_path)
    assert [status for status, text in alone if "face value" in text] == ["good"]
    _, verdicts = opening(model, *risks(800), tmp_path, test=risks(800, -1.5, seed=1))
    assert not any("face value" in text for _, text in verdicts)
    assert verdicts[0][0] == "caution" and "risks too high" in verdicts[0][1]
    assert {status for status, text in verdicts if "calibration" in text} == {"caution"}


@pytest.mark.slow
def test_a_missed_shape_and_a_sound_boundary_are_one_verdict(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    X = pd.DataFrame({"x": rng.normal(y), "lumpy": rng.normal(6 * rng.integers(2, size=500))})
    _, verdicts = opening(lz.GaussianClassifier("tied", kinds=None, **POINT), X, y, tmp_path)
    (verdict,) = [each for each in verdicts if "shape" in each[1] or "pattern" in each[1]]
    assert verdict[0] == "caution" and "no correction to its class probabilities" in verdict[1]


@pytest.mark.slow
def test_unlucky_outcomes_and_many_close_calls_are_not_rows_to_check(tmp_path):
    X, y = risks(1500)
    y[X["x"].idxmin()] = True
    page, verdicts = opening(lz.LogisticClassifier(**POINT), X, y, tmp_path)
    assert "mislabelled" not in page.source
    assert str(X["x"].idxmin()) in page.tables("rows")[0].index
    assert "% of rows are close calls" in verdicts[2][1] and "doubtful" not in verdicts[2][1]
