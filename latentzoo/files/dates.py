"""Recognising dates written as text."""

import re

import pandas as pd

_TIME = r"(?:[T ]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm]|Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){{1,2}}{_TIME}")
_MONTH_NAMED = re.compile(rf"(?:\d\d?[- ][A-Za-z]{{3,9}}\.?|[A-Za-z]{{3,9}}\.? \d\d?,?)[- ]\d{{4}}{_TIME}")


def looks_like_dates(text: pd.Series) -> bool:
    sample = text.dropna().head(100)
    patterns = (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED)
    return len(sample) > 0 and all(any(pattern.fullmatch(cell) for pattern in patterns) for cell in sample)


def to_dates(text: pd.Series) -> pd.Series:
    """Parse the dates. They stay text if one is invalid, or if day and month cannot be told apart."""
    filled = text.dropna()
    day_first = False
    if _YEAR_LAST.fullmatch(filled.iloc[0]):
        parts = filled.drop_duplicates().str.extract(f"^{_YEAR_LAST.pattern}$").astype(float)
        day_first, month_first = (parts > 12).any()
        if day_first == month_first or parts.isna().any(axis=None):
            return text
    has_zone = bool(re.search(r":\d\d(?:[.,]\d+)? ?(?:Z|UTC|[+-]\d)", filled.iloc[0]))
    for style in ("ISO8601", "mixed"):
        try:
            return pd.to_datetime(text, format=style, dayfirst=bool(day_first), utc=has_zone)
        except ValueError:
            continue
    return text
