"""Reading probabilities beside the true labels, and scoring single rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints, Labels, is_whole
from latentzoo.errors import InputError
from latentzoo.metrics.gathering import gathered
from latentzoo.tables.features import as_features, column_names
from latentzoo.tables.labels import check_same_index, encode_labels, read_labels, read_weights
from latentzoo.tables.order import covers, declared_order, ranking
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.score_columns import (
    as_score_table,
    backwards_score,
    match_classes,
    named_class,
    refuse_partial_names,
)
from latentzoo.tables.weights import Settled, as_worth

SMALLEST = 1e-15


class Forecasts(NamedTuple):
    """Checked probabilities beside what happened."""

    classes: Labels
    probability: Floats
    y: Ints
    weight: Floats
    positions: Ints
    """Where these rows stand among those given."""

    @property
    def outcome(self) -> Floats:
        """(row, class): 1 for the true class."""
        return np.asarray(self.y[:, None] == np.arange(len(self.classes)), dtype=float)

    def mean(self, by_row: Any) -> float:
        return float(np.average(by_row, weights=self.weight))

    def in_order_of(self, y: Any) -> "Forecasts":
        """With the classes in the order that these labels declare, if they do."""
        order = declared_order(y)
        return self.rearranged(ranking(self.classes, order)) if covers(order, self.classes) else self

    def rearranged(self, at: Ints) -> "Forecasts":
        """With the classes at these positions first, second, and so on."""
        return self._replace(
            classes=self.classes[at], probability=self.probability[:, at], y=np.argsort(at)[self.y]
        )


def row_losses(probability: Floats, y: Ints) -> Floats:
    """Each row's `-log P(true class)`, from (row, class) probabilities held above 1e-15 and class numbers."""
    return -np.log(np.maximum(probability[np.arange(len(y)), y], SMALLEST))


def row_briers(probability: Floats, y: Ints) -> Floats:
    """Each row's squared error, summed over the classes."""
    return np.asarray(np.sum((np.eye(probability.shape[1])[y] - probability) ** 2, axis=1))


def row_rps(probability: Floats, y: Ints) -> Floats:
    """Each row's ranked probability score, with the classes from the lowest."""
    errors = np.cumsum(np.eye(probability.shape[1])[y] - probability, axis=1)[:, :-1]
    return np.asarray(np.mean(errors**2, axis=1))


def bin_numbers(probability: Floats, n_bins: int) -> Ints:
    """Each probability's bin. A bin holds its upper edge, and the first holds 0 too."""
    return np.searchsorted(np.arange(1, n_bins) / n_bins, probability)


def read_forecasts(y: Any, probabilities: Any, classes: Any = None, sample_weight: Any = None) -> Forecasts:
    """Pair each labelled row with its probabilities, and refuse what cannot be probabilities."""
    y, probabilities, sample_weight = gathered(y, probabilities, sample_weight)
    table = as_score_table(probabilities)
    check_same_index(table, y, "y")
    check_same_index(table, sample_weight, "sample_weight")
    names = column_names(table) if isinstance(table, pd.DataFrame) else None
    n_rows = len(table)
    if not n_rows:
        raise InputError("There are no rows to measure.")
    # Unnamed columns come from a predict_proba, so they are sorted whatever the labels' order.
    seen = np.sort(read_labels(y, n_rows, declared_order(y))[0]) if classes is None else np.empty(0)
    listed, positions = match_classes(names, seen, classes)
    features = as_features(table if positions is None else table.iloc[:, positions])
    probability = features.values
    scored = None  # the class that a lone column speaks for
    if probability.shape[1] == 1 and len(listed) == 2:
        scored = 0 if named_class(names, listed) == 0 else 1
        probability = np.c_[1 - probability, probability][:, :: 1 if scored else -1]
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
    if is_whole(weight) and not isinstance(sample_weight, Settled):  # they may be too large for counts
        weight = as_worth(weight, probability, numbers)[0]
    used = (numbers != UNLABELLED) & (weight > 0)
    if not used.any():
        raise InputError("y has no labelled rows to measure.")
    if scored is not None:
        for notice in backwards_score(probability[used, scored], scored, numbers[used], listed):
            notice.issue()
    return Forecasts(listed, probability[used], numbers[used], weight[used], np.flatnonzero(used))
