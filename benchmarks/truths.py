"""Populations whose true class probabilities are known.

Each truth takes a generator, which settles any parameters, and gives a function from a number of rows to a
table and its true probabilities (row, class). The class is then drawn from those.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from latentzoo.arrays import Floats

type Population = Callable[[int], tuple[pd.DataFrame, Floats]]


def _table(x: Floats) -> pd.DataFrame:
    return pd.DataFrame(x, columns=list("abcdefghijkl"[: x.shape[1]]))


def _binary(log_odds: Floats) -> Floats:
    return special.expit(np.c_[-log_odds, log_odds])


def classes(rng: np.random.Generator, df: float | None = None, shared: bool = False) -> Population:
    """Three classes in four features, Gaussian or Student-t, with unequal covariances unless `shared`."""
    means, spreads = rng.normal(0, 0.9, (3, 4)), stats.wishart(8, np.eye(4) / 8).rvs(3, rng)
    parts: list[Any] = [
        stats.multivariate_t(mean, spread, df) if df else stats.multivariate_normal(mean, spread)
        for mean, spread in zip(means, spreads[[0, 0, 0]] if shared else spreads, strict=True)
    ]

    def draw(n_rows: int) -> tuple[pd.DataFrame, Floats]:
        x = np.array([part.rvs(n_rows, rng) for part in parts])[rng.integers(3, size=n_rows), range(n_rows)]
        return _table(x), special.softmax([part.logpdf(x) for part in parts], axis=0).T

    return draw


def skewed(rng: np.random.Generator) -> Population:
    """The Gaussian classes, seen through exp(0.6 x)."""
    gaussian = classes(rng)

    def draw(n_rows: int) -> tuple[pd.DataFrame, Floats]:
        table, probability = gaussian(n_rows)
        return _table(np.exp(0.6 * table.to_numpy())), probability

    return draw


def logistic(rng: np.random.Generator) -> Population:
    """Linear log odds in a normal, an exponential, a uniform and a 0/1 feature."""

    def draw(n_rows: int) -> tuple[pd.DataFrame, Floats]:
        x = np.c_[
            rng.normal(size=n_rows), rng.exponential(size=n_rows), rng.uniform(-2, 2, n_rows),
            rng.random(n_rows) < 0.3,
        ]  # fmt: skip
        return _table(x), _binary(x @ [1.2, -1.0, 0.7, 1.5] + 0.4)

    return draw


def wavy(rng: np.random.Generator) -> Population:
    """Log odds 2 sin(1.5 a) + b c, on four features that are uniform from -2 to 2."""

    def draw(n_rows: int) -> tuple[pd.DataFrame, Floats]:
        x = rng.uniform(-2, 2, (n_rows, 4))
        return _table(x), _binary(2 * np.sin(1.5 * x[:, 0]) + x[:, 1] * x[:, 2])

    return draw


def categories(rng: np.random.Generator) -> Population:
    """Three categories and a number. Two of the categories interact, and the third sets the slope."""
    cells, slopes = rng.normal(0, 1.2, (4, 3)), rng.normal(0.8, 0.8, 2)

    def draw(n_rows: int) -> tuple[pd.DataFrame, Floats]:
        levels, x = rng.integers([4, 3, 2], size=(n_rows, 3)).T, rng.normal(size=n_rows)
        table = pd.DataFrame(np.take(list("pqrs"), levels.T), columns=list("abc")).assign(d=x)
        return table, _binary(cells[levels[0], levels[1]] + slopes[levels[2]] * x)

    return draw


def step(rng: np.random.Generator) -> Population:
    """A jump and a kink in two of eight correlated features."""

    def draw(n_rows: int) -> tuple[pd.DataFrame, Floats]:
        x = 0.8 * rng.normal(size=(n_rows, 8)) + 0.6 * rng.normal(size=(n_rows, 1))
        return _table(x), _binary(2.0 * (x[:, 0] > 0.3) + 1.5 * np.abs(x[:, 1]) - 2)

    return draw


class Truth(NamedTuple):
    """A population, the size of its training table, and the models of which it is a case."""

    make: Callable[[np.random.Generator], Population]
    n_rows: int = 400
    true_for: tuple[str, ...] = ()


TRUTHS = {
    "gaussian": Truth(classes, true_for=("gaussian", "qda")),
    "skewed": Truth(skewed),
    "logistic": Truth(logistic, true_for=("logistic", "gp")),
    "wavy": Truth(wavy),
    "heavy tails": Truth(lambda rng: classes(rng, df=3)),
    "categories": Truth(categories),
    "step": Truth(step),
    "few rows": Truth(
        lambda rng: classes(rng, shared=True), 60, ("lda", "gaussian", "qda", "logistic", "gp")
    ),
    "many rows": Truth(wavy, 4000),
}
