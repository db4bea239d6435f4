"""Choosing and cleaning the column of class labels."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import pandas as pd
import pyarrow as pa

from latentzoo.errors import DataNotice, InputError, quietly, warn
from latentzoo.files.columns import ColumnReader, as_category, as_text
from latentzoo.files.grid import Column, shown
from latentzoo.files.names import names_the_class
from latentzoo.files.spelling import MISSING, fitting_marks
from latentzoo.tables.spellings import commonest, merged_note, tidy
from latentzoo.words import quoted

# No leading zeros, since "01" and "1" may be different codes; "1.0" is how pandas writes 1 beside a gap.
_INTEGER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")
_GAPS = (".", "\\N")  # as Stata, SAS and databases export a missing value
_MOST_GRADES = 20


def target_labels(reader: ColumnReader, columns: list[Column], target: Column | None) -> pd.Series:
    """The labels in the target, or else in the column that is likeliest to hold them."""
    source, named = reader.grid.source, {column.name: column for column in columns}
    if len(columns) < 2:
        only = f"has only {quoted(named) or 'ignored ones'}"
        raise InputError(f"{source} needs labels and numbers, but {only}. Check delimiter and ignore.")

    def counts_of(name: str) -> pd.Series:
        with quietly():
            return clean_labels(reader, named[name]).value_counts(sort=False)

    words = []
    if not target and reader.grid.options.transpose and why_not_classes(counts_of(columns[-1].name), True):
        tops = {name: counts_of(name) for name in list(named)[:5]}  # where such files keep their classes
        words = [name for name, n in tops.items() if n.index.dtype == "str" and 2 * len(n) <= n.sum()]
    among, partitions = words if len(words) == 1 else list(named), [c.name for c in columns if c.is_partition]
    column = target or named[choose_target(source, among, partitions, counts_of)]
    labels = clean_labels(reader, column, is_named=bool(target))
    if problem := why_not_classes(labels.value_counts(sort=False), is_default=not target):
        role = f"{'the target' if target else 'the last column'}, {column.name!r}"
        raise InputError(f"{source}: {role}, {problem}. Set target to the column of classes.")
    return labels


def clean_labels(reader: ColumnReader, column: Column, *, is_named: bool = False) -> pd.Series:
    """The labels as text, integers or booleans, with gaps kept as gaps. Measurements come back as floats.

    If the column `is_named` as the target, a few fractions that recur are labels such as "0.5".
    A column that the file stores as ordered gives an ordered category.
    """
    labels = _plain_labels(reader, column, is_named)
    if column.levels is None or not column.is_ordered or labels.dtype.kind == "f":
        return labels
    rising = as_category(column).cat.codes.to_numpy().argsort()
    return retyped(labels, ordered_type(labels.iloc[rising].dropna().unique()))


def ordered_type(levels: Iterable[Any]) -> pd.CategoricalDtype:
    """The type of labels with these levels, from the lowest."""
    return pd.CategoricalDtype(pd.Index(list(levels)), ordered=True)


def retyped(labels: pd.Series, kind: pd.CategoricalDtype) -> pd.Series:
    """The labels as this category, whichever they were before."""
    return labels.astype(object).astype(kind)


def _plain_labels(reader: ColumnReader, column: Column, is_named: bool) -> pd.Series:
    if pa.types.is_floating(column.cells.type):
        reader.numbers(column)  # refuses an infinite value
    typed = pd.Series(column.cells, dtype="str") if column.is_text else as_text(column.cells)
    typed = typed.astype("category").rename(column.name)
    counts = typed.value_counts(sort=False).reindex(typed.dropna().unique())
    if _are_measurements(counts.index) and ((values := reader.numbers(column).rename(column.name)) % 1).any():
        if not is_named or values.nunique() > min(_MOST_GRADES, values.count() / 2):
            return values
        return values.map("{:.15g}".format, na_action="ignore").astype("str")
    place = f"{reader.grid.source}, column {column.name!r}"
    clean = relabelled(typed, spelt_labels(place, counts, is_declared=column.levels is not None, na=[""]))
    # The nullable types are needed only where there are gaps.
    return clean if clean.hasnans or clean.dtype.kind == "O" else clean.astype(clean.dtype.numpy_dtype)


def spelt_labels(place: str, counts: pd.Series, is_declared: bool, na: Iterable[str] = MISSING) -> pd.Series:
    """The label that each spelling stands for, given how often each occurs. Declared ones are not merged."""
    present = {text: n for text, n in counts.items() if n and tidy(text) not in (*na, *_GAPS)}
    if gaps := quoted(text for text in counts.index if tidy(text) in _GAPS):
        warn(f"{place}: read {gaps} as a missing label.", DataNotice)
    usual = commonest(present)
    if is_declared and len(set(usual.values())) < len(usual):  # as a category, so that `fit` knows it too
        return pd.Series(list(present), list(present), dtype="category")
    for notice in merged_note(place, usual):
        notice.issue()
    return pd.Series(_typed_labels(list(map(tidy, usual.values()))), list(usual))


def relabelled(typed: pd.Series, labels: pd.Series) -> pd.Series:
    codes, spellings = pd.factorize(typed)
    cells = labels.reindex(spellings).array.take(codes, allow_fill=True)
    return pd.Series(cells, typed.index, name=typed.name)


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
    if why_not_classes(counts := counts_of(last), is_default=True):
        return names[-1]
    if named and counts.index.dtype.kind == "i" and len(counts) > 2:
        problem = f"the last column, {last!r}, holds numbers, and another is called {named[-1]!r}"
        raise InputError(f"{source}: {problem}. Set target to the column of classes.")
    return last


def why_not_classes(counts: pd.Series, is_default: bool) -> str | None:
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
    texts = [text.strip() for text in spellings if tidy(text) not in _GAPS]
    numbers = [text for text in texts if fitting_marks(text)]
    has_fractions = any(re.search(r"[.,][0-9]*[1-9]|[eE]-", text) for text in numbers)
    return has_fractions and len(numbers) > 0.9 * len(texts)


def _typed_labels(labels: list[str]) -> pd.api.extensions.ExtensionArray:
    integers = [int(match[1]) for label in labels if (match := _INTEGER.fullmatch(label))]
    if labels and len(integers) == len(labels):
        return pd.array(integers, "Int64")
    if labels and all(label.casefold() in ("true", "false") for label in labels):
        return pd.array([label.casefold() == "true" for label in labels], "boolean")
    return pd.array(labels, "str")
