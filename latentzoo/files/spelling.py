"""How people spell numbers, gaps and formulas. The patterns suit Python's `re` and Arrow's RE2."""

import re

from latentzoo.tables.contents import LESS_THAN, MORE_THAN, NOT_DETECTED
from latentzoo.tables.spellings import tidy

# By default, these mean "no value". Letter case counts, so that a class called "Na" or "none" survives.
MISSING = ("", "NA", "N/A", "n/a", "?", "NaN", "nan", "NULL", "#N/A", "<NA>")
# Among numbers these do too, in any letter case.
MISSING_NUMBER = r"(?i:|na|n/a|n\.a\.|\?|-?nan|null|none|#n/a|<na>|\.|--?|\\n)"
# Text that already starts with the guard gets another, so that reading can always take exactly one off.
FORMULA_START = r"'*\s*[=+@-]"

DECIMAL_MARKS = (".", ",")
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"


def plain_number(mark: str) -> str:
    """A number without thousands separators."""
    return rf"[+-]?(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"


def any_number(mark: str) -> str:
    """A number whose digits may be grouped in thousands, or in lakhs as in India."""
    separator = "," if mark == "." else "."
    thousands = "|".join(rf"[1-9][0-9]{{0,2}}(?:[{between}][0-9]{{3}})+" for between in (separator, " ", "'"))
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    return rf"{plain_number(mark)}|[+-]?(?:{thousands}{lakhs})(?:[{mark}][0-9]*)?|[+-]?(?i:inf|infinity)"


_CURRENCY = "[$€£¥₹]"
UNIT = (
    rf"{_CURRENCY}|%|°[CF]?|[µμunmcdk]?m[23²³]?|[µμunmk]?g|[µμumcd]?[lL]|[µμunm]?s|[µμunm]?mol|[kMG]?Hz"
    r"|[hkM]?Pa|[mk]?[VWJ]|sec|min|h|days?|years?|yrs?|in|ft|lbs?|oz|ppm|ppb|mmHg|bpm|kcal|USD|EUR|GBP|CHF"
)
UNIT = rf"(?:{UNIT})(?:/(?:{UNIT}))?"

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_DASHES = dict.fromkeys(map(ord, "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}"), ord("-"))
_LOOKALIKES = _FULL_WIDTH | _DASHES | {ord("\N{RIGHT SINGLE QUOTATION MARK}"): ord("'")}
_NUMBER = {mark: re.compile(any_number(mark)) for mark in DECIMAL_MARKS}
_NEGATIVE = re.compile(r"\((.+)\)|(.*[0-9])-")
_UNIT_BEFORE = re.compile(rf"([+-]?)({_CURRENCY}) ?(.+)")
_UNIT_AFTER = re.compile(rf"(.*?[0-9]) ?({UNIT})")


def respell(cell: str) -> tuple[str, str]:
    """Split a cell into its number, in ASCII with a leading sign, and its unit: "($5)" gives "-5", "$"."""
    text = tidy(cell).translate(_LOOKALIKES)
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if before := _UNIT_BEFORE.fullmatch(text):
        return before[1] + before[3], before[2]
    if after := _UNIT_AFTER.fullmatch(text):
        return after[1], after[2]
    return text, ""


def fitting_marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number: both for "12" and "1,234", none for a word."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or fitting_marks(respell(cell)[0]))


def is_beyond_limit(cell: str) -> bool:
    limit = re.fullmatch(f"(?:{LESS_THAN}|{MORE_THAN})(.+)", cell)
    return bool(re.fullmatch(NOT_DETECTED, cell) or (limit and is_number(limit[1])))


def is_missing_number(cell: str) -> bool:
    return bool(re.fullmatch(MISSING_NUMBER, cell))


def guarded(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    is_live = re.match(FORMULA_START, text) and not re.fullmatch(rf"[+-]|{plain_number('.')}", text)
    return "'" + text if is_live else text
