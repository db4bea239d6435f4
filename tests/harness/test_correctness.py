"""Holding EM, Gibbs and NUTS to each model's PyMC graph."""

import os
import subprocess
import sys
from dataclasses import replace

import arviz as az
import numpy as np
import pytest
import xarray as xr
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.model.transform.conditioning import remove_value_transforms

from latentzoo.inference import curvature, transport
from latentzoo.inference.em import fit_em
from latentzoo.tables.dataset import Dataset
from tests.harness import geweke
from tests.harness.cases import CASES, PROBIT

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())
# Each graph takes minutes to compile, so CI compares one of each family.
IN_CI = (
    "calibration-log-linear",
    "regression-pool",
    "linear",
    "lda",
    "categories-common-components",
    "probit-linear",
)
NUTS_CASES = [
    pytest.param(name, marks=() if name in IN_CI else pytest.mark.exhaustive)
    for name, case in (CASES | PROBIT).items()
    if case.nuts
]
# The regressions share one sampler and take minutes each, so CI tests it on two cases that have every part.
REGRESSIONS_IN_CI = ("regression-pool", "regression-ordinal")
GEWEKE_CASES = [
    pytest.param(
        case,
        id=name,
        marks=pytest.mark.exhaustive if "regression" in name and name not in REGRESSIONS_IN_CI else (),
    )
    for name, case in (CASES | PROBIT).items()
]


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
        if isinstance(rv.owner.op, ZeroSumNormalRV):  # it cannot move along the ones
            slope = slope - slope.mean(axis=-1, keepdims=True)
        elif variable.is_simplex:  # in softmax coordinates, with their Jacobian
            slope = value * slope + 1
            slope = slope - value * slope.sum(axis=-1, keepdims=True)
        elif "feature_bis" in variable.dims:
            slope = slope + slope.swapaxes(-1, -2)
        assert np.abs(slope).max() < 1e-3, rv.name


@pytest.mark.parametrize("case", GEWEKE_CASES)
@pytest.mark.slow
def test_gibbs_passes_geweke_and_a_planted_error_fails(case):
    draws = case.prior_draws(1000, seed=2)
    scores = geweke.z_scores(case.model, draws, case.simulate, np.random.default_rng(0))
    assert max(scores.values()) < geweke.LIMIT, scores
    assert geweke.fails(case.with_planted_error(), draws, case.simulate, np.random.default_rng(0))


def fails_geweke(name):
    case = CASES[name]
    return geweke.fails(case.model, case.prior_draws(1000, seed=2), case.simulate, np.random.default_rng(0))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("calibration")])
def test_geweke_fails_on_a_wrong_acceptance_ratio_in_the_smooth_sampler(name, monkeypatch):
    if name == "calibration-log-linear":  # the leapfrog's error is all but ignored
        right = curvature.accepts
        monkeypatch.setattr(curvature, "accepts", lambda log_ratio, rng: right(log_ratio / 10, rng))
    else:  # the proposal's density is forgotten
        monkeypatch.setattr(curvature._Student, "log_density", lambda self, point: 0.0)
    assert fails_geweke(name)


@pytest.mark.slow
def test_geweke_fails_on_a_wrong_acceptance_ratio_in_the_regression_sampler(monkeypatch):
    right = transport.accepts
    monkeypatch.setattr(transport, "accepts", lambda log_ratio, rng: right(log_ratio / 10, rng))
    assert fails_geweke("regression-logistic-sites-gaps")


WRONG_RATIO = """
import math, numba
from latentzoo.numerics import linalg
linalg.accept = numba.njit(lambda log_ratio, rng: math.log(rng.random()) < log_ratio / 4)
from tests.harness.test_correctness import fails_geweke
print(*map(fails_geweke, ["pooled", "hierarchical", "linear"]))
"""


@pytest.mark.slow
def test_geweke_fails_on_a_wrong_acceptance_ratio_in_the_kernels(tmp_path, pytestconfig):
    """In another process with a cache of its own, so that the wrong kernels cannot be used again."""
    done = subprocess.run(
        [sys.executable, "-c", WRONG_RATIO], cwd=pytestconfig.rootpath, capture_output=True, text=True,
        env=os.environ | {"LATENTZOO_CACHE": str(tmp_path)},
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["True"] * 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", NUTS_CASES)
def test_gibbs_and_nuts_agree(name):
    case = (CASES | PROBIT)[name]
    data = Dataset.read(*case.table())
    means, errors = [], []
    for inference in ("gibbs", "nuts"):
        settings = {"inference": inference, "chains": 2, "draws": case.draws, "tune": 400, "random_state": 0}
        fit = replace(case.spec, **settings).fit(data)
        # By way of the labelled rows, which for a pool hold its members' evidence.
        probability = fit.predictor()(fit.spec.labelled(fit.schema, data)).probability
        draws = xr.DataArray(probability.reshape(2, case.draws, -1), dims=("chain", "draw", "cell"))
        means.append(draws.mean(("chain", "draw")).to_numpy())
        errors.append(az.mcse(draws.to_dataset(name="probability"))["probability"].to_numpy())
    assert (np.abs(means[0] - means[1]) < 4.5 * np.hypot(*errors) + 1e-6).all()
    assert np.hypot(*errors).max() < 0.02  # or the comparison would be too blunt to mean anything
