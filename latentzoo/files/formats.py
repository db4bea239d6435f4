"""Choosing the parser for a file by what it holds, since suffixes often mislead."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from xopen import xopen

from latentzoo.errors import InputError
from latentzoo.files.delimited import read_delimited
from latentzoo.files.grid import FORMATS, TOO_LARGE_REMEDY, Column, Grid, Options, parsing
from latentzoo.files.layout import without_footer
from latentzoo.memory import available_bytes, require_memory

_SIGNATURES = re.compile(
    rb"(?P<Parquet>PAR1\x15)|(?P<workbook>PK\x03\x04|\xd0\xcf\x11\xe0)|(?P<HDF5>\x89HDF)|(?P<PDF>%PDF)"
    rb"|(?P<SPSS>\$FL[23])|(?P<Stata><stata_dta>|[\x66-\x73][\x01\x02]\x01)"
    rb"|(?P<ARFF>(?:\xef\xbb\xbf)?(?:\s|%[^\n]*+)*+@(?i:relation)\s)|"
)
_HEAD_BYTES = 1 << 18
_COPIES = 3  # of a file's bytes, while they are decoded


def read_grid(path: Path, options: Options, keeps_spelling: Callable[[str], bool]) -> Grid:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file.")
    try:
        grid = _parse(path, options, keeps_spelling)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise InputError(f"{path}: {error}. Save the file as UTF-8, or set encoding.") from None
    columns = [column for column in grid.columns if column.is_named or not _is_blank(column)]
    if not columns:
        raise InputError(f"{path} is empty. It needs a header and at least one row of data.")
    return replace(grid, columns=columns)


def _parse(path: Path, options: Options, keeps_spelling: Callable[[str], bool]) -> Grid:
    signature = _SIGNATURES.match(b"PAR1\x15" if path.is_dir() else _unpacked(path, _HEAD_BYTES))
    kind = (signature and signature.lastgroup) or ("Parquet" if path.suffix.lower() == ".parquet" else "text")
    if kind in ("HDF5", "PDF"):
        model = (
            ", as a saved model is. Check the order of the files" if kind == "HDF5" else f". Use {FORMATS}"
        )
        raise InputError(f"{path} is not a table: it is in the {kind} format{model}.")
    if options.sheet is not None and kind != "workbook":
        raise InputError(f"{path} is not a workbook, so it has no sheet {options.sheet!r}. Omit sheet.")
    if options.transpose and kind not in ("text", "workbook"):
        raise InputError(f"{path} is in the {kind} format, and transpose is for text files and workbooks.")
    # These parsers are slow to import.
    if kind == "Parquet":
        from latentzoo.files.parquet import read_parquet

        return read_parquet(path)
    raw = _unpacked(path, available_bytes() // _COPIES + 1)
    require_memory(_COPIES * len(raw), f"Reading {path}", TOO_LARGE_REMEDY)
    if kind == "text":
        return without_footer(read_delimited(str(path), raw, options, keeps_spelling))
    from latentzoo.files import packages, sheets

    if kind == "workbook":
        return without_footer(sheets.read_sheet(str(path), bytes(raw), options))
    return packages.read_package(str(path), kind, raw, options)


def _unpacked(path: Path, n_bytes: int) -> memoryview:
    """The first bytes of a file that may be compressed."""
    room = np.empty(n_bytes, np.uint8).data  # it costs nothing until filled, and fills faster than bytes
    with path.open("rb") as file, parsing(path, "a whole archive"), xopen(file, "rb", threads=0) as stream:
        if stream is file and n_bytes > path.stat().st_size > _HEAD_BYTES:  # not compressed: spare the copy
            return np.memmap(path, mode="r").data
        return room[: stream.readinto(room)]  # type: ignore[attr-defined]


def _is_blank(column: Column) -> bool:
    if column.is_text:
        return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(column.cells), "")).as_py()
    return bool(pc.all(pc.is_null(column.cells, nan_is_null=True)).as_py())
