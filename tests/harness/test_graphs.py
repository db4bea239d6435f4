"""Each model's PyMC graph has the density that NumPy gives it, and generates the tables that NumPy does."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats
from sklearn.base import clone

import latentzoo as lz
from latentzoo.inference.priors import draw_prior, log_prior
from latentzoo.inference.protocol import as_draws
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import UNLABELLED
from tests.harness.cases import CASES, GENERATIVE, INTERPRETED, PROBIT

pytestmark = pytest.mark.filterwarnings(
    "ignore::latentzoo.DataNotice",
    "ignore::pymc.exceptions.ImputationWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())
every_generative_case = pytest.mark.parametrize("case", GENERATIVE.values(), ids=GENERATIVE.keys())
LIMIT = 4.5  # standard errors


def pymc_density(graph):
    """The joint log density in natural units, as a function of named parameters."""
    graph = remove_value_transforms(graph)
    logp = graph.compile_logp(mode="FAST_COMPILE")
    return lambda parameters: float(logp({v.name: parameters[v.name] for v in graph.value_vars}))


def softmax_jacobian(model, parameters):
    return sum(np.log(parameters[name]).sum() for name, v in model.variables.items() if v.is_simplex)


@pytest.mark.slow
@every_case
@pytest.mark.parametrize("form", ["collapsed", "weighted", "nuts"])
def test_numpy_and_pymc_have_one_density(case, form):
    rows = case.rows
    if form == "weighted":
        rows = replace(rows, weight=np.random.default_rng(0).uniform(0.3, 3, len(rows)))
    density, step = pymc_density(case.graph(rows, fast=form == "nuts")), case.model.em_step(rows, 1)
    for parameters in case.prior_draws(3, seed=1):
        ours = step(parameters, False)[0] - softmax_jacobian(case.model, parameters)
        assert ours == pytest.approx(density(parameters), rel=1e-8)


def row_latents(model, parameters, x, levels, y, slot, rng):
    """Each row's latent variables at random, and log p(y, x, latents) from the predictive form.

    That is p(y, component) p(x | component), times the conditional density of z or u given the row.
    """
    mixture, n_rows = model.mixture(as_draws(parameters)), len(y)
    component = np.array([np.flatnonzero(mixture.weights[0, k])[s] for k, s in zip(y, slot, strict=True)])
    mean, covariance = mixture.components.mean[0, component], mixture.components.covariance()[0, component]
    total, df = np.log(mixture.weights[0, y, component]).sum(), mixture.df
    latents = {"j": slot, "m": slot if "loadings" in parameters else component}
    for name, column in zip(model.tables.names, levels.T, strict=True):
        total += np.log(parameters[name].reshape(-1, parameters[name].shape[-1])[component, column]).sum()
    for i in range(n_rows if x.size else 0):
        shape = mean[i], covariance[i]
        total += (stats.multivariate_t(*shape, df) if df else stats.multivariate_normal(*shape)).logpdf(x[i])
    pull = np.linalg.solve(covariance, (x - mean)[..., None])[..., 0]
    if df:
        latents["u"] = rng.gamma(2, 0.5, n_rows)
        rate = (df + (pull * (x - mean)).sum(axis=1)) / 2
        total += stats.gamma((df + x.shape[1]) / 2, scale=1 / rate).logpdf(latents["u"]).sum()
    if "loadings" in parameters:
        latents["z"] = rng.normal(size=(n_rows, model.n_factors))
        loadings = parameters["loadings"].reshape(model.n_components, -1, model.n_factors)[slot]
        for i, k in enumerate(y):
            cross = loadings[i] * parameters["factor_variance"][k]
            spread = np.diag(parameters["factor_variance"][k]) - cross.T @ np.linalg.solve(
                covariance[i], cross
            )
            given = stats.multivariate_normal(parameters["factor_mean"][k] + pull[i] @ cross, spread)
            total += given.logpdf(latents["z"][i])
    return latents, total


@every_generative_case
@pytest.mark.slow
def test_the_textbook_graph_has_that_density_too(case):
    """A row of weight 2 is two rows there, and the gaps are latent variables."""
    rng, model = np.random.default_rng(0), case.model
    weighted = replace(case.rows, weight=1.0 + np.arange(len(case.rows)) % 2)
    rows = weighted.take(np.repeat(np.arange(len(weighted)), weighted.weight.astype(int)))
    gaps, unknown = np.isnan(rows.x), rows.y == UNLABELLED
    density = pymc_density(case.graph(weighted, latents=True))
    for parameters in case.prior_draws(2, seed=1):
        x = np.where(gaps, rng.normal(size=gaps.shape), rows.x)
        y = np.where(unknown, rng.integers(3, size=len(x)), rows.y)
        levels = np.where(rows.levels == UNSEEN, rng.integers(2, size=rows.levels.shape), rows.levels)
        latents, ours = row_latents(model, parameters, x, levels, y, rng.integers(model.slots[y]), rng)
        for column, given, whole in zip(rows.layout.tables, rows.levels.T, levels.T, strict=True):
            latents[f"cells_{column.name}_unobserved"] = whole[given == UNSEEN]
        theirs = density(parameters | latents | {"x_unobserved": x[gaps], "y_unobserved": y[unknown]})
        assert ours + sum(log_prior(model, parameters).values()) == pytest.approx(theirs, rel=1e-7)


def pair_statistics(x, y):
    """For each row and class: whether it is the row's, times bounded first and second moments of the row."""
    bounded = np.c_[np.ones(len(x)), np.tanh(x / 2)]
    first, second = np.triu_indices(bounded.shape[1])
    return (np.eye(3)[y][:, :, None] * (bounded[:, first] * bounded[:, second])[:, None]).reshape(len(x), -1)


def assert_same_means(first, second):
    error = np.sqrt(first.var(axis=0) / len(first) + second.var(axis=0) / len(second))
    assert (np.abs(first.mean(axis=0) - second.mean(axis=0)) <= LIMIT * error).all()


def forward_cells(graph, rows):
    """The graph's tensor of the rows' `x`, with their level numbers beside it."""
    names = ["x", "levels", *(f"cells_{column.name}" for column in rows.layout.tables)]
    return pt.concatenate(
        [graph[name].reshape((len(rows), -1)) for name in names if name in graph.named_vars], 1
    )


@pytest.mark.parametrize("case", (GENERATIVE | PROBIT).values(), ids=(GENERATIVE | PROBIT).keys())
@pytest.mark.parametrize("form", ["collapsed", "weighted", "textbook"])
@pytest.mark.slow
def test_pairs_sampled_forwards_are_those_of_simulate(case, form):
    rng, rows = np.random.default_rng(0), case.rows.take(np.arange(480) % len(case.rows))
    rows = replace(rows, weight=rows.weight * (1.5 if form == "weighted" else 1))
    parameters = case.model.initial(case.rows, rng)  # its classes lie apart, which a prior draw's may not
    graph = case.graph(rows, latents=form == "textbook")
    graph = pm.do(graph, {rv.name: parameters[rv.name] for rv in graph.free_RVs if rv.name in parameters})
    x, y = pm.draw([forward_cells(graph, rows), graph["y"]], 10, 0, **INTERPRETED)
    mixture = replace(case.model.mixture(as_draws(parameters)), layout=replace(rows.layout, codes={}))
    ours = mixture.simulate(np.zeros(20_000, int), rng)
    our_x, our_y = np.c_[np.nan_to_num(ours.x), ours.levels], ours.y
    if form != "textbook":  # there, the components were drawn given the levels that are seen
        whole = (rows.levels != UNSEEN).all(axis=1)
        x, y, rows = x[:, whole], y[:, whole[rows.y != UNLABELLED]], rows.take(whole)
    known = np.ones(len(rows), bool) if form == "textbook" else rows.y != UNLABELLED
    assert_same_means(pair_statistics(np.vstack(x[:, known]), y.ravel()), pair_statistics(our_x, our_y))
    if not known.all():
        assert_same_means(np.tanh(np.vstack(x[:, ~known])), np.tanh(our_x))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["calibration-log-linear", "calibration-dirichlet"])
def test_a_calibrators_labels_sampled_forwards_follow_its_scores(name):
    case, rng = CASES[name], np.random.default_rng(0)
    parameters, known = case.prior_draws(2, seed=4)[0], case.rows.y != UNLABELLED
    graph = pm.do(case.graph(), parameters)
    scores = graph["support"][known] if "support" in graph.named_vars else graph["log_scores"]
    x, y = pm.draw([scores, graph["y"]], 300, 0, **INTERPRETED)
    ours = [case.simulate(parameters, rng).take(known) for _ in range(300)]
    our_x = np.vstack(
        [rows.x if "support" in graph.named_vars else case.model.floored(rows.x) for rows in ours]
    )
    our_y = np.concatenate([rows.y for rows in ours])
    assert_same_means(pair_statistics(np.vstack(x), y.ravel()), pair_statistics(our_x, our_y))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("regression")])
def test_a_regressions_labels_sampled_forwards_follow_its_predictions(name):
    case = CASES[name]
    parameters, graph = case.prior_draws(2, seed=4)[0], case.graph()
    graph = pm.do(graph, {rv.name: parameters[rv.name] for rv in graph.free_RVs})
    shares = np.eye(3)[pm.draw(graph["y"], 1000, 0, **INTERPRETED)].mean(axis=0)
    chance = case.probability(parameters, case.rows)[case.rows.y != UNLABELLED]
    assert (np.abs(shares - chance) <= LIMIT * np.sqrt(chance * (1 - chance) / 1000) + 2e-3).all()


@pytest.mark.slow
def test_lda_classifies_the_irises_that_pymc_generates_as_well_as_its_own():
    X, y = lz.datasets.load("iris")
    fitted = lz.GaussianClassifier("tied", chains=1, draws=20, random_state=0).fit(X, y)
    with fitted.to_pymc(X, y):
        new = pm.sample_posterior_predictive(
            fitted.idata_, random_seed=0, progressbar=False, compile_kwargs=INTERPRETED
        )["posterior_predictive"]
    theirs = fitted.score(new["x"].to_numpy().reshape(-1, 4), fitted.classes_[new["y"].to_numpy().ravel()])
    ours = fitted.score(*fitted.simulate(3000))
    assert theirs == pytest.approx(ours, abs=LIMIT * np.sqrt(2 * ours * (1 - ours) / 3000))


def assert_same_distributions(first, second):
    """Each parameter alone, and the log prior, which sees how they go together."""
    chances = [
        stats.ks_2samp(
            first[name].reshape(len(first[name]), -1), second[name].reshape(len(second[name]), -1)
        ).pvalue
        for name in first
    ]
    assert np.concatenate(chances).min() > 1e-3 / np.concatenate(chances).size


def stacked(model, draws):
    arrays = {name: np.array([draw[name] for draw in draws]) for name in model.variables}
    return arrays | {"log prior": np.array([sum(log_prior(model, draw).values()) for draw in draws])}


def numpy_prior(model, coords, size):
    draws = draw_prior(model, coords, size, np.random.default_rng(0))
    return stacked(model, [{name: values[i] for name, values in draws.items()} for i in range(size)])


@pytest.mark.parametrize("case", (CASES | PROBIT).values(), ids=(CASES | PROBIT).keys())
@pytest.mark.slow
def test_numpy_and_pymc_draw_from_one_prior(case):
    """The Geweke test shows that PyMC's draws are from the prior that is fitted."""
    graph = case.graph()
    assert {rv.name for rv in graph.observed_RVs} <= {
        "x",
        "y",
        "levels",
        "support",
        "side",
    } and not graph.potentials
    theirs = stacked(case.model, case.prior_draws(600, seed=5))
    assert_same_distributions(numpy_prior(case.model, case.coords, 600), theirs)


@pytest.mark.slow
def test_the_prior_for_tied_values_agrees_with_rejection_sampling():
    """It is the prior without ties, times exp(-tr(ties precision) / 2) for each component."""
    case, rng = CASES["pooled-ties"], np.random.default_rng(1)
    assert case.model.tie_scatter.any()
    model = replace(case.model, tie_scatter=np.array([0.6, 0.25, 0, 0]))
    plain = draw_prior(replace(model, tie_scatter=np.zeros(4)), case.coords, 30_000, rng)
    narrowness = np.einsum("scjj,j->s", plain["precision"], model.tie_scatter) / 2
    kept = np.flatnonzero(rng.standard_exponential(len(narrowness)) > narrowness)
    assert 1000 < len(kept) < 10_000  # enough to compare, and few enough that the ties matter
    exact = stacked(model, [{name: values[i] for name, values in plain.items()} for i in kept])
    assert_same_distributions(numpy_prior(model, case.coords, 2000), exact)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["linear", "pooled-ties", "non-linear-untied-gaps", "hierarchical", "mda-rank", "qda-t-gaps"]
)
def test_the_public_graph_is_in_the_users_units(name):
    X, y = CASES[name].table()
    fitted = (
        clone(CASES[name].estimator)
        .set_params(kinds=CASES[name].spec.kinds, chains=1, draws=60, tune=20, random_state=0)
        .fit(X, y)
    )
    with fitted.to_pymc(X, y):
        settings = {"compile_kwargs": INTERPRETED}
        theirs = pm.stats.compute_log_likelihood(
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
