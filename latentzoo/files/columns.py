"""From a file's cells to numbers, text or dates, according to what `tables.contents` says they are."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latentzoo.errors import DataWarning, warn
from latentzoo.files.grid import TEXT, Cells, Column, Grid, as_mask, holds_numbers, matches, shown, text_cells
from latentzoo.files.numeric import scan, to_numbers
from latentzoo.tables.contents import YEAR_LAST, Content, number_content, text_content

_IF_A_CATEGORY = " If it is a category, name it in categories, or in --kind on the command line."


class ColumnReader:
    """Reads the columns of one file, which share a decimal mark. With `limits`, "<0.05" is no stray word."""

    def __init__(self, grid: Grid, limits: bool = False) -> None:
        self.grid, self.limits = grid, limits
        self.units: dict[str, str] = {}  # of the columns read as numbers so far
        self._scan = lru_cache(1)(partial(scan, limits=limits))  # a scan holds a second copy of the text

    def read(self, column: Column, is_feature: bool = False) -> tuple[Content, pd.Series]:
        """What the column holds, and its values. If it `is_feature`, numbers are taken as they are."""
        if pa.types.is_temporal(column.cells.type):
            return Content.DATE, column.cells.to_pandas(date_as_object=False)
        if not column.is_text and not holds_numbers(column.cells):
            return Content.TEXT, column.cells.to_pandas()
        first = self.grid.columns[:3]
        is_row_names = column.name == first[0].name and not column.is_named and any(c.is_named for c in first)
        if column.is_index or is_row_names:
            text = as_text(column.cells)
            if not column.is_named and text.str.fullmatch(r"[0-9]+(?:\.0)?", na=False).all():
                return Content.ROW_NUMBERS, text
            if column.is_index:
                return Content.IDENTIFIER, text
        if column.levels is not None and column.is_ordered:
            return Content.CATEGORY, as_category(column)
        name = "row names" if is_row_names else column.name
        is_numeric = column.levels is None and (not column.is_text or self._scan(column).is_numeric)
        # Numbers that show a decimal mark are no codes, and counting their cells would be slow.
        if not is_numeric or (column.is_text and not is_feature and not self._scan(column).votes):
            text = as_text(column.cells)
            content = text_content(name, counts := text.value_counts(sort=False), is_numeric)
            if content in (Content.NUMBER, Content.CATEGORY) and is_numeric and _are_padded(column.cells):
                return text_content(name, counts, False), text.astype("category")
            if content is Content.DATE:
                return content, _to_dates(text)
            if content is not Content.NUMBER:
                return content, text if column.levels is None else as_category(column)
        cells = self.numbers(column)
        content = Content.NUMBER if is_feature or cells.dtype == "O" else number_content(name, cells.values)
        return content, cells if content in (Content.NUMBER, Content.SERIAL) else as_text(column.cells)

    def holds_levels(self, column: Column) -> bool:
        """Whether a feature of new rows is a category. They may be too few for a value to recur."""
        if column.levels is not None or not column.is_text:
            return column.levels is not None
        found = self._scan(column)
        if found.words.any() or found.above.any():
            return not found.is_numeric
        # With no number beside it, "none" is more likely a level than a missing value.
        is_none = not found.numbers.any() and matches(found.text, "(?i:none)").any()
        return bool(is_none) or _are_padded(column.cells)

    def numbers(self, column: Column) -> pd.Series:
        """Finite numbers, NaN and limits such as "<0.05", or an error that points at the first other cell."""
        cells, unit, found = column.cells, "", self._scan(column) if column.is_text else None
        if found:
            marks = set() if self.grid.options.decimal or found.votes else self._file_marks
            values, unit = to_numbers(self.grid, column, found, marks, _IF_A_CATEGORY * self.limits)
        elif holds_numbers(cells):
            values = np.concatenate([[], *cells.cast(pa.float64(), safe=False).chunks])
        else:
            problem = f"is not a number: the column holds {cells.type}. Export it as numbers."
            raise self.grid.refuse(column, int(as_mask(cells.is_valid()).argmax()), problem)
        if (infinite := np.isinf(values)).any():
            problem = "is infinite. Correct the cell, or empty it if the value is missing."
            raise self.grid.refuse(column, int(infinite.argmax()), problem)
        self.units[column.name] = unit or column.unit.replace("%", "percentage points")
        if not (found and (found.limits | found.undetected).any()):
            return pd.Series(values, copy=False)
        mixed = np.where(found.undetected, "ND", values.astype(object))
        for at in np.flatnonzero(found.limits):
            mixed[at] = f"{'>' if found.above[at] else '<'}{values[at]:.15g}"
        return pd.Series(mixed, dtype=object)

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
        elif (names := as_text(column.cells)).str.fullmatch(r"0|-?[1-9][0-9]{0,17}", na=False).all():
            names = names.astype("int64")
        for flawed, flaw in ((names.isna(), "is empty"), (names.duplicated() & names.notna(), "repeats {}")):
            if flawed.any():
                row = int(flawed.argmax())
                place = f"{self.grid.source}, {self.grid.locate(row)}: the id column {column.name!r}"
                warn(f"{place} {flaw.format(shown(names[row]))}, so it cannot tell rows apart.", DataWarning)
        return pd.Index(names, name=column.name)

    @cached_property
    def _file_marks(self) -> set[str]:
        scans = (scan(column, self.limits) for column in self.grid.columns if column.is_text)
        return self.grid.seen_decimals.union(*(found.votes for found in scans if found.is_numeric))


def as_text(cells: Cells) -> pd.Series:
    """The cells as trimmed text, with NaN for the missing ones."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        if pc.all(pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**53))).as_py():
            cells = cells.cast(pa.int64())  # or Arrow would write a long identifier as 1.2e+15
    try:
        text = pc.utf8_trim_whitespace(cells.cast(TEXT))
    except pa.ArrowException:  # bytes, lists and other values with no plain spelling
        return pd.Series(cells.to_pylist(), dtype=object).map(str, na_action="ignore").astype("str")
    return pd.Series(pc.if_else(pc.equal(text, ""), None, text), dtype="str")


def as_category(column: Column) -> pd.Series:
    """The cells as text, or as a pandas category if the file stored them as one."""
    if column.levels is None:
        return as_text(column.cells)
    cells = as_text(column.cells) if column.is_text else column.cells.to_pandas(integer_object_nulls=True)
    levels = as_text(text_cells(column.levels)).dropna().unique() if column.levels else None  # else sorted
    category = pd.Categorical(cells, levels, column.is_ordered)
    return pd.Series(category.rename_categories(category.categories.infer_objects()))


def _are_padded(text: Cells) -> bool:
    """Whether the cells are all digits, and some have a leading zero that a number would lose."""
    return bool(matches(text, r"\s*0[0-9]+\s*").any() and matches(text.drop_null(), r"\s*[0-9-]+\s*").all())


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
