"""Measures that are one number: Gebel and Weihs's four, calibration error, three proper scores, and AUC."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.utils.metadata_routing import MetadataRequest

from latentzoo.arguments import check_choice, check_count
from latentzoo.arrays import weights_by_group
from latentzoo.errors import InputError
from latentzoo.metrics.forecasts import bin_numbers, read_forecasts, row_briers, row_losses, row_rps
from latentzoo.storage.registry import storable
from latentzoo.tables.order import covers, declared_order, ranking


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
    groups = weights_by_group(rows.probability.argmax(axis=1), rows.weight, len(rows.classes))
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


def rps(y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """The ranked probability score of K ordered classes, from 0 to 1. Lower is better.

        mean_i sum_k (P_i(class <= k) - 1[y_i <= k])^2 / (K - 1)

    The order is that of an ordered `y`, or else of numeric labels. It never comes from `classes`, which only
    says which column is which. K counts the classes that have a probability.
    """
    rows, order = read_forecasts(y, probabilities, classes, sample_weight), declared_order(y)
    if order is None and isinstance(rows.classes[0], str):
        raise InputError(
            "The ranked probability score needs ordered classes, and y is text without an order. Give it "
            "one, as in y.astype(pd.CategoricalDtype(['low', 'medium', 'high'], ordered=True))."
        )
    if order is not None and not covers(order, rows.classes):
        raise InputError(f"The classes are {rows.classes.tolist()}, but y orders only {order}. Add the rest.")
    rows = rows.rearranged(ranking(rows.classes, order))
    return rows.mean(row_rps(rows.probability, rows.y))


def auc(y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None) -> float:
    """The area under the ROC curve of each class against the rest, averaged. Higher is better.

    A class that no row has is left out, and rows of one class alone give NaN.
    """
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    if len(seen := np.unique(rows.y)) < 2:
        return np.nan
    return float(roc_auc_score(rows.outcome[:, seen], rows.probability[:, seen], sample_weight=rows.weight))


_MEASURES: dict[str, Callable[..., float]] = {
    measure.__name__: measure for measure in (correctness, rmse, wcr, cal, ece, log_loss, brier, rps, auc)
}
_LOSSES = ("rmse", "ece", "log_loss", "brier", "rps")


def summary(
    y: Any, probabilities: Any, *, classes: Any = None, sample_weight: Any = None
) -> "pd.Series[float]":
    """Every measure, by name. `rps` is among them if `y` is an ordered category."""
    rows = read_forecasts(y, probabilities, classes, sample_weight)
    given = {"classes": np.arange(len(rows.classes)), "sample_weight": rows.weight}
    rows, is_ordered = rows.in_order_of(y), covers(declared_order(y), rows.classes)
    names = [name for name in _MEASURES if name != "rps" or is_ordered]
    return pd.Series({name: _MEASURES[name](rows.y, rows.probability, **given) for name in names})


def scorer(name: str, **options: Any) -> Callable[..., float]:
    """A measure for scikit-learn's `scoring` argument, where higher is better: losses are negated.

    Unlike `make_scorer`, it takes the classes from the estimator, so a fold may lack one.
    `options` go to the measure, as in `scorer("cal", root=True)`.
    """
    check_choice("name", name, _MEASURES)
    return _Scorer(name, options)


@storable("Scorer")
@dataclass(frozen=True)
class _Scorer:
    name: str
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        measure, probabilities = _MEASURES[self.name], estimator.predict_proba(X)
        rows = {"classes": estimator.classes_, "sample_weight": sample_weight}
        value = measure(y, probabilities, **rows, **self.options)
        return -value if self.name in _LOSSES else value

    def get_metadata_routing(self) -> MetadataRequest:
        """It asks for the weights, as scikit-learn's own scorers do."""
        request = MetadataRequest(owner=self)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without routing, a search with several scorers asks each one this."""
        return True
