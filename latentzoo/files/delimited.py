"""Reading CSV and TSV files.

Arrow reads a regular file quickly. On any irregularity the csv module reads it again row by row, which is
slower but knows each row's line and can say what is wrong.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched, count, dropwhile, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from latentzoo.arrays import Ints
from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.files.grid import FORMATS, TEXT, Cells, Grid, Options, matches, require_room, text_cells
from latentzoo.files.layout import SAMPLE_ROWS, Row, find_header, is_blank, is_footnote
from latentzoo.files.names import column_name, named_column
from latentzoo.files.records import TextFile, as_utf8, detect_delimiter
from latentzoo.files.spelling import FORMULA_START, MISSING, fitting_marks, is_number, plain_number
from latentzoo.tables.contents import names_an_identifier
from latentzoo.tables.spellings import fold

_HEAD_BYTES, _BLOCK_BYTES = 1 << 18, 1 << 20
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _BATCH_CELLS = 4000, 30, 200_000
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


def read_delimited(source: str, raw: memoryview, options: Options, spelt: list[str] | None) -> Grid:
    data = as_utf8(source, raw, options.encoding)
    file = TextFile(source, data, options.delimiter or detect_delimiter(data))
    _require_memory(file, as_text=options.transpose)
    file = _transposed(file) if options.transpose else file
    top = _top_rows(file, options.header_line or 0)
    header = find_header(file.source, top, options, "line")
    sample = top[header.n_rows_above_data :]
    body = _Body(file, _headings(file.source, header.headings, sample), header.n_rows_above_data, sample)

    names, folded = map(column_name, body.headings, count()), set(map(fold, spelt or []))
    sampled = {
        at: {row.cells[at].strip() for row in sample if at < len(row.cells)}.difference(MISSING)
        for at, name in enumerate(names)
        if not (spelt is None or fold(name) in folded or names_an_identifier(name))
    }
    readings = ([fitting_marks(value) for value in values] for values in sampled.values())
    marks = {fit[0] for fits in readings if all(fits) for fit in fits if len(fit) == 1}
    usual_decimal = "." if file.delimiter in ", " else None
    decimal = options.decimal or (None if len(marks) > 1 else next(iter(marks), usual_decimal))
    cells, places = _read_with_arrow(body, _plain_columns(file, sampled, decimal), decimal or "."), None
    if cells is None:
        _require_memory(file, as_text=True)
        cells, places = _read_row_by_row(body)
    columns = [
        named_column(heading, at, _unguarded(cells[at]), unit=header.units.get(at, ""))
        for at, heading in enumerate(_unguarded(text_cells(body.headings)).to_pylist())
    ]
    return Grid(file.source, columns, body.locate, usual_decimal, marks, places)


def _unguarded(cells: Cells) -> Cells:
    """Without the apostrophe that keeps text from running as a formula."""
    is_guarded = cells.type == TEXT and pc.any(pc.starts_with(cells, "'")).as_py()
    return pc.replace_substring_regex(cells, f"^'({FORMULA_START})", r"\1") if is_guarded else cells


def _require_memory(file: TextFile, *, as_text: bool) -> None:
    """Scale up from the first bytes: each cell is held twice, and so is the text."""
    head = bytes(file.data[:_HEAD_BYTES])
    n_cells = len(re.findall(rb"[,;\t|]|\r\n?|\n", head))
    n_text_bytes = len(head) if as_text else len(head.translate(None, b"0123456789.,;+-\t|\r\n"))
    require_room(file.source, len(file.data) / max(1, len(head)) * (20 * n_cells + 2 * n_text_bytes))


def _transposed(file: TextFile) -> TextFile:
    rows = list(dropwhile(lambda row: is_footnote(row.cells) or len(row.cells) < 2, file.rows()))
    if len(rows) > 1 and len(rows[0].cells) == len(rows[1].cells) - 1:
        rows[0].cells.insert(0, "")  # R leaves out the corner
    if uneven := [row.line for row in rows if len(row.cells) != len(rows[0].cells)]:
        raise InputError(f"{file.source}, line {uneven[0]}: to transpose, all rows need as many cells.")
    text = io.StringIO()
    csv.writer(text, delimiter=file.delimiter).writerows(zip(*(row.cells for row in rows), strict=True))
    return replace(file, source=f"{file.source} (transposed)", data=memoryview(text.getvalue().encode()))


def _top_rows(file: TextFile, header_line: int) -> list[Row]:
    top, n_cells = list[Row](), 0
    for row in islice(file.rows(), header_line + SAMPLE_ROWS):
        top.append(row)
        n_cells += len(row.cells)
        if n_cells > _SAMPLE_CELLS and len(top) > header_line + _MIN_SAMPLE_ROWS:
            break
    if top and re.match(r'<[?!a-zA-Z]+[ >]|\[\s*[{\[]|\[$|\{\s*("|$)', top[0].cells[0].strip()):
        raise InputError(f"{file.source} looks like JSON, HTML or XML. Save the table as {FORMATS}.")
    return top


def _headings(source: str, headings: list[str], sample: list[Row]) -> list[str]:
    """One heading for each cell of a typical row."""
    width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    while len(headings) > width and not headings[-1].strip():
        headings = headings[:-1]
    if not headings or not any("".join(row.cells[len(headings) :]).strip() for row in sample):
        return headings + [""] * (width - len(headings))  # rows that end in a delimiter
    # R's write.table gives its row names no heading at all, not even an empty one.
    names = [row.cells[0].strip() for row in sample]
    if len(names) < 2 or any(len(row.cells) != len(headings) + 1 for row in sample):
        return headings
    if len(set(names)) == len(names) and all(name.isdecimal() for name in names):
        # Few whole numbers in no order could as well be the front halves of unquoted decimal commas.
        if len(names) < _MIN_SAMPLE_ROWS and any(int(b) != int(a) + 1 for a, b in pairwise(names)):
            return headings
    elif any(map(is_number, names)):
        return headings
    elif len(set(names)) < len(names):
        warn(f"{source}: the header is one name short, so the first column is called column_1.", DataNotice)
    return ["", *headings]


def _plain_columns(file: TextFile, sampled: dict[int, set[str]], decimal: str | None) -> set[int]:
    """The columns that Arrow may parse as numbers. The last may be the labels, so it stays text."""
    is_plain = re.compile(rf"(?!{_CODE}){plain_number(decimal or '.')}").fullmatch
    filled = [at for at, values in sampled.items() if values and decimal]
    plain = {at for at in filled[:-1] if all(map(is_plain, sampled[at]))}
    whole = {at for at in plain if all(map(str.isdecimal, sampled[at]))}
    # The first code with a leading zero may lie far below the sample.
    padded = rf'[\r\n{re.escape(file.delimiter)}][ "]*0[0-9]+[ "]*(?:[\r\n{re.escape(file.delimiter)}]|$)'
    ends = pa.py_buffer(np.array([0, len(file.data)], np.int64))
    data = pa.Array.from_buffers(TEXT, 1, [None, ends, pa.py_buffer(file.data)])
    return plain - whole if whole and pc.match_substring_regex(data, padded)[0].as_py() else plain


def _read_with_arrow(body: _Body, numeric: set[int], decimal: str) -> list[Cells] | None:
    """The columns, or None if the file is not regular enough to trust the result."""
    data, delimiter = body.file.data, body.file.delimiter
    if delimiter == " " or not delimiter.isascii():
        return None
    above = re.match(rb"(?:[^\r\n]*+(?:\r\n?+|\n)){%d}" % (body.sample[0].line - 1), data)
    end = max(len(data) - _HEAD_BYTES, 0) + len(bytes(data[-_HEAD_BYTES:]).rstrip(b"\r\n"))
    types = {str(at): pa.float64() if at in numeric else TEXT for at in range(len(body.headings))}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data[above.end() if above else 0 : end + 1]),
            arrow_csv.ReadOptions(column_names=list(types), block_size=max(_BLOCK_BYTES, 4096 * len(types))),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=types, null_values=MISSING, decimal_point=decimal),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow forgives a quote that is never closed, and takes one after a space literally.
    text = (pc.unique(cells) for cells in table.columns if cells.type == TEXT)
    if any(pc.any(pc.match_substring_regex(cells, r'^ +"|[\r\n]')).as_py() for cells in text):
        return None
    rest = table  # the rows that may be empty, which only the text can tell from rows of "NA"
    for at in sorted(range(len(types)), key=lambda at: at not in numeric):
        if rest.num_rows:
            rest = rest.filter(rest[at].is_null() if at in numeric else matches(rest[at], r"[-=_*`\s\pZ]*"))
    return None if rest.num_rows else list(table.columns)


def _read_row_by_row(body: _Body) -> tuple[list[Cells], Ints]:
    chunks, places = [list[pa.Array]() for _ in body.headings], []
    for batch in batched(_even_rows(body), max(100, _BATCH_CELLS // len(chunks))):
        places += [row.number for row in batch]
        for column, cells in zip(chunks, zip(*(row.cells for row in batch), strict=True), strict=True):
            column.append(pa.array(cells, TEXT))
    return [pa.chunked_array(column, TEXT) for column in chunks], np.array(places) - places[0]


def _even_rows(body: _Body) -> Iterator[Row]:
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
        yield row if len(cells) == width else row._replace(cells=cells[:width] + [""] * (width - len(cells)))


def _uneven(body: _Body, row: Row, n_named: int) -> InputError:
    if len(row.cells) < n_named:
        first_absent = column_name(body.headings[len(row.cells)], len(row.cells))
        problem = f"it ends before column {first_absent!r}. Complete or remove the row, or set header_line"
    elif body.file.delimiter == "\t" and sum(map(bool, row.cells)) == n_named:
        problem = "its tabs seem to be doubled. Set delimiter to 'space', which takes a run of them as one"
    else:
        problem = f"cell {n_named + 1} has no heading. Set delimiter, or quote cells that hold it"
    counts = f"the row has {len(row.cells)} cell(s) for {n_named} column(s)"
    return InputError(f"{body.file.source}, line {row.line}: {counts}, so {problem}.")
