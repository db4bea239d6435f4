"""The pool of the zoo's models."""

import numpy as np
import pandas as pd
import pytest
from latentzoo.auto.pool import Pool, spread_around
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import log_loss

import latentzoo as lz
from latentzoo.tables.ranks import NormalScores

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"chains": 2, "draws": 50, "tune": 20, "thin": 1}


def rings(n_rows, seed):
    """Classes with one mean and different spreads, which LDA cannot tell apart."""
    y = np.arange(n_rows) % 2
    return np.random.default_rng(seed).normal(size=(n_rows, 3)) * np.array([1, 3])[y, None], y


def test_the_weights_posterior_matches_a_grid():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    evidence = rng.normal(size=(2, 2, 60))
    evidence[0, y, np.arange(60)] += 1
    pool = Pool(evidence, np.log([0.5, 0.5]), y, np.ones(60), 0.5)
    axis = np.arange(0.005, 3, 0.01)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    margin = grid @ (evidence[:, y, np.arange(60)] - evidence[:, 1 - y, np.arange(60)])
    mass = special.softmax(
        special.log_expit(margin).sum(axis=1) + stats.norm(0.5, 0.5).logpdf(grid).sum(axis=1)
    )
    mean, sd = mass @ grid, np.sqrt(mass @ grid**2 - (mass @ grid) ** 2)
    draws = pool.sample(rng, chains=200, draws=20, tune=20)
    error = draws.reshape(200, 20, 2).mean(axis=1).std(axis=0) / np.sqrt(200)
    assert (np.abs(draws.mean(axis=0) - mean) < 4 * error).all()
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.08)  # four errors at an ESS of 1,250
    np.testing.assert_allclose(pool.mode(), grid[mass.argmax()], atol=0.01)


def test_added_spread_keeps_the_mean():
    probability = np.tile(np.array([0.9, 0.07, 0.03])[:, None], (500, 1, 1))
    draws = spread_around(probability, np.random.default_rng(0).normal(size=probability.shape))
    np.testing.assert_allclose(draws.mean(axis=0), probability[0], atol=1e-4)
    assert draws[:, 0].std() > 0.05


def test_normal_scores_follow_the_ranks_and_keep_going_beyond_them():
    x = np.random.default_rng(0).lognormal(size=(500, 1))
    scores = NormalScores.of(x, np.ones(500))
    np.testing.assert_allclose(scores(x), special.ndtri((stats.rankdata(x)[:, None] - 0.5) / 500), atol=0.15)
    assert np.all(np.diff(scores(np.array([[x.max()], [100.0], [1000.0]]))[:, 0]) > 0)


@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
def test_members_on_ranks_take_grades_and_floors_as_numbers():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = pd.DataFrame(
        {"grade": rng.binomial(4, 0.3 + 0.3 * y), "dose": np.maximum(rng.normal(5 + y), 5).round(1)}
    ).assign(ward=rng.choice(["a", "b", "c"], 200))
    pool = lz.AutoClassifier(["lda"], cv=2, inference="em", random_state=0).fit(X, y)
    assert list(pool.members_["lda"].kinds_.values()) == ["ordinal", "floored", "categorical"]
    assert list(pool.members_["lda on ranks"].kinds_.values()) == ["continuous", "continuous", "categorical"]
    at_floor, under = (pool.predict_proba(X.assign(dose=dose)) for dose in (5.0, 3.0))
    np.testing.assert_allclose(under, at_floor)


def test_the_weight_goes_to_the_model_that_suits_the_data():
    candidates = {
        "lda": lz.GaussianClassifier("tied", **QUICK),
        "qda": lz.GaussianClassifier("full", **QUICK),
    }
    pool = lz.AutoClassifier(candidates, ranks=False, random_state=0).fit(*rings(400, 0))
    X, y = rings(2000, 1)
    truth = np.column_stack([stats.norm(0, sd).logpdf(X).sum(axis=1) for sd in (1, 3)])
    assert pool.weights_.index[0] == "qda"
    assert log_loss(y, pool.predict_proba(X)) < log_loss(y, special.softmax(truth, axis=1)) + 0.03


def test_intervals_carry_the_members_uncertainty():
    X, y = rings(60, 0)
    pool = lz.AutoClassifier(
        [lz.GaussianClassifier(**QUICK)], ranks=False, prior=lz.PoolPrior(1e-6), random_state=0
    )
    pooled = pool.fit(X, y).predict_draws(X).std(("chain", "draw"))
    own = pool.members_["GaussianClassifier"].predict_draws(X).std(("chain", "draw"))
    np.testing.assert_allclose(pooled, own, atol=0.005)


def test_a_failing_candidate_is_named_and_the_rest_go_on():
    candidates = {
        "good": lz.GaussianClassifier(inference="em"),
        "bad": lz.MixtureDiscriminantClassifier(1, rank=3),
    }
    with pytest.warns(FitFailedWarning, match="'bad' failed.*rank=3"):
        pool = lz.AutoClassifier(candidates, ranks=False, random_state=0).fit(*rings(60, 0))
    assert list(pool.members_) == ["good"]
    assert list(pool.failures_) == ["bad"]


def test_members_must_be_the_zoos_own():
    with pytest.raises(lz.InputError, match="not one of the zoo's"):
        lz.AutoClassifier([RandomForestClassifier()]).fit(*rings(60, 0))
