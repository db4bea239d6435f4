"""Deciding what each column is (measurement, text, date or identifier) and typing it so."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latentzoo.arrays import Floats
from latentzoo.errors import DataWarning, warn
from latentzoo.files.dates import looks_like_dates, to_dates
from latentzoo.files.grid import TEXT, Cells, Column, Grid, as_mask, matches, shown
from latentzoo.files.names import is_free_text, may_name_an_identifier, names_a_date, names_an_identifier
from latentzoo.files.numeric import Scan, scan, to_numbers
from latentzoo.files.spelling import MISSING, MISSING_NUMBER

# In fewer rows than this, real measurements might count 1, 2, 3, ... by chance.
_MIN_ROWS_TO_SPOT_A_COUNTER = 20


class Kind(Enum):
    NUMBER = "number"
    CATEGORY = "category"
    TEXT = "text"
    DATE = "dates"
    IDENTIFIER = "identifier"
    ROW_NUMBERS = "row numbers"
    EMPTY = "empty"


@dataclass
class Typist:
    """Types the columns of one file. They are read together because they share a decimal mark."""

    grid: Grid
    decimal: str | None
    limits: bool = False  # whether numbers may have cells below a limit among them
    hint: str = ""  # a further remedy for a word among numbers
    units: dict[str, str] = field(default_factory=dict)  # of the columns read as numbers so far
    _latest: tuple[Column, Scan] | None = field(default=None, init=False)

    def typed(self, column: Column, stored_levels: bool = True) -> tuple[Kind, pd.Series]:
        """Without `stored_levels`, a stored category is judged by its cells, like any other column."""
        if pa.types.is_temporal(column.cells.type):
            return Kind.DATE, column.cells.to_pandas(date_as_object=False)
        if not column.is_text and not _holds_numbers(column.cells):
            return Kind.TEXT, column.cells.to_pandas()
        if kind := self._identifier_kind(column):
            return kind, as_text(column.cells)
        levels = column.levels if stored_levels else None
        if levels or (
            column.is_text and not _holds_booleans(column.cells) and not self._scan(column).is_numeric
        ):
            text = as_text(column.cells)
            if text.isna().all():
                return Kind.EMPTY, text
            if looks_like_dates(text):
                return Kind.DATE, to_dates(text)
            is_category = (levels and levels.ordered) or not is_free_text(text.nunique(), text.count())
            return Kind.CATEGORY if is_category else Kind.TEXT, as_category(column) if levels else text
        values = self.numbers(column)
        if np.isnan(values).all():
            return Kind.EMPTY, pd.Series(values)
        if names_a_date(column.name) and np.nanmin(values) > 10_000:  # 20240131, or a count of days
            return Kind.DATE, as_text(column.cells)
        return Kind.NUMBER, self.with_limits(column, values)

    def with_limits(self, column: Column, values: Floats) -> pd.Series:
        """The column's `numbers`, with "<0.05" or "ND" in place of each that is below a limit."""
        if self.limits and column.is_text:
            found = self._scan(column)
            if found.below.any() or found.undetected.any():
                cells = values.astype(object)
                cells[found.below] = [f"<{limit:.15g}" for limit in values[found.below]]
                cells[found.undetected] = "ND"
                return pd.Series(cells, dtype=object)
        return pd.Series(values, copy=False)

    def numbers(self, column: Column) -> Floats:
        """The column as finite numbers and NaN, or an error that points at the first cell that is neither."""
        cells, unit = column.cells, ""
        if column.is_text and _holds_booleans(cells):
            values = np.where(matches(cells, r"(?i)\s*true\s*"), 1.0, np.nan)
            values[matches(cells, r"(?i)\s*false\s*")] = 0.0
        elif column.is_text:
            found = self._scan(column)
            marks = set() if self.decimal or found.votes else self._file_marks
            values, unit = to_numbers(self.grid, column, found, self.decimal, marks, self.hint)
        elif _holds_numbers(cells):
            values = np.concatenate([[], *cells.cast(pa.float64(), safe=False).chunks])
        else:
            problem = f"is not a number: the column holds {cells.type}. Export it as numbers."
            raise self.grid.refuse(column, int(as_mask(cells.is_valid()).argmax()), problem)
        if (infinite := np.isinf(values)).any():
            problem = "is infinite. Correct the cell, or empty it if the value is missing."
            raise self.grid.refuse(column, int(infinite.argmax()), problem)
        self.units[column.name] = unit or column.unit.replace("%", "percentage points")
        return values

    def index(self, column: Column) -> pd.Index:
        """Row names: integers if that loses nothing, otherwise the text as it was typed."""
        if pa.types.is_temporal(column.cells.type):
            names = column.cells.to_pandas(date_as_object=False)
        else:
            names = as_text(column.cells, missing=("",))
            if names.str.fullmatch(r"0|-?[1-9][0-9]{0,17}", na=False).all():
                names = names.astype("int64")
        for flawed, flaw in ((names.isna(), "is empty"), (names.duplicated() & names.notna(), "repeats {}")):
            if flawed.any():
                row = int(flawed.argmax())
                warn(
                    f"{self.grid.source}, {self.grid.locate(row)}: the id column {column.name!r} "
                    f"{flaw.format(shown(names[row]))}, so it does not tell all rows apart.",
                    DataWarning,
                )
        return pd.Index(names, name=column.name)

    def _scan(self, column: Column) -> Scan:
        # Only the latest is kept, since a scan holds a second copy of the column's text.
        if self._latest is None or self._latest[0] is not column:
            self._latest = column, scan(column, self.limits)
        return self._latest[1]

    @cached_property
    def _file_marks(self) -> set[str]:
        scans = (scan(column, self.limits) for column in self.grid.columns if column.is_text)
        return self.grid.seen_decimals.union(*(found.votes for found in scans if found.is_numeric))

    def _identifier_kind(self, column: Column) -> Kind | None:
        """Whether the column names or counts the rows. Fractions are measurements, whatever the heading."""
        has_header = any(other.is_named for other in self.grid.columns[:3])
        is_row_names = column.is_index or (
            has_header and column is self.grid.columns[0] and not column.is_named
        )
        top = _whole_numbers(column.cells[:_MIN_ROWS_TO_SPOT_A_COUNTER])  # rules out most columns
        may_count = top is not None and (is_row_names or column.is_text or (np.diff(top) == 1).all())
        whole = _whole_numbers(column.cells) if may_count else None
        if is_row_names and not column.is_named and whole is not None:
            return Kind.ROW_NUMBERS
        if column.is_index:
            return Kind.IDENTIFIER
        if is_row_names or names_an_identifier(column.name):
            return None if _holds_fractions(column.cells) else Kind.IDENTIFIER
        is_zero_padded = (
            whole is not None and column.is_text and matches(column.cells, r"\s*0[0-9]+\s*").any()
        )
        if may_name_an_identifier(column.name) or is_zero_padded:
            is_unique = pc.count_distinct(column.cells).as_py() == len(column.cells) > 1
            if is_unique and not _holds_fractions(column.cells):
                return Kind.IDENTIFIER
        if whole is not None and len(whole) >= _MIN_ROWS_TO_SPOT_A_COUNTER and (np.diff(whole) == 1).all():
            return Kind.IDENTIFIER
        return None


def as_text(cells: Cells, missing: tuple[str, ...] = MISSING) -> pd.Series:
    """The cells as trimmed text, with NaN for the missing ones."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        if _whole_numbers(cells.drop_null()) is not None and pc.max(pc.abs(cells)).as_py() < 2**53:
            cells = cells.cast(pa.int64())  # or Arrow would write a long identifier as 1.2e+15
    try:
        text = pc.utf8_trim_whitespace(cells.cast(TEXT))
    except pa.ArrowException:  # bytes, lists and other values with no plain spelling
        return pd.Series(cells.to_pylist(), dtype=object).map(str, na_action="ignore").astype("str")
    return pd.Series(pc.if_else(pc.is_in(text, pa.array(missing, TEXT)), None, text), dtype="str")


def as_category(column: Column) -> pd.Series:
    """The cells as text, or as a pandas category if the file stored them as one."""
    if column.levels is None:
        return as_text(column.cells)
    cells = as_text(column.cells) if column.is_text else column.cells.to_pandas(integer_object_nulls=True)
    levels = None  # sorted, where the file lists none
    if column.is_text and column.levels.values:
        levels = as_text(pa.chunked_array([column.levels.values], TEXT)).dropna().unique()
    category = pd.Categorical(cells, levels, column.levels.ordered)
    return pd.Series(category.rename_categories(category.categories.infer_objects()))


def _holds_numbers(cells: Cells) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    return any(test(cells.type) for test in tests)


def _all_match(text: Cells, pattern: str) -> bool:
    # The first cell rules out most columns without a pass over the rest.
    return all(matches(pc.fill_null(part, ""), rf"\s*(?:{pattern})\s*").all() for part in (text[:1], text))


def _holds_booleans(text: Cells) -> bool:
    return _all_match(text, rf"(?i:true|false)|{MISSING_NUMBER}")


def _holds_fractions(cells: Cells) -> bool:
    if cells.type == TEXT:
        n_fractions = matches(cells, r"\s*[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*\s*").sum()
        return bool(n_fractions) and scan(Column("", cells)).is_numeric
    return pa.types.is_floating(cells.type) and bool(
        (np.nan_to_num(cells.to_numpy(), posinf=0, neginf=0) % 1).any()
    )


def _whole_numbers(cells: Cells) -> Floats | None:
    """The values, if every cell is a whole number."""
    if cells.type == TEXT and _all_match(cells, r"[0-9]+(?:\.0)?"):
        cells = pc.utf8_trim_whitespace(cells)
    elif not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return None
    values: Floats = cells.cast(pa.float64(), safe=False).to_numpy()
    if not len(values) or not (np.isfinite(values) & (values == np.round(values))).all():
        return None
    return values
