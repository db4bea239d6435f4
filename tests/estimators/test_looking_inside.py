"""`simulate`, `explain`, `memberships` and `transform`, against the fitted model written out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tests.estimators.brute_force import write_out
from tests.estimators.support import (
    CLASSES,
    COLUMNS,
    ENGINES,
    Case,
    assert_same_answers,
    new_rows,
    refused,
    specimens,
    with_gaps,
)


def assert_mean_is(values, expected):
    """Within 4.5 standard errors, which allows for the several hundred means that are compared."""
    error = values.std(axis=0) / np.sqrt(len(values))
    assert (np.abs(values.mean(axis=0) - expected) < 4.5 * error).all()


def test_simulated_rows_have_the_fitted_moments(generative):
    classifier, model = generative.briefly_fitted, write_out(generative.briefly_fitted)
    X, y = classifier.simulate(20_000, random_state=0)
    assert X.columns.tolist() == COLUMNS and y.name == "kind"
    for k, label in enumerate(CLASSES):
        weight, x = model.weight[:, k] / len(model.weight), X[y == label].to_numpy()
        assert_mean_is((y == label).to_numpy(), weight.sum())
        weight /= weight.sum()
        centre = np.einsum("sc,sci->i", weight, model.mean)
        assert_mean_is(x, centre)
        gap, inflation = model.mean - centre, 1 if model.df is None else model.df / (model.df - 2)
        spread = np.einsum(
            "sc,scij->ij", weight, inflation * model.scale + gap[..., None] * gap[..., None, :]
        )
        assert_mean_is((x - centre)[:, :, None] * (x - centre)[:, None], spread)


def test_simulation_is_seeded_and_puts_back_constants_and_totals():
    X, y = specimens()
    X = with_gaps(X.assign(total=X["length"] + X["tint"], site=7.0), 0.05).assign(note="2024-05-01")
    classifier = Case("gaussian", "em").make().fit(X, y)
    rows, _ = classifier.simulate(10)
    assert rows.columns.tolist() == [*COLUMNS, "total", "site"]
    assert_same_answers(rows["total"], rows["length"] + rows["tint"], atol=1e-9)
    assert (rows["site"] == 7).all()
    assert rows.equals(classifier.simulate(10)[0])
    assert not rows.equals(classifier.simulate(10, random_state=1)[0])


@pytest.mark.parametrize("label", [None, "green", ["red", None, "blue", "green"]], ids=str)
def test_explain_compares_each_row_with_itself_less_one_feature(costly, label):
    classifier = costly.briefly_fitted
    if not hasattr(classifier, "explain"):
        pytest.skip("This classifier cannot be sure that its member takes a missing cell.")
    X = new_rows().iloc[:4].copy()
    X.iloc[0, 2] = np.nan
    asked = pd.Series(label, X.index, dtype=object).fillna(pd.Series(classifier.predict(X), X.index))

    def chances(table):
        draws = classifier.predict_draws(table).to_numpy().reshape(-1, 4, 3)
        return draws[:, range(4), [CLASSES.index(name) for name in asked]]

    change = np.stack([chances(X) - chances(X.assign(**{name: np.nan})) for name in COLUMNS], axis=2)
    mean, lower, upper = classifier.explain(X, label, ci_prob=0.5)
    pd.testing.assert_frame_equal(mean, pd.DataFrame(change.mean(axis=0), X.index, COLUMNS), atol=1e-9)
    ends = np.percentile(change, [25, 75], axis=0) * (1 if len(change) > 1 else np.nan)
    assert_same_answers([lower, upper], ends, atol=1e-9)


def test_explain_finds_the_feature_that_decides():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    X = rng.normal(size=(600, 3)) + np.outer(y, [0, 3, 0])
    effect = Case("gaussian", "em").make().fit(X, y).explain(X).mean
    assert effect["x1"].mean() > 0.35
    assert effect[["x0", "x2"]].abs().mean().max() < 0.02


def responsibilities(model, X, labels=None):
    """(draw, row, component)."""
    possible = np.ones((len(X), 3)) if labels is None else labels.to_numpy()[:, None] == CLASSES
    with np.errstate(divide="ignore"):
        return softmax(
            np.log(possible @ model.weight) + model.component_log_density(X).swapaxes(1, 2), axis=2
        )


def test_memberships_follow_bayes_rule_in_the_numbering_of_the_summary(generative):
    classifier, (X, y) = generative.briefly_fitted, specimens(10, seed=1)
    X.iloc[0, 1] = np.nan
    model = write_out(classifier, classifier.fit_.datatree(classifier.fit_.by_component))
    for labels in (None, y):
        mean, lower, upper = classifier.memberships(X, labels, ci_prob=0.5)
        expected = responsibilities(model, X, labels)
        # A latent model's component is one analyser, whichever class is seen through it.
        expected = expected.reshape(len(expected), len(X), -1, mean.shape[1]).sum(axis=2)
        assert_same_answers(mean, expected.mean(axis=0))
        ends = np.percentile(expected, [25, 75], axis=0) * (1 if len(expected) > 1 else np.nan)
        assert_same_answers([lower, upper], ends)


def test_a_groups_membership_is_the_sum_of_its_subgroups_in_idata():
    classifier, X = Case("hm", "gibbs").briefly_fitted, new_rows()
    subgroups = responsibilities(write_out(classifier), X, None).mean(axis=0).reshape(len(X), 3, -1)
    assert_same_answers(classifier.memberships(X, level="group").mean, subgroups.sum(axis=1))
    with refused("level='group'", "'component'"):
        Case("cc", "gibbs").fitted.memberships(X, level="group")


@pytest.mark.parametrize("name", ["lcm", "lcm-mixture"])
@pytest.mark.parametrize("engine", ENGINES)
def test_factor_scores_are_the_conditional_means_of_the_factors(name, engine):
    classifier, X = Case(name, engine).briefly_fitted, with_gaps(new_rows(10)).iloc[:5]
    model, posterior = write_out(classifier), classifier.idata_["posterior"]
    shares, (n_draws, n_cells, p) = responsibilities(model, X), model.mean.shape
    loadings = posterior["loadings"].to_numpy().reshape(n_draws, n_cells // 3, p, -1)
    mean, variance = (
        posterior[v].to_numpy().reshape(n_draws, 3, -1) for v in ("factor_mean", "factor_variance")
    )
    expected = np.zeros((len(X), classifier.n_factors_))
    for s, i, c in np.ndindex(shares.shape):
        (k, m), row = divmod(c, n_cells // 3), X.to_numpy()[i]
        seen = ~np.isnan(row)
        surprise = np.linalg.solve(model.scale[s, c][np.ix_(seen, seen)], (row - model.mean[s, c])[seen])
        expected[i] += shares[s, i, c] * (mean[s, k] + variance[s, k] * (surprise @ loadings[s, m, seen]))
    assert_same_answers(classifier.transform(X), expected / n_draws)


def test_discriminant_coordinates_of_one_subclass_each_are_fishers():
    X, y = specimens()
    classifier = Case("mda", "em").make(n_components=1, prior="flat").fit(X, y)
    ours, theirs = classifier.transform(X), LinearDiscriminantAnalysis(solver="eigen").fit(X, y).transform(X)
    theirs -= theirs.mean(axis=0)
    assert_same_answers(ours * np.sign(ours[0] * theirs[0]), theirs)
    gappy = with_gaps(X)
    assert_same_answers(classifier.transform(gappy), classifier.transform(classifier.impute(gappy).mean))
