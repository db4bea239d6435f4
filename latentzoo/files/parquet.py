"""Reading a Parquet file, or a folder of Parquet parts."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from latentzoo.errors import InputError
from latentzoo.files.grid import TEXT, Grid, parsing, require_room, simplified
from latentzoo.files.names import named_column
from latentzoo.tables.distributed import import_dask
from latentzoo.words import quoted

_SUFFIXES = (".parquet", ".pq", ".parq")
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def read_parquet(path: Path) -> Grid:
    parts = folder_parts(path) if path.is_dir() else [path]
    require_room(path, sum(map(bytes_needed, parts)))

    def locate(row: int) -> str:
        at = int(np.searchsorted(starts, row, side="right")) - 1
        return f"row {row - starts[at] + 1}" + (f" of {parts[at].relative_to(path)}" if path.is_dir() else "")

    with parsing(path, "one Parquet table"):
        data = dataset(path, parts)
        table, fragments = data.to_table(), list(data.get_fragments())
        starts = np.cumsum([0, *(part.metadata.num_rows for part in fragments)])
        stored = table.schema.pandas_metadata or {}
        # Parquet gives back a category of numbers as plain numbers, and only pandas's record tells.
        known = {
            one["field_name"]: {"levels": [], "is_ordered": one["metadata"]["ordered"]}
            for one in stored.get("columns", [])
            if one["pandas_type"] == "categorical"
        }
        dictionaries = (one for one in fragments[0].physical_schema if pa.types.is_dictionary(one.type))
        known |= {one.name: _levels(fragments, one) for one in dictionaries}
        # pandas stores its index last, where it would be taken for the labels, or as its ends alone.
        headed = list(zip(table.column_names, table.columns, strict=True))
        names = stored.get("index_columns", [])
        index = [pair for pair in headed if pair[0] in names]
        for level in (level for level in names if isinstance(level, dict) and level["name"] is not None):
            if len(counts := range(level["start"], level["stop"], level["step"])) == table.num_rows:
                index = [(str(level["name"]), pa.chunked_array([pa.array(counts)]))]
        columns = []
        for at, (name, cells) in enumerate(index + [pair for pair in headed if pair[0] not in names]):
            roles = {"is_index": at < len(index), "is_partition": name in data.partitioning.schema.names}
            columns.append(named_column(name, at, simplified(cells), **roles, **known.get(name, {})))
    return Grid(str(path), columns, locate, usual_decimal=".")


def read_in_partitions(folder: Path) -> Any:
    """A Dask DataFrame. Its categories keep their order only where `read_parquet` would know it."""
    parts = folder_parts(folder)
    table = import_dask().dataframe.read_parquet(list(map(str, parts)))
    fragments = list(dataset(folder, parts).get_fragments())
    ordered = (one for one in fragments[0].physical_schema if getattr(one.type, "ordered", False))
    # Dask takes each part's own list of levels, which may be only the order in which its rows came.
    known = {one.name: _levels(fragments, one) for one in ordered if one.name in table.columns}
    return (
        table.map_partitions(_with_levels, known, meta=_with_levels(table._meta, known)) if known else table
    )


def _with_levels(part: pd.DataFrame, known: dict[str, dict[str, Any]]) -> pd.DataFrame:
    part = part.copy(deep=False)
    for name, own in known.items():
        cells = part[name].astype("category").cat
        part[name] = (
            cells.set_categories(own["levels"], ordered=True) if own["is_ordered"] else cells.as_unordered()
        )
    return part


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


def _levels(parts: list[ds.ParquetFileFragment], field: pa.Field) -> dict[str, Any]:
    """A category's levels and order. Parts that list them differently, or not at all, leave both unknown."""
    chunks = (chunk for part in parts for chunk in part.to_table(columns=[field.name])[0].chunks)
    stored: list[list[str]] = [c.dictionary.to_pylist() if hasattr(c, "dictionary") else [] for c in chunks]
    longest = max(stored, key=len, default=[])
    groups = (group.metadata for part in parts for group in part.row_groups if group.num_rows)
    pages = (group.column(at) for group in groups for at in range(group.num_columns))
    is_listed = all(page.has_dictionary_page for page in pages if page.path_in_schema == field.name)
    is_known = is_listed and all(each == list(filter(set(each).__contains__, longest)) for each in stored)
    return {"levels": longest if is_known else [], "is_ordered": is_known and field.type.ordered}


def _plain(field: pa.Field) -> pa.Field:
    """No dictionaries, and one type for every kind of text."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return field.with_type(TEXT if kind in (pa.string(), pa.string_view()) else kind)
