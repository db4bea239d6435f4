"""`idata_` is in the user's units and names, and its chains can be compared."""

import arviz as az
import numpy as np
import pytest

import latentzoo as lz
from tests.estimators.brute_force import write_out
from tests.estimators.support import (
    CLASSES,
    COLUMNS,
    Case,
    assert_same_answers,
    new_rows,
    refused,
    specimens,
)


def test_idata_has_the_users_names_under_every_engine(generative):
    posterior = generative.fitted.idata_["posterior"]
    other = Case(generative.name, "em").fitted.idata_["posterior"]
    assert posterior["feature"].to_numpy().tolist() == COLUMNS
    assert {name: v.dims for name, v in posterior.items()} == {name: v.dims for name, v in other.items()}
    assert all(np.isfinite(values).all() for values in posterior.values())


def test_arviz_summarises_every_variable_by_name(sampled):
    """ArviZ stacks its table along a dim called `label`, so no parameter may have one."""
    if sampled.name == "llda":  # it has no global parameters
        assert not hasattr(sampled.fitted, "idata_")
        return
    posterior = sampled.fitted.idata_["posterior"].to_dataset()
    summary = az.summary(sampled.fitted.idata_, kind="stats", round_to="none")
    assert len(summary) == sum(values[0, 0].size for values in posterior.values())
    assert summary.index.str.contains("green").any()


def test_means_are_in_the_users_units():
    X, y = specimens()
    mean = Case("gaussian", "gibbs").fitted.idata_["posterior"]["mean"].mean(("chain", "draw")).to_pandas()
    assert mean.index.tolist() == CLASSES
    assert ((mean - X.groupby(y).mean()).abs() < X.groupby(y).sem()).all(axis=None)


def test_raw_and_aligned_draws_are_the_same_distributions(sampled_generative):
    classifier, X = sampled_generative.briefly_fitted, new_rows()
    raw, aligned = write_out(classifier, classifier.raw_idata_), write_out(classifier)
    assert_same_answers(raw.log_joint(X), aligned.log_joint(X))


def test_a_small_fit_keeps_its_pointwise_likelihood_for_loo(sampled_generative):
    classifier = sampled_generative.fitted
    joint = classifier.log_likelihood(*specimens())["joint"]
    assert_same_answers(classifier.idata_["log_likelihood"]["joint"], joint, atol=1e-9)
    assert_same_answers(classifier.idata_["sample_stats"]["log_density"], joint.sum("obs"))


def two_colonies():
    """Two classes in each of two distant colonies, so that the components are plain but for their order."""
    rng = np.random.default_rng(0)
    y, colony = np.arange(240) % 2, np.arange(240) // 2 % 2
    return np.c_[9 * colony, 1.5 * y, 6 * colony] + rng.normal(size=(240, 3)), y


def two_factors():
    """Two factors whose variances differ between the classes, which fixes their directions."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    factors = np.array([[1, 0], [-1, 0.5]])[y] + np.array([[2, 0.6], [0.6, 1.5]])[y] * rng.normal(
        size=(400, 2)
    )
    return factors @ [[1, 1, 1, 0.5, 0, 0], [0, 0, 0.3, -0.5, 1, 1]] + 0.4 * rng.normal(size=(400, 6)), y


@pytest.mark.parametrize(
    ("classifier", "data", "variable"),
    [
        (lz.LatentClassifier(2), two_factors, "loadings"),
        (lz.LatentClassifier(1, 2), two_colonies, "offset"),
        (lz.CommonComponentsClassifier(2), two_colonies, "mean"),
        (lz.HierarchicalMixtureClassifier(2), two_colonies, "mean"),
        (lz.MixtureDiscriminantClassifier(2), two_colonies, "mean"),
        (lz.MixtureDiscriminantClassifier(2, rank=1), two_colonies, "coordinates"),
    ],
    ids=["lcm", "lcm-mixture", "cc", "hm", "mda", "mda-rank"],
)
def test_alignment_makes_the_chains_agree_in_arviz(classifier, data, variable):
    classifier.set_params(chains=6, draws=60, tune=40, thin=2, n_init=2, random_state=0, n_jobs=1).fit(
        *data()
    )
    raw, aligned = (
        az.summary(idata, [variable], round_to="none") for idata in (classifier.raw_idata_, classifier.idata_)
    )
    assert raw["sd"].max() > 2 * aligned["sd"].max()  # labels or signs do switch in the raw draws
    assert aligned["r_hat"].max() < 1.1


def test_a_fit_can_be_rebuilt_from_its_own_draws(sampled_generative):
    source = sampled_generative.briefly_fitted
    rebuilt = sampled_generative.make().fit_from_draws(*specimens(), source.idata_)
    assert_same_answers(rebuilt.predict_draws(new_rows()), source.predict_draws(new_rows()))


def test_a_fitted_model_keeps_its_sizes_and_units_when_given_draws():
    """`to_pymc` lends them to any table with the same columns, so the draws come back in them."""
    X, y = specimens()
    classifier = Case("lcm", "gibbs").brief().fit(X, y)
    expected, first_chain = classifier.predict_draws(X)[:1], classifier.idata_.isel(chain=[0])
    classifier.fit_from_draws(X[y != "red"], y[y != "red"], first_chain)
    assert_same_answers(classifier.predict_draws(X), expected)
    assert classifier.n_factors_ == 3
    assert classifier.idata_["posterior"].sizes["chain"] == 1


def test_draws_of_another_model_are_refused():
    case = Case("lcm", "gibbs")
    idata = case.briefly_fitted.idata_.copy(deep=True)
    with refused("shape", "'factor_mean'"):
        case.make(n_factors=2).fit_from_draws(*specimens(), idata)
    with refused("lack 'mean'"):
        Case("gaussian", "gibbs").make().fit_from_draws(*specimens(), idata)
    idata["posterior"]["loadings"][0, 0] = np.nan
    with refused("'loadings'", "NaN"):
        case.make().fit_from_draws(*specimens(), idata)
