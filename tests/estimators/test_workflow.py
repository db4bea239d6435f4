"""`to_idata` and `predictive=True`: a fit handed to ArviZ and to PyMC."""

import subprocess
import sys

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import latentzoo as lz
from tests.estimators.support import (
    CLASSES,
    COLUMNS,
    Case,
    assert_same_answers,
    new_rows,
    noticed,
    refused,
    specimens,
    with_gaps,
)
from tests.harness.cases import INTERPRETED
from tests.zoo import SHORT

OF_THE_PRIOR = {"observed_data", "prior", "prior_predictive"}
OF_THE_FIT = {"observed_data", "posterior", "sample_stats", "log_likelihood", "posterior_predictive"}
CALIBRATORS = [lz.LogLinearCalibrator(scores="logit"), lz.DirichletCalibrator(), lz.CouplingCalibrator()]


def uneven():
    """With gaps, and with rows that have no label."""
    X, y = specimens()
    return with_gaps(X, 0.1), y.mask(np.arange(len(y)) % 7 == 0)


def margins(seed=0):
    _, y = specimens(seed=seed)
    noise = np.random.default_rng(seed).normal(size=(len(y), 3))
    return pd.get_dummies(y).astype(float) * 2 - 1 + noise, y


def test_every_group_is_there_on_the_users_index_and_in_the_users_units(sampled_generative):
    X, y = specimens()
    fitted = sampled_generative.fitted
    tree = fitted.to_idata(X, y, prior_draws=30)
    assert set(tree.children) == OF_THE_FIT | OF_THE_PRIOR | {"log_prior"}
    for group in ("observed_data", "log_likelihood", "prior_predictive", "posterior_predictive"):
        assert tree[group]["obs"].to_numpy().tolist() == X.index.tolist()
    pd.testing.assert_frame_equal(
        tree["observed_data"]["x"].to_pandas(), X, check_names=False, check_index_type=False
    )
    assert np.take(CLASSES, tree["observed_data"]["y"]).tolist() == y.tolist()
    assert tree["posterior"].equals(fitted.idata_["posterior"])
    assert tree["log_likelihood"].to_dataset().equals(fitted.log_likelihood(X, y))
    assert {name: v.dims for name, v in tree["prior"].items()} == {
        name: v.dims for name, v in tree["posterior"].items()
    }
    assert tree["prior"].sizes["draw"] == 30


def test_replicates_are_drawn_given_the_row():
    X, y = specimens()
    fitted = lz.GaussianClassifier(chains=2, draws=500, random_state=0).fit(X, y)
    again = fitted.to_idata(X, y, prior_draws=2)["posterior_predictive"]
    probability = fitted.predict_proba(X)
    counts = np.eye(3)[again["y"].to_numpy().reshape(1000, -1)].sum(axis=0)
    tail = np.minimum(
        stats.binom.cdf(counts, 1000, probability), stats.binom.sf(counts - 1, 1000, probability)
    )
    assert tail.min() > 1e-3 / tail.size
    means = fitted.idata_["posterior"]["mean"].mean(("chain", "draw")).sel(category=y.to_numpy()).to_numpy()
    error = again["x"].std(("chain", "draw")) / np.sqrt(1000)
    assert (np.abs(again["x"].mean(("chain", "draw")) - means) < 4.5 * error).all()


@pytest.mark.slow
def test_the_log_prior_is_pymcs_in_the_users_units(sampled_generative):
    X, y = specimens()
    X = X.assign(tint=X["tint"].round())  # ties, and not grades
    fitted = sampled_generative.brief(kinds=None).fit(X, y)
    ours = fitted.to_idata(X, y, prior_draws=2)["log_prior"]
    with fitted.to_pymc(X, y):
        theirs = pm.stats.compute_log_prior(
            fitted.raw_idata_, extend_inferencedata=False, progressbar=False, compile_kwargs=dict(INTERPRETED)
        )
    assert set(ours) == set(theirs)
    for name, term in theirs.items():
        np.testing.assert_allclose(ours[name], term.sum(term.dims[2:]), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("table", [specimens, uneven])
def test_arviz_runs_its_workflow(table):
    plt.switch_backend("agg")
    X, y = table()
    settings = {"chains": 2, "draws": 300, "random_state": 0}
    trees = {
        kind: lz.GaussianClassifier(kind, **settings).fit(X, y).to_idata(X, y) for kind in ("tied", "diag")
    }
    tree = trees["tied"]
    sensitivity = az.psense_summary(tree, var_names=["class_prob"], likelihood_var_names=["joint"])
    assert len(sensitivity) == 3 and (sensitivity["likelihood"] > sensitivity["prior"]).all()
    for figure in (
        az.plot_prior_posterior(tree, var_names=["class_prob"]),
        az.plot_ppc_dist(tree, var_names=["x"], cols=["feature"]),
        az.plot_ppc_dist(tree, var_names=["x"], cols=["feature"], group="prior_predictive"),
        az.plot_ppc_pava(tree, var_names=["y"], data_type="categorical"),
    ):
        panels = figure.viz["figure"].item().axes
        assert sum(panel.has_data() for panel in panels) in (3, 4)  # one for each class, or each feature
    plt.close("all")
    ranking = az.compare(trees, var_name="conditional", round_to="none")
    assert ranking.index.tolist() == ["tied", "diag"]  # the features are correlated within classes


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("gap", [0, 1000])
def test_arviz_compares_models_that_are_certain_of_some_rows(gap):
    X, y = lz.datasets.load("iris")
    X = X.add(gap * (y == "setosa"), axis=0)
    fits = {kind: lz.GaussianClassifier(kind, random_state=0).fit(X, y) for kind in ("tied", "diag")}
    trees = {kind: fitted.to_idata(X, y, prior_draws=2) for kind, fitted in fits.items()}
    elpd = az.compare(trees, var_name="conditional", round_to="none")["elpd"]
    for kind, tree in trees.items():  # plain importance sampling, which smoothing changes only a little
        plain = -np.log(np.exp(-tree["log_likelihood"]["conditional"]).mean(("chain", "draw"))).sum()
        assert elpd[kind] == pytest.approx(float(plain), rel=0.1)


def test_power_scaling_the_prior_moves_the_class_shares_as_the_closed_form_says():
    X, y = specimens()
    prior = lz.MixturePrior(concentration={"red": 20, "green": 5, "blue": 5})
    tree = lz.GaussianClassifier("tied", prior=prior, random_state=0).fit(X, y).to_idata(X, y, prior_draws=2)
    shares = tree["posterior"]["class_prob"].to_numpy().reshape(-1, 3)
    weights = softmax(0.3 * tree["log_prior"]["class_prob"].to_numpy().ravel())
    alpha = y.value_counts()[CLASSES].to_numpy() + 1.3 * (np.array([5, 5, 20]) - 1) + 1
    error = shares.std(axis=0) * np.sqrt(weights @ weights)
    assert (np.abs(weights @ shares - alpha / alpha.sum()) < 4.5 * error).all()


def test_prior_checks_work_before_a_fit(generative):
    X, y = uneven()
    blank = generative.make()
    tree = blank.to_idata(X, y, prior_draws=20)
    assert set(tree.children) == OF_THE_PRIOR
    assert (tree["prior_predictive"]["x"].isnull() == X.isna().to_numpy()).all()
    assert tree["prior_predictive"]["labelled_obs"].to_numpy().tolist() == y.dropna().index.tolist()
    assert not hasattr(blank, "classes_")
    assert tree["prior"].equals(generative.brief().fit(X, y).to_idata(X, y, prior_draws=20)["prior"])


@pytest.mark.parametrize("calibrator", CALIBRATORS)
def test_a_calibrator_has_the_groups_for_its_labels(calibrator):
    scores, y = margins()
    tree = calibrator.set_params(**SHORT, random_state=0).fit(scores, y).to_idata(scores, y, prior_draws=20)
    assert set(tree.children) == OF_THE_FIT | OF_THE_PRIOR | {"log_prior", "constant_data"}
    assert list(tree["posterior_predictive"]) == ["y"]
    assert (tree["posterior_predictive"]["y"] == tree["observed_data"]["y"]).mean() > 0.6


def test_a_wrapper_gives_its_calibrators_groups_and_localized_lda_refuses():
    X, y = specimens(seed=1)
    fitted = Case("calibrated", "gibbs").fitted
    conditional = fitted.to_idata(X, y, prior_draws=2)["log_likelihood"]["conditional"]
    own = fitted.predict_draws(X).sel(label=y.to_xarray().rename(index="obs"))
    assert_same_answers(np.exp(conditional), own)
    assert conditional["obs"].to_numpy().tolist() == X.index.tolist()
    with refused("not one PyMC model"):
        Case("llda", "gibbs").fitted.to_idata(X, y)


def test_a_wrapper_takes_the_columns_by_name():
    X, y = specimens()
    wrapper = lz.CalibratedClassifier(
        LinearDiscriminantAnalysis(), lz.LogLinearCalibrator(**SHORT), random_state=0
    )
    first, second = (wrapper.fit(X, y).to_idata(table, y, prior_draws=2) for table in (X, X[COLUMNS[::-1]]))
    assert first["log_likelihood"].equals(second["log_likelihood"])


def test_unweighted_terms_of_a_weighted_fit_are_left_out_with_a_warning():
    X, y = specimens()
    with noticed("log_likelihood is left out", lz.DataWarning):
        Case("gaussian", "gibbs").brief().fit(X, y, np.full(90, 2)).to_idata(X, y, prior_draws=2)


def test_a_prior_that_is_not_known_is_not_passed_off_as_the_fits():
    X, y = specimens()
    case = Case("gaussian", "gibbs")
    for fitted in (
        case.make().fit_from_draws(X, y, case.fitted.idata_),
        case.make(inference="em", prior="flat").fit(X, y),
    ):
        with noticed("about the prior are left out", lz.DataWarning):
            assert not {"prior", "log_prior", "prior_predictive"} & set(fitted.to_idata(X, y).children)


WITHOUT_PYMC = """
import sys
from tests.estimators.support import Case, specimens
from tests.zoo import GENERATIVE

X, y = specimens()
for name in GENERATIVE:
    Case(name, "gibbs").brief().fit(X.round(), y).to_idata(X.round(), y, prior_draws=3)
assert not {"pymc", "pytensor"} & set(sys.modules)
"""


@pytest.mark.slow
def test_to_idata_does_not_import_pymc(pytestconfig):
    command = [sys.executable, "-c", WITHOUT_PYMC]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def pymc_probability(fitted, graph, X=None, **settings):
    with graph:
        if X is not None:
            pm.set_data({"x_data": X})
        tree = pm.sample_posterior_predictive(
            fitted.idata_, var_names=["probability"], progressbar=False, **settings
        )
    return tree["posterior_predictive"]["probability"].mean(("chain", "draw")).to_pandas()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    ("table", "latents", "class_prior"),
    [(specimens, False, None), (specimens, True, [0.1, 0.2, 0.7]), (uneven, False, "uniform")],
)
def test_the_probability_node_gives_predict_proba(sampled_generative, table, latents, class_prior):
    X, y = table()
    fitted = sampled_generative.brief(class_prior=class_prior).fit(X, y)
    graph = fitted.to_pymc(X, y, latents=latents, predictive=True)
    assert_same_answers(pymc_probability(fitted, graph, compile_kwargs=INTERPRETED), fitted.predict_proba(X))
    for new in (new_rows()[COLUMNS[::-1]], with_gaps(new_rows(30), 0.5)):
        theirs = pymc_probability(fitted, graph, new, compile_kwargs=INTERPRETED)
        assert theirs.index.tolist() == new.index.tolist() and theirs.columns.tolist() == CLASSES
        assert_same_answers(theirs, fitted.predict_proba(new))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_the_probability_node_reads_tables_as_predict_proba_does():
    def awkward(X):
        return X.set_axis([400, 500, 600, 700], axis=1).assign(constant=1.0)

    X, y = specimens()
    X, new = awkward(with_gaps(X, 0.05)), awkward(new_rows())
    fitted = Case("gaussian", "gibbs").brief().fit(X, y)
    graph = fitted.to_pymc(X, y, latents=True, predictive=True)
    for table in (new.iloc[:, ::-1], new.to_numpy(), new.set_index([new.index, new.index.str.upper()])):
        theirs = pymc_probability(fitted, graph, table, compile_kwargs=INTERPRETED)
        assert_same_answers(theirs, fitted.predict_proba(new))


@pytest.mark.slow
def test_the_probability_node_also_runs_compiled():
    fitted = Case("hm", "gibbs").briefly_fitted
    graph = fitted.to_pymc(*specimens(), predictive=True)
    new = with_gaps(new_rows(), 0.1).to_numpy()
    assert_same_answers(pymc_probability(fitted, graph, new), fitted.predict_proba(new))


@pytest.mark.slow
@pytest.mark.parametrize("calibrator", CALIBRATORS)
def test_a_calibrators_probability_node_takes_scores_as_they_come(calibrator):
    (scores, y), new = margins(), margins(1)[0][:7]
    fitted = calibrator.set_params(**SHORT | {"draws": 5}, random_state=0).fit(scores, y)
    theirs = pymc_probability(
        fitted, fitted.to_pymc(scores, y, predictive=True), new, compile_kwargs=INTERPRETED
    )
    assert_same_answers(theirs, fitted.predict_proba(new))


def test_graphs_that_have_no_meaning_are_refused():
    X, y = specimens()
    fitted = Case("gaussian", "em").fitted
    with refused("whole numbers"):
        fitted.to_pymc(X, y, np.full(len(y), 0.5), latents=True)
    with fitted.to_pymc(X, y), refused("takes no missing values"):
        pm.set_data({"x_data": with_gaps(X)})
    with fitted.to_pymc(X, y, predictive=True), refused("lacks the column 'mass'"):
        pm.set_data({"x_data": X.rename(columns={"mass": "weight"})})
    with refused("no labelled rows"):
        fitted.to_idata(X, None)
    with refused("not calibrated"):
        Case("calibrated", "em").fitted.to_pymc(X, y, predictive=True)
    with refused("members_"):
        Case("auto", "em").fitted.to_pymc(X, y, predictive=True)
