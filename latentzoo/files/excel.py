"""Reading one sheet of an Excel workbook."""

import datetime
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl

from latentzoo.errors import InputError
from latentzoo.files.grid import TOO_LARGE_REMEDY, Grid, Options, text_cells
from latentzoo.files.layout import Row, find_header, is_blank
from latentzoo.files.names import named_column
from latentzoo.files.spelling import is_number
from latentzoo.memory import require_memory
from latentzoo.words import quoted

type _Values = dict[tuple[int, int], object]  # by row and column, both counted from 1

_BYTES_PER_XML_BYTE = 20  # openpyxl makes an object of every cell
_SAMPLE_ROWS = 500


def read_excel(path: Path, options: Options) -> Grid:
    workbook = _open(path, computed=False)
    sheet = _choose_sheet(path, workbook, options.sheet)
    source = f"{path}, sheet {sheet.title!r}" if len(workbook.worksheets) > 1 else str(path)
    values = _values(sheet)
    if formulas := [place for place, cell in _cells(sheet).items() if cell.data_type == "f"]:
        values = _computed_values(source, _open(path, computed=True)[sheet.title], formulas)
    _fill_merged_rows(sheet, values)

    positions = sorted({column for _, column in values})
    rows = _rows(values, positions)
    header = find_header(
        source, rows[: _SAMPLE_ROWS + (options.header_line or 0)], options.header_line, "row"
    )
    body = rows[header.n_rows_above_data :]
    if not body:
        raise InputError(f"{source} has no rows of data below its header (row {rows[-1].line}).")

    lines = [row.line for row in body]
    columns = []
    for at, position in enumerate(positions):
        heading = header.headings[at] if header.headings else ""
        column = named_column(heading, position - 1, text_cells([row.cells[at] for row in body]))
        stored = np.array([type(values.get((line, position))) in (int, float) for line in lines])
        columns.append(replace(column, stored_numbers=stored))
    return Grid(source, columns, lambda row: f"row {lines[row]}")


def _open(path: Path, *, computed: bool) -> Any:
    """The workbook, with either its formulas or the results that were saved with them."""
    try:
        with zipfile.ZipFile(path) as archive:
            xml_bytes = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
        require_memory(_BYTES_PER_XML_BYTE * xml_bytes, f"Reading {path}", TOO_LARGE_REMEDY)
        with path.open("rb") as stream, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, not values
            return openpyxl.load_workbook(stream, data_only=computed, keep_links=False)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged archive can fail anywhere in the zip and XML parsers
        raise InputError(
            f"{path} is damaged or is not an Excel workbook. Unpack it, or save it as .xlsx or CSV."
        ) from error


def _cells(sheet: Any) -> dict[tuple[int, int], Any]:
    # iter_rows would create every cell up to the furthest formatted one, which may be billions away.
    return dict(sheet._cells)


def _values(sheet: Any) -> _Values:
    return {place: cell.value for place, cell in _cells(sheet).items() if cell.value is not None}


def _choose_sheet(path: Path, workbook: Any, name: str | None) -> Any:
    sheets = workbook.worksheets
    if name is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == name.strip().casefold():
                return sheet
        raise InputError(f"{path} has no sheet {name!r}. Its sheets are {_titles(sheets)}.")
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and _values(sheet)]
    if not filled:
        raise InputError(f"{path} is empty. It needs a visible sheet with a header and rows of data.")
    tables = filled if len(filled) == 1 else [sheet for sheet in filled if _holds_a_table(sheet)] or filled
    if len(tables) > 1:
        raise InputError(f"{path} has several sheets with data: {_titles(tables)}. Set sheet to one of them.")
    return tables[0]


def _titles(sheets: list[Any]) -> str:
    return quoted(sheet.title for sheet in sheets)


def _holds_a_table(sheet: Any) -> bool:
    """Whether the sheet has rows of numbers, unlike a cover sheet or a page of notes."""
    texts = {place: _as_text(value) for place, value in _values(sheet).items()}
    with_numbers = {row for (row, _), text in texts.items() if is_number(text) or text.startswith("=")}
    return 2 * len(with_numbers) >= len({row for row, _ in texts}) or len(with_numbers) >= 5


def _computed_values(source: str, sheet: Any, formulas: list[tuple[int, int]]) -> _Values:
    for row, column in formulas:
        cell = sheet.cell(row, column)
        if cell.value is None and cell.data_type == "n":  # an empty result is saved as text
            raise InputError(
                f"{source}, row {row}, column {cell.column_letter}: the formula has no saved result. "
                "Open the workbook in a spreadsheet program and save it again."
            )
    return _values(sheet)


def _fill_merged_rows(sheet: Any, values: _Values) -> None:
    """A cell merged down several rows, as a shared label often is, speaks for each of them."""
    filled_rows = {row for row, _ in values}
    for merged in sheet.merged_cells.ranges:
        if (value := values.get((merged.min_row, merged.min_col))) is not None:
            for row in filled_rows.intersection(range(merged.min_row, merged.max_row + 1)):
                values[row, merged.min_col] = value


def _rows(values: _Values, positions: list[int]) -> list[Row]:
    lines = sorted({row for row, _ in values})
    rows = (Row(line, [_as_text(values.get((line, column), "")) for column in positions]) for line in lines)
    return [row for row in rows if not is_blank(row.cells)]


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
