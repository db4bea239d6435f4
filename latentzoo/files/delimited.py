"""Reading CSV and TSV files.

Arrow reads a regular file quickly. On any irregularity the csv module reads it again row by row, which is
slower but knows each row's line and can say what is wrong.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import batched, islice, pairwise
from pathlib import Path

import pyarrow as pa

from latentzoo.errors import InputError
from latentzoo.files.blocks import BlockReader
from latentzoo.files.encodings import detect_encoding
from latentzoo.files.formulas import unguarded, unguarded_cells
from latentzoo.files.grid import TEXT, TOO_LARGE_REMEDY, Cells, Grid, Options
from latentzoo.files.layout import Header, Row, find_header, is_blank, is_footnote
from latentzoo.files.names import column_name, named_column
from latentzoo.files.records import TextFile, detect_delimiter
from latentzoo.files.spelling import MISSING, fitting_marks, is_number, plain_number
from latentzoo.memory import require_memory

_HEAD_BYTES = 1 << 18
_SAMPLE_ROWS, _SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 500, 20_000, 30
_BATCH_CELLS = 200_000
# Digits that would change if they became a float: "007", or more of them than a float holds.
_CODE = r"0[0-9]+$|[0-9]{16,}$"


@dataclass(frozen=True)
class _Body:
    """The part of a text file below its header."""

    file: TextFile
    headings: list[str]
    n_rows_above: int
    sample: list[Row]

    def rows(self) -> Iterator[Row]:
        return islice(self.file.rows(), self.n_rows_above, None)

    def locate(self, row: int) -> str:
        # Counted only when a message needs it, so that Arrow need not keep track of lines.
        return f"line {next(islice(self.rows(), row, None)).line}"


def read_delimited(path: Path, options: Options, keeps_spelling: Callable[[str], bool]) -> Grid:
    """Read a text file. Columns whose name passes `keeps_spelling` stay text even if they hold numbers."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    _require_memory(path, head, as_text=False)
    encoding = detect_encoding(path, head, options.encoding)
    file = TextFile(path, encoding, options.delimiter or detect_delimiter(path, encoding))
    body = _find_body(file, options.header_line)

    usual_decimal = "." if file.delimiter in ", " else None
    marks = _marks_shown(body, keeps_spelling)
    decimal = options.decimal or (None if len(marks) > 1 else next(iter(marks), usual_decimal))
    numeric = _plain_columns(body, decimal, keeps_spelling) if decimal else set()
    columns = BlockReader(file, body.sample[0].line, len(body.headings), numeric, decimal or ".").read()
    if columns is None:
        _require_memory(path, head, as_text=True)
        columns = _read_row_by_row(body)
    return Grid(
        str(path),
        [
            named_column(
                unguarded(heading), position, unguarded_cells(cells) if cells.type == TEXT else cells
            )
            for position, (heading, cells) in enumerate(zip(body.headings, columns, strict=True))
        ],
        body.locate,
        usual_decimal,
        marks,
    )


def _require_memory(path: Path, head: bytes, *, as_text: bool) -> None:
    """Scale up from the first bytes: eight bytes a cell with room to spare, plus the text."""
    n_cells = len(re.findall(rb"[,;\t|]|\r\n?|\n", head))
    n_text_bytes = len(head) if as_text else len(head.translate(None, b"0123456789.,;+-\t|\r\n"))
    scale = path.stat().st_size / max(1, len(head))
    require_memory(
        scale * ((20 if as_text else 12) * n_cells + 2 * n_text_bytes), f"Reading {path}", TOO_LARGE_REMEDY
    )


def _find_body(file: TextFile, header_line: int | None) -> _Body:
    top: list[Row] = []
    n_cells = 0
    with closing(file.rows()) as rows:
        for row in rows:
            top.append(row)
            n_cells += len(row.cells)
            enough = len(top) >= _SAMPLE_ROWS or (n_cells > _SAMPLE_CELLS and len(top) >= _MIN_SAMPLE_ROWS)
            if enough and row.line > (header_line or 0) + _MIN_SAMPLE_ROWS:
                break
    if top and re.match(r'<[?!a-zA-Z]+[ >]|\[\s*[{\[]|\[$|\{\s*("|$)', top[0].cells[0].strip()):
        raise InputError(
            f"{file.path} looks like JSON, HTML or XML. Save the table as CSV, Excel or Parquet."
        )
    header = find_header(str(file.path), top, header_line, "line")
    sample = top[header.n_rows_above_data :]
    if not sample:
        raise InputError(f"{file.path} has no rows of data below its header (line {top[-1].line}).")
    return _Body(file, _headings(header, sample), header.n_rows_above_data, sample)


def _headings(header: Header, sample: list[Row]) -> list[str]:
    """One heading for each cell of a typical row."""
    width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    if not header.headings:
        return [""] * width
    headings = list(header.headings)
    while len(headings) > width and not headings[-1].strip():
        headings.pop()
    if not any("".join(row.cells[len(headings) :]).strip() for row in sample):
        return headings + [""] * (width - len(headings))  # rows that end in a delimiter
    if width == len(headings) + 1 and _starts_with_row_names(sample, width):
        return ["", *headings]
    return headings


def _starts_with_row_names(sample: list[Row], width: int) -> bool:
    """R's write.table gives its row names no heading at all, not even an empty one."""
    names = [row.cells[0].strip() for row in sample]
    if any(len(row.cells) != width for row in sample) or len(set(names)) < max(2, len(names)):
        return False
    if all(name.isdecimal() for name in names):
        # Few whole numbers in no order could as well be the front halves of unquoted decimal commas.
        return len(names) >= _MIN_SAMPLE_ROWS or all(int(b) == int(a) + 1 for a, b in pairwise(names))
    return not any(map(is_number, names))


def _sampled_columns(body: _Body, keeps_spelling: Callable[[str], bool]) -> Iterator[tuple[int, set[str]]]:
    """The distinct values at the top of each column that may hold measurements."""
    for position, heading in enumerate(body.headings):
        if not keeps_spelling(column_name(heading, position)):
            values = {row.cells[position].strip() for row in body.sample if position < len(row.cells)}
            yield position, values.difference(MISSING)


def _marks_shown(body: _Body, keeps_spelling: Callable[[str], bool]) -> set[str]:
    """The decimal marks that the first rows prove, in columns that hold nothing but numbers."""
    marks = set()
    for _, values in _sampled_columns(body, keeps_spelling):
        readings = [fitting_marks(value) for value in values]
        if all(readings):
            marks |= {reading[0] for reading in readings if len(reading) == 1}
    return marks


def _plain_columns(body: _Body, decimal: str, keeps_spelling: Callable[[str], bool]) -> set[int]:
    """The columns that Arrow may parse as numbers. The last may be the labels, so it stays text."""
    is_plain = re.compile(rf"(?!{_CODE}){plain_number(decimal)}").fullmatch
    filled = {position: values for position, values in _sampled_columns(body, keeps_spelling) if values}
    last = max(filled, default=0)
    return {position for position, values in filled.items() if position < last and all(map(is_plain, values))}


def _read_row_by_row(body: _Body) -> list[Cells]:
    chunks: list[list[pa.Array]] = [[] for _ in body.headings]
    for batch in batched(_even_rows(body), max(100, _BATCH_CELLS // len(chunks))):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, TEXT))
    return [pa.chunked_array(column, TEXT) for column in chunks]


def _even_rows(body: _Body) -> Iterator[list[str]]:
    """Rows with one cell for each heading. A missing or extra cell would shift values, so it is refused."""
    width = len(body.headings)
    n_named = max((at + 1 for at, heading in enumerate(body.headings) if heading.strip()), default=width)
    footnote = None
    for row in body.rows():
        cells = row.cells
        if len(cells) < n_named and is_footnote(cells):
            footnote = footnote or row
        elif footnote or len(cells) < n_named or (len(cells) > width and not is_blank(cells[width:])):
            raise _uneven(body, footnote or row, n_named)
        yield cells[:width] + [""] * (width - len(cells))


def _uneven(body: _Body, row: Row, n_named: int) -> InputError:
    if len(row.cells) < n_named:
        first_absent = column_name(body.headings[len(row.cells)], len(row.cells))
        problem = f"it ends before column {first_absent!r}. Complete or remove the row"
    else:
        problem = f"cell {n_named + 1} has no heading. Quote any cell that holds {body.file.delimiter!r}"
    return InputError(
        f"{body.file.path}, line {row.line}: the row has {len(row.cells)} cell(s) for {n_named} column(s), "
        f"so {problem}, or set delimiter or header_line."
    )
