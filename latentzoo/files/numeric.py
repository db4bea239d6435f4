"""Turning a column of text into numbers, without guessing where a guess could be wrong."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latentzoo.arrays import Bools, Floats
from latentzoo.errors import DataNotice, warn
from latentzoo.files.grid import TEXT, Cells, Column, Grid, as_mask, matches, text_cells
from latentzoo.files.spelling import DECIMAL_MARKS, MISSING_NUMBER, any_number, respell
from latentzoo.tables.contents import LESS_THAN, MORE_THAN, NOT_DETECTED, words_are_strays

# A loose sieve, so that only cells which might be an unusual spelling of a number are handled one by one.
_NEARLY_A_NUMBER = r"\p{Pd}|[^\pL\pN]*\p{Nd}[\p{Nd}\p{Po}\p{Pf}\pZ]*(?:[eE].?\d+)?[^\p{Nd}]{0,9}[23]?"
_LIMIT = rf"(?:{LESS_THAN}|{MORE_THAN})[\s\pZ]*([^\pL]*\p{{Nd}}.*)"
_EITHER_READING = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class Scan:
    """What each cell of a text column could be."""

    text: Cells  # tidied, and without the unit
    filled: Bools
    fits: dict[str, Bools]  # for each decimal mark, the cells that are numbers under it
    stored: Bools
    units: Cells | None
    limits: Bools  # cells such as "<0.05" and ">1000", whose text is the limit
    above: Bools  # the latter among them
    undetected: Bools  # cells such as "ND", which do not count as filled

    @property
    def numbers(self) -> Bools:
        return self.fits["."] | self.fits[","]

    @property
    def words(self) -> Bools:
        return self.filled & ~self.numbers

    @property
    def is_numeric(self) -> bool:
        """Whether any words are strays among numbers, rather than the column being text."""
        if (self.limits | self.undetected).any() and not (self.numbers & ~self.limits).any():
            return False  # "<3" beside ">=3" names a level
        if not self.words.any():
            return True
        cells, numbers = pd.Series(self.text, dtype="str"), self.numbers | self.undetected
        return words_are_strays(cells[numbers].value_counts(), cells[self.words].value_counts())

    @property
    def votes(self) -> Counter[str]:
        """For each decimal mark, how many cells are numbers only under that mark."""
        point, comma = self.fits["."], self.fits[","]
        return +Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})


def scan(column: Column, limits: bool = False) -> Scan:
    """Without `limits`, a cell beyond a limit is a word like any other."""
    text = pc.utf8_trim_whitespace(pc.fill_null(column.cells, ""))
    bounds = above = undetected = stored = np.zeros(len(text), dtype=bool)
    if _holds_booleans(text):
        text = pc.replace_substring_regex(pc.replace_substring_regex(text, "(?i)true", "1"), "(?i)false", "0")
    if limits:
        bounds, undetected = matches(text, _LIMIT), matches(text, NOT_DETECTED)
        if bounds.any() or undetected.any():
            above = bounds & matches(text, f"{MORE_THAN}.*")
            text = pc.replace_substring_regex(text, f"^(?:{_LIMIT}|{NOT_DETECTED})$", r"\1")
    if column.stored_numbers is not None:
        stored = column.stored_numbers[: len(text)] & as_mask(column.cells.is_valid())
    fits, units = {mark: matches(text, any_number(mark)) | stored for mark in DECIMAL_MARKS}, None
    words = ~(fits["."] | fits[","])
    if words.any() and (unusual := words & matches(text, _NEARLY_A_NUMBER)).any():
        numbers, suffixes = zip(*map(respell, text.filter(unusual).to_pylist()), strict=True)
        text = _replace(text, unusual, numbers)
        units = _replace(pa.chunked_array([pa.repeat(pa.scalar("", TEXT), len(text))]), unusual, suffixes)
        fits = {mark: matches(text, any_number(mark)) | stored for mark in DECIMAL_MARKS}
    filled = ~matches(text, MISSING_NUMBER) if words.any() else ~words
    return Scan(text, filled, fits, stored, units, bounds, above, undetected)


def _holds_booleans(text: Cells) -> bool:
    # The first cell rules out most columns without a pass over the rest.
    return all(matches(part, f"(?i:true|false)|{MISSING_NUMBER}").all() for part in (text[:1], text))


def _replace(text: Cells, rows: Bools, replacements: tuple[str, ...]) -> Cells:
    replaced = pc.replace_with_mask(text.combine_chunks(), pa.array(rows), text_cells(replacements).chunk(0))
    return pa.chunked_array([replaced])


def to_numbers(grid: Grid, column: Column, found: Scan, marks: set[str], hint: str) -> tuple[Floats, str]:
    """The numbers and their unit. `marks` are the decimal marks that the file's other numbers show."""
    if found.words.any():
        remedy = "Correct the cell, empty it if the value is missing, or ignore the column."
        raise grid.refuse(column, int(found.words.argmax()), f"is not a number. {remedy}{hint}")

    mark = (decimal := grid.options.decimal) or _decimal_mark(grid, column, found, marks)
    if (misfits := found.filled & ~found.fits[mark]).any():
        expected = f"decimal={mark!r} was given" if decimal else "the column's other numbers have one"
        problem = f"is not a number with a decimal {_MARK_NAMES[mark]}, though {expected}. Use one style."
        raise grid.refuse(column, int(misfits.argmax()), problem)

    digits = pc.replace_substring_regex(found.text, "[, ']" if mark == "." else "[. ']", "")
    digits = pc.if_else(found.stored, found.text, pc.replace_substring(digits, ",", "."))
    values = np.array(pc.if_else(found.filled, digits, None).cast(pa.float64()), dtype=np.float64)
    unit = _shared_unit(grid, column, found)
    return values / 100 if unit == "%" else values, unit


def _decimal_mark(grid: Grid, column: Column, found: Scan, file_marks: set[str]) -> str:
    """The column's own numbers decide, then the rest of the file, then the habit of the format."""
    if votes := found.votes:
        return votes.most_common(1)[0][0]
    doubtful = matches(found.text, _EITHER_READING) & ~found.stored
    if doubtful.any() and len(file_marks) == 1:
        return next(iter(file_marks))
    if grid.usual_decimal == ".":
        doubtful &= matches(found.text, ".*,.*")
    if not doubtful.any():
        return "."
    problem = "could have three decimals or a thousands separator. Set decimal to '.' or ',' to say which."
    raise grid.refuse(column, int(doubtful.argmax()), problem)


def _shared_unit(grid: Grid, column: Column, found: Scan) -> str:
    """The unit written in every cell, if any. Numbers in different units cannot be compared."""
    if found.units is None or not found.filled.any():
        return ""
    unit: str = Counter(found.units.filter(found.filled).to_pylist()).most_common(1)[0][0]
    if (others := found.filled & as_mask(pc.not_equal(found.units, unit))).any():
        usual = f"are in {unit!r}" if unit else "have no unit"
        problem = f"differs from the column's other numbers, which {usual}. Write them all alike."
        raise grid.refuse(column, int(others.argmax()), problem)
    if unit:
        reading = "as fractions (50% is 0.5)" if unit == "%" else f"without their unit {unit!r}"
        warn(f"{grid.source}: read the numbers of column {column.name!r} {reading}.", DataNotice)
    return unit
