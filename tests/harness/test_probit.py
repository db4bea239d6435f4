"""The probit link against integration on a grid, and against its PyMC graph."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from sklearn.base import clone

from latentzoo.inference.em import fit_em
from latentzoo.inference.priors import log_prior
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import UNLABELLED
from tests.harness.cases import PROBIT
from tests.harness.test_graphs import pymc_density

pytestmark = pytest.mark.filterwarnings(
    "ignore::latentzoo.DataNotice",
    "ignore::pymc.exceptions.ImputationWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)
every_case = pytest.mark.parametrize("case", PROBIT.values(), ids=PROBIT.keys())


def log_joint(model, parameters, rows, white):
    """log p(class, component, cells | factors) as (..., row, class, component), written out cell by cell.

    `white` (..., row or 1, factor) has the factors in standard units about their class's mean.
    """
    n_components, p, layout = model.n_components, model.n_features, rows.layout
    z = parameters["factor_mean"] + np.sqrt(parameters["factor_variance"]) * white[..., None, :]
    mean = np.einsum("...kq,mjq->...kmj", z, parameters["loadings"].reshape(n_components, p, -1))
    mean, sd = mean + parameters["offset"], np.sqrt(parameters["noise_variance"])
    total = np.log(parameters["class_prob"][:, None] * parameters.get("weights", 1.0))
    for j in range(p):
        cell, normal = np.nan_to_num(rows.x[:, j, None, None]), stats.norm(mean[..., j], sd[..., j])
        if j in layout.cuts:
            edges = np.r_[-np.inf, layout.cuts[j], np.inf]
            low, high = edges[cell.astype(int)], edges[cell.astype(int) + 1]
            chance = np.where(
                low > mean[..., j], normal.sf(low) - normal.sf(high), normal.cdf(high) - normal.cdf(low)
            )
            term = np.log(np.maximum(chance, 1e-300))
        else:
            floor = layout.floors.get(j, -np.inf)
            term = np.where(cell <= floor + 1e-9, normal.logcdf(floor), normal.logpdf(cell))
        total = total + np.where(np.isnan(rows.x[:, j, None, None]), 0, term)
    for name, levels in zip(model.tables.names, rows.levels.T, strict=True):
        total = total + np.where(levels == UNSEEN, 0, np.log(parameters[name][:, levels])).T[..., None]
    return total


def by_quadrature(model, parameters, rows):
    """log p(class, cells) as (row, class)."""
    axis = np.linspace(-6, 6, 81)
    grid = np.stack(np.meshgrid(*[axis] * model.n_factors), axis=-1).reshape(-1, 1, model.n_factors)
    mass = special.log_softmax(stats.norm.logpdf(grid).sum(axis=2), axis=0)[..., None, None]
    return special.logsumexp(log_joint(model, parameters, rows, grid) + mass, axis=(0, 3))


def given_labels(log_joints, y):
    """(row, class, ...) with the classes that a row's label rules out removed."""
    allowed = (y[:, None] == np.arange(3)) | (y[:, None] == UNLABELLED)
    return np.where(allowed.reshape(len(y), 3, *[1] * (log_joints.ndim - 2)), log_joints, -np.inf)


@pytest.mark.slow
@every_case
def test_prediction_is_within_half_a_percent_of_quadrature(case):
    X, y = case.table(120)
    settings = {"chains": 1, "draws": 4, "tune": 60, "thin": 3, "n_init": 1, "random_state": 0}
    fitted = clone(case.estimator).set_params(**settings).fit(X, y)
    rows = fitted.fit_.encode(X[:40])[0]
    scores = fitted.fit_.predictor()(rows)
    for draw in range(4):
        exact = by_quadrature(fitted.fit_.model, fitted.fit_.posterior.at(draw), rows)
        np.testing.assert_allclose(scores.probability[draw].T, special.softmax(exact, axis=1), atol=0.005)
        np.testing.assert_allclose(scores.log_density[draw], special.logsumexp(exact, axis=1), atol=0.02)


@pytest.mark.slow
@every_case
@pytest.mark.parametrize("form", ["collapsed", pytest.param("weighted", marks=pytest.mark.slow)])
def test_the_graph_has_that_density_given_the_factors(case, form):
    rng, rows = np.random.default_rng(0), case.rows
    rows = replace(rows, weight=rng.uniform(0.3, 3, len(rows))) if form == "weighted" else rows
    density = pymc_density(case.graph(rows))
    for parameters in case.prior_draws(2, seed=1):
        white = rng.normal(size=(len(rows), case.model.n_factors))
        each = special.logsumexp(given_labels(log_joint(case.model, parameters, rows, white), rows.y), (1, 2))
        ours = (
            rows.weight @ each
            + stats.norm.logpdf(white).sum()
            + sum(log_prior(case.model, parameters).values())
        )
        assert ours == pytest.approx(density(parameters | {"z_standard": white}), rel=1e-6)


@every_case
@pytest.mark.slow
def test_the_textbook_graph_has_it_too(case):
    rng, model, rows = np.random.default_rng(0), case.model, case.rows
    density, each = pymc_density(case.graph(latents=True)), np.arange(len(rows))
    y = np.where(rows.y == UNLABELLED, rng.integers(3, size=len(rows)), rows.y)
    m, white = rng.integers(model.n_components, size=len(rows)), rng.normal(size=(len(rows), model.n_factors))
    latents = {"m": m, "y_unobserved": y[rows.y == UNLABELLED]}
    for column, levels in zip(rows.layout.tables, rows.levels.T, strict=True):
        latents[f"cells_{column.name}_unobserved"] = np.zeros((levels == UNSEEN).sum(), int)
    for parameters in case.prior_draws(2, seed=1):
        mean, sd = parameters["factor_mean"][y], np.sqrt(parameters["factor_variance"][y])
        ours = log_joint(model, parameters, replace(rows, levels=np.maximum(rows.levels, 0)), white)[
            each, y, m
        ].sum()
        ours += stats.norm(mean, sd).logpdf(mean + sd * white).sum() + sum(
            log_prior(model, parameters).values()
        )
        assert ours == pytest.approx(density(parameters | latents | {"z": mean + sd * white}), rel=1e-6)


@pytest.mark.slow
@every_case
def test_em_climbs_to_near_the_mode_of_the_exact_posterior(case):
    """EM is approximate here, so a step along the exact gradient may gain a little, but not much."""
    model, rows = case.model, case.rows
    fit = fit_em(model, rows, np.random.default_rng(0), n_init=1, max_iter=2000, tol=1e-8)
    assert np.diff(fit.history).min() > -1e-3
    answer = fit.at(0)

    def exact(parameters):
        each = special.logsumexp(given_labels(by_quadrature(model, parameters, rows), rows.y), axis=1)
        return each.sum() + sum(log_prior(model, parameters).values())

    height, rng = exact(answer), np.random.default_rng(0)
    for name in ("factor_mean", "factor_variance", "loadings", "offset", "noise_variance"):
        step = 0.01 * rng.normal(size=answer[name].shape) * (answer[name] if "variance" in name else 1)
        up, down = (exact(answer | {name: answer[name] + sign * step}) for sign in (1, -1))
        curvature = 2 * height - up - down
        assert curvature > 0 and (up - down) ** 2 / (8 * curvature) < 0.005, name
