"""What a fitted model remembers of its table: columns, units and classes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.storage.registry import storable
from latentzoo.tables.features import Features, as_features, as_frame, column_names
from latentzoo.tables.labels import check_same_index, encode_labels
from latentzoo.tables.rows import Rows
from latentzoo.words import quoted


@storable("Schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The training table's columns, units and classes, and what was noticed in it."""

    columns: list[str]
    """Every column of the training table; x0, x1, ... if it had no names."""
    named: bool
    kept: Ints
    """Positions of the columns that the model uses."""
    location: Floats
    scale: Floats
    rebuild: Floats
    """(1 + kept, columns): gives the left-out columns from (1, standardised row); NaN for text."""
    left_out: dict[str, str]
    """Why each of the other columns is not used."""
    target: str
    classes: Labels
    class_counts: Floats
    n_rows: int
    n_missing: int
    n_unlabelled: int
    notices: list[str]
    farthest: float = field(default=1e100, kw_only=True)
    """Values are held within this on the model's scale, so that their squares cannot overflow."""

    @property
    def features(self) -> list[str]:
        """Names of the columns that the model uses."""
        return [self.columns[j] for j in self.kept]

    def select(self, table: Any, owner: str = "the model") -> Features:
        """The model's columns of a new table: by name if both tables have names, else by position."""
        frame = as_frame(table)
        # The tables that impute returns have only the model's columns, named x0, x2, ... after an array.
        if frame is not None and (self.named or column_names(frame) == self.features):
            names = pd.Index(column_names(frame))
            absent = [name for name in self.features if name not in names]
            if absent:
                raise InputError(f"X lacks {_listed(absent)}, which {owner} was fitted with.")
            features = as_features(frame.iloc[:, names.get_indexer_for(self.features)])
            used = np.arange(len(self.kept))
        else:
            features, used = as_features(table), self.kept
            if features.values.shape[1] != len(self.columns):
                raise InputError(
                    f"X has {features.values.shape[1]} features, but {owner} is expecting "
                    f"{len(self.columns)} features as input."
                )
        text = [features.name(j) for j in features.not_numeric if j in used]
        if text:
            raise InputError(f"X has text or dates in {_listed(text)}, where {owner} needs numbers.")
        if not len(features.values):
            raise InputError("X has no rows.")
        whole = len(used) == features.values.shape[1]
        return Features(
            features.values if whole else features.values[:, used], self.features, features.index, []
        )

    def standardize(self, values: Floats) -> Floats:
        """The model's columns, on the model's scale."""
        with np.errstate(over="ignore"):
            x = np.subtract(values, self.location, order="C")
            x /= self.scale
        return np.clip(x, -self.farthest, self.farthest, out=x)

    def encode(self, table: Any, owner: str = "the model") -> tuple[Rows, pd.Index]:
        """A new table's standardised rows, and its index."""
        features = self.select(table, owner)
        return Rows.unlabelled(self.standardize(features.values), len(self.classes)), features.index

    def rows(self, table: Any, y: Any = None) -> Rows:
        """A new table with its labels, if it has any."""
        rows, _ = self.encode(table)
        check_same_index(table, y, "y")
        return rows if y is None else replace(rows, y=encode_labels(y, self.classes, len(rows)))

    def restore(self, x: Floats) -> pd.DataFrame:
        """Standardised rows as a table in the user's units, with any constant or total put back."""
        frame = pd.DataFrame(self.rebuild[0] + x @ self.rebuild[1:], columns=self.columns)
        return frame.loc[:, ~np.isnan(self.rebuild[0])] if self.named else frame


def _listed(names: list[str]) -> str:
    return f"the column{'s' if len(names) > 1 else ''} {quoted(names, len(names))}"
