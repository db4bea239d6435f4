"""`next_measurement` against closed forms, enumeration, quadrature and simulation."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone

import latentzoo as lz
from tests.estimators.brute_force import write_out
from tests.estimators.support import CLASSES, ORIGIN, UNIT, Case, new_rows, refused, specimens, with_gaps
from tests.tables.mixed import MIXED, MIXED_GENERATIVE, mixed_table
from tests.zoo import GENERATIVE

pytestmark = [
    pytest.mark.filterwarnings(
        "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
    ),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

LOSS = np.array([[0, 1, 2], [4, 0, 1], [6, 3, 0.5]])
EXACT = {"inference": "em", "prior": "flat", "n_jobs": 1}


def doubt(probability, loss):
    """The entropy, or the least expected cost, of probabilities along the last axis."""
    return special.entr(probability).sum(axis=-1) if loss is None else (probability @ loss).min(axis=-1)


def fall(joint, loss):
    """From a table (..., outcome, class)."""
    chance = joint.sum(axis=-1)
    after = doubt(joint / np.maximum(chance[..., None], 1e-300), loss)
    return doubt(joint.sum(axis=-2), loss) - (chance * after).sum(axis=-1)


def blank(X, **cells):
    return pd.DataFrame([dict.fromkeys(X, np.nan) | cells])


def separated(d, n_classes=2):
    """Each class has exactly these moments. `copy` is `a` with a little noise."""
    noise = np.random.default_rng(0).normal(size=(200, 2))
    noise = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(200)
    y = np.repeat(np.arange(n_classes), 200)
    a, extra = np.tile(noise, (n_classes, 1)).T
    return pd.DataFrame({"a": a + d * y, "copy": a + d * y + 0.05 * extra}), y


@cache
def mixed_fit(name, inference="em"):
    """The table has a count too, and a column that is censored on both sides."""
    X, y = mixed_table(300)
    rng, number = np.random.default_rng(1), y.map({"a": 0, "b": 1, "c": 2})
    titre = (5 + number + rng.normal(size=300)).round(3)
    X["titre"] = titre.astype(object).mask(titre < 4.5, "<4.5").mask(titre > 6.5, ">6.5")
    X["visits"] = rng.poisson(3 + 2 * number)
    return clone(MIXED[name]).set_params(inference=inference, n_jobs=1).fit(X, y), X


@pytest.mark.parametrize(("d", "nats"), [(1, 0.1114), (2, 0.3368), (3, 0.5268)])
def test_two_gaussian_classes_have_their_closed_forms(d, nats):
    X, y = separated(d)
    classifier, rows = (
        lz.GaussianClassifier("tied", **EXACT).fit(X, y),
        pd.concat([blank(X), blank(X, a=d / 2)]),
    )
    information = classifier.next_measurement(rows).mean
    assert information["a"].iloc[0] == pytest.approx(nats, abs=0.002)
    assert information["copy"].iloc[1] == pytest.approx(0, abs=1e-6)
    saved = classifier.next_measurement(rows, [[0, 1], [1, 0]]).mean
    assert 0.5 - saved["a"].iloc[0] == pytest.approx(stats.norm.cdf(-d / 2), abs=0.002)


@pytest.mark.parametrize("loss", [None, LOSS])
def test_a_category_is_worth_what_its_table_of_counts_says(loss):
    counts = np.array([[50, 5, 10], [30, 25, 2], [15, 10, 4], [5, 20, 24]])
    level, label = np.repeat(np.argwhere(counts), counts.ravel(), axis=0).T
    X = pd.DataFrame({"colour": np.take(["red", "green", "blue", "grey"], level)})
    X["size"] = np.random.default_rng(0).normal(size=len(X))
    classifier = lz.GaussianClassifier("diag", **EXACT).fit(X, label)
    found = classifier.next_measurement(blank(X), loss).mean
    assert found["colour"][0] == pytest.approx(fall(counts / counts.sum(), loss), abs=1e-9)


@pytest.mark.parametrize("name", GENERATIVE)
@pytest.mark.parametrize(("loss", "shares"), [(None, None), (LOSS, [0.1, 0.3, 0.6])])
def test_means_and_intervals_match_quadrature_under_each_draw(name, loss, shares):
    classifier = Case(name, "gibbs").briefly_fitted
    model = write_out(classifier) if shares is None else write_out(classifier).under(shares)
    X = pd.DataFrame(ORIGIN + UNIT * np.array([[2, np.nan, np.nan, 1], [np.nan] * 4]), columns=[*new_rows()])
    found = np.array(classifier.next_measurement(X, loss, 0.8, class_prior=shares))
    for i, j in np.argwhere(X.isna()):
        grid = np.tile(X.iloc[i], (1500, 1))
        grid[:, j] = ORIGIN[j] + UNIT[j] * np.linspace(-20, 22, len(grid))
        each = fall(special.softmax(model.log_joint(grid), axis=(1, 2)), loss)
        assert_allclose(found[:, i, j], [each.mean(), *np.quantile(each, [0.1, 0.9])], atol=0.005)


@pytest.mark.parametrize("name", [*MIXED_GENERATIVE, "auto"])
def test_every_kind_matches_simulated_rows_put_through_predict_proba(name):
    classifier, X = mixed_fit(name)
    assert set(classifier.kinds_.values()) == {"continuous", "skewed", "categorical", "ordinal", "floored"}
    case, (rows, labels) = blank(X, smoker="yes"), classifier.simulate(12000, random_state=0)
    rows, labels = rows[rows["smoker"] == "yes"], labels[rows["smoker"] == "yes"]
    if name == "auto":  # a member simulates, but the classes' chances are the pool's own
        chances = pd.Series(classifier.predict_proba(case)[0], classifier.classes_)
        rows = pd.concat(rows[labels == k].head(round(2500 * chance)) for k, chance in chances.items())
    found = [classifier.next_measurement(case, loss).mean.iloc[0] for loss in (None, LOSS)]
    for column in X.columns.drop("smoker"):
        after = classifier.predict_proba(rows[["smoker", column]].reindex(columns=X.columns))
        now = after.mean(axis=0)
        # What each row would lose by keeping to the present probabilities, or to the present decision.
        kept = -np.log(now), LOSS[:, (now @ LOSS).argmin()]
        for loss, cost, value in zip((None, LOSS), kept, found, strict=True):
            gain = after @ cost - doubt(after, loss)
            assert value[column] == pytest.approx(gain.mean(), abs=3.5 * stats.sem(gain) + 0.001), column


@pytest.mark.parametrize("n_classes", [2, 8])
@pytest.mark.parametrize("d", [1, 3])
def test_a_pool_values_its_own_probabilities(d, n_classes):
    X, y = separated(d, n_classes)
    pool = lz.AutoClassifier(["lda"], cv=2, inference="em", random_state=0, n_jobs=1).fit(X, y)
    grid = np.linspace(-5, d * n_classes + 5, 1000)
    chance = stats.norm.pdf(grid[:, None], d * np.arange(n_classes)).sum(axis=1)
    joint = chance[:, None] / chance.sum() * pool.predict_proba(pd.DataFrame({"a": grid, "copy": np.nan}))
    assert pool.next_measurement(blank(X)).mean["a"][0] == pytest.approx(fall(joint, None), rel=0.02)


@pytest.mark.parametrize("name", ["lcm", "nb-t", "lda", "auto"])
def test_a_rows_answer_is_its_own_and_is_repeated(name):
    classifier, X = mixed_fit(name, "gibbs")
    X = with_gaps(X.iloc[[0, 1, 2, 3, 4, 5]], 0.6).set_axis(list("fedcba"))
    X = pd.concat([X, X[1:2]])
    found = classifier.next_measurement(X)
    assert all(part.index.equals(X.index) and part.columns.equals(X.columns) for part in found)
    assert (found.lower >= 0).all(axis=None) and (found.upper >= found.lower).all(axis=None)
    assert ((found.mean > 0) == X.isna()).all(axis=None)
    np.testing.assert_array_equal(found, classifier.next_measurement(X))
    for i in (0, 3, 6):
        assert_allclose(np.array(found)[:, [i]], classifier.next_measurement(X.iloc[[i]]), atol=1e-9)


@pytest.mark.parametrize("name", ["hm", "auto"])
def test_the_estimators_class_prior_is_heeded(name):
    X, shares = with_gaps(new_rows(), 0.6), {"red": 0.7, "blue": 0.0, "green": 0.3}
    plain, shifted = (Case(name, "em").make(class_prior=each).fit(*specimens()) for each in (None, shares))
    found = shifted.next_measurement(X).mean
    assert_allclose(found, plain.next_measurement(X, class_prior=shares).mean)
    assert not np.allclose(found, plain.next_measurement(X).mean, atol=0.05)
    assert_allclose(plain.next_measurement(X, class_prior=[0, 0, 1]).mean, 0, atol=1e-9)


def test_an_ordered_label_keeps_its_costs():
    (X, y), order = specimens(), ["red", "blue", "green"]
    loss, rows = pd.DataFrame(LOSS, CLASSES, CLASSES), with_gaps(new_rows(), 0.6)
    fits = [
        lz.GaussianClassifier("full", **EXACT).fit(X, labels)
        for labels in (y, y.astype(pd.CategoricalDtype(order, True)))
    ]
    assert_allclose(*(fit.next_measurement(rows, loss).mean for fit in fits), atol=1e-6)


def test_cells_that_need_no_measuring():
    X, y = mixed_table()
    X["constant"] = 1.0
    classifier = clone(MIXED["gaussian"]).set_params(inference="em").fit(X, y)
    X = X.head(20)
    assert (classifier.next_measurement(X).mean == 0).all(axis=None)
    X = X.assign(constant=np.nan, colour=["mauve", None, *X["colour"][2:]], income=np.nan)
    found = classifier.next_measurement(X.assign(height=np.where(X.index == 5, 1e200, 170)))
    assert "constant" not in found.mean and np.isfinite(found.mean).all(axis=None)
    assert found.mean["colour"][0] == 0 < found.mean["colour"][1]
    assert found.lower.isna().all(axis=None)  # a point estimate


def test_a_measurement_that_cannot_change_the_decision_saves_exactly_nothing():
    always_the_first = [[0, 1, 1], [2, 3, 3], [0.1, 0.3, 0.2]]
    found = Case("hm", "gibbs").briefly_fitted.next_measurement(with_gaps(new_rows()), always_the_first)
    assert not np.any(found)


def test_a_pool_does_not_value_its_site():
    X, y = specimens()
    X["ward"] = np.resize(["north", "south", "east"], len(X))
    pool = Case("auto", "em").make(site="ward").fit(X, y)
    found = pool.next_measurement(pd.concat([blank(X), blank(X, ward="east")])).mean
    assert found["ward"].isna().tolist() == [True, False]
    assert (found.drop(columns="ward") > 0).all(axis=None)
    assert pool.next_measurement(X[:1].assign(ward=None)).mean["ward"].isna().all()


def test_what_cannot_be_answered_is_refused():
    classifier, X = Case("gaussian", "em").fitted, new_rows()
    for cause, options in {
        "3 by 3": {"loss": [[0, 1]]},
        "ci_prob": {"ci_prob": 90},
        "class_prior": {"class_prior": [1]},
    }.items():
        with refused(cause):
            classifier.next_measurement(X, **options)
    with refused("generative"):
        lz.AutoClassifier(["logistic"], cv=2, inference="em").fit(*specimens()).next_measurement(X)
    assert not any(hasattr(kind(), "next_measurement") for kind in (lz.LogisticClassifier, lz.LocalizedLDA))
