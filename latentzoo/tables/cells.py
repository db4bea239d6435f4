"""Parsing a training table: each column as numbers, whatever model then takes them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints
from latentzoo.errors import InputError, Notice
from latentzoo.tables.contents import Content, may_hold_codes, no_features, number_content
from latentzoo.tables.features import Features, any_frame, as_features, as_frame, column_names, stated_units
from latentzoo.tables.formula import Formula
from latentzoo.tables.kinds import Kinds, asked_kinds, column_named
from latentzoo.tables.limits import limit_notes
from latentzoo.tables.missing_codes import code_note, find_codes
from latentzoo.tables.order import declared_order
from latentzoo.tables.spellings import lookalike_note
from latentzoo.tables.text import Levels, Reader, as_numbers, count_cells, read_text

MOST_FEATURES = 100_000
_MOST_TICKS = 2000  # columns that are searched for a tick box


@dataclass(frozen=True)
class Reading:
    """What the user says of a table's columns.

    Attributes:
        kinds: The argument.
        rest: The kind of the columns that it does not name, unless it is None.
        site: The column that names each row's site, if there is one.
        text: Whether the model takes categories and censored cells.
        missing_codes: Whether a number such as -99 may stand for a missing cell.
        formula: The argument. The columns that it does not name are not read.
    """

    kinds: Kinds = "auto"
    rest: str | None = "auto"
    site: str | int | None = None
    text: bool = True
    missing_codes: bool = True
    formula: str | None = None


NUMBERS = Reading(None, text=False)


@dataclass(frozen=True, eq=False)
class Cells:
    """A table as numbers. A category's cells are its level numbers.

    Attributes:
        features: The numbers, with the table's names.
        asked: For each column its kind, "auto", or None to take it as it is.
        readers: For each column that is not plain numbers, its levels or its limits.
        site: The name of the column of sites.
        notices: What was noticed in parsing.
        units: Those that stood beside the numbers, if the table was read from a file.
        contents: By name, what each column holds.
        codes: For each column that may have them, by name, the numbers that stood for a missing cell.
        formula: The model's, if it has one.
    """

    features: Features
    asked: list[Any]
    readers: dict[int, Reader] = field(default_factory=dict)
    site: str | None = None
    notices: list[Notice] = field(default_factory=list)
    units: dict[str, str] | None = None
    contents: dict[str, Content] = field(default_factory=dict)
    codes: dict[str, list[float]] = field(default_factory=dict)
    formula: Formula | None = None

    def take(self, rows: Any) -> Self:
        return replace(self, features=self.features.take(rows))

    def only(self, columns: list[int]) -> Self:
        """Without the other columns."""
        names = [self.features.name(j) for j in columns]
        return replace(
            self,
            features=Features(self.features.values[:, columns], names, self.features.index, []),
            asked=[self.asked[j] for j in columns],
            readers={at: self.readers[j] for at, j in enumerate(columns) if j in self.readers},
            site=self.site if self.site in names else None,
        )

    def with_rows(
        self, features: Features, positions: Ints | None = None, ends: Floats | None = None
    ) -> Self:
        """An `outline` with its rows, by which its numbers are judged.

        A sample comes with its `positions`, and with the `ends` (any, column) of the table's parts.
        """
        features = replace(features, names=self.features.names)
        contents = {
            (name := features.name(j)): self.contents.get(name) or number_content(name, values, positions)
            for j, values in enumerate(features.values.T)
        }
        codes, notices, unused = {}, [], no_features(contents)
        for j, values in enumerate(features.values.T):
            if (name := features.name(j)) in self.codes and name not in unused:
                seen = values if ends is None else np.r_[values, np.setdiff1d(ends[:, j], values)]
                codes[name] = find_codes(seen)
                if codes[name]:
                    at = np.flatnonzero(np.isin(seen, codes[name]))
                    first = features.index[at[0]] if at[0] < len(values) else None
                    notices.append(code_note(name, seen[at], first))
        cells = replace(self, contents=contents, codes=codes, notices=[*self.notices, *notices])
        return replace(cells, features=without_codes(features, codes))

    def with_own_levels(self, weight: Floats) -> Self:
        """With each category's levels as these rows alone would have given them."""
        values, readers = self.features.values.copy(), dict(self.readers)
        for j, levels in self.readers.items():
            if isinstance(levels, Levels):
                readers[j] = own = levels.among(values[:, j], weight)
                values[:, j] = own.renumber(values[:, j], levels)
        return replace(self, features=replace(self.features, values=values), readers=readers)


def parse(table: Any, reading: Reading, weight: Floats) -> Cells:
    """A table in memory. Rows of weight zero add no level."""
    require_few_enough(table)
    frame, named = any_frame(table), as_frame(table) is not None
    cells = outline(frame, named, reading, lambda at: [count_cells(frame.iloc[:, j], weight) for j in at])
    features = as_features(as_numbers(frame, cells.readers)[0])
    return replace(cells.with_rows(features), units=stated_units(table))


def outline(
    frame: pd.DataFrame, named: bool, reading: Reading, count: Callable[[list[int]], list[pd.DataFrame]]
) -> Cells:
    """How a table is to be read, as yet without its rows. `count` gives `count_cells` of some columns."""
    names, dtypes, site = column_names(frame), list(frame.dtypes), None
    given = asked_kinds(reading.kinds, names, named)
    if reading.site is not None:
        at = column_named(reading.site, names, named, "site")
        site, given[at] = names[at], "categorical"
    formula = None if reading.formula is None else Formula.read(reading.formula, names, site)
    for j in map(names.index, formula.references if formula else ()):
        is_ordered = getattr(dtypes[j], "ordered", False) or isinstance(given.get(j), list)
        if not (is_ordered or given.get(j) == "ordinal"):
            given[j] = "categorical"
    asked = [given.get(j, None if reading.kinds is None else reading.rest) for j in range(len(names))]
    trusted = range(len(names)) if reading.kinds is None else given  # their numbers are taken as they are
    contents, readers = {names[j]: Content.NUMBER for j in trusted}, dict[int, Reader]()
    needed = {site, *(formula.columns if formula else names)}
    unused = [j for j, name in enumerate(names) if name not in needed]
    read = [j for j, name in enumerate(names) if name in needed and reading.text]
    wanted = [j for j in read if _may_have_levels(frame, j, dtypes[j], asked[j], j in trusted)]
    for j in unused:
        readers[j], contents[names[j]], asked[j] = Levels([], False), Content.UNUSED, None
    floors, undeclared = {}, {}
    for j, counts in zip(wanted, count(wanted), strict=True):
        order = declared_order(frame.iloc[:, j]) if isinstance(dtypes[j], pd.ArrowDtype) else None
        dtype = pd.CategoricalDtype(order, ordered=True) if order else dtypes[j]
        name, found = names[j], read_text(names[j], counts, dtype, asked[j])
        if isinstance(found, list):
            readers[j], contents[name], floors[name] = found, Content.NUMBER, (found, counts["rows"])
        elif isinstance(found, Levels):
            readers[j], contents[name] = found, Content.CATEGORY
            if not (found.ordered or isinstance(dtypes[j], pd.CategoricalDtype)):
                undeclared[f"column {name!r}"] = found.labels
        elif found is Content.IDENTIFIER and j not in trusted:  # unread, so that "5b" is no stray word
            readers[j], contents[name] = Levels([], False), found
    features = Features(np.empty((0, len(names))), names if named else None, frame.index[:0], [])
    notices = limit_notes(floors) + lookalike_note(undeclared)
    open_to_codes = reading.missing_codes and reading.kinds is not None
    plain = (
        name
        for j, name in enumerate(names)
        if not isinstance(readers.get(j), Levels) and given.get(j, "auto") == "auto"
    )
    codes: dict[str, list[float]] = {name: [] for name in plain if open_to_codes}
    return Cells(features, asked, readers, site, notices, contents=contents, codes=codes, formula=formula)


def _may_have_levels(frame: pd.DataFrame, j: int, dtype: Any, asked: Any, is_trusted: bool) -> bool:
    if isinstance(asked, list) or dtype.kind not in "fiubcmM":
        return True
    if asked == "categorical":  # as floats, dates would be lost and long identifiers rounded
        return dtype.kind in "mM" or (dtype.kind in "iu" and (frame.iloc[:, j].abs() > 2**53).any())
    if is_trusted or dtype.kind not in "fiub":
        return False
    may_be_ticks = j < _MOST_TICKS and (cells := frame.iloc[:, j]).hasnans and (cells.dropna() == 1).all()
    return may_be_ticks or may_hold_codes(str(frame.columns[j]))


def without_codes(features: Features, codes: dict[str, list[float]]) -> Features:
    """With NaN for those numbers."""
    if not any(codes.values()):
        return features
    values = features.values.copy()
    for j, column in enumerate(values.T):
        column[np.isin(column, codes.get(features.name(j), []))] = np.nan
    return replace(features, values=values)


def require_few_enough(table: Any) -> None:
    """Refuse a table that is too wide, before any column is looked at."""
    shape: Any = getattr(table, "shape", ())
    if len(shape) == 2 and shape[1] > MOST_FEATURES:
        raise InputError(
            f"X has {shape[1]:,} columns, and the limit is {MOST_FEATURES:,}. Keep those that vary most."
        )
