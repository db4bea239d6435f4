"""The predict methods agree with one another, and with brute force from the draws."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

from tests.estimators.brute_force import write_out
from tests.estimators.support import (
    CLASSES,
    SHARES,
    Case,
    assert_same_answers,
    new_rows,
    refused,
    specimens,
    with_gaps,
)

OTHER_SHARES = [0.1, 0.2, 0.7]
LOSS = np.array([[0, 1, 1], [2, 0, 1], [9, 6, 0]])


def flat_draws(classifier, X, **options):
    """(draw, row, class)."""
    return classifier.predict_draws(X, **options).to_numpy().reshape(-1, len(X), 3)


def test_predict_proba_is_the_mean_of_the_draws_and_predict_its_argmax(case):
    classifier, X = case.fitted, with_gaps(new_rows())
    draws, probability = classifier.predict_draws(X), classifier.predict_proba(X)
    assert draws.dims == ("chain", "draw", "obs", "label")
    assert draws.shape[:2] == ((1, 1) if case.engine == "em" else (2, 40))
    assert draws["obs"].to_numpy().tolist() == X.index.tolist()
    assert draws["label"].to_numpy().tolist() == CLASSES
    assert_same_answers(probability, draws.mean(("chain", "draw")), atol=1e-12)
    assert_same_answers(np.exp(classifier.predict_log_proba(X)), probability, atol=1e-12)
    assert classifier.predict(X).tolist() == [CLASSES[k] for k in probability.argmax(axis=1)]


@pytest.mark.parametrize(
    "options", [{}, {"loss": LOSS}, {"class_prior": OTHER_SHARES}], ids=["plain", "loss", "class_prior"]
)
def test_the_table_matches_the_draws_row_by_row(sampled, options):
    classifier, X = sampled.fitted, with_gaps(new_rows(), 0.1)
    table = classifier.predict_table(X, 0.8, novel_below=0.3, **options)
    draws = flat_draws(classifier, X, class_prior=options.get("class_prior"))
    costs, typicality = options.get("loss", 1 - np.eye(3)), classifier.typicality(X)
    rows = []
    for own, typical in zip(draws.swapaxes(0, 1), typicality, strict=True):
        mean = own.mean(axis=0)
        best, second, _ = np.argsort(mean @ costs)
        rows.append(
            {
                "label": CLASSES[best],
                "probability": mean[best],
                "lower": np.percentile(own[:, best], 10),
                "upper": np.percentile(own[:, best], 90),
                "agreement": np.mean([(draw @ costs).argmin() == best for draw in own]),
                "runner_up": CLASSES[second],
                "typicality": typical,
                "novel": typical < 0.3,
            }
            | {f"p_{label}": value for label, value in zip(CLASSES, mean, strict=True)}
        )
    pd.testing.assert_frame_equal(table, pd.DataFrame(rows, X.index), atol=1e-10)


def test_a_point_estimate_claims_no_uncertainty(point):
    table = point.fitted.predict_table(new_rows())
    doubt = ["lower", "upper", "agreement"]
    assert table[doubt].isna().all(axis=None)
    assert table.drop(columns=doubt).notna().all(axis=None)


def test_blocks_of_rows_join_up_in_order(sampled, monkeypatch):
    X = with_gaps(new_rows(50), 0.05)
    table, draws = sampled.fitted.predict_table(X), sampled.fitted.predict_draws(X)
    monkeypatch.setattr("latentzoo.fitting.fit.BLOCK_NUMBERS", 1)
    pd.testing.assert_frame_equal(sampled.fitted.predict_table(X), table, atol=1e-9)
    assert_same_answers(sampled.fitted.predict_draws(X), draws, atol=1e-9)


@pytest.mark.parametrize(
    "index",
    [
        [3, 3, 1, 3] * 5,
        pd.MultiIndex.from_product([["x", "y"], range(10)]),
        pd.date_range("2020", periods=20),
    ],
    ids=["repeated", "two levels", "dates"],
)
def test_any_index_is_carried_through(index):
    classifier, X = Case("gaussian", "gibbs").fitted, new_rows().set_axis(index)
    tables = [
        classifier.predict_table(X),
        classifier.decide(X),
        *classifier.explain(X),
        *classifier.impute(X),
    ]
    assert all(table.index.equals(X.index) for table in tables)
    names = [f"{a}, {b}" for a, b in X.index] if X.index.nlevels > 1 else X.index.tolist()  # for NetCDF
    assert classifier.predict_draws(X).indexes["obs"].tolist() == names


def test_draws_densities_and_likelihoods_match_scipy(generative):
    """From `idata_`, so this also shows that aligning and changing units keep every distribution."""
    classifier = generative.briefly_fitted
    X, y = specimens(10, seed=1)
    X.iloc[:2, 1:3], X.iloc[2, 0], X.iloc[3], y.iloc[4] = np.nan, np.nan, np.nan, None
    model = write_out(classifier)
    log_joint = model.log_joint(X)
    assert_same_answers(flat_draws(classifier, X), softmax(log_joint, axis=2), atol=1e-8)
    exact = softmax(logsumexp(log_joint, axis=0), axis=1)
    assert_same_answers(classifier.predict_proba(X, average="density"), exact, atol=1e-8)
    assert_same_answers(classifier.predict_table(X, average="density").iloc[:, -3:], exact)

    shifted = model.under(OTHER_SHARES).log_joint(X)
    assert_same_answers(flat_draws(classifier, X, class_prior=OTHER_SHARES), softmax(shifted, axis=2), 1e-8)
    both = classifier.predict_proba(X, class_prior=OTHER_SHARES, average="density")
    assert_same_answers(both, softmax(logsumexp(shifted, axis=0), axis=1), atol=1e-8)

    possible = y.isna().to_numpy()[:, None] | (y.to_numpy()[:, None] == CLASSES)
    joint, pointwise = logsumexp(log_joint, b=possible, axis=2), classifier.log_likelihood(X, y)
    assert pointwise["obs"].to_numpy().tolist() == X.index.tolist()
    assert_same_answers(pointwise["joint"].to_numpy().reshape(joint.shape), joint)
    conditional = joint - logsumexp(log_joint, axis=2)
    assert_same_answers(pointwise["conditional"].to_numpy().reshape(joint.shape), conditional)


def test_a_model_without_a_density_cannot_average_one():
    with refused('average="probability"'):
        Case("llda", "em").fitted.predict_proba(new_rows(), average="density")


def test_a_class_prior_multiplies_the_odds(case):
    classifier, X = case.fitted, new_rows()
    even, other = (flat_draws(classifier, X, class_prior=shares) for shares in ("uniform", OTHER_SHARES))
    expected = even * OTHER_SHARES
    assert_same_answers(other, expected / expected.sum(axis=2, keepdims=True), atol=1e-9)
    # The training shares change little: only by the prior's pull on them, and their own uncertainty.
    assert_same_answers(classifier.predict_proba(X, class_prior=SHARES), classifier.predict_proba(X), 0.03)


def test_a_class_prior_can_be_given_by_label_or_rule_a_class_out(point):
    classifier, X = point.fitted, new_rows()
    by_label = {"red": 0.7, "blue": 0.1, "green": 0.2}
    expected = classifier.predict_proba(X, class_prior=OTHER_SHARES)
    for shares in (by_label, pd.Series(by_label)):
        assert_same_answers(classifier.predict_proba(X, class_prior=shares), expected, atol=1e-12)
    far = pd.concat([X, X * 1e3])
    assert_same_answers(classifier.predict_proba(far, class_prior=[0, 0, 1]), np.eye(3)[[2] * 40], atol=0)


def test_the_constructors_class_prior_is_the_default_one(point):
    if not point.has("class_prior"):
        pytest.skip("This classifier takes a class prior only when it predicts.")
    classifier, X = point.make(class_prior=OTHER_SHARES).fit(*specimens()), new_rows()
    for own, theirs in ((None, OTHER_SHARES), ("uniform", "uniform")):
        expected = point.fitted.predict_proba(X, class_prior=theirs)
        assert_same_answers(classifier.predict_proba(X, class_prior=own), expected, atol=1e-12)
