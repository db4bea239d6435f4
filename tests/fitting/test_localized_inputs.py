"""Localized LDA's invariants, and its answers to awkward tables and bad settings."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

import latentzoo as lz
from tests.fitting.test_localized import PRIOR, blobs, model, untuned

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def iris():
    X, y = lz.datasets.load("iris")  # measured to 0.1 cm, so many distances are tied
    fitted = model(inference="gibbs", draws=50).fit(X[::2], y[::2])
    return X, y, fitted, fitted.predict_proba(X)


def test_a_row_does_not_depend_on_its_batch_and_is_the_mean_of_its_draws(iris):
    X, _, fitted, expected = iris
    draws = fitted.predict_draws(X)
    assert draws.shape == (4, 50, 150, 3)
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), expected, atol=1e-12)
    batch = X[70:73].copy()
    batch.iloc[0, 1:], batch.iloc[2] = np.nan, 1e6
    np.testing.assert_allclose(fitted.predict_proba(batch)[1], expected[71], atol=1e-12)
    assert fitted.typicality(batch)[1] == fitted.typicality(X)[71]


def test_units_column_order_and_threads_change_nothing(iris):
    X, y, _, expected = iris
    moved = X * [1e-6, -3, 1, 1e7] + [0, 5, 1000, 0]
    before = moved.copy()
    fitted = model(inference="gibbs", draws=50, n_jobs=2).fit(moved[::2], y[::2])
    np.testing.assert_allclose(fitted.predict_proba(moved.iloc[:, ::-1].assign(extra=1)), expected, atol=1e-8)
    pd.testing.assert_frame_equal(moved, before)


def test_class_names_number_types_and_idle_columns_change_nothing():
    import polars

    x, y = blobs()
    x = np.round(3 * x)
    expected = model().fit(x, y).predict_proba(x)
    np.testing.assert_allclose(model().fit(x, 2 - y).predict_proba(x)[:, ::-1], expected, atol=1e-9)
    for table in (
        x.astype(int),
        x.astype("float32"),
        polars.DataFrame(x),
        np.c_[x, np.ones(90), x.sum(axis=1)],
    ):
        np.testing.assert_allclose(model().fit(table, y).predict_proba(table), expected, atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"inference": "gibbs", "draws": 25}, {"prior": "flat"}])
def test_weights_are_repeat_counts(settings):
    x, y = blobs(60)
    x[3, 1], weight = np.nan, np.arange(60) % 4
    weighted = model(**settings).fit(x, y, weight)
    repeated = model(**settings).fit(x.repeat(weight, axis=0), y.repeat(weight))
    np.testing.assert_allclose(weighted.predict_proba(x), repeated.predict_proba(x), atol=1e-9)
    np.testing.assert_allclose(weighted.typicality(x), repeated.typicality(x))


def test_saved_model_predicts_identically(iris, tmp_path):
    X, y, _, _ = iris
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    fitted = model(inference="gibbs", draws=25, random_state=None).fit(X, y)
    fitted.save(tmp_path / "model.nc")
    loaded = lz.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(loaded.predict_table(X), fitted.predict_table(X), check_exact=True)
    pd.testing.assert_frame_equal(loaded.search_, fitted.search_)


@pytest.mark.slow
def test_saved_model_predicts_identically_in_a_new_process(iris, tmp_path):
    _, _, fitted, expected = iris
    fitted.save(tmp_path / "model.nc")
    program = "import numpy, latentzoo as lz; "
    program += "numpy.save('p', lz.load('model.nc').predict_proba(lz.datasets.load('iris')[0]))"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), expected)


@pytest.mark.parametrize("kind", ["wide", "repeated", "codes", "constant in a class", "wild cell"])
def test_awkward_tables_beat_a_uniform_guess(kind):
    x, y = blobs(345, 60 if kind == "wide" else 4, gap=2.5)
    train = np.arange(45)
    if kind == "repeated":
        train = train.repeat(8)
    elif kind == "codes":
        x = np.clip(np.round(x / 2), 0, 2)
    elif kind == "constant in a class":
        x[y == 0, 3] = 0
    fitted = model(inference="gibbs", draws=25)
    if kind == "wild cell":
        x[7, 3] = -999
        with pytest.warns(lz.DataWarning, match="-999"):
            fitted.fit(x[train], y[train])
    else:
        fitted.fit(x[train], y[train])
    assert log_loss(y[45:], fitted.predict_proba(x[45:])) < 0.75 * np.log(3)


def test_copies_do_not_vouch_for_each_other_unless_chance_explains_them():
    rng = np.random.default_rng(0)
    noise, labels = rng.standard_normal((60, 3)), rng.integers(2, size=60)
    search = model().fit(noise.repeat(10, axis=0), labels.repeat(10)).search_
    assert search.log_loss.min() > 0.5
    switches = rng.integers(2, size=(200, 2))
    either = (switches[:, 0] ^ switches[:, 1]) ^ (rng.random(200) < 0.1)
    found = model().fit(switches, either).predict_proba([[0, 0], [0, 1], [1, 0], [1, 1]])[:, 1]
    np.testing.assert_allclose(found, [0.1, 0.9, 0.9, 0.1], atol=3 * np.sqrt(0.09 / 50))


def test_tiny_classes_keep_their_column_and_get_wide_intervals():
    x, y = blobs(61, n_classes=2)
    x[60], y[60] = [0, 0, 3, 0], 2
    draws = model(inference="gibbs").fit(x, y).predict_draws([[0, 0, 2, 0]]).sel(label=2)
    assert np.ptp(np.quantile(draws, [0.05, 0.95])) > 0.3
    assert model().fit(x, y, y < 2).predict_proba(x).min() > 0
    assert model().fit([[0.0], [1.0]], ["a", "b"]).predict([[0.1], [0.9]]).tolist() == ["a", "b"]


def test_a_stronger_prior_pulls_towards_the_whole_table():
    x, y = blobs()
    strong = untuned(prior=PRIOR.scaled(1e9)).fit(x, y)
    centre = np.array([x[y == k].mean(axis=0) for k in range(3)])
    variance = (((x - centre[y]) ** 2).sum(axis=0) + x.var(axis=0)) / 91
    naive = softmax(-((x[:, None] - centre) ** 2 / variance).sum(axis=2) / 2, axis=1)
    np.testing.assert_allclose(strong.predict_proba(x), naive, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inference": "nuts"}, "no single PyMC model"),
        ({"inference": "gibbs", "prior": "flat"}, "no posterior to sample"),
        ({"n_neighbors": 0}, "n_neighbors must be"),
        ({"gamma": -1}, "gamma must be"),
        ({"kernel": "box"}, "kernel='box'"),
        ({"prior": 3}, "LocalPrior"),
        ({"temperature": None}, "temperature must be"),
        ({"standardize": "no"}, "True or False"),
        ({"class_prior": [1, 2]}, "class_prior"),
        ({"prior": "flat", "n_neighbors": 4}, "default prior"),
        ({"prior": "flat", "n_neighbors": 4, "gamma": 1}, "default prior"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    x, y = blobs()
    with pytest.raises(lz.InputError, match=message):
        model(**settings).fit(x, y).predict(x)


def test_bad_requests_are_refused(iris):
    X, y, fitted, _ = iris
    refusals = {
        "no single PyMC model": lambda: fitted.to_pymc(X, y),
        "mean_rows must be": lambda: lz.LocalPrior(mean_rows=0),
        "no density": lambda: fitted.predict_proba(X, average="density"),
        X.columns[0]: lambda: fitted.predict(X.iloc[:, 1:]),
        "(?i)infinit": lambda: model().fit(X.replace(5.1, np.inf), y),
        "indexes": lambda: model().fit(X, y[::-1]),
        "one class": lambda: model().fit(X[:50], y[:50]),
        "continuous": lambda: model().fit(X, X.iloc[:, 0]),
        "no rows": lambda: model().fit(X[:0], y[:0]),
        "no neighbours": lambda: model().fit([[np.nan], [np.nan], [1], [2]], [0, 1, None, None]),
    }
    for message, request in refusals.items():
        with pytest.raises(lz.InputError, match=message):
            request()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        pytest.param(untuned(inference="gibbs", draws=25, standardize=True), id="untuned"),
        pytest.param(model(), id="em", marks=pytest.mark.slow),
        pytest.param(lz.LocalizedLDA(), id="defaults", marks=pytest.mark.slow),
    ],
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert not failed
