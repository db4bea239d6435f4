"""Calibration where some risks are exactly 0 or 1."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.neighbors import KNeighborsClassifier

import latentzoo as lz
from tests.reporting.page import Page

rng = np.random.default_rng(0)
RISK = expit(rng.normal(size=500))
HAPPENED = (rng.random(500) < RISK).astype(int)


def test_the_line_leaves_them_out_and_counts_them():
    y, risk = np.r_[HAPPENED, 0, 0, 1, 1, 0], np.r_[RISK, 0, 0, 0, 1, 1]
    with pytest.warns(lz.DataNotice, match="5, of which 2 turned out wrong"):
        found = lz.metrics.calibration(y, risk)
    line = minimize(lambda b: np.logaddexp(0, (1 - 2 * HAPPENED) * (b[0] + b[1] * logit(RISK))).sum(), [0, 1])
    assert found.loc["slope", "estimate"] == pytest.approx(line.x[1], abs=1e-4)
    np.testing.assert_allclose(found[:2], lz.metrics.calibration(HAPPENED, RISK)[:2])
    assert found.attrs == {"certain": 5, "certain_and_wrong": 2}
    assert found.loc["brier", "estimate"] == pytest.approx(np.mean((y - risk) ** 2))
    assert found.loc["observed_to_expected", "estimate"] == pytest.approx(y.sum() / risk.sum())


def test_hard_labels_have_no_line_and_their_counts_add_up():
    with pytest.warns(lz.DataNotice, match="10, of which 3"):
        found = lz.metrics.calibration([0, 0, 1, 1], [0.0, 1, 0, 1], sample_weight=[3, 1, 2, 4])
    assert found[:2].isna().all(axis=None) and found.loc["brier", "estimate"] == pytest.approx(0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
def test_the_report_counts_them_beside_the_slope(tmp_path):
    y = np.arange(200) % 4 == 0
    X = rng.normal(size=(200, 2)) + 1.5 * y[:, None]
    far = np.r_[X[:60], [[50, 50]]], np.r_[y[:60], False]  # a risk of 1, and wrong
    model = lz.GaussianClassifier("tied", inference="em", kinds=None)
    lz.report(model, X, y, tmp_path / "r.html", test=far, cv=2, baseline=KNeighborsClassifier(1))
    source = Page(tmp_path / "r.html").source
    assert "without 1 risk of 0 or 1 (1 wrong)" in source and "some risks too extreme" in source
    assert "without 61 risks of 0 or 1" in source
