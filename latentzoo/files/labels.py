"""Cleaning the column of class labels."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from latentzoo.errors import DataNotice, DataWarning, warn
from latentzoo.files.columns import Typist, as_text
from latentzoo.files.grid import Column, listed
from latentzoo.files.names import tidy
from latentzoo.files.spelling import MISSING, fitting_marks

# No leading zeros, since "01" and "1" may be different codes; "1.0" is how pandas writes 1 beside a gap.
_INTEGER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")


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

    if _are_measurements(list(present)):
        return pd.Series(typist.numbers(column), name=column.name)
    label_of = _merge_spellings(typist.grid.source, column.name, present)
    values, dtype = _typed_labels([label_of.get(text) for text in spellings])
    labels = pd.Series(pd.array(values, dtype=dtype).take(codes, allow_fill=True), name=column.name)
    # The nullable types are needed only where there are gaps.
    return labels if labels.hasnans or dtype == "str" else labels.astype(labels.dtype.numpy_dtype)


def _are_measurements(spellings: list[str]) -> bool:
    texts = [text.strip() for text in spellings]
    numbers = [text for text in texts if fitting_marks(text)]
    has_fractions = any(re.search(r"[.,][0-9]*[1-9]|[eE]-", text) for text in numbers)
    return has_fractions and len(numbers) > 0.9 * len(texts)


def _merge_spellings(source: str, name: str, counts: Counter[str]) -> dict[str, str]:
    """Map each spelling to the commonest of those that differ from it only in letter case or spacing."""
    groups: dict[str, list[str]] = {}
    for spelling, _ in counts.most_common():
        groups.setdefault(tidy(spelling).casefold(), []).append(spelling)

    label_of, merged, kept_apart = {}, [], []
    for key, group in groups.items():
        # Case carries meaning in short codes, such as the genotypes AA, Aa and aa.
        is_code = len(key) <= 2 and key != "no"
        for spelling in group:
            label_of[spelling] = tidy(spelling if is_code else group[0])
        labels = list(dict.fromkeys(label_of[spelling] for spelling in group))
        if len(labels) > 1:
            kept_apart.append(" and ".join(map(repr, labels)))
        if len(labels) < len(group):
            merged += [f"{text!r} as {label_of[text]!r}" for text in group if text != label_of[text]]
    if merged:
        message = f"merged labels that differ only in letter case or spacing, reading {listed(merged)}"
        warn(f"{source}, column {name!r}: {message}.", DataNotice)
    if kept_apart:
        warn(
            f"{source}, column {name!r}: kept apart short labels that differ only in letter case: "
            f"{listed(kept_apart)}. If they are one class, spell them alike.",
            DataWarning,
        )
    return label_of


def _typed_labels(labels: list[str | None]) -> tuple[list[object], str]:
    present = [label for label in labels if label is not None]
    integers = {label: int(match[1]) for label in present if (match := _INTEGER.fullmatch(label))}
    if present and integers.keys() >= set(present):
        return [None if label is None else integers[label] for label in labels], "Int64"
    if present and all(label.casefold() in ("true", "false") for label in present):
        return [None if label is None else label.casefold() == "true" for label in labels], "boolean"
    return list(labels), "str"
