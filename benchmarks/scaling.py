"""How time and memory grow with the rows and the features.

    python -m benchmarks.scaling [MODEL ...] [--rows N ...] [--features 10] [--limit 240]

Each cell is the seconds for a posterior, plus those for the intervals of 2,000 rows, and the peak memory.
It is measured in a new process, so that the peak is its own. The mixtures' sizes are fixed.
"""

import argparse
import signal
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.catalogue import make_model

ROWS = (2_000, 20_000, 200_000)
SIZES = {
    "lcm": {"n_factors": 4},
    "cc": {"n_components": 6},
    "hm": {"n_components": 2},
    "mda": {"n_components": 2},
}
MODELS = ("gaussian", "lda", "nb", "lcm", "mda", "hm", "cc", "logistic", "gp", "llda", "auto")
PREDICTED = 2_000


def factor_table(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Three classes that differ along four factors."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    factors = rng.normal(size=(3, 4))[y] + rng.normal(size=(n_rows, 4))
    return factors @ rng.normal(size=(4, n_features)) + rng.normal(size=(n_rows, n_features)), y


def peak_gigabytes() -> float:
    """This process's largest resident size so far. Unlike `getrusage`, it leaves out the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def briefly(estimator: Any) -> Any:
    """The estimator, set to draw just enough to load its kernels. Localized LDA has no warm-up."""
    warm_up = {"tune": 1} if "tune" in estimator.get_params() else {}
    return estimator.set_params(draws=8, **warm_up)


def in_new_processes(function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """One job at a time, so that each has its own peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for job in jobs:
            yield pool.submit(function, *job).result()


def mixed_table(n_rows: int, n_features: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The same with a flag, two categories, a grade and a skewed column."""
    x, y = factor_table(n_rows, n_features)
    table = pd.DataFrame(x).add_prefix("x")
    for name, n_levels in (("x0", 2), ("x1", 3), ("x2", 5)):
        table[name] = pd.qcut(table[name], n_levels, labels=list("abcde")[:n_levels]).astype(str)
    return table.assign(x3=pd.qcut(table["x3"], 4, labels=False), x4=np.exp(table["x4"] / 3)), y


def measure(name: str, mixed: bool, n_rows: int, n_features: int, limit: int) -> str:
    """Seconds to fit, seconds for the intervals of some rows, and the peak in GB."""
    warnings.simplefilter("ignore")
    settings = SIZES.get(name, {}) | {"random_state": 0, "kinds": "auto" if mixed else None}
    table = mixed_table if mixed else factor_table
    X, y = table(1600, 10)
    briefly(make_model(name).set_params(**settings)).fit(X, y).predict_table(X[:9])
    X, y = table(n_rows, n_features)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(limit)
    try:
        start = time.perf_counter()
        estimator = make_model(name).set_params(**settings).fit(X, y)
    except KeyboardInterrupt:
        return f"over {limit}"
    finally:
        signal.alarm(0)
    fitted = time.perf_counter()
    estimator.predict_table(X[:PREDICTED])
    return f"{fitted - start:.1f} + {time.perf_counter() - fitted:.1f}, {peak_gigabytes():.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    parser.add_argument("--features", type=int, default=10)
    parser.add_argument("--limit", type=int, default=240, help="seconds, after which a fit is stopped")
    options = parser.parse_args()
    print("| Model | Columns |", " | ".join(f"{n_rows:,} rows" for n_rows in options.rows), "|")
    for name, mixed in product(options.models, (False, True)):
        cells = []
        for n_rows in options.rows:
            job = (name, mixed, n_rows, options.features, options.limit)
            cells += cells[-1:] if cells and "over" in cells[-1] else in_new_processes(measure, [job])
        print(f"| `{name}` | {'mixed' if mixed else 'numbers'} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
