"""Reading one sheet of an Excel or OpenDocument workbook."""

import datetime
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.utils import escape, get_column_letter

from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.grid import TOO_LARGE_REMEDY, Grid, Options, parsing, text_cells
from latentzoo.files.layout import Row, find_header, is_blank
from latentzoo.files.names import named_column
from latentzoo.files.spelling import is_number
from latentzoo.memory import require_memory
from latentzoo.words import quoted

_BYTES_PER_XML_BYTE = 20  # the parsers make an object of every cell
_SAMPLE_ROWS = 500


@dataclass
class _Sheet:
    title: str
    is_visible: bool
    values: dict[tuple[int, int], object]  # by row and column, both counted from 1
    merged: list[tuple[int, int, int]] = field(default_factory=list)  # column, first row and last row
    results: dict[tuple[int, int], object] = field(default_factory=dict)  # of formulas; None if not saved


def read_sheet(source: str, raw: bytes, options: Options) -> Grid:
    with parsing(source, "an open workbook (without a password)"):
        sheets = list(_zipped_sheets(source, raw) if raw.startswith(b"PK") else _old_excel_sheets(raw))
    sheet = _choose(source, sheets, options.sheet)
    source += f", sheet {sheet.title!r}" * (len(sheets) > 1)
    _check_results(source, sheet)
    values = sheet.values | sheet.results
    filled_rows = {row for row, _ in values}
    for column, first, last in sheet.merged:  # a label merged down several rows speaks for each of them
        if (first, column) in values:
            values |= {
                (row, column): values[first, column] for row in filled_rows & {*range(first, last + 1)}
            }
    if options.transpose:
        source, values = f"{source} (transposed)", {place[::-1]: value for place, value in values.items()}

    lines, positions = (sorted({place[axis] for place in values}) for axis in (0, 1))
    rows = [Row(line, [_as_text(values.get((line, at), "")) for at in positions], line) for line in lines]
    rows = [row for row in rows if not is_blank(row.cells)]
    header = find_header(source, rows[: _SAMPLE_ROWS + (options.header_line or 0)], options, "row")
    body = rows[header.n_rows_above_data :]
    columns = [
        named_column(
            header.headings[at] if header.headings else "",
            position - 1,
            text_cells([row.cells[at] for row in body]),
            stored_numbers=np.array([type(values.get((row.line, position))) in (int, float) for row in body]),
            unit=header.units.get(at, ""),
        )
        for at, position in enumerate(positions)
    ]
    places = np.array([row.line for row in body])
    return Grid(source, columns, lambda row: f"row {places[row]}", places=places - places[0])


def _zipped_sheets(source: str, raw: bytes) -> Iterator[_Sheet]:
    archive = zipfile.ZipFile(io.BytesIO(raw))
    parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
    size = _BYTES_PER_XML_BYTE * sum(part.file_size for part in parts)
    require_memory(size, f"Reading {source}", TOO_LARGE_REMEDY)
    if "content.xml" in archive.namelist():
        for title, cells in pd.read_excel(
            io.BytesIO(raw), None, header=None, dtype=object, na_filter=False
        ).items():
            yield _Sheet(title, True, {(r + 1, c + 1): v for (r, c), v in np.ndenumerate(cells) if v != ""})
    elif not parts:
        raise InputError(f"{source} is a zip archive. Unpack it first.")
    elif any(b"purl.oclc.org/ooxml" in archive.read(part) for part in parts if "workbook" in part.filename):
        raise InputError(f"{source} is a Strict Open XML workbook. Save it as an ordinary .xlsx or CSV file.")
    else:
        yield from _excel_sheets(raw, has_merges=any(b"mergeCell " in archive.read(part) for part in parts))


def _excel_sheets(raw: bytes, has_merges: bool) -> Iterator[_Sheet]:
    """Streamed, since a whole sheet has every cell up to the last formatted one, maybe billions away."""
    whole: Any = None
    for stream in openpyxl.load_workbook(io.BytesIO(raw), read_only=True, keep_links=False).worksheets:
        stream.reset_dimensions()
        cells = [cell for row in stream.iter_rows() for cell in row if cell.value is not None]
        sheet = _Sheet(
            stream.title, stream.sheet_state == "visible", {(c.row, c.column): c.value for c in cells}
        )
        if (formulas := [(c.row, c.column) for c in cells if c.data_type == "f"]) or has_merges:
            whole = whole or openpyxl.load_workbook(io.BytesIO(raw), data_only=True, keep_links=False)
            sheet.merged = [(m.min_col, m.min_row, m.max_row) for m in whole[sheet.title].merged_cells.ranges]
            saved = (whole[sheet.title].cell(*place) for place in formulas)  # an empty result is text
            sheet.results = {
                (c.row, c.column): c.value if c.data_type in "nb" else c.value or "" for c in saved
            }
        yield sheet


def _old_excel_sheets(raw: bytes) -> Iterator[_Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=raw, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    readers: dict[int, Any] = {
        xlrd.XL_CELL_NUMBER: lambda number: int(number) if number.is_integer() else number,
        xlrd.XL_CELL_DATE: lambda days: xlrd.xldate_as_datetime(days, book.datemode),
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
    }
    for sheet in book.sheets():
        cells = (((r, c), cell) for r, row in enumerate(sheet.get_rows(), 1) for c, cell in enumerate(row, 1))
        values = {at: readers.get(cell.ctype, str)(cell.value) for at, cell in cells if cell.value != ""}
        merged = [(left + 1, top + 1, bottom) for top, bottom, left, _ in sheet.merged_cells]
        yield _Sheet(sheet.name, not sheet.visibility, values, merged)


def _choose(source: str, sheets: list[_Sheet], name: str | None) -> _Sheet:
    if name is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == name.strip().casefold():
                return sheet
        raise InputError(f"{source} has no sheet {name!r}. Its sheets are {quoted(s.title for s in sheets)}.")
    filled = [sheet for sheet in sheets if sheet.is_visible and sheet.values]
    if not filled:
        raise InputError(f"{source} is empty. It needs a visible sheet with a header and rows of data.")
    tables = filled if len(filled) == 1 else list(filter(_holds_a_table, filled)) or filled
    if len(tables) > 1:
        titles = quoted(sheet.title for sheet in tables)
        raise InputError(f"{source} has several sheets with data: {titles}. Set sheet to one of them.")
    return tables[0]


def _holds_a_table(sheet: _Sheet) -> bool:
    """Whether the sheet has rows of numbers, unlike a cover sheet or a page of notes."""
    with_numbers = {
        at[0] for at, value in sheet.values.items() if at in sheet.results or is_number(str(value))
    }
    return 2 * len(with_numbers) >= len({row for row, _ in sheet.values}) or len(with_numbers) >= 5


def _check_results(source: str, sheet: _Sheet) -> None:
    """A program that writes formulas without computing them saves no result, or 0."""
    remedy = "Open the workbook in a spreadsheet program and save it again."
    for (row, column), result in sheet.results.items():
        if result is None:
            place = f"{source}, row {row}, column {get_column_letter(column)}"
            raise InputError(f"{place}: the formula has no saved result. {remedy}")
    if sheet.results and all(result == 0 for result in sheet.results.values()):
        letters = quoted(map(get_column_letter, sorted({column for _, column in sheet.results})))
        warn(
            f"{source}: every formula (in {letters}) is saved as 0, so may never have run. {remedy}",
            DataNotice,
        )


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(escape.unescape(value) if isinstance(value, str) and "_x00" in value else value)
