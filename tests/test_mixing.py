"""R-hat and the effective sample size are ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from latentzoo.inference.mixing import r_hat_and_ess, tail_ess


@pytest.mark.parametrize("memory", [-0.3, 0, 0.6, 0.95])
@pytest.mark.parametrize("fault", ["none", "ties", "a shifted chain", "a wide chain"])
def test_they_equal_arvizs(memory, fault):
    traces = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(20, 4, 301)))
    if fault == "ties":
        traces = traces.round()
    traces[:, 0] = {"a shifted chain": traces[:, 0] + 3, "a wide chain": traces[:, 0] * 4}.get(
        fault, traces[:, 0]
    )
    r_hat, ess = r_hat_and_ess(traces)
    np.testing.assert_allclose(r_hat, array_stats.rhat(traces, chain_axis=1, draw_axis=2), rtol=1e-3)
    # Where the correlations never turn negative, ArviZ stops a few lags before the end.
    np.testing.assert_allclose(ess, array_stats.ess(traces, chain_axis=1, draw_axis=2), rtol=0.03)
    tails = array_stats.ess(traces, chain_axis=1, draw_axis=2, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(tail_ess(traces), tails, rtol=0.05)


def test_still_chains_agree_only_if_they_stand_on_one_value():
    traces = np.zeros((2, 4, 50))
    traces[1, 0] = 1
    r_hat, ess = r_hat_and_ess(traces)
    assert r_hat.tolist() == [1, 10]
    assert ess[0] == 200 and ess[1] < 10
