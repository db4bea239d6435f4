"""Choosing and cleaning the column of class labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable

import pandas as pd
import pyarrow as pa

from latentzoo.errors import DataNotice, DataWarning, InputError, quietly, warn
from latentzoo.files.columns import Typist, as_text
from latentzoo.files.grid import Column, shown
from latentzoo.files.names import names_the_class, tidy
from latentzoo.files.spelling import MISSING, fitting_marks
from latentzoo.words import grouped, listed, quoted

# No leading zeros, since "01" and "1" may be different codes; "1.0" is how pandas writes 1 beside a gap.
_INTEGER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")
_GAPS = (".", "\\N")  # as Stata, SAS and databases export a missing value
_MOST_GRADES = 20
_SHORT_WORDS = ("no", "ok", "up", "on", "ja")
_DECORATION = re.compile(r"</?[a-z]+>|&nbsp;|\x1b\[[0-9;]*m")  # left by web pages and terminals


def clean_labels(typist: Typist, column: Column, *, is_named: bool = False) -> pd.Series:
    """The labels as text, integers or booleans, with gaps kept as gaps. Measurements come back as floats.

    If the column `is_named` as the target, a few fractions that recur are labels such as "0.5".
    """
    if pa.types.is_floating(column.cells.type):
        typist.numbers(column)  # refuses an infinite value
    typed = pd.Series(column.cells, dtype="str") if column.is_text else as_text(column.cells)
    typed = typed.astype("category").rename(column.name)
    counts = typed.value_counts(sort=False).reindex(typed.dropna().unique())
    if _are_measurements(counts.index) and ((numbers := typist.numbers(column)) % 1 > 0).any():
        values = pd.Series(numbers, name=column.name)
        if not is_named or values.nunique() > min(_MOST_GRADES, values.count() / 2):
            return values
        return values.map("{:.15g}".format, na_action="ignore").astype("str")
    clean = relabelled(typed, spelt_labels(f"{typist.grid.source}, column {column.name!r}", counts))
    # The nullable types are needed only where there are gaps.
    return clean if clean.hasnans or clean.dtype == "str" else clean.astype(clean.dtype.numpy_dtype)


def spelt_labels(place: str, counts: pd.Series) -> pd.Series:
    """The label that each spelling stands for, given how often each occurs."""
    present = Counter({text: n for text, n in counts.items() if n and tidy(text) not in (*MISSING, *_GAPS)})
    if gaps := quoted(text for text in counts.index if tidy(text) in _GAPS):
        warn(f"{place}: read {gaps} as a missing label.", DataNotice)
    label_of = _merge_spellings(place, present)
    _warn_of_lookalikes(place, label_of.values())
    return pd.Series(_typed_labels(list(label_of.values())), list(label_of))


def relabelled(typed: pd.Series, labels: pd.Series) -> pd.Series:
    codes, spellings = pd.factorize(typed)
    return pd.Series(
        labels.reindex(spellings).array.take(codes, allow_fill=True), typed.index, name=typed.name
    )


def choose_target(
    source: str, names: list[str], partitions: Collection[str], counts_of: Callable[[str], pd.Series]
) -> str:
    """The last column. One from folder names counts only if it is named so, or the parts have no labels."""
    *_, last = own = [name for name in names if name not in partitions] or names
    named = [name for name in names if names_the_class(name)]
    if names_the_class(last) or not (named or len(own) < len(names)):
        return last
    if named and named[-1] in partitions:
        return named[-1]
    with quietly():
        counts = counts_of(last)
    if why_not_classes(counts, is_default=True):
        return names[-1]
    if named and counts.index.dtype.kind == "i" and len(counts) > 2:
        problem = f"the last column, {last!r}, holds numbers, and another is called {named[-1]!r}"
        raise InputError(f"{source}: {problem}. Set target to the column of classes.")
    return last


def why_not_classes(counts: pd.Series, *, is_default: bool) -> str | None:
    """What is wrong with the labels that have these counts, if anything."""
    values, n_labels = counts.index, counts.sum()
    if not n_labels:
        return "is empty"
    if values.dtype.kind == "f" and (values % 1 > 0).any():
        return f"holds measurements such as {values[values % 1 > 0][0]:g}, not class labels"
    if is_default and len(values) == 1 < n_labels:
        return f"holds only {shown(values[0])}, and classifying takes two classes"
    if is_default and n_labels >= 20 and len(values) > n_labels / 2:
        return f"has {len(values):,} different values in {n_labels:,} rows, too many for class labels"
    return None


def _are_measurements(spellings: Iterable[str]) -> bool:
    texts = [text.strip() for text in spellings if tidy(text) not in (*MISSING, *_GAPS)]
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


def _typed_labels(labels: list[str]) -> pd.api.extensions.ExtensionArray:
    integers = [int(match[1]) for label in labels if (match := _INTEGER.fullmatch(label))]
    if labels and len(integers) == len(labels):
        return pd.array(integers, "Int64")
    if labels and all(label.casefold() in ("true", "false") for label in labels):
        return pd.array([label.casefold() == "true" for label in labels], "boolean")
    return pd.array(labels, "str")
