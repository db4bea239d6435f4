"""Prediction from many draws, beside scikit-learn's GaussianMixture. Both sides may use all cores."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import latentzoo as lz
from benchmarks.speed.common import best_time, blobs, peer_mixture, record, share_of_matmul


def measure() -> Iterator[dict[str, Any]]:
    """scikit-learn is timed on 50 of the 1,000 draws, each of which costs it the same."""
    x, y = blobs(10_000, 16, 8)
    with warnings.catch_warnings(action="ignore"):
        fitted = lz.CommonComponentsClassifier(8, kinds=None, tune=10, thin=1, n_init=1, random_state=0)
        fitted.fit(x[:2000], y[:2000])
    peer = peer_mixture(x, 8, 5)
    theirs = 20 * best_time(lambda: [peer.predict_proba(x) for _ in range(50)], 5)
    for method, target in (("predict_proba", 25), ("predict_table", 15)):
        ours = best_time(partial(getattr(fitted, method), x), 5)
        work = f"{method} from 1,000 draws, 10,000 x 16, 8 components"
        yield record(work, "GaussianMixture", ours, theirs, "s", target) | {
            "matmul": share_of_matmul(2.0 * 1000 * 10_000 * 8 * (17 * 18 / 2), ours)
        }
