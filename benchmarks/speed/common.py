"""Timing, and made-up tables."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall-clock time of `repeats` runs, after one that loads whatever is compiled."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds[1:])


def record(
    work: str, peer: str, ours: float, theirs: float | None, unit: str, target: float | None
) -> dict[str, Any]:
    """One line of the table. The ratio is above 1 where we are faster."""
    ratio = None if theirs is None else ours / theirs if unit == "ESS/s" else theirs / ours
    return {
        "work": work,
        "peer": peer,
        "ours": ours,
        "theirs": theirs,
        "unit": unit,
        "ratio": ratio,
        "target": target,
    }


def blobs(n_rows: int, n_features: int, n_clusters: int, n_classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping clusters, with the classes spread over all of them."""
    rng = np.random.default_rng(0)
    cluster, y = rng.integers(n_clusters, size=n_rows), rng.integers(n_classes, size=n_rows)
    x = rng.normal(size=(n_rows, n_features))
    x += (4 / n_features**0.5 * rng.normal(size=(n_clusters, n_features)))[cluster]
    x[:, 0] += y
    return x, y


def share_of_matmul(operations: float, seconds: float) -> str:
    square = np.random.default_rng(0).random((2000, 2000))
    peak = 2 * 2000**3 / best_time(lambda: square @ square)
    return f"{operations / seconds / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"


def peer_mixture(x: np.ndarray, n_components: int, iterations: int) -> GaussianMixture:
    with warnings.catch_warnings(action="ignore"):
        settings = {"max_iter": iterations, "tol": 0, "init_params": "random_from_data", "random_state": 0}
        return GaussianMixture(n_components, **settings).fit(x)
