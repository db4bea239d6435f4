"""Keeping text in a CSV file from running as a formula when a spreadsheet opens it."""

import re

import pyarrow.compute as pc

from latentzoo.files.grid import TEXT, Cells
from latentzoo.files.spelling import plain_number

# Text that already starts with the guard gets another, so that reading can always take exactly one off.
_FORMULA_START = r"'*\s*[=+@-]"
_NEEDS_GUARD = re.compile(_FORMULA_START)
_HARMLESS = re.compile(rf"[+-]|{plain_number('.')}")


def guarded(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return "'" + text if _NEEDS_GUARD.match(text) and not _HARMLESS.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _NEEDS_GUARD.match(text) else text


def unguarded_cells(cells: Cells) -> Cells:
    if cells.type != TEXT or not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({_FORMULA_START})", r"\1")
