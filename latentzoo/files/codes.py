"""Cells that stand for something else: a missing value, or a value label."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import pyarrow.compute as pc

from latentzoo.errors import DataNotice, warn
from latentzoo.files.grid import TEXT, Column, Grid, holds_numbers, matches, text_cells
from latentzoo.files.names import as_names
from latentzoo.files.spelling import MISSING
from latentzoo.tables.spellings import fold
from latentzoo.words import counted, listed

_ERROR = r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!)|Err:5[0-9][0-9]"


def with_gaps(grid: Grid, column: Column, is_category: bool = False) -> Column:
    """With no value where a cell is blank, a spreadsheet's error, or spelt as a missing one."""
    if isinstance(given := grid.options.na_values, Mapping):
        given = next((own for name, own in given.items() if fold(str(name)) == fold(column.name)), None)
    if not (column.is_text or (given is not None and holds_numbers(column.cells))):
        return column
    spellings = MISSING if given is None and column.levels is None else as_names(given)
    text = pc.utf8_trim_whitespace(column.cells.cast(TEXT))
    gaps = matches(text, "|".join(["", *map(_pattern, spellings)]))
    if is_category and given is None and matches(text.filter(gaps), "NA").any():
        remedy = "If it is a level, set na_values, or --na, to '' or to the spellings that do mean missing."
        warn(f"{grid.source}, column {column.name!r}: read 'NA' as missing. {remedy}", DataNotice)
    if (errors := matches(text, _ERROR) & ~gaps).any():
        place = f"{grid.source}, {grid.locate(int(errors.argmax()))}, column {column.name!r}"
        found = f"{counted(int(errors.sum()), 'error')} such as {text[int(errors.argmax())]}"
        warn(f"{place}: read {found} as missing.", DataNotice)
    return replace(column, cells=pc.if_else(gaps | errors, None, column.cells))


def _pattern(spelling: str) -> str:
    """A number matches with either decimal mark, and with any zeros after it."""
    if number := re.fullmatch(r"(-?[0-9]+)(?:[.,]([0-9]*?)0*)?", spelling):
        return f"{number[1]}(?:[.,]{number[2] or ''}0*){'' if number[2] else '?'}"
    return re.escape(spelling)


def with_labels(grid: Grid, column: Column, is_category: bool) -> Column:
    """With each code's label in its place, if every code has one or the column `is_category`."""
    if not (labels := {code: label.strip() for code, label in column.labels.items() if label.strip()}):
        return column
    codes = sorted(pc.unique(column.cells).drop_null().to_pylist())
    if not is_category and not labels.keys() >= set(codes):
        if some := listed(f"{_spelt(code)} is {labels[code]!r}" for code in codes if code in labels):
            kept = f"column {column.name!r} is only partly labelled, so it keeps its codes: {some}"
            warn(f"{grid.source}: {kept}. Name any that means missing in na_values, or --na.", DataNotice)
        return column
    uses = Counter(labels.values())
    labels = {code: text if uses[text] == 1 else f"{text} ({_spelt(code)})" for code, text in labels.items()}
    names = {code: labels.get(code) or _spelt(code) for code in codes}
    cells = text_cells(map(names.get, column.cells.to_pylist()))
    return replace(column, cells=cells, levels=list(names.values()))


def _spelt(code: object) -> str:
    return str(code).removesuffix(".0")
