"""From DATA and its options to tables in memory, and checks on `--out`."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from latentzoo import datasets, files
from latentzoo.atomic import check_writable
from latentzoo.cli.kinds import label_type, reader_arguments, usable
from latentzoo.cli.options import Source, commas_apart
from latentzoo.errors import DataNotice, InputError, quietly, warn
from latentzoo.files.labels import choose_target, retyped
from latentzoo.files.names import assign_roles, find_columns
from latentzoo.files.spelling import MISSING
from latentzoo.fitting.scores import ScoreSchema
from latentzoo.tables.features import is_dask
from latentzoo.tables.lazy import needed_columns
from latentzoo.tables.spellings import fold

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")


def labelled_table(source: Source) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    """The features, the labels, and the `groups` and `sample_weight` that were named."""
    design = {name: any_column(source, column) for name, column in design_columns(source).items()}
    source = without_design(source, {name: str(cells.name) for name, cells in design.items()})
    if _is_bundled(source):
        table = _bundled(source)
        X, y = (part.set_axis(_index(table, source)) for part in split_roles(table, source))
    else:
        roles: dict[str, Any] = {"target": source.target, "id": source.id, "ignore": _ignored(source)}
        X, y = files.read_labelled(source.data, **roles, **reader_arguments(source), **source.format)
    if kind := label_type(source, X, y, y.dropna().unique().tolist()):
        y = retyped(y, kind)
    if source.weights is not None:
        design["sample_weight"] = _weights(source, str(design["sample_weight"].name), X.index)
    declared = {"groups": False} if source.has_no_groups else {}
    return X, y, declared | {name: cells.to_numpy() for name, cells in design.items()}


def design_columns(source: Source) -> dict[str, str]:
    """The column that was named for each of those arguments."""
    named = {"groups": None if source.has_no_groups else source.groups, "sample_weight": source.weights}
    others = (source.target or "", source.groups or "")
    if source.weights is not None and fold(source.weights) in map(fold, others):
        raise InputError(f"Column {source.weights!r} cannot hold both the weights and the labels or groups.")
    return {name: column for name, column in named.items() if column is not None}


def without_design(source: Source, columns: dict[str, str]) -> Source:
    """The source with those columns ignored, unless they name the sites or the rows too."""
    kept = [fold(name) for name in (source.site, source.id) if name is not None]
    ignored = [name.replace(",", r"\,") for name in columns.values() if fold(name) not in kept]
    return replace(source, ignore=[*(source.ignore or []), *ignored])


def _weights(source: Source, name: str, index: pd.Index) -> pd.Series:
    if _is_bundled(source):
        weights = pd.to_numeric(_bundled(source)[name], errors="coerce")
    else:
        weights = _features(source, [name], categories=False)[name]
    if (bad := ~(weights >= 0).to_numpy()).any():
        raise InputError(f"{source.data}: row {index[bad.argmax()]} has no weight of 0 or more in {name!r}.")
    return weights


def any_column(source: Source, name: str) -> pd.Series:
    """One column by position, whether or not it is a feature."""
    if _is_bundled(source):
        table = _bundled(source)
        return table[column_named(name, table.columns, source)]
    with quietly():  # an id column is read without judging its cells, but is expected not to repeat
        return pd.Series(_features(source, [], id=name).index)


def labelled_like(source: Source, X: pd.DataFrame, y: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    """Another labelled table, with its columns read as those of `X` were."""
    if _is_bundled(source):
        return labelled_table(replace(source, target=str(y.name), ignore=None, groups=None, weights=None))[:2]
    words = [name for name in X if X[name].dtype.kind not in "fiub" and X[name].dtype != object]
    categories = False if source.only_numbers else words
    known: dict[str, Any] = {name: X[name].dropna().unique() if name in words else [] for name in X}
    source = _knowing(source, known | {str(y.name): y.dropna().unique()})
    table = _features(source, X.columns, id=source.id, categories=categories)
    with quietly():
        whole = files.read_table(source.data, target=str(y.name), ignore=table.columns, **source.format)
    return table, whole[column_named(str(y.name), whole.columns, source)].set_axis(table.index)


def new_rows(source: Source, model: Any) -> pd.DataFrame:
    """The columns that a fitted model reads: by name, or by position if it was fitted without names."""
    needed = needed_columns(model)
    if _is_bundled(source):
        table = _bundled(source)
        table = table.set_axis(_index(table, source)).drop(columns=ignored_columns(source, table.columns))
    elif needed is not None:
        if clash := sorted(set(needed) & set(commas_apart(source.ignore or [], needed))):
            raise InputError(f"The model needs the column {clash[0]!r}, so it cannot be ignored.")
        is_scores = isinstance(model.schema_, ScoreSchema)
        described = {} if is_scores else model.schema_.described | model.schema_.rebuilt
        levels = {name: column.text.labels for name, column in described.items() if column.text is not None}
        options = _knowing(source, {name: levels.get(name, []) for name in [*needed, *described]}).format

        def read(wanted: list[str]) -> pd.DataFrame:
            categories = not is_scores and [name for name in wanted if name in levels]
            return files.read_features(source.data, wanted, id=source.id, categories=categories, **options)

        implied = [name for name in model.schema_.implied if name not in _ignored(source)]
        if implied:
            with suppress(InputError):  # the model only checks these columns, so the file may lack them
                return read([name for name in model.schema_.columns if name in {*needed, *implied}])
        return read(needed)
    else:
        table = files.read_table(source.data, id=source.id, ignore=_ignored(source), **source.format)
    if needed is not None:
        return needed_part(table, source, model)
    numeric = table if model.schema_.categories else table.select_dtypes("number")
    if numeric.shape[1] != model.n_features_in_:
        raise InputError(
            f"The model was fitted to {model.n_features_in_} columns without names, but {source.data} has "
            f"{numeric.shape[1]} columns of numbers. Give it just those, in order; --ignore leaves one out."
        )
    names = list(numeric.columns)
    warn(f"The model has no column names, so it reads these by position: {names}.", DataNotice)
    if _is_bundled(source):
        return numeric
    words = [name for name in names if numeric[name].dtype.kind != "f"]  # read again, with any empty rows
    return files.read_features(source.data, names, id=source.id, categories=words or False, **source.format)


def _knowing(source: Source, levels: Mapping[str, Iterable[Any]]) -> Source:
    """The source with none of each column's known levels taken for a missing cell."""
    given = source.format.get("na_values")
    spellings = dict.fromkeys(levels, given)
    for name, known in levels.items():
        if clash := set(usual := MISSING if given is None else given) & set(map(str, known)):
            spellings[name] = [spelling for spelling in usual if spelling not in clash]
    return replace(source, format=source.format | {"na_values": spellings})


def needed_part(table: Any, source: Source, model: Any) -> Any:
    """The columns of a pandas or Dask table that a model reads by name, in the model's spelling."""
    needed = needed_columns(model) or []
    renamed = {column_named(name, table.columns, source): name for name in needed}
    return table[list(renamed)].rename(columns=renamed)


def split_roles(table: Any, source: Source, partitions: Collection[str] = ()) -> tuple[Any, Any]:
    """The features and the labels of a pandas or Dask table whose columns are already typed."""
    names = list(table.columns)
    ignored = ignored_columns(source, names)
    kept, target, _ = assign_roles(source.data, names, source.target, source.id, ignored)
    if len(kept) < 2:
        raise InputError(f"{source.data} needs a column of labels and one of numbers. Ignore fewer columns.")
    if target is None:
        left = [names[at] for at in kept]
        target = names.index(choose_target(source.data, left, partitions, lambda name: _counts(table[name])))
    return usable(table[[names[at] for at in kept if at != target]], source), table[names[target]]


def _counts(column: Any) -> pd.Series:
    """How often each value occurs. Measurements show in the first rows, and are too many to count."""
    head = column.head(1000)
    counts = (head if head.dtype.kind == "f" and (head % 1 > 0).any() else column).value_counts()
    return counts.compute() if is_dask(counts) else counts


def column_named(name: str, columns: Collection[str], source: Source) -> str:
    """The column of that name, in any letter case."""
    names = list(columns)
    return name if name in names else names[find_columns(source.data, names, [name])[0]]


def ignored_columns(source: Source, columns: Collection[str]) -> list[str]:
    """The columns that `--ignore` names."""
    return [column_named(name, columns, source) for name in commas_apart(source.ignore or [], columns)]


def check_out(out: Path, *inputs: str | Path | None, holds: str | None = None) -> Path:
    """Refuse a destination before any work is spent. `holds` says what it is for, unless that is a table."""
    target = check_writable(out) if holds else files.check_table_path(out)
    for given in (Path(name).expanduser() for name in inputs if name):
        if target.exists() and given.exists() and target.samefile(given):
            raise InputError(f"--out would overwrite the input {given}. Choose another name.")
    if holds and target.suffix.lower() in _TABLE_SUFFIXES:
        raise InputError(f"--out holds {holds}, not a table, so its name should not end in {target.suffix}.")
    return target


def _features(source: Source, columns: Any, **options: Any) -> pd.DataFrame:
    """Some columns of a file, with the rows that `read_labelled` gives."""
    return files.read_features(source.data, columns, empty_rows=False, **options, **source.format)


def _ignored(source: Source) -> list[str]:
    return commas_apart(source.ignore or [])


def _is_bundled(source: Source) -> bool:
    """A file of the same name comes first, but a folder does so only if it holds Parquet."""
    path = Path(source.data).expanduser()
    if source.data in datasets.names():
        return not (path.is_file() or (path.is_dir() and any(path.rglob("*.parquet"))))
    if re.fullmatch(r"\w+", source.data) and not path.exists():
        raise InputError(
            f"{source.data} is neither a file nor a bundled data set ({', '.join(datasets.names())})."
        )
    return False


def _bundled(source: Source) -> pd.DataFrame:
    if source.format:
        option = next(iter(source.format)).replace("_", "-")
        raise InputError(f"--{option} is for files, and {source.data} is a bundled data set.")
    X, y = datasets.load(source.data)
    return pd.concat([X, y], axis=1)


def _index(table: pd.DataFrame, source: Source) -> pd.Index:
    if source.id is None:
        return table.index
    return pd.Index(table[column_named(source.id, table.columns, source)])
