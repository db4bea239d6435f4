"""Waits that have a limit in place of a peer. Each is measured in a new process."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import latentzoo as lz
from benchmarks.data_folder import load_set, set_names
from benchmarks.scaling import briefly, in_new_processes, peak_gigabytes
from benchmarks.speed.common import record
from latentzoo.catalogue import make_model

MODELS = ("lcm", "cc", "hm", "mda", "gaussian", "nb", "llda", "logistic", "gp", "auto")


def _limits(work: str, seconds: float, gigabytes: float, most: tuple[float, float]) -> list[dict[str, Any]]:
    return [
        record(work, "a limit", ours, limit, unit, 1)
        for ours, limit, unit in zip((seconds, gigabytes), most, ("s", "GB"), strict=True)
    ]


def first_use() -> Iterator[dict[str, Any]]:
    """`latentzoo fit thyroid` with an empty cache of kernels, and then again."""
    for name in MODELS:
        with tempfile.TemporaryDirectory() as cache:
            line, seconds = [sys.executable, "-m", "latentzoo.cli", "fit", "thyroid", "--model", name], []
            for _ in range(2):
                start = time.perf_counter()
                subprocess.run(
                    line, env=os.environ | {"LATENTZOO_CACHE": cache}, check=True, capture_output=True
                )
                seconds.append(time.perf_counter() - start)
        yield record(f"First fit of {name} on thyroid", "a later one", *seconds, "s", 1 / 3)


def _fit(name: str, X: Any, y: Any, predict: bool) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    few = np.isin(y, np.unique(y)[:2])
    kinds = "auto" if name == "auto" else None
    briefly(make_model(name).set_params(kinds=kinds)).fit(X[few, :3], y[few])
    start = time.perf_counter()
    fitted = make_model(name).set_params(kinds=kinds, random_state=0).fit(X, y)
    if predict:
        fitted.predict_table(X)
    return time.perf_counter() - start, peak_gigabytes()


def wide(folder: Path) -> Iterator[dict[str, Any]]:
    """Default fits of the tables with more columns than rows. The single models have `kinds=None`."""
    for data in (load_set(folder, name) for name in set_names(folder)):
        for name in ("lcm", "nb", "logistic", "auto"):
            (costs,) = in_new_processes(_fit, [(name, data.X.to_numpy(float), data.y.to_numpy(), False)])
            yield from _limits(f"{name} on {data.name}", *costs, (90 if name == "auto" else 20, 1.5))


def many_classes() -> Iterator[dict[str, Any]]:
    rng, y = np.random.default_rng(0), np.arange(1000) % 200
    x = 3 * rng.normal(size=(200, 8))[y] + rng.normal(size=(1000, 8))
    (costs,) = in_new_processes(_fit, [("gaussian", x, y, True)])
    yield from _limits("gaussian, 200 classes, 1,000 x 8, with predict_table", *costs, (15, 1))


def _sample_lda(cache: str) -> float:
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
    import pymc as pm

    y = np.arange(80) % 2
    x = np.random.default_rng(0).normal(y[:, None], 1, (80, 2))
    graph = lz.GaussianClassifier("tied", kinds=None).to_pymc(x, y)
    start = sum(os.times()[:4])
    pm.sample(model=graph, random_seed=0, progressbar=False)
    return sum(os.times()[:4]) - start


def pymc_sample() -> Iterator[dict[str, Any]]:
    """With nothing in PyTensor's cache, and then with this graph in it."""
    with tempfile.TemporaryDirectory() as cache:
        first, later = in_new_processes(_sample_lda, [(cache,)] * 2)
    yield record("pm.sample on LDA's graph, 80 x 2", "a limit", first, 66, "CPU s", 1)
    yield record("The same in a later process", "a limit", later, 66, "CPU s", 1)
