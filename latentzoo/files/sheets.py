"""Reading one sheet of an Excel or OpenDocument workbook."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from itertools import product
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from openpyxl import load_workbook
from openpyxl.utils import get_column_letter
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.grid import Grid, Options, parsing, require_room, text_cells
from latentzoo.files.layout import SAMPLE_ROWS, Row, find_header, is_blank
from latentzoo.files.names import named_column
from latentzoo.files.spelling import is_number
from latentzoo.words import quoted

type Place = tuple[int, int]  # row and column, from 0

_BYTES_PER_XML_BYTE = 20  # the parsers make an object of every cell
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_LONG_DURATION = re.compile(r"-?PT\d+H\d+M[\d.]+S")  # as OpenDocument gives one of a day or more


def read_sheet(source: str, raw: bytes, options: Options) -> Grid:
    with parsing(source, "an open workbook (without a password)"):
        parts = _unzipped(source, raw) if raw.startswith(b"PK") else {}
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheet = _choose(source, book, options.sheet)
        source += f", sheet {sheet.name!r}" * (len(book.sheet_names) > 1)
        values = np.array(sheet.to_python(False, preserve_errors=True, empty_as_none=True), object, ndmin=2)
        results = {}  # of the formulas, which calamine does not tell from other cells
        if b":formula=" in parts.get("content.xml", b""):
            results = dict(_open_document_results(parts["content.xml"], sheet.name))
        elif "xl/workbook.xml" in parts and any(re.search(rb"[<:]f[ >]", part) for part in parts.values()):
            results = dict(_excel_results(raw, sheet.name))
        for place, result in results.items():
            if str(result).startswith(("#", "Err:")) and not values[place]:  # an OpenDocument error
                values[place] = result
        # A label merged down several rows speaks for each of them.
        for (top, left), (bottom, _) in () if "content.xml" in parts else sheet.merged_cell_ranges:
            values[top : bottom + 1, left : left + 1] = values[top : top + 1, left : left + 1]
    _check_results(source, results)
    if options.transpose:
        source, values = f"{source} (transposed)", values.T

    lines, positions = (np.flatnonzero(pd.notna(values).any(axis)).tolist() for axis in (1, 0))
    values = np.array([_with_days(values[:, at]) for at in positions], object).T
    rows = [Row(line + 1, list(map(_as_text, values[line])), line) for line in lines]
    rows = [row for row in rows if not is_blank(row.cells)]
    header = find_header(source, rows[: SAMPLE_ROWS + (options.header_line or 0)], options, "row")
    body = rows[header.n_rows_above_data :]
    places = np.array([row.number for row in body])
    columns = [
        named_column(
            header.headings[at] if header.headings else "",
            position,
            text_cells([row.cells[at] for row in body]),
            stored_numbers=np.array([type(value) in (int, float) for value in values[places, at]]),
            unit=header.units.get(at, ""),
        )
        for at, position in enumerate(positions)
    ]
    return Grid(source, columns, lambda row: f"row {places[row] + 1}", places=places - places[0])


def _unzipped(source: str, raw: bytes) -> dict[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(raw))
    if not (parts := [part for part in archive.infolist() if part.filename.endswith(".xml")]):
        raise InputError(f"{source} is a zip archive. Unpack it first.")
    require_room(source, _BYTES_PER_XML_BYTE * sum(part.file_size for part in parts))
    return {part.filename: archive.read(part) for part in parts}


def _choose(source: str, book: CalamineWorkbook, name: str | None) -> CalamineSheet:
    if name is not None:
        for title in book.sheet_names:
            if title.strip().casefold() == name.strip().casefold():
                return book.get_sheet_by_name(title)
        raise InputError(f"{source} has no sheet {name!r}. Its sheets are {quoted(book.sheet_names)}.")
    visible = (sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible)
    if not (filled := [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]):
        raise InputError(f"{source} is empty. It needs a visible sheet with a header and rows of data.")
    tables = filled if len(filled) == 1 else list(filter(_holds_a_table, filled)) or filled
    if len(tables) > 1:
        titles = quoted(sheet.name for sheet in tables)
        raise InputError(f"{source} has several sheets with data: {titles}. Set sheet to one of them.")
    return tables[0]


def _holds_a_table(sheet: CalamineSheet) -> bool:
    """Whether the sheet has rows of numbers, unlike a cover sheet or a page of notes."""
    with_numbers = [any(is_number(str(value)) for value in row) for row in sheet.iter_rows() if any(row)]
    return sum(with_numbers) >= min(5, len(with_numbers) / 2)


def _excel_results(raw: bytes, title: str) -> Iterator[tuple[Place, object]]:
    sheets = [load_workbook(io.BytesIO(raw), True, data_only=saved)[title] for saved in (False, True)]
    for sheet in sheets:
        sheet.reset_dimensions()  # or it would run to the last formatted cell, maybe billions away
    for rows in zip(*sheets, strict=True):
        for cell, saved in zip(*rows, strict=True):
            if cell.data_type == "f":  # an empty result is text
                result = saved.value if saved.data_type == "n" else str(saved.value or "")
                yield (cell.row - 1, cell.column - 1), result


def _open_document_results(content: bytes, title: str) -> Iterator[tuple[Place, object]]:
    tables = {one.get(f"{_TABLE}name"): one for one in ElementTree.fromstring(content).iter(f"{_TABLE}table")}
    top = 0
    for row in tables[title].iter(f"{_TABLE}table-row"):
        left, rows = 0, range(top, top := top + int(row.get(f"{_TABLE}number-rows-repeated", 1)))
        for cell in row:
            columns = range(left, left := left + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
            if cell.get(f"{_TABLE}formula"):
                result = cell.findtext("{*}p", "" if "value-type" in str(cell.attrib) else None)
                yield from ((place, result) for place in product(rows, columns))


def _check_results(source: str, results: dict[Place, object]) -> None:
    """A program that writes formulas without computing them saves no result, or 0."""
    remedy = "Open the workbook in a spreadsheet program and save it again."
    for (row, column), result in results.items():
        if result is None:
            place = f"{source}, row {row + 1}, column {get_column_letter(column + 1)}"
            raise InputError(f"{place}: the formula has no saved result. {remedy}")
    if results and all(result == 0 for result in results.values()):
        where = quoted(get_column_letter(column + 1) for column in sorted({at for _, at in results}))
        warn(f"{source}: every formula (in {where}) is saved as 0, so may not have run. {remedy}", DataNotice)


def _with_days(column: Any) -> list[object]:
    """Durations as days. OpenDocument gives a short one as a time of day, so the long ones decide."""
    cells = [pd.Timedelta(v) if isinstance(v, str) and _LONG_DURATION.fullmatch(v) else v for v in column]
    if not any(isinstance(cell, datetime.timedelta) for cell in cells):
        return cells
    spans = (pd.Timedelta(str(cell)) if isinstance(cell, datetime.time) else cell for cell in cells)
    return [span / datetime.timedelta(1) if isinstance(span, datetime.timedelta) else span for span in spans]


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.value if isinstance(value, CellError) else "" if value is None else str(value)
