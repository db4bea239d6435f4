"""A bad argument, a combination without meaning, or a job too large is refused in one sentence."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo import memory
from tests.estimators.support import Case, new_rows, refused, specimens

BAD_VALUES = {
    "inference": ["mcmc", None],
    "prior": ["weak", lz.LatentPrior, {"concentration": 1}],
    "class_prior": ["balanced", [0.5, 0.5], [1, 1, 1], {"blue": 1}],
    "init": ["spectral", [0, 1]],
    "select_by": ["bic"],
    "n_init": [0, 1.5],
    "max_iter": [0, None],
    "tol": [-1, np.nan],
    "chains": [0, True],
    "draws": [0, "many"],
    "tune": [-1],
    "thin": [0, "yes"],
    "random_state": [-1, "seed", 0.5],
    "n_jobs": [0, "all"],
    "n_factors": [0, 2.5, "best"],
    "n_components": [0, -1, 2.5, "best", None],
    "noise": ["shared"],
    "covariance_type": ["spherical"],
    "df": [0, -3, np.inf],
    "rank": [0, "auto"],
    "algorithm": ["fast"],
    "first_stage": ["none"],
    "prune": ["no"],
}


def test_a_bad_value_is_refused_by_name(sampled, subtests):
    for argument in filter(sampled.has, BAD_VALUES):
        for value in BAD_VALUES[argument]:
            with subtests.test(f"{argument}={value!r}"), refused(argument):
                sampled.make(**{argument: value}).fit(*specimens())


@pytest.mark.parametrize(
    ("classifier", "remedy"),
    [
        (lz.LatentClassifier(prior="flat"), 'inference="em"'),
        (lz.GaussianClassifier(prior="flat", inference="nuts"), 'inference="em"'),
        (lz.GaussianClassifier(prior=lz.LatentPrior()), "MixturePrior"),
        (lz.GaussianClassifier(chains=1, draws=1), "Raise draws"),
        (lz.LocalizedLDA(inference="nuts"), 'inference="gibbs"'),
        (lz.HierarchicalMixtureClassifier(algorithm="two-stage"), 'inference="em"'),
        (lz.HierarchicalMixtureClassifier(first_stage="unsupervised"), 'algorithm="two-stage"'),
        (lz.MixtureDiscriminantClassifier(2, rank=1, covariance_type="full"), 'covariance_type="tied"'),
        (lz.MixtureDiscriminantClassifier(1, rank=3), "Lower rank"),
        (lz.MixtureDiscriminantClassifier([2, 2]), "one for each of the classes"),
        (lz.MixtureDiscriminantClassifier({"blue": 2, "green": 2, "rose": 1}), "one for each of the classes"),
        (lz.CommonComponentsClassifier(init=np.zeros(90, int)), "every size given as a number"),
        (lz.CommonComponentsClassifier(2, init=np.arange(90) % 3), "from 0 to n_components - 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_meaningless_combination_is_refused_with_what_to_use(classifier, remedy):
    with refused(remedy):
        classifier.fit(*specimens())


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("predict_proba", {"average": "mean"}, "average='mean'"),
        ("predict_proba", {"class_prior": [0.9, 0.2, -0.1]}, "0 or more"),
        ("predict_proba", {"class_prior": [np.nan, 0.5, 0.5]}, "sum to 1"),
        ("predict_draws", {"class_prior": {"blue": 0.5, "green": 0.3, "rose": 0.2}}, "'rose'"),
        ("predict", {"loss": np.ones((2, 2))}, "3 by 3"),
        ("predict", {"loss": np.full((3, 3), np.inf)}, "finite"),
        ("predict", {"loss": pd.DataFrame(np.ones((3, 3)))}, "must both be the classes"),
        ("predict_table", {"ci_prob": 90}, "ci_prob"),
        ("predict_table", {"novel_below": 5}, "novel_below"),
        ("decide", {"abstain_cost": -1}, "abstain_cost"),
        ("decide", {"average": "mean"}, "average='mean'"),
        ("estimate_class_shares", {"random_state": "seed"}, "random_state"),
        ("explain", {"label": "rose"}, "'rose' was not seen"),
        ("impute", {"y": ["rose"] * 20}, "'rose' was not seen"),
        ("impute", {"y": ["red"]}, "20 rows"),
        ("memberships", {"ci_prob": 0}, "ci_prob"),
        ("log_likelihood", {"y": ["rose"] * 20}, "'rose' was not seen"),
    ],
)
def test_a_bad_argument_of_a_method_is_refused(method, options, cause):
    with refused(cause):
        getattr(Case("gaussian", "gibbs").fitted, method)(new_rows(), **options)


@pytest.mark.parametrize("options", [{"n_samples": 0}, {"n_samples": 2.5}, {"random_state": -1}])
def test_a_bad_argument_of_simulate_is_refused(options):
    with refused(*options):
        Case("gaussian", "em").fitted.simulate(**options)


@pytest.mark.parametrize(
    ("classifier", "setting"),
    [
        (lz.GaussianClassifier(draws=10**7, chains=10**4), "Lower draws"),
        (lz.LocalizedLDA(draws=10**7, chains=10**4), "Lower draws"),
        (lz.LatentClassifier(10**7, inference="em"), "Lower n_components or n_factors"),
        (lz.CommonComponentsClassifier(10**7, inference="em"), "Lower n_components"),
    ],
)
def test_a_fit_too_large_for_memory_is_refused_with_the_estimate(classifier, setting):
    with refused("GB of memory", setting):
        classifier.fit(*specimens())


def test_counts_too_large_to_repeat_are_refused_with_the_estimate():
    doses = np.repeat(np.arange(40.0) ** 0.5, 2)[:, None]
    with refused("GB of memory", "Scale the weights down"):
        lz.CommonComponentsClassifier(2).fit(doses, np.arange(80) % 2, np.full(80, 1e12))


def test_results_too_large_for_memory_are_refused_while_tables_work_in_blocks(monkeypatch):
    classifier, (X, y) = Case("gaussian", "gibbs").fitted, specimens(1000)
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**6)
    with refused("1,000 rows", "predict_table"):
        classifier.predict_draws(X)
    with refused("fewer rows"):
        classifier.log_likelihood(X, y)
    with refused("random sample"):
        classifier.estimate_class_shares(X)
    with refused("10,000,000 rows", "n_samples"):
        classifier.simulate(10**7)
    with refused("400 features", "fewer features"):
        lz.GaussianClassifier().fit(np.random.default_rng(0).normal(size=(6, 400)), [0, 1] * 3)
    assert len(classifier.predict_table(X)) == 1000
