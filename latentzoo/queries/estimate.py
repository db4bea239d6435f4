"""A table of posterior means with their intervals."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from latentzoo.display import MOST_COLUMNS, MOST_ROWS, card, with_interval
from latentzoo.words import counted


class Estimate(NamedTuple):
    """A table of posterior means, and tables of the same shape for the ends of their intervals."""

    mean: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame

    def _repr_html_(self) -> str:
        has_intervals = self.lower.notna().any(axis=None)
        what = (
            "Posterior means, with their intervals."
            if has_intervals
            else "Point estimates, without intervals."
        )
        return self._card(what)

    def _card(self, verdict: str) -> str:
        corner = self.mean.iloc[:MOST_ROWS, :MOST_COLUMNS]
        parts = (part.iloc[:MOST_ROWS, :MOST_COLUMNS].to_numpy(object) for part in self)
        cells = pd.DataFrame(np.frompyfunc(with_interval, 3, 1)(*parts), corner.index, corner.columns)
        if corner.shape != self.mean.shape:
            verdict += " This is the corner of a table of {:,} by {:,}.".format(*self.mean.shape)
        return card("neutral", f"{verdict} The figures are in .mean, .lower and .upper.", cells)


class Imputed(Estimate):
    """Tables with their gaps filled in.

    Attributes:
        probabilities: For each categorical or ordinal column, a table of each row's chance of each level.
        filled: True for each cell that was missing.
    """

    probabilities: dict[str, pd.DataFrame]
    filled: pd.DataFrame

    def _repr_html_(self) -> str:
        shown = self.mean.astype(object)
        for name, chances in self.probabilities.items():
            marked = shown[name].map(str) + chances.max(axis=1).map(" [{:.0%}]".format).to_numpy()
            shown[name] = np.where(self.filled[name], marked, shown[name])
        count = counted(int(self.filled.to_numpy().sum()), "missing cell")
        verdict = f"Filled in {count}: a number with its interval, and a level with its probability."
        return Estimate(shown, self.lower, self.upper)._card(verdict)
