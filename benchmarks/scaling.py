"""How time and memory grow with the rows and the features.

    python -m benchmarks.scaling

Each line is measured in a new process, so that its peak memory is its own.
"""

import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd

import latentzoo as lz

JOBS = [
    *(("LatentClassifier", {"n_factors": 4}, n_rows, 10) for n_rows in (10_000, 100_000, 200_000, 1_000_000)),
    *(("LatentClassifier", {"n_factors": 4}, 10_000, n_features) for n_features in (100, 1000)),
    *(("GaussianClassifier", {}, n_rows, 10) for n_rows in (10_000, 200_000)),
    *(("MixtureDiscriminantClassifier", {"n_components": 2}, n_rows, 10) for n_rows in (10_000, 200_000)),
]


def factor_table(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Three classes that differ along four factors."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    factors = rng.normal(size=(3, 4))[y] + rng.normal(size=(n_rows, 4))
    return factors @ rng.normal(size=(4, n_features)) + rng.normal(size=(n_rows, n_features)), y


def measure(name: str, settings: dict[str, Any], n_rows: int, n_features: int) -> dict[str, Any]:
    """A posterior with the default number of draws, then intervals for every row."""
    warnings.simplefilter("ignore")
    estimator = getattr(lz, name)(random_state=0, **settings)
    getattr(lz, name)(draws=10, tune=0, thin=1, **settings).fit(*factor_table(2000, 10))  # loads the kernels
    X, y = factor_table(n_rows, n_features)
    start = time.perf_counter()
    estimator.fit(X, y)
    fitted = time.perf_counter()
    estimator.predict_table(X)
    return {
        "model": name,
        "rows": n_rows,
        "features": n_features,
        "fit, s": fitted - start,
        "predict_table, s": time.perf_counter() - fitted,
        "peak, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        lines = [pool.submit(measure, *job).result() for job in JOBS]
    print(pd.DataFrame(lines).to_string(index=False, float_format="{:.2f}".format))
