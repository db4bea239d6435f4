"""Localized LDA beside R's klaR: 3,000 x 12 training rows, 500 neighbours, 1,000 queries.

Both sides are timed in CPU seconds on one thread, for fit plus predict, without start-up or compiling.
The first row computes klaR's own estimator, and the two sets of probabilities must agree.
"""

import time
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

import latentzoo as lz
from benchmarks.r import numbers_from_r
from benchmarks.speed.common import record

N_TRAIN, N_QUERIES, N_FEATURES, N_NEIGHBORS, GAMMA = 3000, 1000, 12, 500, 5
TARGET, REPEATS = 20, 3

_R_PROGRAM = f"""
y <- factor(y)
train <- seq_len({N_TRAIN})
run <- function() {{
  fit <- klaR::loclda(x[train, ], y[train], weight.func = function(u) exp(-{GAMMA} * u), k = {N_NEIGHBORS})
  predict(fit, x[-train, ])$posterior
}}
seconds <- Inf
for (i in seq_len({REPEATS})) seconds <- min(seconds, sum(system.time(posterior <- run())[1:2]))
cat(format(c(seconds, t(posterior)), digits = 17))
"""


def _time_ours(x: np.ndarray, y: np.ndarray, **settings: Any) -> tuple[float, np.ndarray]:
    fixed = {"gamma": GAMMA, "standardize": False, "df": None, "temperature": 1, "random_state": 0}
    model, seconds = lz.LocalizedLDA(N_NEIGHBORS, kinds=None, n_jobs=1, **fixed, **settings), []
    with threadpool_limits(1):
        for _ in range(1 + REPEATS):  # the first run loads the kernels
            start = time.process_time()
            probability = model.fit(x[:N_TRAIN], y[:N_TRAIN]).predict_proba(x[N_TRAIN:])
            seconds.append(time.process_time() - start)
    return min(seconds[1:]), probability


def measure() -> list[dict[str, Any]]:
    """One row for the point estimate, which has the target, and one for a whole posterior."""
    x, y = make_classification(
        N_TRAIN + N_QUERIES, N_FEATURES, n_informative=8, n_redundant=0, n_classes=3, random_state=0
    )
    point_seconds, probability = _time_ours(x, y, inference="em", prior="flat")
    posterior_seconds, _ = _time_ours(x, y, prior=lz.LocalPrior())
    theirs = None
    if (peer := numbers_from_r("klaR", _R_PROGRAM, x=x, y=y)) is not None:
        theirs = peer[0]
        np.testing.assert_allclose(probability.ravel(), peer[1:], rtol=0, atol=1e-8, err_msg="klaR differs")
    work = f"Localized LDA, {N_TRAIN:,} x {N_FEATURES}, {N_NEIGHBORS} neighbours, {N_QUERIES:,} queries"
    return [
        record(work, "R's klaR", point_seconds, theirs, "CPU s", TARGET),
        record(
            "The same with 1,000 posterior draws",
            "R's klaR, a point estimate",
            posterior_seconds,
            theirs,
            "CPU s",
            None,
        ),
    ]
