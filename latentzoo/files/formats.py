"""Choosing the parser for a file by what it holds, since suffixes often mislead."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from xopen import xopen

from latentzoo.errors import InputError
from latentzoo.files.columns import as_text
from latentzoo.files.delimited import read_delimited
from latentzoo.files.grid import FORMATS, Grid, Options, parsing, require_room
from latentzoo.files.layout import without_footer
from latentzoo.memory import available_bytes

type FilePath = str | os.PathLike[str]

_SIGNATURES = re.compile(
    rb"(?P<Parquet>PAR1\x15)|(?P<workbook>PK\x03\x04|\xd0\xcf\x11\xe0)|(?P<HDF5>\x89HDF)|(?P<PDF>%PDF)"
    rb"|(?P<SPSS>\$FL[23])|(?P<Stata><stata_dta>|[\x66-\x73][\x01\x02]\x01)"
    rb"|(?P<SAS>\x00{12}\xc2\xea\x81\x60)|(?P<XPORT>HEADER RECORD\*{7}LIB)"
    rb"|(?P<ARFF>(?:\xef\xbb\xbf)?(?:\s|%[^\n]*+)*+@(?i:relation)\s)|"
)
_HEAD_BYTES = 1 << 18
_COPIES = 3  # of a file's bytes, while they are decoded


def read_grid(path: FilePath, options: Options, spelt: list[str] | None) -> Grid:
    """The columns of a text file that are named in `spelt`, or else all of them, keep their spelling."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not a {type(path).__name__}.")
    if not os.fspath(path) or "://" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a local file. Save the table and name that file.")
    if not (path := Path(path).expanduser()).exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file.")
    try:
        grid = _parse(path, options, spelt)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise InputError(f"{path}: {error}. Save the file as UTF-8, or set encoding.") from None
    columns = [column for column in grid.columns if column.is_named or as_text(column.cells).count()]
    if not columns or not len(columns[0].cells):
        raise InputError(f"{path} is empty: it has no rows of data.")
    return replace(grid, columns=columns, options=options)


def _parse(path: Path, options: Options, spelt: list[str] | None) -> Grid:
    signature = _SIGNATURES.match(b"PAR1\x15" if path.is_dir() else _unpacked(path, _HEAD_BYTES))
    kind = (signature and signature.lastgroup) or ("Parquet" if path.suffix.lower() == ".parquet" else "text")
    if kind in ("HDF5", "PDF"):
        hint = ", as a saved model is. Check the order of the files" if kind == "HDF5" else f". Use {FORMATS}"
        raise InputError(f"{path} is not a table: it is in the {kind} format{hint}.")
    if options.sheet is not None and kind != "workbook":
        raise InputError(f"{path} is not a workbook, so it has no sheet {options.sheet!r}. Omit sheet.")
    if options.transpose and kind not in ("text", "workbook"):
        raise InputError(f"{path} is in the {kind} format, and transpose is for text files and workbooks.")
    # These parsers are slow to import.
    if kind == "Parquet":
        from latentzoo.files.parquet import read_parquet

        return read_parquet(path)
    raw = _unpacked(path, available_bytes() // _COPIES + 1)
    require_room(path, _COPIES * len(raw))
    if kind == "text":
        return without_footer(read_delimited(str(path), raw, options, spelt))
    from latentzoo.files import packages, sheets

    if kind == "workbook":
        return without_footer(sheets.read_sheet(str(path), bytes(raw), options))
    return packages.read_package(str(path), kind, raw, options)


def _unpacked(path: Path, n_bytes: int) -> memoryview:
    """The first bytes of a file that may be compressed."""
    room = np.empty(n_bytes, np.uint8).data  # it costs nothing until filled, and fills faster than bytes
    with path.open("rb") as file, parsing(path, "a whole archive"):
        file.raw.name = ""  # type: ignore[attr-defined]  # or xopen would go by the suffix
        stream = xopen(file, "rb", threads=0)
        if stream is file and n_bytes > path.stat().st_size > _HEAD_BYTES:  # not compressed: spare the copy
            return np.memmap(path, mode="r").data
        return room[: stream.readinto(room)]  # type: ignore[attr-defined]
