"""The passes over the rows, beside scikit-learn's GaussianMixture. Both sides may use all cores."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import latentzoo as lz
from benchmarks.speed.common import best_time, blobs, peer_mixture, record, share_of_matmul
from latentzoo.fitting.foreign import spec_of
from latentzoo.tables.dataset import Dataset

SHAPES = [(200_000, 16, 8), (200_000, 4, 4), (50_000, 50, 4), (100_000, 8, 32)]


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
        five, one = (best_time(partial(peer_mixture, x, n_components, n), 2) for n in (5, 1))
        theirs = (five - one) / 4
        work = f"One EM iteration, {n_rows:,} x {p}, {n_components} components"
        yield record(work, "GaussianMixture", ours, theirs, "s", 10 if p == 16 else 5) | {
            "matmul": share_of_matmul(2.0 * n_rows * n_components * p * (p + 1), ours)
        }


def em_fit() -> Iterator[dict[str, Any]]:
    """Whole fits, with checking the table and finding a start, over the iterations that each side counts."""
    x, y = blobs(150_000, 12, 10)
    settings = {"covariance_type": "full", "n_init": 1, "max_iter": 30, "tol": 0, "random_state": 0}
    estimator = lz.CommonComponentsClassifier(10, kinds=None, inference="em", **settings)
    with warnings.catch_warnings(action="ignore"):
        ours = best_time(lambda: estimator.fit(x, y), 2) / estimator.n_iter_
    theirs = best_time(partial(peer_mixture, x, 10, 30), 1) / 30
    yield record("The same through fit, 150,000 x 12, 10 components", "GaussianMixture", ours, theirs, "s", 8)
