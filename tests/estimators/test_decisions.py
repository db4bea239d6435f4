"""Decisions under unequal costs, abstention, and the class shares of a batch."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import latentzoo as lz
from tests.estimators.support import CLASSES, Case, assert_same_answers, new_rows, specimens

LOSS = pd.DataFrame([[0, 1, 1], [2, 0, 1], [9, 6, 0]], CLASSES, CLASSES)


def test_a_loss_matrix_gives_the_decision_of_least_expected_cost(case):
    classifier, X = case.fitted, new_rows(60)
    probability = pd.DataFrame(classifier.predict_proba(X), X.index, CLASSES)
    risk = pd.DataFrame(
        {k: sum(probability[truth] * LOSS.loc[truth, k] for truth in CLASSES) for k in CLASSES}
    )
    best = risk.idxmin(axis=1).tolist()
    assert best != classifier.predict(X).tolist()
    assert classifier.predict(X, loss=LOSS.to_numpy()).tolist() == best
    assert classifier.predict(X, loss=LOSS.iloc[::-1, [1, 2, 0]]).tolist() == best

    decided = classifier.decide(X, loss=LOSS, abstain_cost=0.3)
    too_risky = risk.min(axis=1) > 0.3
    assert 0 < too_risky.sum() < len(X)
    assert decided["label"].tolist() == best
    assert decided["abstain"].equals(too_risky)
    assert decided["decision"].tolist() == [None if no else k for k, no in zip(best, too_risky, strict=True)]
    assert_same_answers(decided["expected_loss"], risk.min(axis=1), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"class_prior": "uniform"}, {"average": "density"}])
def test_the_default_loss_is_the_chance_of_a_mistake(options):
    classifier, X = Case("cc", "gibbs").fitted, new_rows()
    decided = classifier.decide(X, **options)
    assert decided["decision"].tolist() == classifier.predict(X, **options).tolist()
    assert_same_answers(decided["expected_loss"], 1 - classifier.predict_proba(X, **options).max(axis=1))


def test_class_shares_match_their_posterior_on_a_grid():
    X, y = specimens()
    classifier = lz.GaussianClassifier(inference="em").fit(X, y == "blue")
    batch = new_rows(40)
    likelihood = classifier.predict_proba(batch, class_prior="uniform")
    grid = np.linspace(0, 1, 2001)
    density = (np.c_[1 - grid, grid] @ likelihood.T).prod(axis=1)
    density /= density.sum()
    expected = [density @ grid, *np.interp([0.1, 0.9], density.cumsum(), grid)]
    # 4,000 draws with a spread of 0.1, half of them effective, put a quantile within about 0.004.
    assert_same_answers(classifier.estimate_class_shares(batch, 0.8).loc[True], expected, atol=0.015)


def test_class_shares_follow_the_batch_and_serve_as_its_prior(costly):
    truth = [0.1, 0.2, 0.7]
    classifier = costly.make().fit(*specimens(300))
    X, y = specimens(200, seed=5, shares=truth)
    shares = classifier.estimate_class_shares(X, 0.99)
    assert shares.index.tolist() == CLASSES
    assert shares["share"].sum() == pytest.approx(1)
    assert shares.loc["red", "lower"] > 0.4  # far from the 0.2 of the training rows
    assert (shares["lower"] < truth).all() and (truth < shares["upper"]).all()
    adjusted = classifier.predict_proba(X, class_prior=shares["share"])
    assert log_loss(y, adjusted) < log_loss(y, classifier.predict_proba(X))


def test_class_shares_carry_the_doubt_about_the_classifier():
    X, y = specimens(30)
    batch = specimens(1000, seed=5)[0]
    plug_in, posterior = (
        Case("gaussian", engine).make().fit(X, y).estimate_class_shares(batch) for engine in ("em", "gibbs")
    )
    assert (posterior["upper"] - posterior["lower"] > 1.5 * (plug_in["upper"] - plug_in["lower"])).all()
