"""Each fast path against SciPy, or against the plain path that it stands for."""

from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numba import njit
from numpy.testing import assert_allclose
from scipy import special, stats

from latentzoo.inference import transport
from latentzoo.inference.scales import GroupScales
from latentzoo.numerics.bounded import bounded_moments
from latentzoo.numerics.probit import factor_beliefs
from latentzoo.numerics.probit_draws import probit_geometry
from latentzoo.numerics.regression import density
from latentzoo.numerics.scales import Factored
from latentzoo.parallel import Progress


def test_the_moments_of_a_bounded_normal_are_scipys():
    moments = njit(lambda low, high: bounded_moments(low, high, high - low < np.inf))
    for end in [-40.0, -8.0, -1.3, 0.0, 0.2, 3.0, 12.0]:
        for low, high in [(-np.inf, end), (end, np.inf), (end, end + 0.05), (end - 2, end + 1)]:
            log_mass, mean, shrink = moments(low, high)
            truth = stats.truncnorm(low, high)
            assert log_mass == pytest.approx(stats.norm.logpdf(mean) - truth.logpdf(mean), abs=1e-9)
            assert [mean, 1 - shrink] == pytest.approx(truth.stats(), abs=1e-6)


def test_many_draws_at_once_have_the_likelihoods_of_each_alone():
    rng, (n_draws, n_components, p, q) = np.random.default_rng(0), (37, 3, 7, 2)
    parts = Factored(
        rng.normal(size=(n_draws, n_components, p)) + np.array([[0], [1], [6]]),
        rng.normal(size=(n_draws, 1, p, q)),
        rng.gamma(3, size=(n_draws, n_components, q)) / 3,
        rng.gamma(3, size=(n_draws, 1, p)) / 6,
    )
    weights, x, kind = (
        rng.dirichlet([1, 1, 1], n_draws),
        rng.normal(size=(40, p)),
        rng.integers(5, size=(40, p)),
    )
    lower, upper = x - np.take([0, 1, np.inf, 0, np.inf], kind), x + np.take([0, 0, 0, np.inf, np.inf], kind)
    distance, log_det = probit_geometry(parts, weights, lower, upper)(slice(None))
    together = (log_det - distance - (kind < 4).sum(axis=1) * np.log(2 * np.pi)) / 2
    assert_allclose(together, factor_beliefs(parts, weights, lower, upper)[0], atol=1e-8)


def softmax_density(n_rows):
    rng, size = np.random.default_rng(0), 2 + 5 * 2
    scales = GroupScales(np.array([2]), np.array([2.0]), np.array([0.1]), np.r_[0, 0, np.ones(size - 2)])
    design, evidence = rng.normal(size=(5, n_rows)), rng.normal(size=(2, 3, n_rows))
    y, weight = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2]), rng.uniform(0.5, 2, n_rows)
    return density.SoftmaxDensity(design, evidence, rng.normal(size=(3, n_rows)), y, weight, scales)


@pytest.mark.parametrize("spread", [0.3, 100])
def test_a_softmax_in_blocks_is_the_plain_one_even_with_huge_logits(spread):
    rows, points = softmax_density(9001), spread * np.random.default_rng(1).normal(size=(2, 12))

    def plain(point):
        logits = rows.offset + density.contrasts(3) @ point[2:].reshape(5, 2).T @ rows.design
        logits += np.tensordot(density.pool_weights(point[:2])[0], rows.evidence, 1)
        return special.log_softmax(logits, axis=0)[rows.y, np.arange(len(rows.y))]

    assert_allclose(rows.likelihoods(points), [plain(point) @ rows.weight for point in points], rtol=1e-10)
    assert_allclose(rows.by_row(points)[0], np.exp([plain(point) for point in points]), atol=1e-12)
    slope = [
        (plain(points[0] + step) - plain(points[0] - step)) @ rows.weight / 2e-5 for step in 1e-5 * np.eye(12)
    ]
    assert_allclose(rows.gradients(points)[0], slope, atol=1e-3)
    assert_allclose(rows.gradients(points, rough=True)[0], slope, atol=0.1)
    assert_allclose(rows.by_row(points)[1](np.tile(rows.weight, (2, 1)))[0], slope, atol=1e-3)


@pytest.mark.slow
def test_single_precision_leaves_the_posterior_as_it_is(monkeypatch):
    def draws(rows, seed):
        sampler, kept = transport.TransportSampler(rows, 4, np.random.default_rng(seed)), []
        sampler.warm_up(50, Progress())
        for _ in range(400):
            sampler.advance(1)
            kept.append(sampler.points)
        both = np.r_[np.transpose(kept), np.transpose(kept) ** 2]
        return both.mean(axis=(1, 2)), array_stats.mcse(both), sampler.transport.groups[0].axes.dtype

    rows = softmax_density(60)
    exact, error, _ = draws(rows, 0)
    monkeypatch.setattr(transport, "_LARGE_MAP", 0)
    monkeypatch.setattr(density, "_LARGE", 0)
    rough, own_error, dtype = draws(replace(rows), 1)
    assert dtype == np.float32
    assert (np.abs(rough - exact) < 4 * np.hypot(error, own_error)).all()
