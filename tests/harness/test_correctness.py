"""Holding NumPy, EM, Gibbs and NUTS to each model's PyMC graph."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from sklearn.base import clone

from latentzoo.inference.em import fit_em
from tests.harness import geweke
from tests.harness.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())


def pymc_density(graph):
    """The joint log density in natural units, as a function of named parameters."""
    graph = remove_value_transforms(graph)
    logp = graph.compile_logp(mode="FAST_COMPILE")
    return lambda parameters: float(logp({v.name: parameters[v.name] for v in graph.value_vars}))


def softmax_jacobian(model, parameters):
    return sum(np.log(parameters[name]).sum() for name, v in model.variables.items() if v.is_simplex)


@every_case
@pytest.mark.parametrize("fast", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["public", "nuts"])
def test_numpy_and_pymc_have_one_density(case, fast):
    density, step = pymc_density(case.graph(fast=fast)), case.model.em_step(case.rows, 1)
    for parameters in case.prior_draws(3, seed=1):
        ours = step(parameters, False)[0] - softmax_jacobian(case.model, parameters)
        assert ours == pytest.approx(density(parameters), rel=1e-8)


@every_case
def test_em_never_falls(case):
    for seed in range(3):
        fit = fit_em(case.model, case.rows, np.random.default_rng(seed), n_init=1, max_iter=60, tol=0)
        assert np.diff(fit.history).min() > -1e-8


@every_case
@pytest.mark.slow
def test_pymc_gradient_vanishes_where_em_stops(case):
    answer = fit_em(case.model, case.rows, np.random.default_rng(0), n_init=1, max_iter=20_000, tol=1e-14).at(
        0
    )
    graph = remove_value_transforms(case.graph())
    moving = [rv for rv in graph.free_RVs if not case.model.variables[rv.name].is_hyperparameter]
    gradient = graph.compile_dlogp(moving, mode="FAST_COMPILE")(
        {v.name: answer[v.name] for v in graph.value_vars}
    )
    parts = np.split(gradient, np.cumsum([answer[rv.name].size for rv in moving])[:-1])
    for rv, part in zip(moving, parts, strict=True):
        value, variable = answer[rv.name], case.model.variables[rv.name]
        slope = part.reshape(value.shape)
        if variable.is_simplex:  # in softmax coordinates, with their Jacobian
            slope = value * slope + 1
            slope = slope - value * slope.sum(axis=-1, keepdims=True)
        elif "feature_bis" in variable.dims:
            slope = slope + slope.swapaxes(-1, -2)
        assert np.abs(slope).max() < 1e-3, rv.name


@every_case
@pytest.mark.slow
def test_gibbs_passes_geweke_and_a_planted_error_fails(case):
    draws = case.prior_draws(1000, seed=2)
    scores = geweke.z_scores(case.model, draws, case.simulate, np.random.default_rng(0))
    assert max(scores.values()) < geweke.LIMIT, scores
    planted = geweke.z_scores(case.with_planted_error(), draws[:400], case.simulate, np.random.default_rng(0))
    assert max(planted.values()) > geweke.LIMIT, planted


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.nuts])
def test_gibbs_and_nuts_agree(name):
    X, y = CASES[name].table()
    means, errors = [], []
    for inference in ("gibbs", "nuts"):
        settings = {"inference": inference, "chains": 2, "draws": 800, "tune": 400, "random_state": 0}
        draws = clone(CASES[name].estimator).set_params(**settings).fit(X, y).predict_draws(X)
        means.append(draws.mean(("chain", "draw")).to_numpy())
        errors.append(az.mcse(draws.to_dataset())["probability"].to_numpy())
    assert (np.abs(means[0] - means[1]) < 4.5 * np.hypot(*errors) + 1e-6).all()
    assert np.hypot(*errors).max() < 0.02  # or the comparison would be too blunt to mean anything


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", ["linear", "non-linear-untied-gaps", "hierarchical", "mda-rank", "qda-t-gaps"]
)
def test_the_public_graph_is_in_the_users_units(name):
    X, y = CASES[name].table()
    fitted = clone(CASES[name].estimator).set_params(chains=1, draws=60, tune=20, random_state=0).fit(X, y)
    with fitted.to_pymc(X, y):
        settings = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
        theirs = pm.compute_log_likelihood(
            fitted.idata_, extend_inferencedata=False, progressbar=False, **settings
        )
        again = pm.sample_posterior_predictive(fitted.idata_, random_seed=0, progressbar=False, **settings)
        prior = pm.sample_prior_predictive(30, random_seed=0, **settings)
    ours = fitted.log_likelihood(X, y)["joint"].sum("obs")
    np.testing.assert_allclose(
        theirs["x"].sum("obs") + theirs["y"].sum(theirs["y"].dims[-1]), ours, rtol=1e-8
    )
    for group in (again["posterior_predictive"], prior["prior_predictive"]):
        median = np.median(group["x"].to_numpy(), axis=(0, 1, 2))
        assert (np.abs(median - np.nanmean(X, axis=0)) < np.nanstd(X, axis=0)).all()
