"""Reading a Parquet file, or a folder of Parquet parts."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from latentzoo.errors import InputError
from latentzoo.files.grid import TEXT, TOO_LARGE_REMEDY, Cells, Grid, Levels
from latentzoo.files.names import named_column
from latentzoo.memory import require_memory
from latentzoo.words import quoted

_SUFFIXES = (".parquet", ".pq", ".parq")
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def read_parquet(path: Path) -> Grid:
    parts = folder_parts(path) if path.is_dir() else [path]
    require_memory(sum(map(bytes_needed, parts)), f"Reading {path}", TOO_LARGE_REMEDY)
    tables = [_read_part(part, path) for part in parts]
    levels = _categories(tables)
    tables = [_simplified_table(table) for table in tables]
    table = _joined(path, parts, tables)
    if not table.num_rows or not table.num_columns:
        raise InputError(f"{path} has no rows of data.")

    stored_index = (tables[0].schema.pandas_metadata or {}).get("index_columns", [])
    headed = list(zip(table.column_names, table.columns, strict=True))
    # pandas stores its index last, where it would be taken for the labels.
    index = _named_range(stored_index, table.num_rows) + [pair for pair in headed if pair[0] in stored_index]
    others = [pair for pair in headed if pair[0] not in stored_index]
    partitions = partition_columns(parts[0], path)
    columns = [
        replace(
            named_column(heading, position, cells),
            is_index=position < len(index),
            levels=levels.get(heading),
            is_partition=heading in partitions,
        )
        for position, (heading, cells) in enumerate(index + others)
    ]
    ends = np.cumsum([part.num_rows for part in tables])

    def locate(row: int) -> str:
        at = int(np.searchsorted(ends, row, side="right"))
        place = f"row {row - ends[at] + tables[at].num_rows + 1}"
        return f"{place} of {parts[at].relative_to(path)}" if path.is_dir() else place

    return Grid(str(path), columns, locate, usual_decimal=".")


def folder_parts(folder: Path) -> list[Path]:
    """The parts in the order they were written: part.2 comes before part.10."""
    for log, kind in _LOGS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is {kind} table, whose folder also keeps the rows that were deleted. Export it "
                "as plain Parquet."
            )
    parts = [
        part
        for part in folder.rglob("*")
        if part.suffix.lower() in _SUFFIXES
        and part.is_file()
        and not any(name.startswith((".", "_")) for name in part.relative_to(folder).parts)
    ]
    if not parts:
        raise InputError(f"{folder} is a folder with no .parquet files in it. Name the file to read.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))


def _damaged(part: Path) -> InputError:
    return InputError(f"{part} is damaged or is not a Parquet file. Export it again.")


def bytes_needed(part: Path) -> int:
    """About how much memory reading this file takes."""
    try:
        metadata = pq.read_metadata(part)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(part) from error
    encoded = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    return int(16 * metadata.num_rows * metadata.num_columns + encoded)


def _read_part(part: Path, root: Path) -> pa.Table:
    try:
        with pq.ParquetFile(part) as file:
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(part) from error
    for name, value in partition_columns(part, root).items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(pa.scalar(value, TEXT), table.num_rows))
    return table


def partition_columns(part: Path, root: Path) -> dict[str, str | None]:
    """The cells that a partitioned data set keeps in its folder names, such as "species=blue"."""
    pairs = (
        map(unquote, folder.split("=", 1)) for folder in part.relative_to(root).parts[:-1] if "=" in folder
    )
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _categories(tables: list[pa.Table]) -> dict[str, Levels]:
    """The levels of each column that was stored as a category."""
    # Parquet gives back a category of numbers as plain numbers, which only pandas's own record tells apart.
    found = {
        column.get("field_name"): Levels([], bool((column.get("metadata") or {}).get("ordered")))
        for column in (tables[0].schema.pandas_metadata or {}).get("columns", [])
        if column.get("pandas_type") == "categorical"
    }
    lists: dict[str, list[list[object]]] = {}
    for table in tables:
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_dictionary(cells.type):
                found[name] = Levels([], cells.type.ordered)
                lists.setdefault(name, []).extend(chunk.dictionary.to_pylist() for chunk in cells.chunks)
    for name, stored in lists.items():
        longest = max(stored, key=len, default=[])
        # Parts that list the levels differently leave their order unknown.
        agree = all(each == list(filter(set(each).__contains__, longest)) for each in stored)
        found[name] = Levels(longest, found[name].ordered) if agree else Levels([], False)
    return found


def _simplified_table(table: pa.Table) -> pa.Table:
    columns = [_simplified(cells) for cells in table.columns]
    return pa.Table.from_arrays(columns, names=table.column_names, metadata=table.schema.metadata)


def _simplified(cells: Cells) -> Cells:
    """One type for every kind of text, and floats for exact decimals."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_decimal(cells.type):
        return cells.cast(TEXT).cast(pa.float64())  # a direct cast does not round to the nearest float
    if cells.type in (pa.string(), pa.string_view()):
        return cells.cast(TEXT)
    return cells


def _joined(path: Path, parts: list[Path], tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    for part, table in zip(parts, tables, strict=True):
        if differing := set(table.column_names) ^ set(tables[0].column_names):
            raise InputError(
                f"{part} and {parts[0].name} are not parts of one table: only one of them has "
                f"{quoted(sorted(differing))}. Name a single file, or move the other away."
            )
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{path}: the parts disagree on a column's type ({reason}). Export them again."
        ) from error


def _named_range(stored_index: list[Any], n_rows: int) -> list[tuple[str, Cells]]:
    """An index that counts evenly is stored as its ends alone."""
    for level in stored_index:
        if isinstance(level, dict) and level.get("name") is not None:
            counts = range(level["start"], level["stop"], level["step"])
            if len(counts) == n_rows:
                return [(str(level["name"]), pa.chunked_array([pa.array(counts)]))]
    return []
