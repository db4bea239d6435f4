"""The passes over the rows, beside scikit-learn's GaussianMixture. Both sides may use all cores."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture

import latentzoo as lz
from benchmarks.speed.common import best_time, blobs, record
from latentzoo.fitting.foreign import spec_of
from latentzoo.tables.dataset import Dataset

SHAPES = [(200_000, 16, 8), (200_000, 4, 4), (50_000, 50, 4), (100_000, 8, 32)]


def _share_of_matmul(operations: float, seconds: float) -> str:
    square = np.random.default_rng(0).random((2000, 2000))
    peak = 2 * 2000**3 / best_time(lambda: square @ square)
    return f"{operations / seconds / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"


def _peer(x: np.ndarray, n_components: int, iterations: int) -> GaussianMixture:
    with warnings.catch_warnings(action="ignore"):
        settings = {"max_iter": iterations, "tol": 0, "init_params": "random_from_data", "random_state": 0}
        return GaussianMixture(n_components, **settings).fit(x)


def em_iteration() -> Iterator[dict[str, Any]]:
    """Full covariances, with every row scored against every component."""
    for n_rows, p, n_components in SHAPES:
        x, y = blobs(n_rows, p, n_components)
        estimator = lz.CommonComponentsClassifier(
            n_components, covariance_type="full", kinds=None, inference="em"
        )
        _, job = spec_of(estimator).prepare(Dataset.read(x, y))
        step, start = job.model.em_step(job.table.data, -1), job.model.initial(job.table.data, job.rng)
        ours = best_time(partial(step, start, False), 7)
        # The difference leaves out scikit-learn's set-up and its final E step.
        five, one = (best_time(partial(_peer, x, n_components, n), 2) for n in (5, 1))
        theirs = (five - one) / 4
        work = f"One EM iteration, {n_rows:,} x {p}, {n_components} components"
        yield record(work, "GaussianMixture", ours, theirs, "s", 10 if p == 16 else 5) | {
            "matmul": _share_of_matmul(2.0 * n_rows * n_components * p * (p + 1), ours)
        }


def em_fit() -> Iterator[dict[str, Any]]:
    """Whole fits, with checking the table and finding a start, over the iterations that each side counts."""
    x, y = blobs(150_000, 12, 10)
    settings = {"covariance_type": "full", "n_init": 1, "max_iter": 30, "tol": 0, "random_state": 0}
    estimator = lz.CommonComponentsClassifier(10, kinds=None, inference="em", **settings)
    with warnings.catch_warnings(action="ignore"):
        ours = best_time(lambda: estimator.fit(x, y), 2) / estimator.n_iter_
    theirs = best_time(partial(_peer, x, 10, 30), 1) / 30
    yield record("The same through fit, 150,000 x 12, 10 components", "GaussianMixture", ours, theirs, "s", 8)


def prediction() -> Iterator[dict[str, Any]]:
    """scikit-learn is timed on 50 of the 1,000 draws, each of which costs it the same."""
    x, y = blobs(10_000, 16, 8)
    with warnings.catch_warnings(action="ignore"):
        fitted = lz.CommonComponentsClassifier(8, kinds=None, tune=10, thin=1, n_init=1, random_state=0)
        fitted.fit(x[:2000], y[:2000])
    peer = _peer(x, 8, 5)
    theirs = 20 * best_time(lambda: [peer.predict_proba(x) for _ in range(50)], 5)
    for method, target in (("predict_proba", 25), ("predict_table", 15)):
        ours = best_time(partial(getattr(fitted, method), x), 5)
        work = f"{method} from 1,000 draws, 10,000 x 16, 8 components"
        yield record(work, "GaussianMixture", ours, theirs, "s", target) | {
            "matmul": _share_of_matmul(2.0 * 1000 * 10_000 * 8 * (17 * 18 / 2), ours)
        }
