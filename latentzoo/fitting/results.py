"""Held-out class probabilities, and the scores that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.display import card
from latentzoo.metrics.forecasts import row_briers, row_losses, row_rps
from latentzoo.metrics.intervals import Units
from latentzoo.storage.registry import storable
from latentzoo.words import counted


@storable("HeldOut")
@dataclass(frozen=True, eq=False, repr=False)
class HeldOut:
    """Each labelled row's class probabilities, from a fit that did not see the row.

    Attributes:
        probabilities: One row for each scored row of `X`, on its index, and one column for each class.
        labels: The true class of those rows.
        seconds: The time spent fitting and predicting, summed over the fits.
        converged: Whether each fit converged. It is empty if the fits do not say.
        method: How the rows were held out, in words.
        positions: Where the scored rows stand in `X`.
        groups: The scored rows' group numbers, if whole groups were held out.
        pareto_k: For importance sampling, each row's Pareto shape; above 0.7 its weights are unreliable.
        repeatable: Whether each fit converged, or is at least a steady average over modes.
        fits: Where they were kept, each fit with a few of its draws, and the rows that it was tested on.
        left_out: The columns that a zoo model left out in every fold.
        weights: The scored rows' weights. Every score and standard error allows for them.
        ordered: Whether the labels have an order, which the columns of `probabilities` then follow.
    """

    probabilities: pd.DataFrame
    labels: pd.Series
    seconds: float
    converged: Any
    method: str = "cross-validation"
    positions: Any = None
    groups: Any = None
    pareto_k: pd.Series | None = None
    repeatable: Any = None
    fits: Sequence[tuple[Any, Any]] = ()
    left_out: Sequence[str] = ()
    weights: Any = None
    ordered: bool = False

    def __post_init__(self) -> None:
        if self.repeatable is None:
            object.__setattr__(self, "repeatable", self.converged)
        if self.weights is None:
            object.__setattr__(self, "weights", np.ones(len(self.labels)))
        if self.ordered:  # a saved file holds the labels as plain values
            levels = pd.CategoricalDtype(self.probabilities.columns, ordered=True)
            object.__setattr__(self, "labels", self.labels.astype(levels))

    @property
    def units(self) -> Units:
        """The rows' weights and groups, which give the interval of any mean over them."""
        return Units(self.weights, self.groups)

    @property
    def pointwise(self) -> pd.DataFrame:
        """For each row: the `predicted` class, the true label's `log_probability`, `correct` and `brier`.

        An ordered label adds `rps`.
        """
        probability, classes = self.probabilities.to_numpy(), self.probabilities.columns
        truth, best = classes.get_indexer(pd.Index(self.labels)), probability.argmax(axis=1)
        columns = {
            "predicted": classes[best],
            "log_probability": -row_losses(probability, truth),
            "correct": best == truth,
            "brier": row_briers(probability, truth),
        }
        if self.ordered:
            columns["rps"] = row_rps(probability, truth)
        return pd.DataFrame(columns, index=self.probabilities.index)

    @property
    def elpd(self) -> float:
        """The sum over rows of log p(class | features)."""
        return float(self.weights @ self.pointwise["log_probability"])

    @property
    def log_loss(self) -> float:
        """The mean over rows of -log p(class | features), with probabilities held above 1e-15."""
        return -self.elpd / float(self.weights.sum())

    @property
    def accuracy(self) -> float:
        """The share of rows whose most probable class is their label."""
        return self.units.mean(self.pointwise["correct"])

    @property
    def brier(self) -> float:
        """The mean squared distance from the probabilities to the true class: 0 at best, 2 at worst."""
        return self.units.mean(self.pointwise["brier"])

    @property
    def rps(self) -> float:
        """The mean ranked probability score, as in `metrics.rps`; NaN unless the label is ordered."""
        return self.units.mean(self.pointwise["rps"]) if self.ordered else np.nan

    def named(self, index: pd.Index) -> "HeldOut":
        """With the rows' names from this index of the whole table."""
        own = index[self.positions]
        return replace(self, probabilities=self.probabilities.set_axis(own), labels=self.labels.set_axis(own))

    def standard_error(self, values: Any) -> float:
        """The standard error of the mean of one value for each row. Rows of one group count as one unit."""
        return self.units.standard_error(values)

    def __repr__(self) -> str:
        ranked = f", ranked probability score {self.rps:.3f}" * self.ordered
        return (
            f"HeldOut({len(self.labels):,} rows by {self.method}: accuracy {self.accuracy:.3f}, "
            f"log loss {self.log_loss:.3f}, Brier score {self.brier:.3f}{ranked})"
        )

    def _repr_html_(self) -> str:
        rows = self.pointwise
        each = {
            "Accuracy": rows["correct"],
            "Log loss": -rows["log_probability"],
            "Brier score": rows["brier"],
        }
        each |= {"Ranked probability score": rows["rps"]} if self.ordered else {}
        table = pd.DataFrame(
            [(self.units.mean(own), self.standard_error(own)) for own in each.values()],
            list(each),
            ["Estimate", "Standard error"],
        )
        n_failed = int(np.sum(~np.asarray(self.repeatable, bool)))
        verdict = f"Held out: {counted(len(self.labels), 'row')}, by {self.method}."
        if len(self.repeatable):
            verdict += (
                f" {n_failed} of the fits did not converge." if n_failed else " Every fit is repeatable."
            )
        return card("caution" if n_failed else "neutral", verdict, table.map("{:.3f}".format))
