"""How often the 90% interval covers a known odds ratio.

    python -m benchmarks.odds_ratios --out benchmarks/results/odds_ratios.csv
    python -m benchmarks.odds_ratios shrinkage=ridge --designs "odds ratio 3" --tables 20

Each design draws a table with an `exposure`, whose true odds ratio is known. The classifier has its default
settings, unless `key=value` says otherwise. `bias` is that of the log odds ratio.
"""

import argparse
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.random import Generator
from scipy.special import expit

from benchmarks.score import Method, parse_methods

type Table = tuple[pd.DataFrame, Any]


class Design(NamedTuple):
    draw: Callable[[Generator, float], Table]
    """From the true log odds ratio."""
    odds_ratio: float = 1.0
    model: str = "LogisticClassifier"


def nulls(rng: Generator, n_rows: int, n_columns: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("other_")


def events(rng: Generator, log_odds: Any) -> Any:
    return 1 * (rng.random(len(log_odds)) < expit(log_odds))


def trial(rng: Generator, effect: float, n_rows: int, n_nulls: int) -> Table:
    X = nulls(rng, n_rows, n_nulls).assign(exposure=rng.integers(2, size=n_rows))
    return X, events(rng, -0.5 + effect * X["exposure"])


def one_confounder(rng: Generator, effect: float) -> Table:
    X = nulls(rng, 600, 30).assign(age=rng.normal(size=600))
    X["exposure"] = 0.8 * X["age"] + 0.6 * rng.normal(size=600)
    return X, events(rng, 1.2 * X["age"] + effect * X["exposure"])


def weak_confounders(rng: Generator, effect: float) -> Table:
    X = nulls(rng, 600, 20)
    total = X.sum(axis=1)
    return X.assign(exposure=(exposure := events(rng, 0.3 * total))), events(
        rng, 0.2 * total + effect * exposure
    )


def carriers(rng: Generator, effect: float) -> Table:
    X = nulls(rng, 400, 1).assign(exposure=1 * (rng.permutation(400) < 3))
    return X, events(rng, -0.85 + X["other_0"] + effect * X["exposure"])


def missing(
    rng: Generator, effect: float, n_rows: int = 2000, shape: str = "normal", by_label: bool = False
) -> Table:
    """A strong confounder lacks 40% of its cells."""
    z = rng.normal(size=n_rows)
    z = {"normal": z, "binary": 2.0 * (z > 0) - 1, "skewed": np.exp(0.7 * z) - 1.3}[shape]
    exposure = events(rng, 2 * z)
    y = events(rng, 2 * z + effect * exposure)
    is_missing = rng.random(n_rows) < (0.2 + 0.4 * y if by_label else 0.4)
    return pd.DataFrame({"confounder": np.where(is_missing, np.nan, z), "exposure": exposure}), y


def missing_category(rng: Generator, effect: float) -> Table:
    """A confounder with three levels lacks 40% of its cells, and the exposure is a measurement."""
    level = rng.choice(3, 1000, p=[0.5, 0.3, 0.2])
    exposure = level + 0.7 * rng.normal(size=1000)
    group = pd.Series(np.array(["a", "b", "c"])[level]).mask(rng.random(1000) < 0.4)
    return pd.DataFrame({"group": group, "exposure": exposure}), events(
        rng, 1.5 * level - 1 + effect * exposure
    )


def scattered(rng: Generator, effect: float) -> Table:
    """Ten related confounders each lack a fifth of their cells."""
    X = nulls(rng, 600, 10).add(rng.normal(size=600), axis=0)
    exposure = events(rng, 0.15 * X.sum(axis=1))
    y = events(rng, 0.15 * X.sum(axis=1) + effect * exposure)
    return X.mask(rng.random(X.shape) < 0.2).assign(exposure=exposure), y


def grades(rng: Generator, effect: float) -> Table:
    X, _ = trial(rng, effect, 400, 20)
    return X, np.digitize(effect * X["exposure"] + X["other_0"] + rng.logistic(size=400), [-1, 0.5, 2])


DESIGNS = {
    "odds ratio 3": Design(partial(trial, n_rows=1000, n_nulls=50), 3),
    "odds ratio 1.5": Design(partial(trial, n_rows=600, n_nulls=20), 1.5),
    "one confounder": Design(one_confounder),
    "weak confounders": Design(weak_confounders),
    "three carriers": Design(carriers),
    "missing confounder": Design(missing),
    "missing by label": Design(partial(missing, n_rows=1000, by_label=True), 2),
    "missing binary": Design(partial(missing, n_rows=1000, shape="binary"), 2),
    "missing category": Design(missing_category),
    "missing skewed": Design(partial(missing, n_rows=1000, shape="skewed"), 2),
    "missing scattered": Design(scattered, 2),
    "odds ratio 10": Design(partial(trial, n_rows=200, n_nulls=10), 10),
    "four grades": Design(grades, 3, "OrdinalClassifier"),
}


def interval(method: Method, X: pd.DataFrame, y: Any) -> Any:
    """The estimate of the log odds ratio, and its interval's ends."""
    with warnings.catch_warnings(action="ignore"):
        return (
            method.build().fit(X, y).summary().loc["exposure", ["estimate", "lower", "upper"]].to_numpy(float)
        )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args(argv)
    settings, records = parse_methods(["", *arguments.settings])[0].settings, []
    for name in arguments.designs:
        draw, odds_ratio, model = DESIGNS[name]
        method, truth = Method(model, settings | {"n_jobs": 1}), np.log(odds_ratio)
        tables = (draw(np.random.default_rng(seed), truth) for seed in range(arguments.tables))
        found = Parallel(arguments.jobs)(delayed(interval)(method, *table) for table in tables)
        error, lower, upper = np.transpose(found) - truth
        figures = {
            "coverage": np.mean((lower < 0) & (upper > 0)),
            "bias": error.mean(),
            "width": np.mean(upper - lower),
        }
        records.append({"design": name, "tables": arguments.tables} | figures)
        print(f"{name:20}", *(f"{key} {value:.3f}" for key, value in figures.items()), sep="  ", flush=True)
    if arguments.out:
        pd.DataFrame(records).round(3).to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
