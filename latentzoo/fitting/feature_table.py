"""The features that a classifier reads, as the user would write them."""

from typing import Any, NamedTuple

import pandas as pd

from latentzoo.errors import InputError
from latentzoo.tables.schema import Schema
from latentzoo.words import quoted


class FeatureTable(NamedTuple):
    """Some rows' features.

    Attributes:
        cells: A column for each.
        levels: For each category, its levels. The first is the one that the others are set against.
        left_out: Why each of the other columns is not used.
    """

    cells: pd.DataFrame
    levels: dict[Any, list[Any]]
    left_out: dict[str, str]

    @staticmethod
    def of(schema: Schema, X: Any, owner: str) -> "FeatureTable":
        given = schema.select(X, owner)
        levels = {
            name: column.reference_first
            for name, column in schema.described.items()
            if column.kind == "categorical" or column.text is not None
        }
        return FeatureTable(schema.frame(given.values, given.index), levels, schema.left_out)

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
