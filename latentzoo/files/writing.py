"""Writing a table so that it is safe to open in a spreadsheet."""

import datetime
import math
import os
import sys
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from latentzoo.atomic import atomic_path, check_writable
from latentzoo.errors import InputError
from latentzoo.files.spelling import guarded

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> None:
    """Write a table as .csv, .tsv, .xlsx or .parquet, or as CSV to standard output if `path` is None.

    The index is written too, unless it is unnamed and merely counts the rows from 0. A failed write leaves
    any earlier file whole. Text never becomes a formula: in CSV and TSV, text that starts with =, +, - or @
    gets an apostrophe in front, which `read_table` takes off again.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"write_table needs a pandas DataFrame first, not a {type(frame).__name__}.")
    if path is None:  # as bytes where possible, since the locale's encoding may lack a label's letters
        sys.stdout.flush()
        return _write_text(frame, getattr(sys.stdout, "buffer", sys.stdout))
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


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """The index levels and the columns alike, each under a one-line heading."""
    is_named = frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame)))
    names = ["" if name is None else name for name in frame.index.names]
    flat = frame.reset_index(drop=not is_named, names=names, allow_duplicates=True)
    headings = (" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in flat)
    return flat.set_axis(list(headings), axis="columns")


def _write_text(frame: pd.DataFrame, destination: Any, delimiter: str = ",") -> None:
    safe = _flat(frame).rename(columns=_inert)
    for at, (_, values) in enumerate(list(safe.items())):
        if values.dtype.kind not in "biufM":
            safe.isetitem(at, values.astype(object).map(_inert, na_action="ignore"))
    safe.to_csv(destination, sep=delimiter, index=False, lineterminator="\n", compression=None)


def _inert(value: object) -> str:
    # The csv module leaves a lone carriage return unquoted, and the text after it would start a new cell.
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return text if isinstance(value, Number) else guarded(text)


def _write_excel(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame := _flat(frame)) >= _EXCEL_ROWS or frame.shape[1] > _EXCEL_COLUMNS:
        raise InputError(
            f"a sheet holds {_EXCEL_ROWS - 1:,} rows by {_EXCEL_COLUMNS:,} columns, and this table has "
            f"{len(frame):,} by {frame.shape[1]:,}. Use .csv or .parquet"
        )
    sheet = (workbook := Workbook(write_only=True)).create_sheet("table")

    def as_cell(heading: str, value: Any) -> object:
        value = value.item() if isinstance(value, np.number | np.bool_) else value
        if value is None or _has_excel_type(value):
            return value
        if len(text := str(value)) > _EXCEL_CELL_CHARACTERS:
            raise InputError(f"column {heading!r} has text too long for a sheet's cell. Use .csv or .parquet")
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", text))
        cell.data_type = "s"  # openpyxl would store text that starts with "=" as a formula
        cell.quotePrefix = guarded(text) != text  # and it stays text even after someone edits the cell
        return cell

    rows = [frame.columns, *frame.astype(object).where(frame.notna(), None).itertuples(index=False)]
    for row in [list(map(as_cell, frame, values)) for values in rows]:
        sheet.append(row)
    workbook.save(path)


def _has_excel_type(value: object) -> bool:
    if isinstance(value, int | float):
        return abs(value) < (10**15 if isinstance(value, int) else math.inf)
    return isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    flat = _flat(frame)
    for at, (_, values) in enumerate(list(flat.items())):
        if values.dtype.kind == "O" and len({isinstance(value, str) for value in values.dropna()}) > 1:
            flat.isetitem(at, values.astype("str"))  # a Parquet column has one type
    if n_levels := flat.shape[1] - frame.shape[1]:
        levels = [flat.iloc[:, at] for at in range(n_levels)]
        flat = flat.iloc[:, n_levels:].set_index(levels).rename_axis(frame.index.names)
    flat.to_parquet(path, index=bool(n_levels))


_WRITERS: dict[str, Any] = {
    ".csv": _write_text,
    ".tsv": lambda frame, path: _write_text(frame, path, "\t"),
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
}
