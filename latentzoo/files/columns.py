"""From a file's cells to numbers, text or dates, according to what `tables.contents` says they are."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latentzoo.arrays import Floats
from latentzoo.errors import DataWarning, warn
from latentzoo.files.grid import TEXT, Cells, Column, Grid, as_mask, matches, shown
from latentzoo.files.numeric import Scan, scan, to_numbers
from latentzoo.files.spelling import MISSING, MISSING_NUMBER
from latentzoo.tables.contents import YEAR_LAST, Content, number_content, text_content


@dataclass
class ColumnReader:
    """Reads the columns of one file. They are read together because they share a decimal mark."""

    grid: Grid
    decimal: str | None
    limits: bool = False  # whether numbers may have cells below a limit among them
    hint: str = ""  # a further remedy for a word among numbers
    units: dict[str, str] = field(default_factory=dict)  # of the columns read as numbers so far
    _latest: tuple[Column, Scan] | None = field(default=None, init=False)

    def read(self, column: Column, is_feature: bool = False) -> tuple[Content, pd.Series]:
        """What the column holds, and its values. If it `is_feature`, numbers are taken as they are."""
        if pa.types.is_temporal(column.cells.type):
            return Content.DATE, column.cells.to_pandas(date_as_object=False)
        if not column.is_text and not _holds_numbers(column.cells):
            return Content.TEXT, column.cells.to_pandas()
        first = self.grid.columns[:3]
        is_row_names = column.name == first[0].name and not column.is_named and any(c.is_named for c in first)
        if column.is_index or is_row_names:
            text = as_text(column.cells)
            if not column.is_named and text.str.fullmatch(r"[0-9]+(?:\.0)?", na=False).all():
                return Content.ROW_NUMBERS, text
            if column.is_index:
                return Content.IDENTIFIER, text
        if column.levels and column.levels.ordered:
            return Content.CATEGORY, as_category(column)
        name = "row names" if is_row_names else column.name
        is_plain = not column.is_text or _holds_booleans(column.cells)
        is_numeric = not column.levels and (is_plain or self._scan(column).is_numeric)
        # Numbers that show a decimal mark are no codes, and counting their cells would be slow.
        if not is_numeric or (column.is_text and not is_feature and not self._scan(column).votes):
            text = as_text(column.cells)
            content = text_content(name, text.value_counts(sort=False), is_numeric)
            if content is Content.DATE:
                return content, _to_dates(text)
            if content is not Content.NUMBER:
                return content, as_category(column) if column.levels else text
        values = self.numbers(column)
        cells = self.with_limits(column, values)
        content = Content.NUMBER if is_feature or cells.dtype == object else number_content(name, values)
        return content, cells if content in (Content.NUMBER, Content.SERIAL) else as_text(column.cells)

    def holds_levels(self, column: Column) -> bool:
        """Whether a feature of new rows is a category. They may be too few for a value to recur."""
        if column.levels or not column.is_text or _holds_booleans(column.cells):
            return bool(column.levels)
        found = self._scan(column)
        if found.words.any():
            return not found.is_numeric
        # With no number beside it, "none" is more likely a level than a missing value.
        return not found.numbers.any() and bool(matches(found.text, "(?i:none)").any())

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

    def frame(self, values: dict[str, pd.Series], id: Column | None) -> pd.DataFrame:
        """The columns that were read, with their units, and with `id` as the index."""
        frame = pd.DataFrame(values, index=pd.RangeIndex(len(self.grid.columns[0].cells)), copy=False)
        frame.attrs["units"] = {name: unit for name, unit in self.units.items() if unit}
        if id is not None:
            frame.index = self._index(id)
        return frame

    def _index(self, column: Column) -> pd.Index:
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


def as_text(cells: Cells, missing: tuple[str, ...] = MISSING) -> pd.Series:
    """The cells as trimmed text, with NaN for the missing ones."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        if pc.all(pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**53))).as_py():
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


def _holds_booleans(text: Cells) -> bool:
    pattern = rf"\s*(?:(?i:true|false)|{MISSING_NUMBER})\s*"
    # The first cell rules out most columns without a pass over the rest.
    fits = all(matches(pc.fill_null(part, ""), pattern).all() for part in (text[:1], text))
    return fits and bool(matches(text, r"(?i)\s*(?:true|false)\s*").any())


def _to_dates(text: pd.Series) -> pd.Series:
    """Parse the dates. They stay text if one is invalid, or if day and month cannot be told apart."""
    filled = text.dropna()
    day_first = False
    if re.fullmatch(YEAR_LAST, filled.iloc[0]):
        parts = filled.drop_duplicates().str.extract(f"^{YEAR_LAST}$").astype(float)
        day_first, month_first = (parts > 12).any()
        if day_first == month_first or parts.isna().any(axis=None):
            return text
    has_zone = bool(re.search(r":\d\d(?:[.,]\d+)? ?(?:Z|UTC|[+-]\d)", filled.iloc[0]))
    for style in ("ISO8601", "mixed"):
        with suppress(ValueError):
            return pd.to_datetime(text, format=style, dayfirst=bool(day_first), utc=has_zone)
    return text
