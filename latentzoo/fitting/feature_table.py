"""The features that a classifier reads, as the user would write them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.tables.kinds import Column
from latentzoo.tables.limits import Limit, stand_ins, stated_limits
from latentzoo.tables.schema import Schema
from latentzoo.words import quoted


class FeatureTable(NamedTuple):
    """Some rows' features.

    Attributes:
        cells: A column for each.
        levels: For each category, its levels. The first is the one that the others are set against.
        left_out: Why each of the other columns is not used.
        columns: What the fit learnt of each, if it is one of the zoo's.
        censored: As in `Features`. Among the `cells`, a number stands for each of these.
    """

    cells: pd.DataFrame
    levels: dict[Any, list[Any]]
    left_out: dict[str, str]
    columns: Mapping[Any, Column] = {}
    censored: Mapping[int, Floats] = {}

    @staticmethod
    def of(schema: Schema, X: Any, owner: str) -> "FeatureTable":
        given = schema.select(X, owner)
        levels = {
            name: column.reference_first
            for name, column in schema.described.items()
            if column.kind == "categorical" or column.text is not None
        }
        cells = schema.frame(given.values, given.index)
        return FeatureTable(cells, levels, schema.left_out, schema.described, given.censored)

    @property
    def written(self) -> pd.DataFrame:
        """The `cells`, with each censored one under the limit that it was given with."""
        cells = self.cells.copy()
        for j, (limits, sides) in self.censored.items():
            own, at = cells.iloc[:, j].to_numpy(object, copy=True), np.flatnonzero(~np.isnan(limits))
            own[at] = [Limit(limits[row], sides[row], np.nan).word for row in at]
            cells.isetitem(j, own)
        return cells

    def words(self, name: Any) -> dict[float, str]:
        """For each number that stands for a limit of this feature, a cell such as ">50"."""
        return {limit.cell: limit.word for limit in self.columns[name].stated} if self.columns else {}

    def number(self, name: Any, value: Any) -> float:
        """What a value that the user gave a numeric feature is among the `cells`."""
        if pd.api.types.is_number(value) and np.isfinite(value):
            return float(value)
        if not self.columns or np.isnan(stated_limits([value])[0, 0]):
            raise InputError(f"The values of {name!r} must be numbers, not {value!r}.")
        if np.isnan(cell := stand_ins([value], self.columns[name].readable_limits)[0]):
            known = f", or one of its limits: {quoted(words.values())}" if (words := self.words(name)) else ""
            raise InputError(
                f"The model takes {value!r} in {name!r} as a missing cell. Give a number{known}."
            )
        return float(cell)

    def find(self, wanted: Any) -> list[Any]:
        """The names of all the features, or of one, or of a list. Unnamed columns also go by number."""
        if wanted is None:
            return list(self.cells)
        found = []
        for given in wanted if pd.api.types.is_list_like(wanted) else [wanted]:
            spellings = [str(given), f"x{given}"]
            if reason := next((self.left_out[name] for name in spellings if name in self.left_out), None):
                raise InputError(f"The model leaves out the column {given!r}: {reason}.")
            if not (names := [name for name in self.cells if str(name) in spellings]):
                raise InputError(f"The model has no feature {given!r}. It has {quoted(self.cells)}.")
            found.append(min(names, key=lambda name: spellings.index(str(name))))
        if not found or len(set(found)) < len(found):
            raise InputError(f"features must list different features, not {wanted!r}.")
        return found
