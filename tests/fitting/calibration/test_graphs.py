"""The calibrators' PyMC models, in the forms that the common correctness tests do not reach."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid
from scipy.special import log_softmax

import latentzoo as lz
from latentzoo.numerics.calibration.dirichlet_density import log_strength
from latentzoo.numerics.calibration.gamma_graph import log_gamma_quantile
from tests.fitting.calibration.simulated import POINT, QUICK, logits_and_labels
from tests.harness.test_graphs import pymc_density, softmax_jacobian

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SCORES, Y = logits_and_labels(25, 3)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, np.arange(25) % 3 / 2], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "calibrator",
    [
        lz.LogLinearCalibrator("temperature", scores="logit"),
        lz.LogLinearCalibrator("vector", scores="logit"),
        lz.DirichletCalibrator("all_pairs"),
        lz.CouplingCalibrator("all_pairs"),
    ],
    ids=["temperature", "vector", "dirichlet", "mapping"],
)
def test_em_reports_the_density_of_the_public_graph(calibrator, weight):
    fitted = calibrator.set_params(**POINT).fit(SCORES, Y, weight)
    mode = fitted.fit_.posterior.at(0)
    density = pymc_density(fitted.to_pymc(SCORES, Y, weight))(mode)
    assert_allclose(fitted.history_[-1] - softmax_jacobian(fitted.fit_.model, mode), density)


@pytest.mark.slow
def test_the_gamma_quantile_has_the_right_gradient_where_it_underflows():
    rank, shape, one = np.array([1e-3, 0.3, 0.3, 0.999]), np.array([1e-3, 0.01, 0.4, 30]), np.ones(1)
    inputs = pt.dvectors("rank", "shape")
    total = log_gamma_quantile(*inputs).sum()
    by_rank, by_shape = pytensor.function(inputs, pt.grad(total, inputs), mode="FAST_COMPILE")(rank, shape)
    up, down = 1 + 1e-6, 1 - 1e-6
    rise = log_strength(rank * up, one, one, shape) - log_strength(rank * down, one, one, shape)
    assert_allclose(by_rank, rise / (2e-6 * rank), rtol=1e-5)
    rise = log_strength(rank, one, one, shape * up) - log_strength(rank, one, one, shape * down)
    assert_allclose(by_shape, rise / (2e-6 * shape), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "calibrator", [lz.LogLinearCalibrator(scores="logit"), lz.DirichletCalibrator(), lz.CouplingCalibrator()]
)
def test_pymc_can_use_the_draws(calibrator):
    fitted = calibrator.set_params(**QUICK | {"draws": 20}).fit(SCORES, Y)
    settings = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    with fitted.to_pymc(SCORES, Y):
        theirs = pm.stats.compute_log_likelihood(fitted.idata_, extend_inferencedata=False, **settings)
        assert pm.sample_posterior_predictive(fitted.idata_, random_seed=0, **settings)[
            "posterior_predictive"
        ]
    total = sum(part.sum(part.dims[2:]) for part in theirs.data_vars.values())
    assert_allclose(total, fitted.log_likelihood(SCORES, Y)["joint"].sum("obs"))
    again = type(fitted)(**fitted.get_params()).fit_from_draws(SCORES, Y, fitted.idata_)
    assert_allclose(again.predict_proba(SCORES), fitted.predict_proba(SCORES))


def test_the_temperatures_posterior_agrees_with_quadrature():
    settings = QUICK | {"draws": 1500, "scores": "logit", "floor": 1e-200}
    fitted = lz.LogLinearCalibrator("temperature", **settings).fit(SCORES, Y)
    grid = np.linspace(-3, 3, 601)
    likelihood = log_softmax(SCORES / np.exp(grid)[:, None, None], axis=2)[:, np.arange(25), Y].sum(axis=1)
    density = np.exp(likelihood - (grid / 0.5) ** 2 / 2)
    draws = fitted.idata_.posterior.log_temperature.to_numpy().ravel()
    for values, on_grid in ((draws, grid), (draws**2, grid**2)):
        batches = values.reshape(30, -1).mean(axis=1)
        exact = trapezoid(on_grid * density) / trapezoid(density)
        assert abs(batches.mean() - exact) < 4 * batches.std() / np.sqrt(30)
