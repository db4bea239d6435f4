"""Finding the table in a text file or sheet: below any titles, and above any totals and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.grid import Grid, Options, shown
from latentzoo.files.names import names_the_class
from latentzoo.files.spelling import UNIT, is_beyond_limit, is_missing_number, is_number

_BLANK = re.compile(r"\s*|[-=_*\s]{4,}|---|```\w*")
_UNIT_LABEL = re.compile(rf"\(.*\)|\[.*\]|(?:in )?(?:{UNIT})|units?")
_TOTALS = r"(grand )?totals?|sum|mean|median|average|summe|gesamt|sd|std|std?\.? ?dev"
_SUMMARY = re.compile(rf"(?i)({_TOTALS}|(?P<name>min|max|n))\.?:?")
_FRACTION = re.compile(r"[+-]?\d+[.,]\d+")
SAMPLE_ROWS, _MAX_FOOTER_ROWS, _MAX_PROFILED_COLUMNS = 500, 20, 200


class Row(NamedTuple):
    line: int  # where the row starts, counted from 1
    cells: list[str]
    number: int  # among all the rows, blank ones too


@dataclass(frozen=True)
class Header:
    headings: list[str]  # empty if the table has none
    n_rows_above_data: int
    units: dict[int, str] = field(default_factory=dict)


def is_blank(cells: list[str]) -> bool:
    """Whether a row is empty, or only a ruled line."""
    joined = "".join(cells).strip()
    return not joined or (joined[0] in "-=_*`" and all(_BLANK.fullmatch(cell) for cell in cells))


def is_footnote(cells: list[str]) -> bool:
    """Whether a row is one phrase on its own."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return len(filled) == 1 and bool(re.search(r"^[#*]|\w:? +\w", filled[0])) and not is_number(filled[0])


class _Profile:
    """What the rows of data look like, judged from the lower half of the rows at hand."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.has_dashes = sum("-" in cells for cells in rows) > 1
        self.numeric: list[int] = []
        self.repeated: dict[int, Counter[str]] = {}  # the text columns whose values recur, as labels do
        for position, cells in enumerate(zip(*rows, strict=True)):
            filled = [cell for cell in cells[len(cells) // 2 :] if not is_missing_number(cell)]
            if filled and 2 * sum(map(is_number, filled)) >= len(filled):
                self.numeric.append(position)
            elif filled and len(counts := Counter(cells)) < len(cells):
                self.repeated[position] = counts

    def n_words(self, cells: list[str]) -> int:
        """How many words stand where the data has numbers."""
        return sum(not is_number(cells[at]) and not is_missing_number(cells[at]) for at in self.numeric)

    def has_known_label(self, cells: list[str]) -> bool:
        known = [counts[cells[at]] > 1 for at, counts in self.repeated.items() if cells[at]]
        # With no numbers to go by, one is too few: a column "smoker" may well have the level "smoker".
        return any(known) if self.numeric else 2 * sum(known) > len(known)

    def is_data(self, cells: list[str]) -> bool:
        n_numbers = sum(is_number(cells[at]) for at in self.numeric)
        if 2 * n_numbers > len(self.numeric):
            return True
        if 3 * sum(map(bool, cells)) > 2 * len(cells) and any(map(_FRACTION.fullmatch, cells)):
            return True  # data with a stray word, which must not be taken for the header
        is_filled = sum(map(bool, cells)) > 1
        return is_filled and self.has_known_label(cells) and self.n_words(cells) <= max(1, n_numbers)

    def is_units(self, cells: list[str]) -> bool:
        units = [cells[at] for at in self.numeric if not is_missing_number(cells[at])]
        # Dashes alone mean "no unit", unless the data has rows like that too.
        only_dashes = set(cells) <= {"", "-"} and not self.has_dashes
        are_units = all(_UNIT_LABEL.fullmatch(unit) and not is_number(unit) for unit in units)
        return (bool(units) or only_dashes) and are_units and not self.has_known_label(cells)


def find_header(source: str, rows: list[Row], options: Options, line_word: str) -> Header:
    """Choose the header among the first non-blank rows. `line_word` is "line", or "row" for a sheet."""
    if not rows:
        raise InputError(f"{source} is empty. It needs a header and at least one row of data.")
    if options.header_line == 0:
        return Header([], 0)

    if (options.header_line or rows[0].line) == rows[0].line and (n_extra := _n_survey_rows(rows)):
        warn(f"{source}: left out the rows of questions under the Qualtrics header.", DataNotice)
        return Header(rows[0].cells, 1 + n_extra)

    skipped = 0 if options.header_line else _n_comments(rows)
    rows = rows[skipped:]
    table = _comparable_cells(rows)
    profile = _Profile(table)
    if options.header_line is None:
        at = _likeliest_header(rows, table, profile)
        place = f"{source}, {line_word} {rows[at].line}"
        if profile.is_data(table[at]) and (
            not options.expects_header or (at < len(rows) - 1 and _is_observation(place, table[at], profile))
        ):
            warn(f"{source} has no header, so its columns are column_1, column_2 and so on.", DataNotice)
            return Header([], skipped + at)
    elif (at := next((at for at, row in enumerate(rows) if row.line == options.header_line), -1)) < 0:
        raise InputError(f"{source} has no header at {line_word} {options.header_line}. Check header_line.")

    units = {}
    if at + 2 < len(rows) and profile.is_units(table[at + 1]):
        warn(f"{source}: left out {line_word} {rows[at + 1].line}, which holds units.", DataNotice)
        units = dict(enumerate(re.sub(r"^in |^-+$", "", cell.strip(" ()[]")) for cell in rows[at + 1].cells))
    if (n_above := at + 1 + bool(units)) == len(rows):
        raise InputError(f"{source} has no rows of data below its header ({line_word} {rows[-1].line}).")
    return Header(rows[at].cells, skipped + n_above, units)


def _n_survey_rows(rows: list[Row]) -> int:
    """How many rows Qualtrics added under the header: the questions, and in a CSV file their codes."""
    if len(rows) > 3 and any(re.match(r"""\s*\{["']ImportId""", cell) for cell in rows[2].cells):
        return 2
    pairs = set(zip(rows[0].cells, rows[1].cells, strict=False)) if len(rows) > 2 else set()
    return int(bool(pairs & {("ResponseId", "Response ID"), ("StartDate", "Start Date")}))


def _n_comments(rows: list[Row]) -> int:
    """The rows at the top that start with "#". The last is the header if it fits and no other follows."""
    n = next((at for at, row in enumerate(rows) if not row.cells[0].lstrip().startswith("#")), 0)
    if not n or len(rows[n - 1].cells) != len(rows[n].cells):
        return n
    table = _comparable_cells(rows[n:])
    if sum(cells[0].startswith("#") for cells in table) or rows[n - 1].cells[0].strip() == "#":
        return 0  # row names such as "#12"
    profile = _Profile(table)
    return n - (not profile.numeric or profile.is_data(table[0]) or profile.is_units(table[0]))


def _comparable_cells(rows: list[Row]) -> list[list[str]]:
    """The rows trimmed and padded to one width. The two ends of a very wide table tell enough."""
    width = max(len(row.cells) for row in rows)
    half = _MAX_PROFILED_COLUMNS // 2
    kept = [at for at in range(width) if at < half or at >= width - half]
    return [[row.cells[at].strip() if at < len(row.cells) else "" for at in kept] for row in rows]


def _likeliest_header(rows: list[Row], table: list[list[str]], profile: _Profile) -> int:
    """The row with the most distinct words above the data, or else the first that looks like data."""
    first_data = next((at for at, cells in enumerate(table) if profile.is_data(cells)), None)
    if first_data is None:  # nothing but text: take the first row that is more than a title
        return next((at for at, cells in enumerate(table) if 2 * sum(map(bool, cells)) > len(cells)), 0)
    n_filled = [sum(map(bool, cells)) for cells in table[: first_data + 1]]
    n_names = [
        len({cell for cell in cells if cell and not is_number(cell) and not is_beyond_limit(cell)})
        for cells in table[:first_data]
    ]
    # A header may lack one name, that of the row numbers; a title fills far fewer cells than the data.
    candidates = [
        at
        for at in range(first_data)
        if 2 * n_filled[at] > n_filled[-1]
        or (n_filled[at] == n_filled[-1] - 1 and not is_footnote(table[at]))
    ]
    if not candidates:
        return first_data
    # Among equals, such as "Author, Ann" above two columns, a blank line marks the start of the table.
    follows_blank = [False] + [below.line > above.line + 1 for above, below in pairwise(rows)]
    return max(candidates, key=lambda at: (n_names[at], n_filled[at], follows_blank[at]))


def _is_observation(place: str, cells: list[str], profile: _Profile) -> bool:
    """Tell a table without a header from one whose columns are named by numbers, such as wavelengths."""
    numbers = [cells[at] for at in profile.numeric if is_number(cells[at])]
    if profile.has_known_label(cells) and not profile.n_words(cells):
        return True
    if len(numbers) > 1 and numbers == [str(count) for count in range(len(numbers))]:
        return False
    names = [cell for cell in cells if cell and not is_number(cell) and not is_missing_number(cell)]
    remedy = f"Set header_line to {place.split()[-1]} if it names the columns, or to 0 if there is no header."
    steps = np.diff(pd.to_numeric([number.replace(",", ".") for number in numbers], errors="coerce"))
    is_monotone = (steps > 0).all() or (steps < 0).all()
    if not (names and (profile.n_words(cells) or profile.repeated) and is_monotone):
        raise InputError(f"{place}: this could be a header or a row of data. {remedy}")
    if not any(map(names_the_class, names)):
        warn(f"{place}: this row of numbers was taken for the header. {remedy}", DataNotice)
    return False


def has_samples_in_columns(grid: Grid, target: str | None) -> bool:
    """Whether the first column names the target, or a row of a few recurring words stands above numbers."""
    first, *rest = (
        [c.name, *map(str, c.cells[:5].to_pylist() + c.cells[-1:].to_pylist())] for c in grid.columns[:200]
    )
    rows = list(zip(*rest, strict=True))
    words = [row for row in rows if not any(map(is_number, row)) and 2 <= len(set(row)) <= len(row) / 2]
    n_numeric = sum(all(map(is_number, row)) for row in rows)
    return (target in first[1:] or bool(words)) and 2 * n_numeric >= len(rows) > 0


def without_footer(grid: Grid) -> Grid:
    """Leave out totals and footnotes at the foot of the table, with a notice."""
    n_rows = n_kept = len(grid.columns[0].cells)
    first_words = ""
    while n_kept > max(1, n_rows - _MAX_FOOTER_ROWS) and (words := _footer_words(grid, n_kept - 1)):
        first_words = words
        n_kept -= 1
    summary = _SUMMARY.fullmatch(first_words)
    if n_kept == n_rows or (n_kept == n_rows - 1 and summary and summary["name"]):  # Max may be a patient
        return grid
    place = grid.locate(n_kept)
    warn(f"{grid.source}: left out the totals or notes from {place} on ({shown(first_words)}).", DataNotice)
    return replace(grid, columns=[replace(column, cells=column.cells[:n_kept]) for column in grid.columns])


def _footer_words(grid: Grid, row: int) -> str:
    """The words that mark a row as a total or a footnote, or nothing if it is data."""
    values = [column.cells[row].as_py() for column in grid.columns]
    cells = ["" if value is None else str(value).strip() for value in values]
    words = [(at, cell) for at, cell in enumerate(cells) if not (is_missing_number(cell) or is_number(cell))]
    if len(words) != 1:
        return ""
    position, text = words[0]
    if not (_SUMMARY.fullmatch(text) or (is_footnote(cells) and not any(cells[:position]))):
        return ""
    above = [cell.strip() for cell in grid.columns[position].cells[:row].to_pylist() if cell]
    if text in above:
        return ""  # a class may well be called "average"
    if is_footnote(cells) and sum(" " in cell for cell in above) > len(above) / 2:
        return ""  # a name like those above it, whose measurements are all missing
    return text
