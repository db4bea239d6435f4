"""The powers reach a logarithm, however long the tail."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

import latentzoo as lz

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")


@pytest.mark.parametrize(
    ("sigma", "sign", "shift"), [(2, 1, 0), (3, 1, 0), (3, 1, 100), (3, -1, 0), (5, 1, 0)]
)
def test_lda_on_a_log_normal_column_matches_lda_on_its_logarithm(sigma, sign, shift):
    rng, y = np.random.default_rng(0), np.arange(4500) % 2
    logs = np.c_[sigma * rng.normal(y), rng.normal(size=len(y))]
    X = np.c_[shift + sign * np.exp(logs[:, 0]), logs[:, 1]]
    ours = lz.GaussianClassifier("tied", inference="em").fit(X[:500], y[:500]).predict_proba(X[500:])
    best = LinearDiscriminantAnalysis().fit(logs[:500], y[:500]).predict_proba(logs[500:])
    assert log_loss(y[500:], ours) < log_loss(y[500:], best) + 0.01
