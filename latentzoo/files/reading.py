"""The public readers: a whole table, features with their labels, or features alone."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from latentzoo.errors import DataNotice, InputError, quietly, warn
from latentzoo.files.columns import Kind, Typist, as_category
from latentzoo.files.formats import read_grid
from latentzoo.files.grid import Column, Grid, Options, shown
from latentzoo.files.labels import clean_labels
from latentzoo.files.names import (
    assign_roles,
    find_columns,
    fold,
    names_an_identifier,
    names_the_class,
    without_absent,
)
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
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file, or a folder of Parquet parts, into typed columns.

    Measurements become float64 with NaN for missing cells, dates become datetimes, and text and
    identifiers become text. Parquet's categories stay categories. Empty columns and unnamed row numbers
    are left out with a notice.
    Column names given here match in any letter case.

    Args:
        path: The file or folder.
        target: A column to clean as class labels.
        id: A column to use as the index.
        ignore: Columns to leave out without looking at them.
        delimiter: The character between cells, or "tab". Detected by default.
        decimal: "." or ",". Detected by default.
        encoding: The text encoding. Detected by default.
        sheet: The name of a sheet. Needed only if several hold data.
        header_line: The line or row of the column names, counted from 1, or 0 if there are none.
            Detected by default.

    Raises:
        InputError: If the file cannot be read without guessing. The message names the place and the remedy.
    """
    table = _open(path, Options(delimiter, decimal, encoding, sheet, header_line), target, id, ignore)
    typed, left_out = {}, {}
    for column in table.columns:
        if column is table.target:
            typed[column.name] = clean_labels(table.typist, column)
            continue
        kind, values = table.typist.typed(column)
        if kind in (Kind.EMPTY, Kind.ROW_NUMBERS):
            left_out[column.name] = kind
        else:
            typed[column.name] = values
    if not typed and id is None:
        raise InputError(f"{table.source} has no columns with data, apart from any that were ignored.")
    _announce(table.source, left_out)
    return table.frame(typed)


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
    categories: bool | str | Iterable[str] = False,
) -> tuple[pd.DataFrame, pd.Series]:
    """Read a file into float64 features `X` and class labels `y`, on one index.

    The labels are in `target`, by default the last column that is neither `id` nor ignored. Missing labels
    stay missing. Text, date, identifier and empty columns are left out of `X` with a `DataNotice`.

    With `categories=True`, `X` also has the text columns whose values recur, and Parquet's categories. A
    column of numbers with cells below a limit then holds floats and text such as "<0.05" or "ND".
    A list of names does the same, and takes those columns for categories whatever they hold.
    The other arguments are those of `read_table`.
    """
    mixed, named = _read_categories(categories)
    table = _open(path, Options(delimiter, decimal, encoding, sheet, header_line), target, id, ignore, named)
    if len(table.columns) < 2:
        remaining = quoted(column.name for column in table.columns) or "ignored ones"
        raise InputError(
            f"{table.source} needs a column of labels and at least one of numbers, but has only "
            f"{remaining}. Check delimiter and ignore."
        )
    label_column = table.target or _default_target(table)
    labels = clean_labels(table.typist, label_column)
    if problem := _why_not_classes(labels, is_default=target is None):
        role = "the target" if table.target else "the last column"
        raise InputError(
            f"{table.source}: {role}, {label_column.name!r}, {problem}. Set target to the column of classes."
        )

    typist = replace(table.typist, limits=mixed, hint=_IF_A_CATEGORY * mixed)
    columns = [column for column in table.columns if column is not label_column]
    names = [column.name for column in columns]
    chosen = find_columns(table.source, names, named, " among its features, to read as a category")
    features, left_out, hint = {}, {}, ""
    for at, column in enumerate(columns):
        kind, values = (Kind.CATEGORY, as_category(column)) if at in chosen else typist.typed(column, mixed)
        if kind is Kind.CATEGORY and not mixed:
            kind, hint = Kind.TEXT, " read_labelled keeps categories if given categories=True."
        if kind in (Kind.NUMBER, Kind.CATEGORY):
            features[column.name] = values
        else:
            left_out[column.name] = kind
    if not features:
        raise InputError(
            f"{table.source} has no column of measurements, only {_described(left_out)}. "
            f"Features must be numbers{' or categories' * mixed}.{hint}"
        )
    _announce(table.source, left_out, hint)
    _announce_mixed(table.source, features)
    X = table.frame(features)
    return X, labels.set_axis(X.index)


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
    categories: bool | str | Iterable[str] = False,
) -> pd.DataFrame:
    """Read the named columns as float64, in the order and spelling of `columns`, for prediction.

    Every one must be present and hold only numbers and missing cells; what the file's other columns hold
    does not matter.

    `categories` lists those of `columns` to read as categories, and to omit if the file lacks them. With
    such a list, even an empty one, or with True, the rest may have cells below a limit, as in
    `read_labelled`. The other arguments are those of `read_table`.
    """
    mixed, named = _read_categories(categories)
    options = Options(delimiter, decimal, encoding, sheet, header_line)
    grid = _read(path, options, _as_names(id) + named)
    names = [column.name for column in grid.columns]
    wanted = _as_names(columns)
    named = [
        wanted[at] for at in find_columns("The list of columns", wanted, named, " to read as a category")
    ]
    wanted = without_absent(wanted, named, names)
    found = [grid.columns[at] for at in find_columns(grid.source, names, wanted)]
    *_, id_at = assign_roles(grid.source, names, None, id, [])
    typist = Typist(grid, decimal, limits=mixed)
    features = {
        name: as_category(column) if name in named else typist.with_limits(column, typist.numbers(column))
        for name, column in zip(wanted, found, strict=True)
    }
    _announce_mixed(grid.source, {name: cells for name, cells in features.items() if name not in named})
    return _Table(typist, found, None, None if id_at is None else grid.columns[id_at]).frame(features)


@dataclass(frozen=True)
class _Table:
    """A file's columns, sorted into the roles that the caller gave them."""

    typist: Typist
    columns: list[Column]
    target: Column | None
    id: Column | None

    @property
    def source(self) -> str:
        return self.typist.grid.source

    def frame(self, values: dict[str, pd.Series]) -> pd.DataFrame:
        rows = pd.RangeIndex(len(self.typist.grid.columns[0].cells))
        frame = pd.DataFrame(values, index=rows, copy=False)
        if self.id is not None:
            frame.index = self.typist.index(self.id)
        return frame


def _as_names(names: object) -> list[str]:
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return [str(names)]


def _read_categories(categories: object) -> tuple[bool, list[str]]:
    """Whether more than plain numbers is wanted, and the columns named as categories."""
    return (True, _as_names(categories)) if isinstance(categories, Iterable) else (bool(categories), [])


def _read(path: FilePath, options: Options, not_measurements: list[str]) -> Grid:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not a {type(path).__name__}.")
    if not os.fspath(path) or "://" in os.fspath(path):
        raise InputError(
            f"{os.fspath(path)!r} is not the name of a local file. Save the table and name that file."
        )
    folded = set(map(fold, not_measurements))
    return read_grid(
        Path(path).expanduser(), options, lambda name: fold(name) in folded or names_an_identifier(name)
    )


def _open(
    path: FilePath,
    options: Options,
    target: str | None,
    id: str | None,
    ignore: str | Iterable[str],
    as_text: Iterable[str] = (),
) -> _Table:
    ignored = _as_names(ignore)
    grid = _read(path, options, [*_as_names(target), *_as_names(id), *ignored, *as_text])
    kept, *roles = assign_roles(grid.source, [column.name for column in grid.columns], target, id, ignored)
    target_column, id_column = (None if at is None else grid.columns[at] for at in roles)
    columns = [grid.columns[at] for at in kept]
    if repeated := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
        raise InputError(
            f"{grid.source}: more than one column is called {quoted(repeated)}. "
            "Give each column its own name, or set header_line."
        )
    return _Table(Typist(grid, options.decimal), columns, target_column, id_column)


def _default_target(table: _Table) -> Column:
    """The last column. One from folder names counts only if it is named so, or the parts have no labels."""
    *_, last = own = [column for column in table.columns if not column.is_partition] or table.columns
    named = [column for column in table.columns if names_the_class(column.name)]
    if names_the_class(last.name) or not (named or len(own) < len(table.columns)):
        return last
    if named and named[-1].is_partition:
        return named[-1]
    with quietly():
        labels = clean_labels(table.typist, last)
    if _why_not_classes(labels, is_default=True):
        return table.columns[-1]
    if named and labels.dtype.kind == "i" and labels.nunique() > 2:
        raise InputError(
            f"{table.source}: the last column, {last.name!r}, holds numbers, and another is called "
            f"{named[-1].name!r}. Set target to the column of classes."
        )
    return last


def _why_not_classes(labels: pd.Series, *, is_default: bool) -> str | None:
    if labels.isna().all():
        return "is empty"
    if labels.dtype == "float64":
        return f"holds measurements such as {labels[labels % 1 > 0].iloc[0]:g}, not class labels"
    if not is_default:
        return None
    n_classes, n_labels = labels.nunique(), labels.count()
    if n_classes == 1 < n_labels:
        return f"holds only {shown(labels.dropna().iloc[0])}, and classifying takes two classes"
    if n_labels >= 20 and n_classes > n_labels / 2:
        return f"has {n_classes:,} different values in {n_labels:,} rows, too many for class labels"
    return None


def _described(left_out: Mapping[str, Kind]) -> str:
    return listed((f"{name!r} ({kind.value})" for name, kind in left_out.items()), 30, last=", ")


def _announce(source: str, left_out: Mapping[str, Kind], hint: str = "") -> None:
    if left_out:
        warn(
            f"{source}: left out columns that are not measurements: {_described(left_out)}.{hint}", DataNotice
        )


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
        warn(f"{source}: besides plain numbers, read {' and '.join(parts)}.", DataNotice)
