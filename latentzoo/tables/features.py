"""Turning a NumPy, pandas or Polars table into a matrix of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from latentzoo.arrays import Bools, Floats
from latentzoo.errors import InputError
from latentzoo.tables.contents import words_are_strays


@dataclass(frozen=True)
class Features:
    """A table as numbers. A column that holds text or dates is all NaN, and listed in `not_numeric`."""

    values: Floats
    names: list[str] | None
    index: pd.Index
    not_numeric: list[int]
    unseen: Bools | None = None
    """Of new rows: the cells that are NaN because the model does not know their level."""
    censored: dict[int, Floats] = field(default_factory=dict)
    """Of new rows: for each column with cells such as ">50", their limits and sides (2, row), or NaN."""

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def take(self, rows: Any) -> "Features":
        return replace(self, values=self.values[rows], index=self.index[rows])

    def cell(self, row: int, column: int) -> str:
        """A cell's address in the user's terms."""
        return f"row {self.index[row]}, column {self.name(column)!r}"


def is_dask(table: Any) -> bool:
    """Whether this is a Dask collection, told without importing Dask."""
    return hasattr(table, "__dask_graph__") and hasattr(table, "to_delayed")


def as_frame(table: Any) -> pd.DataFrame | None:
    """The table as a pandas frame if it has named columns, else None."""
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        return pd.DataFrame(table)
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "collect_schema") and not hasattr(table, "to_pandas"):
        raise InputError("X is a Polars LazyFrame. Pass X.collect().")
    if hasattr(table, "columns") and hasattr(table, "to_pandas"):
        return table.to_pandas()
    return None


def as_rows(table: Any) -> Any:
    """The table in a form whose rows can be picked. What they hold is for the model to judge."""
    _require_table(table)
    if (frame := as_frame(table)) is not None:
        return frame
    if hasattr(table, "to_frame") and hasattr(table, "to_pandas"):  # a Polars column keeps its name
        return table.to_pandas()
    if issparse(table):
        return table.tocsr()
    return table if isinstance(table, list | pd.Series) else np.atleast_1d(np.asanyarray(table))


def index_of(rows: Any) -> pd.Index:
    """The names of the rows that `as_rows` gave, or else their positions."""
    n_rows = rows.shape[0] if hasattr(rows, "shape") else len(rows)
    if not n_rows:
        raise InputError("X has no rows.")
    return rows.index if isinstance(rows, pd.DataFrame | pd.Series) else pd.RangeIndex(n_rows)


def stated_units(table: Any) -> dict[str, str] | None:
    """The units that the reader took off a table's numbers; None if it did not come from the reader."""
    units = table.attrs.get("units") if isinstance(table, pd.DataFrame) else None
    return {str(name): str(unit) for name, unit in units.items()} if isinstance(units, dict) else None


def take_rows(table: Any, which: Any) -> Any:
    """Rows by position, from a table or a column of any supported kind."""
    if table is None:
        return None
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    return table.iloc[which] if hasattr(table, "iloc") else np.asarray(table)[which]


def column_names(frame: pd.DataFrame) -> list[str]:
    """The frame's column names as text."""
    return [str(name) for name in frame.columns]


def as_features(table: Any) -> Features:
    """Read any table. Infinite values, and stray words among numbers, are refused by cell."""
    frame = as_frame(table)
    features = replace(_from_frame(any_frame(table)), names=None) if frame is None else _from_frame(frame)
    if np.isinf(features.values).any():
        row, column = np.argwhere(np.isinf(features.values))[0]
        raise InputError(
            f"X holds infinity in {features.cell(row, column)}. Correct it, or make it NaN if it is unknown."
        )
    return features


def any_frame(table: Any) -> pd.DataFrame:
    """Any table as a frame. Without names of its own, its columns are x0, x1, ..."""
    _require_table(table)
    frame = as_frame(table)
    return pd.DataFrame(_as_matrix(table), copy=False).add_prefix("x") if frame is None else frame


def _require_table(table: Any) -> None:
    if is_dask(table):  # NumPy would gather it whole without a word
        raise InputError(
            "This needs X in memory, not as a Dask collection. Pass X.compute(), or a sample of it."
        )
    if table is None or (isinstance(table, Mapping | str | PathLike) and not issparse(table)):
        raise InputError(
            f"X must be an array or a data frame, not {type(table).__name__}. "
            "latentzoo.read_labelled reads a file, and pandas.DataFrame takes a dict."
        )


def _as_matrix(table: Any) -> Any:
    """Floats; or objects, for an array with text or dates in it, such as `DataFrame.to_numpy` gives."""
    if issparse(table):
        raise InputError("X is a sparse matrix, and the models need every cell. Pass X.toarray().")
    if isinstance(table, np.ma.MaskedArray):
        table = np.ma.filled(table.astype(float), np.nan)
    if isinstance(table, list) and any(
        isinstance(cell, str) for row in table[:1] for cell in np.array(row, object).flat
    ):
        table = np.array(table, object)
    if isinstance(table, np.ndarray) and table.dtype.kind in "OUT":
        table = np.where(pd.isna(table), np.nan, table.astype(object))
        if table.ndim == 2 and any(isinstance(cell, str | date) for cell in table.flat):
            return table
    try:
        return check_array(table, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        lines = str(error).splitlines()
        advice = f" {lines[-1]}" if lines[-1].startswith("Reshape") else ""
        raise InputError(f"X is not a table of numbers: {lines[0]}{advice}") from None


def _from_frame(frame: pd.DataFrame) -> Features:
    names = column_names(frame)
    repeated = pd.Index(names)[pd.Index(names).duplicated()]
    if len(repeated):
        raise InputError(f"X has more than one column named {repeated[0]!r}. Give each column its own name.")
    if all(dtype.kind in "fiub" for dtype in frame.dtypes):
        return Features(frame.to_numpy(dtype=np.float64, na_value=np.nan), names, frame.index, [])
    values = np.full(frame.shape, np.nan)
    not_numeric = []
    for position, name in enumerate(names):
        numbers = _as_numbers(frame.iloc[:, position], name)
        if numbers is None:
            not_numeric.append(position)
        else:
            values[:, position] = numbers
    return Features(values, names, frame.index, not_numeric)


def _as_numbers(column: pd.Series, name: str) -> Any:
    """The column as floats, or None if it holds text or dates."""
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported, and column {name!r} is complex.")
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if column.dtype.kind in "mM":
        return (
            (column.astype("timedelta64[us]") / pd.Timedelta(days=1)).to_numpy()
            if column.dtype.kind == "m"
            else None
        )
    cells = column.astype(object).replace(
        ["true", "True", "TRUE", "false", "False", "FALSE"], [1] * 3 + [0] * 3
    )
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    words = np.isnan(numbers) & cells.notna().to_numpy() & (cells.astype(str).str.strip() != "").to_numpy()
    if words.any():
        if not words_are_strays(pd.Series(numbers).value_counts(), cells[words].astype(str).value_counts()):
            return None
        row = int(words.argmax())
        raise InputError(
            f"Column {name!r} holds numbers, but row {column.index[row]} has {cells.iloc[row]!r}. "
            "Correct it, or make it NaN if it is unknown. To fit a category, name it in kinds."
        )
    return numbers
