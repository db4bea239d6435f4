"""What every file format is read into, before any column is given a meaning."""

import codecs
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentzoo.arrays import Bools, Ints
from latentzoo.errors import InputError
from latentzoo.memory import require_memory

type Cells = pa.ChunkedArray

TEXT = pa.large_string()
FORMATS = "CSV, Excel, OpenDocument, Parquet, Stata, SPSS, SAS or ARFF"


@dataclass(frozen=True)
class Options:
    """The caller's word on a file's format. None leaves the matter to detection."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    transpose: bool = False
    na_values: object = None
    expects_header: bool = True  # False if the columns that are wanted have no names

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t", "space"):  # these are hard to type in a shell
            object.__setattr__(self, "delimiter", " " if self.delimiter == "space" else "\t")
        if self.delimiter is not None and (
            not isinstance(self.delimiter, str) or len(self.delimiter) != 1 or self.delimiter in '"\r\n'
        ):
            raise InputError(f"delimiter must be one character, 'tab' or 'space', not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.sheet is not None and not isinstance(self.sheet, str):
            raise InputError(f"sheet must be the name of a sheet, not {self.sheet!r}.")
        line = self.header_line
        if line is not None and (isinstance(line, bool) or not isinstance(line, Integral) or line < 0):
            raise InputError(f"header_line must be a line number from 1, or 0 for no header, not {line!r}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, UnicodeError):
                raise InputError(f"encoding must be a name like 'cp1252', not {self.encoding!r}.") from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


@dataclass(frozen=True, eq=False)
class Column:
    """One column: text exactly as it was typed, or values that the format has already typed."""

    name: str
    cells: Cells
    is_named: bool = True
    is_index: bool = False  # a Parquet file says which columns were a pandas index
    stored_numbers: Bools | None = None  # which of a spreadsheet's cells are true numbers, not text
    levels: list[str] | None = None  # if the file stores a category; empty if it does not list them
    is_ordered: bool = False
    labels: Mapping[Any, str] = field(default_factory=dict)  # of the codes in a statistical package's file
    unit: str = ""  # from a row of units under the header
    is_partition: bool = False  # whether it comes from the names of a data set's folders

    @property
    def is_text(self) -> bool:
        return bool(self.cells.type == TEXT)


@dataclass
class Grid:
    """The rows below the header, without the empty ones."""

    source: str
    columns: list[Column]
    locate: Callable[[int], str]  # from a row's position to its place in the file, such as "line 7"
    usual_decimal: str | None = None  # what the format implies when no number shows the decimal mark
    seen_decimals: set[str] = field(default_factory=set)  # the marks of columns that are already numbers
    places: Ints | None = None  # each row's position if empty rows are counted too
    options: Options = field(default_factory=Options)

    def refuse(self, column: Column, row: int, problem: str) -> InputError:
        """The error for one cell. `problem` continues a sentence that starts with the cell's content."""
        content = shown(column.cells[row].as_py())
        return InputError(f"{self.source}, {self.locate(row)}, column {column.name!r}: {content} {problem}")


@contextmanager
def parsing(source: object, kind: str) -> Iterator[None]:
    """Around another package's reader, in which a damaged file can fail anywhere."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, not values
            yield
    except InputError:
        raise
    except ImportError:
        raise InputError(f"To read {source}, install: pip install 'latentzoo[formats]'") from None
    except Exception as error:
        reason = shown(str(error) or repr(error), 160)
        raise InputError(f"{source} is damaged or is not {kind}: {reason}. Export it again.") from error


def require_room(source: object, n_bytes: float) -> None:
    require_memory(n_bytes, f"Reading {source}", "Split the file, or save fewer rows or columns.")


def holds_numbers(cells: Cells) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    return any(test(cells.type) for test in tests)


def simplified(cells: Cells) -> Cells:
    """Typed values as text, numbers or dates. A duration is a number of days."""
    if isinstance(cells.type, pa.ExtensionType):  # such as pandas's intervals and periods
        return text_cells(cells.to_pandas().astype(object).map(str, na_action="ignore"))
    if pa.types.is_decimal(cells.type):
        return cells.cast(TEXT).cast(pa.float64())  # a direct cast does not round to the nearest float
    if pa.types.is_duration(cells.type):
        return pa.chunked_array([cells.to_numpy() / np.timedelta64(1, "D")])
    return cells.cast(TEXT) if pa.types.is_time(cells.type) or cells.type == pa.string() else cells


def text_cells(values: Iterable[str | None]) -> Cells:
    return pa.chunked_array([pa.array(values, TEXT, from_pandas=True)])


def as_mask(flags: Cells) -> Bools:
    return np.asarray(pc.fill_null(flags, False), dtype=bool)


def matches(text: Cells, pattern: str) -> Bools:
    """Which cells fit the pattern from end to end."""
    return as_mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def shown(value: object, limit: int = 40) -> str:
    """A cell as it appears in a message: quoted, short and on one line."""
    text = str(value).strip()
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")
