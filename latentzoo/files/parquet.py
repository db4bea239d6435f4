"""Reading a Parquet file, or a folder of Parquet parts."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from latentzoo.errors import InputError
from latentzoo.files.grid import TEXT, TOO_LARGE_REMEDY, Cells, Grid, Levels, parsing, text_cells
from latentzoo.files.names import named_column
from latentzoo.memory import require_memory
from latentzoo.words import quoted

_SUFFIXES = (".parquet", ".pq", ".parq")
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def read_parquet(path: Path) -> Grid:
    parts = folder_parts(path) if path.is_dir() else [path]
    require_memory(sum(map(bytes_needed, parts)), f"Reading {path}", TOO_LARGE_REMEDY)

    def locate(row: int) -> str:
        at = int(np.searchsorted(starts, row, side="right")) - 1
        return f"row {row - starts[at] + 1}" + (f" of {parts[at].relative_to(path)}" if path.is_dir() else "")

    with parsing(path, "one Parquet table"):
        data = dataset(path, parts)
        stored = [part.to_table(columns=_dictionaries(part.physical_schema)) for part in data.get_fragments()]
        starts = np.cumsum([0, *map(len, stored)])
        return typed_grid(str(path), data.to_table(), locate, stored, data.partitioning.schema.names)


def dataset(root: Path, parts: list[Path]) -> ds.Dataset:
    """The parts as one table, with the text that folders such as "species=blue" keep in their names."""
    files = {"source": list(map(str, parts)), "format": "parquet", "partition_base_dir": str(root)}
    found = ds.dataset(**files, partitioning=ds.HivePartitioning.discover(infer_dictionary=True))
    schemas = [part.physical_schema for part in found.get_fragments()]
    for part, schema in zip(parts, schemas, strict=True):
        if differing := quoted(sorted(set(schema.names) ^ set(schemas[0].names))):
            raise InputError(f"{part} and {parts[0].name} are not alike: only one of them has {differing}.")
    folders = pa.schema((name, TEXT) for name in found.schema.names if name not in schemas[0].names)
    plain = [pa.schema(map(_plain, schema), schema.metadata) for schema in schemas]
    whole = pa.unify_schemas([*plain, folders], promote_options="permissive")
    return ds.dataset(**files, schema=whole, partitioning=ds.HivePartitioning(folders))


def typed_grid(
    source: str, table: pa.Table, locate: Callable[[int], str], parts: list[pa.Table], folders: list[str]
) -> Grid:
    """The grid of a table whose format has typed its columns. Its `parts` list the levels of categories."""
    if not table.num_rows or not table.num_columns:
        raise InputError(f"{source} has no rows of data.")
    stored = table.schema.pandas_metadata or {}
    # Parquet gives back a category of numbers as plain numbers, which only pandas's own record tells apart.
    categories = (column for column in stored.get("columns", []) if column["pandas_type"] == "categorical")
    levels = {one["field_name"]: Levels([], one["metadata"]["ordered"]) for one in categories}
    levels |= {name: _levels(parts, name) for name in _dictionaries(parts[0].schema)}
    # pandas stores its index last, where it would be taken for the labels, or as its ends alone.
    headed, names = list(zip(table.column_names, table.columns, strict=True)), stored.get("index_columns", [])
    index = [pair for pair in headed if pair[0] in names]
    for level in (level for level in names if isinstance(level, dict) and level["name"] is not None):
        if len(counts := range(level["start"], level["stop"], level["step"])) == table.num_rows:
            index = [(str(level["name"]), pa.chunked_array([pa.array(counts)]))]
    columns = []
    for at, (name, cells) in enumerate(index + [pair for pair in headed if pair[0] not in names]):
        known = {"is_index": at < len(index), "levels": levels.get(name), "is_partition": name in folders}
        columns.append(named_column(name, at, _simplified(cells), **known))
    return Grid(source, columns, locate, usual_decimal=".")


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


def bytes_needed(part: Path) -> int:
    """About how much memory reading this file takes."""
    with parsing(part, "a Parquet file"):
        metadata = pq.read_metadata(part)
    encoded = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    return int(16 * metadata.num_rows * metadata.num_columns + encoded)


def _dictionaries(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if pa.types.is_dictionary(field.type)]


def _levels(parts: list[pa.Table], name: str) -> Levels:
    chunks = [chunk for part in parts if name in part.column_names for chunk in part[name].chunks]
    stored = [chunk.dictionary.to_pylist() for chunk in chunks]
    longest: list[object] = max(stored, key=len, default=[])
    # Parts that list the levels differently leave their order unknown.
    agree = all(each == list(filter(set(each).__contains__, longest)) for each in stored)
    return Levels(longest, chunks[0].type.ordered) if chunks and agree else Levels([], False)


def _plain(field: pa.Field) -> pa.Field:
    """No dictionaries, and one type for every kind of text."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return field.with_type(TEXT if kind in (pa.string(), pa.string_view()) else kind)


def _simplified(cells: Cells) -> Cells:
    if isinstance(cells.type, pa.ExtensionType):  # such as pandas's intervals and periods
        return text_cells(cells.to_pandas().astype(object).map(str, na_action="ignore"))
    if pa.types.is_decimal(cells.type):
        return cells.cast(TEXT).cast(pa.float64())  # a direct cast does not round to the nearest float
    return cells.cast(TEXT if pa.types.is_time(cells.type) else _plain(pa.field("", cells.type)).type)
