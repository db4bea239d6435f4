"""What a column holds: measurements, a category, or something that is no feature.

The file readers and `fit` both ask here, so that a table has the same features by either route.
"""

import re
from collections.abc import Mapping
from datetime import date
from enum import Enum

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints
from latentzoo.tables.spellings import fold, spelling_key

MOST_LEVELS = 2000
_SERIAL_ROWS = 20  # fewer could be in order, or all different, by chance

# A measurement too small to be measured, with no limit stated. One with a limit is "<" and a number.
NOT_DETECTED = r"(?i:n\.? ?d\.?|not detected|b\.?d\.?l\.?|blq|bql|< ?(?:l?lo[dq]|m?dl|lor|rl))"
LESS_THAN = "(?:<=?|[≤⩽\N{FULLWIDTH LESS-THAN SIGN}])"

_IDENTIFIER = r"(.* )?(id|uuid|guid|identifier)|id .*|index|idx|row ?(names?|num|number|no|id)|unnamed: 0"
_IDENTIFIER_IF_UNIQUE = (
    r"(.* )?(no|nr|code|key)|#|number|(row|obs|observation|case|record|sample|specimen|subject|patient"
    r"|participant|serial)( ?(num|number|id))?"
)
_STEPPED = r"(.* )?(dose|age|time|hour|day|week|month|year|depth|temperature)s?( .*)?"  # may rise by one
_DATE = r"(.* )?(date|datetime|timestamp)|date .*"

_TIME = r"(?:[T ]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm]|Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
YEAR_LAST = rf"(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){{1,2}}{_TIME}"
_MONTH_NAMED = r"(?:\d\d?[- ][A-Za-z]{3,9}\.?|[A-Za-z]{3,9}\.? \d\d?,?)[- ]\d{4}"
_ANY_DATE = re.compile(rf"{YEAR_LAST}|(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_MONTH_NAMED}){_TIME}")


class Content(Enum):
    NUMBER = "number"
    CATEGORY = "category"
    TEXT = "text"
    DATE = "dates"
    IDENTIFIER = "identifier"
    SERIAL = "serial number"
    ROW_NUMBERS = "row numbers"
    EMPTY = "empty"


def words_are_strays(numbers: pd.Series, words: pd.Series) -> bool:
    """Whether a column is one of numbers, from how often each number and each word occurs in it."""
    # Varied numbers beside one much-repeated word, such as "<LOD", are still measurements.
    return bool(numbers.sum() >= words.sum() or (len(numbers) >= 5 and len(words) <= 2))


def text_content(name: str, counts: pd.Series, is_numeric: bool) -> Content:
    """From how often each cell occurs. If the answer is `NUMBER`, `number_content` has the last word."""
    cells, all_differ = counts.index.astype(str), len(counts) > 1 and counts.max() <= 1
    if counts.empty:
        return Content.EMPTY
    if is_numeric and cells.str.fullmatch(r"\s*[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*\s*").any():
        return Content.NUMBER
    is_padded = is_numeric and cells.str.fullmatch(r"\s*0[0-9]+\s*").any()
    if names_an_identifier(name) or (all_differ and (is_padded or _is_called(name, _IDENTIFIER_IF_UNIQUE))):
        return Content.IDENTIFIER
    if is_numeric:
        return Content.NUMBER
    if all(isinstance(cell, date) or _ANY_DATE.fullmatch(str(cell)) for cell in counts.index[:100]):
        return Content.DATE
    n_levels = len(cells) if len(cells) > 10 * MOST_LEVELS else len(set(map(spelling_key, cells)))
    return Content.TEXT if n_levels > min(MOST_LEVELS, 0.8 * counts.sum()) else Content.CATEGORY


def number_content(name: str, values: Floats, positions: Ints | None = None) -> Content:
    """Fractions are measurements, unless called dates. A sample of the rows comes with its `positions`."""
    if np.isnan(values).all():
        return Content.EMPTY
    if _is_called(name, _DATE) and np.nanmin(values) > 10_000:  # 20240131, or a count of days
        return Content.DATE
    if names_an_identifier(name) and not (values % 1 > 0).any():
        return Content.IDENTIFIER
    if len(values) < 2 or not _are_whole_without_ties(values):
        return Content.NUMBER
    if _is_called(name, _IDENTIFIER_IF_UNIQUE):
        return Content.IDENTIFIER
    counts_rows = (np.diff(values) == (1 if positions is None else np.diff(positions))).all()
    is_serial = counts_rows and len(values) >= _SERIAL_ROWS and not _is_called(name, _STEPPED)
    return Content.SERIAL if is_serial else Content.NUMBER


def no_features[K](contents: Mapping[K, Content]) -> dict[K, Content]:
    """The columns to leave out. With nothing else to classify by, one that counts the rows is meant."""
    features = {Content.NUMBER, Content.CATEGORY} & set(contents.values()) or {Content.SERIAL}
    return {column: content for column, content in contents.items() if content not in features}


def may_be_serial(values: Floats) -> bool:
    """Whole numbers without a tie, which are in order or else too close together for that to be chance."""
    values = values[~np.isnan(values)]
    if len(values) < _SERIAL_ROWS or not _are_whole_without_ties(values) or np.abs(values).max() > 2**53:
        return False
    gaps, steps = np.diff(np.sort(values)).astype(np.int64), np.diff(values)
    expected_ties = len(values) ** 2 * np.gcd.reduce(gaps) / (2 * float(gaps.sum()))
    return bool((steps > 0).all() or (steps < 0).all() or expected_ties > 8)


def names_an_identifier(name: str) -> bool:
    return _is_called(name, _IDENTIFIER)


def _is_called(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, fold(re.sub(r"(?<=[a-z])(?=[A-Z])|-", " ", name)).strip()))


def _are_whole_without_ties(values: Floats) -> bool:
    parts = (part[~np.isnan(part)] for part in (values[:100], values))  # the first rules out most columns
    return all(not (part % 1).any() and len(np.unique(part)) == len(part) for part in parts)
