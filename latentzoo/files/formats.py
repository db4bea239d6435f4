"""Choosing the parser for a file by what it holds, since suffixes often mislead."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from latentzoo.errors import InputError
from latentzoo.files.delimited import read_delimited
from latentzoo.files.grid import Column, Grid, Options
from latentzoo.files.layout import without_footer

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook. Save it as a plain .xlsx or CSV file",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
    b"\x89HDF": "a NetCDF or HDF5 file, such as a saved model, and not a table. Check the order of the files",
    b"%PDF": "a PDF document. Save the table as CSV, Excel or Parquet",
}


def read_grid(path: Path, options: Options, keeps_spelling: Callable[[str], bool]) -> Grid:
    try:
        grid = _parse(path, options, keeps_spelling)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    columns = [column for column in grid.columns if column.is_named or not _is_blank(column)]
    if not columns:
        raise InputError(f"{path} is empty. It needs a header and at least one row of data.")
    return replace(grid, columns=columns)


def _parse(path: Path, options: Options, keeps_spelling: Callable[[str], bool]) -> Grid:
    signature = b"PAR1" if path.is_dir() else _signature(path)
    for start, description in _UNSUPPORTED.items():
        if signature.startswith(start):
            raise InputError(f"{path} is {description}.")
    if signature.startswith(b"PK\x03\x04"):
        from latentzoo.files.excel import read_excel  # openpyxl is slow to import

        return without_footer(read_excel(path, options))
    if options.sheet is not None:
        raise InputError(
            f"{path} is not an Excel workbook, so it has no sheet {options.sheet!r}. Omit sheet."
        )
    # Parquet's signature is followed by a control byte, unlike a header that starts with the gene PAR1.
    if (
        signature.startswith(b"PAR1") and signature[4:5] in (b"", b"\x15")
    ) or path.suffix.lower() == ".parquet":
        from latentzoo.files.parquet import read_parquet

        return read_parquet(path)
    return without_footer(read_delimited(path, options, keeps_spelling))


def _signature(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path} is a pipe or a device, which can be read only once. Save it to a file first."
        )
    with path.open("rb") as stream:
        return stream.read(8)


def _is_blank(column: Column) -> bool:
    if column.is_text:
        return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(column.cells), "")).as_py()
    return bool(pc.all(pc.is_null(column.cells, nan_is_null=True)).as_py())
