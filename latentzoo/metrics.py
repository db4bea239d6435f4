"""Measures of predicted probabilities: Gebel and Weihs's four, calibration error, and two proper scores.

Every measure takes the true labels and a (row, class) table of probabilities. Columns named by class
(`cat` or `p_cat`) are matched by name, so the result of `predict_table` will do. Other columns follow
`classes`, or the sorted labels. One column alone is the probability of the second of two classes.
Rows without a label are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arguments import check_choice, check_count
from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.tables.features import as_features, column_names
from latentzoo.tables.labels import check_same_index, encode_labels, read_labels, read_weights
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.score_columns import as_score_table, match_classes, named_class, refuse_partial_names

__all__ = ["brier", "cal", "correctness", "ece", "log_loss", "rmse", "scorer", "summary", "wcr"]

_SMALLEST = 1e-15


class Forecasts(NamedTuple):
    """Checked probabilities beside what happened."""

    classes: Labels
    probability: Floats
    y: Ints
    weight: Floats

    @property
    def outcome(self) -> Floats:
        """(row, class): 1 for the true class."""
        return np.asarray(self.y[:, None] == np.arange(len(self.classes)), dtype=float)

    def mean(self, by_row: Any) -> float:
        return float(np.average(by_row, weights=self.weight))


def correctness(y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """Cr, the share of rows whose most probable class is the true one. Higher is better."""
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    return rows.mean(rows.probability.argmax(axis=1) == rows.y)


def rmse(y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """`mean_i sqrt(mean_k (1[y_i = k] - P_ik)^2)`: the root is taken in each row. Lower is better."""
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    return rows.mean(np.sqrt(np.mean((rows.outcome - rows.probability) ** 2, axis=1)))


def wcr(y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """The well-calibration ratio `1 - sum_kj |Cf_kj - Cr_kj| / K^2`. Higher is better.

    Among the rows predicted as k, Cf_kj is the mean probability of class j and Cr_kj is its true share.
    A class that is never predicted adds nothing to the sum.
    """
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    groups = (rows.probability.argmax(axis=1) == np.arange(len(rows.classes))[:, None]) * rows.weight
    gaps = groups @ (rows.probability - rows.outcome) / np.maximum(groups.sum(axis=1), 1e-300)[:, None]
    return float(1 - np.abs(gaps).mean())


def cal(
    y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None, root: bool = False
) -> float:
    """`(1 - RMSE) WCR`, as in Gebel and Weihs's tables. Higher is better.

    Their text takes the square root of this product, and so does `root=True`.
    """
    given = {"classes": classes, "sample_weight": sample_weight}
    product = (1 - rmse(y, probabilities, **given)) * wcr(y, probabilities, **given)
    return float(np.sqrt(product)) if root else product


def ece(
    y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None, n_bins: int = 10
) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy. Lower is better.

    Rows are grouped by their largest probability, in `n_bins` bins of equal width.
    """
    check_count("n_bins", n_bins)
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    confidence, hit = rows.probability.max(axis=1), rows.probability.argmax(axis=1) == rows.y
    gaps = np.bincount(bin_numbers(confidence, n_bins), rows.weight * (confidence - hit))
    return float(np.abs(gaps).sum() / rows.weight.sum())


def log_loss(y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """The mean of `-log P(true class)` in nats, with probabilities held above 1e-15. Lower is better."""
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    return rows.mean(row_losses(rows.probability, rows.y))


def brier(y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """The squared error summed over the classes, from 0 to 2 even for two classes. Lower is better."""
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    return rows.mean(row_briers(rows.probability, rows.y))


_MEASURES: dict[str, Callable[..., float]] = {
    measure.__name__: measure for measure in (correctness, rmse, wcr, cal, ece, log_loss, brier)
}
_LOSSES = ("rmse", "ece", "log_loss", "brier")


def summary(
    y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None
) -> "pd.Series[float]":
    """Every measure, by name."""
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    given = {"classes": np.arange(len(rows.classes)), "sample_weight": rows.weight}
    return pd.Series(
        {name: measure(rows.y, rows.probability, **given) for name, measure in _MEASURES.items()}
    )


def scorer(name: str, **options: Any) -> Callable[..., float]:
    """A measure for scikit-learn's `scoring` argument, where higher is better: losses are negated.

    Unlike `make_scorer`, it takes the classes from the estimator, so a fold may lack one.
    `options` go to the measure, as in `scorer("cal", root=True)`.
    """
    check_choice("name", name, _MEASURES)
    return _Scorer(name, options)


@dataclass(frozen=True)
class _Scorer:
    name: str
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        value = _MEASURES[self.name](
            y,
            estimator.predict_proba(X),
            classes=estimator.classes_,
            sample_weight=sample_weight,
            **self.options,
        )
        return -value if self.name in _LOSSES else value


def row_losses(probability: Floats, y: Ints) -> Floats:
    """Each row's `-log P(true class)`, from (row, class) probabilities held above 1e-15 and class numbers."""
    return -np.log(np.maximum(probability[np.arange(len(y)), y], _SMALLEST))


def row_briers(probability: Floats, y: Ints) -> Floats:
    """Each row's squared error, summed over the classes."""
    return np.asarray(np.sum((np.eye(probability.shape[1])[y] - probability) ** 2, axis=1))


def bin_numbers(probability: Floats, n_bins: int) -> Ints:
    """Each probability's bin. A bin holds its upper edge, and the first holds 0 too."""
    return np.searchsorted(np.arange(1, n_bins) / n_bins, probability)


def read_forecasts(y: Any, probabilities: Any, classes: Any = None, sample_weight: Any = None) -> Forecasts:
    """Pair each labelled row with its probabilities, and refuse what cannot be probabilities."""
    table = as_score_table(probabilities)
    check_same_index(table, y, "y")
    check_same_index(table, sample_weight, "sample_weight")
    names = column_names(table) if isinstance(table, pd.DataFrame) else None
    n_rows = len(table)
    if not n_rows:
        raise InputError("There are no rows to measure.")
    seen = read_labels(y, n_rows)[0] if classes is None else np.empty(0)
    listed, positions = match_classes(names, seen, classes)
    features = as_features(table if positions is None else table.iloc[:, positions])
    probability = features.values
    if probability.shape[1] == 1 and len(listed) == 2:
        probability = np.c_[1 - probability, probability][:, :: -1 if named_class(names, listed) == 0 else 1]
    elif positions is None:
        refuse_partial_names(names or [], listed.tolist())
    if probability.shape[1] != len(listed):
        raise InputError(
            f"The probabilities have {probability.shape[1]} columns, but there are {len(listed)} classes. "
            "List every column's class in classes=."
        )
    proper = (probability >= -1e-6).all(axis=1) & (np.abs(probability.sum(axis=1) - 1) <= 0.005 * len(listed))
    if not proper.all():
        row = features.index[proper.argmin()]
        raise InputError(f"Row {row} does not hold probabilities: they must be 0 or more, and sum to 1.")
    numbers, weight = encode_labels(y, listed, n_rows), read_weights(sample_weight, n_rows)
    used = (numbers != UNLABELLED) & (weight > 0)
    if not used.any():
        raise InputError("y has no labelled rows to measure.")
    return Forecasts(listed, probability[used], numbers[used], weight[used])
