"""A few suspects stand for all the traces."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from latentzoo.inference.mixing import mixing


@pytest.mark.parametrize("chains", [1, 4])
@pytest.mark.parametrize("fault", ["slow", "shifted", "wide", "stuck in a tail"])
def test_one_faulty_trace_among_hundreds_is_found(fault, chains):
    traces = lfilter([1], [1, -0.3], np.random.default_rng(0).normal(size=(300, 4, 300)))
    bad = traces[123]
    if fault == "slow":
        bad[:] = lfilter([1], [1, -0.9], bad)
    elif fault == "stuck in a tail":
        bad[2, 100:150] = 5
    else:
        bad[0] = bad[0] + 1 if fault == "shifted" else bad[0] * 4
    found = mixing(traces.reshape(300, chains, -1))
    bad = bad.reshape(max(chains, 2), -1)
    assert found.r_hat >= array_stats.rhat(bad) - 1e-12  # the two round differently
    if fault == "wide":  # R-hat and the tails show this fault. In the bulk, it hides among the slowest traces
        every = array_stats.ess(traces.reshape(300, *bad.shape))
        assert every.min() <= found.ess <= np.quantile(every, 0.05)
    else:
        assert found.ess <= array_stats.ess(bad)
    assert found.tail_ess <= array_stats.ess(bad, method="tail", prob=(0.05, 0.95))
    assert found.median_ess == pytest.approx(1200 * 0.7 / 1.3, rel=0.2)  # seven traces, each within 15%


def test_still_chains_agree_only_if_they_stand_on_one_value():
    traces = np.zeros((2, 4, 50))
    assert mixing(traces) == (1, 200, 200, 200)
    traces[1, 0] = 1
    assert mixing(traces).r_hat == 10 and mixing(traces).ess < 10


def test_a_very_short_run_counts_as_one_draw():
    traces = np.random.default_rng(0).normal(size=(5, 200, 1)) + np.linspace(0, 1e-3, 4)
    assert mixing(traces).ess == 200
