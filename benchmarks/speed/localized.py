"""Localized LDA beside R's klaR: 3,000 x 12 training rows, 500 neighbours, 1,000 queries.

    RSCRIPT=/path/to/Rscript python -m benchmarks.speed.localized

Both sides are timed in CPU seconds on one thread, for fit plus predict, without start-up or compiling.
The first row computes klaR's own estimator, and the two sets of probabilities must agree.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

import latentzoo as lz

N_TRAIN, N_QUERIES, N_FEATURES, N_NEIGHBORS, GAMMA = 3000, 1000, 12, 500, 5
TARGET, REPEATS = 20, 3
_NO_KLAR = 3

_R_PROGRAM = f"""
if (!requireNamespace("klaR", quietly = TRUE)) quit(status = {_NO_KLAR})
x <- as.matrix(read.table("x.txt")); y <- factor(scan("y.txt", quiet = TRUE))
train <- seq_len({N_TRAIN})
run <- function() {{
  fit <- klaR::loclda(x[train, ], y[train], weight.func = function(u) exp(-{GAMMA} * u), k = {N_NEIGHBORS})
  predict(fit, x[-train, ])$posterior
}}
seconds <- Inf
for (i in seq_len({REPEATS})) seconds <- min(seconds, sum(system.time(posterior <- run())[1:2]))
write.table(posterior, "posterior.txt", row.names = FALSE, col.names = FALSE)
cat(seconds)
"""


def _time_ours(x: np.ndarray, y: np.ndarray, **settings: Any) -> tuple[float, np.ndarray]:
    fixed = {"gamma": GAMMA, "standardize": False, "df": None, "temperature": 1, "random_state": 0}
    model, seconds = lz.LocalizedLDA(N_NEIGHBORS, n_jobs=1, **fixed, **settings), []
    with threadpool_limits(1):
        for _ in range(1 + REPEATS):  # the first run loads the kernels
            start = time.process_time()
            probability = model.fit(x[:N_TRAIN], y[:N_TRAIN]).predict_proba(x[N_TRAIN:])
            seconds.append(time.process_time() - start)
    return min(seconds[1:]), probability


def _time_klar(x: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray] | None:
    """None if R or klaR is not installed."""
    rscript = shutil.which(os.environ.get("RSCRIPT") or "Rscript")
    if rscript is None:
        return None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "x.txt", x)
        np.savetxt(folder / "y.txt", y, fmt="%d")
        (folder / "run.R").write_text(_R_PROGRAM)
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [Path(rscript).absolute(), "run.R"]
        done = subprocess.run(command, cwd=folder, env=one_thread, capture_output=True, text=True)
        if done.returncode == _NO_KLAR:
            return None
        if done.returncode:
            raise RuntimeError(f"klaR failed: {done.stderr.strip()}")
        return float(done.stdout), np.loadtxt(folder / "posterior.txt")


def measure() -> list[dict[str, Any]]:
    """One row for the point estimate, which has the target, and one for a whole posterior."""
    x, y = make_classification(
        N_TRAIN + N_QUERIES, N_FEATURES, n_informative=8, n_redundant=0, n_classes=3, random_state=0
    )
    point_seconds, probability = _time_ours(x, y, inference="em", prior="flat")
    posterior_seconds, _ = _time_ours(x, y, prior=lz.LocalPrior())
    theirs = None
    if (peer := _time_klar(x, y)) is not None:
        theirs = peer[0]
        np.testing.assert_allclose(probability, peer[1], rtol=0, atol=1e-8, err_msg="klaR's answer differs")
    work = f"Localized LDA, {N_TRAIN:,} x {N_FEATURES}, {N_NEIGHBORS} neighbours, {N_QUERIES:,} queries"
    return [
        {
            "work": name,
            "peer": "R's klaR",
            "ours": ours,
            "theirs": theirs,
            "unit": "CPU seconds",
            "ratio": None if theirs is None else theirs / ours,
            "target": target,
        }
        for name, ours, target in (
            (work, point_seconds, TARGET),
            (f"{work}: 1,000 posterior draws against klaR's point estimate", posterior_seconds, None),
        )
    ]


if __name__ == "__main__":
    print(pd.DataFrame(measure()).to_string(index=False))
