"""`impute` gives the conditional distribution of each missing cell."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

from tests.estimators.brute_force import write_out
from tests.estimators.support import CLASSES, UNIT, Case, assert_same_answers, new_rows, specimens, with_gaps


def conditional(model, row, column, label):
    """The weights of the mixture for one cell and its parts, by the Schur complement of each covariance."""
    seen = ~np.isnan(row)
    with np.errstate(divide="ignore"):
        prior = np.log(model.weight.sum(axis=1) if pd.isna(label) else model.weight[:, CLASSES.index(label)])
    weight = softmax(prior + model.component_log_density(row[None])[..., 0], axis=1) / len(prior)
    inverse, cross = np.linalg.inv(model.scale[:, :, seen][..., seen]), model.scale[:, :, column][..., seen]
    gap = row[seen] - model.mean[..., seen]

    def product(left, right):
        return np.einsum("sci,scij,scj->sc", left, inverse, right)

    centre = model.mean[..., column] + product(cross, gap)
    variance = model.scale[:, :, column, column] - product(cross, cross)
    if model.df is None:
        return weight, stats.norm(centre, np.sqrt(variance))
    df = model.df + seen.sum()
    return weight, stats.t(df, centre, np.sqrt(variance * (model.df + product(gap, gap)) / df))


def test_means_and_interval_ends_match_the_closed_form(generative):
    classifier, model = generative.briefly_fitted, write_out(generative.briefly_fitted)
    X, y = (part.iloc[:4].copy() for part in specimens(20, seed=1))
    X.iloc[0, 1], X.iloc[1, [0, 2]], X.iloc[2], y.iloc[[0, 2]] = np.nan, np.nan, np.nan, None
    mean, lower, upper = classifier.impute(X, y, ci_prob=0.8)
    for part in (mean, lower, upper):
        pd.testing.assert_frame_equal(part.where(X.notna()), X, check_exact=True)
    for i, j in np.argwhere(X.isna()):
        weight, parts = conditional(model, X.iloc[i].to_numpy(), j, y.iloc[i])
        assert mean.iloc[i, j] == pytest.approx((weight * parts.mean()).sum(), abs=1e-7 * UNIT[j])
        below = [(weight * parts.cdf(end.iloc[i, j])).sum() for end in (lower, upper)]
        assert below == pytest.approx([0.1, 0.9], abs=1e-4)


@pytest.mark.parametrize("name", ["gaussian", "lcm", "hm"])
def test_intervals_cover_the_removed_cells(name):
    classifier = Case(name, "gibbs").make(draws=15).fit(*specimens(500))
    truth = new_rows(500)
    X = with_gaps(truth)
    _, lower, upper = classifier.impute(X)
    covered = ((lower <= truth) & (truth <= upper)).to_numpy()[X.isna()]
    # Three standard errors, with as much again in variance for the one training table.
    assert covered.mean() == pytest.approx(0.9, abs=3 * np.sqrt(2 * 0.09 / len(covered)))


def test_an_unlabelled_row_is_imputed_under_the_class_prior():
    classifier = Case("gaussian", "em").make(class_prior=[0, 0, 1]).fit(*specimens())
    X = with_gaps(new_rows())
    pd.testing.assert_frame_equal(classifier.impute(X).mean, classifier.impute(X, ["red"] * 20).mean)


def test_the_result_can_be_classified_when_a_column_of_an_array_was_left_out():
    X, y = specimens()
    X = np.c_[np.ones(90), X]
    classifier = Case("gaussian", "em").make().fit(X, y.to_numpy())
    assert_same_answers(classifier.predict_proba(classifier.impute(X).mean), classifier.predict_proba(X), 0)
