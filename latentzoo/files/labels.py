"""Cleaning the column of class labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from latentzoo.errors import DataNotice, DataWarning, warn
from latentzoo.files.columns import Typist, as_text
from latentzoo.files.grid import Column
from latentzoo.files.names import tidy
from latentzoo.files.spelling import MISSING, fitting_marks
from latentzoo.words import grouped, listed

# No leading zeros, since "01" and "1" may be different codes; "1.0" is how pandas writes 1 beside a gap.
_INTEGER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")
_SHORT_WORDS = ("no", "ok", "up", "on", "ja")
_DECORATION = re.compile(r"</?[a-z]+>|&nbsp;|\x1b\[[0-9;]*m")  # left by web pages and terminals


def clean_labels(typist: Typist, column: Column) -> pd.Series:
    """The labels as text, integers or booleans, with gaps kept as gaps. Measurements come back as floats."""
    if pa.types.is_floating(column.cells.type):
        typist.numbers(column)  # refuses an infinite value
    typed = pd.Series(column.cells, dtype="str") if column.is_text else as_text(column.cells)
    codes, spellings = pd.factorize(typed)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    present = Counter(
        {text: int(n) for text, n in zip(spellings, counts, strict=True) if tidy(text) not in MISSING}
    )

    if _are_measurements(list(present)) and ((numbers := typist.numbers(column)) % 1 > 0).any():
        return pd.Series(numbers, name=column.name)
    place = f"{typist.grid.source}, column {column.name!r}"
    label_of = _merge_spellings(place, present)
    _warn_of_lookalikes(place, label_of.values())
    values, dtype = _typed_labels([label_of.get(text) for text in spellings])
    labels = pd.Series(pd.array(values, dtype=dtype).take(codes, allow_fill=True), name=column.name)
    # The nullable types are needed only where there are gaps.
    return labels if labels.hasnans or dtype == "str" else labels.astype(labels.dtype.numpy_dtype)


def _are_measurements(spellings: list[str]) -> bool:
    texts = [text.strip() for text in spellings]
    numbers = [text for text in texts if fitting_marks(text)]
    has_fractions = any(re.search(r"[.,][0-9]*[1-9]|[eE]-", text) for text in numbers)
    return has_fractions and len(numbers) > 0.9 * len(texts)


def _merge_spellings(place: str, counts: Counter[str]) -> dict[str, str]:
    """Map each spelling to the commonest of those that differ from it only in letter case or spacing."""
    label_of, merged = {}, []
    for group in grouped((spelling for spelling, _ in counts.most_common()), _merging_key):
        label = tidy(group[0])
        label_of.update(dict.fromkeys(group, label))
        if len(group) > 1:
            merged += [f"{spelling!r} as {label!r}" for spelling in group if spelling != label]
    if merged:
        message = "merged labels that differ only in letter case or spacing"
        warn(f"{place}: {message}, reading {listed(merged, 12, last=', ')}.", DataNotice)
    return label_of


def _merging_key(spelling: str) -> str:
    label = tidy(spelling)
    # Case carries meaning in short codes, such as the genotypes AA, Aa and aa.
    return label if len(label) <= 2 and label.casefold() not in _SHORT_WORDS else label.casefold()


def _warn_of_lookalikes(place: str, labels: Iterable[str]) -> None:
    groups = [group for group in grouped(dict.fromkeys(labels), _likeness_key) if len(group) > 1]
    if groups:
        alike = listed((" and ".join(map(repr, group)) for group in groups), 12, last=", ")
        message = f"kept apart labels that look alike: {alike}. If they are one class, spell them the same"
        warn(f"{place}: {message}.", DataWarning)


def _likeness_key(label: str) -> str:
    """The label without case, accents, markup, outer punctuation and the breaks between words."""
    plain = unicodedata.normalize("NFKD", _DECORATION.sub("", label)).casefold()
    letters = "".join(character for character in plain if not unicodedata.combining(character))
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", "", letters.strip(".,;:*'\"")) or label


def _typed_labels(labels: list[str | None]) -> tuple[list[object], str]:
    present = [label for label in labels if label is not None]
    integers = {label: int(match[1]) for label in present if (match := _INTEGER.fullmatch(label))}
    if present and integers.keys() >= set(present):
        return [None if label is None else integers[label] for label in labels], "Int64"
    if present and all(label.casefold() in ("true", "false") for label in present):
        return [None if label is None else label.casefold() == "true" for label in labels], "boolean"
    return list(labels), "str"
