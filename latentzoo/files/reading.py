"""The public readers: a whole table, features with their labels, or features alone."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from latentzoo.errors import DataNotice, InputError, Notice, quietly, warn
from latentzoo.files.columns import ColumnReader, as_category, as_text
from latentzoo.files.formats import read_grid
from latentzoo.files.grid import Column, Grid, Options
from latentzoo.files.labels import choose_target, clean_labels, why_not_classes
from latentzoo.files.layout import has_samples_in_columns
from latentzoo.files.names import assign_roles, find_columns
from latentzoo.tables.contents import Content, names_an_identifier, no_features
from latentzoo.tables.design import find_groups
from latentzoo.tables.spellings import fold
from latentzoo.words import counted, listed, quoted

type FilePath = str | os.PathLike[str]

_IF_A_CATEGORY = " If it is a category, name it in categories, or in --kind on the command line."


def read_table(
    path: FilePath,
    *,
    target: str | None = None,
    id: str | None = None,
    ignore: str | Iterable[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
    transpose: bool = False,
) -> pd.DataFrame:
    """Read a CSV, Excel, OpenDocument, Parquet, Stata, SPSS or ARFF file, or a Parquet folder.

    Measurements become float64 with NaN for missing cells, dates become datetimes, and text and
    identifiers become text. Stored categories stay categories. Empty columns and unnamed row numbers
    are left out with a notice. Column names given here match in any letter case.

    Args:
        path: The file or folder.
        target: A column to clean as class labels.
        id: A column to use as the index.
        ignore: Columns to leave out without looking at them.
        delimiter: The character between cells, "tab", or "space" for any run of blanks. Detected by default.
        decimal: "." or ",". Detected by default.
        encoding: The text encoding. Detected by default.
        sheet: The name of a sheet. Needed only if several hold data.
        header_line: The line or row of the column names, counted from 1, or 0 if there are none.
            Detected by default.
        transpose: Whether the file has a column for each sample, and a row for each feature.

    Raises:
        InputError: If the file cannot be read without guessing. The message names the place and the remedy.
    """
    options, ignore = Options(delimiter, decimal, encoding, sheet, header_line, transpose), _as_names(ignore)
    reader = ColumnReader(grid := _read(path, options, target, id, ignore), decimal)
    columns, target_column, id_column = _roles(grid, target, id, ignore)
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
    _announce(grid.source, left_out)
    return reader.frame(typed, id_column)


def read_labelled(
    path: FilePath,
    *,
    target: str | None = None,
    id: str | None = None,
    ignore: str | Iterable[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
    transpose: bool = False,
    categories: bool | str | Iterable[str] = True,
    keep: str | Iterable[str] = (),
) -> tuple[pd.DataFrame, pd.Series]:
    """Read a file into features `X` and class labels `y`, on one index.

    The labels are in `target`, by default the last column that is neither `id` nor ignored. Missing labels
    stay missing. Free text, date, identifier and empty columns are left out of `X` with a `DataNotice`.
    An identifier that repeats, such as the patient of each visit, stays in `X` to give `fit` its groups.

    `X` has the numbers as float64, the text columns whose values recur, and stored categories. A
    column of numbers with cells below a limit then holds floats and text such as "<0.05" or "ND".
    A list of names in `categories` takes those columns for categories whatever they hold, and False
    keeps only the plain numbers. Columns of numbers named in `keep` are never taken for identifiers or dates.
    Labels that the file stores as ordered stay so. The other arguments are those of `read_table`.
    """
    mixed, named = _read_categories(categories)
    options, ignore = Options(delimiter, decimal, encoding, sheet, header_line, transpose), _as_names(ignore)
    grid = _read(path, options, target, id, ignore, named)
    try:
        columns, target_column, id_column = _roles(grid, target, id, ignore)
        y = _labels(ColumnReader(grid, decimal), columns, target_column, transpose)
        reader = ColumnReader(grid, decimal, limits=mixed, hint=_IF_A_CATEGORY * mixed)
        others = [one for one in columns if one.name != y.name]
        # The labels are categories already, and are always kept.
        only_labels = {fold(str(y.name))} - {fold(one.name) for one in others}
        named, keep = (
            [name for name in own if fold(name) not in only_labels] for own in (named, _as_names(keep))
        )
        features, identifiers = _features(reader, others, named, keep, y)
    except InputError as error:
        if transpose or not has_samples_in_columns(grid, target):
            raise
        raise InputError(f"{error} The samples seem to be in columns: if so, set transpose.") from None
    X = reader.frame(features, id_column)
    if identifiers and not mixed:  # X must hold only numbers
        X = X.set_index(identifiers, append=id is not None)
    return X, y.set_axis(X.index)


def _labels(
    reader: ColumnReader, columns: list[Column], target: Column | None, transposed: bool
) -> pd.Series:
    source = reader.grid.source
    if len(columns) < 2:
        remaining = quoted(column.name for column in columns) or "ignored ones"
        raise InputError(
            f"{source} needs a column of labels and at least one of numbers, but has only "
            f"{remaining}. Check delimiter and ignore."
        )
    column = target or _default_target(reader, columns, transposed)
    labels = clean_labels(reader, column, is_named=bool(target))
    if problem := why_not_classes(labels.value_counts(sort=False), is_default=not target):
        role = f"{'the target' if target else 'the last column'}, {column.name!r}"
        raise InputError(f"{source}: {role}, {problem}. Set target to the column of classes.")
    return labels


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
    left_out = no_features(contents)
    named_rows = {name: features[name] for name, content in left_out.items() if content is Content.IDENTIFIER}
    grouping = find_groups(pd.DataFrame(named_rows), pd.factorize(y)[0], None, {}) if named_rows else None
    identifiers = [] if grouping is None else [grouping.name]
    if len(features) == len(left_out):
        raise InputError(
            f"{source} has no column of measurements, only {_described(left_out)}. "
            f"Features must be numbers{' or categories' * mixed}."
        )
    _announce(source, {name: content for name, content in left_out.items() if name not in identifiers})
    _announce_mixed(source, {name: cells for name, cells in features.items() if name not in left_out})
    return {
        name: own for name, own in features.items() if name not in left_out or name in identifiers
    }, identifiers


def read_features(
    path: FilePath,
    columns: Iterable[str],
    *,
    id: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
    transpose: bool = False,
    categories: bool | str | Iterable[str] = True,
    empty_rows: bool = True,
) -> pd.DataFrame:
    """Read the named columns, in the order and spelling of `columns`, for prediction.

    Every one must be present; what the file's other columns hold does not matter. A file with no header and
    just that many columns is read in order. Unless `empty_rows` is False, an empty row between two others
    is kept, so that predictions line up with the file.

    Text is read as a category, and numbers as in `read_labelled`, so a stray word among them is refused.
    A list in `categories` names all the categories, whatever they hold, and False takes only plain numbers.
    The other arguments are those of `read_table`.
    """
    mixed, named = _read_categories(categories)
    wanted = _as_names(columns)
    has_names = not wanted or not all(re.fullmatch(r"column_\d+", name) for name in wanted)
    options = Options(delimiter, decimal, encoding, sheet, header_line, transpose, has_names)
    grid = _read(path, options, id, named, all_text=bool(named) and not has_names)
    named = [wanted[at] for at in find_columns("The list given", wanted, named, " to read as a category")]
    names = [column.name for column in grid.columns]
    kept, _, id_at = assign_roles(grid.source, names, None, id, [])
    if len(kept) == len(wanted) and not any(column.is_named for column in grid.columns):
        found = [grid.columns[at] for at in kept]
    else:
        found = [grid.columns[at] for at in find_columns(grid.source, names, wanted)]
    found = [replace(column, name=name) for name, column in zip(wanted, found, strict=True)]
    reader = ColumnReader(grid, decimal, limits=mixed)
    detects = mixed and not isinstance(categories, Iterable)
    features = {
        column.name: as_category(column)
        if column.name in named or (detects and reader.holds_levels(column))
        else reader.with_limits(column, reader.numbers(column))
        for column in found
    }
    _announce_mixed(grid.source, {name: cells for name, cells in features.items() if name not in named})
    X = reader.frame(features, None if id_at is None else grid.columns[id_at])
    if not empty_rows or grid.places is None or (n_rows := grid.places[len(X) - 1] + 1) == len(X):
        return X
    warn(f"{grid.source}: kept {counted(n_rows - len(X), 'empty row')}, with every cell missing.", DataNotice)
    ids = pd.Series(X.index, grid.places[: len(X)], dtype=object).reindex(range(n_rows))
    X = X.set_axis(grid.places[: len(X)]).reindex(range(n_rows))
    return X if id is None else X.set_axis(pd.Index(ids))


def _as_names(names: object) -> list[str]:
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return [str(names)]


def _read_categories(categories: object) -> tuple[bool, list[str]]:
    """Whether more than plain numbers is wanted, and the columns named as categories."""
    return (True, _as_names(categories)) if isinstance(categories, Iterable) else (bool(categories), [])


def _read(path: FilePath, options: Options, *not_measurements: object, all_text: bool = False) -> Grid:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not a {type(path).__name__}.")
    if not os.fspath(path) or "://" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a local file. Save the table and name that file.")
    folded = {fold(name) for names in not_measurements for name in _as_names(names)}
    full = Path(path).expanduser()
    return read_grid(full, options, lambda n: all_text or fold(n) in folded or names_an_identifier(n))


def _roles(
    grid: Grid, target: str | None, id: str | None, ignore: list[str]
) -> tuple[list[Column], Column | None, Column | None]:
    """The columns that are neither ignored nor the id; the target among them; and the id."""
    kept, *roles = assign_roles(grid.source, [c.name for c in grid.columns], target, id, ignore)
    target_column, id_column = (None if at is None else grid.columns[at] for at in roles)
    columns = [grid.columns[at] for at in kept]
    if repeated := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
        raise InputError(
            f"{grid.source}: more than one column is called {quoted(repeated)}. "
            "Give each column its own name, or set header_line."
        )
    return columns, target_column, id_column


def _default_target(reader: ColumnReader, among: list[Column], transposed: bool) -> Column:
    columns = {column.name: column for column in among}

    def counts_of(name: str) -> pd.Series:
        with quietly():
            return clean_labels(reader, columns[name]).value_counts(sort=False)

    if transposed and why_not_classes(counts_of(among[-1].name), is_default=True):
        tops = {name: counts_of(name) for name in list(columns)[:5]}  # where such files keep their classes
        words = [name for name, n in tops.items() if n.index.dtype == "str" and 2 * len(n) <= n.sum()]
        if len(words) == 1:
            return columns[words[0]]
    partitions = [column.name for column in among if column.is_partition]
    return columns[choose_target(reader.grid.source, list(columns), partitions, counts_of)]


def _described(left_out: Mapping[str, Content]) -> str:
    return listed((f"{name!r} ({content.value})" for name, content in left_out.items()), 30, last=", ")


def _announce(source: str, left_out: Mapping[str, Content]) -> None:
    if left_out:
        columns = _described(left_out)
        warn(f"{source}: left out columns that are not measurements: {columns}.", DataNotice)


def _announce_mixed(source: str, features: Mapping[str, pd.Series]) -> None:
    """One notice for all the columns that are not plain numbers."""
    # Only the columns with cells below a limit are of plain objects.
    below = {name: cells.map(type).eq(str).sum() for name, cells in features.items() if cells.dtype == object}
    categories = [name for name, cells in features.items() if cells.dtype not in (float, object)]
    parts = []
    if categories:
        parts.append(f"{counted(len(categories), 'category', 'categories')} ({quoted(categories)})")
    if below:
        places = listed((f"{n:,} in {name!r}" for name, n in below.items()), 12, last=", ")
        parts.append(f"{counted(sum(below.values()), 'cell')} below a limit ({places})")
    if parts:
        Notice("read", f"{source}: besides plain numbers, read {' and '.join(parts)}.").issue()
