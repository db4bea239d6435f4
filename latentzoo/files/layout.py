"""Finding the table in a text file or sheet: below any titles, and above any totals and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.grid import Grid, shown
from latentzoo.files.spelling import UNIT, is_below_limit, is_missing_number, is_number

_BLANK = re.compile(r"\s*|[-=_*\s]{4,}|---|```\w*")
_UNIT_LABEL = re.compile(rf"\(.*\)|\[.*\]|(?:in )?(?:{UNIT})|units?")
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average|summe|gesamt):?")
_FRACTION = re.compile(r"[+-]?\d+[.,]\d+")
_MAX_FOOTER_ROWS = 20
_MAX_PROFILED_COLUMNS = 200


class Row(NamedTuple):
    line: int  # where the row starts, counted from 1
    cells: list[str]


@dataclass(frozen=True)
class Header:
    headings: list[str]  # empty if the table has none
    n_rows_above_data: int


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
        return (
            self.has_known_label(cells)
            and self.n_words(cells) <= max(1, n_numbers)
            and sum(map(bool, cells)) > 1
        )

    def is_units(self, cells: list[str]) -> bool:
        units = [cells[at] for at in self.numeric if not is_missing_number(cells[at])]
        # Dashes alone mean "no unit", unless the data has rows like that too.
        only_dashes = set(cells) <= {"", "-"} and not self.has_dashes
        return (
            (bool(units) or only_dashes)
            and not self.has_known_label(cells)
            and all(_UNIT_LABEL.fullmatch(unit) and not is_number(unit) for unit in units)
        )


def find_header(source: str, rows: list[Row], header_line: int | None, line_word: str) -> Header:
    """Choose the header among the first non-blank rows. `line_word` is "line", or "row" for a sheet."""
    if not rows:
        raise InputError(f"{source} is empty. It needs a header and at least one row of data.")
    if header_line == 0:
        return Header([], 0)

    table = _comparable_cells(rows)
    profile = _Profile(table)
    if header_line is None:
        position = _likeliest_header(rows, table, profile)
        if position < len(rows) - 1 and _is_first_observation(
            source, rows[position], table[position], profile, line_word
        ):
            return Header([], position)
    else:
        lines = [row.line for row in rows]
        if header_line not in lines:
            raise InputError(f"{source} has no header at {line_word} {header_line}. Check header_line.")
        position = lines.index(header_line)

    if position + 2 < len(rows) and profile.is_units(table[position + 1]):
        warn(f"{source}: left out {line_word} {rows[position + 1].line}, which holds units.", DataNotice)
        return Header(rows[position].cells, position + 2)
    return Header(rows[position].cells, position + 1)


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
        len({cell for cell in cells if cell and not is_number(cell) and not is_below_limit(cell)})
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


def _is_first_observation(source: str, row: Row, cells: list[str], profile: _Profile, line_word: str) -> bool:
    """Tell a table without a header from one whose columns are named by numbers, such as wavelengths."""
    if not profile.is_data(cells):
        return False
    numbers = [cells[at] for at in profile.numeric if is_number(cells[at])]
    if profile.has_known_label(cells) and not profile.n_words(cells):
        warn(f"{source} has no header, so its columns are called column_1, column_2 and so on.", DataNotice)
        return True
    counts_from_zero = len(numbers) > 1 and numbers == [str(count) for count in range(len(numbers))]
    has_a_name = any(cell and not is_number(cell) and not is_missing_number(cell) for cell in cells)
    names_each_column = profile.n_words(cells) or profile.repeated
    if counts_from_zero or (has_a_name and names_each_column and _is_monotone(numbers)):
        return False
    raise InputError(
        f"{source}, {line_word} {row.line}: this could be a header or a row of data. Set header_line to "
        f"{row.line} if it names the columns, or to 0 if the table has no header."
    )


def _is_monotone(numbers: list[str]) -> bool:
    try:
        values = [float(number.replace(",", ".")) for number in numbers]
    except ValueError:
        return False
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def without_footer(grid: Grid) -> Grid:
    """Leave out totals and footnotes at the foot of the table, with a notice."""
    n_rows = n_kept = len(grid.columns[0].cells)
    first_words = ""
    while n_kept > max(1, n_rows - _MAX_FOOTER_ROWS) and (words := _footer_words(grid, n_kept - 1)):
        first_words = words
        n_kept -= 1
    if n_kept == n_rows:
        return grid
    place = grid.locate(n_kept)
    warn(f"{grid.source}: left out the totals or notes from {place} on ({shown(first_words)}).", DataNotice)
    columns = [
        replace(
            column,
            cells=column.cells[:n_kept],
            stored_numbers=None if column.stored_numbers is None else column.stored_numbers[:n_kept],
        )
        for column in grid.columns
    ]
    return replace(grid, columns=columns)


def _footer_words(grid: Grid, row: int) -> str:
    """The words that mark a row as a total or a footnote, or nothing if it is data."""
    values = [column.cells[row].as_py() for column in grid.columns]
    cells = ["" if value is None else str(value).strip() for value in values]
    words = [
        (at, cell) for at, cell in enumerate(cells) if not is_missing_number(cell) and not is_number(cell)
    ]
    if len(words) != 1:
        return ""
    position, text = words[0]
    if any(cells[:position]) or not (_SUMMARY.fullmatch(text) or is_footnote(cells)):
        return ""
    above = [cell.strip() for cell in grid.columns[position].cells[:row].to_pylist() if cell]
    if text in above:
        return ""  # a class may well be called "average"
    if is_footnote(cells) and sum(" " in cell for cell in above) > len(above) / 2:
        return ""  # a name like those above it, whose measurements are all missing
    return text
