"""The subgroups that one column makes of a table's rows."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats
from latentzoo.errors import InputError, Notice
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.tables.features import any_frame, as_frame, column_names
from latentzoo.words import quoted

_MOST_NUMBERS, _MOST_LEVELS = 20, 60


def subgroups(
    table: FeatureTable, X: Any, by: Any, weight: Floats, site: str | None
) -> tuple[Any, dict[Any, Bools]]:
    """The column's name, and the rows of each of its values. The others are set against the first."""
    name, cells = _column(table, X, by, site)
    cells = cells.mask(cells.astype(str).str.strip().eq("").to_numpy())
    seen = cells[weight > 0].dropna()
    is_number = name not in table.levels and seen.dtype.kind in "iuf"
    if seen.nunique() > (min(_MOST_NUMBERS, max(2, len(seen) / 2)) if is_number else _MOST_LEVELS):
        remedy = "Cut it into bands in a new column" if is_number else "Merge them in a new column"
        raise InputError(
            f"by={name!r} has {seen.nunique():,} different values, too many for subgroups. {remedy}."
        )
    present = pd.Categorical(seen).remove_unused_categories().categories.tolist()
    values = [value for value in dict.fromkeys([*table.levels.get(name, ()), *present]) if value in present]
    if len(values) < 2:
        raise InputError(f"by={name!r} must part the rows into two or more subgroups, not {len(values)}.")
    if missing := np.count_nonzero(weight) - len(seen):
        text = f"Rows without a value of {name!r} are left out of the subgroups: {missing:,}."
        Notice("missing", text, str(name)).issue()
    words = table.words(name) if name in table.cells else {}
    return name, {words.get(value, as_written(value)): cells.isin([value]).to_numpy() for value in values}


def as_written(value: Any) -> Any:
    """A whole number as an int, though its column holds floats."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _column(table: FeatureTable, X: Any, by: Any, site: str | None) -> tuple[Any, pd.Series]:
    """A feature as the model reads it, or any other column as it was given."""
    if not pd.api.types.is_scalar(by):
        raise InputError(f"by must be the name of one column of X, not a {type(by).__name__}.")
    frame = as_frame(X)
    if frame is None:
        frame = any_frame(X).add_prefix("x")
    names, features = column_names(frame), {str(name): name for name in table.cells}
    known = [name for name in (str(by), f"x{by}") if name in features or name in names]
    if not known:
        raise InputError(f"by names the column {by!r}, but X has only {quoted(names)}.")
    given = frame.iloc[:, names.index(known[0])] if known[0] in names else None
    if given is not None and (known[0] not in features or given.dtype.kind == "b"):
        return features.get(known[0], known[0]), given
    cells = table.cells[name := features[known[0]]]
    if given is not None and name == site:  # the model reads a new site as missing, but it is a subgroup
        cells = cells.astype(object).where(cells.notna().to_numpy(), given.to_numpy(object))
    return name, cells
