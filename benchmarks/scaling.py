"""How time and memory grow with the rows and the features.

    python -m benchmarks.scaling

Each line is measured in a new process, so that its peak memory is its own.
"""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import latentzoo as lz

JOBS = [
    *(("LatentClassifier", {"n_factors": 4}, n_rows, 10) for n_rows in (10_000, 100_000, 1_000_000)),
    *(("LatentClassifier", {"n_factors": 4}, 10_000, n_features) for n_features in (100, 1000)),
    ("GaussianClassifier", {}, 200_000, 10),
    ("MixtureDiscriminantClassifier", {"n_components": 2}, 200_000, 10),
]


def factor_table(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Three classes that differ along four factors."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    factors = rng.normal(size=(3, 4))[y] + rng.normal(size=(n_rows, 4))
    return factors @ rng.normal(size=(4, n_features)) + rng.normal(size=(n_rows, n_features)), y


def peak_gigabytes() -> float:
    """This process's largest resident size so far. Unlike `getrusage`, it leaves out the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def in_new_processes(function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """One job at a time, so that each has its own peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for job in jobs:
            yield pool.submit(function, *job).result()


def measure(name: str, settings: dict[str, Any], n_rows: int, n_features: int) -> str:
    """A posterior with the default number of draws, then intervals for every row."""
    warnings.simplefilter("ignore")
    estimator = getattr(lz, name)(random_state=0, **settings)
    getattr(lz, name)(draws=10, tune=0, thin=1, **settings).fit(*factor_table(2000, 10))  # loads the kernels
    X, y = factor_table(n_rows, n_features)
    start = time.perf_counter()
    estimator.fit(X, y)
    fitted = time.perf_counter()
    estimator.predict_table(X)
    return (
        f"{name}, {n_rows:,} x {n_features:,}: fit {fitted - start:.1f} s, "
        f"predict_table {time.perf_counter() - fitted:.1f} s, {peak_gigabytes():.2f} GB"
    )


if __name__ == "__main__":
    for line in in_new_processes(measure, JOBS):
        print(line, flush=True)
