"""The public readers: a whole table, features with their labels, or features alone."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from latentzoo.errors import DataNotice, InputError, Notice, warn
from latentzoo.files.codes import with_gaps, with_labels
from latentzoo.files.columns import ColumnReader, as_category, as_text
from latentzoo.files.formats import FilePath, read_grid
from latentzoo.files.grid import Column, Grid, Options
from latentzoo.files.labels import clean_labels, target_labels
from latentzoo.files.layout import has_samples_in_columns
from latentzoo.files.names import as_names, assign_roles, find_columns
from latentzoo.tables.contents import Content, no_features
from latentzoo.tables.design import find_groups
from latentzoo.tables.spellings import fold
from latentzoo.words import counted, listed, quoted

type Names = str | Iterable[str]


def read_table(
    path: FilePath, *, target: str | None = None, id: str | None = None, ignore: Names = (), **options: Any
) -> pd.DataFrame:
    """Read a CSV, Excel, OpenDocument, Parquet, Stata, SPSS, SAS or ARFF file, or a Parquet folder.

    Measurements become float64 with NaN for missing cells, dates become datetimes, and text and
    identifiers become text. Stored categories stay categories. Empty columns and unnamed row numbers
    are left out with a notice. Column names given here match in any letter case.

    Args:
        path: The file or folder.
        target: A column to clean as class labels.
        id: A column to use as the index.
        ignore: Columns to leave out without looking at them.
        **options: `delimiter`, `decimal`, `encoding`, `sheet` and `header_line` overrule detection.
            `transpose` says that each column is a sample. `na_values` replaces the usual spellings of a
            missing cell, in all columns or, as a dict, in some.

    Raises:
        InputError: If the file cannot be read without guessing. The message names the place and the remedy.
    """
    ignore = as_names(ignore)
    reader = ColumnReader(grid := read_grid(path, Options(**options), [*as_names([target, id]), *ignore]))
    columns, target_column, id_column = _roles(grid, target, id, ignore, [])
    typed, left_out = {}, {}
    for column in columns:
        if column is target_column:
            typed[column.name] = clean_labels(reader, column, is_named=True)
            continue
        content, values = reader.read(column)
        if content in (Content.EMPTY, Content.ROW_NUMBERS):
            left_out[column.name] = content
        else:
            typed[column.name] = as_text(column.cells) if content is Content.SERIAL else values
    if not typed and id is None:
        raise InputError(f"{grid.source} has no columns with data, apart from any that were ignored.")
    _announce(grid.source, left_out, {})
    return reader.frame(typed, id_column)


def read_labelled(
    path: FilePath,
    *,
    target: str | None = None,
    id: str | None = None,
    ignore: Names = (),
    categories: bool | Names = True,
    keep: Names = (),
    **options: Any,
) -> tuple[pd.DataFrame, pd.Series]:
    """Read a file into features `X` and class labels `y`, on one index.

    The labels are in `target`, by default the last column that is neither `id` nor ignored. Missing labels
    stay missing. Free text, date, identifier and empty columns are left out of `X` with a `DataNotice`.
    An identifier that repeats, such as the patient of each visit, stays in `X` to give `fit` its groups.

    `X` has the numbers as float64, the text columns whose values recur, and stored categories. A
    column of numbers with cells beyond a limit then holds floats and text such as "<0.05", ">9" or "ND".
    A list of names in `categories` takes those columns for categories whatever they hold, and False
    keeps only the plain numbers. Columns of numbers named in `keep` are never taken for identifiers or dates.
    Labels that the file stores as ordered stay so. The other arguments are those of `read_table`.
    """
    (mixed, named), ignore = _read_categories(categories), as_names(ignore)
    grid = read_grid(path, Options(**options), [*as_names([target, id]), *ignore, *named])
    try:
        columns, target_column, id_column = _roles(grid, target, id, ignore, named)
        y, reader = target_labels(ColumnReader(grid), columns, target_column), ColumnReader(grid, mixed)
        others = [one for one in columns if one.name != y.name]
        # The labels are categories already, and are always kept.
        only_labels = {fold(str(y.name))} - {fold(one.name) for one in others}
        named, keep = ([n for n in as_names(own) if fold(n) not in only_labels] for own in (named, keep))
        features, identifiers = _features(reader, others, named, keep, y)
    except InputError as error:
        if grid.options.transpose or not has_samples_in_columns(grid, target):
            raise
        raise InputError(f"{error} The samples seem to be in columns: if so, set transpose.") from None
    X = reader.frame(features, id_column)
    if identifiers and not mixed:  # X must hold only numbers
        X = X.set_index(identifiers, append=id is not None)
    return X, y.set_axis(X.index)


def _features(
    reader: ColumnReader, columns: list[Column], named: list[str], keep: list[str], y: pd.Series
) -> tuple[dict[str, pd.Series], list[str]]:
    """The columns of `X`, and which of them is only there to give the groups."""
    source, names, mixed = reader.grid.source, [column.name for column in columns], reader.limits
    chosen = find_columns(source, names, named, " among its features, to read as a category")
    kept = find_columns(source, names, keep, " among its features")
    contents, features = {}, {}
    for at, column in enumerate(columns if mixed else [replace(column, levels=None) for column in columns]):
        read = (Content.CATEGORY, as_category(column)) if at in chosen else reader.read(column, at in kept)
        content, features[column.name] = read
        contents[column.name] = Content.TEXT if content is Content.CATEGORY and not mixed else content
    if len(left_out := no_features(contents)) == len(features):
        problem = f"has no column of measurements, only {_described(left_out)}"
        raise InputError(f"{source} {problem}. Features must be numbers{' or categories' * mixed}.")
    unused = {name: features.pop(name) for name in left_out}
    named_rows = {name: cells for name, cells in unused.items() if left_out[name] is Content.IDENTIFIER}
    grouping = find_groups(pd.DataFrame(named_rows), pd.factorize(y)[0], None, {}) if named_rows else None
    groups = {} if grouping is None else {grouping.name: unused[grouping.name]}
    _announce(source, {name: content for name, content in left_out.items() if name not in groups}, features)
    features |= groups
    return {name: features[name] for name in names if name in features}, list(groups)


def read_features(
    path: FilePath,
    columns: Iterable[str],
    *,
    id: str | None = None,
    categories: bool | Names = True,
    empty_rows: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Read the named columns, in the order and spelling of `columns`, for prediction.

    Every one must be present; what the file's other columns hold does not matter. A file with no header and
    just that many columns is read in order. Unless `empty_rows` is False, an empty row between two others
    is kept, so that predictions line up with the file.

    Text is read as a category, and numbers as in `read_labelled`, so a stray word among them is refused.
    A list in `categories` names all the categories, whatever they hold, and False takes only plain numbers.
    The other arguments are those of `read_table`.
    """
    (mixed, named), wanted = _read_categories(categories), as_names(columns)
    has_names = not wanted or not all(re.fullmatch(r"column_\d+", name) for name in wanted)
    spelt = None if named and not has_names else [*as_names(id), *named]
    grid = read_grid(path, Options(**options, expects_header=has_names), spelt)
    named = [wanted[at] for at in find_columns("The list given", wanted, named, " to read as a category")]
    names = [column.name for column in grid.columns]
    found, _, id_at = assign_roles(grid.source, names, None, id, [])
    if len(found) != len(wanted) or any(column.is_named for column in grid.columns):
        found = find_columns(grid.source, names, wanted)
    reader, detects, features = ColumnReader(grid, mixed), mixed and not isinstance(categories, Iterable), {}
    for name, at in zip(wanted, found, strict=True):
        column = with_gaps(grid, replace(grid.columns[at], name=name))
        column = with_labels(grid, column, name in named) if detects or name in named else column
        is_category = name in named or (detects and reader.holds_levels(column))
        features[name] = as_category(column) if is_category else reader.numbers(column)
    _announce(grid.source, {}, {name: cells for name, cells in features.items() if name not in named})
    X = reader.frame(features, None if id_at is None else grid.columns[id_at])
    if not empty_rows or grid.places is None or (n_rows := grid.places[len(X) - 1] + 1) == len(X):
        return X
    warn(f"{grid.source}: kept {counted(n_rows - len(X), 'empty row')}, with every cell missing.", DataNotice)
    ids = pd.Series(X.index, grid.places[: len(X)], dtype=object).reindex(range(n_rows))
    X = X.set_axis(grid.places[: len(X)]).reindex(range(n_rows))
    return X if id is None else X.set_axis(pd.Index(ids))


def _read_categories(categories: object) -> tuple[bool, list[str]]:
    """Whether more than plain numbers is wanted, and the columns named as categories."""
    return (True, as_names(categories)) if isinstance(categories, Iterable) else (bool(categories), [])


def _roles(
    grid: Grid, target: str | None, id: str | None, ignore: list[str], categories: list[str]
) -> tuple[list[Column], Column | None, Column | None]:
    """The columns that are neither ignored nor the id; the target among them; and the id."""
    names, declared = [column.name for column in grid.columns], set(map(fold, categories))
    kept, target_at, id_at = assign_roles(grid.source, names, target, id, ignore)
    if repeated := quoted(name for name, count in Counter(names[at] for at in kept).items() if count > 1):
        remedy = "Give each column its own name, or set header_line."
        raise InputError(f"{grid.source}: more than one column is called {repeated}. {remedy}")
    columns = [with_gaps(grid, grid.columns[at], fold(names[at]) in declared) for at in kept]
    columns = [with_labels(grid, column, fold(column.name) in declared) for column in columns]
    target_column = None if target_at is None else columns[kept.index(target_at)]
    return columns, target_column, None if id_at is None else grid.columns[id_at]


def _described(left_out: Mapping[str, Content]) -> str:
    return listed((f"{name!r} ({content.value})" for name, content in left_out.items()), 30, last=", ")


def _announce(source: str, left_out: Mapping[str, Content], features: Mapping[str, pd.Series]) -> None:
    """One notice for the columns that were left out, and one for the features that are not plain numbers."""
    if left_out:
        warn(f"{source}: left out columns that are not measurements: {_described(left_out)}.", DataNotice)
    parts = []
    if categories := [name for name, cells in features.items() if cells.dtype not in (float, object)]:
        parts.append(f"{counted(len(categories), 'category', 'categories')} ({quoted(categories)})")
    # Only the columns with cells beyond a limit are of plain objects.
    if beyond := {name: own.map(type).eq(str).sum() for name, own in features.items() if own.dtype == object}:
        places = listed((f"{n:,} in {name!r}" for name, n in beyond.items()), 12, last=", ")
        parts.append(f"{counted(sum(beyond.values()), 'cell')} beyond a limit ({places})")
    if parts:
        Notice("read", f"{source}: besides plain numbers, read {' and '.join(parts)}.").issue()
