"""Writing a table so that it is safe to open in a spreadsheet."""

import datetime
import io
import math
import os
import sys
from collections.abc import Callable
from functools import partial
from numbers import Number
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from latentzoo.atomic import atomic_path, check_writable
from latentzoo.errors import InputError
from latentzoo.files.formulas import guarded

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> None:
    """Write a table as .csv, .tsv, .xlsx or .parquet, or as CSV to standard output if `path` is None.

    The index is written too, unless it is unnamed and merely counts the rows from 0. A failed write leaves
    any earlier file whole. Text never becomes a formula: in CSV and TSV, text that starts with =, +, - or @
    gets an apostrophe in front, which `read_table` takes off again.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"write_table needs a pandas DataFrame first, not a {type(frame).__name__}.")
    if path is None:
        _write_standard_output(frame)
        return
    target = check_table_path(path)
    try:
        with atomic_path(target) as scratch:
            _WRITERS[target.suffix.lower()](frame, scratch)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
    except (ValueError, pa.ArrowException) as error:
        reason = "; ".join(map(str, error.args)) if isinstance(error, pa.ArrowException) else str(error)
        raise InputError(f"Cannot write {target}: {' '.join(reason.split()).rstrip('.')}.") from error


def check_table_path(path: str | os.PathLike[str]) -> Path:
    """Refuse a destination that `write_table` would refuse, before any long work is spent on the table."""
    target = check_writable(path)
    if target.suffix.lower() not in _WRITERS:
        raise InputError(f"Cannot write {target}: end its name in one of {', '.join(_WRITERS)}.")
    return target


def _has_row_names(frame: pd.DataFrame) -> bool:
    return frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame)))


def _headed_columns(frame: pd.DataFrame) -> list[tuple[str, pd.Series]]:
    """The index levels and the columns alike, each under a one-line heading."""
    levels = range(frame.index.nlevels) if _has_row_names(frame) else ()
    columns = [(frame.index.names[at], pd.Series(frame.index.get_level_values(at))) for at in levels]
    columns += [(name, values.reset_index(drop=True)) for name, values in frame.items()]
    return [(_heading(name), values) for name, values in columns]


def _heading(name: object) -> str:
    if isinstance(name, tuple):
        return " ".join(map(str, name)).strip()
    return "" if name is None else str(name)


def _write_standard_output(frame: pd.DataFrame) -> None:
    """UTF-8, as in a file, since the locale's encoding may lack the letters of a label."""
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper):  # a notebook's stream takes any text
        _write_text(frame, stream, ",")
        return
    encoding, errors = stream.encoding, stream.errors
    stream.reconfigure(encoding="utf-8")
    _write_text(frame, stream, ",")
    stream.reconfigure(encoding=encoding, errors=errors)


def _write_text(frame: pd.DataFrame, destination: Path | TextIO, delimiter: str) -> None:
    headed = _headed_columns(frame)
    safe = pd.DataFrame({at: _inert_column(values) for at, (_, values) in enumerate(headed)}, copy=False)
    safe.columns = [_inert(heading) for heading, _ in headed]
    safe.to_csv(destination, sep=delimiter, index=False, lineterminator="\n", compression=None)


def _inert_column(values: pd.Series) -> pd.Series:
    if values.dtype.kind in "biufM":
        return values
    return pd.Series([_inert(value) for value in values.astype(object)], dtype=object)


def _inert(value: object) -> object:
    if isinstance(value, Number) or _is_missing(value):
        return value
    # The csv module leaves a lone carriage return unquoted, and the text after it would start a new cell.
    return guarded(str(value).replace("\r\n", "\n").replace("\r", "\n"))


def _is_missing(value: object) -> bool:
    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def _write_excel(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    headed = _headed_columns(frame)
    if len(frame) >= _EXCEL_ROWS or len(headed) > _EXCEL_COLUMNS:
        raise InputError(
            f"a sheet holds {_EXCEL_ROWS - 1:,} rows by {_EXCEL_COLUMNS:,} columns, and this table has "
            f"{len(frame):,} by {len(headed):,}. Use .csv or .parquet"
        )
    columns = [[_excel_value(heading, value) for value in (heading, *values)] for heading, values in headed]
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("table")

    def as_cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        cell.data_type = "s"  # openpyxl would store text that starts with "=" as a formula
        if guarded(value) != value:
            cell.quotePrefix = True  # and it stays text even after someone edits the cell
        return cell

    with path.open("wb") as stream:
        for row in zip(*columns, strict=True):
            sheet.append([as_cell(value) for value in row])
        workbook.save(stream)


def _excel_value(heading: str, value: object) -> object:
    """The value itself if a sheet has a type for it, otherwise its text."""
    if _is_missing(value):
        return None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if (
        (isinstance(value, int) and abs(value) < 10**15)
        or (isinstance(value, float) and math.isfinite(value))
        or (isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None)
    ):
        return value
    if len(text := str(value)) > _EXCEL_CELL_CHARACTERS:
        raise InputError(f"column {heading!r} has text too long for a sheet's cell. Use .csv or .parquet")
    return text


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    named = frame.set_axis([_heading(name) for name in frame.columns], axis="columns")
    named.to_parquet(path, index=_has_row_names(frame))


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": partial(_write_text, delimiter=","),
    ".tsv": partial(_write_text, delimiter="\t"),
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
}
