"""A Parquet folder on the command line, read and written in Dask partitions."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from latentzoo.atomic import check_writable
from latentzoo.cli.console import say
from latentzoo.cli.kinds import label_type
from latentzoo.cli.options import Source
from latentzoo.cli.sources import (
    column_named,
    design_columns,
    ignored_columns,
    needed_part,
    split_roles,
    without_design,
)
from latentzoo.errors import InputError
from latentzoo.files.labels import ordered_type, relabelled, retyped, spelt_labels
from latentzoo.files.parquet import bytes_needed, dataset, folder_parts, read_in_partitions
from latentzoo.memory import available_bytes
from latentzoo.tables.lazy import needed_columns
from latentzoo.tables.order import declared_order

_SAMPLE_ROWS = 20_000


def uses_dask(source: Source) -> bool:
    """Whether Dask was asked for, or the data is a Parquet folder that would fill half the free memory."""
    path = Path(source.data).expanduser()
    if source.dask or source.scheduler:
        if not path.is_dir():
            raise InputError(f"--dask and --scheduler need a folder of Parquet files, and {path} is not one.")
        return True
    if not (path.is_dir() and any(path.rglob("*.parquet"))):
        return False
    return 2 * sum(map(bytes_needed, folder_parts(path))) > available_bytes()


@contextmanager
def open_folder(source: Source) -> Iterator[Any]:
    """The folder as a Dask DataFrame, on the cluster if one was named and otherwise on local threads."""
    if source.format:
        option = next(iter(source.format)).replace("_", "-")
        raise InputError(f"--{option} does not apply to a Parquet folder.")
    with _client(source.scheduler):
        try:
            table = read_in_partitions(Path(source.data).expanduser().resolve())
            say(f"Reading {source.data} with Dask, in {table.npartitions:,} partitions.")
            yield table
        except pa.ArrowException as error:
            raise InputError(f"{source.data} is damaged, or its parts are not one table: {error}") from None


def labelled_folder(table: Any, source: Source) -> tuple[Any, Any, dict[str, Any]]:
    """As `labelled_table`."""
    folder = Path(source.data).expanduser()
    named = {name: column_named(own, table.columns, source) for name, own in design_columns(source).items()}
    design = {name: _indexed(table[own], table, source) for name, own in named.items()}
    from_folders = dataset(folder, folder_parts(folder)).partitioning.schema.names
    X, y = split_roles(table, without_design(source, named), from_folders)
    if y.dtype.kind == "O":
        text, is_declared = y.astype("str"), y.dtype == "category" and y.name not in from_folders
        where = f"{source.data}, column {y.name!r}"
        labels = spelt_labels(where, text.value_counts().compute(), is_declared=is_declared)
        order = declared_order(y.head(0)) if is_declared else None  # Dask reads it from the first part
        if order is not None and set(labels.index) <= set(levels := list(map(str, order))):
            labels = retyped(labels, ordered_type(labels.reindex(levels).dropna().unique()))
        y = text.map_partitions(
            partial(relabelled, labels=labels), meta=y._meta.astype(object).astype(labels.dtype)
        )
    if source.kinds and (kind := label_type(source, X, y, y.dropna().unique().compute().tolist())):
        y = y.map_partitions(retyped, kind, meta=retyped(y._meta, kind))
    declared = {"groups": False} if source.has_no_groups else {}
    return _indexed(X, table, source), _indexed(y, table, source), declared | design


def sample_of(
    X: Any, y: Any, design: dict[str, Any], n_rows: int, seed: int
) -> tuple[Any, Any, dict[str, Any]]:
    """A random sample of the rows, small enough to cross-validate in memory."""
    share = min(1.0, _SAMPLE_ROWS / n_rows)
    columns = {column.name: column for column in (y, *design.values()) if column is not False}
    sample = X.assign(**columns).sample(frac=share, random_state=seed).compute()
    return (
        sample[list(X.columns)],
        sample[y.name],
        {name: own is not False and sample[own.name] for name, own in design.items()},
    )


def new_partitions(table: Any, source: Source, model: Any) -> Any:
    """The columns that a fitted model reads."""
    columns = [name for name in table.columns if name not in ignored_columns(source, table.columns)]
    if needed_columns(model) is None:
        return _indexed(table[[name for name in columns if name != source.id]], table, source)
    return _indexed(needed_part(table[columns], source, model), table, source)


def check_out_folder(out: Path | None) -> Path:
    """Refuse a destination that `write_folder` could not fill."""
    if out is None or out.suffix != ".parquet":
        raise InputError("With Dask, predictions go to a folder of Parquet parts. Give --out NAME.parquet.")
    if out.expanduser().exists():
        raise InputError(f"{out} exists, and a folder of predictions replaces nothing. Choose another name.")
    return check_writable(out).resolve()


def write_folder(table: Any, out: Path) -> None:
    """Write one Parquet file for each partition. The folder appears only once it is whole."""
    with tempfile.TemporaryDirectory(
        dir=out.parent, prefix=f".{out.stem}-", ignore_cleanup_errors=True
    ) as scratch:
        table.to_parquet(Path(scratch, out.name), write_index=table.index.name is not None)
        Path(scratch, out.name).rename(out)


def _indexed(part: Any, table: Any, source: Source) -> Any:
    """`part` of `table` with the id column as its index. Dask's own `set_index` would sort the rows."""
    if source.id is None:
        return part
    ids = table[column_named(source.id, table.columns, source)]
    meta = _with_index(part._meta, ids._meta)
    return part.map_partitions(_with_index, ids, meta=meta, clear_divisions=True)


def _with_index(part: Any, ids: pd.Series) -> Any:
    return part.set_axis(pd.Index(ids))


@contextmanager
def _client(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'latentzoo[dask]'") from None
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}. Check --scheduler.") from None
    with client:
        yield
