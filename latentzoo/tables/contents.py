"""What a column holds: measurements, a category, or something that is no feature.

The file readers and `fit` both ask here, so that a table has the same features by either route.
"""

import re
from collections.abc import Mapping
from datetime import date
from enum import Enum
from functools import lru_cache

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints
from latentzoo.tables.spellings import fold, spelling_key

MOST_LEVELS = 2000
_SERIAL_ROWS = 20  # fewer could be in order, or all different, by chance
_NEIGHBOURS = 18

# A measurement too small to be measured, with no limit stated. One with a limit is "<" and a number.
NOT_DETECTED = r"(?i:n\.? ?d\.?|not detected|b\.?d\.?l\.?|blq|bql|< ?(?:l?lo[dq]|m?dl|lor|rl))"
LESS_THAN = "(?:<=?|[≤⩽\N{FULLWIDTH LESS-THAN SIGN}])"
MORE_THAN = "(?:>=?|[≥⩾\N{FULLWIDTH GREATER-THAN SIGN}])"

_ROW_NUMBER = r"index|idx|row ?(names?|num|number|no|id)|unnamed: 0"
_IDENTIFIER = rf"(.* )?(id|uuid|guid|identifier)|id .*|{_ROW_NUMBER}"
_PERSON = (
    "subj|subject|patient|participant|volunteer|person|individual|respondent|donor|student|speaker"
    "|customer|user|animal|mouse|rat"
)
_SHORT = "(pt|pat) ?(id|no|nr|num)|usubjid|pid|mrn|ssn"
# Such a column is a category if it has few values: a school's subject, or a kind of animal.
_IDENTIFIER_IF_MANY = rf"({_PERSON})( ?(id|no|nr|nbr|num|number|code|name|key|#))?|{_SHORT}"
_SUBJECT = rf"{_IDENTIFIER_IF_MANY}|(.* )?({_PERSON}|child|mother|family|household|client) id|id"
_MANY_CODES, _MANY_NAMES = 5, 20
_LOOKUP_VALUES = 12  # with so few, a column such as gender_id is a category
_UNIT = "(.* )?(visit|wave|site|hospital|cent(re|er)|clinic|school|batch|cage|plate|sample|specimen) id"
_CODE = r"((?!n |num )\w+ )?(zip|zip ?code|post(al)? ?code|plz|fips|icd ?(9|10)?( code)?|naics)( ?[0-9])?"
_IDENTIFIER_IF_UNIQUE = (
    r"(.* )?(no|nr|code|key)|#|number|(row|obs|observation|case|record|sample|specimen|subject|patient"
    r"|participant|serial|tag|ref|seqn?|account|accession|barcode"
    r"|(tele)?phone|tel|mobile|fax)( ?(num|number|id))?"
)
_STEPPED = r"(.* )?(dose|age|time|hour|day|week|month|year|depth|temperature)s?( .*)?"  # may rise by one
_RANKED = r"(.* )?(rank|ranking|position|percentile)s?( .*)?"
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
    UNUSED = "not in the formula"


def words_are_strays(numbers: pd.Series, words: pd.Series) -> bool:
    """Whether a column is one of numbers, from how often each number and each word occurs in it."""
    # Varied numbers beside one much-repeated word, such as "<LOD", are still measurements.
    return bool(numbers.sum() >= words.sum() or (len(numbers) >= 5 and len(words) <= 2))


def text_content(name: str, counts: pd.Series, is_numeric: bool) -> Content:
    """From how often each cell occurs. If the answer is `NUMBER`, `number_content` has the last word."""
    cells, all_differ = counts.index.astype(str), len(counts) > 1 and counts.max() <= 1
    if counts.empty:
        return Content.EMPTY
    is_amount = is_numeric and not _is_called(name, _CODE)
    if is_amount and cells.str.fullmatch(r"\s*[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*\s*").any():
        return Content.NUMBER
    is_padded = is_numeric and cells.str.fullmatch(r"\s*0[0-9]+\s*").any()
    if is_lookup(name, len(cells), counts.sum()):
        return Content.CATEGORY
    if names_an_identifier(name) or (all_differ and (is_padded or _is_called(name, _IDENTIFIER_IF_UNIQUE))):
        return Content.IDENTIFIER
    if _is_called(name, _IDENTIFIER_IF_MANY):
        are_codes = cells.str.fullmatch(r"\s*\S*[0-9]\S*\s*|[^0-9]*[0-9]+\s*").all()
        if len(cells) >= (_MANY_CODES if are_codes else _MANY_NAMES):
            return Content.IDENTIFIER
    if is_amount and not is_padded:
        return Content.NUMBER
    if all(isinstance(cell, date) or _ANY_DATE.fullmatch(str(cell)) for cell in counts.index[:100]):
        return Content.DATE
    n_levels = len(cells) if len(cells) > 10 * MOST_LEVELS else len(set(map(spelling_key, cells)))
    if n_levels > min(MOST_LEVELS, 0.8 * counts.sum()):
        return Content.IDENTIFIER if is_numeric else Content.TEXT
    return Content.CATEGORY


def number_content(name: str, values: Floats, positions: Ints | None = None) -> Content:
    """Fractions are measurements, unless called dates. A sample of the rows comes with its `positions`."""
    if np.isnan(values).all():
        return Content.EMPTY
    if _is_called(name, _DATE) and np.nanmin(values) > 10_000:  # 20240131, or a count of days
        return Content.DATE
    is_called_one = may_identify(name) and not (values % 1 > 0).any()
    if is_called_one and (names_an_identifier(name) or pd.Series(values).nunique() >= _MANY_CODES):
        return Content.IDENTIFIER
    if len(values) < 2 or not _are_whole_without_ties(values):
        return Content.NUMBER
    if _is_called(name, _IDENTIFIER_IF_UNIQUE):
        return Content.IDENTIFIER
    seen = values[~np.isnan(values)]
    if len(seen) < _SERIAL_ROWS or _is_called(name, f"{_STEPPED}|{_RANKED}") or np.abs(seen).max() > 2**53:
        return Content.NUMBER
    counts_rows = (np.diff(values) == (1 if positions is None else np.diff(positions))).all()
    gaps = np.diff(np.sort(seen)).astype(np.int64)
    # Measurements that lie so close together would have ties: about one for every two that are neighbours.
    # A wider step may be that of an experiment's grid.
    if counts_rows or np.sum(gaps == 1) >= _NEIGHBOURS:
        return Content.SERIAL
    is_long = seen.min() >= 1e9 and len(str(int(seen.min()))) == len(str(int(seen.max())))
    return Content.IDENTIFIER if is_long and np.gcd.reduce(gaps) == 1 else Content.NUMBER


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


def is_lookup(name: str, n_values: int, n_rows: int) -> bool:
    """Whether a column that is named as an identifier has only the few codes of a lookup table."""
    is_few = n_values <= min(_LOOKUP_VALUES, n_rows / 4)
    return is_few and names_an_identifier(name) and not _is_called(name, f"{_SUBJECT}|{_ROW_NUMBER}|{_UNIT}")


def may_hold_codes(name: str) -> bool:
    """Whether the numbers under this name may be a category."""
    return _is_called(name, _CODE) or is_lookup(name, 0, 0)


def names_an_identifier(name: str) -> bool:
    return _is_called(name, _IDENTIFIER)


def may_identify(name: str) -> bool:
    """Whether a column of this name may hold identifiers that repeat."""
    return _is_called(name, f"{_IDENTIFIER}|{_IDENTIFIER_IF_MANY}")


def holds_identifiers(name: str, cells: pd.Series) -> bool:
    """Whether this column of a data frame does. A lookup's codes may be a feature, and give groups too."""
    if names_an_identifier(name):
        return bool(cells.notna().any())
    if cells.dtype.kind in "fiu":
        return number_content(name, cells.to_numpy(float, na_value=np.nan)) is Content.IDENTIFIER
    return text_content(name, cells.dropna().astype(str).value_counts(), False) is Content.IDENTIFIER


def names_a_subject(name: str) -> bool:
    return _is_called(name, _SUBJECT)


def names_units(name: str) -> bool:
    """Whether an identifier of this name says whose row it is, and not merely which, or when."""
    return not _is_called(name, f"{_ROW_NUMBER}|{_DATE}|{_STEPPED}|visit|wave") or names_a_subject(name)


def _is_called(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, _in_words(name)))


@lru_cache(maxsize=4096)
def _in_words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|-", " ", name)).strip()


def _are_whole_without_ties(values: Floats) -> bool:
    parts = (part[~np.isnan(part)] for part in (values[:100], values))  # the first rules out most columns
    return all(not (part % 1).any() and len(np.unique(part)) == len(part) for part in parts)
