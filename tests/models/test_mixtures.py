"""What is particular to the Gaussian classifier and the mixture classifiers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import latentzoo as lz
from latentzoo.numerics.mixtures import fitting
from tests.harness import geweke
from tests.harness.cases import CASES

REFERENCE = Path(__file__).parents[1] / "reference"
LIKELIHOODS = pd.read_csv(REFERENCE / "mixture_loglik.csv").query(
    "model != 'per_class_EEE' or subclasses == 1"
)
COVARIANCE = {
    "shared_covariance": "tied",
    "per_class_EEE": "full",
    "per_class_VVV": "full",
    "per_class_VVI": "diag",
}
FLAT = {"prior": "flat", "inference": "em", "random_state": 0}


@pytest.mark.parametrize(
    "row", list(LIKELIHOODS.itertuples()), ids=lambda r: f"{r.dataset}-{r.model}-{r.subclasses}"
)
def test_maximum_likelihood_matches_mclust(row):
    X, y = lz.datasets.load(row.dataset)
    if row.subclasses == 1:
        estimator = lz.GaussianClassifier(COVARIANCE[row.model], **FLAT)
    else:
        start = pd.read_csv(REFERENCE / f"mixture_init_{row.dataset}.csv")["subclass"]
        estimator = lz.MixtureDiscriminantClassifier(
            2, covariance_type=COVARIANCE[row.model], init=start, n_init=1, tol=1e-13, max_iter=20_000, **FLAT
        )
    total = float(estimator.fit(X, y).log_likelihood(X, y)["joint"].sum())
    assert total == pytest.approx(row.loglik_joint, abs=1e-6)


def test_the_baselines_are_lda_qda_and_naive_bayes():
    X, y = lz.datasets.load("wine")
    quadratic = np.column_stack(
        [len(own) * stats.multivariate_normal(own.mean(), own.cov(ddof=0)).pdf(X) for _, own in X.groupby(y)]
    )
    expected = {
        "tied": LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X),
        "full": quadratic / quadratic.sum(axis=1, keepdims=True),
        "diag": GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X),
    }
    for covariance_type, theirs in expected.items():
        ours = lz.GaussianClassifier(covariance_type, **FLAT).fit(X, y).predict_proba(X)
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_reduced_rank_with_one_subclass_gives_fishers_coordinates():
    X, y = lz.datasets.load("crabs")
    ours = lz.MixtureDiscriminantClassifier(1, rank=2, **FLAT).fit(X, y).transform(X)
    theirs = LinearDiscriminantAnalysis(solver="eigen", n_components=2).fit_transform(X, y)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs - theirs.mean(axis=0)), atol=1e-7)


def test_reduced_rank_em_never_lowers_the_likelihood():
    X, y = lz.datasets.make_waveform(200, random_state=0)
    fitted = lz.MixtureDiscriminantClassifier(3, rank=2, **FLAT).fit(X, y)
    means = fitted.idata_["posterior"]["mean"].to_numpy()[0, 0]
    assert np.diff(fitted.history_).min() > -1e-8
    assert np.linalg.matrix_rank(means - means.mean(axis=0), tol=1e-8) == 2


@pytest.mark.parametrize("seed", range(3))
def test_two_stages_give_each_class_at_least_the_likelihood_of_common_components(seed):
    X, y = lz.datasets.make_local_processes(600, process_distance=3.0, class_distance=1.0, random_state=seed)
    settings = {"init": (X.iloc[:, 0] > X.iloc[:, 0].median()).astype(int), "n_init": 1, **FLAT}
    common = lz.CommonComponentsClassifier(2, **settings).fit(X, y)
    hierarchical = lz.HierarchicalMixtureClassifier(2, algorithm="two-stage", prune=False, **settings).fit(
        X, y
    )
    gain = (hierarchical.log_likelihood(X, y) - common.log_likelihood(X, y))["joint"].to_numpy().ravel()
    assert (pd.Series(gain).groupby(y.to_numpy()).sum() > 0).all()


@pytest.mark.parametrize("first_stage", ["supervised", "unsupervised"])
def test_pruning_drops_a_subgroup_too_small_for_a_covariance(first_stage):
    rng = np.random.default_rng(0)
    y = np.repeat(["a", "b", "a", "b"], [50, 50, 50, 2])
    X = rng.normal(size=(len(y), 2)) + 20 * (np.arange(len(y)) >= 100)[:, None]
    estimator = lz.HierarchicalMixtureClassifier(2, algorithm="two-stage", first_stage=first_stage, **FLAT)
    assert estimator.fit(X, y).predict_proba([[20, 20]])[0, 0] == pytest.approx(1)
    with pytest.raises(lz.SingularFitError, match="default prior"):
        estimator.set_params(prune=False).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "kind",
    [lz.CommonComponentsClassifier, lz.HierarchicalMixtureClassifier, lz.MixtureDiscriminantClassifier],
)
def test_more_components_than_rows_fit_with_the_prior_and_are_refused_without(kind):
    X, y = np.random.default_rng(0).normal(size=(12, 4)), np.arange(12) % 2
    for inference in ("em", "gibbs"):
        fitted = kind(15, inference=inference, chains=2, draws=20, tune=10, random_state=0).fit(X, y)
        assert np.isfinite(fitted.predict_proba(X)).all()
    with pytest.raises(lz.SingularFitError, match="default prior"):
        kind(15, **FLAT).fit(X, y)


@pytest.mark.slow
def test_pooling_is_strong_for_equal_covariances_and_weak_for_unequal_ones():
    y = np.arange(600) % 3
    X = np.random.default_rng(0).normal(size=(600, 5))
    for inference in ("em", "gibbs"):
        equal, unequal = (
            lz.GaussianClassifier(inference=inference, random_state=0)
            .fit(table, y)
            .idata_["posterior"]["pooling"]
            for table in (X, X * np.array([0.3, 1, 3])[y, None])
        )
        assert float(unequal.median()) < 3
        assert float(equal.median()) > 50


def test_student_t_classes_ignore_outliers():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 2)) + 3 * y[:, None]
    X[:10:2] += 30
    means = {
        df: lz.GaussianClassifier(df=df, kinds=None, inference="em")
        .fit(X, y)
        .idata_["posterior"]["mean"]
        .sel(category=0)
        for df in (None, 4)
    }
    assert float(means[None].min()) > 1
    assert float(np.abs(means[4]).max()) < 0.35  # three standard errors of a mean of 95 rows


@pytest.mark.slow
def test_auto_gives_common_components_enough_for_every_local_class():
    X, y = lz.datasets.make_local_processes(
        900, equal_process_priors=True, class_distance=4.0, random_state=0
    )
    assert lz.CommonComponentsClassifier(inference="em", random_state=0).fit(X, y).n_components_ >= 6


@pytest.mark.slow
def test_the_sampler_for_large_tables_passes_geweke(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_COLLAPSED_ROWS", 0)
    case = CASES["common-components"]
    scores = geweke.z_scores(
        case.model, case.prior_draws(1000, seed=2), case.simulate, np.random.default_rng(0)
    )
    assert max(scores.values()) < geweke.LIMIT, scores
