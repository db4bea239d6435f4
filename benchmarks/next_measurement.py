"""Whether `next_measurement` chooses well, and what it costs.

    python -m benchmarks.next_measurement choices DATA [--models gaussian auto] [--sets wine] [--folds 0 1]
    python -m benchmarks.next_measurement speed

DATA holds wine.csv, vehicle.csv and mixed/heart_cleveland.csv. Each held-out row starts empty and is shown
three of its cells: chosen in turn by `next_measurement`, at random, or the same three for all. Those are
the best three on the training rows, by forward selection and then exchanges. The figures are log losses.

`speed` gives the CPU time and peak memory for 100 rows of 20 features, each model in a new process.
"""

import argparse
import copy
import time
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data_folder import Split, load_set
from benchmarks.scaling import SIZES, factor_table, in_new_processes, mixed_table, peak_gigabytes
from latentzoo.catalogue import make_model

TABLES = {"wine": "", "vehicle": "", "heart_cleveland": "mixed"}
N_CELLS, N_RANDOM = 3, 5
TIMED = [("gaussian", False), ("hm", False), ("lcm", False), ("lcm", True), ("auto", False), ("auto", True)]


def log_loss(model: Any, X: pd.DataFrame, y: pd.Series, shown: np.ndarray) -> float:
    probability = model.predict_proba(X.where(np.broadcast_to(shown, X.shape)))
    return float(-np.log(probability[np.arange(len(y)), np.searchsorted(model.classes_, y)]).mean())


def in_turn(model: Any, X: pd.DataFrame) -> np.ndarray:
    """A cell that the table lacks shows nothing when it is chosen, as in the other two ways."""
    shown = np.zeros(X.shape, bool)
    for _ in range(N_CELLS):
        worth = model.next_measurement(X.where(shown)).mean.reindex(columns=X.columns).fillna(0)
        shown[np.arange(len(X)), np.where(shown, -1, worth).argmax(axis=1)] = True
    return shown


def best_fixed(model: Any, X: pd.DataFrame, y: pd.Series) -> np.ndarray:
    columns, model = np.arange(X.shape[1]), copy.copy(model)
    model.fit_ = model.fit_.thin(16)  # a hundred sets or more are scored
    score = cache(lambda chosen: log_loss(model, X, y, np.isin(columns, list(chosen))))

    def with_one_more(chosen: frozenset[int]) -> frozenset[int]:
        return min((chosen | {j} for j in columns if j not in chosen), key=score)

    best: frozenset[int] = frozenset()
    for _ in range(N_CELLS):
        best = with_one_more(best)
    while score(other := min((with_one_more(best - {j}) for j in best), key=score)) < score(best):
        best = other
    return np.isin(columns, list(best))


def choices(name: str, split: Split) -> dict[str, float]:
    model = make_model(name).set_params(random_state=0, n_jobs=1).fit(split.X_train, split.y_train)
    X, y, rng = split.X_test, split.y_test, np.random.default_rng(split.fold)
    at_random = (rng.random(X.shape).argsort(axis=1) < N_CELLS for _ in range(N_RANDOM))
    return {
        "in turn": log_loss(model, X, y, in_turn(model, X)),
        "random": float(np.mean([log_loss(model, X, y, shown) for shown in at_random])),
        "best fixed": log_loss(model, X, y, best_fixed(model, split.X_train, split.y_train)),
        "all": log_loss(model, X, y, np.array(True)),
    }


def speed(name: str, has_categories: bool) -> str:
    warnings.simplefilter("ignore")
    x, y = (mixed_table if has_categories else factor_table)(600, 20)
    X, parts = pd.DataFrame(x), []
    model = make_model(name).set_params(random_state=0, n_jobs=1, **SIZES.get(name, {})).fit(X[100:], y[100:])
    for share in (0.5, 0.9):
        rows = X[:100].mask(np.random.default_rng(0).random((100, 20)) < share)
        model.next_measurement(rows[:1])  # loads the kernels
        start = time.process_time()
        model.next_measurement(rows)
        parts.append(f"{time.process_time() - start:.1f} s with {share:.0%} empty")
    return f"{name}{' with categories' * has_categories}: {', '.join(parts)}, {peak_gigabytes():.2f} GB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["choices", "speed"])
    parser.add_argument("data", nargs="?", type=Path, default=Path())
    parser.add_argument("--models", nargs="+", default=["gaussian", "auto"])
    parser.add_argument("--sets", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--folds", nargs="+", type=int)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.what == "speed":
        for line in in_new_processes(speed, TIMED):
            print(line, flush=True)
    else:
        for name in given.models:
            for table in given.sets:
                splits = load_set(given.data / TABLES[table], table).splits(given.folds)
                means = pd.DataFrame([choices(name, split) for split in splits]).mean()
                print(f"{name} on {table}:", ", ".join(f"{k} {v:.3f}" for k, v in means.items()), flush=True)
