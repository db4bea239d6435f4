"""The pool of the zoo's models."""

import sys
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import log_loss

import latentzoo as lz
from benchmarks.coverage import judge_intervals, tables
from latentzoo.fitting.pool import candidates, spec
from latentzoo.fitting.specs.regression import CorrectionSpec
from latentzoo.numerics.anchoring import near_mean
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.features import as_features
from latentzoo.tables.ranks import NormalScores
from tests.tables.mixed import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"chains": 2, "draws": 50, "tune": 20, "thin": 1}
NO_CORRECTION = dict.fromkeys(["intercept_sd", "slope_scale", "additive_scale", "radial_scale"], 1e-4)


def rings(n_rows, seed):
    """Classes with one mean and different spreads, which LDA cannot tell apart."""
    y = np.arange(n_rows) % 2
    return np.random.default_rng(seed).normal(size=(n_rows, 3)) * np.array([1, 3])[y, None], y


@pytest.mark.slow
def test_the_weights_posterior_matches_a_grid():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    evidence = rng.normal(size=(2, 60, 2))
    evidence[0, np.arange(60), y] += 1
    members = special.softmax(evidence, axis=2)
    axis, spreads = np.arange(-3, 3, 0.03) + 0.01, stats.gamma(2, scale=0.25).ppf(np.arange(0.5, 100) / 100)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    prior = stats.norm(0.5, spreads[:, None, None]).pdf(grid).prod(axis=2).mean(axis=0)
    grid = special.softplus(6 * grid) / 6
    share_odds = np.log(y.mean() / (1 - y.mean()))
    log_odds = share_odds + grid @ (np.diff(np.log(members + 1e-4))[..., 0] - share_odds)
    mass = special.softmax(special.log_expit((2 * y - 1) * log_odds).sum(axis=1) + np.log(prior))
    mean, sd = mass @ grid, np.sqrt(mass @ grid**2 - (mass @ grid) ** 2)

    settings = {"prior": lz.PoolPrior(0.5, **NO_CORRECTION), "draws": 600, "random_state": 0}
    spec = CorrectionSpec(held_out=dict(zip("ab", members, strict=True)), **settings)
    draws = spec.fit(Dataset.read(rng.normal(size=(60, 1)), y)).idata["posterior"].to_dataset()[["weights"]]
    for ours, exact, method in (
        (draws.mean(("chain", "draw")), mean, "mean"),
        (draws.std(("chain", "draw")), sd, "sd"),
    ):
        assert (np.abs(ours["weights"] - exact) < 4 * az.mcse(draws, method=method)["weights"]).all()


def test_added_spread_keeps_the_mean():
    probability = np.tile(np.array([0.9, 0.07, 0.03])[:, None], (500, 1, 1))
    noisy = probability * np.random.default_rng(0).lognormal(size=probability.shape)
    draws = near_mean(noisy.T, probability[:1].T).T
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
    pool = lz.AutoClassifier(["lda", "nb"], cv=2, inference="em", random_state=0).fit(X, y)
    assert list(pool.members_["lda"].kinds_.values()) == ["ordinal", "floored", "categorical"]
    assert list(pool.members_["lda on ranks"].kinds_.values()) == ["continuous", "continuous", "categorical"]
    at_floor, under = (pool.predict_proba(X.assign(dose=dose)) for dose in (5.0, 3.0))
    assert not np.allclose(under, at_floor)  # a pile is no stated limit


@pytest.mark.slow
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
    """85% of it, as the manual says."""
    X, y = rings(60, 0)
    prior = lz.PoolPrior(1e-6, **NO_CORRECTION)
    pool = lz.AutoClassifier([lz.GaussianClassifier(**QUICK)], prior=prior, random_state=0)
    pooled = pool.fit(X, y).predict_draws(X).to_numpy()
    own = pool.members_["GaussianClassifier"].predict_draws(X).to_numpy() + 1e-4
    spreads = [np.diff(np.log(draws)).std(axis=(0, 1)) for draws in (pooled, own)]
    weight = pool.weights_["weight"].item()
    np.testing.assert_allclose(spreads[0], 0.85 * weight * spreads[1], atol=0.005)


@pytest.mark.slow
def test_a_correction_mends_the_intervals_of_a_wrong_model():
    X, y, new, truth = tables("wavy", 0)
    lda = lz.GaussianClassifier("tied", random_state=0, **QUICK)
    pool = lz.AutoClassifier([lda], random_state=0)
    alone, corrected = (judge_intervals(model.fit(X, y).predict_table(new), truth) for model in (lda, pool))
    assert list(pool.members_) == ["GaussianClassifier"]
    assert alone["coverage"] < 0.6
    assert corrected["coverage"] > 0.85
    assert corrected["score"] < alone["score"] / 2


def test_the_pools_own_graph_and_draws_are_of_its_training_table():
    X, y = rings(60, 0)
    pool = lz.AutoClassifier(["lda", "qda"], ranks=False, inference="em", random_state=0).fit(X, y)
    graph, draws = pool.to_pymc(X, y), pool.to_idata(X, y)["posterior"]
    assert {rv.name for rv in graph.free_RVs} <= set(draws.data_vars)
    np.testing.assert_allclose(
        draws["weights"].sel(member=pool.weights_.index)[0, 0], pool.weights_["weight"]
    )
    with pytest.raises(lz.InputError, match="only for its training table"):
        pool.to_pymc(X[::-1], y[::-1])


@pytest.mark.slow
def test_a_wide_table_is_screened_within_each_fold():
    """Screened once on all the rows, noise would seem to tell the classes apart."""
    X, y = np.random.default_rng(0).normal(size=(60, 600)), np.arange(60) % 2
    pool = lz.AutoClassifier(cv=3, kinds=None, inference="em", random_state=0).fit(X, y)
    assert pool.members_["screened lda"].n_features_in_ == 60
    assert pool.weights_["log_loss"].min() > 0.6


@pytest.mark.slow
def test_out_of_fold_evidence_does_not_leak_the_labels_of_noise():
    """A negative weight and a slope would together recover each fold's own fit."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2400, 40)), rng.integers(2, size=2400)
    pool = lz.AutoClassifier(["lda"], inference="em", random_state=0).fit(X[:400], y[:400])
    alone = lz.GaussianClassifier("tied", inference="em").fit(X[:400], y[:400])
    assert (pool.weights_["weight"] > 0).all()
    assert log_loss(y[400:], pool.predict_proba(X[400:])) < log_loss(y[400:], alone.predict_proba(X[400:]))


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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
def test_a_pool_parses_its_table_once_to_fit_and_once_to_predict(monkeypatch):
    """Every table is turned into numbers by `as_features`, whichever module calls it."""
    calls = []

    def counting(frame, event, argument):
        if event == "call" and frame.f_code is as_features.__code__:
            calls.append(np.shape(frame.f_locals["table"]))

    def tables_read(call, *arguments):
        calls.clear()
        sys.setprofile(counting)
        try:
            call(*arguments)
        finally:
            sys.setprofile(None)
        return calls

    monkeypatch.setattr("latentzoo.fitting.fit.BLOCK_NUMBERS", 1)  # so that the rows go in several blocks
    (X, y), pool = mixed_table(90), lz.AutoClassifier(cv=2, inference="em", random_state=0, n_jobs=1)
    assert tables_read(pool.fit, X, y) == [X.shape]
    assert len(pool.members_) >= 5
    assert tables_read(pool.predict_table, X) == [X.shape]
    assert tables_read(partial(lz.held_out, cv=2, n_jobs=1), pool.set_params(candidates=["lda"]), X, y) == [
        X.shape
    ]


@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
@pytest.mark.parametrize("settings", [{}, {"kinds": {"ward": "categorical"}}, {"site": "ward"}], ids=str)
def test_a_fold_of_a_pool_is_the_pool_of_those_rows(settings):
    """The fold lacks the table's commonest level, and has the others in another order."""
    rng, ward = np.random.default_rng(0), np.repeat(list("abcdcba"), [10, 20, 40, 75, 5, 10, 40])
    X = pd.DataFrame({"ward": ward, "dose": rng.normal(size=200)})
    y = np.isin(ward, ["a", "d"]) ^ (rng.random(200) < 0.1)
    train, test = np.arange(70), np.arange(145, 200)
    member = lz.LogisticClassifier(inference="em", **settings)
    pool = lz.AutoClassifier([member], cv=3, inference="em", random_state=0)
    held = lz.held_out(pool, X, y, cv=[(train, test)], groups=False)
    by_hand = pool.fit(X.iloc[train], y[train], groups=False).predict_proba(X.iloc[test])
    np.testing.assert_allclose(held.probabilities, by_hand, atol=1e-6)


@pytest.mark.slow
def test_on_a_long_table_a_rare_class_is_kept_whole_and_its_share_restored(monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_ROWS", 400)
    monkeypatch.setattr(spec, "_MOST_HELD_OUT", 1000)
    rng = np.random.default_rng(0)
    y = rng.choice(3, 9000, p=[0.7, 0.29, 0.01])
    X = np.array([[0, 0], [1.5, 0], [0, 2]])[y] + rng.normal(size=(9000, 2))
    pool = lz.AutoClassifier(ranks=False, random_state=0).fit(X[:8000], y[:8000])
    for member in pool.fit_.members.values():
        assert member.schema.class_counts[2] == np.sum(y[:8000] == 2) and member.schema.n_rows < 405
    assert len(pool.held_out_.labels) == pytest.approx(1000, abs=2)
    logs = np.log([0.7, 0.29, 0.01]) + X[8000:] @ [[0, 1.5, 0], [0, 0, 2]] - [0, 1.125, 2]
    truth = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    share = truth.mean(axis=0)
    for model in (pool, pool.members_["gaussian"]):  # the intercepts rest on the 1,000 held-out rows
        error = model.predict_proba(X[8000:]).mean(axis=0) - share
        assert (np.abs(error) < 3 * np.sqrt(share * (1 - share) / 1000)).all()
